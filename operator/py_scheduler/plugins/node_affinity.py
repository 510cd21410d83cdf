"""`nodeSelector` and node affinity, and the affinity that a profile adds to all its pods."""

from collections.abc import Iterator

import numpy as np

from py_scheduler.engine.nodes.arrays import Ints, Mask
from py_scheduler.engine.nodes.layout import Layout
from py_scheduler.engine.nodes.plugin import Change, Filter, Refusal, Score, ShapePlugin, normalized
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model import selectors
from py_scheduler.model.pods import Pod
from py_scheduler.model.shapes import Shape

NO_AFFINITY = selectors.NodeAffinity()


class NodeAffinity(ShapePlugin, Filter, Score):
    static = True
    wakes = Change.NODE

    def __init__(self, added: selectors.NodeAffinity | None = None) -> None:
        self._added = added or NO_AFFINITY

    def applies(self, shape: Shape) -> bool:
        return (
            bool(shape.node_selector.requirements) or shape.node_affinity != NO_AFFINITY or self._added != NO_AFFINITY
        )

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        if self._added.required is not None:
            enforced = nodes.layout.in_any_term(self._added.required)
            yield Refusal(~nodes.pick(enforced), "node(s) didn't match scheduler-enforced node affinity")
        yield Refusal(~nodes.pick(wanted(pod.shape, nodes.layout)), "node(s) didn't match Pod's node affinity/selector")

    def score(self, pod: Pod, nodes: Nodes) -> Ints | None:
        terms = self._added.preferred + pod.shape.node_affinity.preferred
        if not terms:
            return None
        layout = nodes.layout

        def build() -> Ints:
            weights = np.zeros(len(layout), np.int64)
            for term in terms:
                weights += term.weight * layout.in_term(term.preference)
            return weights

        return normalized(nodes.pick(layout.memo(("preferred", terms), build)))


def wanted(shape: Shape, layout: Layout) -> Mask:
    """The nodes that the shape's own selector and required affinity allow."""
    required = shape.node_affinity.required

    def build() -> Mask:
        selected = layout.selected(shape.node_selector)
        return selected if required is None else selected & layout.in_any_term(required)

    return layout.memo(("wanted", shape.node_selector, required), build)
