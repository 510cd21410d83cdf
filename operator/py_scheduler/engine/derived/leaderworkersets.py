"""The gang of a LeaderWorkerSet's pod: one for each group and revision.

It is one leaf, unless the leader and the workers start apart, ask for different things, or not all workers are needed.
Then each has its own, so that the minimum always includes the leader.
"""

from py_scheduler.engine.derived.wanted import (
    MOST_DERIVED,
    Blueprint,
    Lookup,
    Source,
    Unresolved,
    first_part,
    mode_of,
    one_group,
    shortage,
    staged,
    taking_part,
    wished,
)
from py_scheduler.model import leaderworkersets
from py_scheduler.model.groups import COMPOSITE, LEAF, Group
from py_scheduler.model.leaderworkersets import LeaderWorkerSet
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import LEADERWORKERSET, Pod
from py_scheduler.model.text import number
from py_scheduler.model.wishes import NO_WISHES


def from_leaderworkerset(pod: Pod, lookup: Lookup, scheduler_names: frozenset[str]) -> Blueprint | Unresolved | None:
    ref = Ref(leaderworkersets.KIND, pod.namespace, pod.labels[LEADERWORKERSET + "name"])
    owner = lookup(ref)
    if not isinstance(owner, LeaderWorkerSet):
        return Unresolved(f"Waiting to see LeaderWorkerSet {ref.name}, which owns the pod.")
    source = Source(ref, owner.uid, f"{leaderworkersets.GROUP}/{leaderworkersets.VERSION}")
    leads = pod.labels.get(LEADERWORKERSET + "worker-index") == "0"
    outer, inner = owner.wishes, (owner.leader if leads else owner.worker).wishes
    if outer.gang is False or inner.gang is False:
        return None
    if owner.deleting:
        return source.leaving()
    if problem := outer.problem or owner.leader.wishes.problem or owner.worker.wishes.problem:
        return source.invalid(problem)
    index = pod.labels.get(LEADERWORKERSET + "group-index")
    if not index:
        return Unresolved(f"The pod of {source} has no {LEADERWORKERSET}group-index label.")

    # A pod of an earlier revision carries that revision's size.
    size = number(pod.value(LEADERWORKERSET + "size")) or owner.size
    minimum = owner.worker.wishes.minimum or outer.minimum or size
    notes = shortage(owner.worker.wishes.over(outer), size)
    parts = tuple(filter(None, (index, pod.labels.get(LEADERWORKERSET + "template-revision-hash"))))
    together = not owner.leader_first and all(taking_part([owner.leader, owner.worker], scheduler_names))
    alike = together and owner.leader.wishes == owner.worker.wishes
    if size == 1 or (alike and minimum >= size):
        leaf = one_group(source, LEAF, parts, outer, inner, minimum, size)
        each = len(leaf.lineage)
    else:
        # Counting the spare workers as one more child keeps the default disruption mode `single` where there are any.
        roles = 2 + (minimum < size)
        root = one_group(source, COMPOSITE, parts, outer, inner if alike else NO_WISHES, 2 if together else None, roles)
        role, need, count = ("leader", 1, 1) if leads else ("workers", minimum - 1, size - 1)
        wishes = mode_of(inner.over(outer)) if alike else inner.over(mode_of(outer))
        leaf, each = wished(source, root, LEAF, (role,), wishes, need, count), len(root.lineage) + 2
        if owner.leader_first:
            cause = f"With {owner.leader_first} the workers are created only once their leader is bound"
            notes += (staged(f"{cause}, so the leader is placed only where they fit too, and room is held for them."),)
    groups = owner.replicas * each
    if groups > MOST_DERIVED:
        return source.too_large(groups)
    return Blueprint(leaf, notes, needless=together and minimum == 1 and not leads)


def group_index(top: Group) -> str:
    """Of the highest group that was derived for one group of a LeaderWorkerSet."""
    return first_part(top.owner.name if top.owner else "", top.ref.name)
