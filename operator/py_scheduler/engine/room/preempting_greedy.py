"""A greedy pass that makes room as it goes, wherever that costs least."""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.room.cheapest import CheapestNodes, cheapest_domain
from py_scheduler.engine.room.pricing import Eviction, VictimPricer
from py_scheduler.engine.room.units import Cost, cost
from py_scheduler.engine.search.bounds import CapacityBounds, fewest_pods
from py_scheduler.engine.search.goal import Goal
from py_scheduler.engine.search.greedy import Greedy
from py_scheduler.engine.search.problem import Peers, StepBudget
from py_scheduler.engine.search.solver import DEFAULT_STEPS
from py_scheduler.model.pods import Pod

# Domains are ranked by an estimate. For the outermost required level of a small goal, the best are priced in full.
PRICED_DOMAINS = 3
PRICED_PODS = 64
TRIED_DOMAINS = 12
STEPS_PER_PRICED_POD = 20  # what the budget allows for placing one pod in one priced domain


class PreemptingGreedy(Greedy):
    """Takes free room where there is some, and otherwise the cheapest eviction. Cost outranks preferred topology."""

    def __init__(self, pricer: VictimPricer) -> None:
        # A pod is placed once more for each domain that is priced.
        super().__init__(
            pricer.problem, StepBudget(DEFAULT_STEPS + STEPS_PER_PRICED_POD * PRICED_DOMAINS * PRICED_PODS)
        )
        self._pricer = pricer
        self._cheapest: dict[tuple[Peers, Nodes], CheapestNodes] = {}
        self._estimates: dict[tuple[Peers, str], Eviction | None] = {}
        self._wanted = fewest_pods(pricer.problem.goal)
        self._priced = self._wanted > PRICED_PODS

    def domains(self, goal: Goal, scope: Nodes) -> Iterator[Nodes]:
        scope = self.problem.allowed(goal, scope)
        if goal.topology is None or goal.pinned is not None:
            yield scope
            return
        ranked = islice(self._ranked(goal, scope, goal.topology), TRIED_DOMAINS)
        if not self._priced:
            self._priced = True
            yield from sorted(islice(ranked, PRICED_DOMAINS), key=lambda domain: self._price(goal, domain))
        yield from ranked

    def choose(self, pod: Pod, scope: Nodes) -> str | None:
        if node := self.problem.rules.best(pod, scope):
            return node
        peers = self.problem.peers_of[pod.uid]
        wanted = max(1, min(len(peers.pods), self._wanted - len(self.placed)))
        if (peers, scope) not in self._cheapest:
            self._cheapest[peers, scope] = CheapestNodes(self._pricer, peers, scope, wanted)
        best = self._cheapest[peers, scope].best(wanted) or cheapest_domain(self._pricer, peers, scope)
        if best is None:
            return None
        node, eviction = best
        for unit in eviction.units:
            self._pricer.lifted.lift(unit)
        emptier = {placement.node for unit in eviction.units for placement in work.each(unit.placements, 0.2)}
        for changed in sorted({node, *emptier}):
            work.spend(len(self._cheapest))
            for cheapest in self._cheapest.values():
                cheapest.reconsider(changed)
        return node

    def _beside(self, pod: Pod, scope: Nodes, neighbour: str) -> str | None:
        return neighbour if self.problem.rules.feasible(pod, scope.only(neighbour))[0] else None

    def _price(self, goal: Goal, domain: Nodes) -> tuple[bool, Cost]:
        """A sort key from trying the goal in the domain: whether it failed, and what its evictions cost."""
        count, earlier = len(self.placed), len(self._pricer.lifted.units)
        with self.problem.cluster.trial():
            fits = self.fill_leaf(goal, domain) if goal.leaf else self.fill_composite(goal, domain)
            price = cost(self._pricer.lifted.units[earlier:])
        del self.placed[count:]
        self._cheapest.clear()
        return not fits, price

    def _ranked(self, goal: Goal, scope: Nodes, key: str) -> Iterator[Nodes]:
        """The domains that the capacity bounds allow, by the estimated cost of room for the goal's commonest pod.

        A domain's nodes are priced only when the lower bound on its cost is the lowest that is left.
        """
        bounds = CapacityBounds(self.problem, self._pricer.problem.after_evictions(scope))
        ids = bounds.ids((key,))
        possible = bounds.copies(goal, (key,))[ids] >= 1
        members = self.problem.members(goal)
        peers = max(members, key=lambda peers: len(members[peers]))
        wanted = min(len(members[peers]), fewest_pods(goal))
        room = bounds.room(peers) * possible
        free = np.minimum(self.problem.room(peers, scope), room) * self.problem.rules.feasible(peers.pod, scope)
        missing = (wanted - bounds.total(free, (key,))).tolist()
        work.spend(len(scope) / 2)
        places = dict(zip(scope.names, zip(ids.tolist(), (room - free).tolist(), strict=True), strict=True))
        lower_bounds: defaultdict[int, list[tuple[Cost, int, str]]] = defaultdict(list)
        for least, name in self._pricer.lower_bounds(peers, scope.where(room > free), wanted):
            domain, gain = places[name]
            lower_bounds[domain].append((least, gain, name))
        domains = work.each(np.unique(ids[possible]).tolist(), 2)
        heap = [(_sum_of_cheapest(lower_bounds[d], missing[d]), True, d) for d in domains]
        heapq.heapify(heap)
        while heap:
            _, unpriced, domain = heapq.heappop(heap)
            work.spend(2 + 2 * len(lower_bounds[domain]))
            if unpriced and missing[domain] > 0:
                evictions = (
                    (self._estimate(peers, name, wanted), gain, name) for _, gain, name in lower_bounds[domain]
                )
                prices = sorted((eviction.cost, gain, name) for eviction, gain, name in evictions if eviction)
                heapq.heappush(heap, (_sum_of_cheapest(prices, missing[domain]), False, domain))
            else:
                yield scope.where(ids == domain)

    def _estimate(self, peers: Peers, node: str, wanted: int) -> Eviction | None:
        if (peers, node) not in self._estimates:
            self._estimates[peers, node] = self._pricer.by_resources(peers, node, wanted)
        return self._estimates[peers, node]


def _sum_of_cheapest(prices: list[tuple[Cost, int, str]], missing: float) -> tuple[bool, Cost]:
    """Whether the nodes give fewer than `missing` places, and the cost of those needed. `prices` must be sorted."""
    total = Cost()
    for each, places, _ in prices:
        if missing <= 0:
            break
        work.spend(1)
        total = Cost(
            total.over_budget + each.over_budget,
            max(total.level, each.level),
            total.broken_gangs + each.broken_gangs,
            total.pods + each.pods * min(places, missing),
        )
        missing -= places
    return missing > 0, total
