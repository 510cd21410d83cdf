"""NoSchedule and NoExecute taints refuse a pod that doesn't tolerate them; PreferNoSchedule taints lower its score."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import Ints, Mask
from py_scheduler.engine.nodes.layout import Layout
from py_scheduler.engine.nodes.plugin import MAX_SCORE, Change, Filter, Refusal, Score, Scoring, ShapePlugin, normalized
from py_scheduler.engine.nodes.streak import Streak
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
        every = work.each(_tainted(nodes.layout), 1 + len(pod.shape.tolerations) / 3)
        hard = [item for item in every if item[0].effect != SOFT and not pod.shape.tolerates(item[0])]
        for taint, positions in hard[:NAMED_TAINTS]:
            refused = np.zeros_like(left)
            refused[positions] = left[positions]
            left[positions] = False
            yield Refusal(nodes.pick(refused), f"node(s) had untolerated taint {{{taint.key}: {taint.value}}}")
        yield Refusal(nodes.pick(left), "node(s) had other untolerated taints")

    def score(self, pod: Pod, nodes: Nodes) -> Ints | None:
        counts = _count(pod.shape, nodes.layout, soft=True)
        return None if counts is None else MAX_SCORE - normalized(nodes.pick(counts))

    def follow_score(self, sample: Pod, streak: Streak) -> Scoring | None:
        return None if self.score(sample, streak.nodes) is None else self.score


def untolerated(shape: Shape, layout: Layout) -> Mask:
    counts = _count(shape, layout, soft=False)
    return np.zeros(len(layout), np.bool_) if counts is None else counts > 0


def _count(shape: Shape, layout: Layout, *, soft: bool) -> Ints | None:
    """How many taints on each node the shape doesn't tolerate, or None if there are none anywhere."""

    def build() -> Ints | None:
        counts = np.zeros(len(layout), np.int64)
        for taint, positions in work.each(_tainted(layout), 2 + len(shape.tolerations) / 3):
            if (taint.effect == SOFT) == soft and not shape.tolerates(taint):
                counts[positions] += 1
        return counts if counts.any() else None

    return layout.memo(("untolerated", shape.tolerations, soft), build)


def _tainted(layout: Layout) -> list[tuple[Taint, Ints]]:
    """Each taint with the positions of its nodes, the commonest first."""

    def build() -> list[tuple[Taint, Ints]]:
        alike = layout.split("by taints", lambda node: node.taints or None)
        in_order, ends = alike.ids.argsort(kind="stable"), np.bincount(alike.ids, minlength=1).cumsum().tolist()
        positions: defaultdict[Taint, list[Ints]] = defaultdict(list)
        for taints, (start, end) in zip(work.each(alike.values[1:], 3), pairwise(ends), strict=True):
            for taint in taints:
                positions[taint].append(in_order[start:end])
        found = [(taint, np.concatenate(parts)) for taint, parts in work.each(positions.items(), 2)]
        return sorted(found, key=lambda item: -len(item[1]))

    return layout.memo("taints", build)
