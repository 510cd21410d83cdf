"""What only a real kubelet can show, on the cluster that KUBECONFIG names. `make kind-test` runs them."""

import os
import secrets
from pathlib import Path

import pytest

from py_scheduler.kube.resources import LEASES
from py_scheduler.model import keys
from py_scheduler.sandbox.client import Client
from tests.support.cluster import group, members, owner, pod
from tests.support.waiting import wait_until

PATIENCE = 120


@pytest.fixture
def client():
    client = Client(Path(os.environ["KUBECONFIG"]), f"test-{secrets.token_hex(4)}")
    client.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": client.namespace}})
    wait_until(lambda: client.find("ServiceAccount", "default"), timeout=PATIENCE)
    yield client
    client.delete("Namespace", client.namespace)
    wait_until(lambda: not client.list("Pod"), timeout=PATIENCE)
    client.close()


def runnable(manifest):
    """With the scheduler's own image, which the nodes already have."""
    manifest["spec"]["terminationGracePeriodSeconds"] = 1
    manifest["spec"]["containers"][0] |= {"image": os.environ["IMAGE"], "command": ["sleep", "600"]}
    return manifest


def running(client):
    return sum(each["status"]["phase"] == "Running" for each in client.list("Pod"))


def test_a_tree_waits_for_its_last_member_and_then_runs(client):
    groups = [group("root", 2, kind="CompositePodGroup"), group("a", 2, parent="root"), group("b", 1, parent="root")]
    client.create_all([*groups, *map(runnable, members("a", 2, cpu="10m"))])
    wait_until(lambda: client.get("Pod", "a-0")["status"].get("conditions"), timeout=PATIENCE)
    assert not any("nodeName" in each["spec"] for each in client.list("Pod"))
    client.create_all(map(runnable, members("b", 1, cpu="10m")))
    wait_until(lambda: running(client) == 3, timeout=PATIENCE)


def test_an_annotated_job_runs_as_a_gang(client):
    job = owner("Job", "train", runnable(pod("", cpu="10m")), parallelism=3, completions=3)
    job["metadata"]["annotations"] = {keys.GANG: "true"}
    client.create(job)
    wait_until(lambda: running(client) == 3, timeout=PATIENCE)
    assert [each["spec"]["schedulingPolicy"] for each in client.list("PodGroup")] == [{"gang": {"minCount": 3}}]


def test_the_standby_takes_over_from_a_leader_that_is_deleted(client):
    def leader():
        return client.get(LEASES, "py-scheduler", namespace="py-scheduler")["spec"]["holderIdentity"].partition("_")[0]

    first = wait_until(leader, timeout=PATIENCE)
    client.delete("Pod", first, namespace="py-scheduler")
    wait_until(lambda: leader() not in ("", first), timeout=PATIENCE)
    client.create(runnable(pod("after", cpu="10m")))
    wait_until(lambda: running(client) == 1, timeout=PATIENCE)
