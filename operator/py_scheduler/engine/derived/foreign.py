"""The groups of a pod that was written for Volcano, KAI or Kueue."""

from py_scheduler.engine.derived.wanted import Blueprint, Lookup, Note, Source, Unresolved, Wanted, mode_of, wished
from py_scheduler.engine.verdicts.facts import Reason
from py_scheduler.model import keys
from py_scheduler.model.foreign import keys as theirs
from py_scheduler.model.foreign.groups import TOP, ForeignGroup
from py_scheduler.model.groups import COMPOSITE, LEAF, spell_resources
from py_scheduler.model.kinds import KINDS
from py_scheduler.model.meta import Ref
from py_scheduler.model.owners import Controller
from py_scheduler.model.pods import Pod
from py_scheduler.model.text import number
from py_scheduler.model.wishes import Wishes, wishes_of

LISTED_PARTS = 8
FIELDS_IGNORED = "FieldsIgnored"

_NAMING = frozenset({*theirs.GROUP_NAMES, theirs.KUEUE_NAME})
# All three take a gang's surplus pods one by one, and Kueue evicts its groups itself.
_ONE_BY_ONE = Wishes(disrupt_all=False)
_ORDERED = Note("NoGang", "With podManagementPolicy: OrderedReady the pods come one by one, and are bound so.", True)


def named_group(pod: Pod) -> Ref | None:
    """The other scheduler's group that the pod names. KAI's own pods may be in a group of Kueue too."""
    if _NAMING.isdisjoint(pod.labels) and _NAMING.isdisjoint(pod.annotations):
        return None
    for key, kind in theirs.GROUP_NAMES.items():
        if name := pod.value(key):
            return Ref(kind, pod.namespace, name)
    name = pod.value(theirs.KUEUE_NAME)
    return Ref(theirs.KUEUE_GROUP, pod.namespace, name) if name else None


def from_foreign(pod: Pod, ref: Ref, lookup: Lookup) -> Blueprint | Unresolved:
    if ref.kind == theirs.KUEUE_GROUP:
        return _of_kueue(pod, ref, lookup)
    group, kind = lookup(ref), KINDS[ref.kind]
    if not isinstance(group, ForeignGroup):
        return Unresolved(
            f"Waiting to see {theirs.SCHEDULERS[ref.kind]}'s PodGroup {ref.name}, which the pod names. "
            f"If it exists, check that py-scheduler may list {kind.plural}.{kind.group}."
        )
    source = Source(ref, group.uid, f"{kind.group}/{kind.versions[0]}")
    if group.deleting:
        return source.leaving()
    if group.problem:
        return source.invalid(group.problem)
    if group.unsupported:
        return Unresolved(f"{source} {group.unsupported}.", Reason.UNSUPPORTED)
    if (name := group.leaf_for(pod.value(theirs.PART_NAMES[ref.kind]))) is None:
        leaves = sorted(group.sole_task or each.name for each in group.parts.values() if not each.children)
        choice = ", ".join(leaves[:LISTED_PARTS]) + (", ..." if leaves[LISTED_PARTS:] else "")
        message = f"The pod's {theirs.PART_NAMES[ref.kind]} must name one of the parts of {source}: {choice}."
        return Unresolved(message, Reason.INVALID)
    ignored = f"py-scheduler doesn't honour these fields: {', '.join(group.ignored)}."
    notes = (Note(FIELDS_IGNORED, ignored, warning=True),) if group.ignored else ()
    # A leaf that needs no pods counts for its parent, so it has to exist without any.
    optional = tuple(_wanted(source, group, each) for each in group.optional)
    return Blueprint(_wanted(source, group, name), notes, beside=optional)


def passing_over(found: Blueprint, named: Ref) -> Blueprint:
    """With a warning that the gang takes the place of the pod's PodGroup. If it is no gang, the pod waits anyway."""
    if named.kind == theirs.KUEUE_GROUP or all(group.minimum is None for group in found.leaf.lineage):
        return found
    message = (
        f"Its own gang goes before the PodGroup of {theirs.SCHEDULERS[named.kind]} that its pods name, so that "
        "group's minimums and topology have no effect."
    )
    return found._replace(notes=(*found.notes, Note("PodGroupPassedOver", message, warning=True)))


def unmet_request(pod: Pod, joins: Ref | Blueprint | None) -> Unresolved | None:
    """Without its own scheduler such a pod would run with no GPU set aside for it, or far from its peers."""
    if key := next(filter(pod.annotations.get, theirs.GPU_FRACTIONS), None):
        advice = "Ask for a whole GPU, or for a share of one through a ResourceClaim."
        return Unresolved(f"The pod has {key}, which asks KAI for part of a GPU. {advice}", Reason.UNSUPPORTED)
    # A group that the pod names, ours or KAI's, has the say on its topology.
    if isinstance(joins, Ref) or (joins and joins.leaf.source.ref.kind == theirs.KAI_GROUP):
        return None
    if pod.annotations.get(theirs.KAI_SEGMENT_TOPOLOGY):
        advice = "which py-scheduler doesn't read. A Workload can give each segment a group with a topology."
        return Unresolved(f"The pod has {theirs.KAI_SEGMENT_TOPOLOGY}, {advice}", Reason.UNSUPPORTED)
    level = pod.annotations.get(theirs.KAI_TOPOLOGY)
    if level and not (joins and any(group.requires_topology for group in joins.leaf.lineage)):
        advice = "which has no effect on a pod. Move it to the pod's owner, or give the pod a group with a topology."
        return Unresolved(f"The pod has {theirs.KAI_TOPOLOGY}, {advice}", Reason.UNSUPPORTED)
    return None


def _wanted(source: Source, group: ForeignGroup, name: str) -> Wanted:
    wanted, mode = None, mode_of(group.parts[TOP].wishes.over(_ONE_BY_ONE))
    for part in group.path(name):
        kind, marks = COMPOSITE if part.children else LEAF, {}
        if group.min_resources:
            marks[keys.MIN_RESOURCES] = spell_resources(group.min_resources)
        if not (part.minimum or part.children):
            marks[keys.OPTIONAL] = "true"
        minimum = part.minimum or (None if part.children else 1)
        parts = (theirs.SCHEDULERS[source.ref.kind],) if part.name == TOP else (part.name,)
        wanted = wished(source, wanted, kind, parts, part.wishes.over(mode), minimum, 0, marks=marks)
    assert wanted is not None
    return wanted


def _of_kueue(pod: Pod, ref: Ref, lookup: Lookup) -> Blueprint | Unresolved:
    """Pods that disagree on the count or the topology are in different groups, so none of them starts short."""
    source, count = Source(ref, "", ""), number(pod.value(theirs.KUEUE_COUNT))
    if not count:
        return source.invalid(f"the pod needs {theirs.KUEUE_COUNT} with a number from 1")
    wishes = _ONE_BY_ONE
    if not pod.value(theirs.KUEUE_MANAGED):  # where Kueue runs, it chooses the nodes for a topology itself
        levels = {keys.TOPOLOGY: theirs.KUEUE_TOPOLOGY, keys.PREFERRED_TOPOLOGY: theirs.KUEUE_PREFERRED}
        wishes = wishes_of({ours: pod.value(key) or "" for ours, key in levels.items()}).over(wishes)
        if wishes.problem:
            return source.invalid("its topology must be a node label")
    parts = ("kueue", str(count), *filter(None, (wishes.topology, *wishes.preferred)))
    owner = lookup(pod.owner.ref(pod.namespace)) if pod.owner and pod.owner.kind == "StatefulSet" else None
    if isinstance(owner, Controller) and owner.ordered:
        return Blueprint(wished(source, None, LEAF, parts, wishes, None, count), (_ORDERED,))
    return Blueprint(wished(source, None, LEAF, parts, wishes, count, count))
