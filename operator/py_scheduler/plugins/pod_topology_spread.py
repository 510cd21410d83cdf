"""Keeps matching pods even across the domains of a label.

- Pods count only on eligible nodes: those with every key of the constraints, and within the inclusion policies.
- Terminating pods don't count, and an empty selector counts nobody.
- With fewer eligible domains than `minDomains`, the emptiest is taken to hold no pod.
"""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import Floats, Ints, Mask, entries, extremes
from py_scheduler.engine.nodes.blockers import Blocked, Blockers
from py_scheduler.engine.nodes.census import Census, Query, selects
from py_scheduler.engine.nodes.cluster import Cluster
from py_scheduler.engine.nodes.coupling import UNCOUPLED, Coupling
from py_scheduler.engine.nodes.layout import Domains, Layout
from py_scheduler.engine.nodes.plugin import MAX_SCORE, Change, Cure, Filter, Filtering, Refusal, Score, Scoring
from py_scheduler.engine.nodes.streak import MOST_BEHIND, Streak
from py_scheduler.engine.nodes.tally import Tally
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model import keys
from py_scheduler.model.memos import memo
from py_scheduler.model.pods import Pod
from py_scheduler.model.selectors import Selector
from py_scheduler.model.settings import DefaultSpread
from py_scheduler.model.shapes import Shape
from py_scheduler.model.terms import PodMatch, Spread
from py_scheduler.plugins.default_selector import default_selector
from py_scheduler.plugins.node_affinity import wanted
from py_scheduler.plugins.taint_toleration import untolerated

SYSTEM_DEFAULTS = (
    DefaultSpread(max_skew=3, topology_key=keys.HOSTNAME),
    DefaultSpread(max_skew=5, topology_key=keys.ZONE),
)
REASON = "node(s) didn't match pod topology spread constraints"


class PodTopologySpread(Filter, Score):
    wakes = Change.NODE | Change.POD_LEFT | Change.OBJECT

    def __init__(self, defaults: tuple[DefaultSpread, ...] | None) -> None:
        self._system = defaults is None
        every = SYSTEM_DEFAULTS if defaults is None else defaults
        self._defaults = {hard: tuple(each for each in every if each.hard == hard) for hard in (False, True)}

    def identity(self, pod: Pod, cluster: Cluster) -> Hashable:
        if pod.shape.spread:
            return tuple(selects(spread.pods, pod, cluster) for spread in pod.shape.spread)
        # Soft defaults affect only a score, so pods of different controllers still count as interchangeable.
        return default_selector(pod, cluster) if self._defaults[True] else None

    def coupling(self, shape: Shape) -> Coupling:
        """A default constraint selects the pods of a pod's Services and controller, which a shape doesn't show."""
        unknown = bool(self._defaults[True])
        return Coupling(spreads=shape.spread, unknown=unknown) if shape.spread or unknown else UNCOUPLED

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        spreads = self._constraints(pod, nodes.cluster, hard=True)
        for spread in spreads:
            domains = nodes.layout.domains(spread.topology_key)
            ids = nodes.pick(domains.ids)
            if domains.partial:
                yield Refusal(ids == 0, f"{REASON} (missing required label)")
            totals, eligible = _totals(pod, spread, _keys(spreads), nodes)
            least = totals[eligible].min() if len(eligible) >= spread.min_domains else 0
            excess = totals - (least + spread.max_skew - selects(spread.pods, pod, nodes.cluster))
            excess[0] = 0
            crowd = partial(_crowd, spread, excess, nodes)
            yield Blocked.of(entries(excess > 0, ids), REASON, Cure.EVICTION | Cure.PLACEMENT, crowd)

    def follow_filter(self, sample: Pod, streak: Streak) -> Filtering | None:
        return self.filter if self._defaults[True] or any(spread.hard for spread in sample.shape.spread) else None

    def helped_by(self, pod: Pod, other: Pod, cluster: Cluster) -> bool:
        return any(selects(spread.pods, other, cluster) for spread in self._constraints(pod, cluster, hard=True))

    def most(self, pod: Pod, nodes: Nodes, room: Ints, others: Sequence[Pod]) -> int | None:
        """No domain can get further ahead of the one that stays emptiest than the skew allows."""
        spreads = self._constraints(pod, nodes.cluster, hard=True)
        bounds = []
        for spread in spreads:
            if not spread.pods.selector.requirements or not selects(spread.pods, pod, nodes.cluster):
                continue
            totals, eligible = _totals(pod, spread, _keys(spreads), nodes)
            ids = nodes.pick(nodes.layout.domains(spread.topology_key).ids)
            fits = np.bincount(ids, weights=room, minlength=len(totals)).astype(np.int64)
            helpers = sum(selects(spread.pods, other, nodes.cluster) for other in others)
            least = (totals + fits)[eligible].min() + helpers if len(eligible) >= spread.min_domains else 0
            bounds.append(int(np.clip(least + spread.max_skew - totals, 0, fits).sum()))
        return min(bounds, default=None)

    def traits(self, pod: Pod, nodes: Nodes) -> Iterator[Ints | Mask]:
        spreads = self._constraints(pod, nodes.cluster, hard=True)
        for spread in spreads:
            yield nodes.pick(nodes.layout.alike(spread.topology_key))
            yield nodes.pick(_eligible(pod, spread, _keys(spreads), nodes.layout).nodes)
            totals, _ = _totals(pod, spread, _keys(spreads), nodes)
            yield totals[nodes.pick(nodes.layout.domains(spread.topology_key).ids)]

    def generic(self, pod: Pod) -> bool:
        return self._system and not pod.shape.spread

    def score(self, pod: Pod, nodes: Nodes) -> Floats | None:
        spreads = self._constraints(pod, nodes.cluster, hard=False)
        return _Scorer(pod, spreads, nodes, None, generic=self.generic(pod)).points() if spreads else None

    def follow_score(self, sample: Pod, streak: Streak) -> Scoring | None:
        """The pods of one shape may have different controllers, and so different defaults."""
        cluster, generic = streak.nodes.cluster, self.generic(sample)
        own = self._constraints(sample, cluster, hard=False) if sample.shape.spread else None
        scorer: _Scorer | None = None

        def score(pod: Pod, nodes: Nodes) -> Floats | None:
            nonlocal scorer
            if not (spreads := self._constraints(pod, cluster, hard=False) if own is None else own):
                return None
            if scorer is None or scorer.spreads is not spreads or scorer.nodes is not nodes:
                scorer = _Scorer(pod, spreads, nodes, streak, generic=generic)
            return scorer.points()

        return score

    def _constraints(self, pod: Pod, cluster: Cluster, *, hard: bool) -> Sequence[Spread]:
        if pod.shape.spread:
            return [spread for spread in pod.shape.spread if spread.hard == hard]
        defaults = self._defaults[hard]
        if not defaults or (selector := default_selector(pod, cluster)) is None:
            return ()
        return _default_spreads(selector, pod.namespace, defaults)


@memo
def _default_spreads(selector: Selector, namespace: str, defaults: tuple[DefaultSpread, ...]) -> Sequence[Spread]:
    """The pods of one controller get the very same objects, which are quick to look up in caches."""
    pods = PodMatch(selector, (namespace,))
    return [Spread(pods, default.topology_key, default.max_skew, default.hard) for default in defaults]


class _Scorer:
    """For some nodes and soft constraints. It stays right while the streak lasts."""

    def __init__(
        self, pod: Pod, spreads: Sequence[Spread], nodes: Nodes, streak: Streak | None, *, generic: bool
    ) -> None:
        self.spreads = spreads
        self.nodes = nodes
        required = () if generic else _keys(spreads)  # the system defaults must work on nodes that have no zone
        self._labelled = nodes.pick(_with_keys(required, nodes.layout)) if required else None
        self._scored = scored = nodes if self._labelled is None else nodes.where(self._labelled)
        # With the half, the sum is rounded to the nearest.
        halves = [(spreads[-1], 0.5), *((spread, 0.0) for spread in spreads[:-1])] if scored else []
        self._parts = [
            _by_host(spread, scored, plus, streak)
            if spread.topology_key == keys.HOSTNAME
            else _by_domain(spread, scored, plus, _eligible(pod, spread, required, nodes.layout).domains)
            for spread, plus in halves
        ]
        self._ticks = 3.5 * scored.pass_ticks * len(spreads)

    def points(self) -> Floats | None:
        if not self._parts:
            return None
        work.spend(self._ticks)
        raw = np.floor(reduce(np.add, [part() for part in self._parts]))
        low, high = extremes(raw)
        points: Floats = np.subtract(high + low, raw, out=raw)
        if high:
            points *= MAX_SCORE
            points /= high
            np.floor(points, out=points)
        else:
            points.fill(MAX_SCORE)
        if self._scored is self.nodes:
            return points
        scores = np.zeros(len(self.nodes))
        scores[self._labelled] = points
        return scores


def _by_domain(spread: Spread, nodes: Nodes, plus: float, counted: Domains) -> Callable[[], Floats]:
    """Gives the matching pods near each node, which weigh more the more domains there are to choose from."""
    layout, matching = nodes.layout, _matching(spread, nodes.cluster)
    domains = layout.domains(spread.topology_key)
    ids = nodes.pick(domains.ids)
    in_all = len(layout) - len(ids) < domains.sizes[0]  # too few nodes are left out to make up a domain
    weight = math.log(2 + (len(domains.sizes) if in_all else np.count_nonzero(np.bincount(ids))))

    def current() -> Floats:
        weighted: Floats = np.multiply(matching().by_domain(layout, counted), weight)
        weighted += spread.max_skew - 1 + plus
        weighted[0] = plus
        return entries(weighted, ids)

    return current


def _by_host(spread: Spread, nodes: Nodes, plus: float, streak: Streak | None) -> Callable[[], Floats]:
    """Like `_by_domain`, where each node is a domain. So a pod changes one entry."""
    layout, matching = nodes.layout, _matching(spread, nodes.cluster)
    hosts, weight, base = layout.domains(keys.HOSTNAME), math.log(len(nodes) + 2), spread.max_skew - 1 + plus

    def afresh() -> Floats:
        weighted: Floats = np.multiply(nodes.pick(matching().column(layout)), weight)
        weighted += base
        if hosts.partial:
            weighted[nodes.pick(hosts.ids) == 0] = plus
        return weighted

    if streak is None:
        return afresh
    weighted, seen = afresh(), len(streak.placed)

    def current() -> Floats:
        nonlocal weighted, seen
        if len(streak.placed) - seen > MOST_BEHIND:
            weighted, seen = afresh(), len(streak.placed)
        for position in streak.placed[seen:]:
            work.count(2)
            if hosts.ids.item(position) and (index := streak.index(nodes, position)) is not None:
                weighted[index] = matching().by_node.get(layout.names[position], 0) * weight + base
            seen += 1
        return weighted

    return current


def _crowd(spread: Spread, excess: Ints, nodes: Nodes) -> Blockers:
    """Evictions elsewhere can't help a domain: they only make the emptiest one emptier."""
    query = Query((spread.pods,), terminating=False)
    pods = partial(nodes.cluster.index(Census).selected, query) if spread.pods.selector.requirements else tuple
    domains = nodes.layout.domains(spread.topology_key).ids
    return Blockers(("spread", query, spread.topology_key), pods, domains, excess, every=False)


def _keys(spreads: Sequence[Spread]) -> tuple[str, ...]:
    return tuple(spread.topology_key for spread in spreads)


def _with_keys(required: tuple[str, ...], layout: Layout) -> Mask:
    def build() -> Mask:
        return layout.joint(required) > 0 if required else np.ones(len(layout), np.bool_)

    return layout.memo(("labelled", required), build)


class _Eligible(NamedTuple):
    """Where pods count."""

    nodes: Mask
    domains: Domains  # in which the other nodes have no label
    ids: Ints  # of the domains with such a node


def _eligible(pod: Pod, spread: Spread, required: tuple[str, ...], layout: Layout) -> _Eligible:
    def build() -> _Eligible:
        work.spend(20 + len(layout) / 50)
        mask = _with_keys(required, layout)
        if spread.honor_affinity:
            mask = mask & wanted(pod.shape, layout)
        if spread.honor_taints:
            mask = mask & ~untolerated(pod.shape, layout)
        # Shapes that agree in the mask share its domains, and so the sums that are kept for them.
        return layout.memo(("within", spread.topology_key, np.packbits(mask).tobytes()), lambda: within(mask))

    def within(mask: Mask) -> _Eligible:
        every = layout.domains(spread.topology_key)
        domains = every if mask.all() else Domains(every.ids * mask, every.values)
        return _Eligible(mask, domains, np.bincount(every.ids[mask]).nonzero()[0])

    return layout.memo(
        ("eligible", pod.shape, spread.topology_key, spread.honor_affinity, spread.honor_taints, required), build
    )


def _matching(spread: Spread, cluster: Cluster) -> Callable[[], Tally]:
    """Ask it each time, since the census stops keeping a tally that it has dropped."""
    if not spread.pods.selector.requirements:
        return Tally
    return partial(cluster.index(Census).tally, Query((spread.pods,), terminating=False))


def _totals(pod: Pod, spread: Spread, required: tuple[str, ...], nodes: Nodes) -> tuple[Ints, Ints]:
    """The matching pods in each domain of the whole cluster, and the ids of the eligible domains."""
    work.spend(3 * nodes.pass_ticks + len(required) / 10)
    eligible = _eligible(pod, spread, required, nodes.layout)
    return _matching(spread, nodes.cluster)().by_domain(nodes.layout, eligible.domains), eligible.ids
