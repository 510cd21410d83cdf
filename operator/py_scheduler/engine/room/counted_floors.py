"""Lower bounds on the `Cost` of making room, from how many pods must go from each node.

They take each pod to be as large as the node's largest, and bound each field of a cost on its own. So they are exact
where a node's pods are alike, for a small part of the work of `close_floors`, whose arrays they share.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import Floats, Mask
from py_scheduler.engine.room.close_floors import CELLS_PER_TICK, Lack, Shared, largest, summed
from py_scheduler.engine.room.floors import fewest_victims, free_of_charge


class Counted(NamedTuple):
    """The pods on each node. Those that are leaving anyway have the lowest level of all."""

    level: Floats
    may_go: Mask
    gangs: Shared | None
    budgets: Shared | None


def counted_costs(pods: Counted, lacks: Sequence[Lack], requests: Sequence[int], wanted: int) -> Floats:
    """An array as in `floors`. `lacks` may hold the amounts of pods that must stay."""
    work.spend(pods.level.size / CELLS_PER_TICK)
    nodes, width = pods.level.shape
    floors = free_of_charge(nodes)
    over, level, broken, for_each_place = floors
    leaving = pods.level == -math.inf if pods.level[:, 0].min() == -math.inf else None
    running = (pods.may_go if leaving is None else pods.may_go & ~leaving).astype(np.float64)
    victims = np.zeros(nodes)
    for (missing, held), amount in zip(lacks, requests, strict=True):
        free = amount - missing + (0 if leaving is None else summed(held * leaving))
        in_all, for_each = fewest_victims(amount, free, np.maximum(largest(held * running), 1), wanted)
        victims, for_each_place[:] = np.maximum(victims, in_all), np.maximum(for_each_place, for_each)
    last = victims - 1 + (0 if leaving is None else np.count_nonzero(leaving, axis=1))
    highest = pods.level[np.arange(nodes), np.clip(last, 0, width - 1).astype(np.int64)]
    level[:] = np.where(victims > 0, highest, -math.inf)
    if budgets := pods.budgets:
        over[:] = _beyond(budgets.left, budgets.total(running), victims)
    if gangs := pods.gangs:
        members = gangs.total(running)
        most = 1 if gangs.first is None else np.maximum(largest(members), 1)
        broken[:] = np.ceil(_beyond(gangs.left, members, victims) / most)
    return floors


def _beyond(left: Floats, drawing: Floats, victims: Floats) -> Floats:
    """How many of each node's victims the allowances can't spare. `drawing` counts the pods that draw on each."""
    return np.maximum(victims - summed(np.minimum(left, drawing)), 0)
