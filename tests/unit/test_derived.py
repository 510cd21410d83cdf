"""Groups derived from Workloads and owners, with no server."""

import re

import pytest

from py_scheduler.engine import work
from py_scheduler.engine.decisions import Reason
from py_scheduler.engine.derive_offline import derive_offline
from py_scheduler.engine.groups.membership import membership
from py_scheduler.engine.groups.review import MOST_UNNAMED, Review, review
from py_scheduler.model import jobsets, keys, leaderworkersets
from py_scheduler.model.groups import LEAF
from py_scheduler.model.pods import JOBSET, State
from tests.support.derived import Derived, derive, owned, with_uid
from tests.support.owners import (
    job,
    jobset,
    jobset_pods,
    leader_worker_pods,
    leader_worker_set,
    part,
    replicated,
    stateful_set,
    template,
    wishes,
    workload,
    workload_pods,
)
from tests.support.scenario import group, node, nodes, pod, record

GANG = wishes(gang="true")


SERVING = workload("w", part("root", 2, part("a", 2), part("b", 1, disruptionMode={"all": {}}), priority=0))


def test_an_instance_is_created_whole_and_waits_for_all_its_roles():
    result = derive(nodes(1), SERVING, workload_pods("w", "a", 2))
    assert result.minimums == {"w-root-0": 2, "w-root-0-a-0": 2, "w-root-0-b-0": 1}
    assert result.groups["w-root-0-b-0"].disrupt_all and result.groups["w-root-0"].priority == 0
    assert result.placed == {}
    assert len(result.put(workload_pods("w", "b", 1)).derive().placed) == 3
    assert [found == Review(found.source) for found in result.reviews()] == [True]


def test_replica_keys_make_copies_of_a_leaf_and_further_roots():
    pods = [workload_pods("w", "a", 2, key) for key in ("0.0", "0.1", "1")]
    result = derive(nodes(2), SERVING, pods)
    assert {"w-root-0-a-0", "w-root-0-a-1", "w-root-1-a-0"} <= result.groups.keys()
    assert set(result.placed) == {"a-0.0-0", "a-0.0-1", "a-0.1-0", "a-0.1-1"}


def test_one_pod_does_not_create_every_group_of_a_huge_workload():
    middles = [part(f"m{m}", 1, *(part(f"m{m}-{n}", 1) for n in range(8))) for m in range(8)]
    result = derive(nodes(1), workload("w", part("r", 1, *middles)), workload_pods("w", "m0-0", 1))
    assert len(result.groups) == 3 + MOST_UNNAMED and len(result.placed) == 1


def test_names_are_valid_and_distinct_however_alike_their_words():
    long = "x" * 252
    cases = [("a-b", "c", ""), ("a", "b-c", ""), ("a", "b-c", "K"), ("a", "b-c", "k"), ("a", "b-c", "é_")]
    cases += [(long + "1", "c", ""), (long + "2", "c", ""), ("a.b", "c", "9" * 300), ("a.b", "c", "9" * 301)]
    names = set()
    for name, leaf, key in cases:
        source = record(workload(name, part(leaf, 1)))
        names.add(membership(record(workload_pods(name, leaf, 1, key)[0]), {source.ref: source}.get).name)
    assert len(names) == len(cases)
    assert all(re.fullmatch(r"[a-z0-9][-a-z0-9]{0,251}[a-z0-9]", name) for name in names)


DEEP_TWINS = workload("w", part("r", 1, part("p", 1, part("x", 1, part("a", 1))), part("q", 1, part("a", 1))))


@pytest.mark.parametrize(
    ("source", "leaf", "key", "reason", "message"),
    [
        ([], "a", "", Reason.MISSING_OBJECT, "Workload w doesn't exist."),
        (SERVING, "c", "", Reason.MISSING_OBJECT, "no leaf template c; it has a, b."),
        (SERVING, "root", "", Reason.MISSING_OBJECT, "no leaf template root"),
        (SERVING, "a", "0.0.0", Reason.INVALID, "has 3 parts, but a is 2 levels deep"),
        (DEEP_TWINS, "a", "", Reason.INVALID, "two templates are named a"),
    ],
)
def test_a_pod_says_what_is_wrong_with_its_workload(source, leaf, key, reason, message):
    [member] = workload_pods("w", leaf, 1, key)
    verdict = derive(nodes(1), source, member).verdict(member["metadata"]["name"], "Pod")
    assert verdict.reason is reason and message in verdict.message


def test_upstream_replica_keys_are_opaque_and_prefer_the_native_workload():
    spec = {"podGroups": [{"name": "a", "policy": {"gang": {"minCount": 2}}}]}
    native = workload("w") | {"apiVersion": "scheduling.k8s.io/v1alpha1", "spec": spec}
    references = [{"name": "w", "podGroup": "a", "podGroupReplicaKey": key} for key in ("1.5", "1.5", "0", "")]
    pods = [pod(f"p{index}", workloadRef=reference) for index, reference in enumerate(references)]
    assert set(derive(nodes(1), with_uid(native), workload("w", part("a", 1)), pods).placed) == {"p0", "p1"}


def test_a_users_group_with_the_derived_name_is_left_alone():
    taken = derive(job("train", 2, GANG), owned(2)).groups["train"].ref.name
    result = derive(nodes(1), group(taken, 1), job("train", 2, GANG), owned(2))
    assert result.placed == {} and "didn't create" in result.reasons["train-0"]
    assert result.reviews() == []
    assert len(result.delete(LEAF, taken).derive().placed) == 2


def test_a_pod_waits_for_its_owner_and_then_for_its_group():
    result = Derived().put(nodes(1), owned(2), owned(1, name="plain")).run()
    assert "Waiting to see Job train" in result.reasons["train-0"]
    assert result.put(with_uid(job("train", 2))).run().placed == {}
    assert set(result.put(job("train", 2, GANG), job("plain", 1)).run().placed) == {"plain-0"}
    assert result.reasons["train-0"].startswith("py-scheduler is setting up the groups of Job train.")
    assert len(result.derive().placed) == 3


def test_other_schedulers_pods_cost_no_lookup():
    for labels in ({}, {JOBSET + "jobset-name": "x"}):
        theirs = record(owned(1, schedulerName="default-scheduler", labels=labels)[0])
        assert membership(theirs, lambda ref: pytest.fail(f"looked up {ref}")) is None


def test_a_jobs_progress_does_not_file_its_pods_again():
    result = derive(nodes(1), job("train", 2, GANG), owned(2))
    result.world.forest.join = lambda pod: pytest.fail("filed again")
    result.put(job("train", 2, GANG) | {"status": {"failed": 1, "succeeded": 1}})


@pytest.mark.parametrize("job_first", [True, False])
def test_no_pod_binds_under_the_old_minimum_when_parallelism_rises(job_first):
    result = derive(nodes(1, cpu=3), job("train", 2, GANG), owned(2))
    for change in [job("train", 4, GANG), owned(2, first=2)][:: 1 if job_first else -1]:
        assert len(result.put(change).run().placed) == 2
    assert len(result.derive().placed) == 2 and result.minimums == {"train": 4}
    assert len(result.put(node("more", cpu=1)).run().placed) == 4


@pytest.mark.parametrize("status", [{"succeeded": 4}, {"succeeded": 1, "failedIndexes": "0,2-3"}])
def test_a_last_smaller_wave_binds_though_the_earlier_pods_are_gone(status):
    result = derive(nodes(1), job("train", 4, GANG, completions=6), owned(2))
    assert result.placed == {}
    assert len(result.put(job("train", 4, GANG, completions=6) | {"status": status}).run().placed) == 2


@pytest.mark.parametrize(
    ("owner", "minimums", "whole", "notes"),
    [
        (job("train", 4, GANG, completions=3), {"train": 3}, True, []),
        (job("train", 4, wishes(gang=2)), {"train": 2}, False, []),
        (job("train", 4, wishes(gang=2, disruption_mode="all")), {"train": 2}, True, []),
        (job("train", 4, wishes(gang="true", disruption_mode="single")), {"train": 4}, False, []),
        (job("train", 4, wishes(gang=5)), {"train": 5}, True, ["MinimumOutOfReach"]),
        (job("train", 4, wishes(topology=keys.ZONE)), {"train": "basic"}, False, []),
        (job("train", 4, wishes(gang="false", topology=keys.ZONE)), {}, False, []),
        (job("train", 4, GANG, pods={"annotations": wishes(gang="false")}), {}, False, []),
        (stateful_set("train", 3, GANG, podManagementPolicy="Parallel"), {"train": 3}, True, []),
        (stateful_set("train", 3, GANG), {"train": "basic"}, False, ["StagedStart"]),
    ],
)
def test_what_an_owner_asks_for(owner, minimums, whole, notes):
    result = derive(owner, owned(1, owner["kind"]))
    assert (result.minimums, result.notes) == (minimums, notes)
    assert any(each.disrupt_all for each in result.groups.values()) == whole


def test_a_job_inherits_from_its_cron_job():
    cron = {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "c", "uid": "u", "annotations": GANG}}
    child = job("train", 2)
    owner = {"apiVersion": "batch/v1", "kind": "CronJob", "name": "c", "uid": "u", "controller": True}
    child["metadata"]["ownerReferences"] = [owner]
    assert derive(cron, child, owned(1)).minimums == {"train": 2}


@pytest.mark.parametrize(
    "wrong",
    [
        {"gang": "yes"},
        {"gang": 0},
        {"gang": "9" * 12},
        {"topology": "a,b"},
        {"preferred_topology": "a b"},
        {"disruption_mode": "Pod"},
    ],
)
def test_a_bad_annotation_is_named_and_binds_nothing(wrong):
    verdict = derive(nodes(1), job("train", 1, wishes(**wrong)), owned(1)).verdict("train-0", "Pod")
    assert verdict.reason is Reason.INVALID and f"{next(iter(wishes(**wrong)))} must be" in verdict.message


def test_an_owner_and_its_template_can_each_require_a_topology():
    owner = job("train", 2, GANG | wishes(topology=keys.ZONE), pods={"annotations": wishes(topology=keys.RACK)})
    groups = derive(owner, owned(2)).groups
    assert {name: each.topology for name, each in groups.items()} == {"train": keys.ZONE, "train-pods": keys.RACK}


def test_a_new_topology_applies_at_once_to_waiting_pods_but_not_to_running_ones():
    zoned = job("train", 2, GANG | wishes(topology=keys.ZONE))
    split = [node("a", cpu=1, zone="a"), node("b", cpu=1, zone="b")]
    waiting = derive(job("train", 2, GANG), owned(2)).put(zoned, split).run()
    assert waiting.placed == waiting.derive().placed == {} and waiting.groups["train"].topology == keys.ZONE
    running = derive(job("train", 2, GANG), owned(2), split).put(zoned).derive()
    assert running.groups["train"].topology is None and running.reviews()[0].deferred
    assert len(running.turn(State.FAILED, "train-0").put(owned(1, first=2)).derive().placed) == 2


PRETRAIN = with_uid(jobset("js", replicated("driver", 1, 1), replicated("workers", 2, 2), replicated("off", 0, 1)))


def test_a_jobset_binds_nothing_while_any_job_lacks_pods():
    *most, last = jobset_pods(PRETRAIN)
    result = Derived().put(nodes(2), PRETRAIN)
    for member in most:
        assert result.put(member).derive().placed == {}
    assert len(result.put(last).derive().placed) == 5
    leaves = {"js-driver-0": 1, "js-workers-0": 2, "js-workers-1": 2}
    assert result.minimums == {"js": 2, "js-driver": 1, "js-workers": 2, **leaves}


@pytest.mark.parametrize("gone", ["Pod", "PodGroup"])
def test_the_review_of_a_large_tree_can_be_paused_while_its_parts_go(gone):
    wide = with_uid(jobset("js", replicated("workers", 300, 1), annotations=wishes(gang="true")))
    result = Derived().put(wide, jobset_pods(wide))
    derive_offline(world := result.world)
    [root], slices = world.forest.derived.asked, []
    task = work.Task(lambda: review(world.forest, root))
    while not task.advance(500):
        slices.append(task.spent - sum(slices))
        for uid in list(world.uids(gone))[:40]:
            world.delete(gone, uid)
    assert max(slices) < sum(slices) / 4
    assert task.result.unused == task.result.outdated == []


def test_a_restarted_jobset_faces_the_barrier_while_its_old_pods_run():
    result = derive(nodes(2), PRETRAIN, jobset_pods(PRETRAIN))
    result.put(PRETRAIN | {"status": {"restarts": 1}}, jobset_pods(PRETRAIN, attempt=1)).derive()
    assert {name[-2:] for name in result.placed} == {"a0"}
    assert {name[-2:] for name in result.delete("Pod", *result.placed).derive().placed} == {"a1"}
    assert sorted(len(found.unused) for found in result.reviews()) == [0, 6]


def test_a_finished_job_whose_pods_are_gone_keeps_its_group_while_the_others_run():
    result = derive(nodes(2), PRETRAIN, jobset_pods(PRETRAIN))
    result.turn(State.SUCCEEDED, "js-driver-0-0-a0").run().delete("Pod", "js-driver-0-0-a0", "js-workers-0-0-a0")
    assert result.reviews()[0].unused == []
    assert len(result.put(jobset_pods(PRETRAIN, "workers")[0]).derive().placed) == 4


@pytest.mark.parametrize(
    ("spec", "dependency"),
    [
        ({"startupPolicy": {"startupPolicyOrder": "InOrder"}}, {}),
        ({}, {"dependsOn": [{"name": "a", "status": "Ready"}]}),
    ],
)
def test_a_jobset_that_starts_in_stages_gangs_each_stage(spec, dependency):
    owner = with_uid(jobset("js", replicated("a", 1, 1), replicated("b", 2, 2, **dependency), **spec))
    result = derive(nodes(2), owner, jobset_pods(owner, "a"))
    assert len(result.placed) == 1 and result.notes == ["StagedStart"]
    assert len(result.put(jobset_pods(owner, "b")[:3]).derive().placed) == 1
    assert len(result.put(jobset_pods(owner, "b")[3]).derive().placed) == 5


def test_exclusive_topology_gangs_the_first_pods_and_then_the_others():
    owner = with_uid(jobset("js", replicated("a", 2, 2), annotations={jobsets.EXCLUSIVE: keys.RACK}))
    pods = jobset_pods(owner)
    result = derive(node("a", cpu=2, rack="a"), node("b", cpu=2, rack="b"), owner, pods[0])
    assert result.placed == {} and result.notes == ["StagedStart"]
    assert len(result.put(pods[2], pods[1]).derive().placed) == 2
    assert len(result.put(pods[3]).derive().placed) == 4


@pytest.mark.parametrize("pods", [{"schedulerName": "default-scheduler"}, {"annotations": wishes(gang="false")}])
def test_a_jobset_does_not_wait_for_pods_that_will_never_join(pods):
    owner = with_uid(jobset("js", replicated("a", 1, 1, pods=pods), replicated("b", 1, 2)))
    assert len(derive(nodes(1), owner, jobset_pods(owner, "b")).placed) == 2


def test_an_owner_that_needs_too_many_groups_is_invalid_at_once():
    huge = with_uid(jobset("js", replicated("driver", 1, 1), replicated("workers", 2**31 - 1, 1)))
    result = derive(nodes(1), huge, jobset_pods(huge, "driver"))
    assert result.verdict("js-driver-0-0-a0", "Pod").reason is Reason.INVALID and result.groups == {}


def test_a_leader_worker_set_has_a_gang_for_each_group_and_revision():
    owner = leader_worker_set("llm", 2, 3)
    result = derive(nodes(1, cpu=5), owner, leader_worker_pods(owner, 0), leader_worker_pods(owner, 1))
    assert len(result.placed) == 3
    grown = leader_worker_set("llm", 2, 4)
    assert len(result.put(grown, leader_worker_pods(grown, 0, "new")).derive().placed) == 3
    assert result.minimums == {"llm-0-6d5f7": 3, "llm-1-6d5f7": 3, "llm-0-new": 4}


@pytest.mark.parametrize(
    "mode", [{"startupPolicy": "LeaderReady"}, {"annotations": {leaderworkersets.EXCLUSIVE: keys.RACK}}]
)
def test_a_leader_that_must_come_first_is_placed_alone_and_its_workers_as_a_gang(mode):
    owner = leader_worker_set("llm", 1, 3, **mode)
    leader, *workers = leader_worker_pods(owner, 0)
    result = derive(nodes(1, rack="a"), owner, leader)
    assert len(result.placed) == 1 and result.notes == ["StagedStart"]
    assert len(result.put(workers[0]).derive().placed) == 1
    assert len(result.put(workers[1]).derive().placed) == 3


def test_a_topology_on_the_worker_template_leaves_the_leader_free():
    owner = leader_worker_set("llm", 1, 3, leader=template(), worker=template(wishes(topology=keys.RACK)))
    result = derive(node("a", cpu=1), node("b", cpu=2, rack="b"), owner, leader_worker_pods(owner, 0))
    assert result.placed == {"llm-0-0-6d5f7": "a", "llm-0-1-6d5f7": "b", "llm-0-2-6d5f7": "b"}


def test_a_leader_that_starts_first_picks_a_rack_with_room_for_its_workers():
    worker = template(containers=[{"name": "main", "image": "app", "resources": {"requests": {"cpu": "1"}}}])
    owner = leader_worker_set("llm", 1, 3, wishes(topology=keys.RACK), startupPolicy="LeaderReady", worker=worker)
    leader, *workers = leader_worker_pods(owner, 0)
    result = derive(node("small", cpu=1, rack="a"), node("large", cpu=3, rack="b"), owner, leader)
    assert list(result.put(workers).derive().placed.values()) == ["large"] * 3
