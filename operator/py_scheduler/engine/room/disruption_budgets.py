"""How many pods each PodDisruptionBudget can still lose."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from py_scheduler.engine.nodes.census import BySelector
from py_scheduler.engine.nodes.store import Store
from py_scheduler.model.context import DisruptionBudget
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod

# How long a budget's status may take to show an eviction.
STATUS_LAG_SECONDS = 30.0


class DisruptionBudgets:
    """Finds the budgets that cover a pod."""

    def __init__(self, objects: Store) -> None:
        self._objects = objects
        self._revision = -1
        self._by_namespace: dict[str, BySelector[DisruptionBudget]] = {}

    def covering(self, pod: Pod) -> list[DisruptionBudget]:
        if self._revision != self._objects.revision["PodDisruptionBudget"]:
            self._revision = self._objects.revision["PodDisruptionBudget"]
            self._by_namespace = {}
            for budget in self._objects.all("PodDisruptionBudget", DisruptionBudget):
                self._by_namespace.setdefault(budget.ref.namespace, BySelector()).add(budget.selector, budget)
        budgets = self._by_namespace.get(pod.namespace)
        if budgets is None:
            return []
        near = budgets.candidates(pod.labels)
        return [budget for budget in near if budget.selector.matches(pod.labels) and pod.name not in budget.disrupted]


@dataclass(frozen=True)
class SpentBudgets:
    """Our own recent evictions, which the budgets' status may not show yet."""

    # What each budget had left after the last of them, and until when that holds.
    ceilings: Mapping[Ref, tuple[int, float]] = field(default_factory=dict)

    def left(self, budget: DisruptionBudget, now: float) -> int:
        ceiling, until = self.ceilings.get(budget.ref, (0, -math.inf))
        return max(0, min(budget.allowed, ceiling) if now < until else budget.allowed)

    def after(self, charged: Iterable[DisruptionBudget], now: float) -> "SpentBudgets":
        """`charged` has each budget once for every victim that it covers."""
        ceilings = {ref: entry for ref, entry in self.ceilings.items() if now < entry[1]}
        for budget, count in Counter(charged).items():
            ceilings[budget.ref] = (self.left(budget, now) - count, now + STATUS_LAG_SECONDS)
        return SpentBudgets(ceilings)
