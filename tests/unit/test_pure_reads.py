"""Reading the engine changes nothing, and an attempt changes nothing until its outcome is applied."""

import random

import pytest

from benchmarks.decisions.play import Player
from py_scheduler.engine.attempt import Attempt
from py_scheduler.engine.groups.review import review
from py_scheduler.engine.groups.trees import Trees
from py_scheduler.engine.pace import Ration
from py_scheduler.engine.roots import root_at, root_of
from py_scheduler.engine.view import group_pictures
from py_scheduler.whatif import trees
from tests.support.derived import derive, owned
from tests.support.owners import job, wishes
from tests.support.scenario import Scenario, leaf, nodes, pod

SEEDS = range(6)


def every_read(scheduler):
    world = scheduler.world
    roots = [root_at(ref, world) for ref in sorted({root_of(each, world) for each in world.pending.values()})]
    return [
        scheduler.view(),
        scheduler.pending_pods(),
        scheduler.alarm,
        [
            (root.blocked, scheduler.verdict(root.ref), scheduler.policy.order(root), root.goal().missing)
            for root in roots
        ],
        [scheduler.holds.nomination(uid) for uid in world.pods],
        trees.forest(world, scheduler.policy, None),
        [review(world.forest, root) for root in world.forest.derived.asked],
    ]


class Reader(Player):
    """Now and then reads everything twice, just after a change of which the scheduler has yet to hear."""

    def put(self, found):
        super().put(found)
        if self.reads.random() < 0.1:
            assert every_read(self.scheduler) == every_read(self.scheduler)
            self.check_kept_trees()

    def check_kept_trees(self):
        world = self.scheduler.world
        for kept in filter(None, map(world.trees.of, world.forest.tops())):
            fresh = Trees(world.forest, world.cluster).of(kept.top.group.ref)
            assert kept.failure is None
            assert group_pictures([kept], lambda _: None, {}) == group_pictures([fresh], lambda _: None, {})


@pytest.mark.parametrize("seed", SEEDS)
def test_any_read_gives_the_same_answer_twice_and_changes_no_later_decision(seed):
    reader = Reader(seed)
    reader.reads = random.Random(seed)
    assert reader.play() == Player(seed).play()


def test_reading_a_tree_does_not_end_its_run():
    """Only the scheduler's own step may conclude that a run of bare pods is over."""

    def after(reading):
        result = Scenario().put(nodes(1, cpu=2), leaf(2)).run()
        result.put([pod(f"job-{index}", group="job", on="n0", phase="Succeeded") for index in range(2)])
        if reading:
            every_read(result.scheduler)
        return result.put(pod("job-2", group="job")).run().placed

    assert after(reading=True) == after(reading=False)


def test_a_view_stays_as_it_was_taken():
    result = derive(nodes(1, cpu=1), job("train", 2, wishes(gang="true")), owned(2))
    view = result.scheduler.view()
    result.put(nodes(2, cpu=1)).run()
    [(ref, picture)] = view.groups.items()
    assert (picture.status.progress, list(view.verdicts)) == ("0/2", [ref])
    assert result.scheduler.view().groups[ref].status.progress == "2/2"
    with pytest.raises(TypeError):
        view.groups[ref] = None


@pytest.mark.parametrize("seed", SEEDS)
def test_an_attempt_can_be_made_twice(seed, monkeypatch):
    begin = Attempt.__init__

    def twice(attempt, *arguments, **keywords):
        begin(attempt, *arguments, **keywords)
        attempt.decide()
        vars(attempt).clear()
        begin(attempt, *arguments, **keywords)

    monkeypatch.setattr(Ration, "charge", lambda *_: None)  # or twice the work would put some retries off
    once = Player(seed).play()
    monkeypatch.setattr(Attempt, "__init__", twice)
    assert Player(seed).play() == once
