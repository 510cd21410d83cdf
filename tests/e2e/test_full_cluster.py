"""Preemption and reservation on the real API server."""

import itertools

import pytest

from tests.support.cluster import group, members, pod
from tests.support.operator import configuration

HIGH = {"priorityClassName": "high"}
SLOW = {"annotations": {"sandbox.py-scheduler.io/terminate-after": "600"}}


@pytest.fixture(scope="module", autouse=True)
def running(sandbox, shared_operator):
    high = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 100}
    sandbox.client.create(high)
    yield shared_operator(configuration(sandbox.directory / "impatient.json", gang={"reserveAfterSeconds": 2}))
    sandbox.client.delete("PriorityClass", "high")


def fill(cluster, *manifests):
    """Creates pods that are already bound, and waits until the operator has seen them and the nodes."""
    cluster.create_all(manifests)
    latest = {"probe": cluster.namespace}
    first = next(each for each in cluster.list("Node") if not each["spec"].get("unschedulable"))
    cluster.patch("Node", first["metadata"]["name"], {"metadata": {"labels": latest}})
    cluster.create(pod("probe", cpu=0, nodeSelector=latest))
    cluster.wait_until(lambda: "probe" in cluster.placements())
    cluster.delete("Pod", "probe", force=True)
    return set(cluster.placements())


def evicted_for(cluster, before, *manifests):
    cluster.create_all(manifests)
    wanted = {each["metadata"]["name"] for each in manifests if each["kind"] == "Pod"}
    cluster.wait_until(lambda: wanted <= cluster.placements().keys())
    # A victim's room is free once it has stopped, which is a moment before it is gone.
    return before - {
        each["metadata"]["name"] for each in cluster.list("Pod") if "deletionTimestamp" not in each["metadata"]
    }


def test_a_gang_that_can_never_fit_evicts_nobody_and_delays_nobody(cluster):
    cluster.add_node("n", cpu=4)
    before = fill(cluster, *(pod(f"low-{index}", nodeName="n") for index in range(3)))
    cluster.create_all([group("huge", 5), *members("huge", 5, **HIGH)])
    cluster.wait_until(lambda: "Preemption would not make room" in cluster.why("huge-0"))
    # This one is told that it reserves only once the gang, which is ahead of it, has waited long enough as well.
    cluster.create(pod("later", cpu=2))
    cluster.wait_until(lambda: "It is reserving" in cluster.why("later"))
    cluster.delete("Pod", "later")
    assert evicted_for(cluster, before, pod("small")) == set()
    assert "reservation" not in cluster.get("PodGroup", "huge")["status"]


@pytest.mark.anywhere
def test_one_pod_against_an_elastic_group_of_ten_evicts_exactly_one(cluster):
    cluster.add_node("n", cpu=10)
    before = fill(cluster, group("elastic", 4), *members("elastic", 10, nodeName="n"))
    assert len(evicted_for(cluster, before, pod("urgent", **HIGH))) == 1


@pytest.mark.anywhere
def test_of_a_node_with_four_victims_and_a_node_with_one_the_one_goes(cluster):
    cluster.add_nodes(2, cpu=4)
    before = fill(
        cluster, *(pod(f"small-{i}", nodeName="node-0") for i in range(4)), pod("one", cpu=4, nodeName="node-1")
    )
    assert evicted_for(cluster, before, pod("urgent", cpu=4, **HIGH)) == {"one"}


@pytest.mark.anywhere
def test_an_all_tree_goes_whole_across_nodes(cluster):
    cluster.add_nodes(2, cpu=1)
    groups = [group("tree", 2, kind="CompositePodGroup", whole=True), *(group(name, 1, parent="tree") for name in "ab")]
    before = fill(cluster, *groups, *members("a", 1, nodeName="node-0"), *members("b", 1, nodeName="node-1"))
    cluster.wait_until(lambda: cluster.status("tree", "CompositePodGroup")[0] == "Scheduled")
    evicted_for(cluster, before, pod("urgent", **HIGH))
    cluster.wait_until(lambda: cluster.placements().keys() == {"urgent"})


@pytest.mark.anywhere
def test_a_budget_is_spared_when_there_is_a_choice(cluster):
    cluster.add_nodes(2, cpu=2)
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}}
    cluster.create({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "db"}, "spec": spec})
    cluster.wait_until(lambda: cluster.get("PodDisruptionBudget", "db")["status"].get("observedGeneration"))
    guarded = pod("db", cpu=2, labels={"app": "db"}, nodeName="node-0")
    before = fill(cluster, guarded, pod("x", nodeName="node-1"), pod("y", nodeName="node-1"))
    assert evicted_for(cluster, before, pod("urgent", cpu=2, **HIGH)) == {"x", "y"}


def test_a_gang_of_four_gets_onto_a_full_cluster_while_small_pods_keep_arriving(cluster, running):
    cluster.add_nodes(2, cpu=2)
    numbers = itertools.count()
    fill(cluster, *(pod(f"small-{next(numbers)}", nodeName=f"node-{slot // 2}") for slot in range(4)))
    cluster.create_all([group("gang", 4), *members("gang", 4)])

    def churn():
        """One small pod ends, and another arrives and is bound or told to wait."""
        small = [name for name in cluster.placements() if name.startswith("small")]
        name = f"small-{next(numbers)}"
        cluster.create(pod(name))
        for ending in small[:1]:
            cluster.delete("Pod", ending, force=True)
        cluster.wait_until(lambda: name in cluster.placements() or cluster.why(name))
        return cluster.get("PodGroup", "gang").get("status", {})

    assert cluster.wait_until(lambda: churn().get("reservation"))["nodes"] == ["node-0", "node-1"]
    cluster.wait_until(lambda: churn()["phase"] == "Scheduled" and "reservation" not in churn())
    assert any("It is reserving" in line["message"] for line in running.logged("waiting"))


def test_victims_are_marked_and_their_room_is_held_across_a_restart(cluster, running):
    cluster.add_nodes(2, cpu=2)
    slow = [
        pod(f"low-{slot}", nodeName=f"node-{slot // 2}", terminationGracePeriodSeconds=77, **SLOW) for slot in range(4)
    ]
    fill(cluster, *slow)
    cluster.create(pod("urgent", cpu=2, **HIGH))

    def terminating():
        return sorted(
            each["metadata"]["name"] for each in cluster.list("Pod") if "deletionTimestamp" in each["metadata"]
        )

    cluster.wait_until(lambda: cluster.events("Preempted").keys() == {"low-0", "low-1"})
    assert f"pod/{cluster.namespace}/urgent" in cluster.events("Preempted")["low-0"]
    assert cluster.condition("Pod", "low-0", "DisruptionTarget")["reason"] == "PreemptionByScheduler"
    assert cluster.get("Pod", "low-0")["metadata"]["deletionGracePeriodSeconds"] == 77
    assert cluster.get("Pod", "urgent")["status"]["nominatedNodeName"] == "node-0"
    assert running.metric("scheduler_preemption_victims_sum") >= 2
    assert running.logged("preempting")[-1]["workloads"].count(f"pod/{cluster.namespace}/low-") == 2

    running.kill()
    cluster.delete("Pod", "low-0", force=True)
    cluster.create(pod("recreated"))
    running.restart()
    cluster.wait_until(lambda: "Some room is held for" in cluster.why("recreated"))
    assert terminating() == ["low-1"]
    cluster.delete("Pod", "low-1", force=True)
    cluster.wait_until(lambda: cluster.placements().keys() == {"urgent", "low-2", "low-3"})
