"""`convert` for the PodGroups and queues of Volcano and KAI."""

import json

import pytest

from py_scheduler.model import keys
from tests.support.commands import data, run
from tests.support.foreign import in_volcano, kai_group, volcano_group
from tests.support.scenario import flatten, nodes, pod
from tests.unit.test_foreign_gangs import GANGS_OF_THREE


def convert(*given):
    documents = [each | {"metadata": each["metadata"] | {"namespace": "default"}} for each in flatten(given)]
    result = run("convert", "-o", "json", given=documents)
    found = json.loads(result.stdout)
    return found.get("items", [found]), result.stderr


def queue(api_version, name, **spec):
    return {"apiVersion": api_version, "kind": "Queue", "metadata": {"name": name}, "spec": spec}


@pytest.mark.parametrize("name", ["Volcano", "Volcano's tasks", "KAI", "KAI's subgroups"])
def test_a_converted_gang_means_the_same_and_needs_nothing_of_theirs(name):
    objects, warnings = convert(GANGS_OF_THREE[name])
    assert {each["apiVersion"] for each in objects} == {"v1", keys.API_VERSION} and not warnings
    assert data("simulate", given=[nodes(2, cpu=1), objects])["placements"] == {}
    assert len(data("simulate", given=[nodes(3, cpu=1), objects])["placements"]) == 3


def test_what_has_no_equivalent_is_named():
    group = volcano_group(minMember=2, minResources={"cpu": 1}, priorityClassName="high", queue="research")
    [ours, member], warnings = convert(group, pod("p", schedulerName="volcano", **in_volcano()))
    assert ours["metadata"]["annotations"] == {keys.QUEUE: "research"}
    assert member["spec"]["schedulerName"] == keys.SCHEDULER_NAME
    assert "the pods wait unless one is research" in warnings
    assert "spec.minResources: has no equivalent" in warnings and "spec.priorityClassName: has no" in warnings


def test_a_task_that_needs_no_pods_leaves_the_tree():
    objects, warnings = convert(volcano_group(minMember=2, minTaskMember={"a": 1, "b": 1, "spare": 0}))
    specs = {each["metadata"]["name"]: each["spec"] for each in objects}
    assert specs["job"]["schedulingPolicy"] == {"gang": {"minGroupCount": 2}}
    assert specs["job-spare"] == {"schedulingPolicy": {"basic": {}}} and "spare needs no pods" in warnings


def test_what_cannot_be_converted_is_left_whole():
    given = volcano_group(subGroupPolicy=[{"name": "a"}]), pod("p", **in_volcano())
    objects, warnings = convert(*given)
    assert [each["spec"] for each in objects] == [each["spec"] for each in given]
    assert "is left as it is" in warnings and "keeps scheduling.k8s.io/group-name" in warnings


def test_volcanos_queues():
    version = "scheduling.volcano.sh/v1beta1"
    amounts = {"guarantee": {"resource": {"cpu": 2}}, "deserved": {"cpu": "4"}, "capability": {"memory": "8Gi"}}
    objects, warnings = convert(
        queue(version, "root"),
        queue(version, "lab", parent="root", reclaimable=True),
        queue(version, "team", parent="lab", weight=3, priority=5, **amounts),
    )
    quotas = [{"resource": "cpu", "guaranteed": "4"}, {"resource": "memory", "limit": "8Gi"}]
    assert {each["metadata"]["name"]: each["spec"] for each in objects} == {
        "lab": {"weight": 1, "quotas": []},
        "team": {"parent": "lab", "namespaceSelector": {}, "weight": 3, "quotas": quotas},
    }
    assert "spec.priority: has no equivalent" in warnings and "is lent" in warnings and "reclaimable" not in warnings


def test_kais_queues():
    resources = {
        "gpu": {"quota": 2.5, "limit": -1, "overQuotaWeight": 2},
        "cpu": {"quota": -1, "limit": 1500},
        "memory": {"quota": 1000, "limit": -1, "overQuotaWeight": 1},
    }
    [found], warnings = convert(queue("scheduling.run.ai/v2", "team", resources=resources, reclaimMinRuntime="1m30s"))
    assert (found["spec"]["weight"], found["spec"]["minRuntimeSeconds"]) == (2, 90)
    assert found["spec"]["quotas"] == [
        {"resource": "cpu", "limit": "1500m"},
        {"resource": "nvidia.com/gpu", "guaranteed": "2"},
        {"resource": "memory", "guaranteed": "1000M"},
    ]
    assert all(part in warnings for part in ("gpu.quota: is rounded", "cpu.quota: has no", "memory.overQuotaWeight"))


def test_a_bad_amount_is_a_clear_error():
    given = [queue("scheduling.volcano.sh/v1beta1", "team", capability={"cpu": "lots"})]
    assert "spec.capability.cpu" in run("convert", given=given, status=2).stderr


def test_a_groups_annotations_are_kept():
    [ours], _ = convert(volcano_group(annotations={"example.com/team": "vision", keys.TOPOLOGY: keys.RACK}))
    assert ours["metadata"]["annotations"] == {"example.com/team": "vision"}
    assert ours["spec"]["schedulingConstraints"] == {"topology": [{"key": keys.RACK}]}


def test_a_subgroup_that_leaves_its_parents_topology_is_named():
    parts = [{"name": "a", "minMember": 1}, {"name": "spare"}]
    _, warnings = convert(kai_group(subGroups=parts, topologyConstraint={"requiredTopologyLevel": keys.RACK}))
    assert "spare needs no pods" in warnings and "outside its parents' topology" in warnings


@pytest.mark.parametrize(
    "given",
    [
        [volcano_group(minMember=2, minTaskMember={"a_b": 1, "a-b": 1})],
        [volcano_group(minMember=2, minTaskMember={"a-b": 1, "c": 1}), volcano_group("job-a-b", minMember=5)],
    ],
)
def test_two_groups_never_get_one_name(given):
    assert "two groups would be called job-a-b" in run("convert", given=given, status=2).stderr


def test_a_queue_that_gets_more_than_it_had_is_named():
    closed = queue("scheduling.volcano.sh/v1beta1", "old") | {"status": {"state": "Closed"}}
    _, warnings = convert(closed, queue("scheduling.run.ai/v2", "team", resources={"gpu": {"quota": 2}}))
    assert all(part in warnings for part in ("status.state: has no", "gpu.limit: is not set", "Weight: is not set"))
