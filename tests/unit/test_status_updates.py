"""A bound pod's status changes often. The world takes such a record without filing the pod again."""

import pytest
from msgspec.structs import replace

from py_scheduler.engine.news import News
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import State
from tests.support.scenario import NAMESPACE, group, nodes, pod, schedule

GANG = Ref("PodGroup", NAMESPACE, "gang")


@pytest.fixture
def running():
    return schedule(nodes(2), group("gang", 1), pod("member", group="gang", on="n0"), pod("lone", on="n0"))


@pytest.mark.parametrize(("name", "news"), [("lone", News()), ("member", News(touched={GANG}))])
def test_the_new_record_is_found_everywhere_and_wakes_nothing(running, name, news):
    world, newer = running.world, replace(running.pod(name), ready=True, started=7.0)
    world.changed_pods, revision = set(), world.revision
    world.put(newer)
    assert world.pods[newer.uid] is world.cluster.placements[newer.uid].pod is newer
    assert world.cluster.on_node("n0")[newer.uid].pod is newer
    assert world.forest.members[GANG].bound == {running.pod("member").uid: running.pod("member")}
    assert (world.news, world.changed_pods) == (news, {newer.uid})
    assert world.revision > revision


@pytest.mark.parametrize("change", [{"labels": {}}, {"state": State.TERMINATING}, {"state": State.FAILED}])
def test_a_change_that_comes_with_the_status_is_not_missed(running, change):
    running.world.put(replace(running.pod("member"), ready=True, **change))
    assert not running.world.forest.members[GANG].bound
    assert running.world.news.leaves == {GANG}
