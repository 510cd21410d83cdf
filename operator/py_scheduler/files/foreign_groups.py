"""The PodGroups of Volcano and KAI, rewritten as ours. What has no equivalent is named in a warning."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from py_scheduler.engine.derived.wanted import constraints_of
from py_scheduler.files.fields import Field
from py_scheduler.model import keys
from py_scheduler.model.fair_queues import DEFAULT
from py_scheduler.model.foreign.groups import TOP, ForeignGroup, Part
from py_scheduler.model.foreign.keys import PART_NAMES, SCHEDULERS
from py_scheduler.model.groups import COMPOSITE, LEAF
from py_scheduler.model.kinds import kind_of
from py_scheduler.model.meta import Ref
from py_scheduler.model.slips import OWNER_KEYS

Object = dict[str, Any]


def read_group(document: Field) -> ForeignGroup | None:
    """None for any other kind."""
    kind = kind_of(str(document.value.get("apiVersion")), document.value["kind"])
    if kind is None or kind.name not in SCHEDULERS:
        return None
    document["metadata"]["name"].text()
    try:
        group = kind.decode(msgspec.json.encode(document.value))
    except msgspec.ValidationError as error:
        raise document.decoding_mistake(str(error)) from None
    assert isinstance(group, ForeignGroup)
    if group.problem:
        raise document["spec"].decoding_mistake(group.problem)
    return group


def name_of(group: ForeignGroup, part: str) -> str:
    return group.ref.name if part == TOP else f"{group.ref.name}-{part}".lower().replace("_", "-")


def check_names(groups: Iterable[tuple[ForeignGroup, Field]]) -> None:
    """Of two groups with one name only the last would be stored, and it would count the pods of both."""
    origins: dict[Ref, tuple[Ref, str]] = {}
    for group, document in groups:
        for part in group.parts.values():
            ref = Ref(COMPOSITE if part.children else LEAF, group.ref.namespace, name_of(group, part.name))
            if origins.setdefault(ref, (group.ref, part.name)) != (group.ref, part.name):
                raise document.mistake(f"two groups would be called {ref.name}; rename a PodGroup, task or subgroup")


def as_ours(group: ForeignGroup, document: Field) -> Iterator[Object]:
    """From the top down. A leaf that needs no pods can't be in a tree, so it stands alone."""
    metadata = document["metadata"]
    for part in sorted(group.parts.values(), key=lambda part: len(group.path(part.name))):
        own: Object = {"name": name_of(group, part.name)}
        own |= {key: metadata[key].value for key in ("namespace", "labels") if metadata[key].given}
        alone = part.name in group.optional
        if (part.name == TOP or alone) and (marks := _own_annotations(metadata) | _marks(group)):
            own["annotations"] = marks
        spec = {} if alone or part.parent is None else {"parentCompositePodGroupName": name_of(group, part.parent)}
        mode: Object = {"disruptionMode": {"all": {}}} if group.parts[TOP].wishes.disrupt_all and not alone else {}
        yield {
            "apiVersion": keys.API_VERSION,
            "kind": COMPOSITE if part.children else LEAF,
            "metadata": own,
            "spec": spec | {"schedulingPolicy": _policy(group, part)} | constraints_of(part.wishes) | mode,
        }


def losses(group: ForeignGroup, document: Field) -> Iterator[str]:
    spec = document["spec"]
    for field in (*group.ignored, *["minResources"] * bool(group.min_resources)):
        yield spec[field].say("has no equivalent, and is left out")
    for name in group.optional:
        around = [part.wishes for part in group.path(name)[:-1]]
        loose = " and outside its parents' topology" if any(each.topology or each.preferred for each in around) else ""
        yield spec.say(
            f"{name} needs no pods, which has no equivalent; it becomes a group of its own, with no gang{loose}"
        )
    if not group.queue and (queue := _marks(group).get(keys.QUEUE)):
        yield spec["queue"].say(f"becomes {keys.QUEUE}; once there are FairQueues, the pods wait unless one is {queue}")


def leaf_for(group: ForeignGroup, marks: dict[str, Any], pod: Field) -> str:
    key = PART_NAMES[group.ref.kind]
    if (name := group.leaf_for(str(marks.get(key) or ""))) is None:
        raise pod["metadata"].mistake(f"{key} must name one of the parts of PodGroup {group.ref.name}")
    return name_of(group, name)


def _policy(group: ForeignGroup, part: Part) -> Object:
    minimum = part.minimum - sum(group.parts[name].parent == part.name for name in group.optional)
    return {"gang": {"minGroupCount" if part.children else "minCount": minimum}} if minimum > 0 else {"basic": {}}


def _own_annotations(metadata: Field) -> Object:
    """Without those that describe their object, and ours that the spec now says."""
    spent = (*OWNER_KEYS, "kubectl.kubernetes.io/last-applied-configuration")
    return {key: value for key, value in metadata["annotations"].mapping().items() if key not in spent}


def _marks(group: ForeignGroup) -> dict[str, str]:
    queue = group.queue or (group.their_queue if group.their_queue != DEFAULT else None)
    return {key: value for key, value in ((keys.QUEUE, queue), (keys.RECOVER_AFTER, group.recover_after)) if value}
