"""The low lane: writes of status, conditions and events, which must never slow a bind.

- Only the latest write of a key is sent, and two writes of one key are never in flight together.
- Writes go at `qps`, or at `busy_qps` while binds are in flight, so they yield but never starve.
- A write that fails for a passing reason is tried again. One whose object is gone is dropped.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass

import structlog

from py_scheduler.kube.api import ApiError, Unreachable
from py_scheduler.kube.lease import LeaseLost
from py_scheduler.kube.pacing import Pace
from py_scheduler.model.backoff import backoff

Write = Callable[[], Awaitable[object]]

MAX_ATTEMPTS = 6  # for expendable writes, and for refusals that may or may not pass
FIRST_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS = 0.1, 15.0
BURST_SECONDS = 0.1
GATHER_SECONDS = 0.02  # a few writes at each waking cost less than one
EXPENDABLE_TURN = 4  # with both kinds waiting, one write in this many is an expendable one

log = structlog.get_logger()


@dataclass(slots=True)
class _Entry:
    write: Write
    expendable: bool
    attempts: int = 0
    retry: asyncio.TimerHandle | None = None


class Writer:
    """Run `run()` as a task."""

    def __init__(
        self,
        *,
        busy: Callable[[], bool] = lambda: False,
        qps: float = 400,
        busy_qps: float = 10,
        concurrency: int = 8,
        limit: int = 200_000,
        expendable_limit: int = 20_000,
    ) -> None:
        self.dropped = 0  # writes given up for lack of room or after errors, not counting those of vanished objects
        self._busy = busy
        self._qps = qps
        self._busy_qps = min(busy_qps, qps)
        self._concurrency = concurrency
        self._limit = limit
        self._expendable_limit = expendable_limit
        self._entries: dict[Hashable, _Entry] = {}  # the latest write of each key, until it is settled
        self._essential: OrderedDict[Hashable, None] = OrderedDict()
        self._expendable: OrderedDict[Hashable, None] = OrderedDict()
        self._in_flight: dict[Hashable, asyncio.Task[None]] = {}
        self._turn = 0
        self._changed = asyncio.Event()
        self._idle = asyncio.Event()
        self._idle.set()

    def __len__(self) -> int:
        return len(self._entries)

    def submit(self, key: Hashable, write: Write, *, expendable: bool = False) -> bool:
        """Queue a write in place of any earlier one of this key. False means that there was no room for it.

        Expendable writes, such as events, go after the others, and the oldest of them make room for new writes.
        """
        entry = _Entry(write, expendable)
        if (earlier := self._entries.get(key)) is not None:
            entry.attempts, entry.retry = earlier.attempts, earlier.retry
            if earlier.expendable != expendable:
                self._queue_of(earlier).pop(key, None)
        elif len(self._entries) >= self._limit or (expendable and len(self._expendable) >= self._expendable_limit):
            self.dropped += 1
            if not self._expendable:
                return False
            self.cancel(next(iter(self._expendable)))
        self._entries[key] = entry
        self._idle.clear()
        if entry.retry is None and key not in self._in_flight:
            self._enqueue(key)
        return True

    def cancel(self, key: Hashable) -> None:
        """Forget a key's write. One that is already in flight may still land, but is not tried again."""
        if (entry := self._entries.pop(key, None)) is not None:
            self._queue_of(entry).pop(key, None)
            if entry.retry is not None:
                entry.retry.cancel()
            self._note_idle()

    async def drain(self) -> None:
        """Wait until nothing is left to write. Bound the wait yourself: the server may be down."""
        await self._idle.wait()

    async def run(self) -> None:
        pace = Pace(BURST_SECONDS, GATHER_SECONDS)
        try:
            while True:
                if not (self._essential or self._expendable) or len(self._in_flight) >= self._concurrency:
                    self._changed.clear()
                    await self._changed.wait()
                    continue
                await pace.turn(self._busy_qps if self._busy() else self._qps)
                if self._essential or self._expendable:  # the writes may have been cancelled meanwhile
                    key = self._next_key()
                    self._in_flight[key] = asyncio.create_task(self._attempt(key, self._entries[key]))
        finally:
            for task in self._in_flight.values():
                task.cancel()

    def _queue_of(self, entry: _Entry) -> OrderedDict[Hashable, None]:
        return self._expendable if entry.expendable else self._essential

    def _enqueue(self, key: Hashable) -> None:
        entry = self._entries[key]
        entry.retry = None
        self._queue_of(entry)[key] = None
        self._changed.set()

    def _next_key(self) -> Hashable:
        self._turn = (self._turn + 1) % EXPENDABLE_TURN
        queue = (self._essential or self._expendable) if self._turn else (self._expendable or self._essential)
        return queue.popitem(last=False)[0]

    async def _attempt(self, key: Hashable, entry: _Entry) -> None:
        pause = None
        try:
            if self._entries.get(key) is entry:
                await entry.write()
        except LeaseLost:
            pass
        except (ApiError, Unreachable) as error:
            pause = self._pause_after(key, entry, error)
        except Exception:
            self.dropped += 1
            log.exception("cannot write", key=str(key))
        finally:
            del self._in_flight[key]
        if (latest := self._entries.get(key)) is not None:
            if pause is not None:
                latest.attempts = entry.attempts + 1
                latest.retry = asyncio.get_running_loop().call_later(pause, self._enqueue, key)
            elif latest is entry:
                del self._entries[key]
            else:
                latest.attempts = 0
                self._enqueue(key)
        self._changed.set()
        self._note_idle()

    def _pause_after(self, key: Hashable, entry: _Entry, error: ApiError | Unreachable) -> float | None:
        """How long to wait before the next attempt, or None to give the write up."""
        pause = backoff(entry.attempts + 1, FIRST_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS)
        passing = doubtful = True
        if isinstance(error, ApiError):
            if _is_moot(error):
                return None
            # A server that has just started refuses for a moment what it will then allow.
            passing, doubtful = error.transient, error.transient or error.status in (403, 409)
            pause = max(pause, error.retry_after or 0)
        if (passing and not entry.expendable) or (doubtful and entry.attempts + 1 < MAX_ATTEMPTS):
            return pause
        self.dropped += 1
        log.warning("cannot write", key=str(key), error=str(error))
        return None

    def _note_idle(self) -> None:
        if not self._entries and not self._in_flight:
            self._idle.set()


def _is_moot(error: ApiError) -> bool:
    """Whether the object is gone, has been replaced by another of its name, or has been created already."""
    return (
        error.status == 404
        or error.reason == "AlreadyExists"
        or (error.status == 409 and "UID" in error.message)
        or (error.status == 422 and "metadata.uid" in error.message)
        or (error.status == 403 and "being terminated" in error.message)
    )
