"""The controllers that own pods."""

import msgspec

from py_scheduler.model.meta import Meta, Owner, Ref
from py_scheduler.model.selectors import EVERYTHING, LabelSelector, Record, Selector, selector


class Controller(Record, frozen=True, kw_only=True):
    """A ReplicaSet, ReplicationController or StatefulSet."""

    uid: str
    ref: Ref
    selector: Selector = EVERYTHING
    owner: Owner | None = None


class _SetSpec(Record, frozen=True):
    selector: LabelSelector | None = None


class SetJSON(Record, frozen=True):
    metadata: Meta
    spec: _SetSpec = _SetSpec()


class _ReplicationSpec(Record, frozen=True):
    selector: dict[str, str] = {}


class ReplicationControllerJSON(Record, frozen=True):
    metadata: Meta
    spec: _ReplicationSpec = _ReplicationSpec()


def decode_set(kind: str, raw: bytes) -> Controller:
    found = msgspec.json.decode(raw, type=SetJSON)
    meta = found.metadata
    return Controller(uid=meta.uid, ref=meta.ref(kind), selector=selector(found.spec.selector), owner=meta.controller)


def decode_replication_controller(raw: bytes) -> Controller:
    found = msgspec.json.decode(raw, type=ReplicationControllerJSON)
    meta = found.metadata
    ref = meta.ref("ReplicationController")
    return Controller(uid=meta.uid, ref=ref, selector=Selector.of(found.spec.selector), owner=meta.controller)
