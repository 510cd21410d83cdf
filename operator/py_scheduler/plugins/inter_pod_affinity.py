"""Affinity and anti-affinity between pods, in both directions: a pod's own terms, and those of pods already placed.

- Required affinity needs, for each term, a pod in the node's domain that matches all of the terms.
- If no pod anywhere matches them and the pod itself does, it is the first of its set and may go anywhere.
- A node without a term's key fails affinity and passes anti-affinity.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from enum import Enum, auto
from functools import partial

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import Floats, Ints, Mask, entries
from py_scheduler.engine.nodes.blockers import Blocked, Blockers, anywhere, pods_on
from py_scheduler.engine.nodes.by_selector import BySelector
from py_scheduler.engine.nodes.census import Census, Query, match_ticks, selects
from py_scheduler.engine.nodes.cluster import Cluster, Placement
from py_scheduler.engine.nodes.coupling import UNCOUPLED, Coupling
from py_scheduler.engine.nodes.plugin import MAX_SCORE, Change, Cure, Filter, Filtering, Refusal, Score, Scoring
from py_scheduler.engine.nodes.streak import Streak
from py_scheduler.engine.nodes.tally import Tally
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model.pods import Pod
from py_scheduler.model.shapes import Shape
from py_scheduler.model.terms import Term


class Role(Enum):
    AFFINITY = auto()
    ANTI_AFFINITY = auto()
    PREFERRED = auto()

    __hash__ = object.__hash__  # Enum's own is written in Python


class CarriedTerms:
    """The terms of placed pods, with the nodes that those pods are on."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.tallies: dict[tuple[Role, Term], Tally] = {}
        self.required: BySelector[tuple[Role, Term]] = BySelector()
        self.scored: BySelector[tuple[Role, Term]] = BySelector()

    def update(self, placement: Placement, change: int) -> None:
        shape = placement.pod.shape
        for term in dict.fromkeys(shape.anti_affinity) if shape.anti_affinity else ():  # a pod blocks only once
            self._add((Role.ANTI_AFFINITY, term), placement.node, change)
        if not placement.held:
            for term in shape.affinity:
                self._add((Role.AFFINITY, term), placement.node, change)
            for term in shape.preferred_terms:
                self._add((Role.PREFERRED, term), placement.node, change)

    def about(self, pod: Pod, *, required: bool) -> list[tuple[Role, Term]]:
        """The terms that select the pod: those that keep it away, or else those that bear on its scores."""
        if not (self.tallies and (terms := self.required if required else self.scored)):
            return []
        return [key for key in terms.candidates(pod) if selects(key[1].pods, pod, self._cluster)]

    def repelling(self, term: Term) -> Iterator[Placement]:
        """The placements that have the term as required anti-affinity."""
        nodes = self.tallies[Role.ANTI_AFFINITY, term].by_node
        return pods_on(nodes, lambda pod: term in pod.shape.anti_affinity, self._cluster)

    def _add(self, key: tuple[Role, Term], node: str, change: int) -> None:
        work.count(2)
        tally, terms = self.tallies.get(key), self.required if key[0] is Role.ANTI_AFFINITY else self.scored
        if tally is None:
            work.count(8 * match_ticks(key[1].pods))
            tally = self.tallies[key] = Tally()
            terms.add(key[1].pods, key)
        tally.add(node, change)
        if not tally:
            del self.tallies[key]
            terms.remove(key)


class InterPodAffinity(Filter, Score):
    wakes = Change.NODE | Change.POD_LEFT | Change.OBJECT

    def __init__(self, *, hard_weight: int, ignore_preferred_of_existing: bool) -> None:
        self._hard_weight = hard_weight
        self._ignore_preferred_of_existing = ignore_preferred_of_existing

    def identity(self, pod: Pod, cluster: Cluster) -> Hashable:
        own, carried = pod.shape.affinity + pod.shape.anti_affinity, cluster.index(CarriedTerms)
        about = frozenset(carried.about(pod, required=True) + carried.about(pod, required=False))
        return about, *[selects(term.pods, pod, cluster) for term in own]

    def coupling(self, shape: Shape) -> Coupling:
        if not (shape.affinity or shape.anti_affinity):
            return UNCOUPLED
        return Coupling(needs=shape.affinity, avoids=shape.anti_affinity)

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        cluster = nodes.cluster
        if pod.shape.affinity:
            yield from _affinity(pod, nodes)
        for term in work.each(pod.shape.anti_affinity, 2):
            census, query = cluster.index(Census), Query((term.pods,), held=True)
            if tally := census.tally(query):
                reason = "node(s) didn't match pod anti-affinity rules"
                yield _repelled(term, tally, partial(census.selected, query), nodes, reason)
        carried = cluster.index(CarriedTerms)
        for role, term in carried.about(pod, required=True):
            reason = "node(s) didn't satisfy existing pods anti-affinity rules"
            yield _repelled(term, carried.tallies[role, term], partial(carried.repelling, term), nodes, reason)

    def follow_filter(self, sample: Pod, streak: Streak) -> Filtering | None:
        own = sample.shape.affinity or sample.shape.anti_affinity
        return self.filter if own or streak.nodes.cluster.index(CarriedTerms).required else None

    def helped_by(self, pod: Pod, other: Pod, cluster: Cluster) -> bool:
        """Whether `other` meets all the pod's affinity terms, and could open a new domain to it.

        With the same terms, `other` can only go where the pod already could, unless it alone may be first of the set.
        """
        terms = pod.shape.affinity
        if not terms or not _meets_all(terms, other, cluster):
            return False
        return other.shape.affinity != terms or not _meets_all(terms, pod, cluster)

    def room(self, pod: Pod, nodes: Nodes, room: Ints) -> Ints:
        for ids in _exclusive_domains(pod, nodes):
            room = np.where(ids > 0, np.minimum(room, 1), room)
        return room

    def most(self, pod: Pod, nodes: Nodes, room: Ints, others: Sequence[Pod]) -> int | None:
        return min(
            (
                int(np.count_nonzero(np.bincount(ids[room > 0])[1:]) + room[ids == 0].sum())
                for ids in _exclusive_domains(pod, nodes)
            ),
            default=None,
        )

    def traits(self, pod: Pod, nodes: Nodes) -> Iterator[Ints | Mask]:
        for term in pod.shape.affinity + pod.shape.anti_affinity:
            work.spend(nodes.pass_ticks)
            yield nodes.pick(nodes.layout.alike(term.topology_key))
        if pod.shape.affinity:
            matching = _matching_all(pod, nodes.cluster)
            for term in pod.shape.affinity:
                yield _in_domain(matching, term, nodes) > 0

    def score(self, pod: Pod, nodes: Nodes) -> Floats | None:
        own = pod.shape.preferred_terms
        if self._ignore_preferred_of_existing and not own:
            return None
        cluster = nodes.cluster
        work.spend(2 * len(own))
        weighted_terms = [(term.weight, term, cluster.index(Census).tally(Query((term.pods,)))) for term in own]
        carried = cluster.index(CarriedTerms)
        for role, term in carried.about(pod, required=False):
            weight = term.weight if role is Role.PREFERRED else self._hard_weight
            weighted_terms.append((weight, term, carried.tallies[role, term]))
        if not weighted_terms:
            return None
        raw = np.zeros(len(nodes), np.int64)
        for weight, term, tally in weighted_terms:
            if tally:
                raw += weight * _in_domain(tally, term, nodes)
        low, high = raw.min(), raw.max()
        return None if low == high else np.floor(MAX_SCORE * ((raw - low) / (high - low)))

    def follow_score(self, sample: Pod, streak: Streak) -> Scoring | None:
        """The sample has been placed, so its own terms are among those carried."""
        return self.score if streak.nodes.cluster.index(CarriedTerms).scored else None


def _affinity(pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
    reason = "node(s) didn't match pod affinity rules"
    terms, layout = pod.shape.affinity, nodes.layout
    matching = _matching_all(pod, nodes.cluster)
    for term in terms:
        work.spend(2 * nodes.pass_ticks)
        yield Refusal(nodes.pick(layout.domains(term.topology_key).ids) == 0, reason)
    alone = not any(matching.by_domain(layout, layout.domains(term.topology_key)).any() for term in terms)
    may_be_first = _meets_all(terms, pod, nodes.cluster)
    if alone and may_be_first:
        return
    for term in terms:
        apart = _in_domain(matching, term, nodes) == 0
        if may_be_first:
            yield Blocked.of(apart, reason, Cure.PLACEMENT, partial(_rest_of_set, pod, matching, nodes))
        else:
            yield Refusal(apart, reason, Cure.PLACEMENT)


def _rest_of_set(pod: Pod, matching: Tally, nodes: Nodes) -> Blockers:
    """The pods without which this one would be the first of its set."""
    terms, layout = pod.shape.affinity, nodes.layout
    work.spend(len(terms) * nodes.pass_ticks)
    counted = np.logical_or.reduce([layout.domains(key).ids > 0 for key in {term.topology_key for term in terms}])
    pods = partial(nodes.cluster.index(Census).selected, Query(tuple(term.pods for term in terms)))
    return anywhere(("first of", terms), pods, int(matching.column(layout)[counted].sum()), counted)


def _repelled(term: Term, tally: Tally, pods: Callable[[], Iterable[Placement]], nodes: Nodes, reason: str) -> Blocked:
    def blockers() -> Blockers:
        domains = nodes.layout.domains(term.topology_key)
        return Blockers((reason, term), pods, domains.ids, tally.by_domain(nodes.layout, domains).copy())

    return Blocked.of(_in_domain(tally, term, nodes) > 0, reason, Cure.EVICTION, blockers)


def _matching_all(pod: Pod, cluster: Cluster) -> Tally:
    return cluster.index(Census).tally(Query(tuple(term.pods for term in pod.shape.affinity)))


def _meets_all(terms: tuple[Term, ...], pod: Pod, cluster: Cluster) -> bool:
    return all(selects(term.pods, pod, cluster) for term in terms)


def _in_domain(tally: Tally, term: Term, nodes: Nodes) -> Ints:
    """How many of the tally's pods share each node's domain."""
    work.spend(2 * nodes.pass_ticks)
    domains = nodes.layout.domains(term.topology_key)
    return entries(tally.by_domain(nodes.layout, domains), nodes.pick(domains.ids))


def _exclusive_domains(pod: Pod, nodes: Nodes) -> Iterator[Ints]:
    """The domain ids of each term by which the pod keeps its own copies away."""
    for term in pod.shape.anti_affinity:
        if selects(term.pods, pod, nodes.cluster):
            work.spend(4 * nodes.pass_ticks)
            yield nodes.pick(nodes.layout.domains(term.topology_key).ids)
