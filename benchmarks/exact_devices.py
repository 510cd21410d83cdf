"""Compares the first answer for gangs with claims with CP-SAT's, on small seeded instances.

An instance has up to 4 nodes with up to 6 devices each, some devices that all nodes reach, and a gang of up to 6 pods.
Claims have selectors, alternatives, `matchAttribute` and `distinctAttribute`, and one may be shared. No answer may be
wrong. Devices are taken first fit, so the search may give up on a few: the target is that of the planted instances.
"""

import argparse
import itertools
import random
import sys
from collections import Counter
from typing import NamedTuple

from ortools.sat.python import cp_model

from benchmarks.exact import RIGHT, failures, solved
from benchmarks.planted import TARGET
from py_scheduler.engine.decisions import Bind, Reason
from py_scheduler.model.keys import RACK
from py_scheduler.sandbox.devices import device, device_class, resource_slice
from tests.support.devices import WithDevices, ask, claim, uses, wanting
from tests.support.scenario import leaf, node

DRIVER, EVERYWHERE = "example.com", "everywhere"


class Device(NamedTuple):
    pool: str  # a node, or EVERYWHERE
    name: str
    kind: str  # its class
    model: int
    root: int


class Ask(NamedTuple):
    kind: str
    model: int | None
    count: int

    def takes(self, found):
        return found.kind == self.kind and self.model in (None, found.model)


class Claim(NamedTuple):
    name: str
    requests: tuple  # each is a tuple of alternatives
    roots: str | None  # matchAttribute or distinctAttribute, over all requests


class Instance(NamedTuple):
    racks: dict  # by node
    slots: int  # the pods that a node takes
    devices: list
    pods: list  # each is a list of claims
    need: int
    in_one_rack: bool

    @property
    def claims(self):
        return list(dict.fromkeys(each for claims in self.pods for each in claims))


def generate(seed):
    rng = random.Random(seed)
    racks = {f"n{index}": rng.choice("aab") for index in range(rng.randint(1, 4))}
    devices = [
        Device(name, f"d{index}", rng.choice(("gpu", "gpu", "nic")), rng.randrange(2), rng.randrange(3))
        for name in racks
        for index in range(rng.randint(3, 6))
    ]
    devices += [Device(EVERYWHERE, f"d{at}", "nic", at % 2, rng.randrange(3)) for at in range(rng.choice((0, 0, 0, 2)))]

    def one_ask():
        kind = rng.choice(("gpu", "gpu", "nic"))
        return Ask(kind, rng.choice((None, None, 0, 1)), rng.choice((1, 1, 1, 2)))

    def spec():
        requests = tuple(tuple(one_ask() for _ in range(rng.choice((1, 1, 1, 2)))) for _ in range(rng.randint(1, 2)))
        return requests, rng.choice((None, "matchAttribute", "matchAttribute", "distinctAttribute"))

    specs, shared = [spec() for _ in range(rng.randint(1, 3))], Claim("shared", *spec())
    sharing = rng.choice((0, 0, 0, 0.6))
    pods = [
        [shared] if rng.random() < sharing else [Claim(f"c{index}", *rng.choice(specs))]
        for index in range(rng.randint(2, min(6, 2 * len(racks))))
    ]
    return Instance(racks, rng.randint(2, 4), devices, pods, len(pods) - (rng.random() < 0.3), rng.random() < 0.3)


def manifests(instance):
    def asked(each):
        selectors = [] if each.model is None else [f"device.attributes['{DRIVER}'].model == {each.model}"]
        return ask(each.count, *selectors, of=each.kind)

    yield from (device_class(kind, f"device.attributes['{DRIVER}'].kind == '{kind}'") for kind in ("gpu", "nic"))
    yield from (node(name, cpu=instance.slots, rack=rack) for name, rack in instance.racks.items())
    for pool, found in itertools.groupby(instance.devices, lambda each: each.pool):
        listed = [device(each.name, {"kind": each.kind, "model": each.model, "root": each.root}) for each in found]
        yield resource_slice(DRIVER, pool, listed, **{"allNodes": True} if pool == EVERYWHERE else {"nodeName": pool})
    for name, requests, roots in instance.claims:
        spelled = {f"r{at}": {f"a{n}": asked(each) for n, each in enumerate(some)} for at, some in enumerate(requests)}
        yield claim(name, wanting(constraints=[{roots: f"{DRIVER}/root"}] if roots else [], **spelled))
    members = [uses(*(each.name for each in claims)) for claims in instance.pods]
    yield leaf(instance.need, members, topology=RACK if instance.in_one_rack else None)


def has_solution(instance, placements=()):
    """With `placements`, whether just those are one."""
    model, devices = cp_model.CpModel(), instance.devices
    on = {(pod, name): model.new_bool_var("") for pod in range(len(instance.pods)) for name in instance.racks}
    gets, chosen = {}, {}
    for each in instance.claims:
        users = [pod for pod, claims in enumerate(instance.pods) if each in claims]
        allocated = model.new_bool_var("")
        model.add_max_equality(allocated, [on[pod, name] for pod in users for name in instance.racks])
        for at, request in enumerate(each.requests):
            for number, asked in enumerate(request):
                key = each.name, f"r{at}/a{number}"
                chosen[key] = model.new_bool_var("")
                gets |= {(*key, found): model.new_bool_var("") for found in devices if asked.takes(found)}
                model.add(sum(gets.get((*key, found), 0) for found in devices) == asked.count * chosen[key])
            model.add(sum(chosen[each.name, f"r{at}/a{number}"] for number in range(len(request))) == allocated)
        own = [(found, has) for (name, _, found), has in gets.items() if name == each.name]
        for (found, has), pod, name in itertools.product(own, users, instance.racks):
            if found.pool not in (name, EVERYWHERE):
                model.add_implication(has, ~on[pod, name])
        for (one, has), (other, has_too) in itertools.combinations(own, 2):
            if each.roots and (one.root == other.root) == (each.roots == "distinctAttribute"):
                model.add_implication(has, ~has_too)
    for found in devices:
        model.add_at_most_one(has for key, has in gets.items() if key[2] == found)
    for pod in range(len(instance.pods)):
        model.add_at_most_one(on[pod, name] for name in instance.racks)
    for name in instance.racks:
        model.add(sum(on[pod, name] for pod in range(len(instance.pods))) <= instance.slots)
    for one, other in itertools.combinations(on, 2) if instance.in_one_rack else ():
        if instance.racks[one[1]] != instance.racks[other[1]]:
            model.add_implication(on[one], ~on[other])
    model.add(sum(on.values()) >= instance.need)
    if placements:
        by_name = {(each.pool, each.name): each for each in devices}
        ours = {(int(each.pod.name.removeprefix("job-")), each.node) for each in placements}
        given = {
            (each.pod.claims[grant.position].resource_claim_name, pick.request, by_name[pick.pool.name, pick.device])
            for each in placements
            for grant in each.grants
            for pick in grant.allocation.picks
        }
        if not given <= gets.keys():
            return False
        for key, variable in (on | gets).items():
            model.add(variable == (key in ours or key in given))
    return solved(model) is not None


def outcome(instance):
    decision = WithDevices(list(manifests(instance))).next()
    if isinstance(decision, Bind):
        return "feasible, placed" if has_solution(instance, decision.placements) else "placed against a rule"
    ours = {Reason.UNSCHEDULABLE: "proved", Reason.SEARCH_GAVE_UP: "gave up"}[decision.verdict.reason]
    return f"{'feasible' if has_solution(instance) else 'infeasible'}, {ours}"


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--instances", type=int, default=3000)
    parser.add_argument("--first-seed", type=int, default=400_000)
    args = parser.parse_args(arguments)
    counts = Counter()
    for seed in range(args.first_seed, args.first_seed + args.instances):
        counts[result := outcome(generate(seed))] += 1
        if result not in RIGHT:
            print(f"seed {seed}: {result}", flush=True)
    for result, count in sorted(counts.items()):
        print(f"{count:6} {result}")
    for failure in (failed := failures(counts, TARGET)):
        print(f"FAILED: {failure}")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
