"""With `defragment`, pods move out of the way of a root that has waited, and their new places are held."""

import pytest
from msgspec.structs import replace

from benchmarks import moves as replay
from py_scheduler.engine.decisions import Bind, Evict
from py_scheduler.model import keys
from py_scheduler.model.moves import Move, MovesMark
from py_scheduler.model.pods import State
from py_scheduler.model.settings import GangSettings, Settings
from py_scheduler.whatif.explanation import explain
from py_scheduler.whatif.node_map import node_views, totals
from tests.support.scenario import GPU, Scenario, affinity, flatten, group, leaf, node, nodes, pod, record, schedule
from tests.support.services import budget, controller, replica
from tests.support.teams import fair_queue

ON = Settings(gang=GangSettings(defragment=True))
WAITED = 121


def half_used(count=2, kind="ReplicaSet", **fields):
    pods = [replica(f"web-{i}", "web", kind, on=f"n{i}", gpu=4, **fields) for i in range(count)]
    return [nodes(count, cpu=64, gpu=8), controller("web", kind, count), pods]


def moves(decisions):
    evictions = (each for each in decisions if isinstance(each, Evict))
    return {each.pod.name: each.node for eviction in evictions for each in eviction.moves}


def moved(*items, settings=ON):
    return moves(Scenario(settings).put(*items).decide(WAITED))


def moving(kind="ReplicaSet", *others):
    """web-0 is leaving n0 for n1."""
    result = Scenario(ON).put(half_used(kind=kind), pod("big", gpu=8), others)
    assert moves(result.decide(WAITED)) == {"web-0": "n1"}
    return result


def binds(decisions):
    return {each.pod.name: each.node for plan in decisions if isinstance(plan, Bind) for each in plan.placements}


def test_one_pod_moves_for_a_pod_of_eight_once_that_has_waited():
    result = schedule(half_used(10), pod("big", gpu=8), settings=ON).run(110)
    assert result.evicted == []
    result.run(20)
    assert result.evicted == ["web-0"]
    assert (result.placed["big"], len(result.placed), result.scheduler.holds.by_root) == ("n0", 11, {})


def test_nothing_moves_by_default():
    assert moved(half_used(), pod("big", gpu=8), settings=Settings()) == {}


def test_a_gang_gets_all_its_nodes_or_nothing_moves():
    assert len(moved(half_used(4), leaf(need=2, gpu=8))) == 2
    assert moved(half_used(3), leaf(need=2, gpu=8)) == {}


@pytest.mark.parametrize(
    ("fields", "others"),
    [
        pytest.param({"priority": 1}, [], id="higher priority"),
        pytest.param({"schedulerName": "default-scheduler"}, [], id="another scheduler's"),
        pytest.param({"created": 100}, [], id="only just started"),
        pytest.param({"port": 80}, [], id="its port is taken elsewhere"),
        pytest.param({"affinity": affinity("podAntiAffinity", keys.HOSTNAME, app="web")}, [], id="anti-affinity"),
        pytest.param({"group": "gang"}, [group("gang", 1)], id="in a group"),
        pytest.param({}, [budget("web", 0)], id="no budget left"),
        pytest.param({}, [budget("web", 1), budget("web", 1, "second")], id="two budgets"),
        pytest.param({}, [controller("web", replicas=0)], id="scaled to nothing"),
    ],
)
def test_who_is_not_moved(fields, others):
    assert moved(half_used(**fields), others, pod("big", gpu=8)) == {}


@pytest.mark.parametrize("owner", [None, ("Job", "web"), ("ReplicaSet", "unknown"), ("DaemonSet", "web")])
def test_a_pod_that_would_not_come_back_with_its_work_is_not_moved(owner):
    pods = [pod(f"p{i}", on=f"n{i}", gpu=4, owner=owner) for i in range(2)]
    assert moved(nodes(2, gpu=8), pods, pod("big", gpu=8)) == {}


def test_a_root_that_never_preempts_moves_nothing():
    assert moved(half_used(), pod("big", gpu=8, preemptionPolicy="Never")) == {}


def test_nothing_moves_while_a_terminating_pod_is_about_to_leave_room():
    going = node("other", gpu=8), pod("going", on="other", gpu=8, deleted=140)
    result = Scenario(ON).put(half_used(), going, pod("big", gpu=8))
    assert moves(result.decide(WAITED)) == {}
    assert moves(result.decide(61)) == {"web-0": "n1"}  # it is overdue


@pytest.mark.parametrize(("named", "deleted", "count"), [("default", None, 1), ("gone", None, 0), ("default", 5, 0)])
def test_a_pod_is_moved_only_if_its_queue_would_take_the_replacement(named, deleted, count):
    result = Scenario(ON).put(half_used(annotations={keys.QUEUE: named}), pod("big", gpu=8))
    result.world.put(replace(record(fair_queue("default")), deleted=deleted))
    assert len(moves(result.decide(WAITED))) == count


def test_a_budget_limits_the_whole_plan_and_the_next():
    assert moved(half_used(4), budget("web", 1), leaf(need=2, gpu=8)) == {}
    assert len(moved(half_used(4), budget("web", 1), pod("big", gpu=8), pod("next", gpu=8))) == 1


def test_no_more_accelerators_are_restarted_than_the_root_gains():
    cluster = [
        node("n0", gpu=8, zone="a"),
        node("n1", gpu=8),
        controller("web"),
        replica("web-0", "web", on="n0", gpu=6),
    ]
    assert moved(cluster, pod("small", gpu=4, nodeSelector={keys.ZONE: "a"})) == {}
    assert moved(cluster, pod("large", gpu=6, nodeSelector={keys.ZONE: "a"})) == {"web-0": "n1"}


def test_the_fewest_accelerators_are_restarted():
    small = [replica(f"small-{i}", "web", on="n1", gpu=1) for i in range(2)]
    cluster = [nodes(3, gpu=8), controller("web"), replica("one", "web", on="n0", gpu=4), pod("stays", on="n2", gpu=4)]
    assert moved(cluster, small, pod("big", gpu=8)).keys() == {"small-0", "small-1"}


def test_the_place_is_kept_from_older_pods_until_a_stateful_sets_replacement_comes():
    result = moving("StatefulSet").put(pod("rival", gpu=4, created=1))
    assert binds(result.decide(30)) == {}
    assert ": 2 node(s) have room that is held for other work." in result.reasons["rival"]
    assert binds(result.delete("Pod", "web-0").decide(1)) == {"big": "n0"}
    assert binds(result.put(replica("web-0", "web", "StatefulSet", gpu=4, created=160)).decide(10)) == {"web-0": "n1"}


def test_the_replacement_is_not_kept_out_by_the_reservation_of_a_later_root():
    result = moving("ReplicaSet", pod("later", gpu=8, created=1))
    assert binds(result.put(replica("new", "web", gpu=4, created=WAITED)).decide(1)) == {"new": "n1"}


@pytest.mark.parametrize("end", ["deleted", "never replaced", "refused"])
def test_the_place_is_given_up_when_no_pod_will_come(end):
    result = Scenario(ON).put(half_used(), pod("big", gpu=8))
    (eviction,) = [each for each in result.decide(WAITED) if isinstance(each, Evict)]
    assert binds(result.put(pod("rival", gpu=4, nodeSelector={keys.HOSTNAME: "n1"}, created=WAITED)).decide(1)) == {}
    if end == "refused":
        uids = [victim.uid for victim in eviction.victims]
        result.scheduler.eviction_refused(eviction, uids, uids, "the budget is spent", result.now)
        result.decide()
        assert "could not have pods moved, and will try again: the budget is spent." in result.reasons["big"]
        verdict = result.verdict("big", "Pod")
        assert "budget" in verdict.message_in("default") and "budget" not in verdict.message_in("another")
    else:
        result.delete("Pod", "web-0").delete("ReplicaSet", *["web"] * (end == "deleted"))
    assert result.run(610 if end == "never replaced" else 10).placed["rival"] == "n1"


@pytest.mark.parametrize("replacement", ["to come", "pending", "bound"])
def test_a_new_leader_holds_the_place_unless_it_is_taken_up(replacement):
    old = record(replica("web-0", "web", on="n0", gpu=4))
    mark = MovesMark(100, [Move(old.uid, (old.owner.uid, None), "n1")])
    big = pod("big", gpu=8, annotations={keys.MOVES: str(mark)}, status={"nominatedNodeName": "n0"})
    result = Scenario(ON).put(half_used(), node("n1", cpu=64, gpu=12 if replacement == "bound" else 8), big)
    result.put(pod("rival", gpu=4, created=1)).world.put(replace(old, state=State.TERMINATING, deleted=130))
    if replacement != "to come":
        result.put(replica("new", "web", gpu=4, created=100, on="n1" if replacement == "bound" else None))
    if replacement == "pending":
        result.delete("Pod", "web-0")
    expected = {"to come": {}, "pending": {"big": "n0", "new": "n1"}, "bound": {"rival": "n1"}}[replacement]
    assert binds(result.decide(101)) == expected


def advice(*items):
    return explain(Scenario().put(*items).scheduler, "pod/big", "default", 0).suggestions[0]


def test_explain_shows_the_moves_and_who_would_make_them_while_the_setting_is_off():
    assert advice(half_used(), pod("big", gpu=8)) == (
        "fits if default/web-0 moves from n0 to n1; the setting defragment would do that"
    )
    bare = [pod(f"s{i}", on=f"n{i}", gpu=4) for i in range(10)]
    assert advice(nodes(10, gpu=8), bare, pod("big", gpu=8)) == (
        "fits if default/s0 moves from n0 to n1; you would have to restart such pods there yourself"
    )


def test_accelerators_on_partly_used_nodes_are_free_only_in_fragments():
    records = map(record, flatten([half_used(10), node("empty", gpu=8)]))
    assert totals(node_views(records, (GPU,), keys.ZONE, keys.RACK)).fragmented == 40


def test_in_a_replay_no_move_breaks_a_budget_or_leaves_its_pod_without_a_place():
    _, with_moves = replay.compare(seed=0, node_count=12, days=4, load=0.9)
    assert with_moves.restarted
    assert +with_moves.faults == {}


def test_a_root_that_waits_for_a_move_is_not_said_to_preempt():
    result = Scenario(ON).put(half_used(), pod("big", gpu=8))
    waited = result.decide(WAITED)[-1]
    assert waited.verdict.message == "big is having pods moved, and waits for 1 pod to terminate."
