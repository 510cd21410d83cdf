"""The operator's memory while 100,000 pods are created, bound or refused, and deleted, on a real control plane.

Each wave has lone pods, gangs, groups derived from Workloads, hopeless pods, anti-affinity, spread and node affinity,
all under names and labels that never come again.
"""

import argparse
import sys
from statistics import median

from benchmarks.live import contest, workloads
from py_scheduler.kube.resources import POD_GROUPS, PODS, WORKLOADS
from py_scheduler.model.keys import HOSTNAME, POD_GROUP, ZONE
from tests.support.cluster import group
from tests.support.operator import Operator
from tests.support.owners import part, workload, workload_pods
from tests.support.scenario import affinity
from tests.support.waiting import wait_until

WAVE = 1000
HOPELESS = 20
# Growth beyond this share, from the second quarter of the run to the last, counts as a leak. Medians are compared,
# because single readings swing with the open connections and the garbage collector.
TOLERANCE = 0.03


def wave(number):
    gangs = [f"gang-{number}-{index}" for index in range(25)]
    sources = [f"source-{number}-{index}" for index in range(10)]
    pods = workloads.plain(HOPELESS, f"huge-{number}", cpu=64_000 + number)
    for name in gangs:
        pods += workloads.plain(4, name, labels={POD_GROUP: name})
    for app in (f"apart-{number}-{index}" for index in range(50)):
        pods += workloads.plain(2, app, labels={"app": app}, affinity=affinity("podAntiAffinity", HOSTNAME, app=app))
    for name in sources:
        pods += workload_pods(name, "workers", 4, key=name)
    for app in (f"spread-{number}-{index}" for index in range(10)):
        spread = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
        spread["labelSelector"] = {"matchLabels": {"app": app}}
        term = {"matchExpressions": [{"key": "pool", "operator": "NotIn", "values": [app]}]}
        elsewhere = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
        pods += workloads.plain(4, app, labels={"app": app}, topologySpreadConstraints=[spread], affinity=elsewhere)
    pods += workloads.plain(WAVE - len(pods), f"plain-{number}", labels={"app": f"plain-{number}"}, cpu=100 + number)
    groups = [group(name, 4) for name in gangs] + [workload(name, part("workers", 4)) for name in sources]
    return groups + contest.addressed(pods, contest.OURS)


def own_megabytes(process):
    """Without the pages of mapped files: the kernel drops those when it likes, which could hide a leak."""
    return contest.megabytes(process, "RssAnon", "VmSwap")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--waves", type=int, default=100, help=f"of {WAVE} pods each")
    waves = parser.parse_args().waves
    if waves < 4:
        parser.error("--waves must be at least 4")
    readings = []
    with contest.control_plane(100) as (sandbox, _):
        client, operator = sandbox.client, Operator(sandbox, sandbox.kubeconfig)
        operator.wait_for("ready")
        for number in range(1, waves + 1):
            client.create_all(wave(number))
            bound = number * (WAVE - HOPELESS)
            wait_until(lambda n=bound: operator.metric("py_scheduler_binds_total", outcome="done") == n, timeout=120)
            for resource in (PODS, WORKLOADS, POD_GROUPS):
                client.run(client.api.delete(resource.path(client.namespace), options={"gracePeriodSeconds": 0}))
            wait_until(lambda: operator.metric("py_scheduler_queued_writes") == 0, timeout=120)
            readings.append(own_megabytes(operator.process))
            if number % 10 == 0:
                print(f"{number * WAVE:7} pods: {readings[-1]:6.1f} MB", flush=True)
    quarters = [median(readings[waves * part // 4 : waves * (part + 1) // 4]) for part in range(4)]
    growth = quarters[3] / quarters[1] - 1
    print(f"median of each quarter: {', '.join(f'{each:.1f}' for each in quarters)} MB")
    print(f"growth from the second quarter to the last: {growth:.1%}")
    sys.exit(growth > TOLERANCE)


if __name__ == "__main__":
    main()
