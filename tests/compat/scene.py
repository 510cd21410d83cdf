"""A cluster that is upgraded at an awkward moment. Each story in it has nodes of its own, called a pool."""

import math
from collections import Counter
from contextlib import contextmanager

from prometheus_client.parser import text_string_to_metric_families

from py_scheduler.kube import access
from py_scheduler.kube.resources import LEASES, POD_GROUPS, PODS
from py_scheduler.kube.schema import definitions
from py_scheduler.model import keys
from py_scheduler.sandbox.client import Client
from py_scheduler.sandbox.control_plane import Sandbox
from py_scheduler.sandbox.kubelet import TERMINATE_AFTER
from py_scheduler.sandbox.nodes import node
from tests.compat import facts, stored
from tests.support.cluster import Cluster, group, members, pod
from tests.support.gangs import GANG, parallel_set
from tests.support.operator import Operator, configuration
from tests.support.owners import job
from tests.support.proxy import Fault, Proxy
from tests.support.sets import deployment

CPUS = {"running": 32, "preempted-a": 1, "preempted-b": 1, "short": 2, "reserved": 2}
LOGGED = ("started", "ready", "bound", "waiting", "preempting")


def on(pool):
    return {"nodeSelector": {"pool": pool}}


def from_workload(name):
    return pod(name, labels={keys.WORKLOAD: "model", keys.TEMPLATE: "serve"}, **on("running"))


def _manifests():
    def other(api_version, kind, name, **fields):
        return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}

    template = {"name": "serve", "schedulingPolicy": {"gang": {"minCount": 2}}}
    victim = {"labels": {keys.POD_GROUP: "victims"}, "annotations": {TERMINATE_AFTER: "600"}}
    claim = {"accessModes": ["ReadWriteOnce"], "storageClassName": "local", "resources": {"requests": {"storage": "1"}}}
    late = {"provisioner": "example.com/disk", "volumeBindingMode": "WaitForFirstConsumer"}
    return [
        *(node(name, cpu=cpus, labels={"pool": name}) for name, cpus in CPUS.items()),
        other("storage.k8s.io/v1", "StorageClass", "local", **late),
        other("v1", "PersistentVolumeClaim", "data", spec=claim),
        other("v1", "Service", "web", spec={"clusterIP": "None", "selector": {"app": "web"}}),
        # Gangs that run: written by hand, and derived from each kind of owner.
        group("tree", 2, kind="CompositePodGroup", topology=keys.ZONE),
        *(group(name, 1, parent="tree") for name in ("left", "right")),
        *members("left", 1, **on("running")),
        *members("right", 1, **on("running")),
        other(keys.API_VERSION, "Workload", "model", spec={"podGroupTemplates": [template]}),
        *map(from_workload, ("model-0", "model-1")),
        job("batch", 2, GANG, pods=on("running")),
        parallel_set("set", 2, pods=on("running")),
        # A gang of which one pod will have succeeded and be gone, and a pod that gets a scale-in score.
        group("half-done", 3),
        *members("half-done", 3, **on("running")),
        deployment("web", 1, pods={"gpus": 1, **on("running")}),
        # A preemption that needs one victim's room, and takes the other because their group goes whole.
        group("victims", 2, whole=True),
        *(pod(f"victim-{side}", nodeName=f"preempted-{side}", **victim) for side in "ab"),
        pod("urgent", priorityClassName="high", **on("preempted-a")),
        # A gang that will be left half bound, one that reserves room, and a tree that can never fit.
        parallel_set("short", 2, pods=on("short")),
        pod("occupant", nodeName="reserved"),
        group("reserving", 2),
        *members("reserving", 2, **on("reserved")),
        group("huge", 1, kind="CompositePodGroup", topology=keys.ZONE),
        group("huge-leaf", 1, parent="huge", topology=keys.RACK),
        *members("huge-leaf", 1, cpu=64),
    ]


@contextmanager
def cluster_with(installed):
    """A new sandbox with these CRDs and roles, and the workloads, which no operator has seen yet."""
    with Sandbox() as sandbox:
        cluster = Cluster(sandbox)
        cluster.namespace = "default"
        try:
            for manifest in installed:
                cluster.create(manifest)
            names = {manifest["metadata"]["name"] for manifest in installed}
            kinds = [resource for resource in definitions() if str(resource) in names]
            cluster.wait_until(lambda: all(cluster.each(cluster.api.serves, kinds)))
            high = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}}
            cluster.create(high | {"value": 100})
            cluster.wait_until(lambda: _admits_the_class(cluster))
            manifests = _manifests()
            cluster.create_all(manifests)
            specs = [(each["kind"], each.get("spec", {})) for each in manifests]
            count = sum(spec.get("replicas") or spec.get("parallelism") or kind == "Pod" for kind, spec in specs)
            cluster.wait_until(lambda: len(cluster.list("Pod")) == count)
            yield cluster
        finally:
            cluster.close()


def _admits_the_class(cluster):
    return not cluster.kubectl(
        *("run", "probe", "--image=probe", "--dry-run=server", '--overrides={"spec":{"priorityClassName":"high"}}'),
        check=False,
    ).returncode


def start(program, cluster, *flags, through=None, **settings):
    """The program's operator, with the rights of the ServiceAccount."""
    sandbox = cluster.sandbox
    kubeconfig = sandbox.service_account_kubeconfig("py-scheduler", "py-scheduler")
    client = Client(kubeconfig)
    try:
        needs = [("list", PODS), access.Need("create", LEASES, namespace="py-scheduler")]
        cluster.wait_until(lambda: not client.run(access.denied(client.api, needs)), "the roles to take effect")
    finally:
        client.close()
    flags = (*flags, configuration(sandbox.directory / "config.json", **settings))
    kubeconfig = through.reroute(kubeconfig) if through else kubeconfig
    operator = Operator(sandbox, kubeconfig, *flags, env=program.env, command=(program.python, "-m", "py_scheduler"))
    operator.wait_for("ready")
    return operator


def phases(cluster):
    groups = [each for kind in stored.GROUPS for each in cluster.list(kind)]
    return {each["metadata"]["name"]: each.get("status", {}).get("phase") for each in groups}


def run_release(release, cluster):
    """Lets the release work, and kills it in the middle of a preemption and of a gang's binds.

    Returns what it stored, and the facts about its metrics and its log.
    """

    def is_a_last_step(request):
        deleting = request.method == "DELETE" and b"dryRun" not in request.body and request.path.endswith("/victim-b")
        return deleting or (request.is_bind and "/short-1/" in request.path)

    uids = stored.uids(cluster)
    with Proxy(cluster.sandbox) as proxy:
        proxy.inject(Fault.DROPPED, is_a_last_step, times=math.inf)
        settings = {"gang": {"reserveAfterSeconds": 1}, "scale_in": {"enable_scale_in_score": True}}
        operator = start(release, cluster, through=proxy, **settings)
        cluster.wait_until(lambda: cluster.get("Pod", "half-done-0")["status"]["phase"] == "Running")
        cluster.finish("half-done-0")
        cluster.wait_until(lambda: cluster.get(POD_GROUPS, "half-done").get("status", {}).get("succeeded"))
        cluster.delete("Pod", "half-done-0", force=True)
        cluster.wait_until(lambda: "deletionTimestamp" in cluster.get("Pod", "victim-a")["metadata"])
        cluster.wait_until(lambda: "short-0" in cluster.placements() and len(cluster.placements()) == 15)
        cluster.wait_until(lambda: "reservation" in cluster.get(POD_GROUPS, "reserving").get("status", {}))
        cluster.wait_until(lambda: "It is reserving" in cluster.why("reserving-1") and cluster.why("huge-leaf-0"))
        cluster.wait_until(lambda: scale_in_scores(cluster))
        [short] = [name for name in phases(cluster) if name.startswith("short")]
        expected = {"Scheduled": 7, "Pending": 4, None: 1}
        cluster.wait_until(lambda: Counter((phases(cluster) | {short: None}).values()) == expected)
        cluster.wait_until(lambda: operator.metric("py_scheduler_queued_writes") == 0)
        said = operator_facts(operator)
        operator.kill()
        cluster.wait_until(lambda: not proxy.watches)
    # Timing decides whether the half-bound gang got a status before its binds began. Take the usual case: none.
    cluster.patch(POD_GROUPS, short, {"status": None}, subresource="status")
    return stored.dump(cluster, uids), said


def scale_in_scores(cluster):
    annotations = [each["metadata"].get("annotations", {}) for each in cluster.list("Pod")]
    return [each[key] for each in annotations for key in (keys.SCALE_IN_SCORE, keys.DELETION_COST) if key in each]


def snapshot(program, cluster, output="json"):
    """Taken once the kubelet has caught up, so that it has the same fields each time."""
    cluster.wait_until(lambda: not cluster.list("Pod", fields="spec.nodeName!=,status.phase=Pending"))
    return program.run("py_scheduler", "snapshot", "-o", output, f"--kubeconfig={cluster.sandbox.kubeconfig}")


def operator_facts(operator):
    found = {f"{path} answers {operator.get(path)[0]}" for path in ("/healthz", "/readyz", "/metrics")}
    for family in text_string_to_metric_families(operator.get("/metrics")[1]):
        found.add(f"metric {family.name} is a {family.type}")
        for sample in family.samples:
            found.add(f"metric {sample.name} has the labels {sorted(sample.labels)}")
            found.update(f"metric {sample.name} has {label}={value}" for label, value in sample.labels.items())
    return found | {
        fact for event in LOGGED for line in operator.logged(event) for fact in facts.keys(line, f"log {event}")
    }
