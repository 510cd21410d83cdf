"""A second event loop, on a thread of its own, for what must go on while a long step holds up the main one.

Nothing on it may read the engine. It gets such values through a `Relay`.
"""

import asyncio
import sys
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, Generic, Self, TypeVar

T = TypeVar("T")

# A thread demands the interpreter's lock only after waiting this long without a break. With the default of 5 ms, a main
# thread that lets go of it for an instant more often than that, as numpy and file access do, keeps it for seconds.
SWITCH_SECONDS = 0.00005


class SideLoop:
    """An async context manager, for use on the main loop. When it ends, so do all tasks on the side loop."""

    async def __aenter__(self) -> Self:
        sys.setswitchinterval(SWITCH_SECONDS)
        started: Future[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = Future()

        async def serve() -> None:
            ended = asyncio.Event()
            started.set_result((asyncio.get_running_loop(), ended))
            await ended.wait()

        self._thread = threading.Thread(target=lambda: asyncio.run(serve()), name="side loop", daemon=True)
        self._thread.start()
        self._loop, self._ended = await asyncio.wrap_future(started)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._ended.set)
        await asyncio.to_thread(self._thread.join)

    def start(self, job: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(job, self._loop)

    async def run(self, job: Coroutine[Any, Any, T]) -> T:
        """Cancelling this cancels the job."""
        return await asyncio.wrap_future(self.start(job))

    @asynccontextmanager
    async def entered(self, manager: AbstractAsyncContextManager[T]) -> AsyncIterator[T]:
        """Enters and leaves a context on the side loop."""
        value = await self.run(manager.__aenter__())
        try:
            yield value
        finally:
            await self.run(manager.__aexit__(None, None, None))


class Relay(Generic[T]):
    """A value that only the main loop may work out, for the side loop. Create it on the main loop."""

    def __init__(self, read: Callable[[], Coroutine[Any, Any, T]], first: T) -> None:
        self.latest = first
        self._read = read
        self._main = asyncio.get_running_loop()
        self._asked: asyncio.Future[None] | None = None

    async def refresh(self, seconds: float) -> bool:
        """Waits so long for `latest` to be brought up to date, and returns whether it was."""
        if self._asked is None or self._asked.done():
            self._asked = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._update(), self._main))
        done, _ = await asyncio.wait([self._asked], timeout=seconds)
        return bool(done)

    async def _update(self) -> None:
        self.latest = await self._read()
