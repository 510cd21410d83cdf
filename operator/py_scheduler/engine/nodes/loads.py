"""Keeps the arrays that depend only on what each node has and what is used of it.

Pods of one shape come in runs, and a placement changes one node. So such an array is worked out once for all nodes,
and then only for those that changed. Even that is mostly a look-up: nodes of one size pass through the same loads.
"""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from py_scheduler.engine.nodes.arrays import Floats, Ints
from py_scheduler.engine.nodes.cluster import Cluster, Placement
from py_scheduler.engine.nodes.recent import Recent

KEPT_COLUMNS = 96
KEPT_LOADS = 512
# After more changes than this, catching up takes longer than starting afresh.
MOST_CHANGES = 48


@dataclass(slots=True)
class _Column:
    seen: int | None = None  # how many changes it has taken in
    values: Floats | None = None
    by_load: dict[Hashable, float] = field(default_factory=dict)


class Loads:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._columns: Recent[Hashable, _Column] = Recent(KEPT_COLUMNS)
        self._layout = cluster.layout
        self._changes = 0
        self._latest: deque[str] = deque(maxlen=MOST_CHANGES)  # the nodes that changed, the latest first

    def update(self, placement: Placement, change: int) -> None:
        self._changes += 1
        self._latest.appendleft(placement.node)

    def sweep(self) -> None:
        """Even a column in use remembers loads that will not come again, and starting afresh is cheap."""
        self._columns = Recent(KEPT_COLUMNS)

    def column(
        self, key: Hashable, resources: Sequence[str], compute: Callable[[Ints | None], Floats]
    ) -> Floats | None:
        """The live array over all nodes, or None if nobody has asked for it lately.

        `compute` takes the positions of some nodes, or None for all.
        """
        if self._layout is not self._cluster.layout:
            self._layout = self._cluster.layout
            self.sweep()
        column = self._columns.get(key, _Column)
        if column.seen is None or self._changes - column.seen > MOST_CHANGES:
            column.seen, column.values = self._changes, None
            return None
        if column.values is None:
            column.values = compute(None)
        elif behind := self._changes - column.seen:
            self._catch_up(column, column.values, islice(self._latest, behind), resources, compute)
        column.seen = self._changes
        return column.values

    def _catch_up(
        self,
        column: _Column,
        values: Floats,
        changed: Iterable[str],
        resources: Sequence[str],
        compute: Callable[[Ints], Floats],
    ) -> None:
        unknown: dict[int, Hashable] = {}
        for name in set(changed):
            if (position := self._layout.position.get(name)) is not None:
                load = self._cluster.load(name, resources)
                if (value := column.by_load.get(load)) is None:
                    unknown[position] = load
                else:
                    values[position] = value
        if unknown:
            if len(column.by_load) > KEPT_LOADS:
                column.by_load.clear()
            positions = np.array(list(unknown))
            values[positions] = found = compute(positions)
            column.by_load.update(zip(unknown.values(), found.tolist(), strict=True))
