"""The barrier through rollouts and scaling, with the real StatefulSet, Deployment and Job controllers."""

import pytest

from py_scheduler.model import keys
from py_scheduler.model.foreign.keys import GROUP_NAMES, KUEUE_NAME
from py_scheduler.model.pods import REVISION_HASH
from py_scheduler.model.slips import FOREIGN_KEYS
from py_scheduler.sandbox.kubelet import EXIT_CODE_ON_DELETE
from tests.support.cluster import group, pod
from tests.support.gangs import GANG, parallel_set, refused, roll, running_with, shown
from tests.support.owners import job
from tests.support.sets import deployment


@pytest.fixture(scope="module", autouse=True)
def running(shared_operator):
    return shared_operator()


def logged(running, cluster, event):
    return [line for line in running.logged(event) if f"/{cluster.namespace}/" in line["root"]]


@pytest.mark.parametrize("exit_code", ["0", "1"])
def test_a_set_that_was_scaled_to_zero_faces_the_whole_barrier_again(cluster, exit_code):
    cluster.add_node("n0", cpu=3)
    cluster.create(parallel_set("s", 3, pods={"annotations": {EXIT_CODE_ON_DELETE: exit_code}}))
    cluster.wait_until(lambda: running_with(cluster, 1) == 3)
    cluster.patch("StatefulSet", "s", {"spec": {"replicas": 0}})
    cluster.wait_until(lambda: not cluster.list("Pod"))
    cluster.create(pod("other", nodeName="n0"))
    cluster.patch("StatefulSet", "s", {"spec": {"replicas": 3}})
    refused(cluster, 3)
    cluster.wait_until(lambda: shown(cluster) == [("Pending", "0/3")])


@pytest.mark.parametrize(
    ("owner", "kind"),
    [
        (parallel_set("s", 3, pods={"cpu": 10}), "StatefulSet"),
        (parallel_set("s", 3, pods={"cpu": 10}, updateStrategy={"type": "RollingUpdate"}), "StatefulSet"),
        (parallel_set("s", 3, {}, pods={"cpu": 10, "labels": {keys.POD_GROUP: "g"}}), "StatefulSet"),
        (deployment("s", 3, GANG, pods={"cpu": 10}), "Deployment"),
    ],
    ids=["StatefulSet", "with a bare strategy", "in a group of the user's", "Deployment"],
)
def test_a_corrected_template_rolls_out_although_the_old_pods_never_ran(cluster, running, owner, kind):
    cluster.add_node("n0", cpu=4)
    cluster.create_all([group("g", 3), owner])
    refused(cluster, 3)
    roll(cluster, kind, "s", cpu=1)
    cluster.wait_until(lambda: running_with(cluster, 1) == 3)
    assert [line["pods"] for line in cluster.wait_until(lambda: logged(running, cluster, "bound"))] == [3]
    assert "outdated revision" in cluster.wait_until(lambda: cluster.events("OutdatedPodsReplaced"))["s"]


def test_pods_below_a_partition_are_left_alone(cluster, running):
    cluster.add_node("n0", cpu=4)
    cluster.create(parallel_set("s", 3, pods={"cpu": 10}, updateStrategy={"rollingUpdate": {"partition": 1}}))
    refused(cluster, 3)
    first = cluster.get("Pod", "s-0")["metadata"]
    roll(cluster, "StatefulSet", "s", cpu=1)
    cluster.wait_until(lambda: logged(running, cluster, "replacing outdated pods"))
    cluster.wait_until(
        lambda: len(cluster.list("Pod", labels=f"{REVISION_HASH}!={first['labels'][REVISION_HASH]}")) == 2
    )
    assert cluster.get("Pod", "s-0")["metadata"]["uid"] == first["uid"] and cluster.placements() == {}


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_a_running_workload_rolls_from_another_scheduler_to_ours_and_then_on_a_full_cluster(cluster, kind):
    cluster.add_node("n0", cpu=4)
    pods = {"schedulerName": "theirs", "annotations": {EXIT_CODE_ON_DELETE: "0"}}
    cluster.create((deployment if kind == "Deployment" else parallel_set)("s", 4, GANG, pods=pods))
    for each in cluster.wait_until(lambda: len(found := cluster.list("Pod")) == 4 and found):
        cluster.bind(each["metadata"]["name"], "n0")
    for cpu in ("900m", "800m"):
        roll(cluster, kind, "s", cpu=cpu)
        cluster.wait_until(lambda cpu=cpu: running_with(cluster, cpu) == 4)
    cluster.wait_until(lambda: shown(cluster) == [("Scheduled", "4/4")])


def test_gangs_asked_for_in_forms_that_we_do_not_read_bind_nothing_and_say_why(cluster, running):
    cluster.add_node("n0", cpu=64)
    unread = [key for key in FOREIGN_KEYS if key not in (*GROUP_NAMES, KUEUE_NAME)]
    asks = {**dict.fromkeys(unread, "2"), "py-scheduler.io/podgroup": "x", keys.GANG: "2"}
    cluster.create_all(pod(f"p{index}", annotations={key: asks[key]}) for index, key in enumerate(asks))
    cluster.create(job("typo", 2, {"py-scheduler.io/gangs": "true"}))
    cluster.create(pod("plain", annotations={"kai.scheduler/queue": "any"}))
    refused(cluster, len(asks) + 2, " has ")
    assert all(key in cluster.why(f"p{index}") for index, key in enumerate(asks))
    assert set(cluster.placements()) == {"plain"}
    assert {line["reason"] for line in logged(running, cluster, "waiting")} == {"Unsupported"}

    cluster.kubectl("annotate", "job", "typo", "py-scheduler.io/gangs-", f"{keys.GANG}=true")
    cluster.wait_until(lambda: shown(cluster) == [("Scheduled", "2/2")])
