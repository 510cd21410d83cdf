"""Keeps a reservation's places, and the pods that it waits for, up to date."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from py_scheduler.engine import work
from py_scheduler.engine.nodes.cluster import Cluster
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.room.displacement import displace
from py_scheduler.engine.room.finishers import Finishers
from py_scheduler.engine.room.holds import Hold
from py_scheduler.engine.room.sparing import without_needless_units
from py_scheduler.engine.room.units import Displacement, Unit
from py_scheduler.engine.roots import Root
from py_scheduler.engine.search.goal import Goal
from py_scheduler.engine.search.problem import StepBudget
from py_scheduler.engine.search.replay import current, replay
from py_scheduler.engine.world import World


def uids_of(units: Iterable[Unit]) -> frozenset[str]:
    return frozenset(each.pod.uid for unit in work.each(units, 0.3) for each in unit.placements)


@dataclass(frozen=True)
class ReservedRoom:
    """The cluster is left as it was. A hold keeps its very list of placements unless they change."""

    root: Root
    goal: Goal
    rules: Rules
    cluster: Cluster
    world: World
    now: float

    def as_it_stands(self, hold: Hold) -> Hold | None:
        """With the pods that are in its way now. None if its nodes could not serve even once they have emptied."""
        cluster, nodes = self.cluster, Nodes(self.cluster)
        placements = current(self.goal, hold.placements, cluster)
        if placements is None:
            return None
        blockers = frozenset(filter(cluster.placements.__contains__, work.each(hold.blockers, 0.1)))
        with cluster.trial():
            for uid in blockers:
                cluster.lift(uid)
            if (placed := replay(placements, self.rules, nodes)) is None:
                # Pods that were let in since will end too.
                finishers = Finishers(self.root, self.world, cluster, self.now)
                there = [each for node in hold.nodes for each in cluster.on_node(node).values()]
                units = list(dict.fromkeys(filter(None, map(finishers.unit, work.each(there, 1)))))
                if (found := without_needless_units(Displacement(placements, units), self.rules, nodes)) is None:
                    return None
                blockers |= (newcomers := uids_of(found.units))
                for uid in newcomers:
                    cluster.lift(uid)
                placed = replay(placements, self.rules, nodes)
        if placed is None:
            return None
        same = [each.grants for each in placed] == [each.grants for each in hold.placements]
        return replace(hold, placements=hold.placements if same else placed, blockers=blockers)

    def with_free_places(self, hold: Hold, open_nodes: Nodes, budget: StepBudget, draft: Hold | None) -> Hold:
        """Gives up places that are still taken for any that are free now on others of the `open_nodes`.

        It never begins to wait for other pods, since a reservation that kept moving would collect nothing.
        """
        cluster, nodes = self.cluster, Nodes(self.cluster)
        taken = {cluster.placements[uid].node for uid in work.each(hold.blockers, 0.3)}
        waiting = {pod.shape: pod for pod, node, _ in work.each(hold.placements, 0.5) if node in taken}
        own = nodes.layout.column(dict.fromkeys(hold.nodes, 1)) > 0
        usable = own.copy()
        for pod in waiting.values():
            usable[open_nodes.positions] |= self.rules.feasible(pod, open_nodes)
        if (usable == own).all():
            return hold
        scope, resources = nodes.where(usable), sorted({name for shape in waiting for name in shape.requests})
        offer = hold.blockers, tuple(scope.names), *(scope.free(name).tobytes() for name in resources)
        if offer == hold.declined:
            return hold
        finishers = Finishers(self.root, self.world, cluster, self.now, among=hold.blockers)
        found = displace(self.goal, self.rules, scope, finishers, budget, draft)
        if found and (blockers := uids_of(found.units)) < hold.blockers:
            return replace(hold, placements=found.placements, blockers=blockers)
        return replace(hold, declined=offer)
