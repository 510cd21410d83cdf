"""The members that come only once others of their workload run, as far as its spec tells.

A sample of each sort of pod is put through the derivation of groups, so a stage's groups are known before they exist.
"""

import dataclasses
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from msgspec.structs import replace

from py_scheduler.engine import work
from py_scheduler.engine.derived.jobsets import from_jobset
from py_scheduler.engine.derived.leaderworkersets import from_leaderworkerset
from py_scheduler.engine.derived.wanted import Blueprint, Lookup, Wanted
from py_scheduler.engine.devices.shaping import foreseen
from py_scheduler.engine.groups.subtree import Subtree
from py_scheduler.engine.vacancies.owners import Workload
from py_scheduler.engine.vacancies.vacancy import MOST_VACANCIES, Level, Position, made_up
from py_scheduler.model.jobsets import JobSet, ReplicatedJob
from py_scheduler.model.leaderworkersets import LeaderWorkerSet
from py_scheduler.model.meta import Ref
from py_scheduler.model.owners import Controller
from py_scheduler.model.pods import JOBSET, LEADERWORKERSET, RANK_KEYS, Pod
from py_scheduler.model.selectors import EVERYTHING, Requirement, Selector
from py_scheduler.model.shapes import Shape, Toleration
from py_scheduler.model.storage import CLAIM, Claim
from py_scheduler.model.templates import FullTemplateJSON
from py_scheduler.model.terms import PodMatch, Term

MOST_JOBS = 1000  # of a JobSet; the stages of a larger one are placed one by one
MOST_PIECES = 1000  # into which `minResources` is split
SAMPLE_TICKS = 100
JOB_KEY = JOBSET + "job-key"


@dataclasses.dataclass(frozen=True, eq=False)
class Part:
    """One leaf of a staged workload, which is whole with `need` pods like the model."""

    position: Position
    need: int
    model: Pod

    @cached_property
    def pods(self) -> list[Pod]:
        model, leaf = self.model, self.position.leaf.ref
        work.count(2 * (count := min(self.need, MOST_VACANCIES)))
        return [made_up(model, f"{leaf}/{i}", f"{leaf.name}-vacancy-{i}", model.shape) for i in range(count)]


def is_staged(owner: object) -> bool:
    if isinstance(owner, JobSet):
        return any(job.after or job.leader_first for job in owner.jobs.values())
    if isinstance(owner, LeaderWorkerSet):
        return bool(owner.leader_first) and owner.size > 1
    return isinstance(owner, Controller) and owner.ordered and bool(owner.template.wishes.over(owner.wishes).gang)


def parts(owner: Workload, member: Pod, top: Subtree, lookup: Lookup, names: frozenset[str]) -> dict[Ref, Part]:
    """All that runs side by side in the tree of `member`, by leaf. A leaf comes after the one that it is `beside`."""
    found: Iterable[Part] = ()
    if isinstance(owner, JobSet):
        found = _of_jobset(owner, member, lookup, names)
    elif isinstance(owner, LeaderWorkerSet):
        found = _of_leaderworkerset(owner, member, lookup, names)
    elif isinstance(owner, Controller):
        *_, leaf = top.walk()
        need = min(owner.size, owner.template.wishes.over(owner.wishes).minimum or owner.size)
        # Each pod has claims of its own, which don't exist yet.
        model = replace(member, shape=dataclasses.replace(member.shape, volumes=()))
        found = [Part(Position.of(leaf), need, model)]
    return {
        part.position.leaf.ref: part
        for part in found
        if (*part.position.above, part.position.leaf)[0].ref == top.group.ref
    }


def _of_leaderworkerset(owner: LeaderWorkerSet, member: Pod, lookup: Lookup, names: frozenset[str]) -> Iterator[Part]:
    marks = {key: value for key, value in member.labels.items() if key.startswith(LEADERWORKERSET)}
    leader: Ref | None = None
    for rank, template in enumerate((owner.leaders, owner.workers)):
        if template.spec.scheduler_name not in (*names, "") or (owner.worker if rank else owner.leader).names_group:
            continue
        sample = _sample(member, template, marks | {LEADERWORKERSET + "worker-index": str(rank)}, lookup)
        if isinstance(found := from_leaderworkerset(sample, lookup, names), Blueprint):
            position = _position(found.leaf)
            if rank and leader and owner.exclusive:
                position = position._replace(beside=leader, exclusive=owner.exclusive)
            leader = found.leaf.ref
            yield Part(position, min(found.leaf.minimum or 1, owner.size - 1), sample)


def _of_jobset(owner: JobSet, member: Pod, lookup: Lookup, names: frozenset[str]) -> Iterator[Part]:
    if sum(max(0, job.replicas) for job in owner.jobs.values()) > MOST_JOBS:
        return
    kept = (JOBSET + key for key in ("jobset-name", "jobset-uid", "restart-attempt"))
    marks = {key: member.labels[key] for key in kept if key in member.labels}
    for job in _running_together(owner, member):
        model = _sample(member, job.pods, marks | {JOBSET + "replicatedjob-name": job.name}, lookup)
        for index in range(job.replicas if job.size > 0 else 0):
            labels = model.labels | {JOBSET + "job-index": str(index)}
            samples = [replace(model, labels=labels | {RANK_KEYS[0]: rank}) for rank in "01"[: job.size]]
            work.count(SAMPLE_TICKS * len(samples))
            found = [from_jobset(sample, lookup, names) for sample in samples]
            if leaves := [each.leaf for each in found if isinstance(each, Blueprint)]:
                yield from _of_job(job, leaves[0], leaves[-1], replace(model, labels=labels))


def _running_together(owner: JobSet, member: Pod) -> Iterator[ReplicatedJob]:
    """The replicated jobs that are not done, and need no other to be done first. A member's own has begun."""
    done = {job.sample.labels[JOBSET + "replicatedjob-name"] for job in owner.finished if job.sample}
    awaited = [member.labels.get(JOBSET + "replicatedjob-name", "")]
    passed: set[str] = set()
    while awaited:
        if (name := awaited.pop()) in owner.jobs and name not in passed:
            passed.add(name)
            done.update(other for other, to_end in owner.jobs[name].awaits.items() if to_end)
            awaited += owner.jobs[name].awaits
    coming: set[str] = set()
    for job in owner.jobs.values():  # each may await only those before it
        met = (other in done or (other in coming and not to_end) for other, to_end in job.awaits.items())
        if job.name not in done and all(met):
            coming.add(job.name)
            yield job


def _of_job(job: ReplicatedJob, first: Wanted, rest: Wanted, model: Pod) -> Iterator[Part]:
    """Takes the leaves of a Job's first pod and of its others."""
    position = _position(first)
    need = min(job.size, job.template.wishes.over(job.wishes).minimum or job.size)
    if not job.leader_first or job.exclusive is None:
        yield Part(position, need, model)
    elif first.ref == rest.ref and job.size > 1:
        yield Part(position._replace(exclusive=job.exclusive), need, model)
    else:
        yield Part(position, 1, _exclusive(model, first.ref.name, job.exclusive))
        if need > 1:
            yield Part(Position(position.above, _level(rest), first.ref, job.exclusive), need - 1, model)


def _exclusive(model: Pod, key: str, topology: str) -> Pod:
    """With the rule by which JobSet keeps the first pods of two Jobs out of each other's domain."""
    others = Selector((Requirement(JOB_KEY, "Exists"), Requirement(JOB_KEY, "NotIn", (key,))))
    terms = (*model.shape.anti_affinity, Term(PodMatch(others, (), EVERYTHING), topology))
    shape = dataclasses.replace(model.shape, anti_affinity=terms)
    return replace(model, labels=model.labels | {JOB_KEY: key}, shape=shape)


def _sample(member: Pod, template: FullTemplateJSON, marks: dict[str, str], lookup: Lookup) -> Pod:
    """Of its volumes it keeps the claims that are bound: a plan must grant nothing to a pod that doesn't exist."""
    labels = (template.metadata.labels or {}) | marks
    shape = template.spec.shape(member.namespace, labels)
    volumes = tuple(
        volume
        for volume in shape.volumes
        if volume.persistent_volume_claim
        and isinstance(claim := lookup(Ref(CLAIM, member.namespace, volume.claim_name(""))), Claim)
        and claim.bound
    )
    shape = dataclasses.replace(shape, volumes=volumes, tolerations=_tolerations(shape, member))
    shape = foreseen(shape, template.spec.resource_claims, member.namespace, lookup)
    return replace(member, labels=labels, shape=shape, node=None, owner=None)


def _tolerations(shape: Shape, member: Pod) -> tuple[Toleration, ...]:
    """Admission may add some that no template shows: one for each extended resource, and those that a member has."""
    extended = (Toleration(name, "Exists", effect="NoSchedule") for name in shape.requests if "/" in name)
    return tuple(dict.fromkeys((*shape.tolerations, *member.shape.tolerations, *extended)))


def _position(leaf: Wanted) -> Position:
    *above, own = map(_level, leaf.lineage)
    return Position(tuple(above), own)


def _level(group: Wanted) -> Level:
    constraints = group.fields.get("schedulingConstraints", {})
    required, preferred = (
        tuple(each["key"] for each in constraints.get(sort, ())) for sort in ("topology", "preferredTopology")
    )
    return Level(group.ref, required[0] if required else None, preferred)


def pieces(leaf: Subtree, member: Pod) -> Part | None:
    """What a group's `minResources` asks beyond one member, in pieces that are no larger than that member.

    Nothing tells how the pods to come will divide it, and small pieces fit wherever larger ones do.
    """
    own = member.shape.requests
    rest = Counter(leaf.group.min_resources) - Counter(own)
    if not rest:
        return None
    sizes = {name: own.get(name) or (1 if "/" in name else amount) for name, amount in rest.items()}
    count = min(MOST_PIECES, max(math.ceil(amount / sizes[name]) for name, amount in rest.items()))
    count = min(count, *rest.values())  # a device can't be divided
    requests = {name: amount // count for name, amount in rest.items()}
    shape = Shape(requests=requests, scoring_requests=requests)
    shape = dataclasses.replace(shape, tolerations=_tolerations(shape, member))
    return Part(Position.of(leaf), count, replace(member, labels={}, annotations={}, shape=shape))


def pieces_beyond(part: Part, wanted: Mapping[str, int], pods: Iterable[Pod]) -> int:
    """How many of the pieces these pods leave open."""
    rest = Counter(wanted)
    for pod in pods:
        work.count(2)
        rest.subtract(pod.shape.requests)
    return max(0, min(part.need, max(rest[name] // size for name, size in part.model.shape.requests.items())))
