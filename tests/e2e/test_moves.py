"""Defragmentation with the real controllers, the real Eviction API and real budgets."""

import pytest

from tests.e2e.test_full_cluster import SLOW
from tests.support.cluster import owner, pod
from tests.support.controller_manager import controller_manager_stopped
from tests.support.operator import configuration


@pytest.fixture(scope="module", autouse=True)
def running(sandbox, shared_operator):
    gang = {"reserveAfterSeconds": 1, "defragment": True}
    return shared_operator(configuration(sandbox.directory / "defragment.json", gang=gang))


def half_used(cluster, kind, **fields):
    """Two nodes, each with one replica that takes half of it."""
    cluster.add_node("n0", cpu=8, gpus=8)
    cluster.create(pod("filler", gpus=4, nodeName="n0"))
    spec = {"podManagementPolicy": "Parallel", "serviceName": "web"} if kind == "StatefulSet" else {}
    cluster.create(owner(kind, "web", pod("", gpus=4, **fields), replicas=2, **spec))
    cluster.wait_until(lambda: len(cluster.placements()) == 2)
    cluster.add_node("n1", cpu=8, gpus=8)
    cluster.wait_until(lambda: len(cluster.placements()) == 3)
    cluster.delete("Pod", "filler", force=True)


def test_a_move_waits_for_its_budget_and_then_frees_a_node(cluster, running):
    half_used(cluster, "Deployment")
    spec = {"maxUnavailable": 0, "selector": {"matchLabels": {"app": "web"}}}
    cluster.create({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "b"}, "spec": spec})
    cluster.wait_until(lambda: cluster.get("PodDisruptionBudget", "b")["status"].get("currentHealthy") == 2)
    before = cluster.placements()
    cluster.create(pod("big", gpus=8))
    cluster.wait_until(lambda: "It is reserving" in cluster.why("big"))
    assert cluster.placements() == before

    cluster.patch("PodDisruptionBudget", "b", {"spec": {"maxUnavailable": 1}})
    cluster.wait_until(lambda: cluster.get("PodDisruptionBudget", "b")["status"]["disruptionsAllowed"])
    cluster.add_node("small", cpu=1, gpus=0)  # news, since the next look at the budget is a minute away
    cluster.wait_until(lambda: "big" in cluster.placements())
    other = "n0" if cluster.placements()["big"] == "n1" else "n1"
    cluster.wait_until(lambda: list(cluster.placements("app=web").values()) == [other, other])
    (name,) = cluster.wait_until(lambda: cluster.events("Moved"))
    assert name in running.logged("moving")[-1]["moves"]
    assert running.metric("py_scheduler_moves_total") == 1


def test_the_new_place_is_held_across_a_restart(cluster, running):
    half_used(cluster, "StatefulSet", **SLOW)
    cluster.create(pod("big", gpus=8))
    (name,) = cluster.wait_until(lambda: cluster.events("Moved"))
    assert cluster.condition("Pod", name, "DisruptionTarget")["reason"] == "EvictionByEvictionAPI"

    running.kill()
    cluster.create(pod("rival", gpus=4))
    running.restart()
    cluster.wait_until(lambda: "held for other work" in cluster.why("rival"))
    running.kill()
    uid = cluster.get("Pod", name)["metadata"]["uid"]
    cluster.delete("Pod", name, force=True)
    cluster.wait_until(lambda: (found := cluster.find("Pod", name)) and found["metadata"]["uid"] != uid)
    running.restart()
    cluster.wait_until(lambda: cluster.placements().keys() == {"big", "web-0", "web-1"})


def test_an_eviction_that_the_server_refuses_moves_nothing_and_says_why(cluster):
    half_used(cluster, "Deployment")
    spec = {"maxUnavailable": 1, "selector": {"matchLabels": {"app": "web"}}}
    with controller_manager_stopped(cluster.sandbox):
        cluster.create(
            {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "b"}, "spec": spec}
        )
        # A status that is behind its spec: we go by it, and the Eviction API doesn't.
        stale = {"status": {"disruptionsAllowed": 1, "currentHealthy": 2, "desiredHealthy": 1, "expectedPods": 2}}
        path = cluster.resource("PodDisruptionBudget").path(cluster.namespace, "b", "status")
        cluster.run(cluster.api.patch(path, stale))
        before = cluster.placements()
        cluster.create(pod("big", gpus=8))
        cluster.wait_until(lambda: "disruption budget" in cluster.why("big"))
        assert cluster.placements() == before
        assert not any("deletionTimestamp" in each["metadata"] for each in cluster.list("Pod"))
