"""Counts by node, with arrays that follow them."""

from weakref import ref

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import Ints
from py_scheduler.engine.nodes.layout import MOST_CHANGED, Domains, Edition, Layout
from py_scheduler.model.quantity import LARGEST

KEPT_SUMS = 8
_NO_COLUMN = np.zeros(0, np.int64)


class Tally:
    """An exact count for each node: sparse by name, and as arrays by node or domain once someone asks for them."""

    __slots__ = ("_column", "_edition", "_layout", "_left", "_missed", "_totals", "by_node")

    def __init__(self, by_node: dict[str, int] | None = None) -> None:
        self.by_node = {} if by_node is None else by_node
        self._layout: ref[Layout] | None = None  # weak, or each idle tally could keep another old layout alive
        self._column: Ints = _NO_COLUMN
        self._totals: dict[Domains, Ints] = {}
        self._left: Ints | None = None
        self._edition: Edition | None = None  # of the column, if it is worth carrying over to the next layout
        self._missed: tuple[str, ...] = ()  # the nodes whose counts changed after the column's layout was gone

    def __bool__(self) -> bool:
        return bool(self.by_node)

    def add(self, node: str, change: int) -> None:
        value = self.by_node.get(node, 0) + change
        if value:
            self.by_node[node] = value
        else:
            self.by_node.pop(node, None)
        layout = self._layout() if self._layout else None
        if layout is not None and (position := layout.position.get(node)) is not None:
            shown = value if value < LARGEST else LARGEST
            if self._left is not None:
                self._left[position] = self._left.item(position) + self._column.item(position) - shown
            self._column[position] = shown
            for domains, totals in self._totals.items():
                if domain := domains.ids[position]:
                    totals[domain] += change
        elif layout is None and self._edition is not None:
            self._missed += (node,)
            if len(self._missed) > MOST_CHANGED:
                self._edition, self._missed = None, ()

    def column(self, layout: Layout) -> Ints:
        """The live array: it changes with the tally."""
        if self._layout is None or self._layout() is not layout:
            self._column, self._left = self._column_for(layout), None
            self._layout, self._edition, self._totals, self._missed = ref(layout), layout.edition, {}, ()
        return self._column

    def left_of(self, resource: str, layout: Layout) -> Ints:
        """The live array of what each node has of a resource, less its count. A tally is for one resource only."""
        if self._left is None or self._layout is None or self._layout() is not layout:
            self._left = layout.allocatable(resource) - self.column(layout)
        return self._left

    def _column_for(self, layout: Layout) -> Ints:
        carry = layout.carry(self._edition) if self._edition and len(self.by_node) > MOST_CHANGED else None
        if carry is None:
            work.spend(len(counts := self.by_node) / 30)
            if max(counts.values(), default=0) > LARGEST:
                counts = {node: min(value, LARGEST) for node, value in counts.items()}
            return layout.column(counts)
        work.spend(5 + len(layout) / 500 + len(carry.changed) + len(self._missed))
        column = self._column[carry.source]
        for node in (*self._missed, *(layout.names[position] for position in carry.changed)):
            if node in layout.position:
                column[layout.position[node]] = min(self.by_node.get(node, 0), LARGEST)
        return column

    def by_domain(self, layout: Layout, domains: Domains) -> Ints:
        """The live sums by domain id. Nodes without the label are left out."""
        column = self.column(layout)
        totals = self._totals.get(domains)
        if totals is None:
            work.spend(5 + len(layout) / 200)
            if len(self._totals) >= KEPT_SUMS:
                del self._totals[next(iter(self._totals))]
            totals = self._totals[domains] = domains.total(column)
            totals[0] = 0
        return totals


def drop_empty(tallies: dict[str, Tally]) -> None:
    for key in [key for key, tally in tallies.items() if not tally]:
        del tallies[key]
