"""The devices that a placement has for one of its pod's claims."""

from collections.abc import Mapping
from dataclasses import dataclass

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

    @property
    def extra(self) -> Mapping[str, int]:
        return dict(self.more)
