"""Which old pods count in a rollout, and which are given up."""

import pytest

from py_scheduler.engine import work
from py_scheduler.engine.decisions import Reason
from py_scheduler.engine.outdated import DeletePod, RelabelPod, ScaleDown, due_replacements
from py_scheduler.model import keys
from py_scheduler.model.pods import REVISION_HASH
from tests.support.derived import derive
from tests.support.owners import stateful_set, wishes
from tests.support.scenario import group, node, nodes, pod
from tests.support.sets import deployment, revision

GANG = wishes(gang="true")


def due(result):
    """It is the same whether it is found on the cluster or on a replica."""
    [root] = result.scheduler.view().verdicts
    found = due_replacements(root, result.world, result.scheduler.rules)
    assert due_replacements(root, result.world, result.scheduler.rules, at_once=0) == found
    return [step for _, steps in found for step in steps]


def rolling(*revisions, asks=GANG, cpu=1, **spec):
    """A StatefulSet on the way from `old`, which fits nowhere, to `new`. A revision in capitals is bound."""
    owner = stateful_set("s", len(revisions), asks, podManagementPolicy="Parallel", **spec)
    status = {"currentRevision": "old", "updateRevision": "new", "currentReplicas": revisions.count("old")}
    members = [
        pod(
            f"s-{index}",
            owner=("StatefulSet", "s"),
            labels={REVISION_HASH: each.lower()},
            cpu=9 if each == "old" else cpu,
            on="n0" if each.isupper() else None,
        )
        for index, each in enumerate(revisions)
    ]
    return [(type(step), step.pod.name) for step in due(derive(nodes(1), owner | {"status": status}, members))]


def test_a_stateful_sets_outdated_pods_are_deleted_only_if_unbound_blocking_and_recreated_updated():
    assert rolling("old", "old", "new") == [(DeletePod, "s-0"), (DeletePod, "s-1")]
    assert rolling("OLD", "old", "new") == [(DeletePod, "s-1")]
    assert rolling("old", "old", "old") == []
    assert rolling("old", "OLD", "new", asks=wishes(gang=1), cpu=4) == []
    assert rolling("old", "old", "new", updateStrategy={"rollingUpdate": {"partition": 1}}) == [(DeletePod, "s-1")]
    assert rolling("old", "new", updateStrategy={"type": "RollingUpdate"}) == [(RelabelPod, "s-0")]


def test_a_deployments_outdated_replica_set_is_scaled_down_to_its_bound_pods():
    replica_set, first, *others = revision("web", 1, 3, desired=4, cpu=9)
    first["spec"] |= {"nodeName": "elsewhere"}
    given = [nodes(1), replica_set, first, others, revision("web", 2, 2, desired=4)]
    result = derive(deployment("web", 4, GANG), given)
    assert next(iter(result.scheduler.view().verdicts.values())).reason is Reason.UNSCHEDULABLE
    assert [(type(step), step.replica_set.ref.name, step.replicas) for step in due(result)] == [
        (ScaleDown, "web-r1", 1)
    ]
    assert due(derive(deployment("web", 4, GANG, paused=True), given)) == []


def two_revisions(old, new, asks=GANG, template_group=None):
    """A StatefulSet of three, whose last pod has been replaced."""
    owner = stateful_set("s", 3, asks, podManagementPolicy="Parallel")
    if template_group:
        owner["spec"]["template"]["metadata"].setdefault("labels", {})[keys.POD_GROUP] = template_group
    status = {"currentRevision": "old", "updateRevision": "new", "currentReplicas": 2}
    own = ("StatefulSet", "s")
    return [
        owner | {"status": status},
        [pod(f"s-{index}", owner=own, labels={REVISION_HASH: "old"}, **old) for index in (0, 1)],
        pod("s-2", owner=own, labels={REVISION_HASH: "new"}, **new),
    ]


@pytest.mark.parametrize(
    ("old_cpu", "new_cpu", "busy", "given_up"),
    [
        pytest.param(9, 1, 0, True, id="only the new fit"),
        pytest.param(9, 1, 6, True, id="only the new could ever fit"),
        pytest.param(2, 1, 3, True, id="only the new fit the room that is free"),
        pytest.param(1, 9, 0, False, id="the new fit nowhere"),
        pytest.param(1, 2, 6, False, id="both wait for room"),
        pytest.param(9, 8, 0, False, id="neither could ever fit"),
    ],
)
def test_outdated_pods_are_given_up_only_for_pods_that_would_fare_better(old_cpu, new_cpu, busy, given_up):
    cluster = [node("n0", cpu=6), pod("other", on="n0", cpu=busy)]
    assert bool(due(derive(cluster, two_revisions({"cpu": old_cpu}, {"cpu": new_cpu})))) == given_up


def test_a_healthy_deployment_keeps_a_replaced_pod_through_a_rollout_that_fits_nowhere():
    replica_set, *old = revision("web", 1, 3)
    for each in old[:2]:
        each["spec"]["nodeName"] = "n0"
    leaving, new = pod("leaving", on="n0", deleted=5), revision("web", 2, 1, desired=3, cpu=10)
    result = derive(node("n0", cpu=3), deployment("web", 3, GANG), replica_set, old, leaving, new)
    assert due(result) == []
    assert len(result.delete("Pod", "leaving").run().placed) == 3


def test_unbound_pods_with_a_mistyped_scheduler_name_are_replaced():
    result = derive(nodes(1), two_revisions({"schedulerName": "py-schedular"}, {}))
    assert [step.pod.name for step in due(result)] == ["s-0", "s-1"]


def test_a_replica_set_of_another_scheduler_keeps_its_bound_pods():
    replica_set, first, *others = revision("web", 1, 3, schedulerName="other")
    first["spec"]["nodeName"] = "n0"
    result = derive(nodes(1), deployment("web", 3, GANG), replica_set, first, others, revision("web", 2, 1, desired=3))
    assert [step.replicas for step in due(result)] == [1]


def test_gated_outdated_pods_in_a_named_group_are_given_up():
    def joined(replica_set, *members):
        for each in members:
            each["metadata"]["labels"][keys.POD_GROUP] = "g"
        return [replica_set, *members]

    old = joined(*revision("web", 1, 3, schedulingGates=[{"name": "example.com/x"}]))
    result = derive(nodes(1), group("g", 3), deployment("web", 3), old, joined(*revision("web", 2, 1, desired=3)))
    assert [step.replicas for step in due(result)] == [0]


@pytest.mark.parametrize("old", [{}, {"group": "before"}, {"schedulerName": "default-scheduler"}], ids=str)
def test_running_pods_count_for_the_group_that_their_template_now_names(old):
    groups = [group("g", 3), group("before", 2)]
    result = derive(nodes(1), groups, two_revisions({"on": "n0", **old}, {"group": "g"}, {}, "g"))
    assert "s-2" in result.placed and result.status("g").progress == "3/3"
    assert result.delete("Pod", "s-0").run().status("g").progress == "2/3"


def test_running_pods_count_when_their_owner_changes_from_a_named_group_to_a_derived_one():
    assert "s-2" in derive(nodes(1), group("g", 3), two_revisions({"on": "n0", "group": "g"}, {})).placed


def test_pods_that_a_webhook_deals_out_among_groups_count_only_in_their_own():
    groups = [group("a", 2), group("b", 2)]
    assert "s-2" not in derive(nodes(1), groups, two_revisions({"on": "n0", "group": "a"}, {"group": "b"}, {})).placed


def test_the_pods_of_a_deleted_namesake_count_for_nothing():
    owner, old, new = two_revisions({"on": "n0", "group": "before"}, {"group": "g"}, {}, "g")
    for each in old:
        each["metadata"]["ownerReferences"][0]["uid"] = "another"
    assert "s-2" not in derive(nodes(1), group("g", 3), owner, old, new).placed


def test_the_search_for_a_large_gang_is_paused_with_the_cluster_as_it_was_while_its_pods_go():
    given = [revision("web", 1, 200, desired=400, cpu=9), revision("web", 2, 220, desired=400, cpu="10m")]
    result = derive(nodes(4, pods=200), deployment("web", 400, GANG), given)
    [root], world, slices = result.scheduler.view().verdicts, result.world, []
    task = work.Task(lambda: due_replacements(root, world, result.scheduler.rules, at_once=1000))
    while not task.advance(1000):
        slices.append(task.spent - sum(slices))
        assert not world.cluster.placements
        if len(slices) % 10 == 0:
            world.delete("Pod", next(iter(world.pods)))
    assert max(slices) < sum(slices) / 10
    assert [(type(step), step.replicas) for _, steps in task.result for step in steps] == [(ScaleDown, 0)]
    assert not world.cluster.followers
