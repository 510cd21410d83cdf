"""One choice of the children and pods that make up a goal's minimum, and the groups among them that need a domain."""

from dataclasses import dataclass, field

import numpy as np

from py_scheduler.engine.nodes.arrays import Floats, Mask
from py_scheduler.engine.search import costs
from py_scheduler.engine.search.balance import NOWHERE
from py_scheduler.engine.search.goal import Goal
from py_scheduler.engine.search.matrices import Matrices
from py_scheduler.engine.search.problem import Peers, StepBudget
from py_scheduler.model.pods import Pod


@dataclass(eq=False)
class ConfinedGroup:
    """A group that has to stay within one domain."""

    keys: tuple[str, ...]  # the labels that make its domain, with those of its ancestors
    parent: "ConfinedGroup | None"
    fitting: Mask  # the nodes of the domains that its capacity bounds allow
    demand: Floats
    scope: Mask  # the nodes of its present domain
    domain: int = NOWHERE
    must_move: bool = False  # it has to leave that domain in the next round
    forced_moves: int = 0  # how often it has had to leave a domain
    overfull: bool = False  # the demand on its domain exceeds the capacity

    @property
    def can_stay(self) -> bool:
        """Whether it has a domain, within its parent's, and no reason to leave it."""
        outside_parent = self.parent is not None and (self.scope & ~self.parent.scope).any()
        return self.domain != NOWHERE and not (self.must_move or self.overfull or outside_parent)


@dataclass(eq=False)
class PodSet:
    """The chosen peers of one leaf."""

    peers: Peers
    group: ConfinedGroup
    pods: list[Pod] = field(default_factory=list)


class Selection:
    """Chooses the smallest children and pods, after multiplying each size by a random factor that grows with `noise`.

    With `require_preferred`, the narrowest preferred level that could hold a group counts as required.
    """

    def __init__(
        self,
        matrices: Matrices,
        random: np.random.Generator,
        budget: StepBudget,
        *,
        noise: float,
        require_preferred: bool,
    ) -> None:
        self._matrices, self._random, self._budget = matrices, random, budget
        self._noise, self._require_preferred = noise, require_preferred
        self.groups: list[ConfinedGroup] = []
        self.pod_sets: list[PodSet] = []
        everywhere = matrices.nodes.everywhere()
        self._add(matrices.problem.goal, ConfinedGroup((), None, everywhere, np.zeros_like(matrices.scale), everywhere))

    def _add(self, goal: Goal, group: ConfinedGroup) -> None:
        matrices = self._matrices
        self._budget.spend(costs.filter_steps(matrices.nodes) + len(goal.pods) // costs.SELECTED_PODS_PER_STEP)
        keys = tuple(dict.fromkeys([*group.keys, *filter(None, [goal.topology])]))
        if self._require_preferred:
            narrower = (tuple(dict.fromkeys([*keys, *goal.preferred[at:]])) for at in range(len(goal.preferred)))
            keys = next((some for some in narrower if self._fitting(goal, some).any()), keys)
        if keys != group.keys:
            group = ConfinedGroup(keys, group, self._fitting(goal, keys), np.zeros_like(matrices.scale), group.scope)
            self.groups.append(group)
        elif keys:
            group.fitting = group.fitting & self._fitting(goal, keys)
        if goal.leaf:
            self._add_pods(goal, group)
            return
        children = goal.open_children
        if len(children) > goal.missing:
            self._budget.spend(len(children) * costs.filter_steps(matrices.nodes))
            bulk = [
                matrices.demand(child) @ matrices.scale if matrices.bounds.placeable(child, keys).max() >= 1 else np.inf
                for child in children
            ]
            children = [children[at] for at in self._smallest(np.array(bulk), goal.missing)]
        for child in children:
            self._add(child, group)

    def _add_pods(self, leaf: Goal, group: ConfinedGroup) -> None:
        matrices = self._matrices
        numbers = np.array(matrices.numbers(leaf.pods))
        turn = np.zeros(len(numbers), np.int64)  # how many of its peers come before each pod
        for peers, pods in matrices.problem.members(leaf).items():
            turn[numbers == peers.number] = np.arange(len(pods))
        bulk = np.where(turn < matrices.room.sum(axis=1)[numbers], matrices.size[numbers] @ matrices.scale, np.inf)
        chosen = self._smallest(bulk, leaf.missing)
        pod_sets: dict[Peers, PodSet] = {}
        for at in chosen:
            peers = matrices.problem.peers[numbers[at]]
            pod_sets.setdefault(peers, PodSet(peers, group)).pods.append(leaf.pods[at])
        self.pod_sets += pod_sets.values()
        demand = matrices.size[numbers[chosen]].sum(axis=0)
        enclosing: ConfinedGroup | None = group
        while enclosing:
            enclosing.demand += demand
            enclosing = enclosing.parent

    def _smallest(self, bulk: Floats, count: int) -> list[int]:
        noisy = bulk * np.exp(self._noise * self._random.standard_normal(len(bulk)))
        return sorted(np.argsort(noisy, kind="stable")[:count].tolist())

    def _fitting(self, goal: Goal, keys: tuple[str, ...]) -> Mask:
        bounds = self._matrices.bounds
        return (bounds.copies(goal, keys)[bounds.ids(keys)] >= 1) & self._matrices.allowed(goal)
