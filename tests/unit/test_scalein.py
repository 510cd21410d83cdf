import random
from collections import Counter
from dataclasses import replace
from itertools import combinations, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from py_scheduler.model.keys import BALANCER_SCORE, DELETION_COST, SCALE_IN_SCORE
from py_scheduler.model.selectors import Selector
from py_scheduler.model.settings import ScaleInSettings
from py_scheduler.scalein import Node, Pod, patches, removal_order
from py_scheduler.scalein.scores import HIGHEST, LOWEST, rising

ON = ScaleInSettings(enabled=True)
seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)


def pods_on(nodes):
    """One one-accelerator pod for each letter, on the node of that name."""
    return [Pod(f"{node}{index}", node, 1) for index, node in enumerate(nodes)]


def using(**used):
    return {name: Node(amount, 8) for name, amount in used.items()}


def applied(pods, changes):
    def patched(pod):
        merged = {**pod.annotations, **changes[pod.uid]}
        return replace(pod, annotations={key: value for key, value in merged.items() if value is not None})

    return [patched(pod) if pod.uid in changes else pod for pod in pods]


def order(pods, nodes, **options):
    """The nodes of the pods, in the order of the costs that get written."""
    scored = applied(pods, patches(pods, nodes, structs.replace(ON, **options)))
    return "".join(pod.node for pod in sorted(scored, key=lambda pod: int(pod.annotations.get(DELETION_COST, 0))))


def test_pods_on_the_emptier_node_go_first():
    assert order(pods_on("abab"), using(a=8, b=4)) == "bbaa"


def test_nodes_that_the_workload_can_empty_go_first_by_fewest_removals():
    pods = [*pods_on("aaabcc"), Pod("big", "d", 8)]
    assert order(pods, using(a=3, b=2, c=2, d=8)) == "dccaaab"


def test_equal_nodes_are_finished_one_at_a_time():
    assert order(pods_on("ababab"), using(a=5, b=5)) == "aaabbb"


def test_die_takes_pods_that_split_a_card_first():
    pods = [Pod("a", "a", 2), Pod("b", "b", 3), Pod("c", "c", 1), Pod("d", "d", 4)]
    nodes = using(a=2, b=8, c=5, d=6)
    assert order(pods, nodes, priority="die") == "cbad"
    assert order(pods, nodes, priority="die", dies_per_card=4) == "acbd"


def test_wl_takes_nodes_in_no_tier_and_then_the_last_tier():
    pools = {"a": ("reserved", 1), "b": ("spot", 8), "c": ("spot", 2), "d": ("other", 8)}
    nodes = {name: Node(used, 8, {"pool": pool}) for name, (pool, used) in pools.items()}
    tiers = (Selector.of({"pool": "reserved"}), Selector.of({"pool": "spot"}))
    assert order(pods_on("abcd"), nodes, priority="wl", node_tiers=tiers) == "dcba"


@pytest.mark.parametrize(
    "skipped",
    [
        Pod("x", "a", 1, {DELETION_COST: "7"}),
        Pod("x", "a", 1, opted_out=True),
    ],
)
def test_a_skipped_pod_is_left_alone_and_keeps_its_node_from_being_emptied(skipped):
    pods, nodes = [skipped, *pods_on("abbb")], using(a=2, b=3)
    assert "x" not in patches(pods, nodes, ON)
    assert order(pods, nodes) == "bbbaa"


def test_unbound_pods_and_pods_without_accelerators_get_no_score():
    assert patches([Pod("x", "", 1), Pod("y", "a", 0)], using(a=0), ON) == {}


@pytest.mark.parametrize(
    ("cost", "opted_out", "config", "removed"),
    [
        ("-5", False, ScaleInSettings(), {DELETION_COST, SCALE_IN_SCORE}),
        ("-5", True, ON, {DELETION_COST, SCALE_IN_SCORE}),
        ("9", False, ScaleInSettings(), {SCALE_IN_SCORE}),
        ("9", False, ON, {SCALE_IN_SCORE}),
    ],
)
def test_only_what_we_wrote_is_removed(cost, opted_out, config, removed):
    pod = Pod("x", "a", 1, {DELETION_COST: cost, SCALE_IN_SCORE: "-5"}, opted_out)
    assert patches([pod], using(a=1), config) == {"x": dict.fromkeys(removed)}


def test_changing_the_key_moves_the_score():
    pods = applied(pods_on("a"), patches(pods_on("a"), using(a=1), ON))
    (pod,) = applied(pods, patches(pods, using(a=1), structs.replace(ON, annotation_key=BALANCER_SCORE)))
    assert pod.annotations.keys() == {BALANCER_SCORE, SCALE_IN_SCORE}


def test_churn_among_500_pods_takes_a_handful_of_writes_a_pod_and_rest_takes_none():
    rng = random.Random(0)
    pods = [Pod(str(index), f"n{slot // 8}", 1) for index, slot in enumerate(rng.sample(range(800), 500))]
    writes = []
    for step in range(60):
        used = Counter(pod.node for pod in pods)
        nodes = using(**used)
        changes = patches(pods, nodes, ON)
        writes.append(len(changes))
        pods = applied(pods, changes)
        rng.shuffle(pods)
        assert patches(pods, nodes, ON) == {}
        if step % 2:
            pods.pop()
        else:
            pods.append(Pod(f"new{step}", rng.choice([node for node in sorted(used) if used[node] < 8]), 1))
    assert writes[0] == 500
    assert max(writes[1:]) <= 8


@seeded
@given(st.lists(st.tuples(st.sampled_from("abcd"), st.integers(1, 2)), max_size=7), st.sets(st.sampled_from("abcd")))
def test_no_other_choice_frees_more_nodes(placed, shared):
    pods = [Pod(str(index), node, size) for index, (node, size) in enumerate(placed)]
    nodes = using(**{name: sum(size for node, size in placed if node == name) + (name in shared) for name in "abcd"})

    def busy(left):
        return len(shared | {pod.node for pod in left})

    ordered = removal_order(pods, nodes, ON)
    for count in range(len(pods)):
        assert busy(ordered[count:]) == min(map(busy, combinations(pods, len(pods) - count)))


@seeded
@given(st.lists(st.none() | st.integers(-8, 2) | st.integers(LOWEST - 1, LOWEST + 3), max_size=7))
def test_scores_rise_within_range_with_the_fewest_changes(current):
    def can_keep(positions):
        points = [(-1, LOWEST - 1), *((at, current[at]) for at in positions), (len(current), HIGHEST + 1)]
        return all(high - low >= after - before for (before, low), (after, high) in pairwise(points))

    scores = rising(current)
    assert all(low < high for low, high in pairwise([LOWEST - 1, *scores, HIGHEST + 1]))
    present = [at for at, score in enumerate(current) if score is not None]
    most = max(size for size in range(len(present) + 1) if any(map(can_keep, combinations(present, size))))
    assert sum(old == new for old, new in zip(current, scores, strict=True)) == most
