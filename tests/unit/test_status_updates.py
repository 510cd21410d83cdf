"""The commonest changes to a pod are its bind and its status. The world takes those without filing it again."""

import pytest
from msgspec.structs import replace

from py_scheduler.engine.news import News
from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.model import keys
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import State
from tests.support.owners import job, stateful_set
from tests.support.scenario import NAMESPACE, Scenario, group, nodes, pod, schedule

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


def after_assuming(name):
    """A StatefulSet whose template now names a group, so that its old pod counts for that group once it runs."""
    owner = stateful_set("s", 2)
    owner["spec"]["template"]["metadata"]["labels"][keys.POD_GROUP] = "gang"
    pods = [
        pod("bare"),
        pod("of-a-job", owner=("Job", "j")),
        pod("old", owner=("StatefulSet", "s")),
        pod("new", owner=("StatefulSet", "s"), group="gang"),
    ]
    owners = [each | {"metadata": each["metadata"] | {"namespace": NAMESPACE}} for each in (owner, job("j", 1))]
    scenario = Scenario().put(nodes(1), group("gang", 2), owners, pods)
    world = scenario.world
    assert world.forest.is_alone(scenario.pod(name).uid)
    world.take_news()
    world.changed_pods = set()
    world.assume_bound(Placement(scenario.pod(name), "n0"))
    filed = vars(world.forest.rollouts), vars(world.job_pods), world.cluster.placements
    return world.news, world.changed_pods, list(world.pods.items()), world.pending, *filed


@pytest.mark.parametrize("name", ["bare", "of-a-job", "old"])
def test_a_lone_pod_that_is_bound_ends_up_as_if_it_were_filed_again(name, monkeypatch):
    quickly = after_assuming(name)
    monkeypatch.setattr("py_scheduler.engine.world._only_bound", lambda *_: False)
    assert quickly == after_assuming(name)
    assert quickly[0].leaves == ({GANG} if name == "old" else set())


def test_a_lone_pod_that_is_bound_loses_its_nomination():
    scenario = Scenario().put(nodes(1), pod("lone"))
    scenario.world.put(nominated := replace(scenario.pod("lone"), nominated="n0"))
    assert scenario.world.nominated
    scenario.world.assume_bound(Placement(nominated, "n0"))
    assert not scenario.world.nominated


def test_a_change_that_comes_with_a_lone_pod_s_bind_is_not_missed():
    scenario = Scenario().put(nodes(1), group("gang", 1), pod("lone"))
    lone = scenario.pod("lone")
    scenario.world.put(replace(lone, state=State.BOUND, node="n0", labels={keys.POD_GROUP: "gang"}))
    assert scenario.world.forest.leaf_of[lone.uid] == GANG
