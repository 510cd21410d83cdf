"""A local search for large, tight goals. It finds placements and proves nothing.

Each round balances groups over domains by sums, from the widest level down, and then pods over nodes. Where a level
stays overfull, a group around the trouble is driven out of its domain, and the next round starts from all the rest.
"""

import itertools
from collections import defaultdict

import numpy as np

from py_scheduler.engine.nodes.arrays import Floats, Ints, Mask
from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.search import costs
from py_scheduler.engine.search.balance import NOWHERE, Balance, Repulsion
from py_scheduler.engine.search.outline import Fence, Lot, Outline
from py_scheduler.engine.search.problem import Peers, StepBudget
from py_scheduler.engine.search.stock import Stock

ROUNDS = 40
TIER_PATIENCE = 15
EASING_PATIENCE = 6
# A domain is comfortable with the average load plus this part of the average slack, and with LEAST_COMFORT in any case.
EASE = 0.2
LEAST_COMFORT = 0.9
BLAME_TO_CLIMB = 6  # each so many times that a group is driven out, the one above it goes too


class Repair:
    def __init__(self, stock: Stock, budget: StepBudget, seed: int) -> None:
        self._stock, self._budget = stock, budget
        self._cluster, self._rules = stock.problem.cluster, stock.problem.rules
        self._random = np.random.default_rng(seed)
        self._seed = seed
        self._round = 0
        self._wary = False  # the filters have refused a placement that was in balance
        self._node: dict[str, int] = {}  # where each pod was in the last round

    def run(self, *, require_preferred: bool) -> list[Placement]:
        """Goes on until it has a placement, which stays in the cluster, or the budget ends it."""
        choice = any(
            len(goal.pods or goal.open_children) > goal.missing > 0 for goal in self._stock.problem.goal.walk()
        )
        for restart in itertools.count():
            noise = min(1.0, 0.2 * restart + 0.05 * self._seed)
            outline = Outline(self._stock, self._random, self._budget, noise=noise, require_preferred=require_preferred)
            tiers: defaultdict[tuple[str, ...], list[Fence]] = defaultdict(list)
            for fence in sorted(outline.fences, key=lambda fence: len(fence.keys)):
                tiers[fence.keys].append(fence)
            self._node.clear()
            for self._round in range(min(ROUNDS, 2 + len(outline.fences)) if choice else ROUNDS):
                checkpoint = self._cluster.checkpoint()
                if all(map(self._settle_tier, tiers.values())) and (placed := self._settle_pods(outline)):
                    return placed
                self._cluster.rollback(checkpoint)
        raise AssertionError

    def _settle_tier(self, fences: list[Fence]) -> bool:
        stock = self._stock
        if all(fence.at_rest for fence in fences):
            return True
        rows = len(fences) * (4 + len(stock.nodes) // costs.NODES_PER_ROW_PART) // costs.ROW_PARTS_PER_STEP
        self._budget.spend(2 + rows + stock.capacity.size // costs.ENTRIES_PER_STEP)
        ids = stock.survey.ids(fences[0].keys)
        capacity = np.array([stock.survey.total(column, fences[0].keys) for column in stock.capacity.T]).T
        capacity = capacity.reshape(max(2, ids.max() + 1), len(stock.scale))
        allowed = np.zeros((len(fences), len(capacity)), np.bool_)
        for row, fence in zip(allowed, fences, strict=True):
            assert fence.parent
            row[ids[fence.fitting & fence.parent.scope]] = True
            if fence.driven_out and row.sum() > 1:
                row[fence.domain] = False
        if stranded := [fence.parent for fence, row in zip(fences, allowed, strict=True) if not row.any()]:
            self._drive_out(stranded)
            return False
        demand = np.array([fence.demand for fence in fences])
        start = np.array([fence.domain for fence in fences])
        sorts = np.arange(len(fences))
        if len(fences) > 1:
            balance = self._balance(sorts, demand, allowed, self._comfort(fences, allowed, capacity), [])
            balance.fill(start, tightly=False)
            balance.settle(EASING_PATIENCE)
            start = balance.at
        balance = self._balance(sorts, demand, allowed, capacity, [])
        balance.fill(start, tightly=self._round == 0)
        troubled = balance.settle(TIER_PATIENCE)
        for fence, domain in zip(fences, balance.at.tolist(), strict=True):
            fence.domain, fence.scope, fence.driven_out = domain, ids == domain, False
            fence.overfull = domain in troubled
        for domain in troubled:
            self._drive_out([fence.parent for fence in fences if fence.domain == domain])
        return not len(troubled)

    def _comfort(self, fences: list[Fence], allowed: Mask, capacity: Floats) -> Floats:
        """Loads that share the slack out evenly, since sums flatter. One that has worked so far is comfortable too."""
        used = sum(fence.demand for fence in fences) / np.maximum(allowed.any(axis=0) @ capacity, 1)
        comfort: Floats = capacity * np.clip(used + EASE * (1 - used), LEAST_COMFORT, 1)
        load = np.zeros_like(capacity)
        for fence in fences:
            if fence.domain != NOWHERE:
                load[fence.domain] += fence.demand
        load[[fence.domain for fence in fences if fence.driven_out]] = 0
        return np.maximum(comfort, load)

    def _settle_pods(self, outline: Outline) -> list[Placement] | None:
        stock = self._stock
        helping = {helper for helpers in stock.helpers.values() for helper in helpers}
        fixed = [lot for lot in outline.lots if lot.peers in helping or self._beyond_sums(lot.peers)]
        placed = self._place_one_by_one(fixed)
        lots = [lot for lot in outline.lots if lot not in fixed]
        if placed is None or not lots:
            return placed
        rows = len(lots) * (3 + len(stock.nodes) // costs.NODES_PER_ROW_PART) // costs.ROW_PARTS_PER_STEP
        self._budget.spend(2 + rows + len(stock.problem.peers_of) // costs.BALANCED_PODS_PER_STEP)
        room = stock.room
        if placed:
            self._budget.spend(len(room) * costs.filter_steps(stock.nodes))
            room = np.array([stock.problem.room(peers, stock.nodes) for peers in stock.problem.peers])
        numbers = np.array([lot.peers.number for lot in lots])
        allowed = (room > 0)[numbers] & np.array([lot.fence.scope for lot in lots])
        if not allowed.any(axis=1).all():
            self._drive_out([lot.fence for lot, row in zip(lots, allowed, strict=True) if not row.any()])
            return None
        pods = [pod for lot in lots for pod in lot.pods]
        sorts = np.repeat(np.arange(len(lots)), [len(lot.pods) for lot in lots])
        size, free = stock.requests[numbers].astype(np.float64), stock.free_now().astype(np.float64)
        balance = self._balance(sorts, size, allowed, free, self._repulsions(lots))
        balance.fill(np.array([self._node.get(pod.uid, NOWHERE) for pod in pods]), tightly=True)
        troubled = balance.settle(4 + int(allowed.sum(axis=1).max()))
        self._node = {pod.uid: node for pod, node in zip(pods, balance.at.tolist(), strict=True)}
        if len(troubled):
            suspects: defaultdict[tuple[tuple[str, ...], int], list[Fence]] = defaultdict(list)
            for sort in sorts[np.isin(balance.at, troubled)]:
                suspects[lots[sort].fence.keys, lots[sort].fence.domain].append(lots[sort].fence)
            for neighbours in suspects.values():
                self._drive_out(neighbours)
            return None
        for pod in pods:
            self._budget.spend_again((pod.uid, "check"), 1)
            node = stock.nodes.name(self._node[pod.uid])
            if not self._rules.feasible(pod, stock.nodes.only(node))[0]:
                self._node.clear()
                self._wary = True
                return None
            placed.append(self._rules.place(pod, node, self._cluster))
        return placed

    def _beyond_sums(self, peers: Peers) -> bool:
        """Whether the peers have a rule that a balance doesn't know."""
        coupling = peers.coupling
        unseen = self._stock.problem.has_unknown_rules or coupling.shared_supply or bool(coupling.exclusive)
        return bool(coupling.needs) or peers in self._stock.helpers or (unseen and self._wary)

    def _place_one_by_one(self, lots: list[Lot]) -> list[Placement] | None:
        """Each pod goes through the filters, roughly the largest first and to the node that it fills best."""
        stock, placed = self._stock, []
        blur = 0.3 * bool(self._round or self._seed)
        bulk = np.array([stock.size[lot.peers.number] @ stock.scale for lot in lots])
        order = np.argsort(-bulk * np.exp(blur * self._random.standard_normal(len(lots))), kind="stable")
        waiting = [(lots[at], pod) for at in order for pod in lots[at].pods]
        while waiting:
            stuck = []
            for lot, pod in waiting:
                self._budget.spend(3 * costs.filter_steps(stock.nodes))
                feasible = (self._rules.feasible(pod, stock.nodes) & lot.fence.scope).nonzero()[0]
                if not len(feasible):
                    stuck.append((lot, pod))
                    continue
                leftover = stock.free_now()[feasible] @ stock.scale[: len(stock.resources)]
                leftover *= np.exp(blur * self._random.standard_normal(len(feasible)))
                node = stock.nodes.name(int(feasible[leftover.argmin()]))
                placed.append(self._rules.place(pod, node, self._cluster))
            if len(stuck) == len(waiting):
                self._drive_out([lot.fence for lot, _ in stuck])
                self._drive_out([lot.fence for lot in lots])
                return None
            waiting = stuck
        return placed

    def _repulsions(self, lots: list[Lot]) -> list[Repulsion]:
        """Which sets of pods avoid each other, or hold the same exclusive thing."""
        stock = self._stock
        tied = [(at, lot.peers) for at, lot in enumerate(lots) if not stock.problem.plain(lot.peers)]
        self._budget.spend(
            len(tied) ** 2 // costs.CONFLICT_CHECKS_PER_STEP + bool(tied) * len(lots) ** 2 // costs.ENTRIES_PER_STEP
        )
        between: defaultdict[str | None, Floats] = defaultdict(lambda: np.zeros((len(lots), len(lots))))
        for at, peers in tied:
            for term in peers.coupling.avoids:
                between[term.topology_key][at, [to for to, other in tied if term.pods in other.seen_by]] = 1
            if held := set(peers.coupling.exclusive):
                between[None][at, [to for to, other in tied if not held.isdisjoint(other.coupling.exclusive)]] = 1
        return [
            Repulsion(stock.survey.ids((key,)) if key else np.arange(len(stock.nodes)) + 1, np.maximum(pairs, pairs.T))
            for key, pairs in between.items()
        ]

    def _balance(
        self, sorts: Ints, size: Floats, allowed: Mask, capacity: Floats, repulsions: list[Repulsion]
    ) -> Balance:
        return Balance(
            sorts=sorts,
            size=size,
            allowed=allowed,
            capacity=capacity,
            repulsions=repulsions,
            random=self._random,
            budget=self._budget,
        )

    def _drive_out(self, suspects: list[Fence] | list[Fence | None]) -> None:
        fence = suspects[self._random.integers(len(suspects))]
        while fence and fence.parent:
            fence.driven_out = True
            fence.blame += 1
            if fence.blame % BLAME_TO_CLIMB:
                return
            fence = fence.parent
