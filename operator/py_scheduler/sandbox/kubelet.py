"""One simulated kubelet for all nodes: bound pods turn Running and Ready, and deletions finish.

It runs no container and admits every pod, so an overfilled node stays visible. Annotations script a pod's life.
"""

import asyncio
import math
import sys
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import msgspec
import uvloop

from py_scheduler.kube.api import STRATEGIC_PATCH, Api, Json
from py_scheduler.kube.connection import connect
from py_scheduler.kube.informer import Informer
from py_scheduler.kube.resources import PODS
from py_scheduler.kube.times import timestamp
from py_scheduler.kube.writer import Write, Writer

# Each takes seconds. The first two count from the pod's start, and the third from its deletion.
SUCCEED_AFTER = "sandbox.py-scheduler.io/succeed-after"
FAIL_AFTER = "sandbox.py-scheduler.io/fail-after"
TERMINATE_AFTER = "sandbox.py-scheduler.io/terminate-after"


class _Metadata(msgspec.Struct, rename="camel"):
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


class _Spec(msgspec.Struct):
    containers: list[Container]


class _Status(msgspec.Struct):
    phase: str = "Pending"


class _Pod(msgspec.Struct):
    metadata: _Metadata
    spec: _Spec
    status: _Status


def status(phase: str, containers: Sequence[Container]) -> Json:
    """The status of a pod that is Running, Succeeded or Failed, for a strategic merge patch."""
    now, running = timestamp(), phase == "Running"
    state: Json = {"running": {"startedAt": now}}
    if not running:
        code, reason = (0, "Completed") if phase == "Succeeded" else (1, "Error")
        state = {"terminated": {"exitCode": code, "reason": reason, "finishedAt": now}}
    conditions = {"Initialized": True, "ContainersReady": running, "Ready": running}
    return {
        "phase": phase,
        **({"startTime": now} if running else {}),
        "conditions": [
            {"type": name, "status": str(holds), "lastTransitionTime": now} for name, holds in conditions.items()
        ],
        "containerStatuses": [
            {"name": c.name, "image": c.image, "imageID": "", "restartCount": 0, "state": state}
            | {"ready": running, "started": running}
            for c in containers
        ],
    }


def _seconds(pod: _Pod, annotation: str, default: float) -> float:
    try:
        seconds = float(pod.metadata.annotations.get(annotation, default))
    except ValueError:
        return default
    return seconds if seconds >= 0 else default


class Kubelet:
    """Works out each pod's next step from its latest state alone, so a missed event does no harm."""

    def __init__(self, api: Api, writer: Writer) -> None:
        self._api = api
        self._writer = writer
        self._decode = msgspec.json.Decoder(_Pod).decode
        self._since: dict[str, dict[str, float]] = {}  # by UID: when we first saw the pod running, and terminating
        self._timers: dict[str, asyncio.TimerHandle] = {}

    def put(self, raw: msgspec.Raw) -> str:
        pod = self._decode(raw)
        uid = pod.metadata.uid
        self._cancel(uid)
        self._since.setdefault(uid, {})
        finished = pod.status.phase in ("Succeeded", "Failed")
        if pod.metadata.deletion_timestamp:
            if not finished:
                self._after(uid, "terminating", _seconds(pod, TERMINATE_AFTER, 0), partial(self._turn, pod, "Failed"))
            elif pod.metadata.deletion_grace_period_seconds:
                self._writer.submit(uid, partial(self._remove, pod))
        elif pod.status.phase == "Running":
            seconds, phase = min(
                (_seconds(pod, FAIL_AFTER, math.inf), "Failed"), (_seconds(pod, SUCCEED_AFTER, math.inf), "Succeeded")
            )
            self._after(uid, "running", seconds, partial(self._turn, pod, phase))
        elif not finished:
            self._writer.submit(uid, partial(self._turn, pod, "Running"))
        return uid

    def delete(self, uid: str) -> None:
        self._cancel(uid)
        self._since.pop(uid, None)

    def retain(self, uids: set[str]) -> None:
        for uid in self._since.keys() - uids:
            self.delete(uid)

    def _cancel(self, uid: str) -> None:
        self._writer.cancel(uid)
        if timer := self._timers.pop(uid, None):
            timer.cancel()

    def _after(self, uid: str, stage: str, seconds: float, write: Write) -> None:
        now = time.monotonic()
        due = self._since[uid].setdefault(stage, now) + seconds
        if due < math.inf:
            self._timers[uid] = asyncio.get_running_loop().call_later(due - now, self._writer.submit, uid, write)

    async def _turn(self, pod: _Pod, phase: str) -> None:
        # With the resourceVersion, we never revive a pod that someone has just finished by hand.
        metadata = pod.metadata
        body = {
            "metadata": {"resourceVersion": metadata.resource_version},
            "status": status(phase, pod.spec.containers),
        }
        path = PODS.path(metadata.namespace, metadata.name, "status")
        await self._api.send("PATCH", path, body, content_type=STRATEGIC_PATCH)

    async def _remove(self, pod: _Pod) -> None:
        path = PODS.path(pod.metadata.namespace, pod.metadata.name)
        await self._api.delete(path, uid=pod.metadata.uid, options={"gracePeriodSeconds": 0})


async def _serve(kubeconfig: str, ready: Path, real_nodes: Sequence[str]) -> None:
    async with Api(connect(kubeconfig)) as api, asyncio.TaskGroup() as tasks:
        writer = Writer(qps=5000, concurrency=16)
        ours = ",".join(f"spec.nodeName!={name}" for name in ("", *real_nodes))
        informer = Informer(api, PODS, Kubelet(api, writer), field_selector=ours)
        tasks.create_task(writer.run())
        tasks.create_task(informer.run())
        await informer.synced.wait()
        ready.touch()


if __name__ == "__main__":
    uvloop.run(_serve(sys.argv[1], Path(sys.argv[2]), sys.argv[3:]))
