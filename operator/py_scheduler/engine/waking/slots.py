"""Numbers for the nodes that stay the same while other nodes come and go."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import Ints
from py_scheduler.engine.nodes.layout import Layout


class Slots:
    def __init__(self) -> None:
        self._slots: dict[str, int] = {}
        self._spare: list[int] = []
        self._positions: Mapping[str, int] | None = None  # for which `_by_position` holds
        self._by_position: Ints = np.zeros(0, np.int64)

    def __len__(self) -> int:
        return len(self._slots) + len(self._spare)

    def renew(self, changed: Iterable[str], existing: Collection[str]) -> set[int]:
        """Takes the names of the nodes that came, went or changed, and returns their slots."""
        slots = set()
        for name in sorted(changed):
            if name in existing:
                if name not in self._slots:
                    self._slots[name] = self._spare.pop() if self._spare else len(self)
                    self._positions = None
                slots.add(self._slots[name])
            elif name in self._slots:
                self._spare.append(self._slots.pop(name))
                slots.add(self._spare[-1])
                self._positions = None
        return slots

    def of(self, names: Iterable[str]) -> set[int]:
        return {self._slots[name] for name in names if name in self._slots}

    def by_position(self, layout: Layout) -> Ints:
        if self._positions is not layout.position:  # layouts with the same names share that map
            work.count(len(layout) // 8)
            self._positions = layout.position
            self._by_position = np.array([*map(self._slots.get, layout.names)], np.int64)
        return self._by_position

    def spread(self, layout: Layout, column: Ints) -> Ints:
        """A column over the nodes, by slot. A spare slot gets 0."""
        by_slot = np.zeros(len(self), np.int64)
        by_slot[self.by_position(layout)] = column
        return by_slot
