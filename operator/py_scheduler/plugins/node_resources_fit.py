"""A pod fits where each resource that it requests is left. The score favours empty nodes, full ones, or a curve."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from py_scheduler.engine.nodes.arrays import Floats, Ints
from py_scheduler.engine.nodes.coupling import UNCOUPLED, Coupling
from py_scheduler.engine.nodes.plugin import (
    MAX_SCORE,
    Change,
    Cure,
    Filter,
    Filtering,
    Refusal,
    Score,
    Scoring,
    ShapePlugin,
    Shortage,
    refused_by,
)
from py_scheduler.engine.nodes.streak import Streak
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model.pods import Pod
from py_scheduler.model.requests import ignored
from py_scheduler.model.settings import FitArgs
from py_scheduler.model.shapes import Shape

# Any other resource counts in a score only for a pod that requests it.
ALWAYS_SCORED = ("cpu", "memory", "ephemeral-storage")


class NodeResourcesFit(ShapePlugin, Filter, Score):
    wakes = Change.NODE | Change.POD_LEFT

    def __init__(self, args: FitArgs) -> None:
        self._args = args
        self._ignores = bool(args.ignored_resources or args.ignored_resource_groups)
        self._scored = [resource for resource, _ in args.resources]
        curved = args.strategy == "RequestedToCapacityRatio"
        self._curve = np.array([_on_curve(args.shape, use) for use in range(101)] if curved else [], np.float64)

    def coupling(self, shape: Shape) -> Coupling:
        return UNCOUPLED

    def enforces(self, resource: str) -> bool:
        return not (self._ignores and ignored(resource, self._args))

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        for resource, amount in self._checked(pod):
            short = nodes.short_of(resource, amount)
            yield Refusal(short, "Too many pods", Cure.EVICTION) if resource == "pods" else Shortage.of(resource, short)

    def follow_filter(self, sample: Pod, streak: Streak) -> Filtering:
        short = streak.by_load(lambda nodes: refused_by(self.filter(sample, nodes), ~nodes.everywhere()))
        return lambda _, nodes: (Refusal(short(nodes), "Insufficient resources"),)

    def room(self, pod: Pod, nodes: Nodes, room: Ints) -> Ints:
        for resource, amount in self._checked(pod):
            room = np.minimum(room, np.maximum(nodes.free(resource), 0) // amount)
        return room

    def traits(self, pod: Pod, nodes: Nodes) -> Iterator[Ints]:
        return (nodes.free(resource) for resource, _ in self._checked(pod))

    def generic(self, pod: Pod) -> bool:
        return True

    def score(self, pod: Pod, nodes: Nodes) -> Floats:
        amounts = [pod.shape.scoring_requests.get(resource, 0) for resource in self._scored]
        return nodes.by_load((self, *amounts), self._scored, partial(self._score, amounts))

    def follow_score(self, sample: Pod, streak: Streak) -> Scoring:
        points = streak.by_load(partial(self.score, sample))
        return lambda _, nodes: points(nodes)

    def _score(self, amounts: list[int], nodes: Nodes) -> Floats:
        total = np.zeros(len(nodes))
        weights: Floats | float = 0.0
        for (resource, weight), amount in zip(self._args.resources, amounts, strict=True):
            if resource == "pods" or (not amount and resource not in ALWAYS_SCORED):
                continue
            capacity, present = capacity_of(resource, nodes)
            used = nodes.used_for_scoring(resource).astype(np.float64)
            used += amount
            points = self._points(np.minimum(used, capacity, out=used), capacity)
            counted = weight * (present * (points > 0) if len(self._curve) else present)
            points *= counted
            total += points
            weights = weights + counted
        total /= np.maximum(weights, 1)
        if len(self._curve):
            total += 0.5
        return np.floor(total, out=total)

    def _points(self, used: Floats, capacity: Floats) -> Floats:
        """Overwrites `used`."""
        percent = np.subtract(capacity, used, out=used) if self._args.strategy == "LeastAllocated" else used
        percent *= MAX_SCORE
        percent /= capacity
        np.floor(percent, out=percent)
        return self._curve[percent.astype(np.int64)] if len(self._curve) else percent

    def _checked(self, pod: Pod) -> Iterator[tuple[str, int]]:
        requests = pod.shape.requests.items()
        return (item for item in requests if not ignored(item[0], self._args)) if self._ignores else iter(requests)


def capacity_of(resource: str, nodes: Nodes) -> tuple[Floats, Floats | float]:
    """What each node can allocate, safe to divide by; and 1 where it has any of the resource, else 0."""
    layout = nodes.layout

    def build() -> tuple[Floats, Floats | None]:
        allocatable = layout.allocatable(resource)
        present = None if allocatable.all() else (allocatable > 0).astype(np.float64)
        return np.maximum(allocatable, 1).astype(np.float64), present

    capacity, present = layout.memo(("capacity", resource), build)
    return nodes.pick(capacity), 1.0 if present is None else nodes.pick(present)


def _on_curve(points: tuple[tuple[int, int], ...], utilization: int) -> int:
    """Straight lines between the points, whose scores run from 0 to 10."""
    if utilization <= points[0][0]:
        return 10 * points[0][1]
    for (left, low), (right, high) in pairwise(points):
        if utilization <= right:
            return 10 * low + int(10 * (high - low) * (utilization - left) / (right - left))
    return 10 * points[-1][1]
