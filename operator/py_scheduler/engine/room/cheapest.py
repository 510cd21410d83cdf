"""Finds the node on which room for one more pod costs least, pricing only nodes that could be that one."""

import heapq
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import Mask
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.room import floors
from py_scheduler.engine.room.obstacles import Obstacle, Obstacles
from py_scheduler.engine.room.pricing import Eviction, VictimPricer
from py_scheduler.engine.room.units import Cost, Need, Unit
from py_scheduler.engine.search.problem import Peers

UNKNOWN = Cost(over_budget=-1)  # sorts before every real cost
# Rough floors are enough for most plain victims. Counted ones, and after them close ones, are worked out once one pod
# for each so many nodes has been priced in vain, which takes about a fifth of their work.
NODES_PER_POD_BEFORE_COUNTED, NODES_PER_POD_BEFORE_CLOSE = 100, 20


class CheapestNodes:
    """For one pod after another. It evicts only units that have a pod on the chosen node."""

    def __init__(self, pricer: VictimPricer, peers: Peers, scope: Nodes, wanted: int) -> None:
        self._pricer = pricer
        self._peers = peers
        room = pricer.problem.room(peers, pricer.problem.after_evictions(scope))
        self._nodes = scope.where(room > 0)
        self._positions = self._nodes.positions
        self._wanted = wanted
        self._inside = np.zeros(len(scope.layout), np.bool_)
        self._inside[self._positions] = True
        self._floors = floors.rough(pricer.problem, peers, self._nodes, wanted)
        for obstacle in pricer.problem.obstacles(peers).curable:
            if obstacle.blockers.every or wanted == 1:  # otherwise it may not last until the node's turn
                blockers = floors.of_blockers(obstacle, pricer.lifted, peers, self._nodes, wanted)
                self._floors = floors.higher(self._floors, blockers)
        self._order = floors.in_order(self._floors)
        self._unpriced = np.ones(len(self._nodes), np.bool_)
        self._counted = False
        self._loose = np.ones(len(self._nodes), np.bool_)  # their floors are not close yet
        self._heap: list[tuple[Cost, str]] = []

    def reconsider(self, node: str) -> None:
        """Pods have left the node, so it may be cheaper than it was."""
        position = self._nodes.layout.position.get(node)
        if position is not None and self._inside[position]:
            heapq.heappush(self._heap, (UNKNOWN, node))

    def best(self, wanted: int) -> tuple[str, Eviction] | None:
        obstacles = self._pricer.problem.obstacles(self._peers)
        skipped = obstacles.closed
        for obstacle in obstacles.curable:
            skipped = skipped | obstacle.beyond_node
        for_later: list[tuple[Cost, str]] = []  # skipped nodes may be open to the next pod
        found = self._best(wanted, obstacles, skipped, for_later)
        for entry in for_later:
            heapq.heappush(self._heap, entry)
        return found

    def _best(
        self, wanted: int, obstacles: Obstacles, skipped: Mask, for_later: list[tuple[Cost, str]]
    ) -> tuple[str, Eviction] | None:
        heap, pricer, position = self._heap, self._pricer, self._nodes.layout.position
        unpriced = self._unpriced_nodes(skipped)
        upcoming = next(unpriced, None)
        checked: dict[str, Eviction | None] = {}  # against the filters too
        priced_before = pricer.pods_priced
        while True:
            if upcoming and (not heap or upcoming[0] < heap[0][0]):
                self._unpriced[upcoming[1]] = False
                price, node, upcoming = upcoming[0], self._nodes.name(upcoming[1]), next(unpriced, None)
            elif heap:
                price, node = heapq.heappop(heap)
            else:
                return None
            if skipped[position[node]]:
                work.spend(2)
                for_later.append((price, node))
                continue
            eviction = checked.get(node) or pricer.by_resources(self._peers, node, wanted)
            if eviction and node not in checked and self._is_cheapest(eviction, node, upcoming):
                eviction = checked[node] = pricer.by_filters(self._peers, node, eviction, obstacles)
            if eviction and self._is_cheapest(eviction, node, upcoming):
                return node, eviction
            if eviction:
                heapq.heappush(heap, (eviction.cost, node))
            if upcoming and self._raise_floors(pricer.pods_priced - priced_before, skipped):
                priced_before = pricer.pods_priced
                unpriced = self._unpriced_nodes(skipped)
                upcoming = next(unpriced, None)

    def _unpriced_nodes(self, skipped: Mask) -> Iterator[tuple[Cost, int]]:
        """Their floors and indexes, the lowest first."""
        work.spend(4 * self._nodes.pass_ticks)
        waiting = self._unpriced & ~skipped[self._positions]
        return ((floors.as_cost(self._floors[:, index].tolist()), index) for index in self._order[waiting[self._order]])

    def _raise_floors(self, priced_in_vain: int, skipped: Mask) -> bool:
        """Goes on to closer floors if that is worth its work by now, and returns whether it was.

        For a lone pod only some nodes matter: those that it may use, and that could beat the cheapest so far.
        """
        count = not self._counted and priced_in_vain * NODES_PER_POD_BEFORE_COUNTED > len(self._nodes)
        if not count and priced_in_vain * NODES_PER_POD_BEFORE_CLOSE <= len(self._nodes):
            return False
        pricer, which, known = self._pricer, self._unpriced & self._loose, None
        if len(pricer.problem.peers_of) == 1:
            which &= ~skipped[self._positions]
            if self._heap and not count:
                known = self._heap[0][0]
                which &= floors.below(self._floors, known)
        need, least = Need(self._peers.requests, self._nodes.where(which), self._wanted, known), self._floors[:, which]
        if count:
            self._counted = True
            if (raised := pricer.counted(least, need)) is None:
                return False
        else:
            raised, self._loose[which] = pricer.tightened(least, need), False
        if (raised != least).any():
            self._floors[:, which] = raised
            self._order = floors.in_order(self._floors)
        return True

    def _is_cheapest(self, eviction: Eviction, node: str, upcoming: tuple[Cost, int] | None) -> bool:
        """Whether no other node, priced or not, can be cheaper."""
        if upcoming and eviction.cost > upcoming[0]:
            return False
        return not self._heap or (eviction.cost, node) <= self._heap[0]


def cheapest_domain(pricer: VictimPricer, peers: Peers, scope: Nodes) -> tuple[str, Eviction] | None:
    """The cheapest of the nodes that `CheapestNodes` skips, because pods elsewhere in their domain have to go."""
    problem, lifted = pricer.problem, pricer.lifted
    best: tuple[str, Eviction] | None = None
    choices = [(lifted.cost(units), units, nodes) for units, nodes in _blocked_alike(pricer, peers, scope)]
    for least, units, nodes in work.ordered(choices, lambda choice: choice[0], 1):
        if best and best[1].cost <= least:
            break
        with problem.cluster.trial():
            for unit in units:
                lifted.lift(unit)
            free = problem.rules.best(peers.pod, nodes)
            found = (free, Eviction(Cost(), [])) if free else CheapestNodes(pricer, peers, nodes, 1).best(1)
        if found:
            every = units + found[1].units
            eviction = Eviction(lifted.cost(every), every)
            if best is None or eviction.cost < best[1].cost:
                best = found[0], eviction
    return best


def _blocked_alike(pricer: VictimPricer, peers: Peers, scope: Nodes) -> Iterator[tuple[list[Unit], Nodes]]:
    """Sets of nodes that the same pods on other nodes keep closed, with the cheapest units that open them."""
    problem = pricer.problem
    obstacles = problem.obstacles(peers)
    if not obstacles.curable:
        return
    possible = (problem.room(peers, problem.after_evictions(scope)) > 0) & ~scope.pick(obstacles.closed)
    causes: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)  # by position: obstacles and their domains
    for number, obstacle in enumerate(obstacles.curable):
        positions = scope.positions[possible & scope.pick(obstacle.beyond_node)]
        work.spend(8 * scope.pass_ticks + len(positions) / 3)
        for position, domain in zip(positions.tolist(), obstacle.blockers.domains[positions].tolist(), strict=True):
            causes[position].append((number, domain))
    alike: defaultdict[tuple[tuple[int, int], ...], list[int]] = defaultdict(list)
    for position in work.each(sorted(causes), 0.3):
        alike[tuple(causes[position])].append(position)
    for cause, members in alike.items():
        units = (unit for number, domain in cause for unit in _enough(obstacles.curable[number], domain, pricer))
        yield list(dict.fromkeys(units)), Nodes(scope.cluster, np.array(members))


def _enough(obstacle: Obstacle, domain: int, pricer: VictimPricer) -> Iterator[Unit]:
    """The cheapest units that hold the domain's excess of blockers."""
    counts, excess = obstacle.removable.units[domain], obstacle.blockers.excess.item(domain)
    for unit in reversed(pricer.lifted.costliest_first(pricer.oldest_first(pricer.lifted.still_there(counts)))):
        if excess <= 0:
            break
        excess -= counts[unit]
        yield unit
