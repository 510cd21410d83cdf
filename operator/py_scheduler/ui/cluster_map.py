"""The nodes by zone and rack, each with its accelerators in segments that a style colours."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cache, partial
from itertools import groupby
from typing import NamedTuple

from py_scheduler.engine.scheduler import Scheduler
from py_scheduler.model import keys
from py_scheduler.model.accelerators import accelerator_count
from py_scheduler.model.pods import Pod
from py_scheduler.model.text import natural
from py_scheduler.whatif import node_map, trees
from py_scheduler.whatif.node_map import NodeView, Totals

COLOURS = 7  # the smaller teams share one more
MOST_NODE_ROWS = 128
MOST_CELLS = 16
STRIP_NODES, NODE_WIDTH, STRIP_HEIGHT = 64, 5, 24
OTHERS = "other"


class Segment(NamedTuple):
    style: str
    label: str
    amount: int


class MapNode(NamedTuple):
    view: NodeView
    model: str
    used: Mapping[str, int]  # accelerators, by team
    held: int  # for missing members, or by a reservation


class Drawn(NamedTuple):
    view: NodeView
    segments: list[Segment]

    @property
    def cells(self) -> list[str]:
        """A style for each accelerator, or for each sixteenth of them."""
        scale = min(1.0, MOST_CELLS / max(1, self.view.accelerators.total))
        return [each.style for each in self.segments for _ in range(max(1, round(each.amount * scale)))]


class Strip(NamedTuple):
    """Some of a rack's nodes as one picture: a column each, and one path for each style."""

    start: int
    nodes: int
    width: int
    paths: dict[str, str]


class Rack(NamedTuple):
    name: str
    nodes: list[Drawn]

    @property
    def strips(self) -> Iterator[Strip]:
        for start in range(0, len(self.nodes), STRIP_NODES):
            some, paths = self.nodes[start : start + STRIP_NODES], defaultdict[str, str](str)
            for column, node in enumerate(some):
                out = node.view.cordoned or node.view.unreachable
                segments = [Segment("out" if out else "none", "", 1)] if out or not node.segments else node.segments
                bottom, unit = float(STRIP_HEIGHT), STRIP_HEIGHT / sum(each.amount for each in segments)
                for style, _, amount in segments:
                    paths[style] += (
                        f"M{column * NODE_WIDTH} {bottom:g}h{NODE_WIDTH - 1}v{-amount * unit:g}h{1 - NODE_WIDTH}z"
                    )
                    bottom -= amount * unit
            yield Strip(start, len(some), len(some) * NODE_WIDTH - 1, paths)


class Zone(NamedTuple):
    name: str
    totals: Totals
    racks: list[Rack]


class Map(NamedTuple):
    zones: list[Zone]
    totals: Totals
    legend: list[Segment]
    by_node: bool


def map_nodes(scheduler: Scheduler) -> list[MapNode]:
    """In the order of the map. A team is a FairQueue or, without any, a namespace."""
    world, patterns = scheduler.world, scheduler.settings.profiles[0].accelerators
    groups, nodes = trees.groups(world), world.cluster.nodes
    views = node_map.node_views([*nodes.values(), *world.pods.values(), *groups], patterns, keys.ZONE, keys.RACK)
    used = use_by_node(scheduler, (pod for pod in world.pods.values() if pod.uses_node), partial(_team, scheduler))
    reserved = {node for each in groups if each.status.reservation for node in each.status.reservation.nodes}
    label = scheduler.settings.fair_share.model_label
    found = (
        MapNode(
            view,
            nodes[view.name].labels.get(label, ""),
            used.get(view.name, {}),
            view.accelerators.free if view.name in reserved else view.held,
        )
        for view in views
    )
    rank = cache(lambda name: (natural(name), name))
    return sorted(found, key=lambda node: (rank(node.view.zone), rank(node.view.rack), rank(node.view.name)))


def _team(scheduler: Scheduler, pod: Pod) -> str:
    return pod.namespace if scheduler.policy.shares is None else scheduler.policy.queue_of(pod) or ""


def use_by_node(scheduler: Scheduler, pods: Iterable[Pod], team_of: Callable[[Pod], str]) -> dict[str, Counter[str]]:
    """Takes pods that are on nodes."""
    patterns, used = scheduler.settings.profiles[0].accelerators, defaultdict[str, Counter[str]](Counter)
    count = cache(lambda shape: accelerator_count(shape.requests, patterns))
    for pod in pods:
        if amount := count(pod.shape):
            used[pod.node or ""][team_of(pod)] += amount
    return used


def team_styles(nodes: Collection[MapNode]) -> dict[str, str]:
    """The largest teams get colours of their own, by name, so that these rarely change."""
    sizes: Counter[str] = Counter()
    for node in nodes:
        sizes.update(node.used)
    del sizes[""]
    return {team: f"team-{index}" for index, team in enumerate(sorted(dict(sizes.most_common(COLOURS))))}


def draw(nodes: list[MapNode], styles: Mapping[str, str]) -> Map:
    drawn = [Drawn(node.view, _segments(node, styles)) for node in nodes]
    zones = []
    for zone, in_zone in groupby(drawn, lambda node: node.view.zone):
        members = list(in_zone)
        racks = [Rack(rack, list(some)) for rack, some in groupby(members, lambda node: node.view.rack)]
        zones.append(Zone(zone, node_map.totals([node.view for node in members]), racks))
    amounts: Counter[tuple[str, str]] = Counter()
    for style, label, amount in (segment for node in drawn for segment in node.segments):
        amounts[style, label] += amount
    order = [*styles.values(), OTHERS, "held", "stranded", "free"]
    legend = sorted(
        (Segment(*key, amount) for key, amount in amounts.items()), key=lambda each: order.index(each.style)
    )
    return Map(zones, node_map.totals([node.view for node in nodes]), legend, len(nodes) <= MOST_NODE_ROWS)


def _segments(node: MapNode, styles: Mapping[str, str]) -> list[Segment]:
    cards = node.view.accelerators
    teams = sorted(Segment(styles[team], team, amount) for team, amount in node.used.items() if team in styles)
    stranded = min(node.view.stranded, cards.free - node.held)
    rest = (
        Segment(OTHERS, "other work", cards.used - sum(each.amount for each in teams)),
        Segment("held", "held", node.held),
        Segment("stranded", "stranded", stranded),
        Segment("free", "free", cards.free - node.held - stranded),
    )
    return [each for each in (*teams, *rest) if each.amount > 0]
