"""CPU time of single steps of the scheduler on 5,000 nodes, beside that of planning as many pods with no constraints.

The cluster has 5 zones of 50 racks of 20 eight-GPU nodes, a third of them partly in use. Each case is timed on a new
scheduler that has already placed one pod, as a running one has.
"""

import gc
import random
import sys
import time

from py_scheduler.engine.decisions import Bind
from py_scheduler.engine.offline import next_decision
from py_scheduler.model.keys import HOSTNAME, RACK, ZONE
from tests.support.scenario import Scenario, affinity, composite, leaf, node, pod

NODES = 5000
WORKER = {"cpu": 8, "memory": "64Gi", "gpu": 4}


def cluster():
    rng = random.Random(0)
    for index in range(NODES):
        yield node(f"n{index}", cpu=96, memory="1024Gi", gpu=8, zone=f"z{index // 1000}", rack=f"r{index // 20}")
        if rng.random() < 1 / 3:
            yield pod(f"busy{index}", cpu=8, gpu=rng.randint(1, 8), on=f"n{index}")


def tree(leaves, topology=ZONE):
    """Three levels: a root, composites of eight, and leaves."""
    parts = {}
    for start in range(0, len(leaves), 8):
        own = {f"l{start + at}": part for at, part in enumerate(leaves[start : start + 8])}
        parts[f"c{start}"] = composite(len(own), **own)
    return composite(len(parts), topology=topology, **parts)


def awkward(rng):
    """Any two of these pods overfill a node's CPUs or its memory, and no sum shows that."""
    big, small = rng.randint(55, 60), rng.randint(43, 48)
    return rng.choice([{"cpu": big, "memory": "100Gi"}, {"cpu": small, "memory": "600Gi"}])


def cases():
    """Each with whether it can be placed, and its limit in seconds."""
    rng = random.Random(0)
    apart = {"labels": {"app": "x"}, "affinity": affinity("podAntiAffinity", HOSTNAME, app="x")}
    yield "1,024 pods, no constraints", leaf(1024, **WORKER), True, None
    yield "1,024 pods, zone and racks", tree([leaf(16, topology=RACK, **WORKER)] * 64), True, 0.5
    yield "the same, ranked", tree([leaf(16, topology=RACK, ranked=True, **WORKER)] * 64), True, 0.5
    yield "hopeless: too few racks", tree([leaf(16, topology=RACK, gpu=8)] * 64), False, 0.5
    last = [leaf(16, topology=RACK, **WORKER)] * 61 + [leaf(48, topology=RACK, **WORKER)]
    yield "hopeless: one leaf too large", tree(last), False, 0.5
    yield "hopeless: one pod a node", tree([leaf(16, topology=RACK, **apart)] * 64), False, 0.5
    hard = [leaf(n, [awkward(rng) for _ in range(n)], topology=RACK) for n in [8] * 128]
    yield "hard: 1,024 awkward pods", tree(hard), False, 1.0
    hard = [leaf(n, [awkward(rng) for _ in range(n)], topology=RACK) for n in [22] + [4] * 7]
    yield "hard: 50 awkward pods", tree(hard), False, 1.0


def steps(manifests, job):
    """The seconds and the decision of each attempt, through all timed retries."""
    scheduler = Scenario().put(manifests, pod("first")).run().put(job).scheduler
    gc.collect()
    now = 2.0
    while now < 60:
        start = time.process_time()
        decision = next_decision(scheduler, now)
        if decision is None:
            now = max(now, scheduler.alarm)
        else:
            yield time.process_time() - start, decision


def main():
    manifests, base, missed = list(cluster()), None, False
    for name, job, fits, limit in cases():
        seconds, decisions = zip(*steps(manifests, job), strict=True)
        placed = isinstance(decisions[-1], Bind)
        base = base or seconds[0]
        missed |= placed != fits or (limit is not None and max(seconds) > limit)
        outcome = "placed" if placed else decisions[-1].verdict.reason
        times = f"first {seconds[0]:.2f} s, longest of {len(seconds)} {max(seconds):.2f} s ({max(seconds) / base:.1f}x)"
        print(f"{name:30} {outcome:14} {times}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
