"""Nodes that join for a waiting gang, and the pods that an autoscaler takes to be preemptible."""

from py_scheduler.model import keys
from py_scheduler.model.nodes import NEW_SECONDS
from py_scheduler.model.settings import GangSettings, Settings
from tests.support.scenario import Scenario, composite, leaf, node, nodes, pod, timestamp


def join(result, name, **fields):
    new = node(name, **fields)
    new["metadata"]["creationTimestamp"] = timestamp(result.now)
    return result.put(new).run()


def small(result):
    return result.put(pod("small", created=result.now)).run()


def waiting(settings=None, **gang):
    return Scenario(settings).put(leaf(3, cpu=4, **gang)).run()


def test_nodes_that_join_one_by_one_are_kept_for_the_gang():
    result = small(join(waiting(), "a"))
    assert result.placed == {} and result.status("job").reservation.nodes == ("a",)
    assert join(result, "b").placed == {}
    assert join(result, "c").bound == {"job": 3} and not result.scheduler.holds.by_root


def test_a_node_is_kept_from_when_it_can_be_used():
    result = join(waiting(), "a", taints=[{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}])
    assert not result.scheduler.holds.by_root
    assert join(result.put(pod("small", created=result.now)).run(), "a").placed == {}


def test_they_are_let_go_when_no_more_come():
    result = small(join(waiting(), "a"))
    assert result.run(NEW_SECONDS - 20).placed == {}
    assert result.run(30).placed == {"small": "a"} and not result.scheduler.holds.by_root


def test_only_what_the_gang_can_use_is_kept():
    assert small(join(waiting(), "tiny", cpu=2)).placed == {"small": "tiny"}
    assert small(join(waiting(), "large", cpu=5)).placed == {"small": "large"}
    result = join(join(join(waiting(topology=keys.RACK), "x0", rack="x"), "y0", rack="y"), "y1", rack="y")
    assert small(result).placed == {"small": "x0"}


def test_the_domain_is_chosen_by_the_nodes_that_the_gang_can_use():
    result = waiting(topology=keys.RACK)
    for name in ("x0", "x1"):
        join(result, name, cpu="500m", rack="x")
    assert small(join(result, "y0", rack="y")).placed == {}


def test_a_group_inside_the_gang_keeps_to_its_own_topology():
    result = Scenario().put(composite(1, workers=leaf(3, cpu=4, topology=keys.RACK))).run()
    for name in ("x0", "y0", "y1"):
        join(result, name, rack=name[0])
    assert small(result).placed == {"small": "x0"}


def test_nodes_are_kept_for_no_more_children_than_the_gang_needs():
    alike = {name: leaf(3, cpu=4, topology=keys.RACK) for name in "ab"}
    result = join(join(Scenario().put(composite(1, **alike)).run(), "x0", rack="x"), "y0", rack="y")
    assert len(result.status("job").reservation.nodes) == 1


def test_a_reservation_moves_to_the_nodes_that_join():
    busy = [pod(f"busy{index}", cpu=4, on=f"n{index}") for index in range(3)]
    result = Scenario().put(nodes(3), busy, leaf(3, cpu=4)).run(200)
    assert result.status("job").reservation.nodes == ("n0", "n1", "n2")
    assert "small" not in small(join(result, "a")).placed


def test_nothing_is_kept_for_a_gang_with_a_pod_that_no_node_could_take():
    result = Scenario().put(leaf(3, pods=[{"cpu": 4}, {"cpu": 4}, {"cpu": 99}])).run()
    assert small(join(result, "a")).placed == {"small": "a"}


def test_work_that_is_ahead_of_the_gang_may_take_them():
    assert join(waiting(), "a").put(pod("urgent", priority=1)).run().placed == {"urgent": "a"}


def test_nothing_is_kept_if_reservation_is_off_or_the_node_was_there_before():
    assert small(join(waiting(Settings(gang=GangSettings(reserve_after_seconds=0))), "a")).placed
    assert small(join(Scenario(), "a").put(leaf(3, cpu=4, created=1)).run()).placed


def test_expendable_pods_of_another_scheduler_are_victims_only_behind_the_setting():
    def evicted(priority, **settings):
        cluster = nodes(1, cpu=1), pod("other", on="n0", priority=priority, schedulerName="default-scheduler")
        return Scenario(Settings(gang=GangSettings(**settings))).put(cluster, pod("p")).run().evicted

    assert evicted(-11) == [] and evicted(-10, preempt_expendable_pods=True) == []
    assert evicted(-11, preempt_expendable_pods=True) == ["other"]
