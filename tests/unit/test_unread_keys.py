"""A pod that asks for a gang in a form that we don't read is never bound alone."""

import pytest

from py_scheduler.engine.decisions import Reason
from py_scheduler.files import snapshots
from py_scheduler.model import keys
from py_scheduler.model.foreign.keys import GROUP_NAMES, KUEUE_NAME
from py_scheduler.model.slips import FOREIGN_KEYS
from tests.support.commands import data
from tests.support.derived import derive, owned, with_uid
from tests.support.owners import job, jobset, jobset_pods, leader_worker_pods, leader_worker_set, replicated, wishes
from tests.support.scenario import group, nodes, pod
from tests.support.sets import deployment, revision

GANG = wishes(gang="true")
VOLCANO = {"scheduling.k8s.io/group-name": "vc"}


def held(result, name="p"):
    verdict = result.verdict(name, "Pod")
    assert verdict.reason is Reason.UNSUPPORTED and result.placed == {}
    return verdict.message


@pytest.mark.parametrize("section", ["labels", "annotations"])
@pytest.mark.parametrize("key", [key for key in FOREIGN_KEYS if key not in (*GROUP_NAMES, KUEUE_NAME)])
def test_another_schedulers_gang_key_is_named_with_what_to_write(key, section):
    message = held(derive(nodes(1), pod("p", **{section: {key: "2"}})))
    assert f"The pod has {key}, which asks {FOREIGN_KEYS[key]} for a gang" in message
    assert keys.GANG in message and keys.POD_GROUP in message


@pytest.mark.parametrize(
    ("key", "meant"),
    [
        ("py-scheduler.io/podgroup", keys.POD_GROUP),
        ("py-scheduler.io/pod_group", keys.POD_GROUP),
        ("py-scheduler.io/podGroupName", keys.POD_GROUP),
        ("py-scheduler.io/group", keys.POD_GROUP),
        ("py-scheduler.io/gangs", keys.GANG),
        ("py-scheduler.io/Gang", keys.GANG),
        ("py-scheduler.io/gnag", keys.GANG),
        ("py-scheduler.io/gang-size", keys.GANG),
        ("py-scheduler.io/min-member", keys.GANG),
        ("py-scheduler.io/required-topology", keys.TOPOLOGY),
        ("py-scheduler.io/prefered-topology", keys.PREFERRED_TOPOLOGY),
        ("py-scheduler.io/worklaod", keys.WORKLOAD),
        ("pyscheduler.io/gang", keys.GANG),
        ("py-schedular.io/pod-group", keys.POD_GROUP),
        ("py-scheduler/gang", keys.GANG),
        ("py-scheduler.io.gang", keys.GANG),
        ("scheduling.py-scheduler.io/pod-group", keys.POD_GROUP),
        ("scheduling.x-k8s.io/podgroup", keys.COSCHEDULING_POD_GROUP),
        ("scheduling.x-k8s.io/pod-groups", keys.COSCHEDULING_POD_GROUP),
        ("scheduling.k8s.io/pod-group", keys.COSCHEDULING_POD_GROUP),
        ("py-scheduler.io/min-size", keys.GANG),
    ],
)
def test_a_near_miss_of_our_key_is_named_with_the_key_that_was_meant(key, meant):
    message = held(derive(nodes(1), pod("p", labels={key: "x"})))
    assert message == f"The pod has {key}, which py-scheduler doesn't know; write {meant}."


@pytest.mark.parametrize(
    "key",
    [
        *("gang", "group", "template", "example.com/gang", "example.com/pod-group", "kai.scheduler/topology"),
        *("py-scheduler.io/team", "py-scheduler.io/queue", "py-scheduler.io/recover-after", keys.PLAN, keys.SCALE_IN),
        *("sandbox.py-scheduler.io/fail-after", "kai.scheduler/queue", "kueue.x-k8s.io/queue-name"),
        *("scheduling.volcano.sh/queue-name", "volcano.sh/task-spec", "applicationId", "pod-template-hash"),
        *("apscheduler.io/template", "gpu-scheduler.io/topology", "scheduler.io/workload", keys.EVICTED),
    ],
)
def test_other_keys_hold_nothing_up(key):
    assert derive(nodes(1), pod("p", annotations={key: "x"})).placed == {"p": "n0"}


@pytest.mark.parametrize(
    ("marks", "owner"),
    [
        ({keys.GANG: "2"}, None),
        ({keys.GANG: "true"}, ("PyTorchJob", "x")),
        ({keys.GANG: "true"}, ("Job", "plain")),
        ({keys.TOPOLOGY: keys.RACK}, None),
        ({keys.REPLICA_KEY: "1"}, None),
        ({keys.COSCHEDULING_POD_GROUP: "g"}, None),
    ],
)
def test_our_key_on_a_pod_where_it_has_no_effect(marks, owner):
    message = held(derive(nodes(1), job("plain", 1), pod("p", annotations=marks, owner=owner)))
    assert message.startswith(f"The pod has {next(iter(marks))}, which ")


@pytest.mark.parametrize("key", [keys.POD_GROUP, keys.WORKLOAD, "py-scheduler.io/gangs", "pod-group-name"])
def test_a_wrong_key_on_an_owner_holds_its_pods_until_it_is_corrected(key):
    result = derive(nodes(1), job("train", 2, {key: "2"}), owned(2))
    assert held(result, "train-0").startswith(f"Job train has {key}, which ")
    assert len(result.put(job("train", 2, GANG)).derive().placed) == 2


def test_owners_further_up_are_read_too():
    typo = {"py-scheduler.io/gangs": "true"}
    cron = {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "c", "uid": "u", "annotations": typo}}
    child = job("train", 1)
    child["metadata"]["ownerReferences"] = [cron["metadata"] | {"kind": "CronJob", "controller": True}]
    assert held(derive(nodes(1), cron, child, owned(1)), "train-0").startswith("CronJob c has")
    group_of_jobs = with_uid(jobset("js", replicated("a", 1, 1), annotations=typo))
    assert "JobSet js has" in derive(nodes(1), group_of_jobs, jobset_pods(group_of_jobs)).reasons["js-a-0-0-a0"]
    served = leader_worker_set("llm", 1, 1, typo)
    assert "LeaderWorkerSet llm has" in derive(nodes(1), served, leader_worker_pods(served, 0)).reasons["llm-0-0-6d5f7"]


def test_a_corrected_deployment_is_not_held_by_the_copy_on_its_replica_set():
    typo = {"py-scheduler.io/gangs": "true"}
    result = derive(nodes(1), deployment("web", 2, typo), revision("web", 1, 2, annotations=typo))
    assert held(result, "web-r1-0").startswith("Deployment web has")
    assert len(result.put(deployment("web", 2, GANG)).derive().placed) == 2


def test_a_replication_controller_cannot_ask_for_a_gang():
    owner = {"apiVersion": "v1", "kind": "ReplicationController", "metadata": {"name": "rc", "annotations": GANG}}
    result = derive(nodes(1), owner, pod("p", owner=("ReplicationController", "rc")))
    assert held(result).startswith(f"ReplicationController rc has {keys.GANG}, which has no effect there.")


def test_a_foreign_key_does_no_harm_beside_a_gang_of_ours_or_an_opt_out():
    assert len(derive(nodes(1), job("train", 2, GANG | VOLCANO), owned(2, annotations=VOLCANO)).placed) == 2
    assert len(derive(nodes(1), group("g", 1), pod("p", group="g", annotations=VOLCANO)).placed) == 1
    assert len(derive(nodes(1), pod("p", annotations=VOLCANO | wishes(gang="false"))).placed) == 1


def test_a_topology_alone_is_no_gang_and_a_misspelt_one_is_not_dropped_from_a_gang():
    assert "Volcano" in held(derive(job("train", 2, wishes(topology=keys.RACK) | VOLCANO), owned(2)), "train-0")
    assert "topolgy" in held(derive(nodes(1), job("train", 2, GANG | wishes(topolgy=keys.RACK)), owned(2)), "train-0")


def test_a_wrong_key_takes_no_running_pod_out_of_its_gang():
    result = derive(nodes(1), job("train", 2, GANG), owned(2))
    result.put(job("train", 2, GANG | wishes(topolgy=keys.RACK))).derive()
    assert sum(result.bound.values()) == 2


def test_a_snapshot_keeps_the_keys_that_hold_a_pod():
    given = [nodes(1), pod("p", annotations=VOLCANO), pod("q", annotations={"pyscheduler.io/gang": "2"})]
    items = [
        each | {"metadata": each["metadata"] | {"uid": each["metadata"]["name"]}} for each in [*given[0], *given[1:]]
    ]
    outcome = data("simulate", given=list(snapshots.objects(items, 1.0)))
    assert outcome["placements"] == {} and len(outcome["pending"]) == 2


def test_a_topology_does_not_hide_a_misplaced_group_key():
    members = owned(3, annotations={keys.COSCHEDULING_POD_GROUP: "g"})
    assert derive(nodes(1), job("train", 3, wishes(preferred_topology=keys.ZONE)), members).placed == {}


def test_the_orphans_of_a_waiting_gang_wait_for_a_new_owner_or_an_opt_out():
    result = derive(nodes(1, cpu=2), job("train", 3, wishes(gang="true")), owned(3))
    result.put([pod(f"train-{index}") for index in range(3)]).delete("Job", "train").run()
    assert result.placed == {} and "Job train asked for a gang" in result.reasons["train-0"]
    assert result.put(pod("train-0", annotations=wishes(gang="false"))).run().placed == {"train-0": "n0"}
    assert len(result.put(job("train", 3), owned(2, first=1)).run().placed) == 2
