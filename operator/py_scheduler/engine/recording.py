"""Lets the world show a decision as carried out, until we hear otherwise. A large one takes several steps."""

from collections.abc import Iterator

from py_scheduler.engine import work
from py_scheduler.engine.decisions import Bind, Decision, Evict
from py_scheduler.engine.world import World

POD_TICKS = 40


class Recording:
    """No root may be planned until it is complete."""

    def __init__(self, decision: Decision, world: World) -> None:
        self.decision = decision
        self._pods = self._assume(world)

    def advance(self, ticks: float) -> bool:
        """Returns whether it is complete."""
        for _ in self._pods:
            work.count(POD_TICKS)
            if (ticks := ticks - POD_TICKS) <= 0:
                return False
        return True

    def _assume(self, world: World) -> Iterator[None]:
        if isinstance(self.decision, Bind):
            for placement in self.decision.placements:
                world.assume_bound(placement)
                yield
        elif isinstance(self.decision, Evict):
            for victim in self.decision.victims:
                world.assume_evicted(victim.uid)
                yield
