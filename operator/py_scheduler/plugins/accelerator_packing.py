"""Keeps accelerators whole.

A pod goes where it does least harm, counted in accelerators:
- those that it strands, because their node no longer has the CPU or memory that an accelerator typically comes with;
- those of a whole node that it breaks into, the more so the larger the node, since only that can take a large pod;
- a little for each that it leaves free beside it, so that partly used nodes fill up.

A pod without accelerators stays off nodes that have any, while there is room elsewhere.
"""

from collections import Counter

import numpy as np

from py_scheduler.engine.arrays import Floats, Ints
from py_scheduler.engine.cluster import Cluster, Placement
from py_scheduler.engine.plugin import MAX_SCORE, Score, ShapePlugin
from py_scheduler.engine.view import Nodes
from py_scheduler.model.accelerators import accelerators
from py_scheduler.model.pods import Pod

HOST_RESOURCES = ("cpu", "memory")
# A stranded accelerator is lost to every pod, and one on a broken node only to large pods.
STRANDING = 4.0


class Appetite:
    """For each extended resource, what the placed pods that use it request in all."""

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
        layout, requests = nodes.layout, pod.shape.requests
        kinds = layout.memo(("accelerators", self._patterns), lambda: accelerators(layout.resources, self._patterns))
        if not kinds:
            return None
        if requests.keys().isdisjoint(kinds):
            plain = np.all([nodes.allocatable(kind) == 0 for kind in kinds], axis=0)
            if plain.any():
                return None if plain.all() else np.where(plain, float(MAX_SCORE), 0.0)
        harm = np.sum([_harm(kind, pod, nodes) for kind in kinds], axis=0)
        scores: Floats = MAX_SCORE * (harm.max() - harm) / max(float(harm.max() - harm.min()), 1e-9)
        return scores


def _harm(kind: str, pod: Pod, nodes: Nodes) -> Floats:
    requests = pod.shape.requests
    has, free = nodes.allocatable(kind), np.maximum(nodes.free(kind), 0)
    left = np.maximum(free - requests.get(kind, 0), 0)
    totals = nodes.cluster.index(Appetite).totals
    count = totals[kind, kind] + requests.get(kind, 0)
    usable_before: Ints | Floats = free
    usable_after: Ints | Floats = left
    for resource in HOST_RESOURCES:
        asked = requests.get(resource, 0)
        if count and (wanted := totals[kind, resource] + asked * (kind in requests)):
            spare = np.maximum(nodes.free(resource), 0) * (count / wanted)
            usable_before = np.minimum(usable_before, spare)
            usable_after = np.minimum(usable_after, np.maximum(spare - asked * count / wanted, 0))
    stranded = (left - usable_after) - (free - usable_before)
    broken = ((free == has) & (has > 0)) * (1 + _greatness(kind, nodes))
    unfilled = left / max(1, int(has.max())) if kind in requests else 0
    harm: Floats = STRANDING * stranded + broken + unfilled
    return harm


def _greatness(kind: str, nodes: Nodes) -> Floats:
    """A node's accelerators, weighed by its CPU and memory relative to the largest node that has any."""
    layout = nodes.layout

    def build() -> Floats:
        has = layout.allocatable(kind)
        sizes = [layout.allocatable(resource) * (has > 0) for resource in HOST_RESOURCES]
        greatness: Floats = has * np.mean([size / max(1, size.max()) for size in sizes], axis=0)
        return greatness

    return nodes.pick(layout.memo(("greatness", kind), build))
