"""What a pod asks of its node, as the kubelet counts it.

- Containers and sidecars add up. Each init container runs beside the sidecars listed before it, and the peak counts.
- During a resize a container holds the larger of what it has and what it wants, unless the resize is infeasible.
- What the pod holds of the node's resources through claims is added.
- Pod-level requests replace the total for CPU, memory and hugepages, and are resized likewise. Overhead comes on top.
- Sums are exact, and only the total is rounded up.
"""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from py_scheduler.model import quantity
from py_scheduler.model.quantity import Quantity
from py_scheduler.model.selectors import Record
from py_scheduler.model.settings import FitArgs

Exact = dict[str, Fraction]

# What scores assume of a container that leaves a request out, so that such pods don't all pile onto one node.
SCORING_DEFAULTS: Mapping[str, Quantity] = {"cpu": "100m", "memory": "200Mi"}


class Resources(Record, frozen=True):
    requests: dict[str, Quantity] = {}


class ContainerPort(Record, frozen=True):
    host_port: int = 0
    protocol: str = "TCP"
    hostIP: str = ""


class _RestartRule(Record, frozen=True):
    action: str = ""


class _Mount(Record, frozen=True):
    bind_mount_options: tuple[str, ...] = ()


class Container(Record, frozen=True):
    name: str = ""
    image: str = ""
    restart_policy: str = ""
    resources: Resources = Resources()
    ports: tuple[ContainerPort, ...] = ()
    restart_policy_rules: tuple[_RestartRule, ...] = ()
    volume_mounts: tuple[_Mount, ...] = ()

    @property
    def sidecar(self) -> bool:
        return self.restart_policy == "Always"


class ContainerStatus(Record, frozen=True):
    name: str = ""
    resources: Resources | None = None
    allocated_resources: dict[str, Quantity] = {}


class _Mapped(Record, frozen=True):
    name: str = ""
    quantity: Quantity = 0


class _ClaimOverhead(Record, frozen=True):
    name: str = ""
    per_pod: Quantity = 0
    per_container: Quantity = 0


class ClaimedResources(Record, frozen=True):
    """What a pod holds of its node's own resources, such as CPUs, through one ResourceClaim."""

    containers: tuple[str, ...] = ()
    resources: dict[str, Quantity] = {}  # Kubernetes 1.36 has this, and later versions the next two
    mapping: tuple[_Mapped, ...] = ()
    overhead: tuple[_ClaimOverhead, ...] = ()


class Holdings(Record, frozen=True):
    """The parts of a pod's status that say what it holds."""

    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resources: Resources | None = None
    allocated_resources: dict[str, Quantity] = {}
    node_allocatable_resource_claim_statuses: tuple[ClaimedResources, ...] = ()


class Footprint(Record, frozen=True):
    """The parts of a pod's spec and status that decide its request."""

    containers: Sequence[Container] = ()
    init_containers: Sequence[Container] = ()
    pod_level: Resources | None = None
    overhead: Mapping[str, Quantity] = {}
    statuses: Sequence[ContainerStatus] = ()
    resize_infeasible: bool = False
    pod_level_status: ContainerStatus | None = None
    claimed: Sequence[ClaimedResources] = ()


def pod_requests(pod: Footprint, defaults: Mapping[str, Quantity] | None = None) -> dict[str, int]:
    """Every resource that the pod needs some of, with one of `pods`. `defaults` fill in what containers leave out."""
    statuses = {status.name: status for status in pod.statuses}

    def held(container: Container) -> Exact:
        lasts = container.sidecar or container not in pod.init_containers
        status = statuses.get(container.name) if lasts else None
        return _exact(defaults or {}) | _resizing(container.resources, status, infeasible=pod.resize_infeasible)

    total: Exact = {}
    peak: Exact = {}
    for container in pod.init_containers:
        running = _sum(total, held(container))
        peak = _larger(peak, running)
        if container.sidecar:
            total = running
    for container in pod.containers:
        total = _sum(total, held(container))
    total = _larger(total, peak)
    for claim in pod.claimed:
        total = _sum(total, _claimed(claim))
    if pod.pod_level and pod.pod_level.requests:
        for resource, value in _resizing(pod.pod_level, pod.pod_level_status, infeasible=pod.resize_infeasible).items():
            if resource in ("cpu", "memory") or resource.startswith("hugepages-"):
                total[resource] = value
    total = _sum(total, _exact(pod.overhead))
    return {"pods": 1} | {name: quantity.whole(name, value) for name, value in sorted(total.items()) if value}


def _resizing(spec: Resources, status: ContainerStatus | None, *, infeasible: bool) -> Exact:
    wanted = _exact(spec.requests)
    if status is None or status.resources is None:
        return wanted
    actual = _larger(_exact(status.resources.requests), _exact(status.allocated_resources))
    return actual if infeasible else _larger(wanted, actual)


def _claimed(claim: ClaimedResources) -> Exact:
    total = _sum(_exact(claim.resources), _exact({each.name: each.quantity for each in claim.mapping}))
    for each in claim.overhead:
        amount = quantity.parse(each.per_pod) + quantity.parse(each.per_container) * len(claim.containers)
        total = _sum(total, {each.name: amount})
    return total


def scoring_requests(pod: Footprint) -> dict[str, int]:
    """As scores count the pod. With pod-level requests, a default applies only to a resource that nothing names."""
    if not (pod.pod_level and pod.pod_level.requests):
        return pod_requests(pod, SCORING_DEFAULTS)
    named = set(pod.overhead).union(*(each.resources.requests for each in (*pod.containers, *pod.init_containers)))
    return pod_requests(pod, {name: value for name, value in SCORING_DEFAULTS.items() if name not in named})


class ExtendedRequest(NamedTuple):
    """What one container asks of one extended resource."""

    container: str
    number: int  # of the container; init containers come first
    resource: str
    amount: int
    ends_first: bool  # it is an init container and no sidecar


def extended_requests(pod: Footprint) -> tuple[ExtendedRequest, ...]:
    inits = len(pod.init_containers)
    return tuple(
        ExtendedRequest(container.name, number, resource, amount, number < inits and not container.sidecar)
        for number, container in enumerate((*pod.init_containers, *pod.containers))
        for resource, spelled in sorted(container.resources.requests.items())
        if "/" in resource and (amount := quantity.amount(resource, spelled))
    )


def ignored(resource: str, args: FitArgs) -> bool:
    """Whether the configuration leaves this resource unchecked. Only extended resources can be."""
    group, slash, _ = resource.partition("/")
    if not slash or f".{group}".endswith(".kubernetes.io"):
        return False
    return resource in args.ignored_resources or group in args.ignored_resource_groups


def _exact(quantities: Mapping[str, Quantity]) -> Exact:
    return {resource: quantity.parse(spelled) for resource, spelled in quantities.items()}


def _sum(a: Exact, b: Exact) -> Exact:
    return a | {resource: value + a.get(resource, 0) for resource, value in b.items()}


def _larger(a: Exact, b: Exact) -> Exact:
    return a | {resource: max(value, a.get(resource, value)) for resource, value in b.items()}
