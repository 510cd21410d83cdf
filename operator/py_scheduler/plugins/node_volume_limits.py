"""A node attaches only as many volumes of a driver as its CSINode says. A volume that pods share counts once.

A volume that no pod uses any more counts for as long as it has a VolumeAttachment.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from py_scheduler.engine.nodes.arrays import PLENTY, Ints
from py_scheduler.engine.nodes.cluster import Cluster, Placement
from py_scheduler.engine.nodes.coupling import Coupling
from py_scheduler.engine.nodes.plugin import Change, Cure, Filter, Refusal
from py_scheduler.engine.nodes.tally import Tally
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model import storage
from py_scheduler.model.meta import Ref
from py_scheduler.model.nodes import Node
from py_scheduler.model.pods import Pod
from py_scheduler.model.shapes import Shape
from py_scheduler.model.storage import Attachment, Claim, CSIDriver, CSINode, PersistentVolume
from py_scheduler.model.volumes import Attachable
from py_scheduler.plugins.storage.claims import UnusableClaim, VolumePlugin, claim_refs, claims_of, class_of, volume_of

Source = Ref | Attachable  # a claim, or a disk that the pod names itself


class Attachments:
    """The volumes on each node. What a claim stands for changes as it gets bound, so its pods are then recounted."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._users: dict[Source, Tally] = {}
        self._counted_as: dict[Source, Attachable | None] = {}
        self._mounts: dict[Attachable, Counter[str]] = {}
        self._attached: defaultdict[str, Tally] = defaultdict(Tally)  # by driver
        self._recorded: set[tuple[Attachable | None, str]] = set()  # by VolumeAttachments, with their nodes
        self._revisions: list[int] = []

    def update(self, placement: Placement, change: int) -> None:
        if not placement.pod.shape.volumes:
            return
        for source in _sources(placement.pod):
            if source not in self._users:
                self._users[source] = Tally()
                self._counted_as[source] = _resolve(source, self._cluster)
            self._users[source].add(placement.node, change)
            self._mount(self._counted_as[source], placement.node, change)
            if not self._users[source]:
                del self._users[source], self._counted_as[source]

    def attached(self, driver: str) -> Ints:
        self._recount()
        return self._attached[driver].column(self._cluster.layout)

    def lacking(self, volume: Attachable) -> Ints:
        """1 for each node that has yet to attach the volume."""
        self._recount()
        return 1 - self._cluster.layout.column(dict.fromkeys(self._mounts.get(volume, ()), 1))

    def _mount(self, volume: Attachable | None, node: str, change: int) -> None:
        if volume is None:
            return
        mounts = self._mounts.setdefault(volume, Counter())
        before = mounts[node]
        mounts[node] += change
        self._attached[volume.driver].add(node, bool(mounts[node]) - bool(before))
        if not mounts[node]:
            del mounts[node]
        if not mounts:
            del self._mounts[volume]

    def _current_revisions(self) -> list[int]:
        kinds = (storage.CLAIM, storage.VOLUME, storage.CLASS, storage.ATTACHMENT)
        return [self._cluster.objects.revision[kind] for kind in kinds]

    def _recount(self) -> None:
        if self._revisions == self._current_revisions():
            return
        self._revisions = self._current_revisions()
        for source, old in self._counted_as.items():
            if (new := _resolve(source, self._cluster)) != old:
                self._counted_as[source] = new
                for node, pods in self._users[source].by_node.items():
                    self._mount(old, node, -pods)
                    self._mount(new, node, pods)
        recorded = set(_recorded(self._cluster))
        for volume, node in recorded ^ self._recorded:
            self._mount(volume, node, 1 if (volume, node) in recorded else -1)
        self._recorded = recorded


class NodeVolumeLimits(VolumePlugin, Filter):
    wakes = Change.NODE | Change.POD_LEFT | Change.OBJECT

    def coupling(self, shape: Shape) -> Coupling:
        return Coupling(shared_supply=True)

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        try:
            claims_of(pod, nodes.cluster)
        except UnusableClaim as error:
            yield Refusal(nodes.everywhere(), str(error))
            return
        for driver, absent in _absent_drivers(pod, nodes):
            yield Refusal(absent > 0, f"node(s) didn't have the CSI driver {driver}")
        for left, lacking in _demands(pod, nodes):
            new = np.sum(lacking, axis=0)
            yield Refusal((new > 0) & (new > left), "node(s) exceed max volume count", Cure.EVICTION)

    def traits(self, pod: Pod, nodes: Nodes) -> Iterator[Ints]:
        yield from (absent for _, absent in _absent_drivers(pod, nodes))
        for left, lacking in _demands(pod, nodes):
            yield left
            yield from lacking


def _absent_drivers(pod: Pod, nodes: Nodes) -> Iterator[tuple[str, Ints]]:
    """For each of the pod's drivers that has `preventPodSchedulingIfMissing`: 1 where it is not installed."""
    objects = nodes.cluster.objects

    def lacks(driver: str, node: Node) -> bool:
        found = objects.get(Ref(storage.CSI_NODE, "", node.name), CSINode)
        return found is None or driver not in found.drivers

    volumes = filter(None, (_resolve(source, nodes.cluster) for source in _sources(pod)))
    for driver in sorted({volume.driver for volume in volumes}):
        if (found := objects.get(Ref(storage.CSI_DRIVER, "", driver), CSIDriver)) and found.required:
            key = "lacks driver", driver, objects.revision[storage.CSI_NODE]
            yield driver, nodes.pick(nodes.layout.each(key, partial(lacks, driver), np.int64))


def _demands(pod: Pod, nodes: Nodes) -> Iterator[tuple[Ints, list[Ints]]]:
    """For each limited driver that the pod uses: the attachments left, and where each of its volumes needs one."""
    cluster = nodes.cluster
    by_driver = defaultdict(list)
    for volume in dict.fromkeys(filter(None, (_resolve(source, cluster) for source in _sources(pod)))):
        by_driver[volume.driver].append(volume)
    for driver, volumes in by_driver.items():
        if (limits := _limits(driver, cluster)) is not None:
            index = cluster.index(Attachments)
            yield nodes.pick(limits - index.attached(driver)), [nodes.pick(index.lacking(each)) for each in volumes]


def _limits(driver: str, cluster: Cluster) -> Ints | None:
    def limit(node: Node) -> int:
        found = cluster.objects.get(Ref(storage.CSI_NODE, "", node.name), CSINode)
        return found.limits.get(driver, PLENTY) if found else PLENTY

    def build() -> Ints | None:
        limits = cluster.layout.each(("volume limit", *key), limit, np.int64)
        return limits if (limits < PLENTY).any() else None

    key = driver, cluster.objects.revision[storage.CSI_NODE]
    return cluster.layout.memo(("volume limits", *key), build)


def _recorded(cluster: Cluster) -> Iterator[tuple[Attachable | None, str]]:
    for attachment in cluster.objects.all(storage.ATTACHMENT, Attachment):
        if volume := cluster.objects.get(storage.volume_ref(attachment.volume or ""), PersistentVolume):
            yield volume.attachable, attachment.node


def _sources(pod: Pod) -> list[Source]:
    return [*claim_refs(pod), *filter(None, (volume.attachable for volume in pod.shape.volumes))]


def _resolve(source: Source, cluster: Cluster) -> Attachable | None:
    if isinstance(source, Attachable):
        return source
    claim = cluster.objects.get(source, Claim)
    if claim is None:
        return None
    if volume := volume_of(claim, cluster):
        return volume.attachable
    storage_class = class_of(claim, cluster)
    return Attachable(storage_class.driver, str(source)) if storage_class else None
