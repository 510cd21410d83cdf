"""When a root that reserves room is likely to start."""

import math
from datetime import UTC, datetime

from py_scheduler.engine import work
from py_scheduler.engine.room.holds import Hold
from py_scheduler.engine.room.stays import NEVER, ends, likely_stay
from py_scheduler.engine.run_times import is_service
from py_scheduler.engine.world import World
from py_scheduler.model.groups import BOUND, GUESS, Estimate


def estimated_start(hold: Hold | None, world: World, now: float) -> Estimate | None:
    """When the last of the pods that it waits for ends. None if one of them is a service, which may never end."""
    if hold is None or not hold.reservation:
        return None
    latest, basis = -math.inf, BOUND
    for pod in filter(None, map(world.pods.get, work.each(hold.blockers, 3))):
        if (end := ends(pod, world)) is None:
            if is_service(pod):
                return None
            # Until any run has been seen to end, there is only the pod's own age to go by.
            end, basis = now + (likely_stay(pod, world, now) or now - (pod.started or pod.created)), GUESS
        latest = max(latest, end)
    if not -math.inf < latest < now + NEVER:
        return None
    return Estimate(datetime.fromtimestamp(math.ceil(latest), UTC), basis)
