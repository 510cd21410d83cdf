"""Roots whose attempts have run out of time while an index of the cluster was being built.

What was built is kept, so such a root is simply tried again. For a head start it keeps its place in the queue. After
that no attempt builds any more: each root that needs the index stands aside at once, and those that need none go first.
The index is then finished a slice at a time, in a share of the time or whatever is idle.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from py_scheduler.engine import work
from py_scheduler.engine.nodes.cluster import Cluster
from py_scheduler.engine.pace import Pace, Ration, Turns
from py_scheduler.model.meta import Ref


class IndexWait:
    def __init__(self, cluster: Cluster, pace: Pace) -> None:
        self._cluster = cluster
        self._slice = pace.step
        self._head_start = Ration(pace.slow_share, pace.head_start)
        self._aside: list[Ref] = []
        self._turns = Turns(pace)

    @contextmanager
    def attempt(self, now: float) -> Iterator[None]:
        """Goes around an attempt on the cluster, inside its allowance."""
        self._cluster.defers_indexes = self._head_start.clear_at > now
        try:
            yield
        finally:
            self._cluster.defers_indexes = False
            if self._aside:
                self._turns.others_spent(work.spent())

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
        with suppress(work.Overrun), work.allowance(self._slice):
            self._cluster.finish_indexes()
        return True

    def take_ended(self) -> list[Ref]:
        """The roots that need stand aside no longer."""
        if self._cluster.indexing:
            return []
        ended, self._aside = self._aside, []
        return ended
