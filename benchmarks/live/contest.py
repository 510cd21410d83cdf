"""One contestant on one fresh control plane."""

import os
import signal
import socket
import sys
import time
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import numpy as np

from benchmarks.live import workloads
from benchmarks.live.watcher import Watcher
from py_scheduler.controllers.loop import PLANS_AHEAD
from py_scheduler.kube.claims import CLAIMS
from py_scheduler.kube.resources import COMPOSITE_POD_GROUPS, EVENTS, POD_GROUPS
from py_scheduler.memory import RELEASE_SECONDS
from py_scheduler.model import keys
from py_scheduler.sandbox.control_plane import Sandbox
from py_scheduler.sandbox.devices import classes, with_devices
from py_scheduler.sandbox.processes import free_port
from tests.support.allocations import given_twice, lacking
from tests.support.operator import Operator
from tests.support.waiting import wait_until

OURS, THEIRS, BARE = "py-scheduler", "kube-scheduler", "bare binds"
STANDBY = "our standby"
UNLIMITED = {"clientConnection": {"qps": 100_000, "burst": 100_000}}
POLL_SECONDS = 0.5
IDLE_SECONDS = RELEASE_SECONDS  # one whole period of our housekeeping
LATENCY_PODS = 300


@contextmanager
def control_plane(node_count, claims=()):
    with Sandbox(controller_manager=False, kubelet=False, crds=True) as sandbox:
        nodes = workloads.nodes(node_count)
        # Only the nodes and the slices of their GPUs, with no NICs.
        equipped = [each for node in nodes for each in with_devices(node)[:2]] + classes() if claims else nodes
        sandbox.client.create_all([*equipped, *claims])
        yield sandbox, nodes


def addressed(pods, contestant):
    name = keys.SCHEDULER_NAME if contestant == OURS else "default-scheduler"
    return [pod | {"spec": pod["spec"] | {"schedulerName": name}} for pod in pods]


def start(sandbox, contestant, labels="", distance=None):
    """The process, and for ours also the Operator. `labels` select the pods for bare binds.

    With a `distance`, in seconds for a round trip, ours reaches the server through a relay.
    """
    if contestant == OURS:
        operator = Operator(sandbox, sandbox.kubeconfig if distance is None else _relayed(sandbox, distance))
        return operator.process, operator
    if contestant == THEIRS:
        return sandbox.start_kube_scheduler(UNLIMITED), None
    return sandbox.start("bare", [sys.executable, "-m", "benchmarks.live.bare", sandbox.kubeconfig, labels]), None


def _relayed(sandbox, distance):
    port, path = free_port(), sandbox.directory / "relayed.kubeconfig"
    sandbox.start("relay", [sys.executable, "-m", "benchmarks.live.relay", *map(str, (port, sandbox.port, distance))])
    path.write_text(sandbox.kubeconfig.read_text().replace(sandbox.server, f"https://127.0.0.1:{port}"))

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(listens, "the relay")
    return path


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def megabytes(process, *names):
    """The sum of these sizes in the kernel's status of the process."""
    fields = dict(line.split(":", 1) for line in Path(f"/proc/{process.pid}/status").read_text().splitlines())
    return sum(int(fields[name].split()[0]) for name in names) * 1024 / 1e6


def binding_seconds(watcher, operator):
    """The clock starts at the first bind. Ours starts as soon as it has listed the cluster, which is earlier, so that
    its first plan and its pass over hopeless pods count.
    """
    began = min(watcher.times.values())
    if operator:
        began = min(began, datetime.fromisoformat(operator.logged("ready")[0]["timestamp"]).timestamp())
    return max(watcher.times.values()) - began


def throughput(workload, contestant, node_count, distance=None):
    """The pods are there before the contestant starts."""
    with control_plane(min(node_count, workload.most_nodes), workload.claims()) as (sandbox, nodes):
        client = sandbox.client
        pods, hopeless = workload.pods(), workload.hopeless()
        groups = workload.groups() if contestant == OURS else []
        for batch in (groups, addressed(hopeless, contestant), addressed(pods, contestant)):
            client.create_all(batch)
        with Watcher(client) as watcher:
            process, operator = start(sandbox, contestant, distance=distance)
            watcher.wait_for(1, process)
            cpu_before = cpu_seconds(process)
            watcher.wait_for(len(pods), process)
        # At a distance the plan is left out, since it takes as long at any.
        seconds, ended = binding_seconds(watcher, operator if distance is None else None), max(watcher.times.values())
        result = {"rate": len(pods) / seconds, "last bind": seconds}
        if contestant == BARE:  # it minds no rule, so there is nothing to check
            return result
        if distance is None:
            result["last write"] = _last_write(client, len(pods) + len(hopeless), groups) - ended + seconds
            # CPU is counted from the first bind, by when we may have planned some pods already.
            counted = len(pods) - (PLANS_AHEAD if operator else 0)
            result["cpu ms"] = 1000 * (cpu_seconds(process) - cpu_before) / counted
        workloads.check(nodes, pods, groups, watcher.nodes)
        claims = client.list(CLAIMS)
        faults = [fault for pod in client.list("Pod") for fault in lacking(pod, claims)] if claims else []
        assert not faults + given_twice(claims), faults + given_twice(claims)
        return result


def _last_write(client, events, groups):
    """When every pod had an event, and every group its status."""

    def done():
        page = client.run(client.api.get(EVENTS.path(client.namespace), {"limit": 1}))
        if len(page["items"]) + page["metadata"].get("remainingItemCount", 0) < events:
            return False
        written = (
            [group for kind in (POD_GROUPS, COMPOSITE_POD_GROUPS) for group in client.list(kind)] if groups else []
        )
        return all(group.get("status", {}).get("phase") == "Scheduled" for group in written)

    deadline = time.monotonic() + 300
    while not done():
        assert time.monotonic() < deadline, "events or status are missing"
        time.sleep(POLL_SECONDS)
    return time.time()


def latency(contestant, node_count):
    """From just before a pod is created until it is seen bound, one pod at a time."""
    with control_plane(node_count) as (sandbox, _), Watcher(sandbox.client) as watcher:
        process, _ = start(sandbox, contestant)
        delays = []
        for count, pod in enumerate(addressed(workloads.plain(10 + LATENCY_PODS), contestant), start=1):
            created = time.time()
            sandbox.client.create(pod)
            watcher.wait_for(count, process)
            delays.append(1000 * (watcher.times[pod["metadata"]["name"]] - created))
            time.sleep(0.02)  # so that the cluster is idle again
        return {"median ms": np.median(delays[10:]), "99th ms": np.percentile(delays[10:], 99)}


def start_up(contestants, node_count, runs):
    """With 30 bound pods on each node. Filling the cluster takes minutes, so here the contestants take turns on one."""
    results = {contestant: [] for contestant in contestants}
    with control_plane(node_count) as (sandbox, nodes):
        client = sandbox.client
        for turn in range(30):
            client.create_all(
                workloads.pod(
                    f"old-{turn}-{index}",
                    cpu=500 + turn,
                    labels={"app": f"app-{turn}-{index // 100}"},
                    nodeName=node["metadata"]["name"],
                )
                for index, node in enumerate(nodes)
            )
        for number, contestant in enumerate(contestants * runs):
            probe = {"probe": str(number)}
            client.create_all(addressed([workloads.pod(f"probe-{number}", labels=probe)], contestant))
            with Watcher(client, f"probe={number}") as watcher:
                began = time.time()
                process, _ = start(sandbox, contestant)
                watcher.wait_for(1, process)
            result = {"first bind": min(watcher.times.values()) - began}
            time.sleep(5)  # for the work that follows a start
            before = cpu_seconds(process)
            time.sleep(IDLE_SECONDS)
            result["idle %"] = 100 * (cpu_seconds(process) - before) / IDLE_SECONDS
            results[contestant].append(result | {"peak MB": megabytes(process, "VmHWM")})
            process.kill()
        results[STANDBY] = list(_failovers(sandbox, runs))
    return results


def _failovers(sandbox, runs):
    """From SIGTERM to the leader until its standby has bound a pod that was created as the leader ended."""
    leader = Operator(sandbox, sandbox.kubeconfig, "--leader-elect")
    leader.wait_for("ready")
    for run in range(runs):
        standby = Operator(sandbox, sandbox.kubeconfig, "--leader-elect")
        standby.wait_for("warm")
        with Watcher(sandbox.client, f"after={run}") as watcher:
            struck = time.time()
            leader.signal(signal.SIGTERM)
            wait_until(lambda old=leader: old.logged("stopped"), "the leader's end")
            sandbox.client.create_all(addressed([workloads.pod(f"after-{run}", labels={"after": str(run)})], OURS))
            watcher.wait_for(1, standby.process)
        yield {"first bind": min(watcher.times.values()) - struck}
        leader = standby
