"""Large gangs are not starved, and nobody is delayed for nothing."""

import pytest
from msgspec.structs import replace

from py_scheduler.engine.room import reserved_room
from py_scheduler.engine.room.displacement import displace
from py_scheduler.model.pods import State
from py_scheduler.model.settings import GangSettings, Settings
from tests.support.owners import job
from tests.support.scenario import Scenario, group, leaf, node, nodes, pod, schedule, timestamp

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


def test_a_place_that_comes_free_elsewhere_takes_the_place_of_one_that_is_still_taken():
    busy = [running("n0", activeDeadlineSeconds=500), running("n1", activeDeadlineSeconds=600), running("n2")]
    result = schedule(nodes(3, cpu=1), busy, leaf(need=2)).run(200)
    assert reserved(result) == {"job": ["n0", "n1"]}
    result.put(pod("small", created=200)).run().delete("Pod", "n2-0").run()
    assert (reserved(result), "small" in result.placed) == ({"job": ["n0", "n2"]}, False)
    assert result.delete("Pod", "n0-0").run().bound == {"job": 2}


def test_free_room_that_spares_no_blocker_is_searched_once_and_again_when_there_is_more(monkeypatch):
    searches = []
    monkeypatch.setattr(reserved_room, "displace", lambda *given: searches.append(1) or displace(*given))
    pair = leaf(2, [{"on": "n0"}, {"on": "n1"}], activeDeadlineSeconds=500, status={"startTime": timestamp(0)})
    busy = [pair.named("pair"), *(running(f"n{index}", **SERVICE) for index in range(2, 5))]
    result = schedule(nodes(5, cpu=1), node("tiny", cpu="5m"), running("tiny", 3, cpu="1m"), busy, leaf(3)).run(200)
    first, second = (f"n{index}-0" for index in range(2, 5) if f"n{index}" not in reserved(result)["job"])
    result.delete("Pod", first).run()
    searches.clear()
    result.delete("Pod", second).run()
    for index in range(3):
        result.delete("Pod", f"tiny-{index}").run()
    assert len(searches) == 1


def test_it_keeps_what_it_has_collected_although_another_node_now_seems_sooner():
    result = schedule(nodes(2, cpu=2), running("n0", 2), running("n1", 2), leaf(need=1, cpu=2)).run(200)
    result.put(running("n1", 2, activeDeadlineSeconds=300)).delete("Pod", "n0-0").run()
    assert reserved(result) == {"job": ["n0"]}


# The work that a reservation waits for gets the pods that it needs in order to end.

APP = {"labels": {"scheduling.x-k8s.io/pod-group": "app"}}
KINSHIPS = {
    "coscheduling group": (
        {
            "apiVersion": "scheduling.x-k8s.io/v1alpha1",
            "kind": "PodGroup",
            "metadata": {"name": "app", "namespace": "default"},
            "spec": {"minMember": 1},
        },
        APP,
        APP,
    ),
    "basic group": (group("app"), {"group": "app"}, {"group": "app"}),
    "another leaf of its tree": (
        [group("app", kind="CompositePodGroup"), group("head", 1, parent="app"), group("rest", 2, parent="app")],
        {"group": "head"},
        {"group": "rest"},
    ),
    "owner": ([], {}, {"owner": ("Pod", "driver")}),
}
each_kinship = pytest.mark.parametrize(("groups", "driver", "executor"), KINSHIPS.values(), ids=KINSHIPS)


def executors(fields):
    return [pod(f"exec{index}", created=2, **fields) for index in range(2)]


@each_kinship
def test_the_executors_of_an_awaited_driver_are_let_in_and_a_stranger_like_them_is_not(groups, driver, executor):
    result = schedule(nodes(1, cpu=4), groups, pod("driver", on="n0", **driver), leaf(need=2, cpu=2)).run(200)
    assert reserved(result) == {"job": ["n0"]}
    result.put(pod("stranger", created=1)).run().put(executors(executor)).run()
    assert set(result.placed) == {"driver", "exec0", "exec1"}
    assert result.delete("Pod", "driver", "exec0", "exec1").run().bound == {"job": 2}


@each_kinship
def test_executors_that_waited_before_the_reservation_get_the_room_that_comes_free(groups, driver, executor):
    waiting = leaf(need=2, cpu=2), pod("stranger", created=1), executors(executor)
    result = schedule(nodes(1, cpu=4), groups, pod("driver", on="n0", **driver), running("n0", cpu=3), waiting).run(200)
    assert reserved(result) == {"job": ["n0"]}
    assert set(result.delete("Pod", "n0-0").run().placed) == {"driver", "exec0", "exec1"}


@each_kinship
def test_a_driver_that_came_to_the_reserved_node_later_gets_its_executors_too(groups, driver, executor):
    result = schedule(nodes(1, cpu=4), running("n0"), leaf(need=2, cpu=2)).run(200)
    result.put(groups, executors(executor)).run()
    assert set(result.placed) == {"n0-0"}
    assert set(result.put(pod("driver", on="n0", **driver)).run().placed) == {"n0-0", "driver", "exec0", "exec1"}


def test_executors_are_kept_out_if_their_driver_is_not_awaited():
    busy = running("n0"), pod("driver", on="n1")
    result = schedule(node("n0", cpu=4), node("n1", cpu=1), busy, leaf(need=2, cpu=2)).run(200)
    assert set(result.put(executors({"owner": ("Pod", "driver")})).run().placed) == {"n0-0", "driver"}


def test_a_pod_that_is_let_in_prefers_room_that_is_not_reserved():
    cluster = node("n0", cpu=8), node("n1", cpu=2), pod("driver", on="n0"), running("n1")
    result = schedule(cluster, leaf(need=2, cpu=4)).run(200).put(executors({"owner": ("Pod", "driver")})).run()
    assert (result.placed["exec0"], result.placed["exec1"]) == ("n1", "n0")


def test_a_group_with_a_stream_of_pods_does_not_keep_the_room_for_ever():
    result = schedule(nodes(1, cpu=4), group("app"), running("n0", 4, group="app"), leaf(need=4)).run(200)
    for number, ending in enumerate([f"{prefix}-{index}" for prefix in ("n0", "app") for index in range(4)]):
        result.put(pod(f"app-{number}", group="app", created=result.now)).delete("Pod", ending).run(30)
        assert number > 2 or f"app-{number}" in result.placed
    assert result.bound == {"job": 4}


# A Job's deadline.


def job_with_deadline(name, seconds, started):
    made = job(name, 1, activeDeadlineSeconds=seconds)
    made["metadata"]["namespace"] = "default"
    return made | {"status": {} if started is None else {"startTime": timestamp(started)}}


def test_the_pod_of_a_job_is_expected_to_end_at_the_jobs_deadline():
    busy = running("n0", activeDeadlineSeconds=900), running("n1", since=100, owner=("Job", "a"))
    for deadline, node_name in ((850, "n1"), (950, "n0")):
        result = schedule(nodes(2, cpu=1), job_with_deadline("a", deadline, 0), busy, leaf(need=1)).run(200)
        assert reserved(result) == {"job": [node_name]}


@pytest.mark.parametrize(
    ("seconds", "started", "let_in"), [(900, 50, True), (900, 150, False), (700, None, True), (900, None, False)]
)
def test_a_job_backfills_if_its_deadline_comes_before_that_of_the_awaited_job(seconds, started, let_in):
    awaited = job_with_deadline("awaited", 1000, 0), running("n0", owner=("Job", "awaited"))
    result = schedule(nodes(1, cpu=4), awaited, leaf(need=4)).run(200)
    result.put(pod("endless", created=1), job_with_deadline("short", seconds, started))
    result.put(pod("short-0", owner=("Job", "short"), created=200)).run()
    assert set(result.placed) == ({"n0-0", "short-0"} if let_in else {"n0-0"})


def test_a_job_that_has_waited_or_was_given_a_deadline_backfills_when_it_can():
    busy = running("n0", activeDeadlineSeconds=1000), pod("other", on="n0", cpu=3)
    result = schedule(
        nodes(1, cpu=4), busy, leaf(need=4), job_with_deadline("a", 900, 0), job_with_deadline("b", None, 0)
    )
    result.put([pod(name, owner=("Job", name), created=1) for name in "ab"]).run(600)
    assert set(result.delete("Pod", "other").run().placed) == {"n0-0", "a"}
    assert "b" in result.put(job_with_deadline("b", 900, 0)).run().placed


# What is learned from pods that end.


def having_seen(*runs, cpu=4, **fields):
    """A node at time 10,000, on which ten pods of each of these (CPUs, seconds) have just ended."""
    result = Scenario().put(nodes(1, cpu=cpu)).run(10_000)
    for size, seconds in runs:
        pods = running("n0", 10, since=10_000 - seconds, cpu=size, **fields)
        names = [each["metadata"]["name"] for each in pods]
        result.put(pods).run(0).turn(State.SUCCEEDED, *names).run(0).delete("Pod", *names)
    return result


def test_behind_long_work_a_root_first_waits_three_times_as_long_as_the_room_would_be_idle():
    result = having_seen((1, 1000)).put(running("n0", since=5000), leaf(need=4, created=10_000)).run(2990)
    assert reserved(result) == {}
    assert "It reserves no room yet" in result.reasons["job-0"]
    assert reserved(result.run(320)) == {"job": ["n0"]}


def test_behind_work_that_ends_soon_it_reserves_as_early_as_it_may():
    busy = running("n0", since=5000, activeDeadlineSeconds=5150)
    result = having_seen((1, 1000)).put(busy, leaf(need=4, created=10_000))
    assert reserved(result.run(119)) == {}
    assert reserved(result.run(2)) == {"job": ["n0"]}


@pytest.mark.parametrize(
    "fields",
    [SERVICE, {"status": {"startTime": timestamp(0), "conditions": [{"type": "DisruptionTarget", "status": "True"}]}}],
    ids=["services", "evicted pods"],
)
def test_nothing_is_learned_from(fields):
    pods = [pod(f"p{index}", on="n0", **{"status": {"startTime": timestamp(0)}} | fields) for index in range(10)]
    result = schedule(nodes(1, cpu=10), pods).run(1000).delete("Pod", *(f"p{index}" for index in range(10)))
    assert reserved(result.put(running("n0"), leaf(need=10, created=1000)).run(130)) == {"job": ["n0"]}


def test_idle_time_of_under_a_minute_delays_nothing_and_is_not_backfilled():
    result = having_seen((1, 50)).put(running("n0", since=5000), leaf(need=4, created=10_000)).run(121)
    assert reserved(result) == {"job": ["n0"]}
    assert "short" not in result.put(pod("short", created=10_121)).run().placed


def test_only_small_pods_of_a_size_that_ends_soon_backfill():
    result = having_seen((1, 100), (2, 5000), (5, 100), cpu=8)
    result.put(running("n0", since=9000), leaf(need=2, cpu=4)).run()
    late = {"created": 10_000}
    result.put(pod("a-service", **SERVICE, **late), pod("long", cpu=2, **late), pod("unknown", cpu=3, **late))
    result.put(pod("large", cpu=5, **late), pod("short", **late))
    assert set(result.run().placed) == {"n0-0", "short"}


def test_a_waiting_pod_backfills_once_its_size_is_known_to_be_short():
    result = having_seen((2, 5000)).put(running("n0", since=9000), leaf(need=4), pod("short", created=1)).run()
    assert "short" not in result.placed
    brief = [f"elsewhere-{index}" for index in range(10)]
    result.put(running("elsewhere", 10, since=9990)).run().delete("Pod", *brief)
    assert "short" in result.run().placed


def test_backfilling_ends_so_that_a_stream_of_short_pods_starves_nobody():
    """One pod in five runs twenty times as long as is usual, so there is always one worth backfilling behind."""
    result = having_seen((1, 60), (2, 1200), cpu=8).put(leaf(need=8, created=10_000), running("n0", since=9900))
    ends, backfilled = {"n0-0": 15_000}, 0
    for number in range(600):
        result.delete("Pod", *(name for name, end in ends.items() if end <= result.now))
        result.put(pod(f"small-{number}", created=result.now + 1)).run(60)
        for name in sorted(result.placed.keys() - ends.keys()):
            result.world.put(replace(result.pod(name), started=result.now - 60))
            ends[name] = result.now + (0 if len(ends) % 5 else 1140)
            backfilled += bool(reserved(result))
        if result.bound:
            break
    assert backfilled > 10
    assert result.bound == {"job": 8}
