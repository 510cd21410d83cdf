"""For each node, the cheapest units whose leaving makes room for one more pod; and the nodes in order of that cost."""

import heapq
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.room.occupancy import NodesAfterEvictions, Occupancy, ProblemAfterEvictions
from py_scheduler.engine.room.units import Candidates, Cost, LiftedUnits, Unit, lift
from py_scheduler.engine.search.problem import Peers

UNKNOWN = Cost(over_budget=-1)  # sorts before every real cost
# An estimate of how many units can be lifted and put back for the work of pricing one node, which is one step.
LIFTS_PER_PRICING = 4


class Eviction(NamedTuple):
    cost: Cost  # its pods are divided by the places gained, so that one large victim beats many small ones
    units: list[Unit]


class VictimPricer:
    def __init__(self, problem: ProblemAfterEvictions, candidates: Candidates, lifted: LiftedUnits) -> None:
        self.problem = problem
        self.candidates = candidates
        self.lifted = lifted
        self.nodes_priced = 0

    def after_evictions(self, nodes: Nodes) -> NodesAfterEvictions:
        return NodesAfterEvictions.of(nodes, self.candidates.tiers[-1][1])

    def by_resources(self, peers: Peers, node: str, wanted: int) -> Eviction | None:
        """Estimates the cheapest eviction on the node from resources alone. None if no eviction makes room."""
        self.nodes_priced += 1
        cluster = self.problem.cluster
        layout = self.problem.scope.layout
        position = layout.position[node]
        lacking, needs, slack = [], [], []
        for resource, amount in peers.requests.items():
            spare = layout.allocatable(resource).item(position) - cluster.used(resource).item(position) - amount
            if spare < 0:
                lacking.append(resource)
                needs.append(amount)
                slack.append(spare)
        held: dict[Unit, list[int]] = {}
        for placement in cluster.on_node(node).values():
            requests = placement.pod.shape.requests
            amounts = [requests.get(resource, 0) for resource in lacking]
            if any(amounts) and (unit := self.candidates.unit(placement)) is not None:
                held[unit] = [a + b for a, b in zip(amounts, held[unit], strict=True)] if unit in held else amounts
                slack = [spare + amount for spare, amount in zip(slack, amounts, strict=True)]
        if slack and min(slack) < 0:
            return None
        victims = []
        # Small pods are spared first, which leaves the fewest victims.
        for unit in self.lifted.costliest_first(sorted(held, key=lambda unit: (held[unit], _age(unit)))):
            left = [spare - amount for spare, amount in zip(slack, held[unit], strict=True)]
            if min(left) >= 0:
                slack = left
            else:
                victims.append(unit)
        gain = 1 + min((spare // need for spare, need in zip(slack, needs, strict=True)), default=0)
        return self._eviction(victims, min(gain, wanted))

    def by_filters(self, peers: Peers, node: str, estimate: Eviction) -> Eviction | None:
        """The estimate if every filter agrees with it, and otherwise what it really takes on that node."""
        cluster, rules = self.problem.cluster, self.problem.rules
        there = self.problem.scope.only(node)

        def fits_without(units: list[Unit]) -> bool:
            with cluster.trial():
                lift(units, cluster)
                return bool(rules.feasible(peers.pod, there)[0])

        self.nodes_priced += 1
        if rules.feasible(peers.pod, self.after_evictions(there))[0] or fits_without(estimate.units):
            return estimate
        present = sorted(set(filter(None, map(self.candidates.unit, cluster.on_node(node).values()))), key=_age)
        self.nodes_priced += len(present) ** 2 // LIFTS_PER_PRICING
        if not fits_without(present):
            return None
        victims = self.lifted.costliest_first(present)
        for unit in list(victims):
            if fits_without(others := [other for other in victims if other is not unit]):
                victims = others
        return self._eviction(victims, 1)

    def lower_bounds(self, peers: Peers, scope: Nodes, wanted: int) -> Iterator[tuple[Cost, str]]:
        """Each node that could take the pod at all, with a lower bound on its cost, cheapest first."""
        level = np.full(len(scope), math.inf)
        room = np.zeros(len(scope), np.int64)
        for tier, pod_classes in self.candidates.tiers:
            room = self.problem.room(peers, NodesAfterEvictions.of(scope, pod_classes))
            level = np.where(room > 0, np.minimum(level, tier), level)
        leaving = NodesAfterEvictions.of(
            scope, [pod_class for pod_class in self.candidates.tiers[-1][1] if pod_class.terminating]
        )
        largest = scope.cluster.index(Occupancy).largest
        pods = np.zeros(len(scope))
        for resource, amount in peers.requests.items():
            pods = np.maximum(pods, np.ceil((float(amount) - leaving.free(resource)) / max(1, largest[resource])))
        pods /= np.clip(room, 1, wanted)
        order = np.lexsort((pods, level))
        for index in order[room[order] > 0].tolist():
            yield Cost(0, level.item(index), 0, pods.item(index)), scope.name(index)

    def _eviction(self, units: list[Unit], gain: int) -> Eviction:
        over_budget, level, broken_gangs, pods = self.lifted.cost(units)
        return Eviction(Cost(over_budget, level, broken_gangs, pods / gain), units)


class CheapestNodes:
    """Finds the cheapest node of a scope for one pod after another. It prices only nodes that could be the cheapest."""

    def __init__(self, pricer: VictimPricer, peers: Peers, scope: Nodes, wanted: int) -> None:
        self._pricer = pricer
        self._peers = peers
        self._inside = np.zeros(len(scope.layout), np.bool_)
        self._unpriced = pricer.lower_bounds(peers, scope, wanted)
        self._inside[scope.positions] = pricer.problem.room(peers, pricer.after_evictions(scope)) > 0
        self._position = scope.layout.position
        self._next_unpriced = next(self._unpriced, None)
        self._heap: list[tuple[Cost, str]] = []

    def reconsider(self, node: str) -> None:
        """Pods have left the node, so it may be cheaper than it was."""
        if node in self._position and self._inside[self._position[node]]:
            heapq.heappush(self._heap, (UNKNOWN, node))

    def best(self, wanted: int) -> tuple[str, Eviction] | None:
        while self._heap or self._next_unpriced:
            if self._next_unpriced and (not self._heap or self._next_unpriced[0] < self._heap[0][0]):
                node, self._next_unpriced = self._next_unpriced[1], next(self._unpriced, None)
            else:
                node = heapq.heappop(self._heap)[1]
            eviction = self._pricer.by_resources(self._peers, node, wanted)
            if eviction and self._is_cheapest(eviction, node):
                eviction = self._pricer.by_filters(self._peers, node, eviction)
            if eviction and self._is_cheapest(eviction, node):
                return node, eviction
            if eviction:
                heapq.heappush(self._heap, (eviction.cost, node))
        return None

    def _is_cheapest(self, eviction: Eviction, node: str) -> bool:
        """Whether no other node, priced or not, can be cheaper."""
        if self._next_unpriced and eviction.cost > self._next_unpriced[0]:
            return False
        return not self._heap or (eviction.cost, node) <= self._heap[0]


def _age(unit: Unit) -> tuple[float, str]:
    """A sort key, oldest first. Among equals the pod that has run longest is spared, since it has most to lose."""
    pod = unit.placements[0].pod
    return pod.started or pod.created, pod.name
