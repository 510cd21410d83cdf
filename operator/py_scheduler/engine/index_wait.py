"""Roots whose attempts have run out of time while an index of the cluster was being built.

What was built is kept, so such a root is simply tried again. For a head start it keeps its place in the queue. After
that it stands aside until the upkeep has finished the index, and roots that need none go first.
"""

from py_scheduler.engine.nodes.cluster import Cluster
from py_scheduler.engine.pace import Pace, Ration
from py_scheduler.model.meta import Ref


class IndexWait:
    def __init__(self, cluster: Cluster, pace: Pace) -> None:
        self._cluster = cluster
        # Only the attempts are charged. The upkeep between them takes about as long again.
        self._head_start = Ration(pace.slow_share, pace.head_start / 2)
        self._aside: list[Ref] = []

    def sets_aside(self, root: Ref, ticks: float, now: float) -> bool:
        """Takes a root whose attempt was interrupted after so many ticks. False if it is to be tried again at once."""
        if not self._cluster.indexing:
            return False
        if self._head_start.clear_at <= now:
            self._head_start.charge(ticks, now)
            return False
        self._aside.append(root)
        return True

    def take_ended(self) -> list[Ref]:
        """The roots that need stand aside no longer."""
        if self._cluster.indexing:
            return []
        ended, self._aside = self._aside, []
        return ended
