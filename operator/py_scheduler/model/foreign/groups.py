"""A PodGroup of Volcano or KAI, as a tree of parts from which we derive groups of our own."""

from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from py_scheduler.model import keys
from py_scheduler.model.foreign.keys import VOLCANO_GROUP
from py_scheduler.model.groups import MOST_LEVELS, requested
from py_scheduler.model.meta import Meta, Ref
from py_scheduler.model.quantity import Quantity
from py_scheduler.model.selectors import Record
from py_scheduler.model.wishes import NO_WISHES, Wishes, recover_after, wishes_of

TOP = ""  # the name of the part that is the whole group
MOST_OPTIONAL = 32

Count = Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)]


class Part(Record, frozen=True):
    name: str = TOP
    parent: str | None = None
    minimum: int = 1  # pods for a leaf, and otherwise children
    children: int = 0
    wishes: Wishes = NO_WISHES


class ForeignGroup(Record, frozen=True, kw_only=True):
    uid: str
    ref: Ref
    deleting: bool = False
    parts: dict[str, Part] = {}
    optional: tuple[str, ...] = ()  # the leaves that need no pods
    sole_task: str | None = None  # the only one in minTaskMember, whose minimum is then the group's
    min_resources: dict[str, int] = {}
    queue: str | None = None  # as our own key names it
    their_queue: str | None = None
    recover_after: str | None = None
    ignored: tuple[str, ...] = ()  # fields that are set, and have no effect here
    unsupported: str | None = None  # a requirement that we can't meet
    problem: str | None = None  # why it makes no sense

    def leaf_for(self, named: str | None) -> str | None:
        """The part of a pod that names this task or subgroup. None if there is no such leaf."""
        if not self.parts[TOP].children:
            return TOP if not named or self.sole_task in (None, named) else None
        return named if named in self.parts and not self.parts[named].children else None

    def path(self, name: str) -> list[Part]:
        """From the top down."""
        part = self.parts[name]
        return [part] if part.parent is None else [*self.path(part.parent), part]


class _Envelope(Record, frozen=True):
    metadata: Meta
    spec: dict[str, Any] = {}


class _NetworkTopology(Record, frozen=True):
    mode: str = "hard"


class _VolcanoSpec(Record, frozen=True):
    min_member: Count = 0
    min_task_member: dict[str, Count] = {}
    min_resources: dict[str, Quantity] = {}
    network_topology: _NetworkTopology | None = None
    sub_group_policy: tuple[object, ...] = ()
    queue: str = ""


class _Levels(Record, frozen=True):
    required_topology_level: str = ""
    preferred_topology_level: str = ""


class _KaiPart(Record, frozen=True):
    min_member: Count | None = None
    min_sub_group: Count | None = None
    topology_constraint: _Levels = _Levels()


class _SubGroup(_KaiPart, frozen=True, kw_only=True):
    name: Annotated[str, msgspec.Meta(min_length=1)]
    parent: str | None = None


class _KaiSpec(_KaiPart, frozen=True):
    sub_groups: tuple[_SubGroup, ...] = ()
    queue: str = ""


class _Unsupported(Exception):
    pass


def decode_foreign_group(kind: str, raw: bytes) -> ForeignGroup:
    """Our own keys on such a group work as they do on an owner, except that its spec gives the minimum."""
    found = msgspec.json.decode(raw, type=_Envelope)
    meta = found.metadata
    marks = meta.annotations | meta.labels
    read_as = _VolcanoSpec if kind == VOLCANO_GROUP else _KaiSpec
    given = {key: value for key, value in found.spec.items() if value not in (None, "", [], {})}
    group = ForeignGroup(
        uid=meta.uid,
        ref=meta.ref(kind),
        deleting=meta.deletion_timestamp is not None,
        queue=marks.get(keys.QUEUE) or None,
        recover_after=recover_after(marks),
        ignored=tuple(sorted(given.keys() - read_as.__struct_encode_fields__)),
    )
    try:
        spec, ours = msgspec.convert(given, read_as), wishes_of(marks)
        assert isinstance(spec, _VolcanoSpec | _KaiSpec)
        group = replace(group, their_queue=spec.queue or None)
        group = _of_volcano(group, spec, ours) if isinstance(spec, _VolcanoSpec) else _of_kai(group, spec, ours)
        return _checked(group)
    except _Unsupported as error:
        return replace(group, unsupported=str(error))
    except (ValueError, msgspec.ValidationError) as error:
        return replace(group, problem=str(error))


def _of_volcano(group: ForeignGroup, spec: _VolcanoSpec, ours: Wishes) -> ForeignGroup:
    if spec.sub_group_policy:
        raise _Unsupported("has subGroupPolicy, which py-scheduler doesn't read; a Workload can say the same")
    if spec.network_topology and not ours.topology:
        if spec.network_topology.mode != "soft":
            advice = f"annotate it with {keys.TOPOLOGY} and the node label of that tier"
            raise _Unsupported(f"has networkTopology, and py-scheduler reads no HyperNodes; {advice}")
        group = group if ours.preferred else _ignoring(group, "networkTopology")
    tasks, needed = spec.min_task_member, sum(spec.min_task_member.values())
    if 0 < needed < spec.min_member:
        advice = "make them equal, or leave minTaskMember out"
        raise _Unsupported(f"has a minMember above the sum of its minTaskMember, which no tree can say; {advice}")
    # Volcano too passes over minTaskMember if minMember is below its sum.
    if not needed or spec.min_member < needed or len(tasks) == 1:
        group = _ignoring(group, "minTaskMember") if spec.min_member < needed else group
        top = Part(minimum=max(1, spec.min_member), wishes=ours)
        sole_task = next(iter(tasks)) if needed and spec.min_member == needed else None
        return replace(group, parts={TOP: top}, sole_task=sole_task, min_resources=requested(spec.min_resources))
    parts = {task: Part(task, TOP, minimum) for task, minimum in tasks.items()}
    group = _ignoring(group, "minResources") if spec.min_resources else group
    return replace(group, parts=parts | {TOP: Part(minimum=len(parts), children=len(parts), wishes=ours)})


def _of_kai(group: ForeignGroup, spec: _KaiSpec, ours: Wishes) -> ForeignGroup:
    children = Counter(each.parent or TOP for each in spec.sub_groups)

    def part(name: str, parent: str | None, given: _KaiPart) -> Part:
        levels, count = given.topology_constraint, children[name]
        marks = {
            keys.TOPOLOGY: levels.required_topology_level,
            keys.PREFERRED_TOPOLOGY: levels.preferred_topology_level,
        }
        if (wishes := wishes_of(marks)).problem:
            raise ValueError("the levels of a topologyConstraint must be node labels")
        if count:
            minimum = count if given.min_sub_group is None else given.min_sub_group
        else:
            minimum = max(given.min_member or 0, int(name == TOP))
        return Part(name, parent, minimum, count, ours.over(wishes) if name == TOP else wishes)

    parts = {each.name: part(each.name, each.parent or TOP, each) for each in spec.sub_groups}
    if len(parts) < len(spec.sub_groups):
        raise ValueError("two subGroups have the same name")
    if lost := children.keys() - parts.keys() - {TOP}:
        raise ValueError(f"the parent {min(lost)} is not among its subGroups")
    return replace(group, parts=parts | {TOP: part(TOP, None, spec)})


def _ignoring(group: ForeignGroup, field: str) -> ForeignGroup:
    return replace(group, ignored=(*group.ignored, field))


def _checked(group: ForeignGroup) -> ForeignGroup:
    if problem := group.parts[TOP].wishes.problem:
        raise ValueError(problem)
    for part in group.parts.values():
        if len(list(zip(range(MOST_LEVELS + 1), _upwards(group, part), strict=False))) > MOST_LEVELS:
            raise _Unsupported(f"has subGroups that form a circle, or more than {MOST_LEVELS - 1} levels")
        if part.children and not part.minimum and part.name != TOP:
            raise _Unsupported(f"has minSubGroup 0 on {part.name}; py-scheduler takes that only at the top")
    optional = tuple(name for name, part in group.parts.items() if not (part.minimum or part.children))
    if len(optional) > MOST_OPTIONAL:
        raise _Unsupported(f"has more than {MOST_OPTIONAL} parts with a minimum of 0")
    return replace(group, optional=optional)


def _upwards(group: ForeignGroup, part: Part) -> Iterator[Part]:
    yield part
    while part.parent is not None:
        yield (part := group.parts[part.parent])
