"""Tries every choice of children and domains, and hands each to a packing. If all fail, there is no placement.

Of choices that are symmetric only one is tried: equal siblings take domains in rising order, and of the unused domains
that are interchangeable only the first is tried.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from py_scheduler.engine.nodes.arrays import Ints, Mask
from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.search import costs
from py_scheduler.engine.search.goal import Goal
from py_scheduler.engine.search.matrices import Matrices
from py_scheduler.engine.search.packing import Packing, Subsearch, first_found
from py_scheduler.engine.search.problem import StepBudget


class Task(NamedTuple):
    """A goal that has yet to get a domain within `scope`."""

    goal: Goal
    scope: Mask
    keys: tuple[str, ...] = ()  # the required labels of its ancestors
    previous: Goal | None = None  # the equal sibling before it


class Exhaustive:
    def __init__(self, matrices: Matrices, budget: StepBudget) -> None:
        self._matrices, self._problem, self._budget = matrices, matrices.problem, budget
        self._leaves: list[tuple[Goal, Mask]] = []
        self._domain: dict[Goal, int] = {}
        self._classes: dict[str, list[int]] = {}

    def run(self) -> list[Placement] | None:
        """Returns a placement, which stays in the cluster, or None if every choice failed."""
        return first_found(self._next([Task(self._problem.goal, self._matrices.nodes.everywhere())]))

    @property
    def complete(self) -> bool:
        """Whether a failed `run` proves that there is no placement.

        It doesn't if something that is never tried could help: the surplus of a satisfied group, or another grant.
        """
        members = self._problem.members(self._problem.goal)
        pods = [pod for some in members.values() for pod in some]
        if any(plugin.order_matters(pods, self._matrices.nodes) for plugin in self._problem.allocators(members)):
            return False
        helpers = (helper for peers in members for helper in self._matrices.helpers.get(peers, ()))
        return all(len(members.get(helper, ())) == len(helper.pods) for helper in helpers)

    def _next(self, tasks: list[Task]) -> Subsearch:
        if not tasks:
            yield Packing(self._matrices, self._leaves, self._budget).start()
            return
        task, *later = tasks
        goal = task.goal
        keys = task.keys if goal.topology in (None, *task.keys) else (*task.keys, str(goal.topology))
        for scope in self._scopes(task, keys):
            if goal.leaf:
                self._leaves.append((goal, scope))
                yield self._next(later)
                self._leaves.pop()
                continue
            for children in self._choices(goal, scope, keys):
                self._budget.spend(1 + len(children) // costs.CHILDREN_PER_STEP)
                signature = self._problem.signature
                previous_equals = [None, *(a if signature(a) == signature(b) else None for a, b in pairwise(children))]
                yield self._next(
                    [Task(c, scope, keys, previous) for c, previous in zip(children, previous_equals, strict=True)]
                    + later
                )

    def _scopes(self, task: Task, keys: tuple[str, ...]) -> Iterator[Mask]:
        """The domains that the capacity bounds allow, tightest first."""
        matrices, goal = self._matrices, task.goal
        self._budget.spend(2 * costs.filter_steps(matrices.nodes))
        copies = matrices.bounds.copies(goal, keys)[matrices.bounds.ids(keys)]
        scope = task.scope & matrices.allowed(goal)
        if goal.topology is None:
            if self._holds(goal, scope):
                yield scope
            return
        ids = matrices.bounds.ids((goal.topology,))
        fitting = (scope & (copies >= 1)).nonzero()[0]
        used = {domain for other, domain in self._domain.items() if other.topology == goal.topology}
        classes = self._classes_of(goal.topology)
        first: dict[int, int] = {}
        for domain in np.unique(ids[fitting]).tolist():
            if domain not in used:
                first.setdefault(classes[domain], domain)
        lowest = self._domain[task.previous] if task.previous else 0
        self._budget.spend(len(fitting) // costs.DOMAINS_PER_STEP + len(self._domain) // costs.DOMAINS_PER_STEP)
        for domain in dict.fromkeys(ids[fitting[np.argsort(copies[fitting], kind="stable")]].tolist()):
            if domain >= lowest and (domain in used or first[classes[domain]] == domain):
                inner = scope & (ids == domain)
                if self._holds(goal, inner):
                    self._domain[goal] = domain
                    yield inner
                    del self._domain[goal]

    def _holds(self, goal: Goal, scope: Mask) -> bool:
        """Whether the scope has the capacity for the goal, on top of the leaves that are already confined to it."""
        matrices = self._matrices
        self._budget.spend(
            1 + len(self._leaves) // costs.LEAVES_PER_STEP + matrices.capacity.size // costs.SUMMED_ENTRIES_PER_STEP
        )
        outside = ~scope
        within = [matrices.demand(leaf) for leaf, nodes in self._leaves if not (nodes & outside).any()]
        return matrices.holds(scope, sum(within, matrices.demand(goal)))

    def _choices(self, goal: Goal, scope: Mask, keys: tuple[str, ...]) -> Iterator[list[Goal]]:
        """Sets of children, the smallest first. Each lists its largest child first, and equal ones side by side."""
        matrices = self._matrices
        kinds: defaultdict[int, list[Goal]] = defaultdict(list)
        for child in sorted(goal.open_children, key=lambda child: not child.near):
            kinds[self._problem.signature(child)].append(child)
        self._budget.spend(
            len(kinds) * costs.filter_steps(matrices.nodes) + len(goal.children) // costs.CHILDREN_PER_STEP
        )
        here = matrices.bounds.ids(keys)[scope.argmax()]
        able = [kind for kind in kinds.values() if matrices.bounds.placeable(kind[0], keys)[here] >= 1]
        able.sort(key=lambda kind: matrices.demand(kind[0]) @ matrices.scale)
        # A child beyond the minimum is of use only if another pod needs one of its pods.
        for count in range(goal.missing, (sum(map(len, able)) if matrices.helpers else goal.missing) + 1):
            for taken in _splits(count, [len(kind) for kind in able]):
                yield [child for kind, some in zip(able[::-1], taken[::-1], strict=True) for child in kind[:some]]

    def _classes_of(self, key: str) -> list[int]:
        """By domain id, a number that is equal for domains which could trade places."""
        if key not in self._classes:
            matrices, problem = self._matrices, self._problem
            entries = len(matrices.nodes) * (20 + len(problem.peers))
            self._budget.spend(2 + len(problem.peers) + entries // costs.FINGERPRINT_ENTRIES_PER_STEP)
            goals = list(problem.goal.walk())
            rows: list[Ints | Mask] = [matrices.room, matrices.free.T]
            rows += [trait for peers in problem.peers for trait in matrices.traits(peers)]
            rows += map(matrices.allowed, {(g.topology, g.pinned): g for g in goals if g.pinned is not None}.values())
            others = dict.fromkeys(g.topology for g in goals if g.topology and g.topology != key)
            rows += [matrices.bounds.ids((other,)) for other in others]
            ids = matrices.bounds.ids((key,))
            fingerprints: list[list[bytes]] = [[] for _ in range(ids.max(initial=0) + 1)]
            for domain, fingerprint in zip(ids.tolist(), np.vstack(rows).T, strict=True):
                fingerprints[domain].append(fingerprint.tobytes())
            numbers: dict[tuple[bytes, ...], int] = {}
            self._classes[key] = [
                numbers.setdefault(tuple(sorted(fingerprint)), len(numbers)) for fingerprint in fingerprints
            ]
        return self._classes[key]


def _splits(total: int, limits: list[int]) -> Iterator[list[int]]:
    """Every way to make up the total from parts within their limits, those with the largest first parts first."""
    parts, start, rest = [0] * len(limits), 0, total
    while True:
        for at in range(start, len(limits)):
            parts[at] = min(limits[at], rest)
            rest -= parts[at]
        if rest:
            return
        yield parts
        space = 0
        for at in reversed(range(len(limits))):
            if parts[at] and space > rest:
                parts[at] -= 1
                start, rest = at + 1, rest + 1
                break
            space, rest = space + limits[at], rest + parts[at]
        else:
            return
