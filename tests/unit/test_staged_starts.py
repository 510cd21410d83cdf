"""The first stage of a workload binds only in a plan that has room for the later ones, and that room is held."""

import pytest

from py_scheduler.model import jobsets, keys, leaderworkersets
from py_scheduler.model.pods import State
from tests.support import owners
from tests.support.derived import owned, with_uid
from tests.support.losses import Life, racks, rivals
from tests.support.scenario import GPU, node, nodes, pod


def leader_ready(replicas, size, **fields):
    return owners.leader_worker_set("llm", replicas, size, startupPolicy="LeaderReady", **fields)


def leaders(owner):
    return [owners.leader_worker_pods(owner, index)[0] for index in range(owner["spec"]["replicas"])]


def workers_of_bound_leaders(life, owner):
    groups = [owners.leader_worker_pods(owner, index) for index in range(owner["spec"]["replicas"])]
    return [group[1:] for group in groups if group[0]["metadata"]["name"] in life.placed]


@pytest.mark.parametrize(("replicas", "size", "whole"), [(4, 2, 2), (3, 3, 1)])
@pytest.mark.parametrize("restart", [False, True])
def test_leaders_do_not_take_every_node(replicas, size, whole, restart):
    owner = leader_ready(replicas, size)
    life = Life(nodes(4, cpu=1), owner, leaders(owner), hold_seconds=0)
    assert (len(life.placed), len(life.held)) == (whole, whole * (size - 1))
    assert "It starts only where there is room for the" in life.reasons[f"llm-{replicas - 1}-0-6d5f7"]
    life = life.store_statuses().restarted() if restart else life
    life.add(rivals(4, created=10)).run(5000).add(workers_of_bound_leaders(life, owner))
    assert (sum(life.bound.values()), life.held, life.incidents()) == (whole * size, [], [])


def test_the_room_of_a_later_stage_is_given_up_with_the_first():
    owner = leader_ready(1, 3)
    life = Life(nodes(3, cpu=1), owner, leaders(owner)).add(rivals(3))
    assert len(life.held) == 2
    life.delete("Pod", "llm-0-0-6d5f7").edit(owner, replicas=0)
    assert (len(life.placed), life.held, life.world.homes.by_ref) == (3, [], {})


def test_a_first_stage_preempts_for_all_stages_or_not_at_all():
    owner = leader_ready(1, 3, worker=owners.template(priority=5))
    assert Life(nodes(2, cpu=1), rivals(2)).add(owner, leaders(owner)).evicted == []
    life = Life(nodes(3, cpu=1), rivals(3)).add(owner, leaders(owner))
    assert (len(life.evicted), len(life.placed), len(life.held)) == (3, 1, 2)


def test_workers_that_no_node_could_take_do_not_hold_back_their_leader():
    owner = leader_ready(1, 3, leader=owners.template(), worker=owners.template(nodeSelector={"pool": "to come"}))
    life = Life(nodes(3, cpu=1), owner, leaders(owner))
    assert (len(life.placed), life.held) == (1, [])


def test_with_all_pods_at_hand_no_stage_binds_without_the_others():
    owner = leader_ready(3, 3)
    life = Life(nodes(5, cpu=1), owner, [owners.leader_worker_pods(owner, index) for index in range(3)])
    assert sorted(life.bound.values()) == [1, 2]


SMALL_RACK_IS_EMPTIEST = [node("a0", cpu=2, rack="a"), *racks(b=3)]


def test_an_exclusive_leader_goes_to_a_rack_that_takes_its_group():
    owner = owners.leader_worker_set("llm", 1, 3, {leaderworkersets.EXCLUSIVE: keys.RACK})
    life = Life(SMALL_RACK_IS_EMPTIEST, owner, leaders(owner))
    assert sorted([*life.placed.values(), *life.held]) == ["b0", "b1", "b2"]


@pytest.mark.parametrize("wishes", [{}, owners.wishes(topology=keys.HOSTNAME)], ids=["two leaves", "one leaf"])
def test_the_first_pod_of_an_exclusive_job_goes_to_a_rack_that_takes_the_job(wishes):
    job = owners.replicated("w", 1, 3, wishes)
    owner = with_uid(owners.jobset("js", job, annotations={jobsets.EXCLUSIVE: keys.RACK}))
    first, *others = owners.jobset_pods(owner)
    full = [node("a0", cpu=2, rack="a"), node("b0", cpu=8, rack="b"), pod("large", cpu=5, on="b0")]
    life = Life(full, owner, first)
    assert (life.placed["js-w-0-0-a0"], life.held) == ("b0", ["b0", "b0"])
    assert (life.add(others).domains(keys.RACK, "js"), life.held) == ({"b"}, [])


def after(name, status):
    return {"dependsOn": [{"name": name, "status": status}]}


def test_a_job_that_awaits_readiness_is_planned_with_the_first_and_one_that_awaits_the_end_is_not():
    jobs = [
        owners.replicated("fetch", 1, 1),
        owners.replicated("driver", 1, 1, **after("fetch", "Complete")),
        owners.replicated("w", 1, 2, **after("driver", "Ready")),
    ]
    owner = with_uid(owners.jobset("js", *jobs))
    life = Life(nodes(2, cpu=1), owner, owners.jobset_pods(owner, "fetch"))
    assert (len(life.placed), life.held) == (1, [])
    life.turn(State.SUCCEEDED, "js-fetch-0-0-a0").add(owners.jobset_pods(owner, "driver"))
    assert life.placed == {}
    life.add(node("more", cpu=1))
    assert (len(life.placed), len(life.held)) == (1, 2)


def test_in_order_stages_hold_what_is_still_to_come():
    jobs = [owners.replicated(name, 1, 2) for name in "abc"]
    owner = with_uid(owners.jobset("js", *jobs, startupPolicy={"startupPolicyOrder": "InOrder"}))
    life = Life(nodes(6, cpu=1), owner, owners.jobset_pods(owner, "a")).add(rivals(1))
    for name, left in (("b", 4), ("c", 2)):
        assert len(life.held) == left
        life.add(owners.jobset_pods(owner, name))
    assert (sum(life.bound.values()), life.held) == (6, [])


def test_an_ordered_stateful_set_starts_only_where_all_its_pods_fit():
    owner = owners.stateful_set("db", 3, owners.wishes(gang="true", topology=keys.RACK))
    life = Life(racks(a=2), owner, owned(1, "StatefulSet", "db"))
    assert life.placed == {}
    life.add(racks(b=3)).add(rivals(3))
    for index in (1, 2):
        assert len(life.held) == 3 - index
        life.add(owned(1, "StatefulSet", "db", index))
    assert (life.domains(keys.RACK, "db"), sum(life.bound.values()), life.held) == ({"b"}, 3, [])


def spark(name, **resources):
    group = {"apiVersion": f"{keys.COSCHEDULING_GROUP}/v1alpha1", "kind": "PodGroup", "metadata": {"name": name}}
    return [group | {"spec": {"minMember": 1, "minResources": resources}}, member(name, "driver")]


def member(group, name, **fields):
    return pod(f"{group}-{name}", labels={keys.COSCHEDULING_POD_GROUP: group}, **fields)


def test_a_second_driver_waits_while_the_cluster_lacks_its_min_resources():
    life = Life(node("n", cpu=3), spark("a", cpu="3"), spark("b", cpu="3"))
    assert (sorted(life.placed), life.held) == (["a-driver"], ["n", "n"])
    assert "the rest of its minResources" in life.reasons["b-driver"]
    life.add(member("a", "executor", cpu=2))
    assert (sorted(life.placed), life.held) == (["a-driver", "a-executor"], [])


def test_min_resources_are_held_for_hold_seconds():
    life = Life(node("n", cpu=3, gpu=2), spark("a", **{"cpu": "3", GPU: "2"}), hold_seconds=60).add(rivals(1, gpu=1))
    assert sorted(life.run(50).placed) == ["a-driver"]
    assert sorted(life.run(20).placed) == ["a-driver", "rival-0"]
    assert len(Life(node("n", cpu=3), spark("a", cpu="3"), spark("b", cpu="3"), hold_seconds=0).placed) == 2


def test_a_driver_starts_if_its_executors_may_be_meant_for_tainted_nodes():
    spot = node("spot", cpu=8, taints=[{"key": "spot", "effect": "NoSchedule"}])
    life = Life(node("n", cpu=2), spot, spark("a", cpu="6"))
    assert (sorted(life.placed), life.held) == (["a-driver"], [])
