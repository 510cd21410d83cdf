"""Compares the first answer, at the default budget, with CP-SAT's on small seeded instances.

An instance has up to 8 nodes, 12 pods and 3 levels, with mixed shapes, selectors, anti-affinity, host ports, optional
pods and children, and required topology. With --leaning, pods also have pod affinity and hard spreads.

No answer may be wrong, and every feasible instance must be placed. With --leaning the order of arrival matters too, so
the search may give up on a few: it must reach the same target as on the planted instances, which are far larger.
"""

import argparse
import itertools
import random
import sys
from collections import Counter
from dataclasses import replace

from ortools.sat.python import cp_model

from benchmarks.planted import TARGET
from py_scheduler.engine.decisions import Reason
from tests.support.instances import HOST, RACK, ZONE, Instance, Machine, Member, Team, clash, together

PLACED, MISSED = "feasible, placed", "feasible, gave up"
RIGHT = (PLACED, "infeasible, proved", "infeasible, gave up")


def generate(seed, *, coupled=False):
    rng = random.Random(seed)
    shapes = [_shape(rng, coupled) for _ in range(rng.randint(1, 6))]
    root = _team(rng, shapes, rng.randint(4, 12), rng.randint(1, 3), top=True)
    count = rng.randint(2, 8)
    # The nodes have a little more than all the pods ask for, so that the answer is seldom plain from sums.
    slack = rng.uniform(1.0, 2.4)
    means = [sum(member.size[r] for member in root.everyone()) * slack / count for r in range(3)]
    largest = [max(member.size[r] for member in root.everyone()) for r in range(3)]
    sizes = [
        tuple(round(max(mean, most) * rng.uniform(0.7, 1.4)) for mean, most in zip(means, largest, strict=True))
        for _ in range(rng.choice([1, 2, count]))
    ]
    machines = []
    for index in range(count):
        labels = {HOST: f"n{index}", ZONE: rng.choice("aab"), RACK: rng.choice("xxyz"), "pool": rng.choice("ppq")}
        if rng.random() < 0.08:
            del labels[rng.choice([ZONE, RACK])]
        machines.append(Machine(f"n{index}", rng.choice(sizes), labels))
    return Instance(machines, root)


def _shape(rng, coupled):
    member = Member((rng.randint(1, 6), rng.randint(1, 6), rng.choice([0, 0, 0, 1, 2])), app=rng.choice("abc"))
    if rng.random() < 0.2:
        member.selector = {"pool": rng.choice("ppq")}
    if rng.random() < 0.25:
        member.avoids = (rng.choice([HOST, HOST, HOST, RACK, ZONE]), rng.choice("abc"))
    if rng.random() < 0.06:
        member.port = 8080
    if coupled and rng.random() < 0.2:
        member.joins = (rng.choice([HOST, RACK, ZONE]), rng.choice([app for app in "abc" if app != member.app]))
    elif coupled and rng.random() < 0.25:
        member.app, member.spreads = "spread", ZONE
    elif coupled and rng.random() < 0.2:
        member.app, member.joins = "set", (RACK, "set")
    return member


def _team(rng, shapes, pods, levels, *, top=False):
    topology = rng.choice([None, None, None, ZONE] if top else [None, None, ZONE, RACK, RACK, RACK, HOST])
    if levels == 1 or pods == 1:
        own = rng.sample(shapes, rng.randint(1, len(shapes)))
        team = Team(pods, topology, members=[replace(rng.choice(own)) for _ in range(pods)])
    else:
        cuts = [0, *sorted(rng.sample(range(1, pods), min(pods - 1, rng.randint(1, 3)))), pods]
        children = [_team(rng, shapes, high - low, levels - 1) for low, high in itertools.pairwise(cuts)]
        team = Team(len(children), topology, children=children)
    if rng.random() < 0.25:
        team.need = rng.randint(max(1, team.need - 2), team.need)
    return team


def feasible(instance):
    model, _ = placement_model(instance)
    return solved(model) is not None


def solved(model):
    """The solver, at the optimum; or None if there is no solution."""
    solver = cp_model.CpSolver()
    solver.parameters.num_workers = 1
    status = solver.solve(model)
    assert status in (cp_model.OPTIMAL, cp_model.INFEASIBLE)
    return solver if status == cp_model.OPTIMAL else None


def placement_model(instance):
    """The model, and its variable for each member on each machine."""
    model, machines, members = cp_model.CpModel(), instance.machines, instance.root.everyone()
    on = {(member, machine): model.new_bool_var("") for member in members for machine in machines}
    chosen = {team: model.new_bool_var("") for team in instance.root.walk()}
    model.add(chosen[instance.root] == 1)
    for team, active in chosen.items():
        parts = [sum(on[m, machine] for machine in machines) for m in team.members] + [chosen[c] for c in team.children]
        model.add(sum(parts) >= team.need * active)
        for part in parts:
            model.add(part <= active)
        if team.topology:
            values = sorted({machine.labels[team.topology] for machine in machines if team.topology in machine.labels})
            domain = {value: model.new_bool_var("") for value in values}
            model.add_at_most_one(domain.values())
            for member, machine in itertools.product(team.everyone(), machines):
                model.add(on[member, machine] <= domain.get(machine.labels.get(team.topology), 0))
    for machine, resource in itertools.product(machines, range(3)):
        model.add(sum(member.size[resource] * on[member, machine] for member in members) <= machine.size[resource])
    for (member, machine), there in on.items():
        if not member.selector.items() <= machine.labels.items() or (member.spreads or HOST) not in machine.labels:
            model.add(there == 0)
        if member.avoids or member.port:
            for other in on:
                if clash(member, machine, *other):
                    model.add_implication(there, ~on[other])
        if member.joins and member.joins[1] == member.app:
            for other, elsewhere in on:
                if other.app == member.app and not together(member.joins[0], machine, elsewhere):
                    model.add_implication(there, ~on[other, elsewhere])
        elif member.joins:
            key, app = member.joins
            model.add(there <= sum(on[o, m] for o, m in on if o.app == app and together(key, machine, m)))
    counts = [
        sum(on[member, machine] for member, machine in on if member.spreads and machine.labels.get(ZONE) == zone)
        for zone in sorted({machine.labels[ZONE] for machine in machines if ZONE in machine.labels})
    ]
    for one, other in itertools.permutations(counts, 2):
        model.add(one - other <= 1)
    return model, on


def outcome(instance):
    found = instance.first_answer()
    if isinstance(found, dict):
        ours = "placed against a rule" if instance.faults(found) else "placed"
    else:
        ours = {Reason.UNSCHEDULABLE: "proved", Reason.SEARCH_GAVE_UP: "gave up"}[found]
    return f"{'feasible' if feasible(instance) else 'infeasible'}, {ours}"


def failures(counts, least_placed):
    """Why these counts of outcomes don't pass. `least_placed` is a part of the feasible instances."""
    found = [f"{count} times {result}" for result, count in counts.items() if result not in (*RIGHT, MISSED)]
    placed = counts[PLACED]
    if not placed or placed < least_placed * (placed + counts[MISSED]):
        found.append(f"placed {placed} of {placed + counts[MISSED]} feasible instances, and needs {least_placed:.0%}")
    return found


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--instances", type=int, default=5000)
    parser.add_argument("--first-seed", type=int, default=200_000)
    parser.add_argument("--leaning", dest="coupled", action="store_true", help="add pod affinity and hard spreads")
    args = parser.parse_args(arguments)
    counts = Counter()
    for seed in range(args.first_seed, args.first_seed + args.instances):
        result = outcome(generate(seed, coupled=args.coupled))
        counts[result] += 1
        if result not in RIGHT:
            print(f"seed {seed}: {result}", flush=True)
    for result, count in sorted(counts.items()):
        print(f"{count:6} {result}")
    failed = failures(counts, TARGET if args.coupled else 1)
    for failure in failed:
        print(f"FAILED: {failure}")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
