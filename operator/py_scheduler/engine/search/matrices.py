"""A problem as matrices, for the searches that follow a failed greedy pass."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from py_scheduler.engine.nodes.arrays import PLENTY, Floats, Ints, Mask
from py_scheduler.engine.search import costs
from py_scheduler.engine.search.bounds import ROUNDING, CapacityBounds
from py_scheduler.engine.search.goal import Goal
from py_scheduler.engine.search.problem import Peers, Problem, StepBudget
from py_scheduler.model.pods import Pod
from py_scheduler.model.terms import Term

MOST_SLOT_MEASURES = 10


class Matrices:
    """The nodes that have room for any of the pods, as they were before the search. Rows go by `Peers.number`.

    A measure is something that adds up over pods and over nodes: a resource, or the slots for pods of one size. Slots
    catch what totals of resources miss: two nodes with 4 GPUs left have 8 in total, but no slot for a pod of 8.
    """

    def __init__(self, bounds: CapacityBounds, problem: Problem, budget: StepBudget) -> None:
        budget.spend(8 + (8 + 4 * len(problem.peers)) * costs.filter_steps(problem.scope))
        self.problem = problem
        self._budget = budget
        room = np.array([np.minimum(bounds.room(peers), len(peers.pods)) for peers in problem.peers])
        useful = room.sum(axis=0) > 0
        self.nodes = problem.scope.where(useful)
        self.bounds = CapacityBounds(problem, self.nodes)
        self.room: Ints = room[:, useful]
        self.resources = sorted({name for peers in problem.peers for name in peers.requests})
        self.requests: Ints = np.array(
            [[peers.requests.get(name, 0) for name in self.resources] for peers in problem.peers], np.int64
        )
        self.free = self.free_now()
        self.capacity, self.size = self._measures()
        self.scale: Floats = 1 / np.maximum(self.capacity.sum(axis=0), 1)
        self._demand: dict[Goal, Floats] = {}

    def free_now(self) -> Ints:
        """By node and resource."""
        free = np.array([self.nodes.free(name) for name in self.resources], np.int64)
        return np.maximum(free.reshape(len(self.resources), len(self.nodes)).T, 0)

    def demand(self, goal: Goal) -> Floats:
        """For each measure, the least that any way of satisfying the goal takes."""
        if goal not in self._demand:
            parts = self.size[self.numbers(goal.pods)] if goal.leaf else [*map(self.demand, goal.open_children)]
            self._demand[goal] = np.sort(parts, axis=0)[: goal.missing].sum(axis=0)
        return self._demand[goal]

    def numbers(self, pods: Iterable[Pod]) -> list[int]:
        return [self.problem.peers_of[pod.uid].number for pod in pods]

    def holds(self, scope: Mask, demand: Floats) -> bool:
        """Whether the nodes together have enough of every measure."""
        return bool((demand <= (scope @ self.capacity) * ROUNDING).all())

    def allowed(self, goal: Goal) -> Mask:
        """The nodes that have the goal's required label, with the pinned value if there is one."""
        if goal.topology is None:
            return self.nodes.everywhere()
        return self.nodes.has_label(goal.topology, *([] if goal.pinned is None else [goal.pinned]))

    @cached_property
    def helpers(self) -> dict[Peers, list[Peers]]:
        """For each set of peers that needs other pods, the peers that could help it."""
        dependent = [peers for peers in self.problem.peers if self.problem.needs_other_pods(peers)]
        self._budget.spend(len(dependent) * (1 + len(self.problem.peers) // costs.HELPER_CHECKS_PER_STEP))
        return {peers: list(dict.fromkeys(self.problem.helpers(peers))) for peers in dependent}

    def traits(self, peers: Peers) -> list[Ints | Mask]:
        if self.problem.plain(peers):
            return []
        filters = self.problem.rules.applicable(peers.pod.shape).dynamic
        return [trait for plugin in filters for trait in plugin.traits(peers.pod, self.nodes)]

    def _one_per_node(self) -> Iterator[Mask]:
        """Masks of peers that all avoid each other by one term, so that a node takes only one pod of them all."""
        problem = self.problem
        sharing: defaultdict[Term, list[int]] = defaultdict(list)
        for peers in problem.peers:
            for term in peers.coupling.avoids:
                if term.pods in peers.seen_by:
                    sharing[term].append(peers.number)
        for term in sorted(sharing, key=lambda term: -len(sharing[term]))[:MOST_SLOT_MEASURES]:
            if self.nodes.has_label(term.topology_key).all():
                yield np.isin(np.arange(len(problem.peers)), sharing[term])

    def _measures(self) -> tuple[Floats, Floats]:
        """What each node has of each measure, and what each pod takes."""
        usable = np.minimum(self.free, self.room.T @ self.requests.astype(np.float64))
        capacity, size = list(usable.T), list(self.requests.T)
        able = self.room > 0
        bulk = (self.requests / np.maximum(usable.sum(axis=0), 1)).sum(axis=1) / np.maximum(able.sum(axis=1), 1)
        for number in np.argsort(-bulk, kind="stable")[:MOST_SLOT_MEASURES]:
            slot = self.requests[number]
            if slot.any():
                capacity.append(copies_in(self.free, slot) * able[number])
                size.append(copies_in(self.requests, slot) * ~(able & ~able[number]).any(axis=1))
        for avoiding in self._one_per_node():
            capacity.append(able[avoiding].any(axis=0))
            size.append(avoiding)
        return (
            np.array(capacity, np.float64).reshape(len(capacity), len(self.nodes)).T,
            np.array(size, np.float64).reshape(len(size), len(able)).T,
        )


def copies_in(amounts: Ints, requests: Ints) -> Ints:
    """How often the requests go into the amounts. Resources run along the last axis of both."""
    copies: Ints = np.where(requests > 0, amounts // np.maximum(requests, 1), PLENTY).min(axis=-1, initial=PLENTY)
    return copies
