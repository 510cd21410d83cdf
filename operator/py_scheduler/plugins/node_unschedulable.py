"""A cordoned node takes only pods that tolerate the cordon."""

from collections.abc import Iterator

from py_scheduler.engine.nodes.plugin import Change, Filter, Refusal, ShapePlugin
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model.nodes import Taint
from py_scheduler.model.pods import Pod
from py_scheduler.model.shapes import Shape

CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")


class NodeUnschedulable(ShapePlugin, Filter):
    static = True
    wakes = Change.NODE

    def applies(self, shape: Shape) -> bool:
        return not shape.tolerates(CORDON)

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        yield Refusal(nodes.each("cordoned", lambda node: node.unschedulable) > 0, "node(s) were unschedulable")
