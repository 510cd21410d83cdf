"""Finds pods that could run elsewhere, so that a goal fits in the room that they leave.

Only lone pods move, and only into room that is free once the goal has been placed. No disruption budget is exceeded,
and no more accelerators are restarted than the goal gains.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

from msgspec.structs import replace as with_fields

from py_scheduler.engine import work
from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.room.displacement import displace
from py_scheduler.engine.room.units import Displacement, Unit, cost, lift
from py_scheduler.engine.room.victims import Victims
from py_scheduler.engine.search.goal import Goal
from py_scheduler.engine.search.problem import Problem, StepBudget
from py_scheduler.engine.search.replay import replay
from py_scheduler.engine.search.solver import DEFAULT_STEPS, NoFit, solve
from py_scheduler.engine.vacancies.owners import owner_of
from py_scheduler.engine.world import World
from py_scheduler.model.accelerators import accelerator_count
from py_scheduler.model.moves import MOST_MOVES
from py_scheduler.model.owners import Controller
from py_scheduler.model.pods import Pod, State
from py_scheduler.model.shapes import Shape

ROUNDS = 6  # sets of pods that are tried


class Moves(NamedTuple):
    placements: list[Placement]  # of the goal
    moved: list[Placement]  # each running pod, on its new node


def may_be_moved(pod: Pod, rules: Rules, world: World) -> bool:
    return is_lone(pod, rules, world) and comes_back_alike(pod, world)


def is_lone(pod: Pod, rules: Rules, world: World) -> bool:
    """Whether it is in no group, and these are the rules that would place it again."""
    return pod.uid not in world.forest.leaf_of and pod.scheduler in rules.profile.names


def comes_back_alike(pod: Pod, world: World) -> bool:
    """Whether a controller would replace just this pod, with one like it. A Job's pod would lose its work."""
    owner = owner_of(pod, world.cluster.objects.find)
    if not isinstance(owner, Controller) or owner.deleting or not owner.size:
        return False
    return owner.rollout.current_revision == owner.rollout.update_revision


def enough_in_all(goal: Goal, rules: Rules, nodes: Nodes) -> bool:
    """Moves free nothing, so all that the goal needs must be free somewhere."""
    demand = Problem(goal, rules, nodes).demand(goal)
    work.spend(len(demand) * nodes.pass_ticks)
    return all(nodes.free(name).clip(0).sum(dtype=float) >= amount for name, amount in demand.items())


def find_moves(
    goal: Goal, rules: Rules, nodes: Nodes, victims: Victims, may_move: Callable[[Pod], bool]
) -> Moves | None:
    """The cluster is left as it was."""
    movable = _Movable(victims, may_move, rules, nodes)
    for _ in range(ROUNDS):
        found = displace(goal, rules, nodes, movable, StepBudget(DEFAULT_STEPS), least=True)
        if not found or not found.units:
            return None
        pods = [unit.placements[0].pod for unit in found.units]
        gained = _accelerators((each.pod for each in found.placements), rules)
        if len(pods) > MOST_MOVES or cost(found.units).over_budget:
            return None
        if _accelerators(pods, rules) <= gained and (moved := _new_places(found, rules, nodes)):
            return Moves(found.placements, moved)
        movable.staying.add(max(found.units, key=lambda unit: unit.size).placements[0].pod.uid)
    return None


def _accelerators(pods: Iterable[Pod], rules: Rules) -> int:
    return sum(accelerator_count(pod.shape.requests, rules.profile.accelerators) for pod in work.each(pods, 2))


def _new_places(found: Displacement, rules: Rules, nodes: Nodes) -> list[Placement] | None:
    running = {unit.placements[0].pod.uid: unit.placements[0].pod for unit in found.units}
    pods = [with_fields(pod, node=None, state=State.PENDING) for pod in running.values()]
    with nodes.cluster.trial():
        lift(found.units, nodes.cluster)
        if replay(found.placements, rules, nodes) is None:
            return None
        goal = Goal(ref=pods[0].ref, need=len(pods), pods=pods)
        placed = solve(Problem(goal, rules, nodes), StepBudget(DEFAULT_STEPS))
        if isinstance(placed, NoFit):
            return None
    # The replacements may be bound before the goal's pods are, and must not be in their way then.
    with nodes.cluster.trial():
        lift(found.units, nodes.cluster)
        if replay([*placed, *found.placements], rules, nodes) is None:
            return None
    return [each._replace(pod=running[each.pod.uid]) for each in placed]


class _Movable:
    """Those victims that would fit on another node. Each costs as much as it has accelerators."""

    def __init__(self, victims: Victims, may_move: Callable[[Pod], bool], rules: Rules, nodes: Nodes) -> None:
        self.tiers = victims.tiers
        self.counted_floors = victims.counted_floors
        self.floors = victims.floors
        self.staying: set[str] = set()  # UIDs
        self._victims = victims
        self._may_move = may_move
        self._rules = rules
        self._nodes = nodes
        self._units: dict[str, Unit | None] = {}
        # As it is now, since pods are asked about while others are lifted.
        self._free = {name: nodes.free(name) for name in work.each(nodes.cluster.resources_in_use, nodes.pass_ticks)}
        self._roomy: dict[Shape, list[str]] = {}

    def unit(self, placement: Placement) -> Unit | None:
        uid = placement.pod.uid
        if uid not in self._units:
            self._units[uid] = self._unit(placement)
        return None if uid in self.staying else self._units[uid]

    def _unit(self, placement: Placement) -> Unit | None:
        pod, unit = placement.pod, self._victims.unit(placement)
        if unit is None or unit.size != 1 or pod.problem or not self._may_move(pod):
            return None
        # The Eviction API refuses a pod that several budgets cover.
        if len(unit.charges) > 1 or cost([unit]).over_budget or self._nodes_with_room(pod) in ([], [pod.node]):
            return None
        return replace(unit, size=max(1, _accelerators([pod], self._rules)))

    def _nodes_with_room(self, pod: Pod) -> list[str]:
        """The first two, by labels, taints and requests alone."""
        if pod.shape not in self._roomy:
            fits = ~self._rules.statically_refused(pod, self._nodes)
            for name, amount in pod.shape.requests.items():
                work.spend(self._nodes.pass_ticks)
                if self._rules.checks(name):
                    fits &= self._free.get(name, 0) >= amount
            self._roomy[pod.shape] = [self._nodes.name(at) for at in fits.nonzero()[0][:2].tolist()]
        return self._roomy[pod.shape]
