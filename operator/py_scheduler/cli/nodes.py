"""`py-scheduler nodes`."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import click

from py_scheduler.cli import scene
from py_scheduler.cli.terminal import show, show_data, some, warn, width, wrapped
from py_scheduler.model import keys
from py_scheduler.model.groups import COMPOSITE, LEAF
from py_scheduler.model.kinds import DEVICE_KINDS
from py_scheduler.model.text import counted, natural, plain
from py_scheduler.whatif.node_map import NodeView, Use, node_views, totals, with_devices

BAR = 16
MOST_NODE_ROWS = 64
MOST_RACK_ROWS = 64
LEGEND = "A character is a node: . free, 1-9 tenths used, # full, x cordoned or dead, h held, - no accelerators."


@click.command("nodes")
@click.option("--zone", metavar="NAME", help="Show only this zone.")
@click.option("--rack", metavar="NAME", help="Show only this rack.")
@click.option("--zone-label", default=keys.ZONE, show_default=True, metavar="KEY")
@click.option("--rack-label", default=keys.RACK, show_default=True, metavar="KEY")
@click.option("--wide", is_flag=True, help="A row for each node, however many there are.")
@scene.flags
def command(
    zone: str | None, rack: str | None, zone_label: str, rack_label: str, wide: bool, output: str | None, **flags: Any
) -> None:
    """Map the use of accelerators by zone and rack.

    A free accelerator is stranded if its node lacks the CPU, memory or pod slot that one typically comes with. A node
    is wholly free if it is neither cordoned nor unreachable, and none of its accelerators is used, stranded, or held
    for a gang's missing member. Those that are free on a node with others in use or held are free only in fragments.
    """
    where = scene.Scene(**flags)
    patterns = where.settings.profiles[0].accelerators
    inventory = where.inventory(only=("Node", LEAF, COMPOSITE, *DEVICE_KINDS))
    warn(inventory.warnings)
    views = node_views(with_devices(inventory.records.values(), patterns), patterns, zone_label, rack_label)
    views = [view for view in views if zone in (None, view.zone) and rack in (None, view.rack)]
    views.sort(key=lambda view: [(natural(name), name) for name in (view.zone, view.rack, view.name)])
    if output:
        show_data({"totals": totals(views), "nodes": views}, output)
    else:
        show(_lines(views, by_node=wide or len(views) <= MOST_NODE_ROWS) if views else ["No nodes."])


def _lines(views: list[NodeView], *, by_node: bool) -> Iterator[str]:
    by_rack = len({(view.zone, view.rack) for view in views}) <= MOST_RACK_ROWS
    names = min(24, max(len(view.name if by_node else view.rack or "(no rack)") for view in views))
    for zone, in_zone in groupby(views, lambda view: view.zone):
        members = list(in_zone)
        yield from (click.style(line, bold=True) for line in wrapped(_summary(zone or "(no zone)", members), "", "  "))
        racks = {rack or "(no rack)": list(nodes) for rack, nodes in groupby(members, lambda view: view.rack)}
        if not by_node and not by_rack:
            yield from wrapped(" ".join(map(_strip, racks.values())), "  ")
        for rack, nodes in racks.items():
            if by_node:
                yield from wrapped(rack, "  ") if nodes[0].rack else ()
                yield from (line for view in nodes for line in _rows(view, names))
            elif by_rack:
                yield from wrapped(_strip(nodes), f"  {plain(rack):{names}}  "[: width() // 2], " " * (names + 4))
        yield ""
    yield from wrapped(_summary("Total", views), "", "  ")
    if fragmented := totals(views).fragmented:
        yield from wrapped(f"Free only in fragments, on nodes that are partly used: {fragmented}", "", "  ")
    if not by_node:
        yield from wrapped(f"{LEGEND} Zoom in with --zone or --rack.{'' if by_rack else ' Spaces part the racks.'}")


def _summary(name: str, views: list[NodeView]) -> str:
    total = totals(views)
    if not total.accelerators.total:
        return f"{name}: {counted(total.nodes, 'node')}, no accelerators"
    use = f"{total.accelerators.used}/{total.accelerators.total} accelerators used, {total.stranded} stranded"
    use += f", {total.held} held" if total.held else ""
    return f"{name}: {counted(total.nodes, 'node')}, {total.wholly_free} wholly free; {use}"


def _rows(view: NodeView, names: int) -> Iterator[str]:
    name, cards = plain(view.name), view.accelerators
    if len(name) > names:
        yield from wrapped(name, "    ")
        name = ""
    filled = _share(cards, BAR)
    held = _share(Use(cards.used + view.held, cards.total), BAR) - filled
    bar = click.style("█" * filled, fg="cyan") + click.style("▒" * held, fg="yellow") * bool(held)
    bar = bar + "░" * (BAR - filled - held) if cards.total else " " * BAR
    count = f"{cards.used}/{cards.total}" if cards.total else "-"
    state = "unreachable" if view.unreachable else "cordoned" if view.cordoned else ""
    others = f"cpu {_share(view.cpu, 100):3}% mem {_share(view.memory, 100):3}%"
    yield f"    {name:{names}} {bar} {count:>5}  {others} {state}"
    if view.held_for:
        yield from wrapped(f"room is held for {some(view.held_for, 2)}", "      ")


def _share(use: Use, steps: int) -> int:
    """Only nothing rounds to 0, and only everything to `steps`."""
    if not use.used or not use.free:
        return steps if use.used else 0
    return min(steps - 1, max(1, round(steps * use.used / use.total)))


def _strip(views: list[NodeView]) -> str:
    return "".join(map(_character, views))


def _character(view: NodeView) -> str:
    if view.cordoned or view.unreachable:
        return "x"
    if view.held:
        return "h"
    return ".123456789#"[_share(view.accelerators, 10)] if view.accelerators.total else "-"
