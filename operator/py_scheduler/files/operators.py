"""The pods that KubeRay and Kubeflow's operators would create, with the labels that they give them."""

from collections.abc import Iterator
from typing import NamedTuple

from py_scheduler.files.fields import INT32_MAX, Field

RAY, KUBEFLOW = "ray.io", "kubeflow.org"
RAY_CLUSTER, KUBEFLOW_JOB = "ray.io/cluster", "training.kubeflow.org/job-name"
# For each kind, the field of its spec that holds the roles. A RayCluster's spec holds them itself.
_ROLES = {
    (RAY, "RayCluster"): "",
    (RAY, "RayJob"): "rayClusterSpec",
    (RAY, "RayService"): "rayClusterConfig",
    (KUBEFLOW, "MPIJob"): "mpiReplicaSpecs",
    (KUBEFLOW, "PyTorchJob"): "pytorchReplicaSpecs",
    (KUBEFLOW, "TFJob"): "tfReplicaSpecs",
}
# What KubeRay asks for its autoscaler beside the head, and for the pod that submits a RayJob.
_AUTOSCALER = {"requests": {"cpu": "500m", "memory": "512Mi"}}
_SUBMITTER = {"requests": {"cpu": "500m", "memory": "200Mi"}}


class Role(NamedTuple):
    name: str
    pods: int
    template: Field
    labels: dict[str, str]
    index_label: str | None = None


def is_expanded(document: Field) -> bool:
    return _kind(document) in _ROLES


def pod_label(document: Field) -> tuple[str, str]:
    """What its pods have, if it runs."""
    name = document["metadata"]["name"].text("")
    if _kind(document)[0] == KUBEFLOW:
        return KUBEFLOW_JOB, name
    return RAY_CLUSTER, document["status"]["rayClusterName"].text(name)


def roles(owner: Field) -> Iterator[Role]:
    (group, kind), spec = _kind(owner), owner["spec"]
    holder = spec[field] if (field := _ROLES[group, kind]) else spec
    labels = dict([pod_label(owner)])
    if group == KUBEFLOW:
        yield from _of_kubeflow(holder, labels, workers=0 if kind == "MPIJob" else 1)
    elif kind != "RayJob" or not spec["clusterSelector"].mapping():
        yield from _of_ray(holder, labels)
    if kind == "RayJob" and spec["submissionMode"].text("K8sJobMode") == "K8sJobMode":
        given = spec["submitterPodTemplate"]
        usual = given.holding({"spec": {"containers": [{"name": "ray-job-submitter", "resources": _SUBMITTER}]}})
        yield Role("submitter", 1, given if given.given else usual, {})


def _of_kubeflow(specs: Field, labels: dict[str, str], workers: int) -> Iterator[Role]:
    if not specs.mapping():
        raise specs.mistake("is required")
    for role in specs.mapping():
        count = specs[role]["replicas"].integer(workers if role == "Worker" else 1)
        own = labels | {"training.kubeflow.org/replica-type": role.lower()}
        yield Role(role.lower(), count, specs[role]["template"], own, "training.kubeflow.org/replica-index")


def _of_ray(cluster: Field, labels: dict[str, str]) -> Iterator[Role]:
    head = cluster["headGroupSpec"]["template"]
    if cluster["enableInTreeAutoscaling"].read(bool, False):
        sidecar = {
            "name": "autoscaler",
            "resources": cluster["autoscalerOptions"]["resources"].mapping() or _AUTOSCALER,
        }
        containers = [*head["spec"]["containers"].read(list), sidecar]
        head = head.holding(head.mapping() | {"spec": head["spec"].mapping() | {"containers": containers}})
    yield Role("head", 1, head, labels | {"ray.io/node-type": "head", "ray.io/group": "headgroup"})
    for group in cluster["workerGroupSpecs"].items():
        least, most = group["minReplicas"].integer(0), group["maxReplicas"].integer(INT32_MAX)
        replicas = 0 if group["suspend"].read(bool, False) else min(most, max(least, group["replicas"].integer(0)))
        name = group["groupName"].text()
        own = labels | {"ray.io/node-type": "worker", "ray.io/group": name}
        yield Role(f"{name}-worker", replicas * group["numOfHosts"].integer(1), group["template"], own)


def _kind(document: Field) -> tuple[str, str]:
    return str(document.value.get("apiVersion")).partition("/")[0], document.value["kind"]
