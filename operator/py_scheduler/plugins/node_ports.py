"""A host port has one user for each protocol and address. The address 0.0.0.0 clashes with every other."""

from collections.abc import Iterable, Iterator

import numpy as np

from py_scheduler.engine.nodes.arrays import Ints
from py_scheduler.engine.nodes.cluster import Cluster, Placement, Tally
from py_scheduler.engine.nodes.coupling import Coupling
from py_scheduler.engine.nodes.plugin import Change, Cure, Filter, Refusal, ShapePlugin
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model.pods import Pod
from py_scheduler.model.shapes import ANY_ADDRESS, HostPort, Shape

SOME_ADDRESS = "*"


class PortsInUse:
    def __init__(self, cluster: Cluster) -> None:
        self.tallies: dict[HostPort, Tally] = {}

    def update(self, placement: Placement, change: int) -> None:
        for port in placement.pod.shape.ports:
            for key in (port, port._replace(address=SOME_ADDRESS)):
                tally = self.tallies.setdefault(key, Tally())
                tally.add(placement.node, change)
                if not tally:
                    del self.tallies[key]


class NodePorts(ShapePlugin, Filter):
    wakes = Change.NODE | Change.POD_LEFT

    def applies(self, shape: Shape) -> bool:
        return bool(shape.ports)

    def coupling(self, shape: Shape) -> Coupling:
        return Coupling(exclusive=shape.ports)

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        in_use = nodes.cluster.index(PortsInUse).tallies
        for port in pod.shape.ports:
            for address in (SOME_ADDRESS,) if port.address == ANY_ADDRESS else (port.address, ANY_ADDRESS):
                if tally := in_use.get(port._replace(address=address)):
                    taken = nodes.pick(tally.column(nodes.layout)) > 0
                    yield Refusal(taken, "node(s) didn't have free ports for the requested pod ports", Cure.EVICTION)

    def room(self, pod: Pod, nodes: Nodes, room: Ints) -> Ints:
        return np.minimum(room, 1)

    def traits(self, pod: Pod, nodes: Nodes) -> Iterable[Ints]:
        return ()
