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
def _rendered():
    return subprocess.run([binaries.find("kubectl"), "kustomize", MANIFESTS], capture_output=True, check=True).stdout


def _shipped(*kinds):
    """The objects of these kinds as `kubectl apply -k` sends them, which is not always as the files have them."""
    return [each for each in yaml.safe_load_all(_rendered()) if each["kind"] in kinds]


def operator_kubeconfig(sandbox):
    for manifest in _shipped("Namespace", "ServiceAccount", "Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding"):
        try:
            sandbox.client.create(manifest)
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise
    kubeconfig = sandbox.service_account_kubeconfig("py-scheduler", "py-scheduler")
    client = Client(kubeconfig)
    try:
        needs = [("list", PODS), access.Need("create", LEASES, namespace="py-scheduler")]
        wait_until(lambda: not client.run(access.denied(client.api, needs)), "the roles to take effect")
    finally:
        client.close()
    return kubeconfig
