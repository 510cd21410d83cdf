"""Per-node counts of the pods that a selector matches, kept current so that no rule has to scan pods."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from py_scheduler.engine import work
from py_scheduler.engine.nodes.by_selector import BySelector
from py_scheduler.engine.nodes.cluster import Cluster, Placement
from py_scheduler.engine.nodes.cohorts import Cohort, Cohorts, NodeNumbers, draining
from py_scheduler.engine.nodes.recent import Recent
from py_scheduler.engine.nodes.tally import Tally
from py_scheduler.model.context import Namespace
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod
from py_scheduler.model.selectors import Selector
from py_scheduler.model.terms import PodMatch

KEPT_QUERIES = 2048
PODS_PER_TICK = 4  # of one cohort, which are counted at once
LARGE_COHORT = 64  # pods


def matches(match: PodMatch, pod: Pod | Cohort, cluster: Cluster) -> bool:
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
    ticks = 1 + len(match.namespaces) / 50 + selector_ticks(match.selector)
    return ticks if match.namespace_selector is None else ticks + 1 + selector_ticks(match.namespace_selector)


def selector_ticks(selector: Selector) -> float:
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
    by_node: Counter[str]  # the tally's own. Nobody reads that until all are counted, so it has no arrays to correct
    ticks: float  # `Query.ticks`
    unseen: set[Cohort]  # have yet to be counted


class Census:
    """The tallies that were asked for most recently.

    Counting for a new query can be interrupted, and goes on from there when the query is asked again.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._tallies: Recent[Query, _Count] = Recent(KEPT_QUERIES, self._unlist)
        self._queries: BySelector[Query] = BySelector()
        self._asked = False  # for any tally, ever
        self._cohorts = Cohorts()
        self._numbers = NodeNumbers()
        self._namespaces = cluster.objects.revision["Namespace"]

    def tally(self, query: Query) -> Tally:
        if self._namespaces != self._cluster.objects.revision["Namespace"]:
            self._namespaces = self._cluster.objects.revision["Namespace"]
            self._tallies.discard(lambda kept: any(match.namespace_selector for match in kept.matches))
        count = self._tallies.get(query, lambda: self._begin(query))
        if count.unseen:
            with self._cluster.caching():
                self._finish(query, count)
        return count.tally

    def sweep(self) -> None:
        self._tallies.sweep()
        self._numbers = NodeNumbers()

    def update(self, placement: Placement, change: int) -> None:
        cohort = self._cohorts.add(placement) if change > 0 else self._cohorts.remove(placement)
        if not self._asked:  # as for each pod of the cluster, while the index is being built
            return
        ticks = 1.0
        self._numbers.kept.pop(cohort, None)
        for query in self._queries.candidates(placement.pod) if self._queries else ():
            tally, _, check, unseen = self._tallies.peek(query)
            ticks += 1 + check
            if cohort not in unseen and self._meets(query, cohort):
                tally.add(placement.node, change)
        work.count(ticks)

    def selected(self, query: Query) -> Iterator[Placement]:
        """The placements that the query counts, in no set order."""
        work.spend(5 + 4 * (check := query.ticks))
        for cohort in work.each(self._cohorts.candidates(query.matches), 1 + check):
            if self._meets(query, cohort):
                work.count(len(cohort.nodes) / 50)
                yield from map(self._cluster.placements.__getitem__, work.each(list(cohort.nodes), 1.5))

    def hosts(self, query: Query, most_ticks: float) -> set[str] | None:
        """The nodes with pods that the query counts. None if it takes more than so many ticks to tell."""
        cohorts = self._cohorts.candidates(query.matches)
        checks = len(cohorts) * (1 + query.ticks)
        work.count(5 + len(cohorts) / 50)
        if checks > most_ticks:
            return None
        work.count(checks)
        meeting = [cohort.nodes for cohort in cohorts if self._meets(query, cohort)]
        if (reading := sum(map(len, meeting)) / PODS_PER_TICK) > most_ticks:
            return None
        work.count(reading)
        return {node for nodes in meeting for node in nodes.values()}

    def _begin(self, query: Query) -> _Count:
        work.spend(5 + 4 * query.ticks)
        unseen = set(self._cohorts.candidates(query.matches))
        work.count(len(unseen) / 10)
        self._asked = True
        self._queries.add(query.matches[0], query)
        by_node: Counter[str] = Counter()
        return _Count(Tally(by_node), by_node, query.ticks, unseen)

    def _finish(self, query: Query, count: _Count) -> None:
        numbers, large = self._numbers, []
        try:
            for cohort in draining(count.unseen, 1 + count.ticks):
                if not self._meets(query, cohort):
                    continue
                if len(cohort.nodes) >= LARGE_COHORT:
                    large.append(numbers.of(cohort))
                else:
                    work.count(1 + len(cohort.nodes) / PODS_PER_TICK)
                    count.by_node.update(cohort.nodes.values())
        finally:  # also when it is interrupted, since those cohorts count as seen
            if large:
                count.by_node.update(dict(numbers.count(large)))

    def _meets(self, query: Query, cohort: Cohort) -> bool:
        if (cohort.held and not query.held) or (cohort.terminating and not query.terminating):
            return False
        return all(matches(match, cohort, self._cluster) for match in query.matches)

    def _unlist(self, query: Query) -> None:
        self._queries.remove(query)
