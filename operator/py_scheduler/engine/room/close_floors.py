"""Lower bounds on the `Cost` of making room, from the pods on each node, for many nodes at once.

Each array has a row for each node and a column for each of its pods, the lowest level first. The fields of a cost are
bounded from left to right, each among only those sets of victims that meet the bounds before it.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import PLENTY, Floats, Ints, Mask
from py_scheduler.engine.room.units import Cost

# Sums are taken in floating point. This keeps a rounding error from raising a bound.
ROUNDING = 1 - 1e-9
CELLS_PER_TICK = 100  # in one stage, for one resource


class Shared(NamedTuple):
    """The allowance, of a gang or of a budget, that each pod draws on."""

    left: Floats  # PLENTY for a pod that draws on none
    first: Ints | None  # the flat index of the node's first pod that draws on the same one; None if no two do

    def total(self, values: Floats) -> Floats:
        """The sum over the node's pods that share an allowance, at the first of them. It is 0 at the others."""
        if self.first is None:
            return values
        sums = np.bincount(self.first.ravel(), values.ravel(), values.size)
        return sums.reshape(values.shape).astype(np.float64, copy=False)

    def like_first(self, marks: Mask) -> Mask:
        return marks if self.first is None else marks.take(self.first)


class Lack(NamedTuple):
    """Of one resource."""

    missing: Floats  # on each node; not positive where there is enough
    held: Floats  # by each unit, at the first of its pods on the node; 0 for pods that must stay


class Residents(NamedTuple):
    level: Floats
    size: Floats  # of the pod's unit
    gangs: Shared | None
    budgets: Shared | None
    charge: Floats | float  # how much the pod's unit takes of its budget


class _Tight(NamedTuple):
    """The units under a budget that can't spare all those on the node."""

    units: Mask
    most: Floats  # how many of them can go on each node


def least_costs(residents: Residents, lacks: Sequence[Lack], known: Cost | None) -> Floats:
    """An array as in `floors`. If a `known` cost is lower in the first two fields, the last two are left at 0."""
    floors, tight = np.zeros((len(Cost._fields), len(residents.level))), None
    over, level, broken, pods = floors
    if residents.budgets:
        over[:], tight, lacks = _over_budget(residents.budgets, residents.charge, lacks)
    level[:] = _level(residents.level, lacks, tight)
    if known and not ((over < known.over_budget) | ((over == known.over_budget) & (level <= known.level))).any():
        return floors
    lacks = _only(residents.level <= level[:, None], lacks)
    if gangs := residents.gangs:
        broken[:] = _broken_gangs(gangs, lacks, tight)
        lacks = lacks if broken.all() else _only((gangs.left > 0) | (broken > 0)[:, None], lacks)
    pods[:], units = _least_weight(residents.size, lacks, tight)
    if gangs and residents.size.max() > 1:  # each broken gang loses a unit, which may be all of it
        smallest = _least_among(residents.size, (gangs.left < PLENTY) & _useful(lacks))
        pods[:] = np.maximum(pods, broken * smallest + np.maximum(units - broken, 0))
    return floors


def _over_budget(
    budgets: Shared, charge: Floats | float, lacks: Sequence[Lack]
) -> tuple[Floats, _Tight | None, Sequence[Lack]]:
    """The bound, and what is still to be had within it."""
    charges = np.multiply(_useful(lacks), charge, dtype=np.float64)
    exceeded = budgets.total(charges) > budgets.left
    if not exceeded.any():
        return np.zeros(len(charges)), None, lacks
    tight = budgets.like_first(exceeded)
    allowed = summed(budgets.left * exceeded)
    over = np.maximum(_least_weight(charges * tight, lacks)[0] - allowed, 0)
    alone = np.maximum(charges - budgets.left, 0)
    if alone.any() and (allowed > largest(budgets.left * exceeded)).any():  # a unit can use only its own budget
        over = np.maximum(over, _least_weight(alone, lacks)[0])
    return over, _Tight(tight, over + allowed), _only(alone <= over[:, None], lacks)


def _level(levels: Floats, lacks: Sequence[Lack], tight: _Tight | None) -> Floats:
    """The lowest level up to which the pods hold enough, or infinity if they never do."""
    least = np.full(len(levels), -math.inf)
    one_level = not ((levels != levels[:, :1]) & _useful(lacks)).any()
    for missing, held in lacks:
        level = levels[:, 0]
        if not one_level:
            work.spend(held.size / CELLS_PER_TICK)
            supply = held.cumsum(axis=1)
            needed = missing - (1 - ROUNDING) * supply[:, -1]
            if tight and tight.most.min() < held.shape[1]:
                limited = held * tight.units
                supply -= np.maximum(limited.cumsum(axis=1) - (tight.most * largest(limited))[:, None], 0)
            enough = supply >= needed[:, None]
            level = np.where(enough[:, -1], levels[np.arange(len(levels)), enough.argmax(axis=1)], math.inf)
        least = np.where(missing > 0, np.maximum(least, level), least)
    return least


def _broken_gangs(gangs: Shared, lacks: Sequence[Lack], tight: _Tight | None) -> Floats:
    in_gang = gangs.left < PLENTY
    surplus = gangs.left * in_gang
    least = np.zeros(len(surplus))
    for missing, held in lacks:
        work.spend(held.size / CELLS_PER_TICK)
        members = held * in_gang
        others, by_gang = held - members, gangs.total(members)
        harmless = summed(others)
        if tight and harmless.any():
            limited = others * tight.units
            harmless -= np.maximum(summed(limited) - tight.most * largest(limited), 0)
        if surplus.any():
            spared = np.minimum(by_gang, surplus * largest(members)[:, None])
            harmless, by_gang = harmless + summed(spared), by_gang - spared
        least = np.maximum(least, _fewest(by_gang, missing * ROUNDING - harmless))
    return least


def _least_weight(weights: Floats, lacks: Sequence[Lack], tight: _Tight | None = None) -> tuple[Floats, Floats]:
    """Lower bounds on the weight of units that hold enough, and on how many of them weigh anything."""
    heavy = (weights > 0) & _useful(lacks)
    costly = [Lack(missing * ROUNDING - summed(held * ~heavy), held * heavy) for missing, held in lacks]
    count = np.max([_fewest(held, missing, tight) for missing, held in costly], axis=0)
    counted = weights * heavy
    if counted.max() <= 1:
        return count, count
    heaviest = largest(counted)
    weight = count * heaviest
    if len(mixed := (summed(counted) < summed(heavy.astype(np.float64)) * heaviest).nonzero()[0]):
        weights, heavy = weights[mixed], heavy[mixed]
        lightest = np.sort(weights + ~heavy * float(PLENTY), axis=1)
        weight[mixed] = summed(lightest * (np.arange(weights.shape[1]) < count[mixed, None]))
        for missing, held in costly:
            work.spend(weights.size / CELLS_PER_TICK)
            best_rate = largest(held[mixed] / np.maximum(weights, 1))
            by_rate = np.ceil(missing[mixed] / np.where(best_rate > 0, best_rate, math.inf))
            weight[mixed] = np.maximum(weight[mixed], by_rate)
    return weight, count


def _fewest(held: Floats, missing: Floats, tight: _Tight | None = None) -> Floats:
    """How many entries of each row it takes at least to add up to what is missing."""
    work.spend(held.size / CELLS_PER_TICK)
    most, width = largest(held), held.shape[1]
    count: Floats = np.clip(np.ceil(missing / np.maximum(most, 1)), 0, width + 1)
    mixed = ((count > 1) & (summed(held) < summed((held > 0).astype(np.float64)) * most)).nonzero()[0]
    if len(mixed):
        held = held[mixed]
        work.spend(held.size / CELLS_PER_TICK)
        if tight:
            limited = held * tight.units[mixed]
            within = np.arange(width, 0, -1) <= tight.most[mixed, None]
            held = np.hstack([held - limited, np.sort(limited, axis=1) * within])
        largest_first = np.sort(held, axis=1)[:, : -width - 1 : -1]
        count[mixed] = 1 + np.count_nonzero(largest_first.cumsum(axis=1) < missing[mixed, None], axis=1)
    return count


def _useful(lacks: Sequence[Lack]) -> Mask:
    return reduce(np.logical_or, [held > 0 for _, held in lacks])


def _only(units: Mask, lacks: Sequence[Lack]) -> Sequence[Lack]:
    return lacks if units.all() else [Lack(missing, held * units) for missing, held in lacks]


def _least_among(values: Floats, among: Mask) -> Floats:
    """Of each row, or PLENTY if it has none."""
    return PLENTY - largest((PLENTY - values) * among)


# On short rows, these two are several times as fast as `max` and `sum`.


def largest(values: Floats) -> Floats:
    """Of each row."""
    found: Floats = values[np.arange(len(values)), values.argmax(axis=1)]
    return found


def summed(values: Floats) -> Floats:
    """Of each row."""
    found: Floats = np.einsum("ij->i", values)
    return found
