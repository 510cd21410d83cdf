"""Each contestant works off the backlog of the living cluster, and then binds gangs as they come.

The cluster is filled once. Each run gets a fresh control plane on a copy of that data.
"""

import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.live import contest, workloads
from benchmarks.live.contest import BARE, OURS
from benchmarks.live.living import objects
from benchmarks.live.living.life import SPARE_NODES, Life, start_pod
from benchmarks.live.watcher import Watcher
from py_scheduler.sandbox.control_plane import Sandbox
from tests.support.waiting import wait_until

NEWCOMERS = 200  # on 5,000 nodes
NEWCOMER_SECONDS = 0.3  # between two
NEW = ",".join(f"{key}={value}" for key, value in objects.NEW.items())


def measure(contestants, node_count, runs):
    """For each contestant, the result of each run."""
    nodes = objects.nodes(node_count + SPARE_NODES)
    nodes, spare_nodes = nodes[:node_count], nodes[node_count:]
    running = list(objects.running(nodes))
    results = {contestant: [] for contestant in contestants}
    with tempfile.TemporaryDirectory() as directory:
        data = Path(directory, "etcd")
        _fill(nodes, running, data)
        for contestant in contestants * runs:
            with Sandbox(controller_manager=False, kubelet=False, etcd_data=data) as sandbox:
                results[contestant].append(_run(sandbox, contestant, nodes, spare_nodes, running))
    return results


def _fill(nodes, running, data):
    with Sandbox(controller_manager=False, kubelet=False, crds=True) as sandbox:
        client = sandbox.client
        namespaces, queues = objects.teams(nodes)
        client.create_all([*namespaces, *queues, *nodes, *(group for work in running for group in work.groups)])
        pods = contest.addressed(_with_owners(client, running), OURS)
        client.create_all(pods)
        client.each(partial(start_pod, client.api), pods)
        # A cluster that has long been ours has the status of its groups.
        operator = contest.start(sandbox, OURS)[1]
        operator.wait_for("ready")
        groups = partial(client.list, "PodGroup", namespace="")
        wait_until(lambda: all("status" in group for group in groups()), "the groups' status", timeout=120)
        operator.stop()
        sandbox.stop_api_server()
        sandbox.components.pop("etcd").kill()
        shutil.copytree(sandbox.etcd_data, data)


def _with_owners(client, works):
    """Creates the owners, and returns their pods."""
    pods = []
    for work, owner in zip(works, client.create_all(work.owner for work in works), strict=True):
        reference = {name: owner[name] for name in ("apiVersion", "kind")} | {"controller": True}
        reference |= {name: owner["metadata"][name] for name in ("name", "uid")}
        pods += [pod | {"metadata": pod["metadata"] | {"ownerReferences": [reference]}} for pod in work.pods]
    return pods


def _run(sandbox, contestant, nodes, spare_nodes, running):
    client, backlog = sandbox.client, objects.backlog(len(nodes))
    groups = [group for work in backlog for group in work.groups] if contestant == OURS else []
    client.create_all(groups)
    client.create_all(contest.addressed(_with_owners(client, objects.hopeless(len(nodes))), contestant))
    client.create_all(pods := contest.addressed(_with_owners(client, backlog), contestant))
    with Watcher(client, NEW) as watcher, Life(client, nodes, spare_nodes, running) as life:
        process, operator = contest.start(sandbox, contestant, NEW)
        watcher.wait_for(1, process)
        cpu_before = contest.cpu_seconds(process)
        watcher.wait_for(len(pods), process)
        result = {"rate": len(pods) / contest.binding_seconds(watcher, operator)}
        if contestant == BARE:
            return result
        newcomers = objects.newcomers(NEWCOMERS * len(nodes) // 5000)
        delays = _delays(client, contestant, newcomers, watcher, process)
        cpu = contest.cpu_seconds(process)
    result |= {"median ms": np.median(delays), "99th ms": np.percentile(delays, 99)}
    result |= {"cpu s": cpu - cpu_before, "with start": cpu, "peak MB": contest.megabytes(process, "VmHWM")}
    pods += [pod for work in newcomers for pod in work.pods]
    staying = [pod for work in running for pod in work.pods if pod["metadata"]["name"] not in life.ended]
    workloads.check(nodes + spare_nodes, pods, groups, watcher.nodes, staying)
    return result


def _delays(client, contestant, newcomers, watcher, process):
    """For each gang, the milliseconds from just before its objects are created until its last pod is seen bound."""
    pods, bound = contest.addressed(_with_owners(client, newcomers), contestant), len(watcher.times)
    created, began = [], time.time()
    for number, work in enumerate(newcomers):
        time.sleep(max(0, began + number * NEWCOMER_SECONDS - time.time()))
        created.append(time.time())
        own = [pod for pod in pods if pod["metadata"]["labels"]["app"] == work.owner["metadata"]["name"]]
        client.create_all(work.groups * (contestant == OURS) + own)
    watcher.wait_for(bound + len(pods), process)
    last = [max(watcher.times[pod["metadata"]["name"]] for pod in work.pods) for work in newcomers]
    return 1000 * (np.array(last) - created)
