"""A tree is updated and not counted anew, and no tree's depth, size or failure is another's problem."""

import json
import random

import pytest

from py_scheduler.engine import work
from py_scheduler.engine.decisions import Reason
from py_scheduler.engine.groups.trees import Trees
from py_scheduler.engine.pace import LIVE
from py_scheduler.engine.view import group_pictures
from py_scheduler.model import keys
from py_scheduler.model.groups import COMPOSITE, LEAF
from py_scheduler.model.meta import Ref
from tests.support.commands import data, prose
from tests.support.owners import job
from tests.support.scenario import NAMESPACE, Scenario, composite, group, leaf, node, nodes, pod, schedule

JOB = Ref(COMPOSITE, NAMESPACE, "job")


def chain(length, *, closed=False):
    """Composites c0 to cN, each under the one before, and a gang of one pod at the end."""
    parents = [f"c{length - 1}" if closed else None, *(f"c{index}" for index in range(length))]
    links = [group(f"c{index}", 1, kind=COMPOSITE, parent=parents[index]) for index in range(length)]
    return [*links, *leaf(1).named("end", parents[-1])]


@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize("length", [4, 7, 8, 9, 1100])
def test_every_group_of_a_long_chain_or_cycle_is_invalid_and_other_pods_are_bound(length, closed):
    result = schedule(nodes(1), chain(length, closed=closed), pod("plain"))
    assert set(result.placed) == {"plain"}
    assert "at most 4 levels" in result.reasons["end-0"] or "its own ancestor" in result.reasons["end-0"]
    assert [status.phase for _, status, _ in result.changed_groups()] == ["Invalid"] * (length + 1)


def test_the_commands_read_a_long_chain():
    given = json.dumps({"kind": "List", "apiVersion": "v1", "items": [node("n"), *chain(1100), pod("p")]})
    assert [tree["name"] for tree in data("tree", given=given)["trees"]] == ["c0", "end"]
    assert "at most 4 levels" in prose("tree", "c500", given=given)
    assert "at most 4 levels" in data("explain", "end", given=given)["message"]
    assert "at most 4 levels" in data("explain", "c500", given=given)["message"]
    assert data("simulate", given=given)["placements"] == {"default/p": "n"}
    assert len(data("nodes", given=given)["nodes"]) == 1


def test_a_chain_that_is_cut_short_becomes_valid():
    result = schedule(nodes(1), chain(20))
    assert result.put(group("c17", 1, kind=COMPOSITE)).run().bound == {"end": 1}


def test_a_group_that_blocks_a_tree_tells_all_its_roots_and_its_deletion_frees_them():
    result = schedule(nodes(1, cpu=1), composite(a=leaf(1, cpu=2), b=leaf(1, cpu=2)))
    result.put(group("odd", 1, parent="job", priorityClassName="absent")).run()
    assert [result.verdict(name).reason for name in "ab"] == [Reason.MISSING_OBJECT] * 2
    result.delete(LEAF, "odd").run()
    assert [result.verdict(name).reason for name in "ab"] == [Reason.UNSCHEDULABLE] * 2


def test_deleting_the_leaf_that_pinned_a_domain_frees_its_siblings():
    cluster = [node("small", cpu=1, zone="a"), node("large", zone="b")]
    result = schedule(cluster, composite(topology=keys.ZONE, a=leaf(1, on="small"), b=leaf(1)))
    assert "b-0" not in result.placed
    assert result.delete(LEAF, "a").run().placed["b-0"] == "large"


def tree_work(monkeypatch, play):
    """The ticks that trees count while it plays, and the decisions."""
    ticks = []

    class Counting:
        each, ordered, count = staticmethod(work.each), staticmethod(work.ordered), staticmethod(ticks.append)

    monkeypatch.setattr("py_scheduler.engine.groups.tree.work", Counting)
    monkeypatch.setattr("py_scheduler.engine.groups.runs.work", Counting)
    decisions = play().decisions
    return sum(ticks), len(decisions)


def gangs_at_once(count):
    gangs = {f"g{index}": leaf(1) for index in range(count)}
    result = schedule(nodes(4, cpu=100, zone="a"), composite(topology=keys.ZONE, **gangs))
    assert len(result.bound) == count
    return result


def gangs_one_by_one(count, cpu=1, parent=None):
    """Meanwhile a Job and a node, which have nothing to do with the tree, keep changing."""
    result = Scenario().put(nodes(4, cpu=100), group("job", kind=COMPOSITE, parent=parent))
    for index in range(count):
        result.put(leaf(1, cpu=cpu).named(f"g{index}", "job"), job("other", 1) | {"status": {"succeeded": index}})
        result.put(node("unused", cpu=0, labels={"version": str(index)})).run()
    assert len(result.bound) == (0 if parent else count)
    return result


def chain_from_its_end(count):
    result = Scenario().put(nodes(1))
    for manifest in reversed(chain(count)):
        result.put(manifest).run()
    return result


@pytest.mark.parametrize(
    "play",
    [gangs_at_once, gangs_one_by_one, lambda count: gangs_one_by_one(count, parent="absent"), chain_from_its_end],
    ids=["at once", "one by one", "one by one, and blocked", "chain"],
)
def test_four_times_the_groups_take_four_times_the_work(play, monkeypatch):
    small, large = (tree_work(monkeypatch, lambda count=count: play(count)) for count in (40, 160))
    assert 0 < large[0] < 4.6 * small[0]
    assert large[1] <= 4 * small[1]


@pytest.mark.parametrize("given", [chain(1500), composite(**{f"g{index}": leaf(1, 0) for index in range(1500)})])
def test_the_news_of_many_groups_is_read_over_many_steps_before_any_root_is_taken(given):
    scheduler, ticks = Scenario().put(nodes(1), given, pod("plain")).scheduler, []
    decision = None
    while decision is None:
        with work.allowance() as meter:
            decision = scheduler.step(0)
        ticks.append(meter.spent)
    assert max(ticks) < 2 * LIVE.step < sum(ticks) / 3
    assert not scheduler.world.news.groups


def test_the_goal_of_a_large_gang_can_be_paused_while_its_pods_go():
    result = Scenario().put(leaf(300, ranked=True))
    tree = result.world.trees.of(JOB._replace(kind=LEAF))
    task = work.Task(lambda: tree.goal(tree.top, None, {"a pod that is left out"}))
    pauses = 0
    while not task.advance(5):
        result.delete("Pod", f"job-{pauses}")
        pauses += 1
    assert pauses > 2
    assert [member.rank for member in task.result.pods] == list(range(300))


def random_change(rng, result):
    composites, leaves = [f"c{index}" for index in range(11)], ["a", "b", "c", "d"]
    name, kind = rng.choice([(rng.choice(composites), COMPOSITE), (rng.choice(leaves), LEAF)])
    member, draw = f"p{rng.randrange(10)}", rng.random()
    if draw < 0.4:
        above = composites[composites.index(name) - 1] if kind == COMPOSITE else "c2"
        parent = rng.choice([None, rng.choice(composites), *[above] * rng.choice([1, 20])])
        fields = {"topology": rng.choice([None, keys.ZONE]), "priority": rng.choice([None, None, None, 1])}
        result.put(group(name, rng.choice([None, 1, 2]), kind=kind, parent=parent, **fields))
    elif draw < 0.45:
        result.delete(kind, name)
    elif draw < 0.8:
        state = rng.choice([{}, {"on": f"n{rng.randrange(3)}"}, {"on": "n0", "phase": "Succeeded"}])
        result.put(pod(member, group=rng.choice(leaves), **state))
    elif draw < 0.9:
        result.delete("Pod", member)
    else:
        result.put(node(f"n{rng.randrange(3)}", zone=rng.choice(["x", "x", "y", None])))


@pytest.mark.parametrize("seed", range(12))
def test_a_tree_that_was_updated_equals_one_that_is_built_anew(seed):
    rng, result = random.Random(seed), Scenario()
    world = result.world

    def described(trees):
        every = list(filter(None, map(trees.of, world.forest.tops())))
        assert not any(tree.failure for tree in every)
        assert all(world.forest.top(ref) == tree.top.group.ref for tree in every for ref in tree.subtrees)
        parts = {ref: (set(part.nodes), part.bound_pods) for tree in every for ref, part in tree.subtrees.items()}
        return group_pictures(every, lambda _: None, {}), parts, [(tree.invalid, tree.missing) for tree in every]

    for _ in range(250):
        random_change(rng, result)
        if rng.random() < 0.5:
            world.take_news(rng.choice([None, 1, 2]))
        if rng.random() < 0.5:
            assert described(world.trees) == described(Trees(world.forest, world.cluster))


def unreadable_status(name):
    condition = {"type": "Scheduled", "status": "True", "lastTransitionTime": "yesterday"}
    return group(name, 1) | {"status": {"succeeded": 3, "run": "bare=3", "conditions": [condition]}}


def test_a_tree_whose_count_fails_waits_alone_keeps_its_stored_counts_and_recovers():
    result = schedule(nodes(1), unreadable_status("job"), pod("member", group="job"), leaf(1).named("other"))
    assert result.bound == {"other": 1}
    assert "failed on the tree of job: ValueError" in result.reasons["member"]
    status = result.status("job")
    assert (status.phase, status.run, result.status("other").phase) == ("Invalid", "bare=3", "Scheduled")
    assert result.put(group("job", 1)).run().bound == {"other": 1, "job": 1}


def test_a_status_that_fails_is_that_groups_alone(monkeypatch):
    def failing(tree, subtree):
        return {} if subtree.group.ref.name == "other" else 1 / 0

    monkeypatch.setattr("py_scheduler.engine.status._domain", failing)
    result = schedule(nodes(1), leaf(1), leaf(1).named("other"))
    assert "ZeroDivisionError" in result.status("job").conditions[0].message
    assert result.status("other").phase == "Scheduled"
