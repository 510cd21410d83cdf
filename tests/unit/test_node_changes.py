"""An engine that has followed changes to its nodes answers as one that has just been started, and reads few nodes."""

import random

import numpy as np
import pytest
from msgspec.structs import replace

from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.sharing.reach import Pools, Reach
from py_scheduler.engine.waking.slots import Slots
from py_scheduler.model import keys
from py_scheduler.model.pods import Pod, State
from py_scheduler.plugins.dynamic_resources import DynamicResources
from tests.support import devices, living
from tests.support.crowded import ticks
from tests.support.scenario import GPU, Scenario, node, pod, record
from tests.support.teams import MODEL

NODES = 240
PODS = [each for number in range(60) for each in map(record, living.job(number)) if isinstance(each, Pod)]


def changed(rng, number):
    made, other = living.machine(number), living.machine(rng.randrange(NODES))
    match rng.randrange(5):
        case 0:
            made["status"]["images"] = other["status"]["images"]
        case 1:
            made["status"]["images"] = [
                {"names": [living.image(n)], "sizeBytes": rng.randrange(2) << 40} for n in (1, 2)
            ]
        case 2:
            made["metadata"]["labels"] = other["metadata"]["labels"] | {keys.HOSTNAME: made["metadata"]["name"]}
        case 3:
            made["spec"] = {"unschedulable": True, "taints": [{"key": "odd", "effect": "NoSchedule"}]}
        case 4:
            made["status"]["allocatable"] |= {"cpu": str(rng.randrange(1, 200)), GPU: str(rng.randrange(17))}
    return made


def answers(scenario, new):
    rules, nodes = scenario.scheduler.rules[keys.SCHEDULER_NAME], Nodes(scenario.world.cluster)
    feasible = nodes.where(rules.feasible(new, nodes))
    scores = rules.weighted_scores(new, feasible) if feasible else {}
    return list(feasible.names), {name: points.tolist() for name, points in scores.items()}


@pytest.mark.parametrize("seed", range(4))
def test_filters_and_scores_after_changes_equal_those_of_a_new_start(seed):
    rng, slots = random.Random(seed), Slots()
    machines = {number: living.machine(number) for number in range(NODES)}
    running = [record(each) for each in (*living.owners(300), *(living.running(n, NODES) for n in range(300)))]

    def started():
        scenario = Scenario().put(machines.values())
        for each in running:
            scenario.world.put(each)
        return scenario

    old, scored = started(), set()
    for _ in range(12):
        for number in rng.sample(range(NODES + 5), rng.choice([1, 1, 1, 4, 120])):
            if rng.random() < 0.2:
                machines.pop(number, None)
                old.delete("Node", f"node-{number}")
            else:
                machines[number] = changed(rng, number)
                old.put(machines[number])
        cluster, fresh = old.world.cluster, started()
        for new in rng.sample(PODS, 12) * 2:  # some arrays are kept only from their second use
            found = answers(old, new)
            assert found == answers(fresh, new)
            scored.update(found[1])
        slots.renew(old.world.take_news().nodes, cluster.nodes)
        assert [{slot} for slot in slots.by_position(cluster.layout)] == [slots.of([n]) for n in cluster.layout.names]
    assert {"ImageLocality", "NodeAffinity", "PodTopologySpread", "AcceleratorPacking"} <= scored


def test_a_copy_of_the_cluster_keeps_the_images_that_it_was_made_with():
    scenario = Scenario().put(map(living.machine, range(20)))
    image = next(iter(scenario.world.cluster.nodes["node-0"].images))
    copy, before = scenario.world.cluster.copy(), dict(scenario.world.cluster.images.of(image).sizes.by_node)
    scenario.delete("Node", *before)
    assert scenario.world.cluster.images.of(image) is None
    assert copy.images.of(image).sizes.by_node == before


def test_an_image_that_one_node_pulls_is_not_looked_for_on_the_others():
    scenario = Scenario().put(map(living.machine, range(1000)))
    (score,) = (each.plugin for each in scenario.scheduler.rules[keys.SCHEDULER_NAME].scores if "Image" in each.name)

    def cost():
        return ticks(lambda: score.score(PODS[0], Nodes(scenario.world.cluster)))

    assert scenario.world.cluster.layout
    first, made = cost(), living.machine(0)
    made["status"]["images"].append({"names": list(PODS[0].shape.images), "sizeBytes": 1 << 30})
    scenario.put(made)
    assert cost() < first / 5


@pytest.mark.parametrize("seed", range(4))
def test_what_pools_can_use_follows_the_nodes(seed):
    rng, scenario = random.Random(seed), Scenario().put(map(living.machine, range(NODES)))
    rules = scenario.scheduler.rules
    reaches = list(dict.fromkeys(map(Reach.of, PODS)))
    for _ in range(10):
        nodes = Nodes(scenario.put(changed(rng, rng.randrange(NODES))).world.cluster)
        models, offered = nodes.layout.domains(MODEL), nodes.allocatable(GPU)
        for _ in range(3):
            demand = {reach: rng.randrange(200) for reach in rng.sample(reaches, 2)}
            allowed = np.array([~rules[each.pod.scheduler].statically_refused(each.pod, nodes) for each in demand]).T
            pools = Pools(demand, rules, nodes, models)
            total, nothing = pools.total(offered), pools.total(0 * offered)
            for model in (None, *range(1, len(models.values))):
                counted = offered if model is None else offered * (models.ids == model)
                by_pool = (
                    min(counted[(allowed == pool).all(axis=1)].sum(), pool @ list(demand.values()))
                    for pool in np.unique(allowed, axis=0)
                )
                assert pools.usable(model, total, nothing, nothing) == sum(by_pool)
                assert pools.open_to_all(model, total) == counted[allowed.all(axis=1)].sum()


def with_devices(count):
    sizes = [devices.template(f"gpus-{size}", gpu=size) for size in (1, 2, 3)]
    return devices.WithDevices(sizes, devices.machines(count), pod("first", **devices.like("gpus-1"))).run()


@pytest.mark.parametrize("count", [3, 130])
@pytest.mark.parametrize("seed", range(3))
def test_answers_about_devices_after_changes_equal_those_of_a_new_index(seed, count):
    rng, scenario, seen = random.Random(seed), with_devices(count), set()
    for turn in range(30):
        for _ in range(rng.choice([0, 1, 1, 3, 200])):
            name = f"n{rng.randrange(count + 2)}"
            match rng.randrange(3):
                case 0:
                    scenario.delete("Node", name)
                case 1:
                    scenario.put(node(name, cpu=64, zone=f"z{turn}"))
                case 2:
                    scenario.put(devices.machine(name, rng.randrange(1, 5)))
        if rng.random() < 0.4:
            scenario.delete("Pod", f"p{rng.randrange(turn + 1)}")
        scenario.put(pod(f"p{turn}", **devices.like(f"gpus-{rng.randint(1, 3)}"))).run()
        cluster, demand = scenario.world.cluster, scenario.pod(f"p{turn}")
        kept, fresh = (device_answers(scenario, demand, each) for each in (cluster, cluster.copy()))
        assert kept == fresh
        seen.update(kept[0])
    assert len(seen) > 1


def device_answers(scenario, like, cluster):
    """For one more pod of that kind: the room on each node, and the refusals."""
    (plugin,) = (
        each for each in scenario.scheduler.rules[keys.SCHEDULER_NAME].filters if type(each) is DynamicResources
    )
    probe, nodes = replace(like, uid="probe", node=None, state=State.PENDING), Nodes(cluster)
    refusals = {each.reason: each.nodes.tolist() for each in plugin.filter(probe, nodes) if each.nodes.any()}
    return plugin.room(probe, nodes, np.full(len(nodes), 100)).tolist(), refusals


def test_the_pod_with_a_claim_after_a_change_of_one_node_does_not_ask_all_nodes_again():
    scenario = with_devices(500)

    def cost(name):
        return ticks(scenario.put(pod(name, **devices.like("gpus-2"))).run)

    first = cost("a")
    scenario.put(node("n7", cpu=64, zone="b"))
    assert cost("b") < first / 2
