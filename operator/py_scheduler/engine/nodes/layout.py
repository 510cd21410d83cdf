"""The nodes as columns, in order of name, so that ties fall the same way whatever order the nodes came in.

A layout never changes: after a Node object does, there is a new one. Columns are built when first asked for. One that
an earlier layout had is carried over, and only the nodes that differ are read.
"""

import itertools
from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import Ints, Mask
from py_scheduler.engine.nodes.recent import Recent
from py_scheduler.model.nodes import Node
from py_scheduler.model.selectors import NodeSelector, NodeSelectorTerm, Requirement, Selector

T = TypeVar("T")

MEMO_ENTRIES = 4096
CARRIED_COLUMNS = 256
# A column is carried over only if no more nodes than this have changed.
MOST_CHANGED = 100

_serials = itertools.count()


@dataclass(frozen=True, eq=False)
class Edition:
    """Which records a layout had, without the records. Each has a serial number that no other ever has."""

    serials: Ints


class Carry(NamedTuple):
    """How to turn a column of an earlier layout into one of this layout."""

    source: Ints  # each node's earlier position; any for the `changed`
    changed: list[int]  # the positions of the nodes that are new or differ

    def dropped(self, earlier_length: int) -> list[int]:
        """The earlier positions of the nodes that are gone or differ."""
        dropped = np.ones(earlier_length, np.bool_)
        dropped[np.delete(self.source, self.changed)] = False
        return dropped.nonzero()[0].tolist()


@dataclass(frozen=True, eq=False)
class Domains:
    """The nodes, split by a value such as that of a label. Id 0 stands for the nodes without it."""

    ids: Ints
    values: tuple[Any, ...]  # by id, in order of first appearance; None comes first

    @cached_property
    def partial(self) -> bool:
        """Whether some node lacks the label."""
        return not self.ids.all()

    @cached_property
    def sizes(self) -> list[int]:
        """How many nodes each domain has that has any, the smallest first. Those without the label count as one."""
        return sorted(filter(None, np.bincount(self.ids).tolist()))

    def total(self, amounts: Ints | Mask) -> Ints:
        """The sum of a per-node count in each domain, by id."""
        return np.bincount(self.ids, weights=amounts, minlength=len(self.values)).astype(np.int64)


class Layout:
    def __init__(self, nodes: Iterable[Node] = ()) -> None:
        self.nodes = sorted(nodes, key=lambda node: node.name)
        self.names = [node.name for node in self.nodes]
        self.position = dict(zip(self.names, itertools.count()))
        self.edition = Edition(np.fromiter(_serials, np.int64, len(self.nodes)))
        self._memo: Recent[Hashable, Any] = Recent(MEMO_ENTRIES)
        # The latest of each column, shared with the layouts before and after this one.
        self._carried: Recent[Hashable, list[tuple[Edition, Any]]] = Recent(CARRIED_COLUMNS)
        work.count(len(self.nodes) / 3)

    def after(self, changes: Mapping[str, Node | None]) -> "Layout":
        """The next layout. None stands for a node that is gone."""
        nodes, names, serials = list(self.nodes), list(self.names), self.edition.serials
        for name, node in changes.items():
            at = bisect_left(names, name)
            end = at + (name in self.position)
            nodes[at:end], names[at:end] = ([node], [name]) if node else ([], [])
            serials = np.concatenate([serials[:at], np.fromiter(_serials, np.int64, bool(node)), serials[end:]])
        work.count((5 + len(changes)) * (2 + len(nodes) / 500))
        layout = Layout()
        layout.nodes, layout.names, layout.edition, layout._carried = nodes, names, Edition(serials), self._carried
        layout.position = self.position if names == self.names else dict(zip(names, itertools.count()))
        return layout

    def __len__(self) -> int:
        return len(self.nodes)

    def memo(self, key: Hashable, build: Callable[[], T]) -> T:
        """Caches what depends only on the key and the Node objects."""
        value: T = self._memo.get(key, build)
        return value

    def sweep(self) -> None:
        self._memo.sweep()
        self._carried.sweep()

    def carry(self, earlier: Edition) -> Carry | None:
        """None if too much has changed since."""

        def build() -> Carry | None:
            if len(earlier.serials) == len(self):  # mostly, every node is where it was
                work.spend(5 + len(self) / 500)
                changed = (earlier.serials != self.edition.serials).nonzero()[0]
                if len(changed) <= MOST_CHANGED:
                    return Carry(self.memo("positions", lambda: np.arange(len(self))), changed.tolist())
            work.spend(10 + len(self) / 25)
            _, here, there = np.intersect1d(self.edition.serials, earlier.serials, True, return_indices=True)
            if not len(here) or len(self) - len(here) > MOST_CHANGED:
                return None
            source = np.full(len(self), -1)
            source[here] = there
            return Carry(np.maximum(source, 0), (source < 0).nonzero()[0].tolist())

        return self.memo(earlier, build)

    def each(self, key: Hashable, measure: Callable[[Node], Any], kind: DTypeLike) -> NDArray[Any]:
        """A number from each Node object. The key must cover all else that `measure` reads."""
        return self.memo(key, lambda: self._each(key, measure, kind))

    def split(self, key: Hashable, value_of: Callable[[Node], Hashable]) -> Domains:
        """The nodes by any value of theirs. The key must cover all else that `value_of` reads."""
        return self.memo(key, lambda: self._split(key, value_of))

    def column(self, by_name: Mapping[str, int]) -> Ints:
        """Spreads sparse per-node values into a new array."""
        work.spend(5 + len(by_name) / 8)
        positions = np.fromiter(map(self.position.get, by_name, repeat(len(self))), np.int64, len(by_name))
        column = np.zeros(len(self) + 1, np.int64)  # the last is for the names that are no node's
        column[positions] = np.fromiter(by_name.values(), np.int64, len(by_name))
        return column[:-1]

    def allocatable(self, resource: str) -> Ints:
        key = "allocatable", resource
        return self.memo(key, lambda: self._each(key, lambda node: node.allocatable.get(resource, 0), np.int64))

    @property
    def resources(self) -> tuple[str, ...]:
        """The resources that some node has."""

        def build() -> tuple[str, ...]:
            kinds = self.split("has", lambda node: frozenset(name for name, has in node.allocatable.items() if has))
            return tuple(sorted(frozenset().union(*kinds.values[1:])))

        return self.memo("resources", build)

    def domains(self, key: str) -> Domains:
        return self.memo(("domains", key), lambda: self._split(("domains", key), lambda node: node.labels.get(key)))

    def joint(self, keys: tuple[str, ...]) -> Ints:
        """Ids that are equal where all the labels are. Id 0 stands for the nodes that lack any of them."""

        def build() -> Ints:
            ids = self.domains(keys[0]).ids
            for key in keys[1:]:
                work.spend(10 + len(self) / 25)
                inner = self.domains(key)
                pairs = np.where((ids > 0) & (inner.ids > 0), ids * len(inner.values) + inner.ids, 0)
                ids = np.unique(np.append(pairs, 0), return_inverse=True)[1][:-1]
            return ids

        return self.memo(("joint", keys), build)

    def alike(self, key: str) -> Ints:
        """Domain ids in which all domains of a single node share the id -1."""

        def build() -> Ints:
            ids = self.domains(key).ids
            return np.where((np.bincount(ids)[ids] == 1) & (ids > 0), -1, ids)

        return self.memo(("alike", key), build)

    def selected(self, selector: Selector) -> Mask:
        mask = np.ones(len(self), np.bool_)
        for requirement in selector.requirements:
            work.spend(2 + len(requirement.values) / 20)
            mask &= self._meeting(requirement)
        return mask

    def in_term(self, term: NodeSelectorTerm) -> Mask:
        if not term.match_expressions and not term.match_fields:
            return np.zeros(len(self), np.bool_)
        mask = self.selected(Selector(term.match_expressions))
        for field in term.match_fields:
            named = self.column(dict.fromkeys(field.values, 1) if field.key == "metadata.name" else {}) > 0
            mask &= named if field.operator == "In" else ~named
        return mask

    def in_any_term(self, selector: NodeSelector) -> Mask:
        mask = np.zeros(len(self), np.bool_)
        for term in selector.node_selector_terms:
            work.spend(3)
            mask |= self.in_term(term)
        return mask

    def _meeting(self, requirement: Requirement) -> Mask:
        def build() -> Mask:
            domains = self.domains(requirement.key)
            values = work.each(domains.values, 0.3 + len(requirement.values) / 50)
            return np.array([requirement.accepts(value) for value in values])[domains.ids]

        def patch(earlier: Mask, carry: Carry) -> Mask:
            mask, labels = earlier[carry.source], (self.nodes[position].labels for position in carry.changed)
            mask[carry.changed] = [requirement.accepts(each.get(requirement.key)) for each in labels]
            return mask

        return self.memo(requirement, lambda: self._column(requirement, build, patch))

    def _each(self, key: Hashable, measure: Callable[[Node], Any], kind: DTypeLike) -> NDArray[Any]:
        def build() -> NDArray[Any]:
            return np.array([measure(node) for node in work.each(self.nodes, 0.3)], kind)

        def patch(earlier: NDArray[Any], carry: Carry) -> NDArray[Any]:
            column: NDArray[Any] = earlier[carry.source]
            column[carry.changed] = [measure(self.nodes[position]) for position in carry.changed]
            return column

        return self._column(key, build, patch)

    def _split(self, key: Hashable, value_of: Callable[[Node], Hashable]) -> Domains:
        def build() -> Domains:
            return _number(map(value_of, work.each(self.nodes, 0.4)))

        def patch(earlier: Domains, carry: Carry) -> Domains:
            return _renumber(earlier, carry, [value_of(self.nodes[position]) for position in carry.changed])

        return self._column(key, build, patch)

    def _column(self, key: Hashable, build: Callable[[], T], patch: Callable[[T, Carry], T]) -> T:
        """Makes a value with an entry for each node, which follows from that node alone."""
        latest = self._carried.get(key, list)
        edition, earlier = latest[0] if latest else (None, None)
        carry = self.carry(edition) if edition else None
        work.spend(10 + len(self) / 200 + (len(carry.changed) if carry else 0))
        value = patch(cast(T, earlier), carry) if carry else build()
        latest[:] = [(self.edition, value)]
        return value


def _number(values: Iterable[Hashable]) -> Domains:
    ids: dict[Hashable, int] = {None: 0}
    column = np.array([ids.setdefault(value, len(ids)) for value in values], np.int64)
    return Domains(column, tuple(ids))


def _renumber(earlier: Domains, carry: Carry, changed: list[Hashable]) -> Domains:
    """What `_number` would give, from the values of the changed nodes alone."""
    ids, values = earlier.ids[carry.source], list(earlier.values)
    work.spend(len(ids) / 40 + len(changed) * len(values) / 50)
    for position, value in zip(carry.changed, changed, strict=True):
        if value not in values:
            values.append(value)
        ids[position] = values.index(value)
    if np.array_equal(ids, earlier.ids):
        return earlier
    first = np.full(len(values), len(ids))
    np.minimum.at(first, ids, np.arange(len(ids)))
    first[0] = -1
    kept = first.argsort(kind="stable")[: np.count_nonzero(first < len(ids))]
    renumbered = np.zeros(len(values), np.int64)
    renumbered[kept] = np.arange(len(kept))
    return Domains(renumbered[ids], tuple(map(values.__getitem__, kept.tolist())))
