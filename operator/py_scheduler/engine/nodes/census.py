"""Per-node counts of the pods that a selector matches, kept current so that no rule has to scan pods."""

from collections.abc import Hashable, Iterator
from typing import Generic, NamedTuple, TypeVar

from py_scheduler.engine.nodes.cluster import Cluster, Placement, Tally
from py_scheduler.engine.nodes.recent import Recent
from py_scheduler.model.context import Namespace
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod, State
from py_scheduler.model.selectors import Labels, Requirement, Selector
from py_scheduler.model.terms import PodMatch

K = TypeVar("K", bound=Hashable)

KEPT_QUERIES = 2048


def matches(match: PodMatch, pod: Pod, cluster: Cluster) -> bool:
    if pod.namespace not in match.namespaces:
        if match.namespace_selector is None:
            return False
        namespace = cluster.objects.get(Ref("Namespace", "", pod.namespace), Namespace)
        labels = namespace.labels if namespace else {"kubernetes.io/metadata.name": pod.namespace}
        if not match.namespace_selector.matches(labels):
            return False
    return match.selector.matches(pod.labels)


def _anchor(selector: Selector) -> Requirement | None:
    """A requirement that lists the values which a matching pod can have."""
    return next((rule for rule in reversed(selector.requirements) if rule.operator == "In"), None)


class BySelector(Generic[K]):
    """Finds the few keys whose selector may match a set of labels, without trying them all."""

    def __init__(self) -> None:
        self._slots: dict[tuple[str, str] | None, dict[K, None]] = {}

    def __bool__(self) -> bool:
        return bool(self._slots)

    def add(self, selector: Selector, key: K) -> None:
        for slot in self._slots_of(selector):
            self._slots.setdefault(slot, {})[key] = None

    def remove(self, selector: Selector, key: K) -> None:
        for slot in self._slots_of(selector):
            del self._slots[slot][key]
            if not self._slots[slot]:
                del self._slots[slot]

    def candidates(self, labels: Labels) -> Iterator[K]:
        yield from self._slots.get(None, ())
        for label in labels.items():
            yield from self._slots.get(label, ())

    @staticmethod
    def _slots_of(selector: Selector) -> list[tuple[str, str] | None]:
        anchor = _anchor(selector)
        return [None] if anchor is None else [(anchor.key, value) for value in dict.fromkeys(anchor.values)]


class Query(NamedTuple):
    """The pods that meet all of `matches`."""

    matches: tuple[PodMatch, ...]
    terminating: bool = True
    held: bool = False

    @property
    def selector(self) -> Selector:
        return self.matches[0].selector


class Census:
    """The tallies that were asked for most recently."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._tallies: Recent[Query, Tally] = Recent(KEPT_QUERIES, self._unlist)
        self._queries: BySelector[Query] = BySelector()
        self._by_label: dict[str, dict[str, set[str]]] = {}  # the UIDs by value, for each key that was an anchor
        self._namespaces = cluster.objects.revision["Namespace"]

    def tally(self, query: Query) -> Tally:
        if self._namespaces != self._cluster.objects.revision["Namespace"]:
            self._namespaces = self._cluster.objects.revision["Namespace"]
            self._tallies.discard(lambda kept: any(match.namespace_selector for match in kept.matches))
        return self._tallies.get(query, lambda: self._count(query))

    def sweep(self) -> None:
        self._tallies.sweep()
        self._by_label = {key: by_value for key, by_value in self._by_label.items() if by_value}

    def update(self, placement: Placement, change: int) -> None:
        pod = placement.pod
        for key, by_value in self._by_label.items():
            if (value := pod.labels.get(key)) is None:
                continue
            if change > 0:
                by_value.setdefault(value, set()).add(pod.uid)
            else:
                by_value[value].remove(pod.uid)
                if not by_value[value]:
                    del by_value[value]
        for query in self._queries.candidates(pod.labels):
            if self._counts(query, placement):
                self._tallies.peek(query).add(placement.node, change)

    def candidates(self, selector: Selector) -> Iterator[Placement]:
        """The placements that the selector may match, in no set order."""
        placements = self._cluster.placements
        anchor = _anchor(selector)
        if anchor is None:
            yield from placements.values()
            return
        by_value = self._by_label.get(anchor.key)
        if by_value is None:
            by_value = self._by_label[anchor.key] = {}
            for uid, placement in placements.items():
                if (value := placement.pod.labels.get(anchor.key)) is not None:
                    by_value.setdefault(value, set()).add(uid)
        for value in set(anchor.values):
            yield from map(placements.__getitem__, by_value.get(value, ()))

    def _count(self, query: Query) -> Tally:
        tally = Tally()
        for placement in self.candidates(query.selector):
            if self._counts(query, placement):
                tally.add(placement.node, 1)
        self._queries.add(query.selector, query)
        return tally

    def _counts(self, query: Query, placement: Placement) -> bool:
        if (placement.held and not query.held) or (placement.pod.state is State.TERMINATING and not query.terminating):
            return False
        return all(matches(match, placement.pod, self._cluster) for match in query.matches)

    def _unlist(self, query: Query) -> None:
        self._queries.remove(query.selector, query)
