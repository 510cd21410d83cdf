"""No part of the running operator, its libraries included, remembers a pod or a group that is gone."""

import json
import signal
import sys
import threading
from pathlib import Path

from py_scheduler.kube.resources import POD_GROUPS, PODS, WORKLOADS
from py_scheduler.model import keys
from tests.support import inspected
from tests.support.cluster import group, members, pod
from tests.support.operator import configuration
from tests.support.owners import part, workload, workload_pods
from tests.support.proxy import Fault
from tests.support.waiting import TIMEOUT, wait_until


def arrive(cluster, tag):
    """A gang that preempts, a derived one, and a gang and a pod that fit nowhere. Returns the UIDs of all."""
    victim = cluster.create(pod(f"{tag}-victim", gpus=8))
    cluster.wait_until(cluster.placements)
    cluster.create_all([group(f"{tag}-gang", 2), group(f"{tag}-hopeless", 2), workload(tag, part(f"{tag}-part", 2))])
    cluster.create_all(members(f"{tag}-gang", 2, gpus=4, priorityClassName="turnover"))
    cluster.create_all([*members(f"{tag}-hopeless", 2, gpus=9), pod(f"{tag}-huge", gpus=9)])
    cluster.create_all(workload_pods(tag, f"{tag}-part", 2))
    cluster.wait_until(lambda: len(cluster.placements()) == 4 and cluster.why(f"{tag}-huge"))
    made = [victim, *(each for resource in (PODS, WORKLOADS, POD_GROUPS) for each in cluster.list(resource))]
    return {each["metadata"]["uid"] for each in made}


def leave(cluster):
    for resource in (WORKLOADS, POD_GROUPS, PODS):
        cluster.run(cluster.api.delete(resource.path(cluster.namespace), options={"gracePeriodSeconds": 0}))


def test_nothing_is_kept_of_what_was_deleted_even_while_a_watch_was_broken(cluster, operator, proxy, tmp_path):
    def of_groups(request):
        return request.method == "GET" and keys.GROUP in request.path and request.path.endswith("/podgroups")

    def watched_by_kopf_too(request):
        return of_groups(request) or (keys.GROUP in request.path and request.path.endswith("/workloads"))

    def hold_back(request):
        if of_groups(request):
            mended.wait(TIMEOUT)

    def held():
        strings.unlink(missing_ok=True)
        running.signal(signal.SIGUSR1)
        wait_until(strings.exists)
        return json.loads(strings.read_text())

    def forgotten():
        # The URL libraries have small caches of their own.
        kept = [text for text in held() if text in uids or ("bygone" in text and "/namespaces/" not in text)]
        assert not kept, f"still held: {kept}"
        return True

    strings, mended = tmp_path / "strings.json", threading.Event()
    urgent = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 9}
    cluster.create(urgent | {"metadata": {"name": "turnover"}})
    cluster.add_node("only", gpus=8)
    scores = configuration(tmp_path / "config.yaml", scale_in={"enable_scale_in_score": True})
    command = (sys.executable, "-P", inspected.__file__)  # -P, or our operator.py would hide Python's
    env = {"STRINGS": str(strings), "PYTHONPATH": str(Path(__file__).parents[2])}
    running = operator(scores, through=proxy, command=command, env=env)
    # kopf starts last, and keeps what it has listed for as long as its watch lasts.
    wait_until(lambda: sum(map(watched_by_kopf_too, proxy.watches)) == 4, "our watches and kopf's")
    uids = arrive(cluster, "bygone")
    assert len(uids.intersection(held())) >= len(uids) - 1  # the victim has gone already

    proxy.hook = hold_back
    proxy.break_watches(Fault.EXPIRED, of_groups)
    leave(cluster)
    mended.set()

    # Each loop still has its latest object at hand, and a cache keeps an entry for two sweeps.
    for tag in ("second", "third"):
        arrive(cluster, tag)
        leave(cluster)
    wait_until(forgotten)
    assert not running.logged("restarting kopf")
