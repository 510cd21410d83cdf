"""Whole numbers about each pod, in arrays with one row for each node."""

from collections.abc import Collection, Iterator, Sequence
from itertools import repeat

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import Ints
from py_scheduler.engine.nodes.view import Nodes

NARROWEST = 8
CELLS_AT_ONCE = 16384  # few enough to stay in the processor's cache


class _Block:
    """The rows of one width."""

    def __init__(self, fields: int, width: int) -> None:
        self.names: list[str] = []
        self.cells: Ints = np.zeros((fields, 1, width), np.int64)


class Rows:
    """Rows are padded with zeros to a power of two, so that one crowded node doesn't widen the others."""

    def __init__(self, fields: int) -> None:
        self._fields = fields
        self._blocks: dict[int, _Block] = {}  # by width
        self._where: dict[str, tuple[_Block, int]] = {}

    @property
    def nodes(self) -> Collection[str]:
        return self._where.keys()

    def get(self, node: str) -> Ints:
        """By field and pod, with the padding."""
        if node not in self._where:
            return np.zeros((self._fields, 0), np.int64)
        block, row = self._where[node]
        return block.cells[:, row]

    def put(self, node: str, pods: Sequence[Sequence[int]]) -> None:
        self._remove(node)
        if not pods:
            return
        width = max(NARROWEST, 1 << (len(pods) - 1).bit_length())
        if width not in self._blocks:
            self._blocks[width] = _Block(self._fields, width)
        block = self._blocks[width]
        row = len(block.names)
        if row == block.cells.shape[1]:
            block.cells = np.concatenate([block.cells, np.zeros_like(block.cells[:, : 1 + row // 2])], axis=1)
        block.cells[:, row, : len(pods)] = np.array(pods).T
        block.names.append(node)
        self._where[node] = block, row

    def of(self, scope: Nodes) -> Iterator[tuple[Ints, Ints]]:
        """The nodes in scope that have pods, some at a time: their indexes in it, and cells by field, node and pod."""
        layout = scope.layout
        in_scope = np.full(len(layout) + 1, -1)  # the last is for nodes that don't exist
        in_scope[scope.positions] = np.arange(len(scope))
        for width, block in self._blocks.items():
            work.spend(10 + len(block.names) / 15)
            indexes = in_scope[np.fromiter(map(layout.position.get, block.names, repeat(-1)), np.int64)]
            rows, at_once = (indexes >= 0).nonzero()[0], max(1, CELLS_AT_ONCE // width)
            for start in range(0, len(rows), at_once):
                some = rows[start : start + at_once]
                adjacent = some[-1] - some[0] < len(some)
                yield indexes[some], block.cells[:, some[0] : some[-1] + 1] if adjacent else block.cells.take(some, 1)

    def nodes_with(self, field: int, values: Sequence[int]) -> Iterator[str]:
        for block in self._blocks.values():
            work.spend(10 + block.cells[field].size / 200)
            rows, _ = np.isin(block.cells[field, : len(block.names)], values).nonzero()
            yield from (block.names[row] for row in np.unique(rows).tolist())

    def _remove(self, node: str) -> None:
        """The last row of the block takes its place."""
        if node in self._where:
            block, row = self._where.pop(node)
            last = block.names.pop()
            if last != node:
                block.cells[:, row] = block.cells[:, len(block.names)]
                block.names[row], self._where[last] = last, (block, row)
            block.cells[:, len(block.names)] = 0
