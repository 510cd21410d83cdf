"""A ReadWriteOncePod claim has one user, and pods on a node share a disk only if all of them just read it."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from py_scheduler.engine.nodes.arrays import Ints
from py_scheduler.engine.nodes.blockers import Blocked, Blockers, anywhere, pods_on, taken
from py_scheduler.engine.nodes.cluster import Cluster, Placement
from py_scheduler.engine.nodes.coupling import Coupling
from py_scheduler.engine.nodes.plugin import Change, Cure, Filter, Refusal
from py_scheduler.engine.nodes.tally import Tally
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod
from py_scheduler.model.shapes import Shape
from py_scheduler.model.storage import Claim
from py_scheduler.model.volumes import DiskUse
from py_scheduler.plugins.storage.claims import ClaimUsers, UnusableClaim, VolumePlugin, claim_refs


class DisksInUse:
    def __init__(self, cluster: Cluster) -> None:
        self.tallies: dict[DiskUse, Tally] = {}

    def update(self, placement: Placement, change: int) -> None:
        for use in set(_uses(placement.pod)):
            tally = self.tallies.setdefault(use, Tally())
            tally.add(placement.node, change)
            if not tally:
                del self.tallies[use]


class VolumeRestrictions(VolumePlugin, Filter):
    wakes = Change.NODE | Change.POD_LEFT | Change.OBJECT

    def coupling(self, shape: Shape) -> Coupling:
        return Coupling(shared_supply=True)

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        cluster = nodes.cluster
        for ref, ephemeral in claim_refs(pod).items():
            if not ephemeral and cluster.objects.find(ref) is None:
                yield Refusal(nodes.everywhere(), str(UnusableClaim(ref, "not found")))
            elif _for_one_pod(ref, cluster) and ref in cluster.index(ClaimUsers).nodes:
                in_use = UnusableClaim(ref, "is ReadWriteOncePod, and another pod uses it")
                yield Blocked.of(nodes.everywhere(), str(in_use), Cure.EVICTION, partial(_users, ref, nodes))
        for use in _uses(pod):
            for exclusive in (True, False) if use.exclusive else (True,):
                if tally := cluster.index(DisksInUse).tallies.get(key := DiskUse(use.disk, exclusive)):
                    yield taken(key, tally, partial(_has_use, key), nodes, "node(s) had no available disk")

    def room(self, pod: Pod, nodes: Nodes, room: Ints) -> Ints:
        return np.minimum(room, 1) if any(use.exclusive for use in _uses(pod)) else room

    def most(self, pod: Pod, nodes: Nodes, room: Ints, others: Sequence[Pod]) -> int | None:
        return 1 if any(_for_one_pod(ref, nodes.cluster) for ref in claim_refs(pod)) else None

    def traits(self, pod: Pod, nodes: Nodes) -> tuple[Ints, ...]:
        return ()


def _uses(pod: Pod) -> list[DiskUse]:
    return [use for volume in pod.shape.volumes for use in volume.uses]


def _has_use(use: DiskUse, pod: Pod) -> bool:
    return use in _uses(pod)


def _users(claim: Ref, nodes: Nodes) -> Blockers:
    by_node = nodes.cluster.index(ClaimUsers).nodes[claim]
    pods = partial(pods_on, by_node, lambda pod: claim in claim_refs(pod), nodes.cluster)
    return anywhere(claim, pods, by_node.total(), np.ones(len(nodes.layout), np.bool_))


def _for_one_pod(ref: Ref, cluster: Cluster) -> bool:
    claim = cluster.objects.get(ref, Claim)
    return claim is not None and "ReadWriteOncePod" in claim.needs.access_modes
