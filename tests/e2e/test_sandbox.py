"""The sandbox itself: its nodes, its kubelet, and that it leaves nothing behind."""

import re
import signal
import subprocess
import sys
from pathlib import Path

from py_scheduler.model import keys
from py_scheduler.sandbox.client import Client
from py_scheduler.sandbox.kubelet import FAIL_AFTER, SUCCEED_AFTER, TERMINATE_AFTER
from tests.support.cluster import pod
from tests.support.waiting import wait_until


def phases(cluster):
    return {each["metadata"]["name"]: each["status"]["phase"] for each in cluster.list("Pod")}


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
