"""CPU time to plan a preemption for a 256-pod gang on 5,000 full nodes, beside that of placing it on empty ones."""

import gc
import random
import time

from py_scheduler.engine.decisions import Bind, Evict
from py_scheduler.model.keys import RACK, ZONE
from tests.support.scenario import Scenario, composite, leaf, node, pod

NODES = 5000
WORKER = {"cpu": 32, "gpu": 8, "priority": 100}


def nodes():
    return [node(f"n{i}", cpu=64, gpu=8, zone=f"z{i // 1000}", rack=f"r{i // 20}") for i in range(NODES)]


def small_pods():
    return [
        pod(f"p{i}-{slot}", gpu=1, on=f"n{i}", labels={"app": f"a{slot}"}) for i in range(NODES) for slot in range(8)
    ]


def mixed():
    """Lone pods and gangs of five priorities, some of them under a budget and some evicted only whole."""
    rng = random.Random(0)
    slots = [(f"n{i}", size) for i in range(NODES) for size in rng.choice([[8], [4, 4], [4, 2, 1, 1], [1] * 8])]
    budget = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "status": {"disruptionsAllowed": 3}}
    manifests = [
        budget
        | {"metadata": {"name": app, "namespace": "default"}, "spec": {"selector": {"matchLabels": {"app": app}}}}
        for app in ("a0", "a1", "a2")
    ]
    while slots:
        size, name = rng.choice([1, 1, 4, 16]), f"w{len(slots)}"
        each = {"priority": rng.randrange(5), "labels": {"app": f"a{rng.randrange(10)}"}}
        members = [{"on": on, "gpu": gpus, **each} for on, gpus in slots[-size:]]
        del slots[-size:]
        manifests += (
            leaf(len(members), members, whole=rng.random() < 0.5).named(name) if size > 1 else [pod(name, **members[0])]
        )
    return manifests


def timed(running, gang, expected):
    scenario = Scenario().put(nodes(), running, pod("first", cpu=0)).run().put(gang)
    gc.collect()
    gc.freeze()
    began = time.process_time()
    decision = scenario.next()
    seconds = time.process_time() - began
    gc.unfreeze()
    assert isinstance(decision, expected), decision
    return seconds, decision


def main():
    gangs = {
        "flat": leaf(256, **WORKER),
        "zone and racks": composite(
            16, topology=ZONE, **{f"l{i}": leaf(16, topology=RACK, **WORKER) for i in range(16)}
        ),
    }
    print(f"{'gang':16}{'cluster':22}{'victims':>8}{'CPU':>9}{'on empty nodes':>16}")
    for gang_name, gang in gangs.items():
        empty, _ = timed([], gang, Bind)
        for cluster_name, running in {"40,000 one-GPU pods": small_pods, "mixed, with gangs": mixed}.items():
            seconds, eviction = timed(running(), gang, Evict)
            print(f"{gang_name:16}{cluster_name:22}{len(eviction.victims):8}{seconds:7.2f} s{empty:14.2f} s")


if __name__ == "__main__":
    main()
