"""The demand for devices: ResourceClaims and their templates."""

from typing import Any, Literal

import msgspec

from py_scheduler.model.devices.amounts import Amounts, amounts
from py_scheduler.model.devices.slices import PoolKey, SelectorJSON
from py_scheduler.model.memos import memo
from py_scheduler.model.meta import Condition, Meta, Ref
from py_scheduler.model.quantity import Quantity
from py_scheduler.model.selectors import NodeSelector, Record
from py_scheduler.model.taints import Toleration

CLAIM, TEMPLATE = "ResourceClaim", "ResourceClaimTemplate"
# Kubernetes frees the devices of a claim only if it has this finalizer.
FINALIZER = "resource.kubernetes.io/delete-protection"
# On a claim that a scheduler has made for a pod's extended resources.
FOR_EXTENDED_RESOURCES = "resource.kubernetes.io/extended-resource-claim"
# The API server's limits for one claim.
MOST_RESULTS, MOST_USERS = 32, 256


class DeviceToleration(Toleration, frozen=True, omit_defaults=True):
    toleration_seconds: int | None = None  # Kubernetes reads it from the allocation when it evicts for a taint


class Wanted(Record, frozen=True, cache_hash=True, kw_only=True):
    """Which devices would do for a request, however many it asks for."""

    device_class: str
    class_selectors: tuple[str, ...] = ()  # filled in when the claim is looked up for a pod
    selectors: tuple[str, ...] = ()
    tolerations: tuple[DeviceToleration, ...] = ()
    capacity: Amounts = ()


class Ask(Record, frozen=True):
    """A request, or one of its alternatives."""

    name: str  # REQUEST, or REQUEST/ALTERNATIVE
    wanted: Wanted
    count: int | None  # None asks for all
    admin: bool = False


class Constraint(Record, frozen=True):
    attribute: str
    distinct: bool  # otherwise the values must match
    requests: tuple[str, ...]  # none stands for all

    def covers(self, ask: Ask) -> bool:
        return not self.requests or ask.name in self.requests or ask.name.partition("/")[0] in self.requests

    def __str__(self) -> str:
        return f"{'distinct' if self.distinct else 'match'}Attribute {self.attribute}"


class ClaimSpec(Record, frozen=True, cache_hash=True):
    requests: tuple[tuple[Ask, ...], ...] = ()  # each with its alternatives, the best first
    constraints: tuple[Constraint, ...] = ()

    @property
    def asks(self) -> list[Ask]:
        return [ask for request in self.requests for ask in request]

    @property
    def fewest_devices(self) -> int:
        return sum(min(ask.count or 1 for ask in request) for request in self.requests)


class Pick(Record, frozen=True):
    """One device in an allocation."""

    request: str
    pool: PoolKey
    device: str
    admin: bool = False
    share: Amounts | None = None  # None if the whole device is taken


class Allocation(Record, frozen=True, cache_hash=True):
    picks: tuple[Pick, ...]
    nodes: NodeSelector | None = None  # from which the claim can be used; None stands for all


class User(Record, frozen=True, omit_defaults=True):
    """An entry of `reservedFor`."""

    resource: str
    name: str
    uid: str
    api_group: str = ""

    @property
    def is_pod(self) -> bool:
        return self.resource == "pods" and not self.api_group


class Claim(Record, frozen=True, kw_only=True):
    uid: str
    ref: Ref
    version: str
    spec: ClaimSpec
    problem: str | None = None  # why the spec could not be read
    config: tuple[dict[str, Any], ...] = ()
    owner: str = ""  # the UID of its controller
    for_extended_resources: bool = False
    deleting: bool = False
    finalizers: tuple[str, ...] = ()
    allocation: Allocation | None = None
    users: tuple[User, ...] = ()
    awaited: tuple[str, ...] = ()  # binding conditions that are not true yet
    failed: tuple[str, ...] = ()  # binding failure conditions that are true
    # Its devices stay taken whichever bound pods leave. This follows from its users, so the world fills it in.
    lasting: bool = False


class Template(Record, frozen=True, kw_only=True):
    uid: str
    ref: Ref
    spec: ClaimSpec
    problem: str | None = None


class _Known(Record, frozen=True, forbid_unknown_fields=True):
    """A field that we don't know may narrow what the claim accepts, so it is never passed over."""


class _CapacityRequests(_Known, frozen=True):
    requests: dict[str, Quantity] = {}


class _Ask(_Known, frozen=True, kw_only=True):
    device_class_name: str
    selectors: tuple[SelectorJSON, ...] = ()
    allocation_mode: Literal["ExactCount", "All"] = "ExactCount"
    count: int = 0
    tolerations: tuple[DeviceToleration, ...] = ()
    capacity: _CapacityRequests = _CapacityRequests()


class _Exactly(_Ask, frozen=True):
    admin_access: bool = False


class _Alternative(_Ask, frozen=True):
    name: str


class _Request(_Known, frozen=True):
    name: str
    exactly: _Exactly | None = None
    first_available: tuple[_Alternative, ...] = ()


class _Constraint(_Known, frozen=True):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""


class _Devices(Record, frozen=True):
    requests: msgspec.Raw = msgspec.Raw(b"null")
    constraints: msgspec.Raw = msgspec.Raw(b"null")


class _Spec(Record, frozen=True):
    devices: _Devices = _Devices()


class _DeviceName(Record, frozen=True, kw_only=True):
    driver: str
    pool: str
    device: str
    shareID: str | None = None

    @property
    def key(self) -> tuple[str | None, ...]:
        return self.driver, self.pool, self.device, self.shareID


class _Result(_DeviceName, frozen=True):
    request: str
    admin_access: bool = False
    consumed_capacity: dict[str, Quantity] = {}
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()


class _DeviceStatus(_DeviceName, frozen=True):
    conditions: tuple[Condition, ...] | None = None


class _Results(Record, frozen=True):
    results: tuple[_Result, ...] = ()


class _Allocation(Record, frozen=True):
    devices: _Results = _Results()
    node_selector: NodeSelector | None = None


class _Status(Record, frozen=True):
    allocation: _Allocation | None = None
    reserved_for: tuple[User, ...] = ()
    devices: tuple[_DeviceStatus, ...] = ()


class ClaimJSON(Record, frozen=True):
    """Without the drivers' configuration, which bears on no decision."""

    metadata: Meta
    spec: _Spec = _Spec()
    status: _Status = _Status()


class _ConfiguredDevices(_Devices, frozen=True):
    config: tuple[dict[str, Any], ...] = ()


class _WholeSpec(_Spec, frozen=True):
    devices: _ConfiguredDevices = _ConfiguredDevices()


class _WholeClaim(ClaimJSON, frozen=True):
    spec: _WholeSpec = _WholeSpec()


class _TemplateSpec(Record, frozen=True):
    spec: _Spec = _Spec()


class TemplateJSON(Record, frozen=True):
    metadata: Meta
    spec: _TemplateSpec = _TemplateSpec()


def decode_claim(raw: bytes) -> Claim:
    claim = msgspec.json.decode(raw, type=_WholeClaim)
    meta, status, devices = claim.metadata, claim.status, claim.spec.devices
    spec, problem = _spec(bytes(devices.requests), bytes(devices.constraints))
    results = allocation.devices.results if (allocation := status.allocation) else ()
    true = {(each.key, it.type) for each in status.devices for it in each.conditions or () if it.status == "True"}
    return Claim(
        uid=meta.uid,
        ref=meta.ref(CLAIM),
        version=meta.resource_version,
        spec=spec,
        problem=problem,
        config=devices.config,
        owner=meta.controller.uid if meta.controller else "",
        for_extended_resources=meta.annotations.get(FOR_EXTENDED_RESOURCES) == "true",
        deleting=meta.deletion_timestamp is not None,
        finalizers=meta.finalizers,
        allocation=Allocation(tuple(map(_pick, results)), allocation.node_selector) if allocation else None,
        users=status.reserved_for,
        awaited=tuple(name for each in results for name in each.binding_conditions if (each.key, name) not in true),
        failed=tuple(name for each in results for name in each.binding_failure_conditions if (each.key, name) in true),
    )


def decode_template(raw: bytes) -> Template:
    template = msgspec.json.decode(raw, type=TemplateJSON)
    meta, devices = template.metadata, template.spec.spec.devices
    spec, problem = _spec(bytes(devices.requests), bytes(devices.constraints))
    return Template(uid=meta.uid, ref=meta.ref(TEMPLATE), spec=spec, problem=problem)


@memo
def _spec(requests: bytes, constraints: bytes) -> tuple[ClaimSpec, str | None]:
    """The spec, or else why it can't be read."""
    field = "requests"
    try:
        asks = tuple(map(_request, msgspec.json.decode(requests, type=tuple[_Request, ...] | None) or ()))
        field = "constraints"
        rules = tuple(map(_constraint, msgspec.json.decode(constraints, type=tuple[_Constraint, ...] | None) or ()))
    except (msgspec.ValidationError, ValueError) as error:
        return ClaimSpec(), str(error).replace("`$", f"`$.spec.devices.{field}")
    return ClaimSpec(asks, rules), None


def _request(request: _Request) -> tuple[Ask, ...]:
    if (request.exactly is None) != bool(request.first_available):
        raise ValueError(f"request {request.name} must have one of exactly and firstAvailable")
    if request.exactly:
        return (_ask(request.name, request.exactly, admin=request.exactly.admin_access),)
    return tuple(_ask(f"{request.name}/{each.name}", each, admin=False) for each in request.first_available)


def _ask(name: str, ask: _Ask, *, admin: bool) -> Ask:
    if ask.count < 0:
        raise ValueError(f"the count of request {name} must be positive")
    wanted = Wanted(
        device_class=ask.device_class_name,
        selectors=tuple(each.cel.expression for each in ask.selectors),
        tolerations=ask.tolerations,
        capacity=amounts(ask.capacity.requests),
    )
    return Ask(name, wanted, None if ask.allocation_mode == "All" else ask.count or 1, admin)


def _constraint(rule: _Constraint) -> Constraint:
    if bool(rule.match_attribute) == bool(rule.distinct_attribute):
        raise ValueError("a constraint must have one of matchAttribute and distinctAttribute")
    return Constraint(rule.match_attribute or rule.distinct_attribute, bool(rule.distinct_attribute), rule.requests)


def _pick(result: _Result) -> Pick:
    share = None if result.shareID is None else amounts(result.consumed_capacity)
    return Pick(result.request, PoolKey(result.driver, result.pool), result.device, result.admin_access, share)
