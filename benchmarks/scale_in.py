"""Whole nodes freed by a scale-in: our order, plain occupancy, the ReplicaSet's default, and the proven best choice.

Each seeded cluster has eight-accelerator nodes and workloads whose pods take 1, 2 or 4. Pods arrive interleaved, packed
or at random by turns of seed, and a fifth leave again, which leaves the holes that a cluster in use has.

With one workload scaling in, the best choice is among that workload's pods: this is the figure with a target. With
all of them scaling in, one after another, the best choice is made jointly and with knowledge of every later scale-in,
which no order written ahead of time has.
"""

import argparse
import random
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from ortools.sat.python import cp_model

from py_scheduler import scalein
from py_scheduler.model import keys
from py_scheduler.model.settings import ScaleInSettings

CAPACITY = 8
TARGET = 0.95


@dataclass(frozen=True)
class Pod:
    arrival: int
    workload: int
    node: str
    size: int


Order = Callable[[list[Pod], Counter[str]], list[Pod]]


def usage(pods: list[Pod]) -> Counter[str]:
    used: Counter[str] = Counter()
    for pod in pods:
        used[pod.node] += pod.size
    return used


def cluster(rng: random.Random, *, packed: bool) -> list[Pod]:
    free = {f"node-{index}": CAPACITY for index in range(rng.randint(16, 64))}
    sizes = rng.choices([1, 2, 4], weights=[3, 2, 1], k=rng.randint(2, 6))
    pods: list[Pod] = []
    while sum(free.values()) > 0.1 * CAPACITY * len(free):
        workload = rng.randrange(len(sizes))
        for _ in range(rng.randint(1, 12)):
            fitting = [node for node, room in free.items() if room >= sizes[workload]]
            if not fitting and sizes[workload] == min(sizes):
                return rng.sample(pods, len(pods) * 4 // 5)
            if fitting:
                node = min(fitting, key=free.__getitem__) if packed else rng.choice(fitting)
                free[node] -= sizes[workload]
                pods.append(Pod(len(pods), workload, node, sizes[workload]))
    return rng.sample(pods, len(pods) * 4 // 5)


def ours(pods: list[Pod], used: Counter[str]) -> list[Pod]:
    """By the costs that the operator would write."""
    records = [scalein.Pod(str(pod.arrival), pod.node, pod.size) for pod in pods]
    nodes = {name: scalein.Node(amount, CAPACITY) for name, amount in used.items()}
    written = scalein.patches(records, nodes, ScaleInSettings(enabled=True))
    return sorted(pods, key=lambda pod: int(written[str(pod.arrival)][keys.DELETION_COST] or 0))


def occupancy(pods: list[Pod], used: Counter[str]) -> list[Pod]:
    return sorted(pods, key=lambda pod: (used[pod.node], pod.node))


def replica_set(pods: list[Pod], used: Counter[str]) -> list[Pod]:
    """Pods with the most siblings on their node first, then the newest."""
    siblings = Counter(pod.node for pod in pods)
    return sorted(pods, key=lambda pod: (-siblings[pod.node], -pod.arrival))


ORDERS: dict[str, Order] = {"py-scheduler": ours, "occupancy": occupancy, "ReplicaSet default": replica_set}


def freed(pods: list[Pod], removals: dict[int, int], order: Order) -> int:
    left = pods
    for workload, count in removals.items():
        gone = set(order([pod for pod in left if pod.workload == workload], usage(left))[:count])
        left = [pod for pod in left if pod not in gone]
    return len(usage(pods)) - len(usage(left))


def best(pods: list[Pod], removals: dict[int, int]) -> int:
    """The most nodes that can be emptied with each workload giving up no more than its number of pods."""
    model = cp_model.CpModel()
    emptied = {node: model.new_bool_var(node) for node in usage(pods)}
    for workload in {pod.workload for pod in pods}:
        model.add(sum(emptied[pod.node] for pod in pods if pod.workload == workload) <= removals.get(workload, 0))
    model.maximize(sum(emptied.values()))
    solver = cp_model.CpSolver()
    solver.parameters.num_workers = 1
    if solver.solve(model) != cp_model.OPTIMAL:
        raise RuntimeError("the solver did not prove its answer optimal")
    return round(solver.objective_value)


def measure(clusters: int) -> tuple[Counter[str], Counter[str]]:
    """Nodes freed in all, when one workload scales in and when all do."""
    alone: Counter[str] = Counter()
    together: Counter[str] = Counter()
    for seed in range(clusters):
        rng = random.Random(seed)
        pods = cluster(rng, packed=seed % 2 == 0)
        replicas = Counter(pod.workload for pod in pods)
        removals = {workload: max(1, round(count * rng.uniform(0.1, 0.7))) for workload, count in replicas.items()}
        for totals, case in [*((alone, dict([removal])) for removal in removals.items()), (together, removals)]:
            totals.update({name: freed(pods, case, order) for name, order in ORDERS.items()})
            totals["best possible"] += best(pods, case)
    return alone, together


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--clusters", type=int, default=200)
    clusters = parser.parse_args().clusters
    alone, together = measure(clusters)
    print(f"Whole nodes freed over {clusters} seeded clusters, and the share of the best\n")
    print(f"{'':20}{'one workload':>16}{'all in turn':>16}")
    for name in alone:
        cells = (f"{each[name]:>8}{each[name] / max(1, each['best possible']):>8.1%}" for each in (alone, together))
        print(f"{name:20}{''.join(cells)}")
    met = alone["py-scheduler"] >= TARGET * alone["best possible"] and all(
        totals["py-scheduler"] >= totals["occupancy"] for totals in (alone, together)
    )
    print(f"\nTarget ({TARGET:.0%} of the best for one workload, never behind occupancy): {'met' if met else 'MISSED'}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
