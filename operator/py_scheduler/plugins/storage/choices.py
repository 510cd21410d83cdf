"""Which volume each unbound claim of a placed pod is to get.

A choice is made when the claim's first pod is placed, and follows from the placements before it. So placing a plan's
pods again in the same order gives the same choices. Room that is merely held chooses nothing.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from py_scheduler.engine.nodes.arrays import Ints, Mask
from py_scheduler.engine.nodes.cluster import Cluster, Placement
from py_scheduler.model import storage
from py_scheduler.model.meta import Ref
from py_scheduler.model.storage import Claim, PersistentVolume, volume_ref
from py_scheduler.plugins.storage.claims import claim_refs, class_of, waits_for_consumer
from py_scheduler.plugins.storage.reach import reach_mask
from py_scheduler.plugins.storage.supply import NO_VOLUME, Stock, has_capacity, provisionable


class Choice(NamedTuple):
    claim_uid: str
    node: str
    volume: str | None  # None if one is to be provisioned for the node


class Offer(NamedTuple):
    """What a claim could get on each node of the cluster."""

    claim: Claim
    possible: Mask
    too_small: Mask | None = None  # where only the provisioner's capacity is in the way
    promised: PersistentVolume | None = None
    numbers: Ints | None = None  # of volumes in the stock


class Choices:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._users: Counter[Ref] = Counter()
        self._chosen: dict[Ref, Choice] = {}
        self._stock: Stock | None = None
        self._revisions = (0, 0)

    def of(self, claim: Ref) -> Choice | None:
        self._drop_outdated()
        return self._chosen.get(claim)

    def stock(self) -> Stock:
        cluster, stock = self._cluster, self._stock
        if (
            not stock
            or stock.layout is not cluster.layout
            or stock.revision != cluster.objects.revision[storage.VOLUME]
        ):
            stock = self._stock = Stock(cluster)
        return stock

    def taken(self) -> list[str]:
        self._drop_outdated()
        return [choice.volume for choice in self._chosen.values() if choice.volume]

    def offers(self, claims: Sequence[Claim]) -> Iterator[Offer]:
        """For one pod's claims that wait for a consumer. The smallest picks first, as in kube-scheduler."""
        cluster, stock, taken = self._cluster, self.stock(), self.taken()
        earlier: list[Ints] = []
        for claim in sorted(claims, key=lambda claim: claim.needs.size):
            if choice := self._chosen.get(claim.ref):
                yield self._shared(claim, choice)
            elif claim.selected_node is not None:
                yield self._provisioned(claim, self._only(claim.selected_node))
            elif promised := stock.promised(claim):
                yield Offer(claim, reach_mask(promised.affinity, cluster.layout), promised=promised)
            else:
                numbers = stock.smallest(claim.needs, taken, earlier)
                earlier.append(numbers)
                new = self._provisioned(claim, numbers == NO_VOLUME)
                yield new._replace(possible=new.possible | (numbers != NO_VOLUME), numbers=numbers)

    def update(self, placement: Placement, change: int) -> None:
        if placement.held or not placement.pod.shape.volumes:
            return
        refs = claim_refs(placement.pod)
        for ref in refs:
            self._users[ref] += change
            if not self._users[ref]:
                del self._users[ref]
                self._chosen.pop(ref, None)
        if change > 0:
            claims = filter(None, (self._cluster.objects.get(ref, Claim) for ref in refs))
            if waiting := [claim for claim in claims if waits_for_consumer(claim, self._cluster)]:
                self._choose(waiting, placement.node)

    def _choose(self, claims: Sequence[Claim], node: str) -> None:
        position = self._cluster.layout.position.get(node)
        if position is None:
            return
        for offer in list(self.offers(claims)):
            if offer.possible[position] and offer.claim.ref not in self._chosen:
                volume = offer.promised
                if offer.numbers is not None and offer.numbers[position] != NO_VOLUME:
                    volume = self.stock().volumes[offer.numbers[position]]
                self._chosen[offer.claim.ref] = Choice(offer.claim.uid, node, volume.ref.name if volume else None)

    def _shared(self, claim: Claim, choice: Choice) -> Offer:
        """Another pod has chosen. Unless many nodes can mount the volume, this one must join it."""
        layout = self._cluster.layout
        if not claim.many_nodes:
            return Offer(claim, self._only(choice.node))
        if volume := self._cluster.objects.get(volume_ref(choice.volume or ""), PersistentVolume):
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
            self._chosen = {ref: choice for ref, choice in self._chosen.items() if self._stands(ref, choice)}

    def _stands(self, ref: Ref, choice: Choice) -> bool:
        claim = self._cluster.objects.get(ref, Claim)
        if claim is None or claim.uid != choice.claim_uid:
            return False
        if choice.volume is None:
            return not claim.volume and claim.selected_node in (None, choice.node)
        # A claim can be seen bound before its volume is, and until then the volume must not look free.
        volume = self._cluster.objects.get(volume_ref(choice.volume), PersistentVolume)
        if volume is None or claim.volume not in ("", choice.volume):
            return False
        return volume.claim is None or (volume.promised_to(claim) and not claim.volume)
