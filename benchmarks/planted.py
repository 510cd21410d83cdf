"""How often a tight placement that is known to exist is found, beside a greedy pass in creation order.

Each instance is made by filling 20 to 200 nodes with at most 500 pods, and then shuffling the pods and groups. Every
pod is needed. The pods ask for at least 90% of the cluster's CPUs or GPUs. The greedy pass takes the first node that
fits, and tries each domain in turn for a group. The first search alone must reach the target.

An instance that is placed must also be placed, by preemption, on nodes that are full of pods of lower priority.
"""

import argparse
import random
import sys
from collections import Counter, defaultdict
from itertools import pairwise

from py_scheduler.engine.decisions import Reason
from tests.support import scenario
from tests.support.instances import BLOCK, HOST, RACK, ZONE, Instance, Machine, Member, Team, amounts, answer, clash

TARGET = 0.95
LEAST_FULL = 0.9
MOST_PODS = 500
GENERAL = [(32, 128, 0), (48, 128, 0), (64, 256, 0)]


def _machines(rng, sizes):
    count, per_rack = rng.randint(20, 200), rng.randint(4, 10)
    machines = []
    for index, number in enumerate(rng.sample(range(count), count)):
        rack = index // per_rack
        labels = {ZONE: f"z{rack // 8}", BLOCK: f"b{rack // 4}", RACK: f"r{rack}", "pool": rng.choice("pq")}
        machines.append(Machine(f"n{number}", rng.choice(sizes), labels | {HOST: f"n{number}"}))
    return machines


def _filled(rng, machine, shapes, tries=12):
    """The fullest of a few random fillings."""

    def filling():
        pods, left = [], machine.size
        while fitting := [shape for shape in shapes if all(a <= b for a, b in zip(shape, left, strict=True))]:
            pods.append(rng.choice(fitting))
            left = tuple(b - a for a, b in zip(pods[-1], left, strict=True))
        return left[::-1] if machine.size[2] else left, pods

    return [Member(size) for size in min(filling() for _ in range(tries))[1]]


def _catalogue(rng):
    return [(cpu, cpu * rng.choice([2, 3, 4, 5]), 0) for cpu in rng.sample(range(7, 31), rng.randint(5, 12))]


def _by(key, planted):
    found = defaultdict(dict)
    for machine, members in planted.items():
        found[machine.labels[key]][machine] = members
    return found.values()


def _leaf(members, topology=None):
    return Team(len(members), topology, members=members)


def _parent(children, topology=None):
    return Team(len(children), topology, children=children)


def _leaves(rng, planted, topology):
    """The pods of these nodes, dealt at random into a few leaves."""
    members = [member for some in planted.values() for member in some]
    parts = defaultdict(list)
    weights = [rng.uniform(1, 3) for _ in range(rng.randint(2, 4))]
    for member in members:
        parts[rng.choices(range(len(weights)), weights)[0]].append(member)
    return [_leaf(part, topology) for part in parts.values()]


def shapes(rng):
    """One gang with up to 12 shapes."""
    catalogue, machines = _catalogue(rng), _machines(rng, GENERAL)
    return machines, _leaf([member for machine in machines for member in _filled(rng, machine, catalogue)])


def shards(rng):
    """One gang in which almost every pod has its own shape: each node is cut into two to four."""
    machines, full, members = _machines(rng, GENERAL), rng.uniform(0.92, 0.98), []
    for machine in machines:
        cpu = [rng.uniform(1, 3) for _ in range(rng.randint(2, 4))]
        memory = [part * rng.uniform(0.7, 1.3) for part in cpu]
        cpus, gibs = round(machine.size[0] * full), machine.size[1] * full
        cuts = [round(cpus * sum(cpu[:end]) / sum(cpu)) for end in range(len(cpu) + 1)]
        members += [Member((cuts[i + 1] - cuts[i], int(gibs * m / sum(memory)), 0)) for i, m in enumerate(memory)]
    return machines, _leaf(members)


def racks(rng):
    """Rack-bound leaves of identical GPU pods, which leave few slots free or none."""
    machines, gpus, leaves = _machines(rng, [(64, 512, 8)]), rng.choice([2, 4, 8]), []
    gaps = rng.choice([0, 0.3])
    for rack in _by(RACK, dict.fromkeys(machines)):
        slots = len(rack) * 8 // gpus - (rng.random() < gaps)
        cuts = sorted({0, slots, *(round(slots * rng.uniform(0.2, 0.8)) for _ in range(2))})
        leaves += [_leaf([Member((4, 32, gpus)) for _ in range(b - a)], RACK) for a, b in pairwise(cuts)]
    return machines, _parent(leaves)


def gpus(rng):
    """Block-bound composites of rack-bound leaves, with pods of 1 to 8 GPUs that take every GPU."""
    machines = _machines(rng, [(64, 512, 8), (64, 512, 8), (32, 256, 4)])
    catalogue = [(6 * count, 48 * count, count) for count in (1, 2, 3, 4, 4, 6, 8)]
    planted = {machine: _filled(rng, machine, catalogue, tries=1) for machine in machines}
    return machines, _nested(rng, planted)


def nested(rng):
    """Block-bound composites of rack-bound leaves, each with mixed shapes."""
    catalogue, machines = _catalogue(rng), _machines(rng, GENERAL)
    return machines, _nested(rng, {machine: _filled(rng, machine, catalogue, tries=3) for machine in machines})


def _nested(rng, planted):
    composites = []
    for block in _by(BLOCK, planted):
        leaves = [leaf for rack in _by(RACK, block) for leaf in _leaves(rng, rack, RACK)]
        rng.shuffle(leaves)
        cut = rng.randint(0, len(leaves) // 2)
        composites += [_parent(part, BLOCK) for part in (leaves[:cut], leaves[cut:]) if part]
    return _parent(composites)


def rules(rng):
    """Zone-bound leaves of mixed shapes, with node selectors, and apps that keep to one pod a node."""
    catalogue, machines = _catalogue(rng), _machines(rng, GENERAL)
    planted = {machine: _filled(rng, machine, catalogue, tries=4) for machine in machines}
    for machine, members in planted.items():
        for member, app in zip(members, rng.sample("abc", 3), strict=False):
            if rng.random() < 0.5:
                member.app, member.avoids = app, (HOST, app)
            if rng.random() < 0.3:
                member.selector = {"pool": machine.labels["pool"]}
    return machines, _parent([leaf for zone in _by(ZONE, planted) for leaf in _leaves(rng, zone, ZONE)])


FAMILIES = {family.__name__: family for family in (shapes, shards, racks, gpus, nested, rules)}


def generate(family, seed):
    rng = random.Random(f"{family}/{seed}")
    while True:
        machines, root = FAMILIES[family](rng)
        if len(root.everyone()) <= MOST_PODS and fullness(machines, root) >= LEAST_FULL:
            break
    for team in root.walk():
        rng.shuffle(team.members)
        rng.shuffle(team.children)
    return Instance(sorted(machines, key=lambda machine: machine.name), root)


def fullness(machines, root):
    members = root.everyone()
    return max(sum(m.size[r] for m in members) / max(1, sum(m.size[r] for m in machines)) for r in (0, 2))


def in_creation_order(team, machines, on):
    """`on` holds the pods of each node. Returns it with the team added, or None."""
    for value in dict.fromkeys(machine.labels.get(team.topology) for machine in machines):
        domain = [machine for machine in machines if machine.labels.get(team.topology) == value]
        trial = dict(on)
        for child in team.children:
            trial = trial and in_creation_order(child, domain, trial)
        for member in team.members:
            machine = trial and next((machine for machine in domain if _takes(machine, trial[machine], member)), None)
            trial = machine and trial | {machine: (*trial[machine], member)}
        if trial:
            return trial
    return None


def _takes(machine, present, member):
    return (
        all(member.size[r] + sum(other.size[r] for other in present) <= machine.size[r] for r in range(3))
        and member.selector.items() <= machine.labels.items()
        and not any(clash(member, machine, o, machine) or clash(o, machine, member, machine) for o in present)
    )


def results(instance):
    """Whether the greedy pass, the first search, and the search with its timed retries place the instance."""
    greedy = in_creation_order(instance.root, instance.machines, dict.fromkeys(instance.machines, ())) is not None
    run = instance.loaded().run(60)
    answers = [answer(decision) for decision in run.decisions]
    assert Reason.UNSCHEDULABLE not in answers, "a placement exists"
    assert not run.placed or not instance.faults(run.placed)
    found = {"greedy": greedy, "first search": isinstance(answers[0], dict), "with retries": bool(run.placed)}
    return found | {"on a full cluster": bool(run.placed) and by_preemption(instance)}


def by_preemption(instance):
    run = scenario.Scenario().put(list(instance.manifests(priority=1)))
    for machine in instance.machines:
        quarter = amounts(tuple(amount // 4 for amount in machine.size))
        run.put(scenario.pod(f"low-{machine.name}-{i}", on=machine.name, **quarter) for i in range(4))
    placed = {name: node for name, node in run.run(60).placed.items() if not name.startswith("low-")}
    assert not placed or not instance.faults(placed)
    return bool(placed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--instances", type=int, default=50, help="of each family")
    parser.add_argument("--first-seed", type=int, default=200_000)
    parser.add_argument("--family", choices=FAMILIES, action="append")
    args = parser.parse_args()
    total = Counter()
    for family in args.family or FAMILIES:
        counts, full = Counter(), 0
        for seed in range(args.first_seed, args.first_seed + args.instances):
            instance = generate(family, seed)
            counts.update({"instances": 1, **{name: int(won) for name, won in results(instance).items()}})
            full += fullness(instance.machines, instance.root) / args.instances
        print(f"{family:7} {full:4.0%} full: {dict(counts)}", flush=True)
        total.update(counts)
    print(f"all: {dict(total)}")
    too_easy = total["greedy"] >= total["instances"] / 2
    missed = total["first search"] < TARGET * total["instances"] or total["on a full cluster"] < total["with retries"]
    return int(too_easy or missed)


if __name__ == "__main__":
    sys.exit(main())
