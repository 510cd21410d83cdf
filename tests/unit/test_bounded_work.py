"""No root holds up the others, and none is tried in vain. Work is counted in ticks, and never timed."""

import itertools

import pytest

from py_scheduler.engine import limits, slow_lane, work
from py_scheduler.engine.decisions import Bind, Evict, Reason
from py_scheduler.engine.pace import LIVE, Pace
from py_scheduler.model import keys
from py_scheduler.model.pods import State
from tests.support.crowded import Crowded, copies, machine
from tests.support.odd import Odd
from tests.support.scenario import Scenario, affinity, group, leaf, node, nodes, pod, schedule

# A step may read news, keep house, make one attempt, take it back, and begin to record its decision.
LONGEST_STEP = 3 * LIVE.step + 2 * LIVE.attempt
# Every attempt but the very smallest goes to the slow lane, and has no head start there.
HURRIED = Pace(step=300, attempt=300, head_start=0, slow_share=1)


def gang(name, size, **fields):
    return copies(pod(name, group=name, **fields), (f"{name}-{index}" for index in range(size)))


def backlog(count, *, topology=None, now=0.0):
    """Gangs that each need three whole nodes, and all differ."""
    cluster = Crowded(60, pods_each=2)
    cluster.now = now
    for number in range(count):
        cluster.put(group(f"job-{number:03}", 3, topology=topology))
        cluster.add(gang(f"job-{number:03}", 3, gpu=8, memory=f"{1 + number}Mi"))
    return cluster.work(5).open_account()


def attempts(cluster):
    return cluster.counts["waits"]


def test_a_huge_gang_is_planned_in_bounded_steps_while_other_pods_are_bound():
    cluster = Crowded(100, pods_each=1).put(group("huge", 4000)).add(gang("huge", 4000, cpu="10m"))
    cluster.work(until=lambda: cluster.ticks > LIVE.attempt + LIVE.head_start + LIVE.step)
    cluster.plain_pod().work(until=lambda: cluster.waited)
    assert cluster.waited < 0.1
    assert not cluster.counts["bound"]
    assert cluster.work().counts["bound"] == 4000
    assert cluster.longest_ticks < LONGEST_STEP < cluster.ticks / 4


def until_overtaken(result, *items):
    """Steps until a slow attempt is under way, and has the engine bind something else meanwhile."""
    for _ in range(6):
        assert result.scheduler.step(0) is None
    result.put(*items)
    decision = result.next()
    assert decision.root.kind == "Pod"
    return decision


def test_a_slow_plan_gives_way_where_another_pod_took_its_room():
    result = Scenario(pace=HURRIED).put(nodes(21, cpu=1), leaf(20))
    taken = until_overtaken(result, pod("quick", nodeSelector={keys.HOSTNAME: "n0"})).placements[0].node
    plan = result.next()
    assert len({taken, *(placement.node for placement in plan.placements)}) == 21


def test_a_slow_plan_is_dropped_whole_if_the_room_is_gone():
    result = Scenario(pace=HURRIED).put(nodes(20, cpu=1), leaf(20))
    until_overtaken(result, pod("quick"))
    assert "19 of 20 pods fit" in result.next().verdict.message


def test_a_slow_plan_heeds_the_anti_affinity_of_a_pod_that_came_meanwhile():
    zones = [node(f"n{index:02}", cpu=1, zone="ab"[index // 20]) for index in range(40)]
    result = Scenario(pace=HURRIED).put(zones, node("z", zone="a"), leaf(20, labels={"app": "job"}))
    apart = affinity("podAntiAffinity", keys.ZONE, app="job")
    until_overtaken(result, pod("quick", affinity=apart, nodeSelector={keys.HOSTNAME: "z"}))
    assert {result.world.cluster.nodes[each.node].labels[keys.ZONE] for each in result.next().placements} == {"b"}


def test_a_slow_plan_is_dropped_if_a_member_is_deleted_meanwhile():
    result = Scenario(pace=HURRIED).put(nodes(21, cpu=1), leaf(20))
    until_overtaken(result, pod("quick"))
    assert result.delete("Pod", "job-7").next().verdict.reason is Reason.WAITING_FOR_MEMBERS


def test_a_slow_preemption_spares_a_victim_whose_neighbour_left_meanwhile():
    running = [pod(f"old-{index}-{side}", on=f"n{index}") for index in range(10) for side in "abc"]
    result = Scenario(pace=HURRIED).put(nodes(10, cpu=3), running).run()
    result.put(leaf(10, cpu=2, priority=5))
    while not result.scheduler._slow_lane._running:
        result.scheduler.step(2)
    for _ in range(3):
        assert result.scheduler.step(2) is None
    eviction = result.delete("Pod", "old-3-a").next()
    assert isinstance(eviction, Evict)
    assert len(eviction.victims) == 19
    assert sum(victim.node == "n3" for victim in eviction.victims) == 1


def under_way(*items):
    """The engine in the middle of its first attempt at them."""
    result = Scenario(pace=HURRIED).put(*items)
    while not result.scheduler._slow_lane._running:
        assert result.scheduler.step(0) is None
    assert result.scheduler.step(0) is None
    return result


APART = affinity("podAntiAffinity", keys.ZONE, app="job")
BUDGET = {
    "apiVersion": "policy/v1",
    "kind": "PodDisruptionBudget",
    "metadata": {"name": "budget", "namespace": "default"},
    "spec": {"selector": {"matchLabels": {"app": "guarded"}}},
    "status": {"disruptionsAllowed": 0},
}


@pytest.mark.parametrize(
    "change",
    [
        node("far", cpu=1, zone="a"),
        pod("job-3", group="job", cpu=2, labels={"app": "job"}),
        pod("rival", priority=9, schedulerName="other", status={"nominatedNodeName": "n0"}),
    ],
    ids=["a node with an anti-affine pod joins the zone", "a member grows", "another scheduler nominates"],
)
def test_a_slow_plan_is_not_bound_after_a_change_that_rules_it_out(change):
    loner = [node("far", cpu=1, zone="b"), pod("loner", on="far", affinity=APART)]
    result = under_way(nodes(20, cpu=1, zone="a"), loner, leaf(20, labels={"app": "job"}))
    assert result.put(change).next().verdict.reason is Reason.UNSCHEDULABLE


def test_a_slow_plan_follows_a_minimum_that_was_raised_meanwhile():
    plan = under_way(nodes(20, cpu=1), leaf(10, pods=20)).put(group("job", 20)).next()
    assert [len(stage) for stage in plan.stages] == [20]


def test_a_pod_that_comes_during_the_check_is_seen_too():
    result = under_way(nodes(20, cpu=1), node("other", cpu="1m"), leaf(20)).put(pod("first", cpu="1m", on="other"))
    for index in range(20):  # so that the check takes several steps
        result.put(node(f"n{index}", cpu=1, labels={"changed": "yes"}))
    while not any(run.checking for run in result.scheduler._slow_lane._running.values()):
        assert result.scheduler.step(0) is None
    assert result.scheduler.step(0) is None
    assert result.put(pod("second", on="n0")).next().verdict.reason is Reason.UNSCHEDULABLE


def test_a_slow_preemption_evicts_nobody_if_enough_pods_have_begun_to_leave():
    running = [pod(f"old-{index:02}", on=f"n{index}") for index in range(20)]
    expected = Scenario().put(nodes(20, cpu=1), running, leaf(10, priority=5)).next().victims
    others = sorted({each["metadata"]["name"] for each in running} - {victim.name for victim in expected})
    result = under_way(nodes(20, cpu=1), running, leaf(10, priority=5)).turn(State.TERMINATING, *others)
    assert result.next().victims == []


def test_a_slow_preemption_heeds_a_budget_that_came_meanwhile():
    running = [
        pod(f"old-{i}", on=f"n{i}", priority=i // 10, labels={"app": ["guarded", "open"][i // 10]}) for i in range(20)
    ]
    victims = under_way(nodes(20, cpu=1), running, leaf(10, priority=5)).put(BUDGET).next().victims
    assert [victim.labels["app"] for victim in victims] == ["open"] * 10


def test_a_long_search_for_victims_keeps_nobody_waiting_while_it_is_checked(monkeypatch):
    monkeypatch.setattr(slow_lane, "CHECK_TICKS", 50_000)
    cluster = Crowded(100, pace=Pace(head_start=0))
    for number in range(40):  # under so many budgets every node has to be priced
        cluster.put(BUDGET | {"metadata": {"name": f"b{number}", "namespace": "default"}, "spec": {"selector": {}}})
    cluster.put(pod("urgent", cpu=4, priority=5))
    while not cluster.counts["evicted"]:
        assert cluster.now < 10
        cluster.plain_pod().work(0.1, until=lambda end=cluster.now + 0.1: cluster.now >= end)
    assert cluster.counts["evicted"] == 2
    assert cluster.waited < 0.1 < cluster.now / 5


def test_a_preemption_whose_check_was_cut_short_sees_that_another_pod_took_its_room(monkeypatch):
    monkeypatch.setattr(slow_lane, "CHECK_TICKS", 2000)
    monkeypatch.setattr(slow_lane, "CHECK_TICKS_PER_POD", 0)
    running = [pod(f"old-{index}-{side}", on=f"n{index}") for index in range(10) for side in "ab"]
    result = under_way(nodes(10, cpu=3), running, leaf(10, cpu=2, priority=5)).put(node("tiny", cpu="1m"))
    (run,) = result.scheduler._slow_lane._running.values()
    while not run.check_ends or run.checking:
        assert result.scheduler.step(0) is None
    assert isinstance(result.put(pod("quick", priority=9)).next(), Bind)
    assert len(result.next().victims) == 11


@pytest.mark.parametrize("count", [1, 20])
def test_roots_that_need_a_new_index_keep_others_waiting_only_for_one_head_start(count):
    cluster = Crowded(1000, pace=Pace(step=2000, attempt=5000, head_start=20_000))
    cluster.put(pod(f"urgent-{number}", cpu=4, priority=5) for number in range(count)).plain_pod().work()
    assert cluster.counts["evicted"] == 2 * count
    assert cluster.waited < 0.04 < cluster.now / 4


@pytest.mark.parametrize("allowance", [6000, 8000])
def test_a_preemptor_that_is_the_first_to_read_a_new_index_builds_no_second_one_in_the_slow_lane(allowance):
    cluster = Crowded(500, priorities=100, pace=Pace(attempt=allowance))
    assert cluster.put(pod("urgent", cpu=4, priority=1000)).work().counts["evicted"] == 2
    assert not cluster.scheduler._slow_lane


def test_a_waiting_set_is_not_tried_root_by_root_while_its_first_waits_for_an_index():
    soft = {"maxSkew": 1, "topologyKey": keys.ZONE, "whenUnsatisfiable": "ScheduleAnyway"}
    spread = [soft | {"labelSelector": {"matchLabels": {"app": "job"}}}]

    def ticks_for_two(count):
        cluster = Crowded(100, pace=Pace(step=1000, attempt=2000, head_start=0))
        cluster.add(copies(pod("job", gpu=8, topologySpreadConstraints=spread), map(str, range(count))))
        cluster.work().open_account().end("running-0-0").end("running-0-1").work()
        assert cluster.counts["bound"] == 2
        return cluster.ticks

    assert ticks_for_two(200) < 1.1 * ticks_for_two(4)


def test_a_new_index_is_finished_although_other_roots_are_always_ready():
    cluster = Crowded(100, pace=Pace(step=1000, attempt=5000, head_start=0))
    cluster.put(pod("lonely", priority=5, preemptionPolicy="Never", affinity=APART))
    cluster.add(copies(pod("small", cpu="1m"), (f"small-{number}" for number in range(800))))
    cluster.work(until=lambda: cluster.pod("lonely").node)
    assert 10 < cluster.counts["bound"] < 700


def test_a_new_gang_does_not_wait_for_the_costly_failures_of_its_namespace():
    cluster = hopeless_and_costly().put(machine(0, labels={"changed": "yes"})).work(0.5)
    began = cluster.now
    cluster.put(group("new", 600)).add(gang("new", 600, cpu="1m")).work(60, until=lambda: cluster.counts["bound"])
    assert cluster.counts["bound"] == 600
    assert cluster.now - began < 1


def test_a_pod_is_planned_although_every_step_brings_more_news_than_it_can_judge():
    result = Scenario(pace=Pace(step=1000)).put(
        nodes(1, cpu=100), [pod(f"old-{i}", on="n0", priority=99) for i in range(99)]
    )
    result.put(pod(f"large-{priority}", cpu=200, priority=priority) for priority in range(30)).run().put(pod("small"))
    for index in range(10):
        if decision := result.delete("Pod", f"old-{index}").scheduler.step(result.now):
            break
    assert isinstance(decision, Bind)


def test_a_slow_attempt_ends_when_its_gang_is_deleted():
    cluster = Crowded(100, pods_each=1).put(group("huge", 4000)).add(gang("huge", 4000, cpu="10m"))
    cluster.work(until=lambda: cluster.ticks > 150_000)
    cluster.delete("Pod", *(f"huge-{index}" for index in range(4000))).open_account().work()
    assert cluster.ticks < 100_000
    assert not cluster.counts


def test_a_slow_failure_does_not_miss_room_that_came_meanwhile():
    result = Scenario(pace=HURRIED).put(nodes(21, cpu=1), [pod(f"old-{i}", on=f"n{i}") for i in range(2)], leaf(20))
    while not result.scheduler._slow_lane._running:
        result.scheduler.step(0)
    assert result.scheduler.step(0) is None
    assert result.delete("Pod", "old-0").run().bound == {"job": 20}


def hopeless_and_costly():
    cluster = Crowded(100, pods_each=3)
    apart = affinity("podAntiAffinity", keys.HOSTNAME, app="apart")
    for number in range(6):
        fields = {"memory": f"{1 + number}Mi", "labels": {"app": "apart"}, "affinity": apart, "cpu": "1m"}
        cluster.put(group(f"job-{number}", 1500)).add(gang(f"job-{number}", 1500, **fields))
    return cluster.work(30).open_account()


def test_costly_roots_that_keep_failing_share_a_small_part_of_the_time():
    cluster = hopeless_and_costly()
    labels = ({"changed": str(number)} for number in itertools.count())
    cluster.live(100, lambda: cluster.put(machine(0, labels=next(labels))))
    assert attempts(cluster) >= 6
    assert cluster.ticks < 0.1 * 100 * work.TICKS_PER_SECOND
    assert cluster.waited < 0.5


def test_room_that_is_of_no_use_wakes_nobody():
    cluster = backlog(50)
    cluster.end("running-1-0").put(node("without-gpus")).work(60)
    assert attempts(cluster) == 0


def test_too_little_room_only_refreshes_a_few_messages():
    cluster = backlog(200).end("running-0-0").end("running-0-1").work(1)
    assert 0 < attempts(cluster) < 25
    assert any("2 of 3 pods fit" in message for message in cluster.reasons.values())


def test_room_for_one_goes_to_the_first_and_wakes_no_other():
    cluster = backlog(200)
    for index in range(3):
        cluster.end(f"running-0-{index}")
    assert cluster.work(1).bound == {"job-000": 3}
    assert attempts(cluster) < 25  # refreshes
    assert cluster.ticks < 40_000


def test_room_in_different_racks_wakes_no_gang_that_needs_one():
    cluster = backlog(200, topology=keys.RACK)
    cluster.end("running-0-0").end("running-0-20").end("running-0-40").end("running-0-41").work(1)
    assert attempts(cluster) < 25
    assert cluster.end("running-0-42").work(1).bound == {"job-000": 3}


def test_reserved_room_wakes_no_gang_behind_the_reservation():
    cluster = backlog(200, now=10_000.0)
    for number in range(3):
        for uid in sorted(cluster.scheduler.holds.reservations[0].blockers):
            cluster.end(cluster.world.pods[uid].name).work(1)
        assert cluster.bound == {f"job-{number:03}": 3}
    assert attempts(cluster) < 50


def test_much_room_binds_the_whole_backlog_in_order():
    cluster = backlog(200).put(machine(index) for index in range(60, 60 + 3 * 150)).work(1)
    assert sorted(cluster.bound) == [f"job-{number:03}" for number in range(150)]


def test_pods_that_differ_only_in_preferences_and_images_cost_one_attempt():
    def fussy(number):
        selector = {"matchLabels": {"app": str(number)}}
        soft = {
            "maxSkew": 1,
            "topologyKey": keys.ZONE,
            "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": selector,
        }
        made = pod(f"p{number}", cpu=8, labels={"app": str(number)}, topologySpreadConstraints=[soft])
        made["spec"]["containers"][0]["image"] = f"example/app:{number}"
        return made

    result = schedule(nodes(1), map(fussy, range(20)))
    assert len({id(decision.verdict) for decision in result.decisions}) == 1 < len(result.decisions)


def test_a_pod_that_lacks_its_partner_wakes_for_that_partner_alone():
    cluster = Crowded(10, pods_each=3).put(pod("lonely", affinity=affinity("podAffinity", keys.ZONE, app="partner")))
    cluster.work().open_account().end("running-1-0").put(pod("stranger", on="n1")).work(30)
    assert attempts(cluster) == 0
    assert cluster.put(pod("partner", on="n2", labels={"app": "partner"})).work().pod("lonely").state is State.BOUND


def test_every_root_gets_its_turn_and_new_pods_go_on_while_changes_wake_them_all():
    cluster = Crowded(10, pods_each=1)
    for number in range(300):
        cluster.put(pod(f"p{number}", affinity=affinity("podAffinity", keys.ZONE, app=f"absent-{number}")))
    cluster.work().open_account().reasons.clear()
    labels = ({"changed": str(number)} for number in itertools.count())
    cluster.live(15, lambda: cluster.put(machine(0, labels=next(labels))))
    assert len(cluster.reasons) == 300
    assert attempts(cluster) < 3 * 300
    assert cluster.waited < 0.2


def terms(count, requirements=1, values=1):
    rules = [{"key": f"k{at}", "operator": "In", "values": list(map(str, range(values)))} for at in range(requirements)]
    term = {"topologyKey": keys.ZONE, "labelSelector": {"matchExpressions": rules}}
    return {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term] * count}}}


@pytest.mark.parametrize(
    ("most", "fields", "what"),
    [
        (limits.MOST_TERMS, terms, "affinity and spread terms"),
        (limits.MOST_REQUIREMENTS, lambda count: terms(1, count), "requirements in its selectors"),
        (limits.MOST_VALUES, lambda count: terms(1, 1, count), "values in its selectors"),
        (limits.MOST_TOLERATIONS, lambda count: {"tolerations": [{"operator": "Exists"}] * count}, "tolerations"),
    ],
)
def test_a_pod_past_a_limit_waits_at_once_and_one_at_it_is_bound(most, fields, what):
    result = schedule(nodes(1, zone="a"), pod("at", **fields(most)), pod("past", **fields(most + 1)))
    assert list(result.placed) == ["at"]
    assert result.reasons == {"past": f"Pod past has {most + 1} {what}; a pod may have at most {most}."}


def test_a_gang_with_too_many_different_specs_waits_at_once(monkeypatch):
    monkeypatch.setattr(limits, "MOST_SHAPES", 3)
    unlike = [{"cpu": "1m", "memory": f"{size}Mi"} for size in range(1, 5)]
    result = schedule(nodes(1), leaf(4, unlike).named("past"), leaf(3, unlike[:3]).named("at"))
    assert result.bound == {"at": 3}
    assert result.verdict("past").reason is Reason.UNSUPPORTED
    assert "4 different specs; a gang may have at most 3" in result.reasons["past-0"]


@pytest.mark.parametrize("first", [0, 12])
def test_odd_objects_neither_fail_nor_lengthen_a_step(first):
    cluster, seeds = Crowded(20, pods_each=4), itertools.count(first)
    cluster.live(12, lambda: cluster.put(Odd(next(seeds), 20).manifests()))
    assert cluster.counts["waits"] and cluster.counts["bound"]
    assert cluster.longest_ticks < LONGEST_STEP
    assert cluster.waited < 1
    assert cluster.changed_groups()
