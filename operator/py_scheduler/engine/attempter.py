"""Makes attempts, on the cluster itself or on a replica of it. One that fails with an error is that root's problem."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from py_scheduler.engine import work
from py_scheduler.engine.attempt import Attempt, Draft, Outcome
from py_scheduler.engine.decisions import Bind, Evict
from py_scheduler.engine.nodes.cluster import Cluster
from py_scheduler.engine.nodes.plugin import Change
from py_scheduler.engine.nodes.replica import Drift
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.planning import Context
from py_scheduler.engine.queue import Order, Park, Urgency
from py_scheduler.engine.retries import NO_RETRIES
from py_scheduler.engine.room.holds import Hold, placements_by_root
from py_scheduler.engine.room.stand_ins import StandIns
from py_scheduler.engine.room.vacant_room import Review
from py_scheduler.engine.root_states import RootStates
from py_scheduler.engine.roots import Root, root_at
from py_scheduler.engine.search.redraft import undisturbed
from py_scheduler.engine.status import QUEUED
from py_scheduler.engine.verdicts.facts import PlanningFailed, Reason
from py_scheduler.engine.verdicts.verdict import Verdict
from py_scheduler.model.meta import Ref


class Site(NamedTuple):
    """Where an attempt is made."""

    cluster: Cluster
    stand_ins: StandIns | None = None  # None if the holds have been put in the cluster already


class Attempter:
    """It changes nothing but a site's stand-ins."""

    def __init__(self, context: Context, rules: Mapping[str, Rules], states: RootStates) -> None:
        self.context = context
        self._rules = rules
        self._states = states

    def attempt(self, root: Root, site: Site, held: list[Hold], now: float, draft: Draft | None = None) -> Outcome:
        """`held` are the holds that keep the root out."""
        state, shared = self._states[root.ref], self._states.shared
        if root.blocked:
            return Outcome(Park(root.ref, root.blocked, Change.NODE | Change.OBJECT), None, state.retries, shared)
        try:
            if root.vacancies:
                return self._review(root, site, held, now)
            attempt = Attempt(
                self.context,
                root,
                cluster=site.cluster,
                rules=self._rules[root.scheduler],
                state=state,
                shared=shared,
                held_against=held,
                now=now,
                draft=draft,
            )
            if site.stand_ins is not None:
                site.stand_ins.arrange(placements_by_root(held))
            return attempt.decide()
        except Exception as error:
            site.cluster.rollback(0)
            return self.failure(root.ref, error, now)

    def failure(self, ref: Ref, error: Exception, now: float) -> Outcome:
        """The root waits with the error as its verdict, and backs off."""
        retries = self._states[ref].retries
        bind = retries.bind.failed(self.context.settings, now)
        park = Park(ref, Verdict(Reason.ERROR, PlanningFailed(ref, error)), Change.NONE, bind.after)
        return Outcome(park, None, replace(retries, bind=bind), self._states.shared)

    def _review(self, root: Root, site: Site, held: list[Hold], now: float) -> Outcome:
        """The turn of a home. Its outcome is a hold, which the keeper takes."""
        assert root.tree is not None
        if site.stand_ins is not None:
            site.stand_ins.arrange(placements_by_root(held))
        placements, enough = Review(root.vacancies, root.tree, self._rules[root.scheduler], site.cluster).places()
        hold = Hold(order=self.context.policy.order(root), placements=placements, since=now, partial=not enough)
        wakes = Change.NONE if len(placements) == len(root.pods) else Change.NODE | Change.POD_LEFT
        park = Park(root.ref, QUEUED, wakes, urgency=Urgency.URGENT)
        return Outcome(park, hold, NO_RETRIES, self._states.shared)

    def attempt_slowly(
        self, ref: Ref, site: Site, now: float, draft: Draft | None = None
    ) -> tuple[Root, Outcome] | None:
        """For a `work.Task`, on a replica that has just caught up. None if it must begin again, or has no root."""
        with work.allowance():
            root = root_at(ref, self.context.world)
        if root is None:
            return None
        try:
            held = self.context.holds.against(root, now)
        except Exception as error:
            return root, self.failure(ref, error, now)
        shared, retries = self._states.shared, self._states[ref].retries
        outcome = self.attempt(root, site, held, now, draft)
        if self._states[ref].retries is not retries:  # an earlier eviction has been refused meanwhile
            return None
        # Other roots may have added to the shared records meanwhile.
        return root, outcome._replace(shared=self._states.shared) if outcome.shared is shared else outcome

    def needs_only_room(self, root: Root, outcome: Outcome) -> bool:
        """Whether an outcome is a plan that other roots can spoil only by taking its room or by avoiding its pods.

        It is for a whole tree under no limit, with no vacancies and no bound pods, which could be evicted meanwhile.
        Its pods have no grants, and no rules about others.
        """
        plan, policy = outcome.action, self.context.policy
        if not isinstance(plan, Bind) or outcome.hold or root.home or root.tree is None or root.blocked:
            return False
        if root.ref != root.tree.top.group.ref or root.tree.top.bound_pods or self._states[root.ref].advice is not None:
            return False
        try:
            shapes = {pod.shape for pod in root.pods}
            independent = all(self._rules[root.scheduler].coupling(shape).independent for shape in shapes)
            unlimited = not policy.headroom(policy.order(root), (), (), None)
        except Exception:  # a full check meets it again, and reports it
            return False
        return independent and unlimited and not any(each.grants for each in work.each(plan.placements, 0.1))

    def confirm(self, ref: Ref, site: Site, now: float, draft: Draft) -> tuple[Root, Outcome] | None:
        """Like `attempt_slowly`, for an unchanged root whose draft needs only its room. None if it takes an attempt."""
        with work.allowance():
            root = root_at(ref, self.context.world)
        outcome, drift, cluster = draft.outcome, draft.drift, site.cluster
        if root is None or outcome.retries is not self._states[ref].retries or not self.needs_only_room(root, outcome):
            return None
        assert root.subtree is not None and site.stand_ins is not None and isinstance(outcome.action, Bind)
        placements = outcome.action.placements
        if drift.nodes and any(part.group.topology for part in root.subtree.walk()):
            return None
        try:
            if self.context.policy.obstacle(root) or not cluster.nodes.keys() >= {each.node for each in placements}:
                return None
            held = self.context.holds.against(root, now)
            site.stand_ins.arrange(placements_by_root(held))
            drift = Drift([*drift.placements, *(each for hold in held for each in hold.placements)], drift.nodes)
            sound = undisturbed(placements, self._rules[root.scheduler], Nodes(cluster), drift)
        except Exception:  # the attempt meets it again, and reports it
            cluster.rollback(0)
            return None
        return (root, outcome._replace(shared=self._states.shared)) if sound else None

    def reservations(self) -> list[Order]:
        return [hold.order for hold in self.context.holds.reservations]

    def only_reserves(self, outcome: Outcome) -> bool:
        reserves = isinstance(outcome.action, Park) and outcome.hold is not None and outcome.hold.reservation
        return reserves and outcome.shared is self._states.shared

    def affects_others(self, root: Root, outcome: Outcome) -> bool:
        """Whether an outcome takes room, or changes what other roots go by."""
        if isinstance(outcome.action, Bind | Evict) or outcome.revoked or outcome.shared is not self._states.shared:
            return True
        held = self.context.holds.by_root.get(root.ref)
        return outcome.hold is not None and (held is None or held.placements is not outcome.hold.placements)
