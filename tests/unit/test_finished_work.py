"""What counts as finished work, under each kind of group and owner, and across restarts and upgrades."""

import pytest

from py_scheduler.model import keys
from py_scheduler.model.pods import JOB_TRACKING, JOBSET
from tests.support.derived import Derived, derive, owned, with_uid
from tests.support.owners import job, jobset, jobset_pods, part, replicated, stateful_set, wishes, workload
from tests.support.scenario import NAMESPACE, group, node, nodes, pod, timestamp

GANG = wishes(gang="true")
DISRUPTED = {"conditions": [{"type": "DisruptionTarget", "status": "True"}]}
TRAINER = ("PyTorchJob", "train")


def foreign_group(api_version, spec):
    return {"apiVersion": api_version, "kind": "PodGroup", "metadata": {"name": "g"}, "spec": spec}


# For a gang of four: the objects, what the pods carry, and what the owner does.
KINDS = {
    "ours": (group("g", 4), {"labels": {keys.POD_GROUP: "g"}}, {}),
    "from a Workload": (workload("w", part("g", 4)), {"labels": {keys.WORKLOAD: "w", keys.TEMPLATE: "g"}}, {}),
    "native": (
        foreign_group("scheduling.k8s.io/v1beta1", {"schedulingPolicy": {"gang": {"minCount": 4}}}),
        {"schedulingGroup": {"podGroupName": "g"}},
        {},
    ),
    "scheduler-plugins'": (
        foreign_group("scheduling.x-k8s.io/v1alpha1", {"minMember": 4}),
        {"labels": {keys.COSCHEDULING_POD_GROUP: "g"}},
        {},
    ),
    "from the Job": ([], {}, GANG),
}
NAMED = [kind for kind in KINDS if kind != "from the Job"]
OURS = KINDS["ours"][1]


def a_job(name, size, joins=OURS, annotations=None, *, succeeded=0, created=0, ended=None, **metadata):
    made = job(name, size, annotations, pods=joins, completions=size)
    made["metadata"] |= {"creationTimestamp": timestamp(created), **metadata}
    ends = [{"type": "Complete", "status": "True", "lastTransitionTime": timestamp(ended)}] if ended else []
    return made | {"status": {"succeeded": succeeded, "conditions": ends}}


def pods(count, owner, first=0, stem="p", **fields):
    return [pod(f"{stem}{index}", owner=owner, **fields) for index in range(first, first + count)]


def names(manifests):
    return [each["metadata"]["name"] for each in manifests]


def stored(result, name, need):
    """The group with the status that the operator would have written."""
    status = result.status(name)
    return group(name, need) | {"status": {"run": status.run, "succeeded": status.succeeded, "phase": status.phase}}


@pytest.mark.parametrize("kind", NAMED)
@pytest.mark.parametrize("owner", [None, TRAINER, ("StatefulSet", "s"), ("Job", "j")], ids=str)
@pytest.mark.parametrize("stopped", [{"deleted": 5}, {"status": DISRUPTED}], ids=["deleted", "disrupted"])
def test_a_pod_that_was_stopped_is_a_lost_member_although_it_exits_0(kind, owner, stopped):
    objects, joins, _ = KINDS[kind]
    result = derive(node("n0", cpu=4), objects, pods(4, owner, **joins))
    result.put(pods(3, owner, on="n0", phase="Succeeded", **stopped, **joins)).run()
    result.delete("Pod", "p0", "p1", "p2").put(pod("other", on="n0"), pods(3, owner, 4, **joins)).derive()
    assert set(result.placed) == {"p3", "other"}
    assert len(result.delete("Pod", "other").run().placed) == 4


@pytest.mark.parametrize("kind", NAMED)
@pytest.mark.parametrize("owner", [None, TRAINER], ids=str)
def test_a_pod_that_is_deleted_after_it_has_finished_still_counts(kind, owner):
    objects, joins, _ = KINDS[kind]
    result = derive(node("n0", cpu=4), objects, pods(4, owner, **joins))
    for later in ({}, {"deleted": 5, "status": DISRUPTED}):
        result.put(pods(2, owner, on="n0", phase="Succeeded", **later, **joins)).run()
    result.delete("Pod", "p0", "p1", "p2").put(pods(1, owner, 4, **joins)).derive()
    assert set(result.placed) == {"p3", "p4"}


@pytest.mark.parametrize("kind", ["StatefulSet", "ReplicaSet"])
def test_no_pod_of_a_controller_that_replaces_it_is_finished_work(kind):
    result = derive(node("n0", cpu=2), group("g", 2), pods(2, (kind, "s"), **OURS))
    assert result.put(pods(1, (kind, "s"), on="n0", phase="Succeeded", **OURS)).run().status("g").progress == "1/2"


def test_a_finished_pod_that_is_created_again_no_longer_counts():
    result = derive(node("n0", cpu=4), group("g", 4), pods(4, TRAINER, **OURS))
    result.put(pods(2, TRAINER, on="n0", phase="Succeeded", **OURS)).run().delete("Pod", "p0", "p1", "p2", "p3").run()
    assert result.put(node("n0", cpu=3), pods(4, TRAINER, **OURS)).run().placed == {}


@pytest.mark.parametrize("kind", KINDS)
def test_a_jobs_status_counts_with_no_finished_pod_and_no_stored_status(kind):
    objects, joins, asks = KINDS[kind]
    waiting = [node("n0", cpu=1), objects, pods(2, ("Job", "j"), **joins)]
    result = derive(waiting, a_job("j", 4, joins, asks, succeeded=2))
    assert result.placed == {}
    assert len(result.put(node("n1", cpu=1)).run().placed) == 2


@pytest.mark.parametrize("kind", KINDS)
def test_a_job_that_is_created_anew_starts_from_nothing(kind):
    objects, joins, asks = KINDS[kind]
    result = derive(nodes(1), objects, a_job("j", 4, joins, asks, succeeded=2), pods(2, ("Job", "j"), **joins))
    assert len(result.placed) == 2
    again = pods(4, ("Job", "j"), stem="again", **joins)
    for each in again:
        each["metadata"]["ownerReferences"][0]["uid"] = "second"
    # The old pods still run, since the garbage collector takes a while.
    result.put(a_job("j", 4, joins, asks, uid="second", created=9), again).derive()
    assert set(result.placed) == {"p0", "p1"}
    assert result.put(node("n0", cpu=3)).delete("Pod", "p0", "p1").derive().placed == {}
    assert len(result.put(node("n1", cpu=1)).derive().placed) == 4


def test_a_jobs_status_overrules_its_pods_but_may_lag_behind_them():
    result = derive(nodes(1), group("g", 2), a_job("j", 2), pods(2, ("Job", "j"), **OURS))
    [done] = pods(1, ("Job", "j"), on="n0", phase="Succeeded", **OURS)
    tracked = done | {"metadata": done["metadata"] | {"finalizers": [JOB_TRACKING]}}
    assert result.put(tracked).run().status("g").progress == "2/2"
    assert result.put(done).run().status("g").progress == "1/2"
    assert result.put(a_job("j", 2, succeeded=1)).run().status("g").progress == "2/2"


@pytest.mark.parametrize("kind", NAMED)
def test_an_ended_job_counts_for_the_jobs_that_ran_beside_it_and_not_for_later_ones(kind):
    objects, joins, _ = KINDS[kind]
    given = [nodes(1), objects, a_job("prep", 2, joins, succeeded=2, ended=50), pods(2, ("Job", "w"), **joins)]
    assert len(derive(given, a_job("w", 2, joins, created=1)).placed) == 2
    assert derive(given, a_job("w", 2, joins, created=60)).placed == {}


def test_a_job_that_was_queued_behind_another_in_one_group_faces_the_whole_barrier():
    jobs = [a_job("first", 4, succeeded=4, ended=50), a_job("second", 4, created=1)]
    assert derive(node("n0", cpu=3), group("g", 4), jobs, pods(4, ("Job", "second"), **OURS)).placed == {}


def test_a_finished_job_that_is_deleted_still_counts_for_the_job_that_it_was_bound_with():
    members = [pods(2, ("Job", "prep"), stem="prep", **OURS), pods(2, ("Job", "w"), **OURS)]
    result = derive(nodes(1), group("g", 4), a_job("prep", 2), a_job("w", 2), members)
    result.put(a_job("prep", 2, succeeded=2, ended=5)).delete("Pod", "prep0", "prep1").run().delete("Job", "prep").run()
    assert len(derive(nodes(1), stored(result, "g", 4), a_job("w", 2), members[1]).placed) == 2


def test_a_bare_pod_that_succeeds_while_no_operator_runs_counts_if_it_was_bound_with_the_others():
    def bound(name, plan, **fields):
        return pod(
            name, on="n0", annotations={keys.PLAN: f'{{"id":"{plan}","size":3,"time":1,"next":""}}'}, **fields, **OURS
        )

    running = group("g", 3) | {"status": {"run": "pods=0", "phase": "Scheduled"}}
    for plan, progress in (("now", "3/3"), ("before", "2/3")):
        given = [bound("a", "now"), bound("b", "now"), bound("c", plan, phase="Succeeded")]
        assert derive(nodes(1), running, given).status("g").progress == progress


@pytest.mark.parametrize(("owner", "kept"), [(TRAINER, True), (None, False)], ids=str)
def test_a_derived_leaf_stays_while_it_is_the_only_record_of_an_owners_successes(owner, kept):
    objects, joins, _ = KINDS["from a Workload"]
    result = derive(nodes(1), objects, pods(4, owner, **joins))
    result.put(pods(1, owner, on="n0", phase="Succeeded", **joins)).run().delete("Pod", "p0", "p1", "p2", "p3").run()
    assert [bool(found.unused) for found in result.store_statuses().reviews()] == [not kept]


# JobSets

SET = with_uid(jobset("js", replicated("prep", 1, 1), replicated("w", 1, 2)))


def child(role, uid=None, **how):
    """One of the JobSet's Jobs, and its pods."""
    members = jobset_pods(SET, role)
    labels = {key: value for key, value in members[0]["metadata"]["labels"].items() if key.startswith(JOBSET)}
    made = a_job(f"js-{role}-0", len(members), {"labels": labels}, uid=uid or role, **how)
    for each in members:
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": f"js-{role}-0", "uid": uid or role}
        each["metadata"] |= {"ownerReferences": [owner | {"controller": True}], "uid": f"{uid}/{names([each])}"}
    return made, members


PREP_DONE = {"status": {"replicatedJobsStatus": [{"name": "prep", "succeeded": 1}]}}


@pytest.mark.parametrize("record", [[SET, child("prep", succeeded=1, ended=5)[0]], SET | PREP_DONE], ids=["Job", "set"])
def test_a_resumed_jobset_counts_a_finished_job_whose_pods_and_groups_are_gone(record):
    result = derive(node("n0", cpu=1), record, child("w"))
    assert result.placed == {}
    assert len(result.put(node("n1", cpu=1)).run().placed) == 2
    assert result.status(result.groups["js-prep-0"].ref.name).phase == "Finished"


def test_a_finished_job_alone_creates_no_group():
    assert derive(SET | PREP_DONE, child("prep", succeeded=1, ended=5)[0]).groups == {}


def test_a_job_that_is_recreated_in_a_jobset_starts_from_nothing_while_its_finished_sibling_counts():
    old, old_pods = child("w", succeeded=1)
    result = derive(nodes(1), SET, child("prep", succeeded=1, ended=5)[0], old, old_pods[1])
    assert len(result.placed) == 1
    result.world.delete("Pod", old_pods[1]["metadata"]["uid"])
    assert result.put(node("n0", cpu=1), child("w", "second", created=9)).derive().placed == {}
    assert len(result.put(node("n1", cpu=1)).derive().placed) == 2


def test_a_finished_job_that_is_deleted_from_a_jobset_is_waited_for_again():
    (prep, prep_pods), (workers, worker_pods) = child("prep"), child("w")
    result = derive(nodes(1), SET, prep, workers, prep_pods, worker_pods)
    result.put(child("prep", succeeded=1, ended=5)[0]).run()
    for each in (*prep_pods, *worker_pods):
        result.world.delete("Pod", each["metadata"]["uid"])
    result.world.delete("Job", "prep")
    assert result.put(worker_pods).derive().placed == {}
    assert len(result.put(child("prep", "second")).derive().placed) == 3


# Counts that the first release stored


def released(need, run, succeeded, phase="Scheduled"):
    return group("g", need) | {"status": {"run": run, "succeeded": succeeded, "phase": phase}}


@pytest.mark.parametrize("owner", [("StatefulSet", "s"), ("Job", "s"), TRAINER, None], ids=str)
def test_a_count_that_the_first_release_got_wrong_is_corrected(owner):
    owners = [stateful_set("s", 4), a_job("s", 4)]
    run = f"{owner[0]}/{NAMESPACE}/{owner[1]}" if owner else "pods"
    members = [pods(3, owner, on="n0", **OURS), pods(1, owner, 3, **OURS)]
    result = derive(node("n0", cpu=3), released(4, run, 4), owners, members)
    status = result.status("g")
    assert (status.phase, status.progress, status.succeeded) == ("Degraded", "3/4", 0)
    assert derive(node("n0", cpu=3), stored(result, "g", 4), owners, pods(4, owner, **OURS)).placed == {}


def test_a_set_that_the_first_release_took_for_finished_at_zero_replicas_is_not():
    result = derive(node("n0", cpu=3), released(4, f"StatefulSet/{NAMESPACE}/s", 4, "Finished"), stateful_set("s", 0))
    assert result.status("g").progress == "0/4"
    assert result.put(pods(4, ("StatefulSet", "s"), **OURS)).run().placed == {}


@pytest.mark.parametrize("owner", [TRAINER, None], ids=str)
def test_a_count_that_the_first_release_got_right_is_kept(owner):
    run = f"{owner[0]}/{NAMESPACE}/{owner[1]}" if owner else "pods"
    result = derive(nodes(1), released(4, run, 2), pods(1, owner, on="n0", **OURS), pods(1, owner, 1, **OURS))
    assert (len(result.placed), result.status("g").progress) == (2, "4/4")
    assert derive(released(4, run, 4, "Finished")).status("g").phase == "Finished"


def test_a_derived_group_of_the_first_release_is_corrected_too():
    given = [node("n0", cpu=3), stateful_set("train", 4, GANG, podManagementPolicy="Parallel")]
    members = [owned(3, "StatefulSet", on="n0"), owned(1, "StatefulSet", first=3)]
    [blueprint] = derive(given, members).world.forest.derived.blueprints.values()
    old = blueprint.leaf.manifest() | {"status": {"run": f"StatefulSet/{NAMESPACE}/train", "succeeded": 4}}
    assert Derived().put(given, members, old).run().status(old["metadata"]["name"]).progress == "3/4"


@pytest.mark.parametrize("owner", [TRAINER, None], ids=str)
def test_a_whole_new_set_of_pods_after_our_restart_redoes_the_finished_work(owner):
    before = derive(node("n0", cpu=4), group("g", 4), pods(4, owner, **OURS))
    before.put(pods(1, owner, on="n0", phase="Succeeded", **OURS)).run()
    after = derive(node("n0", cpu=3), stored(before, "g", 4), pods(4, owner, created=99, **OURS))
    assert after.placed == {}
    assert after.put(node("n1", cpu=1)).run().status("g").progress == "4/4"


def test_surplus_that_was_already_waiting_is_no_new_set_after_our_restart():
    changed = {"type": "Scheduled", "status": "True", "lastTransitionTime": timestamp(10)}
    status = {"phase": "Scheduled", "succeeded": 2, "run": f"PyTorchJob/{NAMESPACE}/train=2", "conditions": [changed]}
    given = [node("n0", cpu=1), group("g", 2) | {"status": status}]
    assert len(derive(given, pods(2, TRAINER, first=2, created=5, **OURS)).placed) == 1
    assert derive(given, pods(2, TRAINER, created=15, **OURS)).placed == {}
