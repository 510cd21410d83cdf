"""The real Kueue in front of us: it admits a Job, takes its quota back by suspending it, and admits it again."""

import pytest

from py_scheduler.model import keys
from py_scheduler.model.foreign import keys as theirs
from py_scheduler.sandbox.control_plane import Sandbox
from tests.integration import controllers, inputs
from tests.support.cluster import Cluster, owner, pod
from tests.support.foreign import in_kueue
from tests.support.owner_lifecycles.bench import Bench

IN_QUEUE = {keys.KUEUE_QUEUE: "team"}


@pytest.fixture(scope="module")
def bench():
    with Sandbox(crds=True) as sandbox:
        controllers.start(sandbox, controllers.KUEUE)
        yield Bench(sandbox, command=command) if (command := inputs.operator()) else Bench(sandbox)


def _kueue(kind, name, **fields):
    return {"apiVersion": controllers.KUEUE.resource.api_version, "kind": kind, "metadata": {"name": name}, **fields}


def _quota(cluster, cpus):
    name = cluster.namespace
    flavors = [{"name": name, "resources": [{"name": "cpu", "nominalQuota": cpus}]}]
    spec = {"namespaceSelector": {}, "resourceGroups": [{"coveredResources": ["cpu"], "flavors": flavors}]}
    cluster.create(_kueue("ResourceFlavor", name))
    cluster.create(_kueue("ClusterQueue", name, spec=spec | {"preemption": {"withinClusterQueue": "LowerPriority"}}))
    cluster.create(_kueue("LocalQueue", "team", spec={"clusterQueue": name}))
    cluster.create(_kueue("WorkloadPriorityClass", name, value=100))


def _gang(name, size, labels=None):
    job = owner("Job", name, pod(name), parallelism=size, completions=size, backoffLimit=0)
    job["metadata"] |= {"labels": IN_QUEUE | (labels or {}), "annotations": {keys.GANG: "true"}}
    return job


def _running(cluster, name):
    pods = cluster.list("Pod", labels=f"app={name}")
    live = (each for each in pods if "deletionTimestamp" not in each["metadata"])
    return {each["metadata"]["name"] for each in live if each["status"]["phase"] == "Running"}


@pytest.fixture
def cluster(bench):
    with Cluster(bench.sandbox) as cluster:
        yield cluster
    bench.sandbox.check()
    assert not bench.operator.logged(level="error")


class TestKueue:
    @pytest.mark.parametrize("killed", [False, True], ids=["alive", "killed"])
    def test_admit_preempt_and_admit_again(self, cluster, bench, killed):
        _quota(cluster, 3)
        cluster.add_nodes(2, cpu=1)
        cluster.create(_gang("low", 3))
        cluster.wait_until(lambda: len(cluster.events("FailedScheduling")) == 3)
        assert not cluster.placements()  # admitted by quota, with room for only two
        cluster.add_node("third", cpu=1)
        first = cluster.wait_until(lambda: len(pods := _running(cluster, "low")) == 3 and pods)

        with bench.outage(killed):
            cluster.create(_gang("high", 3, {"kueue.x-k8s.io/priority-class": cluster.namespace}))
            cluster.wait_until(lambda: cluster.get("Job", "low")["spec"]["suspend"])
        for name in cluster.wait_until(lambda: len(pods := _running(cluster, "high")) == 3 and pods):
            cluster.finish(name)

        second = cluster.wait_until(lambda: len(pods := _running(cluster, "low")) == 3 and pods)
        assert first.isdisjoint(second) and not cluster.get("Job", "low")["status"].get("failed")
        assert not cluster.events("MemberLost")

    def test_a_group_of_plain_pods_waits_whole_and_binds_whole(self, cluster):
        _quota(cluster, 2)
        cluster.add_node("first", cpu=1)
        marks = in_kueue(2)
        cluster.create_all(
            pod(name, labels=marks["labels"] | IN_QUEUE, annotations=marks["annotations"]) for name in "ab"
        )
        cluster.wait_until(lambda: len(cluster.events("FailedScheduling")) == 2)
        assert not cluster.placements() and cluster.get("Pod", "a")["metadata"]["labels"][theirs.KUEUE_MANAGED]
        cluster.add_node("second", cpu=1)
        for name in cluster.wait_until(lambda: len(placed := cluster.placements()) == 2 and placed):
            cluster.wait_until(lambda name=name: cluster.get("Pod", name)["status"]["phase"] == "Running")
            cluster.finish(name)
