"""Makes one root's plan: every needed minimum first, then further children, then further pods."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from py_scheduler.engine import work
from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.search import costs
from py_scheduler.engine.search.goal import Goal
from py_scheduler.engine.search.greedy import Greedy
from py_scheduler.engine.search.problem import OutOfSteps, Problem, StepBudget
from py_scheduler.engine.search.ranks import in_rank_order
from py_scheduler.engine.search.solver import NoFit, solve

Stage = list[Placement]

# Surplus is placed in rounds, one domain at a time. These limit all rounds of a plan, and the greedy pass of each.
SURPLUS_STEPS = 4000
ROUND_STEPS = 256
ROUND_STEPS_PER_POD = 8


class Planner:
    """Run it within a trial of the cluster. It changes the goal as it places pods."""

    def __init__(self, goal: Goal, rules: Rules, scope: Nodes, budget: StepBudget) -> None:
        self._goal = goal
        self._rules = rules
        self._scope = scope
        self._budget = budget
        self.gave_up = False
        # Each stage newly satisfies a group, and is of use only whole and after the stages before it.
        self.stages: list[Stage] = []
        self.surplus: Stage = []

    def plan(self, attempt: int, minimum: Stage | None = None) -> bool:
        """Returns whether the goal is satisfied. `minimum` is a placement of it that is already in the cluster."""
        if minimum:
            self._record(self._goal, [], minimum)
            self.stages.append(minimum)
        if self._goal.missing and not self._satisfy(
            Problem(self._goal, self._rules, self._scope), self._goal, [], attempt
        ):
            return False
        for composite, ancestors in self._satisfied(self._goal, []):
            failed = set()
            for child in composite.open_children:
                path = [*ancestors, composite]
                problem = Problem(child.under(path), self._rules, self._scope)
                key = problem.equivalence_key()
                if key not in failed and not self._satisfy(problem, child, path, attempt):
                    failed.add(key)
        # Surplus that is left over when these steps run out comes in the root's next plan.
        rounds = StepBudget(SURPLUS_STEPS)
        for leaf, ancestors in self._satisfied(self._goal, []):
            with suppress(OutOfSteps):
                while leaf.pods and self._extend(leaf, ancestors):
                    rounds.spend(
                        (10 + len(leaf.pods) // costs.SURPLUS_PODS_PER_FILTERING) * costs.filter_steps(self._scope)
                    )
        return True

    def _satisfied(self, goal: Goal, ancestors: list[Goal]) -> Iterator[tuple[Goal, list[Goal]]]:
        """The satisfied groups, top-down. It is lazy, so a child that the caller has just satisfied is visited too."""
        if not goal.missing:
            yield goal, ancestors
            for child in goal.children:
                yield from self._satisfied(child, [*ancestors, goal])

    def _satisfy(self, problem: Problem, goal: Goal, ancestors: list[Goal], attempt: int) -> bool:
        found = solve(problem, self._budget, attempt)
        if isinstance(found, NoFit):
            self.gave_up |= found is NoFit.GAVE_UP
            return False
        self.stages.append(self._keep(problem, goal, ancestors, found))
        return True

    def _extend(self, leaf: Goal, ancestors: list[Goal]) -> bool:
        """Places as many more pods as fit in the best domain that takes one."""
        problem = Problem(replace(leaf, need=leaf.have + 1).under(ancestors), self._rules, self._scope)
        greedy = _AsManyAsFit(problem, StepBudget(ROUND_STEPS + ROUND_STEPS_PER_POD * len(leaf.pods)))
        with suppress(OutOfSteps):
            greedy.satisfy(problem.goal, self._scope)
        self.surplus += self._keep(problem, leaf, ancestors, greedy.placed)
        return bool(greedy.placed)

    def _keep(self, problem: Problem, goal: Goal, ancestors: list[Goal], placed: Stage) -> Stage:
        """Puts the placements in rank order, in the cluster too, and records their pods as members of the goal."""
        reordered = in_rank_order(problem, placed)
        cluster = problem.cluster
        moved = [(old, new) for old, new in zip(placed, reordered, strict=True) if old.pod is not new.pod]
        for old, _ in moved:
            cluster.lift(old.pod.uid)
        for _, new in moved:
            cluster.place(new)
        self._record(goal, ancestors, reordered)
        return reordered

    def _record(self, goal: Goal, ancestors: list[Goal], placed: Stage) -> None:
        nodes = self._scope.cluster.nodes
        used = goal.record({placement.pod.uid: nodes[placement.node] for placement in work.each(placed, 1)})
        for ancestor in ancestors:
            ancestor.occupy(used)


class _AsManyAsFit(Greedy):
    """Places all the pods of a leaf that fit, and succeeds if any does."""

    def fill_leaf(self, goal: Goal, scope: Nodes) -> bool:
        return self.place_pods(goal, scope, len(goal.pods))[0] > 0
