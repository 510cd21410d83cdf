"""Large gangs are not starved, and nobody is delayed for nothing."""

from py_scheduler.model.settings import GangSettings, Settings
from tests.support.scenario import Scenario, leaf, node, nodes, pod, schedule, timestamp

SERVICE = {"owner": ("ReplicaSet", "web")}


def running(on, count=1, since=0, **fields):
    return [pod(f"{on}-{index}", on=on, status={"startTime": timestamp(since)}, **fields) for index in range(count)]


def reserved(result):
    return {hold.order.ref.name: hold.nodes for hold in result.scheduler.holds.reservations}


def stream(result, rounds):
    """Each minute the oldest small pod ends and another comes."""
    for number in range(rounds):
        small = [name for name in result.placed if not name.startswith("job")]
        result.delete("Pod", *small[:1]).put(pod(f"small-{number}", created=result.now)).run(60)
    return result


def test_a_gang_gets_onto_a_full_cluster_while_small_pods_keep_coming():
    cluster = [nodes(1, cpu=4), running("n0", 4), leaf(need=4)]
    assert stream(schedule(cluster), 8).bound == {"job": 4}
    off = Settings(gang=GangSettings(reserve_after_seconds=0))
    assert stream(schedule(cluster, settings=off), 8).bound == {}


def test_it_begins_after_the_wait_shows_in_the_status_and_leaves_other_nodes_alone():
    result = schedule(nodes(2, cpu=2), running("n0", 2), running("n1", 2), leaf(need=1, cpu=2)).run(117)
    assert reserved(result) == {}
    assert reserved(result.run(2)) == {"job": ["n0"]}
    assert result.status("job").reservation.nodes == ("n0",)
    assert "reserving the room that comes free on n0" in result.reasons["job-0"]
    result.delete("Pod", "n0-0", "n1-0").put(pod("a", created=200), pod("b", created=201)).run()
    assert (result.placed["a"], "b" in result.placed, reserved(result)) == ("n1", False, {"job": ["n0"]})


def test_an_impossible_gang_reserves_nothing_and_the_next_takes_the_turn():
    daemon = pod("agent", on="n0", owner=("DaemonSet", "agent"))
    gangs = leaf(need=4).named("impossible"), leaf(need=3, created=1).named("possible")
    assert list(reserved(schedule(nodes(1, cpu=4), daemon, running("n0", 2), gangs).run(200))) == ["possible"]


def test_at_most_so_many_roots_reserve_in_queue_order():
    gangs = [leaf(need=2, created=age).named(f"g{age}") for age in range(3)]
    cluster = [nodes(3, cpu=2), [running(f"n{index}", 2) for index in range(3)], gangs]
    assert list(reserved(schedule(cluster).run(200))) == ["g0"]
    result = schedule(cluster, settings=Settings(gang=GangSettings(max_reservations=2))).run(200)
    assert reserved(result) == {"g0": ["n0"], "g1": ["n1"]}
    result.put(leaf(need=2, priority=1, preemptionPolicy="Never").named("urgent")).run()
    assert list(reserved(result)) == ["urgent", "g0"]


def test_the_nodes_that_will_be_free_soonest_are_chosen():
    busy = [running("n0", **SERVICE), running("n1"), running("n2", activeDeadlineSeconds=600)]
    assert reserved(schedule(nodes(3, cpu=1), busy, leaf(need=1)).run(200)) == {"job": ["n2"]}
    assert reserved(schedule(nodes(3, cpu=1), busy, leaf(need=2)).run(200)) == {"job": ["n1", "n2"]}


def test_higher_priority_and_a_short_deadline_may_use_reserved_room():
    result = schedule(nodes(1, cpu=4), running("n0", activeDeadlineSeconds=1000), leaf(need=4)).run(200)
    late = {"created": 200}
    result.put(pod("endless", **late), pod("long", activeDeadlineSeconds=900, **late))
    result.put(pod("short", activeDeadlineSeconds=700, **late), pod("urgent", priority=1, **late))
    assert set(result.run().placed) == {"n0-0", "short", "urgent"}


def test_behind_a_service_it_lapses_backs_off_and_comes_again():
    result = schedule(nodes(1, cpu=2), running("n0", **SERVICE), leaf(need=2)).run(200)
    assert "small" not in result.put(pod("small", created=200)).run(400).placed
    assert "small" in result.run(200).placed
    assert "lapsed" in result.reasons["job-0"]
    assert reserved(result.delete("Pod", "small").run(400)) == {}
    assert reserved(result.run(200)) == {"job": ["n0"]}


def test_roots_do_not_take_turns_at_holding_a_node_behind_a_service():
    result = schedule(nodes(1, cpu=2), running("n0", **SERVICE), [pod(f"big-{index}", cpu=2) for index in range(3)])
    held = [bool(reserved(result.run(60))) for _ in range(600)]
    assert 0 < sum(held) < len(held) / 5


def test_a_reservation_moves_off_a_cordoned_node_and_ends_with_its_root():
    result = Scenario().put(nodes(2, cpu=2), running("n0"), running("n1"), leaf(need=1, cpu=2)).run(200)
    assert reserved(result.put(node("n0", cpu=2, unschedulable=True)).run()) == {"job": ["n1"]}
    assert "small" not in result.put(pod("small", created=200)).run().placed
    assert "small" in result.delete("Pod", "job-0").run().placed
    assert (reserved(result), result.status("job").reservation) == ({}, None)
