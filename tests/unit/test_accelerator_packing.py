import random

import pytest

from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model import keys
from py_scheduler.model.settings import DEFAULT_SCORES, Profile, Settings
from tests.support.scenario import node, nodes, pod, record, schedule

WITHOUT = Settings(profiles=(Profile(scores=tuple(s for s in DEFAULT_SCORES if s[0] != "AcceleratorPacking")),))
REPLICA_SET = {
    "apiVersion": "apps/v1",
    "kind": "ReplicaSet",
    "metadata": {"name": "web", "namespace": "default"},
    "spec": {"selector": {"matchLabels": {"app": "web"}}},
}


def replicas(count, **fields):
    return [pod(f"p{index}", owner=("ReplicaSet", "web"), labels={"app": "web"}, **fields) for index in range(count)]


@pytest.mark.parametrize("name", ["nvidia.com/gpu", "amd.com/gpu", "huawei.com/Ascend910", "google.com/tpu"])
def test_a_deployments_pods_fill_one_node_although_the_defaults_would_spread_them(name):
    cluster = [nodes(4, cpu=64, resources={name: "8"}), REPLICA_SET, replicas(8, cpu=4, resources={name: "1"})]
    assert len(set(schedule(cluster).placed.values())) == 1
    assert len(set(schedule(cluster, settings=WITHOUT).placed.values())) == 4


def test_the_list_of_accelerators_can_be_configured():
    cluster = [nodes(2, cpu=64, resources={"example.com/fpga": "4"}), replicas(2, resources={"example.com/fpga": "1"})]
    cluster.append(REPLICA_SET)
    assert len(set(schedule(cluster).placed.values())) == 2
    ours = Settings(profiles=(Profile(accelerators=("example.com/*",)),))
    assert len(set(schedule(cluster, settings=ours).placed.values())) == 1


def test_the_smallest_whole_node_is_broken_first():
    assert schedule(node("a", cpu=64, gpu=8), node("b", cpu=16, gpu=2), pod("p", gpu=1)).placed == {"p": "b"}


def test_a_hungry_pod_goes_where_it_strands_nothing():
    running = [pod(f"on-{name}", on=name, cpu=4, gpu=2) for name in ("lean", "rich")]
    cluster = [node("lean", cpu=24, gpu=7), node("rich", cpu=96, gpu=8), running]
    assert schedule(cluster, pod("hungry", cpu=20, gpu=1)).placed["hungry"] == "rich"
    assert schedule(cluster, pod("modest", cpu=1, gpu=1)).placed["modest"] == "lean"


def test_other_pods_stay_off_accelerator_nodes_while_there_is_room():
    result = schedule(node("gpu", cpu=96, gpu=8), nodes(2, cpu=2), REPLICA_SET, replicas(5))
    assert sorted(result.placed.values()) == ["gpu", "n0", "n0", "n1", "n1"]


def test_a_pods_own_preferences_still_count():
    wish = {
        "weight": 1,
        "preference": {"matchExpressions": [{"key": keys.HOSTNAME, "operator": "In", "values": ["b"]}]},
    }
    prefers = {"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [wish]}}}
    cluster = [node("a", gpu=8), node("b", gpu=8), node("plain"), pod("running", on="a", gpu=1)]
    result = schedule(cluster, pod("gpu", gpu=1, **prefers), pod("cpu", **prefers))
    assert (result.placed["gpu"], result.placed["cpu"]) == ("b", "b")


def test_it_changes_nothing_on_a_cluster_without_accelerators():
    cluster = [node(f"n{index}", cpu=4 + 3 * index, zone=f"z{index % 2}") for index in range(6)]
    pods = [REPLICA_SET, replicas(12), [pod(f"q{index}", cpu=1 + index % 3, memory="9Gi") for index in range(12)]]
    assert schedule(cluster, pods).placed == schedule(cluster, pods, settings=WITHOUT).placed


def test_the_best_node_is_the_one_with_the_highest_total_although_generic_scores_may_go_unasked():
    rng = random.Random(0)
    result = schedule([node(f"n{index}", cpu=rng.choice([32, 64]), gpu=rng.choice([0, 4, 8])) for index in range(30)])
    cluster, rules = result.world.cluster, result.scheduler.rules[keys.SCHEDULER_NAME]
    for index in range(80):
        arriving = record(pod(f"p{index}", cpu=rng.randint(1, 8), memory="1Gi", gpu=rng.randint(0, 2)))
        feasible = Nodes(cluster).where(rules.feasible(arriving, Nodes(cluster)))
        expected = feasible.name(sum(rules.weighted_scores(arriving, feasible).values()).argmax())
        assert rules.best(arriving, Nodes(cluster)) == expected
        cluster.add(Placement(arriving, expected))
