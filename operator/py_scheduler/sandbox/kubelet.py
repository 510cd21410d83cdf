"""One simulated kubelet for all nodes: bound pods turn Running and Ready, and deletions finish.

It runs no container and admits every pod, so an overfilled node stays visible. Annotations script a pod's life.
A deleted pod first ends as Succeeded or Failed, by its exit code, and is removed only once the API server shows that.
On a silent node the containers run on and may exit, but nothing is reported, started or stopped until it answers.
"""

import asyncio
import math
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import msgspec
import uvloop

from py_scheduler.kube.api import STRATEGIC_PATCH, Api, Json
from py_scheduler.kube.connection import connect
from py_scheduler.kube.informer import Informer
from py_scheduler.kube.resources import NODES, PODS
from py_scheduler.kube.times import timestamp
from py_scheduler.kube.writer import Writer
from py_scheduler.sandbox import pods
from py_scheduler.sandbox.pods import Pod
from py_scheduler.sandbox.silence import Silence

# Each takes seconds. The first two count from the pod's start, and the third from its deletion.
SUCCEED_AFTER = "sandbox.py-scheduler.io/succeed-after"
FAIL_AFTER = "sandbox.py-scheduler.io/fail-after"
TERMINATE_AFTER = "sandbox.py-scheduler.io/terminate-after"
# 0 to 255: what the containers exit with when the pod is deleted.
EXIT_CODE_ON_DELETE = "sandbox.py-scheduler.io/exit-code-on-delete"


def _seconds(pod: Pod, annotation: str, default: float) -> float:
    try:
        seconds = float(pod.metadata.annotations.get(annotation, default))
    except ValueError:
        return default
    return seconds if seconds >= 0 else default


def _exit_code_on_delete(pod: Pod) -> int:
    try:
        code = int(pod.metadata.annotations.get(EXIT_CODE_ON_DELETE, 1))
    except ValueError:
        return 1
    return code if 0 <= code <= 255 else 1


@dataclass
class _Life:
    """A pod as last seen, and what only its node knows of it."""

    pod: Pod
    since: dict[str, float] = field(default_factory=dict)  # when we first saw it "running", and "terminating"
    timer: asyncio.TimerHandle | None = None
    exit: tuple[int, str] | None = None  # the code and the time, once its containers have exited
    was_silent: bool = False  # its readiness is to be restored when the node answers


class Kubelet:
    """Works out each pod's next step from its latest state, so a missed event does no harm."""

    def __init__(self, api: Api, writer: Writer) -> None:
        self._api = api
        self._writer = writer
        self._decode = msgspec.json.Decoder(Pod).decode
        self._lives: dict[str, _Life] = {}  # by UID
        self._silent: set[str] = set()  # names of nodes

    def put(self, raw: msgspec.Raw) -> str:
        pod = self._decode(raw)
        life = self._lives.setdefault(pod.metadata.uid, _Life(pod))
        life.pod = pod
        self._step(life)
        return pod.metadata.uid

    def delete(self, uid: str) -> None:
        if life := self._lives.pop(uid, None):
            self._cancel(life)

    def retain(self, uids: set[str]) -> None:
        for uid in self._lives.keys() - uids:
            self.delete(uid)

    def set_silent(self, node: str, silent: bool) -> None:
        if silent != (node in self._silent):
            self._silent ^= {node}
            for life in self._lives.values():
                if life.pod.spec.node_name == node:
                    self._step(life)

    def _step(self, life: _Life) -> None:
        self._cancel(life)
        pod = life.pod
        if pod.spec.node_name in self._silent:
            life.was_silent = True
            self._run(life)
            if pod.ready:  # On a real cluster the node-lifecycle controller writes this.
                self._report(pod, pods.readiness(False))
        elif pod.finished:
            if pod.metadata.deletion_grace_period_seconds:
                self._writer.submit(pod.metadata.uid, partial(self._remove, pod))
        elif life.exit:
            self._report(pod, pods.exited(pod, *life.exit))
        elif pod.status.phase != "Running":
            self._start(life)
        elif pod.metadata.deletion_timestamp:
            self._exit_after(life, "terminating", _seconds(pod, TERMINATE_AFTER, 0), _exit_code_on_delete(pod))
        else:
            self._run(life)
            life.was_silent &= not pod.ready
            if life.was_silent:
                self._report(pod, pods.readiness(True))

    def _start(self, life: _Life) -> None:
        pod = life.pod
        if not pod.metadata.deletion_timestamp:
            self._report(pod, pods.running(pod))
        elif (seconds := self._left(life, "terminating", _seconds(pod, TERMINATE_AFTER, 0))) <= 0:
            self._report(pod, pods.never_started(pod))
        elif seconds < math.inf:
            life.timer = asyncio.get_running_loop().call_later(seconds, self._step, life)

    def _run(self, life: _Life) -> None:
        if life.pod.status.phase == "Running" and not life.exit:
            failing, succeeding = (_seconds(life.pod, key, math.inf) for key in (FAIL_AFTER, SUCCEED_AFTER))
            self._exit_after(life, "running", min(failing, succeeding), 1 if failing <= succeeding else 0)

    def _exit_after(self, life: _Life, stage: str, seconds: float, code: int) -> None:
        def end() -> None:
            life.exit = code, timestamp()
            self._step(life)

        if (left := self._left(life, stage, seconds)) < math.inf:
            life.timer = asyncio.get_running_loop().call_later(left, end)

    def _left(self, life: _Life, stage: str, seconds: float) -> float:
        """How much is left of `seconds`, counted from when the pod entered this stage."""
        now = time.monotonic()
        return life.since.setdefault(stage, now) + seconds - now

    def _cancel(self, life: _Life) -> None:
        self._writer.cancel(life.pod.metadata.uid)
        if life.timer:
            life.timer.cancel()

    def _report(self, pod: Pod, status: Json) -> None:
        # With the resourceVersion, we never revive a pod that someone has just finished by hand.
        metadata = pod.metadata
        body = {"metadata": {"resourceVersion": metadata.resource_version}, "status": status}
        path = PODS.path(metadata.namespace, metadata.name, "status")
        self._writer.submit(metadata.uid, partial(self._api.send, "PATCH", path, body, content_type=STRATEGIC_PATCH))

    async def _remove(self, pod: Pod) -> None:
        path = PODS.path(pod.metadata.namespace, pod.metadata.name)
        await self._api.delete(path, uid=pod.metadata.uid, options={"gracePeriodSeconds": 0})


async def _serve(kubeconfig: str, ready: Path, real_nodes: Sequence[str]) -> None:
    async with Api(connect(kubeconfig)) as api, asyncio.TaskGroup() as tasks:
        writer = Writer(qps=5000, concurrency=16)
        kubelet = Kubelet(api, writer)
        our_nodes = ",".join(f"metadata.name!={name}" for name in real_nodes)
        our_pods = ",".join(f"spec.nodeName!={name}" for name in ("", *real_nodes))
        tasks.create_task(writer.run())
        for informer in (
            Informer(api, NODES, Silence(api, writer, kubelet.set_silent), field_selector=our_nodes),
            Informer(api, PODS, kubelet, field_selector=our_pods),
        ):
            tasks.create_task(informer.run())
            await informer.synced.wait()
        ready.touch()


if __name__ == "__main__":
    uvloop.run(_serve(sys.argv[1], Path(sys.argv[2]), sys.argv[3:]))
