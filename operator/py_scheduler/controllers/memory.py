"""Keeps the memory of a long-running process level, with few collections, since each one holds up binds."""

import asyncio
import ctypes
import gc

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


async def keep_level(every: float = RELEASE_SECONDS) -> None:
    """Runs until cancelled. Left to its thresholds, the collector would reach old cycles once in a million pods."""
    while True:
        await asyncio.sleep(every)
        gc.collect()
        if _trim is not None:
            _trim(ctypes.c_size_t(0))
