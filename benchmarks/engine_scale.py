"""The engine alone: how its time for a pod, and its memory, grow with the nodes and with the pods."""

import gc
import time
import tracemalloc
from statistics import median

from benchmarks.live import workloads
from tests.support.scenario import Scenario, record

RUNS = 3
# Nodes, pods already on each, and pods pending. Each is compared with the first.
SIZES = [
    (5000, 1, 1000),
    (5000, 10, 1000),
    (5000, 1, 10_000),
    (500, 1, 1000),
    (500, 10, 1000),
    (50_000, 1, 1000),
    (50_000, 10, 1000),
]


def ours(manifest):
    manifest["metadata"]["namespace"] = "default"
    manifest["spec"]["schedulerName"] = "py-scheduler"
    return manifest


def cluster(nodes, pods_each):
    scenario = Scenario().put(nodes)
    for turn in range(pods_each):
        for index, node in enumerate(nodes):
            labels = {"app": f"old-{turn}-{index // 100}"}
            running = workloads.pod(f"old-{turn}-{index}", labels=labels, nodeName=node["metadata"]["name"])
            scenario.world.put(record(ours(running)))
    return scenario


def place(scenario, nodes, pods):
    """The seconds that it takes. The pods are then deleted."""
    scenario.put(pods)
    began = time.process_time()
    scenario.run()
    seconds = time.process_time() - began
    placed = {name: node for name, node in scenario.placed.items() if not name.startswith("old-")}
    workloads.check(nodes, pods, [], placed)
    scenario.delete("Pod", *placed).run().decisions.clear()
    return seconds


def measure(node_count, pods_each, pending):
    """The ms for a pod, and the bytes held."""
    nodes, pods = workloads.nodes(node_count), [ours(manifest) for manifest in workloads.mixed(pending // 500)]
    gc.collect()
    tracemalloc.start()
    scenario = cluster(nodes, pods_each)
    place(scenario, nodes, pods[:100])
    gc.collect()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    gc.freeze()
    seconds = median(place(scenario, nodes, pods) for _ in range(RUNS))
    gc.unfreeze()
    return 1000 * seconds / pending, held


def main():
    print(f"{'nodes':>7}{'placed':>9}{'pending':>9}{'ms a pod':>10}{'ratio':>7}{'MB':>7}{'kB an object':>14}")
    first = None
    for node_count, pods_each, pending in SIZES:
        ms, held = measure(node_count, pods_each, pending)
        first = first or ms
        size = f"{node_count:7}{node_count * pods_each:9}{pending:9}"
        each = held / 1e3 / (node_count * (1 + pods_each))
        print(f"{size}{ms:10.2f}{ms / first:7.2f}{held / 1e6:7.0f}{each:14.2f}", flush=True)


if __name__ == "__main__":
    main()
