"""One choice of the children and pods that make up a goal's minimum, and the groups among them that need a domain."""

from dataclasses import dataclass, field

import numpy as np

from py_scheduler.engine.nodes.arrays import Floats, Mask
from py_scheduler.engine.search import costs
from py_scheduler.engine.search.balance import NOWHERE
from py_scheduler.engine.search.goal import Goal
from py_scheduler.engine.search.problem import Peers, StepBudget
from py_scheduler.engine.search.stock import Stock
from py_scheduler.model.pods import Pod


@dataclass(eq=False)
class Fence:
    """A group that has to stay within one domain."""

    keys: tuple[str, ...]  # the labels that make its domain, with those of its ancestors
    parent: "Fence | None"
    fitting: Mask  # the nodes of the domains that its own sums allow
    demand: Floats
    scope: Mask  # the nodes of its present domain
    domain: int = NOWHERE
    driven_out: bool = False  # it has to leave that domain in the next round
    blame: int = 0  # how often it had to
    overfull: bool = False  # by sums

    @property
    def at_rest(self) -> bool:
        astray = self.parent is not None and (self.scope & ~self.parent.scope).any()
        return self.domain != NOWHERE and not (self.driven_out or self.overfull or astray)


@dataclass(eq=False)
class Lot:
    """The chosen peers of one leaf."""

    peers: Peers
    fence: Fence
    pods: list[Pod] = field(default_factory=list)


class Outline:
    """It chooses the smallest, with sizes blurred by `noise`. With `fussy`, a preferred level counts as required."""

    def __init__(
        self, stock: Stock, random: np.random.Generator, budget: StepBudget, *, noise: float, require_preferred: bool
    ) -> None:
        self._stock, self._random, self._budget = stock, random, budget
        self._noise, self._fussy = noise, require_preferred
        self.fences: list[Fence] = []
        self.lots: list[Lot] = []
        everywhere = stock.nodes.everywhere()
        self._add(stock.problem.goal, Fence((), None, everywhere, np.zeros_like(stock.scale), everywhere))

    def _add(self, goal: Goal, fence: Fence) -> None:
        stock = self._stock
        self._budget.spend(costs.filter_steps(stock.nodes) + len(goal.pods) // costs.SELECTED_PODS_PER_STEP)
        keys = tuple(dict.fromkeys([*fence.keys, *filter(None, [goal.topology])]))
        if self._fussy:
            narrower = (tuple(dict.fromkeys([*keys, *goal.preferred[at:]])) for at in range(len(goal.preferred)))
            keys = next((some for some in narrower if self._fitting(goal, some).any()), keys)
        if keys != fence.keys:
            fence = Fence(keys, fence, self._fitting(goal, keys), np.zeros_like(stock.scale), fence.scope)
            self.fences.append(fence)
        elif keys:
            fence.fitting = fence.fitting & self._fitting(goal, keys)
        if goal.leaf:
            self._add_pods(goal, fence)
            return
        children = goal.open_children
        if len(children) > goal.missing:
            self._budget.spend(len(children) * costs.filter_steps(stock.nodes))
            bulk = [
                stock.demand(child) @ stock.scale if stock.survey.placeable(child, keys).max() >= 1 else np.inf
                for child in children
            ]
            children = [children[at] for at in self._smallest(np.array(bulk), goal.missing)]
        for child in children:
            self._add(child, fence)

    def _add_pods(self, leaf: Goal, fence: Fence) -> None:
        stock = self._stock
        numbers = np.array(stock.numbers(leaf.pods))
        turn = np.zeros(len(numbers), np.int64)  # how many of its peers come before each pod
        for peers, pods in stock.problem.members(leaf).items():
            turn[numbers == peers.number] = np.arange(len(pods))
        bulk = np.where(turn < stock.room.sum(axis=1)[numbers], stock.size[numbers] @ stock.scale, np.inf)
        chosen = self._smallest(bulk, leaf.missing)
        lots: dict[Peers, Lot] = {}
        for at in chosen:
            peers = stock.problem.peers[numbers[at]]
            lots.setdefault(peers, Lot(peers, fence)).pods.append(leaf.pods[at])
        self.lots += lots.values()
        demand = stock.size[numbers[chosen]].sum(axis=0)
        around: Fence | None = fence
        while around:
            around.demand += demand
            around = around.parent

    def _smallest(self, bulk: Floats, count: int) -> list[int]:
        blurred = bulk * np.exp(self._noise * self._random.standard_normal(len(bulk)))
        return sorted(np.argsort(blurred, kind="stable")[:count].tolist())

    def _fitting(self, goal: Goal, keys: tuple[str, ...]) -> Mask:
        survey = self._stock.survey
        return (survey.copies(goal, keys)[survey.ids(keys)] >= 1) & self._stock.allowed(goal)
