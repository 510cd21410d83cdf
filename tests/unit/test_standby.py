"""A world that a standby has fed for long is like one that has just been listed."""

import random

import pytest

from benchmarks.decisions.history import draw
from py_scheduler.engine import world
from py_scheduler.engine.standby import forget_the_past
from tests.support.scenario import Scenario, flatten, node, record
from tests.unit.test_turnover import function_caches, held_by, wave


@pytest.mark.parametrize("seed", range(20))
def test_it_decides_as_after_a_cold_start(seed):
    rng, warm, existing = random.Random(seed), Scenario(), []
    for tick in draw(seed):
        existing += flatten(tick.arrivals)
        warm.put(tick.arrivals)
        for gone in rng.sample(existing, rng.randint(0, 1)):
            existing.remove(gone)
            warm.world.delete(record(gone).ref.kind, record(gone).uid)
        forget_the_past(warm.world)
    cold = Scenario().put(existing)
    warm.now = cold.now = tick.now
    assert warm.run().placed == cold.run().placed
    assert warm.scheduler.view() == cold.scheduler.view()
    assert warm.changed_groups() == cold.changed_groups()


def test_waves_of_pods_groups_and_nodes_leave_nothing_behind(monkeypatch):
    monkeypatch.setattr(world, "SWEEP_AFTER", sum(each["kind"] == "Pod" for each in wave(1)))
    standby, held = Scenario(), []
    for number in range(1, 13):
        standby.put(node(f"n{number}"), wave(number))
        forget_the_past(standby.world)
        for kind in ("Pod", "PodGroup", "Workload", "Node"):
            for uid in list(standby.world.uids(kind)):
                standby.world.delete(kind, uid)
        forget_the_past(standby.world)
        held.append(held_by([standby.scheduler, function_caches()]))
    assert held[-1] - held[3] == {}
