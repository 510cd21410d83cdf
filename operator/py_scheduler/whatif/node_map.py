"""How the accelerators of each node are used."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from fractions import Fraction

from py_scheduler.model.accelerators import accelerator_count
from py_scheduler.model.devices.slices import Slice
from py_scheduler.model.groups import Group
from py_scheduler.model.meta import Object
from py_scheduler.model.nodes import Node
from py_scheduler.model.pods import Pod
from py_scheduler.model.selectors import Record
from py_scheduler.model.shapes import Shape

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
    wholly_free: bool  # it takes pods, and has accelerators of which none is used, held or stranded
    stranded: int  # free accelerators that lack the CPU, memory or pod slot that one typically comes with
    held: int = 0  # accelerators that are kept for gangs' missing members
    held_for: tuple[str, ...] = ()  # the groups for which any room is kept, as NAMESPACE/NAME
    unreachable: bool = False


class Totals(Record, frozen=True):
    nodes: int
    wholly_free: int
    accelerators: Use
    stranded: int
    held: int = 0
    fragmented: int = 0  # accelerators that are free, not held, and on a node of which others are in use


def totals(views: list[NodeView]) -> Totals:
    use = Use(sum(view.accelerators.used for view in views), sum(view.accelerators.total for view in views))
    stranded, held = sum(view.stranded for view in views), sum(view.held for view in views)
    partly_used = (
        view for view in views if (view.accelerators.used or view.held) and not (view.cordoned or view.unreachable)
    )
    fragmented = sum(view.accelerators.free - view.held for view in partly_used)
    return Totals(len(views), sum(view.wholly_free for view in views), use, stranded, held, fragmented)


def with_devices(records: Collection[Object], patterns: tuple[str, ...]) -> Collection[Object]:
    """The records, with devices counted among the nodes' resources and the pods' requests."""
    if not any(isinstance(record, Slice) for record in records):
        return records
    from py_scheduler.engine.world import World  # which is slow to load

    world = World(frozenset(), accelerators=patterns)
    for record in sorted(records, key=lambda record: (isinstance(record, Pod), record.ref)):
        if not isinstance(record, Group):
            world.put(record)
    groups = (record for record in records if isinstance(record, Group))
    return [*world.cluster.nodes.values(), *world.pods.values(), *groups]


def node_views(records: Iterable[Object], patterns: tuple[str, ...], zone_key: str, rack_key: str) -> list[NodeView]:
    nodes: list[Node] = []
    placed: Counter[tuple[str, Shape]] = Counter()
    held: defaultdict[str, Counter[str]] = defaultdict(Counter)  # accelerators, by node and group
    for record in records:
        if isinstance(record, Node):
            nodes.append(record)
        elif isinstance(record, Group):
            for vacancy in record.status.vacancies or ():
                for name in vacancy.nodes:
                    held[name][record.ref.path] += accelerator_count(vacancy.amounts, patterns)
        elif isinstance(record, Pod) and record.uses_node and record.node:
            placed[record.node, record.shape] += 1
    used, typical = _use(placed, patterns)
    views = []
    for node in nodes:
        taken = used[node.name]
        cards = Use(accelerator_count(taken, patterns), accelerator_count(node.allocatable, patterns))
        cpu, memory, pods = (Use(taken[name], node.allocatable.get(name, 0)) for name in BASICS)
        usable = cards.free if pods.free else 0
        for name, use in (("cpu", cpu), ("memory", memory)):
            if use.used and usable:
                # A node is never expected to give an accelerator more than its share.
                each = min(typical[name], Fraction(use.total, cards.total))
                usable = min(usable, math.ceil(use.free / each) if each else usable if use.free else 0)
        kept, groups = min(cards.free, held[node.name].total()), tuple(sorted(held[node.name]))
        free = 0 < cards.total == usable and not (node.unschedulable or node.silent or kept)
        zone, rack = node.labels.get(zone_key, ""), node.labels.get(rack_key, "")
        stranded = cards.free - usable
        views.append(
            NodeView(
                node.name, zone, rack, node.unschedulable, cards, cpu, memory, free, stranded, kept, groups, node.silent
            )
        )
    return views


def _use(
    placed: Counter[tuple[str, Shape]], patterns: tuple[str, ...]
) -> tuple[defaultdict[str, Counter[str]], dict[str, Fraction]]:
    """What is requested on each node; and what pods with accelerators request beside each accelerator."""
    used: defaultdict[str, Counter[str]] = defaultdict(Counter)
    shapes: Counter[Shape] = Counter()
    for (node, shape), count in placed.items():
        shapes[shape] += count
        for name, amount in shape.requests.items():
            used[node][name] += count * amount
    appetite: Counter[str] = Counter()
    for shape, count in shapes.items():
        if accelerator_count(shape.requests, patterns):
            appetite.update({name: count * amount for name, amount in shape.requests.items()})
    cards = max(1, accelerator_count(appetite, patterns))
    return used, {name: Fraction(appetite[name], cards) for name in BASICS}
