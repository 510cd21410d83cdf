"""PodGroups and CompositePodGroups of every API that we read, as one record."""

from contextlib import suppress
from datetime import datetime
from typing import Any, Literal

import msgspec

from py_scheduler.model import keys, quantity
from py_scheduler.model.devices.entries import ClaimEntry, has_templates
from py_scheduler.model.meta import Condition, Meta, Owner, Ref
from py_scheduler.model.quantity import Quantity
from py_scheduler.model.selectors import Record
from py_scheduler.model.upstream import normalize
from py_scheduler.model.volumes import Present
from py_scheduler.model.wishes import recover_after

MOST_LEVELS = 4
BOUND, GUESS = "Bound", "Guess"

LEAF = "PodGroup"
COMPOSITE = "CompositePodGroup"
NATIVE_LEAF = f"{LEAF}.{keys.NATIVE_GROUP}"
NATIVE_COMPOSITE = f"{COMPOSITE}.{keys.NATIVE_GROUP}"
COSCHEDULING_LEAF = f"{LEAF}.{keys.COSCHEDULING_GROUP}"


class ReservationStatus(Record, frozen=True):
    nodes: tuple[str, ...] = ()
    since: datetime | None = None


class VacancyStatus(Record, frozen=True):
    """Missing members that ask for the same."""

    pods: int = 0
    requests: dict[str, str] = {}
    nodes: tuple[str, ...] = ()  # one entry for each that room is held for
    priority: int = 0
    until: datetime | None = None  # None for a later stage, whose room is held for as long as the first one runs

    @property
    def amounts(self) -> dict[str, int]:
        """The requests as a shape has them, without any that can't be read."""
        found = {"pods": 1}
        for name, amount in self.requests.items():
            with suppress(ValueError):
                found[name] = quantity.amount(name, amount)
        return {name: amount for name, amount in found.items() if amount}


class LostStatus(Record, frozen=True):
    """Of a leaf that has run. Whatever else it lacks, it never had: its minimum has been raised."""

    pods: int = 0  # not replaced yet, whether or not room is still held for them
    evicted: bool = False  # by us, so that no room is held


class RestartStatus(Record, frozen=True):
    """Of the restarts by which we have recovered a gang."""

    count: int = 0
    time: datetime | None = None  # of the latest
    age: datetime | None = None  # the gang queues as if it had been created then


class Estimate(Record, frozen=True):
    """Of a waiting root's start."""

    time: datetime
    basis: str  # BOUND if all the pods that it waits for have deadlines, and otherwise GUESS


class GroupStatus(Record, frozen=True):
    """The status as it was last written."""

    phase: str = ""
    observed_generation: int = 0
    policy: str = ""
    bound: int = 0
    needed: int = 0
    total: int = 0
    pending: int = 0
    succeeded: int = 0
    run: str = ""
    progress: str = ""
    domain: dict[str, str] = {}
    queue_position: int | None = None
    estimated_start: Estimate | None = None
    reservation: ReservationStatus | None = None
    vacancies: tuple[VacancyStatus, ...] | None = None
    lost: LostStatus | None = None
    restarts: RestartStatus | None = None
    conditions: tuple[Condition, ...] = ()


class Derived(Record, frozen=True):
    """The mark on a group that the operator created."""

    root: Ref
    digest: str  # of its immutable fields
    source_uid: str


class Group(Record, frozen=True, kw_only=True):
    uid: str
    ref: Ref
    gang: bool = True
    minimum: int = 1  # pods for a leaf, children for a composite; 1 under the basic policy
    parent: Ref | None = None
    topology: str | None = None
    preferred_topology: tuple[str, ...] = ()
    disrupt_all: bool = False
    priority: int | None = None
    priority_class: str | None = None
    never_preempts: bool = False
    claim_templates: bool = False  # among its `resourceClaims`
    created: float = 0.0
    generation: int = 0
    problem: str | None = None  # why the group could not be read
    derived: Derived | None = None
    owner: Owner | None = None
    min_resources: dict[str, int] = {}  # what all its pods together will ask for, also those that don't exist yet
    optional: bool = False  # a leaf that needs no pods, which no minimum can say
    recover_after: str | None = None
    queue: str | None = None
    status: GroupStatus = GroupStatus()

    @property
    def leaf(self) -> bool:
        return self.ref.kind.startswith(LEAF)

    @property
    def made_for(self) -> Owner | None:
        """The owner of pods that it is derived from. A Workload or another scheduler's group owns none."""
        owner = self.owner if self.derived else None
        return owner if owner and owner.kind not in ("Workload", LEAF) else None

    @property
    def ours(self) -> bool:
        return self.ref.kind in (LEAF, COMPOSITE)


class GangSpec(Record, frozen=True):
    min_count: int | None = None
    min_group_count: int | None = None


class PolicySpec(Record, frozen=True):
    basic: Present | None = None
    gang: GangSpec | None = None


class LevelSpec(Record, frozen=True):
    key: str


class ConstraintsSpec(Record, frozen=True):
    topology: tuple[LevelSpec, ...] = ()
    preferred_topology: tuple[LevelSpec, ...] = ()


class DisruptionSpec(Record, frozen=True):
    all: Present | None = None


class GroupSpec(Record, frozen=True):
    scheduling_policy: PolicySpec = PolicySpec()
    parent_composite_pod_group_name: str | None = None
    scheduling_constraints: ConstraintsSpec = ConstraintsSpec()
    disruption_mode: DisruptionSpec = DisruptionSpec()
    priority: int | None = None
    priority_class_name: str | None = None
    preemption_policy: Literal["Never", "PreemptLowerPriority"] | None = None
    resource_claims: tuple[ClaimEntry, ...] = ()


class _Envelope(Record, frozen=True):
    metadata: Meta
    spec: dict[str, Any] = {}
    status: dict[str, Any] = {}


def decode_group(kind: str, raw: bytes) -> Group:
    """A group whose spec makes no sense comes back with `problem` set, which makes its tree invalid."""
    envelope = msgspec.json.decode(raw, type=_Envelope)
    meta = envelope.metadata
    base = Group(
        uid=meta.uid,
        ref=meta.ref(kind),
        created=meta.created,
        generation=meta.generation,
        owner=meta.controller,
        recover_after=recover_after(meta.annotations | meta.labels),
        queue=(meta.annotations | meta.labels).get(keys.QUEUE) or None,
    )
    try:
        if kind == COSCHEDULING_LEAF:
            minimum = max(1, msgspec.convert(envelope.spec.get("minMember", 1), int))
            amounts = msgspec.convert(envelope.spec.get("minResources") or {}, dict[str, Quantity])
            return msgspec.structs.replace(base, minimum=minimum, min_resources=requested(amounts))
        if base.ours:
            base = _with_marks(base, meta)
            base = msgspec.structs.replace(base, status=msgspec.convert(envelope.status, GroupStatus))
            return with_spec(base, msgspec.convert(envelope.spec, GroupSpec))
        return with_spec(base, msgspec.convert(normalize(msgspec.json.decode(raw))["spec"], GroupSpec))
    except (ValueError, msgspec.ValidationError) as error:
        return msgspec.structs.replace(base, problem=str(error))


def requested(amounts: dict[str, Quantity]) -> dict[str, int]:
    """Some controllers spell these as a ResourceQuota does, with names such as `count/pods` and `limits.cpu`."""
    named = {name.removeprefix("requests."): amount for name, amount in amounts.items()}
    return {
        name: quantity.amount(name, amount)
        for name, amount in named.items()
        if name != "pods" and not name.startswith(("count/", "limits."))
    }


def spell_resources(amounts: dict[str, int]) -> str:
    """For the mark on a derived group, such as `cpu=4,memory=8Gi`."""
    return ",".join(f"{name}={quantity.spell(name, amount)}" for name, amount in sorted(amounts.items()))


def _with_marks(group: Group, meta: Meta) -> Group:
    if (derived := _derived(meta)) is None:
        return group
    pairs = (each.rpartition("=") for each in meta.annotations.get(keys.MIN_RESOURCES, "").split(",") if each)
    amounts = requested({name: amount for name, _, amount in pairs})
    optional = keys.OPTIONAL in meta.annotations
    return msgspec.structs.replace(group, derived=derived, min_resources=amounts, optional=optional)


def _derived(meta: Meta) -> Derived | None:
    """The mark holds the group's own name, so a user's copy under another name is the user's."""
    match meta.annotations.get(keys.DERIVED, "").split("/"):
        case [kind, root, name, digest] if name == meta.name and kind in (LEAF, COMPOSITE):
            return Derived(Ref(kind, meta.namespace, root), digest, meta.controller.uid if meta.controller else "")
    return None


def with_spec(group: Group, spec: GroupSpec) -> Group:
    gang = spec.scheduling_policy.gang
    if (gang is None) == (spec.scheduling_policy.basic is None):
        raise ValueError("schedulingPolicy needs exactly one of basic and gang")
    minimum = 1 if gang is None else gang.min_count if group.leaf else gang.min_group_count
    if minimum is None or minimum < 1:
        raise ValueError(f"a gang needs a {'minCount' if group.leaf else 'minGroupCount'} of at least 1")
    constraints = spec.scheduling_constraints
    if len(constraints.topology) > 1:
        raise ValueError("schedulingConstraints.topology takes one key at most")
    parent = spec.parent_composite_pod_group_name
    return msgspec.structs.replace(
        group,
        gang=gang is not None,
        minimum=minimum,
        parent=Ref(COMPOSITE if group.ours else NATIVE_COMPOSITE, group.ref.namespace, parent) if parent else None,
        topology=constraints.topology[0].key if constraints.topology else None,
        preferred_topology=tuple(level.key for level in constraints.preferred_topology),
        disrupt_all=spec.disruption_mode.all is not None,
        priority=spec.priority,
        priority_class=spec.priority_class_name or None,
        never_preempts=spec.preemption_policy == "Never",
        claim_templates=has_templates(spec.resource_claims),
    )
