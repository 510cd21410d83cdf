"""The mark that an eviction leaves on a victim, by which the next leader knows it as ours and can finish it.

It is an annotation, written together with the pod's `DisruptionTarget` condition, and it holds only for that condition.
"""

import re
from enum import StrEnum

import msgspec

from py_scheduler.model import keys
from py_scheduler.model.pods import Pod
from py_scheduler.model.selectors import Record

# The condition's message begins with this.
SIGNATURE = "py-scheduler: "
# The first release wrote no annotation, so its marks are read from the message.
_FIRST_RELEASE = re.compile(rf"{SIGNATURE}(?:preempted for ([^,]+),)?")


class Cause(StrEnum):
    """Why a pod is evicted: the reason of its `DisruptionTarget` condition."""

    PREEMPTION = "PreemptionByScheduler"
    ROLLBACK = "RollbackByScheduler"
    RECOVERY = "RecoveryByScheduler"
    MOVE = "EvictionByEvictionAPI"  # the API server writes this condition itself


class EvictionMark(Record, frozen=True):
    cause: Cause
    time: str  # the condition's lastTransitionTime
    room_for: str = ""  # the root that gets the room, as KIND/NAMESPACE/NAME
    suspends: bool = False  # the pod goes by a suspension of its Job or JobSet, with all their other pods

    def __str__(self) -> str:
        return msgspec.json.encode(self).decode()


def eviction_mark(pod: Pod) -> EvictionMark | None:
    condition = pod.disruption
    if condition is None or condition.reason not in tuple(Cause) or condition.reason == Cause.MOVE:
        return None
    cause, time = Cause(condition.reason), condition.last_transition_time or ""
    if (mark := _annotation(pod)) and (mark.cause, mark.time) == (cause, time):
        return mark
    released = _FIRST_RELEASE.match(condition.message)
    return EvictionMark(cause, time, released[1] or "") if released else None


def _annotation(pod: Pod) -> EvictionMark | None:
    try:
        return msgspec.json.decode(pod.annotations[keys.EVICTED], type=EvictionMark)
    except (KeyError, msgspec.DecodeError):
        return None
