"""The engine alone, on the workloads of the live benchmark: its time for a pod, status included."""

import argparse
import gc
import time
from statistics import median

from benchmarks.engine_scale import ours
from benchmarks.live import workloads
from py_scheduler.engine.offline import run_to_rest
from tests.support.scenario import NAMESPACE, Scenario, record
from tests.support.teams import fair_queue

RUNS = 3
NODES = 5000
NAMES = ("plain", "spread", "apart", "mixed", "gangs", "trees")


def place(workload, nodes, queues):
    """The ms for a pod."""
    pods, groups = list(map(ours, workload.pods())), workload.groups()
    for each in groups:
        each["metadata"]["namespace"] = NAMESPACE
    scenario, records = Scenario().put(nodes, queues).run(), list(map(record, groups + pods))
    scheduler = scenario.scheduler
    gc.collect()
    began = time.process_time()
    for each in records:
        scenario.world.put(each)
    for _ in run_to_rest(scheduler, scenario.now):
        scheduler.view(scheduler.take_changed())
    seconds = time.process_time() - began
    workloads.check(nodes, pods, groups, scenario.placed)
    return 1000 * seconds / len(pods)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES, metavar="WORKLOAD", help=f"any of {', '.join(NAMES)}")
    parser.add_argument("--runs", type=int, default=RUNS)
    options = parser.parse_args()
    nodes, queues = workloads.nodes(NODES), [fair_queue(name, NODES) for name in (NAMESPACE, "other")]
    gc.disable()  # the operator collects rarely
    print(f"{'ms a pod':24}{'alone':>7}{'FairQueues':>12}{'ratio':>7}")
    for workload in map(workloads.WORKLOADS.get, options.names):
        runs = [[place(workload, nodes, some) for some in ([], queues)] for _ in range(options.runs)]
        alone, queued = map(median, zip(*runs, strict=True))
        print(f"{workload.title:24}{alone:7.3f}{queued:12.3f}{queued / alone:7.2f}", flush=True)


if __name__ == "__main__":
    main()
