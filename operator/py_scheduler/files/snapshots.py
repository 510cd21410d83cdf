"""The snapshot format: a List whose first item is a header, and whose others hold only the fields that we read.

Every version of the format that was ever written must stay readable.
"""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import inspect

from py_scheduler.files.fields import Field
from py_scheduler.model import (
    context,
    fair_queues,
    jobs,
    jobsets,
    leaderworkersets,
    nodes,
    owners,
    pods,
    slips,
    storage,
    upstream,
)
from py_scheduler.model.devices import claims, slices
from py_scheduler.model.foreign import keys as theirs
from py_scheduler.model.meta import Meta
from py_scheduler.model.selectors import Record

GROUP = "snapshot.py-scheduler.io"
FORMAT = f"{GROUP}/v1"
RUNTIME_CLASS = "RuntimeClass"
DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
ANNOTATIONS = (
    *pods.READ_ANNOTATIONS,
    *(storage.SELECTED_NODE, storage.BIND_COMPLETED, storage.BOUND_BY_CONTROLLER, storage.BETA_CLASS, DEFAULT_CLASS),
    *(jobsets.EXCLUSIVE, jobsets.NODE_SELECTOR, owners.REVISION, owners.DESIRED_REPLICAS),
    claims.FOR_EXTENDED_RESOURCES,
    *(*theirs.GPU_FRACTIONS, theirs.KAI_TOPOLOGY, theirs.KAI_PREFERRED, theirs.KAI_SEGMENT_TOPOLOGY),
)

Json = dict[str, Any]
# The fields to keep of an object, or of each object in a list. None keeps a value whole.
Outline = dict[str, "Outline"] | None


class _WholeJSON(Record, frozen=True):
    """A Workload or group of any API, or a RuntimeClass. Only its metadata is cut down."""

    metadata: Meta
    spec: Any = None
    status: Any = None
    overhead: Any = None
    scheduling: Any = None


READ_AS: dict[str, type] = {
    "Node": nodes.NodeJSON,
    "Pod": pods.PodJSON,
    "Namespace": context.NamespaceJSON,
    "Service": context.ServiceJSON,
    "PriorityClass": context.PriorityClassJSON,
    "PodDisruptionBudget": context.BudgetJSON,
    "ReplicationController": owners.ReplicationControllerJSON,
    "ReplicaSet": owners.SetJSON,
    "Deployment": owners.DeploymentJSON,
    "StatefulSet": owners.StatefulSetJSON,
    storage.CLAIM: storage.ClaimJSON,
    storage.VOLUME: storage.VolumeJSON,
    storage.CLASS: storage.ClassJSON,
    storage.CSI_NODE: storage.CSINodeJSON,
    storage.CSI_DRIVER: storage.CSIDriverJSON,
    storage.CAPACITY: storage.CapacityJSON,
    storage.ATTACHMENT: storage.AttachmentJSON,
    slices.CLASS: slices.ClassJSON,
    slices.SLICE: slices.SliceJSON,
    slices.TAINT_RULE: slices.TaintRuleJSON,
    claims.CLAIM: claims.ClaimJSON,
    claims.TEMPLATE: claims.TemplateJSON,
    "Job": jobs.JobJSON,
    "CronJob": jobs.CronJobJSON,
    jobsets.KIND: jobsets.JobSetJSON,
    leaderworkersets.KIND: leaderworkersets.LeaderWorkerSetJSON,
    fair_queues.KIND: fair_queues.FairQueueJSON,
    **dict.fromkeys((*upstream.KINDS, RUNTIME_CLASS), _WholeJSON),
}


def objects(bodies: Iterable[Json], taken: float) -> Iterator[Json]:
    """The items of a snapshot: each object without anything that its decoder passes over."""
    yield {"apiVersion": FORMAT, "kind": "Snapshot", "takenAt": timestamp(taken)}
    outlines = {kind: _outline(inspect.type_info(read_as)) for kind, read_as in READ_AS.items()}
    for body in bodies:
        yield {"apiVersion": body["apiVersion"], "kind": body["kind"], **_keep(body, outlines[body["kind"]])}


def as_lines(items: Iterable[Json]) -> Iterator[bytes]:
    """JSON with an object on each line, so that grep and line numbers are of use."""
    before = b'{"apiVersion":"v1","kind":"List","items":[\n'
    for item in items:
        yield before + msgspec.json.encode(item)
        before = b",\n"
    yield b"\n]}\n"


def taken_at(header: Field) -> float | None:
    """The time in a snapshot's header, or None for any other object."""
    if not str(header.value.get("apiVersion")).startswith(f"{GROUP}/"):
        return None
    if header.value["apiVersion"] != FORMAT:
        raise header["apiVersion"].mistake(f"this py-scheduler reads only {FORMAT}; upgrade it to read this snapshot")
    return datetime.timestamp(header["takenAt"].read(datetime))


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _outline(read: inspect.Type) -> Outline:
    if isinstance(read, inspect.StructType):
        return {field.encode_name: _outline(field.type) for field in read.fields}
    if isinstance(read, inspect.CollectionType):
        return _outline(read.item_type)
    if isinstance(read, inspect.UnionType):
        return next((found for found in map(_outline, read.types) if found is not None), None)
    return None


def _keep(value: Any, outline: Outline) -> Any:
    if outline is None or not isinstance(value, dict | list):
        return value
    if isinstance(value, list):
        return [_keep(item, outline) for item in value]
    kept = {key: _keep(item, outline[key]) for key, item in value.items() if key in outline and item is not None}
    annotations = kept.pop("annotations", {})
    if read := {key: text for key, text in annotations.items() if key.startswith(ANNOTATIONS) or slips.matters(key)}:
        kept["annotations"] = read
    return kept
