"""Who is evicted, for whom, and what happens while they drain."""

import random

import pytest

from py_scheduler.engine.decisions import Bind, Evict
from py_scheduler.model import keys
from py_scheduler.model.pods import MIRROR, State
from py_scheduler.model.settings import GangSettings, Profile, Settings
from tests.support.scenario import Scenario, affinity, composite, leaf, node, nodes, pod, schedule, timestamp

HIGH = {"priority": 10}
FOREIGN = {"schedulerName": "default-scheduler"}


def running(on, count=1, prefix=None, **fields):
    return [pod(f"{prefix or on}-{index}", on=on, **fields) for index in range(count)]


def budget(allowed, **labels):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "budget", "namespace": "default"},
        "spec": {"selector": {"matchLabels": labels}},
        "status": {"disruptionsAllowed": allowed},
    }


def evictions(decisions):
    return [[victim.name for victim in decision.victims] for decision in decisions if isinstance(decision, Evict)]


def test_a_gang_that_cannot_fit_with_every_victim_gone_evicts_nobody():
    result = schedule(nodes(1, cpu=4), running("n0", 4), leaf(need=5, **HIGH))
    assert result.evicted == []
    assert result.reasons["job-0"].endswith("Preemption would not make room.")


def test_nobody_is_evicted_unless_the_topology_holds_too():
    cluster = [node("a", cpu=2, rack="a"), node("b", cpu=2, rack="b"), running("a", 2), running("b", 2)]
    assert schedule(cluster, leaf(need=3, topology=keys.RACK, **HIGH)).evicted == []


def test_one_victim_beats_four():
    result = schedule(nodes(2, cpu=4), running("n0", 4), running("n1", cpu=4), pod("big", cpu=4, **HIGH))
    assert (result.evicted, result.placed["big"]) == (["n1-0"], "n1")


def test_for_a_gang_one_large_victim_beats_many_small_ones():
    assert schedule(nodes(2, cpu=4), running("n0", 4), running("n1", cpu=4), leaf(need=4, **HIGH)).evicted == ["n1-0"]


def test_lower_priority_beats_fewer_pods():
    cluster = [nodes(2, cpu=2), running("n0", cpu=2, priority=5), running("n1", 2, priority=1)]
    assert sorted(schedule(cluster, pod("big", cpu=2, **HIGH)).evicted) == ["n1-0", "n1-1"]


def test_surplus_goes_before_a_gangs_minimum():
    tight, elastic = leaf(need=2, on="n0").named("tight"), leaf(need=1, pods=2, on="n1").named("elastic")
    (victim,) = schedule(nodes(2, cpu=2), tight, elastic, pod("urgent", **HIGH)).evicted
    assert victim.startswith("elastic")


def test_an_all_tree_goes_whole_across_nodes():
    tree = composite(need=2, whole=True, a=leaf(need=1, on="n0"), b=leaf(need=1, on="n1"))
    assert sorted(schedule(nodes(2, cpu=1), tree, pod("urgent", **HIGH)).evicted) == ["a-0", "b-0"]


def test_an_all_unit_with_one_equal_member_is_safe():
    gang = leaf(need=2, whole=True, pods=[{"on": "n0"}, {"on": "n1", **HIGH}])
    assert schedule(nodes(2, cpu=1), gang, pod("urgent", **HIGH)).evicted == []


def test_the_cheapest_domain_is_chosen():
    cluster = [nodes(2, "a", cpu=2, rack="a"), nodes(2, "b", cpu=2, rack="b")]
    busy = [running("a0", 2), running("a1", 2), running("b0", cpu=2), running("b1", cpu=1)]
    result = schedule(cluster, busy, leaf(need=2, cpu=2, topology=keys.RACK, **HIGH))
    assert sorted(result.evicted) == ["b0-0", "b1-0"]


def test_a_budget_outranks_priority_and_is_broken_only_without_a_choice():
    guarded = running("n0", labels={"app": "db"})
    cluster = [nodes(2, cpu=1), guarded, running("n1", priority=5), budget(0, app="db")]
    assert schedule(cluster, pod("one", **HIGH)).evicted == ["n1-0"]
    assert sorted(schedule(cluster, leaf(need=2, **HIGH)).evicted) == ["n0-0", "n1-0"]


def test_an_empty_selector_covers_the_namespace_and_our_own_evictions_count():
    elsewhere = running("n2", priority=5, namespace="other")
    result = schedule(nodes(3, cpu=1), running("n0"), running("n1"), elsewhere, budget(1), pod("one", **HIGH))
    assert result.put(pod("two", **HIGH)).run().evicted == ["n0-0", "n2-0"]


@pytest.mark.parametrize(
    ("victim", "preemptor"),
    [
        (HIGH, {}),
        ({"owner": ("DaemonSet", "agent")}, {}),
        ({"annotations": {MIRROR: "hash"}}, {}),
        (FOREIGN, {}),
        ({}, {"preemptionPolicy": "Never"}),
        ({}, {"spec": {"preemptionPolicy": "Never"}}),
    ],
    ids=["equal priority", "DaemonSet", "static", "foreign", "pod says Never", "root says Never"],
)
def test_who_is_never_evicted(victim, preemptor):
    assert schedule(nodes(1, cpu=1), running("n0", **victim), leaf(need=1, **HIGH, **preemptor)).evicted == []


def test_nobody_is_evicted_with_preemption_switched_off():
    off = Settings(profiles=(Profile(preemption=False),))
    assert schedule(nodes(1, cpu=1), running("n0"), pod("urgent", **HIGH), settings=off).evicted == []


def test_a_root_never_evicts_its_own_members():
    assert schedule(nodes(1, cpu=1), leaf(need=2, pods=[{"on": "n0"}, HIGH])).evicted == []


def test_foreign_pods_are_named_and_evicted_only_by_the_setting_and_with_back_off():
    cluster = [nodes(1, cpu=1), running("n0", **FOREIGN), pod("urgent", **HIGH)]
    assert "preemptForeignPods" in schedule(cluster).reasons["urgent"]
    result = Scenario(Settings(gang=GangSettings(preempt_foreign_pods=True))).put(cluster)
    assert evictions(result.decide()) == [["n0-0"]]
    result.delete("Pod", "n0-0").put(pod("refill", on="n0", **FOREIGN))
    assert evictions(result.decide(5)) == []
    assert evictions(result.decide(30)) == [["refill"]]


def test_only_the_pod_with_the_port_goes():
    result = schedule(nodes(1), running("n0", 2), pod("web", on="n0", port=80), pod("urgent", port=80, **HIGH))
    assert result.evicted == ["web"]


def test_anti_affinity_evicts_across_the_zone_and_no_further():
    cluster = [nodes(2, "a", zone="a"), running("a0", labels={"app": "x"}), running("a1", labels={"app": "x"})]
    urgent = pod("urgent", affinity=affinity("podAntiAffinity", keys.ZONE, app="x"), **HIGH)
    assert sorted(schedule(cluster, running("a0", 2, "other"), urgent).evicted) == ["a0-0", "a1-0"]


def test_a_pod_that_the_preemptor_needs_beside_it_is_not_evicted():
    urgent = pod("urgent", affinity=affinity("podAffinity", keys.HOSTNAME, app="x"), **HIGH)
    assert schedule(nodes(1, cpu=1), running("n0", labels={"app": "x"}), urgent).evicted == []
    cluster = [nodes(1, cpu=2), running("n0", labels={"app": "x"}), pod("other", on="n0", priority=5)]
    assert schedule(cluster, urgent).evicted == ["other"]


def test_while_victims_drain_there_is_no_second_round_and_the_room_is_held():
    result = Scenario().put(nodes(2, cpu=2), running("n0", 2), running("n1", 2, priority=1), leaf(need=2, **HIGH))
    assert sorted(*evictions(result.decide())) == ["n0-0", "n0-1"]
    result.delete("Pod", "n0-0").put(pod("recreated"), pod("equal", preemptionPolicy="Never", **HIGH))
    assert not any(isinstance(decision, Bind | Evict) for decision in result.decide(5))
    assert result.reasons["job-0"] == "job is preempting, and waits for 1 pod to terminate."
    assert result.reasons["recreated"].endswith("Some room is held for podgroup/default/job.")
    assert result.delete("Pod", "n0-1").run().bound == {"job": 2}


def test_room_that_is_already_coming_free_costs_no_victim():
    cluster = [nodes(2, cpu=1), running("n0"), running("n1", deleted=30)]
    assert evictions(Scenario().put(cluster, pod("urgent", **HIGH)).decide()) == [[]]


def test_a_victim_that_never_goes_leads_to_a_new_plan():
    result = Scenario().put(nodes(2, cpu=1), running("n0"), running("n1", priority=1), pod("urgent", **HIGH))
    assert evictions(result.decide()) == [["n0-0"]]
    assert evictions(result.put(running("n0", deleted=30)).decide(59)) == []
    assert evictions(result.decide(2)) == [["n1-0"]]


def test_nominations_outlast_a_restart():
    gang = leaf(need=2, status={"nominatedNodeName": "n0"}, **HIGH)
    result = Scenario().put(nodes(2, cpu=2), running("n0", deleted=30), running("n1", 2), gang, pod("recreated"))
    assert not any(isinstance(decision, Bind | Evict) for decision in result.decide())


def test_an_all_unit_that_was_begun_is_finished_after_a_restart():
    mark = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    marked = {"status": {"conditions": [mark | {"message": "py-scheduler: preempted for pod/default/gone, which"}]}}
    gang = leaf(need=3, whole=True, on="n0", pods=[{**marked, "deleted": 30}, marked, {}])
    assert sorted(schedule(nodes(1), gang, pod("lone", on="n0", **marked)).evicted) == ["job-1", "job-2"]


def test_another_schedulers_nomination_is_respected_up_to_its_priority():
    theirs = pod("theirs", priority=5, status={"nominatedNodeName": "n0"}, **FOREIGN)
    result = schedule(nodes(1, cpu=1), theirs, pod("equal", priority=5))
    assert result.placed == {}
    assert result.delete("Pod", "theirs").run().placed == {"equal": "n0"}
    assert schedule(nodes(1, cpu=1), theirs, pod("higher", priority=6)).placed == {"higher": "n0"}


def test_a_victim_that_the_server_protects_is_passed_over():
    result = Scenario().put(nodes(2, cpu=1), running("n0"), running("n1", priority=1), pod("urgent", **HIGH))
    eviction = result.decide()[0]
    protected = [result.pod("n0-0").uid]
    result.scheduler.eviction_refused(eviction, protected, protected, "denied by policy", result.now)
    assert evictions(result.decide()) == []
    assert "denied by policy" in result.reasons["urgent"]
    assert (result.run().evicted, result.pod("n0-0").state) == (["n1-0"], State.BOUND)


def test_a_restart_leaves_the_next_run_of_an_evicted_unit_alone():
    mark = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    mark |= {"message": "py-scheduler: preempted for pod/default/gone, which", "lastTransitionTime": timestamp(10)}
    stuck = {"status": {"conditions": [mark]}, "deleted": 40}
    recreated, bound_since = {"created": 11}, {"status": {"startTime": timestamp(12)}}
    gang = leaf(need=2, whole=True, on="n0", pods=[stuck, recreated, bound_since])
    assert schedule(nodes(1), gang, pod("unrelated", on="n0", created=20, **stuck)).evicted == []
    half_marked = leaf(need=2, whole=True, on="n0", pods=[{"status": {"conditions": [mark]}}, {"created": 5}])
    assert sorted(schedule(nodes(1), half_marked).evicted) == ["job-0", "job-1"]


@pytest.mark.parametrize(
    "job",
    [
        leaf(pods=2, topology=keys.RACK, **HIGH),
        composite(topology=keys.RACK, a=leaf(need=1, **HIGH), b=leaf(need=1, **HIGH)),
    ],
)
def test_the_roots_of_a_basic_group_preempt_in_one_domain(job):
    cluster = [nodes(2, "a", cpu=1, rack="a"), nodes(2, "b", cpu=1, rack="b")]
    victims = [running(on, priority=priority) for priority, on in enumerate(["a0", "b0", "a1", "b1"])]
    assert evictions(Scenario().put(cluster, victims, job).decide()) == [["a0-0"], ["a1-0"]]


def test_a_root_whose_binds_keep_failing_evicts_ever_more_rarely():
    result = Scenario().put(nodes(1, cpu=1), running("n0"), pod("urgent", **HIGH))
    rounds = 0
    for _ in range(300):
        for decision in result.decide(1):
            if isinstance(decision, Evict):
                rounds += 1
                result.delete("Pod", "n0-0")
            elif isinstance(decision, Bind):
                uid = result.pod("urgent").uid
                result.scheduler.bind_finished(decision, [uid], {uid: "no volume"}, result.now)
                result.put(running("n0"))
    assert rounds == 5


def test_a_preemptor_wakes_when_the_group_that_shielded_its_victim_is_deleted():
    shielded = leaf(need=2, whole=True, pods=[{"on": "n0"}, {"on": "n1", **HIGH}])
    result = schedule(nodes(2, cpu=1), shielded, pod("urgent", **HIGH))
    assert result.evicted == []
    assert result.delete("PodGroup", "job").run().evicted == ["job-0"]


def random_full_cluster(rng):
    """Nodes, running pods, and the unit that each pod must go with."""
    cluster = [node(f"n{i}", cpu=rng.choice([4, 6]), gpu=rng.choice([0, 4]), rack=f"r{i % 2}") for i in range(5)]
    free = {
        each["metadata"]["name"]: [int(each["status"]["allocatable"].get(r, 0)) for r in RESOURCES] for each in cluster
    }
    manifests, unit_of = [], {}
    for number in range(12):
        size, whole, members = rng.choice([1, 1, 2, 3]), rng.random() < 0.4, []
        for _ in range(size):
            wants = [rng.randint(1, 3), rng.choice([0, 0, 1, 2])]
            if fitting := [name for name, left in free.items() if all(map(int.__ge__, left, wants))]:
                on = rng.choice(fitting)
                free[on] = [left - want for left, want in zip(free[on], wants, strict=True)]
                port = 80 if rng.random() < 0.15 else None
                members.append(
                    {"on": on, "cpu": wants[0], "gpu": wants[1], "port": port, "priority": rng.randint(0, 6)}
                )
        if members:
            manifests += leaf(need=rng.randint(1, len(members)), pods=members, whole=whole).named(f"g{number}")
            unit_of |= {f"g{number}-{i}": f"g{number}" if whole else f"g{number}-{i}" for i in range(len(members))}
    return cluster + manifests, unit_of


RESOURCES = ("cpu", "nvidia.com/gpu")


def fits(world, eviction, gone):
    """Whether the nominated pods fit without those named, by plain arithmetic."""
    staying = [(p, p.node) for p in world.pods.values() if p.node and p.name not in gone]
    arriving = [(placement.pod, placement.node) for placement in eviction.nominations]
    for newcomer, name in arriving:
        there = [p for p, on in staying + arriving if on == name]
        has = world.cluster.nodes[name].allocatable
        if any(sum(p.shape.requests.get(r, 0) for p in there) > has.get(r, 0) for r in newcomer.shape.requests):
            return False
        if newcomer.shape.ports and sum(bool(p.shape.ports) for p in there) > 1:
            return False
    return True


def test_every_eviction_fits_takes_only_lower_priority_and_could_spare_no_unit():
    evicting = 0
    for seed in range(400):
        rng = random.Random(seed)
        manifests, unit_of = random_full_cluster(rng)

        def part(rng=rng):
            each = {"cpu": rng.randint(1, 4), "gpu": rng.choice([0, 0, 2]), "port": rng.choice([None, None, 80])}
            return leaf(need=rng.randint(1, 3), pods=3, topology=rng.choice([None, keys.RACK]), priority=5, **each)

        tree = composite(need=2, a=part(), b=part())
        result = Scenario().put(manifests, tree, budget(rng.randint(0, 2)) if seed % 2 else [])
        for eviction in [decision for decision in result.decide() if isinstance(decision, Evict)]:
            evicting += 1
            gone = {victim.name for victim in eviction.victims}
            units = {unit_of[name] for name in gone}
            assert gone == {name for name, unit in unit_of.items() if unit in units}, seed
            assert all(victim.priority < 5 for victim in eviction.victims), seed
            assert fits(result.world, eviction, gone), seed
            for unit in units:
                assert not fits(result.world, eviction, {name for name in gone if unit_of[name] != unit}), seed
            later = result.delete("Pod", *gone).run().decisions
            assert isinstance(next(each for each in later if isinstance(each, Bind | Evict)), Bind), seed
            for name, child in tree.children.items():
                assert result.bound[name] >= child.fields["need"], seed
                assert not child.fields["topology"] or len(result.domains(keys.RACK, f"{name}-")) == 1, seed
    assert evicting > 100


@pytest.mark.parametrize(("condition_at", "finished"), [(10, True), (500, False)], ids=["ours", "somebody's since"])
def test_a_mark_is_read_from_its_annotation_whatever_the_message_says(condition_at, finished):
    first = Scenario().put(nodes(1, cpu=2), leaf(need=2, whole=True, on="n0"), pod("urgent", **HIGH)).decide()[0]
    condition = {"type": "DisruptionTarget", "status": "True", "reason": first.cause.value, "message": "any words"}
    status = {"conditions": [condition | {"lastTransitionTime": timestamp(condition_at)}]}
    marked = {"status": status, "annotations": first.annotations(timestamp(10)), "deleted": 40}
    resumed = Scenario().put(nodes(1, cpu=2), leaf(need=2, whole=True, on="n0", pods=[marked, {}])).decide()
    assert [(each.victims[0].name, each.room_for) for each in resumed] == [("job-1", "pod/default/urgent")] * finished
