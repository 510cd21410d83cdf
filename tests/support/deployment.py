"""The shipped ServiceAccount and its roles, for running the operator with the rights that it has in production."""

import subprocess
from functools import cache
from pathlib import Path

import yaml

from py_scheduler.kube import access
from py_scheduler.kube.api import ApiError
from py_scheduler.kube.resources import LEASES, PODS
from py_scheduler.sandbox import binaries
from py_scheduler.sandbox.client import Client
from tests.support.waiting import wait_until

MANIFESTS = Path(__file__).parents[2] / "manifests"


@cache
def rendered():
    return subprocess.run([binaries.find("kubectl"), "kustomize", MANIFESTS], capture_output=True, check=True).stdout


def _shipped(*kinds):
    """The objects of these kinds as `kubectl apply -k` sends them, which is not always as the files have them."""
    return [each for each in yaml.safe_load_all(rendered()) if each["kind"] in kinds]


def operator_kubeconfig(sandbox):
    for manifest in _shipped("Namespace", "ServiceAccount", "Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding"):
        try:
            sandbox.client.create(manifest)
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise
    kubeconfig = sandbox.service_account_kubeconfig("py-scheduler", "py-scheduler")
    return once_allowed(kubeconfig, [("list", PODS), access.Need("create", LEASES, namespace="py-scheduler")])


def kubeconfig_without(cluster, verb, resource):
    """That of an account with the shipped ClusterRole, less the rules that give this right."""
    name = cluster.namespace
    [role] = [each for each in _shipped("ClusterRole") if each["metadata"]["name"] == "py-scheduler"]
    [binding] = [each for each in _shipped("ClusterRoleBinding") if each["metadata"]["name"] == "py-scheduler"]
    rules = [rule for rule in role["rules"] if not (verb in rule["verbs"] and resource in rule["resources"])]
    subject = {"kind": "ServiceAccount", "name": name, "namespace": name}
    cluster.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}})
    cluster.create(role | {"metadata": {"name": name}, "rules": rules})
    role_ref = binding["roleRef"] | {"name": name}
    cluster.create(binding | {"metadata": {"name": name}, "roleRef": role_ref, "subjects": [subject]})
    return once_allowed(cluster.sandbox.service_account_kubeconfig(name, name), [("list", PODS)])


def once_allowed(kubeconfig, needs):
    client = Client(kubeconfig)
    try:
        wait_until(lambda: not client.run(access.denied(client.api, needs)), "the roles to take effect")
    finally:
        client.close()
    return kubeconfig
