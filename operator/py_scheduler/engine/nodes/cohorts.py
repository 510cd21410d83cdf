"""The placed pods by namespace and label. Pods of one template are filed once, since no selector tells them apart."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from typing import TypeVar

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import Ints
from py_scheduler.engine.nodes.cluster import HeldPlacement, Placement
from py_scheduler.model.pods import TERMINATING
from py_scheduler.model.terms import PodMatch

T = TypeVar("T")

# A selector that leaves no more cohorts than this is not narrowed further, which could take another index.
FEW_COHORTS = 8


class Cohort:
    """The pods of one namespace that share one map of labels, and are alike in being held or terminating.

    Equal maps that are not shared make several cohorts.
    """

    __slots__ = ("_nodes", "held", "labels", "namespace", "terminating")

    def __init__(self, first: Placement) -> None:
        self.namespace = first.pod.namespace
        self.labels = first.pod.labels
        self.held = first.held
        self.terminating = first.pod.state is TERMINATING
        self._nodes: tuple[str, str] | dict[str, str] = first.pod.uid, first.node  # many have one pod: this is smaller

    @property
    def nodes(self) -> dict[str, str]:
        """By the pod's UID."""
        return self._nodes if isinstance(self._nodes, dict) else {self._nodes[0]: self._nodes[1]}

    def add(self, placement: Placement) -> None:
        if not isinstance(self._nodes, dict):
            self._nodes = self.nodes
        self._nodes[placement.pod.uid] = placement.node

    def remove(self, placement: Placement) -> None:
        self._nodes = self.nodes
        del self._nodes[placement.pod.uid]


class NodeNumbers:
    """The nodes of large cohorts as arrays of numbers, so that their pods are counted without reading each."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self.kept: dict[Cohort, Ints] = {}  # whoever changes a cohort takes it out

    def of(self, cohort: Cohort) -> Ints:
        if cohort not in self.kept:
            numbers, nodes = self._numbers, cohort.nodes.values()
            work.count(len(nodes) / 3)
            self.kept[cohort] = np.array([numbers.setdefault(node, len(numbers)) for node in nodes], np.int64)
        return self.kept[cohort]

    def count(self, arrays: Sequence[Ints]) -> Iterator[tuple[str, int]]:
        """How often each node is in these results of `of`."""
        counts = np.bincount(np.concatenate(arrays))
        found, names = counts.nonzero()[0], list(self._numbers)
        work.count(10 + (sum(map(len, arrays)) + len(names)) / 200 + len(found) / 3)
        return zip(map(names.__getitem__, found.tolist()), counts[found].tolist(), strict=True)


class Cohorts:
    def __init__(self) -> None:
        self._by_namespace: defaultdict[str, dict[int, Cohort]] = defaultdict(dict)  # and by `_identity`
        self._all: set[Cohort] = set()
        # Many labels have a value for each pod, so a key is split by value only once it is asked for.
        self._by_key: dict[str, set[Cohort]] = {}
        self._by_value: dict[str, dict[str, set[Cohort]]] = {}
        self._unsplit: dict[str, set[Cohort]] = {}  # by key, those that `_by_value` has yet to take in

    def add(self, placement: Placement) -> Cohort:
        neighbours, identity = self._by_namespace[placement.pod.namespace], _identity(placement)
        if (cohort := neighbours.get(identity)) is None:
            cohort = neighbours[identity] = Cohort(placement)
            self._file(cohort)
        else:
            cohort.add(placement)
        return cohort

    def remove(self, placement: Placement) -> Cohort:
        neighbours, identity = self._by_namespace[placement.pod.namespace], _identity(placement)
        cohort = neighbours[identity]
        cohort.remove(placement)
        if not cohort.nodes:
            del neighbours[identity]
            if not neighbours:
                del self._by_namespace[cohort.namespace]
            self._unfile(cohort)
        return cohort

    def candidates(self, every: Sequence[PodMatch]) -> list[Cohort]:
        """The cohorts in the namespaces, or with the label, that the fewest have."""
        choices: list[list[Collection[Cohort]]] = [[self._all]]
        for match in every:
            if match.namespace_selector is None:
                choices.append([self._by_namespace.get(name, {}).values() for name in set(match.namespaces)])
        rules = [rule for match in every for rule in match.selector.requirements if rule.operator in ("In", "Exists")]
        choices += [[self._by_key.get(rule.key, ())] for rule in rules]
        fewest = min(choices, key=_size)
        for rule in rules:
            if rule.operator == "In" and _size(fewest) > FEW_COHORTS:
                by_value = self._split(rule.key)
                fewest = min(fewest, [by_value[value] for value in set(rule.values) if value in by_value], key=_size)
        return list(chain.from_iterable(fewest))

    def _file(self, cohort: Cohort) -> None:
        work.count(1 + len(cohort.labels) / 2)
        self._all.add(cohort)
        for key, value in cohort.labels.items():
            _add(self._by_key, key, cohort)
            if key in self._by_value:
                _add(self._by_value[key], value, cohort)

    def _unfile(self, cohort: Cohort) -> None:
        work.count(1 + len(cohort.labels) / 2)
        self._all.remove(cohort)
        for key, value in cohort.labels.items():
            _remove(self._by_key, key, cohort)
            if key not in self._by_key:
                self._by_value.pop(key, None)
                self._unsplit.pop(key, None)
            elif cohort in self._unsplit.get(key, ()):
                self._unsplit[key].remove(cohort)
            elif key in self._by_value:
                _remove(self._by_value[key], value, cohort)

    def _split(self, key: str) -> dict[str, set[Cohort]]:
        if key not in self._by_value:
            self._by_value[key], self._unsplit[key] = {}, set(self._by_key[key])
        by_value = self._by_value[key]
        if key in self._unsplit:
            for cohort in draining(self._unsplit[key], 1.5):
                _add(by_value, cohort.labels[key], cohort)
            del self._unsplit[key]
        return by_value


def draining(items: set[T], ticks: float) -> Iterator[T]:
    """Takes each out of the set as it is yielded, so that none is lost to an interruption."""
    while items:
        work.spend(ticks)
        yield items.pop()
    items.clear()  # an emptied set keeps its size until it is cleared


def _identity(placement: Placement) -> int:
    """Of its cohort within its namespace. One number takes less memory than a tuple."""
    pod = placement.pod
    return 4 * id(pod.labels) + 2 * (type(placement) is HeldPlacement) + (pod.state is TERMINATING)


def _size(sets: Sequence[Collection[Cohort]]) -> int:
    return sum(map(len, sets))


def _add(sets: dict[str, set[Cohort]], name: str, cohort: Cohort) -> None:
    if name in sets:
        sets[name].add(cohort)
    else:
        sets[name] = {cohort}


def _remove(sets: dict[str, set[Cohort]], name: str, cohort: Cohort) -> None:
    sets[name].remove(cohort)
    if not sets[name]:
        del sets[name]
