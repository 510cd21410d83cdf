"""The search finds what a greedy pass misses, and says "cannot fit" only when that is so."""

import itertools
import random
from collections import Counter

import numpy as np
import pytest

from benchmarks import exact, planted
from py_scheduler.engine.decisions import Bind, Reason
from py_scheduler.engine.nodes.plugin import Filter, Refusal
from py_scheduler.engine.search import planner
from py_scheduler.engine.search.problem import StepBudget
from py_scheduler.engine.search.solver import NoFit
from py_scheduler.model.keys import HOSTNAME, RACK, ZONE
from py_scheduler.model.settings import Profile, Settings
from tests.support.scenario import Scenario, affinity, composite, leaf, node, nodes, schedule

APART = {"labels": {"app": "x"}, "affinity": affinity("podAntiAffinity", HOSTNAME, app="x")}


def app(name, beside=None, key=HOSTNAME, **fields):
    return {"labels": {"app": name}, "affinity": affinity("podAffinity", key, app=beside) if beside else {}, **fields}


def spread(key, **fields):
    rule = {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule"}
    return app("x", topologySpreadConstraints=[rule | {"labelSelector": {"matchLabels": {"app": "x"}}}], **fields)


def first(*items):
    return Scenario().put(*items).next()


def named(parts):
    """Every way to give the parts names."""
    return [dict(zip("abc", order, strict=False)) for order in itertools.permutations(parts)]


def in_any_order(*items):
    yield schedule(*items)
    yield schedule(*items[::-1])


@pytest.mark.parametrize("children", named([leaf(1, 4), leaf(2, 2)]))
def test_one_childs_surplus_leaves_room_for_the_other(children):
    for result in in_any_order(nodes(1, cpu=4), composite(2, **children)):
        assert result.bound == {"a": 2, "b": 2}


@pytest.mark.parametrize("sizes", named([4, 2]))
@pytest.mark.parametrize("pods", [(2, 4), (4, 2)])
def test_the_small_pod_leaves_the_large_node_to_the_large_one(sizes, pods):
    cluster = [node(name, cpu=cpu) for name, cpu in sizes.items()]
    for result in in_any_order(cluster, leaf(2, [{"cpu": cpu} for cpu in pods])):
        assert tuple(sizes[result.placed[f"job-{index}"]] for index in range(2)) == pods


@pytest.mark.parametrize("racks", named([6, 4]))
@pytest.mark.parametrize("sizes", named([3, 3, 4])[:4])
def test_three_leaves_fill_two_racks(racks, sizes):
    cluster = [nodes(count, rack, cpu=1, rack=rack) for rack, count in racks.items()]
    job = composite(3, **{name: leaf(size, topology=RACK) for name, size in sizes.items()})
    for result in in_any_order(cluster, job):
        assert result.bound == sizes
        assert all(len(result.domains(RACK, name)) == 1 for name in sizes)


@pytest.mark.parametrize("pods", [*itertools.permutations([app("x", beside="y", cpu=2), app("y", cpu=2)])])
@pytest.mark.parametrize("sizes", named([{"cpu": 4, "memory": "1Gi"}, {"cpu": 3}]))
def test_affinity_may_name_a_later_member(pods, sizes):
    for result in in_any_order([node(name, **size) for name, size in sizes.items()], leaf(2, list(pods))):
        assert len(result.placed) == 2
        assert len(result.domains(HOSTNAME)) == 1


def test_the_pod_that_is_needed_is_bound_first():
    plan = first(nodes(2), composite(2, a=leaf(1, **app("x", beside="y")), b=leaf(1, **app("y"))))
    assert [placement.pod.name for placement in plan.placements] == ["b-0", "a-0"]


def test_two_pods_may_need_each_other():
    result = schedule(nodes(3), leaf(2, [app("x", beside="y"), app("y", beside="x")]))
    assert (len(result.placed), len(result.domains(HOSTNAME))) == (2, 1)


def test_a_pod_may_wait_for_the_first_of_a_set_with_the_same_affinity():
    assert schedule(nodes(2), leaf(2, [app("y", beside="x"), app("x", beside="x")])).bound == {"job": 2}


def test_a_set_with_affinity_to_itself_is_never_split():
    pods = [app("x", beside="x", key=ZONE, cpu=cpu) for cpu in (1, 1, 2, 2)]
    assert first(node("a", cpu=3, zone="a"), node("b", cpu=3, zone="b"), leaf(4, pods)).verdict.reason is (
        Reason.UNSCHEDULABLE
    )


def test_a_child_beyond_the_minimum_is_placed_if_another_needs_it():
    job = composite(1, a=leaf(1, **app("x", beside="y")), b=leaf(1, **app("y", beside="x")))
    assert schedule(nodes(2), job).bound == {"a": 1, "b": 1}


def test_the_children_that_fit_together_are_chosen():
    job = composite(2, a=leaf(3), b=leaf(2), c=leaf(2))
    assert schedule(nodes(1, cpu=4), job).bound == {"b": 2, "c": 2}


def test_a_hard_spread_with_mixed_sizes_is_met():
    cluster = [node("a", cpu=6, zone="a"), node("b", cpu=5, zone="b"), node("c", cpu=2, zone="c")]
    assert schedule(cluster, leaf(6, [spread(ZONE, cpu=cpu) for cpu in (1, 1, 2, 3, 3, 3)])).bound == {"job": 6}


class NotAfterTheServer(Filter):
    """A rule that depends on the order of arrival."""

    def filter(self, pod, nodes):
        taken = [any(p.pod.labels["app"] == "server" for p in nodes.cluster.on_node(n).values()) for n in nodes.names]
        yield Refusal(np.array(taken, bool), "had the server")


def test_a_users_filter_is_passed_in_the_order_of_the_plan():
    profile = Profile(filters=("NodeResourcesFit", "Own"), custom={"Own": (NotAfterTheServer, {})})
    result = schedule(nodes(1), leaf(3, [app("server"), app("x"), app("x")]), settings=Settings(profiles=(profile,)))
    assert [placement.pod.name for placement in result.decisions[0].placements][2:] == ["job-0"]


@pytest.mark.parametrize("count", [1, 15])
def test_the_search_works_with_resources_unchecked(count):
    settings = Settings(profiles=(Profile(filters=("InterPodAffinity", "NodeAffinity")),))
    # Each pod may use two neighbouring nodes, and one only the last.
    cluster = [node(f"n{i:02}", labels={f"p{i}": "y", f"p{i - 1}": "y"}) for i in range(2 * count + 1)]
    pods = [{"nodeSelector": {f"p{i}": "y"}} for i in range(2 * count + 1)]
    assert schedule(cluster, leaf(len(pods), pods[::-1], cpu=99, **APART), settings=settings).bound == {
        "job": len(pods)
    }


def fleet(count=96):
    return [node(f"n{i}", cpu=64, gpu=8, zone=f"z{min(2, i // 44)}", rack=f"r{i // 8}") for i in range(count)]


def leaves(sizes, **fields):
    return composite(len(sizes), **{f"l{index}": leaf(size, **fields) for index, size in enumerate(sizes)})


HOPELESS = {
    "one GPU short": leaf(97, [{"gpu": 8}] * 96 + [{"gpu": 1}]),
    "too few racks": leaves([5] * 13, gpu=8, topology=RACK),
    "too few racks for leaves of several sizes": leaves([5, 6, 7] * 4 + [5], gpu=8, topology=RACK),
    "no two fit one node": leaf(97, [{"gpu": 5}] * 50 + [{"gpu": 6}] * 47),
    "one pod a node": leaf(97, **APART),
    "one pod a node, over several leaves": leaves([40, 30, 27], **APART),
    "one pod a node, in several shapes": leaf(97, [{"cpu": 1}] * 50 + [{"cpu": 2}] * 47, **APART),
    "one pod a rack": leaf(13, labels={"app": "x"}, affinity=affinity("podAntiAffinity", RACK, app="x")),
    "a spread with one small zone": leaf(30, **spread(ZONE, gpu=8)),
    "a spread over several leaves": leaves([15, 15], **spread(ZONE, gpu=8)),
    "affinity to itself in a small domain": leaf(30, **app("x", beside="x", key=RACK, gpu=4)),
    "affinity to nobody": leaf(30, **app("x", beside="y")),
}


@pytest.mark.parametrize("case", HOPELESS)
def test_a_hopeless_tree_is_proved_so(case):
    assert first(fleet(), HOPELESS[case]).verdict.reason is Reason.UNSCHEDULABLE


def test_a_search_that_gives_up_says_so_and_leaves_nothing_behind():
    rng = random.Random(0)
    pods = [{"cpu": 2 * rng.randint(150, 190)} for _ in range(59)]
    pods.append({"cpu": 20 * 1021 - 10 - sum(each["cpu"] for each in pods)})
    # Even sizes leave at least 1 free on each of the 20 nodes, but only 10 are to spare.
    result = Scenario().put(nodes(20, cpu=1021), leaf(60, pods))
    verdict = result.next().verdict
    assert verdict.reason is Reason.SEARCH_GAVE_UP
    assert "may still fit" in verdict.message
    assert not result.world.cluster.placements


def test_a_gang_larger_than_the_budget_is_placed():
    assert isinstance(first(nodes(30, cpu=110), leaf(3000)), Bind)


def test_a_large_gang_on_many_nodes_still_gets_the_best_scored():
    cluster = [node(f"n{index}", cpu=64 if index % 11 == 0 else 4) for index in range(1100)]
    plan = first(cluster, leaf(100, memory="1Gi"))
    assert {placement.node for placement in plan.placements} == {f"n{index}" for index in range(0, 1100, 11)}


def test_surplus_that_takes_many_rounds_is_bound_over_several_plans():
    result = schedule(nodes(400, cpu=1), leaf(1, 400, preferred=(HOSTNAME,)))
    assert result.bound == {"job": 400}
    assert len(result.decisions) > 1


def test_a_share_of_the_budget_ends_early_and_leaves_the_rest():
    budget = StepBudget(100)
    with budget.share(0.25):
        while True:
            budget.spend()
    assert budget.spent == 26
    budget.spend(74)


@pytest.mark.parametrize(("coupled", "seeds"), [(False, [*range(100), 363]), (True, [*range(40), 128])])
def test_small_instances_agree_with_an_exact_solver(coupled, seeds):
    outcomes = {seed: exact.outcome(exact.generate(seed, coupled=coupled)) for seed in seeds}
    assert {seed: outcome for seed, outcome in outcomes.items() if outcome not in exact.RIGHT} == {}
    assert {"feasible, placed", "infeasible, proved"} <= set(outcomes.values())


@pytest.mark.parametrize("flags", [[], ["--leaning"]])
def test_the_exact_benchmark_fails_a_search_that_always_gives_up(flags, monkeypatch, capsys):
    arguments = ["--instances", "12", *flags]
    assert exact.main(arguments) == 0
    monkeypatch.setattr(planner, "solve", lambda *_: NoFit.GAVE_UP)
    assert exact.main(arguments) == 1
    assert "FAILED: placed 0 of" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("counts", "passes"),
    [
        ({exact.PLACED: 95, exact.MISSED: 5}, True),
        ({exact.PLACED: 94, exact.MISSED: 6}, False),
        ({exact.PLACED: 99, "feasible, proved": 1}, False),
        ({"infeasible, gave up": 100}, False),
    ],
)
def test_the_exact_benchmark_allows_a_few_misses_and_no_wrong_answer(counts, passes):
    assert (not exact.failures(Counter(counts), exact.TARGET)) is passes


@pytest.mark.parametrize("family", planted.FAMILIES)
def test_a_planted_placement_is_found_and_the_same_one_each_time(family):
    instance = planted.generate(family, 0)
    found = instance.first_answer()
    assert instance.faults(found) == []
    assert instance.first_answer() == found


def test_the_checker_sees_a_bad_placement():
    instance = planted.generate("nested", 0)
    found = instance.first_answer()
    assert any("overfull" in fault for fault in instance.faults(dict.fromkeys(found, "n0")))
    assert any(" is in " in fault for fault in instance.faults(dict(zip(found, sorted(found.values()), strict=True))))
    assert "the root is not satisfied" in instance.faults(dict(list(found.items())[1:]))
