"""Lets the world show a decision as carried out, until we hear otherwise. A large one takes several steps."""

from collections import defaultdict
from collections.abc import Iterator

from py_scheduler.engine import work
from py_scheduler.engine.decisions import Bind, Decision, Evict
from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.room.stand_ins import StandIns, merged
from py_scheduler.engine.world import World
from py_scheduler.model.meta import Ref

POD_TICKS = 40
PODS_AT_ONCE = 128  # of one node


class Recording:
    """No root may be planned until it is complete, or `lets_others_plan`."""

    def __init__(self, decision: Decision, world: World, *, behind_stand_ins: bool = False) -> None:
        """`behind_stand_ins` is only for a plan that holds wherever it has its room: see `Attempter.needs_only_room`.

        Stand-ins then keep that room, which is quick to arrange, and the pods take their places node by node.
        """
        self.decision = decision
        self.lets_others_plan = False
        self._world = world
        if behind_stand_ins and isinstance(decision, Bind):
            self._pieces = self._assume_in_turns(decision)
        else:
            self._pieces = self._assume()

    def advance(self, ticks: float) -> bool:
        """Returns whether it is complete."""
        end = work.spent() + ticks
        return all(work.spent() < end for _ in self._pieces)

    def _assume(self) -> Iterator[None]:
        if isinstance(self.decision, Bind):
            for placement in self.decision.placements:
                work.count(POD_TICKS)
                self._world.assume_bound(placement)
                yield
        elif isinstance(self.decision, Evict):
            for victim in self.decision.victims:
                work.count(POD_TICKS)
                self._world.assume_evicted(victim.uid)
                yield

    def _assume_in_turns(self, plan: Bind) -> Iterator[None]:
        world, stand_ins = self._world, StandIns(self._world.cluster, "planned")
        by_node: defaultdict[str, list[Placement]] = defaultdict(list)
        for placement in plan.placements:
            work.count(0.5)
            by_node[placement.node].append(placement)
            yield
        batches: dict[Ref, list[Placement]] = {}
        for node, placements in by_node.items():
            for start in range(0, len(placements), PODS_AT_ONCE):
                key = Ref("Node", str(start), node)
                batches[key] = placements[start : start + PODS_AT_ONCE]
                stand_ins.put(key, merged(batches[key]))
                yield
        self.lets_others_plan = True
        for key, batch in batches.items():
            stand_ins.withdraw(key)
            for placement in batch:
                work.count(POD_TICKS)
                world.assume_bound(placement)
                if placement.pod.uid not in world.pods:
                    world.news.room_freed([placement.node], far=True)
            yield
