"""Where an unbound claim can get a volume: among those that exist, or from its class's provisioner."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import Ints, Mask
from py_scheduler.engine.nodes.cluster import Cluster
from py_scheduler.engine.nodes.layout import Layout
from py_scheduler.model import storage
from py_scheduler.model.meta import Ref
from py_scheduler.model.selectors import NodeSelector
from py_scheduler.model.storage import Capacity, Claim, CSIDriver, Needs, PersistentVolume, StorageClass
from py_scheduler.plugins.storage.reach import reach, reach_mask, selected

NO_VOLUME = 2**62


class FreeVolumes:
    """The unclaimed volumes as they stand, numbered from the smallest. Those with one affinity form a pool."""

    def __init__(self, cluster: Cluster) -> None:
        self.layout = layout = cluster.layout
        self.revision = cluster.objects.revision[storage.VOLUME]
        self._promised: defaultdict[tuple[str, str], list[PersistentVolume]] = defaultdict(list)
        self.volumes: list[PersistentVolume] = []
        for volume in cluster.objects.all(storage.VOLUME, PersistentVolume):
            if volume.claim is not None:
                self._promised[volume.claim.namespace, volume.claim.name].append(volume)
            elif volume.available:
                self.volumes.append(volume)
        self.volumes.sort(key=lambda volume: (volume.size, volume.ref))
        self._number = {volume.ref.name: number for number, volume in enumerate(self.volumes)}
        pools: dict[NodeSelector | None, int] = {}
        self.pool = np.array([pools.setdefault(volume.affinity, len(pools)) for volume in self.volumes], np.int64)
        reaches = [reach(affinity, layout) for affinity in pools]
        # One entry for each pair of a pool and a node that reaches it.
        self.pair_pool = np.repeat(np.arange(len(pools)), np.array([len(each) for each in reaches], np.int64))
        self.pair_node = np.concatenate([np.zeros(0, np.int64), *reaches])
        self._suitable: dict[Needs, Mask] = {}

    def promised(self, claim: Claim) -> PersistentVolume | None:
        volumes = self._promised.get(claim.ref[1:], ())
        fitting = (volume for volume in volumes if volume.promised_to(claim) and volume.holds(claim.needs))
        return min(fitting, key=lambda volume: volume.ref, default=None)

    def suitable(self, needs: Needs, taken: Collection[str]) -> Mask:
        """By number, the volumes that would do and aren't taken."""
        if needs not in self._suitable:
            self._suitable[needs] = np.array([volume.suits(needs) for volume in self.volumes], np.bool_)
        left = self._suitable[needs].copy()
        left[[self._number[name] for name in taken if name in self._number]] = False
        return left

    def smallest(self, needs: Needs, taken: Collection[str], earlier: Sequence[Ints]) -> Ints:
        """For each node, the number of the best volume that isn't taken, nor that node's entry in `earlier`."""
        left = self.suitable(needs, taken)
        best = np.full(len(self.layout), NO_VOLUME)
        for _ in range(len(earlier) + 1):  # each earlier claim can use up one of a pool's best
            numbers = left.nonzero()[0]
            first = np.full(len(self.volumes), NO_VOLUME)
            np.minimum.at(first, self.pool[numbers], numbers)
            left[first[first != NO_VOLUME]] = False
            offers = first[self.pair_pool]
            for used in earlier:
                offers[offers == used[self.pair_node]] = NO_VOLUME
            np.minimum.at(best, self.pair_node, offers)
        return best


def provisionable(storage_class: StorageClass, layout: Layout) -> Mask:
    if storage_class.provisioner in ("", storage.NO_PROVISIONER):
        return np.zeros(len(layout), np.bool_)
    return reach_mask(storage_class.topologies, layout)


def has_capacity(storage_class: StorageClass, size: int, cluster: Cluster) -> Mask:
    layout, objects = cluster.layout, cluster.objects
    driver = objects.get(Ref(storage.CSI_DRIVER, "", storage_class.provisioner), CSIDriver)
    if driver is None or not driver.reports_capacity:
        return np.ones(len(layout), np.bool_)

    def build() -> Ints:
        largest = np.zeros(len(layout), np.int64)
        for capacity in work.each(objects.all(storage.CAPACITY, Capacity), 8):
            if capacity.storage_class == storage_class.ref.name:
                np.maximum.at(largest, selected(capacity.nodes, layout), capacity.largest)
        return largest

    return layout.memo(("largest volume", storage_class.ref, objects.revision[storage.CAPACITY]), build) >= size
