"""Per-node counts of the pods that a selector matches, kept current so that no rule has to scan pods."""

from collections.abc import Iterator
from typing import NamedTuple

from py_scheduler.engine import work
from py_scheduler.engine.nodes.by_selector import BySelector
from py_scheduler.engine.nodes.cluster import Cluster, Placement, Tally
from py_scheduler.engine.nodes.cohorts import Cohort, Cohorts, draining
from py_scheduler.engine.nodes.recent import Recent
from py_scheduler.model.context import Namespace
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod, State
from py_scheduler.model.selectors import Selector
from py_scheduler.model.terms import PodMatch

KEPT_QUERIES = 2048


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
    ticks: float  # `Query.ticks`
    unseen: set[Cohort]  # have yet to be counted
    rest: set[str]  # the UIDs that are left of the cohort which is being counted


class Census:
    """The tallies that were asked for most recently.

    Counting for a new query can be interrupted, and goes on from there when the query is asked again.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._tallies: Recent[Query, _Count] = Recent(KEPT_QUERIES, self._unlist)
        self._queries: BySelector[Query] = BySelector()
        self._cohorts = Cohorts()
        self._namespaces = cluster.objects.revision["Namespace"]

    def tally(self, query: Query) -> Tally:
        if self._namespaces != self._cluster.objects.revision["Namespace"]:
            self._namespaces = self._cluster.objects.revision["Namespace"]
            self._tallies.discard(lambda kept: any(match.namespace_selector for match in kept.matches))
        count = self._tallies.get(query, lambda: self._begin(query))
        if count.unseen or count.rest:
            self._finish(query, count)
        return count.tally

    def sweep(self) -> None:
        self._tallies.sweep()

    def update(self, placement: Placement, change: int) -> None:
        pod = placement.pod
        cohort, ticks = self._cohorts.add(pod) if change > 0 else self._cohorts.remove(pod), 1.0
        for query in self._queries.candidates(pod) if self._queries else ():
            tally, check, unseen, rest = self._tallies.peek(query)
            ticks += 1 + check
            if pod.uid in rest:
                rest.remove(pod.uid)
            elif cohort not in unseen and _in_state(query, placement) and self._meets(query, cohort):
                tally.add(placement.node, change)
        work.count(ticks)

    def selected(self, query: Query) -> Iterator[Placement]:
        """The placements that the query counts, in no set order."""
        work.spend(5 + 4 * (check := query.ticks))
        for cohort in work.each(self._cohorts.candidates(query.matches), 1 + check):
            if self._meets(query, cohort):
                work.count(len(cohort.uids) / 50)
                for uid in work.each(list(cohort.uids), 1.5):
                    if _in_state(query, placement := self._cluster.placements[uid]):
                        yield placement

    def hosts(self, query: Query, most_ticks: float) -> set[str] | None:
        """The nodes with pods that meet the query's `matches`. None if it takes more than so many ticks to tell."""
        cohorts = self._cohorts.candidates(query.matches)
        checks = len(cohorts) * (1 + query.ticks)
        work.count(5 + len(cohorts) / 50)
        if checks > most_ticks:
            return None
        work.count(checks)
        meeting = [cohort.uids for cohort in cohorts if self._meets(query, cohort)]
        if (pods := sum(map(len, meeting))) > most_ticks:
            return None
        work.count(pods)
        return {self._cluster.placements[uid].node for uids in meeting for uid in uids}

    def _begin(self, query: Query) -> _Count:
        work.spend(5 + 4 * query.ticks)
        unseen = set(self._cohorts.candidates(query.matches))
        work.count(len(unseen) / 10)
        self._queries.add(query.matches[0], query)
        return _Count(Tally(), query.ticks, unseen, set())

    def _finish(self, query: Query, count: _Count) -> None:
        self._count_rest(query, count)
        for cohort in draining(count.unseen, 1 + count.ticks):
            if self._meets(query, cohort):
                count.rest.update(cohort.uids)
                work.count(len(count.rest) / 10)
                self._count_rest(query, count)

    def _count_rest(self, query: Query, count: _Count) -> None:
        placements, add = self._cluster.placements, count.tally.add
        for uid in draining(count.rest, 1.5):
            if _in_state(query, placement := placements[uid]):
                add(placement.node, 1)

    def _meets(self, query: Query, cohort: Cohort) -> bool:
        return all(matches(match, cohort, self._cluster) for match in query.matches)

    def _unlist(self, query: Query) -> None:
        self._queries.remove(query)


def _in_state(query: Query, placement: Placement) -> bool:
    return (query.held or not placement.held) and (query.terminating or placement.pod.state is not State.TERMINATING)
