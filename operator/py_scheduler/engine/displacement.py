"""Places a goal where the pods in its way cost least, and then spares each of them that need not go.

Preemption and reservation both rest on this. They differ in which pods may go, and in what that costs.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from py_scheduler.engine.bounds import Survey
from py_scheduler.engine.census import matches
from py_scheduler.engine.cluster import Cluster, Placement
from py_scheduler.engine.goal import Goal
from py_scheduler.engine.greedy import Greedy
from py_scheduler.engine.occupancy import Prospect, Vacated
from py_scheduler.engine.offers import Auction, Market, Offer
from py_scheduler.engine.plugin import Cure
from py_scheduler.engine.problem import Budget, OutOfSteps, Peers, Problem
from py_scheduler.engine.replay import replay
from py_scheduler.engine.rules import Rules
from py_scheduler.engine.search import DEFAULT_STEPS, NoFit, solve
from py_scheduler.engine.units import Candidates, Cost, Ledger, Unit, cost, dearest_first
from py_scheduler.engine.view import Nodes
from py_scheduler.model.pods import Pod
from py_scheduler.model.terms import PodMatch

# Domains are ranked by an estimate. For the outermost required level, this many are priced in full.
PRICED_DOMAINS = 3
TRIED_DOMAINS = 12
SEARCHED_TIERS = 2
LIFTS_PER_STEP = 3


class _Outlook(Survey):
    def __init__(self, problem: Problem, scope: Nodes) -> None:
        super().__init__(problem, scope)
        self._still = scope  # type: ignore[assignment]


class Displacement(NamedTuple):
    placements: list[Placement]
    units: list[Unit]


def displace(goal: Goal, rules: Rules, nodes: Nodes, candidates: Candidates, budget: Budget) -> Displacement | None:
    """The cluster is left as it was."""
    if not candidates.tiers:
        return None
    prospect = Prospect(goal, rules, nodes)
    if _Outlook(prospect, Vacated.of(nodes, candidates.tiers[-1][1])).rules_out(goal):
        return None
    for found in _attempts(prospect, candidates, budget):
        with nodes.cluster.trial():
            units = _Sparing(found.placements, rules, nodes).needed(found.units)
        if units is not None:
            return Displacement(found.placements, units)
    return None


def _attempts(prospect: Prospect, candidates: Candidates, budget: Budget) -> Iterator[Displacement]:
    """First pod by pod at the lowest cost. That can miss a placement, so then a full search with everyone gone."""
    goal, cluster = prospect.goal, prospect.cluster
    found = None
    market = Market(prospect, candidates, Ledger(cluster))
    # It prices a few domains in full, so it may place each pod several times.
    bidder = _Bidder(market, Budget(DEFAULT_STEPS + 20 * PRICED_DOMAINS * len(prospect.peers_of)))
    with cluster.trial(), suppress(OutOfSteps):
        if bidder.satisfy(goal, prospect.scope):
            found = Displacement(bidder.placed, list(market.ledger.units))
    _charge(budget, market.appraisals + bidder.budget.spent)
    if found:
        yield found
    everyone = list(dict.fromkeys(filter(None, map(candidates.unit, _reachable(prospect, market)))))
    for units in _ever_dearer(
        everyone, [term.pods for peers in prospect.peers for term in peers.pod.shape.affinity], cluster
    ):
        _charge(budget, sum(len(unit.placements) for unit in units) // LIFTS_PER_STEP)
        with cluster.trial():
            _lift(units, prospect.scope)
            solved = solve(Problem(goal, prospect.rules, prospect.scope), budget)
        if not isinstance(solved, NoFit):
            yield Displacement(solved, units)


def _charge(budget: Budget, steps: int) -> None:
    """Work that is never refused, but that the root rests for afterwards."""
    budget.spend_again(object(), steps)


def _reachable(prospect: Prospect, market: Market) -> list[Placement]:
    """The pods that could be in the way: those on nodes that could serve, or all if a rule looks beyond its node."""
    cluster, vacated = prospect.cluster, market.vacated(prospect.scope)
    useful = np.zeros(len(vacated), np.bool_)
    for peers in prospect.peers:
        fits = prospect.room(peers, vacated) > 0
        shape = peers.pod.shape
        if shape.spread or shape.anti_affinity or (fits & ~prospect.rules.feasible(peers.pod, vacated)).any():
            return sorted(cluster.placements.values(), key=_by_name)
        useful |= fits
    return sorted((p for name in vacated.where(useful).names for p in cluster.on_node(name).values()), key=_by_name)


def _by_name(placement: Placement) -> tuple[str, str]:
    return placement.pod.namespace, placement.pod.name


def _ever_dearer(units: list[Unit], wanted: list[PodMatch], cluster: Cluster) -> Iterator[list[Unit]]:
    """Growing sets of units, the last of which is all of them. Until then, pods that the goal wants near it stay."""
    unwanted = [u for u in units if not any(matches(match, p.pod, cluster) for match in wanted for p in u.placements)]
    harmless = [unit for unit in unwanted if not cost([unit]).over_budget]
    levels = sorted({unit.level for unit in harmless if unit.size})
    for level in sorted({*levels[:: max(1, len(levels) // SEARCHED_TIERS)][:SEARCHED_TIERS], *levels[-1:]}):
        if len(some := [unit for unit in harmless if unit.level <= level]) < len(units):
            yield some
    if len(harmless) < len(unwanted) < len(units):
        yield unwanted
    if units:
        yield units


def _lift(units: Sequence[Unit], nodes: Nodes) -> None:
    for unit in units:
        for placement in unit.placements:
            nodes.cluster.lift(placement.pod.uid)


class _Bidder(Greedy):
    """Takes free room where there is some, and otherwise the cheapest offer. Cost outranks preferred topology."""

    def __init__(self, market: Market, budget: Budget) -> None:
        super().__init__(market.prospect, budget)
        self._market = market
        self._auctions: dict[tuple[Peers, Nodes], Auction] = {}
        self._estimates: dict[tuple[Peers, str], Offer | None] = {}
        self._wanted = _pods_needed(market.prospect.goal)
        self._priced = False

    def domains(self, goal: Goal, scope: Nodes) -> Iterator[Nodes]:
        scope = self.problem.allowed(goal, scope)
        if goal.topology is None or goal.pinned is not None:
            yield scope
            return
        ranked = self._ranked(goal, scope, goal.topology)
        if not self._priced and len(ranked) > 1:
            self._priced = True
            ranked[:PRICED_DOMAINS] = sorted(ranked[:PRICED_DOMAINS], key=lambda domain: self._price(goal, domain))
        yield from ranked

    def choose(self, pod: Pod, scope: Nodes) -> str | None:
        if node := self.problem.rules.best(pod, scope):
            return node
        peers = self.problem.peers_of[pod.uid]
        wanted = max(1, min(len(peers.pods), self._wanted - len(self.placed)))
        if (peers, scope) not in self._auctions:
            self._auctions[peers, scope] = Auction(self._market, peers, scope, wanted)
        won = self._auctions[peers, scope].best(wanted)
        if won is None:
            return None
        node, offer = won
        for unit in offer.units:
            self._market.ledger.lift(unit)
        for stirred in sorted({node, *(placement.node for unit in offer.units for placement in unit.placements)}):
            for auction in self._auctions.values():
                auction.reconsider(stirred)
        return node

    def _beside(self, pod: Pod, scope: Nodes, neighbour: str) -> str | None:
        return neighbour if self.problem.rules.feasible(pod, scope.only(neighbour))[0] else None

    def _price(self, goal: Goal, domain: Nodes) -> tuple[bool, Cost]:
        count, lifted = len(self.placed), len(self._market.ledger.units)
        with self.problem.cluster.trial():
            fits = self.fill_leaf(goal, domain) if goal.leaf else self.fill_composite(goal, domain)
            price = cost(self._market.ledger.units[lifted:])
        del self.placed[count:]
        self._auctions.clear()
        return not fits, price

    def _ranked(self, goal: Goal, scope: Nodes, key: str) -> list[Nodes]:
        """The domains that the sums allow, by what room for the goal's commonest pod seems to cost in each."""
        survey = _Outlook(self.problem, self._market.vacated(scope))
        ids = survey.ids((key,))
        possible = survey.copies(goal, (key,))[ids] >= 1
        members = self.problem.members(goal)
        peers = max(members, key=lambda peers: len(members[peers]))
        wanted = min(len(members[peers]), _pods_needed(goal))
        room = survey.room(peers) * possible
        free = np.minimum(self.problem.room(peers, scope), room) * self.problem.rules.feasible(peers.pod, scope)
        missing = wanted - survey.total(free, (key,))
        bids: defaultdict[int, list[tuple[Cost, int]]] = defaultdict(list)
        for index in ((room > free) & (missing[ids] > 0)).nonzero()[0].tolist():
            name = scope.name(index)
            if (peers, name) not in self._estimates:
                self._estimates[peers, name] = self._market.by_resources(peers, name, wanted)
            if offer := self._estimates[peers, name]:
                bids[ids.item(index)].append((offer.cost, room.item(index) - free.item(index)))
        ranked = sorted(np.unique(ids[possible]).tolist(), key=lambda d: _sum_of_cheapest(bids[d], missing.item(d)))
        return [scope.where(ids == domain) for domain in ranked[:TRIED_DOMAINS]]


def _sum_of_cheapest(bids: list[tuple[Cost, int]], missing: float) -> tuple[bool, Cost]:
    total = Cost()
    for each, places in sorted(bids):
        if missing <= 0:
            break
        total = Cost(
            total.over_budget + each.over_budget,
            max(total.level, each.level),
            total.broken_gangs + each.broken_gangs,
            total.pods + each.pods * min(places, missing),
        )
        missing -= places
    return missing > 0, total


def _pods_needed(goal: Goal) -> int:
    return goal.missing if goal.leaf else sum(sorted(map(_pods_needed, goal.open_children))[: goal.missing])


class _Sparing:
    """Puts units back, the dearest first, for as long as the placements still pass. Use it within a trial."""

    def __init__(self, placements: list[Placement], rules: Rules, nodes: Nodes) -> None:
        self._placements = placements
        self._rules = rules
        self._nodes = nodes
        self._on_node: defaultdict[str, list[Pod]] = defaultdict(list)
        for pod, node, _ in placements:
            self._on_node[node].append(pod)

    def needed(self, units: list[Unit]) -> list[Unit] | None:
        """None if the placements don't pass even without the units, because they counted on one of them."""
        _lift(units, self._nodes)
        if not self._passes():
            return None
        # Putting a pod back can even out a spread, so that a unit which was needed no longer is.
        while True:
            needed = self._spare(dearest_first(units))
            if len(needed) == len(units):
                return needed
            units = needed

    def _spare(self, units: list[Unit]) -> list[Unit]:
        """Most units matter only on their own nodes. If that proves wrong, each half is examined by itself."""
        cluster = self._nodes.cluster
        checkpoint = cluster.checkpoint()
        needed = [unit for unit in units if not self._restore(unit)]
        if len(needed) == len(units) or self._passes():
            return needed
        cluster.rollback(checkpoint)
        half = len(units) // 2
        return self._spare(units[:half]) + self._spare(units[half:]) if half else units

    def _restore(self, unit: Unit) -> bool:
        cluster = self._nodes.cluster
        checkpoint = cluster.checkpoint()
        for pod, node, _ in unit.placements:
            cluster.place(pod, node)
        if all(map(self._passes_on, {placement.node for placement in unit.placements} & self._on_node.keys())):
            return True
        cluster.rollback(checkpoint)
        return False

    def _passes_on(self, node: str) -> bool:
        there = self._nodes.only(node)
        with self._nodes.cluster.trial():
            for pod in self._on_node[node]:
                if not self._rules.feasible(pod, there, Cure.PLACEMENT)[0]:
                    return False
                self._nodes.cluster.place(pod, node)
        return True

    def _passes(self) -> bool:
        with self._nodes.cluster.trial():
            return replay(self._placements, self._rules, self._nodes)
