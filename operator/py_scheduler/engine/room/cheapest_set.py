"""Looks for a cheaper set of victims for a whole plan than the one that was found pod by pod.

It is a branch and bound over units. Sums rule most sets out, and the others are given to the placement search. A set
that fails there is grown as far as it still fails, which rules out all of its subsets. On a small cluster every unit is
considered, so the result is the cheapest unless the effort runs out. On a large one, those on promising nodes are.
"""

import math
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import Floats, Mask
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.room.obstacles import EvictionProblem
from py_scheduler.engine.room.pricing import VictimPricer
from py_scheduler.engine.room.room_sums import RoomSums
from py_scheduler.engine.room.sparing import without_needless_units
from py_scheduler.engine.room.units import Allowance, Cost, Displacement, Unit, cost, costliest_first, lift
from py_scheduler.engine.search.problem import OutOfSteps, Problem, StepBudget
from py_scheduler.engine.search.solver import NoFit, solve

SMALL_CLUSTER = 32  # nodes that could take a pod
OTHER_NODES = 16  # that are considered in a large one, beside those of the first set
OPEN_UNITS = 48  # that are decided anew; further units of the first set stay in it
LARGEST_SUMS = 100_000  # peers times nodes
# The effort, in steps. A large cluster gets less, since no amount of it could prove a set the cheapest there.
STEPS, STEPS_IF_LARGE, STEPS_FOR_A_LONE_POD = 12_000, 1500, 50
SEARCH_STEPS = 1000  # for placing the goal with one set gone


def cheapest_set(problem: EvictionProblem, first: Displacement) -> Displacement:
    """The cluster is left as it was."""
    best = _Best(problem, first)
    if best.cost.pods == 0 or best.cost == Cost(0, _lowest_level(problem), 0, 1):
        return first
    nodes = _considered_nodes(problem, first)
    steps = (
        STEPS
        if len(problem.scope) <= SMALL_CLUSTER
        else STEPS_IF_LARGE
        if first.placements[1:]
        else STEPS_FOR_A_LONE_POD
    )
    if len(nodes) * len(problem.peers) <= LARGEST_SUMS:
        budget = StepBudget(steps)
        with suppress(OutOfSteps):
            for domain in _domains(problem, nodes, first):
                _Search(best, domain, budget).run()
        if len(nodes) > 1 or first.placements[1:]:  # otherwise there is no other way to place it
            with suppress(OutOfSteps):
                best.spare_by_placing_again(nodes, StepBudget(steps))
    return best.found


def _lowest_level(problem: EvictionProblem) -> float:
    return min((level for level, _ in problem.candidates.tiers if level > -math.inf), default=-math.inf)


def _considered_nodes(problem: EvictionProblem, first: Displacement) -> Nodes:
    scope = problem.scope
    used = {each.node for each in work.each(first.placements, 0.2)}
    if len(scope) > SMALL_CLUSTER and len(problem.peers_of) == 1:  # the others have been priced, and cost no less
        return scope.only(used.pop())
    possible, free = np.zeros(len(scope), np.bool_), np.zeros(len(scope), np.bool_)
    for peers in problem.peers:
        possible |= problem.room(peers, problem.after_evictions(scope)) > 0
        free |= problem.room(peers, scope) > 0
    if np.count_nonzero(possible) <= SMALL_CLUSTER:
        return scope.where(possible)
    used.update(each.node for unit in first.units for each in work.each(unit.placements, 0.2))
    chosen = scope.pick(scope.layout.column(dict.fromkeys(used, 1))) > 0
    domain = next(_domains(problem, scope, first))
    inside = scope.pick(scope.layout.column(dict.fromkeys(domain.names, 1))) > 0
    commonest = max(problem.peers, key=lambda peers: len(peers.pods))
    ranked = VictimPricer(problem).lower_bounds(commonest, scope.where(inside & ~chosen & ~free), len(commonest.pods))
    others = scope.pick(scope.layout.column({name: 1 for _, name in islice(ranked, OTHER_NODES)})) > 0
    return scope.where(possible & inside & (chosen | free | others))


def _domains(problem: EvictionProblem, nodes: Nodes, first: Displacement) -> Iterator[Nodes]:
    """The parts of the nodes within which the whole goal must stay. The one that `first` is in comes first."""
    goal, keys = problem.goal, []
    while True:
        nodes = problem.allowed(goal, nodes)
        keys += [goal.topology] if goal.topology else []
        if len(children := goal.open_children) != 1:
            break
        goal = children[0]
    if not keys:
        yield nodes
        return
    every = nodes.layout.joint(tuple(dict.fromkeys(keys)))
    ids, own = nodes.pick(every), every.item(nodes.layout.position[first.placements[0].node])
    for domain in dict.fromkeys([own, *np.unique(ids).tolist()]):
        yield nodes.where(ids == domain)


class _Best:
    """The cheapest displacement so far."""

    def __init__(self, problem: EvictionProblem, first: Displacement) -> None:
        self.problem = problem
        self.found = first
        self.cost = cost(first.units)

    def place(self, units: list[Unit], nodes: Nodes, budget: StepBudget) -> bool:
        """Whether the goal fits with these units gone. If that is cheaper, it becomes the best."""
        problem, steps = self.problem, StepBudget(SEARCH_STEPS)
        budget.spend(4 + sum(len(unit.placements) for unit in units) // 4 + len(problem.peers_of) // 2)
        with problem.cluster.trial():
            lift(units, problem.cluster)
            solved = solve(Problem(problem.goal, problem.rules, nodes), steps)
        budget.spent += steps.spent // 2
        if isinstance(solved, NoFit):
            return False
        found = without_needless_units(Displacement(solved, units), problem.rules, problem.scope)
        if found and (price := cost(found.units)) < self.cost:
            self.found, self.cost = found, price
        return True

    def spare_by_placing_again(self, nodes: Nodes, budget: StepBudget) -> None:
        """Tries the goal without each of its units in turn, since it may fit in the room that the others leave."""
        sums, tried = RoomSums(self.problem, nodes), set()
        while True:
            units = self.found.units
            free = sums.free + sums.freed_by(units)
            slack = dict(zip(sums.resources, (free.clip(0).sum(axis=0) - sums.demand).tolist(), strict=True))
            for unit in costliest_first(each for each in units if each.size and each not in tried):
                tried.add(unit)
                if sums.exceeds(unit, slack):
                    continue
                budget.spend(sums.steps)
                if sums.usable(free - sums.freed_by([unit]))[0]:
                    self.place([other for other in units if other is not unit], nodes, budget)
                if self.found.units is not units:
                    break
            else:
                return


class _Option(NamedTuple):
    unit: Unit
    freed: Floats
    alone_on: int | None  # the only one of the nodes that it frees, if that is all that it can do for the goal
    twin: bool  # it could trade places with the option before it


class _Set(NamedTuple):
    """The fixed units, and some options."""

    bits: int  # one for each option
    free: Floats
    price: Cost
    used: Counter[Allowance]

    def price_with(self, unit: Unit) -> Cost:
        over, level, broken, pods = self.price
        more = cost([unit], self.used) if unit.charges else Cost(0, unit.level, 0, unit.size)
        return Cost(over + more.over_budget, max(level, more.level), broken + more.broken_gangs, pods + more.pods)

    def with_option(self, index: int, option: _Option) -> "_Set":
        used = self.used + Counter(dict(option.unit.charges)) if option.unit.charges else self.used
        return _Set(self.bits | 1 << index, self.free + option.freed, self.price_with(option.unit), used)


class _Search:
    """Within one domain."""

    def __init__(self, best: _Best, nodes: Nodes, budget: StepBudget) -> None:
        self._best, self._nodes, self._budget = best, nodes, budget
        self._sums = sums = RoomSums(best.problem, nodes)
        self._fixed, units = self._units()
        self._free = sums.free + sums.freed_by(self._fixed)
        self._options = self._in_order(units)
        self._freed = np.array([option.freed for option in self._options]).reshape(len(units), *sums.free.shape)
        self._per_pod = self._freed.sum(axis=1) / np.array([[option.unit.size] for option in self._options]).reshape(
            -1, 1
        )
        self._failed: list[int] = []  # sets with which the goal doesn't fit
        self._fitting: list[int] = []

    def run(self) -> None:
        if self._nodes:
            charged = {allowance for option in self._options for allowance, _ in option.unit.charges}
            used = Counter[Allowance]()
            for unit in work.each(self._fixed, 1):
                used.update({allowance: count for allowance, count in unit.charges if allowance in charged})
            self._branch(0, _Set(0, self._free, cost(self._fixed), used))

    def _units(self) -> tuple[list[Unit], list[Unit]]:
        """The units that go in any case, and those to decide about."""
        problem, best = self._best.problem, self._best
        present = (each for name in self._nodes.names for each in list(problem.cluster.on_node(name).values()))
        found = dict.fromkeys(filter(None, map(problem.candidates.unit, work.each(present, 2))))
        found |= dict.fromkeys(work.each(problem.blocking_units(self._nodes), 1))
        own = [unit for unit in costliest_first(best.found.units) if unit.size and unit in found]
        in_own = set(own)
        others = [unit for unit in work.each(found, 2) if unit.size and unit not in in_own and cost([unit]) < best.cost]
        others = work.ordered(others, lambda unit: (cost([unit]), _youngest_first(unit)), 4)
        kept = len(own) if len(own) + len(others) <= OPEN_UNITS else OPEN_UNITS // 2
        fixed = [unit for unit in found if not unit.size] + own[kept:]
        return fixed, (own[:kept] + others)[:OPEN_UNITS]

    def _in_order(self, units: list[Unit]) -> list[_Option]:
        """Units that span nodes come first, and then the others node by node, so that room is known early."""
        problem = self._best.problem
        blocking = set(problem.blocking_units(self._nodes))
        plain = all(problem.plain(peers) and not peers.pod.shape.volumes for peers in problem.peers)
        keyed: list[tuple[tuple[object, ...], Hashable, _Option]] = []
        for unit in sorted(units, key=_youngest_first):
            freed = self._sums.freed_by([unit])
            touched = np.flatnonzero(freed.any(axis=1)).tolist()
            alone_on = touched[0] if len(touched) == 1 and unit not in blocking else None
            rules = None if plain and unit not in blocking else unit
            likeness = unit.level, unit.size, unit.charges, freed.tobytes(), rules
            share = float((freed.sum(axis=0) / np.maximum(self._sums.demand, 1)).max(initial=0))
            rank = -1 if alone_on is None else alone_on, cost([unit])[:3], -share / unit.size
            keyed.append((rank, likeness, _Option(unit, freed, alone_on, False)))
        firsts = {likeness: index for index, (_, likeness, _) in reversed(list(enumerate(keyed)))}
        keyed.sort(key=lambda entry: (entry[0], firsts[entry[1]]))
        return [
            option._replace(twin=index > 0 and keyed[index - 1][1] == likeness)
            for index, (_, likeness, option) in enumerate(keyed)
        ]

    def _branch(self, start: int, chosen: _Set) -> None:
        """Tries the chosen set, and then each way of adding later options to it."""
        options, best = self._options, self._best
        if chosen.price >= best.cost:
            return
        self._budget.spend(self._sums.steps)
        could_fit, takers, _ = self._sums.usable(chosen.free)
        if could_fit and not self._has_failed(chosen.bits):
            if self._fits(chosen.bits):
                return
            self._learn(chosen.bits)
        rest = list(range(start, len(options)))
        while rest := [index for index in rest if chosen.price_with(options[index].unit) < best.cost]:
            bound = best.cost
            while rest and bound is best.cost:
                if not options[rest[0]].twin or rest[0] == start:
                    if not self._is_promising(chosen, rest, takers):
                        return
                    self._branch(rest[0] + 1, chosen.with_option(rest[0], options[rest[0]]))
                del rest[0]

    def _is_promising(self, chosen: _Set, rest: list[int], takers: Mask) -> bool:
        """Whether some of the `rest`, added to the chosen options, could make a set that fits and is cheaper."""
        if self._has_failed(chosen.bits | sum(1 << index for index in rest)):
            return False
        self._budget.spend(self._sums.steps)
        more = self._freed[rest].sum(axis=0)
        could_fit, _, at_best = self._sums.usable(chosen.free + more)
        idle = ~more.any(axis=1) & ~takers  # these nodes will take no pod, so nothing need leave them
        alone_on = (option.alone_on for option in self._among(chosen.bits))
        if not could_fit or any(node is not None and idle[node] for node in alone_on):
            return False
        # Room on a node counts only as far as that node could ever use it.
        lacking = self._sums.demand - np.clip(chosen.free, 0, at_best).sum(axis=0)
        pods = np.ceil(lacking / np.maximum(self._per_pod[rest].max(axis=0), 1e-9) - 1e-9).max(initial=1)
        level = max(chosen.price.level, min(self._options[index].unit.level for index in rest))
        return chosen.price._replace(level=level, pods=chosen.price.pods + pods) < self._best.cost

    def _among(self, bits: int) -> Iterator[_Option]:
        return (option for index, option in enumerate(self._options) if bits >> index & 1)

    def _fits(self, bits: int) -> bool:
        units = [*self._fixed, *(option.unit for option in self._among(bits))]
        return self._best.place(units, self._nodes, self._budget)

    def _has_failed(self, bits: int) -> bool:
        return any(not bits & ~failed for failed in self._failed)

    def _learn(self, failed: int) -> None:
        """Adds to a set that has failed all the options with which it still fails."""
        affordable = (index for index, each in enumerate(self._options) if cost([each.unit]) < self._best.cost)
        batches = [[1 << index for index in affordable if not failed >> index & 1]]
        while batches:
            if batch := batches.pop():
                bits = failed | sum(batch)
                if not any(not fitting & ~bits for fitting in self._fitting) and not self._fits(bits):
                    failed = bits
                else:
                    self._fitting.append(bits)
                    batches += [batch[len(batch) // 2 :], batch[: len(batch) // 2]] if batch[1:] else []
        self._failed.append(failed)


def _youngest_first(unit: Unit) -> tuple[float, str]:
    pod = unit.placements[0].pod
    return -(pod.started or pod.created), pod.name
