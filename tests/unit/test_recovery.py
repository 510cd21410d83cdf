"""A gang that stays short is restarted whole, but only if it has asked for that."""

import pytest
from msgspec.structs import replace

from py_scheduler.engine.decisions import Cause, Evict
from py_scheduler.model import keys
from py_scheduler.model.evictions import EvictionMark
from py_scheduler.model.meta import Condition
from py_scheduler.model.pods import State
from tests.support import owners
from tests.support.derived import owned
from tests.support.losses import Life, gang_job, racks, rivals
from tests.support.scenario import group, leaf, pod, timestamp


def stuck(recover_after=None, cluster=None, **gang):
    """A Job in rack a has lost a node, and its replacement waits. Rack b is free."""
    life = Life(racks(a=3), gang_job(3, recover_after=recover_after, topology=keys.RACK), **gang).store_statuses()
    life.delete("Node", life.placed["train-0"]).delete("Pod", "train-0")
    return life.add(racks(b=3) if cluster is None else cluster, owned(1, first=3, created=life.now))


def evictions(life):
    return [each for each in life.decisions if isinstance(each, Evict)]


@pytest.mark.parametrize(
    ("annotation", "setting"), [("60", 0), (None, 60), ("60", 5)], ids=["annotation", "setting", "both"]
)
def test_it_moves_to_a_free_rack_that_is_held_for_it(annotation, setting):
    life = stuck(annotation, recover_after_seconds=setting).run(50)
    assert life.evicted == []
    assert "It will be restarted once it has been short for 60 s." in life.reasons["train-3"]
    life.run(20).add(rivals(5))
    assert [(each.cause, len(each.victims)) for each in evictions(life)] == [(Cause.RECOVERY, 2)]
    assert life.held == ["b0", "b1", "b2"]
    life.add(owned(2, first=4, created=life.now))
    assert (life.domains(keys.RACK, "train"), sum(life.bound.values())) == ({"b"}, 3)
    assert [what for what, _ in life.incidents()] == ["MemberLost", "GangStuck", "GangRestarted", "GangMended"]


@pytest.mark.parametrize(("annotation", "setting"), [(None, 0), ("0", 60)])
def test_it_stays_unless_asked_and_the_message_says_how_to_ask(annotation, setting):
    life = stuck(annotation, recover_after_seconds=setting).run(100_000)
    assert life.evicted == []
    assert f"annotate Job train with {keys.RECOVER_AFTER}=SECONDS" in life.reasons["train-3"]


def test_the_annotation_can_be_added_to_a_gang_that_is_stuck_already():
    life = stuck().store_statuses().run(5000).restarted().run()
    assert len(life.edit(gang_job(3, recover_after="60", topology=keys.RACK)[0]).evicted) == 2


def test_a_value_that_is_no_number_is_named():
    life = stuck("5m").run(1000)
    assert life.evicted == []
    assert f"{keys.RECOVER_AFTER} must be whole seconds, not '5m'" in life.reasons["train-3"]


@pytest.mark.parametrize(
    ("on_job", "on_pods", "told"), [("5m", None, True), (None, "60", True), ("60", "60", False), ("0", None, False)]
)
def test_an_annotation_that_has_no_effect_is_reported_before_any_loss(on_job, on_pods, told):
    job = gang_job(3, recover_after=on_job)[0]
    life = Life(racks(a=3), job, owned(3, annotations={keys.RECOVER_AFTER: on_pods} if on_pods else {}))
    assert (life.notes, len(life.placed)) == (["RecoverAfterIgnored"] * told, 3)


def test_bare_pods_are_never_evicted():
    life = Life(racks(a=2), leaf(2, topology=keys.RACK), recover_after_seconds=10)
    life.delete("Node", life.placed["job-0"]).delete("Pod", "job-0").add(racks(b=2), pod("job-2", group="job")).run(500)
    assert life.evicted == []
    assert "It can't be restarted: no controller that we know would recreate job-1." in life.reasons["job-2"]


def test_a_gang_that_can_be_mended_is_not_restarted():
    life = stuck("60").run(30).add(racks(a=4)[3]).run(500)
    assert (life.evicted, sum(life.bound.values())) == ([], 3)


@pytest.mark.parametrize("restart", [False, True])
def test_with_no_room_it_goes_back_in_the_queue_with_its_age(restart):
    life = stuck("60", cluster=[]).run(100)
    assert (len(life.evicted), life.held) == (2, [])
    life.add(gang_job(3, "younger")[0], owned(3, name="younger", created=1))
    life = life.store_statuses().restarted() if restart else life
    life.delete("Pod", "train-3").add(owned(3, first=4, created=life.now))
    life.delete("Node", *life.world.cluster.nodes).add(racks(b=3))
    assert {name.partition("-")[0] for name in life.placed} == {"train"}


def test_a_new_process_keeps_the_room_of_a_gang_that_is_restarting():
    life = stuck("60").run(70).store_statuses().restarted().add(rivals(5))
    assert life.held == ["b0", "b1", "b2"]


def test_repeats_back_off_also_in_a_new_process():
    life = stuck("60").run(70).add(owned(2, first=4)).store_statuses().restarted().run()
    life.delete("Node", life.placed["train-4"]).delete("Pod", "train-4").add(racks(c=3), owned(1, first=6))
    assert life.run(100).evicted == []
    assert len(life.run(30).evicted) == 2


@pytest.mark.parametrize("policy", ["Parallel", "OrderedReady"])
@pytest.mark.parametrize("leader", ["same", "new", "new, and it was scaled while there was none"])
def test_a_scale_up_that_finds_no_room_is_no_loss(policy, leader):
    marks = owners.wishes(gang="true", recover_after=60)
    owner = owners.stateful_set("db", 3, marks, podManagementPolicy=policy)
    life = Life(racks(a=3), owner)
    for index in range(3):
        life.add(owned(1, "StatefulSet", "db", first=index))
    life = life.store_statuses() if leader in ("same", "new") else life.store_statuses().restarted()
    life.put(owned(1, "StatefulSet", "db", first=3), owner | {"spec": owner["spec"] | {"replicas": 4}}).derive()
    life = life.store_statuses().restarted() if leader == "new" else life
    assert (life.run(5000).evicted, len(life.placed), life.incidents()) == ([], 3, [])


@pytest.mark.parametrize("policy", ["Parallel", "OrderedReady"])
def test_a_new_process_knows_of_a_loss_whose_hold_is_over(policy):
    marks = owners.wishes(gang="true", topology=keys.RACK, recover_after=1000)
    life = Life(racks(a=3), owners.stateful_set("db", 3, marks, podManagementPolicy=policy))
    for index in range(3):
        life.add(owned(1, "StatefulSet", "db", first=index))
    life.delete("Node", life.placed["db-2"]).delete("Pod", "db-2")
    life.add(racks(b=3), owned(1, "StatefulSet", "db", first=3, created=life.now))
    assert len(life.run(700).store_statuses().restarted().run(1100).evicted) == 2


@pytest.mark.parametrize("restart", [False, True])
def test_a_gang_that_was_preempted_in_part_holds_nothing_until_it_is_restarted(restart):
    job = gang_job(3, recover_after="30", topology=keys.RACK, disruption_mode="single")
    life = Life(racks(a=3), job).store_statuses().add(pod("urgent", priority=10))
    life.add(racks(b=3), owned(1, first=3, created=life.now)).store_statuses()
    life = life.restarted().run() if restart else life
    assert not life.scheduler.holds.by_root
    assert [len(each.victims) for each in evictions(life.run(40)) if each.cause is Cause.RECOVERY] == [2]
    assert life.held == ["b0", "b1", "b2"]


@pytest.mark.parametrize(
    ("lead", "train", "setting", "after"),
    [("60", None, 0, 60), ("300", "60", 0, 300), ("0", None, 60, None), ("0", "60", 0, None), ("1h", "60", 0, None)],
)
def test_the_most_cautious_owner_in_a_gang_decides(lead, train, setting, after):
    def job(name, size, value):
        return owners.job(name, size, owners.wishes(recover_after=value) if value else {}, backoffLimit=100)

    members = [owned(1, name="lead", group="both"), owned(2, group="both")]
    life = Life(
        racks(a=3), group("both", 3, topology=keys.RACK), job("lead", 1, None), job("train", 2, train), members,
        recover_after_seconds=setting,
    )  # fmt: skip
    life.delete("Node", life.placed["train-0"]).delete("Pod", "train-0").add(owned(1, first=2, group="both"))
    assert life.add(job("lead", 1, lead)).run((after or 5000) - 10).evicted == []
    assert life.run(20).evicted == (["lead-0", "train-1"] if after else [])


def test_the_annotation_works_on_a_workload():
    part = owners.part("all", 2, schedulingConstraints={"topology": [{"key": keys.RACK}]})
    workload, marks = owners.workload("model", part), {keys.WORKLOAD: "model", keys.TEMPLATE: "all"}
    life = Life(racks(a=2), workload, owners.job("train", 2), owned(2, annotations=marks))
    life.delete("Node", life.placed["train-0"]).delete("Pod", "train-0").add(owned(1, first=2, annotations=marks))
    assert life.run(100).evicted == []
    workload["metadata"]["annotations"] = owners.wishes(recover_after=60)
    assert life.add(workload).evicted == ["train-1"]


def test_pods_that_their_job_would_not_replace_are_not_evicted():
    """A Job without `completions` creates none after its first success."""
    lead = owners.job("lead", 2) | {"status": {"succeeded": 1}}
    members = [owned(1, name="lead", group="both"), owned(2, group="both")]
    life = Life(racks(a=3), group("both", 3), lead, owners.job("train", 2), members, recover_after_seconds=60)
    life.delete("Node", life.placed["train-0"]).delete("Pod", "train-0").add(owned(1, first=2, group="both"))
    assert life.run(500).evicted == []
    assert "Job lead has no completions" in life.reasons["train-2"]


def mark(life, *names, **changes):
    """As a leader marks the victims of a restart, and is then killed before it has written any status."""
    time = timestamp(life.now)
    condition = Condition("DisruptionTarget", "True", Cause.RECOVERY.value, "py-scheduler: restarted", time)
    for victim in map(life.pod, names):
        annotations = victim.annotations | {keys.EVICTED: str(EvictionMark(Cause.RECOVERY, time))}
        life.world.put(replace(victim, disruption=condition, annotations=annotations, **changes))
    return life


@pytest.mark.parametrize(
    ("names", "changes"),
    [
        pytest.param(["train-1"], {}, id="the first marked"),
        pytest.param(["train-2"], {}, id="the last marked"),
        pytest.param(["train-1", "train-2"], {}, id="all marked"),
        pytest.param(["train-1", "train-2"], {"state": State.TERMINATING, "deleted": 60}, id="all terminating"),
    ],
)
def test_a_new_process_finishes_and_counts_a_restart_that_no_status_shows(names, changes):
    life = mark(stuck("60").run(50).store_statuses(), *names, **changes).restarted().put(rivals(5, created=-1))
    life.decide()
    assert {life.pod(name).state for name in ("train-1", "train-2")} == {State.TERMINATING}
    assert life.held == ["b0", "b1", "b2"]
    assert [status.restarts.count for _, status, _ in life.changed_groups()] == [1]


def test_it_does_not_count_one_again_that_the_status_shows():
    life = stuck("60").run(50)
    assert any(isinstance(each, Evict) for each in life.decide(20))
    life = mark(life, "train-1", "train-2", deleted=70).store_statuses().restarted()
    life.decide()
    assert [status.restarts.count for _, status, _ in life.changed_groups()] == [1]


def test_marks_of_a_restart_that_was_called_off_do_not_restart_a_gang_that_is_whole_again():
    life = stuck("60").run(30).add(racks(a=4)[3])
    assert mark(life, "train-1", "train-2").store_statuses().restarted().run().evicted == []
