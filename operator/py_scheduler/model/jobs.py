"""Jobs and CronJobs."""

import msgspec

from py_scheduler.model.meta import Condition, Meta, Owner, Ref
from py_scheduler.model.selectors import Record
from py_scheduler.model.volumes import Present
from py_scheduler.model.wishes import NO_WISHES, PodTemplate, TemplateJSON, Wishes, pod_template, wishes_of

ENDED = ("Complete", "Failed", "FailureTarget", "SuccessCriteriaMet")


class Job(Record, frozen=True, kw_only=True):
    uid: str
    ref: Ref
    # How many more pods we could evict without failing the Job or one of its indexes. None stands for any number.
    spare_failures: int | None = 0
    settled: int = 0  # completions that will never need a pod again
    size: int = 1
    wishes: Wishes = NO_WISHES
    template: PodTemplate = PodTemplate()
    owner: Owner | None = None
    deleting: bool = False

    @property
    def without_progress(self) -> "Job":
        return msgspec.structs.replace(self, spare_failures=0, settled=0)


class CronJob(Record, frozen=True, kw_only=True):
    uid: str
    ref: Ref
    wishes: Wishes = NO_WISHES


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
    backoff_limit: int = 6
    backoff_limit_per_index: int | None = None
    pod_failure_policy: _FailurePolicy = _FailurePolicy()
    suspend: bool = False


class _Uncounted(Record, frozen=True):
    failed: tuple[str, ...] = ()


class _Status(Record, frozen=True):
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
    meta = job.metadata
    return Job(
        uid=meta.uid,
        ref=meta.ref("Job"),
        spare_failures=_spare_failures(job),
        settled=job.status.succeeded + _indexes(job.status.failed_indexes or ""),
        size=job.spec.size,
        wishes=wishes_of(meta.annotations | meta.labels),
        template=pod_template(job.spec.template),
        owner=meta.controller,
        deleting=meta.deletion_timestamp is not None,
    )


def decode_cron_job(raw: bytes) -> CronJob:
    meta = msgspec.json.decode(raw, type=CronJobJSON).metadata
    return CronJob(uid=meta.uid, ref=meta.ref("CronJob"), wishes=wishes_of(meta.annotations | meta.labels))


def _indexes(intervals: str) -> int:
    """How many there are in a list such as `1,3-5`."""
    bounds = (interval.split("-") for interval in intervals.split(",") if interval)
    return sum(int(bound[-1]) - int(bound[0]) + 1 for bound in bounds)


def _spare_failures(job: JobJSON) -> int | None:
    """The first rule that matches decides, and we can't know with what code an evicted container will exit."""
    spec, status = job.spec, job.status
    ended = any(condition.type in ENDED and condition.status == "True" for condition in status.conditions)
    if ended or spec.suspend or job.metadata.deletion_timestamp:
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
