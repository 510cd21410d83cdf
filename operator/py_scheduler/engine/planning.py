"""The first half of an attempt: finds a plan for a root that is within its limits. The cluster is left as it was."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from py_scheduler.engine import headroom
from py_scheduler.engine.decisions import Bind
from py_scheduler.engine.nodes.cluster import Cluster, Placement
from py_scheduler.engine.nodes.replica import Drift
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.policy import Held, Policy
from py_scheduler.engine.queue import Queue
from py_scheduler.engine.remedies.remedy import Remedy, kept_for_others
from py_scheduler.engine.retries import RetryState
from py_scheduler.engine.room.backfill import traits_of
from py_scheduler.engine.room.holds import Hold, Holds
from py_scheduler.engine.room.reserved_quota import counted
from py_scheduler.engine.room.vacant_room import later_members, with_later_members
from py_scheduler.engine.roots import Root
from py_scheduler.engine.search.goal import Goal
from py_scheduler.engine.search.planner import Planner
from py_scheduler.engine.search.problem import Problem, StepBudget
from py_scheduler.engine.search.redraft import redraft
from py_scheduler.engine.search.replay import current, replay
from py_scheduler.engine.search.solver import steps_for
from py_scheduler.engine.vacancies.vacancy import Vacancy
from py_scheduler.engine.verdicts.facts import OverHeadroom
from py_scheduler.engine.world import World
from py_scheduler.model.meta import Ref
from py_scheduler.model.settings import Settings

NO_ROOTS: frozenset[Ref] = frozenset()


@dataclass(frozen=True)
class Context:
    """What every attempt reads."""

    settings: Settings
    world: World
    policy: Policy
    queue: Queue
    holds: Holds
    remedies: Sequence[Remedy]


class Planning:
    def __init__(
        self,
        context: Context,
        root: Root,
        cluster: Cluster,
        rules: Rules,
        retries: RetryState,
        held_against: list[Hold],
        now: float,
    ) -> None:
        self._context = context
        self._root = root
        self._retries = retries
        self._held_against = held_against
        self.rules = rules
        self.order = context.policy.order(root)
        self.hold = context.holds.by_root.get(root.ref)
        self.admitted_by = context.holds.admitting(traits_of(root)) if context.holds.by_root else NO_ROOTS
        self.nodes = Nodes(cluster)
        self.open_nodes = self.nodes  # on which room may be made
        self.backing_off = retries.bind.backing_off(now)
        self.tries = tries = retries.search.gave_up
        self.budget = StepBudget(steps_for(tries, len(root.pods)))
        self.gave_up = False
        self.over: OverHeadroom | None = None  # the limit that keeps it waiting
        held, reserved = (kept_for_others(held_against), self._reserved()) if held_against else ((), ())
        most = root.pods[0].shape.requests if root.tree is None and not root.pods[0].shape.devices else None
        self.limits = context.policy.headroom(self.order, held, reserved, most)
        self._own_goal = self._make_goal()
        self.later = self._later_members() if root.home and self._own_goal.reachable else []
        self.goal = with_later_members(self._make_goal(), self.later, root) if self.later else self._own_goal

    def plan(self, draft: tuple[Bind, Drift] | None) -> Bind | None:
        """If there is none, `gave_up`, `over` and `open_nodes` say why."""
        if self.limits and self.goal.missing:
            self.over = headroom.least_excess(self._root.ref, self._least(), self.limits)
        if not self.over and (plan := self._standing_alone((draft and self._redraft(*draft)) or self._search())):
            allowed = headroom.within(plan, self.limits, self.nodes, self._plan_again) if self.limits else plan
            if isinstance(allowed, Bind):
                return allowed
            self.over = allowed
            self._renew_goal()
        if self.limits and (self.over is None or self.over.model):
            self._mind_models()
        return None

    def _least(self) -> Mapping[str, int]:
        """What its minimum takes of each resource, wherever it goes; or its first pod, if it has its minimum."""
        if self._root.tree is None or not self.goal.missing:
            return self._root.pods[0].shape.requests
        return self.problem.demand(self.goal)

    def _reserved(self) -> Held:
        """A root that has evicted, or has lost members, is counted against its limits already. So it goes first."""
        if self._root.mending or (self.hold and not self.hold.reservation):
            return ()
        return [(hold.order, counted(hold)) for hold in self._held_against if hold.reservation]

    def _mind_models(self) -> None:
        """Where a limit leaves too little of a model, what the root lacks is room on the others, if it can use them."""
        found = headroom.open_nodes(self._root, self._least(), self.limits, self.rules, self.nodes)
        if isinstance(found, OverHeadroom):
            self.over = found
        elif found is not self.nodes:
            self.open_nodes, self.over = found, None

    def still_held(self, plan: Bind) -> Hold | None:
        """Surplus is bound as its victims go. What is nominated for the rest of it stays held."""
        hold = self.hold
        if hold is None or hold.reservation or plan.stages:
            return None
        bound = {each.pod.uid for each in plan.surplus}
        pending = {pod.uid for pod in self._root.pods} - bound
        taken = Counter(each.node for each in plan.surplus)
        nodes = list((Counter(each.node for each in hold.placements) - taken).elements())
        waiting = [each for each in hold.placements if each.pod.uid in pending]
        if not (waiting and nodes):
            return None
        # A pod may have taken the node that was meant for another like it.
        left = [
            each if each.node == node else Placement(each.pod, node) for each, node in zip(waiting, nodes, strict=False)
        ]
        return replace(hold, placements=left)

    def _make_goal(self) -> Goal:
        """The roots of a basic group share its domain, which their nominations fix as their binds do."""
        root = self._root
        goal = root.goal(self._retries.bind.pods if self.backing_off else ())
        if root.subtree and self._held_against:
            for subtree, level in zip((*root.subtree.ancestors, root.subtree), goal.walk(), strict=False):
                if level.topology and level.pinned is None and not subtree.group.gang:
                    level.pinned = self._context.holds.domain(self._held_against, subtree.group.ref, level.topology)
        return goal

    def _later_members(self) -> list[Vacancy]:
        if not self._own_goal.missing:
            return []
        seconds = self._context.settings.gang.hold_seconds
        return later_members(self._root, self._context.world, self.rules, self.nodes, seconds)

    def _standing_alone(self, plan: Bind | None) -> Bind | None:
        """No bind may count on a pod that doesn't exist. If one would, the root's own pods are planned alone."""
        if plan is None or not self.later:
            return plan
        real = [each for each in plan.placements if not each.pod.vacant]
        if any(each.pod.shape.affinity or each.pod.shape.spread for each in real):
            with self.nodes.cluster.trial():
                sound = replay(real, self.rules, self.nodes)
            if not sound:
                self.goal, self.later = self._own_goal, []
                return self._search()
        return plan

    def _redraft(self, plan: Bind, drift: Drift) -> Bind | None:
        held = [placement for hold in self._held_against for placement in hold.placements]
        parts = [*plan.stages, plan.surplus]
        found = redraft(parts, self.goal, self.rules, self.nodes, Drift(drift.placements + held, drift.nodes))
        return None if found is None else Bind(plan.root, found[:-1], found[-1], self._root.since)

    def _search(self) -> Bind | None:
        """A fresh plan, or failing that the one that room was held for."""
        root, goal, cluster = self._root, self.goal, self.nodes.cluster
        for scope in self._scopes():
            if plan := self._plan_on(scope):
                return plan
        if self.hold and self.gave_up and (minimum := current(goal, self.hold.placements, cluster)):
            with cluster.trial():
                if placed := replay(minimum, self.rules, self.nodes):
                    planner = Planner(goal, self.rules, self.nodes, self.budget)
                    planner.plan(0, placed)
                    return Bind(root.ref, planner.stages, planner.surplus, root.since)
        return None

    def _plan_again(self, nodes: Nodes) -> Bind | None:
        self._renew_goal()
        return self._plan_on(nodes)

    def _renew_goal(self) -> None:
        """A plan that succeeds turns the goal's pods into members."""
        self.goal = with_later_members(self._make_goal(), self.later, self._root)
        vars(self).pop("problem", None)

    def _plan_on(self, nodes: Nodes) -> Bind | None:
        goal, root = self.goal, self._root
        if goal.ref.kind == "Pod" and goal.missing and not (goal.topology or goal.preferred):  # it needs no search
            node = self.rules.best(pod := goal.pods[0], nodes)
            return Bind(root.ref, [[self.rules.allocate(pod, node, nodes.cluster)]], [], root.since) if node else None
        with nodes.cluster.trial():
            planner = Planner(goal, self.rules, nodes, self.budget)
            planner.plan(self.tries)
        self.gave_up = planner.gave_up
        found = planner.stages or planner.surplus
        return Bind(root.ref, planner.stages, planner.surplus, root.since) if found else None

    def _scopes(self) -> Iterator[Nodes]:
        """The nodes that are held for the root get the first try. Any on which a bind was refused get the last."""
        nodes, refused = self.nodes, self._retries.bind.nodes
        if held := self._held_nodes() - refused:
            yield nodes.where(nodes.layout.column(dict.fromkeys(held, 1)) > 0)
        if others := self._nodes_to_backfill() | self._nodes_held_for_lower():
            yield nodes.where(nodes.layout.column(dict.fromkeys(others | refused, 1)) == 0)
        if refused:
            yield nodes.where(nodes.layout.column(dict.fromkeys(refused, 1)) == 0)
        yield nodes

    def _nodes_held_for_lower(self) -> set[str]:
        """A root takes the room of those that it outranks only if it has no other, since that may strand a gang."""
        return {each.node for hold in self._context.holds.outranked_by(self.order) for each in hold.placements}

    def _nodes_to_backfill(self) -> set[str]:
        """A single pod that is let into reserved room goes there only if it has no other place."""
        holds = map(self._context.holds.by_root.get, self.admitted_by if len(self._root.pods) == 1 else ())
        return {node for hold in holds if hold and self.order > hold.order for node in hold.nodes}

    def _held_nodes(self) -> set[str]:
        """Its place after a move; or those for its own leaves' vacancies; or for all, if its leaves are new."""
        if self.hold and self.hold.moved:
            return set(self.hold.nodes)
        if self._root.home is None or not self._root.mending:
            return set()
        leaves = {part.ref for part in self.goal.walk()}
        held = [vacancy for vacancy in self._root.home.held if vacancy.node]
        return {each.node or "" for each in [each for each in held if each.position.leaf.ref in leaves] or held}

    @cached_property
    def problem(self) -> Problem:
        return Problem(self.goal, self.rules, self.nodes)
