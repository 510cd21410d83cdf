"""What the engine holds follows the pods that exist, not all that there ever were."""

import random
import sys
from collections import Counter
from types import FunctionType, ModuleType

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from py_scheduler.engine import world
from py_scheduler.engine.derive_offline import derive_offline
from py_scheduler.engine.nodes import census, layout, loads
from py_scheduler.engine.nodes.recent import Recent
from py_scheduler.model import memos
from py_scheduler.model.keys import HOSTNAME, RACK, ZONE
from tests.support import owners
from tests.support.heap import reachable
from tests.support.scenario import NAMESPACE, Scenario, affinity, flatten, leaf, node, pod

SPREAD = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}


def wave(number):
    """Under names, labels, label keys, sizes and resources that never come again."""
    tag, size = f"w{number}", f"{100 + number}m"
    elsewhere = {"matchExpressions": [{"key": "pool", "operator": "NotIn", "values": [tag]}]}
    kinds = {
        "apart": {"affinity": affinity("podAntiAffinity", HOSTNAME, app=f"{tag}-apart")},
        "near": {"affinity": affinity("podAffinity", ZONE, **{tag: "near"})},
        "spread": {"topologySpreadConstraints": [SPREAD | {"labelSelector": {"matchLabels": {tag: "spread"}}}]},
        "choosy": {
            "affinity": {
                "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [elsewhere]}}
            },
            "tolerations": [{"key": tag, "operator": "Exists"}],
        },
        "lost": {"nodeSelector": {"pool": tag}},
        "gpu": {"gpu": 1},
        "exotic": {"resources": {f"example.com/{tag}": "1"}},
        "intruder": {"resources": {f"example.com/{tag}-bound": "1"}, "on": "n0"},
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
    """Yields the scenario after each wave has come and gone."""
    scenario = Scenario().put(node(f"n{i}", cpu=8, gpu=2, zone=f"z{i % 2}", rack=f"r{i % 4}") for i in range(8))
    for number in range(1, waves + 1):
        derive_offline(scenario.put(wave(number)).world)
        assert len(scenario.run().placed) == 24
        for kind in ("Pod", "PodGroup", "Workload"):
            for uid in list(scenario.world.uids(kind)):
                scenario.world.delete(kind, uid)
                scenario.run(0)
        scenario.run().changed_groups()
        derive_offline(scenario.world)
        scenario.decisions.clear()
        scenario.world.forest.derived.changed.clear()  # as the controller of derived groups does
        yield scenario


def held_by(root):
    """How many objects of each type it reaches, apart from code and numbers."""
    held = reachable([root], without=(type, ModuleType, FunctionType, int, float))
    return Counter(type(found).__name__ for found in held)


def function_caches():
    """No scheduler refers to these, and yet they last as long as its process."""
    modules = [module for name, module in sys.modules.items() if name.startswith("py_scheduler.")]
    return [value for module in modules for value in vars(module).values() if hasattr(value, "cache_info")]


def test_waves_of_pods_leave_nothing_behind(monkeypatch):
    monkeypatch.setattr(world, "SWEEP_AFTER", sum(each["kind"] == "Pod" for each in wave(1)))
    held = [held_by([scenario.scheduler, function_caches()]) for scenario in play(12)]
    assert held[-1] - held[3] == {}


def history(seed, sweep_every=None):
    """The placements after each of many events. Selectors come again, so that cached counts are used after a rest."""
    rng = random.Random(seed)
    scenario = Scenario().put(node(f"n{i}", cpu=6, zone=f"z{i % 3}") for i in range(6))
    live, seen = [], []
    for step in range(60):
        if live and rng.random() < 0.35:
            scenario.delete("Pod", live.pop(rng.randrange(len(live))))
        else:
            key, about = rng.choice([ZONE, HOSTNAME]), {"app": rng.choice("ab")}
            spread = SPREAD | {"topologyKey": key, "labelSelector": {"matchLabels": about}}
            rules = [{"affinity": affinity(kind, key, **about)} for kind in ("podAffinity", "podAntiAffinity")]
            rule = rng.choice([{}, {}, {"topologySpreadConstraints": [spread]}, *rules])
            live.append(f"p{step}")
            scenario.put(pod(live[-1], cpu=rng.randint(1, 2), labels={"app": rng.choice("ab")}, created=step, **rule))
        seen.append(scenario.run().placed)
        if sweep_every and step % sweep_every == 0:
            scenario.world.cluster.sweep()
            memos.forget()
    return seen


@settings(max_examples=20)
@given(st.integers(0, 2**32), st.integers(1, 8))
def test_neither_sweeps_nor_full_caches_change_a_placement(seed, sweep_every):
    expected = history(seed)
    assert history(seed, sweep_every) == expected
    with pytest.MonkeyPatch.context() as patch:
        for module, size in ((census, "KEPT_QUERIES"), (layout, "MEMO_ENTRIES"), (loads, "KEPT_COLUMNS")):
            patch.setattr(module, size, 2)
        assert history(seed, sweep_every) == expected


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
