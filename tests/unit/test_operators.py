"""The workloads of KubeRay and Kubeflow offline, and those that are not expanded."""

from collections import Counter

import pytest

from py_scheduler.model import keys
from tests.support.commands import data, prose, run
from tests.support.owners import template, wishes
from tests.support.scenario import group, nodes, pod
from tests.support.sets import deployment

RAY = {
    "headGroupSpec": {"template": template()},
    "workerGroupSpecs": [
        {"groupName": "tpu", "replicas": 1, "minReplicas": 2, "numOfHosts": 2, "template": template()},
        {"groupName": "cpu", "replicas": 9, "maxReplicas": 1, "template": template()},
        {"groupName": "off", "replicas": 3, "suspend": True, "template": template()},
    ],
}
RAY_PODS = {"head": 1, "tpu-worker": 4, "cpu-worker": 1}


def workload(api_version, kind, **spec):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": "x"}, "spec": spec}


def roles(first, **marks):
    return {first: {"template": template(**marks)}, "Worker": {"replicas": 2, "template": template(**marks)}}


@pytest.mark.parametrize(
    ("owner", "pods"),
    [
        (workload("ray.io/v1", "RayCluster", **RAY), RAY_PODS),
        (workload("ray.io/v1", "RayJob", rayClusterSpec=RAY), RAY_PODS | {"submitter": 1}),
        (workload("ray.io/v1", "RayJob", rayClusterSpec=RAY, submissionMode="HTTPMode"), RAY_PODS),
        (workload("ray.io/v1", "RayJob", clusterSelector={"ray.io/cluster": "other"}), {"submitter": 1}),
        (workload("kubeflow.org/v2beta1", "MPIJob", mpiReplicaSpecs=roles("Launcher")), {"launcher": 1, "worker": 2}),
        (workload("kubeflow.org/v1", "PyTorchJob", pytorchReplicaSpecs=roles("Master")), {"master": 1, "worker": 2}),
    ],
)
def test_the_pods_of_each_role(owner, pods):
    placed = data("simulate", "--require-all", given=[nodes(2), owner])["placements"]
    assert Counter(name.partition("x-")[2].rpartition("-")[0] for name in placed) == pods


def test_they_are_a_gang_if_their_templates_name_a_group_and_a_warning_says_if_not():
    alone = workload("kubeflow.org/v1", "PyTorchJob", pytorchReplicaSpecs=roles("Master"))
    assert "no gang here" in " ".join(run("simulate", given=[nodes(1), alone]).stderr.split())
    alone["spec"]["pytorchReplicaSpecs"] = roles("Master", labels={keys.POD_GROUP: "g"})
    outcome = data("simulate", given=[nodes(1, cpu=2), group("g", 3), alone])
    assert outcome["placements"] == {} and len(outcome["pending"]) == 3


def test_one_that_has_pods_gets_no_more():
    given = nodes(1), workload("ray.io/v1", "RayCluster", **RAY), pod("head", labels={"ray.io/cluster": "x"})
    assert data("simulate", given=given)["placements"].keys() == {"default/head"}


def test_a_missing_template_is_a_clear_error():
    owner = workload("ray.io/v1", "RayCluster")
    assert "spec.headGroupSpec.template" in run("simulate", given=[nodes(1), owner], status=2).stderr


@pytest.mark.parametrize(
    "owner",
    [
        workload("batch.volcano.sh/v1alpha1", "Job", tasks=[{"template": template()}]),
        workload("apps/v1", "DaemonSet", template=template()),
        workload("trainer.kubeflow.org/v1alpha1", "TrainJob", runtimeRef={"name": "torch"}),
    ],
)
def test_any_other_kind_that_makes_pods_is_named_and_fails_require_all(owner):
    assert f"a {owner['kind']} is not expanded" in run("simulate", given=[nodes(1), owner]).stderr
    assert "were not simulated" in run("simulate", "--require-all", given=[nodes(1), owner], status=1).stderr


def test_explain_takes_a_deployment():
    text = prose("explain", "deploy/web", given=[nodes(1, cpu=2), deployment("web", 3, wishes(gang="true"))])
    assert f"fits with {keys.GANG}=2 on Deployment web" in text
