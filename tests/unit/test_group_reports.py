"""Status is written in slices, and the readings of a scrape fail one by one."""

import asyncio

from structlog.testing import capture_logs

from py_scheduler.controllers import group_reports
from py_scheduler.controllers.group_reports import GroupReports
from py_scheduler.controllers.metrics import Metrics
from py_scheduler.engine.decisions import Bind
from py_scheduler.model.meta import Ref
from tests.support.scenario import NAMESPACE, composite, group, leaf, nodes, pod, schedule
from tests.support.waiting import eventually


class Writes(list):
    """The name and the phase of each status that is submitted."""

    def submit(self, key, write):
        group, status = write.args
        self.append((group.ref.name, status.phase))


def reporting(result, scene):
    async def main():
        writes = Writes()
        reports = GroupReports(None, result.scheduler, writes)
        task = asyncio.create_task(reports.run())
        reports.due.set()
        try:
            await scene(reports, writes)
        finally:
            task.cancel()

    asyncio.run(main())


def large_tree():
    return composite(**{f"g{index}": leaf(1) for index in range(50)})


def test_a_small_tree_does_not_wait_for_a_large_one_and_a_bind_under_way_is_not_reported(monkeypatch):
    monkeypatch.setattr(group_reports, "SLICE_SECONDS", 0)  # one group a slice
    result = schedule(large_tree(), leaf(1, cpu=9).named("small"))

    async def scene(reports, writes):
        while len(writes) < 4:
            await asyncio.sleep(0)
        assert ("small", "Pending") in writes and len(writes) < 10
        plans = [each for each in result.put(nodes(10, cpu=5)).decide(5) if isinstance(each, Bind)]
        [late] = [plan for plan in plans if plan.root.name == "g30"]
        for plan in plans:
            if plan is not late:
                result.scheduler.bind_finished(plan, (), {}, result.now)
        await eventually(lambda: writes.count(("g9", "Scheduled")) > 1)  # the last group, in a second pass
        assert not {("g30", "Scheduled"), ("job", "Scheduled")} & set(writes)
        result.scheduler.bind_finished(late, (), {}, result.now)
        await eventually(lambda: {("g30", "Scheduled"), ("job", "Scheduled")} <= set(writes))

    reporting(result, scene)


def test_a_costly_tree_rests_while_others_are_reported(monkeypatch):
    rests = iter([3600])
    monkeypatch.setattr(group_reports, "rest_after", lambda seconds: next(rests, 0))
    result = schedule(large_tree())

    async def scene(reports, writes):
        await eventually(lambda: len(writes) == 51)
        result.put(pod("more", group="g0"), leaf(1).named("small")).run()
        reports.due.set()
        await eventually(lambda: len(writes) > 51)
        assert writes[51:] == [("small", "Pending")]

    reporting(result, scene)


def test_a_failing_tree_is_logged_once_with_its_top(monkeypatch):
    monkeypatch.setattr("py_scheduler.engine.status._domain", lambda *_: 1 / 0)

    async def scene(reports, writes):
        await eventually(lambda: len(writes) == 51)

    with capture_logs() as lines:
        reporting(schedule(large_tree()), scene)
    assert [(line["event"], line["root"]) for line in lines] == [("internal error", "compositepodgroup/default/job")]


def test_a_failing_reading_is_left_out_of_the_scrape_and_logged_once():
    async def scrapes():
        metrics = Metrics()
        metrics.gauge("broken", "", lambda: 1 / 0)
        metrics.gauge("sound", "", lambda: 7)
        return [await metrics.scrape() for _ in range(2)]

    with capture_logs() as lines:
        assert all(b"sound 7.0" in text and b"broken" not in text for text in asyncio.run(scrapes()))
    assert [line["metric"] for line in lines] == ["broken"]


def test_a_group_that_is_deleted_while_its_status_is_due_is_forgotten():
    result = schedule(group("gone", 1), group("stays", 1))

    async def scene(reports, writes):
        for name in ("gone", "stays"):
            reports._correct(Ref("PodGroup", NAMESPACE, name))
        result.delete("PodGroup", "gone").run()
        await eventually(lambda: writes)
        assert (writes, reports._moved) == ([("stays", "Pending")], set())

    reporting(result, scene)
