"""CPU time to plan for claims on 2,000 nodes of 8 GPUs and 4 NICs, a third of them partly in use.

Each case is timed on a new scheduler that has already placed one pod with a claim, as a running one has.
"""

import gc
import random
import sys
import time

from py_scheduler.engine.decisions import Bind, Evict
from py_scheduler.model.keys import RACK
from py_scheduler.sandbox.devices import GPU_DRIVER
from tests.support.devices import ALIGNED, WithDevices, ask, like, machine, template
from tests.support.scenario import Scenario, leaf, node, pod

NODES = 2000
H100 = f"device.attributes['{GPU_DRIVER}'].productName.contains('H100')"
SIZES = [template(f"gpus-{count}", gpu=count) for count in range(1, 9)]
OTHERS = [template("aligned", ALIGNED), template("many", gpu=32), template("many-h100", gpu=ask(32, H100))]


def cluster(gpus=8, full=False):
    rng = random.Random(0)
    for index in range(NODES):
        yield machine(f"n{index}", gpus, 4, rack=f"r{index // 100}")
        if full or rng.random() < 1 / 3:
            yield pod(f"busy{index}", **like(f"gpus-{8 if full else rng.randint(1, 8)}"))


def cases():
    """A name, the cluster, the work, the decision that is right, and the most seconds that it may take."""
    yield "512 pods of 8 GPUs, no claims", None, leaf(512, gpu=8), Bind, None
    yield "512 claims of 8 GPUs", {}, leaf(512, **like("gpus-8")), Bind, 0.5
    yield "512 claims of 1 GPU", {}, leaf(512, **like("gpus-1")), Bind, 0.5
    yield "512 as an extended resource", {}, leaf(512, gpu=8), Bind, 0.5
    yield "256 aligned pairs in a rack", {}, leaf(256, topology=RACK, **like("aligned")), Bind, None
    yield "32 of 31", {"gpus": 31}, pod("p", **like("many")), None, None
    yield "32 of 31, with a new selector", {"gpus": 31}, pod("p", **like("many-h100")), None, None
    yield "a claim after a node joins", {}, [machine("joined", 8, 4), pod("p", **like("gpus-1"))], Bind, None
    yield "a preemptor", {"full": True}, pod("p", priority=9, **like("gpus-1")), Evict, None


def main():
    missed = False
    for name, shape, work, right, limit in cases():
        if shape is None:
            scenario = Scenario().put([node(f"n{at}", cpu=64, gpu=8) for at in range(NODES)], pod("first", gpu=1))
        else:
            scenario = WithDevices(SIZES, OTHERS, list(cluster(**shape)), pod("first", **like("gpus-1")))
        scenario.run().put(work)
        gc.collect()
        start = time.process_time()
        decision = scenario.next()
        seconds = time.process_time() - start
        wrong = not isinstance(decision, right) if right else isinstance(decision, Bind | Evict)
        missed |= wrong or (limit is not None and seconds > limit)
        print(f"{name:32} {type(decision).__name__:6} {1000 * seconds:7.1f} ms", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
