"""The nodes that can reach a piece of storage. Each node may have its own selector, so most avoid a full pass."""

from collections import defaultdict

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import Ints, Mask
from py_scheduler.engine.nodes.layout import Layout
from py_scheduler.model.selectors import NodeSelector, NodeSelectorTerm, Selector

# Up to this many candidates, checking each node beats a pass over all.
FEW = 16


def reach(affinity: NodeSelector | None, layout: Layout) -> Ints:
    """The positions of the nodes that meet the affinity."""
    if affinity is None:
        return np.arange(len(layout))
    found = [_in_term(term, layout) for term in affinity.node_selector_terms]
    return found[0] if len(found) == 1 else np.unique(np.concatenate([np.zeros(0, np.int64), *found]))


def reach_mask(affinity: NodeSelector | None, layout: Layout) -> Mask:
    mask = np.zeros(len(layout), np.bool_)
    mask[reach(affinity, layout)] = True
    return mask


def selected(selector: Selector, layout: Layout) -> Ints:
    for rule in selector.requirements:
        if rule.operator == "In":
            by_value = _by_value(rule.key, layout)
            groups = [by_value.get(value, ()) for value in dict.fromkeys(rule.values)]
            if sum(map(len, groups)) <= FEW:
                found = [at for group in groups for at in group if selector.matches(layout.nodes[at].labels)]
                return np.array(found, np.int64)
    return layout.selected(selector).nonzero()[0]


def _in_term(term: NodeSelectorTerm, layout: Layout) -> Ints:
    if term.match_fields or not term.match_expressions:
        return layout.in_term(term).nonzero()[0]
    return selected(Selector(term.match_expressions), layout)


def _by_value(key: str, layout: Layout) -> dict[str | None, list[int]]:
    def build() -> dict[str | None, list[int]]:
        positions = defaultdict(list)
        for position, node in enumerate(work.each(layout.nodes, 0.4)):
            positions[node.labels.get(key)].append(position)
        return positions

    return layout.memo(("positions by value", key), build)
