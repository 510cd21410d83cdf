"""The supply of devices: ResourceSlices, DeviceClasses and DeviceTaintRules."""

from sys import intern
from typing import Any, NamedTuple

import msgspec

from py_scheduler.model.devices.amounts import amount
from py_scheduler.model.memos import memo
from py_scheduler.model.meta import Meta, Ref
from py_scheduler.model.quantity import Quantity
from py_scheduler.model.selectors import Labels, NodeSelector, Record
from py_scheduler.model.taints import Taint

GROUP = "resource.k8s.io"
SLICE, CLASS, TAINT_RULE = "ResourceSlice", "DeviceClass", "DeviceTaintRule"
# Followed by a class's name, it is an extended resource that the class serves.
CLASS_RESOURCE = "deviceclass.resource.kubernetes.io/"
_REPELLING = ("NoSchedule", "NoExecute")


class PoolKey(NamedTuple):
    driver: str
    name: str


class Counter(NamedTuple):
    """Within a pool."""

    set: str
    name: str


class Attribute(Record, frozen=True, cache_hash=True):
    """Exactly one is set. Two attributes are equal only if their types are."""

    integer: int | None = msgspec.field(default=None, name="int")
    boolean: bool | None = msgspec.field(default=None, name="bool")
    string: str | None = None
    version: str | None = None


class _Range(Record, frozen=True):
    min: Quantity = 0
    max: Quantity | None = None
    step: Quantity | None = None


class _Policy(Record, frozen=True):
    default: Quantity | None = None
    valid_values: tuple[Quantity, ...] = ()
    valid_range: _Range | None = None


class Capacity(Record, frozen=True):
    value: Quantity
    request_policy: _Policy = _Policy()

    def __post_init__(self) -> None:
        policy, bounds = self.request_policy, self.request_policy.valid_range or _Range()
        for each in (self.value, policy.default, *policy.valid_values, bounds.min, bounds.max, bounds.step):
            amount(each or 0)  # raises if it is no quantity

    def taken_by(self, asked: int | None) -> int | None:
        """What a request takes, once it is rounded up as the policy says. None if the policy refuses it."""
        policy = self.request_policy
        if asked is None:
            return amount(self.value if policy.default is None else policy.default)
        if bounds := policy.valid_range:
            least, step = amount(bounds.min), amount(bounds.step or 0) or 1
            rounded = least - (least - max(asked, least)) // step * step
            return rounded if bounds.max is None or rounded <= amount(bounds.max) else None
        if policy.valid_values:
            return min((value for value in map(amount, policy.valid_values) if value >= asked), default=None)
        return asked


class Reach(Record, frozen=True):
    """The nodes from which a device can be used: one node, those that a selector matches, or all."""

    node: str = ""
    selector: NodeSelector | None = None

    def includes(self, node: str, labels: Labels) -> bool:
        return self.node == node if self.node else self.selector is None or self.selector.matches(node, labels)


class Device(Record, frozen=True, kw_only=True):
    pool: PoolKey
    name: str
    reach: Reach
    attributes: dict[str, Attribute]  # by DOMAIN/NAME
    capacity: dict[str, Capacity]  # by the names as they are written
    counters: tuple[tuple[Counter, int], ...] = ()  # what it draws while it is allocated
    taints: tuple[Taint, ...] = ()  # only those that keep requests away
    shareable: bool = False
    binds_to_node: bool = False
    binding_conditions: tuple[str, ...] = ()
    failure_conditions: tuple[str, ...] = ()
    unreadable: bool = False  # it has a field that we don't implement, so we never allocate it


class Slice(Record, frozen=True, kw_only=True):
    uid: str
    ref: Ref
    pool: PoolKey
    generation: int
    slices_in_pool: int
    devices: tuple[Device, ...]
    counter_sets: tuple[tuple[str, dict[str, int]], ...]


class DeviceClass(Record, frozen=True, kw_only=True):
    uid: str
    ref: Ref
    created: float
    selectors: tuple[str, ...]  # an empty one stands for a kind of selector that we don't know
    config: tuple[dict[str, Any], ...]
    resource: str  # the extended resource that it offers to serve, if any


class TaintRule(Record, frozen=True, kw_only=True):
    uid: str
    ref: Ref
    selector: "_DeviceSelector | None"
    taint: Taint

    def applies(self, device: Device) -> bool:
        selector = self.selector
        if selector is None or self.taint.effect not in _REPELLING:
            return False
        pairs = zip((selector.driver, selector.pool, selector.device), (*device.pool, device.name), strict=True)
        return all(wanted in (None, actual) for wanted, actual in pairs)


class _Expression(Record, frozen=True):
    expression: str


class SelectorJSON(Record, frozen=True):
    cel: _Expression = _Expression("")


class _Value(Record, frozen=True):
    value: Quantity


class _CounterSet(Record, frozen=True):
    name: str
    counters: dict[str, _Value] = {}


class _Consumption(Record, frozen=True):
    counter_set: str
    counters: dict[str, _Value] = {}


class _DeviceJSON(Record, frozen=True):
    name: str
    attributes: dict[str, Attribute] = {}
    capacity: dict[str, Capacity] = {}
    consumes_counters: tuple[_Consumption, ...] = ()
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    taints: tuple[Taint, ...] = ()
    binds_to_node: bool = False
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()
    allow_multiple_allocations: bool = False


class _KnownDevice(_DeviceJSON, frozen=True, forbid_unknown_fields=True):
    pass


class _Pool(Record, frozen=True):
    name: str
    generation: int = 0
    resource_slice_count: int = 1


class _SliceSpec(Record, frozen=True):
    driver: str
    pool: _Pool
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    per_device_node_selection: bool = False
    devices: tuple[msgspec.Raw, ...] | None = None
    shared_counters: tuple[_CounterSet, ...] = ()


class SliceJSON(Record, frozen=True):
    metadata: Meta
    spec: _SliceSpec


class _ClassSpec(Record, frozen=True):
    selectors: tuple[SelectorJSON, ...] = ()
    extended_resource_name: str = ""


class ClassJSON(Record, frozen=True):
    """Without the drivers' configuration, which bears on no decision."""

    metadata: Meta
    spec: _ClassSpec = _ClassSpec()


class _WholeClassSpec(_ClassSpec, frozen=True):
    config: tuple[dict[str, Any], ...] = ()


class _WholeClass(Record, frozen=True):
    metadata: Meta
    spec: _WholeClassSpec = _WholeClassSpec()


class _DeviceSelector(Record, frozen=True):
    driver: str | None = None
    pool: str | None = None
    device: str | None = None


class _RuleSpec(Record, frozen=True):
    taint: Taint
    device_selector: _DeviceSelector | None = None


class TaintRuleJSON(Record, frozen=True):
    metadata: Meta
    spec: _RuleSpec


def decode_slice(raw: bytes) -> Slice:
    found = msgspec.json.decode(raw, type=SliceJSON)
    spec = found.spec
    pool = PoolKey(intern(spec.driver), spec.pool.name)
    reach = None if spec.per_device_node_selection else _reach(spec)
    return Slice(
        uid=found.metadata.uid,
        ref=found.metadata.ref(SLICE),
        pool=pool,
        generation=spec.pool.generation,
        slices_in_pool=spec.pool.resource_slice_count,
        devices=tuple(_device(each, pool, reach) for each in spec.devices or ()),
        counter_sets=tuple((each.name, _amounts(each.counters)) for each in spec.shared_counters),
    )


def decode_class(raw: bytes) -> DeviceClass:
    found = msgspec.json.decode(raw, type=_WholeClass)
    return DeviceClass(
        uid=found.metadata.uid,
        ref=found.metadata.ref(CLASS),
        created=found.metadata.created,
        selectors=tuple(each.cel.expression for each in found.spec.selectors),
        config=found.spec.config,
        resource=found.spec.extended_resource_name,
    )


def decode_taint_rule(raw: bytes) -> TaintRule:
    found = msgspec.json.decode(raw, type=TaintRuleJSON)
    meta, spec = found.metadata, found.spec
    return TaintRule(uid=meta.uid, ref=meta.ref(TAINT_RULE), selector=spec.device_selector, taint=spec.taint)


def qualified(name: str, driver: str) -> str:
    """An attribute or capacity with no domain belongs to its driver's."""
    return name if "/" in name else intern(f"{driver}/{name}")


def _reach(spec: _SliceSpec | _DeviceJSON) -> Reach:
    if [bool(spec.node_name), spec.node_selector is not None, spec.all_nodes].count(True) != 1:
        raise ValueError("exactly one of nodeName, nodeSelector and allNodes must say where the devices can be used")
    return Reach(spec.node_name, spec.node_selector)


def _device(raw: msgspec.Raw, pool: PoolKey, reach: Reach | None) -> Device:
    device: _DeviceJSON
    try:
        device = msgspec.json.decode(raw, type=_KnownDevice)
    except msgspec.ValidationError:
        device = msgspec.json.decode(raw, type=_DeviceJSON)
    return Device(
        pool=pool,
        name=intern(device.name),
        reach=reach or _reach(device),
        attributes={qualified(name, pool.driver): _shared(value) for name, value in device.attributes.items()},
        capacity=device.capacity,
        counters=tuple(
            (Counter(each.counter_set, name), drawn)
            for each in device.consumes_counters
            for name, drawn in _amounts(each.counters).items()
        ),
        taints=tuple(taint for taint in device.taints if taint.effect in _REPELLING),
        shareable=device.allow_multiple_allocations,
        binds_to_node=device.binds_to_node,
        binding_conditions=device.binding_conditions,
        failure_conditions=device.binding_failure_conditions,
        unreadable=not isinstance(device, _KnownDevice) or Attribute() in device.attributes.values(),
    )


def _amounts(counters: dict[str, _Value]) -> dict[str, int]:
    return {name: amount(each.value) for name, each in counters.items()}


@memo
def _shared(attribute: Attribute) -> Attribute:
    return attribute
