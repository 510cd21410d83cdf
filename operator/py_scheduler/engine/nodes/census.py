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


class _Count(NamedTuple):
    tally: Tally
    ticks: float  # `Query.ticks`
    unseen: set[str]  # the UIDs of the pods that have yet to be counted


class Census:
    """The placed pods by namespace and label, and the tallies that were asked for most recently.

    Counting for a new query can be interrupted, and goes on from there when the query is asked again.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._tallies: Recent[Query, _Count] = Recent(KEPT_QUERIES, self._unlist)
        self._queries: BySelector[Query] = BySelector()
        # These hold UIDs. Many labels have a value for each pod, so a key is split by value only once it is asked for.
        self._by_namespace: dict[str, set[str]] = {}
        self._by_key: dict[str, set[str]] = {}
        self._by_value: dict[str, dict[str, set[str]]] = {}
        self._unsplit: dict[str, set[str]] = {}  # by key, the pods that `_by_value` has yet to take in
        self._namespaces = cluster.objects.revision["Namespace"]

    def tally(self, query: Query) -> Tally:
        if self._namespaces != self._cluster.objects.revision["Namespace"]:
            self._namespaces = self._cluster.objects.revision["Namespace"]
            self._tallies.discard(lambda kept: any(match.namespace_selector for match in kept.matches))
        count = self._tallies.get(query, lambda: self._begin(query))
        if count.unseen:
            self._finish(query, count)
        return count.tally

    def sweep(self) -> None:
        self._tallies.sweep()

    def update(self, placement: Placement, change: int) -> None:
        pod = placement.pod
        uid, file = pod.uid, _add if change > 0 else _remove
        file(self._by_namespace, pod.namespace, uid)
        for key, value in pod.labels.items():
            file(self._by_key, key, uid)
            if key in self._by_value:
                if uid in self._unsplit.get(key, ()):
                    self._unsplit[key].remove(uid)
                else:
                    file(self._by_value[key], value, uid)
                if key not in self._by_key:
                    del self._by_value[key]
                    self._unsplit.pop(key, None)
        ticks = 1 + len(pod.labels) / 2
        for query in self._queries.candidates(pod):
            tally, check, unseen = self._tallies.peek(query)
            ticks += 1 + check
            if uid in unseen:
                unseen.remove(uid)
            elif _in_state(query, placement) and self._meets(query, pod):
                tally.add(placement.node, change)
        work.count(ticks)

    def selected(self, query: Query) -> Iterator[Placement]:
        """The placements that the query counts, in no set order."""
        work.spend(5 + 4 * query.ticks)
        return self._meeting(query, work.each(self._candidates(query.matches), 1.5))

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
            self._by_value[key], self._unsplit[key] = {}, set(self._by_key[key])
        by_value, placements = self._by_value[key], self._cluster.placements
        if key in self._unsplit:
            for uid in _draining(self._unsplit[key], 1.5):
                _add(by_value, placements[uid].pod.labels[key], uid)
            del self._unsplit[key]
        return by_value

    def _begin(self, query: Query) -> _Count:
        work.spend(5 + 4 * query.ticks)
        unseen = set(self._candidates(query.matches))
        work.count(len(unseen) / 10)
        self._queries.add(query.matches[0], query)
        return _Count(Tally(), query.ticks, unseen)

    def _finish(self, query: Query, count: _Count) -> None:
        for placement in self._meeting(query, _draining(count.unseen, 1.5)):
            count.tally.add(placement.node, 1)
        count.unseen.clear()  # an emptied set keeps its size until it is cleared

    def _meeting(self, query: Query, uids: Iterator[str]) -> Iterator[Placement]:
        """It is interrupted only by `uids`, so none of them is lost."""
        placements, check = self._cluster.placements, query.ticks
        known: dict[tuple[str, int], bool] = {}  # pods of one template share their map of labels
        for uid in uids:
            placement = placements[uid]
            pod = placement.pod
            meets = known.get(alike := (pod.namespace, id(pod.labels)))
            if meets is None:
                work.count(check)
                meets = known[alike] = self._meets(query, pod)
            if meets and _in_state(query, placement):
                yield placement

    def _meets(self, query: Query, pod: Pod) -> bool:
        return all(matches(match, pod, self._cluster) for match in query.matches)

    def _unlist(self, query: Query) -> None:
        self._queries.remove(query)


def _draining(uids: set[str], ticks: float) -> Iterator[str]:
    """Takes each out of the set as it is yielded."""
    while uids:
        work.spend(ticks)
        yield uids.pop()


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
