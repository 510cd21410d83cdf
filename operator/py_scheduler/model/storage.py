"""Claims, persistent volumes, and the objects that say where new volumes can be made and attached."""

import msgspec

from py_scheduler.model import quantity
from py_scheduler.model.meta import Meta, Ref
from py_scheduler.model.quantity import Quantity
from py_scheduler.model.selectors import (
    EVERYTHING,
    LabelSelector,
    NodeSelector,
    NodeSelectorTerm,
    Record,
    Requirement,
    Selector,
    selector,
)
from py_scheduler.model.volumes import CSI_DRIVERS, Attachable, Disks

GROUP = "storage.k8s.io"
CLAIM = "PersistentVolumeClaim"
VOLUME = "PersistentVolume"
CLASS = "StorageClass"
CSI_NODE = "CSINode"
CSI_DRIVER = "CSIDriver"
CAPACITY = "CSIStorageCapacity"
ATTACHMENT = "VolumeAttachment"

SELECTED_NODE = "volume.kubernetes.io/selected-node"
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
BETA_CLASS = "volume.beta.kubernetes.io/storage-class"
NO_PROVISIONER = "kubernetes.io/no-provisioner"


class Needs(Record, frozen=True, kw_only=True, cache_hash=True):
    """What a claim asks of a volume."""

    storage_class: str
    size: int
    access_modes: frozenset[str]
    volume_mode: str
    attributes_class: str
    selector: Selector


class Claim(Record, frozen=True, kw_only=True):
    uid: str
    ref: Ref
    version: str  # the resourceVersion, on which our writes are conditional
    needs: Needs
    volume: str  # empty until a volume is named
    bound: bool
    lost: bool
    deleting: bool
    selected_node: str | None
    owner: str | None  # its controller's UID

    @property
    def many_nodes(self) -> bool:
        return not self.needs.access_modes.isdisjoint(("ReadWriteMany", "ReadOnlyMany"))


class ClaimRef(Record, frozen=True):
    namespace: str = ""
    name: str = ""
    uid: str = ""


class PersistentVolume(Record, frozen=True, kw_only=True):
    uid: str
    ref: Ref
    version: str
    labels: dict[str, str]
    storage_class: str
    size: int
    access_modes: frozenset[str]
    volume_mode: str
    attributes_class: str
    affinity: NodeSelector | None
    claim: ClaimRef | None
    available: bool
    deleting: bool
    attachable: Attachable | None

    def promised_to(self, claim: Claim) -> bool:
        return self.claim in (ClaimRef(*claim.ref[1:], claim.uid), ClaimRef(*claim.ref[1:]))

    def holds(self, needs: Needs) -> bool:
        """All that is asked of a volume that is promised to the claim."""
        offered = (self.storage_class, self.volume_mode, self.attributes_class)
        wanted = (needs.storage_class, needs.volume_mode, needs.attributes_class)
        return offered == wanted and self.size >= needs.size and not self.deleting

    def suits(self, needs: Needs) -> bool:
        return self.holds(needs) and needs.access_modes <= self.access_modes and needs.selector.matches(self.labels)


class StorageClass(Record, frozen=True, kw_only=True):
    uid: str
    ref: Ref
    provisioner: str
    waits_for_consumer: bool
    topologies: NodeSelector | None

    @property
    def driver(self) -> str:
        return CSI_DRIVERS.get(self.provisioner, self.provisioner)


class CSINode(Record, frozen=True):
    uid: str
    ref: Ref
    limits: dict[str, int]  # how many volumes can be attached, by driver
    drivers: frozenset[str] = frozenset()


class Attachment(Record, frozen=True):
    uid: str
    ref: Ref
    node: str
    volume: str | None  # a PersistentVolume


class CSIDriver(Record, frozen=True):
    uid: str
    ref: Ref
    reports_capacity: bool
    required: bool = False  # pods with its volumes stay off the nodes that lack it


class Capacity(Record, frozen=True):
    uid: str
    ref: Ref
    storage_class: str
    nodes: Selector
    largest: int  # the largest volume that can be made


def volume_ref(name: str) -> Ref:
    return Ref(VOLUME, "", name)


def class_ref(name: str) -> Ref:
    return Ref(CLASS, "", name)


class _Status(Record, frozen=True):
    phase: str = ""


class _Resources(Record, frozen=True):
    requests: dict[str, Quantity] = {}


class _ClaimSpec(Record, frozen=True):
    storage_class_name: str | None = None
    access_modes: frozenset[str] = frozenset()
    volume_mode: str | None = None
    volume_attributes_class_name: str | None = None
    volume_name: str = ""
    selector: LabelSelector | None = None
    resources: _Resources = _Resources()


class ClaimJSON(Record, frozen=True):
    metadata: Meta
    spec: _ClaimSpec = _ClaimSpec()
    status: _Status = _Status()


class _CSISource(Record, frozen=True):
    driver: str = ""
    volume_handle: str = ""


class _VolumeAffinity(Record, frozen=True):
    required: NodeSelector | None = None


class _VolumeSpec(Disks, frozen=True):
    storage_class_name: str = ""
    access_modes: frozenset[str] = frozenset()
    volume_mode: str | None = None
    volume_attributes_class_name: str | None = None
    capacity: dict[str, Quantity] = {}
    node_affinity: _VolumeAffinity = _VolumeAffinity()
    claim_ref: ClaimRef | None = None
    csi: _CSISource | None = None


class VolumeJSON(Record, frozen=True):
    metadata: Meta
    spec: _VolumeSpec = _VolumeSpec()
    status: _Status = _Status()


class _TopologyLabel(Record, frozen=True):
    key: str
    values: tuple[str, ...] = ()


class _Topology(Record, frozen=True):
    match_label_expressions: tuple[_TopologyLabel, ...] = ()

    @property
    def term(self) -> NodeSelectorTerm:
        return NodeSelectorTerm(
            tuple(Requirement(each.key, "In", each.values) for each in self.match_label_expressions)
        )


class ClassJSON(Record, frozen=True):
    metadata: Meta
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[_Topology, ...] = ()


class _Allocatable(Record, frozen=True):
    count: int | None = None


class _NodeDriver(Record, frozen=True):
    name: str
    allocatable: _Allocatable = _Allocatable()


class _CSINodeSpec(Record, frozen=True):
    drivers: tuple[_NodeDriver, ...] | None = None


class CSINodeJSON(Record, frozen=True):
    metadata: Meta
    spec: _CSINodeSpec = _CSINodeSpec()


class _AttachmentSource(Record, frozen=True):
    persistent_volume_name: str | None = None


class _AttachmentSpec(Record, frozen=True):
    node_name: str = ""
    source: _AttachmentSource = _AttachmentSource()


class AttachmentJSON(Record, frozen=True):
    metadata: Meta
    spec: _AttachmentSpec = _AttachmentSpec()


class _DriverSpec(Record, frozen=True):
    storage_capacity: bool = False
    prevent_pod_scheduling_if_missing: bool = False


class CSIDriverJSON(Record, frozen=True):
    metadata: Meta
    spec: _DriverSpec = _DriverSpec()


class CapacityJSON(Record, frozen=True):
    metadata: Meta
    storage_class_name: str = ""
    node_topology: LabelSelector | None = None
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None


def decode_claim(raw: bytes) -> Claim:
    claim = msgspec.json.decode(raw, type=ClaimJSON)
    meta, spec = claim.metadata, claim.spec
    return Claim(
        uid=meta.uid,
        ref=meta.ref(CLAIM),
        version=meta.resource_version,
        needs=Needs(
            storage_class=meta.annotations.get(BETA_CLASS, spec.storage_class_name or ""),
            size=quantity.amount("storage", spec.resources.requests.get("storage", 0)),
            access_modes=spec.access_modes,
            volume_mode=spec.volume_mode or "Filesystem",
            attributes_class=spec.volume_attributes_class_name or "",
            selector=EVERYTHING if spec.selector is None else selector(spec.selector),
        ),
        volume=spec.volume_name,
        bound=bool(spec.volume_name) and BIND_COMPLETED in meta.annotations,
        lost=claim.status.phase == "Lost",
        deleting=meta.deletion_timestamp is not None,
        selected_node=meta.annotations.get(SELECTED_NODE),
        owner=meta.controller.uid if meta.controller else None,
    )


def decode_volume(raw: bytes) -> PersistentVolume:
    volume = msgspec.json.decode(raw, type=VolumeJSON)
    meta, spec = volume.metadata, volume.spec
    return PersistentVolume(
        uid=meta.uid,
        ref=volume_ref(meta.name),
        version=meta.resource_version,
        labels=meta.labels,
        storage_class=meta.annotations.get(BETA_CLASS, spec.storage_class_name),
        size=quantity.amount("storage", spec.capacity.get("storage", 0)),
        access_modes=spec.access_modes,
        volume_mode=spec.volume_mode or "Filesystem",
        attributes_class=spec.volume_attributes_class_name or "",
        affinity=spec.node_affinity.required,
        claim=spec.claim_ref,
        # The API server always gives a phase. A manifest has none, and its volume would turn Available.
        available=volume.status.phase in ("Available", ""),
        deleting=meta.deletion_timestamp is not None,
        attachable=Attachable(spec.csi.driver, spec.csi.volume_handle) if spec.csi else spec.attachable,
    )


def decode_class(raw: bytes) -> StorageClass:
    found = msgspec.json.decode(raw, type=ClassJSON)
    terms = tuple(topology.term for topology in found.allowed_topologies)
    return StorageClass(
        uid=found.metadata.uid,
        ref=class_ref(found.metadata.name),
        provisioner=found.provisioner,
        waits_for_consumer=found.volume_binding_mode == "WaitForFirstConsumer",
        topologies=NodeSelector(terms) if terms else None,
    )


def decode_csi_node(raw: bytes) -> CSINode:
    node = msgspec.json.decode(raw, type=CSINodeJSON)
    limits = {each.name: count for each in node.spec.drivers or () if (count := each.allocatable.count) is not None}
    drivers = frozenset(each.name for each in node.spec.drivers or ())
    return CSINode(node.metadata.uid, node.metadata.ref(CSI_NODE), limits, drivers)


def decode_attachment(raw: bytes) -> Attachment:
    found = msgspec.json.decode(raw, type=AttachmentJSON)
    meta, spec = found.metadata, found.spec
    return Attachment(meta.uid, meta.ref(ATTACHMENT), spec.node_name, spec.source.persistent_volume_name)


def decode_csi_driver(raw: bytes) -> CSIDriver:
    driver = msgspec.json.decode(raw, type=CSIDriverJSON)
    meta, spec = driver.metadata, driver.spec
    return CSIDriver(meta.uid, meta.ref(CSI_DRIVER), spec.storage_capacity, spec.prevent_pod_scheduling_if_missing)


def decode_capacity(raw: bytes) -> Capacity:
    found = msgspec.json.decode(raw, type=CapacityJSON)
    largest = found.capacity if found.maximum_volume_size is None else found.maximum_volume_size
    meta, size = found.metadata, quantity.amount("storage", largest or 0)
    return Capacity(meta.uid, meta.ref(CAPACITY), found.storage_class_name, selector(found.node_topology), size)
