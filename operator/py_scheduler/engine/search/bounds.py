"""Upper bounds on what fits in each domain, from adding up the room on its nodes.

A bound can rule a domain out, and says how tight it is. Only a placement proves that a goal fits.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import Floats, Ints
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.search import costs
from py_scheduler.engine.search.goal import Goal
from py_scheduler.engine.search.problem import Peers, Problem, StepBudget
from py_scheduler.model.pods import Pod

# Sums are taken in floating point. This keeps a rounding error from ruling out an exact fit.
ROUNDING = 1 + 1e-9


class CapacityBounds:
    """The room in one scope, as it is now. Make a new one after placing anything."""

    def __init__(self, problem: Problem, scope: Nodes) -> None:
        self._problem = problem
        self.scope = scope
        self._cached = _CachedFree(scope)
        self._room: dict[Peers, Ints] = {}
        self._ids: dict[tuple[str, ...], Ints] = {}
        self._sizes: dict[tuple[str, ...], int] = {}
        self._copies: dict[tuple[int, tuple[str, ...]], Floats] = {}

    def ids(self, keys: tuple[str, ...]) -> Ints:
        """Each node's domain under all the keys at once. With no keys, the whole scope is domain 1."""
        if keys not in self._ids:
            scope = self.scope
            self._ids[keys] = scope.pick(scope.layout.joint(keys)) if keys else np.ones(len(scope), np.int64)
        return self._ids[keys]

    def room(self, peers: Peers) -> Ints:
        if peers not in self._room:
            self._room[peers] = self._problem.room(peers, self._cached)
        return self._room[peers]

    def copies(self, goal: Goal, keys: tuple[str, ...]) -> Floats:
        """By domain id, an upper bound on how many times the goal fits, were its own topology already met.

        A domain below 1 is ruled out. The value is not rounded, so it also says how tight the domain is.
        """
        memo = (self._problem.signature(goal), keys)
        if memo not in self._copies:
            copies = self._by_pods(goal, keys) if goal.leaf else self._by_children(goal, keys)
            copies = np.minimum(copies, self._by_resources(goal, keys))
            copies[0] = 0
            self._copies[memo] = copies
        return self._copies[memo]

    def placeable(self, goal: Goal, keys: tuple[str, ...] = ()) -> Floats:
        """As `copies`, with the goal kept within one domain of its own required topology."""
        if goal.topology is None:
            return self.copies(goal, keys)
        finer = keys if goal.topology in keys else (*keys, goal.topology)
        whole = np.floor(self.copies(goal, finer))
        ids = self.ids(finer)
        if goal.pinned is not None:
            whole[ids[~self.scope.has_label(goal.topology, goal.pinned)]] = 0
        outer = np.zeros(len(whole), np.int64)
        outer[ids] = self.ids(keys)
        return np.bincount(outer, weights=whole, minlength=self._size(keys)).astype(np.float64)

    def rules_out(self, goal: Goal) -> bool:
        return bool(self.placeable(goal)[1] < 1)

    def plugins_rule_out(self, goal: Goal, budget: StepBudget) -> bool:
        """A slower test than `rules_out`. It asks the filters how many of each set of peers fit together."""
        problem = self._problem
        if self._supplies_rule_out(goal, budget):
            return True
        if goal.leaf:
            return sum(self._most(peers, pods, budget) for peers, pods in problem.members(goal).items()) < goal.missing
        members = problem.members(goal)
        if any(self._most(peers, members[peers], budget) < count for peers, count in problem.least(goal).items()):
            return True
        samples = {problem.signature(child): child for child in goal.open_children}
        out = {signature for signature, child in samples.items() if self.plugins_rule_out(child, budget)}
        return sum(problem.signature(child) not in out for child in goal.open_children) < goal.missing

    def _supplies_rule_out(self, goal: Goal, budget: StepBudget) -> bool:
        """Whether the pods that draw on shared supplies are too many.

        Pods with a claim each are not peers, so the bounds for each set of peers miss what they take from each other.
        """
        problem = self._problem
        members = problem.members(goal)
        if len(members) < 2 or not any(peers.coupling.shared_supply for peers in members):
            return False
        budget.spend((4 + len(members) // costs.SUPPLY_BOUNDS_PER_FILTERING) * costs.filter_steps(self.scope))
        keys = (goal.topology,) if goal.topology else ()
        pods, fewest = [pod for some in members.values() for pod in some], fewest_pods(goal)
        possible = self.copies(goal, keys) >= 1
        for plugin in problem.allocators(members):
            if (most := plugin.most_of(pods, self.scope, self._joint_room(goal, members), self.ids(keys))) is not None:
                possible[: len(most)] &= most >= fewest
        if not possible.any():
            return True
        similar: defaultdict[Hashable, dict[Peers, list[Pod]]] = defaultdict(dict)
        for peers, some in members.items():
            similar[_apart_from_supplies(peers)][peers] = some
        sets = [each for each in similar.values() if len(each) > 1 and not problem.has_unknown_rules]
        return len(pods) - sum(self._excess(goal, each, budget) for each in sets) < fewest

    def _excess(self, goal: Goal, similar: dict[Peers, list[Pod]], budget: StepBudget) -> int:
        """How many of these pods, which differ only in the supplies that they use, the other filters must refuse."""
        problem, pod = self._problem, next(iter(similar)).pod
        budget.spend(2 * costs.filter_steps(self.scope) + len(problem.peers_of) // costs.SCANNED_PODS_PER_STEP)
        own = {each.uid for some in similar.values() for each in some}
        others = [each for each in problem.goal.all_pods() if each.uid not in own]
        dynamic = problem.rules.applicable(pod.shape).dynamic
        filters = [plugin for plugin in dynamic if not plugin.coupling(pod.shape).shared_supply]
        room = self._joint_room(goal, similar)
        for plugin in filters:
            room = plugin.room(pod, self.scope, room)
        bounds = [int(room.sum()), *(plugin.most(pod, self.scope, room, others) for plugin in filters)]
        return max(0, len(own) - min(bound for bound in bounds if bound is not None))

    def _joint_room(self, goal: Goal, sets: dict[Peers, list[Pod]]) -> Ints:
        """An upper bound on how many of all these pods each node takes."""
        room: Ints = np.sum([np.minimum(self.room(peers), len(pods)) for peers, pods in sets.items()], axis=0)
        for resource in next(iter(sets)).requests:
            if least := min(peers.requests.get(resource, 0) for peers in sets):
                room = np.minimum(room, np.maximum(self._cached.free(resource), 0) // least)
        if goal.topology and goal.pinned is not None:
            room = room * self.scope.has_label(goal.topology, goal.pinned)
        return room

    def _most(self, peers: Peers, pods: list[Pod], budget: StepBudget) -> int:
        """The filters' upper bound on how many of these pods fit in the scope together."""
        problem = self._problem
        if problem.plain(peers):
            return len(pods)
        budget.spend(
            costs.filter_steps(self.scope)
            + problem.needs_other_pods(peers) * len(problem.peers_of) // costs.SCANNED_PODS_PER_STEP
        )
        own = {pod.uid for pod in pods}
        others = [pod for some in dict.fromkeys(problem.helpers(peers)) for pod in some.pods if pod.uid not in own]
        filters = problem.rules.applicable(peers.pod.shape).dynamic
        bounds = [plugin.most(peers.pod, self.scope, self.room(peers), others) for plugin in filters]
        return min([len(pods), *(bound for bound in bounds if bound is not None)])

    def _by_pods(self, goal: Goal, keys: tuple[str, ...]) -> Floats:
        members = self._problem.members(goal)
        return self._by_parts(
            [(self.total(self.room(peers), keys), len(pods)) for peers, pods in members.items()], goal, keys
        )

    def _by_children(self, goal: Goal, keys: tuple[str, ...]) -> Floats:
        signature = self._problem.signature
        children = goal.open_children
        counts = Counter(map(signature, children))
        samples = {signature(child): child for child in children}
        room = {s: np.floor(self.placeable(child, keys)) for s, child in samples.items()}
        copies = self._by_parts([(room[s], count) for s, count in counts.items()], goal, keys)
        for peers, count in self._problem.least(goal).items():
            copies = np.minimum(copies, self.total(self.room(peers), keys) / count)
        # Among leaves that differ only in size, a larger one uses up at least the room of a smaller one.
        larger: defaultdict[Hashable, int] = defaultdict(lambda: goal.missing - len(children))
        for s, child in sorted(samples.items(), key=lambda item: -item[1].missing):
            if child.leaf and len(members := self._problem.members(child)) == 1:
                kind = (*members, child.topology, child.pinned)
                larger[kind] += counts[s]
                if larger[kind] > 0:
                    copies = np.minimum(copies, room[s] / larger[kind])
        return copies

    def _by_parts(self, parts: list[tuple[Floats, int]], goal: Goal, keys: tuple[str, ...]) -> Floats:
        """The copies of the goal by domain. `parts` has, for each kind of pod or child, its room and its number."""
        missing = goal.missing
        spare = sum(count for _, count in parts) - missing
        once, any_number = np.zeros(self._size(keys)), np.zeros(self._size(keys))
        copies = np.full(self._size(keys), np.inf)
        for room, count in parts:
            once += np.minimum(room, count)
            any_number += room
            if count > spare:
                copies = np.minimum(copies, room / max(1, count - max(0, spare)))
        copies = np.minimum(copies, any_number / missing)
        return np.where(once < missing, once / missing, copies)

    def _by_resources(self, goal: Goal, keys: tuple[str, ...]) -> Floats | float:
        """The copies that the free resources allow. A leaf of identical pods needs no bound beyond their room."""
        members = self._problem.members(goal)
        if goal.leaf and len(members) == 1:
            return np.inf
        demand = self._problem.demand(goal)
        requests = np.array([[peers.requests.get(name, 0) for peers in members] for name in demand], np.float64)
        takers = requests.reshape(len(demand), len(members)) @ np.array([*map(self.room, members)], np.float64)
        copies: Floats | float = np.inf
        for (resource, amount), wanted in zip(demand.items(), takers, strict=True):
            usable = np.maximum(np.minimum(self._cached.free(resource), wanted), 0)
            copies = np.minimum(copies, self.total(usable, keys) * (ROUNDING / amount))
        return copies

    def total(self, values: Ints | Floats, keys: tuple[str, ...]) -> Floats:
        """By domain id, the sum of a value for each node."""
        work.spend(20 + len(values) // 100)
        return np.bincount(self.ids(keys), weights=values, minlength=2).astype(np.float64, copy=False)

    def _size(self, keys: tuple[str, ...]) -> int:
        if keys not in self._sizes:
            self._sizes[keys] = int(self.ids(keys).max(initial=1)) + 1
        return self._sizes[keys]


def _apart_from_supplies(peers: Peers) -> Hashable:
    """Equal for peers that have the same `room` and `most` under every filter that has no shared supply."""
    shape = peers.pod.shape
    nodes = (frozenset(shape.requests.items()), shape.node_rules, shape.node_affinity)
    return peers.pod.namespace, peers.seen_by, nodes, replace(peers.coupling, shared_supply=False)


def fewest_pods(goal: Goal) -> int:
    work.spend(2)
    return goal.missing if goal.leaf else sum(sorted(map(fewest_pods, goal.open_children))[: goal.missing])


class _CachedFree(Nodes):
    """A view that caches what is free. It is valid only until something is placed."""

    __slots__ = ("_known", "_source")

    def __init__(self, nodes: Nodes) -> None:
        super().__init__(nodes.cluster, None if len(nodes) == len(nodes.layout) else nodes.positions)
        self._source = nodes
        self._known: dict[str, Ints] = {}

    @property
    def evicting(self) -> bool:
        return self._source.evicting

    def _free(self, resource: str) -> Ints:
        if resource not in self._known:
            self._known[resource] = self._source.free(resource)
        return self._known[resource]
