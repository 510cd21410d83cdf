"""Makes the derived groups in the cluster match what pods ask for, one tree at a time and from the top down.

A change to a Workload or group of ours is acted on when kopf reports it, and any other change when the feed does. A
sweep covers what kopf misses while its watch is broken.

Binds wait for these writes, so they don't go through the rate-limited writer. Each change carries the group's UID.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import NamedTuple

import structlog

from py_scheduler.controllers.failures import Failures
from py_scheduler.controllers.slices import sliced
from py_scheduler.controllers.work_queue import WorkQueue
from py_scheduler.engine.derived.foreign import FIELDS_IGNORED
from py_scheduler.engine.derived.recovery import IGNORED
from py_scheduler.engine.derived.wanted import Note, Source, Wanted
from py_scheduler.engine.groups.review import Review, review
from py_scheduler.engine.world import World
from py_scheduler.kube.api import Api, ApiError, Resource, Unreachable
from py_scheduler.kube.events import Recorder, Subject
from py_scheduler.kube.feed import Feed
from py_scheduler.kube.lease import LeaseLost
from py_scheduler.kube.resources import resource_of
from py_scheduler.model import keys
from py_scheduler.model.groups import Group
from py_scheduler.model.kinds import KINDS, Kind
from py_scheduler.model.meta import Object, Ref

UNUSED_SECONDS = 60.0
SWEEP_SECONDS = 10.0
# A write is not repeated for this long while the watch has yet to show it.
ECHO_SECONDS = 5.0
STALE_VIEW_SECONDS = 0.2
WORKERS = 8
WRITES_AT_ONCE = 16
FAILURES_BEFORE_EVENT = 3

_DEFERRED = Note(
    "ChangeDeferred", "A group's topology and disruption mode can't change under bound pods; they follow once none is."
)
# The reasons of notes that follow an edit which changes no group.
_AT_ANY_TIME = (_DEFERRED.reason, IGNORED, FIELDS_IGNORED)

log = structlog.get_logger()


class _Write(NamedTuple):
    ref: Ref
    what: str
    send: Callable[[], Awaitable[object]]


@dataclass
class _Memory:
    """Of one tree. Losing it only repeats a write or delays a deletion."""

    source: Source | None = None
    sent: dict[Ref, tuple[str, float]] = field(default_factory=dict)
    unused_since: dict[str, float] = field(default_factory=dict)  # by UID
    told: set[Note] = field(default_factory=set)


class DerivedGroups:
    """Run `run()` as a task, once the feed has listed."""

    def __init__(
        self, api: Api, world: World, feed: Feed, recorder: Recorder, unused_seconds: float = UNUSED_SECONDS
    ) -> None:
        self._api = api
        self._forest = world.forest
        self._feed = feed
        self._recorder = recorder
        self._unused_seconds = unused_seconds
        self._queue = WorkQueue(self._reconcile, self._failed)
        self._failures = Failures()
        self._memories: dict[Ref, _Memory] = {}
        self._for_kopf: set[Ref] = set()  # roots that a change to one of our own kinds has put out of date
        self._slots = asyncio.Semaphore(WRITES_AT_ONCE)
        feed.listeners.append(self._changed)

    async def run(self) -> None:
        await asyncio.gather(self._sweep(), self._queue.run(WORKERS))

    async def handle(self, ref: Ref, version: str) -> None:
        """kopf's handler. It reconciles the trees that a Workload or group of ours has to do with."""
        await self._feed.catch_up(ref.kind, version)
        self._enqueue(self._for_kopf)
        forest = self._forest
        if group := forest.group(ref):
            if group.derived:
                self._queue.add(group.derived.root)
            return
        for leaf in {forest.leaf_of.get(uid) for uid in forest.lookers(ref)}:
            if leaf and (blueprint := forest.derived.blueprints.get(leaf)):
                self._queue.add(blueprint.leaf.root)

    def _changed(self, kind: Kind, uid: str, record: Object | None) -> None:
        if isinstance(record, Group) and record.derived and (memory := self._memories.get(record.derived.root)):
            memory.sent.pop(record.ref, None)
        changed = self._forest.derived.changed
        if kind.group == keys.GROUP:
            self._for_kopf |= changed
            changed.clear()
        self._enqueue(changed)

    async def _sweep(self) -> None:
        while True:
            self._enqueue(self._forest.derived.changed)
            self._enqueue(self._for_kopf)
            await asyncio.sleep(SWEEP_SECONDS)

    def _enqueue(self, roots: set[Ref]) -> None:
        while roots:
            self._queue.add(roots.pop())

    async def _reconcile(self, root: Ref) -> float | None:
        if not self._feed.current:
            return STALE_VIEW_SECONDS
        found = await self._queue.compute(root, partial(review, self._forest, root))
        now = time.monotonic()
        memory = self._memories.setdefault(root, _Memory())
        memory.source = found.source
        if doubted := any(map(self._forest.in_doubt, found.unused)):
            found.unused = []
        memory.unused_since = {group.uid: memory.unused_since.get(group.uid, now) for group in found.unused}
        waits = {uid: since + self._unused_seconds - now for uid, since in memory.unused_since.items()}
        expired = [group for group in found.unused if waits[group.uid] <= 0]
        steps = [
            [self._delete(group) for group in (*found.outdated, *expired)],
            [self._resize(group, want) for group, want in found.resized],
            *(list(map(self._create, level)) for _, level in groupby(found.missing, lambda want: len(want.lineage))),
        ]
        self._tell(found, memory)
        needed = {write.ref for step in steps for write in step}
        memory.sent = {ref: sent for ref, sent in memory.sent.items() if ref in needed and now < sent[1] + ECHO_SECONDS}
        for step in steps:
            await self._send_all(step, memory)
        if not (needed or waits or memory.told):
            del self._memories[root]
        again = [ECHO_SECONDS] * bool(needed) + [SWEEP_SECONDS] * doubted
        return min([wait for wait in waits.values() if wait > 0] + again, default=None)

    def _tell(self, found: Review, memory: _Memory) -> None:
        """Notes go with a change, so that a restart doesn't repeat them."""
        notes = {*found.notes, *([_DEFERRED] if found.deferred else [])}
        news = notes if found.missing or found.resized else {note for note in notes if note.reason in _AT_ANY_TIME}
        for note in sorted(news - memory.told):
            self._record(found.source, note)
        memory.told = notes

    async def _send_all(self, writes: Iterable[_Write], memory: _Memory) -> None:
        fresh = [write for write in writes if memory.sent.get(write.ref, ("", 0))[0] != write.what]
        results: list[BaseException | None] = []
        async for some in sliced(fresh):
            # Noted first, because the watch may show a write before its answer comes.
            memory.sent |= {write.ref: (write.what, time.monotonic()) for write in some}
            results += await asyncio.gather(*(self._send(write, memory) for write in some), return_exceptions=True)
        if error := next(filter(None, results), None):
            raise error

    async def _send(self, write: _Write, memory: _Memory) -> None:
        try:
            async with self._slots:
                await write.send()
            log.debug("derived group", group=str(write.ref), write=write.what)
        except (ApiError, Unreachable) as error:
            overtaken = isinstance(error, ApiError) and error.status in (
                (409,) if write.what == "create" else (404, 409)
            )
            if not overtaken:
                memory.sent.pop(write.ref, None)
                raise

    def _create(self, want: Wanted) -> _Write:
        path = _resource(want.ref).path(want.ref.namespace)
        return _Write(want.ref, "create", lambda: self._api.create(path, want.manifest()))

    def _resize(self, group: Group, want: Wanted) -> _Write:
        body = {"metadata": {"uid": group.uid}, "spec": {"schedulingPolicy": want.policy()}}
        return _Write(group.ref, f"resize to {want.minimum}", partial(self._api.patch, _path(group), body))

    def _delete(self, group: Group) -> _Write:
        return _Write(group.ref, "delete", partial(self._api.delete, _path(group), uid=group.uid))

    def _failed(self, root: Ref, error: Exception, failures: int) -> None:
        if not isinstance(error, ApiError | Unreachable | LeaseLost):
            self._failures.log(error, root=str(root))
        elif failures == FAILURES_BEFORE_EVENT and "being terminated" not in str(error):
            log.warning("cannot write derived groups", root=str(root), error=str(error))
            note = Note("FailedGroupWrite", f"py-scheduler can't write the groups, and keeps trying: {error}", True)
            self._record(self._memories[root].source, note)

    def _record(self, source: Source | None, note: Note) -> None:
        if source is not None and source.uid:
            resource = resource_of(KINDS[source.ref.kind], source.api_version.rpartition("/")[2])
            subject = Subject(resource, source.ref.namespace, source.ref.name, source.uid)
            self._recorder.record(subject, reason=note.reason, note=note.message, warning=note.warning)


def _resource(ref: Ref) -> Resource:
    return resource_of(KINDS[ref.kind])


def _path(group: Group) -> str:
    return _resource(group.ref).path(group.ref.namespace, group.ref.name)
