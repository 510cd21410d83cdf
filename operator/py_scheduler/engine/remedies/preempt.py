"""Evicts other pods for a root's minimum, but only if all of that then fits; and for its surplus, if no gang breaks."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from py_scheduler.engine import work
from py_scheduler.engine.decisions import Cause, Evict
from py_scheduler.engine.nodes.plugin import Change
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.policy import Claim
from py_scheduler.engine.remedies.evicting import EvictingRemedy, NominationAfterMoves
from py_scheduler.engine.remedies.remedy import Await, Case, Proposal, kept_for_others
from py_scheduler.engine.room.displacement import displace
from py_scheduler.engine.room.holds import Hold
from py_scheduler.engine.room.occupancy import NodesAfterEvictions, PodClasses
from py_scheduler.engine.room.quota_victims import within_limits
from py_scheduler.engine.room.units import Displacement, cost
from py_scheduler.engine.room.victims import OVERDUE_SECONDS, Harmless, Victims
from py_scheduler.engine.search.goal import Goal
from py_scheduler.engine.search.problem import Problem
from py_scheduler.engine.search.replay import current, replay
from py_scheduler.engine.search.solver import NoFit
from py_scheduler.engine.surplus import Surplus
from py_scheduler.engine.verdicts import facts, wording
from py_scheduler.engine.verdicts.verdict import Verdict
from py_scheduler.model.pods import Pod, State
from py_scheduler.model.quantity import LARGEST

# Evictions that may be in vain grow further apart: another scheduler may refill the room, or the binds may fail again.
FIRST_PAUSE = 30.0
# How soon to look again at a victim that was passed over because its own bind is still under way.
UNCONFIRMED_SECONDS = 0.5


class _Ask(NamedTuple):
    goal: Goal
    case: Case

    def least(self) -> Mapping[str, int]:
        return Problem(self.goal, self.case.rules, self.case.nodes).demand(self.goal)

    def hopeless(self) -> bool:
        """A root at a limit is woken by a change of nodes only if it has claims, so it always gets them."""
        return self.case.hopeless and not self.case.over_limit


class Preempt(EvictingRemedy):
    def propose(self, case: Case, so_far: Proposal) -> Proposal:
        if not (case.needs_room or case.surplus or case.over_limit):
            return so_far
        if so_far.hold and not so_far.hold.reservation:
            deadlines = self._awaited_victims(so_far.hold, case.now)
            if deadlines and self._still_serves(so_far.hold, case):
                moving = isinstance(so_far.hold, NominationAfterMoves)
                verdict = Verdict(facts.Reason.PREEMPTING, facts.AwaitsVictims(case.root.ref, len(deadlines), moving))
                return replace(so_far, action=Await(verdict, Change.NODE | Change.POD_LEFT), until=max(deadlines))
            so_far = replace(so_far, hold=None)
        allowed = case.rules.profile.preemption and not case.root.never_preempts
        if not allowed or case.may_yet_fit or so_far.retries.bind.backing_off(case.now):
            return so_far
        pause = so_far.retries.eviction
        if case.now < pause.after:
            return so_far.noting(facts.PreemptionPaused(pause.refusal, pause.namespaces), until=pause.after)
        return self._search(case, so_far)

    def _awaited_victims(self, nomination: Hold, now: float) -> list[float]:
        """For each victim that is still expected to go, when it becomes overdue."""
        pods = filter(None, map(self.world.pods.get, work.each(nomination.blockers, 1)))
        ends = (now if pod.deleted is None else pod.deleted for pod in pods if pod.state is State.TERMINATING)
        return [end + OVERDUE_SECONDS for end in ends if end + OVERDUE_SECONDS > now]

    def _still_serves(self, nomination: Hold, case: Case) -> bool:
        """Whether its pods would pass the filters once the victims are gone. It is checked if its nodes changed."""
        if case.root.ref not in self.holds.in_doubt:
            return True
        cluster = case.cluster
        if not all(each.node in cluster.nodes for each in work.each(nomination.placements, 0.2)):
            return False
        if not case.surplus and current(case.goal, nomination.placements, cluster) is None:
            return False
        with cluster.trial():
            for uid in sorted(nomination.blockers & cluster.placements.keys()):
                if cluster.placements[uid].pod.state is State.TERMINATING:
                    cluster.lift(uid)
            return replay(nomination.placements, case.rules, Nodes(cluster)) is not None

    def _search(self, case: Case, so_far: Proposal) -> Proposal:
        smallest = case.surplus[-1].goal if case.surplus else case.goal
        held = kept_for_others(case.held_against)
        rights = self.policy.rights(case.order, _Ask(smallest, case), held, case.now)
        failed = so_far
        for claim in rights.claims:
            failed = self._search_under(claim, case, so_far)
            if failed.action or failed.gave_up:
                return failed
        if case.over_limit and rights.claims:  # victims may free the limit, and it may lack only a place
            failed = replace(failed, wakes=failed.wakes | Change.NODE | Change.POD_LEFT)
        notes = (each for each in rights.notes if not case.over_limit or isinstance(each, facts.BorrowersTooYoung))
        return failed.noting(*notes, until=rights.until)

    def _search_under(self, claim: Claim, case: Case, so_far: Proposal) -> Proposal:
        retries, foreign = so_far.retries, self.settings.foreign_victims_below
        victims = self._victims(claim, case, so_far, foreign_below=foreign)
        if found := self._displace(claim, case, victims, least=True):
            return self._evict(claim, case, so_far, found)
        if found is NoFit.GAVE_UP:
            return replace(so_far.noting(facts.RemedyGaveUp("victims")), gave_up=True)
        if retries.eviction.protected:  # there is no other choice, and nothing tells us when the server relents
            retries = replace(retries, eviction=replace(retries.eviction, protected=frozenset()))
            return self._search_under(claim, case, replace(so_far, retries=retries))
        if victims.passed_over:
            so_far = so_far.noting(until=case.now + UNCONFIRMED_SECONDS)
            found = self._displace(
                claim, case, self._victims(claim, case, so_far, foreign_below=foreign, unsettled=True)
            )
            return self._await_binds(case, so_far, found) if found else so_far
        if claim.reclaims_for:
            return so_far
        wider = self._victims(claim, case, so_far, foreign_below=math.inf)
        if wider.tiers != victims.tiers and self._displace(claim, case, wider):
            return so_far.noting(facts.ForeignPodsInTheWay())
        return so_far.noting(facts.PreemptionIsNoUse()) if victims.tiers and case.needs_room else so_far

    def _displace(self, claim: Claim, case: Case, victims: Victims, *, least: bool = False) -> Displacement | NoFit:
        """For the root's minimum, or else for the first of its surplus goals that room can be made for."""
        draft = case.draft if case.draft and not case.draft.reservation else None
        found: Displacement | NoFit = NoFit.PROVED
        if not (nodes := _where_enough_could_go(claim, case)):
            return found
        for goal, needed in case.surplus or [Surplus(case.goal, needed=True)]:
            candidates = victims if needed else Harmless(victims)
            found = displace(goal, case.rules, nodes, candidates, case.budget, draft, tries=case.tries, least=least)
            if found and case.limits:
                found = (
                    within_limits(goal, found, case.limits, claim, candidates, case.rules, case.nodes) or NoFit.PROVED
                )
            if found and (needed or not cost(found.units).broken_gangs):
                running = [pod for pod in _pods(found) if pod.state is State.BOUND]
                if (running or not case.over_limit) and claim.accepts(found.placements, running):
                    return found
        return found if isinstance(found, NoFit) else NoFit.PROVED

    def _await_binds(self, case: Case, so_far: Proposal, found: Displacement) -> Proposal:
        """The room is held meanwhile. Whoever drives the engine calls off those binds that have not been sent yet."""
        unsettled = (pod.ref for pod in _pods(found) if self.world.being_bound(pod.uid))
        awaited = facts.AwaitsBinds(case.root.ref, tuple(unsettled))
        hold = self.holds.by_root.get(case.root.ref)
        if hold is None or hold.reservation or hold.placements != found.placements:
            hold = Hold(order=case.order, placements=found.placements, since=case.now)
        return replace(so_far, action=Await(Verdict(facts.Reason.PREEMPTING, awaited), Change.POD_LEFT), hold=hold)

    def _evict(self, claim: Claim, case: Case, so_far: Proposal, found: Displacement) -> Proposal:
        ref, retries, queue = case.root.ref, so_far.retries, claim.reclaims_for
        leaving = _pods(found)
        victims = [pod for pod in leaving if pod.state is State.BOUND]
        if any(retries.bind.failures or pod.scheduler not in self.world.forest.scheduler_names for pod in victims):
            so_far = replace(so_far, retries=replace(retries, eviction=retries.eviction.paused(FIRST_PAUSE, case.now)))
        message = wording.reclaimed(ref, queue) if queue else wording.preempted(ref, case.order.priority)
        eviction = Evict(ref, found.placements, victims, Cause.PREEMPTION, message, room_for=str(ref))
        return self._evicting(eviction, frozenset(pod.uid for pod in leaving), case, so_far)


def _where_enough_could_go(claim: Claim, case: Case) -> Nodes:
    """The nodes on which one of the root's pods has the resources, once all that the claim allows have gone."""
    if not claim.only_pods:
        return case.nodes
    leaving = [each for each in case.cluster.index(PodClasses).present if each.terminating]
    nodes = NodesAfterEvictions.of(case.nodes, leaving)
    goals = [each.goal for each in case.surplus] or [case.goal]
    shapes = list({pod.shape for goal in goals for pod in work.each(goal.all_pods(), 0.2)})
    placed = list(filter(None, (case.cluster.placements.get(pod.uid) for pod in work.each(claim.pods(), 0.5))))
    enough = nodes.everywhere()
    for name in filter(case.rules.checks, shapes[0].requests if shapes else ()):
        freed: defaultdict[str, int] = defaultdict(int)
        for pod, node, _ in work.each(placed, 0.3):
            freed[node] += pod.shape.requests.get(name, 0)
        if least := min(shape.requests.get(name, 0) for shape in work.each(shapes, 0.2)):
            gained = nodes.layout.column({node: min(amount, LARGEST) for node, amount in freed.items()})
            enough &= nodes.free(name) + nodes.pick(gained) >= least
    return case.nodes.where(enough)


def _pods(found: Displacement) -> list[Pod]:
    return [placement.pod for unit in found.units for placement in work.each(unit.placements, 1)]
