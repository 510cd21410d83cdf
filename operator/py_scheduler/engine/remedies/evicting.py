"""What the remedies that evict other pods have in common."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

from py_scheduler.engine.decisions import Cause, Evict
from py_scheduler.engine.policy import Claim
from py_scheduler.engine.remedies.remedy import Case, Proposal, Remedy
from py_scheduler.engine.room.disruption_budgets import DisruptionBudgets, SpentBudgets
from py_scheduler.engine.room.holds import Hold
from py_scheduler.engine.room.victims import Victims


@dataclass(frozen=True, eq=False, kw_only=True)
class NominationAfterMoves(Hold):
    """Its blockers are being moved, and not preempted."""


class EvictingRemedy(Remedy):
    @cached_property
    def _budgets(self) -> DisruptionBudgets:
        return DisruptionBudgets(self.world.cluster.objects)

    def _victims(
        self, claim: Claim, case: Case, so_far: Proposal, *, foreign_below: float = -math.inf, unsettled: bool = False
    ) -> Victims:
        return Victims(
            case.root,
            world=self.world,
            cluster=case.cluster,
            claim=claim,
            budgets=self._budgets,
            spent=so_far.shared.get(SpentBudgets),
            now=case.now,
            foreign_below=foreign_below,
            spared=so_far.retries.eviction.protected,
            unsettled=unsettled,
        )

    def _evicting(self, eviction: Evict, blockers: frozenset[str], case: Case, so_far: Proposal) -> Proposal:
        """Proposes the eviction, holds the room that the `blockers` leave, and charges the victims' budgets."""
        kind = NominationAfterMoves if eviction.cause is Cause.MOVE else Hold
        charged = (budget for pod in eviction.victims for budget in self._budgets.covering(pod))
        return replace(
            so_far,
            action=eviction,
            hold=kind(order=case.order, placements=eviction.nominations, since=case.now, blockers=blockers),
            retries=replace(so_far.retries, eviction=replace(so_far.retries.eviction, refusal="")),
            shared=so_far.shared.having(so_far.shared.get(SpentBudgets).after(charged, case.now)),
        )
