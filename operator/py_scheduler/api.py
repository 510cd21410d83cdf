"""Everything that a plugin of your own needs. These names keep working from release to release."""

from py_scheduler.engine.nodes.arrays import Floats, Ints, Mask, Scores
from py_scheduler.engine.nodes.plugin import MAX_SCORE, Change, Cure, Filter, Refusal, Score
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model.nodes import Node
from py_scheduler.model.pods import Pod
from py_scheduler.model.shapes import Shape

__all__ = [
    "MAX_SCORE",
    "Change",
    "Cure",
    "Filter",
    "Floats",
    "Ints",
    "Mask",
    "Node",
    "Nodes",
    "Pod",
    "Refusal",
    "Score",
    "Scores",
    "Shape",
]
