"""What the simulated kubelet reads of a pod, and the statuses that it writes, each for a strategic merge patch."""

import msgspec

from py_scheduler.kube.api import Json
from py_scheduler.kube.times import timestamp


class Metadata(msgspec.Struct, rename="camel"):
    uid: str
    name: str
    namespace: str
    resource_version: str
    deletion_timestamp: str | None = None
    deletion_grace_period_seconds: int | None = None
    annotations: dict[str, str] = {}


class Container(msgspec.Struct):
    name: str
    image: str = ""


class Spec(msgspec.Struct, rename="camel"):
    containers: list[Container]
    node_name: str = ""


class Condition(msgspec.Struct):
    type: str
    status: str


class Status(msgspec.Struct, rename="camel"):
    phase: str = "Pending"
    start_time: str | None = None
    conditions: list[Condition] = []


class Pod(msgspec.Struct):
    metadata: Metadata
    spec: Spec
    status: Status

    @property
    def finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def ready(self) -> bool:
        return Condition("Ready", "True") in self.status.conditions


def running(pod: Pod) -> Json:
    now = timestamp()
    return _status(pod, "Running", {"running": {"startedAt": now}}, started_at=now)


def exited(pod: Pod, code: int, finished_at: str) -> Json:
    """All containers have exited with this code."""
    started_at = pod.status.start_time or finished_at
    phase, reason = ("Failed", "Error") if code else ("Succeeded", "Completed")
    state = {"exitCode": code, "reason": reason, "startedAt": started_at, "finishedAt": finished_at}
    return _status(pod, phase, {"terminated": state}, started_at=started_at)


def never_started(pod: Pod) -> Json:
    """The pod was deleted before its containers started, so they have no times and no exit code of their own."""
    state = {"exitCode": 137, "reason": "ContainerStatusUnknown"}
    return _status(pod, "Failed", {"terminated": state}, started_at=timestamp())


def readiness(ready: bool) -> Json:
    return {"conditions": [_condition("Ready", ready)]}


def _status(pod: Pod, phase: str, state: Json, *, started_at: str) -> Json:
    up = phase == "Running"
    reason = {"Succeeded": "PodCompleted", "Failed": "PodFailed"}.get(phase)
    conditions = [_condition(name, up, reason) for name in ("ContainersReady", "Ready")]
    if pod.status.phase == "Pending":
        conditions.append(_condition("Initialized", True))
    return {
        "phase": phase,
        "startTime": started_at,
        "conditions": conditions,
        "containerStatuses": [
            {"name": c.name, "image": c.image, "imageID": "", "restartCount": 0, "state": state}
            | {"ready": up, "started": up}
            for c in pod.spec.containers
        ],
    }


def _condition(name: str, holds: bool, reason: str | None = None) -> Json:
    condition = {"type": name, "status": str(holds), "lastTransitionTime": timestamp()}
    return condition | ({"reason": reason} if reason else {})
