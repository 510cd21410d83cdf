"""Per-node counts of the pods that a selector matches, kept current so that no rule has to scan pods."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from py_scheduler.engine import work
from py_scheduler.engine.nodes.by_selector import BySelector
from py_scheduler.engine.nodes.cluster import Cluster, Placement, Tally
from py_scheduler.engine.nodes.recent import Recent
from py_scheduler.model.context import Namespace
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod, State
from py_scheduler.model.selectors import Selector
from py_scheduler.model.terms import PodMatch

KEPT_QUERIES = 2048
# A selector that leaves no more pods than this is not narrowed further, which could take another index.
FEW_PODS = 8


def matches(match: PodMatch, pod: Pod, cluster: Cluster) -> bool:
    if pod.namespace not in match.namespaces:
        if match.namespace_selector is None:
            return False
        namespace = cluster.objects.get(Ref("Namespace", "", pod.namespace), Namespace)
        labels = namespace.labels if namespace else {"kubernetes.io/metadata.name": pod.namespace}
        if not match.namespace_selector.matches(labels):
            return False
    return match.selector.matches(pod.labels)


def selects(match: PodMatch, pod: Pod, cluster: Cluster) -> bool:
    """`matches`, and it spends the work."""
    work.spend(2 * match_ticks(match))
    return matches(match, pod, cluster)


def match_ticks(match: PodMatch) -> float:
    """The most that one call of `matches` costs."""
    ticks = 1 + len(match.namespaces) / 50 + _selector_ticks(match.selector)
    return ticks if match.namespace_selector is None else ticks + 1 + _selector_ticks(match.namespace_selector)


def _selector_ticks(selector: Selector) -> float:
    ticks = 0.0
    for rule in selector.requirements:
        ticks += 0.3 + len(rule.values) / 50
    return ticks


class Query(NamedTuple):
    """The pods that meet all of `matches`."""

    matches: tuple[PodMatch, ...]
    terminating: bool = True
    held: bool = False

    @property
    def ticks(self) -> float:
        """The most that it costs to check one pod."""
        return sum(map(match_ticks, self.matches))


class Census:
    """The placed pods by namespace and label, and the tallies that were asked for most recently."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._tallies: Recent[Query, tuple[Tally, float]] = Recent(KEPT_QUERIES, self._unlist)  # with `Query.ticks`
        self._queries: BySelector[Query] = BySelector()
        # These hold UIDs. Many labels have a value for each pod, so a key is split by value only once it is asked for.
        self._by_namespace: dict[str, set[str]] = {}
        self._by_key: dict[str, set[str]] = {}
        self._by_value: dict[str, dict[str, set[str]]] = {}
        self._namespaces = cluster.objects.revision["Namespace"]

    def tally(self, query: Query) -> Tally:
        if self._namespaces != self._cluster.objects.revision["Namespace"]:
            self._namespaces = self._cluster.objects.revision["Namespace"]
            self._tallies.discard(lambda kept: any(match.namespace_selector for match in kept.matches))
        return self._tallies.get(query, lambda: self._count(query))[0]

    def sweep(self) -> None:
        self._tallies.sweep()

    def update(self, placement: Placement, change: int) -> None:
        pod = placement.pod
        uid, file = pod.uid, _add if change > 0 else _remove
        file(self._by_namespace, pod.namespace, uid)
        for key, value in pod.labels.items():
            file(self._by_key, key, uid)
            if key in self._by_value:
                file(self._by_value[key], value, uid)
                if key not in self._by_key:
                    del self._by_value[key]
        ticks = 1 + len(pod.labels) / 2
        for query in self._queries.candidates(pod):
            tally, check = self._tallies.peek(query)
            ticks += 1 + check
            if _in_state(query, placement) and self._meets(query, pod):
                tally.add(placement.node, change)
        work.count(ticks)

    def selected(self, query: Query) -> Iterator[Placement]:
        """The placements that the query counts, in no set order."""
        placements, check = self._cluster.placements, query.ticks
        work.spend(5 + 4 * check)
        known: dict[tuple[str, int], bool] = {}  # pods of one template share their map of labels
        for uid in work.each(self._candidates(query.matches), 1):
            placement = placements[uid]
            pod = placement.pod
            meets = known.get(alike := (pod.namespace, id(pod.labels)))
            if meets is None:
                work.spend(check)
                meets = known[alike] = self._meets(query, pod)
            if meets and _in_state(query, placement):
                yield placement

    def _candidates(self, every: Sequence[PodMatch]) -> list[str]:
        """The UIDs of the pods in the namespaces, or with the label, that the fewest pods have."""
        choices: list[list[Collection[str]]] = [[self._cluster.placements]]
        for match in every:
            if match.namespace_selector is None:
                choices.append([self._by_namespace.get(name, ()) for name in set(match.namespaces)])
        rules = [rule for match in every for rule in match.selector.requirements if rule.operator in ("In", "Exists")]
        choices += [[self._by_key.get(rule.key, ())] for rule in rules]
        fewest = min(choices, key=_size)
        for rule in rules:
            if rule.operator == "In" and _size(fewest) > FEW_PODS:
                by_value = self._split(rule.key)
                fewest = min(fewest, [by_value[value] for value in set(rule.values) if value in by_value], key=_size)
        return list(chain.from_iterable(fewest))

    def _split(self, key: str) -> dict[str, set[str]]:
        if key not in self._by_value:
            by_value: dict[str, set[str]] = {}
            placements = self._cluster.placements
            for uid in work.each(self._by_key[key], 1):
                _add(by_value, placements[uid].pod.labels[key], uid)
            self._by_value[key] = by_value
        return self._by_value[key]

    def _count(self, query: Query) -> tuple[Tally, float]:
        tally = Tally()
        for placement in self.selected(query):
            tally.add(placement.node, 1)
        self._queries.add(query.matches[0], query)
        return tally, query.ticks

    def _meets(self, query: Query, pod: Pod) -> bool:
        return all(matches(match, pod, self._cluster) for match in query.matches)

    def _unlist(self, query: Query) -> None:
        self._queries.remove(query)


def _in_state(query: Query, placement: Placement) -> bool:
    return (query.held or not placement.held) and (query.terminating or placement.pod.state is not State.TERMINATING)


def _size(sets: Sequence[Collection[str]]) -> int:
    return sum(map(len, sets))


def _add(sets: dict[str, set[str]], name: str, uid: str) -> None:
    if name in sets:
        sets[name].add(uid)
    else:
        sets[name] = {uid}


def _remove(sets: dict[str, set[str]], name: str, uid: str) -> None:
    sets[name].remove(uid)
    if not sets[name]:
        del sets[name]
