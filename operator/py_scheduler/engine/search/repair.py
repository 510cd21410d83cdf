"""A local search for large, tight goals. It finds placements and proves nothing.

Each round assigns groups to domains by their total demand, from the widest level down, and then pods to nodes. Where a
domain or a node stays overfull, one of the groups that contain it must move to another domain. The next round starts
with everything else where it was.
"""

import itertools
from collections import defaultdict

import numpy as np

from py_scheduler.engine.nodes.arrays import Floats, Ints, Mask
from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.search import costs
from py_scheduler.engine.search.balance import NOWHERE, Balance, Conflict
from py_scheduler.engine.search.matrices import Matrices
from py_scheduler.engine.search.problem import Peers, StepBudget
from py_scheduler.engine.search.selection import ConfinedGroup, PodSet, Selection

ROUNDS = 40  # before the search starts again with a new selection
# The tries without improvement after which a balance of groups ends: against capacities, and against target loads.
CAPACITY_PATIENCE = 15
TARGET_PATIENCE = 6
# A domain's target load is the average load plus SLACK_SHARE of the average slack, and at least LEAST_TARGET_LOAD.
SLACK_SHARE = 0.2
LEAST_TARGET_LOAD = 0.9
CORNERED_ODDS = 0.5  # that its parent moves at once, if a group has no other domain
MOVES_PER_PARENT_MOVE = 6  # each time that a group has been forced to move this often, its parent must move too


class Repair:
    def __init__(self, matrices: Matrices, budget: StepBudget, seed: int) -> None:
        self._matrices, self._budget = matrices, budget
        self._cluster, self._rules = matrices.problem.cluster, matrices.problem.rules
        self._random = np.random.default_rng(seed)
        self._seed = seed
        self._round = 0
        self._filters_refused = False  # the filters have refused a placement that was in balance
        self._node: dict[str, int] = {}  # where each pod was in the last round

    def run(self, *, require_preferred: bool) -> list[Placement]:
        """Runs until it has a placement, which stays in the cluster, or until the budget raises `OutOfSteps`."""
        choice = any(
            len(goal.pods or goal.open_children) > goal.missing > 0 for goal in self._matrices.problem.goal.walk()
        )
        for restart in itertools.count():
            noise = min(1.0, 0.2 * restart + 0.05 * self._seed)
            selection = Selection(
                self._matrices, self._random, self._budget, noise=noise, require_preferred=require_preferred
            )
            levels: defaultdict[tuple[str, ...], list[ConfinedGroup]] = defaultdict(list)
            for group in sorted(selection.groups, key=lambda group: len(group.keys)):
                levels[group.keys].append(group)
            self._node.clear()
            for self._round in range(min(ROUNDS, 2 + len(selection.groups)) if choice else ROUNDS):
                checkpoint = self._cluster.checkpoint()
                if all(map(self._assign_domains, levels.values())) and (placed := self._assign_nodes(selection)):
                    return placed
                self._cluster.rollback(checkpoint)
        raise AssertionError

    def _assign_domains(self, groups: list[ConfinedGroup]) -> bool:
        """Gives each group of one topology level a domain. Returns whether no domain is overfull."""
        matrices = self._matrices
        if all(group.can_stay for group in groups):
            return True
        rows = len(groups) * (4 + len(matrices.nodes) // costs.NODES_PER_ROW_PART) // costs.ROW_PARTS_PER_STEP
        self._budget.spend(2 + rows + matrices.capacity.size // costs.ENTRIES_PER_STEP)
        ids = matrices.bounds.ids(groups[0].keys)
        capacity = np.array([matrices.bounds.total(column, groups[0].keys) for column in matrices.capacity.T]).T
        capacity = capacity.reshape(max(2, ids.max() + 1), len(matrices.scale))
        allowed = np.zeros((len(groups), len(capacity)), np.bool_)
        cornered = []  # the parents of groups that must move, and have nowhere to go
        for row, group in zip(allowed, groups, strict=True):
            assert group.parent
            row[ids[group.fitting & group.parent.scope]] = True
            if group.must_move and row.sum() > 1:
                row[group.domain] = False
            elif group.must_move:
                cornered.append(group.parent)
        if parents := [group.parent for group, row in zip(groups, allowed, strict=True) if not row.any()]:
            self._force_move(parents)
            return False
        if cornered := [parent for parent in cornered if parent.parent and self._random.random() < CORNERED_ODDS]:
            self._force_move(cornered)
            return False
        demand = np.array([group.demand for group in groups])
        start = np.array([group.domain for group in groups])
        kinds = np.arange(len(groups))
        if len(groups) > 1:
            balance = self._balance(kinds, demand, allowed, self._target_loads(groups, allowed, capacity), [])
            balance.fill(start, tightly=False)
            balance.settle(TARGET_PATIENCE)
            start = balance.at
        balance = self._balance(kinds, demand, allowed, capacity, [])
        balance.fill(start, tightly=self._round == 0)
        violated = balance.settle(CAPACITY_PATIENCE)
        for group, domain in zip(groups, balance.at.tolist(), strict=True):
            group.domain, group.scope, group.must_move = domain, ids == domain, False
            group.overfull = domain in violated
        for domain in violated:
            inside = [group for group in groups if group.domain == domain]
            # Groups with none above them can only shake up each other.
            self._force_move([group.parent if group.parent and group.parent.parent else group for group in inside])
        return not len(violated)

    def _target_loads(self, groups: list[ConfinedGroup], allowed: Mask, capacity: Floats) -> Floats:
        """A load for each domain, such that all keep about the same share free.

        A domain that is full in total often can't be packed node by node. A higher load that has worked so far is kept.
        """
        used = sum(group.demand for group in groups) / np.maximum(allowed.any(axis=0) @ capacity, 1)
        target: Floats = capacity * np.clip(used + SLACK_SHARE * (1 - used), LEAST_TARGET_LOAD, 1)
        load = np.zeros_like(capacity)
        for group in groups:
            if group.domain != NOWHERE:
                load[group.domain] += group.demand
        load[[group.domain for group in groups if group.must_move]] = 0
        return np.maximum(target, load)

    def _assign_nodes(self, selection: Selection) -> list[Placement] | None:
        """Places the pods within their groups' domains, or returns None if this round has failed."""
        matrices = self._matrices
        helping = {helper for helpers in matrices.helpers.values() for helper in helpers}
        one_by_one = [
            pod_set for pod_set in selection.pod_sets if pod_set.peers in helping or self._needs_filters(pod_set.peers)
        ]
        placed = self._place_one_by_one(one_by_one)
        pod_sets = [pod_set for pod_set in selection.pod_sets if pod_set not in one_by_one]
        if placed is None or not pod_sets:
            return placed
        rows = len(pod_sets) * (3 + len(matrices.nodes) // costs.NODES_PER_ROW_PART) // costs.ROW_PARTS_PER_STEP
        self._budget.spend(2 + rows + len(matrices.problem.peers_of) // costs.BALANCED_PODS_PER_STEP)
        room = matrices.room
        if placed:
            self._budget.spend(len(room) * costs.filter_steps(matrices.nodes))
            room = np.array([matrices.problem.room(peers, matrices.nodes) for peers in matrices.problem.peers])
        numbers = np.array([pod_set.peers.number for pod_set in pod_sets])
        allowed = (room > 0)[numbers] & np.array([pod_set.group.scope for pod_set in pod_sets])
        if not allowed.any(axis=1).all():
            self._force_move([pod_set.group for pod_set, row in zip(pod_sets, allowed, strict=True) if not row.any()])
            return None
        pods = [pod for pod_set in pod_sets for pod in pod_set.pods]
        kinds = np.repeat(np.arange(len(pod_sets)), [len(pod_set.pods) for pod_set in pod_sets])
        size, free = matrices.requests[numbers].astype(np.float64), matrices.free_now().astype(np.float64)
        balance = self._balance(kinds, size, allowed, free, self._conflicts(pod_sets))
        balance.fill(np.array([self._node.get(pod.uid, NOWHERE) for pod in pods]), tightly=True)
        violated = balance.settle(4 + int(allowed.sum(axis=1).max()))
        self._node = {pod.uid: node for pod, node in zip(pods, balance.at.tolist(), strict=True)}
        if len(violated):
            candidates: defaultdict[tuple[tuple[str, ...], int], list[ConfinedGroup]] = defaultdict(list)
            for kind in kinds[np.isin(balance.at, violated)]:
                candidates[pod_sets[kind].group.keys, pod_sets[kind].group.domain].append(pod_sets[kind].group)
            for neighbours in candidates.values():
                self._force_move(neighbours)
            return None
        for pod in pods:
            self._budget.spend_again((pod.uid, "check"), 1)
            node = matrices.nodes.name(self._node[pod.uid])
            if not self._rules.feasible(pod, matrices.nodes.only(node))[0]:
                self._node.clear()
                self._filters_refused = True
                return None
            placed.append(self._rules.place(pod, node, self._cluster))
        return placed

    def _needs_filters(self, peers: Peers) -> bool:
        """Whether the peers must be placed one by one, because they have a rule that a balance doesn't model."""
        coupling = peers.coupling
        may_refuse = self._matrices.problem.has_unknown_rules or coupling.shared_supply or bool(coupling.exclusive)
        return bool(coupling.needs) or peers in self._matrices.helpers or (may_refuse and self._filters_refused)

    def _place_one_by_one(self, pod_sets: list[PodSet]) -> list[Placement] | None:
        """Places each pod through the filters: roughly the largest first, on the node that it fills best."""
        matrices, placed = self._matrices, []
        noise = 0.3 * bool(self._round or self._seed)
        bulk = np.array([matrices.size[pod_set.peers.number] @ matrices.scale for pod_set in pod_sets])
        order = np.argsort(-bulk * np.exp(noise * self._random.standard_normal(len(pod_sets))), kind="stable")
        waiting = [(pod_sets[at], pod) for at in order for pod in pod_sets[at].pods]
        while waiting:
            stuck = []
            for pod_set, pod in waiting:
                self._budget.spend(3 * costs.filter_steps(matrices.nodes))
                feasible = (self._rules.feasible(pod, matrices.nodes) & pod_set.group.scope).nonzero()[0]
                if not len(feasible):
                    stuck.append((pod_set, pod))
                    continue
                leftover = matrices.free_now()[feasible] @ matrices.scale[: len(matrices.resources)]
                leftover *= np.exp(noise * self._random.standard_normal(len(feasible)))
                node = matrices.nodes.name(int(feasible[leftover.argmin()]))
                placed.append(self._rules.place(pod, node, self._cluster))
            if len(stuck) == len(waiting):
                self._force_move([pod_set.group for pod_set, _ in stuck])
                self._force_move([pod_set.group for pod_set in pod_sets])
                return None
            waiting = stuck
        return placed

    def _conflicts(self, pod_sets: list[PodSet]) -> list[Conflict]:
        """Which sets of pods avoid each other, or hold the same exclusive thing."""
        matrices = self._matrices
        coupled = [
            (at, pod_set.peers) for at, pod_set in enumerate(pod_sets) if not matrices.problem.plain(pod_set.peers)
        ]
        self._budget.spend(
            len(coupled) ** 2 // costs.CONFLICT_CHECKS_PER_STEP
            + bool(coupled) * len(pod_sets) ** 2 // costs.ENTRIES_PER_STEP
        )
        between: defaultdict[str | None, Floats] = defaultdict(lambda: np.zeros((len(pod_sets), len(pod_sets))))
        for at, peers in coupled:
            for term in peers.coupling.avoids:
                between[term.topology_key][at, [to for to, other in coupled if term.pods in other.seen_by]] = 1
            if held := set(peers.coupling.exclusive):
                between[None][at, [to for to, other in coupled if not held.isdisjoint(other.coupling.exclusive)]] = 1
        return [
            Conflict(
                matrices.bounds.ids((key,)) if key else np.arange(len(matrices.nodes)) + 1, np.maximum(pairs, pairs.T)
            )
            for key, pairs in between.items()
        ]

    def _balance(
        self, kinds: Ints, size: Floats, allowed: Mask, capacity: Floats, conflicts: list[Conflict]
    ) -> Balance:
        return Balance(
            kinds=kinds,
            size=size,
            allowed=allowed,
            capacity=capacity,
            conflicts=conflicts,
            random=self._random,
            budget=self._budget,
        )

    def _force_move(self, candidates: list[ConfinedGroup] | list[ConfinedGroup | None]) -> None:
        """Picks one of the groups at random, which must leave its domain in the next round."""
        group = candidates[self._random.integers(len(candidates))]
        while group and group.parent:
            group.must_move = True
            group.forced_moves += 1
            if group.forced_moves % MOVES_PER_PARENT_MOVE:
                return
            group = group.parent
