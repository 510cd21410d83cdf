"""NoSchedule and NoExecute taints refuse a pod that doesn't tolerate them; PreferNoSchedule taints lower its score."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from py_scheduler.engine.nodes.arrays import Ints, Mask
from py_scheduler.engine.nodes.layout import Layout
from py_scheduler.engine.nodes.plugin import MAX_SCORE, Change, Filter, Refusal, Score, ShapePlugin, normalized
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model.nodes import Taint
from py_scheduler.model.pods import Pod
from py_scheduler.model.shapes import Shape

SOFT = "PreferNoSchedule"
NAMED_TAINTS = 8


class TaintToleration(ShapePlugin, Filter, Score):
    static = True
    wakes = Change.NODE

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        """Names the commonest taints. A cluster can have one for each node, so the rest share a reason."""
        left = untolerated(pod.shape, nodes.layout)
        if not left.any():
            return
        left = left.copy()
        hard = [item for item in _tainted(nodes.layout) if item[0].effect != SOFT and not pod.shape.tolerates(item[0])]
        for taint, positions in hard[:NAMED_TAINTS]:
            refused = np.zeros_like(left)
            refused[positions] = left[positions]
            left[positions] = False
            yield Refusal(nodes.pick(refused), f"node(s) had untolerated taint {{{taint.key}: {taint.value}}}")
        yield Refusal(nodes.pick(left), "node(s) had other untolerated taints")

    def score(self, pod: Pod, nodes: Nodes) -> Ints | None:
        counts = _count(pod.shape, nodes.layout, soft=True)
        return None if counts is None else MAX_SCORE - normalized(nodes.pick(counts))


def untolerated(shape: Shape, layout: Layout) -> Mask:
    counts = _count(shape, layout, soft=False)
    return np.zeros(len(layout), np.bool_) if counts is None else counts > 0


def _count(shape: Shape, layout: Layout, *, soft: bool) -> Ints | None:
    """How many taints on each node the shape doesn't tolerate, or None if there are none anywhere."""

    def build() -> Ints | None:
        counts = np.zeros(len(layout), np.int64)
        for taint, positions in _tainted(layout):
            if (taint.effect == SOFT) == soft and not shape.tolerates(taint):
                counts[positions] += 1
        return counts if counts.any() else None

    return layout.memo(("untolerated", shape.tolerations, soft), build)


def _tainted(layout: Layout) -> list[tuple[Taint, Ints]]:
    """Each taint with the positions of its nodes, the commonest first."""

    def build() -> list[tuple[Taint, Ints]]:
        positions: defaultdict[Taint, list[int]] = defaultdict(list)
        for position, node in enumerate(layout.nodes):
            for taint in node.taints:
                positions[taint].append(position)
        return sorted(((taint, np.array(found)) for taint, found in positions.items()), key=lambda item: -len(item[1]))

    return layout.memo("taints", build)
