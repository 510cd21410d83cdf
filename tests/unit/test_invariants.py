"""Random trees and random orders of events, checked at every decision by arithmetic of the test's own."""

import random
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from py_scheduler.engine.decisions import Bind, Evict, Wait
from py_scheduler.engine.pace import LIVE, Pace
from py_scheduler.model import keys
from py_scheduler.model.pods import State
from tests.support.scenario import Scenario, composite, leaf, node, pod, record


def random_part(rng, name, level, priority):
    topology = rng.choice([None, None, keys.RACK])
    if level == 4 or rng.random() < 0.55:
        pods = [{"cpu": rng.randint(1, 3), "gpu": rng.choice([0, 0, 1])} for _ in range(rng.randint(1, 4))]
        return leaf(rng.choice([None, *range(1, len(pods) + 2)]), pods, topology=topology, priority=priority)
    names = [f"{name}{letter}" for letter in "abc"[: rng.randint(1, 3)]]
    children = {child: random_part(rng, child, level + 1, priority) for child in names}
    return composite(rng.choice([None, *range(1, len(names) + 1)]), topology=topology, **children)


class Server:
    """What the API server holds. Binds take effect late, and some are refused."""

    def __init__(self, rng, pace):
        self.rng = rng
        self.scenario = Scenario(pace=pace)
        self.nodes, self.groups, self.pods = {}, {}, {}
        self.in_flight = []
        self.bound = 0

    def create(self, manifest):
        found = record(manifest)
        {"Node": self.nodes, "Pod": self.pods}.get(manifest["kind"], self.groups)[manifest["metadata"]["name"]] = found
        self.scenario.world.put(found)

    def change(self, name, **fields):
        self.pods[name] = replace(self.pods[name], **fields)
        self.scenario.world.put(self.pods[name])

    def disturb(self):
        running = sorted(name for name, found in self.pods.items() if found.state is State.BOUND)
        if running and not self.in_flight:
            self.change(self.rng.choice(running), state=self.rng.choice([State.FAILED, State.TERMINATING]))

    def settle(self):
        plan = self.in_flight.pop(self.rng.randrange(len(self.in_flight)))
        uids = [placement.pod.uid for placement in plan.placements]
        refused = {self.rng.choice(uids): "refused"} if self.rng.random() < 0.2 else {}
        if not refused:
            for member, on, _ in plan.placements:
                self.change(member.name, state=State.BOUND, node=on)
            self.check(plan)
        self.scenario.scheduler.bind_finished(plan, uids if refused else (), refused, self.scenario.now)

    def decisions(self):
        return self.scenario.decide(self.rng.choice([0, 0, 1, 90]))

    def decide(self):
        for decision in self.decisions():
            if isinstance(decision, Bind):
                self.in_flight.append(decision)
            elif isinstance(decision, Evict):
                while self.in_flight:
                    self.settle()
                for victim in decision.victims:
                    self.scenario.world.delete("Pod", self.pods.pop(victim.name).uid)

    def members(self, name):
        own = [p for p in self.pods.values() if p.labels.get(keys.POD_GROUP) == name and p.state is State.BOUND]
        return own + [member for child in self.children(name) for member in self.members(child)]

    def children(self, name):
        return [child for child, found in self.groups.items() if found.parent and found.parent.name == name]

    def satisfied(self, name):
        found = self.groups[name]
        return (
            len(self.members(name)) if found.leaf else sum(map(self.satisfied, self.children(name)))
        ) >= found.minimum

    def check(self, plan):
        self.bound += len(plan.placements)
        for member, on, _ in plan.placements:
            used = sum(
                (Counter(p.shape.requests) for p in self.pods.values() if p.uses_node and p.node == on), Counter()
            )
            assert all(amount <= self.nodes[on].allocatable.get(name, 0) for name, amount in used.items())
            name = member.labels.get(keys.POD_GROUP)
            while name:
                assert self.satisfied(name), f"{member.name} was bound under {name}"
                found = self.groups[name]
                if found.topology:
                    assert len({self.nodes[p.node].labels[found.topology] for p in self.members(name)}) == 1
                name = found.parent and found.parent.name


class HurriedServer(Server):
    """It lets the engine take only a few steps at a time, so the cluster changes while attempts are under way."""

    checked = 0

    def decisions(self):
        scenario = self.scenario
        scenario.now += self.rng.choice([0, 0, 1, 90])
        for _ in range(self.rng.choice([1, 3, 10, 200])):
            decision = scenario.scheduler.step(scenario.now)
            self.checked += self.checking
            assert not isinstance(decision, Wait) or decision.verdict.error is None
            yield decision

    @property
    def checking(self):
        return any(run.checking for run in self.scenario.scheduler._slow_lane._running.values())

    def disturb(self):
        """A member that is lost after a plan's last check is like one that is lost while the binds are under way."""
        scheduler = self.scenario.scheduler
        if not (self.checking or scheduler._recording or scheduler._long_recording):
            super().disturb()


def play(seed, server_class=Server, pace=LIVE):
    rng = random.Random(seed)
    events = [node(f"n{i}", cpu=rng.randint(2, 8), gpu=rng.choice([0, 2]), rack=f"r{i % 2}") for i in range(5)]
    events += [pod(f"lone{i}", cpu=rng.randint(1, 3), priority=rng.randint(0, 2)) for i in range(4)]
    for name in "xyz":
        events += random_part(rng, name, 1, rng.randint(0, 2)).named(name)
    rng.shuffle(events)
    server = server_class(rng, pace)
    for manifest in events:
        server.create(manifest)
        if rng.random() < 0.5:
            server.decide()
        if server.in_flight and rng.random() < 0.5:
            server.settle()
        if rng.random() < 0.1:
            server.disturb()
    for _ in range(5):
        server.decide()
        while server.in_flight:
            server.settle()
    return server


@settings(max_examples=120)
@given(st.integers(0, 2**32))
def test_no_node_is_overfilled_and_no_pod_is_bound_under_an_unsatisfied_group(seed):
    play(seed)


def test_the_same_holds_when_attempts_are_spread_over_many_steps():
    paces = [Pace(step=300, attempt=300, head_start=300, slow_share=1), Pace(step=60, attempt=100, head_start=0)]
    servers = [play(seed, HurriedServer, paces[seed % 3 == 0]) for seed in range(150)]
    assert sum(server.bound for server in servers) > 500
    assert sum(server.checked for server in servers) > 100


def test_the_random_histories_bind_many_pods_and_leave_no_state_behind():
    servers = [play(seed) for seed in range(20)]
    assert sum(server.bound for server in servers) > 100
    for server in servers:
        world, scheduler = server.scenario.world, server.scenario.scheduler
        for kind in ("Pod", "PodGroup", "CompositePodGroup", "Node"):
            for uid in list(world.uids(kind)):
                world.delete(kind, uid)
        server.scenario.decide(5)
        assert server.scenario.changed_groups() == []
        for holder in (
            scheduler,
            scheduler._states,
            scheduler._outcomes,
            scheduler.queue,
            scheduler.holds,
            scheduler._watch,
            world,
            world.forest,
            world.trees,
        ):
            kept = {name: value for name, value in vars(holder).items() if isinstance(value, dict | set) and value}
            assert kept.keys() <= {"rules", "_refs"}
        assert not world.cluster.placements
