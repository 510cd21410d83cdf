"""Where a user would lower a group's minimum."""

from collections.abc import Iterator

from py_scheduler.engine.derived.wanted import Lookup
from py_scheduler.engine.world import World
from py_scheduler.model import keys
from py_scheduler.model.groups import COSCHEDULING_LEAF, LEAF, Group
from py_scheduler.model.jobs import Job
from py_scheduler.model.jobsets import JobSet
from py_scheduler.model.leaderworkersets import LeaderWorkerSet
from py_scheduler.model.meta import Owner
from py_scheduler.model.owners import Controller
from py_scheduler.model.pods import JOBSET, Pod


def minimum_advice(group: Group, minimum: int, world: World) -> Iterator[str]:
    """A derived group would be set back at once, so the advice names what it is derived from."""
    field, owner = "minCount" if group.leaf else "minGroupCount", group.owner if group.derived else None
    if owner and owner.kind == LEAF:
        if group.parent is None and group.leaf:
            yield f"fits with minMember {minimum} on PodGroup {owner.name}"
    elif owner is None and group.derived:  # Kueue's count is how many pods there are
        return
    elif owner is None:
        field = "minMember" if group.ref.kind == COSCHEDULING_LEAF else field
        yield f"fits with {field} {minimum} on {group.ref.name}"
    elif owner.kind == "Workload":
        blueprints = world.forest.derived.blueprints.values()
        wanted = (each for blueprint in blueprints for each in blueprint.leaf.lineage if each.ref == group.ref)
        if template := next((each.template for each in wanted), None):
            yield f"fits with {field} {minimum} on the template {template.name} of Workload {owner.name}"
    elif group.leaf and (pod := next(iter(world.forest.members[group.ref].pending.values()), None)):
        yield from _gang_annotation(owner, pod, group, minimum, world.cluster.objects.find)


def _gang_annotation(owner: Owner, pod: Pod, leaf: Group, minimum: int, lookup: Lookup) -> Iterator[str]:
    found, where = lookup(owner.ref(pod.namespace)), f"{owner.kind} {owner.name}"
    if isinstance(found, JobSet):
        job = found.jobs[pod.labels[JOBSET + "replicatedjob-name"]]
        if job.replicas > 1 or job.leader_first:  # the number would hold for other leaves too, which no plan has tried
            return
        where = f"the {'pod' if job.template.wishes.gang else 'Job'} template of {job.name} in {where}"
    elif isinstance(found, LeaderWorkerSet):
        if pod.rank == 0 or found.worker.wishes.minimum or leaf.parent is None:  # it would take new groups, or new pods
            return
        minimum += 1
    elif isinstance(found, Job | Controller) and found.template.wishes.gang:
        where = f"the pod template of {where}"
    yield f"fits with {keys.GANG}={minimum} on {where}"
