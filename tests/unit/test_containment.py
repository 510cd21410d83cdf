"""An error in the work for one root, wherever it comes, is that root's problem. So is the size of what it left us."""

import pytest

from py_scheduler.engine import takeover
from py_scheduler.engine.decisions import Bind, Evict, Reason, Wait
from py_scheduler.engine.keeper import Keeper
from py_scheduler.engine.pace import LIVE, Pace
from py_scheduler.engine.room.holds import Holds
from py_scheduler.engine.sharing.fair_share import FairShare
from tests.support.crowded import copies, ticks
from tests.support.scenario import Scenario, group, leaf, nodes, pod

MARK = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
MARKED = {"conditions": [MARK | {"message": "py-scheduler: preempted for pod/default/gone, which"}]}


def break_for(monkeypatch, owner, method, name):
    working = getattr(owner, method)

    def broken(*arguments, **named):
        if any(getattr(getattr(each, "ref", None), "name", None) == name for each in arguments):
            raise ZeroDivisionError
        return working(*arguments, **named)

    monkeypatch.setattr(owner, method, broken)


@pytest.mark.parametrize("pace", [LIVE, Pace(step=300, attempt=300)], ids=["at once", "in the slow lane"])
@pytest.mark.parametrize(
    ("owner", "method", "cpu"),
    [(FairShare, "order", 1), (Holds, "against", 1), (Keeper, "decided", 1), (FairShare, "parked", 9)],
)
def test_an_error_around_an_attempt_makes_only_that_root_wait_until_it_is_mended(monkeypatch, owner, method, cpu, pace):
    theirs = pod("theirs", cpu="1m", schedulerName="other", status={"nominatedNodeName": "n0"})
    result = Scenario(pace=pace).put(nodes(9, cpu=2), theirs, leaf(8, cpu=cpu), pod("plain"))
    break_for(monkeypatch, owner, method, "job")
    decisions = {decision.root.name: decision for decision in iter(result.next, None)}
    assert isinstance(decisions["plain"], Bind)
    assert isinstance(decisions["job"].verdict.error, ZeroDivisionError)
    monkeypatch.undo()
    (again,) = result.decide(60)
    assert isinstance(again, Bind) if cpu == 1 else again.verdict.reason is Reason.UNSCHEDULABLE


def test_an_error_in_what_an_earlier_leader_left_is_reported_and_the_rest_is_taken_over(monkeypatch):
    break_for(monkeypatch, takeover, "eviction_mark", "odd")
    gang = leaf(need=2, whole=True, on="n0", pods=[{"status": MARKED}, {}])
    result = Scenario().put(nodes(1), pod("odd", on="n0", status=MARKED), gang)
    assert isinstance(eviction := result.next(), Evict) and len(eviction.victims) == 2
    assert [(ref.name, type(error)) for ref, error in result.scheduler.chronicle.failures] == [
        ("odd", ZeroDivisionError)
    ]


def test_a_large_takeover_is_done_over_many_steps_and_before_any_root_is_planned():
    nominated = copies(pod("job", cpu="1m", group="job", status={"nominatedNodeName": "n0"}), map(str, range(1000)))
    result = Scenario(pace=Pace(step=1000)).put(nodes(1, cpu=1, pods=2000), group("job", 1000)).put(pod("old"))
    for each in nominated:
        result.world.put(each)
    steps = []
    while not result.scheduler.holds.by_root:
        steps.append(ticks(lambda: result.scheduler.step(0)))
        assert result.scheduler.last_root is None
    assert max(steps) < sum(steps) / 5
    assert [type(decision) for decision in result.decide() if decision.root.name == "old"] == [Wait]
