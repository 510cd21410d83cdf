"""The volumes in a pod's spec that bear on where it can run."""

from typing import Any, NamedTuple

import msgspec

from py_scheduler.model.selectors import Record

Source = dict[str, Any] | None

# For each in-tree kind of disk: the field that names a disk, its provisioner, and the CSI driver that took it over.
_MIGRATED = {
    "gce_persistent_disk": ("pdName", "kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    "aws_elastic_block_store": ("volumeID", "kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    "azure_disk": ("diskURI", "kubernetes.io/azure-disk", "disk.csi.azure.com"),
    "cinder": ("volumeID", "kubernetes.io/cinder", "cinder.csi.openstack.org"),
    "portworx_volume": ("volumeID", "kubernetes.io/portworx-volume", "pxd.portworx.com"),
    "vsphere_volume": ("volumePath", "kubernetes.io/vsphere-volume", "csi.vsphere.vmware.com"),
}
CSI_DRIVERS = {provisioner: driver for _, provisioner, driver in _MIGRATED.values()}


class Attachable(NamedTuple):
    """A volume that counts toward a node's limit for its driver."""

    driver: str
    handle: str


class DiskUse(NamedTuple):
    """Two pods on a node may use one disk only if neither use is exclusive."""

    disk: tuple[str, ...]
    exclusive: bool


class ClaimSource(Record, frozen=True):
    claim_name: str


class Present(Record, frozen=True):
    """A field of which only the presence matters."""


class Disks(Record, frozen=True):
    """The sources that a pod's volume and a PersistentVolume spell alike."""

    gce_persistent_disk: Source = None
    aws_elastic_block_store: Source = None
    azure_disk: Source = None
    cinder: Source = None
    iscsi: Source = None
    portworx_volume: Source = None
    rbd: Source = None
    vsphere_volume: Source = None

    @property
    def attachable(self) -> Attachable | None:
        for field, (handle, _, driver) in _MIGRATED.items():
            if source := getattr(self, field):
                return Attachable(driver, str(source.get(handle)))
        return None

    @property
    def uses(self) -> list[DiskUse]:
        if source := self.aws_elastic_block_store:
            return [DiskUse(("ebs", str(source.get("volumeID"))), True)]
        disks: list[tuple[object, ...]]
        if source := self.gce_persistent_disk:
            disks = [("gce", source.get("pdName"))]
        elif source := self.iscsi:
            disks = [("iscsi", source.get("iqn"))]
        elif source := self.rbd:
            disks = [("rbd", at, source.get("pool", "rbd"), source.get("image")) for at in source.get("monitors") or ()]
        else:
            return []
        return [DiskUse(tuple(map(str, disk)), not source.get("readOnly")) for disk in disks]


class Volume(Disks, frozen=True):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: Present | None = None

    @property
    def matters(self) -> bool:
        """False for a volume that any node can mount, such as a ConfigMap or a token."""
        return msgspec.structs.replace(self, name="") != _NO_SOURCE

    @property
    def claimed(self) -> bool:
        return self.persistent_volume_claim is not None or self.ephemeral is not None

    def claim_name(self, pod_name: str) -> str:
        """For a volume that is `claimed`."""
        return self.persistent_volume_claim.claim_name if self.persistent_volume_claim else f"{pod_name}-{self.name}"


_NO_SOURCE = Volume()
