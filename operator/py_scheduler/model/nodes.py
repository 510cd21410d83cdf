"""Nodes. A heartbeat changes nothing in this record."""

from sys import intern

import msgspec

from py_scheduler.model import quantity
from py_scheduler.model.devices.shelves import Shelf
from py_scheduler.model.meta import Meta, Ref
from py_scheduler.model.quantity import Quantity
from py_scheduler.model.selectors import Record
from py_scheduler.model.taints import Taint as Taint

UNREACHABLE = "node.kubernetes.io/unreachable"
# For so long after its creation a node is kept for a waiting gang. Autoscalers remove one that idles for longer.
NEW_SECONDS = 600


class Node(Record, frozen=True, kw_only=True):
    uid: str
    name: str
    labels: dict[str, str] = {}
    allocatable: dict[str, int] = {}
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False
    images: dict[str, int] = {}  # size in bytes, by each of the image's names
    features: frozenset[str] = frozenset()  # that its kubelet declares
    created: float = 0.0
    devices: Shelf | None = None  # filled in by the world, which also counts them in `allocatable`

    @property
    def silent(self) -> bool:
        """Whether its kubelet has stopped answering. Its pods may still run."""
        return any(taint.key == UNREACHABLE for taint in self.taints)

    @property
    def ref(self) -> Ref:
        return Ref("Node", "", self.name)


class _Image(Record, frozen=True):
    names: tuple[str, ...] | None = None
    size_bytes: int = 0


class _Spec(Record, frozen=True):
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False


class _Status(Record, frozen=True):
    allocatable: dict[str, Quantity] = {}
    images: tuple[_Image, ...] = ()
    declared_features: tuple[str, ...] = ()


class NodeJSON(Record, frozen=True):
    metadata: Meta
    spec: _Spec = _Spec()
    status: _Status = _Status()


_decode = msgspec.json.Decoder(NodeJSON).decode


def decode_node(raw: bytes) -> Node:
    node = _decode(raw)
    return Node(
        uid=node.metadata.uid,
        name=intern(node.metadata.name),
        labels={intern(key): intern(value) for key, value in node.metadata.labels.items()},
        allocatable={intern(name): quantity.amount(name, value) for name, value in node.status.allocatable.items()},
        taints=node.spec.taints,
        unschedulable=node.spec.unschedulable,
        images={intern(name): image.size_bytes for image in node.status.images for name in image.names or ()},
        features=frozenset(map(intern, node.status.declared_features)),
        created=node.metadata.created,
    )
