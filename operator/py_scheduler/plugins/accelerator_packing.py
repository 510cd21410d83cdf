"""Keeps accelerators whole.

A pod with accelerators goes to a node that is partly used before one that is whole, and among those to where it
strands the fewest and leaves the fewest free. An accelerator is stranded when its node no longer has the CPU or memory
that an accelerator typically comes with. Any other pod stays off accelerator nodes while there is room elsewhere.
"""

from collections import Counter

import numpy as np

from py_scheduler.engine.arrays import Floats
from py_scheduler.engine.cluster import Cluster, Placement
from py_scheduler.engine.plugin import MAX_SCORE, Score, ShapePlugin
from py_scheduler.engine.view import Nodes
from py_scheduler.model.accelerators import accelerators
from py_scheduler.model.pods import Pod

HOST_RESOURCES = ("cpu", "memory")
STRANDING = 4.0
BREAKING = 1.0
LEFT_FREE = 0.25


class Appetite:
    """What the placed pods that use each extended resource request in all."""

    def __init__(self, cluster: Cluster) -> None:
        self.totals: Counter[tuple[str, str]] = Counter()

    def update(self, placement: Placement, change: int) -> None:
        requests = placement.pod.shape.requests
        for resource in requests:
            if "/" in resource:
                for other in (resource, *HOST_RESOURCES):
                    self.totals[resource, other] += change * requests.get(other, 0)


class AcceleratorPacking(ShapePlugin, Score):
    decisive = True

    def __init__(self, patterns: tuple[str, ...]) -> None:
        self._patterns = patterns

    def score(self, pod: Pod, nodes: Nodes) -> Floats | None:
        layout = nodes.layout
        kinds = layout.memo(("accelerators", self._patterns), lambda: accelerators(layout.resources, self._patterns))
        if not kinds:
            return None
        requests = pod.shape.requests
        cost = np.zeros(len(nodes))
        intrudes = np.zeros(len(nodes), np.bool_)
        for kind in kinds:
            has, free = nodes.allocatable(kind), np.maximum(nodes.free(kind), 0)
            left = np.maximum(free - requests.get(kind, 0), 0)
            cost += STRANDING * (
                _stranded(kind, left, pod, nodes, taken=True) - _stranded(kind, free, pod, nodes, taken=False)
            )
            if kind in requests:
                cost += BREAKING * (free == has) * left + LEFT_FREE * left
            else:
                intrudes |= has > 0
                cost += BREAKING * (free == has) * left
        if not intrudes.any() and not any(kind in requests for kind in kinds):
            return None
        span = float(cost.max() - cost.min())
        graded = (cost.max() - cost) / span if span else np.ones(len(nodes))
        scores: Floats = MAX_SCORE * (graded + 2 * ~intrudes) / 3 if intrudes.any() else MAX_SCORE * graded
        return scores


def _stranded(kind: str, free: Floats, pod: Pod, nodes: Nodes, *, taken: bool) -> Floats:
    totals = nodes.cluster.index(Appetite).totals
    requests = pod.shape.requests
    usable = free.astype(np.float64)
    count = totals[kind, kind] + requests.get(kind, 0)
    for resource in HOST_RESOURCES:
        wanted = totals[kind, resource] + (requests.get(resource, 0) if kind in requests else 0)
        if count and wanted:
            spare = np.maximum(nodes.free(resource) - taken * requests.get(resource, 0), 0)
            usable = np.minimum(usable, spare * (count / wanted))
    return free - usable
