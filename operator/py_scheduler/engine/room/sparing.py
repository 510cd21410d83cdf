"""Finds which of the pods that were cleared out of a placement's way really have to go."""

from collections import Counter, defaultdict

from py_scheduler.engine import work
from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.nodes.plugin import Cure
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.room.units import Displacement, Unit, costliest_first, lift
from py_scheduler.engine.search.replay import replay
from py_scheduler.model.pods import Pod


def without_needless_units(found: Displacement, rules: Rules, nodes: Nodes) -> Displacement | None:
    """None if the placements fail with the units gone. The cluster is left as it was."""
    with nodes.cluster.trial():
        units = Sparing(found.placements, rules, nodes).needed(found.units)
        if units is None:
            return None
        # What was granted while more units were gone may belong to one that stays.
        granted = any(each.grants for each in work.each(found.placements, 0.1))
        regranted = granted and replay(found.placements, rules, nodes)
    return Displacement(regranted or found.placements, units)


class Sparing:
    """Puts units back, the costliest first, for as long as the placements still pass. Use it within a trial."""

    def __init__(self, placements: list[Placement], rules: Rules, nodes: Nodes) -> None:
        self._placements = placements
        self._rules = rules
        self._nodes = nodes
        self._on_node: defaultdict[str, list[Pod]] = defaultdict(list)
        self._wanted: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for pod, node, _ in work.each(placements, 5):
            self._on_node[node].append(pod)
            self._wanted[node].update({name: n for name, n in pod.shape.requests.items() if rules.checks(name)})

    def needed(self, units: list[Unit]) -> list[Unit] | None:
        """The units that must go. None if the placements fail with all of them gone, because they needed one."""
        lift(units, self._nodes.cluster)
        if not self._passes():
            return None
        # Putting a pod back can even out a spread, so that a unit which was needed no longer is.
        while True:
            needed = self._spare(costliest_first(units))
            if len(needed) == len(units):
                return needed
            units = needed

    def _spare(self, units: list[Unit]) -> list[Unit]:
        """Puts back each unit that it can, and returns the rest.

        A unit is checked only on its own nodes. If the full check then fails, each half of the list is tried by itself.
        """
        cluster = self._nodes.cluster
        checkpoint = cluster.checkpoint()
        needed = [unit for unit in work.each(units, 3) if not self._restore(unit)]
        if len(needed) == len(units) or self._passes():
            return needed
        cluster.rollback(checkpoint)
        half = len(units) // 2
        return self._spare(units[:half]) + self._spare(units[half:]) if half else units

    def _restore(self, unit: Unit) -> bool:
        if any(map(self._takes_needed_room, work.each(unit.placements, 0.3))):
            return False
        cluster = self._nodes.cluster
        checkpoint = cluster.checkpoint()
        shared = set()
        for placement in work.each(unit.placements, 1):
            cluster.place(placement)
            if placement.node in self._on_node:
                shared.add(placement.node)
        if all(map(self._passes_on, shared)):
            return True
        cluster.rollback(checkpoint)
        return False

    def _takes_needed_room(self, placement: Placement) -> bool:
        """Whether a pod's requests alone leave too little, which is the usual case and quick to see."""
        if placement.node not in self._wanted:
            return False
        there, requests = self._nodes.only(placement.node), placement.pod.shape.requests
        wanted = self._wanted[placement.node]
        work.spend(3 + 3 * len(wanted))
        return any(there.free(name).item() < wanted[name] + requests[name] for name in wanted if name in requests)

    def _passes_on(self, node: str) -> bool:
        there = self._nodes.only(node)
        with self._nodes.cluster.trial():
            for pod in self._on_node[node]:
                if not self._rules.feasible(pod, there, Cure.PLACEMENT)[0]:
                    return False
                self._rules.place(pod, node, self._nodes.cluster)
        return True

    def _passes(self) -> bool:
        with self._nodes.cluster.trial():
            return replay(self._placements, self._rules, self._nodes) is not None
