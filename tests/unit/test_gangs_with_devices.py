"""Devices count wherever accelerators do."""

from collections import Counter

import pytest

from benchmarks import exact, exact_devices
from py_scheduler.engine.decisions import Bind, Evict, Reason
from py_scheduler.model import keys
from py_scheduler.model.pods import State
from py_scheduler.model.settings import GangSettings, Settings
from py_scheduler.sandbox.devices import (
    GPU_DRIVER,
    NIC_DRIVER,
    PCIE_ROOT,
    classes,
    device,
    device_class,
    resource_slice,
)
from tests.support import owners, teams
from tests.support.commands import data, prose
from tests.support.derived import owned
from tests.support.devices import (
    ALIGNED,
    WithDevices,
    allocated,
    ask,
    claim,
    like,
    machine,
    machines,
    template,
    uses,
    wanting,
)
from tests.support.losses import Life
from tests.support.scenario import GPU, leaf, node, pod

SIZES = [template("one", gpu=1), template("two", gpu=2), template("four", gpu=4)]
THIRD = f"device.attributes['{GPU_DRIVER}'].uuid.endsWith('-2')"
ONLY_THE_THIRD = template("third", gpu=ask(1, THIRD))


def singles(count, prefix="small", **fields):
    return [pod(f"{prefix}-{index}", created=index, **like("one"), **fields) for index in range(count)]


@pytest.mark.parametrize("serves", [True, False])
def test_small_claims_fill_one_node_before_they_break_into_another(serves):
    result = WithDevices(machines(2), SIZES, [] if serves else device_class(GPU_DRIVER), singles(4)).run()
    assert len(set(result.placed.values())) == 1
    assert "large" in result.put(pod("large", **like("four"))).run().placed


@pytest.mark.parametrize(("need", "bound"), [(4, 4), (5, 0)])
def test_a_gang_gets_all_its_aligned_devices_in_one_rack_or_none(need, bound):
    racks = [machine(f"{rack}{n}", 4, nics, rack=rack) for rack, nics in (("a", 1), ("b", 2)) for n in range(2)]
    result = WithDevices(racks, template("pair", ALIGNED), leaf(need, topology=keys.RACK, **like("pair"))).run()
    assert len(result.placed) == bound and result.domains(keys.RACK) <= {"b"}
    pairs = sorted(result.devices(name) for name in result.placed)
    assert pairs == ([["gpu-0", "nic-0"]] * 2 + [["gpu-2", "nic-1"]] * 2)[:bound]
    assert bound or result.verdict("job").reason is Reason.UNSCHEDULABLE


def test_a_choosy_member_gets_the_device_that_its_siblings_could_take():
    members = [like("one"), like("one"), like("one"), like("third")]
    result = WithDevices(machine("n0"), SIZES, ONLY_THE_THIRD, leaf(4, members)).run()
    assert result.devices("job-3") == ["gpu-2"] and len(result.placed) == 4


def test_ranked_pods_that_trade_places_keep_distinct_devices():
    result = WithDevices(machines(3), SIZES, leaf(6, ranked=True, **like("two"))).run()
    assert len({(on, device) for name, on in result.placed.items() for device in result.devices(name)}) == 12


def test_a_member_whose_claim_is_missing_holds_up_no_gang_that_can_do_without_it():
    result = WithDevices(machine("n0"), SIZES, leaf(2, [like("one"), like("one"), uses("absent")])).run()
    assert result.bound == {"job": 2} and result.verdict("job-2", "Pod").reason is Reason.MISSING_OBJECT


def test_a_groups_claim_works_by_name_and_not_by_template():
    named = leaf(2, spec=uses("c"), **uses("c"))
    assert WithDevices(machine("n0"), claim("c", gpu=4), named).run().bound == {"job": 2}
    result = WithDevices(machine("n0"), SIZES, leaf(2, spec=like("one"), **like("one"))).run()
    assert not result.placed and result.verdict("job").reason is Reason.UNSUPPORTED


def test_an_urgent_pod_evicts_exactly_the_holder_of_its_device_and_keeps_that_device_meanwhile():
    result = WithDevices(machine("n0"), SIZES, ONLY_THE_THIRD, singles(3), pod("plain")).run()
    (eviction,) = [
        each for each in result.put(pod("urgent", priority=9, **like("third"))).decide() if isinstance(each, Evict)
    ]
    assert [victim.name for victim in eviction.victims] == ["small-2"]
    result.delete("Pod", "small-2").put(pod("rival", priority=9, created=-1, **like("one"))).run()
    assert [result.devices(name) for name in ("urgent", "rival")] == [["gpu-2"], ["gpu-3"]]


def test_a_nomination_holds_the_victims_device_and_not_one_that_was_spared():
    result = WithDevices(machine("n0", 2), SIZES, pod("kept", priority=5, **like("one")), singles(1)).run()
    decisions = result.put(pod("urgent", priority=9, **like("one"))).decide()
    (nomination,) = next(each for each in decisions if isinstance(each, Evict)).nominations
    assert [pick.device for pick in nomination.grants[0].allocation.picks] == result.devices("small-0")


@pytest.mark.parametrize(("priorities", "evicted"), [((0, 0), ["a", "b"]), ((0, 9), [])])
def test_a_shared_claim_comes_free_only_with_all_its_pods(priorities, evicted):
    sharers = [pod(name, priority=priority, **uses("c")) for name, priority in zip("ab", priorities, strict=True)]
    result = WithDevices(machine("n0", 1), SIZES, claim("c", gpu=1), sharers).run()
    assert sorted(result.put(pod("urgent", priority=5, **like("one"))).run().evicted) == evicted


def test_nobody_is_evicted_for_a_device_that_would_stay_taken():
    kept = allocated(claim("kept", gpu=1), "n0", "gpu-2")
    result = WithDevices(machine("n0"), SIZES, ONLY_THE_THIRD, kept, singles(3)).run()
    assert result.put(pod("urgent", priority=9, **like("third"))).run().evicted == []


def test_a_preemptor_does_not_evict_again_while_its_victims_claim_is_being_cleared():
    running = [
        [allocated(claim(name, gpu=1), "n0", f"gpu-{at}", users=[name]), pod(name, on="n0", **uses(name))]
        for at, name in enumerate("ab")
    ]
    result = WithDevices(machine("n0", 2), SIZES, running, pod("urgent", priority=9, **like("one"))).run()
    assert len(result.evicted) == 1 and "urgent" in result.placed


def test_a_large_claim_reserves_the_devices_that_come_free():
    settings = Settings(gang=GangSettings(reserve_after_seconds=10))
    result = WithDevices(machine("n0"), SIZES, singles(4, activeDeadlineSeconds=500), settings=settings).run()
    result.put(leaf(2, created=5, **like("two"))).run(30).put(singles(4, "late", activeDeadlineSeconds=9000))
    for index in range(4):
        result.put(pod(f"late-{index}", created=20, **like("one"))).turn(State.SUCCEEDED, f"small-{index}").run()
    assert set(result.placed) == {"job-0", "job-1"}


def life(*items):
    result = Life()
    result.world.devices.makes_claims = True
    return result.add(classes(), SIZES, ONLY_THE_THIRD, *items)


def test_a_lost_member_gets_its_device_back():
    job = owners.job("train", 2, owners.wishes(gang="true"), backoffLimit=9, pods=like("third"))
    result = life(machines(2), job, owned(2, **like("third"))).add(pod("rival", **like("third")))
    own = result.placed["train-1"]
    assert result.crash("train-1").run(30).held == [own] and "rival" not in result.placed
    assert result.add(owned(1, first=2, **like("third"))).placed["train-2"] == own


@pytest.mark.parametrize(("nodes", "bound"), [(1, False), (2, True)])
def test_a_leader_starts_only_if_the_claims_of_its_workers_fit(nodes, bound):
    owner = owners.leader_worker_set("llm", 1, 3, startupPolicy="LeaderReady", worker=owners.template(**like("third")))
    owner["spec"]["leaderWorkerTemplate"]["leaderTemplate"] = owners.template()
    result = life(machines(nodes), owner, owners.leader_worker_pods(owner, 0)[0])
    assert bool(result.placed) == bound and len(result.held) == 2 * bound


def asking(team, count, spec):
    return [template("t", namespace=team, gpu=spec), teams.lone(team, count, gpu=0, **like("t"))]


def namespaces(*names):
    labels = ({"kubernetes.io/metadata.name": name} for name in names)
    return [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": n, "labels": m}}
        for n, m in zip(names, labels, strict=True)
    ]


@pytest.mark.parametrize(
    ("spec", "gpus"),
    [(1, 5), (ask(1, of="narrow"), 5), ("all", 4), ({"many": ask(4), "few": ask(1)}, 4)],
    ids=["a count", "a narrower class", "all", "alternatives"],
)
def test_a_queues_limit_holds_for(spec, gpus):
    narrow = device_class("narrow", f"!({THIRD})")
    result = WithDevices(
        machines(4), narrow, namespaces("a"), teams.fair_queue("a", limit=5), asking("a", 8, spec)
    ).run()
    pods = (each for each in result.world.cluster.placements.values())
    assert sum(len(grant.allocation.picks) for each in pods for grant in each.grants) == gpus


def limited(limit, *items):
    return WithDevices(namespaces("default"), teams.fair_queue("default", limit=limit), *items)


SHARERS = {
    "lone pods": [pod(name, **uses("c")) for name in "ab"],
    "lone pods of which the later goes first": [pod("a", **uses("c")), pod("b", priority=1, **uses("c"))],
    "one that is gated": [pod("a", schedulingGates=[{"name": "g"}], **uses("c")), [pod(n, **uses("c")) for n in "bc"]],
    "a gang": leaf(2, **uses("c")),
    "a gang that came in reverse": leaf(2, **uses("c")).named("job")[::-1],
}


@pytest.mark.parametrize("limit", [3, 4])
@pytest.mark.parametrize("count", [4, "all"])
@pytest.mark.parametrize("sharers", SHARERS.values(), ids=SHARERS)
def test_a_shared_claim_counts_against_a_limit_exactly_once(sharers, count, limit):
    result = limited(limit, machines(2), claim("c", gpu=count), sharers).run()
    assert (len(result.placed), result.world.cluster.used(GPU).sum()) == ((2, 4) if limit == 4 else (0, 0))


@pytest.mark.parametrize(("limit", "victims"), [(3, 0), (4, 3)])
def test_pods_are_evicted_for_a_shared_claim_only_if_the_limit_allows_it(limit, victims):
    result = limited(limit, machine("n0"), SIZES, singles(3), claim("c", gpu=4)).run()
    assert len(result.placed) == 3
    assert len(result.put([pod(name, priority=9, **uses("c")) for name in "xy"]).run().evicted) == victims


def test_what_is_nominated_counts_against_a_limit_with_all_its_devices():
    small = [pod(f"small-{at}", nodeSelector={keys.HOSTNAME: f"n{at}"}, **like("one")) for at in range(3)]
    result = limited(6, machines(3), SIZES, small, template("all", gpu="all")).run()
    decisions = result.put([pod(name, priority=9, **like("all")) for name in "xyz"]).decide()
    assert len([each for each in decisions if isinstance(each, Evict)]) == 1


@pytest.mark.parametrize("known", [True, False], ids=["it waited", "it comes later"])
def test_a_pod_follows_a_shared_claim_that_is_still_being_written(known):
    gated = [pod("b", schedulingGates=[{"name": "g"}], **uses("c"))] * known
    result = WithDevices(machines(2), claim("c", gpu=4), gated, pod("a", **uses("c")))
    plans = result.decide() + result.put(pod("b", priority=9, **uses("c"))).decide()
    (a, b) = (each for plan in plans if isinstance(plan, Bind) for each in plan.placements)
    assert a.grants[0].allocation == b.grants[0].allocation and result.world.cluster.used(GPU).sum() == 4


def test_a_shareable_device_lifts_no_limit_from_the_nodes_that_list_their_own():
    shareable = device("big", {"type": "gpu"}, allowMultipleAllocations=True)
    supply = [node("plugin", gpu=8), node("n0"), resource_slice(GPU_DRIVER, "n0", [shareable], nodeName="n0")]
    result = limited(5, supply, pod("running", gpu=2, on="plugin"), [pod(name, gpu=2) for name in "abc"]).run()
    assert len(result.placed) == 2 and result.world.cluster.used(GPU).sum() == 4


def test_a_guarantee_of_devices_is_lent_and_taken_back():
    queues = [teams.fair_queue(team, 2, minRuntimeSeconds=0) for team in "ab"]
    result = WithDevices(machine("n0"), namespaces("a", "b"), queues, asking("a", 4, 1)).run()
    assert teams.use(result) == {"a": 4}
    assert teams.use(result.put(asking("b", 2, 1)).run(30)) == {"a": 2, "b": 2}


def test_a_plan_counts_its_devices_as_taken_until_it_has_failed():
    result = WithDevices(machine("n0", 1), SIZES, singles(2))
    (plan,) = [each for each in result.decide() if isinstance(each, Bind)]
    result.delete("Pod", "small-0").scheduler.bind_finished(plan, [plan.placements[0].pod.uid], {}, result.now)
    assert result.run().devices("small-1") == ["gpu-0"]


def given(*items):
    return [*classes(), *(each for some in machines(2, nics=1) for each in some), *items]


def test_simulate_makes_claims_from_templates():
    job = owners.job("train", 2, owners.wishes(gang="true"), pods=like("pair"))
    assert sorted(data("simulate", given=given(template("pair", ALIGNED), job))["placements"].values()) == ["n0", "n1"]


def test_explain_names_the_constraint_and_how_many_more_nodes_it_takes():
    job = owners.job("train", 3, owners.wishes(gang="true"), pods=like("pair"))
    aligned = wanting(gpu=ask(1, THIRD), nic=ask(of=NIC_DRIVER), constraints=[{"matchAttribute": PCIE_ROOT}])
    assert "matchAttribute resource.kubernetes.io/pcieRoot" in prose(
        "explain", "job/train", given=given(template("pair", aligned), job)
    )
    assert "fits with 1 more node like n0" in prose("explain", "job/train", given=given(template("pair", ALIGNED), job))


def test_nodes_counts_devices_as_accelerators():
    running = [allocated(claim("c", gpu=2), "n1", "gpu-0", "gpu-1"), pod("p", on="n1", **uses("c"))]
    found = data("nodes", given=given(*running))
    assert [each["accelerators"] for each in found["nodes"]] == [{"used": 0, "total": 4}, {"used": 2, "total": 4}]


def test_answers_match_an_exact_solvers():
    counts = Counter(exact_devices.outcome(exact_devices.generate(seed)) for seed in range(80))
    assert exact.failures(counts, 1) == [] and counts["infeasible, proved"] > 20
