"""What plugins keep current for pods of one shape equals what they work out anew."""

import gc
import random
import weakref
from contextlib import suppress
from dataclasses import replace as changed

import numpy as np
import pytest
from msgspec.structs import replace

from py_scheduler.engine import work
from py_scheduler.engine.nodes import streak as streaks
from py_scheduler.engine.nodes.cluster import Cluster, Grant, HeldPlacement, Placement
from py_scheduler.engine.nodes.plugin import refused_by
from py_scheduler.engine.nodes.streak import AHEAD, MOST_BEHIND, SHORTEST, Streak
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model.keys import HOSTNAME, ZONE
from py_scheduler.model.settings import DefaultSpread, FitArgs, Settings
from py_scheduler.plugins.registry import build_rules
from tests.support.scenario import NAMESPACE, affinity, node, pod, record


def spread(key, when="ScheduleAnyway"):
    return {"maxSkew": 2, "topologyKey": key, "whenUnsatisfiable": when, "labelSelector": {"matchLabels": {"app": "a"}}}


def preferred(kind, key):
    term = {"weight": 7, "podAffinityTerm": {"topologyKey": key, "labelSelector": {"matchLabels": {"app": "a"}}}}
    return {kind: {"preferredDuringSchedulingIgnoredDuringExecution": [term]}}


SHAPES = [
    {"cpu": "100m"},
    {"cpu": 0},
    {"cpu": "700m", "memory": "3Gi", "nodeSelector": {"pool": "x"}},
    {"cpu": 1, "memory": "4Gi", "gpu": 1},
    {"cpu": "100m", "port": 80},
    {"cpu": "100m", "affinity": affinity("podAntiAffinity", HOSTNAME, app="a")},
    {"cpu": "100m", "affinity": affinity("podAffinity", ZONE, app="a")},
    {"cpu": "100m", "affinity": preferred("podAffinity", HOSTNAME)},
    {"cpu": "100m", "affinity": preferred("podAntiAffinity", ZONE)},
    {"cpu": "100m", "topologySpreadConstraints": [spread(ZONE), spread(HOSTNAME)]},
    {"cpu": "100m", "topologySpreadConstraints": [spread(HOSTNAME)]},
    {"cpu": "100m", "topologySpreadConstraints": [spread(ZONE, "DoNotSchedule"), spread(HOSTNAME)]},
]


FITS = [
    FitArgs(strategy="LeastAllocated"),
    FitArgs(strategy="MostAllocated"),
    FitArgs(strategy="RequestedToCapacityRatio", shape=((0, 0), (40, 10), (100, 3))),
]
DEFAULT_SPREADS = [
    None,
    None,
    (DefaultSpread(max_skew=9, topology_key=ZONE, hard=True), DefaultSpread(max_skew=1, topology_key=HOSTNAME)),
]


def rules_for(fit=FITS[0], default_spread=None):
    settings = Settings()
    profile = changed(settings.profiles[0], fit=fit, default_spread=default_spread)
    return build_rules(changed(settings, profiles=(profile,)))["py-scheduler"]


def replica_set(name):
    meta = {"name": name, "namespace": NAMESPACE}
    spec = {"selector": {"matchLabels": {"app": name}}}
    return record({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": meta, "spec": spec})


def any_node(rng, name, gpus):
    taints = [{"key": "rather-not", "effect": "PreferNoSchedule"}] * (rng.random() < 0.05)
    size = {"cpu": rng.choice([4, 8]), "gpu": rng.choice(gpus), "labels": {"pool": rng.choice("xy")}}
    made = node(name, zone=rng.choice(["a", "b", "c", None]), taints=taints, **size)
    if rng.random() < 0.05:
        del made["metadata"]["labels"][HOSTNAME]
    if rng.random() < 0.05:
        made["status"]["images"] = [{"names": ["example/app:latest"], "sizeBytes": 2**32}]
    return record(made)


def afresh(cluster):
    fresh = Cluster()
    for each in cluster.nodes.values():
        fresh.put_node(each)
    fresh.objects.copy_from(cluster.objects)
    for placement in cluster.placements.values():
        fresh.add(placement)
    return Nodes(fresh)


def check_every_plugin(rules, asked, cluster):
    followed, fresh = cluster.streak, afresh(cluster)
    refused = followed.statically_refused
    for filtering in followed.filters:
        refused = refused_by(filtering(asked, Nodes(cluster)), refused)
    np.testing.assert_equal(~refused, rules.feasible(asked, fresh))
    if not refused.all():
        kept = {score.name: ask(asked, followed.streak.where(~refused)) for score, ask in followed.scores}
        for score, _ in rules.applicable(asked.shape).scores:
            np.testing.assert_equal(kept.get(score.name), score.plugin.score(asked, fresh.where(~refused)), score.name)


@pytest.mark.parametrize("seed", range(36))
def test_each_plugin_answers_in_a_streak_as_on_a_fresh_cluster(seed, monkeypatch):
    rng, cluster = random.Random(seed), Cluster()
    monkeypatch.setattr(streaks, "LONGEST", 60)
    rules, gpus = rules_for(rng.choice(FITS), DEFAULT_SPREADS[seed // len(SHAPES)]), rng.choice([[0], [0, 4], [4, 8]])
    names = [f"n{index}" for index in range(12)]
    for name in names:
        cluster.put_node(any_node(rng, name, gpus))
    cluster.objects.put(replica_set("a"))

    def any_pod(shape, uid):
        app = "a" if rng.random() < 0.9 else "b"
        return record(pod(uid, labels={"app": app}, owner=("ReplicaSet", app), **shape))

    def disturb(uid):
        match rng.randrange(6):
            case 0:
                cluster.put_node(any_node(rng, rng.choice(names), gpus))
            case 1:
                cluster.add(Placement(any_pod(rng.choice(SHAPES), uid), rng.choice(names)))
            case 2:
                cluster.add(HeldPlacement(any_pod(shape, uid), rng.choice(names)))
            case 3:
                cluster.objects.put(replica_set("b"))
            case 4 if cluster.placements:
                cluster.remove(rng.choice(list(cluster.placements)))

    shape, followed = SHAPES[seed % len(SHAPES)], 0
    for turn in range(120):
        if rng.random() < 0.04:
            disturb(f"other-{turn}")
        while rng.random() < 0.1:  # another scheduler binds one like them, wherever it likes
            cluster.add(Placement(any_pod(shape, f"foreign-{rng.random()}"), rng.choice(names)))
        asked = any_pod(shape, f"p{turn}")
        with suppress(work.Overrun), work.allowance(rng.randrange(150)):  # it may be interrupted anywhere
            rules.best(asked, Nodes(cluster))
        best = rules.best(asked, Nodes(cluster))
        assert best == rules.best(asked, afresh(cluster))
        if cluster.streak.begun:
            followed += 1
            check_every_plugin(rules, asked, cluster)
        if best:
            cluster.add(Placement(asked, best))
    assert followed >= 10


def place(rules, cluster, count, **shape):
    for _ in range(count):
        asked = record(pod(f"p{len(cluster.placements)}", **shape))
        cluster.add(Placement(asked, rules.best(asked, Nodes(cluster))))


def cluster_of(count, **size):
    cluster = Cluster()
    for index in range(count):
        cluster.put_node(record(node(f"n{index}", **size)))
    return cluster


@pytest.mark.parametrize(
    ("nodes_in_turn", "measures"),
    [
        pytest.param([f"n{index}" for index in range(50)], 2, id="spread out"),
        pytest.param(["n0"] * (AHEAD + 2), 4, id="on one node"),
        pytest.param([f"n{index // 5}" for index in range(50)], 3, id="node after node"),
    ],
)
def test_a_few_measures_serve_many_pods(nodes_in_turn, measures):
    cluster, sample, measured = cluster_of(50, cpu=64), record(pod("p")), []
    cluster.streak = streak = Streak(sample.shape, cluster)
    free = streak.by_load(lambda nodes: measured.append(1) or nodes.free("cpu"))
    for number, name in enumerate(nodes_in_turn):
        free(streak.nodes)
        cluster.add(Placement(replace(sample, uid=str(number)), name))
        assert free(streak.nodes).tolist() == Nodes(cluster).free("cpu").tolist()
    assert len(measured) == measures


@pytest.mark.parametrize("where", [{}, {"nodeSelector": {"pool": "x"}}], ids=["on all nodes", "on some"])
def test_the_next_pod_does_not_pay_for_each_of_many_that_were_placed_unasked(where):
    """As when a large gang's plan is recorded, or another scheduler binds pods of the same shape."""
    shape = {"cpu": "100m", "labels": {"app": "a"}, "owner": ("ReplicaSet", "a"), **where}
    asked, ticks = record(pod("asked", **shape)), []
    for unasked in (2 * MOST_BEHIND, 20 * MOST_BEHIND):
        rules, cluster = rules_for(), cluster_of(40, cpu=64, labels={"pool": "x"})
        cluster.put_node(record(node("other")))
        cluster.objects.put(replica_set("a"))
        place(rules, cluster, SHORTEST + 3, **shape)
        for number in range(unasked):
            cluster.add(Placement(replace(asked, uid=str(number)), f"n{number % 20}"))
        with work.allowance() as meter:
            rules.best(asked, Nodes(cluster))
        ticks.append(meter.spent)
        check_every_plugin(rules, asked, cluster)
    assert ticks[0] == ticks[1]


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda cluster, _: cluster.remove_node("n0"), id="a node goes"),
        pytest.param(lambda cluster, _: cluster.sweep(), id="a sweep"),
        pytest.param(lambda cluster, _: cluster.copy_objects(cluster_of(2)), id="a replica catches up"),
        pytest.param(lambda cluster, like: cluster.add(HeldPlacement(like, "n0")), id="room is held"),
        pytest.param(lambda cluster, like: cluster.add(Placement(like, "n0", (Grant(),))), id="a pod with a grant"),
        pytest.param(lambda cluster, like: cluster.add(Placement(like, "unseen")), id="a pod on an unknown node"),
    ],
)
def test_what_ends_a_streak(change):
    rules, cluster = rules_for(), cluster_of(4, cpu=8)
    place(rules, cluster, SHORTEST + 1)
    like = record(pod("like"))
    assert cluster.streak.begun
    assert cluster.streak.streak.shape is like.shape
    change(cluster, like)
    assert cluster.streak is None


def test_requests_whose_multiples_would_overflow_are_not_followed():
    rules, cluster = rules_for(), cluster_of(8, memory="3Ei")
    place(rules, cluster, 16, memory="1Ei")
    assert not cluster.streak.begun


def test_a_streak_that_ends_is_let_go_without_a_collection():
    """It holds arrays over all nodes, and the operator collects cycles once a minute."""
    rules, cluster = rules_for(), cluster_of(4, gpu=8)
    cluster.objects.put(replica_set("a"))
    gc.disable()
    try:
        place(rules, cluster, SHORTEST + 3, labels={"app": "a"}, owner=("ReplicaSet", "a"))
        assert cluster.streak.begun
        ended = weakref.ref(cluster.streak.streak)
        place(rules, cluster, 1, cpu=2)
        assert ended() is None
    finally:
        gc.enable()
