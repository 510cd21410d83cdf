"""Which queue a pod is in: the one that its root group, its owner or the pod itself names, or else its namespace's.

The name of a queue of Volcano or KAI counts only where a FairQueue of that name takes the pod.
"""

from collections.abc import Sequence

from py_scheduler.engine.derived.foreign import named_group
from py_scheduler.engine.sharing.hierarchy import Choice, Hierarchy
from py_scheduler.engine.vacancies.owners import owner_ref
from py_scheduler.engine.world import World
from py_scheduler.model import keys
from py_scheduler.model.foreign.groups import ForeignGroup
from py_scheduler.model.foreign.keys import QUEUE_NAMES
from py_scheduler.model.meta import Object, Ref
from py_scheduler.model.pods import Pod


def named_queue(found: Object | None) -> str | None:
    return getattr(found, "queue", None)


def their_queue(found: Object | None) -> str | None:
    return found.their_queue if isinstance(found, ForeignGroup) else None


def owners_of(pod: Pod) -> tuple[Ref, ...]:
    """Those that can name its queue, the highest first."""
    group = (ref,) if (ref := named_group(pod)) else ()
    if pod.owner is None:
        return group
    direct, highest = pod.owner.ref(pod.namespace), owner_ref(pod)
    return (*group, highest, direct) if highest and highest != direct else (*group, direct)


def choice_for(pod: Pod, leaf: Ref | None, owners: Sequence[Ref], hierarchy: Hierarchy, world: World) -> Choice:
    name, created = None, pod.created
    for group in world.forest.lineage(leaf) if leaf else ():
        name, created = group.queue or name, min(created, group.created or created)
    former = None
    for found in map(world.cluster.objects.find, owners):
        name, former = name or named_queue(found), former or their_queue(found)
    name = name or pod.value(keys.QUEUE)
    if name is None and (former := former or next(filter(None, map(pod.value, QUEUE_NAMES)), None)):
        choice = hierarchy.choose(pod.namespace, former, created)
        if choice.problem is None:
            return choice
    return hierarchy.choose(pod.namespace, name, created)
