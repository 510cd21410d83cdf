"""The volumes in a pod's spec that bear on where it can run."""

from typing import Any

import msgspec

from py_scheduler.model.selectors import Record

Source = dict[str, Any] | None


class ClaimSource(Record, frozen=True):
    claim_name: str


class Present(Record, frozen=True):
    """A field of which only the presence matters."""


class Volume(Record, frozen=True):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: Present | None = None
    gce_persistent_disk: Source = None
    aws_elastic_block_store: Source = None
    azure_disk: Source = None
    cinder: Source = None
    iscsi: Source = None
    portworx_volume: Source = None
    rbd: Source = None
    vsphere_volume: Source = None

    @property
    def matters(self) -> bool:
        """False for a volume that any node can mount, such as a ConfigMap or a token."""
        return msgspec.structs.astuple(self)[1:] != _NO_SOURCE


_NO_SOURCE = msgspec.structs.astuple(Volume())[1:]
