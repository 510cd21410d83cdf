"""The indexes from selectors to pods and back: they miss nothing, and their work follows what matches."""

import random
from collections import Counter

import pytest
from msgspec.structs import replace

from py_scheduler.engine import work
from py_scheduler.engine.nodes import census
from py_scheduler.engine.nodes.by_selector import BySelector
from py_scheduler.engine.nodes.census import Census, Query, matches
from py_scheduler.engine.nodes.cluster import Cluster, HeldPlacement, Placement
from py_scheduler.model import keys
from py_scheduler.model.pods import State
from py_scheduler.model.selectors import EVERYTHING, Requirement, Selector
from py_scheduler.model.terms import PodMatch
from py_scheduler.plugins.inter_pod_affinity import CarriedTerms
from tests.support.crowded import copy, ticks
from tests.support.scenario import pod, record

TEMPLATE = record(pod("template", on="n"))


def placed(name, namespace="default", /, **labels):
    return Placement(
        copy(TEMPLATE, str(name), f"n{len(labels)}", namespace=namespace, labels=labels), f"n{len(labels)}"
    )


def twin(placement, name):
    """Of the same template, so the two share their map of labels."""
    return placement._replace(pod=replace(placement.pod, uid=f"twin-{name}"))


def cluster_of(placements):
    cluster = Cluster()
    for placement in placements:
        cluster.add(placement)
    cluster.index(Census)
    return cluster


def exists(key):
    return PodMatch(Selector((Requirement(key, "Exists"),)), ("default",))


def random_match(rng):
    def rule():
        operator = rng.choice(["In", "In", "NotIn", "Exists", "DoesNotExist"])
        return Requirement(rng.choice("abc"), operator, tuple(rng.choices("0123456789xyz", k=rng.choice([0, 2, 30]))))

    namespaces = tuple(rng.choices("pqrstuvwxyz", k=rng.choice([1, 2, 30])))
    selector = Selector(tuple(rule() for _ in range(rng.randrange(3))))
    return PodMatch(selector, namespaces, rng.choice([None, None, EVERYTHING]))


@pytest.mark.parametrize("seed", range(10))
def test_both_indexes_agree_with_trying_every_pair(seed, monkeypatch):
    monkeypatch.setattr(census, "LARGE_COHORT", 2 + seed)
    rng = random.Random(seed)
    cluster, index, known = cluster_of([]), BySelector(), []
    for turn in range(200):
        labels = {key: rng.choice("xyz") for key in rng.sample("abc", rng.randrange(4))}
        cluster.add(new := placed(turn, rng.choice("pq"), **labels))
        cluster.add(twin(rng.choice(list(cluster.placements.values())), turn))
        if rng.random() < 0.3:
            same = rng.choice(list(cluster.placements.values())).pod
            cluster.refresh(replace(same, labels=dict(same.labels)))
        for _ in range(rng.choice([0, 1, 2]) * (turn > 0)):
            cluster.remove(rng.choice(list(cluster.placements)))
        if (match := random_match(rng)) not in known:
            known.append(match)
            index.add(match, match)
        if rng.random() < 0.3:
            index.remove(known.pop(0))
        found = Counter(match for match in index.candidates(new.pod) if matches(match, new.pod, cluster))
        assert found == Counter(match for match in known if matches(match, new.pod, cluster))
        for match in known[:2] + known[-2:]:
            expected = Counter(node for each, node, _ in cluster.placements.values() if matches(match, each, cluster))
            assert cluster.index(Census).tally(Query((match,))).by_node == expected
            assert Counter(each.node for each in cluster.index(Census).selected(Query((match,)))) == expected


@pytest.mark.parametrize(
    "member",
    [
        pytest.param(lambda i: ("default", {"instance": f"i{i}", "name": "app"}), id="the common label is last"),
        pytest.param(lambda i: ("default", {"name": "app", "release": f"i{i}"}), id="the common label is first"),
        pytest.param(lambda i: (f"ns{i}", {"name": "app"}), id="one selector in many namespaces"),
    ],
)
def test_ten_times_the_selectors_take_ten_times_the_work(member):
    def run(count):
        cluster = cluster_of([])
        for number in range(count):
            namespace, labels = member(number)
            match = PodMatch(Selector.of(labels), (namespace,))
            assert not cluster.index(Census).tally(Query((match,)))
            cluster.add(placed(number, namespace, **labels))

    assert ticks(lambda: run(1000)) < 11 * ticks(lambda: run(100))


def test_a_key_that_few_pods_have_is_counted_without_reading_the_others():
    def cost(others):
        cluster = cluster_of([placed("rare", key="x"), *(placed(i, app="a") for i in range(others))])
        return ticks(lambda: [cluster.index(Census).tally(Query((exists(key),))) for key in ("key", "absent")])

    assert cost(1000) == cost(10)


@pytest.mark.parametrize("held", [False, True])
@pytest.mark.parametrize("terminating", [False, True])
def test_held_and_terminating_pods_of_a_template_count_only_where_they_are_asked_for(held, terminating):
    first = placed("first", app="a")
    leaving = first._replace(pod=replace(first.pod, uid="leaving", state=State.TERMINATING), node="left")
    cluster = cluster_of([first, leaving, HeldPlacement(twin(first, "held").pod, "kept")])
    query = Query((PodMatch(Selector.of({"app": "a"}), ("default",)),), terminating=terminating, held=held)
    expected = Counter(["n1"] + ["left"] * terminating + ["kept"] * held)
    assert cluster.index(Census).tally(query).by_node == expected
    assert Counter(each.node for each in cluster.index(Census).selected(query)) == expected


def test_filing_a_selector_is_charged_by_its_values():
    index = BySelector()
    match = PodMatch(Selector((Requirement("app", "In", tuple(map(str, range(1000)))),)), ("default",))
    assert ticks(lambda: index.add(match, "key")) >= 1000
    assert ticks(lambda: index.remove("key")) >= 1000


def test_pods_of_one_template_are_passed_over_at_once():
    def cost(count):
        first = placed("first", app="a")
        cluster = cluster_of(twin(first, number) for number in range(count))
        others = PodMatch(Selector((Requirement("app", "NotIn", ("a",)),)), ("default",))
        return ticks(lambda: cluster.index(Census).tally(Query((others,))))

    assert cost(1000) == cost(10)


def test_placing_a_pod_costs_the_same_however_many_keys_were_asked_about():
    def cost(asked):
        cluster = cluster_of(placed(i, **{f"k{key}": "x" for key in range(asked)}) for i in range(20))
        for key in range(asked):
            cluster.index(Census).tally(Query((PodMatch(Selector.of({f"k{key}": "x"}), ("default",)),)))
        return ticks(lambda: cluster.add(placed("new", app="a")))

    assert cost(300) == cost(1)


@pytest.mark.parametrize(("allowed", "templates"), [(100, 4), (200, 20), (300, 1000), (1500, 1000)])
def test_a_count_that_is_interrupted_leaves_nothing_behind(allowed, templates):
    firsts = [placed(i, app="a") for i in range(templates)]
    cluster = cluster_of(twin(firsts[i % templates], i) for i in range(1000))
    query = Query((PodMatch(Selector.of({"app": "a"}), ("default",)),))
    with pytest.raises(work.Overrun), work.allowance(allowed):
        cluster.index(Census).tally(query)
    with work.allowance(0):
        cluster.add(placed("late", app="a"))
        for number in range(0, 1000, 5):
            cluster.add(twin(cluster.remove(f"twin-{number}"), f"late-{number}"))
            cluster.remove(f"twin-{number + 1}")
    assert cluster.index(Census).tally(query).by_node == {"n1": 801}


def test_a_further_selector_of_large_templates_costs_a_small_part_of_the_first():
    firsts = [placed(i, app=str(i)) for i in range(10)]
    cluster = cluster_of(twin(firsts[i % 10], i) for i in range(10_000))

    def count(absent):
        everyone = Query((PodMatch(Selector((Requirement(absent, "DoesNotExist"),)), ("default",)),))
        assert cluster.index(Census).tally(everyone).by_node == {"n1": 10_000}

    assert ticks(lambda: count("first")) > 20 * ticks(lambda: count("second"))


def test_an_index_that_is_interrupted_follows_what_changes_meanwhile():
    cluster = Cluster()
    for number in range(300):
        cluster.add(placed(number, app="a"))
    with pytest.raises(work.Overrun), work.allowance(200):
        cluster.index(Census)
    for number, placement in enumerate(list(cluster.placements.values())):
        if number % 3 == 0:
            cluster.remove(placement.pod.uid)
        elif number % 3 == 1:
            cluster.refresh(replace(placement.pod, labels={"other": "b"}))
        else:
            with cluster.trial():
                cluster.lift(placement.pod.uid)
    counts = [cluster.index(Census).tally(Query((exists(key),))).by_node for key in ("app", "other")]
    assert counts == [{"n1": 100}, {"n1": 100}]


def test_a_running_pods_thousand_terms_cost_only_the_pods_that_they_may_select():
    expressions = [{"matchExpressions": [{"key": f"k{i}", "operator": "Exists"}]} for i in range(1000)]
    terms = [{"topologyKey": keys.ZONE, "labelSelector": each} for each in expressions]
    rules = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
    carried = cluster_of([Placement(record(pod("many", on="n", affinity=rules)), "n")]).index(CarriedTerms)
    assert ticks(lambda: carried.about(placed("plain", app="a").pod, required=True)) == 0
    assert len(carried.about(placed("one", k7="x").pod, required=True)) == 1
    assert ticks(lambda: carried.about(placed("all", **{f"k{i}": "x" for i in range(1000)}).pod, required=True)) >= 1000
