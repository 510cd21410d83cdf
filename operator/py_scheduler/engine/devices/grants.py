"""The devices that a placement has for one of its pod's claims, and what they add to its requests."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from py_scheduler.engine.nodes.cluster import Grant
from py_scheduler.model.devices.claims import Allocation


@dataclass(frozen=True)
class DeviceGrant(Grant):
    """In a plan it names only a shared claim, so that pods with a claim each may swap their grants."""

    position: int  # in `Pod.claims`; one past them is the claim for the pod's extended resources
    allocation: Allocation
    claim: str = ""  # a UID. Grants that agree in it and in the allocation take their devices once
    # Where the claim asks for all devices or has alternatives, its pod's requests count only the least that it takes.
    more: tuple[tuple[str, int], ...] = ()
    # A shared claim is among the requests of one of its pods. A plan charges it to the pod that has it allocated
    # instead, or the others would be a way around limits. So these amounts may be negative.
    moved: tuple[tuple[str, int], ...] = ()

    @property
    def extra(self) -> Mapping[str, int]:
        if not self.moved:
            return dict(self.more)
        extra = Counter(dict(self.more))
        extra.update(dict(self.moved))
        return extra


@dataclass(frozen=True)
class ListedGrant(Grant):
    """A resource that the node lists itself. A pod that waits doesn't request it if its class is not counted."""

    resource: str
    amount: int

    @property
    def extra(self) -> Mapping[str, int]:
        return {self.resource: self.amount}


def once_placed(grants: Iterable[Grant], requests: Mapping[str, int]) -> tuple[Grant, ...]:
    """For a pod that counts as bound: its grants, without the amounts that its requests have taken over."""
    kept = (each for each in grants if not (isinstance(each, ListedGrant) and each.resource in requests))
    return tuple(replace(each, moved=()) if isinstance(each, DeviceGrant) and each.moved else each for each in kept)
