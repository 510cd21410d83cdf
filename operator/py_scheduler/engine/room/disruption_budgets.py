"""How many pods each PodDisruptionBudget can still lose."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from py_scheduler.engine import work
from py_scheduler.engine.nodes.selecting import Selecting
from py_scheduler.engine.nodes.store import Store
from py_scheduler.model.context import DisruptionBudget
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod

# How long a budget's status may take to show an eviction.
STATUS_LAG_SECONDS = 30.0


class DisruptionBudgets:
    """Finds the budgets that cover a pod."""

    def __init__(self, objects: Store) -> None:
        self._budgets = Selecting(objects, "PodDisruptionBudget", DisruptionBudget, lambda budget: budget.allowed)

    def covering(self, pod: Pod) -> list[DisruptionBudget]:
        budgets = self._budgets.of(pod)
        work.count(len(budgets))
        return [budget for budget in budgets if pod.name not in budget.disrupted]

    def tightest(self, pod: Pod) -> DisruptionBudget | None:
        """Of those that cover the pod, the one that allows the fewest disruptions."""
        for budget in self._budgets.of(pod):
            if pod.name not in budget.disrupted:
                return budget
            work.count(0.2)
        return None


@dataclass(frozen=True)
class SpentBudgets:
    """Our own recent evictions, which the budgets' status may not show yet."""

    # What each budget had left after the last of them, and until when that holds.
    ceilings: Mapping[Ref, tuple[int, float]] = field(default_factory=dict)

    def left(self, budget: DisruptionBudget, now: float) -> int:
        ceiling, until = self.ceilings.get(budget.ref, (0, -math.inf))
        return max(0, min(budget.allowed, ceiling) if now < until else budget.allowed)

    def at(self, now: float) -> dict[Ref, int]:
        """The ceilings that still hold."""
        return {ref: ceiling for ref, (ceiling, until) in work.each(self.ceilings.items(), 0.2) if now < until}

    def after(self, charged: Iterable[DisruptionBudget], now: float) -> "SpentBudgets":
        """`charged` has each budget once for every victim that it covers."""
        ceilings = {ref: entry for ref, entry in self.ceilings.items() if now < entry[1]}
        for budget, count in work.each(Counter(charged).items(), 1):
            ceilings[budget.ref] = (self.left(budget, now) - count, now + STATUS_LAG_SECONDS)
        return SpentBudgets(ceilings)
