"""When a waiting root is reported."""

from types import SimpleNamespace

import pytest

from py_scheduler.controllers import waits
from py_scheduler.controllers.waits import LONG_QUEUE, SETTLING_SECONDS, YIELDING_SECONDS, Waits
from py_scheduler.engine.decisions import Wait
from tests.support.scenario import Scenario, group, node, pod


@pytest.fixture
def desk(monkeypatch):
    desk = SimpleNamespace(scenario=Scenario().put(node("n")), reported=[], busy=False)
    monkeypatch.setattr(waits, "time", SimpleNamespace(monotonic=lambda: desk.scenario.now))
    subject = Waits(desk.scenario.scheduler, lambda wait, _: desk.reported.append(wait), lambda: desk.busy)

    def after(seconds, *manifests):
        desk.scenario.put(manifests).now += seconds
        while decision := desk.scenario.next():
            if isinstance(decision, Wait):
                subject.add(decision, 0)
        while subject.report_some():
            pass
        return len(desk.reported)

    desk.after = after
    return desk


def test_a_pod_that_fits_nowhere_is_reported_at_once(desk):
    assert desk.after(0, pod("huge", cpu=99)) == 1


def test_reports_from_a_long_queue_give_way_to_binds_but_not_for_ever(desk):
    desk.busy = True
    count = 3 * LONG_QUEUE
    early = desk.after(0, [pod(f"huge-{index}", cpu=99) for index in range(count)])
    assert early == LONG_QUEUE + 1 == desk.after(SETTLING_SECONDS)
    assert desk.after(YIELDING_SECONDS) == count == len({wait.root for wait in desk.reported})


def test_a_gang_that_is_complete_in_time_is_never_reported(desk):
    desk.after(0, group("gang", 2), pod("a", group="gang"))
    assert desk.after(SETTLING_SECONDS, pod("b", group="gang")) == 0


def test_the_first_report_is_news_however_many_verdicts_came_before_it(desk):
    desk.after(0, group("gang", 3), pod("a", group="gang"))
    desk.after(0, pod("b", group="gang"))
    assert desk.after(SETTLING_SECONDS) == 1
    assert (len(desk.reported[0].pods), desk.reported[0].repeated) == (2, False)
