"""How long a pod is expected to stay.

That is known by deadline where a pod has one. Otherwise it is guessed from its age, since work that has run for long
tends to run for long yet.
"""

import math

import numpy as np

from py_scheduler.engine.nodes.arrays import Floats, Ints
from py_scheduler.model.pods import Pod
from py_scheduler.model.quantity import LARGEST

HOUR = 3600.0
SERVICES = ("ReplicaSet", "ReplicationController", "StatefulSet")
NEVER = 365 * 24 * HOUR

ENDLESS, BY_DEADLINE, BY_AGE = range(3)


def ends(pod: Pod) -> float | None:
    """When a pod is sure to have been told to stop."""
    if pod.deleted is not None:
        return pod.deleted
    return None if pod.deadline_seconds is None or pod.started is None else pod.started + pod.deadline_seconds


def expected_stay(pod: Pod, now: float) -> float:
    rule, time = _rule(pod)
    if rule == BY_DEADLINE:
        return max(0.0, time - now)
    return HOUR + now - time if rule == BY_AGE else NEVER


def in_whole_seconds(pod: Pod) -> tuple[int, int]:
    """The rule by which a pod's stay is judged, and the time that it takes, rounded toward the shorter stay."""
    rule, time = _rule(pod)
    return rule, math.ceil(time) if rule == BY_AGE else min(math.floor(time), LARGEST)


def expected_stays(rules: Ints, times: Ints, now: float) -> Floats:
    """`expected_stay` for many pods, from what `in_whole_seconds` gives."""
    return np.select([rules == BY_DEADLINE, rules == BY_AGE], [np.maximum(0.0, times - now), HOUR + now - times], NEVER)


def _rule(pod: Pod) -> tuple[int, float]:
    if (end := ends(pod)) is not None:
        return BY_DEADLINE, end
    if pod.owner is not None and pod.owner.kind in SERVICES:
        return ENDLESS, 0
    return BY_AGE, pod.created if pod.started is None else pod.started
