"""A pod's gang, its minimum and its finished work, by the rules in docs/scheduling.md and docs/workloads.md."""

from dataclasses import dataclass

from tests.lifecycle.observer.objects import annotation, is_placed, is_waiting, name, uid

GANG = "py-scheduler.io/gang"
POD_GROUP = "py-scheduler.io/pod-group"
JOB_TRACKING = "batch.kubernetes.io/job-tracking"
JOB_INDEX = "batch.kubernetes.io/job-completion-index"


@dataclass(frozen=True)
class Gang:
    """A lone pod is a gang of one."""

    name: str
    minimum: int
    members: list
    finished: int = 0
    owner: dict | None = None

    @property
    def placed(self):
        return [pod for pod in self.members if is_placed(pod)]

    @property
    def waiting(self):
        return [pod for pod in self.members if is_waiting(pod)]

    def __str__(self):
        return (
            f"{self.name} (minimum {self.minimum}: {len(self.placed)} bound, {self.finished} finished, "
            f"{len(self.waiting)} waiting)"
        )


def gang_of(state, pod):
    """None while the pod's owner or group is missing."""
    owner, pods = state.owner(pod), state.all("Pod")
    if pod["metadata"].get("ownerReferences") and not owner:
        return None
    owned = [each for each in pods if state.owner(each) is owner] if owner else []
    finished = _finished(state, owner, owned) if owner and owner["kind"] == "Job" else 0
    if group_name := _group_name(pod):
        if not (group := state.find("PodGroup", group_name)):
            return None
        members = [each for each in pods if _group_name(each) == group_name]
        return Gang(
            f"PodGroup {group_name}", group["spec"]["schedulingPolicy"]["gang"]["minCount"], members, finished, owner
        )
    if owner and (asked := annotation(owner, GANG)):
        minimum = size(owner) if asked == "true" else int(asked)
        return Gang(f"{owner['kind']} {name(owner)}", minimum, owned, finished, owner)
    return Gang(f"Pod {name(pod)}", 1, [pod])


def size(owner):
    """How many pods it runs at once."""
    spec = owner["spec"]
    if owner["kind"] == "Job":
        return min(spec["parallelism"], spec.get("completions", spec["parallelism"]))
    return spec["replicas"]


def group_of(state, pod):
    """The PodGroup that it names, if that exists."""
    return state.find("PodGroup", _group_name(pod))


def _group_name(pod):
    return pod["metadata"].get("labels", {}).get(POD_GROUP)


def _finished(state, job, pods):
    """What the Job's status counts, and the successes that its controller has yet to enter there."""
    status = job["status"]
    fresh = [
        pod for pod in pods if uid(pod) in state.succeeded and JOB_TRACKING in pod["metadata"].get("finalizers", ())
    ]
    if job["spec"].get("completionMode") == "Indexed":
        counted = _indexes(status.get("completedIndexes")) | _indexes(status.get("failedIndexes"))
        return len(counted | {int(annotation(pod, JOB_INDEX)) for pod in fresh})
    uncounted = status.get("uncountedTerminatedPods", {}).get("succeeded", ())
    return status.get("succeeded", 0) + len({*uncounted, *map(uid, fresh)})


def _indexes(text):
    """The numbers in a text such as "1,3-5"."""
    spans = [part.split("-") for part in text.split(",")] if text else []
    return {index for span in spans for index in range(int(span[0]), int(span[-1]) + 1)}
