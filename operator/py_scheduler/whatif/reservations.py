"""Gives an offline scheduler the reservations of the running operator."""

from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.room.backfill import Backfill
from py_scheduler.engine.room.displacement import displace
from py_scheduler.engine.room.finishers import Finishers
from py_scheduler.engine.room.holds import Hold
from py_scheduler.engine.roots import root_at
from py_scheduler.engine.scheduler import Scheduler
from py_scheduler.engine.search.problem import StepBudget
from py_scheduler.engine.search.solver import DEFAULT_STEPS
from py_scheduler.whatif import trees


def restore_reservations(scheduler: Scheduler, now: float) -> None:
    """The operator keeps its reservations in memory, and shows only their nodes, in the status of their groups."""
    world = scheduler.world
    for group in trees.groups(world):
        if not (written := group.status.reservation) or not (root := root_at(group.ref, world)) or root.blocked:
            continue
        goal, nodes = root.goal(), Nodes(world.cluster)
        scope = nodes.where(nodes.layout.column(dict.fromkeys(written.nodes, 1)) > 0)
        if not (goal.missing and goal.reachable and scope):
            continue
        rules = scheduler.rules[root.scheduler]
        if found := displace(goal, rules, scope, Finishers(root, world, world.cluster, now), StepBudget(DEFAULT_STEPS)):
            blockers = [placement.pod for unit in found.units for placement in unit.placements]
            hold = Hold(
                order=scheduler.policy.order(root),
                placements=found.placements,
                since=now,
                reservation=True,
                blockers=frozenset(pod.uid for pod in blockers),
                backfill=Backfill().renewed(blockers, found.placements, world, now),
            )
            scheduler.holds.put(hold)
