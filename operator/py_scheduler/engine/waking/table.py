"""Waiting sets that see the same free room, as the rows of arrays, so that one change is judged for all at once.

Each row keeps the number of places that the cluster has for it. That number is corrected for the nodes whose room has
changed, so the cost follows the changes and not the size of the cluster. Nodes are known by *slots*, which unlike their
positions stay the same when another node comes or goes.
"""

import heapq
import math
from collections.abc import Callable, Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import Floats, Ints, Mask
from py_scheduler.engine.queue import Order
from py_scheduler.engine.ranking import Ranking
from py_scheduler.engine.search.bounds import ROUNDING
from py_scheduler.engine.waking.awaited import RoomWanted

MOST_PLACES = 1e6  # on one node; it keeps the sums exact
ENTRIES_AT_ONCE = 200_000  # of rows times nodes. A check that would take more is left out, which can only wake more
ENTRIES_PER_TICK = 60
# A set that no change has seemed to help is tried again after this long, in case its rules are stranger than they look.
SAFETY_SECONDS = 300.0


class Table:
    def __init__(self, resources: Sequence[str]) -> None:
        self.resources = resources
        self._keys: list[Hashable] = []
        self._orders: Ranking[Hashable] = Ranking()
        self._row_of: dict[Hashable, int] = {}
        self._free = np.zeros((0, len(resources)))  # by slot, as `places` has it
        self._refused = np.zeros((0, 4), np.uint8)  # a bit for each slot and row, since changes come by slot
        self._topologies: dict[str | None, int] = {None: 0}
        self._all = np.zeros(
            4,
            [
                ("per_unit", np.float64, (len(resources),)),  # 1 / request
                ("wanted", np.float64),
                ("places", np.float64),
                ("stay", np.float64),
                ("refresh_at", np.float64),
                ("topology", np.int64),
                ("short", np.bool_),
                ("local", np.bool_),
                ("flagged", np.bool_),  # something has happened that it is yet to be judged by
                ("anywhere", np.bool_),  # and that could help it on any node
            ],
        )
        self._freed: set[int] = set()  # the slots where that happened

    def __len__(self) -> int:
        return len(self._keys)

    @property
    def _rows(self) -> NDArray[np.void]:
        return self._all[: len(self._keys)]

    @property
    def first(self) -> Order:
        first: Order = self._orders.lowest
        return first

    @property
    def shortest_stay(self) -> float:
        return float(self._rows["stay"].min())

    @property
    def flagged(self) -> bool:
        return bool(self._rows["flagged"].any())

    def stalest(self) -> tuple[float, Hashable]:
        """The set whose message is due first for a refresh, and when."""
        row = int(self._rows["refresh_at"].argmin())
        return float(self._rows["refresh_at"][row]), self._keys[row]

    def refreshing(self, key: Hashable) -> None:
        self._rows["refresh_at"][self._row_of[key]] = math.inf

    def add(self, key: Hashable, order: Order, stay: float, room: RoomWanted, refused: Ints, *, stale: bool) -> None:
        """`refused` are slots. `stale` if the cluster has changed since the room was found wanting."""
        row = len(self._keys)
        if row == len(self._all):
            self._all = np.concatenate([self._all, np.zeros_like(self._all)])
            self._refused = np.hstack([self._refused, np.zeros_like(self._refused)])
        bits = np.zeros(8 * len(self._refused), np.bool_)
        bits[refused] = True
        self._refused[:, row] = np.packbits(bits, bitorder="little")
        per_unit = np.array([ROUNDING / room.requests[name] for name in self.resources])
        places = (_room(per_unit[None], self._free)[0] * ~bits[: len(self._free)]).sum()
        topology = self._topologies.setdefault(room.topology, len(self._topologies))
        self._all[row] = per_unit, room.places, places, stay, math.inf, topology, room.short, room.local, stale, stale
        self._keys.append(key)
        self._orders.put(key, order)
        self._row_of[key] = row
        work.count(100 + 3 * len(self._free) // ENTRIES_PER_TICK)

    def join(self, key: Hashable, order: Order, stay: float) -> None:
        row = self._row_of[key]
        if order < self._orders.rank(key):
            self._orders.put(key, order)
        self._rows["stay"][row] = min(self._rows["stay"][row], stay)

    def remove(self, key: Hashable) -> None:
        row, last = self._row_of.pop(key), len(self._keys) - 1
        self._orders.discard(key)
        moved = self._keys.pop()
        if row != last:
            self._keys[row], self._row_of[moved] = moved, row
            self._all[row], self._refused[:, row] = self._all[last], self._refused[:, last]

    def hear(self, slots: set[int], *, far: bool) -> None:
        rows = self._rows
        self._freed |= slots
        rows["flagged"] = True
        rows["anywhere"] |= ~rows["local"] | (far & ~rows["short"])

    def forget_node(self, slot: int) -> None:
        """The slot's node has gone or changed. Whatever is there from now on is taken to allow every row."""
        if slot < len(self._free):
            self._set_free(np.array([slot]), np.zeros((1, len(self.resources))))
            self._refused[slot >> 3] &= 0xFF ^ (1 << (slot & 7))

    def follow(self, free: Floats) -> None:
        """Takes what is free now, by slot and resource. It may be interrupted."""
        if more := len(free) - len(self._free):
            self._free = np.pad(self._free, ((0, more), (0, 0)))
            self._refused = np.pad(self._refused, ((0, (len(free) + 7) // 8 - len(self._refused)), (0, 0)))
        if not self._keys:
            self._free = free
            return
        work.count(50 + (len(self._keys) + len(free)) // ENTRIES_PER_TICK)
        changed = (free != self._free).any(axis=1).nonzero()[0]
        if not len(changed):
            return
        smallest = _smallest(self._rows["per_unit"])
        useful = (_room(smallest, free[changed]) + _room(smallest, self._free[changed]))[0] > 0
        self._free[changed[~useful]] = free[changed[~useful]]
        changed, at_once = changed[useful], max(1, ENTRIES_AT_ONCE // len(self._keys))
        for start in range(0, len(changed), at_once):
            slots = changed[start : start + at_once]
            self._set_free(slots, free[slots])
            work.spend(0)

    def helped(self, most: int, domains_of: Callable[[str], Ints], now: float) -> list[Hashable]:
        """The first few sets that could fit now. Those that could not are done with until the next change.

        `domains_of` gives each slot's domain under a label.
        """
        rows = self._rows
        flagged = rows["flagged"].nonzero()[0]
        freed = np.array(sorted(self._freed), np.int64)
        near = np.ones(len(flagged), np.bool_)
        if len(flagged) * len(freed) <= ENTRIES_AT_ONCE:
            near = rows["anywhere"][flagged] | self._places(flagged, freed, self._free[freed]).any(axis=1)
        could = near & (rows["places"][flagged] >= rows["wanted"][flagged])
        for topology, number in self._topologies.items():
            if topology and (some := could & (rows["topology"][flagged] == number) & ~rows["anywhere"][flagged]).any():
                could[some] = self._fit_in_a_domain(flagged[some], domains_of(topology), freed)
        done = flagged[~could]
        due = np.where(near[~could], now, now + SAFETY_SECONDS)
        rows["refresh_at"][done] = np.minimum(rows["refresh_at"][done], due)
        rows["flagged"][done] = rows["anywhere"][done] = False
        left = flagged[could].tolist()
        if len(left) <= most:
            self._freed.clear()
        work.count(100 + len(flagged) // 20 + len(left) // 4)
        return heapq.nsmallest(most, map(self._keys.__getitem__, left), key=self._orders.rank)

    def _fit_in_a_domain(self, rows: Ints, domains: Ints, freed: Ints) -> Mask:
        """Whether a domain in which room came free has all the places that each row wants."""
        smallest = _smallest(self._rows["per_unit"][rows])
        slots = (np.isin(domains, domains[freed]) & (_room(smallest, self._free)[0] > 0)).nonzero()[0]
        if len(rows) * len(slots) > ENTRIES_AT_ONCE or not len(slots):
            return np.full(len(rows), bool(len(slots)))
        slots = slots[np.argsort(domains[slots], kind="stable")]
        starts = np.unique(domains[slots], return_index=True)[1]
        places = np.add.reduceat(self._places(rows, slots, self._free[slots]), starts, axis=1)
        fits: Mask = places.max(axis=1) >= self._rows["wanted"][rows]
        return fits

    def _set_free(self, slots: Ints, free: Floats) -> None:
        every = np.arange(len(self._keys))
        gained = self._places(every, slots, free) - self._places(every, slots, self._free[slots])
        self._rows["places"] += gained.sum(axis=1)
        self._free[slots] = free

    def _places(self, rows: Ints, slots: Ints, free: Floats) -> Floats:
        """By row and slot."""
        work.count(30 + len(rows) * (2 + len(slots)) // ENTRIES_PER_TICK)
        refused = self._refused[slots >> 3, rows[:, None]] >> (slots & 7).astype(np.uint8) & 1
        places: Floats = _room(self._rows["per_unit"][rows], free) * (refused == 0)
        return places


def _smallest(per_unit: Floats) -> Floats:
    """One row with the least request for each resource. NumPy is far slower at `max(axis=0)` of so narrow an array."""
    return np.array([[column.max() for column in per_unit.T]])


def _room(per_unit: Floats, free: Floats) -> Floats:
    """How many places each of the requests has in each of the amounts."""
    room = np.full((len(per_unit), len(free)), MOST_PLACES)
    for resource in range(free.shape[1]):
        np.minimum(room, np.outer(per_unit[:, resource], free[:, resource]), out=room)
    np.floor(room, out=room)
    return room
