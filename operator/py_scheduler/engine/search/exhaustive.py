"""Tries every choice of children and domains, and hands each to a packing. If all fail, there is no placement.

Of choices that mirror each other only one is tried: equal siblings take domains in rising order, and of the unused
domains that look alike only the first is open.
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
from py_scheduler.engine.search.packing import Branch, Packing, first_found
from py_scheduler.engine.search.problem import StepBudget
from py_scheduler.engine.search.stock import Stock


class Task(NamedTuple):
    goal: Goal
    scope: Mask
    keys: tuple[str, ...] = ()  # the required labels of its ancestors
    twin: Goal | None = None  # the equal sibling before it


class Exhaustive:
    def __init__(self, stock: Stock, budget: StepBudget) -> None:
        self._stock, self._problem, self._budget = stock, stock.problem, budget
        self._leaves: list[tuple[Goal, Mask]] = []
        self._domain: dict[Goal, int] = {}
        self._classes: dict[str, list[int]] = {}

    def run(self) -> list[Placement] | None:
        """What it finds stays in the cluster."""
        return first_found(self._next([Task(self._problem.goal, self._stock.nodes.everywhere())]))

    @property
    def complete(self) -> bool:
        """False if what is never tried here could help: the surplus of a satisfied group, or another volume."""
        members = self._problem.members(self._problem.goal)
        pods = [pod for some in members.values() for pod in some]
        if any(plugin.order_matters(pods, self._stock.nodes) for plugin in self._problem.allocators(members)):
            return False
        helpers = (helper for peers in members for helper in self._stock.helpers.get(peers, ()))
        return all(len(members.get(helper, ())) == len(helper.pods) for helper in helpers)

    def _next(self, agenda: list[Task]) -> Branch:
        if not agenda:
            yield Packing(self._stock, self._leaves, self._budget).start()
            return
        task, *later = agenda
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
                twins = [None, *(a if signature(a) == signature(b) else None for a, b in pairwise(children))]
                yield self._next([Task(c, scope, keys, twin) for c, twin in zip(children, twins, strict=True)] + later)

    def _scopes(self, task: Task, keys: tuple[str, ...]) -> Iterator[Mask]:
        """The domains that the sums allow, tightest first."""
        stock, goal = self._stock, task.goal
        self._budget.spend(2 * costs.filter_steps(stock.nodes))
        copies = stock.survey.copies(goal, keys)[stock.survey.ids(keys)]
        scope = task.scope & stock.allowed(goal)
        if goal.topology is None:
            if self._holds(goal, scope):
                yield scope
            return
        ids = stock.survey.ids((goal.topology,))
        fitting = (scope & (copies >= 1)).nonzero()[0]
        used = {domain for other, domain in self._domain.items() if other.topology == goal.topology}
        classes = self._classes_of(goal.topology)
        first: dict[int, int] = {}
        for domain in np.unique(ids[fitting]).tolist():
            if domain not in used:
                first.setdefault(classes[domain], domain)
        lowest = self._domain[task.twin] if task.twin else 0
        self._budget.spend(len(fitting) // costs.DOMAINS_PER_STEP + len(self._domain) // costs.DOMAINS_PER_STEP)
        for domain in dict.fromkeys(ids[fitting[np.argsort(copies[fitting], kind="stable")]].tolist()):
            if domain >= lowest and (domain in used or first[classes[domain]] == domain):
                inner = scope & (ids == domain)
                if self._holds(goal, inner):
                    self._domain[goal] = domain
                    yield inner
                    del self._domain[goal]

    def _holds(self, goal: Goal, scope: Mask) -> bool:
        stock = self._stock
        self._budget.spend(
            1 + len(self._leaves) // costs.LEAVES_PER_STEP + stock.capacity.size // costs.SUMMED_ENTRIES_PER_STEP
        )
        outside = ~scope
        within = [stock.demand(leaf) for leaf, nodes in self._leaves if not (nodes & outside).any()]
        return stock.holds(scope, sum(within, stock.demand(goal)))

    def _choices(self, goal: Goal, scope: Mask, keys: tuple[str, ...]) -> Iterator[list[Goal]]:
        """Sets of children, the smallest first. Each lists its largest child first, and equal ones side by side."""
        stock = self._stock
        sorts: defaultdict[int, list[Goal]] = defaultdict(list)
        for child in sorted(goal.open_children, key=lambda child: not child.near):
            sorts[self._problem.signature(child)].append(child)
        self._budget.spend(len(sorts) * costs.filter_steps(stock.nodes) + len(goal.children) // costs.CHILDREN_PER_STEP)
        here = stock.survey.ids(keys)[scope.argmax()]
        able = [sort for sort in sorts.values() if stock.survey.placeable(sort[0], keys)[here] >= 1]
        able.sort(key=lambda sort: stock.demand(sort[0]) @ stock.scale)
        # A child beyond the minimum is of use only if another pod leans on one of its pods.
        for count in range(goal.missing, (sum(map(len, able)) if stock.helpers else goal.missing) + 1):
            for taken in _splits(count, [len(sort) for sort in able]):
                yield [child for sort, some in zip(able[::-1], taken[::-1], strict=True) for child in sort[:some]]

    def _classes_of(self, key: str) -> list[int]:
        """By domain id, a number that is equal for domains which could trade places."""
        if key not in self._classes:
            stock, problem = self._stock, self._problem
            entries = len(stock.nodes) * (20 + len(problem.peers))
            self._budget.spend(2 + len(problem.peers) + entries // costs.FINGERPRINT_ENTRIES_PER_STEP)
            goals = list(problem.goal.walk())
            rows: list[Ints | Mask] = [stock.room, stock.free.T]
            rows += [trait for peers in problem.peers for trait in stock.traits(peers)]
            rows += map(stock.allowed, {(g.topology, g.pinned): g for g in goals if g.pinned is not None}.values())
            others = dict.fromkeys(g.topology for g in goals if g.topology and g.topology != key)
            rows += [stock.survey.ids((other,)) for other in others]
            ids = stock.survey.ids((key,))
            looks: list[list[bytes]] = [[] for _ in range(ids.max(initial=0) + 1)]
            for domain, look in zip(ids.tolist(), np.vstack(rows).T, strict=True):
                looks[domain].append(look.tobytes())
            numbers: dict[tuple[bytes, ...], int] = {}
            self._classes[key] = [numbers.setdefault(tuple(sorted(look)), len(numbers)) for look in looks]
        return self._classes[key]


def _splits(total: int, limits: list[int]) -> Iterator[list[int]]:
    """Every way to make up the total from parts within their limits, leaning to the front first."""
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
