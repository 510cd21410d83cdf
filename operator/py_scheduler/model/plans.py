"""The annotation that a gang's binds leave on its pods.

Each pod names the next of its plan, in a ring. A plan was left short if one of its pods names a pod that is still
unbound; a whole gang that later lost a member never looks like that.
"""

import msgspec

from py_scheduler.model import keys
from py_scheduler.model.pods import Pod
from py_scheduler.model.selectors import Record


class PlanMark(Record, frozen=True):
    id: str
    size: int
    time: float  # seconds since the epoch
    next: str = ""  # a UID

    def __str__(self) -> str:
        return msgspec.json.encode(self).decode()


def plan_mark(pod: Pod) -> PlanMark | None:
    try:
        return msgspec.json.decode(pod.annotations[keys.PLAN], type=PlanMark)
    except (KeyError, msgspec.DecodeError):
        return None
