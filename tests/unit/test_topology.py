"""Required and preferred topology, and rank order."""

from collections import Counter
from itertools import groupby

import pytest

from py_scheduler.engine.decisions import Reason
from py_scheduler.model.keys import HOSTNAME, RACK, ZONE
from py_scheduler.model.pods import State
from tests.support.scenario import Scenario, composite, group, leaf, node, nodes, pod, schedule

BLOCK = "example.com/block"


def racks(zone=None, cpu=1, **sizes):
    """For each rack, so many nodes."""
    return [nodes(count, f"{zone or ''}{rack}", cpu=cpu, zone=zone, rack=rack) for rack, count in sizes.items()]


def label(result, name, key):
    return result.world.cluster.nodes[result.placed[name]].labels[key]


def per(result, key):
    return Counter(label(result, name, key) for name in result.placed)


def runs(result, key, count):
    """The lengths of the stretches of ranks that share a domain."""
    return [len(list(run)) for _, run in groupby(label(result, f"job-{rank}", key) for rank in range(count))]


def test_the_tightest_domain_that_fits_wins():
    assert schedule(racks(a=6, b=2, c=4, d=5), leaf(3, topology=RACK)).domains(RACK) == {"c"}


def test_nodes_without_the_label_are_out():
    result = schedule(nodes(4), leaf(2, topology=RACK))
    assert result.reasons["job-0"] == f"job needs nodes with the label {RACK}, and none is within reach."
    assert result.put(racks(a=2)).run().domains(RACK) == {"a"}


def test_a_gang_that_fits_only_across_racks_waits():
    result = schedule(racks(a=2, b=3), leaf(4, topology=RACK))
    assert result.verdict("job").reason is Reason.UNSCHEDULABLE
    assert result.reasons["job-0"].startswith(f"job needs 4 pods in one {RACK}; the best, b, fits 3.")


def test_sums_that_flatter_a_rack_do_not_decide():
    cluster = [nodes(2, "a", cpu=5, rack="a"), nodes(3, "b", cpu=5, rack="b")]
    assert schedule(cluster, leaf(3, [{"cpu": 4}, {"cpu": 3}, {"cpu": 3}], topology=RACK)).domains(RACK) == {"b"}


def test_required_keys_nest():
    cluster = [
        node(f"{zone}{block}{rack}", cpu=2, zone=zone, rack=f"r{rack}", labels={BLOCK: f"b{block}"})
        for zone, blocks in {"x": [3, 1], "y": [2, 2]}.items()
        for block, count in enumerate(blocks)
        for rack in range(count)
    ]
    halves = {
        half: composite(2, topology=BLOCK, **{f"{half}{n}": leaf(2, topology=RACK) for n in range(2)}) for half in "pq"
    }
    result = schedule(cluster, composite(2, topology=ZONE, **halves))
    assert len(result.placed) == 8
    assert result.domains(ZONE) == {"y"}
    assert [len(result.domains(BLOCK, half)) for half in "pq"] == [1, 1]
    assert [len(result.domains(RACK, name)) for name in result.bound] == [1] * 4


def test_a_rack_name_in_two_zones_is_two_racks_under_a_zone():
    job = composite(1, topology=ZONE, workers=leaf(4, topology=RACK))
    result = schedule(racks("x", a=2, b=2), racks("y", a=3), job)
    assert result.bound == {}
    assert result.put(node("more", cpu=1, zone="y", rack="a")).run().domains(ZONE) == {"y"}


def test_a_replacement_stays_in_the_domain_after_a_restart():
    survivors = [group("job", 3, topology=RACK), pod("job-0", group="job", on="a0"), pod("job-1", group="job", on="a1")]
    result = schedule(racks(a=2, b=9), survivors, pod("job-2", group="job"))
    assert f"held to {RACK}=a" in result.reasons["job-2"]
    assert result.put(node("more", rack="a")).run().placed["job-2"] == "more"


def test_a_running_child_pins_its_siblings_zone():
    job = composite(2, topology=ZONE, old=leaf(1, on="ya0"), new=leaf(2, topology=RACK))
    result = schedule(racks("x", a=2), racks("y", a=2, b=5), job)
    assert {result.placed["new-0"], result.placed["new-1"]} <= {f"yb{index}" for index in range(5)}


def test_terminating_members_pin_nothing():
    result = schedule(racks(a=2, b=3), leaf(2, topology=RACK)).turn(State.TERMINATING, "job-0", "job-1")
    assert result.put(pod("new-0", group="job"), pod("new-1", group="job")).run().domains(RACK, "new") == {"b"}


def test_surplus_stays_in_the_required_domain():
    result = schedule(racks(a=2, b=4, c=3), leaf(2, 6, topology=RACK))
    assert per(result, RACK) == {"b": 4}


def test_a_domain_with_room_for_the_surplus_too_is_better():
    assert per(schedule(racks(a=2, b=9, c=5), leaf(2, 5, topology=RACK)), RACK) == {"c": 5}


def test_a_further_child_stays_in_the_roots_zone():
    job = composite(1, topology=ZONE, **{name: leaf(2, topology=RACK) for name in "pqr"})
    assert per(schedule(racks("x", a=2), racks("y", a=2, b=2), job), ZONE) == {"y": 4}


def test_the_pods_of_a_basic_group_share_its_domain():
    result = schedule(racks(a=3, b=3), leaf(pods=5, topology=RACK))
    assert list(per(result, RACK).values()) == [3]


@pytest.mark.parametrize(
    "job",
    [leaf(None, 3, topology=RACK), leaf(None, 3, preferred=(RACK,)), composite(topology=RACK, a=leaf(1), b=leaf(2))],
    ids=["required", "preferred", "gangs"],
)
def test_the_first_part_of_a_basic_group_leaves_room_for_the_rest(job):
    assert per(schedule(racks(a=1, b=3, c=2), job), RACK) == {"b": 3}


def test_the_gangs_under_a_basic_group_share_its_domain():
    job = composite(topology=ZONE, **{name: leaf(2, topology=RACK) for name in "pqr"})
    assert list(per(schedule(racks("x", a=2, b=2), racks("y", a=2, b=2), job), ZONE).values()) == [4]


@pytest.mark.parametrize(
    ("size", "wanted"),
    [
        (3, {("x", "b"): 3}),
        (5, {("y", "a"): 5}),
        (7, {("x", "b"): 4, ("x", "c"): 3}),
        (9, {("x", "a"): 2, ("x", "b"): 4, ("x", "c"): 3}),
    ],
)
def test_preferred_levels_are_tried_narrowest_first(size, wanted):
    cluster = [racks("x", a=2, b=4, c=3), racks("y", a=6)]
    if size == 3:
        cluster.append(pod("other", on="xc0"))
    result = schedule(cluster, leaf(size, preferred=(RACK, ZONE)))
    members = [name for name in result.placed if name != "other"]
    assert Counter((label(result, name, ZONE), label(result, name, RACK)) for name in members) == wanted


def test_a_preference_that_cannot_be_met_uses_the_fewest_domains():
    result = schedule(racks(a=1, b=2, c=5, d=1, e=4, f=3), leaf(11, preferred=(RACK,)))
    assert per(result, RACK) == {"c": 5, "e": 4, "b": 2}


def test_a_composite_uses_the_fewest_domains_too():
    job = composite(4, preferred=(ZONE,), **{name: leaf(2, topology=RACK) for name in "pqrs"})
    cluster = [racks("w", a=2), racks("x", b=2, c=2), racks("y", d=2), racks("z", e=2, f=2)]
    assert per(schedule(cluster, job), ZONE) == {"x": 4, "z": 4}


def test_a_preference_never_blocks():
    assert schedule(racks(a=1), nodes(2, cpu=1), leaf(3, preferred=(HOSTNAME, RACK, ZONE))).bound == {"job": 3}


def test_a_preference_works_inside_the_required_domain():
    result = schedule(racks("x", a=2, b=2), racks("y", a=1, b=4), leaf(4, topology=ZONE, preferred=(RACK,)))
    assert (result.domains(ZONE), result.domains(RACK)) == ({"y"}, {"b"})


def test_a_preference_survives_a_failed_greedy_pass():
    sizes = [{"cpu": cpu} for cpu in (5, 5, 4, 3, 3)]
    cluster = [node(f"{index}{rack}", cpu=10, rack=rack) for rack in "ab" for index in range(2)]
    assert len(schedule(cluster, leaf(5, sizes, preferred=(RACK,))).domains(RACK)) == 1


def test_a_preference_that_only_the_sums_allow_is_dropped():
    cluster = [node(f"{index}{rack}", cpu=10, rack=rack) for rack in "ab" for index in range(2)]
    result = schedule(cluster, leaf(4, [{"cpu": cpu} for cpu in (7, 5, 4, 4)], preferred=(RACK,)))
    assert (len(result.placed), result.domains(RACK)) == (4, {"a", "b"})


def test_a_pin_holds_when_the_greedy_pass_fails():
    cluster = [nodes(2, "a", cpu=10, rack="a"), nodes(2, "b", cpu=10, rack="b"), node("home", cpu=1, rack="b")]
    result = schedule(cluster, leaf(6, [{"on": "home"}, *({"cpu": cpu} for cpu in (5, 5, 4, 3, 3))], topology=RACK))
    assert (len(result.placed), result.domains(RACK)) == (6, {"b"})


def test_surplus_and_replacements_stay_near_the_members():
    result = schedule(racks(a=2, b=5, c=6), leaf(2, 4, preferred=(RACK,)))
    assert per(result, RACK) == {"b": 4}
    assert per(result.put(pod("late", group="job")).run(), RACK) == {"b": 5}


def test_surplus_that_overflows_uses_the_fewest_domains():
    result = schedule(racks(a=1, b=5, c=2, d=4, e=1), leaf(2, 9, preferred=(RACK,)))
    assert per(result, RACK) == {"b": 5, "d": 4}


@pytest.mark.parametrize("need", [12, 4])
def test_neighbours_in_rank_share_a_node_and_a_rack(need):
    cluster = [node(f"n{index}", cpu=2, rack="abc"[index % 3]) for index in range(6)]
    job = leaf(need, 12, ranked=True).named("job")
    result = schedule(cluster, job[::-1])
    assert (runs(result, HOSTNAME, 12), runs(result, RACK, 12)) == ([2] * 6, [4] * 3)


def test_a_preferred_node_does_not_break_up_the_racks():
    cluster = [node(f"n{index}", cpu=2, rack="ab"[index % 2]) for index in range(4)]
    assert runs(schedule(cluster, leaf(8, ranked=True, preferred=(HOSTNAME,))), RACK, 8) == [4, 4]


def test_ranks_run_through_a_preferred_level_of_any_name():
    cluster = [node(f"n{index}", cpu=1, labels={BLOCK: "ab"[index % 2]}) for index in range(6)]
    assert runs(schedule(cluster, leaf(6, ranked=True, preferred=(BLOCK,))), BLOCK, 6) == [3, 3]


@pytest.mark.parametrize(
    ("fields", "used"),
    [
        pytest.param({}, 3, id="a database is spread"),
        pytest.param({"gpu": 1}, 1, id="workers with accelerators are packed"),
        pytest.param({"preferred": (RACK,)}, 1, id="so are those that prefer a topology"),
    ],
)
def test_a_stateful_set_shares_a_node_only_where_closeness_matters(fields, used):
    members = leaf(3, ranked=True, owner=("StatefulSet", "db"), **fields)
    assert len(set(schedule(nodes(4, cpu=8, gpu=fields.get("gpu", 0) * 8), members).placed.values())) == used


@pytest.mark.parametrize("drawback", [{"taints": [{"key": "old", "effect": "PreferNoSchedule"}]}, {"gpu": 8}])
def test_ranked_pods_take_a_disfavoured_rack_only_if_they_must(drawback):
    cluster = [nodes(1, "a", rack="a", **drawback), racks(cpu=4, b=2, c=3)]
    assert per(schedule(cluster, leaf(4, ranked=True)), RACK) == {"b": 4}
    assert per(schedule(cluster, leaf(24, ranked=True)), RACK) == {"a": 4, "b": 8, "c": 12}


def test_the_lowest_ranks_are_bound_first():
    assert set(schedule(nodes(1, cpu=3), leaf(2, 12, ranked=True)).placed) == {"job-0", "job-1", "job-2"}


def test_dealing_by_rank_never_swaps_pods_that_differ():
    cluster = [node("big", cpu=9, rack="b"), nodes(2, cpu=1, rack="a")]
    result = Scenario().put(cluster, leaf(4, [{}, {"cpu": 8}, {}, {}], ranked=True)).run()
    assert (result.placed["job-1"], len(result.placed)) == ("big", 4)
