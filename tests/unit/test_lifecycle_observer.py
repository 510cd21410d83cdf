"""The lifecycle test's observer, on made-up histories: it must see each fault, and excuse only true races."""

import copy
import json
import subprocess
import sys
from pathlib import Path

import pytest

from py_scheduler.sandbox.kubelet import FAIL_AFTER
from tests.lifecycle.observer.barrier import KILLED, LAG_SECONDS, PLAN, binds_below_the_minimum
from tests.lifecycle.observer.gangs import GANG, JOB_INDEX, JOB_TRACKING, POD_GROUP
from tests.lifecycle.observer.harm import GIVEN_UP, deleted_bare_pods, jobs_that_we_failed
from tests.lifecycle.observer.holds import room_held_for_nobody
from tests.lifecycle.observer.progress import gangs_that_could_start
from tests.lifecycle.observer.state import Event, replay

DISRUPTED = [{"type": "DisruptionTarget", "status": "True"}]


def template(cpu=1):
    return {"spec": {"containers": [{"image": "a", "resources": {"requests": {"cpu": str(cpu)}}}]}}


class Story:
    """A history on one node, `n`, with an owner `w`. An object's UID is its name, and so is a pod's index."""

    def __init__(self, kind="StatefulSet", size=3, *, cpus=3, gang="true", **spec):
        self.events, self.objects, self.now = [], {}, 0.0
        self.add("Node", "n", status={"allocatable": {"cpu": str(cpus)}})
        spec |= {"parallelism" if kind == "Job" else "replicas": size, "template": template()}
        self.add(kind, "w", {"annotations": {GANG: gang} if gang else {}}, spec)

    def add(self, kind, name, metadata=(), spec=(), status=()):
        self.objects[name] = {"kind": kind, "metadata": {"name": name, "uid": name}, "spec": {}, "status": {}}
        self.change(name, metadata, spec, status, "ADDED")

    def change(self, name, metadata=(), spec=(), status=(), how="MODIFIED"):
        each = self.objects[name]
        each["metadata"].update(metadata, resourceVersion=str(len(self.events) + 1))
        each["spec"].update(spec)
        each["status"].update(status)
        self.events.append(Event(how, copy.deepcopy(each), self.now))

    def pods(self, names, *, owner="w", cpu=1, **metadata):
        for name in names:
            own = {"ownerReferences": [{"uid": owner}] if owner else [], "annotations": {JOB_INDEX: name}}
            self.add("Pod", name, own | metadata, template(cpu)["spec"], {"phase": "Pending"})

    def bind(self, names, *, plan=None, size=None):
        mark = {PLAN: json.dumps({"id": plan or names, "size": size or len(names)})}
        for name in names:
            self.change(name, {"annotations": {JOB_INDEX: name} | mark}, {"nodeName": "n"})

    def start(self, names, **fields):
        self.pods(names, **fields)
        self.bind(names)

    def delete(self, names, *, phase="Failed"):
        for name in names:
            self.change(name, {"deletionTimestamp": "now"})
            self.change(name, status={"phase": phase})
            self.change(name, how="DELETED")

    @property
    def short(self):
        return [text for _, text in binds_below_the_minimum(replay(self.events[::-1]))]

    @property
    def stuck(self):
        return list(gangs_that_could_start(replay(self.events)[-1].state))


def test_the_observer_loads_nothing_of_the_product():
    code = "import sys, tests.lifecycle.observer.recorder; sys.exit(any('py_scheduler' in m for m in sys.modules))"
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2], check=True)


@pytest.mark.parametrize(
    ("gang", "bound", "faults"), [("true", "012", 0), ("true", "01", 1), ("2", "01", 0), ("2", "0", 1)]
)
def test_a_first_start_needs_the_minimum(gang, bound, faults):
    story = Story(gang=gang)
    story.pods("012")
    story.bind(bound)
    assert len(story.short) == faults


def test_a_short_bind_is_not_excused_by_the_rest_following_soon():
    story = Story()
    story.pods("012")
    story.bind("01")
    story.bind("2")
    assert story.short == ["0, 1 bound, which leaves StatefulSet w (minimum 3: 2 bound, 0 finished, 1 waiting)"]


@pytest.mark.parametrize("kind", ["StatefulSet", "Job"])
def test_deleted_pods_that_exit_0_are_no_finished_work(kind):
    story = Story(kind)
    story.start("012", finalizers=[JOB_TRACKING])
    story.delete("012", phase="Succeeded")
    story.pods("345")
    story.bind("34")
    (fault,) = story.short
    assert "3 of its owner's pods had exited 0 on being deleted" in fault


@pytest.mark.parametrize(
    ("kind", "conditions", "faults"), [("Job", [], 0), ("Job", DISRUPTED, 1), ("StatefulSet", [], 1)]
)
def test_only_a_jobs_undisturbed_success_counts_before_any_status_shows_it(kind, conditions, faults):
    story = Story(kind)
    story.start("012", finalizers=[JOB_TRACKING])
    story.change("0", status={"phase": "Succeeded", "conditions": conditions})
    story.delete("1")
    story.start("3")
    assert len(story.short) == faults


@pytest.mark.parametrize(
    ("mode", "status", "faults"),
    [
        ("NonIndexed", {"succeeded": 3}, 0),
        ("NonIndexed", {"succeeded": 2, "uncountedTerminatedPods": {"succeeded": ["gone"]}}, 0),
        ("NonIndexed", {"succeeded": 2, "failed": 1}, 1),
        ("Indexed", {"completedIndexes": "0-1", "failedIndexes": "2"}, 0),
        ("Indexed", {"completedIndexes": "0,2"}, 1),
    ],
)
def test_a_jobs_status_counts_toward_its_minimum(mode, status, faults):
    story = Story("Job", 4, completionMode=mode)
    story.change("w", status=status)
    story.start("3")
    assert len(story.short) == faults


@pytest.mark.parametrize(
    ("mode", "status"),
    [("NonIndexed", {"uncountedTerminatedPods": {"succeeded": ["0"]}}), ("Indexed", {"completedIndexes": "0"})],
)
def test_a_success_that_both_the_pod_and_the_job_show_counts_once(mode, status):
    story = Story("Job", completionMode=mode)
    story.start("012", finalizers=[JOB_TRACKING])
    story.change("0", status={"phase": "Succeeded"})
    story.change("w", status=status)
    story.delete("12")
    story.start("3")
    assert len(story.short) == 1


def test_a_recreated_job_starts_from_nothing_in_a_hand_written_group():
    story = Story("Job", gang=None)
    story.add("PodGroup", "g", spec={"schedulingPolicy": {"gang": {"minCount": 3}}})
    story.change("w", status={"succeeded": 2})
    story.start("0", labels={POD_GROUP: "g"})
    assert story.short == []
    story.change("w", how="DELETED")
    story.delete("0")
    story.add("Job", "again", spec=story.objects["w"]["spec"])
    story.start("1", owner="again", labels={POD_GROUP: "g"})
    assert len(story.short) == 1


def test_a_deployment_is_one_gang_over_its_replica_sets():
    story = Story("Deployment")
    for name in ("old", "new"):
        story.add("ReplicaSet", name, {"ownerReferences": [{"uid": "w"}]}, {"template": template()})
    story.start("012", owner="old")
    story.delete("0")
    story.start("3", owner="new")
    assert story.short == []
    story.delete("12")
    story.start("4", owner="new")
    assert len(story.short) == 1


def test_a_scale_up_raises_the_minimum_for_the_pods_that_it_creates():
    story = Story(cpus=4)
    story.start("012")
    story.change("w", spec={"replicas": 5})
    story.pods("34")
    story.bind("3")
    assert len(story.short) == 1


@pytest.mark.parametrize(("delay", "faults"), [(0.1, 0), (LAG_SECONDS + 1, 1)])
def test_a_loss_that_the_operator_cannot_have_seen_yet_is_excused(delay, faults):
    story = Story()
    story.start("012")
    story.delete("0")
    story.pods("3")
    story.delete("1")
    story.now += delay
    story.bind("3")
    assert len(story.short) == faults


def test_a_loss_is_not_excused_if_the_bind_takes_the_room_that_it_freed():
    story = Story()
    story.start("012")
    story.pods("3")
    for name in "01":
        story.change(name, {"deletionTimestamp": "now"})
    story.change("0", how="DELETED")
    story.bind("3")
    assert len(story.short) == 1


def test_a_member_that_is_lost_between_two_binds_is_excused():
    story = Story(size=4, cpus=4, gang="3")
    story.pods("0123")
    story.bind("0", plan="p", size=3)
    story.delete("0")
    story.bind("12", plan="p", size=3)
    story.change("3", spec={"nodeName": "n"})
    assert story.short == []


CAUSES = {
    "killed": lambda story: story.add("ConfigMap", f"{KILLED}0"),
    "deleted": lambda story: story.delete("2"),
    "none": lambda story: story.delete("0"),
}


@pytest.mark.parametrize(
    ("cause", "size", "delay", "faults"),
    [
        ("killed", 3, 0, 0),
        ("deleted", 3, 0, 0),
        ("none", 3, 0, 1),
        ("killed", 3, LAG_SECONDS + 1, 1),
        ("killed", 2, 0, 1),
        ("deleted", 2, 0, 1),
    ],
)
def test_a_plan_that_stops_half_way_is_excused_only_if_it_was_whole_and_was_cut_short(cause, size, delay, faults):
    story = Story()
    story.pods("012")
    story.bind("0", size=size)
    story.now += delay
    CAUSES[cause](story)
    assert len(story.short) == faults


@pytest.mark.parametrize(("cpus", "pods", "faults"), [(3, "012", 1), (2, "012", 0), (3, "01", 0)])
def test_a_gang_is_stuck_if_it_has_the_pods_and_the_room(cpus, pods, faults):
    story = Story(cpus=cpus)
    story.pods(pods)
    assert len(story.stuck) == faults


def test_a_jobs_last_pod_is_stuck_if_it_waits_for_siblings_that_have_finished():
    story = Story("Job")
    story.pods("2")
    assert story.stuck == []
    story.change("w", status={"succeeded": 2})
    assert len(story.stuck) == 1


@pytest.mark.parametrize(
    "take_room",
    [
        lambda story: story.change("n", spec={"unschedulable": True}),
        lambda story: story.change("n", spec={"taints": [{"key": "node.kubernetes.io/unreachable"}]}),
        lambda story: story.change("x", {"deletionTimestamp": "now"}, {"nodeName": "n"}),
        lambda story: story.change("x", status={"nominatedNodeName": "n"}),
    ],
    ids=["cordoned", "silent", "terminating", "nominated"],
)
def test_room_that_cannot_be_used_is_no_room(take_room):
    story = Story()
    story.pods("012")
    story.pods("x", owner=None, cpu=4)
    assert len(story.stuck) == 1
    take_room(story)
    assert story.stuck == []


def test_outdated_pods_are_no_reason_to_wait_once_an_updated_one_is_there():
    story = Story()
    story.pods("012", cpu=64)
    assert story.stuck == []
    story.delete("2")
    story.pods("3")
    (fault,) = story.stuck
    assert "waits behind outdated pods" in fault


def disrupted(reason):
    return {"status": {"conditions": [DISRUPTED[0] | {"reason": reason}]}}


@pytest.mark.parametrize(
    ("change", "faults"),
    [
        ({}, 1),
        (disrupted("RecoveryByScheduler"), 1),
        (disrupted("RollbackByScheduler"), 1),
        (disrupted("PreemptionByScheduler"), 0),
        (disrupted("EvictionByEvictionAPI"), 0),
        ({"metadata": {"annotations": {GIVEN_UP: "true"}}}, 0),
    ],
)
def test_a_deleted_bare_pod_is_seen(change, faults):
    story = Story()
    story.start("0", owner=None)
    story.change("0", **change)
    story.delete("0")
    assert len(list(deleted_bare_pods(replay(story.events)))) == faults


@pytest.mark.parametrize(
    ("gang", "change", "faults"),
    [
        ("true", {}, 1),
        ("true", disrupted("PreemptionByScheduler"), 1),
        ("2", disrupted("RecoveryByScheduler"), 1),
        ("2", disrupted("PreemptionByScheduler"), 0),
        ("true", disrupted("DeletionByTaintManager"), 0),
        ("true", {"metadata": {"annotations": {FAIL_AFTER: "0"}}}, 0),
    ],
)
def test_a_job_that_fails_by_our_doing_is_seen(gang, change, faults):
    story = Story("Job", gang=gang)
    story.start("012")
    story.change("0", **change)
    story.change("w", status={"conditions": [{"type": "Failed", "status": "True"}]})
    assert len(list(jobs_that_we_failed(replay(story.events)))) == faults


@pytest.mark.parametrize(
    ("change", "faults"),
    [({}, 0), ({"spec": {"suspend": True}}, 1), ({"spec": {"parallelism": 2}}, 1), ({"how": "DELETED"}, 1)],
)
def test_room_that_is_held_for_nobody_is_seen(change, faults):
    story = Story("Job")
    held = {"pods": 1, "nodes": ["n"], "priority": 0, "requests": {"cpu": "1"}}
    spec = {"schedulingPolicy": {"gang": {"minCount": 3}}}
    story.add("PodGroup", "g", {"ownerReferences": [{"uid": "w"}]}, spec, {"vacancies": [held]})
    story.start("01")
    story.pods("x", owner=None)
    assert story.stuck == []
    story.change("w", **change)
    assert len(list(room_held_for_nobody(replay(story.events)[-1].state))) == faults
