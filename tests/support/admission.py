"""Admission policies and webhooks on binds."""

from py_scheduler.kube.admission import KINDS
from py_scheduler.kube.api import ApiError
from py_scheduler.kube.resources import PODS
from py_scheduler.sandbox.processes import free_port

API = "admissionregistration.k8s.io/v1"
BINDS = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/binding"]}


def dry_run_answer(cluster, name):
    binding = {"metadata": {"name": name}, "target": {"name": "node-0"}}
    try:
        cluster.run(cluster.api.create(PODS.path(cluster.namespace, name, "binding"), binding, dry_run=True))
    except ApiError as error:
        return error.message
    return ""


def forbid_binds(cluster, name, rule=BINDS):
    """Makes the API server refuse every bind of one pod, which must exist. Returns what lifts that."""
    check = {"expression": f"object.metadata.name != '{name}'", "message": "not this one"}
    header = {"apiVersion": API, "metadata": {"name": cluster.namespace}}
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [check]}
    cluster.create(header | {"kind": "ValidatingAdmissionPolicy", "spec": policy})
    binding = {"policyName": cluster.namespace, "validationActions": ["Deny"]}
    cluster.create(header | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding})
    cluster.wait_until(lambda: "not this one" in dry_run_answer(cluster, name))
    return lambda: cluster.delete("ValidatingAdmissionPolicyBinding", cluster.namespace)


def dead_webhook(cluster, kind, rule):
    """It refuses all that the rule covers in the cluster's namespace, since nothing listens at its address."""
    webhook = {
        "name": "dead.example.com",
        "rules": [rule],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": cluster.namespace}},
        "clientConfig": {"url": f"https://127.0.0.1:{free_port()}"},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    return {"apiVersion": API, "kind": kind, "metadata": {"name": cluster.namespace}, "webhooks": [webhook]}


def remove_admission_rules(cluster):
    """Those that other tests have left."""
    for resource, *_ in KINDS:
        for found in cluster.list(resource) if cluster.run(cluster.api.serves(resource)) else ():
            cluster.delete(resource, found["metadata"]["name"])
