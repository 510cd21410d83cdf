"""The operator destroys no work: it deletes no bare pod, and fails no Job.

Preemption is excused where the docs allow it: of a bare pod, and of a part of a Job whose group may be taken apart.
"""

from tests.lifecycle.observer.gangs import GANG, group_of
from tests.lifecycle.observer.objects import annotation, has_condition, is_deleted, name, uid, version

GIVEN_UP = "lifecycle/given-up"  # the test puts this on a bare pod before it deletes it
FAIL_AFTER = "sandbox.py-scheduler.io/fail-after"
PREEMPTION = "PreemptionByScheduler"
OURS = (PREEMPTION, "RollbackByScheduler", "RecoveryByScheduler")


def _disruption(pod):
    conditions = pod["status"].get("conditions", ())
    return next((c["reason"] for c in conditions if (c["type"], c["status"]) == ("DisruptionTarget", "True")), None)


def deleted_bare_pods(moments):
    seen = set()
    for event, _ in moments:
        pod = event.object
        if pod["kind"] != "Pod" or pod["metadata"].get("ownerReferences") or uid(pod) in seen:
            continue
        if is_deleted(pod) or event.type == "DELETED":
            seen.add(uid(pod))
            cause = _disruption(pod)
            if cause in (None, *OURS[1:]) and not annotation(pod, GIVEN_UP):
                yield version(pod), f"the bare pod {name(pod)} is deleted, with the reason {cause}"


def jobs_that_we_failed(moments):
    excused, failed = set(), set()
    for event, state in moments:
        each = event.object
        if each["kind"] == "Pod" and (job := state.owner(each)) and _is_excuse(state, each, job):
            excused.add(uid(job))
        elif each["kind"] == "Job" and has_condition(each, "Failed", "FailureTarget") and uid(each) not in failed:
            failed.add(uid(each))
            if uid(each) not in excused:
                yield version(each), f"Job {name(each)} has failed, although nobody else harmed any of its pods"


def _is_excuse(state, pod, job):
    cause = _disruption(pod)
    if cause == PREEMPTION:
        group = group_of(state, pod)
        return "all" not in group["spec"].get("disruptionMode", ()) if group else annotation(job, GANG) != "true"
    return annotation(pod, FAIL_AFTER) is not None or cause not in (None, *OURS)
