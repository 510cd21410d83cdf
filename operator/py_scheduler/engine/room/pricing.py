"""For one node, the cheapest units whose leaving makes room for one more pod."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import Floats
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.room import floors
from py_scheduler.engine.room.obstacles import EvictionProblem, Obstacles
from py_scheduler.engine.room.units import Cost, LiftedUnits, Need, Unit, lift
from py_scheduler.engine.search.problem import Peers

# Up to this many nodes, pricing them all is no more work than close floors.
FEW_NODES = 16


class Eviction(NamedTuple):
    cost: Cost  # its pods are divided by the places gained, so that one large victim beats many small ones
    units: list[Unit]


class VictimPricer:
    def __init__(self, problem: EvictionProblem) -> None:
        self.problem = problem
        self.candidates = problem.candidates
        self.lifted = LiftedUnits(problem.cluster)
        self.nodes_priced = 0
        self.pods_priced = 0  # in the units on those nodes

    def by_resources(self, peers: Peers, node: str, wanted: int) -> Eviction | None:
        """Estimates the cheapest eviction on the node from resources alone. None if no eviction makes room."""
        self.nodes_priced += 1
        work.spend(10 + 2 * len(peers.requests))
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
        for placement in work.each(cluster.on_node(node).values(), 3 + len(lacking)):
            requests = placement.pod.shape.requests
            amounts = [requests.get(resource, 0) for resource in lacking]
            if any(amounts) and (unit := self.candidates.unit(placement)) is not None:
                held[unit] = [a + b for a, b in zip(amounts, held[unit], strict=True)] if unit in held else amounts
                slack = [spare + amount for spare, amount in zip(slack, amounts, strict=True)]
        self.pods_priced += 1 + sum(len(unit.placements) for unit in held)
        if slack and min(slack) < 0:
            return None
        victims = []
        # Small pods are spared first, which leaves the fewest victims.
        by_size = work.ordered(list(held), lambda unit: (held[unit], _age(unit)), 1)
        for unit in work.each(self.lifted.costliest_first(by_size), 1):
            left = [spare - amount for spare, amount in zip(slack, held[unit], strict=True)]
            if min(left) >= 0:
                slack = left
            else:
                victims.append(unit)
        gain = 1 + min((spare // need for spare, need in zip(slack, needs, strict=True)), default=0)
        return self._eviction(victims, min(gain, wanted))

    def by_filters(self, peers: Peers, node: str, estimate: Eviction, obstacles: Obstacles) -> Eviction | None:
        """The estimate if every filter agrees with it, and otherwise what it really takes on that node."""
        there = self.problem.scope.only(node)
        self.nodes_priced += 1
        if self._fits(peers, self.problem.after_evictions(there)) or self._fits_without(estimate.units, peers, there):
            return estimate
        victims = self._blockers_and_room(peers, there, obstacles) or self._by_trial(peers, there)
        return self._eviction(victims, 1) if victims else None

    def counted(self, least: Floats, need: Need) -> Floats | None:
        """The floors, raised to those that know how many pods must go from each node. None if that is no short cut."""
        found = self.candidates.counted_floors(need, self.lifted) if len(need.scope) > FEW_NODES else None
        return None if found is None else floors.higher(least, found)

    def tightened(self, least: Floats, need: Need) -> Floats:
        """The floors, raised to those that know each node's pods, with their gangs and budgets."""
        if len(need.scope) <= FEW_NODES:
            return least
        return floors.higher(least, self.candidates.floors(need, self.lifted))

    def lower_bounds(self, peers: Peers, scope: Nodes, wanted: int) -> Iterator[tuple[Cost, str]]:
        """Each node that could take the pod at all, with a lower bound on its cost, cheapest first."""
        room = self.problem.room(peers, self.problem.after_evictions(scope))
        scope = scope.where(room > 0)
        least = self.tightened(floors.rough(self.problem, peers, scope, wanted), Need(peers.requests, scope, wanted))
        order, names = floors.in_order(least), scope.names
        for index, floor in work.each(zip(order.tolist(), least.T[order].tolist(), strict=True), 1.5):
            yield floors.as_cost(floor), names[index]

    @staticmethod
    def oldest_first(units: Iterable[Unit]) -> list[Unit]:
        return work.ordered(list(units), _age, 1)

    def _blockers_and_room(self, peers: Peers, there: Nodes, obstacles: Obstacles) -> list[Unit] | None:
        """The units on the node that a refusal says must go, and those that room then takes, if that is enough."""
        position = there.positions.item()
        named = (
            unit
            for refusal, blockers, removable in obstacles.curable
            if blockers.every and refusal.nodes[position]
            for unit in removable.hosted.get(position, ())
        )
        if not (blocking := self.lifted.still_there(dict.fromkeys(named))):
            return None
        with self.problem.cluster.trial():
            for unit in blocking:
                self.lifted.lift(unit)
            rest = self.by_resources(peers, there.name(0), 1)
            return blocking + rest.units if rest and self._fits_without(rest.units, peers, there) else None

    def _by_trial(self, peers: Peers, there: Nodes) -> list[Unit] | None:
        """Lifts every unit on the node, and puts back each that it can, the costliest first."""
        cluster = self.problem.cluster
        placements = work.each(cluster.on_node(there.name(0)).values(), 1)
        present = self.oldest_first(set(filter(None, map(self.candidates.unit, placements))))
        self.nodes_priced += len(present)
        in_turn, victims = self.lifted.costliest_first(present), []
        with cluster.trial():
            lift(present, cluster)
            if not self._fits(peers, there):
                return None
            for unit in in_turn:
                checkpoint = cluster.checkpoint()
                for placement in work.each(unit.placements, 1):
                    cluster.place(placement)
                if not self._fits(peers, there):
                    cluster.rollback(checkpoint)
                    victims.append(unit)
        return victims

    def _fits_without(self, units: list[Unit], peers: Peers, there: Nodes) -> bool:
        with self.problem.cluster.trial():
            lift(units, self.problem.cluster)
            return self._fits(peers, there)

    def _fits(self, peers: Peers, there: Nodes) -> bool:
        return bool(self.problem.rules.feasible(peers.pod, there)[0])

    def _eviction(self, units: list[Unit], gain: int) -> Eviction:
        over_budget, level, broken_gangs, pods = self.lifted.cost(units)
        return Eviction(Cost(over_budget, level, broken_gangs, pods / gain), units)


def _age(unit: Unit) -> tuple[float, str]:
    """A sort key, oldest first. Among equals the pod that has run longest is spared, since it has most to lose."""
    pod = unit.placements[0].pod
    return pod.started or pod.created, pod.name
