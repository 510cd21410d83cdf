"""A pod that uses a newer feature of the kubelet goes only to a node that declares it. Any other would reject it."""

from collections.abc import Iterator
from functools import partial

from py_scheduler.engine.nodes.plugin import Change, Filter, Refusal, ShapePlugin
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model.nodes import Node
from py_scheduler.model.pods import Pod
from py_scheduler.model.shapes import Shape


class NodeDeclaredFeatures(ShapePlugin, Filter):
    static = True
    wakes = Change.NODE

    def applies(self, shape: Shape) -> bool:
        return bool(shape.features)

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        # A cluster whose API server drops the field has the gate off, and there kube-scheduler checks nothing.
        if not nodes.layout.each("declares features", lambda node: bool(node.features), bool).any():
            return
        for feature in pod.shape.features:
            lacking = nodes.each(("lacks feature", feature), partial(_lacks, feature)) > 0
            yield Refusal(lacking, f"node(s) didn't declare the feature {feature}")


def _lacks(feature: str, node: Node) -> bool:
    return feature not in node.features
