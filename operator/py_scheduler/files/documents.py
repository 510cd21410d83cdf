"""Files into Kubernetes objects, each of which knows where it was written."""

import difflib
import gc
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from py_scheduler.files.json_text import JsonText
from py_scheduler.files.sources import texts
from py_scheduler.files.yaml_text import Path, YamlText
from py_scheduler.model import jobsets, keys, leaderworkersets, upstream
from py_scheduler.model.errors import BadInput

Text = JsonText | YamlText

_LOOKS_LIKE_JSON = re.compile(r'\s*(?:\[\s*)?\{\s*["}/]')
_KINDS = {
    keys.GROUP: upstream.KINDS,
    keys.NATIVE_GROUP: (*upstream.KINDS, "PriorityClass"),
    "v1": ("Pod", "Node", "Policy", "List", "PersistentVolume", "PersistentVolumeClaim", "ReplicationController"),
    jobsets.GROUP: (jobsets.KIND,),
    leaderworkersets.GROUP: (leaderworkersets.KIND,),
    "scheduling.x-k8s.io": ("PodGroup",),
    "policy": ("PodDisruptionBudget",),
    "apps": ("Deployment", "ReplicaSet", "StatefulSet"),
    "batch": ("Job", "CronJob"),
}
_BUILT_IN = {"Pod": "v1", "Node": "v1"} | {kind: f"{group}/v1" for group in ("apps", "batch") for kind in _KINDS[group]}
_PATH_STEP = re.compile(r"\[(\d+)\]|([^.\[\]$]+)")


@dataclass(frozen=True, slots=True)
class Document:
    """One object. Its body has a `kind` and, unless it is a legacy Policy, an `apiVersion`."""

    body: dict[str, Any]
    text: Text = field(repr=False, compare=False)
    path: Path = field(repr=False, compare=False)

    @property
    def where(self) -> str:
        """The file and line. This may parse the file again, so ask only when there is something to report."""
        return self.place(())

    def place(self, path: str | Sequence[str | int]) -> str:
        """The file and line of a key, given as `("spec", "containers", 0)` or `"$.spec.containers[0]"`.

        A key that is not written there gets the line of its nearest ancestor that is.
        """
        if isinstance(path, str):
            path = [int(index) if index else key for index, key in _PATH_STEP.findall(path)]
        return _place(self.text, (*self.path, *path))


def read(sources: Sequence[str]) -> list[Document]:
    """The objects in these files, directories and `-`, in order, with lists flattened. Raises BadInput."""
    # Parsing makes millions of containers and no cycle; looking for cycles among them would take most of the time.
    collecting = gc.isenabled()
    gc.disable()
    try:
        parsed = (_parse(name, text) for source in dict.fromkeys(sources) for name, text in texts(source))
        return [
            document
            for text in parsed
            for index, value in enumerate(text.values)
            for document in _objects(text, (index,), value)
        ]
    finally:
        if collecting:
            gc.enable()


def _parse(name: str, text: str) -> Text:
    if not _LOOKS_LIKE_JSON.match(text):
        return YamlText(name, text)
    try:
        return JsonText(name, text)
    except json.JSONDecodeError as error:
        mistake = BadInput(f"{name}:{error.lineno}: invalid JSON: {error.msg} (column {error.colno})")
        # YAML allows # comments, trailing commas and --- around JSON, but would take a // comment for a key.
        if error.pos >= len(text) or error.msg.startswith("Unterminated") or re.search(r"[\s,{\[]/[/*]", text):
            raise mistake from None
    try:
        return YamlText(name, text)
    except BadInput as error:
        raise (mistake if "invalid YAML" in str(error) else error) from None


def _objects(text: Text, path: Path, value: Any) -> Iterator[Document]:
    if value is None:
        return
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _objects(text, (*path, index), item)
        return
    if not isinstance(value, dict):
        raise BadInput(f"{_place(text, path)}: expected an object with apiVersion and kind, not {value!r:.60}")
    kind = value.get("kind")
    for key in ("kind",) if kind in ("Policy", "List") else ("kind", "apiVersion"):
        if not value.get(key) or not isinstance(value[key], str):
            raise BadInput(f"{_place(text, path)}: this object has no {key}")
    if not _is_list(value):
        if cause := _misspelt_kind(str(value.get("apiVersion")), value["kind"]):
            raise BadInput(f"{_place(text, (*path, 'kind'))}: {cause}")
        yield Document(value, text, path)
        return
    items = value.get("items")
    if unknown := [key for key in value if key not in ("apiVersion", "kind", "metadata", "items")]:
        raise BadInput(f"{_place(text, (*path, unknown[0]))}: unknown field {unknown[0]!r} in a {kind}; it has items")
    if not isinstance(items, list | None):
        raise BadInput(f"{_place(text, (*path, 'items'))}: items must be a list")
    implied = {} if kind == "List" else {"apiVersion": value["apiVersion"], "kind": value["kind"].removesuffix("List")}
    for index, item in enumerate(items or ()):
        yield from _objects(text, (*path, "items", index), implied | item if implied and type(item) is dict else item)


@lru_cache(maxsize=256)
def _misspelt_kind(api_version: str, kind: str) -> str | None:
    """Kinds that we don't use are passed over in silence, so a slip in one that we do use must not look like them."""
    group = api_version.partition("/")[0]
    known = _KINDS.get(group, ())
    if kind in known:
        return None
    if kind in _BUILT_IN and "." not in group:
        return f"{api_version} has no kind {kind!r}; use apiVersion {_BUILT_IN[kind]}"
    if not known and kind in upstream.KINDS and _alike(group, keys.GROUP, 0.9):
        return f"there is no API group {group}; did you mean {keys.GROUP}?"
    meant = [name for name in known if name.lower() == kind.lower()]
    if meant or group in (keys.GROUP, keys.NATIVE_GROUP):
        return f"{api_version} has no kind {kind!r}; use {' or '.join(meant or known)}"
    if not re.fullmatch(r"[A-Za-z][-A-Za-z0-9]*", kind):
        return f"{kind!r} is not the name of a kind"
    return next((f"{api_version} has no kind {kind!r}; use {name}" for name in known if _alike(name, kind, 0.85)), None)


def _alike(one: str, other: str, least: float) -> bool:
    return difflib.SequenceMatcher(None, one.lower(), other.lower()).ratio() >= least


def _is_list(value: dict[str, Any]) -> bool:
    """A custom resource may be called AllowList, but a list has no name."""
    if not value["kind"].endswith("List"):
        return False
    metadata = value.get("metadata")
    return value["kind"] == "List" or not (isinstance(metadata, dict) and metadata.keys() & {"name", "generateName"})


def _place(text: Text, path: Path) -> str:
    return f"{text.name}:{text.line(path)}"
