"""One turn for one root: bind it, or else try the remedies. It changes nothing, and returns what should change."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from py_scheduler.engine import headroom
from py_scheduler.engine.advice import advised, questions
from py_scheduler.engine.decisions import Bind, Cause, Consult, Evict
from py_scheduler.engine.nodes.cluster import Cluster, Placement
from py_scheduler.engine.nodes.plugin import Change
from py_scheduler.engine.nodes.replica import Drift
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.policy import Policy
from py_scheduler.engine.queue import Join, Park, Queue, Urgency
from py_scheduler.engine.remedies.remedy import Await, Case, Proposal, Remedy
from py_scheduler.engine.retries import NO_RETRIES, Records, RetryState, SearchRetry
from py_scheduler.engine.room.backfill import traits_of
from py_scheduler.engine.room.holds import Hold, Holds
from py_scheduler.engine.room.stays import longest_stay
from py_scheduler.engine.room.vacant_room import later_members, with_later_members
from py_scheduler.engine.root_states import RootState
from py_scheduler.engine.roots import Root
from py_scheduler.engine.search.goal import Goal
from py_scheduler.engine.search.planner import Planner
from py_scheduler.engine.search.problem import Problem, StepBudget
from py_scheduler.engine.search.redraft import redraft
from py_scheduler.engine.search.replay import current, replay
from py_scheduler.engine.search.solver import DEFAULT_STEPS, TIMED_RETRIES, steps_for
from py_scheduler.engine.surplus import Surplus, surplus_goals
from py_scheduler.engine.vacancies.vacancy import Vacancy
from py_scheduler.engine.verdicts import diagnosis
from py_scheduler.engine.verdicts.facts import BadObject, LaterMembers, OverHeadroom, Reason
from py_scheduler.engine.verdicts.verdict import Verdict
from py_scheduler.engine.waking.awaited import Awaited, Evictable, awaited, wakes
from py_scheduler.engine.world import World
from py_scheduler.model.meta import Ref
from py_scheduler.model.settings import Settings


@dataclass(frozen=True)
class Context:
    """What every attempt reads."""

    settings: Settings
    world: World
    policy: Policy
    queue: Queue
    holds: Holds
    remedies: Sequence[Remedy]


class Outcome(NamedTuple):
    """The fields from `hold` to `revoked` are those of `Proposal`."""

    action: Bind | Consult | Evict | Park | Join
    hold: Hold | None
    retries: RetryState
    shared: Records
    revoked: tuple[Ref, ...] = ()
    awaited: Awaited | None = None  # with `Park`: what is worth another attempt, beyond its `wakes`
    behind_a_reservation: bool = False
    admitted_by: frozenset[Ref] = frozenset()  # the roots whose reservations let it in
    later: Sequence[Vacancy] = ()  # with `Bind`: the members to come, whose made-up pods are among its placements


class Draft(NamedTuple):
    """The outcome of an attempt on an older picture of the cluster. Checking it may spare a search."""

    outcome: Outcome
    drift: Drift


class Attempt:
    def __init__(
        self,
        context: Context,
        root: Root,
        *,
        cluster: Cluster,
        rules: Rules,
        state: RootState,
        shared: Records,
        held_against: list[Hold],
        now: float,
        draft: Draft | None = None,
    ) -> None:
        """`held_against` are the holds that keep this root out. They must be in the cluster by the time of `decide`."""
        self._context = context
        self._root = root
        self._rules = advised(rules, state.advice) if state.advice else rules
        self._state = state
        self._shared = shared
        self._held_against = held_against
        self._now = now
        self._draft = draft
        self._order = context.policy.order(root)
        self._hold = context.holds.by_root.get(root.ref)
        self._admitted_by = context.holds.admitting(traits_of(root)) if context.holds.by_root else frozenset[Ref]()
        self._nodes = Nodes(cluster)
        self._open_nodes = self._nodes  # on which room may be made
        self._backing_off = state.retries.bind.backing_off(now)
        self._tries = tries = state.retries.search.gave_up
        self._budget = StepBudget(steps_for(tries, len(root.pods)))
        self._gave_up = False
        self._over: OverHeadroom | None = None  # the limit that keeps it waiting
        held = [(hold.order, hold.placements) for hold in held_against if not hold.reservation]
        self._limits = context.policy.headroom(self._order, held)
        self._own_goal = self._make_goal()
        self._later = self._later_members() if root.home and self._own_goal.reachable else []
        self._goal = with_later_members(self._make_goal(), self._later, root) if self._later else self._own_goal

    def decide(self) -> Outcome:
        """Plans the root. If an identical root has failed and nothing has changed since, reuses its verdict."""
        root, context, retries = self._root, self._context, self._state.retries
        if obstacle := self._obstacle():
            return self._wait(root.ref, obstacle, Awaited(changes=Change.NONE))
        if self._state.advice is None and (
            asked := questions(root.pods, context.settings.extenders, self._rules, self._nodes)
        ):
            return Outcome(Consult(root.ref, asked), self._hold, retries, self._shared)
        if context.queue.any_parked and (join := self._join(self._likeness)):
            return Outcome(join, self._hold, retries, self._shared)
        if self._limits and self._goal.missing:
            self._over = headroom.least_excess(root.ref, self._least, self._limits)
        if not self._over and (plan := self._standing_alone(self._redraft() or self._plan())):
            allowed = headroom.within(plan, self._limits, self._nodes, self._plan_again) if self._limits else plan
            if isinstance(allowed, Bind):
                return Outcome(allowed, self._still_held(allowed), retries, self._shared, later=self._later)
            self._over = allowed
            self._renew_goal()
        if self._limits and (self._over is None or self._over.model):
            self._mind_models()
        return self._make_room(self._likeness)

    @cached_property
    def _least(self) -> Mapping[str, int]:
        """What its minimum takes of each resource, wherever it goes; or its first pod, if it has its minimum."""
        if self._root.tree is None or not self._goal.missing:
            return self._root.pods[0].shape.requests
        return self._problem.demand(self._goal)

    def _mind_models(self) -> None:
        """Where a limit leaves too little of a model, what the root lacks is room on the others, if it can use them."""
        found = headroom.open_nodes(self._root, self._least, self._limits, self._rules, self._nodes)
        if isinstance(found, OverHeadroom):
            self._over = found
        elif found is not self._nodes:
            self._open_nodes, self._over = found, None

    def _still_held(self, plan: Bind) -> Hold | None:
        """Surplus is bound as its victims go. What is nominated for the rest of it stays held."""
        hold = self._hold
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
        goal = root.goal(self._state.retries.bind.pods if self._backing_off else ())
        if root.subtree and self._held_against:
            for subtree, level in zip((*root.subtree.ancestors, root.subtree), goal.walk(), strict=False):
                if level.topology and level.pinned is None and not subtree.group.gang:
                    level.pinned = self._context.holds.domain(self._held_against, subtree.group.ref, level.topology)
        return goal

    def _later_members(self) -> list[Vacancy]:
        if not self._own_goal.missing:
            return []
        seconds = self._context.settings.gang.hold_seconds
        return later_members(self._root, self._context.world, self._rules, self._nodes, seconds)

    def _standing_alone(self, plan: Bind | None) -> Bind | None:
        """No bind may count on a pod that doesn't exist. If one would, the root's own pods are planned alone."""
        if plan is None or not self._later:
            return plan
        real = [each for each in plan.placements if not each.pod.vacant]
        if any(each.pod.shape.affinity or each.pod.shape.spread for each in real):
            with self._nodes.cluster.trial():
                sound = replay(real, self._rules, self._nodes)
            if not sound:
                self._goal, self._later = self._own_goal, []
                return self._plan()
        return plan

    def _obstacle(self) -> Verdict | None:
        """What stands in the way, however much room there is."""
        root, goal = self._root, self._goal
        if verdict := self._context.policy.obstacle(root):
            return verdict
        if root.subtree and "DynamicResources" in self._rules.profile.filters:
            for subtree in root.subtree.walk():
                if subtree.group.resource_claims and subtree.members.pending:
                    text = f"{subtree.group.ref.name} has resourceClaims, which py-scheduler doesn't evaluate."
                    return Verdict(Reason.UNSUPPORTED, BadObject(text))
        refusal = self._state.retries.bind.refusal
        if refusal and self._backing_off and (root.ref.kind == "Pod" or not goal.reachable or not any(goal.all_pods())):
            return Verdict(Reason.BIND_REFUSED, refusal)
        return None if goal.reachable else diagnosis.lacks_members(goal)

    @cached_property
    def _likeness(self) -> Hashable:
        """Equal for roots that must fare alike. For a root that is like no other, its own name."""
        root, state = self._root, self._state
        if state.advice is not None or not self._goal.missing or self._has_history(state.retries, self._hold):
            return root.ref
        if root.tree is None:
            shape = self._rules.filter_identity(root.pods[0], self._nodes.cluster)
        else:
            shape = self._problem.equivalence_key()
        # What decides whether reservations let it in, also those that are yet to be made.
        backfill = traits_of(root), longest_stay(root.pods, self._context.world, -math.inf), len(self._held_against)
        return self._rules, shape, self._order.priority, self._order.line, root.never_preempts, backfill

    def _has_history(self, retries: RetryState, hold: Hold | None) -> bool:
        return (retries is not NO_RETRIES and retries != NO_RETRIES) or hold is not None or self._root.short

    def _join(self, key: Hashable) -> Join | None:
        root = self._root
        # A tree's verdict names its groups, so it can join others only once it has a verdict of its own.
        if key == root.ref or (root.tree and self._state.parked_as != key):
            return None
        first = self._context.queue.first_asleep(key)
        if first is None:
            return None
        dues = (remedy.due(root) for remedy in self._context.remedies if self._order < first)
        return Join(key, min(dues, default=math.inf))

    def _redraft(self) -> Bind | None:
        if self._draft is None or not isinstance(plan := self._draft.outcome.action, Bind):
            return None
        drift = self._draft.drift
        held = [placement for hold in self._held_against for placement in hold.placements]
        parts = [*plan.stages, plan.surplus]
        found = redraft(parts, self._goal, self._rules, self._nodes, Drift(drift.placements + held, drift.nodes))
        return None if found is None else Bind(plan.root, found[:-1], found[-1], self._root.since)

    def _plan(self) -> Bind | None:
        """A fresh plan, or failing that the one that room was held for."""
        root, goal, cluster = self._root, self._goal, self._nodes.cluster
        for scope in self._scopes():
            if plan := self._plan_on(scope):
                return plan
        if self._hold and self._gave_up and (minimum := current(goal, self._hold.placements, cluster)):
            with cluster.trial():
                if placed := replay(minimum, self._rules, self._nodes):
                    planner = Planner(goal, self._rules, self._nodes, self._budget)
                    planner.plan(0, placed)
                    return Bind(root.ref, planner.stages, planner.surplus, root.since)
        return None

    def _plan_again(self, nodes: Nodes) -> Bind | None:
        self._renew_goal()
        return self._plan_on(nodes)

    def _renew_goal(self) -> None:
        """A plan that succeeds turns the goal's pods into members."""
        self._goal = with_later_members(self._make_goal(), self._later, self._root)
        vars(self).pop("_problem", None)

    def _plan_on(self, nodes: Nodes) -> Bind | None:
        with nodes.cluster.trial():
            planner = Planner(self._goal, self._rules, nodes, self._budget)
            planner.plan(self._tries)
        self._gave_up = planner.gave_up
        found = planner.stages or planner.surplus
        return Bind(self._root.ref, planner.stages, planner.surplus, self._root.since) if found else None

    def _scopes(self) -> Iterator[Nodes]:
        """The nodes that are held for the root get the first try. Any on which a bind was refused get the last."""
        nodes, refused = self._nodes, self._state.retries.bind.nodes
        if held := self._held_nodes() - refused:
            yield nodes.where(nodes.layout.column(dict.fromkeys(held, 1)) > 0)
        if reserved := self._nodes_to_backfill():
            yield nodes.where(nodes.layout.column(dict.fromkeys(reserved | refused, 1)) == 0)
        if refused:
            yield nodes.where(nodes.layout.column(dict.fromkeys(refused, 1)) == 0)
        yield nodes

    def _nodes_to_backfill(self) -> set[str]:
        """A single pod that is let into reserved room goes there only if it has no other place."""
        holds = map(self._context.holds.by_root.get, self._admitted_by if len(self._root.pods) == 1 else ())
        return {node for hold in holds if hold and self._order > hold.order for node in hold.nodes}

    def _held_nodes(self) -> set[str]:
        """Its place after a move; or those for its own leaves' vacancies; or for all, if its leaves are new."""
        if self._hold and self._hold.moved:
            return set(self._hold.nodes)
        if self._root.home is None or not self._root.mending:
            return set()
        leaves = {part.ref for part in self._goal.walk()}
        held = [vacancy for vacancy in self._root.home.held if vacancy.node]
        return {each.node or "" for each in [each for each in held if each.position.leaf.ref in leaves] or held}

    @cached_property
    def _problem(self) -> Problem:
        return Problem(self._goal, self._rules, self._nodes)

    @cached_property
    def _misfit(self) -> Verdict:
        """A retry spends on its larger search the time that it would take to describe the shortfall again."""
        if self._over:
            return Verdict(Reason.QUOTA_EXCEEDED, self._over)
        if not self._goal.missing:
            return diagnosis.surplus_waits(self._problem)
        known = self._state.retries.search.verdict if self._gave_up and self._tries <= TIMED_RETRIES else None
        return known or diagnosis.does_not_fit(self._problem, gave_up=self._gave_up)

    def _make_room(self, key: Hashable) -> Outcome:
        tree, hold = self._root.tree, self._hold
        surplus = surplus_goals(self._goal, tree) if tree and not self._goal.missing else []
        needs_room = not self._over and bool(self._goal.missing or (surplus and surplus[0].needed))
        if hold and not needs_room and (hold.reservation or not (surplus or self._over)):
            hold = None
        proposal = self._propose(hold, lambda: self._misfit, needs_room=needs_room, surplus=surplus)
        # Preemption minds the limits itself, since its victims may count against them.
        preempts = isinstance(proposal.action, Await) or (proposal.action and proposal.action.cause is Cause.PREEMPTION)
        held = proposal.hold.placements if proposal.hold and not preempts else ()
        if over := headroom.excess(self._root.ref, held, self._limits, self._nodes.cluster):
            return self._wait(key, Verdict(Reason.QUOTA_EXCEEDED, over), Awaited(changes=Change.ANY))
        if isinstance(proposal.action, Await):
            return self._conclude(key, proposal, proposal.action.verdict, Awaited(changes=proposal.action.wakes))
        if proposal.action and proposal.action.nominations:
            return Outcome(proposal.action, proposal.hold, proposal.retries, proposal.shared, proposal.revoked)
        search = SearchRetry(self._tries, self._misfit if self._gave_up else None)
        proposal = replace(proposal, retries=replace(proposal.retries, search=search))
        if self._over:  # the policy wakes it when its queue uses less; held room counts too
            changes = Change.NODE | Change.POD_LEFT if self._held_against or self._over.model else Change.NONE
            return self._conclude(key, proposal, self._misfit, Awaited(changes=changes))
        if proposal.hold is None:
            return self._conclude(key, proposal, self._misfit, self._awaited(self._evictable()))
        # A hold is reviewed whenever its pods or nodes may have gone. What was granted may be deleted or taken too.
        changes = wakes(self._problem) | Change.POD_LEFT
        if any(placement.grants for placement in proposal.hold.placements):
            changes |= Change.OBJECT
        return self._conclude(key, proposal, self._misfit, Awaited(changes=changes))

    def _awaited(self, evictable: Evictable | None) -> Awaited:
        if self._state.advice is not None:  # what extenders said holds for this attempt only
            return Awaited(changes=wakes(self._problem))
        if self._open_nodes is not self._nodes:  # a limit on a model may relent
            return Awaited(changes=wakes(self._problem) | Change.POD_LEFT)
        if self._root.mending:  # it may use room that no other root may
            return Awaited(changes=wakes(self._problem) | Change.POD_LEFT)
        return awaited(self._problem, evictable)

    def _evictable(self) -> Evictable | None:
        context = self._context
        if self._root.never_preempts or not self._rules.profile.preemption:
            return None
        ours = None if context.settings.gang.preempt_foreign_pods else context.world.forest.scheduler_names
        return Evictable(self._order.priority, ours)

    def _wait(self, key: Hashable, verdict: Verdict, helps: Awaited) -> Outcome:
        """For a root that more room would not help, so none is held for it."""
        return self._conclude(key, self._propose(None, lambda: verdict, needs_room=False), verdict, helps)

    def _propose(
        self, hold: Hold | None, diagnose: Callable[[], Verdict], *, needs_room: bool, surplus: Sequence[Surplus] = ()
    ) -> Proposal:
        wave = [each.goal for each in surplus if each.needed]
        case = Case(
            root=self._root,
            order=self._order,
            goal=wave[-1] if wave else self._goal,  # a wave's pods are bound one by one, so one is what it waits for
            surplus=surplus,
            nodes=self._open_nodes,
            limits=self._limits,
            over_limit=self._over is not None,
            rules=self._rules,
            cluster=self._nodes.cluster,
            now=self._now,
            needs_room=needs_room,
            may_yet_fit=self._gave_up and self._tries < TIMED_RETRIES,
            tries=self._tries,
            held_against=self._held_against,
            draft=self._draft.outcome.hold if self._draft else None,
            budget=self._budget,
            diagnose=diagnose,
        )
        notes = (LaterMembers(len(self._later), self._later[0].guessed),) if self._later and needs_room else ()
        proposal = Proposal(hold=hold, notes=notes, retries=self._state.retries, shared=self._shared)
        for remedy in self._context.remedies:
            self._budget.steps = self._budget.spent + DEFAULT_STEPS
            proposal = remedy.propose(case, proposal)
            if proposal.action:
                break
        return proposal

    def _conclude(self, key: Hashable, proposal: Proposal, verdict: Verdict, helps: Awaited) -> Outcome:
        """Parks the root, unless the proposal evicts."""
        retries = proposal.retries
        gave_up = self._gave_up or proposal.gave_up
        if gave_up:
            retries = replace(retries, search=replace(retries.search, gave_up=self._tries + 1))
        if isinstance(proposal.action, Evict):
            return Outcome(proposal.action, proposal.hold, retries, proposal.shared, proposal.revoked)
        urgent = proposal.hold is not None or retries.bind.failures or self._root.short
        park = Park(
            key=self._root.ref if self._has_history(retries, proposal.hold) else key,
            verdict=replace(verdict, notes=proposal.notes) if proposal.notes else verdict,
            wakes=helps.changes | proposal.wakes,
            until=min([proposal.until, *self._timers(gave_up=gave_up)]),
            urgency=Urgency.URGENT if urgent else Urgency.USUAL,
            awaits_reservation=proposal.awaits_reservation,
        )
        behind = any(hold.reservation for hold in self._held_against)
        return Outcome(
            park, proposal.hold, retries, proposal.shared, proposal.revoked, helps, behind, self._admitted_by
        )

    def _timers(self, *, gave_up: bool) -> Iterator[float]:
        """The times at which another attempt is worthwhile although nothing has changed."""
        if gave_up and self._tries < TIMED_RETRIES:
            yield self._now + 2**self._tries
        if self._backing_off:
            yield self._state.retries.bind.after
        if self._state.advice is not None:  # an extender may change its mind at any time
            yield self._now + self._context.settings.max_backoff_seconds
