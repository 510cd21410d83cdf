"""A pod runs where its bound volumes can be reached, and where its unbound claims can get one."""

from collections.abc import Iterable, Iterator, Sequence

from py_scheduler.engine.nodes.allocator import Allocator
from py_scheduler.engine.nodes.arrays import Ints, Mask
from py_scheduler.engine.nodes.cluster import Cluster
from py_scheduler.engine.nodes.coupling import Coupling
from py_scheduler.engine.nodes.plugin import Change, Refusal
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model.pods import Pod
from py_scheduler.model.shapes import Shape
from py_scheduler.model.storage import Claim
from py_scheduler.plugins.storage import competition
from py_scheduler.plugins.storage.claims import UnusableClaim, VolumePlugin, claims_of, volume_of, waits_for_consumer
from py_scheduler.plugins.storage.grants import GrantedVolumes, VolumeGrant
from py_scheduler.plugins.storage.reach import reach_mask


class VolumeBinding(VolumePlugin, Allocator):
    wakes = Change.NODE | Change.POD_LEFT | Change.OBJECT

    def coupling(self, shape: Shape) -> Coupling:
        return Coupling(shared_supply=True)

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        cluster = nodes.cluster
        try:
            claims = _usable(pod, cluster)
        except UnusableClaim as error:
            yield Refusal(nodes.everywhere(), str(error))
            return
        for claim in claims:
            if (volume := volume_of(claim, cluster)) and volume.affinity:
                far = ~nodes.pick(reach_mask(volume.affinity, nodes.layout))
                yield Refusal(far, "node(s) didn't match PersistentVolume's node affinity")
        if unbound := [claim for claim in claims if not claim.bound]:
            for offer in cluster.index(GrantedVolumes).offers(unbound):
                refused = ~nodes.pick(offer.possible)
                if offer.too_small is not None:
                    too_small = nodes.pick(offer.too_small)
                    refused &= ~too_small
                    yield Refusal(too_small, "node(s) did not have enough free storage")
                yield Refusal(refused, "node(s) didn't find available persistent volumes to bind")

    def allocate(self, pod: Pod, node: str, cluster: Cluster) -> list[VolumeGrant]:
        return cluster.index(GrantedVolumes).allocate(pod, node)

    def most_of(self, pods: Sequence[Pod], nodes: Nodes, room: Ints, domains: Ints) -> Ints | None:
        return competition.most_served(pods, nodes, room, domains)

    def order_matters(self, pods: Sequence[Pod], nodes: Nodes) -> bool:
        return competition.order_matters(pods, nodes)

    def traits(self, pod: Pod, nodes: Nodes) -> Iterable[Ints | Mask]:
        try:
            settled = all(claim.bound for claim in claims_of(pod, nodes.cluster))
        except UnusableClaim:
            return ()
        return () if settled else super().traits(pod, nodes)


def _usable(pod: Pod, cluster: Cluster) -> list[Claim]:
    claims = claims_of(pod, cluster)
    for claim in claims:
        if claim.deleting:
            raise UnusableClaim(claim.ref, "is being deleted")
        if claim.lost or (claim.bound and volume_of(claim, cluster) is None):
            raise UnusableClaim(claim.ref, f'is bound to non-existent persistentvolume "{claim.volume}"')
        if not claim.bound and not waits_for_consumer(claim, cluster):
            raise UnusableClaim(claim.ref, "is unbound, and doesn't wait for its first consumer")
    return claims
