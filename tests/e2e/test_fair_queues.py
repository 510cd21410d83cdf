"""FairQueues on the real API server, under the shipped RBAC."""

import time
from collections import Counter

import pytest

from py_scheduler.kube.api import ApiError
from py_scheduler.kube.resources import FAIR_QUEUES
from py_scheduler.model import keys
from tests.support import teams
from tests.support.cluster import group, owner, pod
from tests.support.operator import configuration
from tests.support.scenario import timestamp
from tests.support.teams import MODEL, quota


class Site:
    """All its queues are open to the test's namespace, and each team's pods name theirs."""

    def __init__(self, cluster):
        self.cluster = cluster

    def queue(self, name, *amounts, **spec):
        selector = {"matchLabels": {"kubernetes.io/metadata.name": self.cluster.namespace}}
        spec = {"minRuntimeSeconds": 0, "namespaceSelector": selector} | spec
        return self.cluster.create(teams.fair_queue(name, *amounts, **spec))

    def work(self, queue, replicas, name=None, **fields):
        template = pod("", cpu=0, gpus=1, labels={keys.QUEUE: queue}, **fields)
        self.cluster.create(owner("ReplicaSet", name or queue, template, replicas=replicas))

    def use(self):
        pods = (each for each in self.cluster.list("Pod") if "deletionTimestamp" not in each["metadata"])
        return Counter(each["metadata"]["labels"][keys.QUEUE] for each in pods if each["spec"].get("nodeName"))

    def settles_at(self, **use):
        self.cluster.wait_until(lambda: self.use() == use, f"the use {use}")

    def status(self, name):
        return self.cluster.get(FAIR_QUEUES, name).get("status", {})

    def share(self, name):
        return next(iter(self.status(name).get("shares", ())), {})

    def told(self, words):
        """The `PodScheduled` condition of a pod that has been told so."""

        def found():
            conditions = (c for each in self.cluster.list("Pod") for c in each["status"].get("conditions", ()))
            return next((each for each in conditions if words in each.get("message", "")), None)

        return self.cluster.wait_until(found, f"a pod to be told {words!r}")


@pytest.fixture
def site(cluster):
    yield Site(cluster)
    cluster.remove_queues()


def test_an_idle_guarantee_is_lent_and_taken_back_whatever_the_priority(cluster, site, operator):
    cluster.add_node("n", gpus=8)
    cluster.create(
        {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "top"}, "value": 99}
    )
    site.queue("a", 2)
    site.queue("b", "75%")
    running = operator()
    site.work("a", 10, priorityClassName="top")
    site.settles_at(a=8)
    site.work("b", 10)
    site.settles_at(a=2, b=6)
    site.told("FairQueue a is entitled to 2 nvidia.com/gpu")
    expected = {"guaranteed": "6", "entitled": "6", "used": "6", "borrowed": "0", "waiting": "4"}
    cluster.wait_until(lambda: expected.items() <= site.share("b").items())
    assert {line["queue"] for line in running.logged("preempting")} == {"b"}
    assert running.metric("py_scheduler_queue_reclaimed_pods_total", queue="a") == 6
    assert running.metric("py_scheduler_queue_used", queue="b") == 6
    assert "b 1 nvidia.com/gpu 6 6 6 4 Ready" in " ".join(cluster.kubectl("get", "pyq").stdout.split())


def test_surplus_goes_by_weight_once_the_minimum_run_time_is_over(cluster, site, operator):
    cluster.add_node("n", gpus=8)
    site.queue("a", minRuntimeSeconds=3600)
    site.queue("b", weight=3)
    running = operator()
    site.work("a", 8)
    site.settles_at(a=8)
    site.work("b", 8)
    site.told("waits for borrowers to have their minimum run time")
    assert running.logged("preempting") == []
    cluster.patch(FAIR_QUEUES, "a", {"spec": {"minRuntimeSeconds": 1}})
    site.settles_at(a=2, b=6)


def test_a_parents_limit_and_a_models_limit_hold(cluster, site, operator):
    for model in ("fast", "slow"):
        cluster.add_node(model, gpus=8, labels={MODEL: model})
    site.queue("parent", None, 6)
    site.queue("a", parent="parent", quotas=[quota(limit=1, model="fast")])
    site.queue("b", parent="parent")
    operator()
    site.work("a", 3, nodeSelector={MODEL: "fast"})
    assert site.told("of model fast, and the limit of FairQueue a leaves 0")["reason"] == "QuotaExceeded"
    site.work("b", 8)
    site.told("the limit of FairQueue parent leaves 0")
    site.settles_at(a=1, b=5)


def test_a_gang_at_a_limit_reserves_what_comes_free_there(cluster, site, operator, tmp_path):
    cluster.add_node("n", gpus=8)
    site.queue("a", None, 2)
    operator(configuration(tmp_path / "impatient.json", gang={"reserveAfterSeconds": 1}))
    fields = {"cpu": 0, "gpus": 1, "labels": {keys.QUEUE: "a"}}
    cluster.create_all([pod(name, **fields) for name in ("old-0", "old-1")])
    site.settles_at(a=2)
    member = fields | {"labels": {keys.QUEUE: "a", keys.POD_GROUP: "large"}}
    cluster.create_all([group("large", 2), pod("large-0", **member), pod("large-1", **member)])
    cluster.wait_until(lambda: cluster.get("PodGroup", "large").get("status", {}).get("reservation"))
    cluster.delete("Pod", "old-0")
    cluster.create(pod("small", **fields))
    site.told("What comes free under that limit is reserved for")
    cluster.delete("Pod", "old-1")
    cluster.wait_until(lambda: all(cluster.get("Pod", f"large-{i}")["spec"].get("nodeName") for i in range(2)))


def test_a_queue_with_its_first_child_keeps_its_work_and_its_finalizer(cluster, site, operator):
    cluster.add_node("n", gpus=4)
    site.queue("a", None, 2)
    site.queue("child", parent="a", namespaceSelector=None)
    running = operator()
    site.work("a", 3)
    site.told("the limit of FairQueue a leaves 0")
    cluster.wait_until(lambda: cluster.get(FAIR_QUEUES, "a")["metadata"].get("finalizers"))
    cluster.wait_until(lambda: running.metric("py_scheduler_queue_used", queue="a/default") == 2)


def test_history_and_order_survive_a_restart(cluster, site, operator):
    for name in "ab":
        site.queue(name)
    history = {"use": 1, "time": timestamp(time.time())}
    cluster.run(cluster.api.patch(FAIR_QUEUES.path(name="a", subresource="status"), {"status": {"history": history}}))
    site.work("a", 10)
    cluster.wait_until(lambda: len(cluster.list("Pod")) == 10)
    site.work("b", 10)
    running = operator()
    cluster.wait_until(lambda: site.status("a").get("effectiveWeight") == "0.25")
    running.kill()
    cluster.wait_until(lambda: len(cluster.list("Pod")) == 20)
    cluster.add_node("n", gpus=10)
    running.restart()
    site.settles_at(a=2, b=8)
    assert (running.logged("preempting"), site.status("a")["history"]["use"]) == ([], pytest.approx(1, abs=0.01))


def test_a_deleted_queue_stays_until_its_work_has_ended_and_an_orphan_says_so(cluster, site, operator):
    cluster.add_node("n", gpus=2)
    site.queue("a", 2)
    site.queue("b")
    site.queue("orphan", parent="nobody")
    running = operator()
    site.work("a", 2)
    cluster.wait_until(lambda: cluster.get(FAIR_QUEUES, "a")["metadata"].get("finalizers"))
    site.work("b", 2)
    cluster.delete(FAIR_QUEUES, "a")
    for name, reason in (("a", "Deleting"), ("orphan", "MissingParent")):
        cluster.wait_until(
            lambda name=name, reason=reason: cluster.condition(FAIR_QUEUES, name, "Ready").get("reason") == reason
        )
    assert (site.use(), running.logged("preempting")) == ({"a": 2}, [])
    cluster.delete("ReplicaSet", "a")
    cluster.wait_until(lambda: cluster.find(FAIR_QUEUES, "a") is None)
    site.settles_at(b=2)


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"parent": "q"}, "its own parent"),
        ({"weight": 0}, "weight"),
        ({"quotas": [quota(4, 2)]}, "guaranteed is above limit"),
        ({"quotas": [quota("50%", "25%")]}, "guaranteed is above limit"),
        ({"quotas": [quota("1Gi", "500Mi", resource="memory")]}, "guaranteed is above limit"),
        ({"quotas": [quota("101%")]}, "guaranteed"),
        ({"quotas": [quota(-1)]}, "guaranteed"),
        ({"quotas": [quota(1), quota(2)]}, "Duplicate"),
        ({"namespaceSelector": {"matchExpressions": [{"key": "team", "operator": "In"}]}}, "need values"),
    ],
)
def test_the_server_refuses_a_queue_that_makes_no_sense(site, spec, words):
    with pytest.raises(ApiError, match=words):
        site.queue("q", **spec)
