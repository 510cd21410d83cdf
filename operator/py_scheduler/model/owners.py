"""The controllers that own pods."""

import msgspec

from py_scheduler.model.meta import Meta, Owner, Ref
from py_scheduler.model.selectors import EVERYTHING, LabelSelector, Record, Selector, selector
from py_scheduler.model.wishes import NO_WISHES, PodTemplate, TemplateJSON, Wishes, pod_template, wishes_of


class Controller(Record, frozen=True, kw_only=True):
    """A ReplicaSet, ReplicationController or StatefulSet."""

    uid: str
    ref: Ref
    selector: Selector = EVERYTHING
    owner: Owner | None = None
    deleting: bool = False
    # The rest is read only from a StatefulSet.
    size: int = 1
    ordered: bool = False  # each pod is created once the one before is ready
    wishes: Wishes = NO_WISHES
    template: PodTemplate = PodTemplate()


class _SetSpec(Record, frozen=True):
    selector: LabelSelector | None = None


class SetJSON(Record, frozen=True):
    metadata: Meta
    spec: _SetSpec = _SetSpec()


class _StatefulSpec(_SetSpec, frozen=True):
    replicas: int = 1
    pod_management_policy: str = ""
    template: TemplateJSON = TemplateJSON()


class StatefulSetJSON(Record, frozen=True):
    metadata: Meta
    spec: _StatefulSpec = _StatefulSpec()


class _ReplicationSpec(Record, frozen=True):
    selector: dict[str, str] = {}


class ReplicationControllerJSON(Record, frozen=True):
    metadata: Meta
    spec: _ReplicationSpec = _ReplicationSpec()


def decode_set(kind: str, raw: bytes) -> Controller:
    found = msgspec.json.decode(raw, type=SetJSON)
    meta = found.metadata
    return _controller(kind, meta, selector(found.spec.selector))


def decode_stateful_set(raw: bytes) -> Controller:
    found = msgspec.json.decode(raw, type=StatefulSetJSON)
    meta, spec = found.metadata, found.spec
    return msgspec.structs.replace(
        _controller("StatefulSet", meta, selector(spec.selector)),
        size=spec.replicas,
        ordered=spec.pod_management_policy != "Parallel",
        wishes=wishes_of(meta.annotations | meta.labels),
        template=pod_template(spec.template),
    )


def decode_replication_controller(raw: bytes) -> Controller:
    found = msgspec.json.decode(raw, type=ReplicationControllerJSON)
    return _controller("ReplicationController", found.metadata, Selector.of(found.spec.selector))


def _controller(kind: str, meta: Meta, pods: Selector) -> Controller:
    deleting = meta.deletion_timestamp is not None
    return Controller(uid=meta.uid, ref=meta.ref(kind), selector=pods, owner=meta.controller, deleting=deleting)
