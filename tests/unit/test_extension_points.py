"""A new remedy or allocator is one class, and works with no change to the rest of the engine."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from py_scheduler.engine import scheduler
from py_scheduler.engine.decisions import Bind, Cause, Evict
from py_scheduler.engine.nodes.allocator import Allocator
from py_scheduler.engine.nodes.cluster import Grant
from py_scheduler.engine.nodes.plugin import Cure, Refusal
from py_scheduler.engine.remedies.order import REMEDIES
from py_scheduler.engine.remedies.remedy import Remedy
from py_scheduler.model.settings import Profile, Settings
from py_scheduler.plugins.registry import BUILT_IN
from tests.support.scenario import Scenario, leaf, node, nodes, pod, schedule


@dataclass(frozen=True)
class FirstSeen:
    time: float | None = None


class RestartAfterTenSeconds(Remedy):
    def propose(self, case, so_far):
        if not case.root.short:
            return so_far
        seen = so_far.retries.remedies.get(FirstSeen)
        if seen.time is None:
            own = so_far.retries.remedies.having(FirstSeen(case.now))
            return replace(so_far, retries=replace(so_far.retries, remedies=own)).noting(until=case.now + 10)
        victims = list(case.root.subtree.bound())
        return replace(so_far, action=Evict(case.root.ref, [], victims, Cause.ROLLBACK, "restart"))


def test_a_remedy_has_its_own_state_and_timer(monkeypatch):
    monkeypatch.setattr(scheduler, "REMEDIES", (*REMEDIES, RestartAfterTenSeconds))
    result = Scenario().put(node("n0", cpu=1), leaf(2, [{"on": "n0"}, {}]))
    assert result.run(9).evicted == []
    assert result.run(2).evicted == ["job-0"]


@dataclass(frozen=True)
class Seat(Grant):
    number: int


class TakenSeats:
    def __init__(self, cluster):
        self.taken = Counter()

    def update(self, placement, change):
        self.taken.update({grant.number: change for grant in placement.grants if isinstance(grant, Seat)})


class TwoSeats(Allocator):
    """The cluster has two licences, and every pod needs one."""

    def allocate(self, pod, node, cluster):
        return [Seat(number) for number in (0, 1) if not cluster.index(TakenSeats).taken[number]][:1]

    def filter(self, pod, nodes):
        yield Refusal(np.full(len(nodes), not self.allocate(pod, "", nodes.cluster)), "no seat", Cure.EVICTION)


def test_an_allocators_grants_are_planned_bound_preempted_for_and_held(monkeypatch):
    monkeypatch.setitem(BUILT_IN, "TwoSeats", lambda _: TwoSeats())
    settings = Settings(profiles=(Profile(filters=(*Profile().filters, "TwoSeats")),))
    assert schedule(nodes(1), leaf(3), settings=settings).placed == {}
    result = schedule(nodes(1), leaf(2), settings=settings)
    assert [each.grants for each in result.decisions[0].placements] == [(Seat(0),), (Seat(1),)]

    eviction = result.put(pod("urgent", priority=1)).decide(1)[0]
    [victim] = eviction.victims
    result.world.delete("Pod", victim.uid)
    [plan] = (each for each in result.put(pod("low")).decide(1) if isinstance(each, Bind))
    assert (plan.root.name, plan.placements[0].grants) == ("urgent", eviction.nominations[0].grants)
