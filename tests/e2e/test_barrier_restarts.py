"""Finished work across a restart and an upgrade of the operator."""

from py_scheduler.kube.resources import POD_GROUPS
from py_scheduler.model import keys
from py_scheduler.sandbox.kubelet import EXIT_CODE_ON_DELETE
from tests.support.cluster import group, pod
from tests.support.gangs import parallel_set, refused, running_with, shown
from tests.support.owners import job


def test_a_jobs_count_outlives_its_pods_a_suspension_and_our_restart_under_a_users_group(cluster, operator):
    running = operator()
    cluster.add_node("n0", cpu=4)
    pods = {"labels": {keys.POD_GROUP: "g"}, "annotations": {EXIT_CODE_ON_DELETE: "0"}}
    cluster.create_all([group("g", 4), job("train", 4, pods=pods, completions=4)])
    cluster.wait_until(lambda: running_with(cluster, 1) == 4)
    running.kill()
    done = min(cluster.placements())
    cluster.finish(done)
    cluster.wait_until(lambda: cluster.get("Job", "train")["status"].get("succeeded") == 1)
    cluster.delete("Pod", done)
    cluster.patch("Job", "train", {"spec": {"suspend": True}})
    cluster.wait_until(lambda: not cluster.list("Pod"))
    cluster.create(pod("other", cpu=2, nodeName="n0"))
    cluster.patch("Job", "train", {"spec": {"suspend": False}})
    operator()
    refused(cluster, 3)
    cluster.delete("Pod", "other")
    cluster.wait_until(lambda: running_with(cluster, 1) == 3 and shown(cluster) == [("Scheduled", "4/4")])


def test_a_count_that_the_first_release_left_wrong_is_corrected(cluster, operator):
    running = operator()
    cluster.add_node("n0", cpu=4)
    owner = cluster.create(parallel_set("s", 4))
    cluster.wait_until(lambda: running_with(cluster, 1) == 4 and shown(cluster) == [("Scheduled", "4/4")])
    running.kill()
    cluster.delete("Pod", "s-3")
    cluster.create(pod("other", nodeName="n0"))
    [name] = (each["metadata"]["name"] for each in cluster.list(POD_GROUPS))
    left = {"bound": 3, "succeeded": 4, "progress": "7/4", "run": owner["metadata"]["uid"]}
    cluster.patch(POD_GROUPS, name, {"status": left}, subresource="status")
    operator()
    cluster.wait_until(lambda: shown(cluster) == [("Degraded", "3/4")])
    assert cluster.get(POD_GROUPS, name)["status"]["succeeded"] == 0
