"""What `explain`, `tree` and `nodes` say of gangs that lack members, on files."""

import pytest

from py_scheduler.model import keys
from py_scheduler.model.nodes import UNREACHABLE
from tests.support import owners
from tests.support.commands import data, prose
from tests.support.derived import owned
from tests.support.losses import racks
from tests.support.scenario import GPU, group, node, nodes, pod, timestamp

DEAD = [{"key": UNREACHABLE, "effect": "NoSchedule"}]


def suggestions(subject, *items):
    return data("explain", subject, given=items)["suggestions"]


def degraded(name, need, **fields):
    conditions = [
        {"type": "PodGroupInitiallyScheduled", "status": "True"},
        {"type": "Scheduled", "status": "False", "lastTransitionTime": timestamp(0)},
    ]
    return group(name, need, **fields) | {"status": {"phase": "Degraded", "conditions": conditions}}


def test_it_offers_a_restart_elsewhere_and_no_toleration_of_a_dead_node():
    job = owners.job("train", 2, pods={"labels": {keys.POD_GROUP: "g"}})
    cluster = [racks(a=1, b=2), node("dead", cpu=1, rack="a", taints=DEAD)]
    pods = [owned(1, group="g", on="a0"), owned(1, first=1, group="g")]
    found = suggestions("job/train", cluster, degraded("g", 2, topology=keys.RACK), job, pods)
    assert found[0] == f"fits if it is restarted whole, in b; annotate Job train with {keys.RECOVER_AFTER}=SECONDS"
    assert not any("tolerates" in each for each in found)
    found = suggestions("job/train", cluster[0][:2], degraded("g", 2, topology=keys.RACK), job, pods)
    assert not any("restarted" in each for each in found)


@pytest.mark.parametrize(
    ("owner", "advice"),
    [
        (owners.job("x", 3, owners.wishes(gang="true")), "=2 on Job x"),
        (owners.job("x", 3, pods={"annotations": owners.wishes(gang="true")}), "=2 on the pod template of Job x"),
        (owners.jobset("x", owners.replicated("w", 1, 3)), "=2 on the Job template of w in JobSet x"),
    ],
)
def test_a_lower_minimum_names_the_owners_annotation(owner, advice):
    found = suggestions("x", nodes(2, cpu=1), owner)
    assert f"fits with {keys.GANG}{advice}" in found and not any("minCount" in each for each in found)


def test_a_lower_minimum_names_the_template_of_a_workload():
    items = [nodes(2, cpu=1), owners.workload("w", owners.part("a", 3)), owners.workload_pods("w", "a", 3)]
    assert "fits with minCount 2 on the template a of Workload w" in suggestions("workload/w", *items)


def test_a_failed_job_is_called_failed():
    condition = {"type": "Failed", "status": "True", "reason": "BackoffLimitExceeded", "message": "Too many."}
    job = owners.job("train", 2) | {"status": {"conditions": [condition]}}
    text = prose("explain", "job/train", given=[nodes(1), job])
    assert text == "job/default/train has failed. Pods: none. Why BackoffLimitExceeded: Too many."


def test_advice_for_a_first_stage_covers_the_later_ones():
    owner = owners.leader_worker_set("llm", 1, 4, startupPolicy="LeaderReady")
    found = data("explain", "lws/llm", given=[nodes(1, cpu=1), owner])
    assert found["suggestions"][0] == "fits with 3 more nodes like n0"
    assert found["slips"] == ["It starts only where there is room for the 3 pods that will follow too."]


@pytest.mark.parametrize(
    ("deleted", "said"),
    [(None, "On an unreachable node"), (5, "Terminating until the node answers or is deleted")],
    ids=["bound", "terminating"],
)
def test_tree_and_explain_name_members_on_an_unreachable_node(deleted, said):
    owner = owners.stateful_set("db", 2, owners.wishes(gang="true"), podManagementPolicy="Parallel")
    pods = [pod("db-0", on="n0", owner=("StatefulSet", "db"))]
    pods += [pod("db-1", on="dead", owner=("StatefulSet", "db"), deleted=deleted)]
    given = [nodes(1), node("dead", taints=DEAD), owner, pods]
    for command in (["tree"], ["explain", "sts/db"]):
        assert prose(*command, given=given).count(f"{said}: db-1 on dead.") == 1


HELD = {"pods": 2, "requests": {"cpu": "1", GPU: "8"}, "nodes": ["n1"], "until": "2999-01-01T12:30:00Z"}
SHORT = [
    nodes(2, gpu=8),
    group("g", 3) | {"status": {"phase": "Degraded", "vacancies": [HELD]}},
    pod("g-0", group="g", gpu=8, on="n0"),
]


def test_tree_nodes_and_explain_show_held_room():
    assert "+ Room is held for 1 of 2 missing members, on n1, until 12:30:00 UTC." in prose("tree", given=SHORT)
    assert data("tree", given=SHORT)["trees"][0]["vacancies"][0]["nodes"] == ["n1"]
    text = prose("nodes", given=SHORT)
    assert "0 wholly free; 8/16 accelerators used, 0 stranded, 8 held" in text and "room is held for default/g" in text
    assert "Room on n1 is held for its missing members." in prose("explain", "g", given=SHORT)
    assert data("explain", "other", given=[SHORT, pod("other", gpu=1)])["heldFor"] == {"podgroup/default/g": ["n1"]}


def test_nodes_marks_an_unreachable_node_and_does_not_call_it_free():
    dead = node("dead", gpu=8, taints=[{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}])
    text = prose("nodes", given=[dead])
    assert "unreachable" in text and "0 wholly free" in text
