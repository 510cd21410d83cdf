"""Tells waiting gangs their place in the queue, and when they may start.

One bind moves every root behind it, so not all can be told. A gang's status gets the latest values whenever it is
written anyway. Beyond that, only the few that are furthest off are corrected in each round.
"""

import asyncio
import heapq
import time
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from py_scheduler.controllers.slices import SLICE, rest_after
from py_scheduler.engine.queue import Order
from py_scheduler.engine.room.estimates import estimated_start
from py_scheduler.engine.scheduler import Scheduler
from py_scheduler.model.groups import COMPOSITE, LEAF, Estimate, Group
from py_scheduler.model.meta import Ref

ROUND_SECONDS = 2.0
WRITES_PER_ROUND = 8
TOLERANCE = 0.1  # of a position, and of the time until an estimate
LEAST_SHIFT_SECONDS = 60
AT_ONCE = 8 * SLICE
WAITING = ("Pending", "Degraded")  # the phases in which a root shows them


class Outlook(NamedTuple):
    position: int | None = None
    start: Estimate | None = None


NO_OUTLOOK = Outlook()


class Positions:
    """Run `run()` as a task. `report` is called with each group whose status should be written again."""

    def __init__(self, scheduler: Scheduler, report: Callable[[Ref], None]) -> None:
        self._scheduler = scheduler
        self._report = report
        self._latest: dict[Ref, Outlook] = {}
        # By UID. The status itself won't do: under the first release's CRDs the server drops these fields.
        self._written: dict[str, Outlook] = {}

    async def run(self) -> None:
        while True:
            seconds, steps = 0.0, self.round(time.time())
            while True:
                began = time.thread_time()
                done = next(steps, True)
                seconds += time.thread_time() - began
                if done:
                    break
                await asyncio.sleep(0)
            await asyncio.sleep(max(ROUND_SECONDS, 2 * rest_after(seconds)))

    def to_write(self, group: Group) -> Outlook:
        """Call it when the status of a gang that waits is being written."""
        outlook = self._written[group.uid] = self._latest.get(group.ref, NO_OUTLOOK)
        return outlook

    def round(self, now: float) -> Iterator[None]:
        """It pauses at each `yield`, and the world may change meanwhile."""
        world, latest, written = self._scheduler.world, {}, {}
        errors: list[tuple[float, int, Ref]] = []
        lines: Counter[str] = Counter()
        runs: list[list[Order]] = []
        orders = self._scheduler.queue.orders()
        while some := sorted(islice(orders, AT_ONCE)):
            runs.append(some)
            yield
        for count, order in enumerate(heapq.merge(*runs), 1):
            if count % AT_ONCE == 0:
                yield
            if order.ref in world.homes.by_ref:
                continue
            lines[order.line] += 1
            if order.ref.kind in (LEAF, COMPOSITE) and (group := world.forest.group(order.ref)):
                start = estimated_start(self._scheduler.holds.by_root.get(order.ref), world, now)
                outlook = latest[order.ref] = Outlook(lines[order.line], start)
                stored = Outlook(group.status.queue_position, group.status.estimated_start)
                written[group.uid] = self._written.get(group.uid, stored)
                if group.status.phase in WAITING and (error := _error(written[group.uid], outlook, now)) > TOLERANCE:
                    errors.append((-error, lines[order.line], order.ref))
        self._latest, self._written = latest, written
        for *_, ref in heapq.nsmallest(WRITES_PER_ROUND, errors):
            self._report(ref)


def _error(shown: Outlook, true: Outlook, now: float) -> float:
    """The share by which it is off. A missing position counts for less the further back it is."""
    if not true.position or (shown.start and shown.start.basis) != (true.start and true.start.basis):
        return 1.0
    if not shown.position:
        return 1.5 * TOLERANCE + 1 / true.position
    error = abs(shown.position - true.position) / true.position
    if shown.start and true.start:
        shift = abs((shown.start.time - true.start.time).total_seconds())
        if shift >= LEAST_SHIFT_SECONDS:
            error = max(error, min(1.0, shift / max(1.0, true.start.time.timestamp() - now)))
    return error
