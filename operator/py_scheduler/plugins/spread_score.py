"""The score of soft spread constraints: the fewer matching pods near a node, the higher."""

import math
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import Floats, entries, extremes
from py_scheduler.engine.nodes.layout import Domains
from py_scheduler.engine.nodes.plugin import MAX_SCORE
from py_scheduler.engine.nodes.streak import Streak, Unseen
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model import keys
from py_scheduler.model.pods import Pod
from py_scheduler.model.terms import Spread
from py_scheduler.plugins.spread_counts import eligible_for, keys_of, matching_pods, with_keys


class Scorer:
    """For some nodes and soft constraints. It stays right while the streak lasts."""

    def __init__(
        self, pod: Pod, spreads: Sequence[Spread], nodes: Nodes, streak: Streak | None, *, generic: bool
    ) -> None:
        self.spreads = spreads
        self.nodes = nodes
        required = () if generic else keys_of(spreads)  # the system defaults must work on nodes that have no zone
        self._labelled = nodes.pick(with_keys(required, nodes.layout)) if required else None
        self._scored = scored = nodes if self._labelled is None else nodes.where(self._labelled)
        # With the half, the sum is rounded to the nearest.
        halves = [(spreads[-1], 0.5), *((spread, 0.0) for spread in spreads[:-1])] if scored else []
        self._parts = [
            _by_host(spread, scored, plus, streak)
            if spread.topology_key == keys.HOSTNAME
            else _by_domain(spread, scored, plus, eligible_for(pod, spread, required, nodes.layout).domains)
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
    layout, matching = nodes.layout, matching_pods(spread, nodes.cluster)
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
    layout, matching = nodes.layout, matching_pods(spread, nodes.cluster)
    hosts, weight, base = layout.domains(keys.HOSTNAME), math.log(len(nodes) + 2), spread.max_skew - 1 + plus

    def afresh() -> Floats:
        weighted: Floats = np.multiply(nodes.pick(matching().column(layout)), weight)
        weighted += base
        if hosts.partial:
            weighted[nodes.pick(hosts.ids) == 0] = plus
        return weighted

    if streak is None:
        return afresh
    weighted, unseen = afresh(), Unseen(streak)

    def current() -> Floats:
        nonlocal weighted
        if unseen.too_many:
            weighted = afresh()
            unseen.clear()
        for position in unseen:
            work.count(2)
            if hosts.ids.item(position) and (index := streak.index(nodes, position)) is not None:
                weighted[index] = matching().by_node.get(layout.names[position], 0) * weight + base
        return weighted

    return current
