"""Pods, and the states that decide how each one counts.

| State       | Uses its node | Counts toward the minimum | May be bound |
| ----------- | ------------- | ------------------------- | ------------ |
| PENDING     | no            | if the plan places it     | yes          |
| WITHHELD    | no            | no                        | no           |
| BOUND       | yes           | yes                       | no           |
| TERMINATING | yes           | no                        | no           |
| SUCCEEDED   | no            | for its own run only      | no           |
| FAILED      | no            | no                        | no           |

SUCCEEDED means that the pod finished its work of its own accord. A server that is told to stop exits 0 too, and so has
the phase Succeeded, but it is a lost member: its state is FAILED.
"""

from datetime import datetime
from enum import Enum
from sys import intern

import msgspec

from py_scheduler.model import keys
from py_scheduler.model.devices.entries import ClaimEntry
from py_scheduler.model.foreign import keys as theirs
from py_scheduler.model.memos import memo
from py_scheduler.model.meta import Condition, Meta, Owner, Ref, seconds
from py_scheduler.model.requests import Container, Footprint, Holdings, pod_requests
from py_scheduler.model.selectors import Record
from py_scheduler.model.shapes import Shape, ShapeSpec, shape_of
from py_scheduler.model.text import number
from py_scheduler.model.volumes import Present

BARE_RUN = "pods"
MIRROR = "kubernetes.io/config.mirror"
JOBSET = "jobset.sigs.k8s.io/"
LEADERWORKERSET = "leaderworkerset.sigs.k8s.io/"
TEMPLATE_HASH = "pod-template-hash"  # the revision of a Deployment's pod
REVISION_HASH = "controller-revision-hash"  # and of a StatefulSet's
JOB_TRACKING = "batch.kubernetes.io/job-tracking"
# These replace a pod however it ends, so none of their pods is finished work.
REPLACING_OWNERS = frozenset(
    {("apps/v1", "ReplicaSet"), ("apps/v1", "StatefulSet"), ("apps/v1", "DaemonSet"), ("v1", "ReplicationController")}
)
RANK_KEYS = (
    "batch.kubernetes.io/job-completion-index",
    LEADERWORKERSET + "worker-index",
    "apps.kubernetes.io/pod-index",
    "training.kubeflow.org/replica-index",
)
READ_ANNOTATIONS = (
    keys.PREFIX,
    LEADERWORKERSET,
    MIRROR,
    keys.DELETION_COST,
    keys.BALANCER_SCORE,
    *RANK_KEYS,
    *theirs.JOINING,
    *theirs.QUEUE_NAMES,
)


class State(Enum):
    PENDING = "pending"
    WITHHELD = "withheld"  # has a scheduling gate, or is unbound and being deleted
    BOUND = "bound"
    TERMINATING = "terminating"
    SUCCEEDED = "succeeded"
    FAILED = "failed"

    __hash__ = object.__hash__  # Enum's own is written in Python, and states key a table on the hot path


# In Python 3.11 it is slow to look up a member of an enum, and that is done many times for each pod.
PENDING, BOUND, TERMINATING = State.PENDING, State.BOUND, State.TERMINATING


class WorkloadRef(Record, frozen=True):
    name: str
    pod_group: str
    pod_group_replica_key: str = ""


class Unready(Record, frozen=True):
    """Why a pod's claims can't be planned for."""

    message: str
    unsupported: bool = False  # otherwise an object is missing


class Pod(Record, frozen=True, kw_only=True):
    """The label and annotation maps are shared between pods: never change them."""

    uid: str
    namespace: str
    name: str
    shape: Shape
    state: State = PENDING
    node: str | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}  # all while the pod is unbound, afterwards only READ_ANNOTATIONS
    scheduler: str = keys.SCHEDULER_NAME
    priority: int = 0
    never_preempts: bool = False
    created: float = 0.0
    started: float | None = None
    deadline_seconds: int | None = None
    deleted: float | None = None  # when its grace period ends
    owner: Owner | None = None
    scheduling_group: str | None = None
    workload_ref: WorkloadRef | None = None
    gates: tuple[str, ...] = ()
    nominated: str | None = None
    ready: bool = False
    unscheduled: Condition | None = None  # PodScheduled, if it is False
    disruption: Condition | None = None  # DisruptionTarget, if it is True
    uncounted: bool = False  # it has succeeded, and its Job's status may not say so yet
    version: str = ""  # the resourceVersion, while the pod is unbound
    problem: str | None = None  # why the pod could not be read whole
    vacant: bool = False  # no such pod exists: it stands for a member that is missing
    claims: tuple[ClaimEntry, ...] = ()
    extended_claim: str | None = None  # the claim that a scheduler has made for its extended resources
    unready: Unready | None = None  # filled in by the world

    @property
    def ref(self) -> Ref:
        return tuple.__new__(Ref, ("Pod", self.namespace, self.name))  # twice as quick as `Ref(...)`

    @property
    def uses_node(self) -> bool:
        return self.state is BOUND or self.state is TERMINATING

    def value(self, key: str) -> str | None:
        """A key that works as a label or as an annotation."""
        return self.labels.get(key) or self.annotations.get(key) or None

    @property
    def run(self) -> str:
        """Tells one execution of a workload from the next."""
        if jobset := self.labels.get(JOBSET + "jobset-uid"):
            return f"{jobset}/{self.labels.get(JOBSET + 'restart-attempt', '0')}"
        return self.owner.uid if self.owner else BARE_RUN

    @property
    def rolled_by(self) -> Ref | None:
        """The StatefulSet or Deployment that replaces the pod in a rollout."""
        owner = self.owner
        if owner and owner.kind == "ReplicaSet" and (revision := self.labels.get(TEMPLATE_HASH)):
            return Ref("Deployment", self.namespace, owner.name.removesuffix(f"-{revision}"))
        return owner.ref(self.namespace) if owner and owner.kind == "StatefulSet" else None

    @property
    def rank(self) -> int | None:
        for key in RANK_KEYS:
            if (index := number(self.value(key))) is not None:
                return index
        return None


class _Gate(Record, frozen=True):
    name: str = ""


class _SchedulingGroup(Record, frozen=True):
    pod_group_name: str | None = None


class _Spec(ShapeSpec, frozen=True):
    node_name: str = ""
    scheduler_name: str = "default-scheduler"
    priority: int = 0
    preemption_policy: str = ""
    active_deadline_seconds: int | None = None
    scheduling_gates: tuple[_Gate, ...] = ()
    scheduling_group: _SchedulingGroup | None = None
    workload_ref: WorkloadRef | None = None


class _MadeClaim(Record, frozen=True):
    name: str = ""
    resource_claim_name: str | None = None


class _Status(Holdings, frozen=True):
    phase: str = ""
    nominated_node_name: str = ""
    start_time: datetime | None = None
    conditions: tuple[Condition, ...] = ()
    resource_claim_statuses: tuple[_MadeClaim, ...] = ()
    extended_resource_claim_status: _MadeClaim = _MadeClaim()


class PodJSON(Record, frozen=True):
    metadata: Meta
    spec: _Spec = _Spec()
    status: _Status = _Status()


class _BareSpec(Record, frozen=True):
    """The least that a pod must show for its node to be charged."""

    node_name: str = ""
    scheduler_name: str = "default-scheduler"
    priority: int = 0
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    scheduling_gates: tuple[Present, ...] = ()
    resource_claims: tuple[ClaimEntry, ...] = ()


class _BarePod(Record, frozen=True):
    metadata: Meta
    spec: _BareSpec = _BareSpec()
    status: _Status = _Status()


_decode = msgspec.json.Decoder(PodJSON).decode


def decode_pod(raw: bytes, kept: tuple[str, ...] = READ_ANNOTATIONS) -> Pod:
    """A pod with a rule that we can't read comes back with `problem` set, and still with its requests.

    Of a bound pod's annotations, only those that begin with one of `kept` are kept.
    """
    try:
        pod = _decode(raw)
    except msgspec.ValidationError as error:
        bare = msgspec.json.decode(raw, type=_BarePod)
        spec = bare.spec
        shape = Shape(requests=pod_requests(Footprint(spec.containers, spec.init_containers)))
        known = _Spec(
            node_name=spec.node_name,
            scheduler_name=spec.scheduler_name,
            priority=spec.priority,
            scheduling_gates=(_Gate(),) * len(spec.scheduling_gates),
            resource_claims=spec.resource_claims,
        )
        return msgspec.structs.replace(
            _record(PodJSON(bare.metadata, known, bare.status), kept), shape=shape, problem=str(error)
        )
    return _record(pod, kept)


def _record(pod: PodJSON, kept: tuple[str, ...]) -> Pod:
    meta, spec, status = pod.metadata, pod.spec, pod.status
    conditions = {condition.type: condition for condition in status.conditions}
    resize = conditions.get("PodResizePending")
    infeasible = resize is not None and resize.reason == "Infeasible"
    state, annotations = _state(pod), meta.annotations
    if spec.node_name and annotations:
        annotations = {key: value for key, value in annotations.items() if key.startswith(kept)}
    return Pod(
        uid=meta.uid,
        namespace=intern(meta.namespace),
        name=meta.name,
        shape=shape_of(spec, meta.namespace, meta.labels, status, infeasible),
        state=state,
        node=intern(spec.node_name) or None,
        labels=_shared(tuple(meta.labels.items())),
        annotations=_shared(tuple(annotations.items())) if spec.node_name else annotations,
        scheduler=intern(spec.scheduler_name),
        priority=spec.priority,
        never_preempts=spec.preemption_policy == "Never",
        created=meta.created,
        started=seconds(status.start_time),
        deadline_seconds=spec.active_deadline_seconds,
        deleted=seconds(meta.deletion_timestamp),
        owner=_shared_owner(meta.controller),
        scheduling_group=spec.scheduling_group.pod_group_name if spec.scheduling_group else None,
        workload_ref=spec.workload_ref,
        gates=tuple(gate.name for gate in spec.scheduling_gates),
        nominated=status.nominated_node_name or None,
        ready=_with_status(conditions.get("Ready"), "True") is not None,
        unscheduled=_with_status(conditions.get("PodScheduled"), "False"),
        disruption=_with_status(conditions.get("DisruptionTarget"), "True"),
        uncounted=state is State.SUCCEEDED and JOB_TRACKING in meta.finalizers,
        version="" if spec.node_name else meta.resource_version,
        claims=_claims(pod) if spec.resource_claims else (),
        extended_claim=status.extended_resource_claim_status.resource_claim_name,
    )


def _claims(pod: PodJSON) -> tuple[ClaimEntry, ...]:
    """Without the entries for which the claim controller has found that no claim is needed."""
    made = {each.name: each.resource_claim_name for each in pod.status.resource_claim_statuses}
    return tuple(
        msgspec.structs.replace(entry, resource_claim_name=entry.resource_claim_name or made.get(entry.name))
        for entry in pod.spec.resource_claims
        if entry.resource_claim_name or made.get(entry.name, "not yet")
    )


def _state(pod: PodJSON) -> State:
    if pod.status.phase == "Succeeded":
        return State.FAILED if _was_stopped(pod) else State.SUCCEEDED
    if pod.status.phase == "Failed":
        return State.FAILED
    if pod.spec.node_name:
        return TERMINATING if pod.metadata.deletion_timestamp else BOUND
    return State.WITHHELD if pod.metadata.deletion_timestamp or pod.spec.scheduling_gates else PENDING


def _was_stopped(pod: PodJSON) -> bool:
    """Whether something other than the end of its work may have stopped a pod that exited 0.

    A pod that is deleted after it has finished looks the same as one that ended because it was deleted. It loses
    nothing by that: its success was counted when it happened.
    """
    meta, owner = pod.metadata, pod.metadata.controller
    return (
        meta.deletion_timestamp is not None
        or any(each.type == "DisruptionTarget" and each.status == "True" for each in pod.status.conditions)
        or (owner is not None and (owner.api_version, owner.kind) in REPLACING_OWNERS)
    )


def _with_status(condition: Condition | None, status: str) -> Condition | None:
    return condition if condition is not None and condition.status == status else None


@memo
def _shared(items: tuple[tuple[str, str], ...]) -> dict[str, str]:
    return {intern(key): value for key, value in items}


@memo
def _shared_owner(owner: Owner | None) -> Owner | None:
    return owner
