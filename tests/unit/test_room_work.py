"""Preemption and reservation spend work as they go, so that a long attempt can be paused anywhere."""

import sys

import pytest

from py_scheduler.engine import work
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.policy import Claim
from py_scheduler.engine.room.displacement import displace
from py_scheduler.engine.room.disruption_budgets import DisruptionBudgets, SpentBudgets
from py_scheduler.engine.room.finishers import Finishers
from py_scheduler.engine.room.victims import Victims
from py_scheduler.engine.roots import root_at
from py_scheduler.engine.search.problem import StepBudget
from py_scheduler.model import keys
from py_scheduler.model.meta import Ref
from tests.support.crowded import fill
from tests.support.scenario import Scenario, group, leaf, nodes


def longest_stretch(action):
    """The most lines of `engine/room` that run between two calls of `spend`."""
    longest = lines = 0

    def trace(frame, event, _):
        nonlocal longest, lines
        if frame.f_code is work.spend.__code__:
            lines = 0
        elif "engine/room/" in frame.f_code.co_filename:
            lines += event == "line"
            longest = max(longest, lines)
            return trace
        return None

    former = sys.gettrace()
    sys.settrace(trace)
    try:
        action()
    finally:
        sys.settrace(former)
    return longest


@pytest.mark.parametrize("reserving", [False, True])
@pytest.mark.parametrize(
    ("members", "victims"),
    [
        pytest.param(lambda pods: pods, {}, id="a gang that needs every node"),
        pytest.param(lambda pods: 1, {keys.POD_GROUP: "all"}, id="one unit that fills every node"),
    ],
)
def test_no_stretch_between_two_charges_grows_with_the_pods(members, victims, reserving, monkeypatch):
    monkeypatch.setattr(work, "_SORTED_AT_ONCE", 16)
    monkeypatch.setattr(work, "_BATCH", 8)

    def stretch(each):
        pods = 50 * each
        scenario = fill(
            Scenario().put(nodes(50, cpu=each, pods=999), group("all", pods, whole=True)), each, labels=victims
        )
        world = scenario.put(leaf(members(pods), priority=9)).world
        root, cluster = root_at(Ref("PodGroup", "default", "job"), world), world.cluster
        budgets = {"budgets": DisruptionBudgets(cluster.objects), "spent": SpentBudgets()}
        candidates = (
            Finishers(root, world, cluster, 0)
            if reserving
            else Victims(root, world=world, cluster=cluster, claim=Claim(root.priority), now=0, **budgets)
        )
        rules, found = scenario.scheduler.rules[keys.SCHEDULER_NAME], []
        lines = longest_stretch(
            lambda: found.append(displace(root.goal(), rules, Nodes(cluster), candidates, StepBudget(1)))
        )
        assert len(found[0].placements) == members(pods)
        return lines

    assert stretch(10) < 500  # which is one line for each pod
