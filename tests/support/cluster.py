"""One test's share of a sandbox."""

import secrets
import subprocess

import yaml

from py_scheduler.kube.api import ApiError
from py_scheduler.kube.resources import (
    COMPOSITE_POD_GROUPS,
    EVENTS,
    FAIR_QUEUES,
    NAMESPACES,
    NODES,
    POD_GROUPS,
    PODS,
    WORKLOADS,
)
from py_scheduler.kube.times import timestamp
from py_scheduler.model import keys
from py_scheduler.sandbox.client import Client
from py_scheduler.sandbox.devices import classes, with_devices
from py_scheduler.sandbox.nodes import GPU, fleet, node
from tests.support import scenario
from tests.support.devices import template as claim_template
from tests.support.waiting import TIMEOUT, wait_until


def pod(name, *, cpu=1, gpus=0, labels=None, annotations=None, **spec):
    """A pod of ours. Further keywords are fields of its spec."""
    resources = {"requests": {"cpu": str(cpu)}, **({"limits": {GPU: str(gpus)}} if gpus else {})}
    containers = [{"name": "main", "image": "example/trainer", "resources": resources}]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": labels or {}, "annotations": annotations or {}},
        "spec": {"schedulerName": keys.SCHEDULER_NAME, "containers": containers, **spec},
    }


def group(name, need=None, **fields):
    """A group in the client's namespace. The fields are those of `scenario.group`."""
    return scenario.group(name, need, **fields) | {"metadata": {"name": name}}


def members(name, count, **fields):
    return [pod(f"{name}-{index}", labels={keys.POD_GROUP: name}, **fields) for index in range(count)]


def owner(kind, name, template, *, api_version="apps/v1", **spec):
    """A controller, such as a Deployment, whose pods are like `template`."""
    labels = template["metadata"]["labels"] | {"app": name}
    pods = {
        "metadata": {"labels": labels, "annotations": template["metadata"]["annotations"]},
        "spec": template["spec"],
    }
    if kind == "Job":
        api_version, pods["spec"] = "batch/v1", pods["spec"] | {"restartPolicy": "Never"}
    else:
        spec["selector"] = {"matchLabels": {"app": name}}
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": {"template": pods, **spec}}


def whole_node_job(name, size, *, pods=None, **spec):
    """A Job that is a gang, and whose pods take 8 GPUs each. `pods` has further fields of their spec."""
    job = owner("Job", name, pod(name, gpus=8, **(pods or {})), parallelism=size, completions=size, **spec)
    job["metadata"]["annotations"] = {keys.GANG: "true"}
    return job


class Cluster(Client):
    """A client in a namespace of its own.

    On exit it removes all nodes and pods, its namespace, and the cluster-scoped objects made with `create`.
    """

    def __init__(self, sandbox):
        super().__init__(sandbox.kubeconfig, f"test-{secrets.token_hex(4)}")
        self.sandbox = sandbox
        self._made = []

    def __enter__(self):
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}})
        return self

    def __exit__(self, *_):
        try:
            # A terminating namespace takes no new pods, so its controllers can't replace those that we remove.
            for resource, name in reversed(self._made):
                self._quietly(self.api.delete(resource.path(name=name)))
            for namespace in (name for resource, name in self._made if resource == NAMESPACES):
                for resource in (WORKLOADS, COMPOSITE_POD_GROUPS, POD_GROUPS):
                    self._quietly(self.api.delete(resource.path(namespace)))
            wait_until(self._remove_pods, "the test's pods to go", details=self.describe)
            self._remove_nodes()
        finally:
            self.close()

    def create(self, manifest):
        return self._remember(super().create(manifest))

    def create_all(self, manifests):
        return [self._remember(created) for created in super().create_all(manifests)]

    def add_node(self, name, **shape):
        return self.create(node(name, **shape))

    def add_nodes(self, count, **layout):
        return [created["metadata"]["name"] for created in self.create_all(fleet(count, **layout))]

    def add_nodes_with_devices(self, count, **layout):
        """Their GPUs are in slices. The templates `one` and `two` ask for so many."""
        nodes = [each for found in fleet(count, **layout) for each in with_devices(found)]
        templates = [claim_template(name, namespace=None, gpu=gpus) for name, gpus in (("one", 1), ("two", 2))]
        self.create_all([*classes(), *nodes, *templates])

    def placements(self, labels=""):
        """The node of each bound pod, by the pod's name."""
        bound = self.list(PODS, labels=labels, fields="spec.nodeName!=")
        return {each["metadata"]["name"]: each["spec"]["nodeName"] for each in bound}

    def condition(self, kind, name, condition_type):
        """An object's condition of that type, or an empty dict."""
        conditions = self.get(kind, name).get("status", {}).get("conditions", ())
        return next((condition for condition in conditions if condition["type"] == condition_type), {})

    def why(self, pod):
        """What a pod was told about why it waits."""
        return self.condition("Pod", pod, "PodScheduled").get("message", "")

    def status(self, name, kind="PodGroup"):
        """A group's phase and progress."""
        found = self.get(kind, name).get("status", {})
        return found.get("phase"), found.get("progress")

    def events(self, reason):
        """The note of an event with this reason, for each object that has one."""
        return {event["regarding"]["name"]: event["note"] for event in self.list(EVENTS) if event["reason"] == reason}

    def kubectl(self, *arguments, stdin=None, check=True):
        """Run kubectl in the test's namespace, and return the CompletedProcess."""
        sandbox = self.sandbox
        # A manifest may name another namespace than the context's, but not another than --namespace.
        config = yaml.safe_load(sandbox.kubeconfig.read_text())
        for entry in config["contexts"]:
            entry["context"]["namespace"] = self.namespace
        (kubeconfig := sandbox.directory / f"{self.namespace}.kubeconfig").write_text(yaml.safe_dump(config))
        where = [f"--kubeconfig={kubeconfig}", f"--cache-dir={sandbox.directory / 'kubectl-cache'}"]
        done = subprocess.run([sandbox.kubectl, *where, *arguments], input=stdin, capture_output=True, text=True)
        assert not (check and done.returncode), f"kubectl {' '.join(map(str, arguments))}: {done.stderr}"
        return done

    def wait_until(self, condition, what=None, *, timeout=TIMEOUT):
        __tracebackhide__ = True
        return wait_until(condition, what, timeout=timeout, details=self.describe)

    def wait_until_pods_are_older(self):
        """Creation times are whole seconds. What is created after this call queues behind our pods, with no tie."""
        latest = max(each["metadata"]["creationTimestamp"] for each in self.list(PODS))
        self.wait_until(lambda: timestamp() > latest)

    def describe(self):
        """The namespace's groups and pods, a line each."""
        lines = []
        for resource in (COMPOSITE_POD_GROUPS, POD_GROUPS, PODS):
            for each in self.list(resource)[:40] if self.run(self.api.serves(resource)) else ():
                status = each.get("status", {})
                why = " ".join(c["message"] for c in status.get("conditions", ()) if c.get("message"))
                where = each["spec"].get("nodeName") or status.get("progress", "-")
                lines.append(f"{resource.kind} {each['metadata']['name']}: {status.get('phase')} {where} {why}")
        return "\n".join(lines)

    def _remember(self, created):
        resource = self.resource(created["kind"], created["apiVersion"])
        if not resource.namespaced and resource != NODES and "name" in created["metadata"]:
            self._made.append((resource, created["metadata"]["name"]))
        return created

    def remove_queues(self):
        """However they were made, and although the operator that would remove their finalizers has ended."""
        self.run(self.api.delete(FAIR_QUEUES.path()))
        for queue in self.list(FAIR_QUEUES):
            path = FAIR_QUEUES.path(name=queue["metadata"]["name"])
            self._quietly(self.api.patch(path, {"metadata": {"finalizers": None}}))

    def _leftover_pods(self):
        return self.list(PODS, namespace="")

    def _remove_nodes(self):
        self.run(self.api.delete(NODES.path()))

    def _remove_pods(self):
        left = [each["metadata"] for each in self._leftover_pods()]
        for metadata in left:
            if metadata.get("finalizers"):
                path = PODS.path(metadata["namespace"], metadata["name"])
                self._quietly(self.api.patch(path, {"metadata": {"finalizers": None}}))
        for namespace in {metadata["namespace"] for metadata in left}:
            self._quietly(self.api.delete(PODS.path(namespace), options={"gracePeriodSeconds": 0}))
        return not left

    def _quietly(self, request):
        try:
            self.run(request)
        except ApiError as error:
            if error.status not in (404, 409):
                raise
