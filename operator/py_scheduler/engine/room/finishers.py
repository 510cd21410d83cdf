"""Which pods a root could wait out. The cost of each is how long it is expected to stay."""

import math
from collections.abc import Collection, Sequence

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import Floats
from py_scheduler.engine.nodes.cluster import Cluster, Placement
from py_scheduler.engine.room.occupancy import PodClass, PodClasses, permanent
from py_scheduler.engine.room.stays import expected_stay
from py_scheduler.engine.room.table_floors import for_reservation
from py_scheduler.engine.room.units import LiftedUnits, Need, Unit, with_others
from py_scheduler.engine.room.victim_table import current_table
from py_scheduler.engine.room.victims import bound_members, overdue
from py_scheduler.engine.roots import Root
from py_scheduler.engine.world import World
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod


class Finishers:
    """The pods that a root could wait out. The members of a gang are taken to end together."""

    def __init__(
        self,
        root: Root,
        world: World,
        cluster: Cluster,
        now: float,
        staying: Collection[str] = (),
        *,
        among: Collection[str] | None = None,
    ) -> None:
        """`staying` are the UIDs of pods not to wait for. With `among`, only those are waited for."""
        self._among = among
        self._world = world
        self._cluster = cluster
        self._now = now
        own = bound_members(root.subtree) if root.subtree and root.ref.kind != "Pod" else ()
        self._staying = {*staying, *own}
        self._units: dict[str | Ref, Unit] = {}
        present = cluster.index(PodClasses).present
        self.tiers: Sequence[tuple[float, Sequence[PodClass]]] = [(-math.inf, present)] if present else []

    def unit(self, placement: Placement) -> Unit | None:
        pod = placement.pod
        if placement.held or not pod.uses_node or not self._may_end(pod):
            return None
        work.spend(3)
        if pod.uid in self._units:
            return self._units[pod.uid]
        forest = self._world.forest
        leaf = forest.leaf_of.get(pod.uid)
        together = leaf is not None and pod.uid in forest.members[leaf].bound and (g := forest.group(leaf)) and g.gang
        key = leaf if leaf and together else pod.uid
        if key not in self._units:
            members = list(forest.members[key].bound) if isinstance(key, Ref) else []
            others = work.each(with_others(placement, members, self._cluster), 1)
            ending = [each for each in others if self._may_end(each.pod)]
            stay = max(expected_stay(each.pod, self._world, self._now) for each in work.each(ending, 2))
            # For all its pods now, since the world may lose some of them during a long search.
            self._units.update(
                dict.fromkeys([key, *(each.pod.uid for each in work.each(ending, 0.1))], Unit(ending, stay, 1))
            )
        return self._units[key]

    def counted_floors(self, need: Need, lifted: LiftedUnits) -> None:
        """A count of pods says nothing about how long they stay."""

    def floors(self, need: Need, lifted: LiftedUnits) -> Floats:
        return for_reservation(current_table(self._cluster, self._world), need, self._now)

    def _may_end(self, pod: Pod) -> bool:
        if self._among is not None and pod.uid not in self._among:
            return False
        return not (permanent(pod) or pod.uid in self._staying or overdue(pod, self._now))
