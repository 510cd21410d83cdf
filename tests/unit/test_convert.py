import json

import pytest
import yaml
from click.testing import CliRunner

from py_scheduler.cli.main import main
from py_scheduler.config import load
from py_scheduler.model import keys

CONTAINERS = [{"name": "main", "image": "trainer"}]
GANG = {"gang": {"minCount": 2}}


def run(*objects, output="json"):
    return CliRunner().invoke(main, ["convert", "-f", "-", "-o", output], input=yaml.dump_all(objects))


def convert(*objects):
    result = run(*objects)
    assert result.exit_code == 0, result.output
    value = json.loads(result.stdout)
    return value["items"] if len(objects) > 1 else value


def obj(api_version, kind, **spec):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": "x"}, "spec": spec}


def pod(**spec):
    return obj("v1", "Pod", **{"containers": CONTAINERS, **spec})


def replica(key):
    return pod(workloadRef={"name": "w", "podGroup": "t", "podGroupReplicaKey": key})


def group(**spec):
    return obj("scheduling.k8s.io/v1beta1", "PodGroup", **{"schedulingPolicy": GANG, **spec})


def test_a_pods_group_becomes_a_label():
    converted = convert(pod(schedulingGroup={"podGroupName": "g"}))
    assert converted == pod(schedulerName="py-scheduler") | {"metadata": {"name": "x", "labels": {keys.POD_GROUP: "g"}}}


def test_a_name_too_long_for_a_label_becomes_an_annotation():
    metadata = convert(pod(schedulingGroup={"podGroupName": "g" * 64}))["metadata"]
    assert metadata == {"name": "x", "annotations": {keys.POD_GROUP: "g" * 64}}


@pytest.mark.parametrize(
    ("given", "expected"),
    [(["1", None], ["1", None]), (["a.b", "a"], ["a_b", "a"]), (["0", None], ["0", "no_key"])],
)
def test_different_replicas_stay_different_and_have_one_part(given, expected):
    labels = [item["metadata"]["labels"] for item in convert(*map(replica, given))]
    assert [each.pop(keys.REPLICA_KEY, None) for each in labels] == expected
    assert labels == [{keys.WORKLOAD: "w", keys.TEMPLATE: "t"}] * 2


def test_templates_are_found_at_any_depth_and_a_replaced_scheduler_is_reported():
    template = {"spec": {"containers": CONTAINERS, "schedulerName": "other", "schedulingGroup": {"podGroupName": "g"}}}
    result = run(obj("a.io/v1", "Set", jobs=[{"template": {"spec": {"template": template}}}]))
    assert json.loads(result.stdout)["spec"]["jobs"][0]["template"]["spec"]["template"] == {
        "metadata": {"labels": {keys.POD_GROUP: "g"}},
        "spec": {"containers": CONTAINERS, "schedulerName": "py-scheduler"},
    }
    assert "other is replaced by py-scheduler" in result.stderr


def test_a_jobs_own_scheduling_field_becomes_annotations():
    scheduling = {"schedulingPolicy": {"gang": {}}, "schedulingConstraints": {"topology": [{"key": "rack"}]}}
    job = convert(obj("batch/v1", "Job", scheduling=scheduling, template={"spec": {"containers": CONTAINERS}}))
    assert job["metadata"]["annotations"] == {keys.GANG: "true", keys.TOPOLOGY: "rack", keys.DISRUPTION_MODE: "single"}
    assert job["spec"] == {"template": {"spec": {"containers": CONTAINERS, "schedulerName": "py-scheduler"}}}


def test_an_exported_group_loses_what_its_server_wrote():
    metadata = {"name": "x", "uid": "1", "resourceVersion": "2", "finalizers": ["scheduling.k8s.io/protection"]}
    assert convert(group() | {"metadata": metadata, "status": {}}) == group() | {"apiVersion": keys.API_VERSION}


def test_other_objects_pass_through_and_converting_twice_changes_nothing():
    others = [
        pod(),
        obj("argoproj.io/v1alpha1", "Rollout", workloadRef={"kind": "Deployment", "name": "d"}),
        obj("kyverno.io/v1", "Policy", rules=[]),
        obj("scheduling.k8s.io/v1", "PriorityClass"),
        obj("scheduling.x-k8s.io/v1alpha1", "PodGroup", minMember=2),
    ]
    once = convert(*others, group(), replica("0"))
    assert once[: len(others)] == others
    assert convert(*once) == once


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (group(schedulingPolicy={"gang": {"mincount": 2}}), "did you mean minCount?"),
        (group(schedulingPolicy={"basic": {}, **GANG}), "exactly one of basic and gang"),
        (obj("scheduling.k8s.io/v1alpha1", "Workload", podGroups=[{"name": "a", "polcy": GANG}]), "polcy: unknown"),
        (obj("scheduling.k8s.io/v1alpha1", "PodGroup"), "has no PodGroup"),
        (pod(schedulingGroup={"name": "g"}), "unknown field"),
        (replica(0), "put it in quotes"),
        (pod(containers=[{"resources": {"limits": {"memory": "1GB"}}}]), "'1GB' is not a quantity"),
        (replica("0") | {"metadata": {"labels": {keys.WORKLOAD: "v"}}}, "is 'v', but the spec says 'w'"),
        ({"kind": "Policy", "extenders": [{"urlPrefix": "http://x", "bindVerb": "b"}]}, "not supported"),
    ],
)
def test_a_mistake_prints_nothing_to_apply(given, message):
    result = run(pod(), given)
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.startswith("error: <stdin>:")
    assert message in result.stderr


@pytest.mark.parametrize("output", ["yaml", "json"])
def test_a_converted_policy_loads_to_the_same_settings(tmp_path, output):
    ratio = {"shape": [{"utilization": 0, "score": 1}], "resources": [{"name": "a.io/x", "weight": 3}]}
    policy = {
        "kind": "Policy",
        "predicates": [{"name": "PodFitsResources"}],
        "priorities": [{"name": "Pack", "weight": 2, "argument": {"requestedToCapacityRatioArguments": ratio}}],
        "extenders": [{"urlPrefix": "https://x", "enableHttps": True, "httpTimeout": 30 * 10**9}],
    }
    (tmp_path / "old").write_text(json.dumps(policy))
    (tmp_path / "new").write_text(run(policy, output=output).stdout)
    assert yaml.safe_load((tmp_path / "new").read_text())["kind"] == "KubeSchedulerConfiguration"
    settings = load(str(tmp_path / "new")).settings
    assert settings == load(str(tmp_path / "old")).settings
    assert (settings.profiles[0].fit.shape, settings.extenders[0].timeout_seconds) == (((0, 1),), 30)
