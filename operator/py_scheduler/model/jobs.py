"""Jobs."""

import msgspec

from py_scheduler.model.meta import Condition, Meta, Ref
from py_scheduler.model.selectors import Record
from py_scheduler.model.volumes import Present

ENDED = ("Complete", "Failed", "FailureTarget", "SuccessCriteriaMet")


class Job(Record, frozen=True, kw_only=True):
    uid: str
    ref: Ref
    # How many more pods we could evict without failing the Job or one of its indexes. None stands for any number.
    spare_failures: int | None = 0


class _OnCondition(Record, frozen=True):
    type: str
    status: str = "True"


class _FailureRule(Record, frozen=True):
    action: str
    on_exit_codes: Present | None = None
    on_pod_conditions: tuple[_OnCondition, ...] | None = None


class _FailurePolicy(Record, frozen=True):
    rules: tuple[_FailureRule, ...] = ()


class _Spec(Record, frozen=True):
    backoff_limit: int = 6
    backoff_limit_per_index: int | None = None
    pod_failure_policy: _FailurePolicy = _FailurePolicy()
    suspend: bool = False


class _Uncounted(Record, frozen=True):
    failed: tuple[str, ...] = ()


class _Status(Record, frozen=True):
    failed: int = 0
    terminating: int = 0
    uncounted_terminated_pods: _Uncounted = _Uncounted()
    conditions: tuple[Condition, ...] = ()


class JobJSON(Record, frozen=True):
    metadata: Meta
    spec: _Spec = _Spec()
    status: _Status = _Status()


def decode_job(raw: bytes) -> Job:
    job = msgspec.json.decode(raw, type=JobJSON)
    return Job(uid=job.metadata.uid, ref=job.metadata.ref("Job"), spare_failures=_spare_failures(job))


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
