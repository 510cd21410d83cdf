"""A throwaway cluster where py-scheduler is already deployed, in the place of a sandbox.

Tests add simulated nodes beside the real ones, which must be cordoned. What was there before is left as it is.
"""

import sys
from contextlib import ExitStack
from pathlib import Path

from py_scheduler.kube.resources import NAMESPACES, NODES, POD_GROUPS, PODS
from py_scheduler.sandbox import binaries
from py_scheduler.sandbox.client import Client
from py_scheduler.sandbox.processes import Processes
from tests.support.cluster import Cluster, group
from tests.support.waiting import wait_until


class Attached:
    def __init__(self, kubeconfig):
        self.kubeconfig = Path(kubeconfig).absolute()
        self.kubectl = binaries.find("kubectl")

    def __enter__(self):
        with ExitStack() as stack:
            self.client = Client(self.kubeconfig)
            stack.callback(self.client.close)
            nodes = {each["metadata"]["name"]: each["spec"] for each in self.client.list(NODES)}
            if open_nodes := [name for name, spec in nodes.items() if not spec.get("unschedulable")]:
                raise RuntimeError(f"the tests' pods could land on nodes that are not cordoned: {open_nodes}")
            self.real_nodes = set(nodes)
            processes = Processes()
            stack.callback(processes.close)
            self.directory = processes.directory
            ready = self.directory / "kubelet.ready"
            command = [sys.executable, "-m", "py_scheduler.sandbox.kubelet", self.kubeconfig, ready, *nodes]
            self._kubelet = processes.start("kubelet", command)
            wait_until(lambda: self.check() or ready.exists(), "the simulated kubelet")
            self._wait_for_garbage_collector()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def check(self):
        self._kubelet.check()

    def _wait_for_garbage_collector(self):
        """It takes up to 30 s to notice new CRDs."""
        owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "gone"}
        orphan = group("", 1) | {"metadata": {"generateName": "orphan-", "ownerReferences": [owner]}}
        name = self.client.create(orphan)["metadata"]["name"]
        wait_until(lambda: not self.client.find(POD_GROUPS, name), "the garbage collector", timeout=90)


class Guest(Cluster):
    """One test's share of it."""

    def __enter__(self):
        super().__enter__()
        wait_until(lambda: self.find("ServiceAccount", "default"), "the ServiceAccount that every pod needs")
        return self

    def _leftover_pods(self):
        return [each for kind, name in self._made if kind == NAMESPACES for each in self.list(PODS, namespace=name)]

    def _remove_nodes(self):
        for name in {each["metadata"]["name"] for each in self.list(NODES)} - self.sandbox.real_nodes:
            self.delete(NODES, name)
