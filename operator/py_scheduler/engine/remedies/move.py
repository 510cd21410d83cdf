"""Moves pods out of the way of a root that has waited long, if `defragment` is on. See also `engine/places.py`."""

import math
from dataclasses import dataclass, replace

from py_scheduler.engine.decisions import Cause, Evict
from py_scheduler.engine.nodes.plugin import Change
from py_scheduler.engine.policy import Claim
from py_scheduler.engine.remedies.evicting import EvictingRemedy
from py_scheduler.engine.remedies.remedy import Case, Proposal, waiting_since
from py_scheduler.engine.room.displacement import displace
from py_scheduler.engine.room.moves import Moves, enough_in_all, find_moves, may_be_moved
from py_scheduler.engine.room.occupancy import PodClasses
from py_scheduler.engine.roots import Root
from py_scheduler.engine.search.problem import StepBudget
from py_scheduler.engine.search.solver import DEFAULT_STEPS
from py_scheduler.engine.verdicts import facts, wording
from py_scheduler.model.backoff import backoff
from py_scheduler.model.pods import Pod

# A budget that relents, and a pod that comes of age, make no news.
RECHECK_SECONDS = 60.0
# Between one root's rounds of moves. There is a second only if the first was in vain.
FIRST_PAUSE, LONGEST_PAUSE = 30.0, 1800.0


@dataclass(frozen=True)
class Rounds:
    count: int = 0
    pause_ends: float = 0.0


class Move(EvictingRemedy):
    def propose(self, case: Case, so_far: Proposal) -> Proposal:
        retries, due = so_far.retries, self.due(case.root)
        if not case.needs_room or due == math.inf or case.may_yet_fit or retries.bind.failures:
            return so_far
        due = max(due, retries.eviction.after, retries.remedies.get(Rounds).pause_ends)
        if case.now < due:
            refusal = retries.eviction.refusal if retries.remedies.get(Rounds).count else ""
            return so_far.noting(*[facts.MoveRefused(refusal, retries.eviction.namespaces)] * bool(refusal), until=due)
        so_far = replace(so_far, wakes=so_far.wakes | Change.POD_LEFT | Change.NODE)
        if not enough_in_all(case.goal, case.rules, case.nodes):
            return so_far
        if self._room_is_coming(case, so_far):
            return so_far.noting(until=case.now + RECHECK_SECONDS)
        if found := self._search(case, so_far):
            return self._move(case, so_far, found)
        retries = replace(retries, eviction=replace(retries.eviction, protected=frozenset()))
        return replace(so_far, retries=retries).noting(until=case.now + RECHECK_SECONDS)

    def due(self, root: Root) -> float:
        if not self.settings.defragment or root.never_preempts:
            return math.inf
        return waiting_since(root) + self.settings.reserve_after_seconds

    def _search(self, case: Case, so_far: Proposal) -> Moves | None:
        world, settled = self.world, case.now - self.settings.reserve_after_seconds

        def may_move(pod: Pod) -> bool:
            return (pod.started or pod.created) <= settled and may_be_moved(pod, case.rules, world)

        victims = self._victims(self.policy.right_to_move(case.order), case, so_far)
        return find_moves(case.goal, case.rules, case.nodes, victims, may_move)

    def _room_is_coming(self, case: Case, so_far: Proposal) -> bool:
        """Whether the root fits once the pods that are terminating have gone."""
        if not any(each.terminating for each in case.cluster.index(PodClasses).present):
            return False
        nobody = self._victims(Claim(case.order.priority + 1, lambda _: False), case, so_far)
        return bool(displace(case.goal, case.rules, case.nodes, nobody, StepBudget(DEFAULT_STEPS)))

    def _move(self, case: Case, so_far: Proposal, found: Moves) -> Proposal:
        ref, retries = case.root.ref, so_far.retries
        pods = [each.pod for each in found.moved]
        count = retries.remedies.get(Rounds).count + 1
        rounds = Rounds(count, case.now + backoff(count, FIRST_PAUSE, LONGEST_PAUSE))
        so_far = replace(so_far, retries=replace(retries, remedies=retries.remedies.having(rounds)))
        eviction = Evict(ref, found.placements, pods, Cause.MOVE, wording.moved(ref), str(ref), found.moved)
        return self._evicting(eviction, frozenset(pod.uid for pod in pods), case, so_far)
