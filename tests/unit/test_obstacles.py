"""Preemption and reservation do no work on pods whose leaving can't lift a refusal, and still find those whose can."""

import itertools
import random

import pytest

from py_scheduler.engine.nodes.cluster import Cluster
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model import keys
from py_scheduler.model.settings import GangSettings, Settings
from py_scheduler.plugins.registry import build_rules
from tests.support.crowded import fill
from tests.support.scenario import Scenario, affinity, leaf, node, nodes, pod, record, schedule

HIGH = {"priority": 10}
WEB = {"labels": {"app": "web"}}
APART = {"affinity": affinity("podAntiAffinity", keys.ZONE, app="web")}
TOGETHER = {"affinity": affinity("podAffinity", keys.ZONE, app="web")}
SPREAD = {
    "topologySpreadConstraints": [
        {
            "maxSkew": 1,
            "topologyKey": keys.ZONE,
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchLabels": {"app": "web"}},
        }
    ]
}
NODES, PODS_EACH = 100, 4


@pytest.fixture
def lifted(monkeypatch):
    """The UIDs of the pods that plans lift, once for each time."""
    uids, lift = [], Cluster.lift
    monkeypatch.setattr(Cluster, "lift", lambda cluster, uid: (uids.append(uid), lift(cluster, uid))[1])
    return uids


def full_cluster(*others):
    """Five zones, full of pods of low priority. A pod that waits starts to reserve after a second."""
    scenario = Scenario(Settings(gang=GangSettings(reserve_after_seconds=1)))
    scenario.put([node(f"n{i}", cpu=PODS_EACH, zone=f"z{i % 5}") for i in range(NODES)])
    return fill(scenario, PODS_EACH).put(*others)


def on_first(count, **fields):
    return [pod(f"blocker-{i}", cpu=0, on=f"n{i}", **fields) for i in range(count)]


FOR_GOOD = {"owner": ("DaemonSet", "agent")}
CORDONED_ZONE = node("empty", zone="z5", unschedulable=True)


@pytest.mark.parametrize(
    ("others", "stuck"),
    [
        pytest.param([], pod("stuck", **TOGETHER, **HIGH), id="an absent partner"),
        pytest.param([], leaf(3, **TOGETHER, **HIGH), id="a gang's absent partner"),
        pytest.param(on_first(5, **WEB, **FOR_GOOD), pod("stuck", **APART, **HIGH), id="its own anti-affinity"),
        pytest.param(on_first(5, **APART, **FOR_GOOD), pod("stuck", **WEB, **HIGH), id="others' anti-affinity"),
        pytest.param(
            [on_first(10, **WEB), pod("stays", cpu=0, on="n0", **WEB, **FOR_GOOD)],
            pod("stuck", nodeSelector={keys.ZONE: "z0"}, **APART, **HIGH),
            id="one of several blockers stays",
        ),
        pytest.param(
            [CORDONED_ZONE, on_first(5, **WEB, **FOR_GOOD)], pod("stuck", **WEB, **SPREAD, **HIGH), id="a spread"
        ),
        pytest.param(
            [CORDONED_ZONE, on_first(5, **WEB, **FOR_GOOD)], leaf(3, **WEB, **SPREAD, **HIGH), id="a gang's spread"
        ),
        pytest.param(on_first(NODES, port=80, **FOR_GOOD), pod("stuck", port=80, **HIGH), id="a host port"),
    ],
)
def test_no_pod_is_lifted_for_a_refusal_that_no_eviction_cures(others, stuck, lifted):
    result = full_cluster(others, stuck).run(5)
    assert (lifted, result.evicted, result.scheduler.holds.by_root) == ([], [], {})
    assert all(reason.endswith("Preemption would not make room.") for reason in result.reasons.values())


@pytest.mark.parametrize("each_zone", [1, 2])
def test_a_sixth_replica_evicts_the_replicas_of_one_zone_and_tries_few_others(each_zone, lifted):
    result = full_cluster(on_first(5 * each_zone, **WEB, **APART), pod("sixth", **WEB, **APART, **HIGH)).run()
    assert "sixth" in result.placed
    assert sorted(name.startswith("blocker") for name in result.evicted) == [False] + [True] * each_zone
    assert len(lifted) < 60


@pytest.mark.parametrize("each_zone", [1, 2])
def test_a_sixth_replica_reserves_behind_the_replicas_of_one_zone_and_tries_few_others(each_zone, lifted):
    result = full_cluster(on_first(5 * each_zone, **WEB, **APART), pod("sixth", cpu=0, **WEB, **APART)).run(5)
    (hold,) = result.scheduler.holds.reservations
    assert ["blocker" in uid for uid in hold.blockers] == [True] * each_zone
    assert len(lifted) < 60


def test_the_zone_with_the_cheapest_blockers_is_cleared():
    cluster = [node(f"n{i}", zone=f"z{i // 2}") for i in range(6)]
    blockers = [pod(f"b{i}", on=f"n{i}", priority=level, **WEB) for i, level in enumerate([1, 5, 2, 3, 4, 1])]
    assert sorted(schedule(cluster, blockers, pod("new", **APART, **HIGH)).evicted) == ["b2", "b3"]


def test_a_pod_evicts_the_rest_of_its_set_to_be_the_first():
    cluster = [node("small", cpu=1, zone="a"), node("large", cpu=4, zone="b"), pod("old", on="small", **WEB)]
    result = schedule(cluster, pod("new", cpu=4, **WEB, **TOGETHER, **HIGH))
    assert (result.evicted, result.placed) == (["old"], {"new": "large"})


def test_a_gang_that_brings_its_own_partner_preempts():
    result = schedule(nodes(1, cpu=2, zone="a"), pod("old", cpu=2, on="n0"), leaf(2, [TOGETHER, WEB], **HIGH))
    assert (result.evicted, result.bound) == (["old"], {"job": 2})


def test_a_spread_gang_preempts_in_a_zone_that_its_first_pods_open():
    cluster = [node(zone, cpu=2, zone=zone) for zone in "ab"], [pod(f"old-{zone}", cpu=2, on=zone) for zone in "ab"]
    result = schedule(cluster, pod("ahead", cpu=0, on="a", **WEB, **HIGH), leaf(4, **WEB, **SPREAD, **HIGH))
    assert result.bound == {"job": 4}


@pytest.mark.parametrize("seed", range(150))
def test_a_pod_preempts_exactly_when_some_set_of_victims_would_let_it_in(seed):
    rng = random.Random(seed)
    cluster = [node(f"n{i}", cpu=2, zone=f"z{i % 2}") for i in range(4)]
    running = [
        pod(f"p{i}", on=f"n{i % 4}", priority=rng.choice([0, 0, 1, 10]), **rng.choice([{}, WEB, APART, {"port": 80}]))
        for i in range(rng.randrange(5, 9))
    ]
    rules = rng.choice([{}, APART, SPREAD, {"port": 80}, APART | {"port": 80}, SPREAD | {"port": 80}])
    new = pod("new", cpu=rng.choice([1, 2]), **rules, **rng.choice([{}, WEB]), **HIGH)

    state = Scenario().put(cluster, running).world.cluster
    lower = [uid for uid, placement in state.placements.items() if placement.pod.priority < 10]
    filters = build_rules(Settings())[keys.SCHEDULER_NAME]

    def fits_without(uids):
        with state.trial():
            for uid in uids:
                state.lift(uid)
            return filters.feasible(record(new), Nodes(state)).any()

    possible = any(fits_without(uids) for size in range(9) for uids in itertools.combinations(lower, size))
    assert ("new" in schedule(cluster, running, new).placed) == possible
