"""The bind contract, failover and the probes, with faults injected between the operator and the real API server."""

import json
import math
import re
import signal
import threading
from pathlib import Path

import yaml

from py_scheduler.model import keys
from tests.support.admission import forbid_binds
from tests.support.cluster import group, members, owner, pod
from tests.support.operator import configuration
from tests.support.proxy import Fault
from tests.support.teams import fair_queue

MONITORING = Path(__file__).parents[2] / "manifests" / "monitoring"


def bind_of(name):
    return lambda request: request.is_bind and f"/pods/{name}/" in request.path


def test_one_refused_dry_run_binds_none_shows_the_message_and_blocks_nobody(cluster, operator):
    cluster.add_nodes(1, cpu=3)
    cluster.create_all([group("train", 3), *members("train", 3)])
    allow = forbid_binds(cluster, "train-2")
    operator()
    cluster.wait_until(lambda: "not this one" in cluster.why("train-0"))
    cluster.create(pod("other"))
    cluster.wait_until(lambda: cluster.placements().keys() == {"other"})
    cluster.delete("Pod", "other")
    allow()
    cluster.wait_until(lambda: cluster.status("train") == ("Scheduled", "3/3"))
    marks = [json.loads(each["metadata"]["annotations"][keys.PLAN]) for each in cluster.list("Pod")]
    assert {(mark["id"], mark["size"]) for mark in marks} == {(marks[0]["id"], 3)}


def test_nobody_is_evicted_for_a_pod_that_may_not_be_bound_or_that_is_gone(cluster, operator, proxy):
    urgent = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "urgent"}, "value": 9}
    cluster.create(urgent)
    cluster.add_nodes(1, cpu=1)
    cluster.create(pod("low", nodeName="node-0"))
    cluster.create(pod("denied", priorityClassName="urgent"))
    allow = forbid_binds(cluster, "denied")
    running = operator(through=proxy)
    cluster.wait_until(lambda: "not this one" in cluster.why("denied"))
    cluster.delete("Pod", "denied")
    allow()

    proxy.inject(Fault.ERROR, lambda request: "/pods/low/" in request.path, times=math.inf)
    cluster.create(pod("withdrawn", priorityClassName="urgent"))
    cluster.wait_until(lambda: proxy.faults[Fault.ERROR])
    cluster.delete("Pod", "withdrawn")
    running.wait_for("eviction called off", root=f"pod/{cluster.namespace}/withdrawn")
    assert "deletionTimestamp" not in cluster.get("Pod", "low")["metadata"]
    cluster.delete("PriorityClass", "urgent")


def test_a_server_that_refuses_dry_runs_as_such_still_gets_its_gangs(cluster, operator, proxy, tmp_path):
    cluster.add_nodes(1)
    proxy.inject(Fault.NO_DRY_RUN, lambda request: "dryRun" in request.query, times=math.inf)
    operator(configuration(tmp_path / "config", gang={"alwaysDryRun": True}), through=proxy)
    cluster.create_all([group("train", 2), *members("train", 2)])
    cluster.wait_until(lambda: len(cluster.placements()) == 2)
    assert proxy.faults[Fault.NO_DRY_RUN] == 2


def test_binds_outlast_lost_replies_and_keep_their_room_while_unknown(cluster, operator, proxy):
    cluster.add_nodes(1, cpu=5)
    running = operator(through=proxy)
    faults = [Fault.LOST_REPLY, Fault.ERROR_REPLY, Fault.ERROR, Fault.TOO_MANY]
    for index, fault in enumerate(faults):
        proxy.inject(fault, bind_of(f"train-{index}"))
    proxy.inject(Fault.DROPPED, bind_of("train-4"), times=math.inf)
    cluster.create_all([group("train", 5), *members("train", 5)])
    cluster.wait_until(lambda: len(cluster.placements()) == 4)
    cluster.create(pod("rival"))
    cluster.wait_until(lambda: "Insufficient cpu" in cluster.why("rival"))
    proxy.calm()
    cluster.wait_until(lambda: cluster.status("train") == ("Scheduled", "5/5"))
    first, second = [request.at for request in proxy.requests if bind_of("train-3")(request)]
    assert second - first >= proxy.retry_after
    assert running.metric("py_scheduler_binds_total", outcome="unknown") >= 4
    assert not running.logged("bind failed")


def test_a_pod_that_was_recreated_under_its_name_does_not_get_the_old_ones_bind(cluster, operator, proxy):
    cluster.add_nodes(1, cpu=1)
    operator(through=proxy)
    swapped = []

    def swap(request):
        if request.is_bind:
            proxy.hook = None
            cluster.delete("Pod", "twin", force=True)
            swapped.append(cluster.create(pod("twin", cpu=2)))

    proxy.hook = swap
    cluster.create(pod("twin"))
    cluster.wait_until(lambda: swapped and "Insufficient" in cluster.why("twin"))
    cluster.create(pod("next"))
    cluster.wait_until(lambda: cluster.placements().keys() == {"next"})


def test_a_short_plan_is_rolled_back_if_a_controller_recreates_its_pods_and_else_degraded(
    cluster, operator, proxy, tmp_path
):
    cluster.add_nodes(1)
    proxy.inject(Fault.ERROR, lambda request: bind_of("set-1")(request) or bind_of("bare-1")(request), times=math.inf)
    running = operator(configuration(tmp_path / "config", gang={"rollbackAfterSeconds": 1}), through=proxy)
    template = pod("", labels={keys.POD_GROUP: "set"})
    stateful = owner("StatefulSet", "set", template, replicas=2, podManagementPolicy="Parallel")
    cluster.create_all([group("set", 2), stateful, group("bare", 2), *members("bare", 2)])
    cluster.wait_until(lambda: "set-0" in cluster.events("RolledBack"))
    cluster.wait_until(lambda: "can't be rolled back" in cluster.condition("PodGroup", "bare", "Scheduled")["message"])
    cluster.wait_until(
        lambda: cluster.status("bare") == ("Degraded", "1/2") and running.metric("py_scheduler_short_gangs")
    )
    assert running.metric("py_scheduler_rollbacks_total") >= 1
    proxy.calm()
    cluster.wait_until(lambda: cluster.status("bare") == cluster.status("set") == ("Scheduled", "2/2"))


def test_a_short_gang_is_counted_once_wherever_it_is_in_its_tree(cluster, operator):
    cluster.add_nodes(1)
    composites = {"loose": None, "either": 1, "both": 2}
    for name, need in composites.items():
        cluster.create(group(name, need, kind="CompositePodGroup"))
        for leaf, minimum in ((f"{name}-whole", 1), (f"{name}-short", 2)):
            cluster.create_all([group(leaf, minimum, parent=name), *members(leaf, 1, nodeName="node-0")])
    cluster.create(group("basic", kind="CompositePodGroup"))
    for leaf in ("basic-a", "basic-b"):
        cluster.create_all([group(leaf, 2, parent="basic"), *members(leaf, 1, nodeName="node-0")])
    running = operator()
    cluster.wait_until(lambda: cluster.status("basic", "CompositePodGroup")[0] == "Degraded")
    cluster.wait_until(lambda: cluster.status("both", "CompositePodGroup")[0] == "Degraded")
    cluster.wait_until(lambda: {cluster.status(f"{name}-short")[0] for name in composites} == {"Degraded"})
    cluster.wait_until(lambda: running.metric("py_scheduler_short_gangs") == 5)


def test_sigterm_finishes_the_binds_in_flight_and_hands_over_and_a_standby_writes_nothing(
    cluster, operator, proxy, election
):
    cluster.add_nodes(1)
    leader = operator(election, through=proxy)
    standby = operator(election, through=proxy, ready=False)
    standby.wait_for("warm")
    assert (standby.get("/readyz")[0], standby.metric("leader_election_master_status")) == (200, 0)
    assert {request.json()["spec"]["holderIdentity"] for request in proxy.writes} == {
        leader.logged("leading")[0]["identity"]
    }

    release = threading.Event()
    proxy.hook = lambda request: release.wait(30) and None if bind_of("train-1")(request) else None
    cluster.create_all([group("train", 2), *members("train", 2)])
    cluster.wait_until(lambda: cluster.placements())
    leader.signal(signal.SIGTERM)
    cluster.wait_until(lambda: leader.get("/readyz") == (503, "shutting down\n"))
    release.set()
    assert leader.process.popen.wait(30) == 0
    assert leader.logged("bound")[0]["pods"] == 2
    assert any(request.json()["spec"]["holderIdentity"] == "" for request in proxy.writes if "leases" in request.path)
    cluster.create(pod("after"))
    standby.wait_for("bound")


def test_a_leader_that_was_paused_past_its_lease_exits_and_the_next_completes_its_gang(
    cluster, operator, proxy, election
):
    cluster.add_nodes(1, cpu=2)
    leader = operator(election, through=proxy)
    standby = operator(election, ready=False)

    def pause(request):
        if bind_of("train-1")(request):
            cluster.wait_until(lambda: cluster.placements())
            leader.signal(signal.SIGSTOP)
            return Fault.DROPPED
        return None

    proxy.hook = pause
    cluster.create_all([group("train", 2), *members("train", 2)])
    cluster.wait_until(lambda: proxy.faults[Fault.DROPPED])
    cluster.create(pod("rival"))
    standby.wait_for("bound")
    assert cluster.placements().keys() == {"train-0", "train-1"}
    written = len(proxy.writes)
    leader.signal(signal.SIGCONT)
    assert leader.process.popen.wait(30) == 1
    assert "lost the Lease" in leader.output.splitlines()[-1]
    assert len(proxy.writes) == written


def test_the_probes_tell_of_a_broken_watch_and_nothing_is_decided_until_it_heals(cluster, operator, proxy):
    cluster.add_nodes(1, cpu=1)
    running = operator(through=proxy)
    assert running.get("/readyz") == running.get("/healthz") == (200, "ok\n")

    def of_nodes(request):
        return request.path.endswith("/nodes")

    cluster.wait_until(lambda: any(map(of_nodes, proxy.watches)))
    proxy.inject(Fault.ERROR, of_nodes, times=math.inf)
    proxy.break_watches(Fault.EXPIRED, of_nodes)
    cluster.wait_until(lambda: running.get("/readyz")[0] == 503)
    status, text = running.get("/healthz")
    assert status == 200 and "nodes: " in text
    cluster.delete("Node", "node-0")
    cluster.create(pod("lone"))
    cluster.wait_until(lambda: running.metric("scheduler_pending_pods", queue="active") == 1)
    proxy.calm()
    cluster.wait_until(lambda: cluster.why("lone") == "0/0 nodes are available.")
    cluster.wait_until(lambda: running.get("/readyz")[0] == 200)


def test_a_thousand_hopeless_pods_cause_no_writes_once_reported(cluster, operator, proxy):
    cluster.add_nodes(1, cpu=1)
    cluster.create_all([pod(f"huge-{index}", cpu=2) for index in range(1000)])
    first = operator()
    cluster.wait_until(lambda: first.logged("waiting") and first.metric("py_scheduler_queued_writes") == 0, timeout=90)
    assert all(each["status"]["conditions"] for each in cluster.list("Pod"))
    first.kill()

    second = operator(through=proxy)
    cluster.wait_until(lambda: len(second.logged("waiting")) == 1000)
    cluster.add_node("another", cpu=1)
    cluster.create(pod("marker", nodeSelector={keys.HOSTNAME: "another"}))
    cluster.wait_until(lambda: "marker" in cluster.placements() and second.metric("py_scheduler_queued_writes") == 0)
    assert [request.path for request in proxy.writes if "huge" in request.path or b"huge" in request.body] == []


def test_every_metric_that_the_dashboard_and_the_alerts_use_exists_and_every_alert_is_explained(cluster, operator):
    cluster.create(fair_queue("team", 1))
    running = operator()
    cluster.wait_until(lambda: cluster.get("FairQueue", "team").get("status"))
    served = set(re.findall(r"^([a-z_]+)[{ ]", running.get("/metrics")[1], re.MULTILINE))
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    rules = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"][0]["rules"]
    expressions = [target["expr"] for panel in panels for target in panel["targets"]] + [rule["expr"] for rule in rules]
    used = [re.findall(r"([a-z_]+)\{", expression) for expression in expressions]
    assert all(used)
    assert {name for names in used for name in names} <= served
    manual = (MONITORING.parents[1] / "docs" / "operations.md").read_text()
    assert [rule["alert"] for rule in rules if rule["alert"] not in manual] == []
