"""Puts holds into a cluster, as one stand-in pod for each placement, or in a large hold for several on one node.

They are not taken out after an attempt, since the next root mostly meets the same ones, and there may be thousands.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from py_scheduler.engine import work
from py_scheduler.engine.groups.members import tally
from py_scheduler.engine.nodes.cluster import PLACEMENT_TICKS, Cluster, HeldPlacement, Placement
from py_scheduler.model.memos import memo
from py_scheduler.model.meta import Ref
from py_scheduler.model.shapes import Shape

LARGE_HOLD = 1000  # placements


class _Held(NamedTuple):
    placements: list[Placement]  # the hold's very list
    stand_ins: Sequence[Placement]
    uids: list[str]  # of those that are in the cluster so far


class StandIns:
    """Use it outside any trial. If a call is interrupted, the next goes on from there."""

    def __init__(self, cluster: Cluster, prefix: str) -> None:
        """`prefix` keeps the UIDs apart from those of other stand-ins."""
        self._cluster = cluster
        self._prefix = prefix
        self._held: dict[Ref, _Held] = {}

    def __bool__(self) -> bool:
        return bool(self._held)

    @property
    def roots(self) -> list[Ref]:
        return list(self._held)

    def arrange(self, held: Mapping[Ref, list[Placement]]) -> None:
        """Leaves exactly these in the cluster."""
        self.keep_only(held)
        for root, placements in held.items():
            self.put(root, placements)

    def keep_only(self, held: Mapping[Ref, list[Placement]]) -> None:
        for root in [root for root, each in self._held.items() if held.get(root) is not each.placements]:
            self.withdraw(root)

    def put(self, root: Ref, placements: list[Placement]) -> None:
        """The root must have no others in the cluster."""
        if root not in self._held:
            self._held[root] = _Held(placements, merged(placements) if len(placements) > LARGE_HOLD else placements, [])
        _, stand_ins, uids = self._held[root]
        while len(uids) < len(stand_ins):
            work.spend(2 * PLACEMENT_TICKS)
            pod, node, grants = stand_ins[len(uids)]
            # The root is named because a pod that has moved to another may be in two holds for a moment.
            uids.append(f"{self._prefix}/{root.name}/{pod.uid}")
            self._cluster.add(HeldPlacement(replace(pod, uid=uids[-1]), node, grants))
            tally(self._cluster.held_nodes, node, 1)

    def withdraw(self, root: Ref) -> None:
        uids = self._held[root].uids
        while uids:
            work.spend(PLACEMENT_TICKS)
            tally(self._cluster.held_nodes, self._cluster.remove(uids.pop()).node, -1)
        del self._held[root]


def merged(placements: Sequence[Placement]) -> list[Placement]:
    """One placement for all the pods of a template on a node, with the sum of their requests.

    It keeps out the same pods as they would. Pods that take more than amounts of resources stay by themselves.
    """
    work.count(len(placements) / 2)
    alone: list[Placement] = []
    alike: defaultdict[Hashable, list[Placement]] = defaultdict(list)
    for placement in placements:
        pod, node, grants = placement
        shape = pod.shape
        if grants or shape.ports or shape.volumes or shape.resource_claims:
            alone.append(placement)
        else:
            alike[node, shape, pod.namespace, id(pod.labels)].append(placement)
    return alone + [some[0] if len(some) == 1 else _together(some) for some in alike.values()]


def _together(alike: list[Placement]) -> Placement:
    pod, node, _ = alike[0]
    return Placement(replace(pod, shape=_multiplied(pod.shape, len(alike))), node)


@memo
def _multiplied(shape: Shape, count: int) -> Shape:
    requests = {name: count * amount for name, amount in shape.requests.items()}
    scoring = {name: count * amount for name, amount in shape.scoring_requests.items()}
    return dataclasses.replace(shape, requests=requests, scoring_requests=scoring)
