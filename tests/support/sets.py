"""Deployments, and the ReplicaSets and pods that their controllers would make, for tests with no server."""

from py_scheduler.model.owners import DESIRED_REPLICAS, REVISION
from py_scheduler.model.pods import TEMPLATE_HASH
from tests.support.owners import template
from tests.support.scenario import NAMESPACE, pod


def deployment(name, replicas, annotations=None, *, kind="Deployment", pods=None, **spec):
    """`pods` holds the keywords of `template`."""
    spec |= {"selector": {"matchLabels": {"app": name}}, "template": template(labels={"app": name}, **(pods or {}))}
    metadata = {"name": name, "annotations": annotations or {}}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": {"replicas": replicas, **spec}}


def revision(name, number, replicas, *, desired=None, annotations=None, **fields):
    """A Deployment's ReplicaSet NAME-rNUMBER, and then its pods."""
    marks = {REVISION: str(number), DESIRED_REPLICAS: str(desired or replicas), **(annotations or {})}
    made = deployment(f"{name}-r{number}", replicas, marks, kind="ReplicaSet")
    owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name, "uid": f"Deployment/{NAMESPACE}/{name}"}
    made["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    own = {"owner": ("ReplicaSet", f"{name}-r{number}"), "labels": {TEMPLATE_HASH: f"r{number}"}}
    return [made, *(pod(f"{name}-r{number}-{index}", **own, **fields) for index in range(replicas))]
