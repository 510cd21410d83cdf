"""Lets a gang with no other hold keep what it can use of the nodes that have joined since it began to wait.

It does so at once, and however many others reserve. `room/new_nodes.py` says why.
"""

from dataclasses import replace

from py_scheduler.engine.remedies.remedy import Case, Proposal, Remedy, waiting_since
from py_scheduler.engine.room.holds import Kept
from py_scheduler.engine.room.new_nodes import NewNodes, lapses_at, places_on_new_nodes
from py_scheduler.engine.verdicts import facts


class KeepNewNodes(Remedy):
    def propose(self, case: Case, so_far: Proposal) -> Proposal:
        reserving = self.settings.reserve_after_seconds and self.settings.max_reservations
        if not reserving or so_far.hold or not case.needs_room or len(case.root.pods) < 2:
            return so_far
        placements = places_on_new_nodes(case.goal, case.rules, case.nodes, waiting_since(case.root), case.now)
        if not placements:
            return so_far
        former, since = self.holds.by_root.get(case.root.ref), case.now
        if former and former.keeps is Kept.NEW_NODES:
            since = former.since
            if former.placements == placements:
                placements = former.placements
        lapses = lapses_at(placements, case.nodes)
        hold = NewNodes(order=case.order, placements=placements, since=since, reservation=True, lapses=lapses)
        return replace(so_far, hold=hold).noting(facts.Reserving(tuple(hold.nodes)), until=lapses)
