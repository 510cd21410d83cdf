"""The gang of a LeaderWorkerSet's pod: one for each group and revision.

It is one leaf, unless the leader and the workers start apart or ask for different things. Then each has its own.
"""

from py_scheduler.engine.derived.wanted import (
    MOST_DERIVED,
    Blueprint,
    Lookup,
    Source,
    Unresolved,
    lone_leaf,
    mode_of,
    number,
    shortage,
    staged,
    taking_part,
    wished,
)
from py_scheduler.model import leaderworkersets
from py_scheduler.model.groups import COMPOSITE, LEAF
from py_scheduler.model.leaderworkersets import LeaderWorkerSet
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import LEADERWORKERSET, Pod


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
    if size == 1 or (together and owner.leader.wishes == owner.worker.wishes):
        leaf = lone_leaf(source, parts, outer, inner, minimum, size)
        each = len(leaf.lineage)
    else:
        root = wished(source, None, COMPOSITE, parts, outer, min(2, minimum) if together else None, 2)
        role, need, count = ("leader", 1, 1) if leads else ("workers", minimum - 1, size - 1)
        leaf, each = wished(source, root, LEAF, (role,), inner.over(mode_of(outer)), need, count), 3
        if owner.leader_first:
            cause = f"With {owner.leader_first} the workers are created only once their leader is bound"
            notes += (staged(f"{cause}, so the leader is placed alone and then the workers as a gang."),)
    groups = owner.replicas * each
    return source.too_large(groups) if groups > MOST_DERIVED else Blueprint(leaf, notes)
