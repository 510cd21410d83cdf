"""What a pod asks of its node, as the kubelet counts it.

- Containers and sidecars add up. Each init container runs beside the sidecars listed before it, and the peak counts.
- During a resize a container holds the larger of what it has and what it wants, unless the resize is infeasible.
- Pod-level requests replace the total for CPU, memory and hugepages. Overhead comes on top.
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


class Container(Record, frozen=True):
    name: str = ""
    image: str = ""
    restart_policy: str = ""
    resources: Resources = Resources()
    ports: tuple[ContainerPort, ...] = ()

    @property
    def sidecar(self) -> bool:
        return self.restart_policy == "Always"


class ContainerStatus(Record, frozen=True):
    name: str = ""
    resources: Resources | None = None
    allocated_resources: dict[str, Quantity] = {}


class Footprint(Record, frozen=True):
    """The parts of a pod's spec and status that decide its request."""

    containers: Sequence[Container] = ()
    init_containers: Sequence[Container] = ()
    pod_level: Resources | None = None
    overhead: Mapping[str, Quantity] = {}
    statuses: Sequence[ContainerStatus] = ()
    resize_infeasible: bool = False


def pod_requests(pod: Footprint, defaults: Mapping[str, Quantity] | None = None) -> dict[str, int]:
    """Every resource that the pod needs some of, with one of `pods`. `defaults` fill in what containers leave out."""
    statuses = {status.name: status for status in pod.statuses}

    def held(container: Container) -> Exact:
        wanted = _exact(container.resources.requests)
        status = statuses.get(container.name)
        if status and status.resources and (container.sidecar or container not in pod.init_containers):
            actual = _larger(_exact(status.resources.requests), _exact(status.allocated_resources))
            wanted = actual if pod.resize_infeasible else _larger(wanted, actual)
        return _exact(defaults or {}) | wanted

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
    if pod.pod_level:
        for resource, value in _exact(pod.pod_level.requests).items():
            if resource in ("cpu", "memory") or resource.startswith("hugepages-"):
                total[resource] = value
    total = _sum(total, _exact(pod.overhead))
    return {"pods": 1} | {name: quantity.whole(name, value) for name, value in sorted(total.items()) if value}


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
