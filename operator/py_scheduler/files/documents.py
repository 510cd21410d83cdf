"""Files into Kubernetes objects, each of which knows where it was written."""

import re
from collections.abc import Iterator, Sequence

from py_scheduler.files import operators
from py_scheduler.files.fields import Field, nearest
from py_scheduler.files.json_text import JsonText
from py_scheduler.files.sources import texts
from py_scheduler.files.yaml_text import YamlText
from py_scheduler.model import fair_queues, jobsets, keys, leaderworkersets, upstream
from py_scheduler.model.devices import slices
from py_scheduler.model.foreign import keys as theirs
from py_scheduler.model.kinds import DEVICE_KINDS

_KINDS = {
    keys.GROUP: (*upstream.KINDS, fair_queues.KIND),
    keys.NATIVE_GROUP: (*upstream.KINDS, "PriorityClass"),
    "v1": ("Pod", "Node", "Policy", "List", "PersistentVolume", "PersistentVolumeClaim", "ReplicationController"),
    jobsets.GROUP: (jobsets.KIND,),
    leaderworkersets.GROUP: (leaderworkersets.KIND,),
    "scheduling.x-k8s.io": ("PodGroup",),
    **dict.fromkeys((theirs.VOLCANO_API, theirs.KAI_API), ("PodGroup", "Queue")),
    slices.GROUP: tuple(sorted(DEVICE_KINDS)),
    operators.RAY: ("RayCluster", "RayJob", "RayService"),
    operators.KUBEFLOW: ("MPIJob", "PyTorchJob", "TFJob"),
    "policy": ("PodDisruptionBudget",),
    "apps": ("Deployment", "ReplicaSet", "StatefulSet"),
    "batch": ("Job", "CronJob"),
}
_BUILT_IN = {"Pod": "v1", "Node": "v1"} | {kind: f"{group}/v1" for group in ("apps", "batch") for kind in _KINDS[group]}


def read(sources: Sequence[str]) -> list[Field]:
    """The objects in these files, directories and `-`, in order, with lists flattened. Raises BadInput.

    Each has a `kind` and, unless it is a legacy Policy, an `apiVersion`.
    """
    documents: list[Field] = []
    for source in dict.fromkeys(sources):
        for name, text in texts(source):
            leading = JsonText(name, text)
            for file in (leading, YamlText(name, leading.rest)):
                documents += _objects(Field(file.values, file, ()))
    return documents


def _objects(field: Field) -> Iterator[Field]:
    if isinstance(field.value, list | None):
        for item in field.items():
            yield from _objects(item)
        return
    document = Field(field.value, field.file, field.start + field.path)
    if not isinstance(document.value, dict):
        raise document.mistake(f"expected an object with apiVersion and kind, not {document.value!r:.60}")
    kind = document["kind"].text()
    api_version = str(document.value.get("apiVersion")) if kind in ("Policy", "List") else document["apiVersion"].text()
    # A custom resource may be called AllowList, but a list has no name.
    named = isinstance(metadata := document["metadata"].value, dict) and metadata.keys() & {"name", "generateName"}
    if kind == "List" or (kind.endswith("List") and not named):
        implied = {} if kind == "List" else {"apiVersion": api_version, "kind": kind.removesuffix("List")}
        for item in document.only("apiVersion", "kind", "metadata", "items")["items"].items():
            yield from _objects(item.holding(implied | item.value) if isinstance(item.value, dict) else item)
    elif cause := _misspelt_kind(api_version, kind):
        raise document["kind"].mistake(cause)
    else:
        yield document


def _misspelt_kind(api_version: str, kind: str) -> str | None:
    """Kinds that we don't use are passed over in silence, so a slip in one that we do use must not look like them."""
    group = api_version.partition("/")[0]
    known = _KINDS.get(group, ())
    if kind in known:
        return None
    if kind in _BUILT_IN and "." not in group:
        return f"{api_version} has no kind {kind!r}; use apiVersion {_BUILT_IN[kind]}"
    if not known and kind in upstream.KINDS and nearest(group, (keys.GROUP,), 0.9):
        return f"there is no API group {group}; did you mean {keys.GROUP}?"
    meant = nearest(kind, known, 0.85)
    if meant or group in (keys.GROUP, keys.NATIVE_GROUP):
        return f"{api_version} has no kind {kind!r}; use {meant or ' or '.join(known)}"
    return None if re.fullmatch(r"[A-Za-z][-A-Za-z0-9]*", kind) else f"{kind!r} is not the name of a kind"
