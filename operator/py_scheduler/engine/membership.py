"""Which leaf a pod belongs to. The first way of joining that the pod uses wins."""

from collections.abc import Callable
from typing import NamedTuple

from py_scheduler.model import keys
from py_scheduler.model.groups import COSCHEDULING_LEAF, LEAF, NATIVE_LEAF
from py_scheduler.model.meta import Object, Ref
from py_scheduler.model.pods import JOBSET, LEADERWORKERSET, Pod

# Finds an object by name. A pod's membership is worked out again whenever an object that it looked up changes.
Lookup = Callable[[Ref], Object | None]


class Unresolved(NamedTuple):
    """The pod may be in a group, but something that would tell is missing or wrong."""

    message: str


def membership(pod: Pod, lookup: Lookup) -> Ref | Unresolved | None:
    """The leaf, which need not exist, or None for a lone pod."""
    if name := pod.value(keys.POD_GROUP):
        return Ref(LEAF, pod.namespace, name)
    if pod.scheduling_group:
        native = Ref(NATIVE_LEAF, pod.namespace, pod.scheduling_group)
        return native if lookup(native) else native._replace(kind=LEAF)
    if pod.value(keys.WORKLOAD) or pod.workload_ref:
        return Unresolved("py-scheduler doesn't create groups from a Workload; name a PodGroup instead.")
    if name := pod.labels.get(keys.COSCHEDULING_POD_GROUP):
        return Ref(COSCHEDULING_LEAF, pod.namespace, name)
    if JOBSET + "jobset-name" in pod.labels or LEADERWORKERSET + "name" in pod.labels:
        return Unresolved("py-scheduler doesn't derive groups from a pod's owner; name a PodGroup instead.")
    return None
