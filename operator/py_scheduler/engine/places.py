"""Holds the new place of each pod that is moved, and hands it to the pod's replacement as a nomination.

The place is held with the standing of the root that asked for the move, so nobody who came after that root gets it.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from py_scheduler.engine import work
from py_scheduler.engine.decisions import Evict
from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.policy import Policy
from py_scheduler.engine.queue import Order
from py_scheduler.engine.room.holds import Hold, Holds
from py_scheduler.engine.room.moves import comes_back_alike
from py_scheduler.engine.roots import Root, root_of
from py_scheduler.engine.world import World
from py_scheduler.model.meta import Ref
from py_scheduler.model.moves import MOST_MOVES, Identity, MovesMark, identity, moves_mark
from py_scheduler.model.pods import Pod, State

PATIENCE = 600.0  # for a replacement, from the end of the moved pod's grace period
REVIEW_SECONDS = 5.0


class Places:
    def __init__(self, world: World, holds: Holds, policy: Policy) -> None:
        self.alarm = math.inf
        self._world = world
        self._holds = holds
        self._policy = policy
        self._open: dict[Identity, list[Hold]] = {}
        self._until: dict[Hold, float] = {}

    def begin(self, eviction: Evict, order: Order, now: float) -> None:
        leaving = frozenset(pod.uid for pod in eviction.victims)
        for placement in eviction.moves:
            self._hold(placement, order, leaving, now)

    def call_off(self, eviction: Evict) -> None:
        """For those of its pods that stay."""
        for pod in eviction.victims if eviction.moves else ():
            if (present := self._world.pods.get(pod.uid)) and present.state is State.BOUND:
                for hold in [each for each in self._open.get(identity(pod), ()) if each.order.ref == pod.ref]:
                    self._end(hold)

    def hear(self, changed: Iterable[Ref]) -> None:
        """Takes the pending pods that are new or have changed."""
        if self._open:
            for pod in filter(None, map(self._world.pending.get, sorted(changed))):
                work.count(2)
                if identity(pod) in self._open:
                    self._hand_over(pod)

    def review(self, now: float) -> None:
        """Ends the holds for which no pod will come."""
        if now < self.alarm:
            return
        for hold in list(self._until):
            work.count(10)
            pod = hold.placements[0].pod
            if (leaving := self._world.pods.get(pod.uid)) and leaving.deleted:
                self._until[hold] = max(self._until[hold], leaving.deleted + PATIENCE)
            if now >= self._until[hold] or not comes_back_alike(pod, self._world):
                self._end(hold)
        self.alarm = now + REVIEW_SECONDS if self._open else math.inf

    def restore(self, now: float) -> None:
        """For a new leader."""
        pods = self._world.pods.values()
        marks = [(pod, mark) for pod in pods if pod.annotations and (mark := moves_mark(pod))]
        wanted = {move.identity for _, mark in marks for move in mark.moves}
        kin: defaultdict[Identity, list[Pod]] = defaultdict(list)
        for pod in pods if wanted else ():
            if pod.state in (State.PENDING, State.BOUND) and identity(pod) in wanted:
                kin[identity(pod)].append(pod)
        for pod, mark in sorted(marks, key=lambda each: -each[1].time):
            self._restore(mark, self._policy.order(Root(pod.ref, [pod])), kin, now)

    def _restore(self, mark: MovesMark, order: Order, kin: dict[Identity, list[Pod]], now: float) -> None:
        """It takes the replacements that it finds out of `kin`."""
        leaving = frozenset(move.pod for move in mark.moves)
        for move in mark.moves[:MOST_MOVES]:
            old = self._world.pods.get(move.pod)
            if old and old.state is not State.TERMINATING:
                continue
            newer = [pod for pod in kin[move.identity] if pod.created >= mark.time and pod.uid not in leaving]
            new = min(newer, key=lambda pod: (pod.node != move.node, pod.node is None), default=None)
            if new:
                kin[move.identity].remove(new)
            since = (old and old.deleted) or min(mark.time, now)
            if (model := new or old) and model.state is not State.BOUND and (new or now < since + PATIENCE):
                self._hold(Placement(model, move.node), order, leaving, since)
                if new:
                    self._hand_over(new)

    def _hold(self, placement: Placement, order: Order, leaving: frozenset[str], since: float) -> None:
        pod = placement.pod
        hold = Hold(
            order=order._replace(ref=pod.ref), placements=[placement], since=since, blockers=leaving, moved=True
        )
        self._open.setdefault(identity(pod), []).append(hold)
        self._until[hold] = since + PATIENCE
        self._holds.put_place(hold)
        self.alarm = 0.0 if self.alarm == math.inf else self.alarm

    def _hand_over(self, pod: Pod) -> None:
        own = self._holds.by_root.get(pod.ref)
        if root_of(pod, self._world) == pod.ref and not (own and own.moved):
            self._end(hold := self._open[identity(pod)][-1])
            placement = hold.placements[0]._replace(pod=pod)
            self._holds.put(replace(hold, order=hold.order._replace(ref=pod.ref), placements=[placement]))
            self._holds.in_doubt.add(pod.ref)

    def _end(self, hold: Hold) -> None:
        key = identity(hold.placements[0].pod)
        self._open[key].remove(hold)
        if not self._open[key]:
            del self._open[key]
        del self._until[hold]
        self._holds.drop_place(hold)
