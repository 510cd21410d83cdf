"""Keeps accelerators whole.

A pod goes where it does least harm, counted in accelerators:
- those that it strands, because their node no longer has the CPU or memory that an accelerator typically comes with;
- those of a whole node that it breaks into, the more so the larger the node, since only that can take a large pod;
- a little for each that it leaves free beside it, so that partly used nodes fill up.

A pod without accelerators stays off nodes that have any, while there is room elsewhere.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from py_scheduler.engine.nodes.arrays import Floats, Mask, extremes
from py_scheduler.engine.nodes.cluster import Cluster, Placement
from py_scheduler.engine.nodes.layout import Layout
from py_scheduler.engine.nodes.plugin import MAX_SCORE, Score, Scoring, ShapePlugin
from py_scheduler.engine.nodes.streak import Streak
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model.accelerators import accelerators
from py_scheduler.model.pods import Pod

HOST_RESOURCES = ("cpu", "memory")
# A stranded accelerator is lost to every pod, and one on a partly used node only to large pods.
STRANDING = 4.0


class _HostRatio(NamedTuple):
    """CPU or memory, converted into accelerators by the ratio in which pods request them."""

    resource: str
    per_unit: float  # accelerators for each unit of the resource
    asked: float  # the pod's request, in accelerators


class AcceleratorDemand:
    """For each extended resource, what the placed pods that use it request in all."""

    def __init__(self, cluster: Cluster) -> None:
        self.totals: Counter[tuple[str, str]] = Counter()

    def update(self, placement: Placement, change: int) -> None:
        requests = placement.pod.shape.requests
        for resource in requests:
            if "/" in resource:
                for other in (resource, *HOST_RESOURCES):
                    self.totals[resource, other] += change * requests.get(other, 0)

    def sweep(self) -> None:
        self.totals = +self.totals


class AcceleratorPacking(ShapePlugin, Score):
    decisive = True

    def __init__(self, patterns: tuple[str, ...]) -> None:
        self._patterns = patterns

    def score(self, pod: Pod, nodes: Nodes) -> Floats | None:
        kinds = self._kinds(nodes.layout)
        return self._score(kinds, partial(_total_harm, kinds, pod), pod, nodes) if kinds else None

    def follow_score(self, sample: Pod, streak: Streak) -> Scoring | None:
        if not (kinds := self._kinds(streak.nodes.layout)):
            return None
        if not sample.shape.requests.keys().isdisjoint(kinds):  # each such pod shifts the ratios, and so all the harm
            return self.score
        return partial(self._score, kinds, streak.by_load(partial(_total_harm, kinds, sample)))

    def _kinds(self, layout: Layout) -> Sequence[str]:
        return layout.memo(("accelerators", self._patterns), lambda: accelerators(layout.resources, self._patterns))

    def _score(self, kinds: Sequence[str], harm_on: Callable[[Nodes], Floats], pod: Pod, nodes: Nodes) -> Floats | None:
        if pod.shape.requests.keys().isdisjoint(kinds):
            layout = nodes.layout
            plain = layout.memo(("plain", self._patterns), lambda: _without(kinds, layout))
            if plain is not None and (count := np.count_nonzero(plain := nodes.pick(plain))):
                return None if count == len(nodes) else np.multiply(plain, MAX_SCORE, dtype=np.float64)
        least, most = extremes(harm := harm_on(nodes))
        points = harm - most
        points *= -MAX_SCORE / max(most - least, 1e-9)
        return points

    def firm_score(self, pod: Pod, nodes: Nodes) -> Floats | None:
        """Only that a pod without accelerators stays off the nodes that have some."""
        kinds = self._kinds(nodes.layout)
        if not kinds or not pod.shape.requests.keys().isdisjoint(kinds):
            return None
        return np.where(np.any([nodes.allocatable(kind) > 0 for kind in kinds], axis=0), 0.0, MAX_SCORE)


def _without(kinds: Sequence[str], layout: Layout) -> Mask | None:
    """The nodes that have no accelerators, or None if there are no such nodes."""
    plain = np.logical_and.reduce([layout.allocatable(kind) == 0 for kind in kinds])
    return plain if plain.any() else None


def _total_harm(kinds: Sequence[str], pod: Pod, nodes: Nodes) -> Floats:
    harm = _harm(kinds[0], pod, nodes)
    for kind in kinds[1:]:
        harm += _harm(kind, pod, nodes)
    return harm


def _harm(kind: str, pod: Pod, nodes: Nodes) -> Floats:
    requests = pod.shape.requests
    taken = requests.get(kind, 0)
    totals = nodes.cluster.index(AcceleratorDemand).totals
    count = totals[kind, kind] + taken
    ratios = []
    for resource in HOST_RESOURCES:
        asked = requests.get(resource, 0)
        if count and (wanted := totals[kind, resource] + asked * bool(taken)):
            ratios.append(_HostRatio(resource, count / wanted, asked * count / wanted))
    return nodes.by_load((kind, taken, *ratios), (kind, *HOST_RESOURCES), partial(_measure_harm, kind, taken, ratios))


def _measure_harm(kind: str, taken: int, ratios: list[_HostRatio], nodes: Nodes) -> Floats:
    used = nodes.used(kind)
    free = (nodes.allocatable(kind) - used).astype(np.float64)
    # How many accelerators the node could still put to work, before this pod and after it.
    before, after = free.copy(), free - taken
    for ratio in ratios:
        supported = nodes.free(ratio.resource).astype(np.float64)
        supported *= ratio.per_unit
        np.minimum(before, supported, out=before)
        supported -= ratio.asked
        np.minimum(after, supported, out=after)
    harm: Floats = np.maximum(before, 0, out=before)
    harm -= np.maximum(after, 0, out=after)
    harm *= STRANDING
    breaking, most = _breaking(kind, nodes.layout)
    harm += nodes.pick(breaking) * (used == 0)
    if taken:
        free /= most
        harm += free
    return harm


def _breaking(kind: str, layout: Layout) -> tuple[Floats, int]:
    """The harm of breaking into each node; and the most accelerators that any node has.

    It is 1, plus the node's accelerators weighed by its CPU and memory relative to the largest node that has any.
    """

    def build() -> tuple[Floats, int]:
        has = layout.allocatable(kind)
        sizes = [layout.allocatable(resource) * (has > 0) for resource in HOST_RESOURCES]
        return (has > 0) + has * np.mean([size / max(1, size.max()) for size in sizes], axis=0), int(has.max())

    return layout.memo(("breaking", kind), build)
