"""What planning a pod costs with 1,000 FairQueues, as a multiple of what it costs with none.

The same 10,000 pods of one GPU, in 990 namespaces, arrive 100 at a time on 2,000 nodes, and are bound at 500 a second.
The queues are ten parents with 99 leaves each, all with a guarantee and a limit. The CPU time covers taking in the
pods, planning, and hearing of the binds. The figure is the median of five alternating pairs.
"""

import statistics
import sys
import time

from py_scheduler.engine.offline import run_to_rest
from tests.support.scenario import Scenario, nodes, record
from tests.support.teams import fair_queue, lone

PARENTS, LEAVES, NODES, PODS, AT_ONCE, PER_SECOND = 10, 990, 2000, 10_000, 100, 500
PAIRS, TARGET = 5, 1.3


def seconds_per_pod(with_queues):
    run = Scenario().put(nodes(NODES, gpu=8))
    if with_queues:
        run.put([fair_queue(f"p{number}", "10%", "50%") for number in range(PARENTS)])
        run.put([fair_queue(f"t{number}", 8, 64, parent=f"p{number % PARENTS}") for number in range(LEAVES)])
    run.put(lone("t0", 1, "first")).run()
    pods = [record(lone(f"t{number % LEAVES}", 1, f"w{number}", created=number)[0]) for number in range(PODS)]
    began = time.process_time()
    for start in range(0, PODS, AT_ONCE):
        for pod in pods[start : start + AT_ONCE]:
            run.world.put(pod)
        run.now += AT_ONCE / PER_SECOND
        for _ in run_to_rest(run.scheduler, run.now, 0):
            pass
    spent = time.process_time() - began
    assert not run.world.pending
    return spent / PODS


def main():
    ratios = []
    for _ in range(PAIRS):
        without, shared = seconds_per_pod(False), seconds_per_pod(True)
        ratios.append(shared / without)
        print(f"{without * 1e6:.0f} µs a pod without queues, {shared * 1e6:.0f} with: {ratios[-1]:.2f}", flush=True)
    print(f"median {statistics.median(ratios):.2f}; the target is {TARGET}")
    return int(statistics.median(ratios) > TARGET)


if __name__ == "__main__":
    sys.exit(main())
