"""After a node changes, columns are carried over. They equal those that are built afresh, and take far less work."""

import random

import pytest
from msgspec.structs import replace

from py_scheduler.engine.nodes.cluster import Cluster
from py_scheduler.engine.nodes.layout import Layout
from py_scheduler.engine.nodes.tally import Tally
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model import keys
from py_scheduler.model.selectors import Selector
from py_scheduler.model.settings import Settings
from py_scheduler.plugins.registry import build_rules
from py_scheduler.plugins.taint_toleration import untolerated
from tests.support.crowded import fill, ticks
from tests.support.scenario import Scenario, node, nodes, pod, record

SHAPE = record(pod("p", tolerations=[{"key": "a", "operator": "Exists"}])).shape
READS = [
    lambda layout: (layout.names, layout.position, layout.nodes),
    lambda layout: layout.allocatable("cpu").tolist(),
    lambda layout: layout.resources,
    lambda layout: (layout.domains(keys.ZONE).ids.tolist(), layout.domains(keys.ZONE).values),
    lambda layout: (layout.domains(keys.HOSTNAME).ids.tolist(), layout.domains(keys.HOSTNAME).values),
    lambda layout: layout.selected(Selector.of({keys.ZONE: "z1"})).tolist(),
    lambda layout: untolerated(SHAPE, layout).tolist(),
]


@pytest.mark.parametrize("size", [4, 160])
@pytest.mark.parametrize("seed", range(5))
def test_carried_columns_equal_fresh_ones_and_earlier_layouts_stay_as_they_were(seed, size):
    rng, cluster, tally = random.Random(seed), Cluster(), Tally()
    names = [f"n{i}" for i in range(size)]

    def change(name):
        if name in cluster.nodes and rng.random() < 0.3:
            cluster.remove_node(name)
        else:
            zone, gpu = rng.choice([None, "z1", "z2", f"z{rng.randrange(99)}"]), rng.random() < 0.01
            taints = [{"key": key, "effect": "NoSchedule"} for key in rng.sample("ab", rng.randrange(3))]
            cluster.put_node(record(node(name, cpu=rng.randrange(1, 9), gpu=int(gpu), zone=zone, taints=taints)))

    for name in names:
        change(name)
        tally.add(name, 1)
    first, first_nodes = cluster.layout, list(cluster.nodes.values())
    for _ in range(60):
        for _ in range(rng.choice([1, 1, 5, 150])):
            change(rng.choice(names))
            tally.add(rng.choice(names), 1)
        layout, fresh = cluster.layout, Layout(cluster.nodes.values())
        for read in rng.sample(READS, 3):
            assert read(layout) == read(fresh)
        if rng.random() < 0.5:
            assert tally.column(layout).tolist() == [tally.by_node[name] for name in fresh.names]
        if rng.random() < 0.1:
            assert (read := rng.choice(READS))(first) == read(Layout(first_nodes))
        del layout


def test_a_nodes_new_images_reach_a_plugins_column_with_the_next_layout():
    cluster = Scenario().put(nodes(2)).world.cluster
    assert Nodes(cluster).each("images", lambda each: len(each.images)).tolist() == [0, 0]
    cluster.put_node(replace(cluster.nodes["n0"], images={"app": 1}))
    cluster.put_node(record(node("n1", zone="b")))
    assert Nodes(cluster).each("images", lambda each: len(each.images)).tolist() == [1, 0]


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda scenario: scenario.put(node("joined")), id="a node joins"),
        pytest.param(lambda scenario: scenario.delete("Node", "n7"), id="a node leaves"),
        pytest.param(lambda scenario: scenario.put(node("n7", zone="b")), id="a label changes"),
    ],
)
def test_the_pod_after_a_change_of_one_node_does_not_read_all_nodes_again(change):
    scenario = fill(Scenario().put(nodes(1000)), 1)
    rules, new = build_rules(Settings())[keys.SCHEDULER_NAME], record(pod("new"))

    def place():
        return ticks(lambda: rules.best(new, Nodes(scenario.world.cluster)))

    place()
    scenario.put(nodes(200, cpu=8))
    afresh = place()
    change(scenario)
    assert place() < afresh / 5
