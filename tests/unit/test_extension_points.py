"""A new remedy, allocator or policy is one class, and works with no change to the rest of the engine."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from py_scheduler.engine import scheduler
from py_scheduler.engine.decisions import Bind, Cause, Evict, Reason
from py_scheduler.engine.nodes.allocator import Allocator
from py_scheduler.engine.nodes.cluster import Grant
from py_scheduler.engine.nodes.plugin import Cure, Refusal
from py_scheduler.engine.policy import ByPriority
from py_scheduler.engine.queue import Order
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


class ByTeam(ByPriority):
    """Teams take turns, may each use three CPUs, and evict only their own."""

    def __init__(self, world, settings):
        self._world = world

    def _used(self, team):
        pods = (each.pod for each in self._world.cluster.placements.values() if not each.held)
        return sum(each.shape.requests["cpu"] for each in pods if each.labels["team"] == team)

    def order(self, root):
        return Order((root.since,), root.ref, root.priority, root.pods[0].labels["team"])

    def pick(self, heads):
        return min(heads, key=lambda head: (self._used(head.line), head))

    def headroom(self, order):
        return {"cpu": 3000 - self._used(order.line)}

    def may_evict(self, order, pod):
        return pod.labels["team"] == order.line


A, B = {"labels": {"team": "a"}}, {"labels": {"team": "b"}}


def test_a_policy_chooses_the_line_the_headroom_and_the_victims(monkeypatch):
    monkeypatch.setattr(scheduler, "policy_for", ByTeam)
    early = [pod(f"a{index}", created=index, **A) for index in range(3)]
    late = [pod(f"b{index}", created=9 + index, **B) for index in range(3)]
    assert [each.root.name for each in schedule(nodes(1), early, late).decisions[:4]] == ["a0", "b0", "a1", "b1"]

    assert schedule(nodes(2), leaf(2, 5, **A)).bound == {"job": 3}
    result = schedule(nodes(2), leaf(4, **A))
    assert (result.placed, result.verdict("job").reason) == ({}, Reason.QUOTA_EXCEEDED)
    assert result.reasons["job-0"] == "job needs 4 cpu, and may take only 3."

    full = [node("n0", cpu=2), pod("own", on="n0", priority=1, **A), pod("theirs", on="n0", **B)]
    assert schedule(full, pod("urgent", priority=2, **A)).evicted == ["own"]
    larger = [node("n0", cpu=4), pod("own", on="n0", cpu=3, **A), pod("urgent", cpu=4, priority=2, **A)]
    assert schedule(larger).evicted == []
