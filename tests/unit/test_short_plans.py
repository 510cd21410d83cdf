"""Refused binds, and plans that were left short."""

import pytest

from py_scheduler.engine.decisions import Bind
from py_scheduler.model import keys
from py_scheduler.model.plans import PlanMark
from tests.support.scenario import Scenario, leaf, node, nodes, pod, record, schedule, timestamp

IGNORE = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}
FATAL = {"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [0]}}


def owner(kind, status=None, **spec):
    version = "batch/v1" if kind == "Job" else "apps/v1"
    metadata = {"name": "train", "namespace": "default"}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec, "status": status or {}}


def marked(following, time=0):
    mark = PlanMark(f"plan-{time}", 3, time, record(pod(following)).uid)
    return {"on": "n0", "annotations": {keys.PLAN: str(mark)}}


def half_bound(kind):
    return leaf(need=3, pods=[marked("job-1"), marked("job-2"), {}], owner=(kind, "train") if kind else None)


def refuse(result, plan, name):
    uids = [placement.pod.uid for placement in plan.placements]
    result.scheduler.bind_finished(plan, uids, {result.pod(name).uid: "denied"}, result.now)


def test_a_refused_root_backs_off_shows_the_message_and_blocks_nobody():
    result = Scenario().put(nodes(1, cpu=2), leaf(need=2))
    pauses = []
    for _ in range(6):
        began = result.now
        while not (plans := [decision for decision in result.decide(0.5) if isinstance(decision, Bind)]):
            assert result.reasons["job-0"] == "The bind of job-1 to n0 failed: denied"
        pauses.append(result.now - began)
        refuse(result, *plans, "job-1")
    assert pauses[1:] == [1, 2, 4, 8, 10]
    assert result.put(pod("other")).run().placed == {"other": "n0"}


def test_a_refused_surplus_pod_does_not_hold_up_the_minimum():
    result = Scenario().put(nodes(1), leaf(need=2, pods=3))
    refuse(result, *result.decide(), "job-0")
    assert set(result.run(0.1).placed) == {"job-1", "job-2"}


def test_after_a_refusal_other_nodes_get_the_first_try():
    result = Scenario().put(node("large", cpu=64), node("small"), pod("lone"))
    refuse(result, *result.decide(), "lone")
    assert result.run().placed == {"lone": "small"}


def test_a_short_plan_is_completed_before_anything_else():
    result = schedule(nodes(1, cpu=3), half_bound(None), pod("older", created=-9))
    assert set(result.placed) == {"job-0", "job-1", "job-2"}


@pytest.mark.parametrize(
    ("controller", "obstacle"),
    [
        (owner("StatefulSet"), None),
        (owner("Job", backoffLimit=2), None),
        (owner("Job", backoffLimit=0, podFailurePolicy={"rules": [IGNORE, FATAL]}), None),
        (owner("Job", backoffLimit=1), "could fail Job train"),
        (owner("Job", {"failed": 1}, backoffLimit=2), "could fail Job train"),
        (owner("Job", podFailurePolicy={"rules": [FATAL, IGNORE]}), "could fail Job train"),
        (owner("Job", backoffLimitPerIndex=0), "could fail Job train"),
        (None, "no controller that we know would recreate job-0"),
    ],
)
def test_it_is_rolled_back_after_the_wait_only_where_nothing_is_lost(controller, obstacle):
    """Without the right to suspend a Job. `test_survival.py` has the cases with it."""
    result = Scenario().put(nodes(1, cpu=2), half_bound(controller and controller["kind"]), controller or [])
    result.world.suspendable_kinds = frozenset()
    assert result.run(55).evicted == []
    assert result.run(100).evicted == ([] if obstacle else ["job-0", "job-1"])
    if obstacle:
        assert result.status("job").phase == "Degraded"
        assert obstacle in result.status("job").conditions[0].message


def test_a_whole_gang_that_lost_a_member_is_never_evicted():
    gang = leaf(need=3, pods=[marked("job-1"), marked("lost"), {}], owner=("StatefulSet", "train"))
    assert schedule(nodes(1, cpu=2), gang, owner("StatefulSet")).run(600).evicted == []


def test_nor_is_one_that_a_later_plan_completed():
    pods = [marked("job-2"), marked("lost", time=5), {}]
    gang = leaf(need=3, pods=pods, owner=("StatefulSet", "train"))
    assert schedule(nodes(1, cpu=2), gang, owner("StatefulSet")).run(600).evicted == []


@pytest.mark.parametrize(
    ("scheduled", "since", "evicted"), [("False", 1, ["job-0", "job-1"]), ("False", 30, []), ("True", 0, [])]
)
def test_nor_is_one_whose_status_shows_that_it_was_whole_after_the_plan(scheduled, since, evicted):
    group, *pods = half_bound("StatefulSet").named("job")
    conditions = [
        {"type": "PodGroupInitiallyScheduled", "status": "True"},
        {"type": "Scheduled", "status": scheduled, "lastTransitionTime": timestamp(since)},
    ]
    result = schedule(nodes(1, cpu=2), group | {"status": {"conditions": conditions}}, pods, owner("StatefulSet"))
    assert result.run(600).evicted == evicted
