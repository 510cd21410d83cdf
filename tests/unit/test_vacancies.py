"""Room is held for the members that a gang has lost."""

import pytest
from msgspec.structs import replace

from py_scheduler.engine.decisions import Evict
from py_scheduler.model import keys
from py_scheduler.model.nodes import UNREACHABLE
from py_scheduler.model.pods import State
from tests.support import owners, sets
from tests.support.crowded import ticks
from tests.support.derived import owned, with_uid
from tests.support.losses import Life, gang_job, racks, rivals
from tests.support.scenario import composite, leaf, node, nodes, pod, timestamp

SILENT = [{"key": UNREACHABLE, "effect": "NoSchedule"}, {"key": UNREACHABLE, "effect": "NoExecute"}]


def running(size=3, **gang):
    """A Job that fills the cluster, and pods of its priority that wait."""
    return Life(nodes(size, cpu=1), gang_job(size), **gang).add(rivals(2)).store_statuses()


def rivals_placed(life):
    return sorted(on for name, on in life.placed.items() if name.startswith("rival"))


def test_a_pod_that_no_node_could_take_is_not_told_of_held_room():
    assert "held" not in running().crash("train-1").run(30).add(pod("huge", cpu=2)).reasons["huge"]


def test_a_crashed_member_gets_its_own_room_back():
    life = running()
    own = life.placed["train-1"]
    life.crash("train-1").run(30)
    assert (life.held, rivals_placed(life)) == ([own], [])
    assert "Some room is held for job/default/train." in life.add(pod("late", cpu="500m")).reasons["late"]
    life.add(owned(1, first=3))
    assert (life.placed["train-3"], life.held, rivals_placed(life)) == (own, [], [])
    assert life.incidents() == [("MemberLost", "Job/train"), ("GangMended", "Job/train")]
    assert not life.world.homes.by_ref


def test_the_replacement_takes_the_held_node_although_another_is_free():
    life = Life(nodes(4, cpu=1), gang_job(3))
    life.put(pod("other", on="n3")).run()
    own = life.placed["train-2"]
    life.crash("train-2").delete("Pod", "other").put(node("a", cpu=1)).add(owned(1, first=3))
    assert life.placed["train-3"] == own


def test_the_room_of_a_terminating_member_is_held_from_its_end():
    life = running(hold_seconds=100)
    own = life.placed["train-0"]
    life.world.put(replace(life.pod("train-0"), state=State.TERMINATING, deleted=life.now + 300))
    life.run(300).delete("Pod", "train-0").run(90)
    assert (life.held, rivals_placed(life)) == ([own], [])
    assert rivals_placed(life.run(20)) == [own]


def test_a_hold_ends_after_hold_seconds_and_says_so():
    life = running(hold_seconds=60).crash("train-1").run(55)
    assert rivals_placed(life) == []
    assert len(rivals_placed(life.run(10))) == 1
    assert life.incidents() == [("MemberLost", "Job/train"), ("GangStuck", "Job/train")]


def test_hold_seconds_0_holds_nothing():
    assert len(rivals_placed(running(hold_seconds=0).crash("train-1"))) == 1


@pytest.mark.parametrize(
    "end",
    [
        lambda life, job: life.delete("Job", "train").run(),
        lambda life, job: life.edit(job, suspend=True),
        lambda life, job: life.edit(job, parallelism=2),
        lambda life, job: life.edit(job | {"status": {"conditions": [{"type": "Failed", "status": "True"}]}}),
        lambda life, job: life.edit(job | {"metadata": job["metadata"] | {"uid": "another"}}),
    ],
    ids=["deleted", "suspended", "scaled down", "failed", "replaced"],
)
def test_a_hold_ends_with_its_owner(end):
    life = running().crash("train-1")
    (own,) = life.held
    end(life, gang_job(3)[0])
    assert (life.held, rivals_placed(life)) == ([], [own])


def test_surplus_is_not_held():
    life = Life(nodes(3, cpu=1), owners.job("train", 3, owners.wishes(gang=2)), owned(3)).add(rivals(2))
    assert len(rivals_placed(life.crash("train-0"))) == 1
    assert len(rivals_placed(life.crash("train-1"))) == len(life.held) == 1


def test_a_finished_member_is_no_loss():
    life = running().turn(State.SUCCEEDED, "train-0").run(5)
    assert (len(rivals_placed(life)), life.held, life.incidents()) == (1, [], [])


@pytest.mark.parametrize(("spec", "held"), [({}, 0), ({"completions": 3}, 1)])
def test_a_job_without_completions_replaces_no_pod_after_a_success(spec, held):
    job, *pods = gang_job(3, spec=spec)
    life = Life(nodes(3, cpu=1), job, pods).turn(State.SUCCEEDED, "train-0").edit(job | {"status": {"succeeded": 1}})
    assert len(life.crash("train-1").held) == held


def test_higher_priority_takes_held_room_and_the_gang_gets_the_next():
    life = Life(nodes(4, cpu=1), gang_job(3)).add(pod("other")).add(rivals(1)).crash("train-1")
    (own,), other = life.held, life.placed["other"]
    life.add(pod("urgent", priority=10, preemptionPolicy="Never"))
    assert (life.placed["urgent"], life.held) == (own, [])
    life.delete("Pod", "other").run()
    assert (life.held, rivals_placed(life)) == ([other], [])


def test_a_gang_that_we_evicted_holds_nothing():
    life = running().add(pod("urgent", priority=10))
    assert (len(life.evicted), life.held, len(rivals_placed(life)), life.incidents()) == (3, [], 2, [])


@pytest.mark.parametrize("restart", [False, True])
def test_but_one_that_gave_up_only_a_spare_child_still_has_its_room_held(restart):
    life = Life(nodes(4, cpu=1), composite(1, x=leaf(2, whole=True), y=leaf(2, whole=True))).store_statuses()
    life.add([pod(f"urgent-{index}", priority=10) for index in range(2)]).add(rivals(1)).store_statuses()
    assert (len(life.evicted), life.held, life.incidents()) == (2, [], [])
    life = life.restarted().run() if restart else life
    name, own = next((name, on) for name, on in life.placed.items() if not name.startswith("urgent"))
    assert (life.crash(name).held, rivals_placed(life)) == ([own], [])


def test_a_refused_eviction_leaves_no_vacancy():
    life = running().put(pod("urgent", priority=10))
    eviction = next(each for each in life.decide() if isinstance(each, Evict))
    uids = [victim.uid for victim in eviction.victims]
    life.scheduler.eviction_refused(eviction, uids, uids, "no", life.now)
    life.delete("Pod", "urgent").run().crash("train-0")
    assert (len(life.held), rivals_placed(life)) == (1, [])


def test_bare_pods_are_waited_for_only_while_a_member_is_left():
    life = Life(nodes(2, cpu=1), leaf(2)).add(rivals(2)).delete("Pod", "job-0").run()
    assert (len(life.held), rivals_placed(life)) == (1, [])
    assert len(rivals_placed(life.delete("Pod", "job-1").run())) == 2


def test_after_a_lost_node_room_is_collected_piece_by_piece_in_the_gangs_rack():
    life = Life(racks(a=5, b=1), pod("x", on="a3"), pod("y", on="a4"), pod("z", on="b0"))
    life.add(gang_job(3, topology=keys.RACK)).add(rivals(3))
    life.delete("Node", "a0", "a1").delete("Pod", *(name for name, on in life.placed.items() if on in ("a0", "a1")))
    assert life.run().held == []
    life.delete("Pod", "z", "x").run()
    assert (life.held, rivals_placed(life)) == (["a3"], ["b0"])
    life.delete("Pod", "y").run().add(owned(2, first=3))
    assert life.domains(keys.RACK, "train") == {"a"}
    assert (sum(life.bound.values()), life.held, rivals_placed(life)) == (3, [], ["b0"])


def test_a_loss_is_told_with_the_nodes_that_the_members_ran_on_although_their_room_has_moved():
    life = Life(racks(a=2), gang_job(2, topology=keys.RACK)).add(racks(b=2))
    ran = [f"{name} on {on}" for name, on in sorted(life.placed.items())]
    life.delete("Node", "a0", "a1").delete("Pod", "train-0", "train-1").run(5)
    (told,) = life.scheduler.chronicle.take()
    assert life.held == ["b0", "b1"] and told.message.startswith(f"It lost {', '.join(ran)}.")


def test_a_loss_is_not_said_to_have_room_held_when_there_is_none():
    life = running()
    life.delete("Node", life.placed["train-0"]).delete("Pod", "train-0").run(5)
    assert "There is room for 0 of 1 pod." in next(life.scheduler.chronicle.take()).message


def test_short_gangs_drain_nodes_at_once_beyond_max_reservations():
    life = Life(nodes(4, cpu=2))
    for name in "ab":
        life.add(gang_job(2, name)[0], owned(2, name=name, cpu=2))
    lost = [life.placed["a-0"], life.placed["b-0"]]
    life.add(nodes(2, "m", cpu=2), [pod(f"small-{i}", on=f"m{i // 2}") for i in range(4)], rivals(2))
    life.delete("Node", *lost).delete("Pod", "a-0", "b-0")
    life.add(*(owned(1, name=name, first=2, cpu=2, created=life.now) for name in "ab"))
    life.delete("Pod", "small-0", "small-2").run()
    assert rivals_placed(life) == []
    life.delete("Pod", "small-1", "small-3").run()
    assert {life.placed["a-2"], life.placed["b-2"]} == {"m0", "m1"}


def test_two_short_gangs_do_not_each_keep_half_of_what_one_needs():
    life = Life(nodes(6, cpu=1), gang_job(3, "a"), gang_job(3, "b"))
    life.delete("Node", life.placed["a-0"], life.placed["b-0"]).delete("Pod", "a-0", "a-1", "b-0", "b-1").run()
    assert len(life.held) == 2
    life.add(owned(2, name="a", first=3), owned(2, name="b", first=3))
    assert sorted(life.bound.values()) == [1, 3]


def test_room_is_not_held_twice_while_the_replacement_waits_for_its_predecessor():
    life = Life(node("n", cpu=3), gang_job(2)).add(pod("other")).add(rivals(1))
    life.world.put(replace(life.pod("train-0"), state=State.TERMINATING, deleted=life.now + 30))
    life.put(owned(1, first=2)).decide()
    holds = life.scheduler.holds.by_root.values()
    assert [each.node for hold in holds for each in hold.placements] == ["n"]
    life.delete("Pod", "train-0").run()
    assert sorted(life.placed) == ["other", "train-1", "train-2"]


JOBSET = with_uid(owners.jobset("js", owners.replicated("w", 2, 2)))


def restarting_jobset():
    life = Life(nodes(4, cpu=1), JOBSET, owners.jobset_pods(JOBSET)).add(rivals(2)).store_statuses()
    return life.delete("Pod", *life.placed).edit(JOBSET | {"status": {"restarts": 1}})


def test_a_jobset_that_restarts_gets_its_nodes_back():
    life = restarting_jobset().run(100)
    assert (life.held, rivals_placed(life)) == (["n0", "n1", "n2", "n3"], [])
    assert not any(review.unused for review in life.reviews())
    life.add(owners.jobset_pods(JOBSET, attempt=1))
    assert (sum(life.bound.values()), life.held) == (4, [])
    assert any(review.unused for review in life.reviews())


@pytest.mark.parametrize("end", [{"spec": JOBSET["spec"] | {"suspend": True}}, {"status": {"terminalState": "Failed"}}])
def test_a_jobset_that_is_suspended_or_has_failed_holds_nothing(end):
    assert len(rivals_placed(restarting_jobset().edit(JOBSET | end))) == 2


def test_a_group_of_a_leaderworkerset_keeps_its_room_through_an_update_unless_it_is_scaled_away():
    owner = owners.leader_worker_set("llm", 2, 2)
    life = Life(nodes(4, cpu=1), owner, [owners.leader_worker_pods(owner, index) for index in range(2)]).add(rivals(4))
    own = {on for name, on in life.placed.items() if name.startswith("llm-0")}
    assert len(life.delete("Pod", *life.placed).run().held) == 4
    life.edit(owner, replicas=1)
    assert set(life.held) == own
    life.add(owners.leader_worker_pods(owner, 0, "new"))
    assert (life.domains(keys.HOSTNAME, "llm"), life.held) == (own, [])


def test_room_is_not_held_against_the_owners_pods_that_now_name_another_group():
    life = Life(nodes(2, cpu=1), sets.deployment("web", 2), leaf(2, 0), leaf(1, 0).named("next"))
    life.add(sets.revision("web", 1, 2, group="job")).delete("Pod", "web-r1-0").run()
    assert len(life.held) == 1
    assert "web-r2-0" in life.add(sets.revision("web", 2, 1, desired=2, group="next")).placed


@pytest.mark.parametrize("stored", [True, False], ids=["status written", "status not yet written"])
def test_a_new_process_finds_the_hold_again(stored):
    life = running(hold_seconds=100).crash("train-1").run(50)
    (own,) = life.held
    life = (life.store_statuses() if stored else life).restarted().run(40)
    assert (life.held, rivals_placed(life)) == ([own], [])
    assert rivals_placed(life.run(20)) == ([own] if stored else [])


def test_a_new_process_finds_the_room_of_a_jobset_that_has_no_pods():
    life = restarting_jobset().store_statuses().restarted().run()
    assert (len(life.held), rivals_placed(life)) == (4, [])
    assert sum(life.add(owners.jobset_pods(JOBSET, attempt=1)).bound.values()) == 4


def test_a_new_process_finds_the_room_of_pods_whose_job_a_restarting_jobset_is_deleting():
    job = owners.job("js-w-0", 2)
    reference = owned(1, name="js-w-0")[0]["metadata"]["ownerReferences"]
    pods = owners.jobset_pods(JOBSET)
    for each in pods[:2]:
        each["metadata"]["ownerReferences"] = reference
    life = Life(nodes(4, cpu=1), JOBSET, job, pods).add(rivals(2)).store_statuses()
    job["metadata"]["deletionTimestamp"] = timestamp(life.now)
    life.put(job, JOBSET | {"status": {"restarts": 1}}).turn(State.TERMINATING, *life.placed)
    life = life.restarted().run().delete("Pod", *(each["metadata"]["name"] for each in pods)).run()
    assert (len(life.held), rivals_placed(life)) == (4, [])


def test_a_new_process_holds_nothing_for_a_gang_whose_hold_was_over():
    life = Life(nodes(3, cpu=1), gang_job(3), hold_seconds=10).store_statuses().crash("train-1").run(20)
    assert len(rivals_placed(life.store_statuses().restarted().add(rivals(1)))) == 1


def test_the_status_shows_held_room():
    life = running().crash("train-1")
    (group,) = life.groups.values()
    (shown,) = life.status(group.ref.name).vacancies
    assert (shown.pods, shown.requests, list(shown.nodes)) == (1, {"cpu": "1"}, life.held)
    assert shown.until.timestamp() == pytest.approx(life.now + 600, abs=2)
    assert life.add(owned(1, first=3)).status(group.ref.name).vacancies is None


def test_members_on_an_unreachable_node_are_reported_and_left_alone():
    life = running()
    (group,), own = life.groups.values(), life.placed["train-0"]
    life.add(node(own, cpu=1, taints=SILENT)).run(1000)
    assert life.incidents() == [("MemberUnreachable", "Job/train")]
    assert f"On an unreachable node: train-0 on {own}." in life.status(group.ref.name).conditions[0].message
    life.world.put(replace(life.pod("train-0"), state=State.TERMINATING, deleted=life.now + 30))
    assert "Terminating until the node answers or is deleted" in life.run().status(group.ref.name).conditions[0].message
    assert (life.evicted, life.held) == ([], [])


def test_a_pod_of_higher_priority_takes_held_room_only_if_it_has_no_other():
    life = Life(racks(a=3), gang_job(3, topology=keys.RACK)).add(racks(b=1)).crash("train-0")
    assert life.add(pod("urgent", priority=10)).placed["urgent"] == "b0"
    assert life.add(pod("second", priority=10)).placed["second"].startswith("a")


def test_a_further_loss_takes_little_work_for_each_earlier_one():
    life = Life(nodes(300, cpu=1), gang_job(300)).run()
    names = sorted(life.placed)
    few = ticks(lambda: life.crash(names[0]))
    life.crash(*names[1:200])
    assert ticks(lambda: life.crash(names[200])) - few < 200 * 40
    assert len(life.held) == 201


@pytest.mark.parametrize("taken", [1, 2])
def test_of_many_vacancies_on_a_node_only_those_move_whose_room_was_taken(taken):
    life = Life(nodes(3, cpu=4), gang_job(12)).run()
    life.crash(*(name for name, on in life.placed.items() if on != "n2")).add(node("spare", cpu=4)).run(0.1)
    life.put(pod("intruder", cpu=taken, on="n0")).run(0.1)
    assert life.held == ["n0"] * (4 - taken) + ["n1"] * 4 + ["spare"] * taken
