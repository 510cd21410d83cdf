"""Finds room for vacancies: for those of a root's later stages in its own plan, and for those of a home."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from py_scheduler.engine import limits, work
from py_scheduler.engine.groups.tree import Tree
from py_scheduler.engine.nodes.arrays import PLENTY
from py_scheduler.engine.nodes.cluster import Cluster, Placement
from py_scheduler.engine.nodes.plugin import Cure
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.roots import Root
from py_scheduler.engine.search.goal import Goal
from py_scheduler.engine.search.problem import Problem, StepBudget
from py_scheduler.engine.search.replay import pass_at_once, satisfies
from py_scheduler.engine.search.solver import DEFAULT_STEPS, NoFit, solve
from py_scheduler.engine.vacancies import coming
from py_scheduler.engine.vacancies.goals import with_vacancies
from py_scheduler.engine.vacancies.home import whole_of
from py_scheduler.engine.vacancies.vacancy import MOST_VACANCIES, Vacancy
from py_scheduler.engine.world import World
from py_scheduler.model.pods import Pod, State
from py_scheduler.model.shapes import Shape

# Takes a pod, and the levels of the goal from the top down to its leaf.
Choice = Callable[[Pod, list[Goal]], str | None]


def later_members(root: Root, world: World, rules: Rules, nodes: Nodes, hold_seconds: float) -> list[Vacancy]:
    """The members that a root's first pods must leave room for."""
    tree, subtree = root.tree, root.subtree
    if root.home is None or tree is None or subtree is None or subtree.bound_pods:
        return []
    whole = whole_of(subtree)
    if whole is None or (whole.group.min_resources and not hold_seconds):
        return []
    parts = coming.parts_of(root.home, whole, root.pods[0], world.cluster.objects.find, world.forest.scheduler_names)
    return believable(list(coming.beyond(subtree, parts, tree))[:MOST_VACANCIES], rules, nodes)


def with_later_members(goal: Goal, later: Sequence[Vacancy], root: Root) -> Goal:
    if not later or root.tree is None or root.subtree is None:
        return goal
    for part in goal.walk():
        if part.ref == root.ref:  # a pod that queues alone now stands for its leaf
            part.ref = root.subtree.group.ref
    return with_vacancies(goal, later, root.tree)


def believable(vacancies: Sequence[Vacancy], rules: Rules, nodes: Nodes) -> list[Vacancy]:
    """Leaves out those of the members to come that we may have got wrong, so that their pods get to show what they are.

    That is one which no node could ever take: admission may change it, or an autoscaler add a node for it. And it is
    one of which only the requests are known, if it would need tolerations.
    """
    by_shape: defaultdict[Shape, list[Vacancy]] = defaultdict(list)
    for vacancy in work.each(vacancies, 0.2):
        by_shape[vacancy.pod.shape].append(vacancy)
    doubted = set()
    for shape, alike in by_shape.items():
        first = alike[0]
        if limits.excess("", [first.pod]) or (shape.resource_claims and not shape.devices):
            doubted.add(shape)
        elif not first.lost:
            places = np.full(len(nodes), PLENTY)
            for name, amount in shape.requests.items():
                work.spend(nodes.pass_ticks)
                places = np.minimum(places, nodes.allocatable(name) // amount) if rules.checks(name) else places
            allowed = places[~rules.statically_refused(first.pod, nodes)].sum()
            if (allowed < len(alike) <= places.sum()) if first.guessed else not allowed:
                doubted.add(shape)
    return [vacancy for vacancy in vacancies if vacancy.pod.shape not in doubted]


class Review:
    """Each vacancy keeps its node if it can. The rest go where they fit; all move if only that makes them all fit."""

    def __init__(self, vacancies: Sequence[Vacancy], tree: Tree, rules: Rules, cluster: Cluster) -> None:
        self._nodes = Nodes(cluster)
        self._vacancies = believable(vacancies, rules, self._nodes)
        self._tree = tree
        self._rules = rules
        self._cluster = cluster
        self._kept = {vacancy.pod.uid: vacancy.node for vacancy in vacancies}
        # A lost member of which we know only the requests might be refused anywhere else.
        self._movable = not any(vacancy.lost and vacancy.guessed for vacancy in vacancies)

    def places(self) -> tuple[list[Placement], bool]:
        """The placements, and whether no more are needed. The cluster is left as it was."""
        if not self._vacancies:
            return [], True
        cluster, goal = self._cluster, with_vacancies(None, self._vacancies, self._tree)
        with cluster.trial():
            self._lift_those_that_leave()
            if staying := self._all_stay(goal):
                return staying, True
            start = cluster.checkpoint()
            kept = list(self._one_by_one(goal, [], self._its_own_node))
            if len(kept) == len(self._vacancies) or not self._movable:
                return kept, len(kept) == len(self._vacancies)
            goal.record({pod.uid: cluster.nodes[node] for pod, node, _ in kept})
            if rest := self._solve(goal):
                return kept + rest, True
            if kept:
                cluster.rollback(start)
                if whole := self._solve(with_vacancies(None, self._vacancies, self._tree)):
                    return whole, True
                for placement in kept:
                    cluster.place(placement)
            return kept + list(self._one_by_one(goal, [], self._best_node)), False

    def _all_stay(self, goal: Goal) -> list[Placement] | None:
        """The usual case, which must be quick: a gang that loses members one by one is reviewed after each."""
        nodes = {uid: node for uid, node in self._kept.items() if node}
        if not self._movable or any(vacancy.pod.uid not in nodes for vacancy in self._vacancies):
            return None
        placements = [Placement(vacancy.pod, nodes[vacancy.pod.uid]) for vacancy in work.each(self._vacancies, 1)]
        sound = pass_at_once(placements, self._rules, self._nodes) and satisfies(goal, nodes, self._cluster)
        return placements if sound else None

    def _lift_those_that_leave(self) -> None:
        cluster = self._cluster
        leaving = {vacancy.lost for vacancy in self._vacancies if vacancy.lost in cluster.placements}
        for node in work.each(sorted(set(filter(None, self._kept.values()))), 10):
            leaving.update(uid for uid, each in cluster.on_node(node).items() if each.pod.state is State.TERMINATING)
        for uid in sorted(filter(None, leaving)):
            cluster.lift(uid)

    def _solve(self, goal: Goal) -> list[Placement] | None:
        found = solve(Problem(goal, self._rules, self._nodes), StepBudget(DEFAULT_STEPS))
        return None if isinstance(found, NoFit) else found

    def _one_by_one(self, goal: Goal, above: list[Goal], choose: Choice) -> Iterator[Placement]:
        path = [*above, goal]
        refused: set[Shape] = set()
        for pod in goal.pods:
            if pod.shape not in refused and (node := choose(pod, path)):
                for level in path:
                    level.occupy([self._cluster.nodes[node]])
                yield self._rules.place(pod, node, self._cluster)
            elif choose == self._best_node:
                refused.add(pod.shape)
        for child in goal.children:
            yield from self._one_by_one(child, path, choose)

    def _its_own_node(self, pod: Pod, path: list[Goal]) -> str | None:
        node = self._cluster.nodes.get(self._kept[pod.uid] or "")
        if node is None or (not self._movable and (node.silent or node.unschedulable)):
            return None
        for level in path:
            if level.topology and (
                level.topology not in node.labels or level.pinned not in (None, node.labels[level.topology])
            ):
                return None
        return node.name if self._rules.feasible(pod, self._nodes.only(node.name), Cure.PLACEMENT)[0] else None

    def _best_node(self, pod: Pod, path: list[Goal]) -> str | None:
        """None also while a required domain is still open: one pod is too little to choose it by."""
        scope = self._nodes
        for level in path:
            if level.topology:
                if level.pinned is None:
                    return None
                scope = scope.where(scope.has_label(level.topology, level.pinned))
        return self._rules.best(pod, scope)
