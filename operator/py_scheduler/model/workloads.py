"""Workloads, ours and Kubernetes' own in any version, as one record."""

from collections.abc import Iterator
from typing import Any

import msgspec

from py_scheduler.model import keys
from py_scheduler.model.groups import COMPOSITE, LEAF, MOST_LEVELS, Group, GroupSpec, with_spec
from py_scheduler.model.meta import Meta, Ref
from py_scheduler.model.selectors import Record
from py_scheduler.model.upstream import normalize
from py_scheduler.model.wishes import recover_after

WORKLOAD = "Workload"
NATIVE_WORKLOAD = f"{WORKLOAD}.{keys.NATIVE_GROUP}"

_COPIED = ("schedulingConstraints", "disruptionMode", "priorityClassName", "priority", "preemptionPolicy")
_LISTS = {"compositePodGroupTemplates": COMPOSITE, "podGroupTemplates": LEAF}


class Template(Record, frozen=True):
    name: str
    kind: str  # of its groups
    minimum: int | None  # None under the basic policy
    fields: dict[str, Any]  # the rest of a group's spec
    children: tuple["Template", ...] = ()


class Workload(Record, frozen=True, kw_only=True):
    uid: str
    ref: Ref
    api_version: str = keys.API_VERSION
    paths: dict[str, tuple[Template, ...]] = {}  # for each template's name, the templates from the root down to it
    deleting: bool = False
    recover_after: str | None = None
    problem: str | None = None  # why it could not be read


class _Envelope(Record, frozen=True):
    metadata: Meta
    api_version: str = keys.API_VERSION


def decode_workload(kind: str, raw: bytes) -> Workload:
    envelope = msgspec.json.decode(raw, type=_Envelope)
    meta = envelope.metadata
    base = Workload(
        uid=meta.uid,
        ref=meta.ref(kind),
        api_version=envelope.api_version,
        deleting=bool(meta.deletion_timestamp),
        recover_after=recover_after(meta.annotations | meta.labels),
    )
    paths: dict[str, tuple[Template, ...]] = {}
    try:
        manifest = normalize({"apiVersion": envelope.api_version, "kind": WORKLOAD} | msgspec.json.decode(raw))
        for path in _paths(_templates(msgspec.convert(manifest.get("spec") or {}, dict[str, Any]), 1), ()):
            if paths.setdefault(path[-1].name, path) is not path:
                raise ValueError(f"two templates are named {path[-1].name}")
    except (ValueError, msgspec.ValidationError) as error:
        return msgspec.structs.replace(base, problem=str(error))
    return msgspec.structs.replace(base, paths=paths)


def _templates(holder: dict[str, Any], level: int) -> tuple[Template, ...]:
    return tuple(
        _template(spec, kind, level)
        for key, kind in _LISTS.items()
        for spec in msgspec.convert(holder.get(key) or [], list[dict[str, Any]])
    )


def _template(spec: dict[str, Any], kind: str, level: int) -> Template:
    name = spec.get("name")
    if not name or not isinstance(name, str):
        raise ValueError("a template has no name")
    if level > MOST_LEVELS:
        raise ValueError(f"template {name} is at level {level}; a tree has at most {MOST_LEVELS} levels")
    try:
        group = with_spec(Group(uid="", ref=Ref(kind, "", name)), msgspec.convert(spec, GroupSpec))
    except (ValueError, msgspec.ValidationError) as error:
        raise ValueError(f"template {name}: {error}") from None
    copied = (*_COPIED, "resourceClaims") if group.leaf else _COPIED
    fields = {key: spec[key] for key in copied if spec.get(key) not in (None, "", {}, [])}
    children = () if group.leaf else _templates(spec, level + 1)
    return Template(name, kind, group.minimum if group.gang else None, fields, children)


def _paths(templates: tuple[Template, ...], above: tuple[Template, ...]) -> Iterator[tuple[Template, ...]]:
    for template in templates:
        yield (path := (*above, template))
        yield from _paths(template.children, path)
