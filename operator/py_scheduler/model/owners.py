"""The controllers that keep a number of pods running, and replace any that end."""

import msgspec

from py_scheduler.model import keys
from py_scheduler.model.meta import Meta, Owner, Ref
from py_scheduler.model.selectors import EVERYTHING, LabelSelector, Record, Selector, selector
from py_scheduler.model.slips import OWNER_KEYS, POD_KEYS, Slip, owner_slips
from py_scheduler.model.text import number
from py_scheduler.model.wishes import (
    NO_WISHES,
    PodTemplate,
    TemplateJSON,
    Wishes,
    owner_wishes,
    pod_template,
    recover_after,
    wishes_of,
)

# A Deployment's controller writes these on each of its ReplicaSets.
REVISION = "deployment.kubernetes.io/revision"
DESIRED_REPLICAS = "deployment.kubernetes.io/desired-replicas"


class Rollout(Record, frozen=True):
    """Where a controller stands in replacing its pods."""

    paused: bool = False  # a Deployment
    number: int = 0  # a ReplicaSet's revision within its Deployment
    desired: int = 0  # the replicas of a ReplicaSet's Deployment when that last scaled it
    # The rest is a StatefulSet's. A pod with an ordinal below `first_updated` is recreated in the current revision.
    current_revision: str = ""
    update_revision: str = ""  # empty while the status is behind the spec
    first_updated: int = 0
    counts_current: bool = False  # `first_updated` follows the number of pods in the current revision


NO_ROLLOUT = Rollout()


class Controller(Record, frozen=True, kw_only=True):
    """A Deployment, ReplicaSet, ReplicationController or StatefulSet."""

    uid: str
    ref: Ref
    selector: Selector = EVERYTHING
    owner: Owner | None = None
    deleting: bool = False
    size: int = 1
    ordered: bool = False  # each pod is created once the one before is ready
    wishes: Wishes = NO_WISHES
    template: PodTemplate = PodTemplate()
    slips: tuple[Slip, ...] = ()
    rollout: Rollout = NO_ROLLOUT
    recover_after: str | None = None
    queue: str | None = None

    @property
    def deployment(self) -> Owner | None:
        """The Deployment that this is a revision of."""
        owner = self.owner
        return owner if owner and (owner.api_version, owner.kind) == ("apps/v1", "Deployment") else None

    @property
    def without_progress(self) -> "Controller":
        """Without what changes in a rollout, and without the size unless a group's minimum may follow from it."""
        sized = not self.deployment and (self.wishes, self.template.wishes) != (NO_WISHES, NO_WISHES)
        return msgspec.structs.replace(self, rollout=NO_ROLLOUT, size=self.size if sized else 1)


class _SetSpec(Record, frozen=True):
    selector: LabelSelector | None = None
    replicas: int = 1
    template: TemplateJSON = TemplateJSON()


class SetJSON(Record, frozen=True):
    metadata: Meta
    spec: _SetSpec = _SetSpec()


class _DeploymentSpec(_SetSpec, frozen=True):
    paused: bool = False


class DeploymentJSON(Record, frozen=True):
    metadata: Meta
    spec: _DeploymentSpec = _DeploymentSpec()


class _RollingUpdate(Record, frozen=True):
    partition: int = 0


class _UpdateStrategy(Record, frozen=True):
    type: str = ""
    rolling_update: _RollingUpdate | None = None


class _Ordinals(Record, frozen=True):
    start: int = 0


class _StatefulSpec(_SetSpec, frozen=True):
    pod_management_policy: str = ""
    update_strategy: _UpdateStrategy = _UpdateStrategy()
    ordinals: _Ordinals = _Ordinals()


class _StatefulStatus(Record, frozen=True):
    observed_generation: int = 0
    current_revision: str = ""
    update_revision: str = ""
    current_replicas: int = 0


class StatefulSetJSON(Record, frozen=True):
    metadata: Meta
    spec: _StatefulSpec = _StatefulSpec()
    status: _StatefulStatus = _StatefulStatus()


class _ReplicationSpec(Record, frozen=True):
    selector: dict[str, str] = {}


class ReplicationControllerJSON(Record, frozen=True):
    metadata: Meta
    spec: _ReplicationSpec = _ReplicationSpec()


def decode_replica_set(raw: bytes) -> Controller:
    found = msgspec.json.decode(raw, type=SetJSON)
    revision, desired = (number(found.metadata.annotations.get(key)) or 0 for key in (REVISION, DESIRED_REPLICAS))
    return _set("ReplicaSet", found.metadata, found.spec, Rollout(number=revision, desired=desired))


def decode_deployment(raw: bytes) -> Controller:
    found = msgspec.json.decode(raw, type=DeploymentJSON)
    return _set("Deployment", found.metadata, found.spec, Rollout(paused=found.spec.paused))


def decode_stateful_set(raw: bytes) -> Controller:
    found = msgspec.json.decode(raw, type=StatefulSetJSON)
    meta, spec, status = found.metadata, found.spec, found.status
    rolling = spec.update_strategy.rolling_update
    counts_current = rolling is None and spec.update_strategy.type == "RollingUpdate"
    kept = rolling.partition if rolling else status.current_replicas if counts_current else 0
    rollout = Rollout(
        current_revision=status.current_revision,
        update_revision=status.update_revision if status.observed_generation >= meta.generation else "",
        first_updated=spec.ordinals.start + kept,
        counts_current=counts_current,
    )
    ordered = spec.pod_management_policy != "Parallel"
    return msgspec.structs.replace(_set("StatefulSet", meta, spec, rollout), ordered=ordered)


def decode_replication_controller(raw: bytes) -> Controller:
    """No group is derived from one, so all of our keys are out of place on it."""
    found = msgspec.json.decode(raw, type=ReplicationControllerJSON)
    meta = found.metadata
    marks = meta.annotations | meta.labels
    misplaced = POD_KEYS + OWNER_KEYS if wishes_of(marks).asks else POD_KEYS
    controller = _controller("ReplicationController", meta, Selector.of(found.spec.selector))
    return msgspec.structs.replace(controller, slips=owner_slips(marks, misplaced))


def _set(kind: str, meta: Meta, spec: _SetSpec, rollout: Rollout) -> Controller:
    marks = meta.annotations | meta.labels
    return msgspec.structs.replace(
        _controller(kind, meta, selector(spec.selector)),
        size=spec.replicas,
        wishes=owner_wishes(marks),
        template=pod_template(spec.template),
        slips=owner_slips(marks),
        rollout=rollout,
        recover_after=recover_after(marks),
        queue=marks.get(keys.QUEUE) or None,
    )


def _controller(kind: str, meta: Meta, pods: Selector) -> Controller:
    deleting = meta.deletion_timestamp is not None
    return Controller(uid=meta.uid, ref=meta.ref(kind), selector=pods, owner=meta.controller, deleting=deleting)
