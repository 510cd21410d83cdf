"""The sandbox itself: its nodes, its kubelet, and that it leaves nothing behind."""

import re
import signal
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import pytest

from py_scheduler.kube.times import timestamp
from py_scheduler.model import keys
from py_scheduler.sandbox.client import Client
from py_scheduler.sandbox.kubelet import EXIT_CODE_ON_DELETE, FAIL_AFTER, SUCCEED_AFTER, TERMINATE_AFTER
from py_scheduler.sandbox.silence import SILENT, UNREACHABLE
from tests.support.cluster import pod
from tests.support.waiting import wait_until


def phases(cluster):
    return {each["metadata"]["name"]: each["status"]["phase"] for each in cluster.list("Pod")}


def kept(name, annotations=None, **spec):
    """A pod on the node `n` that stays visible after the kubelet has removed it."""
    manifest = pod(name, annotations=annotations, nodeName="n", **spec)
    manifest["metadata"]["finalizers"] = ["example.com/keep"]
    return manifest


def removed(cluster, name):
    """Waits until the kubelet is done with a `kept` pod, and returns its phase and its container's last state."""
    cluster.wait_until(lambda: cluster.get("Pod", name)["metadata"]["deletionGracePeriodSeconds"] == 0)
    status = cluster.get("Pod", name)["status"]
    return status["phase"], status["containerStatuses"][0]["state"]["terminated"]


def taints(cluster):
    return {(each["key"], each["effect"]) for each in cluster.get("Node", "n")["spec"].get("taints", ())}


def silence(cluster):
    cluster.kubectl("annotate", "node", "n", f"{SILENT}=true")
    cluster.wait_until(lambda: taints(cluster) >= {(UNREACHABLE, "NoSchedule"), (UNREACHABLE, "NoExecute")})


def seconds(moment):
    return datetime.fromisoformat(moment).timestamp()


def living(text):
    """The command lines of the processes that mention this text."""
    listing = subprocess.run(["ps", "-Aww", "-o", "args="], capture_output=True, text=True, check=True).stdout
    return [line for line in listing.splitlines() if text in line]


def test_pods_run_finish_and_go(cluster):
    cluster.add_node("n")
    scripts = {"wins": {SUCCEED_AFTER: "0"}, "fails": {FAIL_AFTER: "0.1"}, "odd": {FAIL_AFTER: "nan"}, "by-hand": {}}
    scripts["lingers"] = {TERMINATE_AFTER: "600"}
    cluster.create_all(pod(name, annotations=script, nodeName="n") for name, script in scripts.items())
    cluster.create(pod("unbound"))
    expected = {"wins": "Succeeded", "fails": "Failed", "unbound": "Pending"}
    cluster.wait_until(lambda: phases(cluster) == expected | dict.fromkeys(("odd", "by-hand", "lingers"), "Running"))
    assert cluster.condition("Pod", "odd", "Ready")["status"] == "True"

    cluster.finish("by-hand")
    cluster.delete("Pod", "lingers")
    cluster.delete("Pod", "odd")
    cluster.wait_until(lambda: phases(cluster) == expected | {"by-hand": "Succeeded", "lingers": "Running"})


@pytest.mark.parametrize(
    ("annotation", "phase", "code"),
    [(None, "Failed", 1), ("0", "Succeeded", 0), ("143", "Failed", 143), ("zero", "Failed", 1), ("256", "Failed", 1)],
)
def test_a_deleted_pod_ends_by_its_exit_code_before_it_is_removed(cluster, annotation, phase, code):
    cluster.add_node("n")
    cluster.create(kept("a", annotation and {EXIT_CODE_ON_DELETE: annotation}))
    cluster.wait_until(lambda: phases(cluster) == {"a": "Running"})
    started = cluster.get("Pod", "a")["status"]["containerStatuses"][0]["state"]["running"]["startedAt"]
    deleted = timestamp()
    cluster.delete("Pod", "a")
    ended, state = removed(cluster, "a")
    assert (ended, state["exitCode"], state["startedAt"]) == (phase, code, started)
    assert deleted <= state["finishedAt"] <= timestamp()


def test_a_slow_pod_finishes_at_the_end_of_its_termination(cluster):
    cluster.add_node("n")
    cluster.create(kept("a", {EXIT_CODE_ON_DELETE: "0", TERMINATE_AFTER: "2"}))
    cluster.wait_until(lambda: phases(cluster) == {"a": "Running"})
    deleted = timestamp()
    cluster.delete("Pod", "a")
    _, state = removed(cluster, "a")
    assert seconds(state["finishedAt"]) >= seconds(deleted) + 1
    # The API server moves the deletion's time up to the kubelet's last request, so it no longer shows what came first.
    assert cluster.get("Pod", "a")["metadata"]["deletionTimestamp"] >= state["finishedAt"]


def test_a_finished_pod_keeps_its_status_when_it_is_deleted(cluster):
    cluster.add_node("n")
    cluster.create(kept("a", {SUCCEED_AFTER: "0", EXIT_CODE_ON_DELETE: "143"}))
    cluster.wait_until(lambda: phases(cluster) == {"a": "Succeeded"})
    before = cluster.get("Pod", "a")["status"]
    cluster.delete("Pod", "a")
    assert removed(cluster, "a") == ("Succeeded", before["containerStatuses"][0]["state"]["terminated"])


def test_a_silent_node_keeps_its_evicted_pods_terminating_until_it_answers(cluster):
    cluster.add_node("n", taints=[{"key": "pool", "effect": "NoSchedule"}])
    hasty = [{"key": UNREACHABLE, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 1}]
    cluster.create_all([kept("evicted", {EXIT_CODE_ON_DELETE: "0"}, tolerations=hasty), kept("stays"), kept("ends")])
    cluster.wait_until(lambda: set(phases(cluster).values()) == {"Running"})

    silence(cluster)
    cluster.kubectl("annotate", "pod", "ends", f"{SUCCEED_AFTER}=0")
    cluster.create_all([kept("late"), kept("unseen", {EXIT_CODE_ON_DELETE: "0"})])
    cluster.delete("Pod", "unseen")
    cluster.wait_until(lambda: "deletionTimestamp" in cluster.get("Pod", "evicted")["metadata"])
    # One kubelet serves all nodes in order, so once this pod runs it has seen all of the above.
    cluster.create(pod("elsewhere", nodeName=cluster.add_node("other")["metadata"]["name"]))
    cluster.wait_until(lambda: phases(cluster)["elsewhere"] == "Running")
    heard = timestamp()
    assert {each["status"] for each in cluster.get("Node", "n")["status"]["conditions"]} == {"Unknown"}
    assert cluster.condition("Pod", "evicted", "DisruptionTarget")["reason"] == "DeletionByTaintManager"
    assert cluster.condition("Pod", "stays", "Ready")["status"] == "False"
    running = dict.fromkeys(("evicted", "stays", "ends", "elsewhere"), "Running")
    assert phases(cluster) == running | {"late": "Pending", "unseen": "Pending"}

    cluster.wait_until(lambda: timestamp() > heard)
    cluster.kubectl("annotate", "node", "n", f"{SILENT}-")
    cluster.wait_until(lambda: taints(cluster) == {("pool", "NoSchedule")})
    assert cluster.condition("Node", "n", "Ready")["status"] == "True"
    phase, state = removed(cluster, "evicted")
    assert phase == "Succeeded" and state["finishedAt"] > heard
    phase, state = removed(cluster, "unseen")
    assert (phase, state["exitCode"], state["finishedAt"]) == ("Failed", 137, None)
    cluster.wait_until(lambda: phases(cluster).items() >= {"late": "Running", "ends": "Succeeded"}.items())
    assert cluster.get("Pod", "ends")["status"]["containerStatuses"][0]["state"]["terminated"]["finishedAt"] <= heard
    cluster.wait_until(lambda: cluster.condition("Pod", "stays", "Ready")["status"] == "True")


def test_the_pod_collector_and_not_the_kubelet_ends_the_pods_of_a_silent_node_that_is_deleted(cluster):
    cluster.add_node("n")
    cluster.create(kept("a", {EXIT_CODE_ON_DELETE: "0"}))
    cluster.wait_until(lambda: phases(cluster) == {"a": "Running"})
    silence(cluster)
    cluster.delete("Pod", "a")
    cluster.delete("Node", "n")
    cluster.wait_until(lambda: phases(cluster) != {"a": "Running"}, timeout=120)  # It takes 40 to 80 s.
    assert phases(cluster) == {"a": "Failed"}
    assert cluster.condition("Pod", "a", "DisruptionTarget")["reason"] == "DeletionByPodGC"


def test_a_job_completes_under_the_real_kube_scheduler(cluster):
    cluster.add_nodes(2)
    template = pod("", gpus=8, annotations={SUCCEED_AFTER: "0"}, restartPolicy="Never", schedulerName="reference")
    template = {"metadata": {"annotations": template["metadata"]["annotations"]}, "spec": template["spec"]}
    scheduler = cluster.sandbox.start_kube_scheduler({"profiles": [{"schedulerName": "reference"}]})
    try:
        cluster.create(
            {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "a"}, "spec": {"template": template}}
        )
        cluster.wait_until(lambda: cluster.condition("Job", "a", "Complete"))
    finally:
        scheduler.kill()


def test_the_command_leaves_nothing_behind_when_it_is_killed():
    command = [sys.executable, "-m", "py_scheduler", "sandbox", "--nodes=4", "--rack-size=1", "--no-crds"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            kubeconfig = Path(
                next(found[1] for line in process.stdout if (found := re.search("KUBECONFIG=(.*)", line)))
            )
            client = Client(kubeconfig)
            nodes = client.list("Node")
            client.close()
            assert len(living(str(kubeconfig.parent))) == 5
        finally:
            process.send_signal(signal.SIGKILL)
    assert [node["metadata"]["labels"][keys.RACK] for node in nodes] == [
        "zone-a-rack-0",
        "zone-b-rack-0",
        "zone-a-rack-1",
        "zone-b-rack-1",
    ]
    assert {node["status"]["allocatable"]["nvidia.com/gpu"] for node in nodes} == {"8"}
    wait_until(lambda: not living(str(kubeconfig.parent)) and not kubeconfig.parent.exists())
