"""Tells pods why they wait, or where they went: the `PodScheduled` condition, the nominated node, and events."""

import asyncio
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from functools import partial
from typing import NamedTuple

from py_scheduler.controllers.slices import SLICE
from py_scheduler.engine.decisions import Cause, Evict, Reason, Verdict, Wait
from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.scheduler import Scheduler
from py_scheduler.engine.survival import Loss
from py_scheduler.kube.api import Api, Json
from py_scheduler.kube.events import Recorder, Subject, cut
from py_scheduler.kube.resources import PODS, resource_of
from py_scheduler.kube.times import timestamp
from py_scheduler.kube.writer import Writer
from py_scheduler.model.kinds import KINDS
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod, State
from py_scheduler.model.text import plain

MESSAGE_BYTES = 2048
# Autoscalers add nodes for pods that are Unschedulable, which would cure none of these.
_POD_REASONS = {
    Reason.ERROR: "SchedulerError",
    Reason.BIND_REFUSED: "SchedulerError",
    **{
        reason: reason.value
        for reason in (
            Reason.WAITING_FOR_MEMBERS,
            Reason.MISSING_OBJECT,
            Reason.INVALID,
            Reason.UNSUPPORTED,
            Reason.QUOTA_EXCEEDED,
        )
    },
}
# The reason and the action of a victim's event.
_EVICTION_EVENTS = {
    Cause.PREEMPTION: ("Preempted", "Preempting"),
    Cause.ROLLBACK: ("RolledBack", "Binding"),
    Cause.RECOVERY: ("Restarted", "Recovering"),
    Cause.MOVE: ("Moved", "Defragmenting"),
}
_JOBS = resource_of(KINDS["Job"])


class _Report(NamedTuple):
    reason: str
    message: str
    gist: Hashable  # see `Verdict.gist`


class PodReports:
    """Run `run()` as a task. It tells the pods of large roots, a slice at a time."""

    def __init__(self, api: Api, scheduler: Scheduler, writer: Writer) -> None:
        self._api = api
        self._scheduler = scheduler
        self._writer = writer
        self._events = Recorder(api, writer)
        self._shown: dict[str, _Report] = {}  # by UID, the last report that each waiting pod is known to have got
        self._untold: OrderedDict[Ref, tuple[Wait, int]] = OrderedDict()  # with the index of the next pod to tell
        self._any_untold = asyncio.Event()

    async def run(self) -> None:
        while True:
            await self._any_untold.wait()
            self._any_untold.clear()
            while self._untold:
                wait, start = self._untold.popitem(last=False)[1]
                if self._scheduler.verdict(wait.root) is wait.verdict:
                    self._tell_a_slice(wait, start)
                await asyncio.sleep(0)

    def waiting(self, wait: Wait) -> None:
        self._untold.pop(wait.root, None)
        self._tell_a_slice(wait, 0)

    def _tell_a_slice(self, wait: Wait, start: int) -> None:
        self._submit(wait.pods[start : start + SLICE], wait.verdict)
        if start + SLICE < len(wait.pods):
            self._untold[wait.root] = wait, start + SLICE
            self._any_untold.set()

    def _submit(self, pods: Sequence[Pod], verdict: Verdict) -> None:
        reason = _POD_REASONS.get(verdict.reason, "Unschedulable")
        message = verdict.message_in(pods[0].namespace) if pods else ""
        report = _Report(reason, cut(plain(message), MESSAGE_BYTES), verdict.gist)
        for pod in pods:
            if pod.ref in self._scheduler.world.pending and _shows(pod, report):
                self._shown[pod.uid] = report
            if self._patch(pod.uid, report) is None:
                self._writer.cancel(("pod", pod.uid))
            else:
                self._writer.submit(("pod", pod.uid), partial(self._tell, pod.uid, report))

    def bound(self, placements: Sequence[Placement]) -> None:
        for pod, node, _ in placements:
            self.forget(pod.uid)
            note = f"Successfully assigned {pod.namespace}/{pod.name} to {node}"
            self._events.record(
                _subject(pod), reason="Scheduled", note=note, action="Binding", controller=pod.scheduler
            )

    def evicted(self, eviction: Evict, pods: Sequence[Pod]) -> None:
        reason, action = _EVICTION_EVENTS[eviction.cause]
        for pod in pods:
            self._events.record(_subject(pod), reason=reason, note=eviction.message, action=action, warning=True)

    def lost(self, eviction: Evict, losses: Sequence[Loss]) -> None:
        """Warns each Job that the eviction may fail, and each pod that may not be recreated."""
        _, action = _EVICTION_EVENTS[eviction.cause]
        for loss in losses:
            job = loss.job
            subjects = [Subject(_JOBS, job.ref.namespace, job.ref.name, job.uid)] if job else map(_subject, loss.pods)
            why = f"it could fail Job {job.ref.name}" if job else "no controller that we know recreates the pod"
            for subject in subjects:
                note = f"The work may not survive its eviction: {why}. {eviction.message}"
                self._events.record(subject, reason="MayNotSurviveEviction", note=note, action=action, warning=True)

    def forget(self, uid: str) -> None:
        self._shown.pop(uid, None)
        self._writer.cancel(("pod", uid))
        self._events.cancel(uid, "FailedScheduling")

    def _patch(self, uid: str, report: _Report) -> Json | None:
        """None if the pod has nothing to learn."""
        pod = self._scheduler.world.pods.get(uid)
        if pod is None or pod.state is not State.PENDING:
            return None
        status: Json = {}
        told, shown = pod.unscheduled, self._shown.get(uid)
        knows_the_gist = shown and _shows(pod, shown) and (shown.reason, shown.gist) == (report.reason, report.gist)
        if not (_shows(pod, report) or knows_the_gist):
            since = (told and told.last_transition_time) or timestamp()
            condition = {"type": "PodScheduled", "status": "False", "reason": report.reason, "message": report.message}
            status["conditions"] = [condition | {"lastTransitionTime": since}]
        if pod.nominated != (nominated := self._scheduler.holds.nomination(uid)):
            status["nominatedNodeName"] = nominated
        # The version keeps a late write from landing on a pod that has been bound meanwhile.
        return {"metadata": {"uid": uid, "resourceVersion": pod.version}, "status": status} if status else None

    async def _tell(self, uid: str, report: _Report) -> None:
        patch = self._patch(uid, report)
        if patch is None:
            return
        pod = self._scheduler.world.pods[uid]
        await self._api.patch(PODS.path(pod.namespace, pod.name, "status"), patch, strategic=True)
        if "conditions" in patch["status"]:
            if pod.ref in self._scheduler.world.pending:
                self._shown[uid] = report
            subject = _subject(pod)
            self._events.record(
                subject, reason="FailedScheduling", note=report.message, warning=True, controller=pod.scheduler
            )


def _shows(pod: Pod, report: _Report) -> bool:
    told = pod.unscheduled
    return told is not None and (told.reason, told.message) == (report.reason, report.message)


def _subject(pod: Pod) -> Subject:
    return Subject(PODS, pod.namespace, pod.name, pod.uid)
