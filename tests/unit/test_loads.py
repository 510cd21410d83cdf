"""What is kept current as pods come and go equals what a fresh cluster works out."""

import gc
import random
import weakref

import numpy as np
import pytest
from msgspec.structs import replace

from py_scheduler.engine.nodes.census import Census
from py_scheduler.engine.nodes.cluster import Cluster, Placement
from py_scheduler.engine.nodes.loads import MOST_CHANGES
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model.keys import HOSTNAME, ZONE
from tests.support.scenario import Scenario, affinity, node, nodes, pod, record

SPREAD = {"maxSkew": 2, "topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "a"}}}
SHAPES = [
    {"cpu": 1},
    {"cpu": 0},
    {"cpu": 2, "memory": "4Gi", "gpu": 1},
    {"cpu": 1, "memory": "16Gi", "gpu": 2},
    {"affinity": affinity("podAntiAffinity", HOSTNAME, app="b")},
    {"affinity": affinity("podAffinity", ZONE, app="b")},
    {"topologySpreadConstraints": [SPREAD | {"whenUnsatisfiable": "ScheduleAnyway"}]},
    {"topologySpreadConstraints": [SPREAD | {"whenUnsatisfiable": "DoNotSchedule"}], "nodeSelector": {"pool": "x"}},
]


def copy_of(cluster):
    fresh = Cluster()
    for each in cluster.nodes.values():
        fresh.put_node(each)
    for placement in cluster.placements.values():
        fresh.add(placement)
    return fresh


@pytest.mark.parametrize("seed", range(12))
def test_filters_and_scores_do_not_depend_on_what_was_asked_before(seed):
    rng = random.Random(seed)
    names = [f"n{index}" for index in range(8)]

    def any_node(name):
        size = {"cpu": rng.choice([16, 32]), "gpu": rng.choice([4, 8]), "labels": {"pool": rng.choice("xy")}}
        return record(node(name, zone=rng.choice(["a", "b", None]), **size))

    rules, cluster = Scenario().scheduler.rules["py-scheduler"], Cluster()
    for name in names[1:]:
        cluster.put_node(any_node(name))
    pods = [record(pod("p", labels={"app": rng.choice("ab")}, **shape)) for shape in rng.sample(SHAPES, 3)]
    for turn in range(150):
        for change in range(rng.choice([0, 1, 1, 1, 1, 2, 3, 9] * 3 + [MOST_CHANGES, MOST_CHANGES + 1])):
            if len(cluster.placements) > rng.randrange(30):
                cluster.remove(rng.choice(list(cluster.placements)))
            else:
                cluster.add(Placement(replace(rng.choice(pods), uid=f"{turn}-{change}"), rng.choice(names)))
        if rng.random() < 0.03:
            cluster.put_node(any_node(rng.choice(names)))
        asked, some = rng.choice(pods), np.array([rng.random() < 0.8 or not i for i in range(len(cluster.nodes))])
        kept, fresh = (Nodes(each).where(some) for each in (cluster, copy_of(cluster)))
        np.testing.assert_equal(rules.feasible(asked, kept), rules.feasible(asked, fresh))
        np.testing.assert_equal(rules.weighted_scores(asked, kept), rules.weighted_scores(asked, fresh))


def test_only_a_changed_node_is_measured_again_and_only_at_a_new_load():
    scenario = Scenario().put(nodes(5))
    measured = []

    def measure(view):
        measured.append(list(view.names))
        return view.free("cpu").astype(float)

    def free():
        return Nodes(scenario.world.cluster).by_load("free", ["cpu"], measure).tolist()

    assert free() == free() == [4000] * 5
    measured.clear()
    scenario.put(pod("a", on="n1"))
    assert free() == [4000, 3000, 4000, 4000, 4000]
    scenario.put(pod("b", on="n3"))
    assert free() == [4000, 3000, 4000, 3000, 4000]
    assert measured == [["n1"]]


def test_shapes_with_the_same_eligible_nodes_share_their_sums():
    rules = {"topologySpreadConstraints": [SPREAD | {"whenUnsatisfiable": "DoNotSchedule"}], "labels": {"app": "a"}}
    pods = [pod(f"p{size}", cpu=f"{size}m", nodeSelector={"pool": "x"}, **rules) for size in range(1, 5)]
    scenario = Scenario().put(node("in", zone="a", labels={"pool": "x"}), node("out", zone="b"), pods).run()
    ((tally, *_),) = scenario.world.cluster.index(Census)._tallies._used.values()
    assert [totals.tolist() for totals in tally._totals.values()] == [[0, 4, 0]]


def test_an_old_layout_is_let_go():
    scenario = Scenario().put(nodes(3), pod("a", affinity=affinity("podAffinity", HOSTNAME, app="a"))).run()
    old = weakref.ref(scenario.delete("Pod", "a").run().world.cluster.layout)
    scenario.put(node("new"), pod("b")).run().decisions.clear()
    gc.collect()
    assert old() is None
