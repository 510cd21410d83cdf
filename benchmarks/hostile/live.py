"""The operator on a real API server, with twenty stuck pods, while a pod ends every second."""

import argparse
import sys
import time

from benchmarks.hostile.cases import absent_partner, sixth_replica
from benchmarks.live.contest import cpu_seconds
from benchmarks.live.watcher import Watcher
from py_scheduler.kube.resources import PODS
from py_scheduler.sandbox.control_plane import Sandbox
from tests.support.crowded import PODS_EACH, ZONES, machine
from tests.support.operator import Operator
from tests.support.scenario import NAMESPACE, pod

STUCK = 20
SECONDS = 90  # long enough for the stuck pods to begin reserving room
LONGEST_WAIT, MOST_CPU = 1.0, 0.2
URGENT = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "urgent"}, "value": 10}


def stuck_pods():
    for number in range(STUCK):
        name, rule = f"stuck-{number}", sixth_replica if number % 2 else absent_partner
        fields = {"priorityClassName": "urgent", "labels": {"app": name}, "affinity": rule(name)}
        if rule is sixth_replica:
            yield from (pod(f"{name}-{z}", cpu="1m", on=f"n{ZONES * number + z}", **fields) for z in range(ZONES))
        yield pod(name, **fields)


def measure(node_count):
    """How long each plain pod waited, shortest first, and the share of a core."""
    with Sandbox(controller_manager=False, kubelet=False, crds=True) as sandbox:
        client = sandbox.client
        client.create_all([URGENT, *map(machine, range(node_count))])
        for turn in range(PODS_EACH):
            labels = {"app": f"service-{turn}"}
            client.create_all(pod(f"running-{turn}-{at}", on=f"n{at}", labels=labels) for at in range(node_count))
        with Watcher(client, "probe=yes") as watcher:
            process = Operator(sandbox, sandbox.kubeconfig).process
            waits = []

            def probe():
                name, created = f"plain-{len(waits)}", time.time()
                client.create(pod(name, cpu=0, memory="1Mi", labels={"probe": "yes"}))
                watcher.wait_for(len(waits) + 1, process)
                waits.append(watcher.times[name] - created)

            probe()  # waits for the operator to start
            manifests = list(stuck_pods())
            client.create_all(each for each in manifests if each["spec"]["nodeName"])
            began, cpu_before = time.monotonic(), cpu_seconds(process)
            client.create_all(each for each in manifests if not each["spec"]["nodeName"])
            for second in range(SECONDS):
                path = PODS.path(NAMESPACE, f"running-{second % PODS_EACH}-{second}")
                client.run(client.api.send("DELETE", path, params={"gracePeriodSeconds": 0}))
                probe()
                time.sleep(max(0, began + second + 1 - time.monotonic()))
            return sorted(waits[1:]), (cpu_seconds(process) - cpu_before) / (time.monotonic() - began)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000, help=f"each with {PODS_EACH} pods; at least 100")
    waits, cpu = measure(parser.parse_args().nodes)
    print(f"a plain pod waits {waits[len(waits) // 2]:.3f} s, and at most {waits[-1]:.3f} s; {cpu:.1%} of a core")
    return waits[-1] > LONGEST_WAIT or cpu > MOST_CPU


if __name__ == "__main__":
    sys.exit(main())
