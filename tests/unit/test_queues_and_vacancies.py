"""Under FairQueues, the room of later stages and of lost members counts like the pods that will fill it."""

import pytest

from py_scheduler.engine.decisions import Bind
from py_scheduler.engine.pace import Pace
from tests.support.derived import owned
from tests.support.losses import Life, gang_job, rivals
from tests.support.scenario import nodes, record
from tests.support.teams import fair_queue, quota
from tests.unit.test_staged_starts import leader_ready, leaders, workers_of_bound_leaders

THEIRS = {"namespace": "theirs"}


def shared(ours, theirs, limit=None):
    """Four nodes of one CPU, and these guarantees."""
    life = Life(nodes(4, cpu=1))
    put_as_they_are(life, fair_queue("default", quotas=[quota(ours, limit, resource="cpu")]))
    return put_as_they_are(life, fair_queue("theirs", quotas=[quota(theirs, resource="cpu")])).run(10)


def put_as_they_are(life, *manifests):
    """`Life.put` would move them to the default namespace."""
    for manifest in manifests:
        life.world.put(record(manifest))
    return life


def their_pods(life):
    return sum(name.startswith("rival") for name in life.placed)


@pytest.mark.parametrize(("ours", "theirs", "taken"), [(0, 4, 4), (2, 2, 2), (4, 0, 0)])
def test_borrowed_room_of_a_stage_that_never_comes_is_taken_back_after_the_minimum_run_time(ours, theirs, taken):
    owner = leader_ready(1, 4)
    life = shared(ours, theirs).add(owner, leaders(owner))
    put_as_they_are(life, *rivals(4, **THEIRS)).run(590)
    assert (their_pods(life), len(life.held)) == (0, 3)
    assert their_pods(life.run(20)) == taken
    assert life.evicted == (["llm-0-0-6d5f7"] if taken == 4 else [])


def test_a_first_stage_reclaims_for_all_stages_and_keeps_that_room():
    owner = leader_ready(1, 3)
    life = put_as_they_are(shared(3, 0), *rivals(4, **THEIRS)).run(601).add(owner, leaders(owner))
    assert (len(life.evicted), len(life.held)) == (3, 2)
    put_as_they_are(life, *rivals(4, **THEIRS)[1:]).run(601).add(workers_of_bound_leaders(life, owner))
    assert (sum(life.bound.values()), their_pods(life), len(life.evicted)) == (3, 1, 3)


def test_later_stages_count_against_a_limit():
    owner = leader_ready(2, 2)
    life = shared(0, 0, limit=3).add(owner, leaders(owner)).add(rivals(2, created=5))
    assert (len(life.placed), len(life.held), their_pods(life)) == (2, 1, 1)


@pytest.mark.parametrize(("ours", "theirs", "kept"), [(4, 0, True), (0, 4, False)])
def test_a_lost_members_room_is_kept_within_the_entitlement(ours, theirs, kept):
    life = shared(ours, theirs).add(gang_job(4)).run(601).crash("train-0")
    put_as_they_are(life, *rivals(1, **THEIRS)).run().add(owned(1, first=4))
    assert ("train-4" in life.placed, their_pods(life)) == (kept, not kept)


def test_a_waiting_root_takes_held_room_once_a_new_quota_makes_that_borrowed():
    owner = leader_ready(1, 4)
    life = put_as_they_are(shared(4, 0).add(owner, leaders(owner)), *rivals(1, **THEIRS)).run(610)
    put_as_they_are(life, fair_queue("default", quotas=[quota(0, resource="cpu")])).run(10)
    assert their_pods(life) == 1


@pytest.mark.parametrize("lost", [1, 150])
def test_the_held_room_of_a_gang_that_takes_longer_than_an_attempt_to_go_through_is_taken_back(lost):
    life = put_as_they_are(Life(nodes(4, cpu=75)), fair_queue("theirs", quotas=[quota(300, resource="cpu")]))
    life.add(gang_job(300)).run(601).crash(*(f"train-{index}" for index in range(lost)))
    life.scheduler._pace = life.scheduler._slow_lane._pace = Pace(step=100, attempt=100)
    put_as_they_are(life, *rivals(1, **THEIRS))
    assert isinstance(next(filter(None, (life.scheduler.step(life.now) for _ in range(2000))), None), Bind)
