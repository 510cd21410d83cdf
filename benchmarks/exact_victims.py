"""Compares our victims with CP-SAT's cheapest, on small seeded instances.

An instance is one of `benchmarks.exact`, on nodes that are mostly full. What runs there has mixed sizes and four
priorities, one of them too high to evict. It is lone pods, gangs that go only whole and gangs with surplus, some of
them under disruption budgets. The preemptor's anti-affinity selects some of it.

Room must be found wherever there is some, no unit may be evicted that the root could do without, and the cost must be
the least in 99% of the instances that need an eviction.
"""

import argparse
import itertools
import random
import sys
from collections import Counter
from dataclasses import dataclass, field

from benchmarks import exact
from py_scheduler.engine.decisions import Bind, Evict
from tests.support import scenario
from tests.support.instances import Instance, Machine, amounts, together

URGENT = 10
LEAST_COST = 0.99
NO_ROOM, FITS, CHEAPEST, COSTLIER = "no room", "fits without eviction", "least cost", "higher cost"


@dataclass(eq=False)
class Running:
    name: str
    size: tuple
    machine: Machine
    app: str


@dataclass(eq=False)
class Work:
    """Pods of one priority: one by itself if it has no minimum, and otherwise a gang."""

    name: str
    priority: int
    pods: list
    minimum: int | None = None
    whole: bool = False

    @property
    def units(self):
        return [] if self.priority >= URGENT else [self.pods] if self.whole else [[pod] for pod in self.pods]


@dataclass
class Crowded:
    instance: Instance
    running: list = field(default_factory=list)
    budgets: dict = field(default_factory=dict)  # the disruptions that each app allows

    @property
    def pods(self):
        return [pod for work in self.running for pod in work.pods]

    def manifests(self):
        yield from self.instance.manifests(priority=URGENT)
        for app, allowed in self.budgets.items():
            yield {
                "apiVersion": "policy/v1",
                "kind": "PodDisruptionBudget",
                "metadata": {"name": app, "namespace": scenario.NAMESPACE},
                "spec": {"selector": {"matchLabels": {"app": app}}},
                "status": {"disruptionsAllowed": allowed},
            }
        for work in self.running:
            if work.minimum:
                yield scenario.group(work.name, work.minimum, whole=work.whole)
            for pod in work.pods:
                fields = {"group": work.minimum and work.name, "labels": {"app": pod.app}, "priority": work.priority}
                yield scenario.pod(pod.name, on=pod.machine.name, **fields, **amounts(pod.size))

    def cost(self, gone):
        """As docs/full-cluster.md orders it."""
        over = sum(max(0, sum(pod.app == app for pod in gone) - allowed) for app, allowed in self.budgets.items())
        lost = {work: sum(pod in gone for pod in work.pods) for work in self.running}
        broken = sum(bool(work.minimum) and len(work.pods) - count < work.minimum for work, count in lost.items())
        return over, max((work.priority for work, count in lost.items() if count), default=-1), broken, len(gone)


def generate(seed):
    rng, crowded = random.Random(f"victims/{seed}"), Crowded(exact.generate(seed))
    slots = []
    for machine in crowded.instance.machines:
        shares = [rng.uniform(1, 3) for _ in range(rng.randint(1, 4))]
        full = rng.choice([0.6, 0.9, 1, 1]) / sum(shares)
        for share in shares:
            size = tuple(int(amount * share * full * rng.choice([1, 1, 0.6])) for amount in machine.size)
            slots += [(machine, size)] * any(size)
    rng.shuffle(slots)
    while slots:
        name, count, app = f"w{len(slots)}", rng.choice([1, 1, 2, 3, 4]), rng.choice("abcxyz")
        pods = [Running(f"{name}-{i}", size, machine, app) for i, (machine, size) in enumerate(slots[-count:])]
        del slots[-count:]
        work = Work(name, rng.choice([1, 1, 1, 2, 2, 3, URGENT]), pods)
        if len(pods) > 1:
            work.whole = rng.random() < 0.6
            work.minimum = len(pods) if work.whole else rng.randint(1, len(pods))
        crowded.running.append(work)
    crowded.budgets = {app: rng.randint(0, 2) for app in "ax" if rng.random() < 0.5}
    return crowded


def cheapest(crowded, among=None):
    """The pods of a cheapest set of victims, taken only from `among` if that is given. None if there is no room."""
    model, on = exact.placement_model(crowded.instance)
    gone = dict.fromkeys(crowded.pods, 0)
    for unit in (unit for work in crowded.running for unit in work.units if among is None or unit[0] in among):
        gone |= dict.fromkeys(unit, model.new_bool_var(""))
    members = crowded.instance.root.everyone()
    for machine, resource in itertools.product(crowded.instance.machines, range(3)):
        staying = sum(pod.size[resource] * (1 - gone[pod]) for pod in gone if pod.machine is machine)
        model.add(staying + sum(each.size[resource] * on[each, machine] for each in members) <= machine.size[resource])
    for (member, machine), there in on.items():
        for pod in gone if member.avoids else ():
            if pod.app == member.avoids[1] and together(member.avoids[0], machine, pod.machine):
                model.add(there <= gone[pod])
    if among is None:
        model.minimize(_cost_as_one_number(model, crowded, gone))
    solver = exact.solved(model)
    return solver and {pod for pod, goes in gone.items() if solver.value(goes)}


def _cost_as_one_number(model, crowded, gone):
    base = len(gone) + URGENT
    over, level, broken = 0, model.new_int_var(0, URGENT, ""), 0
    for app, allowed in crowded.budgets.items():
        excess = model.new_int_var(0, len(gone), "")
        model.add(excess >= sum(goes for pod, goes in gone.items() if pod.app == app) - allowed)
        over += excess
    for work in crowded.running:
        for pod in work.pods:
            model.add(level >= work.priority * gone[pod])
        if work.minimum:
            breaks = model.new_bool_var("")
            model.add(sum(gone[pod] for pod in work.pods) <= len(work.pods) - work.minimum + len(work.pods) * breaks)
            broken += breaks
    return ((over * base + level) * base + broken) * base + sum(gone.values())


def outcome(crowded):
    """Our first decision counts, or the first after the timed retries of a search that gave up."""
    run = scenario.Scenario().put(list(crowded.manifests()))
    decisions = (decision for pause in (0, 1, 2, 4, 8) for decision in _decided(run, pause))
    ours = next((each for each in decisions if isinstance(each, Bind | Evict)), None)
    best = cheapest(crowded)
    if ours is None or best is None:
        return NO_ROOM if ours is best else "room was missed" if ours is None else "placed where there is no room"
    names = {victim.name for victim in ours.victims} if isinstance(ours, Evict) else set()
    gone = {pod for pod in crowded.pods if pod.name in names}
    placements = ours.nominations if isinstance(ours, Evict) else ours.placements
    if _breaks_a_rule(crowded, gone, {each.pod.name: each.node for each in placements}):
        return "a rule was broken"
    if crowded.cost(gone) == crowded.cost(best):
        return CHEAPEST if gone else FITS
    evicted = [unit for work in crowded.running for unit in work.units if unit[0] in gone]
    if any(cheapest(crowded, gone - set(unit)) is not None for unit in evicted):
        return "a unit could be spared"
    return COSTLIER if crowded.cost(gone) > crowded.cost(best) else "cheaper than the solver"


def _decided(run, pause):
    run.now += pause
    return iter(run.next, None)


def _breaks_a_rule(crowded, gone, placed):
    units = [unit for work in crowded.running for unit in work.units]
    if gone != {pod for unit in units if gone.issuperset(unit) for pod in unit}:
        return True
    instance, staying = crowded.instance, [pod for pod in crowded.pods if pod not in gone]
    left = {
        machine.name: Machine(
            machine.name,
            tuple(
                total - sum(p.size[r] for p in staying if p.machine is machine) for r, total in enumerate(machine.size)
            ),
            machine.labels,
        )
        for machine in instance.machines
    }
    avoiding = [
        (each.avoids, left[placed[each.name]])
        for each in instance.root.everyone()
        if each.avoids and each.name in placed
    ]
    beside = any(pod.app == app and together(key, at, pod.machine) for (key, app), at in avoiding for pod in staying)
    return beside or bool(Instance(list(left.values()), instance.root).faults(placed))


def failures(counts):
    found = [
        f"{count} times: {name}" for name, count in counts.items() if name not in (NO_ROOM, FITS, CHEAPEST, COSTLIER)
    ]
    if not counts[CHEAPEST] or counts[CHEAPEST] < LEAST_COST * (counts[CHEAPEST] + counts[COSTLIER]):
        found.append(f"the least cost in {counts[CHEAPEST]} of {counts[CHEAPEST] + counts[COSTLIER]}")
    return found


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--instances", type=int, default=8000)
    parser.add_argument("--first-seed", type=int, default=200_000)
    args = parser.parse_args(arguments)
    counts = Counter()
    for seed in range(args.first_seed, args.first_seed + args.instances):
        counts[result := outcome(generate(seed))] += 1
        if result not in (NO_ROOM, FITS, CHEAPEST):
            print(f"seed {seed}: {result}", flush=True)
    for result, count in sorted(counts.items()):
        print(f"{count:6} {result}")
    for failure in (failed := failures(counts)):
        print(f"FAILED: {failure}")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
