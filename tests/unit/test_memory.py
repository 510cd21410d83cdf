"""Cycles that outlived the young collections are freed too."""

import gc
import weakref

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
