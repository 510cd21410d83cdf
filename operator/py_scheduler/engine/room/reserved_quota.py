"""A reservation of what comes free under a limit, for a root that the limit keeps waiting."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from py_scheduler.engine import work
from py_scheduler.engine.nodes.cluster import Cluster, Placement
from py_scheduler.engine.policy import Limit
from py_scheduler.engine.room.finishers import Finishers
from py_scheduler.engine.room.holds import Hold, Kept
from py_scheduler.engine.room.quota_victims import Overdraft
from py_scheduler.engine.room.reserved_room import uids_of
from py_scheduler.engine.search.goal import Goal
from py_scheduler.engine.search.replay import current


@dataclass(frozen=True, eq=False, kw_only=True)
class QuotaReservation(Hold):
    """It has no `placements`, so it keeps nobody off a node."""

    keeps = Kept.QUOTA

    plan: list[Placement]  # what counts against the limits


def counted(hold: Hold) -> list[Placement]:
    """What a hold counts as, against a limit."""
    return hold.plan if isinstance(hold, QuotaReservation) else hold.placements


@dataclass(frozen=True)
class ReservedQuota:
    limits: Sequence[Limit]
    finishers: Finishers
    cluster: Cluster

    def blockers(self, plan: Sequence[Placement], awaited: Collection[str] = ()) -> frozenset[str] | None:
        """The UIDs of the pods that have to end before the plan is within the limits. None if no pods' end would do.

        They are those that are `awaited` already, and then those that are expected to end soonest.
        """
        after_others = [structs.replace(limit, left=limit.left - limit.owed) for limit in self.limits]
        overdraft = Overdraft(plan, after_others, self.cluster)
        units = overdraft.units(sorted(awaited), self.finishers)
        overdraft.take(units)
        for limit in overdraft.passed:
            others = [unit for unit in overdraft.units(limit.pods, self.finishers) if unit not in overdraft.taken]
            overdraft.take_useful(work.ordered(others, lambda unit: (unit.level, unit.placements[0].pod.name), 1))
        return None if overdraft.passed else uids_of(overdraft.taken)

    def as_it_stands(self, hold: QuotaReservation, goal: Goal) -> Hold | None:
        """With the pods that it waits for now. None if it could no longer serve."""
        plan = current(goal, hold.plan, self.cluster)
        blockers = None if plan is None else self.blockers(plan, hold.blockers)
        return None if blockers is None else replace(hold, blockers=blockers)
