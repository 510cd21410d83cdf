"""When the garbage collector runs: seldom, since each collection holds up binds, yet so that memory stays level."""

import ctypes
import gc
from collections.abc import Iterator
from contextlib import contextmanager

RELEASE_SECONDS = 60.0

# Only glibc has it, and needs it: it keeps the holes that TLS buffers leave in its heap.
_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)


def collect_rarely() -> None:
    """Records hold no cycles, so frequent collections would find little.

    The middle generation is kept small, since collecting it can't be interrupted.
    """
    gc.set_threshold(20_000, 2, 1000)


def settle() -> None:
    """What was listed lives long, and the collector would otherwise walk all of it again and again."""
    gc.freeze()


@contextmanager
def uncollected() -> Iterator[None]:
    """Loading makes millions of objects and no cycle, and looking for cycles among them would double its time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


async def keep_level(every: float = RELEASE_SECONDS) -> None:
    """Runs until cancelled. Left to its thresholds, the collector would reach old cycles once in a million pods."""
    import asyncio  # slow to import, and the commands that only read files have no other use for it

    while True:
        await asyncio.sleep(every)
        gc.collect()
        if _trim is not None:
            _trim(ctypes.c_size_t(0))
