"""One turn for one root: bind it, or else try the remedies. It changes nothing, and returns what should change."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from py_scheduler.engine import headroom
from py_scheduler.engine.advice import advised, questions
from py_scheduler.engine.decisions import Bind, Cause, Consult, Evict
from py_scheduler.engine.nodes.cluster import Cluster
from py_scheduler.engine.nodes.plugin import Change
from py_scheduler.engine.nodes.replica import Drift
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.planning import Context, Planning
from py_scheduler.engine.queue import Join, Park, Urgency
from py_scheduler.engine.remedies.remedy import Await, Case, Proposal
from py_scheduler.engine.retries import NO_RETRIES, Records, RetryState, SearchRetry
from py_scheduler.engine.room.backfill import traits_of
from py_scheduler.engine.room.holds import Hold
from py_scheduler.engine.room.stays import longest_stay
from py_scheduler.engine.root_states import RootState
from py_scheduler.engine.roots import Root
from py_scheduler.engine.search.problem import Problem
from py_scheduler.engine.search.solver import DEFAULT_STEPS, TIMED_RETRIES
from py_scheduler.engine.surplus import Surplus, surplus_goals
from py_scheduler.engine.vacancies.vacancy import Vacancy
from py_scheduler.engine.verdicts import diagnosis
from py_scheduler.engine.verdicts.facts import BadObject, LaterMembers, Reason
from py_scheduler.engine.verdicts.verdict import Verdict
from py_scheduler.engine.waking.awaited import Awaited, Evictable, awaited, wakes
from py_scheduler.model.devices.entries import NO_GROUP_TEMPLATES
from py_scheduler.model.meta import Ref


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
        rules = advised(rules, state.advice) if state.advice else rules
        self._state = state
        self._shared = shared
        self._held_against = held_against
        self._now = now
        self._draft = draft
        self._planning = Planning(context, root, cluster, rules, state.retries, held_against, now)

    def decide(self) -> Outcome:
        """Plans the root. If an identical root has failed and nothing has changed since, reuses its verdict."""
        root, context, retries = self._root, self._context, self._state.retries
        if obstacle := self._obstacle():
            return self._wait(root.ref, obstacle, Awaited(changes=Change.NONE))
        if self._state.advice is None and (
            asked := questions(root.pods, context.settings.extenders, self._planning.rules, self._planning.nodes)
        ):
            return Outcome(Consult(root.ref, asked), self._planning.hold, retries, self._shared)
        if context.queue.any_parked and (join := self._join(self._likeness)):
            return Outcome(join, self._planning.hold, retries, self._shared)
        draft, planning = self._draft, self._planning
        drafted = (draft.outcome.action, draft.drift) if draft and isinstance(draft.outcome.action, Bind) else None
        if plan := planning.plan(drafted):
            return Outcome(plan, planning.still_held(plan), retries, self._shared, later=planning.later)
        return self._make_room(self._likeness)

    def _obstacle(self) -> Verdict | None:
        """What stands in the way, however much room there is."""
        root, goal = self._root, self._planning.goal
        if verdict := self._context.policy.obstacle(root):
            return verdict
        if root.subtree and "DynamicResources" in self._planning.rules.profile.filters:
            for subtree in root.subtree.walk():
                if subtree.group.claim_templates and subtree.members.pending:
                    return Verdict(Reason.UNSUPPORTED, BadObject(f"{subtree.group.ref.name} {NO_GROUP_TEMPLATES}"))
        refusal = self._state.retries.bind.refusal
        if (
            refusal
            and self._planning.backing_off
            and (root.ref.kind == "Pod" or not goal.reachable or not any(goal.all_pods()))
        ):
            return Verdict(Reason.BIND_REFUSED, refusal)
        return None if goal.reachable else diagnosis.lacks_members(goal)

    @cached_property
    def _likeness(self) -> Hashable:
        """Equal for roots that must fare alike. For a root that is like no other, its own name."""
        planning = self._planning
        root, state = self._root, self._state
        if state.advice is not None or not planning.goal.missing or self._has_history(state.retries, planning.hold):
            return root.ref
        if root.tree is None:
            shape = planning.rules.filter_identity(root.pods[0], planning.nodes.cluster)
        else:
            shape = planning.problem.equivalence_key()
        # What decides whether reservations let it in, also those that are yet to be made.
        backfill = traits_of(root), longest_stay(root.pods, self._context.world, -math.inf), len(self._held_against)
        return planning.rules, shape, planning.order.priority, planning.order.line, root.never_preempts, backfill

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
        dues = (remedy.due(root) for remedy in self._context.remedies if self._planning.order < first)
        return Join(key, min(dues, default=math.inf))

    @cached_property
    def _misfit(self) -> Verdict:
        """A retry spends on its larger search the time that it would take to describe the shortfall again."""
        planning = self._planning
        if planning.over:
            return Verdict(Reason.QUOTA_EXCEEDED, planning.over)
        if not planning.goal.missing:
            return diagnosis.surplus_waits(planning.problem)
        known = self._state.retries.search.verdict if planning.gave_up and planning.tries <= TIMED_RETRIES else None
        narrowed = planning.open_nodes is not planning.nodes
        problem = Problem(planning.goal, planning.rules, planning.open_nodes) if narrowed else planning.problem
        return known or diagnosis.does_not_fit(problem, gave_up=planning.gave_up)

    def _make_room(self, key: Hashable) -> Outcome:
        planning = self._planning
        tree, hold = self._root.tree, planning.hold
        surplus = surplus_goals(planning.goal, tree) if tree and not planning.goal.missing else []
        needs_room = not planning.over and bool(planning.goal.missing or (surplus and surplus[0].needed))
        if hold and not needs_room and (hold.reservation or not (surplus or planning.over)):
            hold = None
        proposal = self._propose(hold, lambda: self._misfit, needs_room=needs_room, surplus=surplus)
        # Preemption minds the limits itself, since its victims may count against them.
        preempts = isinstance(proposal.action, Await) or (proposal.action and proposal.action.cause is Cause.PREEMPTION)
        held = proposal.hold.placements if proposal.hold and not preempts else ()
        if over := headroom.excess(self._root.ref, held, planning.limits, planning.nodes.cluster):
            return self._wait(key, Verdict(Reason.QUOTA_EXCEEDED, over), Awaited(changes=Change.ANY))
        if isinstance(proposal.action, Await):
            return self._conclude(key, proposal, proposal.action.verdict, Awaited(changes=proposal.action.wakes))
        if proposal.action and proposal.action.nominations:
            return Outcome(proposal.action, proposal.hold, proposal.retries, proposal.shared, proposal.revoked)
        search = SearchRetry(planning.tries, self._misfit if planning.gave_up else None)
        proposal = replace(proposal, retries=replace(proposal.retries, search=search))
        if planning.over:  # the policy wakes it when its queue uses less; held room counts too
            changes = Change.NODE | Change.POD_LEFT if self._held_against or planning.over.model else Change.NONE
            return self._conclude(key, proposal, self._misfit, Awaited(changes=changes))
        if proposal.hold is None:
            return self._conclude(key, proposal, self._misfit, self._awaited(self._evictable()))
        # A hold is reviewed whenever its pods or nodes may have gone. What was granted may be deleted or taken too.
        changes = wakes(planning.problem) | Change.POD_LEFT
        if any(placement.grants for placement in proposal.hold.placements):
            changes |= Change.OBJECT
        return self._conclude(key, proposal, self._misfit, Awaited(changes=changes))

    def _awaited(self, evictable: Evictable | None) -> Awaited:
        planning = self._planning
        if self._state.advice is not None:  # what extenders said holds for this attempt only
            return Awaited(changes=wakes(planning.problem))
        # It may use room that no other root may; or a limit on a model may relent.
        if self._root.mending or planning.open_nodes is not planning.nodes:
            return Awaited(changes=wakes(planning.problem) | Change.POD_LEFT)
        return awaited(planning.problem, evictable)

    def _evictable(self) -> Evictable | None:
        context = self._context
        if self._root.never_preempts or not self._planning.rules.profile.preemption:
            return None
        ours, foreign_below = context.world.forest.scheduler_names, context.settings.gang.foreign_victims_below
        return Evictable(self._planning.order.priority, ours, foreign_below)

    def _wait(self, key: Hashable, verdict: Verdict, helps: Awaited) -> Outcome:
        """For a root that more room would not help, so none is held for it."""
        return self._conclude(key, self._propose(None, lambda: verdict, needs_room=False), verdict, helps)

    def _propose(
        self, hold: Hold | None, diagnose: Callable[[], Verdict], *, needs_room: bool, surplus: Sequence[Surplus] = ()
    ) -> Proposal:
        planning = self._planning
        wave = [each.goal for each in surplus if each.needed]
        case = Case(
            root=self._root,
            order=planning.order,
            goal=wave[-1] if wave else planning.goal,  # a wave's pods are bound one by one, so one is what it waits for
            surplus=surplus,
            nodes=planning.open_nodes,
            limits=planning.limits,
            over_limit=planning.over is not None,
            rules=planning.rules,
            cluster=planning.nodes.cluster,
            now=self._now,
            needs_room=needs_room,
            may_yet_fit=planning.gave_up and planning.tries < TIMED_RETRIES,
            tries=planning.tries,
            held_against=self._held_against,
            draft=self._draft.outcome.hold if self._draft else None,
            budget=planning.budget,
            diagnose=diagnose,
        )
        notes = (LaterMembers(len(planning.later), planning.later[0].guessed),) if planning.later and needs_room else ()
        proposal = Proposal(hold=hold, notes=notes, retries=self._state.retries, shared=self._shared)
        for remedy in self._context.remedies:
            planning.budget.steps = planning.budget.spent + DEFAULT_STEPS
            proposal = remedy.propose(case, proposal)
            if proposal.action:
                break
        return proposal

    def _conclude(self, key: Hashable, proposal: Proposal, verdict: Verdict, helps: Awaited) -> Outcome:
        """Parks the root, unless the proposal evicts."""
        retries = proposal.retries
        gave_up = self._planning.gave_up or proposal.gave_up
        if gave_up:
            retries = replace(retries, search=replace(retries.search, gave_up=self._planning.tries + 1))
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
            park, proposal.hold, retries, proposal.shared, proposal.revoked, helps, behind, self._planning.admitted_by
        )

    def _timers(self, *, gave_up: bool) -> Iterator[float]:
        """The times at which another attempt is worthwhile although nothing has changed."""
        if gave_up and self._planning.tries < TIMED_RETRIES:
            yield self._now + 2**self._planning.tries
        if self._planning.backing_off:
            yield self._state.retries.bind.after
        if self._state.advice is not None:  # an extender may change its mind at any time
            yield self._now + self._context.settings.max_backoff_seconds
