"""A shape is all in a pod's spec that decides where it can run. Pods that agree in it share one Shape object."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import WeakValueDictionary

import msgspec

from py_scheduler.model.devices.demands import Demand
from py_scheduler.model.devices.entries import ClaimEntry
from py_scheduler.model.quantity import Quantity
from py_scheduler.model.requests import (
    Container,
    ContainerStatus,
    ExtendedRequest,
    Footprint,
    Holdings,
    Resources,
    extended_requests,
    pod_requests,
    scoring_requests,
)
from py_scheduler.model.selectors import EVERYTHING, Labels, NodeAffinity, Record, Selector
from py_scheduler.model.taints import Taint
from py_scheduler.model.taints import Toleration as Toleration
from py_scheduler.model.terms import AffinitySpec, Spread, SpreadSpec, Term
from py_scheduler.model.volumes import Volume

ANY_ADDRESS = "0.0.0.0"


class HostPort(NamedTuple):
    protocol: str
    port: int
    address: str


@dataclass(frozen=True, eq=False, kw_only=True, slots=True, weakref_slot=True)
class Shape:
    """Compared by identity. `requests` holds positive amounts only: millicores for CPU, whole units for the rest."""

    requests: Mapping[str, int]
    scoring_requests: Mapping[str, int] = field(default_factory=dict)
    node_selector: Selector = EVERYTHING
    node_affinity: NodeAffinity = field(default_factory=NodeAffinity)
    tolerations: tuple[Toleration, ...] = ()
    ports: tuple[HostPort, ...] = ()
    images: tuple[str, ...] = ()
    affinity: tuple[Term, ...] = ()
    anti_affinity: tuple[Term, ...] = ()
    preferred_terms: tuple[Term, ...] = ()
    spread: tuple[Spread, ...] = ()
    volumes: tuple[Volume, ...] = ()
    resource_claims: bool = False
    extended: tuple[ExtendedRequest, ...] = ()
    features: tuple[str, ...] = ()  # that its node's kubelet must have
    # For a pod that needs devices, the world derives another shape, which also counts them in `requests`.
    devices: Demand | None = None
    written: "Shape | None" = None  # the shape that this one is derived from

    @property
    def node_rules(self) -> Hashable:
        """All that rules nodes out whatever runs on them, apart from volumes and devices."""
        return self.node_selector, self.node_affinity.required, self.tolerations, self.features

    def tolerates(self, taint: Taint) -> bool:
        return any(toleration.tolerates(taint) for toleration in self.tolerations)


class ShapeSpec(Record, frozen=True):
    """The fields of a pod's spec that make its shape, as the API spells them."""

    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources | None = None
    overhead: dict[str, Quantity] = {}
    node_selector: dict[str, str] = {}
    affinity: AffinitySpec | None = None
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[SpreadSpec, ...] = ()
    volumes: tuple[Volume, ...] = ()
    resource_claims: tuple[ClaimEntry, ...] = ()
    host_network: bool = False
    host_users: bool = True


_shapes: WeakValueDictionary[bytes, Shape] = WeakValueDictionary()
_encode = msgspec.msgpack.Encoder().encode


def shape_of(spec: ShapeSpec, namespace: str, labels: Labels, held: Holdings, resize_infeasible: bool) -> Shape:
    footprint = Footprint(
        spec.containers,
        spec.init_containers,
        spec.resources,
        spec.overhead,
        [status for status in held.container_statuses + held.init_container_statuses if status.resources],
        resize_infeasible,
        ContainerStatus("", held.resources, held.allocated_resources) if spec.resources else None,
        held.node_allocatable_resource_claim_statuses,
    )
    volumes = tuple(volume for volume in spec.volumes if volume.matters)
    rules = (spec.node_selector, spec.affinity, spec.tolerations, spec.topology_spread_constraints)
    flags = bool(spec.resource_claims), spec.host_network and not spec.host_users
    key = _encode((footprint, rules, volumes, flags, _context(spec, namespace, labels)))
    shape = _shapes.get(key)
    if shape is None:
        shape = _shapes[key] = _build(spec, footprint, volumes, namespace, labels)
    return shape


def _context(spec: ShapeSpec, namespace: str, labels: Labels) -> list[str | None]:
    """What the spec's terms read from the pod's metadata."""
    terms = spec.affinity.pod_affinity.terms + spec.affinity.pod_anti_affinity.terms if spec.affinity else ()
    if not terms and not spec.topology_spread_constraints:
        return []
    read = [key for term in terms for key in term.match_label_keys + term.mismatch_label_keys]
    read += [key for spread in spec.topology_spread_constraints for key in spread.match_label_keys]
    return [namespace, *map(labels.get, read)]


def _build(spec: ShapeSpec, footprint: Footprint, volumes: tuple[Volume, ...], namespace: str, labels: Labels) -> Shape:
    affinity = spec.affinity or AffinitySpec()
    lasting = [container for container in spec.init_containers if container.sidecar] + list(spec.containers)
    return Shape(
        requests=pod_requests(footprint),
        scoring_requests=scoring_requests(footprint),
        node_selector=Selector.of(spec.node_selector),
        node_affinity=affinity.node_affinity,
        tolerations=spec.tolerations,
        ports=tuple(
            HostPort(port.protocol or "TCP", port.host_port, port.hostIP or ANY_ADDRESS)
            for container in lasting
            for port in container.ports
            if port.host_port > 0
        ),
        images=tuple(container.image for container in spec.init_containers + spec.containers),
        affinity=tuple(term.resolve(namespace, labels) for term in affinity.pod_affinity.required),
        anti_affinity=tuple(term.resolve(namespace, labels) for term in affinity.pod_anti_affinity.required),
        preferred_terms=tuple(
            weighted.pod_affinity_term.resolve(namespace, labels, sign * weighted.weight)
            for sign, side in ((1, affinity.pod_affinity), (-1, affinity.pod_anti_affinity))
            for weighted in side.preferred
        ),
        spread=tuple(spread.resolve(namespace, labels) for spread in spec.topology_spread_constraints),
        volumes=volumes,
        resource_claims=bool(spec.resource_claims),
        extended=extended_requests(footprint),
        features=_features(spec),
    )


def _features(spec: ShapeSpec) -> tuple[str, ...]:
    """By the names under which kubelets declare them."""
    containers = spec.init_containers + spec.containers
    actions = (rule.action for each in containers for rule in each.restart_policy_rules)
    used = {
        "RestartAllContainersOnContainerExits": "RestartAllContainers" in actions,
        "UserNamespacesHostNetworkSupport": spec.host_network and not spec.host_users,
        "VolumeBindMountOptions": any(mount.bind_mount_options for each in containers for mount in each.volume_mounts),
    }
    return tuple(name for name, needed in used.items() if needed)
