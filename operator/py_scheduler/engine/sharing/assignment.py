"""Which queue a pod is in: the one that its root group, its owner or the pod itself names, or else its namespace's."""

from collections.abc import Sequence

from py_scheduler.engine.sharing.hierarchy import Choice, Hierarchy
from py_scheduler.engine.vacancies.owners import owner_ref
from py_scheduler.engine.world import World
from py_scheduler.model import keys
from py_scheduler.model.meta import Object, Ref
from py_scheduler.model.pods import Pod


def named_queue(found: Object | None) -> str | None:
    return getattr(found, "queue", None)


def owners_of(pod: Pod) -> tuple[Ref, ...]:
    """Those that can name its queue, the highest first."""
    if pod.owner is None:
        return ()
    direct, highest = pod.owner.ref(pod.namespace), owner_ref(pod)
    return (highest, direct) if highest and highest != direct else (direct,)


def choice_for(pod: Pod, leaf: Ref | None, owners: Sequence[Ref], hierarchy: Hierarchy, world: World) -> Choice:
    name, created = None, pod.created
    for group in world.forest.lineage(leaf) if leaf else ():
        name, created = group.queue or name, min(created, group.created or created)
    for owner in owners:
        name = name or named_queue(world.cluster.objects.find(owner))
    return hierarchy.choose(pod.namespace, name or pod.value(keys.QUEUE), created)
