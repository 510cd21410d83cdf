"""A group that should exist, and the line of such groups from a root down to one pod's leaf.

Every minimum is read from the source's spec, never counted from the groups or pods at hand, so a tree that is only
partly there can't be satisfied early.
"""

import base64
import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from py_scheduler.engine.verdicts.facts import Reason
from py_scheduler.model import keys
from py_scheduler.model.foreign.keys import SCHEDULERS
from py_scheduler.model.groups import COMPOSITE, LEAF, Group
from py_scheduler.model.memos import memo
from py_scheduler.model.meta import Object, Ref
from py_scheduler.model.wishes import PodTemplate, Wishes
from py_scheduler.model.workloads import Template

MOST_DERIVED = 10_000  # groups for one owner

# Finds an object by name. A pod's membership is worked out again whenever an object that it looked up changes.
Lookup = Callable[[Ref], Object | None]

_NOT_IN_NAMES = re.compile(r"[^a-z0-9]+")


class Unresolved(NamedTuple):
    """The pod may be in a group, but something that would tell is missing or wrong."""

    message: str
    reason: Reason = Reason.MISSING_OBJECT
    unlisted: bool = False  # what is missing is of a kind whose API keeps failing
    former_leaf: Ref | None = None  # that the pod was a member of until its owner was deleted


class Source(NamedTuple):
    """The Workload, owner or other scheduler's group that groups are derived from. Without a UID it is no object."""

    ref: Ref
    uid: str
    api_version: str

    @property
    def kind(self) -> str:
        return self.ref.kind.partition(".")[0]

    def __str__(self) -> str:
        whose = f"{SCHEDULERS[self.ref.kind]}'s " if self.ref.kind in SCHEDULERS else ""
        return f"{whose}{self.kind} {self.ref.name}"

    def invalid(self, problem: str) -> Unresolved:
        return Unresolved(f"{self} is invalid: {problem}.", Reason.INVALID)

    def leaving(self) -> Unresolved:
        return Unresolved(f"{self} is being deleted.")

    def too_large(self, groups: int) -> Unresolved:
        return self.invalid(f"it needs {groups} groups, and at most {MOST_DERIVED} are derived for one owner")


class Note(NamedTuple):
    """For an event on the source."""

    reason: str
    message: str
    warning: bool = False


def being_created(source: Source) -> str:
    return f"py-scheduler is setting up the groups of {source}. If this lasts, see that object's events."


def staged(message: str) -> Note:
    return Note("StagedStart", message)


@dataclass(frozen=True)
class Wanted:
    source: Source
    parent: "Wanted | None"
    kind: str
    parts: tuple[str, ...]  # what tells it from its siblings
    minimum: int | None  # None under the basic policy
    fields: dict[str, Any]  # the rest of its spec
    most: int | None = None  # more live pods than this show that the source has changed and we haven't heard yet
    template: Template | None = field(default=None, compare=False)
    marks: dict[str, str] = field(default_factory=dict)  # annotations for what the spec can't say

    @cached_property
    def lineage(self) -> tuple["Wanted", ...]:
        """From the root down to this one."""
        return (*self.parent.lineage, self) if self.parent else (self,)

    @property
    def root(self) -> Ref:
        return self.parent.root if self.parent else self.ref

    @property
    def requires_topology(self) -> bool:
        return bool(self.fields.get("schedulingConstraints", {}).get("topology"))

    @cached_property
    def ref(self) -> Ref:
        levels = tuple((group.parts, group.minimum is None) for group in self.lineage)
        return _named(self.source.ref, self.kind, levels)

    @cached_property
    def digest(self) -> str:
        """Of the fields that can't be changed."""
        return _digest(self.fields | self.marks)

    def policy(self) -> dict[str, Any]:
        threshold = "minCount" if self.kind == LEAF else "minGroupCount"
        return {"basic": {}} if self.minimum is None else {"gang": {threshold: self.minimum}}

    def manifest(self) -> dict[str, Any]:
        source, ref = self.source, self.ref
        owner = {"apiVersion": source.api_version, "kind": source.kind, "name": source.ref.name, "uid": source.uid}
        metadata = {
            "name": ref.name,
            "namespace": ref.namespace,
            "labels": {keys.MANAGED_BY: keys.SCHEDULER_NAME},
            "annotations": {keys.DERIVED: f"{self.root.kind}/{self.root.name}/{ref.name}/{self.digest}"} | self.marks,
            "ownerReferences": [owner | {"controller": True}] if source.uid else [],
        }
        parent = {"parentCompositePodGroupName": self.parent.ref.name} if self.parent else {}
        spec = {**parent, "schedulingPolicy": self.policy(), **self.fields}
        return {"apiVersion": keys.API_VERSION, "kind": self.kind, "metadata": metadata, "spec": spec}

    def outdates(self, group: Group, *, running: bool) -> bool:
        """Whether the group must be created anew. New constraints are not imposed on pods that already run."""
        mark = group.derived
        return mark is not None and (mark.source_uid != self.source.uid or (mark.digest != self.digest and not running))

    def resizes(self, group: Group) -> bool:
        return group.minimum != (self.minimum or 1)


class Blueprint(NamedTuple):
    leaf: Wanted
    notes: tuple[Note, ...] = ()
    needless: bool = False  # the leaf's pods are all surplus, which no minimum of a stored group can say
    beside: tuple[Wanted, ...] = ()  # leaves that must exist even if no pod asks for them


def wished(
    source: Source,
    parent: Wanted | None,
    kind: str,
    parts: tuple[str, ...],
    wishes: Wishes,
    minimum: int | None,
    size: int,
    most: int | None = None,
    marks: dict[str, str] | None = None,
) -> Wanted:
    """A group of an owner, with `size` pods or children in all."""
    whole = minimum is not None and minimum >= size if wishes.disrupt_all is None else wishes.disrupt_all
    fields = {"disruptionMode": {"all" if whole else "single": {}}, **constraints_of(wishes)}
    return Wanted(
        source, parent, kind, parts, None if minimum is None else max(1, minimum), fields, most, None, marks or {}
    )


def constraints_of(wishes: Wishes) -> dict[str, Any]:
    """As a part of a group's spec."""
    levels = {"topology": [wishes.topology] if wishes.topology else [], "preferredTopology": wishes.preferred}
    constraints = {sort: [{"key": key} for key in labels] for sort, labels in levels.items() if labels}
    return {"schedulingConstraints": constraints} if constraints else {}


def one_group(
    source: Source,
    kind: str,
    parts: tuple[str, ...],
    outer: Wishes,
    inner: Wishes,
    minimum: int | None,
    size: int,
    most: int | None = None,
) -> Wanted:
    """The group for the wishes of an owner and its template. It has a parent if each requires a topology of its own."""
    if outer.topology and inner.topology and outer.topology != inner.topology:
        around = Wishes(topology=outer.topology, preferred=outer.preferred, disrupt_all=False)
        root = wished(source, None, COMPOSITE, parts, around, None if minimum is None else 1, 1)
        return wished(source, root, kind, ("pods",), inner.over(mode_of(outer)), minimum, size, most)
    return wished(source, None, kind, parts, inner.over(outer), minimum, size, most)


def mode_of(wishes: Wishes) -> Wishes:
    """What a group hands down to the groups below it."""
    return Wishes(disrupt_all=wishes.disrupt_all)


def shortage(wishes: Wishes, size: int) -> tuple[Note, ...]:
    if wishes.minimum is None or wishes.minimum <= size:
        return ()
    message = f"{keys.GANG} asks for {wishes.minimum} pods, but only {size} run at once; they wait until one changes."
    return (Note("MinimumOutOfReach", message, warning=True),)


def taking_part(templates: Sequence[PodTemplate], scheduler_names: frozenset[str]) -> list[bool]:
    """Whose pods come to the owner's gang. If no template names us, a webhook does, presumably on every pod."""
    named = any(template.scheduler in scheduler_names for template in templates)
    return [
        (template.scheduler in scheduler_names or not named)
        and not template.names_group
        and template.wishes.gang is not False
        for template in templates
    ]


def first_part(source: str, group: str) -> str:
    """Reads back from a derived group's name the first word after the name of its source."""
    stem = _NOT_IN_NAMES.sub("-", source[:63].lower()).strip("-")
    return group.removeprefix(f"{stem}-").partition("-")[0]


@memo
def _named(source: Ref, kind: str, levels: tuple[tuple[tuple[str, ...], bool], ...]) -> Ref:
    """Readable words, then a digest of their exact spelling, which keeps `a-b` + `c` apart from `a` + `b-c`."""
    words = "-".join([source.name[:63], *(part[:40] for parts, _ in levels for part in parts)])
    stem = _NOT_IN_NAMES.sub("-", words.lower())[:240].strip("-")
    return Ref(kind, source.namespace, f"{stem}-{_digest((source.kind, source.name, levels))}")


def _digest(value: object) -> str:
    return base64.b32encode(hashlib.sha256(msgspec.json.encode(value, order="sorted")).digest()[:5]).decode().lower()
