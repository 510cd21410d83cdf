"""Keeps matching pods even across the domains of a label.

- Pods count only on eligible nodes: those with every key of the constraints, and within the inclusion policies.
- Terminating pods don't count, and an empty selector counts nobody.
- With fewer eligible domains than `minDomains`, the emptiest is taken to hold no pod.
"""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial

import numpy as np

from py_scheduler.engine.nodes.arrays import Floats, Ints, Mask, entries
from py_scheduler.engine.nodes.blockers import Blocked, Blockers
from py_scheduler.engine.nodes.census import Census, Query, selects
from py_scheduler.engine.nodes.cluster import Cluster
from py_scheduler.engine.nodes.coupling import UNCOUPLED, Coupling
from py_scheduler.engine.nodes.plugin import Change, Cure, Filter, Filtering, Refusal, Score, Scoring
from py_scheduler.engine.nodes.streak import Streak
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model import keys
from py_scheduler.model.memos import memo
from py_scheduler.model.pods import Pod
from py_scheduler.model.selectors import Selector
from py_scheduler.model.settings import DefaultSpread
from py_scheduler.model.shapes import Shape
from py_scheduler.model.terms import PodMatch, Spread
from py_scheduler.plugins.default_selector import default_selector
from py_scheduler.plugins.spread_counts import domain_totals, eligible_for, keys_of
from py_scheduler.plugins.spread_score import Scorer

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
            totals, eligible = domain_totals(pod, spread, keys_of(spreads), nodes)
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
            totals, eligible = domain_totals(pod, spread, keys_of(spreads), nodes)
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
            yield nodes.pick(eligible_for(pod, spread, keys_of(spreads), nodes.layout).nodes)
            totals, _ = domain_totals(pod, spread, keys_of(spreads), nodes)
            yield totals[nodes.pick(nodes.layout.domains(spread.topology_key).ids)]

    def generic(self, pod: Pod) -> bool:
        return self._system and not pod.shape.spread

    def score(self, pod: Pod, nodes: Nodes) -> Floats | None:
        spreads = self._constraints(pod, nodes.cluster, hard=False)
        return Scorer(pod, spreads, nodes, None, generic=self.generic(pod)).points() if spreads else None

    def follow_score(self, sample: Pod, streak: Streak) -> Scoring | None:
        """The pods of one shape may have different controllers, and so different defaults."""
        cluster, generic = streak.nodes.cluster, self.generic(sample)
        own = self._constraints(sample, cluster, hard=False) if sample.shape.spread else None
        scorer: Scorer | None = None

        def score(pod: Pod, nodes: Nodes) -> Floats | None:
            nonlocal scorer
            if not (spreads := self._constraints(pod, cluster, hard=False) if own is None else own):
                return None
            if scorer is None or scorer.spreads is not spreads or scorer.nodes is not nodes:
                scorer = Scorer(pod, spreads, nodes, streak, generic=generic)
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


def _crowd(spread: Spread, excess: Ints, nodes: Nodes) -> Blockers:
    """Evictions elsewhere can't help a domain: they only make the emptiest one emptier."""
    query = Query((spread.pods,), terminating=False)
    pods = partial(nodes.cluster.index(Census).selected, query) if spread.pods.selector.requirements else tuple
    domains = nodes.layout.domains(spread.topology_key).ids
    return Blockers(("spread", query, spread.topology_key), pods, domains, excess, every=False)
