"""What the engine holds follows the pods that exist, not all that there ever were."""

import gc
from collections import Counter
from types import FunctionType, ModuleType

import pytest

from py_scheduler.engine import world
from py_scheduler.engine.derived.offline import derive_offline
from py_scheduler.engine.nodes.recent import Recent
from py_scheduler.model.keys import HOSTNAME, RACK, ZONE
from tests.support import owners
from tests.support.scenario import NAMESPACE, Scenario, affinity, flatten, leaf, node, pod


def wave(number):
    """Under names, labels, label keys and sizes that never come again."""
    tag, size = f"w{number}", f"{100 + number}m"
    spread = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    elsewhere = {"matchExpressions": [{"key": "pool", "operator": "NotIn", "values": [tag]}]}
    kinds = {
        "apart": {"affinity": affinity("podAntiAffinity", HOSTNAME, app=f"{tag}-apart")},
        "near": {"affinity": affinity("podAffinity", ZONE, **{tag: "near"})},
        "spread": {"topologySpreadConstraints": [spread | {"labelSelector": {"matchLabels": {tag: "spread"}}}]},
        "choosy": {
            "affinity": {
                "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [elsewhere]}}
            },
            "tolerations": [{"key": tag, "operator": "Exists"}],
        },
        "lost": {"nodeSelector": {"pool": tag}},
        "gpu": {"gpu": 1},
    }
    made = [
        pod(f"{tag}-{kind}-{index}", cpu=size, labels={"app": f"{tag}-{kind}", tag: kind}, **fields)
        for kind, fields in kinds.items()
        for index in range(3)
    ]
    made += [pod(f"{tag}-port", cpu=size, port=1000 + number), pod(f"{tag}-huge", cpu=100 + number, priority=number)]
    made += leaf(3, cpu=size, topology=RACK).named(f"{tag}-gang") + leaf(9, cpu=8).named(f"{tag}-hopeless")
    made += [owners.workload(tag, owners.part("a", 2)), *owners.workload_pods(tag, "a", 2, key=tag)]
    for manifest in made:
        manifest["metadata"]["namespace"] = NAMESPACE
    return flatten(made)


def play(waves):
    """Yields the scenario and its placements after each wave has come and gone."""
    scenario = Scenario().put(node(f"n{i}", cpu=8, gpu=2, zone=f"z{i % 2}", rack=f"r{i % 4}") for i in range(8))
    for number in range(1, waves + 1):
        derive_offline(scenario.put(wave(number)).world)
        placed = scenario.run().placed
        for kind in ("Pod", "PodGroup", "Workload"):
            for uid in list(scenario.world.uids(kind)):
                scenario.world.delete(kind, uid)
                scenario.run(0)
        list(scenario.run().scheduler.statuses())
        derive_offline(scenario.world)
        scenario.decisions.clear()
        scenario.world.forest.ledger.changed.clear()  # as the controller of derived groups does
        yield scenario, placed


def held_by(root):
    """How many objects of each type it reaches, apart from code and numbers."""
    seen, todo = {}, [root]
    while todo:
        found = todo.pop()
        if id(found) not in seen and not isinstance(found, type | ModuleType | FunctionType | int | float):
            seen[id(found)] = found
            todo += gc.get_referents(found)
            todo += found if isinstance(found, dict) else ()
    return Counter(type(found).__name__ for found in seen.values())


def test_waves_of_pods_leave_nothing_behind(monkeypatch):
    monkeypatch.setattr(world, "SWEEP_AFTER", sum(each["kind"] == "Pod" for each in wave(1)))
    held = [held_by(scenario.scheduler) for scenario, _ in play(12)]
    assert held[-1] - held[3] == {}


def test_sweeps_change_no_placement(monkeypatch):
    unswept = [placed for _, placed in play(3)]
    assert [len(placed) for placed in unswept] == [21] * 3
    monkeypatch.setattr(world, "SWEEP_AFTER", 1)
    assert [placed for _, placed in play(3)] == unswept


@pytest.fixture
def dropped():
    return []


def test_a_sweep_drops_what_was_not_used_since_the_last(dropped):
    cache = Recent(10, dropped.append)
    for key in "abc":
        cache.get(key, key.upper)
    cache.sweep()
    assert (cache.get("a", pytest.fail), cache.peek("b"), dropped) == ("A", "B", [])
    cache.sweep()
    assert (dropped, cache.get("b", lambda: "anew")) == (["b", "c"], "anew")


def test_a_full_cache_drops_the_least_recently_used(dropped):
    cache = Recent(2, dropped.append)
    cache.get("a", lambda: None)
    cache.sweep()
    for key in "bcbd":
        cache.get(key, lambda: None)
    assert dropped == ["a", "c"]
