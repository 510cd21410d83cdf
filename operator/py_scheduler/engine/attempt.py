"""One turn for one root. In order: bind it; evict for it; undo its short plan; reserve for it; say why it waits."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

from py_scheduler.engine import verdicts
from py_scheduler.engine.advice import questions
from py_scheduler.engine.decisions import Bind, Cause, Consult, Evict, Reason, Verdict
from py_scheduler.engine.nodes.plugin import Change
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.queue import Lot, Queue
from py_scheduler.engine.rollback import short_plan
from py_scheduler.engine.room.holds import Holds
from py_scheduler.engine.room.preemption import SIGNATURE, Preemption
from py_scheduler.engine.room.reservation import Reservation
from py_scheduler.engine.roots import Root
from py_scheduler.engine.search.goal import Goal
from py_scheduler.engine.search.planner import Planner
from py_scheduler.engine.search.problem import Problem, StepBudget
from py_scheduler.engine.search.replay import current, replay
from py_scheduler.engine.search.shortfall import wakes
from py_scheduler.engine.search.solver import DEFAULT_STEPS, MOST_STEPS
from py_scheduler.engine.troubles import Trouble
from py_scheduler.engine.world import World
from py_scheduler.model.settings import Settings
from py_scheduler.model.text import counted

# A root that took many steps rests in proportion before a change may start it again.
FREE_STEPS = 1000
REST_PER_STEP = 0.0002
LONGEST_REST = 2.0
TIMED_RETRIES = 4
NO_TROUBLE = Trouble()


@dataclass(frozen=True)
class Context:
    """What outlasts an attempt."""

    settings: Settings
    world: World
    queue: Queue
    holds: Holds
    preemption: Preemption
    reservation: Reservation


class Attempt:
    def __init__(self, context: Context, root: Root, rules: Rules, trouble: Trouble, now: float) -> None:
        """`trouble` is updated."""
        self._context = context
        self._root = root
        self._rules = rules
        self._trouble = trouble
        self._now = now
        self._binding_holds = context.holds.arrange(root, now)
        self._nodes = Nodes(context.world.cluster)
        self._backing_off = bool(trouble.refused_pods) and now < trouble.retry_at
        self._gave_up = False

    def decide(self, *, advised: bool, parked_as: Hashable) -> Bind | Consult | Evict | Lot:
        """A lot that is already in the queue is that of a like root which failed, with no change since."""
        root = self._root
        outcome = self._place(advised=advised, parked_as=parked_as)
        if not isinstance(outcome, Lot):
            return outcome
        if self._backing_off:
            outcome.until = min(outcome.until, self._trouble.retry_at)
        if advised:  # an extender may change its mind at any time
            outcome.until = min(outcome.until, self._now + self._context.settings.max_backoff_seconds)
        if root.subtree and root.ref.kind != "Pod" and outcome.verdict.reason is not Reason.PREEMPTING:
            return self._roll_back(outcome)
        return outcome

    def _place(self, *, advised: bool, parked_as: Hashable) -> Bind | Consult | Evict | Lot:
        root, trouble, context = self._root, self._trouble, self._context
        goal = self._goal()
        if verdict := self._obstacle(goal):
            context.holds.drop(root.ref)
            return Lot(root.ref, verdict, Change.NONE)
        if not advised and (asked := questions(root.pods, context.settings.extenders, self._rules, self._nodes)):
            return Consult(root.ref, asked)
        key = root.ref if advised else self._likeness(goal)
        # A tree's message names its groups, so it can share a lot only once it has a message of its own.
        if key != root.ref and (lot := context.queue.asleep(key)) and (root.tree is None or parked_as == key):
            if (first := lot.line.first()) and root.order < first:
                context.queue.wake_by(lot, context.reservation.due(root, None))
            return lot
        tries = trouble.gave_up
        budget = StepBudget(min(MOST_STEPS, DEFAULT_STEPS << tries) if tries <= TIMED_RETRIES else DEFAULT_STEPS)
        if plan := self._bind(goal, budget):
            context.holds.drop(root.ref)
            return plan
        outcome = self._make_room(goal, key, budget) if goal.missing else self._surplus_waits(goal, key)
        if isinstance(outcome, Lot):
            outcome.not_before = self._now + min(LONGEST_REST, (budget.spent - FREE_STEPS) * REST_PER_STEP)
            if self._gave_up:
                trouble.gave_up += 1
                if tries < TIMED_RETRIES:
                    outcome.until = min(outcome.until, max(outcome.not_before, self._now + 2**tries))
            if self._singular:
                outcome.key = root.ref
        return outcome

    def _goal(self) -> Goal:
        """The roots of a basic group share its domain, which their nominations fix as their binds do."""
        root = self._root
        goal = root.goal(self._trouble.refused_pods if self._backing_off else ())
        if root.subtree and self._binding_holds:
            for subtree, level in zip((*root.subtree.ancestors, root.subtree), goal.walk(), strict=False):
                if level.topology and level.pinned is None and not subtree.group.gang:
                    level.pinned = self._context.holds.domain(self._binding_holds, subtree.group.ref, level.topology)
        return goal

    def _obstacle(self, goal: Goal) -> Verdict | None:
        """What stands in the way, however much room there is."""
        root = self._root
        if root.subtree and "DynamicResources" in self._rules.profile.filters:
            for subtree in root.subtree.walk():
                if subtree.group.resource_claims and subtree.members.pending:
                    message = f"{subtree.group.ref.name} has resourceClaims, which py-scheduler doesn't evaluate."
                    return Verdict(Reason.UNSUPPORTED, message)
        if self._backing_off and (root.ref.kind == "Pod" or not goal.reachable or not any(goal.all_pods())):
            return Verdict(Reason.BIND_REFUSED, self._trouble.message)
        return None if goal.reachable else verdicts.lacks_members(goal)

    @property
    def _singular(self) -> bool:
        """Whether the root has a history, so that no other fares just as it does."""
        root = self._root
        return self._trouble != NO_TROUBLE or root.ref in self._context.holds.by_root or root.short

    def _likeness(self, goal: Goal) -> Hashable:
        root = self._root
        if self._singular or not goal.missing:
            return root.ref
        if root.tree is None:
            shape = self._rules.identity(root.pods[0], self._nodes.cluster)
        else:
            shape = Problem(goal, self._rules, self._nodes).likeness()
        return self._rules, shape, root.priority, root.never_preempts, len(self._binding_holds)

    def _bind(self, goal: Goal, budget: StepBudget) -> Bind | None:
        """A fresh plan, or failing that the one that room was held for."""
        root, cluster = self._root, self._nodes.cluster
        for scope in self._scopes():
            with cluster.trial():
                planner = Planner(goal, self._rules, scope, budget)
                planner.plan(self._trouble.gave_up)
            self._gave_up = planner.gave_up
            if planner.stages or planner.surplus:
                return Bind(root.ref, planner.stages, planner.surplus, root.since)
        hold = self._context.holds.by_root.get(root.ref)
        if hold and self._gave_up and (minimum := current(goal, hold.placements, cluster)):
            with cluster.trial():
                if placed := replay(minimum, self._rules, self._nodes):
                    planner.plan(0, placed)
                    return Bind(root.ref, planner.stages, planner.surplus, root.since)
        return None

    def _scopes(self) -> Iterator[Nodes]:
        """A bind may have been refused because of its node, so the other nodes get the first try."""
        nodes = self._nodes
        if self._trouble.refused_nodes:
            yield nodes.where(nodes.layout.column(dict.fromkeys(self._trouble.refused_nodes, 1)) == 0)
        yield nodes

    def _surplus_waits(self, goal: Goal, key: Hashable) -> Lot:
        self._context.holds.drop(self._root.ref)
        problem = Problem(goal, self._rules, self._nodes)
        return Lot(key, verdicts.surplus_waits(problem), wakes(problem))

    def _make_room(self, goal: Goal, key: Hashable, budget: StepBudget) -> Evict | Lot:
        root, context, trouble, now = self._root, self._context, self._trouble, self._now
        hold = context.holds.by_root.get(root.ref)
        if hold and not hold.reservation:
            victims, deadline = context.preemption.draining(hold, now)
            if victims:
                message = f"{root.ref.name} is preempting, and waits for {counted(victims, 'pod')} to terminate."
                return Lot(key, Verdict(Reason.PREEMPTING, message), Change.NODE | Change.POD_LEFT, deadline)
            context.holds.drop(root.ref)
        note, retry = "", None
        # While a search may yet find room without them, nobody is evicted.
        patient = self._gave_up and trouble.gave_up < TIMED_RETRIES
        if self._rules.profile.preemption and not root.never_preempts and not patient and not self._backing_off:
            found, note, retry = context.preemption.plan(root, goal, self._rules, trouble, _renewed(budget), now)
            if found:
                return context.preemption.begin(root, found, trouble, now)
        for loser in context.reservation.tend(root, goal, self._rules, trouble, _renewed(budget), now):
            context.world.news.requeue(loser)
        problem = Problem(goal, self._rules, self._nodes)
        # A retry spends on its larger search the time that it would take to describe the shortfall again.
        known = trouble.gave_up_verdict if self._gave_up and trouble.gave_up <= TIMED_RETRIES else None
        verdict = known or verdicts.does_not_fit(problem, gave_up=self._gave_up)
        trouble.gave_up_verdict = verdict if self._gave_up else None
        hold = context.holds.by_root.get(root.ref)
        note += verdicts.about_holds(hold, self._binding_holds, lapsed=now < trouble.reserve_after)
        moments = (retry or math.inf, hold.lapses if hold else context.reservation.next_chance(root, trouble, now))
        return Lot(key, replace(verdict, message=verdict.message + note), wakes(problem), min(moments))

    def _roll_back(self, lot: Lot) -> Evict | Lot:
        root, now = self._root, self._now
        short = short_plan(root.subtree, self._context.world) if root.subtree else None
        if short is None:
            return lot
        due = max(short.since + self._context.settings.gang.rollback_after_seconds, self._trouble.evict_after)
        bound = counted(len(short.pods), "pod")
        if short.obstacle:
            note = f" Its plan bound only {bound}, which can't be rolled back: {short.obstacle}."
            lot.until = min(lot.until, now + self._context.settings.gang.rollback_after_seconds + 1)
        elif now < due:
            note = f" Its plan bound only {bound}, which will be rolled back unless the rest follows."
            lot.until = min(lot.until, due)
        else:
            message = f"{SIGNATURE}rolled back, since the rest of {root.ref} could not be bound: {lot.verdict.message}"
            return Evict(root.ref, [], short.pods, Cause.ROLLBACK, message[:1000])
        lot.verdict = replace(lot.verdict, message=lot.verdict.message + note)
        return lot


def _renewed(budget: StepBudget) -> StepBudget:
    """Leaves the default number of steps for the next stage of the attempt."""
    budget.steps = budget.spent + DEFAULT_STEPS
    return budget
