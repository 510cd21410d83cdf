"""How long a pod is expected to stay.

That is known by deadline where a pod or its Job has one. Otherwise it is guessed from its age, since work that has run
for long tends to run for long yet.
"""

import math
from collections.abc import Iterable

import numpy as np

from py_scheduler.engine.nodes.arrays import Floats, Ints
from py_scheduler.engine.run_times import is_service
from py_scheduler.engine.world import World
from py_scheduler.model.jobs import Job
from py_scheduler.model.pods import Pod
from py_scheduler.model.quantity import LARGEST

HOUR = 3600.0
NEVER = 365 * 24 * HOUR

ENDLESS, BY_DEADLINE, BY_AGE = range(3)


def ends(pod: Pod, world: World) -> float | None:
    """When a pod that is on a node is sure to have been told to stop."""
    if pod.deleted is not None:
        return pod.deleted
    own, job = _deadline(pod), _job_of(pod, world)
    if job is None or (shared := _deadline(job)) is None:
        return own
    return shared if own is None else min(own, shared)


def longest_stay(pods: Iterable[Pod], world: World, now: float) -> float:
    """For how long pods may run if they are bound at this time. A Job's deadline draws nearer while they wait."""
    longest = 0.0
    for pod in pods:
        stay = pod.deadline_seconds or math.inf
        if (job := _job_of(pod, world)) and job.deadline_seconds is not None:
            stay = min(stay, job.deadline_seconds - (0 if job.started is None else max(0, now - job.started)))
        if (longest := max(longest, stay)) == math.inf:
            break
    return longest


def expected_stay(pod: Pod, world: World, now: float) -> float:
    """It errs on the long side, for choosing nodes and for deciding when to give up on them."""
    rule, time = _rule(pod, world)
    if rule == BY_DEADLINE:
        return max(0.0, time - now)
    return HOUR + now - time if rule == BY_AGE else NEVER


def likely_stay(pod: Pod, world: World, now: float) -> float:
    """As long again as it has run, but not past its deadline, nor longer than any run that we have seen."""
    end = ends(pod, world)
    age = math.inf if is_service(pod) else now - _began(pod)
    return max(0.0, min(age, math.inf if end is None else end - now, world.run_times.longest))


def in_whole_seconds(pod: Pod, world: World) -> tuple[int, int]:
    """The rule by which a pod's stay is judged, and the time that it takes, rounded toward the shorter stay."""
    rule, time = _rule(pod, world)
    return rule, math.ceil(time) if rule == BY_AGE else min(math.floor(time), LARGEST)


def expected_stays(rules: Ints, times: Ints, now: float) -> Floats:
    """`expected_stay` for many pods, from what `in_whole_seconds` gives."""
    return np.select([rules == BY_DEADLINE, rules == BY_AGE], [np.maximum(0.0, times - now), HOUR + now - times], NEVER)


def _rule(pod: Pod, world: World) -> tuple[int, float]:
    if (end := ends(pod, world)) is not None:
        return BY_DEADLINE, end
    return (ENDLESS, 0) if is_service(pod) else (BY_AGE, _began(pod))


def _deadline(work: Pod | Job) -> float | None:
    return None if work.started is None or work.deadline_seconds is None else work.started + work.deadline_seconds


def _began(pod: Pod) -> float:
    return pod.created if pod.started is None else pod.started


def _job_of(pod: Pod, world: World) -> Job | None:
    job = world.cluster.objects.owner(pod.owner, pod.namespace) if pod.owner and pod.owner.kind == "Job" else None
    return job if isinstance(job, Job) else None
