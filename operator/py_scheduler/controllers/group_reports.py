"""Keeps the status of our groups current, and writes only what has changed.

The trees that are due take turns, a slice of time each, so a huge one holds up neither the loop nor the others. One
that was costly then rests in proportion.
"""

import asyncio
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import msgspec
from msgspec.structs import replace

from py_scheduler.controllers.failures import Failures
from py_scheduler.controllers.positions import NO_OUTLOOK, WAITING, Positions
from py_scheduler.controllers.slices import SLICE, rest_after, sliced
from py_scheduler.controllers.waits import SETTLING, SETTLING_SECONDS
from py_scheduler.engine.groups.tree import Subtree
from py_scheduler.engine.scheduler import Scheduler
from py_scheduler.engine.status import QUEUED, why_it_waits
from py_scheduler.engine.view import status_or_failure
from py_scheduler.kube.api import Api, Json
from py_scheduler.kube.events import cut
from py_scheduler.kube.resources import COMPOSITE_POD_GROUPS, POD_GROUPS
from py_scheduler.kube.times import timestamp
from py_scheduler.kube.writer import Writer
from py_scheduler.model.groups import Group, GroupStatus
from py_scheduler.model.meta import Condition, Ref
from py_scheduler.model.text import plain

MESSAGE_BYTES = 2048
GATHER_SECONDS = 0.2
SLICE_SECONDS = 0.005
LEAF_ONLY = ("pending", "succeeded", "run", "lost")


@dataclass
class _Pass:
    """Over the groups of one tree."""

    top: Ref
    groups: Iterator[Ref]
    seconds: float = 0.0


class GroupReports:
    """Run `run()` as a task, and set `due` after each step."""

    def __init__(self, api: Api, scheduler: Scheduler, writer: Writer) -> None:
        self._api = api
        self._scheduler = scheduler
        self._writer = writer
        self._failures = Failures()
        self._changed: set[Ref] = set()  # the tops of the trees that are due
        self._begun: set[Ref] = set()  # with a pass under way, or resting after one
        self._passes: deque[_Pass] = deque()
        self._moved: set[Ref] = set()  # the groups to write even if nothing but their position may have changed
        self._settling: set[Ref] = set()  # new groups whose first status is held back
        self.positions = Positions(scheduler, self._correct)
        self.due = asyncio.Event()

    async def run(self) -> None:
        while True:
            await self.due.wait()
            await asyncio.sleep(GATHER_SECONDS)
            await self._gather()
            gathered = time.monotonic()
            while self._passes:
                self._work_a_slice()
                await asyncio.sleep(0)
                if self.due.is_set() and time.monotonic() > gathered + GATHER_SECONDS:
                    await self._gather()
                    gathered = time.monotonic()

    def _correct(self, root: Ref) -> None:
        self._moved.add(root)
        self._changed.add(self._scheduler.world.forest.top(root))
        self.due.set()

    async def _gather(self) -> None:
        self.due.clear()
        self._moved = set(filter(self._scheduler.world.forest.group, self._moved))  # a deleted one gets no pass
        for count, top in enumerate(self._scheduler.take_changed(), 1):
            self._changed.add(top)
            if count % SLICE == 0:
                await asyncio.sleep(0)
        async for tops in sliced(list(self._changed - self._begun)):
            self._changed.difference_update(tops)
            self._begun.update(tops)
            self._passes += (_Pass(top, self._groups(top)) for top in tops)

    def _groups(self, top: Ref) -> Iterator[Ref]:
        tree = self._scheduler.world.trees.of(top)
        yield from list(tree.subtrees) if tree and tree.top.group.ours else ()

    def _work_a_slice(self) -> None:
        end = time.perf_counter() + SLICE_SECONDS
        while self._passes:
            current, began = self._passes.popleft(), time.thread_time()
            while (ref := next(current.groups, None)) is not None:
                try:
                    self._report(ref, current.top)
                except Exception as error:  # one tree must not stop the rest
                    self._failures.log(error, root=str(current.top))
                if time.perf_counter() >= end:
                    break
            current.seconds += time.thread_time() - began
            if ref is not None:
                self._passes.append(current)
            elif rest := rest_after(current.seconds):
                asyncio.get_running_loop().call_later(rest, self._rested, current.top)
            else:
                self._rested(current.top)
            if time.perf_counter() >= end:
                return

    def _rested(self, top: Ref) -> None:
        self._begun.remove(top)
        if top in self._changed:
            self.due.set()

    def _report(self, ref: Ref, top: Ref) -> None:
        scheduler = self._scheduler
        tree = scheduler.world.trees.of(ref)
        moved = ref in self._moved
        self._moved.discard(ref)
        if tree is None:
            return
        subtree = tree.subtrees[ref]
        if self._too_early(subtree):
            self._changed.add(top)
            return
        group = subtree.group
        holds, homes = scheduler.holds.by_root, scheduler.world.homes
        status, failure = status_or_failure(tree, subtree, scheduler.verdict, holds, homes)
        if failure is not None:
            self._failures.log(failure, root=str(top))
        if not (group.status.phase or moved) and status.phase == "Pending" and self._may_bind_at_once(subtree):
            self._hold_back(ref)
            return
        status = replace(status, conditions=_conditions(group, status))
        if queued := status.phase in WAITING and self._is_queued(subtree):
            stored = group.status
            status = replace(status, queue_position=stored.queue_position, estimated_start=stored.estimated_start)
        if status == group.status and not moved:
            self._writer.cancel(("status", group.uid))
        else:
            self._writer.submit(("status", group.uid), partial(self._write, group, status, queued=queued))

    def _may_bind_at_once(self, subtree: Subtree) -> bool:
        """Whether it only waits for its turn, or for objects that are probably being created."""
        verdict = why_it_waits(subtree, self._scheduler.verdict)
        return verdict is QUEUED or verdict.reason in SETTLING

    def _hold_back(self, ref: Ref) -> None:
        """So that a gang which binds at once needs one write."""
        if ref not in self._settling:
            self._settling.add(ref)
            asyncio.get_running_loop().call_later(SETTLING_SECONDS, self._settled, ref)

    def _settled(self, ref: Ref) -> None:
        self._settling.remove(ref)
        if (group := self._scheduler.world.forest.group(ref)) and not group.status.phase:
            self._correct(ref)

    def _is_queued(self, subtree: Subtree) -> bool:
        """Whether it is a root with pods to bind. The last round of positions may be too old to tell."""
        ref = subtree.group.ref
        return self._scheduler.world.forest.root(ref) == ref and subtree.pending_pods > 0

    def _too_early(self, subtree: Subtree) -> bool:
        """Pods whose binds are under way count as bound, and must not be reported so. Nor may a guess be."""
        if self._scheduler.world.forest.in_doubt(subtree.group):
            return True
        roots = [subtree.gang] if subtree.gang else subtree.walk()
        return any(self._scheduler.queue.busy(root.group.ref) for root in roots)

    async def _write(self, group: Group, status: GroupStatus, *, queued: bool) -> None:
        position, start = self.positions.to_write(group) if queued else NO_OUTLOOK
        status = replace(status, queue_position=position, estimated_start=start)
        body: Json = msgspec.to_builtins(status)
        body["domain"] = dict.fromkeys(group.status.domain) | status.domain if status.domain else None
        body["conditions"] = [condition | {"observedGeneration": group.generation} for condition in body["conditions"]]
        if not group.leaf:
            body = {field: value for field, value in body.items() if field not in LEAF_ONLY}
        resource = POD_GROUPS if group.leaf else COMPOSITE_POD_GROUPS
        path = resource.path(group.ref.namespace, group.ref.name, "status")
        await self._api.patch(path, {"metadata": {"uid": group.uid}, "status": body})


def _conditions(group: Group, status: GroupStatus) -> tuple[Condition, ...]:
    """Ours with their times, and anyone else's as they are."""
    merged = {condition.type: condition for condition in group.status.conditions}
    for condition in status.conditions:
        old = merged.get(condition.type)
        message = cut(plain(condition.message), MESSAGE_BYTES)
        since = old.last_transition_time if old and old.status == condition.status else timestamp()
        merged[condition.type] = replace(condition, message=message, last_transition_time=since)
    return tuple(merged.values())
