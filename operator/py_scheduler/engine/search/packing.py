"""Tries every way to put the pods of some leaves on nodes, each leaf within a given set of nodes.

A pod set is the peers of one leaf. The set with the least room to spare goes first. Once a node has failed for a set,
the set's other pods skip it and all nodes like it, so no placement is tried twice.

Most rules don't care in which order pods arrive. Two kinds do:
- A need for other pods can only become true, so its check may be deferred until all are placed. That lets two pods
  need each other.
- A hard spread, a need that the pod itself meets, a shared supply or an unknown rule must pass when the pod arrives.
  For such pods, and those that they count, every order is tried, and each state that failed is remembered.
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
from py_scheduler.engine.search.matrices import Matrices, copies_in
from py_scheduler.engine.search.problem import Peers, StepBudget

# A generator that yields the smaller searches below it, one at a time, or the placement that it found.
Subsearch: TypeAlias = Iterator["Subsearch | list[Placement]"]


def first_found(root: Subsearch) -> list[Placement] | None:
    """Runs a search depth first. It keeps its own stack, since a large gang would exceed Python's recursion limit."""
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


def order_sensitive(matrices: Matrices) -> set[Peers]:
    """The peers for which it matters who arrives first."""
    if matrices.problem.has_unknown_rules:
        return set(matrices.problem.peers)
    # A shared supply is handed out in the order in which pods arrive.
    found = {peers for peers in matrices.problem.peers if peers.coupling.shared_supply}
    for peers, helpers in matrices.helpers.items():
        coupling = peers.coupling
        if coupling.has_hard_spread or peers.meets_own_needs:
            found.update([peers], helpers if coupling.needs or coupling.has_hard_spread else matrices.problem.peers)
    return found


class Packing:
    def __init__(self, matrices: Matrices, leaves: list[tuple[Goal, Mask]], budget: StepBudget) -> None:
        self._matrices, self._budget = matrices, budget
        self._cluster, self._rules = matrices.problem.cluster, matrices.problem.rules
        pod_sets = [
            (at, *pod_set) for at, (leaf, _) in enumerate(leaves) for pod_set in matrices.problem.members(leaf).items()
        ]
        self._cost = 2 + (len(pod_sets) + 10) * len(matrices.nodes) * 5 // costs.ENTRIES_PER_STEP
        budget.spend(
            self._cost + len(pod_sets) // costs.POD_SETS_PER_STEP + len(pod_sets) ** 2 // costs.ENTRIES_PER_STEP
        )
        self._leaf = np.array([at for at, _, _ in pod_sets])
        self._peers = [peers for _, peers, _ in pod_sets]
        self._pods = [pods for _, _, pods in pod_sets]
        self._number = np.array([peers.number for peers in self._peers])
        self._requests = matrices.requests[self._number]
        self._amounts = self._requests.astype(np.float64)
        self._bulk = self._amounts @ matrices.scale[: len(matrices.resources)]
        scopes = np.array([scope for _, scope in leaves])
        # The distinct scopes and their union. `_inside` says which pod sets lie wholly within each.
        self._scopes = np.array([*{s.tobytes(): s for s in (*scopes, scopes.any(axis=0))}.values()], np.float32)
        budget.spend(len(leaves) * self._scopes.size // costs.PRODUCT_ENTRIES_PER_STEP)
        self._inside = ((1 - self._scopes) @ scopes.T == 0)[:, self._leaf]
        self._room = matrices.room[self._number] * scopes[self._leaf]

        ordered, helping = order_sensitive(matrices), {helper for some in matrices.helpers.values() for helper in some}
        self._ordered = np.array([peers in ordered for peers in self._peers])
        self._helping = np.array([peers in helping for peers in self._peers])
        self._plain = np.array([matrices.problem.plain(peers) for peers in self._peers])

        self._free = matrices.free.copy()
        self._left = np.array([len(pods) for pods in self._pods])
        self._missing = np.array([leaf.missing for leaf, _ in leaves])
        self._moves: list[tuple[int, int]] = []  # a pod set and a node
        self._deferred: list[Placement] = []
        self._placed: list[Placement] = []
        self._seen: set[tuple[tuple[int, int], ...]] = set()

    def start(self) -> Subsearch:
        return self._search(self._room)

    def _search(self, room: Ints) -> Subsearch:
        """Searches on from the present state. `room` is by pod set and node, and is changed in place."""
        self._budget.spend(self._cost)
        if self._missing.max() <= 0 and self._deferred_pass():
            yield self._finish()
        needed = self._missing[self._leaf] > 0
        room[~(needed | self._helping)] = 0
        np.minimum(room, self._left[:, None], out=room)
        while (forced := self._forced(room)) is not None and (active := room.sum(axis=1) > 0).any():
            pod_set = self._most_constrained(room, forced, active, needed)
            # If the order of arrival matters for this set, any other such set may have to go first.
            others = (active & self._ordered).nonzero()[0].tolist() if self._ordered[pod_set] else []
            pod_sets = [pod_set, *(other for other in others if other != pod_set)]
            fingerprints = self._fingerprints(room, active)
            for each in pod_sets:
                yield from self._try_nodes(each, room, fingerprints, active)
            room[pod_sets] = 0
            self._budget.spend(self._cost)

    def _forced(self, room: Ints) -> Ints | None:
        """How many pods each set must still place, or None if there is too little room for that in total."""
        able = np.minimum(room.sum(axis=1), self._left)
        spare = np.bincount(self._leaf, able).astype(np.int64) - self._missing
        if spare.min() < 0:
            return None
        forced: Ints = np.maximum(able - spare[self._leaf], 0)
        usable = np.minimum(self._free, room.T @ self._amounts)
        return None if ((self._inside * forced) @ self._amounts > self._scopes @ usable * ROUNDING).any() else forced

    def _most_constrained(self, room: Ints, forced: Ints, active: Mask, needed: Mask) -> int:
        waits = np.array([self._waits_for_helper(peers, active) for peers in self._peers])
        choices = room.sum(axis=1) / np.maximum(forced, 1)
        return int(np.lexsort((-self._bulk, choices, forced == 0, waits, ~needed, ~active))[0])

    def _waits_for_helper(self, peers: Peers, active: Mask) -> bool:
        """Whether a pod that could help these is still to be placed."""
        helpers = self._matrices.helpers.get(peers)
        return helpers is not None and any(self._peers[pod_set] in helpers for pod_set in active.nonzero()[0])

    def _fingerprints(self, room: Ints, active: Mask) -> Ints:
        """A column for each node. Nodes with equal columns are interchangeable from here on."""
        matrices = self._matrices
        coupled = dict.fromkeys(self._peers[pod_set] for pod_set in (active & ~self._plain).nonzero()[0])
        self._budget.spend(len(coupled) * costs.filter_steps(matrices.nodes) // costs.TRAITS_PER_FILTERING)
        rows = [room, self._free.T, *(trait for peers in coupled for trait in matrices.traits(peers))]
        for placement in self._deferred:
            rows.append(matrices.nodes.positions == matrices.nodes.layout.position[placement.node])
            rows += matrices.traits(matrices.problem.peers_of[placement.pod.uid])
        return np.vstack(rows)

    def _try_nodes(self, pod_set: int, room: Ints, fingerprints: Ints, active: Mask) -> Subsearch:
        """Tries the set's next pod on one node of each kind, the fullest first."""
        matrices, peers = self._matrices, self._peers[pod_set]
        untried = passes = room[pod_set] > 0
        if peers in matrices.helpers:
            self._budget.spend(costs.filter_steps(matrices.nodes))
            passes = self._rules.feasible(peers.pod, matrices.nodes)
            if not (self._may_defer(peers) and self._waits_for_helper(peers, active)):
                untried = untried & passes
        leftover = self._free @ matrices.scale[: len(matrices.resources)] + ~passes * len(matrices.resources)
        while untried.any():
            node = int(np.where(untried, leftover, np.inf).argmin())
            equivalent = (fingerprints == fingerprints[:, node, None]).all(axis=0) & (passes == passes[node])
            untried = untried & ~equivalent
            yield from self._place(pod_set, node, room, deferred=not passes[node])
            if not self._ordered[pod_set]:
                room[pod_set, equivalent] = 0
                leaf = self._leaf[pod_set]
                from_other_sets = self._left[self._leaf == leaf].sum() - self._left[pod_set]
                if room[pod_set].sum() + from_other_sets < self._missing[leaf]:
                    return

    def _may_defer(self, peers: Peers) -> bool:
        """Whether the pod may go to a node that refuses it now, to be checked once the others are placed."""
        return not (self._matrices.problem.has_unknown_rules or peers.coupling.has_hard_spread or peers.meets_own_needs)

    def _place(self, pod_set: int, node: int, room: Ints, *, deferred: bool) -> Subsearch:
        self._moves.append((pod_set, node))
        if self._is_new():
            pod = self._pods[pod_set][-self._left[pod_set]]
            placement = self._rules.allocate(pod, self._matrices.nodes.name(node), self._cluster)
            checkpoint, waiting = self._cluster.checkpoint(), len(self._deferred)
            self._count(pod_set, node, 1)
            self._placed.append(placement)
            self._deferred += [placement] * deferred
            room = room.copy()
            room[pod_set, node] -= 1
            room[:, node] = np.minimum(room[:, node], copies_in(self._free[node], self._requests))
            if not self._plain[pod_set]:
                self._cluster.place(placement)
                self._filter(room)
            yield self._search(room)
            self._cluster.rollback(checkpoint)
            del self._deferred[waiting:]
            self._placed.pop()
            self._count(pod_set, node, -1)
        self._moves.pop()

    def _is_new(self) -> bool:
        """Records the moves so far. False if the same moves were made before in another order."""
        if not self._ordered.any():
            return True
        self._budget.spend(len(self._moves) // costs.MOVES_PER_STEP)
        known = len(self._seen)
        self._seen.add(tuple(sorted(self._moves)))
        return len(self._seen) > known

    def _count(self, pod_set: int, node: int, change: int) -> None:
        self._free[node] -= change * self._requests[pod_set]
        self._left[pod_set] -= change
        self._missing[self._leaf[pod_set]] -= change

    def _filter(self, room: Ints) -> None:
        """Takes the nodes that the filters now refuse out of `room`."""
        matrices = self._matrices
        waiting = ~self._plain & (self._left > 0) & room.any(axis=1)
        for peers in dict.fromkeys(self._peers[pod_set] for pod_set in waiting.nonzero()[0]):
            self._budget.spend(costs.filter_steps(matrices.nodes))
            ignoring = Cure.PLACEMENT if peers in matrices.helpers else Cure.NONE
            room[self._number == peers.number] *= self._rules.feasible(peers.pod, matrices.nodes, ignoring)

    def _deferred_pass(self) -> bool:
        """Whether each pod whose check was deferred passes the filters, with all the others in place."""
        for pod, node, _ in self._deferred:
            self._budget.spend(2)
            with self._cluster.trial():
                self._cluster.lift(pod.uid)
                if not self._rules.feasible(pod, self._matrices.nodes.only(node))[0]:
                    return False
        return True

    def _finish(self) -> list[Placement]:
        """Puts the plain pods into the cluster too. Until now they were only counted."""
        for (pod_set, _), placement in zip(self._moves, self._placed, strict=True):
            if self._plain[pod_set]:
                self._cluster.place(placement)
        return self._placed
