"""The read-only commands against a live cluster."""

import json
import sys

from py_scheduler.files.documents import read
from py_scheduler.files.inventory import load
from py_scheduler.kube.connection import connect
from py_scheduler.model import keys
from py_scheduler.model.pods import Pod
from py_scheduler.whatif import live
from tests.support.cluster import group, members, pod
from tests.support.commands import data, prose, run
from tests.support.waiting import wait_until

SECRET = "hunter2"


def job(name, count):
    template = {"spec": pod("", restartPolicy="Never")["spec"]}
    template["spec"]["containers"][0] |= {"env": [{"name": "TOKEN", "value": SECRET}], "command": [SECRET]}
    template["metadata"] = {"annotations": {"note": SECRET}}
    metadata = {"name": name, "annotations": {keys.GANG: "true", "note": SECRET}}
    spec = {"parallelism": count, "completions": count, "template": template}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}


def test_a_snapshot_simulates_to_what_the_operator_then_does(cluster, operator, operator_kubeconfig, tmp_path):
    cluster.add_nodes(6, rack_size=1)
    cluster.create_all([group("top", 2, kind="CompositePodGroup", topology=keys.ZONE), group("huge", 7)])
    cluster.create_all([group("a", 2, parent="top"), group("b", 2, parent="top")])
    cluster.create_all([*members("a", 2, gpus=8), *members("b", 3, gpus=2), *members("huge", 7, gpus=8)])
    cluster.create_all([pod(f"lone-{index}", cpu=1 + index) for index in range(5)])
    cluster.kubectl("apply", "-f", "-", stdin=json.dumps(job("train", 3)))
    cluster.wait_until(lambda: len(cluster.list("Pod")) == 20)

    text = run("snapshot", "--kubeconfig", operator_kubeconfig).stdout
    assert SECRET not in text and "managedFields" not in text and "last-applied" not in text
    (path := tmp_path / "snapshot.json").write_text(text)
    outcome = data("simulate", "-f", path)
    expected = {name.partition("/")[2]: node for name, node in outcome["placements"].items()}
    assert len(expected) == 13 and len(outcome["pending"]) == 7

    operator()
    cluster.wait_until(lambda: len(cluster.placements()) == 13 and cluster.why("huge-0"))
    assert cluster.placements() == expected
    where = ("--kubeconfig", operator_kubeconfig, "-n", cluster.namespace)
    assert "top gang 2/2 Scheduled" in prose("tree", "a", *where)
    assert data("explain", "job/train", *where)["state"] == "Settled"
    assert "fits with 4 more nodes like node-0" in data("explain", "huge", *where)["suggestions"]
    assert data("nodes", *where[:2])["totals"]["accelerators"] == {"used": 22, "total": 48}


def test_a_snapshot_decodes_to_the_same_records_as_the_cluster(cluster, sandbox, tmp_path):
    cluster.add_node("n0", taints=[{"key": "pool", "value": "a", "effect": "NoSchedule"}])
    selector = {"matchLabels": {"app": "web"}}
    rules = {
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "k"}]}},
        "topologySpreadConstraints": [
            {"maxSkew": 1, "topologyKey": "k", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector}
        ],
        "volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}, {"name": "w", "emptyDir": {}}],
    }
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    others = [
        ("v1", "PersistentVolumeClaim", claim),
        ("v1", "Service", {"selector": {"app": "web"}, "ports": [{"port": 80}]}),
        ("policy/v1", "PodDisruptionBudget", {"selector": selector, "minAvailable": 1}),
    ]
    cluster.create_all([{"apiVersion": v, "kind": k, "metadata": {"name": "data"}, "spec": s} for v, k, s in others])
    cluster.create_all([pod("p", annotations={keys.POD_GROUP: "g"}, **rules), pod("q", nodeName="n0"), group("g", 2)])

    def compared():
        (path := tmp_path / "snapshot.json").write_text(run("snapshot", "--kubeconfig", sandbox.kubeconfig).stdout)
        both = load(read([str(path)])), live.inventory(connect(sandbox.kubeconfig))
        saved, seen = (
            {r: v for r, v in each.records.items() if r.namespace in ("", cluster.namespace)} for each in both
        )
        return saved == seen and saved

    saved = cluster.wait_until(compared, "the cluster to rest, and equal its snapshot")
    assert {record.name for record in saved.values() if isinstance(record, Pod)} == {"p", "q"}


def test_files_lie_on_top_of_the_cluster_and_nothing_is_written(cluster, proxy):
    cluster.add_nodes(1, cpu=2)
    cluster.create_all([group("g", 3), *members("g", 3)])
    flags = ("--cluster", "--kubeconfig", proxy.kubeconfig, "-n", cluster.namespace)
    assert data("simulate", *flags)["placements"] == {}
    assert len(data("simulate", *flags, given=[group("g", 2)])["placements"]) == 2
    assert data("explain", "g", *flags, given=[group("g", 1), pod("extra")])["state"] == "Waiting"
    assert {request.method for request in proxy.requests} == {"GET"}


def test_watch_follows_changes(cluster, sandbox):
    cluster.create(group("g", 2))
    command = [sys.executable, "-m", "py_scheduler", "tree", "--watch", "-n", cluster.namespace]
    watcher = sandbox.start("tree", [*command, "--kubeconfig", sandbox.kubeconfig])
    try:
        wait_until(lambda: "0/2" in watcher.log.read_text(), details=watcher.log.read_text)
        cluster.create_all(members("g", 2, nodeName="n0"))
        wait_until(lambda: "2/2    Scheduled" in watcher.log.read_text(), details=watcher.log.read_text)
    finally:
        watcher.kill()
