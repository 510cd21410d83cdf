"""A host port has one user for each protocol and address. The address 0.0.0.0 clashes with every other."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import Ints
from py_scheduler.engine.nodes.blockers import taken
from py_scheduler.engine.nodes.cluster import Cluster, Placement
from py_scheduler.engine.nodes.coupling import Coupling
from py_scheduler.engine.nodes.plugin import Change, Filter, Refusal, ShapePlugin
from py_scheduler.engine.nodes.tally import Tally
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model.pods import Pod
from py_scheduler.model.shapes import ANY_ADDRESS, HostPort, Shape

SOME_ADDRESS = "*"


class PortsInUse:
    def __init__(self, cluster: Cluster) -> None:
        self.tallies: dict[HostPort, Tally] = {}

    def update(self, placement: Placement, change: int) -> None:
        for key in _keys(placement.pod):
            work.count(2)
            tally = self.tallies.setdefault(key, Tally())
            tally.add(placement.node, change)
            if not tally:
                del self.tallies[key]


def _keys(pod: Pod) -> set[HostPort]:
    return {key for port in pod.shape.ports for key in (port, port._replace(address=SOME_ADDRESS))}


def _uses(key: HostPort, pod: Pod) -> bool:
    return bool(pod.shape.ports) and key in _keys(pod)


class NodePorts(ShapePlugin, Filter):
    wakes = Change.NODE | Change.POD_LEFT

    def applies(self, shape: Shape) -> bool:
        return bool(shape.ports)

    def coupling(self, shape: Shape) -> Coupling:
        return Coupling(exclusive=shape.ports)

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        in_use = nodes.cluster.index(PortsInUse).tallies
        for port in work.each(pod.shape.ports, 3 + nodes.pass_ticks):
            for address in (SOME_ADDRESS,) if port.address == ANY_ADDRESS else (port.address, ANY_ADDRESS):
                if tally := in_use.get(key := port._replace(address=address)):
                    reason = "node(s) didn't have free ports for the requested pod ports"
                    yield taken(key, tally, partial(_uses, key), nodes, reason)

    def room(self, pod: Pod, nodes: Nodes, room: Ints) -> Ints:
        return np.minimum(room, 1)

    def traits(self, pod: Pod, nodes: Nodes) -> Iterable[Ints]:
        return ()
