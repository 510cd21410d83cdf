"""How the accelerators of each node are used."""

from collections import Counter
from collections.abc import Iterable

from py_scheduler.model.accelerators import accelerator_count
from py_scheduler.model.meta import Object
from py_scheduler.model.nodes import Node
from py_scheduler.model.pods import Pod
from py_scheduler.model.selectors import Record

BASICS = ("cpu", "memory", "pods")


class Use(Record, frozen=True):
    used: int
    total: int

    @property
    def free(self) -> int:
        return max(0, self.total - self.used)


class NodeView(Record, frozen=True):
    name: str
    zone: str
    rack: str
    cordoned: bool
    accelerators: Use
    cpu: Use  # in millicores
    memory: Use
    wholly_free: bool  # it has accelerators, and could give them all to one pod
    stranded: int  # free accelerators on a node that is not wholly free


class Totals(Record, frozen=True):
    nodes: int
    wholly_free: int
    accelerators: Use
    stranded: int


def totals(views: list[NodeView]) -> Totals:
    use = Use(sum(view.accelerators.used for view in views), sum(view.accelerators.total for view in views))
    return Totals(len(views), sum(view.wholly_free for view in views), use, sum(view.stranded for view in views))


def node_views(records: Iterable[Object], patterns: tuple[str, ...], zone_key: str, rack_key: str) -> list[NodeView]:
    nodes: list[Node] = []
    used: dict[str, Counter[str]] = {}
    for record in records:
        if isinstance(record, Node):
            nodes.append(record)
        elif isinstance(record, Pod) and record.uses_node and record.node:
            used.setdefault(record.node, Counter()).update(record.shape.requests)
    views = []
    for node in nodes:
        taken = used.get(node.name, Counter())
        cards = Use(accelerator_count(taken, patterns), accelerator_count(node.allocatable, patterns))
        cpu, memory, pods = (Use(taken[name], node.allocatable.get(name, 0)) for name in BASICS)
        exhausted = any(use.total and not use.free for use in (cpu, memory, pods))
        free = bool(cards.total) and not (cards.used or exhausted or node.unschedulable)
        zone, rack = node.labels.get(zone_key, ""), node.labels.get(rack_key, "")
        stranded = 0 if free else cards.free
        views.append(NodeView(node.name, zone, rack, node.unschedulable, cards, cpu, memory, free, stranded))
    return views
