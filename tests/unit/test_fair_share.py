"""FairQueues: which queue, how much, in what order, and who is reclaimed."""

from collections import Counter

import pytest
from msgspec.structs import replace

from benchmarks import sharing_cases
from py_scheduler.engine.decisions import Bind, Evict, Reason
from py_scheduler.model import keys
from py_scheduler.model.settings import FairShareSettings, Settings
from tests.support.owners import job
from tests.support.scenario import Scenario, node, nodes, pod, record, schedule, timestamp
from tests.support.teams import MODEL, entitled, fair_queue, gang, lone, picture, quota, remove, use

EIGHT = nodes(1, cpu=64, gpu=8)
TWO_MODELS = [node(model, gpu=8, labels={MODEL: model}) for model in ("fast", "slow")]
FAST = {"nodeSelector": {MODEL: "fast"}}
HARD = {"whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}}
RIPE = 601
WEEK = 7 * 24 * 3600


def test_a_pod_that_no_node_could_take_is_not_told_of_shares():
    result = schedule(EIGHT, fair_queue("a", 4), fair_queue("b", 4), lone("a", 8))
    assert "FairQueue" not in result.put(lone("b", 1, nodeSelector={"pool": "none"})).run(1).reasons["b-0"]


def test_an_idle_guarantee_is_lent_and_taken_back_after_the_minimum_run_time():
    result = schedule(EIGHT, fair_queue("a", 4), fair_queue("b", 4), lone("a", 8))
    assert use(result) == {"a": 8}
    assert result.put(lone("b", 6)).run(590).evicted == []
    assert "waits for borrowers to have their minimum run time" in result.reasons["b-0"]
    assert use(result.run(20)) == {"a": 4, "b": 4}
    assert "It can't reclaim 1 more: FairQueue b is entitled to 4 nvidia.com/gpu, and has 4." in result.reasons["b-5"]


def test_the_minimum_run_time_is_the_borrowers_and_is_inherited():
    queues = fair_queue("top", minRuntimeSeconds=10), fair_queue("a", parent="top"), fair_queue("b", 4)
    assert use(schedule(EIGHT, queues, lone("a", 8)).put(lone("b", 4)).run(10)) == {"a": 4, "b": 4}


@pytest.mark.parametrize(
    ("queues", "expected"),
    [
        ([fair_queue("a", weight=3), fair_queue("b")], {"a": 12, "b": 4}),
        ([fair_queue("a", 8), fair_queue("b")], {"a": 12, "b": 4}),
        ([fair_queue("a", "75%"), fair_queue("b", weight=100)], {"a": 12, "b": 4}),
        ([fair_queue("a", 24), fair_queue("b", 8)], {"a": 12, "b": 4}),
        ([fair_queue("a"), fair_queue("b", None, 4)], {"a": 12, "b": 4}),
        (
            [fair_queue("p"), fair_queue("a", parent="p"), fair_queue("b", parent="p"), fair_queue("c")],
            {"a": 4, "b": 4, "c": 8},
        ),
    ],
    ids=["weights", "a guarantee and then weights", "a percentage", "a short cluster", "a limit", "level by level"],
)
def test_a_full_cluster_is_divided_without_an_eviction(queues, expected):
    work = [lone(team, 20, created=age) for age, team in enumerate(expected)]
    result = schedule(nodes(2, gpu=8), queues, work).run(RIPE)
    assert (use(result), result.evicted) == (expected, [])


def test_priority_counts_only_within_a_queue():
    result = schedule(EIGHT, fair_queue("a", 4), fair_queue("b", 4), lone("a", 4), lone("b", 4)).run(RIPE)
    result.put(lone("b", 6, "urgent", priority=100)).run(RIPE)
    assert (sorted(result.evicted), use(result)) == ([f"b-{i}" for i in range(4)], {"a": 4, "b": 4})
    assert result.put(lone("kube-system", 8, priority=2_000_000_000)).run().placed.keys() == {
        f"kube-system-{i}" for i in range(8)
    }


def test_a_root_that_would_borrow_evicts_nothing_protected():
    result = schedule(EIGHT, fair_queue("a", 6), fair_queue("b", 2), lone("a", 3), lone("b", 2), lone("a", 3, "more"))
    assert result.put(lone("b", 1, "large", gpu=3, priority=9), lone("a", 1, "next")).run(RIPE).evicted == []


def test_a_unit_that_straddles_the_line_borrows_and_surplus_goes_first():
    result = schedule(EIGHT, fair_queue("a", 6), fair_queue("b", 2), gang("a", "g", 8, whole=True))
    assert len(result.put(lone("b", 1)).run(RIPE).evicted) == 8
    result = schedule(EIGHT, fair_queue("a", 2), fair_queue("b", 6), gang("a", "g", 2, 8))
    assert use(result.put(lone("b", 8)).run(RIPE)) == {"a": 2, "b": 6}


def test_reclaim_keeps_to_topology_and_spares_a_budget():
    racks = [node(name, gpu=4, rack=name) for name in ("r0", "r1")]
    result = schedule(
        racks, fair_queue("a", None, 0), fair_queue("b", 8), lone("a", 4, "kept", on="r0", labels={"app": "db"})
    )
    budget = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "db", "namespace": "a"}}
    result.put(budget | {"spec": {"selector": {"matchLabels": {"app": "db"}}}}, lone("a", 4, on="r1")).run(RIPE)
    result.put(gang("b", "g", 4, topology=keys.RACK)).run()
    assert (sorted(result.evicted), result.domains(keys.RACK, "g")) == ([f"a-{i}" for i in range(4)], {"r1"})


def test_a_limit_holds_at_every_level_and_its_root_goes_on_when_there_is_headroom():
    queues = fair_queue("p", None, 4), fair_queue("a", parent="p"), fair_queue("b", parent="p")
    result = schedule(EIGHT, queues, lone("a", 2)).put(gang("b", "g", 3)).run()
    assert result.reasons["g-0"] == "g needs 3 nvidia.com/gpu, and the limit of FairQueue p leaves 2."
    assert result.decisions[-1].verdict.reason is Reason.QUOTA_EXCEEDED
    assert use(remove(result, "a", "a-0").run()) == {"a": 1, "b": 3}


def test_a_pod_at_a_limit_is_not_told_the_name_of_another():
    result = schedule(EIGHT, fair_queue("a", None, 1), lone("a", 3))
    assert result.reasons["a-2"] == "It needs 1 nvidia.com/gpu, and the limit of FairQueue a leaves 0."


def test_a_limit_cuts_surplus_short_and_may_be_raised():
    result = schedule(EIGHT, fair_queue("a", None, 3), gang("a", "g", 2, 6))
    assert use(result) == {"a": 3}
    assert use(result.put(fair_queue("a", None, 5)).run()) == {"a": 5}


def test_at_a_limit_a_root_preempts_its_own_and_reclaims_from_siblings_though_there_is_room():
    result = schedule(EIGHT, fair_queue("a", None, 2), lone("a", 2)).put(lone("a", 1, "urgent", priority=1)).run()
    assert (len(result.evicted), "urgent-0" in result.placed) == (1, True)
    queues = fair_queue("p", 4, 4), fair_queue("a", 2, parent="p"), fair_queue("b", 2, parent="p")
    assert use(schedule(EIGHT, queues, lone("a", 4)).put(lone("b", 4)).run(RIPE)) == {"a": 2, "b": 2}


def test_a_root_takes_the_place_of_the_pod_that_has_to_go_for_its_limit():
    running = lone("a", 1, "low", gpu=2, on="n1", priority=1), lone("b", 1, gpu=2, on="n0")
    result = schedule(nodes(2, gpu=2), fair_queue("a", 2, 2), fair_queue("b", None, 0), running).run(RIPE)
    assert result.put(lone("a", 1, "urgent", gpu=2, priority=2)).run().evicted == ["low-0"]


def test_a_models_limit_sends_flexible_work_to_other_models():
    queue = fair_queue("a", quotas=[quota(limit=2, model="fast")])
    result = schedule(TWO_MODELS, queue, gang("a", "g", 10))
    assert Counter(result.placed.values()) == {"fast": 2, "slow": 8}
    result.put(lone("a", 1, "tied", **FAST)).run()
    assert "of model fast, and the limit of FairQueue a leaves 0" in result.reasons["tied-0"]


def test_each_model_is_shared_but_a_guarantee_holds_on_any():
    result = schedule(TWO_MODELS, fair_queue("a"), fair_queue("b"), lone("a", 8, **FAST))
    assert use(result.put(lone("b", 8, **FAST)).run(RIPE)) == {"a": 4, "b": 4}
    result = schedule(TWO_MODELS, fair_queue("a", 8), fair_queue("b"), lone("a", 8, **FAST))
    assert result.put(lone("b", 8, **FAST)).run(RIPE).evicted == []


def test_another_resource_is_shared_once_a_queue_names_it():
    queues = [fair_queue(name, quotas=[quota("2", resource="cpu")]) for name in "ab"]
    work = {team: [pod(f"{team}-{i}", namespace=team) for i in range(4)] for team in "ab"}
    assert len(schedule(nodes(1, cpu=4), queues, work["a"]).put(work["b"]).run(RIPE).evicted) == 2
    assert (
        schedule(nodes(1, cpu=4), fair_queue("a"), fair_queue("b", 1), work["a"]).put(work["b"]).run(RIPE).evicted == []
    )


@pytest.mark.parametrize(
    "hopeless",
    [
        lone("c", 4, gpu=9),
        lone("c", 4, nodeSelector={"no": "such"}),
        lone("c", 4, schedulingGates=[{"name": "gate"}]),
        lone("c", 4, topologySpreadConstraints=[{"maxSkew": 1, "topologyKey": "no-such-label", **HARD}]),
        gang("c", "g", 9),
        gang("c", "g", 5, 4),
        gang("c", "g", 4, topology="no-such-label"),
    ],
    ids=["too large", "no node", "gated", "no label to spread by", "a gang too large", "members missing", "no domain"],
)
def test_work_that_can_never_run_is_no_demand(hopeless):
    result = schedule(EIGHT, [fair_queue(name) for name in "abc"], lone("a", 8), hopeless)
    assert use(result.put(lone("b", 8)).run(RIPE)) == {"a": 4, "b": 4}


def test_a_victims_demand_is_kept_while_it_is_recreated():
    result = schedule(EIGHT, fair_queue("a"), fair_queue("b"), lone("a", 2, gpu=4)).run(RIPE)
    assert len(result.put(lone("b", 8)).run().evicted) == 1
    remove(result, "a", "a-0", "a-1").run(50)
    assert entitled(result, "b") == 4
    assert entitled(result.run(20), "b") == 8


@pytest.mark.parametrize(
    ("named", "message"),
    [
        ("nowhere", "FairQueue nowhere doesn't exist."),
        ("b", "FairQueue b is closed to the namespace a."),
        ("default", "FairQueue default is closed to the namespace a."),
        ("p", "FairQueue p has queues below it, and work goes only in those."),
    ],
)
def test_a_label_opens_no_other_queue_and_hides_no_running_pod(named, message):
    queues, label = [fair_queue("p"), fair_queue("a", parent="p"), fair_queue("b", 4)], {"labels": {keys.QUEUE: named}}
    assert schedule(EIGHT, queues, lone("a", 1, **label)).reasons == {"a-0": message}
    assert use(schedule(EIGHT, queues, lone("a", 8, on="n0", **label), lone("b", 4)).run(RIPE)) == {"a": 4, "b": 4}


def test_the_group_or_owner_names_the_queue_and_a_waiting_root_follows_a_change():
    queues = [fair_queue(name, None, limit, namespaceSelector={}) for name, limit in (("none", 0), ("some", 8))]
    made, *pods = gang("a", "g", 2, labels={keys.QUEUE: "some"})
    made["metadata"]["labels"] = {keys.QUEUE: "none"}
    result = schedule(
        EIGHT,
        queues,
        made,
        pods,
        pod("plain", gpu=1, owner=("Job", "j")),
        job("j", 1) | {"metadata": {"name": "j", "namespace": "default"}},
    )
    assert "Several FairQueues take this namespace: none, some." in result.reasons["plain"]
    assert "FairQueue none" in result.reasons["g-0"]
    made["metadata"]["labels"] = {}
    named = {"name": "j", "namespace": "default", "annotations": {keys.QUEUE: "some"}}
    assert use(result.put(made, job("j", 1) | {"metadata": named}).run()) == {"a": 2, "default": 1}


def test_a_gang_in_two_queues_waits():
    queues = [fair_queue(name, namespaceSelector={}) for name in "xy"]
    made, first, second = gang("a", "g", 2)
    first["metadata"]["labels"][keys.QUEUE], second["metadata"]["labels"][keys.QUEUE] = "x", "y"
    assert "are in the FairQueues x and y" in schedule(EIGHT, queues, made, first, second).reasons["g-0"]


def test_a_namespace_follows_its_labels_and_the_last_queue_takes_its_rules_with_it():
    queue = fair_queue("q", None, 0, namespaceSelector={"matchLabels": {"team": "q"}})
    space = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "a", "labels": {"team": "q"}}}
    result = schedule(EIGHT, queue, space, lone("a", 1))
    assert use(result) == {}
    assert use(result.put(space | {"metadata": {"name": "a"}}).run()) == {"a": 1}
    assert use(result.put(space, lone("a", 2)[1]).run()) == {"a": 1}
    result.world.delete("FairQueue", "FairQueue//q")
    assert use(result.run()) == {"a": 2}


@pytest.mark.parametrize(
    ("broken", "reason"),
    [
        ([fair_queue("a", parent="gone")], "MissingParent"),
        ([fair_queue("a", parent="x"), fair_queue("x", parent="a")], "Cycle"),
        ([fair_queue("a", "much")], "Unreadable"),
    ],
)
def test_a_broken_queue_is_reported_evicts_nobody_and_holds_up_no_other(broken, reason):
    result = schedule(EIGHT, fair_queue("a"), fair_queue("b", 8), lone("a", 6))
    result.put(broken, lone("a", 1, "new"), lone("b", 4)).run(RIPE)
    assert (picture(result, "a").ready.reason, result.evicted, use(result)) == (reason, [], {"a": 6, "b": 2})
    assert result.reasons["new-0"].startswith("FairQueue a is invalid")


def test_what_a_broken_queue_has_borrowed_is_not_taken_from_anothers_guarantee():
    queues = fair_queue("a"), fair_queue("b", 4), fair_queue("c", 4)
    result = schedule(EIGHT, queues, lone("a", 4), lone("b", 4)).put(fair_queue("a", parent="gone"), lone("c", 4))
    assert result.run(RIPE).evicted == []


@pytest.mark.parametrize("before", [[], [fair_queue("a"), fair_queue("b")]], ids=["created", "edited"])
@pytest.mark.parametrize(("second", "evicted"), [([fair_queue("a", 8)], 0), ([], 4)], ids=["both", "one"])
def test_queues_that_are_applied_together_take_effect_together(before, second, evicted):
    result = schedule(EIGHT, before, lone("a", 4), lone("b", 4), lone("b", 4, "more", created=1)).run(RIPE)
    assert result.put(fair_queue("b", 8)).run(1).evicted == []
    assert "waits for a change of the queues to settle" in result.reasons["more-0"]
    assert len(result.put(second).run(10).evicted) == evicted


def test_queues_that_never_stop_changing_do_not_stop_reclaim():
    result = schedule(EIGHT, fair_queue("a"), lone("a", 8)).run(RIPE).put(lone("b", 4))
    for weight in range(1, 25):
        result.put(fair_queue("b", 4, weight=weight)).run(3)
    assert len(result.evicted) == 4


def stuck_on_a_lost_node(team):
    lost = node("lost", gpu=8, taints=[{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}])
    return [lost, lone(team, 8, "stuck", on="lost", deleted=30)]


def test_pods_that_never_finish_terminating_stop_counting_against_a_limit():
    result = schedule(EIGHT, fair_queue("a", None, 8), stuck_on_a_lost_node("a"), lone("a", 9)).run(50)
    assert result.placed == {}
    assert len(result.run(10).placed) == 8


def test_the_room_of_such_pods_is_not_shared_out():
    queues = fair_queue("a"), fair_queue("b", 6)
    result = schedule(EIGHT, queues, stuck_on_a_lost_node("b"), lone("a", 8, on="n0"), lone("b", 6)).run(RIPE)
    assert len(result.evicted) == 6


def test_a_guarantee_above_the_parents_is_reported_and_reclaims_nothing():
    queues = fair_queue("p", 8), fair_queue("a", 2, parent="p"), fair_queue("b", 80, parent="p")
    result = schedule(EIGHT, queues, lone("a", 8)).put(lone("b", 8)).run(RIPE)
    reasons = [picture(result, name).ready.reason for name in "ab"]
    assert (reasons, result.evicted) == (["Ready", "GuaranteeAboveParent"], [])


def test_a_queue_that_is_being_deleted_keeps_its_work_and_takes_no_more():
    result = schedule(EIGHT, fair_queue("a", 8), fair_queue("b"), lone("a", 8), lone("b", 4))
    result.world.put(replace(record(fair_queue("a", 8)), deleted=5))
    result.put(lone("a", 1, "late", created=6, labels={keys.QUEUE: "a"})).run(RIPE)
    assert (picture(result, "a").ready.reason, result.evicted) == ("Deleting", [])
    assert result.reasons["late-0"] == "FairQueue a is being deleted."


def test_one_teams_verdict_and_reservation_park_no_other():
    result = schedule(EIGHT, fair_queue("a", None, 0), fair_queue("b"), lone("a", 3), lone("b", 3, created=1))
    assert use(result) == {"b": 3}
    running = lone("a", 1, on="n0"), lone("b", 1, on="n1"), lone("a", 1, "third", on="n2")
    result = schedule(nodes(3, gpu=8), fair_queue("a"), fair_queue("b"), running)
    result.put(lone("a", 1, "large", gpu=8), lone("b", 1, "large", gpu=8)).run(130)
    assert sorted(hold.order.line for hold in result.scheduler.holds.reservations) == ["a", "b"]


def test_room_that_is_being_reclaimed_counts_against_the_entitlement():
    result = schedule(EIGHT, fair_queue("a"), fair_queue("b"), lone("a", 8)).run(RIPE)
    evictions = [each for each in result.put(lone("b", 8)).decide(5) if isinstance(each, Evict)]
    assert sum(len(each.victims) for each in evictions) == 4


@pytest.mark.parametrize(("half_life", "guaranteed", "share"), [(WEEK, 0, 3), (0, 0, 4), (WEEK, 6, 7)])
def test_past_use_lowers_a_weight_but_never_a_guarantee(half_life, guaranteed, share):
    settings = Settings(fair_share=FairShareSettings(half_life_seconds=half_life))
    result = schedule(EIGHT, fair_queue("a", guaranteed), fair_queue("b"), lone("a", 8), settings=settings).run(WEEK)
    result.put(lone("b", 8)).decide()
    assert entitled(result, "a") == share


def test_history_is_read_from_status_and_decides_the_order():
    tired = fair_queue("a") | {"status": {"history": {"use": 1.0, "time": timestamp(0)}}}
    result = Scenario().put(nodes(1, gpu=10), tired, fair_queue("b"), lone("a", 10), lone("b", 10, created=1)).run()
    assert (picture(result, "a").weight, use(result)) == (0.25, {"a": 2, "b": 8})


def test_a_root_within_its_guarantee_goes_first():
    queues = fair_queue("a", weight=100), fair_queue("b", 2)
    binds = [
        each
        for each in schedule(EIGHT, queues, lone("a", 8), lone("b", 2, created=1)).decisions
        if isinstance(each, Bind)
    ]
    assert [each.root.namespace for each in binds[:3]] == ["b", "b", "a"]


def test_seeded_cases_keep_every_promise():
    counts = sum((sharing_cases.Case(seed, hindrances=seed % 2 == 1).play() for seed in range(80)), Counter())
    assert min(counts[name] for name in ("reclaimed", "preempted", "limits checked", "waiting at rest")) > 10


def test_another_schedulers_nomination_is_charged_to_no_queue():
    theirs = lone("a", 1, "theirs", schedulerName="default-scheduler", status={"nominatedNodeName": "n0"})
    assert use(schedule(EIGHT, fair_queue("a", None, 1), theirs, lone("a", 1))) == {"a": 1}


@pytest.mark.parametrize(
    "seed",
    [101813, 103234],
    ids=["a borrower of higher priority would take the reclaimed room", "a reservation covers the reclaimed room"],
)
def test_reclaimed_room_goes_to_the_root_that_reclaimed_it(seed):
    assert 0 < sharing_cases.Case(seed).play()["reclaimed"] < 20


def test_a_root_that_a_limit_keeps_off_one_model_is_told_about_the_others():
    queue = fair_queue("a", quotas=[quota(limit=0, model="fast")])
    result = schedule(TWO_MODELS, queue, lone("a", 8, on="slow"), lone("a", 1, "late"))
    assert result.reasons["late-0"].startswith("0/1 nodes are available: 1 Insufficient nvidia.com/gpu.")


def test_such_a_root_starts_when_that_limit_is_raised():
    machines = node("closed", gpu=8, labels={MODEL: "x"}), node("open", gpu=1, labels={MODEL: "y"})
    result = schedule(machines, fair_queue("a", quotas=[quota(None, 0, model="x")]), lone("a", 2))
    assert use(result) == {"a": 1}
    assert use(result.put(fair_queue("a", quotas=[quota(None, 1, model="x")])).run()) == {"a": 2}


@pytest.mark.parametrize("room", ["a node joins", "another queue's pod ends"])
def test_a_root_at_a_limit_preempts_its_own_once_there_is_a_place_for_it(room):
    pool = {"labels": {"pool": "x"}, "gpu": 1}
    running = lone("a", 1, "old", on="n0"), lone("b", 1, on="full")
    result = schedule(EIGHT, node("full", **pool), fair_queue("a", 1, 1), fair_queue("b", 1), running)
    assert not result.put(lone("a", 1, "urgent", priority=1, nodeSelector={"pool": "x"})).run(30).evicted
    result.put(node("new", **pool)) if room == "a node joins" else remove(result, "b", "b-0")
    assert result.run().evicted == ["old-0"]
