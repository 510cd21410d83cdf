"""The life of a LeaderWorkerSet."""

import pytest

from py_scheduler.model.pods import LEADERWORKERSET
from py_scheduler.sandbox.kubelet import EXIT_CODE_ON_DELETE, TERMINATE_AFTER
from tests.support import owners
from tests.support.owner_lifecycles.bench import Scenarios, name_of
from tests.support.owners import LEADER_WORKER_SETS

REVISION = LEADERWORKERSET + "template-revision-hash"


def serving(exit_code=1, *, replicas=1, cpu=1):
    """The LeaderWorkerSet `llm`, whose groups have three pods. Group 0 has llm-0, llm-0-1 and llm-0-2."""
    worker = owners.template({EXIT_CODE_ON_DELETE: str(exit_code)}, cpu=cpu)
    return owners.leader_worker_set("llm", replicas, 3, worker=worker)


def start(cluster, owner):
    """Runs it on just enough nodes."""
    size = owner["spec"]["replicas"] * 3
    cluster.add_nodes(size, cpu=1)
    cluster.create(owner)
    pods = cluster.starts(size, gang=3)
    rolled_out(cluster, owner["spec"]["replicas"])
    return pods


def change_containers(cluster, **fields):
    template = cluster.get(LEADER_WORKER_SETS, "llm")["spec"]["leaderWorkerTemplate"]
    template["workerTemplate"]["spec"]["containers"][0] |= fields
    cluster.patch(LEADER_WORKER_SETS, "llm", {"spec": {"leaderWorkerTemplate": template}})


def rolled_out(cluster, replicas):
    counts = dict.fromkeys(("replicas", "readyReplicas", "updatedReplicas"), replicas)
    cluster.wait_until(lambda: counts.items() <= cluster.get(LEADER_WORKER_SETS, "llm").get("status", {}).items())


def revisions(pods):
    return {each["metadata"]["labels"][REVISION] for each in pods}


class LeaderWorkerSetScenarios(Scenarios):
    def test_first_start(self, cluster, short):
        nodes = cluster.add_nodes(3, cpu=1)
        if short:
            cluster.cordon(nodes[0])
        owner = cluster.create(serving())
        pods = cluster.starts(3)
        rolled_out(cluster, 1)

        def owner_of(found):
            [reference] = found["metadata"]["ownerReferences"]
            return reference["kind"], reference["name"]

        assert [owner_of(each) for each in pods] == [("StatefulSet", name) for name in ("llm", "llm-0", "llm-0")]
        assert owner_of(cluster.get("StatefulSet", "llm")) == ("LeaderWorkerSet", "llm")
        assert owner_of(cluster.get("StatefulSet", "llm-0")) == ("Pod", "llm-0")
        # Other tests make pods with `leader_worker_pods`, so what it gives them must be true.
        [revision] = revisions(pods)
        for real, made in zip(pods, owners.leader_worker_pods(owner, 0, revision), strict=True):
            for field in ("labels", "annotations"):
                assert made["metadata"][field].items() <= real["metadata"][field].items()

    def test_restart_after_a_container_crashes(self, cluster, short, exit_code):
        before = start(cluster, serving(exit_code))
        if short:
            cluster.cordon(*cluster.nodes_of("llm-0-1"))
        [container] = cluster.get("Pod", "llm-0-1")["status"]["containerStatuses"]
        crashed = {"status": {"containerStatuses": [container | {"restartCount": 1}]}}
        cluster.patch("Pod", "llm-0-1", crashed, subresource="status")
        assert revisions(cluster.starts(3)) == revisions(before)

    @pytest.mark.parametrize("lost", ["llm-0", "llm-0-2"], ids=["leader", "worker"])
    def test_a_group_is_recreated_when_it_loses_a_member(self, cluster, short, exit_code, lost):
        before = start(cluster, serving(exit_code))
        if short:
            cluster.cordon(cluster.nodes_of(lost)[0])
        # The controller reacts to a pod that is terminating, and misses one that has gone by the time it looks.
        cluster.patch("Pod", lost, {"metadata": {"annotations": {TERMINATE_AFTER: "1"}}})
        cluster.delete("Pod", lost)
        assert revisions(cluster.starts(3)) == revisions(before)

    def test_scale_to_zero_and_back(self, cluster, short, exit_code):
        """That is as near as a LeaderWorkerSet comes to being suspended."""
        before = start(cluster, serving(exit_code))
        if short:
            cluster.cordon(*cluster.nodes_of("llm-0-1"))
        cluster.patch(LEADER_WORKER_SETS, "llm", {"spec": {"replicas": 0}})
        cluster.wait_until(lambda: not cluster.pods())
        cluster.patch(LEADER_WORKER_SETS, "llm", {"spec": {"replicas": 1}})
        assert revisions(cluster.starts(3)) == revisions(before)

    def test_rolling_update(self, cluster, short, exit_code):
        """The last group is replaced first. While it waits for room, the other keeps running."""
        start(cluster, serving(exit_code, replicas=2))
        if short:
            cluster.cordon(*cluster.nodes_of("llm-1-1"))
        change_containers(cluster, image="example/trainer:2")
        assert {each["spec"]["containers"][0]["image"] for each in cluster.starts(6, gang=3)} == {"example/trainer:2"}
        rolled_out(cluster, 2)

    def test_rolling_back_to_a_revision_that_has_run(self, cluster, short, exit_code):
        before = start(cluster, serving(exit_code))
        change_containers(cluster, image="example/trainer:2")
        assert revisions(cluster.starts(3)) != revisions(before)
        rolled_out(cluster, 1)
        if short:
            cluster.cordon(*cluster.nodes_of("llm-0-1"))
        change_containers(cluster, image="example/trainer")
        assert revisions(cluster.starts(3)) == revisions(before)

    @pytest.mark.parametrize("minimum", [1, 2])
    def test_no_worker_binds_without_its_leader(self, cluster, minimum):
        cluster.add_nodes(3, cpu=1)
        gang = owners.wishes(gang=minimum)
        cluster.create(owners.leader_worker_set("llm", 1, 3, gang, leader=owners.template(cpu=2)))
        cluster.waits(3)
        leader, *_ = cluster.starts(3, room_since=cluster.add_node("large", cpu=2))
        assert (name_of(leader), leader["spec"]["nodeName"]) == ("llm-0", "large")

    def test_a_rollout_ends_after_a_template_that_fits_nowhere_is_corrected(self, cluster):
        cluster.add_nodes(6, cpu=1)
        cluster.create(serving(replicas=2, cpu=10))
        cluster.waits(6)
        change_containers(cluster, resources={"requests": {"cpu": "1"}})
        assert len(revisions(cluster.starts(6, gang=3))) == 1
        rolled_out(cluster, 2)
