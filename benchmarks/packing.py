"""Fills a GPU cluster with pods in random order, and compares how much of it each score manages to use.

A trace is two CSV files: nodes with the columns cpu_milli, memory_mib and gpu, and pods with cpu_milli, memory_mib and
num_gpu. Without one, a seeded cluster and workload of the same kind are made up. No pod ever leaves.
"""

import argparse
import csv
import random
from dataclasses import replace
from statistics import mean

from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model.settings import DEFAULT_SCORES, FitArgs, Profile, Settings
from tests.support.scenario import GPU, Scenario, node, pod, record

WITHOUT = Profile(scores=tuple(score for score in DEFAULT_SCORES if score[0] != "AcceleratorPacking"))
PROFILES = {
    "LeastAllocated": WITHOUT,
    "MostAllocated": replace(
        WITHOUT, fit=FitArgs(strategy="MostAllocated", resources=(("cpu", 1), ("memory", 1), (GPU, 1)))
    ),
    "AcceleratorPacking": Profile(),
}


def read(path, gpus):
    with open(path, newline="", encoding="utf-8-sig") as file:
        return [(int(row["cpu_milli"]), int(row["memory_mib"]), int(row[gpus])) for row in csv.DictReader(file)]


def synthetic(rng):
    machines = rng.choices([(32, 128, 2), (64, 256, 4), (96, 512, 8), (64, 256, 0)], [3, 2, 4, 1], k=600)
    sizes = rng.choices([0, 1, 2, 4, 8], [15, 72, 8, 3, 2], k=3200)
    pods = [
        (max(size, 1) * rng.choice([2, 4, 8, 10, 12]), max(size, 1) * rng.choice([16, 32, 64]), size) for size in sizes
    ]
    return ([(cpu * 1000, gib * 1024, gpus) for cpu, gib, gpus in rows] for rows in (machines, pods))


def fill(machines, pods, profile):
    """The share of GPUs allocated when the first pod was refused, and at the end."""
    scenario = Scenario(Settings(profiles=(profile,)))
    scenario.put(
        [node(f"n{i:05}", cpu=f"{cpu}m", memory=f"{mib}Mi", gpu=n) for i, (cpu, mib, n) in enumerate(machines)]
    )
    cluster, rules = scenario.world.cluster, scenario.scheduler.rules[profile.names[0]]
    capacity, used, first = sum(gpus for _, _, gpus in machines), 0, None
    for index, (cpu, mib, gpus) in enumerate(pods):
        arriving = record(pod(f"p{index}", cpu=f"{cpu}m", memory=f"{mib}Mi", gpu=gpus))
        if chosen := rules.best(arriving, Nodes(cluster)):
            cluster.add(Placement(arriving, chosen))
            used += gpus
        elif first is None:
            first = used
    return (used if first is None else first) / capacity, used / capacity


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", nargs="*", metavar="NODES.csv PODS.csv")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    if len(arguments.trace) not in (0, 2):
        parser.error("a trace is two files: the nodes and the pods")
    cases = []
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
        rng = random.Random(seed)
        machines, pods = map(read, arguments.trace, ("gpu", "num_gpu")) if arguments.trace else synthetic(rng)
        rng.shuffle(pods)
        cases.append((machines, pods))
    print(f"{'GPUs allocated':20}{'at the first refusal':>26}{'at the end':>26}")
    for name, profile in PROFILES.items():
        columns = zip(*(fill(*case, profile) for case in cases), strict=True)
        print(f"{name:20}" + "".join(f"{mean(shares):11.2%} (worst {min(shares):6.2%})" for shares in columns))


if __name__ == "__main__":
    main()
