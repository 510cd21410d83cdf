"""Keeps matching pods even across the domains of a label.

- Pods count only on eligible nodes: those with every key of the constraints, and within the inclusion policies.
- Terminating pods don't count, and an empty selector counts nobody.
- With fewer eligible domains than `minDomains`, the emptiest is taken to hold no pod.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import Floats, Ints, Mask, entries, extremes
from py_scheduler.engine.nodes.blockers import Blocked, Blockers
from py_scheduler.engine.nodes.census import Census, Query, selects
from py_scheduler.engine.nodes.cluster import Cluster
from py_scheduler.engine.nodes.coupling import UNCOUPLED, Coupling
from py_scheduler.engine.nodes.layout import Domains, Layout
from py_scheduler.engine.nodes.plugin import MAX_SCORE, Change, Cure, Filter, Refusal, Score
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
        if not spreads:
            return None
        # The system defaults must work on nodes that have no zone.
        required = () if self.generic(pod) else _keys(spreads)
        labelled = nodes.pick(_with_keys(required, nodes.layout)) if required else None
        scored = nodes if labelled is None else nodes.where(labelled)
        if not scored:
            return None
        raw = _weighted_counts(pod, spreads[-1], required, scored, 0.5)  # so that the sum is rounded to the nearest
        for spread in spreads[:-1]:
            raw += _weighted_counts(pod, spread, required, scored, 0.0)
        np.floor(raw, out=raw)
        low, high = extremes(raw)
        points: Floats = np.subtract(high + low, raw, out=raw)
        if high:
            points *= MAX_SCORE
            points /= high
            np.floor(points, out=points)
        else:
            points.fill(MAX_SCORE)
        if scored is nodes:
            return points
        scores = np.zeros(len(nodes))
        scores[labelled] = points
        return scores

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


def _weighted_counts(pod: Pod, spread: Spread, required: tuple[str, ...], nodes: Nodes, plus: float) -> Floats:
    """The matching pods near each node, which weigh more the more domains there are to choose from."""
    work.spend(2 * nodes.pass_ticks)
    layout = nodes.layout
    domains = layout.domains(spread.topology_key)
    weighted: Floats
    if spread.topology_key == keys.HOSTNAME:
        counts = nodes.pick(_matching(spread, nodes.cluster).column(layout))
        weighted = np.multiply(counts, math.log(len(nodes) + 2))
        if not domains.partial:
            weighted += spread.max_skew - 1 + plus
            return weighted
        return (weighted + (spread.max_skew - 1)) * nodes.pick(_with_keys((keys.HOSTNAME,), layout)) + plus
    ids = nodes.pick(domains.ids)
    in_all = len(layout) - len(ids) < domains.sizes[0]  # too few nodes are left out to make up a domain
    size = len(domains.sizes) if in_all else np.count_nonzero(np.bincount(ids))
    weighted = np.multiply(_totals(pod, spread, required, nodes)[0], math.log(size + 2))
    weighted += spread.max_skew - 1 + plus
    weighted[0] = plus
    return entries(weighted, ids)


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


def _matching(spread: Spread, cluster: Cluster) -> Tally:
    if not spread.pods.selector.requirements:
        return Tally()
    return cluster.index(Census).tally(Query((spread.pods,), terminating=False))


def _totals(pod: Pod, spread: Spread, required: tuple[str, ...], nodes: Nodes) -> tuple[Ints, Ints]:
    """The matching pods in each domain of the whole cluster, and the ids of the eligible domains."""
    work.spend(3 * nodes.pass_ticks + len(required) / 10)
    eligible = _eligible(pod, spread, required, nodes.layout)
    return _matching(spread, nodes.cluster).by_domain(nodes.layout, eligible.domains), eligible.ids
