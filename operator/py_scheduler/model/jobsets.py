"""JobSets."""

from collections.abc import Iterator

import msgspec

from py_scheduler.model import keys
from py_scheduler.model.jobs import Job, JobSize, failure, governed, paused, sample_pod
from py_scheduler.model.meta import Condition, Meta, Ref
from py_scheduler.model.pods import JOBSET
from py_scheduler.model.selectors import Record
from py_scheduler.model.slips import Slip, owner_slips
from py_scheduler.model.templates import FullTemplateJSON
from py_scheduler.model.wishes import Marks, PodTemplate, Wishes, pod_template, recover_after, with_their_topology

KIND = "JobSet"
GROUP = "jobset.x-k8s.io"
VERSION = "v1alpha2"
EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"
NODE_SELECTOR = "alpha.jobset.sigs.k8s.io/node-selector"
MOST_JOBS = 10_000  # a JobSet with more gets no groups, so its finished Jobs are not listed


class ReplicatedJob(Record, frozen=True, kw_only=True):
    name: str
    replicas: int
    size: int  # the pods that each Job runs at once
    wishes: Wishes
    template: PodTemplate
    after: tuple[str, ...]  # what must happen before its Jobs are created; equal for those created together
    leader_first: bool  # a Job's other pods are refused until its first is bound
    exclusive: str | None  # the node label of which each Job then has a value to itself
    awaits: dict[str, bool]  # the replicated jobs in `after`, and whether each must have completed, not just be ready
    pods: FullTemplateJSON


class JobSet(Record, frozen=True, kw_only=True):
    uid: str
    ref: Ref
    wishes: Wishes
    jobs: dict[str, ReplicatedJob]
    restarts: int
    deleting: bool
    slips: tuple[Slip, ...] = ()
    finished: tuple[Job, ...] = ()  # the Jobs of each replicated job that the status shows to have succeeded whole
    paused: bool = False  # see `jobs.paused`
    marked: bool = False  # as suspended by us
    governed: bool = False  # see `jobs.governed`
    ended: bool = False
    failure: str | None = None  # see `jobs.failure`
    recover_after: str | None = None
    queue: str | None = None

    @property
    def without_progress(self) -> "JobSet":
        return msgspec.structs.replace(self, finished=(), paused=False, marked=False, ended=False, failure=None)


class _JobSpec(JobSize, frozen=True):
    template: FullTemplateJSON = FullTemplateJSON()


class _JobTemplate(Record, frozen=True):
    metadata: Marks = Marks()
    spec: _JobSpec = _JobSpec()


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
    suspend: bool | None = None
    managed_by: str | None = None


class _ReplicatedStatus(Record, frozen=True):
    name: str = ""
    succeeded: int = 0


class _Status(Record, frozen=True):
    restarts: int = 0
    terminal_state: str = ""
    conditions: tuple[Condition, ...] = ()
    replicated_jobs_status: tuple[_ReplicatedStatus, ...] = ()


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
        awaits = {other.name: other.status == "Complete" for other in job.depends_on}
        if in_order and jobs:
            awaits.setdefault(next(reversed(jobs)), False)
            after.append(f"{next(reversed(jobs))} is Ready")
        own = job.template.metadata.annotations or {}
        placement = own if EXCLUSIVE in own else meta.annotations
        jobs[job.name] = ReplicatedJob(
            name=job.name,
            replicas=job.replicas,
            size=job.template.spec.size,
            wishes=with_their_topology(job.template.metadata.all),
            template=pod_template(job.template.spec.template),
            after=tuple(after),
            leader_first=EXCLUSIVE in placement and NODE_SELECTOR not in placement,
            exclusive=placement.get(EXCLUSIVE) or None,
            awaits=awaits,
            pods=job.template.spec.template,
        )
    return JobSet(
        uid=meta.uid,
        ref=meta.ref(KIND),
        wishes=with_their_topology(meta.annotations | meta.labels),
        jobs=jobs,
        restarts=found.status.restarts,
        deleting=meta.deletion_timestamp is not None,
        slips=owner_slips(meta.annotations | meta.labels),
        finished=tuple(_finished(found)) if sum(max(0, job.replicas) for job in jobs.values()) <= MOST_JOBS else (),
        paused=paused(meta, suspend=bool(found.spec.suspend)),
        marked=keys.SUSPENDED in meta.annotations,
        governed=governed(meta, found.spec.managed_by),
        ended=bool(found.status.terminal_state),
        failure=failure(found.status.conditions),
        recover_after=recover_after(meta.annotations | meta.labels),
        queue=(meta.annotations | meta.labels).get(keys.QUEUE) or None,
    )


def _finished(jobset: JobSetJSON) -> Iterator[Job]:
    meta = jobset.metadata
    succeeded = {each.name: each.succeeded for each in jobset.status.replicated_jobs_status}
    for job in {job.name: job for job in jobset.spec.replicated_jobs}.values():
        spec = job.template.spec
        for index in range(job.replicas if succeeded.get(job.name, 0) >= job.replicas else 0):
            values = {
                "jobset-name": meta.name,
                "jobset-uid": meta.uid,
                "replicatedjob-name": job.name,
                "job-index": index,
                "restart-attempt": jobset.status.restarts,
            }
            own = spec.template.metadata
            labels = (own.labels or {}) | {JOBSET + key: str(value) for key, value in values.items()}
            template = msgspec.structs.replace(spec.template, metadata=Marks(labels, own.annotations))
            ref, uid = Ref("Job", meta.namespace, f"{meta.name}-{job.name}-{index}"), f"{meta.uid}/{job.name}/{index}"
            yield Job(
                uid=uid,
                ref=ref,
                succeeded=spec.completions or spec.size,
                ended=0.0,
                size=spec.size,
                sample=sample_pod(ref, template),
            )
