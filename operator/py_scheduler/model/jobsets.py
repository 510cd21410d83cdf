"""JobSets."""

import msgspec

from py_scheduler.model.jobs import JobSize
from py_scheduler.model.meta import Meta, Ref
from py_scheduler.model.selectors import Record
from py_scheduler.model.wishes import Marks, PodTemplate, Wishes, pod_template, wishes_of

KIND = "JobSet"
GROUP = "jobset.x-k8s.io"
VERSION = "v1alpha2"
EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"
NODE_SELECTOR = "alpha.jobset.sigs.k8s.io/node-selector"


class ReplicatedJob(Record, frozen=True, kw_only=True):
    name: str
    replicas: int
    size: int  # the pods that each Job runs at once
    wishes: Wishes
    template: PodTemplate
    after: tuple[str, ...]  # what must happen before its Jobs are created; equal for those created together
    leader_first: bool  # a Job's other pods are refused until its first is bound


class JobSet(Record, frozen=True, kw_only=True):
    uid: str
    ref: Ref
    wishes: Wishes
    jobs: dict[str, ReplicatedJob]
    restarts: int
    deleting: bool


class _JobTemplate(Record, frozen=True):
    metadata: Marks = Marks()
    spec: JobSize = JobSize()


class _Dependency(Record, frozen=True):
    name: str = ""
    status: str = ""


class _ReplicatedJob(Record, frozen=True):
    name: str
    replicas: int = 1
    template: _JobTemplate = _JobTemplate()
    depends_on: tuple[_Dependency, ...] = ()


class _Startup(Record, frozen=True):
    startup_policy_order: str = ""


class _Spec(Record, frozen=True):
    replicated_jobs: tuple[_ReplicatedJob, ...] = ()
    startup_policy: _Startup = _Startup()


class _Status(Record, frozen=True):
    restarts: int = 0


class JobSetJSON(Record, frozen=True):
    metadata: Meta
    spec: _Spec = _Spec()
    status: _Status = _Status()


def decode_jobset(raw: bytes) -> JobSet:
    found = msgspec.json.decode(raw, type=JobSetJSON)
    meta = found.metadata
    in_order = found.spec.startup_policy.startup_policy_order == "InOrder"
    jobs: dict[str, ReplicatedJob] = {}
    for job in found.spec.replicated_jobs:
        after = sorted(f"{other.name} is {other.status}" for other in job.depends_on)
        if in_order and jobs:
            after.append(f"{next(reversed(jobs))} is Ready")
        own = job.template.metadata.annotations or {}
        placement = own if EXCLUSIVE in own else meta.annotations
        jobs[job.name] = ReplicatedJob(
            name=job.name,
            replicas=job.replicas,
            size=job.template.spec.size,
            wishes=wishes_of(job.template.metadata.all),
            template=pod_template(job.template.spec.template),
            after=tuple(after),
            leader_first=EXCLUSIVE in placement and NODE_SELECTOR not in placement,
        )
    return JobSet(
        uid=meta.uid,
        ref=meta.ref(KIND),
        wishes=wishes_of(meta.annotations | meta.labels),
        jobs=jobs,
        restarts=found.status.restarts,
        deleting=meta.deletion_timestamp is not None,
    )
