"""The operator's main job, on the real API server and under the shipped RBAC."""

import pytest

from py_scheduler.model import keys
from tests.support.cluster import group, members, pod


def test_a_lone_pod_says_why_it_waits_and_is_bound_when_another_schedulers_pod_leaves(cluster, operator):
    cluster.add_node("only", cpu=4)
    cluster.create(pod("theirs", cpu=3, schedulerName="default-scheduler", nodeName="only"))
    cluster.create(pod("ignored", schedulerName="default-scheduler"))
    running = operator()
    cluster.create(pod("ours", cpu=2))

    cluster.wait_until(lambda: cluster.events("FailedScheduling"))
    condition = cluster.condition("Pod", "ours", "PodScheduled")
    assert (condition["status"], condition["reason"]) == ("False", "Unschedulable")
    assert cluster.events("FailedScheduling") == {"ours": "0/1 nodes are available: 1 Insufficient cpu."}
    assert condition["message"] == "0/1 nodes are available: 1 Insufficient cpu."

    cluster.delete("Pod", "theirs")
    # Its room is free once it has stopped, which is a moment before it is gone.
    cluster.wait_until(lambda: cluster.events("Scheduled") and not cluster.find("Pod", "theirs"))
    assert cluster.placements() == {"ours": "only"}
    assert cluster.condition("Pod", "ours", "PodScheduled")["status"] == "True"
    assert running.stop() == 0
    assert [line["event"] for line in running.logged()] == ["started", "ready", "waiting", "bound", "stopped"]
    assert running.logged("bound")[0].keys() >= {"root", "pods", "nodes", "ms"}


@pytest.mark.anywhere
def test_a_gang_waits_for_its_last_member_and_replaces_one_that_fails(cluster, operator):
    cluster.add_nodes(2, cpu=2)
    operator()
    *first, last = members("train", 3)
    cluster.create_all([group("train", 3), *first])
    cluster.wait_until(lambda: cluster.why("train-0") == "train has 2 of the 3 pods that it needs.")
    assert cluster.placements() == {}
    cluster.wait_until(lambda: cluster.status("train") == ("Pending", "0/3"))

    cluster.create(last)
    cluster.wait_until(lambda: cluster.status("train") == ("Scheduled", "3/3"))
    assert len(cluster.placements()) == 3

    cluster.finish("train-0", succeeded=False)
    cluster.wait_until(lambda: cluster.status("train") == ("Degraded", "2/3"))
    assert cluster.condition("PodGroup", "train", "PodGroupInitiallyScheduled")["status"] == "True"
    cluster.create(pod("again", labels={keys.POD_GROUP: "train"}))
    cluster.wait_until(lambda: cluster.status("train") == ("Scheduled", "3/3"))

    for name in ("train-1", "train-2", "again"):
        cluster.finish(name)
    cluster.wait_until(lambda: cluster.status("train")[0] == "Finished")
    metadata = cluster.get("PodGroup", "train")["metadata"]
    assert "finalizers" not in metadata and "annotations" not in metadata


@pytest.mark.anywhere
def test_of_two_interleaved_trees_with_room_for_one_exactly_one_is_bound_whole(cluster, operator):
    cluster.add_nodes(2, cpu=3)
    operator()

    def tree(name):
        leaves = [f"{name}-{role}" for role in ("workers", "servers")]
        groups = [group(name, 2, kind="CompositePodGroup"), *(group(leaf, 2, parent=name) for leaf in leaves)]
        return [*groups, *members(leaves[0], 2), *members(leaves[1], 2)]

    for pair in zip(tree("a"), tree("b"), strict=True):
        cluster.create_all(pair)

    def phases():
        return {cluster.status(name, "CompositePodGroup")[0]: name for name in "ab"}

    cluster.wait_until(lambda: phases().keys() == {"Scheduled", "Pending"})
    winner, loser = phases()["Scheduled"], phases()["Pending"]
    cluster.wait_until(lambda: cluster.why(f"{loser}-servers-0").startswith(f"{loser}: 1 of 2 groups fit."))
    assert [name[0] for name in cluster.placements()] == [winner] * 4
    table = cluster.kubectl("get", "pycpg", winner).stdout.split()
    assert {"gang", "2/2", "Scheduled"} <= set(table)

    for name in cluster.placements():
        cluster.delete("Pod", name)
    cluster.wait_until(lambda: [name[0] for name in cluster.placements()] == [loser] * 4)


@pytest.mark.anywhere
def test_a_missing_parent_holds_its_tree_until_it_arrives_and_an_odd_tree_holds_nobody(cluster, operator):
    cluster.add_nodes(1)
    operator()
    cluster.create_all([group("workers", 2, parent="root"), *members("workers", 2)])
    loop = [group(name, 1, kind="CompositePodGroup", parent=parent) for name, parent in ("xy", "yx")]
    cluster.create_all([*loop, group("looped", 1, parent="x"), *members("looped", 1)])
    cluster.create(pod("nameless", annotations={keys.POD_GROUP: "no\n\x1b[31msuch/group"}))
    cluster.wait_until(lambda: "CompositePodGroup root, the parent of workers, doesn't" in cluster.why("workers-0"))
    cluster.wait_until(lambda: "is its own ancestor" in cluster.why("looped-0"))
    cluster.wait_until(lambda: cluster.why("nameless") == "PodGroup no\\n\\x1b[31msuch/group doesn't exist.")
    assert cluster.placements() == {}

    cluster.create(group("root", 1, kind="CompositePodGroup"))
    cluster.wait_until(lambda: cluster.placements().keys() == {"workers-0", "workers-1"})
    cluster.wait_until(lambda: cluster.status("looped")[0] == "Invalid")


def test_a_replacement_stays_in_its_gangs_rack_after_a_restart(cluster, operator):
    cluster.add_nodes(4, cpu=2, rack_size=2)
    first = operator()
    cluster.create_all([group("train", 3, topology=keys.RACK), *members("train", 3)])
    domain = cluster.wait_until(lambda: cluster.get("PodGroup", "train").get("status", {}).get("domain"))
    first.kill()
    cluster.finish("train-0", succeeded=False)
    cluster.create(pod("again", labels={keys.POD_GROUP: "train"}))
    operator()
    node = cluster.wait_until(lambda: cluster.placements().get("again"))
    assert domain == {keys.RACK: cluster.get("Node", node)["metadata"]["labels"][keys.RACK]}
