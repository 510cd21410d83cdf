"""`explain`, `tree` and `nodes`, on files."""

import json

import pytest

from py_scheduler.model import keys
from py_scheduler.model.plans import PlanMark
from py_scheduler.sandbox.nodes import fleet
from tests.support.commands import data, prose, run
from tests.support.scenario import GPU, affinity, composite, group, leaf, node, nodes, pod, record

INFER = [{"key": "pool", "value": "infer", "effect": "NoSchedule"}]
ZONES = [nodes(3, "a", gpu=8, zone="a"), nodes(1, "t", gpu=8, zone="a", taints=INFER), nodes(2, "b", gpu=8, zone="b")]
TRAINING = composite(2, topology=keys.ZONE, servers=leaf(2), workers=leaf(4, gpu=8))


def explain(subject, *items):
    return data("explain", subject, given=items)


def test_it_names_the_level_the_domain_the_filters_and_the_amounts():
    text = prose("explain", "pod/servers-0", given=[ZONES, TRAINING])
    assert "It queues with compositepodgroup/default/job, number 1 of 1 in the queue." in text
    assert (
        "job: 1 of 2 groups fit in a, the best zone. workers: 3 of 4 pods fit. "
        "0/4 nodes take workers-3: 3 Insufficient nvidia.com/gpu: needs 8, none free (NodeResourcesFit) 1 "
    ) in text
    assert "infer} (TaintToleration)" in text


def test_it_suggests_each_single_change_that_works():
    assert explain("job", ZONES, TRAINING)["suggestions"] == [
        "fits with 1 more node like a0, in a",
        "fits with minGroupCount 1 on job",
        "fits with minCount 3 on workers",
        "fits if it tolerates pool=infer",
        f"fits if each pod of workers requests 4 {GPU}",
        f"fits if job doesn't require one {keys.ZONE}",
    ]


def test_a_change_that_is_not_enough_is_not_suggested():
    tainted, gang = nodes(1, "t", taints=INFER), leaf(8, cpu=4, affinity=affinity("podAntiAffinity", keys.HOSTNAME))
    assert explain("job", nodes(2), tainted, gang)["suggestions"] == [
        "fits with 6 more nodes like n0",
        "fits with minCount 2 on job",
    ]


def test_a_new_node_is_charged_for_its_daemons():
    daemon = pod("agent", on="n0", cpu=2, owner=("DaemonSet", "agent"))
    assert "fits with 3 more nodes like n0" in explain("job", nodes(1), daemon, leaf(4, cpu=2))["suggestions"]


@pytest.mark.parametrize(
    ("given", "suggestion"),
    [
        ([nodes(1), pod("p", nodeSelector={"disk": "ssd"})], "fits without its nodeSelector disk=ssd"),
        ([node("n0", unschedulable=True), pod("p")], "fits if n0 is uncordoned"),
        ([nodes(1), pod("old", on="n0", cpu=4), pod("p")], "fits after the end of default/old"),
        ([nodes(1), pod("p", memory="100Gi")], "fits if it requests 64Gi memory"),
        ([nodes(1), group("g"), pod("p", group="g", cpu=6)], "fits if it requests 4 cpu"),
    ],
)
def test_suggestions_for_a_pod(given, suggestion):
    assert suggestion in explain("pod/p", given)["suggestions"]


def test_surplus_is_told_from_the_minimum():
    found = explain("job", nodes(1), leaf(2, 6))
    assert (len(found["placements"]), found["shortfall"]["fits"], found["shortfall"]["needed"]) == (4, 4, 6)
    assert "fits with 1 more node like n0" in found["suggestions"]


def test_a_pod_that_fits_shows_the_scores_of_the_best_nodes():
    given = [nodes(4), pod("old", on="n0", cpu=2), pod("p")]
    found = explain("pod/p", given)
    assert (found["state"], found["placements"]) == ("Fits", {"p": "n1"})
    assert [score["node"] for score in found["scores"]] == ["n1", "n2", "n3"]
    assert found["scores"][0]["total"] == sum(found["scores"][0]["plugins"].values()) > 0
    assert "Best nodes for p n1 n2 n3" in prose("explain", "p", given=given)


def test_work_that_is_ahead_in_the_queue_takes_its_room_first():
    found = explain("pod/late", nodes(1), pod("early", cpu=4), pod("late", created=1))
    assert (found["state"], found["queue"], found["placedAhead"]) == ("Waiting", 2, 1)


def test_it_names_the_victims():
    assert explain("pod/p", nodes(1), pod("old", on="n0", cpu=4), pod("p", priority=1))["victims"] == ["default/old"]


def test_it_says_when_only_another_schedulers_pods_are_in_the_way():
    old = pod("old", on="n0", cpu=4, schedulerName="default-scheduler")
    assert "preemptForeignPods would" in explain("pod/p", nodes(1), old, pod("p", priority=1))["preemption"]
    assert "would not make room" in explain("pod/p", nodes(1), old, pod("p", cpu=5, priority=1))["preemption"]


def test_it_says_when_a_plan_was_left_short():
    waiting = pod("job-1", group="job", cpu=4)
    mark = PlanMark("plan", 2, 0, record(waiting).uid)
    bound = pod("job-0", group="job", on="n0", annotations={keys.PLAN: str(mark)})
    waiting["metadata"]["uid"] = mark.next
    [slip] = explain("job", nodes(1), group("job", 2), bound, waiting)["slips"]
    assert slip.startswith("Its plan bound only 1 pod, which can't be rolled back")


def test_no_score_is_minus_zero():
    assert " -0 " not in prose("explain", "p", given=[nodes(2, gpu=8), pod("p", gpu=8)])


def test_reservations_are_read_from_the_status():
    gang = leaf(2, cpu=2).named("job")
    gang[0]["status"] = {"reservation": {"nodes": ["n1"]}}
    given = [nodes(2), pod("a", on="n0", cpu=4), pod("b", on="n1", cpu=3), gang, pod("small", created=1)]
    assert explain("job", given)["reserved"] == ["n1"]
    assert "Room on n1 is held for podgroup/default/job." in prose("explain", "small", given=given)


@pytest.mark.parametrize(
    ("subject", "given", "said"),
    [
        ("pod/p", [pod("p", schedulerName="default-scheduler")], "has schedulerName default-scheduler, not py-sch"),
        ("pod/p", [pod("p", group="wrokers"), group("workers", 1)], "no PodGroup wrokers; did you mean workers?"),
        ("workers", [pod("p", group="wrokers"), group("workers", 1)], "wrokers, which doesn't exist, is named by 1"),
        ("pg/job", [leaf(4, 3)], "job has 3 of the 4 pods that it needs."),
        ("pg/job", [leaf(4, 3)], "fits with minCount 3 on job"),
        ("pg/job", [leaf(4, 3, on="n0")], "waits. Pods: 3 bound. It runs on n0. Why job has 3 of the 4 pods"),
        ("pods/p", [pod("p", schedulingGates=[{"name": "quota"}])], "has the scheduling gate quota"),
        ("pod/p", [pod("p", on="n0")], "has nothing left to place. Pods: 1 bound. It runs on n0."),
        ("pod/p", [pod("p", schedulerName="[red]\x1b[2J")], "schedulerName [red]\\x1b[2J,"),
    ],
)
def test_the_usual_slips(subject, given, said):
    assert said in prose("explain", subject, given=[nodes(1), given])


@pytest.mark.parametrize("subject", ["jobset/set", "job.batch/set-w-0"])
def test_an_owner_is_explained_by_its_pods(subject):
    spec = {"parallelism": 5, "template": {"spec": pod("")["spec"]}}
    jobset = {"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "metadata": {"name": "set"}}
    jobset["spec"] = {"replicatedJobs": [{"name": "w", "template": {"spec": spec}}]}
    found = explain(subject, nodes(1), jobset)
    assert (found["shortfall"]["fits"], found["suggestions"][0]) == (4, "fits with 1 more node like n0")


def test_an_unknown_name_fails_with_the_nearest():
    assert "did you mean workers?" in run("explain", "pg/worker", given=[TRAINING], status=1).stderr
    assert "try -n default" in run("explain", "workers", "-n", "other", given=[TRAINING], status=1).stderr
    run("explain", "secret/x", given=[TRAINING], status=2)


def test_tree():
    running = leaf(1, on="b0", topology=keys.ZONE).named("done")
    given = [ZONES, TRAINING, running, leaf(2, 1, priority=5).named("urgent"), pod("lost", group="typo", created=1)]
    assert run("tree", given=given).stdout.splitlines() == [
        "NAME        POLICY  BOUND  PHASE      QUEUE  DOMAIN",
        "done        gang    1/1    Scheduled  -      b",
        "job         gang    0/2    Pending    2      -",
        "├─ servers  gang    0/2    Pending    -      -",
        "└─ workers  gang    0/4    Pending    -      -",
        "typo        -       -      Missing    -      -",
        "  ! Pods name this PodGroup, but it doesn't exist.",
        "urgent      gang    0/2    Pending    1      -",
        "  ! urgent has 1 of the 2 pods that it needs.",
    ]
    [tree] = data("tree", "workers", given=given)["trees"]
    assert (tree["name"], tree["pending"], [child["needed"] for child in tree["children"]]) == ("job", 6, [2, 4])
    assert data("tree", "-n", "other", given=given) == {"trees": []}
    run("tree", "nothing", given=given, status=1)


def test_a_cycle_is_shown_as_invalid():
    cycle = [group(name, 1, kind="CompositePodGroup", parent=parent) for name, parent in ("ab", "ba")]
    assert "Invalid - - ! a is its own ancestor" in prose("tree", given=cycle)


def test_nodes():
    busy = [pod("half", on="n0", gpu=4, cpu=2), pod("hog", on="n1", cpu=4)]
    given = [nodes(3, gpu=8, zone="a", rack="r1"), node("plain"), busy]
    totals = {"nodes": 4, "whollyFree": 1, "accelerators": {"used": 4, "total": 24}, "stranded": 8}
    assert data("nodes", given=given)["totals"] == totals | {"held": 0, "fragmented": 4}
    assert "r1 n0 ████████░░░░░░░░ 4/8 cpu 50% mem 0%" in prose("nodes", given=given)


def test_five_thousand_nodes_fit_on_two_screens(tmp_path):
    (path := tmp_path / "nodes.json").write_text(json.dumps(fleet(5000, zones=4, rack_size=16)))
    lines = run("nodes", "-f", path, given=[pod("p", on="node-1", gpu=4)]).stdout.splitlines()
    assert len(lines) < 100 and lines[1].startswith("  .5.............. ....")
