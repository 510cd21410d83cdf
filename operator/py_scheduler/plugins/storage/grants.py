"""Which volume each unbound claim of a placed pod is to get, and so which volumes are left for other pods."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from py_scheduler.engine.nodes.arrays import Ints, Mask
from py_scheduler.engine.nodes.cluster import Cluster, Grant, Placement
from py_scheduler.model import storage
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod
from py_scheduler.model.storage import Claim, PersistentVolume, volume_ref
from py_scheduler.plugins.storage.claims import claim_refs, class_of, waits_for_consumer
from py_scheduler.plugins.storage.reach import reach_mask
from py_scheduler.plugins.storage.supply import NO_VOLUME, FreeVolumes, has_capacity, provisionable


@dataclass(frozen=True)
class VolumeGrant(Grant):
    claim: Ref
    claim_uid: str
    node: str
    volume: str | None  # None if one is to be provisioned for the node


class Offer(NamedTuple):
    """What a claim could get on each node of the cluster."""

    claim: Claim
    possible: Mask
    too_small: Mask | None = None  # where only the provisioner's capacity is in the way
    promised: PersistentVolume | None = None
    numbers: Ints | None = None  # of the volumes, in `FreeVolumes`


class GrantedVolumes:
    """An index of the cluster. It forgets a grant once the claim and the volume show it, or contradict it."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._grants: dict[Ref, dict[str, VolumeGrant]] = {}  # by claim, and by the UID of each pod that uses it
        self._free_volumes: FreeVolumes | None = None
        self._revisions = (0, 0)

    def of(self, claim: Ref) -> VolumeGrant | None:
        self._drop_outdated()
        return next(iter(self._grants.get(claim, {}).values()), None)

    def free_volumes(self) -> FreeVolumes:
        cluster, free_volumes = self._cluster, self._free_volumes
        if (
            not free_volumes
            or free_volumes.layout is not cluster.layout
            or free_volumes.revision != cluster.objects.revision[storage.VOLUME]
        ):
            free_volumes = self._free_volumes = FreeVolumes(cluster)
        return free_volumes

    def taken(self) -> list[str]:
        self._drop_outdated()
        return [grant.volume for by_pod in self._grants.values() for grant in by_pod.values() if grant.volume]

    def offers(self, claims: Sequence[Claim]) -> Iterator[Offer]:
        """For one pod's claims that wait for a consumer. The smallest picks first, as in kube-scheduler."""
        cluster, free_volumes, taken = self._cluster, self.free_volumes(), self.taken()
        earlier: list[Ints] = []
        for claim in sorted(claims, key=lambda claim: claim.needs.size):
            if grant := self.of(claim.ref):
                yield self._shared(claim, grant)
            elif claim.selected_node is not None:
                yield self._provisioned(claim, self._only(claim.selected_node))
            elif promised := free_volumes.promised(claim):
                yield Offer(claim, reach_mask(promised.affinity, cluster.layout), promised=promised)
            else:
                numbers = free_volumes.smallest(claim.needs, taken, earlier)
                earlier.append(numbers)
                new = self._provisioned(claim, numbers == NO_VOLUME)
                yield new._replace(possible=new.possible | (numbers != NO_VOLUME), numbers=numbers)

    def allocate(self, pod: Pod, node: str) -> list[VolumeGrant]:
        """Pods that share a claim get the same grant."""
        cluster = self._cluster
        position = cluster.layout.position.get(node)
        claims = filter(None, (cluster.objects.get(ref, Claim) for ref in claim_refs(pod)))
        waiting = [claim for claim in claims if waits_for_consumer(claim, cluster)]
        grants = []
        for offer in self.offers(waiting) if waiting and position is not None else ():
            claim, volume = offer.claim, offer.promised
            if shared := self.of(claim.ref):
                grants.append(shared)
            elif offer.possible[position]:
                if offer.numbers is not None and offer.numbers[position] != NO_VOLUME:
                    volume = self.free_volumes().volumes[offer.numbers[position]]
                grants.append(VolumeGrant(claim.ref, claim.uid, node, volume.ref.name if volume else None))
        return grants

    def update(self, placement: Placement, change: int) -> None:
        pod = placement.pod
        if not pod.shape.volumes:
            return
        if change < 0:
            for ref in claim_refs(pod):
                if self._grants.get(ref, {}).pop(pod.uid, None) and not self._grants[ref]:
                    del self._grants[ref]
            return
        grants = [grant for grant in placement.grants if isinstance(grant, VolumeGrant)]
        if not grants and pod.uses_node:
            # Somebody else bound the pod, and we have yet to see its claims bound. They probably chose as we would.
            grants = self.allocate(pod, placement.node)
        for grant in filter(self._is_pending, grants):
            self._grants.setdefault(grant.claim, {})[pod.uid] = grant

    def _shared(self, claim: Claim, grant: VolumeGrant) -> Offer:
        """Another pod has the grant. Unless many nodes can mount the volume, this one must join it."""
        layout = self._cluster.layout
        if not claim.many_nodes:
            return Offer(claim, self._only(grant.node))
        if volume := self._cluster.objects.get(volume_ref(grant.volume or ""), PersistentVolume):
            return Offer(claim, reach_mask(volume.affinity, layout))
        if claim.selected_node is not None:
            return Offer(claim, self._only(claim.selected_node))
        # Nobody knows yet which nodes will reach the new volume. That is checked before any pod is bound.
        return self._provisioned(claim, np.ones(len(layout), np.bool_))

    def _provisioned(self, claim: Claim, among: Mask) -> Offer:
        storage_class = class_of(claim, self._cluster)
        assert storage_class is not None
        allowed = among & provisionable(storage_class, self._cluster.layout)
        roomy = has_capacity(storage_class, claim.needs.size, self._cluster)
        return Offer(claim, allowed & roomy, allowed & ~roomy)

    def _only(self, node: str) -> Mask:
        return self._cluster.layout.column({node: 1}) > 0

    def _drop_outdated(self) -> None:
        objects = self._cluster.objects
        revisions = objects.revision[storage.CLAIM], objects.revision[storage.VOLUME]
        if revisions != self._revisions:
            self._revisions = revisions
            for claim, by_pod in list(self._grants.items()):
                self._grants[claim] = {uid: grant for uid, grant in by_pod.items() if self._is_pending(grant)}
                if not self._grants[claim]:
                    del self._grants[claim]

    def _is_pending(self, grant: VolumeGrant) -> bool:
        """Whether the claim and the volume neither show the grant yet nor contradict it."""
        claim = self._cluster.objects.get(grant.claim, Claim)
        if claim is None or claim.uid != grant.claim_uid:
            return False
        if grant.volume is None:
            return not claim.volume and claim.selected_node in (None, grant.node)
        # A claim can be seen bound before its volume is, and until then the volume must not look free.
        volume = self._cluster.objects.get(volume_ref(grant.volume), PersistentVolume)
        if volume is None or claim.volume not in ("", grant.volume):
            return False
        return volume.claim is None or (volume.promised_to(claim) and not claim.volume)
