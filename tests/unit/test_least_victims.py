"""Victims are the cheapest for the whole plan, and pods above a minimum preempt too."""

from collections import Counter

import pytest

from benchmarks import exact_victims
from py_scheduler.engine.decisions import Bind, Evict
from py_scheduler.engine.verdicts.facts import AwaitsBinds
from py_scheduler.model.pods import State
from tests.support.scenario import Scenario, composite, leaf, node, nodes, pod, schedule
from tests.unit.test_preemption import HIGH, evictions, running

UNREACHABLE = [{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]


def whole_gang(name, *on):
    return leaf(need=len(on), whole=True, pods=[{"on": each} for each in on]).named(name)


def test_five_nodes_cost_five_pods_of_whole_gangs_and_not_seven():
    gangs = [whole_gang("a", "n0", "n1"), whole_gang("b", "n2", "n3"), whole_gang("c", "n4", "n5", "n6")]
    result = schedule(nodes(7, cpu=1), gangs, leaf(need=5, **HIGH))
    assert (len(result.evicted), result.bound["job"]) == (5, 5)


def test_victims_match_an_exact_solvers():
    counts = Counter(exact_victims.outcome(exact_victims.generate(seed)) for seed in range(1000, 1100))
    assert exact_victims.failures(counts) == []
    assert counts[exact_victims.CHEAPEST] > 25


def test_pods_above_a_minimum_preempt_as_lone_pods_do():
    result = schedule(nodes(1, cpu=3), running("n0", 2), leaf(need=1, pods=[{"on": "n0"}, {}, {}], **HIGH))
    assert (sorted(result.evicted), result.bound) == (["n0-0", "n0-1"], {"job": 3})


@pytest.mark.parametrize(("others", "evicted"), [(1, 3), (3, 1), (4, 0)])
def test_surplus_takes_only_the_surplus_of_another_gang(others, evicted):
    other = leaf(need=others, pods=4, on="n0").named("other")
    result = schedule(nodes(1, cpu=5), other, leaf(need=1, pods=5, **HIGH)).run()
    assert (len(result.evicted), result.bound) == (evicted, {"job": 1 + evicted, "other": 4 - evicted})


def test_surplus_never_evicts_a_gang_that_goes_only_whole():
    assert schedule(nodes(1, cpu=3), whole_gang("other", "n0", "n0"), leaf(need=1, pods=3, **HIGH)).evicted == []


def test_a_further_child_preempts_only_if_all_of_it_then_fits():
    tree = composite(need=1, a=leaf(need=2, **HIGH), b=leaf(need=2, **HIGH))
    assert schedule(nodes(1, cpu=3), running("n0"), tree).evicted == []
    assert schedule(nodes(1, cpu=4), running("n0", 2), tree).bound == {"a": 2, "b": 2}


def test_surplus_is_bound_as_its_victims_go_and_the_rest_of_the_room_stays_held():
    gang = leaf(need=1, pods=[{"on": "n0"}, {}, {}], **HIGH)
    result = Scenario().put(nodes(3, cpu=1), running("n1"), running("n2"), gang)
    assert sorted(*evictions(result.decide())) == ["n1-0", "n2-0"]
    (bind,) = [each for each in result.delete("Pod", "n1-0").decide(1) if isinstance(each, Bind)]
    result.delete("Pod", "n2-0").put(pod("recreated"))
    assert not any(isinstance(each, Bind | Evict) for each in result.decide(1))
    result.scheduler.bind_finished(bind, (), {}, result.now)
    assert (result.run().bound, result.evicted) == ({"job": 3}, [])


def test_a_later_wave_of_a_job_may_break_a_gang():
    owned = {"owner": ("Job", "job"), **HIGH}
    waves = leaf(need=2, pods=[{"on": "n0"}, {"on": "n0"}], **owned)
    result = schedule(nodes(1, cpu=2), waves).turn(State.SUCCEEDED, "job-0", "job-1")
    result.put(whole_gang("other", "n0", "n0"), [pod(f"job-{i}", group="job", **owned) for i in (2, 3)]).run()
    assert sorted(result.evicted) == ["other-0", "other-1"]
    assert result.placed == {"job-2": "n0", "job-3": "n0"}


@pytest.mark.parametrize(
    "change",
    [
        lambda result: result.put(node("n0", cpu=1, taints=UNREACHABLE)),
        lambda result: result.put(node("n0", cpu=1, unschedulable=True)),
        lambda result: result.delete("Node", "n0"),
        lambda result: result.put(pod("squatter", on="n0", priority=20)),
    ],
    ids=["unreachable", "cordoned", "deleted", "taken"],
)
def test_a_nomination_whose_node_no_longer_serves_is_replaced_at_once(change):
    result = Scenario().put(nodes(2, cpu=1), running("n0"), running("n1", priority=1), pod("urgent", **HIGH))
    assert evictions(result.decide()) == [["n0-0"]]
    result.put(running("n0", deleted=600)).decide(1)
    assert evictions(change(result).decide(1)) == [["n1-0"]]


def test_a_nomination_outlasts_a_harmless_change_to_its_node():
    result = Scenario().put(nodes(2, cpu=1), running("n0"), running("n1", priority=1), pod("urgent", **HIGH))
    result.decide()
    result.put(node("n0", cpu=1, labels={"new": "label"}), pod("tiny", cpu=0, on="n0"))
    assert evictions(result.decide(1)) == []


def test_an_urgent_pod_says_which_bind_is_in_its_way_and_gets_that_room():
    result = Scenario().put(nodes(1, cpu=1), pod("slow"))
    (bind,) = result.decide()
    result.put(pod("urgent", **HIGH)).decide(1)
    assert result.verdict("urgent", "Pod").finding == AwaitsBinds(result.pod("urgent").ref, (result.pod("slow").ref,))
    result.scheduler.bind_finished(bind, [result.pod("slow").uid], {}, result.now)
    assert result.run().placed == {"urgent": "n0"}
