"""LeaderWorkerSets."""

import msgspec

from py_scheduler.model import keys
from py_scheduler.model.meta import Meta, Ref
from py_scheduler.model.pods import LEADERWORKERSET
from py_scheduler.model.selectors import Record
from py_scheduler.model.slips import Slip, owner_slips
from py_scheduler.model.templates import FullTemplateJSON
from py_scheduler.model.wishes import PodTemplate, Wishes, pod_template, recover_after, with_their_topology

KIND = "LeaderWorkerSet"
GROUP = "leaderworkerset.x-k8s.io"
VERSION = "v1"
EXCLUSIVE = LEADERWORKERSET + "exclusive-topology"


class LeaderWorkerSet(Record, frozen=True, kw_only=True):
    uid: str
    ref: Ref
    wishes: Wishes
    replicas: int
    size: int  # of each group, with its leader
    leader: PodTemplate
    worker: PodTemplate
    leader_first: str | None  # the setting under which workers are created only once their leader is bound
    deleting: bool
    slips: tuple[Slip, ...] = ()
    exclusive: str | None = None  # the node label of which each group has a value to itself
    leaders: FullTemplateJSON = FullTemplateJSON()
    workers: FullTemplateJSON = FullTemplateJSON()
    recover_after: str | None = None
    queue: str | None = None


class _Templates(Record, frozen=True):
    size: int = 1
    leader_template: FullTemplateJSON | None = None
    worker_template: FullTemplateJSON = FullTemplateJSON()


class _Spec(Record, frozen=True):
    replicas: int = 1
    startup_policy: str = ""
    leader_worker_template: _Templates = _Templates()


class LeaderWorkerSetJSON(Record, frozen=True):
    metadata: Meta
    spec: _Spec = _Spec()


def decode_leaderworkerset(raw: bytes) -> LeaderWorkerSet:
    found = msgspec.json.decode(raw, type=LeaderWorkerSetJSON)
    meta, templates = found.metadata, found.spec.leader_worker_template
    exclusive = "exclusive-topology" if EXCLUSIVE in meta.annotations else None
    return LeaderWorkerSet(
        uid=meta.uid,
        ref=meta.ref(KIND),
        wishes=with_their_topology(meta.annotations | meta.labels),
        replicas=found.spec.replicas,
        size=templates.size,
        leader=pod_template(templates.leader_template or templates.worker_template),
        worker=pod_template(templates.worker_template),
        leader_first="startupPolicy: LeaderReady" if found.spec.startup_policy == "LeaderReady" else exclusive,
        deleting=meta.deletion_timestamp is not None,
        slips=owner_slips(meta.annotations | meta.labels),
        exclusive=meta.annotations.get(EXCLUSIVE) or None,
        leaders=templates.leader_template or templates.worker_template,
        workers=templates.worker_template,
        recover_after=recover_after(meta.annotations | meta.labels),
        queue=(meta.annotations | meta.labels).get(keys.QUEUE) or None,
    )
