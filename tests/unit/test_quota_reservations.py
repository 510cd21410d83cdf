"""A root that a limit keeps waiting collects what comes free under that limit."""

import pytest

from py_scheduler.engine.roots import root_at
from py_scheduler.model.meta import Ref
from tests.support.scenario import node, nodes, schedule
from tests.support.teams import MODEL, fair_queue, gang, lone, quota, remove, use

ROOMY = nodes(2, gpu=8)
DUE = 121
SERVICE = {"owner": ("ReplicaSet", "web"), "on": "n0"}


def at_the_limit(queues=None, team="a", **running):
    """Four small pods fill a limit of 4. A gang of 3 has waited long enough, and more small pods are behind it."""
    result = schedule(ROOMY, queues or fair_queue("a", None, 4), lone(team, 4, "old", **running))
    return result.put(gang("a", "large", 3), lone(team, 4, "small", created=1)).run(DUE)


def started(result, prefix):
    return sum(name.startswith(prefix) for name in result.placed)


@pytest.mark.parametrize(
    ("queues", "team"),
    [(None, "a"), ([fair_queue("p", None, 4), fair_queue("a", 3, parent="p"), fair_queue("b", parent="p")], "b")],
    ids=["its own", "its parent's"],
)
def test_a_large_gang_collects_the_limit_that_smaller_work_would_keep_taking(queues, team):
    result = at_the_limit(queues, team)
    assert result.reasons["large-0"].endswith("It is reserving what comes free under that limit.")
    for index in range(2):
        assert started(remove(result, team, f"old-{index}").run(1), "small") == 0
    assert result.reasons["small-0"].endswith("What comes free under that limit is reserved for podgroup/a/large.")
    assert started(remove(result, team, "old-2").run(1), "large") == 3
    assert started(remove(result, team, "old-3").run(1), "small") == 1


def test_it_keeps_no_other_queue_off_any_node():
    result = at_the_limit().put(lone("b", 13)).run()
    assert use(result) == {"a": 4, "b": 12}
    assert "held" not in result.reasons["b-9"]


def test_work_under_no_limit_of_its_is_not_behind_it():
    result = at_the_limit().put(lone("b", 1, gpu=9)).run()
    assert result.scheduler.holds.against(root_at(Ref("Pod", "b", "b-0"), result.world), result.now) == []


def test_a_pod_of_one_accelerator_reserves_nothing():
    assert schedule(ROOMY, fair_queue("a", None, 1), lone("a", 2)).run(DUE).scheduler.holds.reservations == []


def test_the_others_go_on_when_the_gang_is_deleted():
    result = remove(at_the_limit(), "a", "old-0").run(1)
    assert started(remove(result, "a", "large-0", "large-1", "large-2").run(1), "small") == 1


def test_it_lapses_behind_services():
    result = remove(at_the_limit(**SERVICE), "a", "old-0").run(590)
    assert started(result, "small") == 0
    assert started(result.run(20), "small") == 1


@pytest.mark.parametrize("hopeless", [gang("a", "g", 5), gang("a", "g", 3, nodeSelector={"no": "such"})])
def test_a_gang_that_could_never_run_reserves_nothing(hopeless):
    result = schedule(ROOMY, fair_queue("a", None, 4), lone("a", 4, "old"))
    result.put(hopeless, lone("a", 1, "small", created=1)).run(DUE)
    assert started(remove(result, "a", "old-0").run(1), "small") == 1


def test_two_gangs_that_do_not_fit_together_do_not_keep_each_other_out():
    queues = fair_queue("p", None, 4), *(fair_queue(name, parent="p", minRuntimeSeconds=9999) for name in "abc")
    result = schedule(ROOMY, queues, lone("c", 4)).put(gang("a", "first", 3), gang("b", "second", 3)).run(DUE)
    for index in range(3):
        remove(result, "c", f"c-{index}").run(1)
    assert started(result, "first") + started(result, "second") == 3


def test_work_behind_it_still_preempts_and_evicts_no_more_than_it_needs():
    result = schedule(ROOMY, fair_queue("a", None, 4), lone("a", 4, "old"))
    result.put(gang("a", "large", 3, priority=2, preemptionPolicy="Never")).run(DUE)
    result.put(lone("a", 1, "urgent", priority=1)).run(1)
    assert (len(result.evicted), started(result, "urgent")) == (1, 1)


def test_reserved_room_counts_against_the_limit_too():
    running = lone("b", 1, on="n0"), lone("b", 1, "other", on="n1")
    result = schedule(ROOMY, fair_queue("a", None, 8), fair_queue("b", 2), running, lone("a", 1, "large", gpu=8))
    assert started(result.run(DUE).put(lone("a", 1, "small", created=1)).run(), "small") == 0
    assert started(remove(result, "b", "b-0", "other-0").run(1), "large") == 1


def test_a_reservation_of_room_does_not_move_to_a_model_that_a_limit_closes():
    machines = node("closed", gpu=8, labels={MODEL: "x"}), node("open", gpu=8, labels={MODEL: "y"})
    queue = fair_queue("a", quotas=[quota(None, 0, model="x")])
    result = schedule(machines, queue, lone("a", 8, "old"), gang("a", "large", 2, gpu=4, created=1)).run(DUE)
    for index in range(7):
        remove(result, "a", f"old-{index}").put(lone("a", 1, f"small-{index}", created=2)).run(1)
        assert "reserving the room that comes free on open" in result.reasons["large-0"]
    assert not [each for each in result.decisions if each.root.name == "large" and "limit" in each.verdict.message]
    assert started(remove(result, "a", "old-7").run(1), "large") == 2
