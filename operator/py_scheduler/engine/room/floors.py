"""Lower bounds on the `Cost` of making room on each node, as an array with one row for each of its four fields."""

from collections.abc import Iterable

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import Floats, Ints, Mask
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.room.obstacles import EvictionProblem, Obstacle
from py_scheduler.engine.room.occupancy import NodesAfterEvictions, Occupancy, PodClass
from py_scheduler.engine.room.units import Cost, LiftedUnits
from py_scheduler.engine.search.problem import Peers

LEVEL, PODS = 1, 3
ROUGH_TIERS = 4  # the lowest levels, which `rough` tells apart


def free_of_charge(nodes: int) -> Floats:
    return np.repeat(np.array([Cost()]).T, nodes, axis=1)


def rough(problem: EvictionProblem, peers: Peers, scope: Nodes, wanted: int) -> Floats:
    """From sums alone, knowing no gang or budget. No more than `wanted` places count as gained."""
    tiers = problem.candidates.tiers
    work.spend(len(tiers) + 10 * len(peers.requests) * scope.pass_ticks)
    floors = free_of_charge(len(scope))
    lowest = tiers[:ROUGH_TIERS]
    floors[LEVEL] = lowest[-1][0]
    for count in reversed(range(1, len(lowest))):
        classes = frozenset(pod_class for _, some in lowest[:count] for pod_class in some)
        floors[LEVEL, problem.room(peers, NodesAfterEvictions.of(scope, classes)) > 0] = lowest[count - 1][0]
    terminating: Iterable[PodClass] = (pod_class for _, some in tiers for pod_class in some if pod_class.terminating)
    leaving = NodesAfterEvictions.of(scope, terminating)
    occupancy, every = scope.cluster.index(Occupancy), [pod_class for _, some in tiers for pod_class in some]
    for resource, amount in peers.requests.items():
        free, each = leaving.free(resource).astype(np.float64), float(max(1, occupancy.largest(every, resource)))
        floors[PODS] = np.maximum(floors[PODS], fewest_victims(amount, free, each, wanted)[1])
    return floors


def fewest_victims(amount: int, free: Floats, each: Floats | float, wanted: int) -> tuple[Floats, Floats]:
    """How many pods must go for `amount` if none holds more than `each`: in all, and for each place that is gained."""
    pods = np.maximum(np.ceil((amount - free) / each), 0)
    places = np.clip((pods * each + np.maximum(free, 0)) / amount, 1, wanted)  # more pods give no more for each
    return pods, pods / places


def of_blockers(obstacle: Obstacle, lifted: LiftedUnits, peers: Peers, scope: Nodes, wanted: int) -> Floats:
    """From the units on each refused node that the refusal names."""
    work.spend(10 * scope.pass_ticks)
    floors = free_of_charge(len(scope.layout))
    for position, hosted in work.each(obstacle.removable.hosted.items(), 2):
        if obstacle.refusal.nodes[position] and (units := lifted.still_there(hosted)):
            sets = [units] if obstacle.blockers.every else [[unit] for unit in units]
            floors[:, position] = min(map(lifted.cost, sets))
    floors = floors[:, scope.positions]
    short = [scope.free(resource) < amount for resource, amount in peers.requests.items()]
    floors[PODS] /= np.where(np.any(short, axis=0), wanted, 1)
    return floors


def higher(one: Floats, other: Floats) -> Floats:
    """For each node, the floor that is higher as a `Cost`."""
    return np.where(_above(one, other), one, other)


def below(floors: Floats, cost: Cost) -> Mask:
    """The nodes that could be cheaper than `cost`."""
    work.spend(10 + floors.shape[1] / 100)
    return _above(np.array([cost]).T, floors)


def _above(one: Floats, other: Floats) -> Mask:
    above = np.zeros(other.shape[1], np.bool_)
    for mine, theirs in zip(one[::-1], other[::-1], strict=True):
        above = (mine > theirs) | ((mine == theirs) & above)
    return above


def in_order(floors: Floats) -> Ints:
    """The indexes of the nodes, the lowest floor first."""
    work.spend(10 + floors.shape[1] / 10)
    return np.lexsort(floors[::-1])


def as_cost(floor: list[float]) -> Cost:
    over_budget, level, broken_gangs, pods = floor
    return Cost(int(over_budget), level, int(broken_gangs), pods)
