"""The nodes as columns, in order of name, so that ties fall the same way whatever order the nodes came in.

A layout lasts until a Node object changes. Columns are built when first asked for.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from py_scheduler.engine.nodes.arrays import Ints, Mask
from py_scheduler.engine.nodes.recent import Recent
from py_scheduler.model.nodes import Node
from py_scheduler.model.selectors import NodeSelector, NodeSelectorTerm, Requirement, Selector

T = TypeVar("T")

MEMO_ENTRIES = 4096


@dataclass(frozen=True, eq=False)
class Domains:
    """The nodes, split by their value of a label. Id 0 stands for the nodes without it."""

    ids: Ints
    values: tuple[str | None, ...]

    @cached_property
    def partial(self) -> bool:
        """Whether some node lacks the label."""
        return not self.ids.all()

    def total(self, amounts: Ints | Mask) -> Ints:
        """The sum of a per-node count in each domain, by id."""
        return np.bincount(self.ids, weights=amounts, minlength=len(self.values)).astype(np.int64)


class Layout:
    def __init__(self, nodes: Iterable[Node]) -> None:
        self.nodes = sorted(nodes, key=lambda node: node.name)
        self.names = [node.name for node in self.nodes]
        self.position = {name: position for position, name in enumerate(self.names)}
        self._memo: Recent[Hashable, Any] = Recent(MEMO_ENTRIES)

    def __len__(self) -> int:
        return len(self.nodes)

    def memo(self, key: Hashable, build: Callable[[], T]) -> T:
        """Caches what depends only on the key and the Node objects."""
        value: T = self._memo.get(key, build)
        return value

    def sweep(self) -> None:
        self._memo.sweep()

    def column(self, by_name: Mapping[str, int]) -> Ints:
        """Spreads sparse per-node values into a new array."""
        column = np.zeros(len(self), np.int64)
        for name, value in by_name.items():
            if (position := self.position.get(name)) is not None:
                column[position] = value
        return column

    def allocatable(self, resource: str) -> Ints:
        return self.memo(
            ("allocatable", resource),
            lambda: np.array([node.allocatable.get(resource, 0) for node in self.nodes], np.int64),
        )

    @property
    def resources(self) -> tuple[str, ...]:
        """The resources that some node has."""
        return self.memo(
            "resources",
            lambda: tuple(sorted({name for node in self.nodes for name, has in node.allocatable.items() if has})),
        )

    def domains(self, key: str) -> Domains:
        return self.memo(("domains", key), lambda: _split(node.labels.get(key) for node in self.nodes))

    def joint(self, keys: tuple[str, ...]) -> Ints:
        """Ids that are equal where all the labels are. Id 0 stands for the nodes that lack any of them."""

        def build() -> Ints:
            ids = self.domains(keys[0]).ids
            for key in keys[1:]:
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
            mask |= self.in_term(term)
        return mask

    def _meeting(self, requirement: Requirement) -> Mask:
        def build() -> Mask:
            domains = self.domains(requirement.key)
            return np.array([requirement.accepts(value) for value in domains.values])[domains.ids]

        return self.memo(requirement, build)


def _split(values: Iterable[str | None]) -> Domains:
    ids: dict[str | None, int] = {None: 0}
    column = np.array([ids.setdefault(value, len(ids)) for value in values], np.int64)
    return Domains(column, tuple(ids))
