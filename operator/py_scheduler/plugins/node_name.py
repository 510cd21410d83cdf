"""A pod that names its node runs nowhere else."""

from collections.abc import Hashable, Iterator

from py_scheduler.engine.nodes.arrays import Ints
from py_scheduler.engine.nodes.cluster import Cluster
from py_scheduler.engine.nodes.coupling import UNCOUPLED, Coupling
from py_scheduler.engine.nodes.plugin import Change, Filter, Refusal
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model.pods import Pod
from py_scheduler.model.shapes import Shape


class NodeName(Filter):
    wakes = Change.NODE

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        if pod.node is not None:
            others = nodes.positions != nodes.layout.position.get(pod.node, -1)
            yield Refusal(others, "node(s) didn't match the requested node name")

    def coupling(self, shape: Shape) -> Coupling:
        return UNCOUPLED

    def identity(self, pod: Pod, cluster: Cluster) -> Hashable:
        return pod.node

    def traits(self, pod: Pod, nodes: Nodes) -> tuple[Ints, ...]:
        return ()
