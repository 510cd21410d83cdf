"""How far a goal that doesn't fit gets, level by level, and what refuses the next pod."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import PLENTY, Mask
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.search.bounds import CapacityBounds
from py_scheduler.engine.search.goal import Goal
from py_scheduler.engine.search.greedy import Greedy
from py_scheduler.engine.search.problem import Problem, StepBudget
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod

SHOWN_CHILDREN = 3
HELD = "node(s) have room that is held for other work"
MOST_HELD_NODES = 64  # that are told apart from those that are full


@dataclass(frozen=True)
class NodeRefusals:
    """Why no node in a scope takes a pod. Each node is counted under the first filter that refuses it."""

    pod: Pod
    nodes: int
    reasons: dict[str, int]


@dataclass(frozen=True)
class Absence:
    """Too few pods or groups exist."""

    gated: int  # pods that wait for a scheduling gate, and so don't count
    children: int  # groups, with enough pods or not


@dataclass(frozen=True, kw_only=True)
class Shortfall:
    ref: Ref
    leaf: bool
    need: int
    fits: int  # with those that already count
    topology: str | None = None
    domain: str | None = None  # the value of `topology` that comes nearest, or None if no node has the label
    pinned: bool = False
    refused: NodeRefusals | None = None
    children: tuple["Shortfall", ...] = ()  # the first few that fall short
    absent: Absence | None = None

    def walk(self) -> Iterator["Shortfall"]:
        yield self
        for child in self.children:
            yield from child.walk()


def refused(pod: Pod, rules: Rules, scope: Nodes) -> NodeRefusals:
    blamed = earlier = _only_held(pod, rules, scope)
    reasons = {HELD: blamed}
    last = None
    for plugin, refusal in rules.refusals(pod, scope):
        if plugin is not last:
            last, earlier = plugin, blamed
        reasons[refusal.reason] = (refusal.nodes & ~earlier) | reasons.get(refusal.reason, False)
        blamed = blamed | refusal.nodes
    counts = Counter({reason: int(np.count_nonzero(mask)) for reason, mask in reasons.items()})
    return NodeRefusals(pod, len(scope), dict((+counts).most_common()))


def _only_held(pod: Pod, rules: Rules, scope: Nodes) -> Mask:
    """The nodes that would take the pod if no room were held on them."""
    cluster, none = scope.cluster, np.zeros(len(scope), np.bool_)
    if not cluster.held_nodes:
        return none
    work.spend(len(cluster.held_nodes) / 5 + scope.pass_ticks)
    holding = (scope.pick(scope.layout.column(cluster.held_nodes)) > 0) & rules.ever_possible(pod, scope)
    holding[holding.nonzero()[0][MOST_HELD_NODES:]] = False
    with cluster.trial():
        for name in scope.where(holding).names:
            for uid in [uid for uid, each in work.each(cluster.on_node(name).items(), 0.1) if each.held]:
                cluster.lift(uid)
        return holding & rules.feasible(pod, scope) if holding.any() else none


def absent(goal: Goal) -> Shortfall:
    """For a goal that lacks pods or groups, whatever the room."""
    lacking = [child for child in goal.children if not child.reachable]
    return Shortfall(
        ref=goal.ref,
        leaf=goal.leaf,
        need=goal.need,
        fits=goal.have + len(goal.pods) if goal.leaf else len(goal.children) - len(lacking),
        absent=Absence(goal.gated, len(goal.children)),
        children=tuple(map(absent, lacking[:SHOWN_CHILDREN])),
    )


def shortfall(problem: Problem) -> Shortfall:
    """Places what fits in the domains that come nearest, and reports on the rest. The cluster is left as it was."""
    with problem.cluster.trial():
        return _BestEffort(problem, StepBudget(PLENTY)).attempt(problem.goal, problem.scope)


class _BestEffort(Greedy):
    def choose(self, pod: Pod, scope: Nodes) -> str | None:
        feasible = self.problem.rules.feasible(pod, scope)
        return scope.name(int(feasible.argmax())) if feasible.any() else None

    def attempt(self, goal: Goal, scope: Nodes) -> Shortfall:
        scope, domain = self._nearest(goal, scope)
        fits, why, short = goal.counted, None, []
        if goal.leaf:
            count, stuck = self.place_pods(goal, scope, goal.missing)
            fits += count
            if fits < goal.need and (scope or not goal.topology):
                why = refused(stuck[0], self.problem.rules, scope)
        elif scope or not goal.topology:
            failed: set[int] = set()
            for child in self.ordered_children(goal):
                if fits == goal.need or self.problem.signature(child) in failed:
                    continue
                checkpoint = self.problem.cluster.checkpoint()
                report = self.attempt(child, scope)
                if report.fits >= report.need:
                    fits += 1
                else:
                    self.problem.cluster.rollback(checkpoint)
                    failed.add(self.problem.signature(child))
                    short.append(report)
        return Shortfall(
            ref=goal.ref,
            leaf=goal.leaf,
            need=goal.need,
            fits=fits,
            topology=goal.topology,
            domain=domain,
            pinned=goal.pinned is not None,
            refused=why,
            children=tuple(short[:SHOWN_CHILDREN]),
        )

    def _nearest(self, goal: Goal, scope: Nodes) -> tuple[Nodes, str | None]:
        """The tightest domain that the capacity bounds allow, or else the one that they miss by least."""
        scope = self.problem.allowed(goal, scope)
        if goal.topology is None or not scope:
            return scope, None
        bounds = CapacityBounds(self.problem, scope)
        ids = bounds.ids((goal.topology,))
        copies = bounds.copies(goal, (goal.topology,))[ids]
        best = ids[np.where(copies >= 1, copies, np.inf).argmin() if copies.max() >= 1 else copies.argmax()]
        return scope.where(ids == best), scope.layout.domains(goal.topology).values[best]
