"""Keeps memory level. The garbage collector runs seldom, since each collection holds up binds."""

import ctypes
import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager

RELEASE_SECONDS = 60.0
TLS_BUFFER_BYTES = 256 << 10  # what uvloop sets aside for each connection. Few ever use more than a page of it
# From so many on, arrays of two numbers for each node are as large as those buffers.
MANY_NODES = TLS_BUFFER_BYTES // 16

# Only glibc has these, and needs them: it keeps the holes that TLS buffers leave in its heap.
_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
_tune = getattr(ctypes.CDLL(None), "mallopt", None) if _trim else None
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGEST_THRESHOLD = 32 << 20


def collect_rarely() -> None:
    """Records hold no cycles, so frequent collections would find little.

    The middle generation is kept small, since collecting it can't be interrupted.
    """
    gc.set_threshold(20_000, 2, 1000)


def map_large_blocks(node_count: int) -> None:
    """Gives TLS buffers fresh pages, which take no memory until they are written, unless the heap has room.

    By itself glibc soon takes such blocks from its heap, where the pages have been used before. As connections come
    and go, ever more of those pages are then stuck under buffers. With many nodes that is the lesser evil, since fresh
    pages for each array would make planning over twice as slow.
    """
    if _tune is not None:
        threshold = TLS_BUFFER_BYTES if node_count < MANY_NODES else _LARGEST_THRESHOLD
        _tune(_M_MMAP_THRESHOLD, threshold)
        _tune(_M_TRIM_THRESHOLD, 2 * threshold)  # the ratio that glibc keeps by itself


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


async def keep_level(count_nodes: Callable[[], int] | None = None, every: float = RELEASE_SECONDS) -> None:
    """Runs until cancelled. Left to its thresholds, the collector would reach old cycles once in a million pods."""
    import asyncio  # slow to import, and the commands that only read files have no other use for it

    while True:
        if count_nodes is not None:
            map_large_blocks(count_nodes())
        await asyncio.sleep(every)
        gc.collect()
        if _trim is not None:
            _trim(ctypes.c_size_t(0))
