"""Whether work survives an eviction: something must recreate its pods, and their Job must not fail."""

from collections import Counter, defaultdict

from py_scheduler.engine.groups.tree import Subtree
from py_scheduler.engine.world import World
from py_scheduler.model.jobs import Job
from py_scheduler.model.meta import Owner, Ref
from py_scheduler.model.owners import Controller
from py_scheduler.model.pods import Pod, State


def obstacle(pods: list[Pod], subtree: Subtree, world: World) -> str | None:
    """Why these members of the subtree may not be evicted without loss. None if they may."""
    # A Job's status lags, so pods that it may not have counted yet are counted again.
    lost = (State.TERMINATING, State.FAILED)
    losses = Counter(p.owner for b in subtree.walk() for state in lost for p in b.members.by_state[state].values())
    owners: defaultdict[Owner | None, list[Pod]] = defaultdict(list)
    for pod in sorted(pods, key=lambda pod: pod.name):
        owners[pod.owner].append(pod)
    for owner, owned in owners.items():
        found = owner and world.cluster.objects.find(Ref(owner.kind, owned[0].namespace, owner.name))
        if owner is None or found is None or found.uid != owner.uid:
            return f"no controller that we know would recreate {owned[0].name}"
        if isinstance(found, Job):
            if found.spare_failures is not None and found.spare_failures < len(owned) + losses[owner]:
                return (
                    f"it could fail Job {owner.name}; a podFailurePolicy that ignores DisruptionTarget would allow it"
                )
        elif not isinstance(found, Controller) or found.deleting:
            return f"{owner.kind} {owner.name} may not recreate {owned[0].name}"
    return None
