"""Services for the engine's scenarios: a controller, its pods and its disruption budget."""

from tests.support.scenario import NAMESPACE, pod


def controller(name, kind="ReplicaSet", replicas=1, **status):
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}}
    metadata = {"name": name, "namespace": NAMESPACE}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": spec, "status": status}


def replica(name, service, kind="ReplicaSet", **fields):
    return pod(name, owner=(kind, service), labels={"app": service}, **fields)


def budget(service, allowed, name=None):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name or service, "namespace": NAMESPACE},
        "spec": {"selector": {"matchLabels": {"app": service}}},
        "status": {"disruptionsAllowed": allowed},
    }
