"""Lets a root that has waited long collect the room that comes free on one set of nodes.

The nodes are those that are expected to be free soonest. Their room is idle until then, so the longer that is likely to
take, the longer the root must have waited. A reservation from which no pod leaves for a long time lapses, and its root
pauses before it reserves again.

A gang that was whole and has lost members reserves at once, however many others do.

A root that a limit keeps waiting reserves what comes free under that limit instead, by the same rules.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from py_scheduler.engine import work
from py_scheduler.engine.nodes.plugin import Change
from py_scheduler.engine.queue import Order
from py_scheduler.engine.remedies.remedy import Case, Proposal, Remedy, waiting_since
from py_scheduler.engine.room.backfill import Backfill, time_to_collect
from py_scheduler.engine.room.displacement import displace
from py_scheduler.engine.room.finishers import Finishers
from py_scheduler.engine.room.group_stakes import subtree_of
from py_scheduler.engine.room.holds import Hold, Kept
from py_scheduler.engine.room.reserved_quota import QuotaReservation, ReservedQuota
from py_scheduler.engine.room.reserved_room import ReservedRoom, uids_of
from py_scheduler.engine.room.stays import HOUR, NEVER, expected_stay
from py_scheduler.engine.room.units import Displacement
from py_scheduler.engine.room.victims import bound_members
from py_scheduler.engine.roots import Root
from py_scheduler.engine.search.solver import NoFit
from py_scheduler.engine.verdicts import facts
from py_scheduler.model.backoff import backoff
from py_scheduler.model.pods import Pod

# How long a reservation lasts without progress: at least this many times reserveAfterSeconds, and at most a day.
LEAST_PATIENCE = 5
MOST_PATIENCE = 24 * HOUR
# A root reserves once it has waited this many times as long as the room is likely to be idle.
# docs/full-cluster.md names the traces on which it was chosen.
WAIT_PER_IDLE = 3
# Until then it looks again whenever its wait has grown by this share.
LOOK_AGAIN = 0.1


@dataclass(frozen=True)
class Lapses:
    """Of one root's reservations."""

    count: int = 0
    pause_ends: float = 0.0


@dataclass(frozen=True)
class EndlessPods:
    """Services behind which a reservation lapsed. No root reserves behind them during that root's pause, or roots
    would take turns at keeping a node idle.
    """

    until: Mapping[str, float] = field(default_factory=dict)  # by UID

    def at(self, now: float) -> dict[str, float]:
        return {uid: until for uid, until in self.until.items() if now < until}


class Reserve(Remedy):
    """It also adds to the verdict whose room keeps the root out."""

    def propose(self, case: Case, so_far: Proposal) -> Proposal:
        if not (case.needs_room or _may_starve_at_a_limit(case)):
            return so_far.noting(*_about_others(case)) if case.over_limit else so_far
        # A reservation serves only for what the root lacks now: quota, or room.
        hold = self.holds.by_root.get(case.root.ref) if case.over_limit else so_far.hold
        if hold and hold.keeps is _lacking(case):
            so_far = self._review(case, so_far, hold)
        elif so_far.hold:
            so_far = replace(so_far, hold=None)
        lapses = so_far.retries.remedies.get(Lapses)
        due = max(self.due(case.root), lapses.pause_ends)
        if so_far.hold is None and case.now >= due:
            so_far = self._begin(case, so_far, lapses)
        if hold := so_far.hold:
            until = min(hold.lapses, hold.backfill.sizes_until if hold.backfill.sizes else math.inf)
            note = facts.ReservingQuota() if case.over_limit else facts.Reserving(tuple(hold.nodes))
            so_far = so_far.noting(note, until=until)
        elif case.now < due:
            so_far = so_far.noting(*[facts.ReservationLapsed()] * (case.now < lapses.pause_ends), until=due)
        else:
            so_far = so_far.noting(until=min(so_far.shared.get(EndlessPods).at(case.now).values(), default=math.inf))
        return so_far.noting(*_about_others(case)) if case.held_against else so_far

    def due(self, root: Root) -> float:
        if not self.settings.reserve_after_seconds or not self.settings.max_reservations:
            return math.inf
        if self._mends(root):
            return -math.inf
        return waiting_since(root) + self.settings.reserve_after_seconds

    def _mends(self, root: Root) -> bool:
        return bool(self.settings.hold_seconds) and root.home is not None and root.home.bereft and root.short

    def _review(self, case: Case, so_far: Proposal, hold: Hold) -> Proposal:
        """Keeps the root's reservation, lets it lapse, or drops it because its nodes could no longer serve."""
        if hold.mending and not self._mends(case.root):
            return replace(so_far, hold=None)
        lapses = so_far.retries.remedies.get(Lapses)
        awaited = hold.blockers - hold.latecomers
        if (served := self._as_it_stands(case, hold)) is None:
            return replace(so_far, hold=None)
        if case.now >= hold.backfill.sizes_until:
            served = replace(served, latecomers=served.blockers - awaited)
        if not awaited <= served.blockers:
            served = self._with_patience(case, served, lapses)
        if case.now >= served.lapses:
            return self._lapse(case, so_far, served, lapses)
        return replace(so_far, hold=self._with_backfill(case, replace(served, order=case.order)))

    def _as_it_stands(self, case: Case, hold: Hold) -> Hold | None:
        if isinstance(hold, QuotaReservation):
            finishers = Finishers(case.root, self.world, case.cluster, case.now)
            return ReservedQuota(case.limits, finishers, case.cluster).as_it_stands(hold, case.goal)
        room = ReservedRoom(case.root, case.goal, case.rules, case.cluster, self.world, case.now)
        served = room.as_it_stands(hold)
        return served and room.with_free_places(served, case.nodes, case.budget, case.draft)

    def _rivals(self, case: Case) -> list[Order]:
        """The other roots that share its `maxReservations`. Those that reserve quota share it within a line."""
        pool = (lambda order: order.line) if case.over_limit else self.policy.reservation_pool
        counted = (hold for hold in self.holds.reservations if hold.keeps is _lacking(case) and not hold.mending)
        others = (hold.order for hold in counted if hold.order.ref != case.root.ref)
        return [order for order in others if pool(order) == pool(case.order)]

    def _begin(self, case: Case, so_far: Proposal, lapses: Lapses) -> Proposal:
        mends = self._mends(case.root)
        displaced = [] if mends else self._rivals(case)[self.settings.max_reservations - 1 :]
        if displaced and (
            self.policy.is_behind(case.order, displaced[0])
            # A root that has had its turn takes one only from those that it outranks.
            or (lapses.count and not self.policy.outranks(case.order, displaced[0]))
        ):
            if case.over_limit:  # a reservation of room is of no use to it, and the end of any hold is such a change
                return replace(so_far, wakes=so_far.wakes | Change.POD_LEFT)
            return replace(so_far, awaits_reservation=True)
        staying = [*so_far.shared.get(EndlessPods).at(case.now), *(self._idle_members() if mends else ())]
        finishers = Finishers(case.root, self.world, case.cluster, case.now, staying)
        found = displace(case.goal, case.rules, case.nodes, finishers, case.budget, case.draft, tries=case.tries)
        if found is NoFit.GAVE_UP:
            return replace(so_far.noting(facts.RemedyGaveUp("nodes to reserve")), gave_up=True)
        hold = self._new_hold(case, found, finishers) if found else None
        if hold is None:  # it would not fit even if every pod ended, until the nodes change or others' holds end
            return replace(
                so_far, wakes=so_far.wakes | Change.NODE | (Change.POD_LEFT if case.held_against else Change.NONE)
            )
        hold = replace(hold, reservation=True, mending=mends)
        if not mends and self.world.run_times.longest:
            waited = case.now - waiting_since(case.root)
            if waited < WAIT_PER_IDLE * time_to_collect(_blockers(case, hold), self.world, case.now):
                return so_far.noting(facts.ReservationTooCostly(), until=case.now + max(1.0, waited * LOOK_AGAIN))
            hold = replace(hold, backfill=Backfill(sizes_until=case.now + waited))
        hold = self._with_backfill(case, self._with_patience(case, hold, lapses))
        return replace(so_far, hold=hold, revoked=(*so_far.revoked, *(order.ref for order in displaced)))

    def _new_hold(self, case: Case, found: Displacement, finishers: Finishers) -> Hold | None:
        order, plan = case.order, found.placements
        if not case.over_limit:
            return Hold(order=order, placements=plan, since=case.now, blockers=uids_of(found.units))
        if (blockers := ReservedQuota(case.limits, finishers, case.cluster).blockers(plan)) is None:
            return None
        return QuotaReservation(order=order, placements=[], plan=plan, since=case.now, blockers=blockers)

    def _idle_members(self) -> Iterator[str]:
        """The UIDs of the pods in gangs that wait to be mended. Two such gangs must not wait for each other's end."""
        for home in work.each(list(self.world.homes.by_ref.values()), 3):
            if home.bereft and (whole := subtree_of(home.group, self.world)):
                yield from bound_members(whole)

    def _with_backfill(self, case: Case, hold: Hold) -> Hold:
        return replace(
            hold, backfill=hold.backfill.renewed(_blockers(case, hold), hold.placements, self.world, case.now)
        )

    def _with_patience(self, case: Case, hold: Hold, lapses: Lapses) -> Hold:
        """The hold with time enough for the blockers that are expected to end, and with more after each lapse."""
        stay = self._longest_stay(case, hold)
        return replace(hold, lapses=case.now + self._patience(stay, lapses.count if stay else 0))

    def _lapse(self, case: Case, so_far: Proposal, hold: Hold, lapses: Lapses) -> Proposal:
        now = case.now
        pause_ends = now + self._patience(self._longest_stay(case, hold), lapses.count)
        own = so_far.retries.remedies.having(Lapses(lapses.count + 1, pause_ends))
        blockers = work.each(_blockers(case, hold), 2)
        endless = {pod.uid: pause_ends for pod in blockers if expected_stay(pod, self.world, now) >= NEVER}
        shared = so_far.shared.having(EndlessPods(so_far.shared.get(EndlessPods).at(now) | endless))
        return replace(so_far, hold=None, retries=replace(so_far.retries, remedies=own), shared=shared)

    def _patience(self, stay: float, lapses: int) -> float:
        least = LEAST_PATIENCE * self.settings.reserve_after_seconds
        return backoff(lapses + 1, least + stay, max(least, MOST_PATIENCE))

    def _longest_stay(self, case: Case, hold: Hold) -> float:
        stays = (expected_stay(pod, self.world, case.now) for pod in work.each(_blockers(case, hold), 2))
        return max((stay for stay in stays if stay < NEVER), default=0)


def _lacking(case: Case) -> Kept:
    return Kept.QUOTA if case.over_limit else Kept.ROOM


def _limit_met(case: Case) -> facts.OverHeadroom | None:
    finding = case.diagnose().finding if case.over_limit else None
    return finding if isinstance(finding, facts.OverHeadroom) else None


def _may_starve_at_a_limit(case: Case) -> bool:
    """Nothing smaller can overtake a root that asks for just one."""
    over = _limit_met(case)
    return over is not None and over.wanted > 1 and bool(case.goal.missing)


def _about_others(case: Case) -> Iterator[facts.Note]:
    """Whose hold keeps the root out."""
    if over := _limit_met(case):
        met = over.queue, over.resource, over.model
        others = (limit.reserved_for for limit in case.limits if (limit.queue, limit.resource, limit.model) == met)
        yield from map(facts.QuotaReservedFor, filter(None, others))
    elif (orders := [hold.order for hold in case.held_against if hold.placements]) and not case.hopeless:
        yield facts.RoomHeldFor(min(orders).ref)


def _blockers(case: Case, hold: Hold) -> list[Pod]:
    return [case.cluster.placements[uid].pod for uid in work.each(hold.blockers, 1)]
