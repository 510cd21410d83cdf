"""Which request for a gang wins, gangs of Deployments, and a LeaderWorkerSet's leader."""

import pytest

from py_scheduler.model import keys
from py_scheduler.model.pods import JOBSET
from tests.support.commands import data, run
from tests.support.derived import derive, owned, with_uid
from tests.support.owners import (
    job,
    jobset,
    jobset_pods,
    leader_worker_pods,
    leader_worker_set,
    replicated,
    template,
    wishes,
)
from tests.support.scenario import NAMESPACE, node, nodes, pod
from tests.support.sets import deployment, revision

GANG = wishes(gang="true")
JOINS = {"schedulingGroup": {"podGroupName": "made"}}
BASIC, FOUR = {"basic": {}}, {"gang": {"minCount": 4}}


def native(policy, made_for="train"):
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": made_for, "uid": f"Job/{NAMESPACE}/{made_for}"}
    metadata = {"name": "made", "ownerReferences": [owner | {"controller": True}]}
    header = {"apiVersion": "scheduling.k8s.io/v1beta1", "kind": "PodGroup"}
    return header | {"metadata": metadata, "spec": {"schedulingPolicy": policy}}


@pytest.mark.parametrize(
    ("asks", "policy", "placed"),
    [
        (GANG, BASIC, 0),
        (wishes(gang=2), FOUR, 3),
        (wishes(gang="false"), FOUR, 3),
        (wishes(topology=keys.ZONE), FOUR, 0),
        ({}, FOUR, 0),
        ({}, BASIC, 3),
    ],
)
def test_an_owners_annotations_beat_its_native_group_and_offline_spec_scheduling_is_that_group(asks, policy, placed):
    cluster = node("n0", cpu=3, zone="a")
    assert len(derive(cluster, job("train", 4, asks), native(policy), owned(4, **JOINS)).placed) == placed
    offline = data("simulate", given=[cluster, job("train", 4, asks, scheduling={"schedulingPolicy": policy})])
    assert len(offline["placements"]) == placed


def test_a_native_group_that_was_made_for_another_is_the_users_choice():
    given = [node("n0", cpu=3), job("train", 4, GANG), native(BASIC, "other"), owned(4, **JOINS)]
    assert len(derive(given).placed) == 3


def test_the_jobs_count_holds_under_its_native_group():
    half_done = job("train", 4) | {"status": {"succeeded": 2}}
    assert len(derive(nodes(1), half_done, native(FOUR), owned(2, **JOINS)).placed) == 2


def test_a_jobset_stays_a_gang_when_each_of_its_jobs_gets_a_native_group():
    owner = with_uid(jobset("js", replicated("a", 1, 4)))
    labels = {key: value for key, value in jobset_pods(owner)[0]["metadata"]["labels"].items() if JOBSET in key}
    assert (
        derive(node("n0", cpu=3), owner, job("train", 4), native(BASIC), owned(4, labels=labels, **JOINS)).placed == {}
    )


def test_spec_scheduling_offline_has_a_default_minimum_a_topology_and_checked_fields():
    split = [node("a", cpu=2, zone="a"), node("b", cpu=2, zone="b")]
    scheduling = {"schedulingPolicy": {"gang": {}}, "schedulingConstraints": {"topology": [{"key": keys.ZONE}]}}
    assert data("simulate", given=[split, job("train", 4, scheduling=scheduling)])["placements"] == {}
    claims = job("train", 1, scheduling={"resourceClaims": [{"name": "gpu"}]})
    assert "resourceClaims" in data("simulate", given=[split, claims])["pending"]["default/train-0"]
    typo = job("train", 4, scheduling={"schedulingPolcy": FOUR})
    assert "did you mean schedulingPolicy" in run("simulate", given=[typo], status=2).stderr


@pytest.mark.parametrize("kind", ["Deployment", "ReplicaSet"])
def test_a_deployment_or_replica_set_is_a_gang_on_request(kind):
    owner = deployment("web", 3, GANG, kind=kind)
    assert data("simulate", given=[node("n0", cpu=2), owner])["placements"] == {}
    assert len(data("simulate", given=[node("n0", cpu=3), owner])["placements"]) == 3


def test_a_pod_waits_to_see_its_replica_set_and_its_deployment():
    replica_set, *members = revision("web", 1, 2)
    result = derive(nodes(1), members)
    assert "Waiting to see ReplicaSet web-r1" in result.reasons["web-r1-0"]
    assert "Waiting to see Deployment web" in result.put(replica_set).run().reasons["web-r1-0"]
    assert len(result.put(deployment("web", 2)).run().placed) == 2


def test_a_deployments_old_pods_count_for_its_new_ones():
    old, new = revision("web", 1, 3, desired=4, on="n0"), revision("web", 2, 2, desired=4)
    result = derive(nodes(1), deployment("web", 4, GANG), old, new)
    assert len(result.placed) == 4 and result.minimums == {"web": 4}


def test_no_pod_binds_under_a_deployments_old_minimum():
    result = derive(node("n0", cpu=3), deployment("web", 2, GANG), revision("web", 1, 2))
    grown, _, _, *more = revision("web", 1, 4)
    for change in (more, grown, deployment("web", 4, GANG)):
        assert len(result.put(change).derive().placed) == 2
    assert len(result.put(node("n1", cpu=1)).run().placed) == 4


def test_pods_of_another_scheduler_count_in_a_rollout_to_ours():
    theirs = revision("web", 1, 3, desired=4, on="n0", schedulerName="default-scheduler")
    result = derive(node("n0", cpu=4), deployment("web", 4, GANG), theirs, revision("web", 2, 1, desired=4))
    assert "web-r2-0" in result.placed
    assert result.delete("Pod", "web-r1-0").run().status(result.groups["web"].ref.name).progress == "3/4"


@pytest.mark.parametrize("minimum", [1, 2])
def test_a_leader_worker_sets_minimum_includes_its_leader(minimum):
    owner = leader_worker_set("m", 1, 3, wishes(gang=minimum), leader=template(cpu=2))
    assert data("simulate", given=[nodes(3, cpu=1), owner])["placements"] == {}
    room = [node("large", cpu=2), nodes(minimum - 1, cpu=1)]
    placed = data("simulate", given=[room, owner])["placements"]
    assert placed["default/m-0"] == "large" and len(placed) == minimum


def test_an_elastic_leader_worker_set_keeps_one_topology_and_can_lose_single_pods():
    asks = template(wishes(topology=keys.RACK))
    owner = leader_worker_set("m", 1, 3, wishes(gang=2), worker=asks)
    result = derive(node("a", cpu=1, rack="a"), node("b", cpu=1, rack="b"), owner, leader_worker_pods(owner, 0))
    assert result.placed == {}
    assert [name for name, each in result.groups.items() if each.disrupt_all] == ["m-0-6d5f7-leader"]


def test_a_new_leader_does_not_join_the_workers_that_are_deleted_with_the_old_one():
    owner = leader_worker_set("m", 1, 3)
    labels = [each["metadata"]["labels"] for each in leader_worker_pods(owner, 0)]
    workers = [pod(f"w{rank}", labels=labels[rank], owner=("StatefulSet", "m-0"), on="n0") for rank in (1, 2)]
    for created, binds in ((0, True), (9, False)):
        result = derive(nodes(1), owner, workers, pod("leader", labels=labels[0], created=created))
        assert ("leader" in result.placed) == binds
