"""Reads a `VictimTable` as preemption sees it, or as reservation does, and returns the floors for that."""

import math
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import Floats, Ints
from py_scheduler.engine.room import victim_table as field
from py_scheduler.engine.room.close_floors import Lack, Residents, Shared, largest, least_costs
from py_scheduler.engine.room.counted_floors import Counted, counted_costs
from py_scheduler.engine.room.floors import PODS, free_of_charge
from py_scheduler.engine.room.occupancy import PodClass
from py_scheduler.engine.room.stays import expected_stays
from py_scheduler.engine.room.units import Allowance, Need
from py_scheduler.engine.room.victim_table import VictimTable
from py_scheduler.model.meta import Ref


class _Batch(NamedTuple):
    """Some of the nodes."""

    indexes: Ints  # in the scope
    cells: Ints
    lacks: list[Lack]
    requests: list[int]  # of the same resources


class PreemptionFloors:
    """For victims of these classes. Budgets have no more left than `ceilings`, and all allowances less `used`."""

    def __init__(
        self,
        table: VictimTable,
        *,
        classes: Collection[PodClass],
        ceilings: Mapping[Ref, int],
        used: Mapping[Allowance, int],
    ) -> None:
        work.spend(len(table.classes) + len(used) + len(ceilings) + len(table.groups.left) / 100)
        self._table = table
        self._evictable = np.array([False, *(pod_class in classes for pod_class in table.classes)])
        self._levels = np.array([math.inf, *(pod_class.level for pod_class in table.classes)])
        self._gangs_left, self._budgets_left = table.left(ceilings, used)

    def counted(self, need: Need) -> Floats:
        found = free_of_charge(len(need.scope))
        for batch in _batches(self._table, need):
            classes = batch.cells[field.CLASS]
            pods = Counted(self._levels.take(classes), self._evictable.take(classes), *self._allowances(batch.cells))
            found[:, batch.indexes] = counted_costs(pods, batch.lacks, batch.requests, need.wanted)
        return found

    def close(self, need: Need) -> Floats:
        found, groups = free_of_charge(len(need.scope)), self._table.groups
        unit_sizes, unit_budgets, covered = np.array(groups.size), np.array(groups.budget), np.array(groups.covered)
        for batch in _batches(self._table, need):
            cells, group, budget = batch.cells, batch.cells[field.GROUP], batch.cells[field.BUDGET]
            level, may_go = self._levels.take(cells[field.CLASS]), self._evictable.take(cells[field.CLASS])
            lacks = [Lack(missing, held * may_go) for missing, held in batch.lacks]
            gangs, budgets = self._allowances(cells)
            size: Floats = (level > -math.inf).astype(np.float64)
            charge: Floats | float = 1.0
            if gangs and (whole := (unit_size := unit_sizes.take(group)) > 0).any():
                size = np.maximum(size, unit_size)
                if gangs.first is not None:
                    lacks = [Lack(missing, gangs.total(held * whole) + held * ~whole) for missing, held in lacks]
                if budgets:
                    charge = np.maximum(covered.take(group) * (whole & (unit_budgets.take(group) == budget)), 1)
            residents = Residents(level, size, gangs, budgets, charge)
            found[:, batch.indexes] = _for_each_place(residents, batch._replace(lacks=lacks), need)
        return found

    def _allowances(self, cells: Ints) -> tuple[Shared | None, Shared | None]:
        """Of the pods' gangs, and of their budgets."""
        group, budget = cells[field.GROUP], cells[field.BUDGET]
        gangs = Shared(self._gangs_left.take(group), _first(cells[field.TO_GROUP])) if group.any() else None
        budgets = Shared(self._budgets_left.take(budget), _first(cells[field.TO_BUDGET])) if budget.any() else None
        return gangs, budgets


def for_reservation(table: VictimTable, need: Need, now: float) -> Floats:
    """A node's pods of one group are taken to end with the first of them, which can only lower the floors."""
    found = free_of_charge(len(need.scope))
    for batch in _batches(table, need):
        cells, lacks = batch.cells, batch.lacks
        work.spend(cells[field.TIME].size / 50)
        stays = expected_stays(cells[field.RULE], cells[field.TIME], now)
        if (first := _first(cells[field.TO_GROUP])) is not None:
            np.minimum.at(stays.reshape(-1), first.ravel(), stays.flatten())
            lacks = [Lack(missing, Shared(stays, first).total(held)) for missing, held in lacks]
        order = stays.argsort(axis=1) + np.arange(0, stays.size, stays.shape[1])[:, None]
        lacks = [Lack(missing, held.take(order)) for missing, held in lacks]
        residents = Residents(stays.take(order), np.ones(stays.shape), None, None, 1.0)
        found[:, batch.indexes] = _for_each_place(residents, batch._replace(lacks=lacks), need)
    return found


def _batches(table: VictimTable, need: Need) -> Iterator[_Batch]:
    lacking = []
    for name, amount in work.each(need.requests.items(), 4 * need.scope.pass_ticks):
        if ((missing := amount - need.scope.free(name)) > 0).any():
            lacking.append((amount, missing.astype(np.float64), table.amounts(name)))
    for indexes, cells in table.rows.of(need.scope) if lacking else ():
        work.spend(100 + cells[field.SHAPE].size * (1 + len(lacking)) / 100)
        lacks = [Lack(missing[indexes], by_shape.take(cells[field.SHAPE])) for _, missing, by_shape in lacking]
        yield _Batch(indexes, cells, lacks, [amount for amount, _, _ in lacking])


def _for_each_place(residents: Residents, batch: _Batch, need: Need) -> Floats:
    """No victim could be spared, so what they leave over is less than one of them holds. That bounds the places."""
    costs = least_costs(residents, batch.lacks, need.known)
    if need.wanted > 1:
        places = [np.ceil(largest(lack.held) / each) for lack, each in zip(batch.lacks, batch.requests, strict=True)]
        costs[PODS] /= np.minimum(np.max(places, axis=0, initial=1), need.wanted)
    return costs


def _first(columns_back: Ints) -> Ints | None:
    return np.arange(columns_back.size).reshape(columns_back.shape) - columns_back if columns_back.any() else None
