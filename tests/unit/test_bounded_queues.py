"""Keeping the queues' accounts holds up no root, whatever waits or runs. Work is counted in ticks."""

import itertools

from py_scheduler.engine.pace import LIVE
from py_scheduler.engine.sharing import prospects, supply
from py_scheduler.model import keys
from tests.support.crowded import Crowded, copies, machine
from tests.support.scenario import group, node, nodes, pod, schedule
from tests.support.teams import entitled, fair_queue, lone, quota, use

LONGEST_STEP = 3 * LIVE.step + 2 * LIVE.attempt
RIPE = 601


def with_a_queue(node_count):
    shares_cpu = fair_queue("default", 8, quotas=[quota(1, resource="cpu")])
    return Crowded(node_count, pods_each=1).put(shares_cpu).work(10).open_account()


def avoiding(name, terms, names):
    rules = [
        {"key": keys.HOSTNAME, "operator": "NotIn", "values": [f"{name}-{term}-{index}" for index in range(names)]}
        for term in range(terms)
    ]
    required = {"nodeSelectorTerms": [{"matchExpressions": rules}]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}


def test_a_backlog_is_reviewed_in_a_small_share_of_the_time_when_nodes_change(monkeypatch):
    monkeypatch.setattr(prospects, "REVIEW_BURST", 5000)
    cluster = with_a_queue(60)
    for name in (f"job-{number}" for number in range(300)):
        template = pod(name, gpu=8, group=name, memory=f"{name[4:]}1Mi")
        cluster.put(group(name, 2)).add(copies(template, (f"{name}-0", f"{name}-1")))
    cluster.work(30).open_account().put(machine(0, labels={"changed": "yes"}))
    for _ in range(50):
        cluster.plain_pod().work(0.02, until=lambda end=cluster.now + 0.02: cluster.now >= end)
    assert cluster.waited < 0.03


def test_new_pods_whose_rules_are_costly_and_all_differ_keep_no_other_waiting():
    cluster = with_a_queue(1000)
    cluster.put(pod(f"odd-{at}", group="absent", affinity=avoiding(at, 40, 1)) for at in range(80)).live(2)
    assert cluster.longest_ticks < LONGEST_STEP
    assert cluster.waited < 0.4


def test_running_pods_with_such_rules_lengthen_no_step():
    cluster = with_a_queue(1000)
    cluster.put(pod(f"odd-{at}", cpu="1m", on="n0", affinity=avoiding(at, 40, 1)) for at in range(60)).live(2)
    assert cluster.longest_ticks < LONGEST_STEP


def test_work_that_was_counted_unchecked_stops_counting_when_it_has_had_its_turn(monkeypatch):
    monkeypatch.setattr(supply, "CHECK_BURST", 1)
    result = schedule(nodes(1, gpu=8), [fair_queue(name) for name in "ab"], lone("a", 8)).run(1)
    sizes = itertools.count(9)
    result.put(lone("b", 1, f"hopeless-{size}", gpu=size) for size in itertools.islice(sizes, 5)).decide()
    assert entitled(result, "a") == 4
    assert entitled(result.run(20), "a") == 8


def test_a_root_reclaims_once_a_review_has_found_that_it_could_fit():
    result = schedule(nodes(1, gpu=8), fair_queue("a"), fair_queue("b", 4), lone("a", 8)).run(RIPE)
    result.put(node("other"), lone("b", 1, nodeSelector={"pool": "x"})).run(1)
    assert use(result.put(node("n0", gpu=8, labels={"pool": "x"})).run(15)) == {"a": 7, "b": 1}


def test_gangs_are_asked_again_whether_they_could_fit_after_a_node_changes_but_not_to_correct_guesses(monkeypatch):
    monkeypatch.setattr(supply, "CHECK_BURST", 1)
    asked = []

    class Bounds(prospects.CapacityBounds):
        def rules_out(self, goal):
            asked.append(goal.ref.name)
            return super().rules_out(goal)

    monkeypatch.setattr(prospects, "CapacityBounds", Bounds)
    cluster, names = with_a_queue(4), [f"job-{number}" for number in range(9)]
    cluster.put(machine(1, labels={"changed": "yes"})).work(1)  # so the next review comes after the first checks
    for name in names:
        template = pod(name, gpu=8, group=name, memory=f"{name[4:]}1Mi")
        cluster.put(group(name, 2)).add(copies(template, (f"{name}-0", f"{name}-1")))
    cluster.work(30)
    assert sorted(asked) == names
    cluster.put(machine(0, labels={"changed": "yes"})).work(30)
    assert sorted(asked) == sorted(2 * names)


def test_a_root_that_could_never_fit_does_not_read_the_pods_of_other_queues():
    def cost(pods_each):
        cluster = Crowded(100, pods_each=pods_each).put(fair_queue("default"), fair_queue("b", 400))
        cluster.put(lone("b", 8, "fits-later")).work(10)  # so the queue is entitled to more than it uses
        return cluster.open_account().put(lone("b", 1, nodeSelector={"pool": "none"})).work(1).ticks

    assert cost(30) < 1.2 * cost(2)
