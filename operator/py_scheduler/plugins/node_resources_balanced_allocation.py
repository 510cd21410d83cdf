"""Favours the nodes whose resources would be used to the same degree."""

from functools import partial

import numpy as np

from py_scheduler.engine.nodes.arrays import Floats
from py_scheduler.engine.nodes.plugin import MAX_SCORE, Score, Scoring, ShapePlugin
from py_scheduler.engine.nodes.streak import Streak
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model.pods import Pod
from py_scheduler.model.shapes import Shape
from py_scheduler.plugins.node_resources_fit import ALWAYS_SCORED, capacity_of


class NodeResourcesBalancedAllocation(ShapePlugin, Score):
    def __init__(self, resources: tuple[str, ...]) -> None:
        self._resources = tuple(resource for resource in resources if resource != "pods")

    def applies(self, shape: Shape) -> bool:
        """A pod that requests nothing changes no balance, and all such pods would go to the same node."""
        return any(resource in shape.requests for resource in self._resources)

    def generic(self, pod: Pod) -> bool:
        return True

    def score(self, pod: Pod, nodes: Nodes) -> Floats:
        amounts = [pod.shape.requests.get(resource, 0) for resource in self._resources]
        return nodes.by_load((self, *amounts), self._resources, partial(self._score, amounts))

    def follow_score(self, sample: Pod, streak: Streak) -> Scoring:
        points = streak.by_load(partial(self.score, sample))
        return lambda _, nodes: points(nodes)

    def _score(self, amounts: list[int], nodes: Nodes) -> Floats:
        shares: list[Floats] = []
        present: list[Floats | float] = []
        for resource, amount in zip(self._resources, amounts, strict=True):
            if amount or resource in ALWAYS_SCORED:
                capacity, has = capacity_of(resource, nodes)
                share = nodes.used(resource).astype(np.float64)
                share += amount
                np.minimum(share, capacity, out=share)
                shares.append(np.divide(share, capacity, out=share))
                present.append(has)
        if len(shares) == 2:
            deviation = np.abs(shares[0] - shares[1])
            deviation *= 0.5 * present[0] * present[1]
        else:
            count = np.maximum(sum(present), 1)
            mean = sum(share * has for share, has in zip(shares, present, strict=True)) / count
            variance = sum((share - mean) ** 2 * has for share, has in zip(shares, present, strict=True)) / count
            deviation = np.sqrt(variance)
        scores: Floats = 1 - deviation
        scores *= MAX_SCORE
        return np.floor(scores, out=scores)
