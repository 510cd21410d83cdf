"""A guarantee holds beside nodes that nobody can use, beside pods without accelerators, and when the tree grows."""

import pytest

from py_scheduler.model import keys
from py_scheduler.model.fair_queues import Key
from tests.support.scenario import GPU, node, nodes, schedule
from tests.support.teams import entitled, fair_queue, gang, lone, picture, remove, use

RIPE = 601
EIGHT = nodes(1, cpu=8, gpu=8)
TAINT = {"key": "special", "effect": "NoSchedule"}
TAINTED = node("special", gpu=8, taints=[TAINT])
TOLERANT = {"tolerations": [TAINT], "nodeSelector": {keys.HOSTNAME: "special"}}


@pytest.mark.parametrize(
    ("idle", "fields", "there", "expected"),
    [
        (TAINTED, {}, [], {}),
        (node("other", gpu=8), {"nodeSelector": {keys.HOSTNAME: "n0"}}, [], {}),
        (TAINTED, {}, lone("c", 1, **TOLERANT), {"c": 1}),
        (TAINTED, {}, [fair_queue("c", None, 1), lone("c", 8, **TOLERANT)], {"c": 1}),
        (TAINTED, {}, lone("c", 2, on="special", schedulerName="default-scheduler"), {"c": 2}),
        (TAINTED, {}, gang("c", "g", 9, **TOLERANT), {}),
    ],
    ids=["a taint", "a selector", "one pod may use it", "a limit", "another scheduler", "a gang that can never run"],
)
def test_accelerators_that_no_work_can_use_are_not_shared_out(idle, fields, there, expected):
    result = schedule(EIGHT, idle, there, fair_queue("a"), fair_queue("b", 4), lone("a", 8, **fields))
    assert use(result.put(lone("b", 4, **fields)).run(RIPE)) == {"a": 4, "b": 4} | expected


def test_they_are_shared_out_for_as_long_as_work_can_use_them_and_an_eviction_does_not_change_that():
    result = schedule(EIGHT, TAINTED, fair_queue("a"), fair_queue("b", 4), lone("a", 2, gpu=4, **TOLERANT)).run(RIPE)
    assert entitled(result, "a") == 8
    assert len(result.put(lone("b", 1, gpu=4, **TOLERANT)).run().evicted) == 1
    assert (entitled(result, "a"), entitled(result, "b")) == (4, 4)
    remove(result, "a", "a-0", "a-1").put(lone("a", 16, "plain")).run(RIPE)
    assert (entitled(result, "a"), entitled(result, "b")) == (8, 4)


def cpus_taken(**fields):
    return schedule(EIGHT, fair_queue("a"), fair_queue("b", 2), lone("a", 8, gpu=0, cpu=1, **fields))


def test_a_guarantee_evicts_pods_without_accelerators_once_they_have_had_their_run_time():
    result = cpus_taken(priority=9).put(lone("b", 4, cpu=1)).run(590)
    assert result.evicted == []
    assert (len(result.run(20).evicted), use(result)) == (2, {"b": 2})


def test_a_root_evicts_them_once_its_queue_is_within_its_guarantee_again():
    result = cpus_taken().put(lone("b", 2, "first"), lone("b", 1, cpu=1, created=1)).run(RIPE)
    assert result.evicted == []
    assert len(remove(result, "b", "first-0").run().evicted) == 1


@pytest.mark.parametrize(
    ("running", "arriving"),
    [({"priority": 2_000_000_000}, {}), ({}, {"gpu": 0}), ({}, {"gpu": 3})],
    ids=["a system class", "for a pod without accelerators", "beyond the guarantee"],
)
def test_who_does_not_evict_them(running, arriving):
    assert cpus_taken(**running).put(lone("b", 1, cpu=1, **arriving)).run(RIPE).evicted == []


def test_the_launcher_of_a_protected_gang_stays():
    made, launcher, _ = gang("a", "g", 2, gpu=0, cpu=8)
    result = schedule(EIGHT, fair_queue("a"), fair_queue("b", 2), made, launcher, lone("a", 1, group="g"))
    assert (result.put(lone("b", 1, cpu=1)).run(RIPE).evicted, use(result)) == ([], {"a": 1})


def test_a_pod_without_accelerators_preempts_its_like_but_nothing_protected():
    urgent = lone("a", 1, "urgent", gpu=0, cpu=1, priority=1)
    assert len(cpus_taken().put(urgent).run().evicted) == 1
    assert schedule(EIGHT, fair_queue("a", 8), lone("a", 8, cpu=1)).put(urgent).run().evicted == []


def test_a_leaf_that_gets_its_first_child_keeps_its_work_its_guarantee_and_its_limit():
    result = schedule(EIGHT, fair_queue("a", 6, 7), fair_queue("b", weight=100), lone("a", 6), lone("b", 8))
    result.put(fair_queue("child", 2, parent="a")).run(RIPE)
    assert (result.evicted, picture(result, "a").pods) == ([], 6)
    assert picture(result, "a/default").shares[Key(GPU)].guaranteed == 4
    assert use(result.put(lone("child", 8)).run(RIPE)) == {"a": 4, "child": 2, "b": 2}
    remove(result, "b", *(f"b-{index}" for index in range(8))).put(lone("a", 8, "more", labels={keys.QUEUE: "a"}))
    assert sum(use(result.run(RIPE)).values()) == 7


def test_a_namespace_that_a_child_selects_has_no_way_into_its_parents_own_leaf():
    queues = fair_queue("p", namespaceSelector={}), fair_queue("a", None, 0, parent="p")
    named = lone("a", 1, "parent", labels={keys.QUEUE: "p"}), lone("a", 1, "own", annotations={keys.QUEUE: "p/default"})
    result = schedule(EIGHT, queues, fair_queue("b"), lone("a", 1), named, lone("b", 1), lone("c", 1))
    assert use(result) == {"b": 1, "c": 1}
    assert [picture(result, name).pods for name in ("b", "p/default")] == [1, 1]


def test_default_goes_on_taking_all_other_work_when_it_gets_a_child():
    queues = fair_queue("default", None, 2, namespaceSelector=None), fair_queue("a", parent="default")
    assert use(schedule(EIGHT, queues, lone("c", 4))) == {"c": 2}


@pytest.mark.parametrize("on", ["without-gpus", "no-such-node"])
@pytest.mark.parametrize("gpu", [8, "9E"])
def test_another_schedulers_pods_take_no_more_from_the_queues_than_their_node_has(on, gpu):
    theirs = lone("c", 3, gpu=gpu, on=on, schedulerName="default-scheduler")
    result = schedule(EIGHT, node("without-gpus"), theirs, fair_queue("a"), fair_queue("b", 4), lone("a", 8))
    assert use(result.put(lone("b", 4)).run(RIPE))["b"] == 4


def test_a_broken_queues_pods_may_ask_for_more_in_all_than_a_machine_word_holds():
    huge = fair_queue("c", parent="absent"), lone("c", 3, gpu="9E", on="without-gpus")
    result = schedule(EIGHT, node("without-gpus"), huge, fair_queue("b", 4), lone("b", 4))
    assert (use(result)["b"], entitled(result, "b")) == (4, 4)
