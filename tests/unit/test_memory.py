"""Cycles that outlived the young collections are freed too, and idle TLS buffers keep no pages from being freed."""

import gc
import platform
import subprocess
import sys
import weakref

import pytest

from py_scheduler import memory
from tests.support.transport import in_loop, running
from tests.support.waiting import eventually


class Cycle:
    def __init__(self):
        self.itself = self


@in_loop
async def test_an_old_cycle_is_freed_in_every_round():
    gc.disable()
    try:
        async with running(memory.keep_level(every=0.01)):
            for _ in range(2):
                cycle = Cycle()
                gc.collect()
                reference = weakref.ref(cycle)
                del cycle
                gc.collect(1)
                assert reference() is not None
                await eventually(lambda reference=reference: reference() is None)
    finally:
        gc.enable()


# A process of its own, since the setting can't be undone. It prints how many of 100 buffers got a mapping of their own.
BUFFERS = """
import asyncio, contextlib, ctypes, sys
from py_scheduler import memory

class Counts(ctypes.Structure):
    _fields_ = [("before", ctypes.c_int * 3), ("mappings", ctypes.c_int), ("after", ctypes.c_int * 6)]

libc = ctypes.CDLL(None)
libc.mallinfo.restype = Counts
bytearray(8 << 20)  # once a large block is freed, glibc takes all smaller ones from its heap
counts = iter(map(int, sys.argv[1:]))
with contextlib.suppress(RuntimeError):  # the counts have run out
    asyncio.run(memory.keep_level(lambda: next(counts), every=0))
before = libc.mallinfo().mappings
buffers = [bytearray(memory.TLS_BUFFER_BYTES) for _ in range(100)]
print(libc.mallinfo().mappings - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the setting is glibc's")
@pytest.mark.parametrize(
    ("node_counts", "mapped"), [([], False), ([5000], True), ([5000, 50_000], False), ([50_000, 5000], True)]
)
def test_tls_buffers_get_fresh_pages_unless_the_arrays_of_nodes_would_too(node_counts, mapped):
    count = int(subprocess.check_output([sys.executable, "-P", "-c", BUFFERS, *map(str, node_counts)]))
    assert count > 90 if mapped else count == 0
