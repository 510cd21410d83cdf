"""A placement says what its pod gets as well as where, and room that is held keeps those things too."""

import pytest

from py_scheduler.engine.decisions import Bind, Evict
from py_scheduler.engine.nodes.view import Nodes
from tests.support.scenario import Scenario, leaf, node, pod, record, schedule
from tests.support.storage import claim, mounts, storage_class, volume

# One volume, which both nodes reach. The urgent pod fits only on `big`, and the other pod only on `small`.
SITE = [node("big", cpu=2), node("small", cpu=1), storage_class("local"), volume("v"), claim("c"), claim("d")]
URGENT = {"cpu": 2, "priority": 10, "volumes": mounts("c")}


def granted(decisions):
    placements = [each for plan in decisions if isinstance(plan, Bind) for each in plan.placements]
    return {each.pod.name: [grant.volume for grant in each.grants] for each in placements}


def test_a_bind_carries_the_volume_of_each_member():
    volumes = [volume("w", size=2), claim("d", size=2)]
    job = leaf(2, [{"volumes": mounts("c")}, {"volumes": mounts("d")}])
    assert granted(schedule(SITE, volumes, job).decisions) == {"job-0": ["v"], "job-1": ["w"]}


def test_the_undo_log_gives_a_lifted_pod_the_same_volume_back():
    result = schedule(SITE, pod("first", volumes=mounts("c"))).put(volume("a-better-one"))
    cluster, uid = result.world.cluster, result.pod("first").uid
    with cluster.trial():
        cluster.lift(uid)
    second = result.scheduler.rules["py-scheduler"].allocate(record(pod("second", volumes=mounts("d"))), "big", cluster)
    assert [grant.volume for grant in (*cluster.placements[uid].grants, *second.grants)] == ["v", "a-better-one"]


def test_a_volume_is_free_again_when_its_bind_fails():
    result = Scenario().put(SITE, pod("first", volumes=mounts("c")))
    [plan] = result.decide()
    uid = result.pod("first").uid
    result.scheduler.bind_finished(plan, [uid], {uid: "denied"}, result.now)
    assert granted(result.put(pod("second", volumes=mounts("d"))).decide()) == {"second": ["v"]}


@pytest.mark.parametrize("restart", [False, True], ids=["running", "after a restart"])
def test_a_nomination_holds_its_volume_while_the_victim_drains(restart):
    if restart:
        nominee = pod("urgent", status={"nominatedNodeName": "big"}, **URGENT)
        result = Scenario().put(SITE, pod("victim", on="big", cpu=2, deleted=30), nominee)
    else:
        result = Scenario().put(SITE, pod("victim", on="big", cpu=2), pod("urgent", **URGENT))
        assert isinstance(result.decide()[0], Evict)
    assert granted(result.put(pod("low", volumes=mounts("d"))).decide(1)) == {}
    assert "Some room is held for pod/default/urgent" in result.reasons["low"]
    assert granted(result.delete("Pod", "victim").decide(1)) == {"urgent": ["v"]}


def test_a_held_volume_goes_to_a_higher_priority_and_is_free_once_its_nominee_is_gone():
    def draining():
        result = Scenario().put(SITE, pod("victim", on="big", cpu=2), pod("urgent", **URGENT))
        result.decide()
        return result

    assert granted(draining().put(pod("top", priority=11, volumes=mounts("d"))).decide(1)) == {"top": ["v"]}
    result = draining().put(pod("low", volumes=mounts("d")))
    result.decide(1)
    assert granted(result.delete("Pod", "urgent").decide(1)) == {"low": ["v"]}


def test_a_reservation_holds_its_volume_and_another_if_that_one_is_lost():
    result = schedule(SITE, volume("w"), pod("busy", on="big", cpu=2), pod("old", cpu=2, volumes=mounts("c"))).run(130)
    result.world.delete("PersistentVolume", "PersistentVolume//v")
    assert "late" not in result.run().put(pod("late", created=140, volumes=mounts("d"))).run().placed
    assert granted(result.delete("Pod", "busy").run().decisions) == {"old": ["w"]}


def test_the_volume_of_a_pod_that_another_scheduler_bound_is_not_offered():
    theirs = pod("theirs", on="big", volumes=mounts("c"), schedulerName="default-scheduler")
    result = Scenario().put(SITE, theirs)
    rules, cluster = result.scheduler.rules["py-scheduler"], result.world.cluster
    assert not rules.feasible(record(pod("ours", volumes=mounts("d"))), Nodes(cluster)).any()
