"""A pod's claims, and who else uses them."""

from collections import Counter
from collections.abc import Hashable

from py_scheduler.engine.nodes.cluster import Cluster, Placement
from py_scheduler.engine.nodes.plugin import Plugin
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod
from py_scheduler.model.shapes import Shape
from py_scheduler.model.storage import CLAIM, Claim, PersistentVolume, StorageClass, class_ref, volume_ref


class UnusableClaim(Exception):
    """No node will do until the claim changes. The message reads well after a count of nodes."""

    def __init__(self, ref: Ref, problem: str) -> None:
        self.cause = f'persistentvolumeclaim "{ref.name}" {problem}'
        super().__init__(f"node(s) can't be used: {self.cause}")


class VolumePlugin(Plugin):
    def applies(self, shape: Shape) -> bool:
        return bool(shape.volumes)

    def identity(self, pod: Pod, cluster: Cluster) -> Hashable:
        """The shape names all claims but the ephemeral ones, which are the pod's own."""
        return pod.uid if any(volume.ephemeral for volume in pod.shape.volumes) else None


class ClaimUsers:
    """For each claim, how many pods on each node use it."""

    def __init__(self, cluster: Cluster) -> None:
        self.nodes: dict[Ref, Counter[str]] = {}

    def update(self, placement: Placement, change: int) -> None:
        if not placement.pod.shape.volumes:
            return
        for ref in claim_refs(placement.pod):
            users = self.nodes.setdefault(ref, Counter())
            users[placement.node] += change
            if not users[placement.node]:
                del users[placement.node]
            if not users:
                del self.nodes[ref]


def claim_refs(pod: Pod) -> dict[Ref, bool]:
    """The pod's claims, and whether each is ephemeral."""
    return {
        Ref(CLAIM, pod.namespace, volume.claim_name(pod.name)): volume.ephemeral is not None
        for volume in pod.shape.volumes
        if volume.claimed
    }


def claims_of(pod: Pod, cluster: Cluster) -> list[Claim]:
    """Raises UnusableClaim if one is missing or is another pod's."""
    claims = []
    for ref, ephemeral in claim_refs(pod).items():
        claim = cluster.objects.get(ref, Claim)
        if claim is None:
            raise UnusableClaim(
                ref, "has yet to be made by the ephemeral volume controller" if ephemeral else "not found"
            )
        if ephemeral and claim.owner != pod.uid:
            raise UnusableClaim(ref, "was not created for this pod")
        claims.append(claim)
    return claims


def volume_of(claim: Claim, cluster: Cluster) -> PersistentVolume | None:
    return cluster.objects.get(volume_ref(claim.volume), PersistentVolume)


def class_of(claim: Claim, cluster: Cluster) -> StorageClass | None:
    return cluster.objects.get(class_ref(claim.needs.storage_class), StorageClass)


def waits_for_consumer(claim: Claim, cluster: Cluster) -> bool:
    """Whether it is for the scheduler to find the claim a volume."""
    storage_class = class_of(claim, cluster)
    return not claim.volume and storage_class is not None and storage_class.waits_for_consumer
