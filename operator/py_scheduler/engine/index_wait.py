"""Roots whose attempts have run out of time while an index of the cluster was being built.

What was built is kept, so such a root is simply tried again. For a head start it keeps its place in the queue. After
that no attempt builds any more: each root that needs the index stands aside at once, and those that need none go first.
The index is then finished a slice at a time, in a share of the time or whatever is idle.

A new index also makes and keeps counts and arrays when they are first read. An attempt that runs out of time over those
is tried again too, for one more head start, since in the slow lane it would build the whole index anew.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from py_scheduler.engine import work
from py_scheduler.engine.nodes.cluster import Cluster
from py_scheduler.engine.pace import Pace, Ration, Turns
from py_scheduler.model.meta import Ref

LARGE_SHARE = 0.25  # of an attempt's ticks


class IndexWait:
    def __init__(self, cluster: Cluster, pace: Pace) -> None:
        self._cluster = cluster
        self._pace = pace
        self._head_start = Ration(pace.slow_share, pace.head_start)
        self._aside: list[Ref] = []
        self._ticks_for_retries = 0.0
        self._cached_before = 0.0  # `Cluster.cached_ticks` when the latest attempt began
        self._turns = Turns(pace)

    @contextmanager
    def attempt(self, now: float) -> Iterator[None]:
        """Goes around an attempt on the cluster, inside its allowance."""
        self._cluster.defers_indexes = self._head_start.clear_at > now
        self._cached_before = self._cluster.cached_ticks
        try:
            yield
        finally:
            self._cluster.defers_indexes = False
            if self._aside:
                self._turns.others_spent(work.spent())

    def was_at_fault(self, ticks: float) -> bool:
        """Call it once for an attempt that was interrupted after so many ticks. Whether an index took its time."""
        if self._cluster.indexing:
            self._ticks_for_retries = self._pace.head_start
        elif self._ticks_for_retries > 0 and self._cluster.cached_ticks - self._cached_before > LARGE_SHARE * ticks:
            self._ticks_for_retries -= ticks
        else:
            return False
        return True

    def sets_aside(self, root: Ref, ticks: float, now: float) -> bool:
        """Takes a root whose attempt was interrupted after so many ticks. False if it is to be tried again at once."""
        if not self._cluster.indexing:
            return False
        if self._head_start.clear_at <= now:
            self._head_start.charge(ticks, now)
            return False
        self._aside.append(root)
        return True

    def build(self, *, others_wait: bool) -> bool:
        """Works on the unfinished indexes for one slice, if it is their turn. Returns whether it did."""
        if not self._cluster.indexing or (others_wait and not self._turns.due):
            return False
        self._turns.taken()
        with suppress(work.Overrun), work.allowance(self._pace.step):
            self._cluster.finish_indexes()
        return True

    def take_ended(self) -> list[Ref]:
        """The roots that need stand aside no longer."""
        if self._cluster.indexing:
            return []
        ended, self._aside = self._aside, []
        return ended
