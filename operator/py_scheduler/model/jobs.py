"""Jobs and CronJobs."""

from datetime import datetime

import msgspec

from py_scheduler.model import keys
from py_scheduler.model.devices.entries import has_templates
from py_scheduler.model.foreign import keys as theirs
from py_scheduler.model.groups import GroupSpec
from py_scheduler.model.meta import Condition, Meta, Owner, Ref, seconds
from py_scheduler.model.pods import JOBSET, Pod, State
from py_scheduler.model.selectors import Record
from py_scheduler.model.shapes import Shape
from py_scheduler.model.slips import POD_KEYS, Slip, owner_slips
from py_scheduler.model.volumes import Present
from py_scheduler.model.wishes import (
    NO_WISHES,
    PodTemplate,
    TemplateJSON,
    Wishes,
    owner_wishes,
    pod_template,
    recover_after,
)

ENDED = ("Complete", "Failed", "FailureTarget", "SuccessCriteriaMet")

_JOINING = frozenset({*POD_KEYS, *theirs.JOINING})
_NO_SHAPE = Shape(requests={})
_USUAL_MANAGERS = (None, "kubernetes.io/job-controller", "jobset.sigs.k8s.io/jobset-controller")


class Job(Record, frozen=True, kw_only=True):
    uid: str
    ref: Ref
    # How many more pods we could evict without failing the Job or one of its indexes. None stands for any number.
    spare_failures: int | None = 0
    succeeded: int = 0
    given_up: int = 0  # indexes that failed for good
    created: float = 0.0
    started: float | None = None  # when it was last resumed, if it was ever suspended
    deadline_seconds: int | None = None  # from then
    ended: float | None = None
    size: int = 1
    work_queue: bool = False  # it has no `completions`
    wishes: Wishes = NO_WISHES
    scheduling: Wishes = NO_WISHES  # what `spec.scheduling` asks for
    claim_templates: bool = False  # among `spec.scheduling.resourceClaims`
    slips: tuple[Slip, ...] = ()
    sample: Pod | None = None  # see `sample_pod`
    template: PodTemplate = PodTemplate()
    owner: Owner | None = None
    deleting: bool = False
    paused: bool = False  # see `paused`
    marked: bool = False  # as suspended by us
    governed: bool = False  # see `governed`
    handles_disruption: bool = False  # its podFailurePolicy says what an eviction means for it
    recover_after: str | None = None
    queue: str | None = None
    failure: str | None = None  # see `failure`

    @property
    def run(self) -> str:
        """That of its pods."""
        return self.sample.run if self.sample and self.in_set else self.uid

    @property
    def in_set(self) -> bool:
        """Whether it shares its run with the other Jobs of a JobSet."""
        return self.sample is not None and JOBSET + "jobset-uid" in self.sample.labels

    @property
    def winding_down(self) -> bool:
        """A Job without `completions` creates no more pods once one has succeeded."""
        return self.work_queue and self.succeeded > 0

    @property
    def without_progress(self) -> "Job":
        return msgspec.structs.replace(
            self,
            spare_failures=0,
            succeeded=0,
            given_up=0,
            started=None,
            ended=None,
            failure=None,
            paused=False,
            marked=False,
        )


class CronJob(Record, frozen=True, kw_only=True):
    uid: str
    ref: Ref
    wishes: Wishes = NO_WISHES
    slips: tuple[Slip, ...] = ()
    recover_after: str | None = None


class JobSize(Record, frozen=True):
    parallelism: int | None = None
    completions: int | None = None
    template: TemplateJSON = TemplateJSON()

    @property
    def size(self) -> int:
        """How many pods run at once."""
        parallelism = 1 if self.parallelism is None else self.parallelism
        return parallelism if self.completions is None else min(parallelism, self.completions)


class _OnCondition(Record, frozen=True):
    type: str
    status: str = "True"


class _FailureRule(Record, frozen=True):
    action: str
    on_exit_codes: Present | None = None
    on_pod_conditions: tuple[_OnCondition, ...] | None = None


class _FailurePolicy(Record, frozen=True):
    rules: tuple[_FailureRule, ...] = ()


class _Spec(JobSize, frozen=True):
    active_deadline_seconds: int | None = None
    backoff_limit: int = 6
    backoff_limit_per_index: int | None = None
    pod_failure_policy: _FailurePolicy = _FailurePolicy()
    suspend: bool = False
    managed_by: str | None = None
    scheduling: GroupSpec | None = None


class _Uncounted(Record, frozen=True):
    succeeded: tuple[str, ...] = ()
    failed: tuple[str, ...] = ()


class _Status(Record, frozen=True):
    start_time: datetime | None = None
    succeeded: int = 0
    failed_indexes: str | None = None
    failed: int = 0
    terminating: int = 0
    uncounted_terminated_pods: _Uncounted = _Uncounted()
    conditions: tuple[Condition, ...] = ()


class JobJSON(Record, frozen=True):
    metadata: Meta
    spec: _Spec = _Spec()
    status: _Status = _Status()


class CronJobJSON(Record, frozen=True):
    metadata: Meta


def decode_job(raw: bytes) -> Job:
    job = msgspec.json.decode(raw, type=JobJSON)
    meta, spec, status = job.metadata, job.spec, job.status
    marks = meta.annotations | meta.labels
    return Job(
        uid=meta.uid,
        ref=meta.ref("Job"),
        spare_failures=_spare_failures(job),
        succeeded=status.succeeded + len(status.uncounted_terminated_pods.succeeded),
        given_up=_indexes(status.failed_indexes or ""),
        created=meta.created,
        started=seconds(status.start_time),
        deadline_seconds=spec.active_deadline_seconds,
        ended=_ended(job),
        failure=failure(status.conditions),
        size=spec.size,
        work_queue=spec.completions is None,
        wishes=owner_wishes(marks),
        scheduling=_scheduling(spec.scheduling) if spec.scheduling else NO_WISHES,
        claim_templates=bool(spec.scheduling and has_templates(spec.scheduling.resource_claims)),
        slips=owner_slips(marks),
        sample=sample_pod(meta.ref("Job"), spec.template),
        template=pod_template(spec.template),
        owner=meta.controller,
        deleting=meta.deletion_timestamp is not None,
        paused=paused(meta, suspend=spec.suspend),
        marked=keys.SUSPENDED in meta.annotations,
        governed=governed(meta, spec.managed_by),
        handles_disruption=any(
            condition.type == "DisruptionTarget"
            for rule in spec.pod_failure_policy.rules
            for condition in rule.on_pod_conditions or ()
        ),
        recover_after=recover_after(marks),
        queue=marks.get(keys.QUEUE) or None,
    )


def decode_cron_job(raw: bytes) -> CronJob:
    meta = msgspec.json.decode(raw, type=CronJobJSON).metadata
    marks = meta.annotations | meta.labels
    return CronJob(
        uid=meta.uid,
        ref=meta.ref("CronJob"),
        wishes=owner_wishes(marks),
        slips=owner_slips(marks),
        recover_after=recover_after(marks),
    )


def failure(conditions: tuple[Condition, ...]) -> str | None:
    """Why a Job or JobSet has failed, in its controller's words."""
    failed = (each for each in conditions if each.type in ("Failed", "FailureTarget") and each.status == "True")
    return next((": ".join(filter(None, (each.reason or each.type, each.message))) for each in failed), None)


def paused(meta: Meta, *, suspend: bool) -> bool:
    """Whether a Job or JobSet is suspended, and not just by us for the moment of an eviction."""
    return suspend and keys.SUSPENDED not in meta.annotations


def governed(meta: Meta, managed_by: str | None) -> bool:
    """Whether someone else decides when a Job or JobSet is suspended: Kueue, or a controller that we don't know."""
    unknown_owner = meta.controller is not None and meta.controller.kind not in ("CronJob", "JobSet")
    return keys.KUEUE_QUEUE in meta.labels or managed_by not in _USUAL_MANAGERS or unknown_owner


def sample_pod(job: Ref, template: TemplateJSON) -> Pod | None:
    """A pod with just the keys by which the Job's pods name a group, or None if they name none.

    It tells which leaf the Job's successes count for, long after the real pods are gone.
    """
    marks, spec = template.metadata, template.spec
    labels, annotations = (
        {key: value for key, value in (given or {}).items() if key in _JOINING or key.startswith(JOBSET)}
        for given in (marks.labels, marks.annotations)
    )
    group = (spec.scheduling_group or {}).get("podGroupName")
    if not (labels or annotations or group or spec.workload_ref):
        return None
    return Pod(
        uid="",
        namespace=job.namespace,
        name=job.name,
        shape=_NO_SHAPE,
        state=State.SUCCEEDED,
        labels=labels,
        annotations=annotations,
        scheduling_group=str(group) if group else None,
        workload_ref=spec.workload_ref,
    )


def _ended(job: JobJSON) -> float | None:
    ends = [each.last_transition_time for each in job.status.conditions if each.type in ENDED and each.status == "True"]
    return min((datetime.fromisoformat(end).timestamp() if end else job.metadata.created for end in ends), default=None)


def _scheduling(spec: GroupSpec) -> Wishes:
    """A gang that gives no minimum needs all the pods that run at once."""
    gang, levels = spec.scheduling_policy.gang, spec.scheduling_constraints.topology
    return Wishes(
        gang=True if gang else None,
        minimum=gang.min_count if gang else None,
        topology=levels[0].key if levels else None,
        disrupt_all=spec.disruption_mode.all is not None,
    )


def _indexes(intervals: str) -> int:
    """How many there are in a list such as `1,3-5`."""
    bounds = (interval.split("-") for interval in intervals.split(",") if interval)
    return sum(int(bound[-1]) - int(bound[0]) + 1 for bound in bounds)


def _spare_failures(job: JobJSON) -> int | None:
    """The first rule that matches decides, and we can't know with what code an evicted container will exit."""
    spec, status = job.spec, job.status
    if _ended(job) is not None or spec.suspend or job.metadata.deletion_timestamp:
        return 0
    may_count = False
    for rule in spec.pod_failure_policy.rules:
        if rule.action not in ("Ignore", "Count"):
            return 0
        certain = _OnCondition("DisruptionTarget") in (rule.on_pod_conditions or ())
        may_count |= rule.action == "Count"
        if certain and not may_count:
            return None
        if certain:
            break
    if spec.backoff_limit_per_index is not None:
        return 0
    return max(
        0, spec.backoff_limit - status.failed - len(status.uncounted_terminated_pods.failed) - status.terminating
    )
