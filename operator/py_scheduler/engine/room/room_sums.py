"""A quick test, from sums alone, of whether a goal could fit on some nodes once certain units have left them."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import Floats, Mask
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.room.obstacles import EvictionProblem
from py_scheduler.engine.room.units import Unit
from py_scheduler.engine.search.bounds import ROUNDING, fewest_pods

ENTRIES_PER_STEP = 1000


class RoomSums:
    """Free room is a matrix of nodes by resources. The test never fails where a placement exists."""

    def __init__(self, problem: EvictionProblem, nodes: Nodes) -> None:
        goal, peers = problem.goal, problem.peers
        self.resources = sorted({name for each in peers for name in each.requests})
        self.index = {name: index for index, name in enumerate(nodes.names)}
        work.spend(20 + len(peers) * len(self.resources) + len(nodes) / 5)
        self.free = self._by_resource([nodes.free(name) for name in self.resources], len(nodes))
        self.demand = np.array([problem.demand(goal).get(name, 0) for name in self.resources], np.float64)
        requests = np.array([[each.requests.get(name, 0) for name in self.resources] for each in peers], np.float64)
        self._asks = (requests > 0)[:, None, :]
        self._per_unit = ROUNDING / np.maximum(requests, 1)[:, None, :]
        emptied = problem.after_evictions(nodes)
        self._most = np.array([np.minimum(problem.room(each, emptied), len(each.pods)) for each in peers], np.float64)
        self._requests = requests
        self._least = np.array([problem.least(goal).get(each, 0) for each in peers])
        self._pods = fewest_pods(goal)
        self.steps = 1 + self._most.size * len(self.resources) // ENTRIES_PER_STEP  # that one test takes

    @staticmethod
    def _by_resource(columns: Sequence[object], nodes: int) -> Floats:
        return np.array(columns, np.float64).reshape(len(columns), nodes).T

    def freed_by(self, units: Iterable[Unit]) -> Floats:
        freed = np.zeros_like(self.free)
        for pod, node, _ in work.each((each for unit in units for each in unit.placements), 3):
            if node in self.index:
                freed[self.index[node]] += [pod.shape.requests.get(name, 0) for name in self.resources]
        return freed

    def exceeds(self, unit: Unit, slack: Mapping[str, float]) -> bool:
        """Whether a unit holds more of some resource on these nodes."""
        pods = [pod for pod, node, _ in work.each(unit.placements, 1) if node in self.index]
        return any(sum(pod.shape.requests.get(name, 0) for pod in pods) > most for name, most in slack.items())

    def usable(self, free: Floats) -> tuple[bool, Mask, Floats]:
        """Whether the goal could fit; the nodes that could take a pod; and the most that each could give its pods."""
        fitting = np.where(self._asks, np.floor(free * self._per_unit), np.inf).min(axis=2, initial=np.inf)
        places = np.clip(fitting, 0, self._most)
        usable = np.clip(free, 0, places.T @ self._requests)
        counts = places.sum(axis=1)
        enough = counts.sum() >= self._pods and (counts >= self._least).all()
        return bool(enough and (usable.sum(axis=0) * ROUNDING >= self.demand).all()), places.any(axis=0), usable
