"""Other roots go on while a large plan is checked and recorded, or its room reserved, and none gets what it needs."""

import random
from collections import Counter

import pytest

from py_scheduler.engine.decisions import Bind
from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.offline import carry_out
from py_scheduler.engine.pace import Pace
from py_scheduler.engine.recording import POD_TICKS
from py_scheduler.engine.room import stand_ins
from py_scheduler.model import keys
from py_scheduler.model.pods import State
from tests.support.crowded import Crowded, copies
from tests.support.scenario import Scenario, affinity, group, leaf, node, nodes, pod, record
from tests.support.teams import fair_queue, gang, lone, quota, remove

# A gang of twenty goes to the slow lane, and is recorded over many steps.
SMALL_STEPS = Pace(step=100, attempt=1000, head_start=0, slow_share=1)


def with_a_huge_gang(size, cpu):
    """Ends once the gang is decided. A plain pod comes every 20 ms."""
    cluster = Crowded(50, pods_each=2, pace=Pace(step=2000, attempt=5000, head_start=0))
    cluster.now = 10_000.0
    members = copies(pod("huge", cpu=cpu, group="huge"), (f"huge-{index}" for index in range(size)))
    cluster.put(group("huge", size)).add(members)
    for rounds, until in ((1000, lambda: cluster.counts), (3, lambda: False)):
        for _ in range(rounds):
            if not until():
                cluster.plain_pod().work(0.02, until=lambda end=cluster.now + 0.02: cluster.now >= end)
    return cluster


def test_plain_pods_are_bound_while_a_huge_plan_is_checked_and_recorded():
    cluster = with_a_huge_gang(2000, "10m")
    assert cluster.counts["bound"] == 2000
    assert cluster.waited < 2000 * POD_TICKS / 1e6 / 3


def test_plain_pods_are_bound_while_a_huge_gang_begins_to_reserve():
    cluster = with_a_huge_gang(2000, "800m")
    assert [len(hold.placements) for hold in cluster.scheduler.holds.reservations] == [2000]
    assert cluster.waited < 0.03
    assert cluster.put(pod("behind", created=cluster.now)).work().pod("behind").node is None


def being_recorded(*items):
    result = Scenario(pace=SMALL_STEPS).put(*items)
    while result.scheduler._long_recording is None:
        assert result.scheduler.step(0) is None
    return result


def test_a_pod_gets_only_the_room_that_a_plan_being_recorded_leaves():
    result = being_recorded(nodes(7, cpu=3), leaf(20)).put(pod("first", priority=1), pod("second"))
    result.run()
    assert [decision.root.name for decision in result.decisions if isinstance(decision, Bind)] == ["first", "job"]
    assert max(Counter(result.placed.values()).values()) == 3
    assert not result.world.cluster.held_nodes


def test_the_room_of_a_member_that_is_deleted_before_it_is_recorded_goes_to_a_pod_that_waits():
    result = being_recorded(nodes(20, cpu=1), leaf(20))
    last = result.scheduler._long_recording.decision.placements[-1]
    result.delete("Pod", last.pod.name).put(pod("rival"))
    assert result.next().verdict
    assert [decision.root.name for decision in result.decide() if isinstance(decision, Bind)].count("rival") == 1


@pytest.mark.parametrize("seed", range(30))
def test_pods_that_come_at_any_step_neither_overfill_a_node_nor_join_those_that_they_avoid(seed):
    rng = random.Random(seed)
    machines = [node(f"n{index}", cpu=3, zone=f"z{index // 2}") for index in range(10)]
    result = Scenario(pace=SMALL_STEPS).put(machines, leaf(20, labels={"app": "job"}))
    apart = {"affinity": affinity("podAntiAffinity", keys.ZONE, app="job")}
    for step in range(150):
        if rng.random() < 0.05:
            result.put(pod(f"apart-{step}", **apart) if rng.random() < 0.3 else pod(f"plain-{step}"))
        if decision := result.scheduler.step(0):
            carry_out(result.scheduler, decision, 0)
    assert max(Counter(result.run().placed.values()).values()) <= 3
    assert result.bound in ({}, {"job": 20})
    assert result.domains(keys.ZONE, "job").isdisjoint(result.domains(keys.ZONE, "apart"))


def test_a_plan_whose_node_was_deleted_meanwhile_is_not_bound():
    result = Scenario(pace=SMALL_STEPS).put(nodes(20, cpu=1), leaf(20))
    while not result.scheduler._slow_lane._running:
        assert result.scheduler.step(0) is None
    assert result.scheduler.step(0) is None
    assert "19 of 20 pods fit" in result.delete("Node", "n3").next().verdict.message


def test_a_pod_gets_none_of_the_limit_that_a_plan_being_recorded_takes():
    result = Scenario(pace=SMALL_STEPS).put(nodes(5, gpu=8), fair_queue("team", limit=20), gang("team", "job", 20))
    while not result.world.unconfirmed():
        assert result.scheduler.step(0) is None
    assert len(result.put(lone("team", 1)).run().placed) == 20


def test_a_member_that_a_plan_counts_on_is_not_evicted_while_the_plan_is_recorded():
    result = Scenario(pace=SMALL_STEPS).put(nodes(21, cpu=1), leaf(21, [{"on": "n0"}, *[{}] * 20]))
    while not result.world.unconfirmed():
        assert result.scheduler.step(0) is None
    result.put(pod("urgent", priority=9, nodeSelector={keys.HOSTNAME: "n0"}))
    assert isinstance(result.next(), Bind)


def test_only_pods_that_take_nothing_but_amounts_share_a_stand_in():
    with_port = pod("port")
    with_port["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    pods = [*copies(pod("a", cpu=2), "abc"), record(pod("labelled", cpu=2, labels={"x": "y"}))]
    pods += copies(with_port, "de")
    found = stand_ins.merged([Placement(each, "n0") for each in pods] + [Placement(pods[0], "n1")])
    amounts = sorted((node, each.shape.requests["pods"], each.shape.requests["cpu"]) for each, node, _ in found)
    assert amounts == [("n0", 1, 1000), ("n0", 1, 1000), ("n0", 1, 2000), ("n0", 3, 6000), ("n1", 1, 2000)]


@pytest.mark.parametrize("priority", [9, 0], ids=["victims", "a reservation"])
@pytest.mark.parametrize("leaving", ["deleted", "terminating"])
def test_a_member_of_a_gang_in_the_way_may_leave_at_any_step_of_a_long_search(priority, leaving):
    for steps in range(0, 60, 2):
        running = leaf(4, [{"on": f"n{index}"} for index in range(4)], whole=True, owner=("ReplicaSet", "web"))
        result = Scenario(pace=Pace(step=30, attempt=30, head_start=0, slow_share=1))
        result.put(nodes(4, cpu=1), running.named("old")).run(200).put(leaf(3, priority=priority))
        for _ in range(steps):
            if decision := result.scheduler.step(result.now):
                carry_out(result.scheduler, decision, result.now)
        for name in {"old-1", "old-2"} & result.placed.keys():
            result.delete("Pod", name) if leaving == "deleted" else result.turn(State.TERMINATING, name)
        result.run().delete("Pod", *(f"old-{index}" for index in range(4))).run()
        assert result.bound == {"job": 3}


def test_a_root_at_a_limit_sees_that_a_pod_under_it_has_ended_at_any_step_of_its_long_attempt():
    for steps in range(30):
        result = Scenario(pace=Pace(step=30, attempt=30, head_start=0, slow_share=1))
        result.put(nodes(1, gpu=8), fair_queue("a", limit=2), lone("a", 1, "old"), lone("b", 1, gpu=9)).run()
        result.put(gang("a", "new", 2))
        for _ in range(steps):
            if decision := result.scheduler.step(result.now):
                carry_out(result.scheduler, decision, result.now)
        assert "new-0" in remove(result, "a", "old-0").run().placed


def test_a_gang_is_planned_behind_more_reserved_room_than_one_attempt_can_set_aside():
    """The clock runs far ahead of the counted work, as on a slow machine."""
    result = Scenario(pace=Pace(step=300, attempt=300, head_start=0, slow_share=1))
    shares_cpu = fair_queue("default", quotas=[quota(1, resource="cpu")])
    result.put(shares_cpu, nodes(40, cpu=1), pod("old", on="n0"), leaf(40).named("large")).run(200)
    assert result.scheduler.holds.reservations
    result.put(leaf(2, created=100))
    decisions = (result.scheduler.step(result.now + step / 100) for step in range(500))
    assert any(decision and decision.root.name == "job" for decision in decisions)
