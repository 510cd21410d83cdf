"""Thresholds, the queue of roots, pod states and invalid trees."""

import pytest

from py_scheduler.engine.decisions import Bind, Reason
from py_scheduler.model import keys
from py_scheduler.model.pods import State
from tests.support.scenario import Scenario, composite, group, leaf, node, nodes, pod, schedule

COMPOSITE = "CompositePodGroup"
GATE = {"schedulingGates": [{"name": "quota"}]}


def test_a_lone_pod_is_bound_and_another_schedulers_is_not():
    assert schedule(nodes(1), pod("ours"), pod("theirs", schedulerName="default-scheduler")).placed == {"ours": "n0"}


def test_a_pod_of_another_scheduler_is_charged_even_before_its_node_is_seen():
    result = schedule(pod("theirs", cpu=4, on="n0", schedulerName="default-scheduler"), nodes(1), pod("ours"))
    assert result.reasons == {"ours": "0/1 nodes are available: 1 Insufficient cpu."}


def test_a_gang_is_bound_whole_or_not_at_all():
    result = schedule(nodes(1, cpu=4), leaf(need=5))
    assert result.bound == {}
    assert result.reasons["job-0"] == "job: 4 of 5 pods fit. 0/1 nodes are available for job-4: 1 Insufficient cpu."
    assert result.put(node("more")).run().bound == {"job": 5}


def test_a_gang_waits_for_its_last_member():
    result = schedule(nodes(1), leaf(need=3, pods=2))
    assert result.reasons["job-0"] == "job has 2 of the 3 pods that it needs."
    assert result.put(pod("last", group="job")).run().bound == {"job": 3}


def test_surplus_never_takes_a_siblings_minimum():
    job = composite(need=2, workers=leaf(need=2, pods=6), servers=leaf(need=2, pods=2))
    result = schedule(nodes(1, cpu=4), job)
    assert result.bound == {"workers": 2, "servers": 2}
    assert result.reasons["workers-5"].startswith("job has its minimum, and the rest waits. 0/1 nodes")


def test_a_further_child_comes_before_further_pods_and_only_whole():
    job = composite(need=1, a=leaf(need=1, pods=9), b=leaf(need=9), c=leaf(need=2))
    assert schedule(nodes(1, cpu=4), job).bound == {"a": 2, "c": 2}


def test_a_satisfied_leaf_waits_for_every_ancestor():
    job = composite(need=2, x=composite(need=1, y=composite(need=1, deep=leaf(need=1))), other=leaf(need=4))
    result = schedule(nodes(1, cpu=4), job)
    assert result.bound == {}
    assert result.put(node("more")).run().bound == {"deep": 1, "other": 4}


def test_under_a_gang_a_basic_leaf_needs_one_pod():
    job = composite(need=2, loose=leaf(pods=9), tight=leaf(need=3))
    assert schedule(nodes(1, cpu=4), job).bound == {"loose": 1, "tight": 3}


def test_the_children_of_a_basic_group_queue_on_their_own():
    job = composite(old=leaf(need=2, created=1), new=leaf(need=2, created=3), loose=leaf(pods=1, created=4))
    result = schedule(nodes(1, cpu=4), job, pod("between", created=2))
    assert set(result.placed) == {"old-0", "old-1", "between", "loose-0"}


def test_the_queue_goes_by_priority_then_short_gangs_then_age():
    short = leaf(need=2, pods=[{"on": "n0"}, {"created": 9}]).named("short")
    result = schedule(nodes(1, cpu=9), pod("young", created=5), pod("old"), short, pod("urgent", created=9, priority=1))
    order = [decision.root.name for decision in result.decisions if isinstance(decision, Bind)]
    assert order == ["urgent", "short", "old", "young"]


def test_a_group_cannot_be_used_to_gain_priority():
    gang = leaf(need=2, pods=[{"priority": 9}, {"priority": 0}], preemptionPolicy="Never")
    assert set(schedule(nodes(1, cpu=2), gang, pod("middle", priority=5)).placed) == {"middle"}


def test_a_waiting_root_holds_no_room():
    assert set(schedule(nodes(1, cpu=4), leaf(need=5), pod("small", created=1)).placed) == {"small"}


@pytest.mark.parametrize("late", ["job", "middle", "workers"])
def test_a_pod_waits_for_a_missing_group_and_never_goes_alone(late):
    tree = composite(need=1, middle=composite(need=1, workers=leaf(need=1))).named("job")
    result = schedule(nodes(1), [item for item in tree if item["metadata"]["name"] != late])
    assert result.placed == {}
    assert f"PodGroup {late}" in result.reasons["workers-0"]
    assert result.put(tree).run().bound == {"workers": 1}


@pytest.mark.parametrize(
    ("sibling", "binds"),
    [
        ({"on": "n0"}, True),
        ({"on": "n0", "deleted": 5}, False),
        ({"on": "n0", "phase": "Failed"}, False),
        ({"deleted": 5}, False),
        (GATE, False),
    ],
    ids=["bound", "terminating", "failed", "being deleted", "gated"],
)
def test_which_siblings_count_toward_the_minimum(sibling, binds):
    assert ("job-1" in schedule(nodes(1), leaf(need=2, pods=[sibling, {}])).placed) == binds


@pytest.mark.parametrize(
    ("other", "uses_node"),
    [({}, True), ({"deleted": 5}, True), ({"phase": "Succeeded"}, False), ({"phase": "Failed"}, False)],
)
def test_which_pods_use_their_node(other, uses_node):
    assert ("new" not in schedule(nodes(1, cpu=1), pod("old", on="n0", **other), pod("new")).placed) == uses_node


def test_lifting_a_gate_completes_the_gang():
    result = schedule(nodes(1), leaf(need=2, pods=[{}, GATE]))
    assert result.reasons["job-0"] == "job has 1 of the 2 pods that it needs; 1 more wait for a scheduling gate."
    assert result.put(pod("job-1", group="job")).run().bound == {"job": 2}


def test_lowering_the_minimum_wakes_the_gang():
    result = schedule(nodes(1, cpu=2), leaf(need=3))
    assert result.put(group("job", 2)).run().bound == {"job": 2}


@pytest.mark.parametrize("owner", [("Job", "first"), None], ids=["of a Job", "bare"])
def test_a_replacement_binds_after_siblings_succeeded_and_were_deleted(owner):
    result = schedule(nodes(1), leaf(need=4, owner=owner))
    result.turn(State.SUCCEEDED, "job-0", "job-1").run().delete("Pod", "job-0", "job-1").turn(State.FAILED, "job-2")
    assert set(result.run().put(pod("again", group="job", owner=owner)).run().placed) == {"job-3", "again"}


@pytest.mark.parametrize(("first", "second"), [(("Job", "a"), ("Job", "b")), (None, None)], ids=["Jobs", "bare"])
def test_a_new_run_faces_the_whole_barrier(first, second):
    result = schedule(nodes(1), leaf(need=2, owner=first)).turn(State.SUCCEEDED, "job-0", "job-1").run()
    assert result.status("job").phase == "Finished"
    assert result.put(pod("new-0", group="job", owner=second)).run().placed == {}
    assert result.put(pod("new-1", group="job", owner=second)).run().bound == {"job": 2}
    result.turn(State.FAILED, "new-0", "new-1").put(pod("new-2", group="job", owner=second))
    assert result.run().placed == {}


def test_successes_outlast_a_restart_through_the_status():
    owner = ("Job", "a")
    before = schedule(nodes(1), leaf(need=3, owner=owner)).turn(State.SUCCEEDED, "job-0", "job-1").run().status("job")
    stored = group("job", 3) | {"status": {"run": before.run, "succeeded": before.succeeded, "phase": before.phase}}
    assert schedule(nodes(1), stored, pod("again", group="job", owner=owner)).bound == {"job": 1}
    assert schedule(nodes(1), stored, pod("other", group="job", owner=("Job", "b"))).bound == {}


def test_a_finished_child_stays_satisfied_within_its_run_only():
    job = composite(need=2, a=leaf(need=1, owner=("Job", "a")), b=leaf(need=1, owner=("Job", "b")))
    result = schedule(nodes(1), job).turn(State.SUCCEEDED, "a-0").turn(State.FAILED, "b-0").run()
    assert set(result.put(pod("again", group="b", owner=("Job", "b"))).run().placed) == {"again"}
    result.turn(State.SUCCEEDED, "again").run().put(pod("next", group="b", owner=("Job", "b2")))
    assert result.run().placed == {}


def five_levels():
    part = leaf(need=1)
    for level in range(4):
        part = composite(need=1, **{f"level{level}": part})
    return part


INVALID = {
    "is its own ancestor": [
        group("job", 1, kind=COMPOSITE, parent="loop"),
        group("loop", 1, kind=COMPOSITE, parent="job"),
        leaf(need=1).named("workers", parent="loop"),
    ],
    "at most 4 levels": five_levels(),
    "schedulerName volcano": leaf(need=1, pods=[{}, {"schedulerName": "volcano"}]),
    "has priority 5, but an unbound pod": leaf(need=1, spec={"priority": 5}, priority=7),
    "its pods run in a and b": leaf(need=1, pods=[{"on": "a0"}, {"on": "b0"}, {}], topology=keys.ZONE),
}


@pytest.mark.parametrize("cause", INVALID)
def test_an_invalid_tree_binds_nothing_names_the_cause_and_holds_nobody_up(cause):
    result = schedule(nodes(1, "a", zone="a"), nodes(1, "b", zone="b"), INVALID[cause], pod("other", created=1))
    assert [decision.root.name for decision in result.decisions if isinstance(decision, Bind)] == ["other"]
    status = result.status("job")
    assert (status.phase, status.conditions[0].reason) == ("Invalid", Reason.INVALID)
    assert cause in status.conditions[0].message


def test_a_tree_recovers_when_the_cause_goes():
    job = composite(a=leaf(pods=1), b=leaf(pods=1, schedulerName="volcano"))
    result = schedule(nodes(1), job)
    assert result.bound == {}
    assert result.delete("Pod", "b-0").run().bound == {"a": 1}


def test_bound_members_cause_no_mismatch_so_a_rolling_update_goes_through():
    old = {"on": "n0", "schedulerName": "default-scheduler", "priority": 1}
    assert schedule(nodes(1), leaf(need=2, pods=[old, {"priority": 5}], spec={"priority": 5})).bound == {"job": 2}


def test_a_root_waits_for_its_priority_class():
    result = schedule(nodes(1), leaf(need=1, spec={"priorityClassName": "high"}, priority=7))
    assert result.reasons["job-0"] == "PriorityClass high, which job names, doesn't exist."
    high = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 7}
    assert result.put(high).run().bound == {"job": 1}


@pytest.mark.parametrize(
    "job", [leaf(need=1, resourceClaims=[{"name": "gpu"}]), leaf(need=1, spec={"resourceClaims": [{"name": "gpu"}]})]
)
def test_resource_claims_wait_and_say_so(job):
    result = schedule(nodes(1), job)
    assert result.placed == {}
    assert "resourceClaims" in result.reasons["job-0"]


def test_a_pod_with_a_rule_that_cannot_be_read_waits_alone_and_is_charged_once_bound():
    term = {"matchExpressions": [{"key": "a", "operator": "Resembles", "values": ["b"]}]}
    odd = {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
    }
    result = schedule(nodes(1, cpu=2), pod("odd", **odd), pod("running", on="n0", **odd), pod("a"), pod("b"))
    assert set(result.placed) == {"running", "a"}
    assert "Resembles" in result.reasons["odd"]


def test_status_follows_a_tree_through_its_life():
    result = schedule(nodes(1, cpu=2), composite(need=2, a=leaf(need=2), b=leaf(need=1)))

    def phases():
        return [(status.phase, status.progress) for status in map(result.run().status, ("job", "a", "b"))]

    assert phases() == [("Pending", "0/2"), ("Pending", "0/2"), ("Pending", "0/1")]
    result.put(node("more"))
    assert phases() == [("Scheduled", "2/2"), ("Scheduled", "2/2"), ("Scheduled", "1/1")]
    result.turn(State.FAILED, "a-0")
    assert phases() == [("Degraded", "1/2"), ("Degraded", "1/2"), ("Scheduled", "1/1")]
    result.put(pod("again", group="a")).run().turn(State.SUCCEEDED, "again", "a-1", "b-0")
    assert phases() == [("Finished", "2/2"), ("Finished", "2/2"), ("Finished", "1/1")]


def test_pods_that_fit_nowhere_are_silent_once_reported_and_all_bind_when_room_comes():
    result = schedule(nodes(1, cpu=1), [pod(f"p{index}", cpu=2) for index in range(300)])
    assert len(result.decisions) == 300
    assert len(result.put(node("small", cpu=1)).run().decisions) == 300
    assert len(result.put(nodes(3, "large", cpu=200)).run().placed) == 300


def test_an_idle_queue_sets_no_alarm():
    result = Scenario().put(nodes(1, cpu=1), pod("large", cpu=2)).run(seconds=1000)
    assert result.scheduler.queue.alarm == float("inf")
