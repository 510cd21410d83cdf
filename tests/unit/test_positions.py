"""The position and the estimate that a waiting gang is told, and how many writes that takes."""

from msgspec.structs import replace

from py_scheduler.controllers.positions import ROUND_SECONDS, Positions
from py_scheduler.engine.decisions import Evict
from py_scheduler.kube.events import Subject, event
from py_scheduler.kube.resources import PODS
from py_scheduler.model.groups import BOUND, GUESS
from py_scheduler.model.meta import Ref
from tests.support.commands import prose
from tests.support.scenario import NAMESPACE, Scenario, leaf, nodes, pod, schedule, timestamp


class Told:
    """Stands in for the writer of status."""

    def __init__(self, result):
        self.shown, self.writes = {}, 0
        self._result = result
        self._positions = Positions(result.scheduler, self._write)
        self.store_statuses()

    def store_statuses(self):
        for found, status, _ in self._result.changed_groups():
            self._result.world.put(replace(found, status=status))

    def _write(self, ref):
        self.writes += 1
        self.shown[ref.name] = self._positions.to_write(self._result.world.forest.group(ref))

    def round(self):
        list(self._positions.round(self._result.now))
        return self


def test_with_5000_roots_and_a_bind_each_second_the_front_is_right_at_5_writes_a_second():
    result = schedule([leaf(1, cpu=4, created=index - 5000).named(f"g{index}") for index in range(5000)])
    told, rounds = Told(result), 15
    for index in range(rounds):
        result.put(nodes(int(ROUND_SECONDS), f"n{index}-")).run(ROUND_SECONDS)
        told.store_statuses()
        told.round()
    bound = len(result.placed)
    assert bound == rounds * ROUND_SECONDS and 0 < told.writes <= 5 * rounds * ROUND_SECONDS
    assert [told.shown[f"g{bound + index}"].position for index in range(2)] == [1, 2]


def test_a_still_queue_costs_no_writes_once_all_are_told():
    told = Told(schedule([leaf(1, created=index - 20).named(f"g{index}") for index in range(20)]))
    assert told.round().round().round().round().round().writes == 20
    assert [told.shown[f"g{index}"].position for index in range(20)] == list(range(1, 21))


def reserving(**blocker):
    running = pod("old", cpu=4, on="n0", status={"startTime": timestamp(-1000)}, **blocker)
    return schedule(nodes(1), running, leaf(2, cpu=2, created=-500))


def test_an_estimate_is_a_bound_by_deadlines_a_guess_by_age_and_none_behind_a_service():
    def start(result):
        assert result.scheduler.holds.by_root[Ref("PodGroup", NAMESPACE, "job")].reservation
        found = Told(result).round().shown["job"].start
        return found and (found.basis, found.time.timestamp())

    assert start(reserving(activeDeadlineSeconds=4000)) == (BOUND, 3000)
    assert start(reserving()) == (GUESS, 1004)
    assert start(reserving(owner=("ReplicaSet", "web"))) is None


def test_a_refused_eviction_names_no_victim_of_another_namespace():
    victim = pod("secret", cpu=4, on="n0")
    victim["metadata"]["namespace"] = "other"
    result = Scenario().put(nodes(1), victim, pod("p", priority=1))
    (eviction,) = [each for each in result.decide() if isinstance(each, Evict)]
    uids = [each.uid for each in eviction.victims]
    result.scheduler.eviction_refused(eviction, uids, uids, "other/secret is protected", result.now)
    result.decide()
    verdict = result.verdict("p", "Pod")
    assert "secret" in verdict.message and "secret" not in verdict.message_in(NAMESPACE)
    assert "an eviction in another namespace was refused" in verdict.message_in(NAMESPACE)


def test_the_names_of_events_sort_by_time_as_kubectl_describe_needs():
    job = Subject(PODS, NAMESPACE, "j" * 253, "uid")
    names = [event(job, reason="A", note="", at=1.8e9 + index / 1000)["metadata"]["name"] for index in range(20)]
    assert names == sorted(names) and len(names[0]) <= 253


def test_explain_does_not_open_with_fits_now_if_it_would_evict():
    text = prose("explain", "pod/p", given=[nodes(1), pod("old", cpu=4, on="n0"), pod("p", priority=1)])
    assert text.startswith("pod/default/p fits after evicting 1 pod.")


def test_an_elastic_gang_shows_how_many_pods_still_wait():
    given = nodes(1), leaf(1, pods=[{"on": "n0"}, {}, {}])
    assert "It has its minimum. Still waiting: 2 pods." in prose("tree", given=given)
