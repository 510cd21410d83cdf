"""The shipped ServiceAccount and its roles, for running the operator with the rights that it has in production."""

from pathlib import Path

import yaml

from py_scheduler.kube import access
from py_scheduler.kube.api import ApiError
from py_scheduler.kube.resources import LEASES, PODS
from py_scheduler.sandbox.client import Client
from tests.support.waiting import wait_until

MANIFESTS = Path(__file__).parents[2] / "manifests"


def operator_kubeconfig(sandbox):
    for name in ("namespace.yaml", "rbac.yaml"):
        for manifest in yaml.safe_load_all((MANIFESTS / name).read_text()):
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
