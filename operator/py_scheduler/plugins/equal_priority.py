"""The legacy score that likes every node the same."""

import numpy as np

from py_scheduler.engine.nodes.arrays import Ints
from py_scheduler.engine.nodes.plugin import Score, ShapePlugin
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model.pods import Pod


class EqualPriority(ShapePlugin, Score):
    def score(self, pod: Pod, nodes: Nodes) -> Ints:
        return np.ones(len(nodes), np.int64)
