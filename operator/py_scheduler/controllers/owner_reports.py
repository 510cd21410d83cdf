"""Events on the owner of a gang, so that `kubectl describe job` tells its story."""

from collections.abc import Sequence

from py_scheduler.controllers.slices import SLICE
from py_scheduler.engine.decisions import Bind, Evict, Wait
from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.vacancies.incidents import about
from py_scheduler.engine.world import World
from py_scheduler.kube.events import Recorder, Subject, subject_of
from py_scheduler.model.pods import Pod
from py_scheduler.model.text import counted, plain

WAITING, BOUND, EVICTED = "GangWaiting", "GangBound", "PodsEvicted"


class OwnerReports:
    def __init__(self, world: World, recorder: Recorder) -> None:
        self._world = world
        self._recorder = recorder

    def waiting(self, wait: Wait) -> None:
        if wait.root.kind != "Pod" and not wait.repeated:
            for owner in self._owners(wait.pods):
                note = plain(wait.verdict.message_in(owner.namespace))
                self._recorder.record(owner, reason=WAITING, note=note, warning=True)

    def bound(self, plan: Bind, placements: Sequence[Placement]) -> None:
        if plan.root.kind != "Pod":
            for owner in self._owners([each.pod for each in placements[:SLICE]]):
                self._recorder.cancel(owner.uid, WAITING)
                note = f"Bound {counted(len(placements), 'pod')} of {plan.root.name}."
                self._recorder.record(owner, reason=BOUND, note=note, action="Binding")

    def evicted(self, eviction: Evict, pods: Sequence[Pod]) -> None:
        for owner in self._owners(pods):
            self._recorder.record(owner, reason=EVICTED, note=eviction.message, action="Evicting", warning=True)

    def _owners(self, pods: Sequence[Pod]) -> set[Subject]:
        """Of the first of these pods that are in a group."""
        world, found = self._world, set()
        for pod in {pod.owner: pod for pod in pods[:SLICE] if pod.owner}.values():
            if (leaf := world.forest.leaf_of.get(pod.uid)) and (group := world.forest.group(leaf)):
                found.add(subject_of(about(group, pod, world.cluster.objects.find), pod.namespace))
        return found
