"""The engine alone: how its time for a pod, and its memory, grow with the nodes and with the pods already placed."""

import gc
import time
import tracemalloc

from benchmarks.live import workloads
from tests.support.scenario import Scenario, record

TIMED = 1000
SIZES = [(500, 1), (500, 10), (5000, 1), (5000, 10), (50_000, 1), (50_000, 10)]  # nodes, and pods on each


def ours(manifest):
    manifest["metadata"]["namespace"] = "default"
    manifest["spec"]["schedulerName"] = "py-scheduler"
    return manifest


def cluster(node_count, pods_each):
    scenario, nodes = Scenario(), workloads.nodes(node_count)
    scenario.put(nodes)
    for turn in range(pods_each):
        for index, node in enumerate(nodes):
            labels = {"app": f"old-{turn}-{index // 100}"}
            running = workloads.pod(f"old-{turn}-{index}", labels=labels, nodeName=node["metadata"]["name"])
            scenario.world.put(record(ours(running)))
    return scenario


def main():
    pods = [ours(manifest) for manifest in workloads.mixed()]
    print(f"{'nodes':>7}{'placed':>9}{'ms a pod':>10}{'MB':>7}{'kB an object':>14}")
    for node_count, pods_each in SIZES:
        gc.collect()
        tracemalloc.start()
        scenario = cluster(node_count, pods_each).put(pods[:100]).run()
        gc.collect()
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        gc.freeze()
        scenario.put(pods[100 : 100 + TIMED])
        began = time.process_time()
        scenario.run()
        seconds = time.process_time() - began
        assert len(scenario.placed) == node_count * pods_each + 100 + TIMED
        gc.unfreeze()
        each = held / 1e3 / (node_count * (1 + pods_each))
        print(f"{node_count:7}{node_count * pods_each:9}{1000 * seconds / TIMED:10.2f}{held / 1e6:7.0f}{each:14.2f}")


if __name__ == "__main__":
    main()
