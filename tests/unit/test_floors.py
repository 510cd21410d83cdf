"""Preemption prices few nodes, and still finds victims as cheap as pricing every node would."""

import random

import pytest
from msgspec.structs import replace

from py_scheduler.engine import work
from py_scheduler.engine.decisions import Evict
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.policy import Claim
from py_scheduler.engine.room import victim_table
from py_scheduler.engine.room.cheapest import CheapestNodes
from py_scheduler.engine.room.disruption_budgets import DisruptionBudgets, SpentBudgets
from py_scheduler.engine.room.finishers import Finishers
from py_scheduler.engine.room.floors import as_cost
from py_scheduler.engine.room.obstacles import EvictionProblem
from py_scheduler.engine.room.occupancy import Occupancy, PodClasses, class_of
from py_scheduler.engine.room.pricing import VictimPricer
from py_scheduler.engine.room.units import Need
from py_scheduler.engine.room.victims import Victims
from py_scheduler.engine.roots import Root
from py_scheduler.engine.search.goal import Goal
from py_scheduler.model import keys
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import State
from py_scheduler.model.settings import Settings
from py_scheduler.plugins.registry import build_rules
from tests.support.crowded import fill, ticks
from tests.support.scenario import Scenario, group, node, nodes, pod, record

RULES = build_rules(Settings())[keys.SCHEDULER_NAME]


def budget(name, allowed, disrupted=(), **labels):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"selector": {"matchLabels": labels}},
        "status": {"disruptionsAllowed": allowed, "disruptedPods": dict.fromkeys(disrupted, "2026-01-01T00:00:00Z")},
    }


def pricing(scenario, spent=None, priority=1000, reserving=False, **requests):
    """A pricer for one new pod, the pod's peers and all nodes."""
    world, new = scenario.world, record(pod("new", priority=priority, **requests))
    victims = Victims(
        Root(new.ref, [new]),
        world=world,
        cluster=world.cluster,
        claim=Claim(new.priority),
        budgets=DisruptionBudgets(world.cluster.objects),
        spent=spent or SpentBudgets(),
        now=0,
    )
    finishers = Finishers(Root(new.ref, [new]), world, world.cluster, now=20.5)
    problem = EvictionProblem(Goal.of(new), RULES, Nodes(world.cluster), finishers if reserving else victims)
    return VictimPricer(problem), problem.peers[0], problem.scope


class Churn:
    """A full cluster of lone pods, gangs, composites and budgets, all of which keep changing."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.scenario = Scenario().put(nodes(24, cpu=8, memory="8Gi"))
        self.priorities = range(rng.choice([1, 2, 6]))
        self.groups = [f"g{i}" for i in range(rng.choice([3, 30]))]
        self.in_gangs, self.born = rng.choice([0, 0.7, 1]), 0
        jobs = [("Job", "j0"), ("Job", "j1")]
        self.owners = rng.choice([[None, None, ("ReplicaSet", "web")], jobs, [None, ("ReplicaSet", "web"), *jobs]])
        for _ in range(3):
            self.put_job()
        for _ in self.groups * 2:
            self.put_group()
        for _ in range(rng.choice([0, 5])):
            self.put_budget()
        self.refill()

    def refill(self):
        rng, cluster = self.rng, self.scenario.world.cluster
        for name in list(cluster.nodes):
            while (free := Nodes(cluster).only(name).free("cpu").item() // 1000) > 0:
                self.born += 1
                own = {"cpu": min(free, rng.choice([1, 1, 2, 4])), "memory": rng.choice(["512Mi", "1Gi"])}
                own["group"] = rng.choice(self.groups) if rng.random() < self.in_gangs else None
                own |= {"created": rng.randrange(9), "owner": rng.choice(self.owners)}
                labels = {"app": rng.choice("abc"), "tier": rng.choice("xy")}
                self.scenario.put(
                    pod(f"p{self.born}", on=name, labels=labels, priority=rng.choice(self.priorities), **own)
                )

    def some_pods(self, count):
        bound = [each for each in self.scenario.world.pods.values() if each.state is State.BOUND]
        return self.rng.sample(bound, count)

    def put_group(self):
        rng = self.rng
        name, parent = rng.choice(self.groups), rng.choice([None, None, "c0", "c1"])
        members = self.scenario.world.forest.members.get(Ref("PodGroup", "default", name))
        need = max(1, len(members.bound if members else "four") + rng.choice([0, 0, 0, -1, -2, 1]))
        self.scenario.put(group(name, rng.choice([need, need, need, None]), parent=parent, whole=rng.random() < 0.3))

    def put_composite(self):
        name, need = self.rng.choice(["c0", "c1"]), self.rng.choice([None, 1, 2])
        self.scenario.put(group(name, need, kind="CompositePodGroup", whole=self.rng.random() < 0.4))

    def put_job(self):
        rng = self.rng
        metadata = {"name": rng.choice(["j0", "j1"]), "namespace": "default"}
        metadata["labels"] = rng.choice([{}, {keys.KUEUE_QUEUE: "main"}])
        spec = {"parallelism": rng.choice([1, 4]), "backoffLimit": rng.choice([0, 0, 2, 6])}
        self.scenario.put({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec})

    def put_budget(self):
        rng = self.rng
        name = rng.choice("abc")
        labels = rng.choice([{"app": name}] * 4 + [{"tier": "x"}, {}])
        disrupted = [f"p{rng.randrange(self.born + 1)}" for _ in range(rng.choice([0, 40]))]
        self.scenario.put(budget(name, rng.choice([0, 0, 1, 2, 50]), disrupted, **labels))

    def delete_object(self):
        choices = [
            ("PodGroup", self.rng.choice(self.groups)),
            ("CompositePodGroup", "c0"),
            ("PodDisruptionBudget", "a"),
        ]
        self.scenario.delete(*self.rng.choice(choices))

    def end_pods(self):
        self.scenario.turn(self.rng.choice(list(State)[3:]), *(each.name for each in self.some_pods(3)))

    def relabel(self):
        for each in self.some_pods(5):
            self.scenario.world.put(replace(each, labels={"app": "a", keys.POD_GROUP: self.rng.choice(self.groups)}))

    def annotate(self):
        """Changes that move no pod: it starts, gets a deadline, or joins or leaves a group by an annotation."""
        for each in self.some_pods(20):
            annotations = self.rng.choice([{}, {keys.POD_GROUP: self.rng.choice(self.groups)}])
            times = {"started": self.rng.random() * 20, "deadline_seconds": self.rng.choice([None, 5, 9000, 2**63 - 1])}
            self.scenario.world.put(replace(each, annotations=annotations, **times))

    def swap_node(self):
        self.scenario.delete("Node", self.rng.choice(list(self.scenario.world.cluster.nodes)))
        self.scenario.put(node(f"a{self.born}", cpu=self.rng.choice([8, 20]), memory="8Gi"))

    def move(self):
        moves = [self.put_group, self.put_composite, self.put_budget, self.delete_object, self.end_pods, self.relabel]
        moves += [self.put_job, self.put_job]
        self.rng.choice(
            [*moves, *moves, self.annotate, self.annotate, self.swap_node, self.scenario.world.cluster.sweep]
        )()
        self.refill()
        self.scenario.world.take_news()


@pytest.mark.parametrize("seed", range(30))
def test_no_floor_is_above_a_nodes_price_and_the_cheapest_node_is_found(seed, monkeypatch):
    monkeypatch.setattr(victim_table, "WIDE_BUDGET_TICKS", (5_000, 50)[seed % 2])
    churn = Churn(seed)
    rng, cluster = churn.rng, churn.scenario.world.cluster
    for _ in range(15):
        churn.move()
        spent = SpentBudgets({Ref("PodDisruptionBudget", "default", "b"): (rng.choice([-1, 1, 99]), 1.0)})
        asks = {"cpu": rng.choice([1, 2, 5, 8]), "memory": rng.choice([0, "5Gi"]), "priority": rng.choice([4, 9])}
        pricer, peers, scope = pricing(churn.scenario, spent, reserving=rng.random() < 0.3, **asks)
        wanted = rng.choice([1, 1, 3])
        with cluster.trial():
            for each in churn.some_pods(rng.choice([0, 0, 3])):  # as for the later pods of a gang
                if each.uid in cluster.placements and (unit := pricer.candidates.unit(cluster.placements[each.uid])):
                    pricer.lifted.lift(unit)
            scope = scope.where(~RULES.feasible(peers.pod, scope))  # free room is taken before anything is priced
            prices = {name: found.cost for name in scope.names if (found := pricer.by_resources(peers, name, wanted))}
            floors = {name: floor for floor, name in pricer.lower_bounds(peers, scope, wanted)}
            assert {name: (floors[name], price) for name, price in prices.items() if floors[name] > price} == {}
            counted = pricer.candidates.counted_floors(Need(peers.requests, scope, wanted), pricer.lifted)
            if counted is not None:
                floors = dict(zip(scope.names, map(as_cost, counted.T.tolist()), strict=True))
                assert {name: (floors[name], price) for name, price in prices.items() if floors[name] > price} == {}
            best = CheapestNodes(pricer, peers, scope, wanted).best(wanted)
            assert (best and best[1].cost) == min(prices.values(), default=None)


NODES, PODS_EACH = 200, 8


def crowded(*, gangs=None, priorities=1, allowed=None, node_count=NODES):
    """Full nodes. A gang has four pods, on four nodes. Half the pods are under one budget, and half under another."""
    rng = random.Random(0)
    scenario = Scenario().put(nodes(node_count, cpu=PODS_EACH))
    names = {(i, slot): f"g{i // 4}-{slot}" for i in range(node_count) for slot in range(PODS_EACH)}
    levels = {name: rng.randrange(priorities) for name in names.values()}

    def own(number, slot):
        name = names[number, slot]
        return {"priority": levels[name], "labels": {"app": "ab"[slot % 2]} | ({keys.POD_GROUP: name} if gangs else {})}

    if gangs:
        scenario.put([group(name, 4, whole=gangs == "whole") for name in levels])
    if allowed is not None:
        scenario.put([budget(app, allowed, app=app) for app in "ab"])
    return fill(scenario, PODS_EACH, own)


@pytest.mark.parametrize("allowed", [None, 1, 0])
@pytest.mark.parametrize("priorities", [1, 100])
@pytest.mark.parametrize("gangs", [None, "singly", "whole"])
def test_few_nodes_are_priced(gangs, priorities, allowed):
    pricer, peers, scope = pricing(crowded(gangs=gangs, priorities=priorities, allowed=allowed), cpu=3)
    assert CheapestNodes(pricer, peers, scope, 1).best(1)
    assert pricer.nodes_priced <= NODES // 10


def test_few_nodes_are_priced_where_every_victim_would_fail_its_job():
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "j", "namespace": "default"}}
    scenario = Scenario().put(nodes(NODES, cpu=1), job | {"spec": {"parallelism": NODES, "backoffLimit": 0}})
    scenario.put([pod(f"j-{index}", on=f"n{index}", owner=("Job", "j")) for index in range(NODES)])
    pricer, peers, scope = pricing(scenario)
    assert CheapestNodes(pricer, peers, scope, 1).best(1)
    assert pricer.nodes_priced <= NODES // 10


@pytest.mark.parametrize(
    "victims", [{"gangs": "singly"}, {"allowed": 1}, {"priorities": 100}, {"gangs": "singly", "allowed": 0}], ids=str
)
def test_victims_of_one_size_are_found_without_close_floors(victims):
    scenario = crowded(node_count=600, **victims)
    find_cheapest(scenario)
    pricer, peers, scope = pricing(scenario, cpu=3)
    need = Need(peers.requests, scope, 1)
    close = ticks(lambda: pricer.candidates.floors(need, pricer.lifted))
    counted = ticks(lambda: pricer.candidates.counted_floors(need, pricer.lifted))
    pricer.candidates.floors = lambda *_: pytest.fail("close floors were asked for")
    assert CheapestNodes(pricer, peers, scope, 1).best(1)
    assert pricer.nodes_priced <= 10
    assert counted < close


@pytest.mark.parametrize("owners", [(None, ("ReplicaSet", "web")), (("DaemonSet", "logs"), None)], ids=str)
def test_a_running_pod_that_is_adopted_or_orphaned_changes_its_class(owners):
    scenario = Scenario().put(nodes(1), pod("p", on="n0", owner=owners[0]))
    cluster = scenario.world.cluster
    classes, occupancy = cluster.index(PodClasses), cluster.index(Occupancy)
    scenario.put(pod("p", on="n0", owner=owners[1]))
    assert classes.present == list(occupancy.used) == list(map(class_of, cluster.placements.values()))


def under_budgets(scenario, count):
    """Each covers every pod, by a selector of its own."""
    for number in range(count):
        selector = {"matchExpressions": [{"key": f"key-{number}", "operator": "DoesNotExist"}]}
        scenario.put(budget(f"wide-{number}", 0) | {"spec": {"selector": selector}})
    return scenario


def test_wide_budgets_are_taken_in_without_reading_every_pod_for_each(monkeypatch):
    monkeypatch.setattr(victim_table, "WIDE_BUDGET_TICKS", NODES)

    def cost(count):
        world = (scenario := fill(Scenario().put(nodes(NODES, cpu=PODS_EACH)), PODS_EACH)).world
        victim_table.current_table(world.cluster, world)
        under_budgets(scenario, count)
        return ticks(lambda: victim_table.current_table(world.cluster, world))

    assert cost(100) < 2 * cost(1)


def test_victims_under_the_same_budgets_share_their_charges():
    pricer, _, scope = pricing(under_budgets(crowded(node_count=4), 20))
    first, *others = (pricer.candidates.unit(each).charges for each in scope.cluster.placements.values())
    assert len(first) == 20 and all(charges is first for charges in others)


def test_few_nodes_are_priced_for_a_reservation():
    rng = random.Random(0)
    scenario = fill(
        Scenario().put(nodes(NODES, cpu=PODS_EACH)), PODS_EACH, lambda *_: {"started": -rng.randrange(9999)}
    )
    pricer, peers, scope = pricing(scenario, reserving=True, cpu=3)
    assert CheapestNodes(pricer, peers, scope, 1).best(1)
    assert pricer.nodes_priced <= NODES // 10


def find_cheapest(scenario):
    pricer, peers, scope = pricing(scenario, cpu=3)
    return CheapestNodes(pricer, peers, scope, 1).best(1)[0]


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda scenario: scenario.delete("Pod", "n7-0"), id="a pod ends"),
        pytest.param(lambda scenario: scenario.put(budget("a", 1, ["n9-0"], app="a")), id="a budget's status"),
        pytest.param(lambda scenario: scenario.put(group("g3-3", 3)), id="a gang's minimum"),
        pytest.param(lambda scenario: scenario.put(node("n5", cpu=PODS_EACH, zone="b")), id="a node's label"),
    ],
)
def test_a_change_does_not_make_the_floors_start_afresh(change):
    scenario = crowded(gangs="singly", allowed=0)
    first = ticks(lambda: find_cheapest(scenario))
    change(scenario)
    assert ticks(lambda: find_cheapest(scenario)) < first / 8


def test_floors_that_are_interrupted_go_on_where_they_were():
    scenario = crowded(gangs="whole", priorities=100, allowed=1)
    expected = find_cheapest(crowded(gangs="whole", priorities=100, allowed=1))
    found = []
    for _ in range(20):
        try:
            with work.allowance(15_000):
                found.append(find_cheapest(scenario))
        except work.Overrun:
            assert not found
    assert 0 < len(found) < 20
    assert set(found) == {expected}


def test_after_one_preemption_in_the_slow_lane_the_next_needs_none():
    scenario = fill(Scenario().put(nodes(1500, cpu=20), budget("all", 0)), 20)
    scenario.put(pod("first", cpu=3, priority=9)).run()
    assert "first" in scenario.placed
    scenario.put(pod("second", cpu=3, priority=9))
    with work.allowance() as meter:
        decision = scenario.next()
    assert isinstance(decision, Evict)
    assert meter.spent < 20_000
