"""Tries every way to put the pods of some leaves on nodes, each leaf within a given set of nodes.

A lot is the peers of one leaf. The lot with the least room to spare goes first. Once a node has failed for a lot, the
lot's other pods keep off it and off all nodes like it, so no placement comes up twice.

Most rules don't care in which order pods arrive. Two sorts do:
- Affinity to other pods can only become true, so it may wait until all are placed. That lets two pods need each other.
- A hard spread, affinity of a set to itself, or a user's filter must pass when the pod arrives. For such pods, and
  those that they count, every order is tried, and each state that failed is remembered.
"""

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from py_scheduler.engine.nodes.arrays import Ints, Mask
from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.nodes.plugin import Cure
from py_scheduler.engine.search import costs
from py_scheduler.engine.search.bounds import ROUNDING
from py_scheduler.engine.search.goal import Goal
from py_scheduler.engine.search.problem import Peers, StepBudget
from py_scheduler.engine.search.stock import Stock, copies_in

# A search without recursion: a branch yields the branches below it, one at a time, or the placement that it found.
Branch: TypeAlias = Iterator["Branch | list[Placement]"]


def first_found(root: Branch) -> list[Placement] | None:
    stack = [root]
    while stack:
        step = next(stack[-1], None)
        if isinstance(step, list):
            return step
        if step is None:
            stack.pop()
        else:
            stack.append(step)
    return None


def order_bound(stock: Stock) -> set[Peers]:
    """The peers for which it matters who arrives first."""
    if stock.problem.has_unknown_rules:
        return set(stock.problem.peers)
    # A shared supply is handed out in the order in which pods arrive.
    bound = {peers for peers in stock.problem.peers if peers.coupling.shared_supply}
    for peers, helpers in stock.helpers.items():
        coupling = peers.coupling
        if coupling.has_hard_spread or peers.meets_own_needs:
            bound.update([peers], helpers if coupling.needs or coupling.has_hard_spread else stock.problem.peers)
    return bound


class Packing:
    def __init__(self, stock: Stock, leaves: list[tuple[Goal, Mask]], budget: StepBudget) -> None:
        self._stock, self._budget = stock, budget
        self._cluster, self._rules = stock.problem.cluster, stock.problem.rules
        lots = [(at, *lot) for at, (leaf, _) in enumerate(leaves) for lot in stock.problem.members(leaf).items()]
        self._cost = 2 + (len(lots) + 10) * len(stock.nodes) * 5 // costs.ENTRIES_PER_STEP
        budget.spend(self._cost + len(lots) // costs.POD_SETS_PER_STEP + len(lots) ** 2 // costs.ENTRIES_PER_STEP)
        self._leaf = np.array([at for at, _, _ in lots])
        self._peers = [peers for _, peers, _ in lots]
        self._pods = [pods for _, _, pods in lots]
        self._number = np.array([peers.number for peers in self._peers])
        self._requests = stock.requests[self._number]
        self._amounts = self._requests.astype(np.float64)
        self._bulk = self._amounts @ stock.scale[: len(stock.resources)]
        scopes = np.array([scope for _, scope in leaves])
        self._scopes = np.array([*{s.tobytes(): s for s in (*scopes, scopes.any(axis=0))}.values()], np.float32)
        budget.spend(len(leaves) * self._scopes.size // costs.PRODUCT_ENTRIES_PER_STEP)
        self._inside = ((1 - self._scopes) @ scopes.T == 0)[:, self._leaf]
        self._room = stock.room[self._number] * scopes[self._leaf]

        ordered, helping = order_bound(stock), {helper for some in stock.helpers.values() for helper in some}
        self._ordered = np.array([peers in ordered for peers in self._peers])
        self._helping = np.array([peers in helping for peers in self._peers])
        self._plain = np.array([stock.problem.plain(peers) for peers in self._peers])

        self._free = stock.free.copy()
        self._left = np.array([len(pods) for pods in self._pods])
        self._missing = np.array([leaf.missing for leaf, _ in leaves])
        self._moves: list[tuple[int, int]] = []  # a lot and a node
        self._deferred: list[Placement] = []
        self._placed: list[Placement] = []
        self._seen: set[tuple[tuple[int, int], ...]] = set()

    def start(self) -> Branch:
        return self._branch(self._room)

    def _branch(self, room: Ints) -> Branch:
        """`room` is by lot and node, and this branch's own."""
        self._budget.spend(self._cost)
        if self._missing.max() <= 0 and self._deferred_hold():
            yield self._finish()
        needed = self._missing[self._leaf] > 0
        room[~(needed | self._helping)] = 0
        np.minimum(room, self._left[:, None], out=room)
        while (forced := self._forced(room)) is not None and (active := room.sum(axis=1) > 0).any():
            lot = self._most_constrained(room, forced, active, needed)
            lots = [
                lot,
                *(o for o in (active & self._ordered).nonzero()[0].tolist() if o != lot and self._ordered[lot]),
            ]
            looks = self._looks(room, active)
            for each in lots:
                yield from self._try_nodes(each, room, looks, active)
            room[lots] = 0
            self._budget.spend(self._cost)

    def _forced(self, room: Ints) -> Ints | None:
        """How many pods each lot has to place, or None if sums show that there is no way on."""
        able = np.minimum(room.sum(axis=1), self._left)
        spare = np.bincount(self._leaf, able).astype(np.int64) - self._missing
        if spare.min() < 0:
            return None
        forced: Ints = np.maximum(able - spare[self._leaf], 0)
        usable = np.minimum(self._free, room.T @ self._amounts)
        return None if ((self._inside * forced) @ self._amounts > self._scopes @ usable * ROUNDING).any() else forced

    def _most_constrained(self, room: Ints, forced: Ints, active: Mask, needed: Mask) -> int:
        waits = np.array([self._awaits(peers, active) for peers in self._peers])
        choices = room.sum(axis=1) / np.maximum(forced, 1)
        return int(np.lexsort((-self._bulk, choices, forced == 0, waits, ~needed, ~active))[0])

    def _awaits(self, peers: Peers, active: Mask) -> bool:
        """Whether a pod that could help these is still to be placed."""
        helpers = self._stock.helpers.get(peers)
        return helpers is not None and any(self._peers[lot] in helpers for lot in active.nonzero()[0])

    def _looks(self, room: Ints, active: Mask) -> Ints:
        """A column for each node. Nodes with equal columns are interchangeable from here on."""
        stock = self._stock
        tied = dict.fromkeys(self._peers[lot] for lot in (active & ~self._plain).nonzero()[0])
        self._budget.spend(len(tied) * costs.filter_steps(stock.nodes) // costs.TRAITS_PER_FILTERING)
        rows = [room, self._free.T, *(trait for peers in tied for trait in stock.traits(peers))]
        for placement in self._deferred:
            rows.append(stock.nodes.positions == stock.nodes.layout.position[placement.node])
            rows += stock.traits(stock.problem.peers_of[placement.pod.uid])
        return np.vstack(rows)

    def _try_nodes(self, lot: int, room: Ints, looks: Ints, active: Mask) -> Branch:
        stock, peers = self._stock, self._peers[lot]
        untried = passes = room[lot] > 0
        if peers in stock.helpers:
            self._budget.spend(costs.filter_steps(stock.nodes))
            passes = self._rules.feasible(peers.pod, stock.nodes)
            if not (self._may_defer(peers) and self._awaits(peers, active)):
                untried = untried & passes
        leftover = self._free @ stock.scale[: len(stock.resources)] + ~passes * len(stock.resources)
        while untried.any():
            node = int(np.where(untried, leftover, np.inf).argmin())
            twins = (looks == looks[:, node, None]).all(axis=0) & (passes == passes[node])
            untried = untried & ~twins
            yield from self._place(lot, node, room, deferred=not passes[node])
            if not self._ordered[lot]:
                room[lot, twins] = 0
                if (
                    room[lot].sum() + self._left[self._leaf == self._leaf[lot]].sum() - self._left[lot]
                    < (self._missing[self._leaf[lot]])
                ):
                    return

    def _may_defer(self, peers: Peers) -> bool:
        """Whether the pod may go to a node that refuses it now, to be checked once the others are placed."""
        return not (self._stock.problem.has_unknown_rules or peers.coupling.has_hard_spread or peers.meets_own_needs)

    def _place(self, lot: int, node: int, room: Ints, *, deferred: bool) -> Branch:
        self._moves.append((lot, node))
        if self._is_new():
            pod = self._pods[lot][-self._left[lot]]
            placement = self._rules.allocate(pod, self._stock.nodes.name(node), self._cluster)
            checkpoint, waiting = self._cluster.checkpoint(), len(self._deferred)
            self._count(lot, node, 1)
            self._placed.append(placement)
            self._deferred += [placement] * deferred
            room = room.copy()
            room[lot, node] -= 1
            room[:, node] = np.minimum(room[:, node], copies_in(self._free[node], self._requests))
            if not self._plain[lot]:
                self._cluster.place(placement)
                self._filter(room)
            yield self._branch(room)
            self._cluster.rollback(checkpoint)
            del self._deferred[waiting:]
            self._placed.pop()
            self._count(lot, node, -1)
        self._moves.pop()

    def _is_new(self) -> bool:
        if not self._ordered.any():
            return True
        self._budget.spend(len(self._moves) // costs.MOVES_PER_STEP)
        known = len(self._seen)
        self._seen.add(tuple(sorted(self._moves)))
        return len(self._seen) > known

    def _count(self, lot: int, node: int, change: int) -> None:
        self._free[node] -= change * self._requests[lot]
        self._left[lot] -= change
        self._missing[self._leaf[lot]] -= change

    def _filter(self, room: Ints) -> None:
        stock = self._stock
        waiting = ~self._plain & (self._left > 0) & room.any(axis=1)
        for peers in dict.fromkeys(self._peers[lot] for lot in waiting.nonzero()[0]):
            self._budget.spend(costs.filter_steps(stock.nodes))
            ignoring = Cure.PLACEMENT if peers in stock.helpers else Cure.NONE
            room[self._number == peers.number] *= self._rules.feasible(peers.pod, stock.nodes, ignoring)

    def _deferred_hold(self) -> bool:
        for pod, node, _ in self._deferred:
            self._budget.spend(2)
            with self._cluster.trial():
                self._cluster.lift(pod.uid)
                if not self._rules.feasible(pod, self._stock.nodes.only(node))[0]:
                    return False
        return True

    def _finish(self) -> list[Placement]:
        """Plain pods have so far been placed only in the matrices."""
        for (lot, _), placement in zip(self._moves, self._placed, strict=True):
            if self._plain[lot]:
                self._cluster.place(placement)
        return self._placed
