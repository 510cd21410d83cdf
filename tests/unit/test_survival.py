"""Which victims go by a suspension of their owner, and whose work an eviction may lose."""

import pytest

from py_scheduler.engine import survival
from py_scheduler.engine.decisions import Cause, Evict
from py_scheduler.model import keys
from py_scheduler.model.evictions import EvictionMark
from py_scheduler.model.pods import JOBSET
from py_scheduler.whatif.explanation import explain
from tests.support import owners
from tests.support.scenario import NAMESPACE, Scenario, leaf, nodes, pod, schedule, timestamp
from tests.unit.test_short_plans import FATAL, IGNORE, half_bound

KUEUE = {"labels": {keys.KUEUE_QUEUE: "main"}}
OURS = {"annotations": {keys.SUSPENDED: Cause.PREEMPTION.value}}


def job(name="train", metadata=None, **spec):
    metadata = {"name": name, "namespace": NAMESPACE, **(metadata or {})}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"backoffLimit": 0, **spec}}


def owned_by(kind, name="above"):
    return {"ownerReferences": [{"kind": kind, "name": name, "uid": f"{kind}/{NAMESPACE}/{name}", "controller": True}]}


def running(count=2, of="train", **fields):
    return [pod(f"{of}-{index}", on="n0", owner=("Job", of), **fields) for index in range(count)]


def jobset(metadata=None, **spec):
    """The JobSet `js`, whose Jobs `a` and `b` run one pod each. That of `a` has the lower priority."""
    made = owners.jobset("js", annotations=owners.wishes(gang="false"), **spec)
    made["metadata"] |= {"namespace": NAMESPACE, **(metadata or {})}
    labels = {JOBSET + "jobset-name": "js"}
    pods = running(1, "a", labels=labels, priority=-1) + running(1, "b", labels=labels)
    return [made, job("a", owned_by("JobSet", "js")), job("b", owned_by("JobSet", "js")), *pods]


def fate(result):
    """For the next decision, the owners that are suspended and why work may be lost."""
    eviction = result.next()
    assert isinstance(eviction, Evict)
    suspended = [each.owner.ref.name for each in survival.suspensions(eviction, result.world)]
    return suspended, [loss.why for loss in survival.losses(eviction, result.world)]


def preempted(*victims, cpu=2):
    return Scenario().put(nodes(1, cpu=2), victims, pod("urgent", cpu=cpu, priority=10))


SUSPENDED, FAILS, DELETED = (["train"], []), ([], ["it could fail Job train"]), ([], [])


@pytest.mark.parametrize(
    ("owner", "expected"),
    [
        pytest.param(job(), SUSPENDED, id="plain"),
        pytest.param(job(backoffLimit=6), SUSPENDED, id="with failures to spare"),
        pytest.param(job(metadata=owned_by("CronJob")), SUSPENDED, id="of a CronJob"),
        pytest.param(job(managedBy="kubernetes.io/job-controller"), SUSPENDED, id="managed as usual"),
        pytest.param(job(podFailurePolicy={"rules": [FATAL]}), SUSPENDED, id="policy for exit codes"),
        pytest.param(job(podFailurePolicy={"rules": [IGNORE]}), DELETED, id="ignores disruption"),
        pytest.param(job(podFailurePolicy={"rules": [IGNORE | {"action": "FailJob"}]}), FAILS, id="fails on it"),
        pytest.param(job(metadata=KUEUE), FAILS, id="Kueue's"),
        pytest.param(job(metadata=KUEUE, backoffLimit=2), DELETED, id="Kueue's, with failures to spare"),
        pytest.param(job(managedBy="example.com/other"), FAILS, id="managed by another"),
        pytest.param(job(metadata=owned_by("MPIJob")), FAILS, id="of an unknown controller"),
    ],
)
def test_a_job_that_is_evicted_whole(owner, expected):
    assert fate(preempted(owner, running())) == expected


def test_a_job_that_keeps_a_running_pod_is_not_suspended():
    assert fate(preempted(job(), running(), cpu=1)) == FAILS


def test_nor_is_one_that_we_have_no_right_to():
    result = preempted(job(), running())
    result.world.suspendable_kinds = frozenset({"JobSet"})
    assert fate(result) == FAILS


def test_pods_that_wait_or_have_ended_do_not_keep_a_job_from_being_suspended():
    others = [
        pod("waits", cpu=9, owner=("Job", "train")),
        pod("done", on="n0", phase="Succeeded", owner=("Job", "train")),
    ]
    assert fate(preempted(job(), running(), others)) == SUSPENDED


def test_a_job_is_not_suspended_for_a_pod_of_its_own():
    urgent = pod("urgent", cpu=2, priority=10, owner=("Job", "train"))
    assert fate(Scenario().put(nodes(1, cpu=2), job(), running(), urgent)) == FAILS


def test_a_jobset_is_suspended_whole_or_not_at_all():
    assert fate(preempted(jobset())) == (["js"], [])
    assert fate(preempted(jobset(), cpu=1)) == ([], ["it could fail Job a"])


@pytest.mark.parametrize("governed", [{"metadata": KUEUE}, {"managedBy": "a.io/b"}, {"metadata": owned_by("TrainJob")}])
def test_a_jobset_that_someone_else_governs_is_not_suspended_and_nor_are_its_jobs(governed):
    assert fate(preempted(jobset(**governed))) == ([], ["it could fail Job a", "it could fail Job b"])


@pytest.mark.parametrize(
    ("owner", "evicted"), [(job(), ["job-0", "job-1"]), (job(metadata=KUEUE), []), (job(suspend=True), [])]
)
def test_a_job_with_no_failure_to_spare_is_rolled_back_if_we_can_suspend_it(owner, evicted):
    assert schedule(nodes(1, cpu=2), half_bound("Job"), owner).run(200).evicted == evicted


def test_explain_says_whose_work_may_be_lost():
    def losses(*victims):
        return explain(preempted(*victims).scheduler, "pod/urgent", NAMESPACE, 0).losses

    assert losses(job(), running()) == []
    assert losses(job(metadata=KUEUE), running(1), pod("bare", on="n0")) == [
        "no controller that we know would recreate bare",
        "it could fail Job train",
    ]


def one_of(owner):
    return [owner, *running(1)]


def all_of(owner):
    return [owner, leaf(need=2, whole=True, on="n0", cpu=0.5, owner=("Job", "train"))]


@pytest.mark.parametrize("node_count", [2, 40], ids=["priced", "with floors"])
@pytest.mark.parametrize(
    ("candidate", "survives"),
    [
        pytest.param(pod("web", on="n0", owner=("ReplicaSet", "web")), True, id="a replica"),
        pytest.param(pod("bare", on="n0"), False, id="a bare pod"),
        pytest.param(one_of(job()), True, id="a Job's only pod"),
        pytest.param(one_of(job(metadata=KUEUE)), False, id="the same under Kueue"),
        pytest.param(one_of(job(parallelism=2)), False, id="one pod of two"),
        pytest.param(one_of(job(parallelism=2, backoffLimit=1)), True, id="with a failure to spare"),
        pytest.param(all_of(job(parallelism=2)), True, id="a whole Job"),
        pytest.param(all_of(job(metadata=KUEUE, parallelism=2, backoffLimit=1)), False, id="a whole one under Kueue"),
    ],
)
def test_a_victim_that_survives_is_preferred_among_its_priority(candidate, survives, node_count):
    """Any other node would cost a whole gang of four replicas, so the candidate is cheaper in all other ways."""
    replicas = {"need": 4, "cpu": 0.25, "owner": ("ReplicaSet", "web")}
    others = [leaf(on=f"n{index}", **replicas).named(f"web-{index}") for index in range(1, node_count)]
    result = schedule(nodes(node_count, cpu=1), candidate, others, pod("urgent", priority=10))
    assert (result.placed["urgent"] == "n0") is survives


def test_lower_priority_counts_for_more_than_survival():
    victims = [pod("bare", on="n0"), pod("web", on="n0", priority=1, owner=("ReplicaSet", "web"))]
    assert preempted(victims, cpu=1).run().evicted == ["bare"]


def marked(cause):
    """The fields of a pod that an earlier leader marked, in order to suspend its owner."""
    condition = {"type": "DisruptionTarget", "status": "True", "reason": cause.value, "message": "py-scheduler: go"}
    mark = EvictionMark(cause, timestamp(0), suspends=True)
    conditions = [condition | {"lastTransitionTime": mark.time}]
    return {"annotations": {keys.EVICTED: str(mark)}, "status": {"conditions": conditions}}


@pytest.mark.parametrize(
    ("cause", "owner", "whole", "finished"),
    [
        (Cause.ROLLBACK, job(), False, True),
        (Cause.RECOVERY, job(), False, True),
        (Cause.PREEMPTION, job(), True, True),
        (Cause.PREEMPTION, job(), False, False),
        (Cause.PREEMPTION, job(metadata=OURS, suspend=True), False, True),
        (Cause.RECOVERY, job(metadata=KUEUE), False, False),
    ],
)
def test_a_new_leader_takes_all_of_a_job_that_was_partly_marked_or_none(cause, owner, whole, finished):
    need = 2 if cause is Cause.PREEMPTION else 3
    gang = leaf(need=need, pods=[marked(cause), {}], whole=whole, on="n0", owner=("Job", "train"))
    result = Scenario().put(nodes(1), owner, gang)
    evictions = [each for each in result.decide() if isinstance(each, Evict)]
    taken = [[each.name for each in found.pods] for ev in evictions for found in survival.suspensions(ev, result.world)]
    assert (len(evictions), taken) == ((1, [["job-0", "job-1"]]) if finished else (0, []))
