"""The groups of a JobSet's pod: a root for each restart attempt, a composite for each replicated job, a leaf a Job.

Pods that can exist at the same time make a stage. With several stages the root is basic, and each stage is a gang.
"""

from collections import defaultdict

from py_scheduler.engine.derived.owners import from_owner
from py_scheduler.engine.derived.wanted import (
    MOST_DERIVED,
    Blueprint,
    Lookup,
    Note,
    Source,
    Unresolved,
    mode_of,
    shortage,
    staged,
    taking_part,
    wished,
)
from py_scheduler.model import jobsets, keys
from py_scheduler.model.groups import COMPOSITE, LEAF
from py_scheduler.model.jobs import Job
from py_scheduler.model.jobsets import JobSet, ReplicatedJob
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import JOBSET, Pod
from py_scheduler.model.text import number

# What must happen before its pods are created, and whether they are those that follow each Job's first pod.
Stage = tuple[tuple[str, ...], bool]


def from_jobset(pod: Pod, lookup: Lookup, scheduler_names: frozenset[str]) -> Blueprint | Unresolved | None:
    ref = Ref(jobsets.KIND, pod.namespace, pod.labels[JOBSET + "jobset-name"])
    jobset = lookup(ref)
    if not isinstance(jobset, JobSet) or pod.labels.get(JOBSET + "jobset-uid", jobset.uid) != jobset.uid:
        return Unresolved(f"Waiting to see JobSet {ref.name}, which owns the pod.")
    source = Source(ref, jobset.uid, f"{jobsets.GROUP}/{jobsets.VERSION}")
    job = jobset.jobs.get(pod.labels.get(JOBSET + "replicatedjob-name", ""))
    if jobset.wishes.gang is False:
        return from_owner(pod, lookup) if job and _wishes_gang(job) else None
    if job and (job.wishes.gang is False or job.template.wishes.gang is False):
        return None
    if refusal := _refusal(source, jobset):
        return refusal
    index = number(pod.labels.get(JOBSET + "job-index"))
    if job is None or index is None or index >= job.replicas:
        return Unresolved(f"{source} has no Job that the pod's replicatedjob-name and job-index labels name.")
    attempt = number(pod.labels.get(JOBSET + "restart-attempt")) or 0
    if attempt < jobset.restarts and pod.node is None:
        return Unresolved(f"{source} has restarted since the pod was created, and will replace it.")

    follows = _in_two_waves(job) and bool(pod.rank)
    stages = _stages(jobset, scheduler_names)
    peers = stages.get((job.after, follows), [])
    inherited = mode_of(jobset.wishes)
    wave = ("followers",) if follows else ("leaders",) if _in_two_waves(job) else ()
    restart = (f"r{attempt}",) if attempt else ()
    if job.name not in peers:
        # No gang waits for it, so it must not be counted in one.
        parent = wished(source, None, COMPOSITE, (*restart, "others"), jobset.wishes, None, 1)
    elif len(stages) == 1:
        parent = wished(source, None, COMPOSITE, restart, jobset.wishes, len(peers), len(peers))
    else:
        parent = wished(source, None, COMPOSITE, restart, jobset.wishes, None, len(stages))
        if len(peers) > 1:
            parts = ("stage", str(list(stages).index((job.after, follows))))
            parent = wished(source, parent, COMPOSITE, parts, inherited, len(peers), len(peers))
    parent = wished(source, parent, COMPOSITE, (job.name, *wave), inherited, job.replicas, job.replicas)

    wishes = job.template.wishes.over(job.wishes).over(inherited)
    size = _size(pod, job, lookup)
    minimum = wishes.minimum or size
    notes = _staging(jobset, stages) + shortage(wishes, size)
    if follows:
        minimum, size = minimum - 1, size - 1
    elif job.leader_first:
        minimum, size = 1, 1 if _in_two_waves(job) else size
    return Blueprint(wished(source, parent, LEAF, (str(index),), wishes, minimum, size), notes)


def _wishes_gang(job: ReplicatedJob) -> bool:
    return bool(job.template.wishes.over(job.wishes).gang)


def _refusal(source: Source, jobset: JobSet) -> Unresolved | None:
    if jobset.deleting:
        return source.leaving()
    jobs = jobset.jobs.values()
    for wishes in (jobset.wishes, *(each for job in jobs for each in (job.wishes, job.template.wishes))):
        if wishes.problem:
            return source.invalid(wishes.problem)
    if jobset.wishes.minimum:
        return source.invalid(f"a number in {keys.GANG} belongs on the template of a replicated job")
    groups = 1 + sum((1 + max(0, job.replicas)) * (1 + _in_two_waves(job)) for job in jobs)
    return source.too_large(groups) if groups > MOST_DERIVED else None


def _in_two_waves(job: ReplicatedJob) -> bool:
    """A Job with a required topology stays one leaf, which keeps its pods in the domain of the first."""
    return job.leader_first and job.size > 1 and not (job.wishes.topology or job.template.wishes.topology)


def _stages(jobset: JobSet, scheduler_names: frozenset[str]) -> dict[Stage, list[str]]:
    jobs = list(jobset.jobs.values())
    stages: defaultdict[Stage, list[str]] = defaultdict(list)
    for job, comes in zip(jobs, taking_part([job.template for job in jobs], scheduler_names), strict=True):
        if comes and job.replicas > 0 and job.size > 0 and job.wishes.gang is not False:
            stages[job.after, False].append(job.name)
            if _in_two_waves(job):
                stages[job.after, True].append(job.name)
    return stages


def _size(pod: Pod, job: ReplicatedJob, lookup: Lookup) -> int:
    if pod.owner and pod.owner.kind == "Job":
        own = lookup(Ref("Job", pod.namespace, pod.owner.name))
        if isinstance(own, Job) and own.uid == pod.owner.uid:
            return own.size
    return job.size


def _staging(jobset: JobSet, stages: dict[Stage, list[str]]) -> tuple[Note, ...]:
    causes = []
    if len({after for after, _ in stages}) > 1:
        gangs = "; ".join(" with ".join(names) for (_, follows), names in stages.items() if not follows)
        causes.append(f"Some Jobs are created only once others run, so these are separate gangs: {gangs}.")
    if any(job.leader_first for job in jobset.jobs.values()):
        causes.append(
            "With exclusive-topology a Job's other pods are created only once its first is bound, so the first pods "
            "are placed as a gang and the others after them."
        )
    held = "Each is placed only where those that will run beside it fit too, and room is held for them."
    return (staged(" ".join([*causes, held])),) if causes else ()
