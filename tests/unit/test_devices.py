"""Which devices a pod gets, and why it gets none."""

import pytest

from py_scheduler.engine import work
from py_scheduler.model.devices.amounts import amount
from py_scheduler.model.pods import State
from py_scheduler.model.settings import DEFAULT_FILTERS, Profile, Settings
from py_scheduler.sandbox.devices import (
    GPU_DRIVER,
    NIC_DRIVER,
    PCIE_ROOT,
    device,
    device_class,
    gpu_slice,
    resource_slice,
)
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
from tests.support.scenario import GPU, leaf, node, nodes, pod

H100 = f"device.attributes['{GPU_DRIVER}'].productName.contains('H100')"
MIG = device_class("mig", f"device.attributes['{GPU_DRIVER}'].type == 'mig'")
ANY = device_class("any")


def gpu(name, attributes=None, **fields):
    return device(name, {"type": "gpu"} | (attributes or {}), **fields)


def pool(*devices, name="n0", **spec):
    reach = {} if spec.keys() & {"allNodes", "nodeSelector", "perDeviceNodeSelection"} else {"nodeName": name}
    return resource_slice(GPU_DRIVER, name, devices, **reach | spec)


def part(name, generation, count, *devices):
    found = pool(*devices)
    found["spec"]["pool"] |= {"generation": generation, "resourceSliceCount": count}
    return found | {"metadata": {"name": name}}


def one_pod(supply, spec):
    return WithDevices(supply, claim("c", spec), pod("p", **uses("c"))).run()


def counting(name, kind, *slots):
    counters = {f"slot-{slot}": {"value": "1"} for slot in slots}
    return device(name, {"type": kind}, consumesCounters=[{"counterSet": "card", "counters": counters}])


CARD = {"sharedCounters": [{"name": "card", "counters": {f"slot-{slot}": {"value": "1"} for slot in range(2)}}]}
DIVISIBLE = pool(counting("whole", "gpu", 0, 1), counting("left", "mig", 0), counting("right", "mig", 1), **CARD)
TAINTED = pool(
    gpu("sick", taints=[{"key": "xid", "effect": "NoSchedule"}]), gpu("noted", taints=[{"key": "x", "effect": "None"}])
)

GETS = {
    "the first that are free": (machine("n0"), wanting(gpu=2), ["gpu-0", "gpu-1"]),
    "all": (machine("n0", 3), wanting(gpu="all"), ["gpu-0", "gpu-1", "gpu-2"]),
    "the second alternative": (machine("n0", 2), wanting(gpu={"many": ask(3), "few": ask(2)}), ["gpu-0", "gpu-1"]),
    "an alternative that leaves enough for a later request": (
        machine("n0", 3),
        wanting(first={"many": ask(3), "few": ask(1)}, second=2),
        ["gpu-0", "gpu-1", "gpu-2"],
    ),
    "a device that a later request can do without": (
        [node("n0"), pool(gpu("new", {"productName": "H100"}), gpu("old", {"productName": "A100"}))],
        wanting(any=1, best=ask(1, H100)),
        ["old", "new"],
    ),
    "one root across drivers": (
        [machine("n0", 4), resource_slice(NIC_DRIVER, "n0", [device("nic", {PCIE_ROOT: "pci0000:01"})], nodeName="n0")],
        ALIGNED,
        ["gpu-2", "nic"],
    ),
    "different roots": (
        machine("n0"),
        wanting(gpu=2, constraints=[{"distinctAttribute": PCIE_ROOT}]),
        ["gpu-0", "gpu-2"],
    ),
    "the latest generation": (
        [node("n0"), part("a", 1, 1, gpu("old")), part("b", 2, 1, gpu("new"))],
        wanting(gpu=1),
        ["new"],
    ),
    "a pool in two slices": (
        [node("n0"), part("b", 1, 2, gpu("y")), part("a", 1, 2, gpu("x"))],
        wanting(gpu=2),
        ["x", "y"],
    ),
    "a taint with no effect": ([node("n0"), TAINTED], wanting(gpu=1), ["noted"]),
    "a tolerated taint": (
        [node("n0"), TAINTED],
        wanting(gpu=ask(2, tolerations=[{"operator": "Exists"}])),
        ["sick", "noted"],
    ),
    "both halves of a card": ([node("n0"), MIG, DIVISIBLE], wanting(half=ask(2, of="mig")), ["left", "right"]),
    "a device on which the selector doesn't fail": (
        [node("n0"), pool(gpu("bare"), gpu("named", {"productName": "H100"}))],
        wanting(gpu=ask(1, H100)),
        ["named"],
    ),
}


@pytest.mark.parametrize(("supply", "spec", "devices"), GETS.values(), ids=GETS)
def test_a_claim_gets(supply, spec, devices):
    assert one_pod(supply, spec).devices("p") == devices


RULE = {
    "apiVersion": "resource.k8s.io/v1",
    "kind": "DeviceTaintRule",
    "metadata": {"name": "repair"},
    "spec": {"deviceSelector": {"pool": "n0"}, "taint": {"key": "repair", "effect": "NoExecute"}},
}
WAITS = {
    "too few": (machine("n0", 31), wanting(gpu=32), f"1 Insufficient {GPU}"),
    "no class": (machine("n0"), wanting(gpu=ask(of="tpu")), "DeviceClass tpu, which ResourceClaim c asks for, doesn't"),
    "no device of the class": ([machine("n0"), MIG], wanting(x=ask(of="mig")), "no device of class mig for request x"),
    "a selector": (
        machine("n0", product="A100"),
        wanting(gpu=ask(1, H100)),
        f"no device matching `{H100}` for request gpu",
    ),
    "a selector that fails": ([node("n0"), pool(gpu("bare"))], wanting(gpu=ask(1, H100)), "failed on some devices"),
    "a function that we lack": (
        machine("n0"),
        wanting(gpu=ask(1, "ip('::1').family() == 6")),
        "undeclared reference to 'ip'",
    ),
    "a field that we lack": (
        machine("n0"),
        wanting(gpu=ask(1, derivedAttributes=[])),
        "unknown field `derivedAttributes`",
    ),
    "a device with a field that we lack": (
        [node("n0"), pool(gpu("x", novel=1))],
        wanting(gpu=1),
        "fields that we don't read",
    ),
    "a constraint": (
        machine("n0"),
        wanting(gpu=3, constraints=[{"matchAttribute": PCIE_ROOT}]),
        f"matchAttribute {PCIE_ROOT}",
    ),
    "a partial pool": (
        [node("n0"), part("a", 1, 1, gpu("old")), part("b", 2, 2, gpu("new"))],
        wanting(gpu=1),
        "incomplete",
    ),
    "a name twice": ([node("n0"), part("a", 1, 2, gpu("x")), part("b", 1, 2, gpu("x"))], wanting(gpu=1), "or invalid"),
    "a taint": ([node("n0"), TAINTED], wanting(gpu=2), "a taint that request gpu doesn't tolerate"),
    "a taint among all": ([node("n0"), TAINTED], wanting(gpu="all"), "a taint that request gpu doesn't tolerate"),
    "a taint rule": ([machine("n0"), RULE], wanting(gpu=1), "a taint that request gpu doesn't tolerate"),
    "a counter": ([node("n0"), MIG, DIVISIBLE], wanting(gpu=1, half=ask(of="mig")), "counters that the devices share"),
    "a small device": (machine("n0"), wanting(gpu=ask(capacity={"requests": {"memory": "81Gi"}})), "the capacity for"),
    "two requests for one device": (
        [machine("n0", 1), machine("n1", 0, nics=1), ANY],
        wanting(a=ask(1, H100), b=ask(of="any")),
        "all the requests together",
    ),
    "more than a claim holds": (machine("n0", 40), wanting(a=20, b=20), "asks for 40 devices, and Kubernetes gives"),
    "more than an integer holds": (machine("n0"), wanting(a=2**63 - 1, b=2**63 - 1), "no claim more than 32 devices"),
    "all of more than a claim holds": (machine("n0", 40), wanting(gpu="all"), "can't give one claim more than 32"),
}


@pytest.mark.parametrize(("supply", "spec", "reason"), WAITS.values(), ids=WAITS)
def test_a_claim_waits_for(supply, spec, reason):
    result = one_pod(supply, spec)
    assert not result.placed and reason in result.reasons["p"]


def test_a_selector_is_not_said_to_fail_on_devices_of_another_class():
    result = one_pod(machine("n0", nics=1, product="A100"), wanting(gpu=ask(1, H100)))
    assert result.reasons["p"].endswith(f"no device matching `{H100}` for request gpu.")


def test_a_pod_waits_for_its_claim_and_is_bound_when_it_comes():
    result = WithDevices(machine("n0"), pod("p", **uses("c"))).run()
    assert result.reasons == {"p": "ResourceClaim c doesn't exist."}
    assert result.put(claim("c", gpu=1)).run().placed == {"p": "n0"}


@pytest.mark.parametrize("last", range(3))
def test_the_node_its_slice_and_its_class_may_come_in_any_order(last):
    parts = [node("n0"), gpu_slice("n0", 1), device_class("late")]
    late = parts.pop(last)
    result = WithDevices(parts, claim("c", gpu=ask(of="late")), pod("p", **uses("c"))).run()
    assert not result.placed
    assert result.put(late).run().placed == {"p": "n0"}


def test_a_node_is_as_before_once_its_slice_has_gone():
    result = WithDevices(node("n0", gpu=2))
    before = result.world.cluster.nodes["n0"]
    assert result.put(gpu_slice("n0", 4)).world.cluster.nodes["n0"].allocatable[GPU] == 6
    result.world.delete("ResourceSlice", f"ResourceSlice//n0-{GPU_DRIVER}")
    assert result.world.cluster.nodes["n0"] == before


def test_live_a_pod_waits_for_the_claim_of_its_template_which_must_be_its_own():
    result = WithDevices(machine("n0"), template("t", gpu=1))
    result.world.devices.makes_claims = False
    assert "make a claim from ResourceClaimTemplate t" in result.put(pod("p", **like("t"))).run().reasons["p"]
    made = {"resourceClaimStatuses": [{"name": "c0", "resourceClaimName": "p-c0"}]}
    assert "for another pod" in result.put(claim("p-c0", gpu=1), pod("p", status=made, **like("t"))).run().reasons["p"]
    result.put(pod("p", status={"resourceClaimStatuses": [{"name": "c0"}]}, **like("t")))
    assert result.run().devices("p") == []


def test_the_node_with_the_better_alternative_wins():
    spec = wanting(gpu={"best": ask(1, H100), "any": ask(1)})
    assert one_pod([machine("a", 1, product="A100"), machine("b", 8)], spec).placed == {"p": "b"}


def test_admin_access_neither_needs_nor_takes_a_free_device():
    watcher = [claim("watch", gpu=ask("all", adminAccess=True)), pod("watcher", created=1, **uses("watch"))]
    users = [pod(name, created=created, **like("one")) for name, created in (("early", 0), ("late", 2))]
    result = WithDevices(machine("n0", 2), template("one", gpu=1), watcher, users).run()
    assert [result.devices(name) for name in ("early", "watcher", "late")] == [["gpu-0"], ["gpu-0", "gpu-1"], ["gpu-1"]]


def test_a_part_of_a_card_keeps_the_whole_from_others_until_its_pod_ends():
    halves = [template("half", mig=ask(of="mig")), pod("small", **like("half"))]
    result = WithDevices(node("n0"), MIG, DIVISIBLE, halves, template("one", gpu=1)).run()
    assert "counter" in result.put(pod("large", **like("one"))).run().reasons["large"]
    assert result.turn(State.SUCCEEDED, "small").run().devices("large") == ["whole"]


@pytest.mark.parametrize(
    ("policy", "asked", "taken"),
    [
        ({}, "35Gi", "35Gi"),
        ({}, None, "80Gi"),
        ({"default": "10Gi", "validRange": {"min": "10Gi", "step": "10Gi"}}, "35Gi", "40Gi"),
        ({"default": "10Gi", "validRange": {"min": "10Gi"}}, "1Gi", "10Gi"),
        ({"default": "10Gi", "validRange": {"min": "10Gi", "max": "30Gi"}}, "35Gi", None),
        ({"default": "20Gi", "validValues": ["20Gi", "40Gi"]}, "21Gi", "40Gi"),
        ({"default": "20Gi", "validValues": ["20Gi", "40Gi"]}, None, "20Gi"),
        ({"default": "20Gi", "validValues": ["20Gi", "40Gi"]}, "41Gi", None),
    ],
)
def test_a_shared_device_takes_as_many_pods_as_their_rounded_shares_allow(policy, asked, taken):
    shared = gpu("big", allowMultipleAllocations=True, capacity={"memory": {"value": "80Gi", "requestPolicy": policy}})
    some = template("some", gpu=ask(capacity={"requests": {"memory": asked} if asked else {}}))
    result = WithDevices(node("n0", cpu=64), pool(shared), some, [pod(f"p{n}", **like("some")) for n in range(9)]).run()
    assert len(result.placed) == (amount("80Gi") // amount(taken) if taken else 0)
    assert all(result.picks(name)[0].share == (("memory", amount(taken)),) for name in result.placed)


IN_RACK = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "row", "operator": "In", "values": ["b"]}]}]}


@pytest.mark.parametrize(
    ("supply", "reached"),
    [
        (pool(gpu("far"), name="net", allNodes=True), {"a", "b"}),
        (pool(gpu("far"), name="net", nodeSelector=IN_RACK), {"b"}),
        (pool(gpu("far", nodeSelector=IN_RACK), name="net", perDeviceNodeSelection=True), {"b"}),
        (pool(gpu("far", nodeName="b"), name="net", perDeviceNodeSelection=True), {"b"}),
        (pool(gpu("far", allNodes=True, bindsToNode=True), name="net", perDeviceNodeSelection=True), {"a"}),
    ],
)
def test_a_device_is_given_once_and_its_claim_is_shared_as_far_as_it_reaches(supply, reached):
    rows = [node(name, cpu=1, labels={"row": name}) for name in "ab"]
    result = WithDevices(rows, supply, claim("c", gpu=1), [pod(name, **uses("c")) for name in "pq"]).run()
    assert set(result.placed.values()) == reached
    result.put(node("c", labels={"row": "b"}), claim("other", gpu=1), pod("rival", **uses("other"))).run()
    assert "rival" not in result.placed


def test_pods_that_share_a_claim_take_its_devices_once_and_follow_it():
    result = WithDevices(machines(2, 1), claim("c", gpu=1), leaf(3, **uses("c"))).run()
    assert len(result.placed) == 3 and len(set(result.placed.values())) == 1
    assert result.world.cluster.used(GPU).sum() == 1
    result.delete("Pod", "job-0").put(pod("late", **uses("c"))).run()
    assert len(set(result.placed.values())) == 1 and result.world.cluster.used(GPU).sum() == 1


@pytest.mark.parametrize(("members", "bound"), [(256, 256), (257, 0)])
def test_a_claim_takes_256_pods(members, bound):
    supply = [nodes(3, cpu=200), pool(gpu("far"), name="net", allNodes=True)]
    result = WithDevices(supply, claim("c", gpu=1), leaf(members, **uses("c"))).run()
    assert len(result.placed) == bound
    assert bound or "256 pods of claim c" in result.reasons["job-0"]


FOREIGN = {"schedulerName": "default-scheduler", **uses("theirs")}
HOLDERS = {
    "a running pod": ({"users": ["x"]}, pod("x", on="n0", **FOREIGN), True),
    "a pod that another scheduler is binding": ({"users": ["x"]}, pod("x", **FOREIGN), True),
    "nobody": ({}, [], True),
    "a pod that has gone, without the finalizer": ({"users": ["x"], "finalizer": False}, [], True),
    "a pod that has gone": ({"users": ["x"]}, [], False),
    "a pod that has finished": ({"users": ["x"]}, pod("x", on="n0", phase="Succeeded", **FOREIGN), False),
    "an unbound pod of ours": ({"users": ["x"]}, pod("x", schedulingGates=[{"name": "g"}], **uses("theirs")), False),
}


@pytest.mark.parametrize("pod_first", [True, False])
@pytest.mark.parametrize(("how", "holder", "taken"), HOLDERS.values(), ids=HOLDERS)
def test_an_allocation_keeps_its_device_unless_it_is_about_to_be_cleared(how, holder, taken, pod_first):
    theirs = [allocated(claim("theirs", gpu=1), "n0", "gpu-0", **how), holder]
    result = one_pod([machine("n0", 2), theirs[:: -1 if pod_first else 1]], wanting(gpu=1))
    assert result.devices("p") == ["gpu-1" if taken else "gpu-0"]


def test_a_pod_is_woken_when_a_lasting_allocation_ends():
    result = one_pod([machine("n0", 1), allocated(claim("theirs", gpu=1), "n0", "gpu-0")], wanting(gpu=1))
    assert "too few free devices for request gpu" in result.reasons["p"]
    assert result.put(claim("theirs", gpu=1)).run().placed == {"p": "n0"}


def test_a_claim_that_somebody_has_allocated_is_used_as_it_is():
    result = WithDevices(machines(2), allocated(claim("c", gpu=1), "n1", "gpu-3"), pod("p", **uses("c"))).run()
    assert result.placed == {"p": "n1"} and result.devices("p") == ["gpu-3"]


def test_an_extended_resource_comes_from_the_node_if_it_lists_it_and_else_from_slices():
    result = WithDevices(node("plugin", gpu=1), machine("slices", 1), [pod(name, gpu=1) for name in "abc"]).run()
    assert {on: result.devices(name) for name, on in result.placed.items()} == {"plugin": [], "slices": ["gpu-0"]}


def test_a_node_with_both_gives_its_own_to_requests_and_its_devices_to_claims():
    both = [node("n0", gpu=1), gpu_slice("n0", 1), template("one", gpu=1)]
    result = WithDevices(both, [pod(name, gpu=1) for name in "ab"], [pod(name, **like("one")) for name in "xy"]).run()
    assert set(result.placed) == {"a", "x"}


def test_a_class_serves_its_implicit_resource_and_an_init_container_borrows_devices():
    asking = {"resources": {"requests": {f"deviceclass.resource.kubernetes.io/{GPU_DRIVER}": "2"}}}
    worker = pod("p", initContainers=[{"name": "check", **asking}], containers=[{"name": "main", **asking}])
    result = WithDevices(machine("n0", 2), worker).run()
    assert [(pick.request, pick.device) for pick in result.picks("p")] == [
        ("container-1-request-0", f"gpu-{n}") for n in (0, 1)
    ]


def container(name, gpus):
    sidecar = {"restartPolicy": "Always"} if name == "sidecar" else {}
    return {"name": name, "resources": {"requests": {GPU: str(gpus)}}, **sidecar}


@pytest.mark.parametrize(
    ("inits", "main", "requests"),
    [
        ({"check": 1}, 4, {("main", "check"): 4}),
        ({"small": 2, "large": 3}, 0, {("large", "small"): 3}),
        ({"sidecar": 1, "check": 1}, 0, {("sidecar",): 1, ("check",): 1}),
        ({"check": 1, "sidecar": 1}, 3, {("sidecar", "check"): 1, ("main",): 3}),
        ({"check": 3}, 1, {("main",): 1, ("check",): 3}),
    ],
)
def test_an_init_container_borrows_only_from_containers_that_do_not_run_beside_it(inits, main, requests):
    worker = pod("p", initContainers=[container(*each) for each in inits.items()], containers=[container("main", main)])
    result = WithDevices(machine("n0", 4), worker).run()
    assert {each.containers: each.count for each in result.pod("p").shape.devices.served} == requests
    assert len(result.devices("p")) == result.world.cluster.used(GPU).sum() == sum(requests.values())


def test_halves_of_cards_are_chosen_so_that_a_later_request_gets_the_other_halves():
    def half(card, name, slot):
        draws = [{"counterSet": f"card-{card}", "counters": {slot: {"value": "1"}}}]
        return device(f"{name}-{card}", {"type": "mig", "profile": name[:2]}, consumesCounters=draws)

    def profile(name):
        return ask(8, f"device.attributes['{GPU_DRIVER}'].profile == '{name}'", of="mig")

    cards = [{"name": f"card-{card}", "counters": {slot: {"value": "1"} for slot in "ab"}} for card in range(8)]
    halves = [half(card, *each) for card in range(8) for each in (("3g-a", "a"), ("3g-b", "b"), ("4g", "a"))]
    result = one_pod([node("n0"), MIG, pool(*halves, sharedCounters=cards)], wanting(a=profile("3g"), b=profile("4g")))
    assert result.devices("p") == [f"{name}-{card}" for name in ("3g-b", "4g") for card in range(8)]


def test_a_bound_pod_whose_claim_can_never_be_allocated_takes_no_devices():
    stuck = [claim("huge", a=2**63 - 1, b=2**63 - 1), pod("stuck", on="n0", **uses("huge"))]
    assert one_pod([machine("n0"), stuck], wanting(gpu=4)).placed["p"] == "n0"


def test_a_profile_without_the_plugin_ignores_claims_and_never_takes_a_device_for_a_resource():
    settings = Settings(profiles=(Profile(filters=DEFAULT_FILTERS[:-1]),))
    result = WithDevices(machine("n0"), pod("claims", **uses("absent")), pod("asks", gpu=1), settings=settings).run()
    assert result.placed == {"claims": "n0"}
    assert "only through DynamicResources" in result.reasons["asks"]


def ticks_to_refuse(supply, spec):
    result = WithDevices(supply, claim("c", spec), pod("p", **uses("c")))
    with work.allowance() as meter:
        assert not result.run().placed
    assert "too many combinations" not in result.reasons["p"]
    return meter.spent


def test_one_device_or_pair_too_many_takes_no_search():
    assert ticks_to_refuse([machine("n0", 31), machine("n1", 40, product="A100")], wanting(gpu=ask(32, H100))) < 10_000
    pairs = {f"{kind}{n}": ask(of=driver) for n in range(8) for kind, driver in (("g", GPU_DRIVER), ("n", NIC_DRIVER))}
    rules = [{"matchAttribute": PCIE_ROOT, "requests": [f"g{n}", f"n{n}"]} for n in range(8)]
    gpus = [gpu(f"gpu-{n}", {PCIE_ROOT: f"r{n}"}) for n in range(8)]
    nics = [device(f"nic-{n}", {PCIE_ROOT: f"r{n + 1}"}) for n in range(8)]
    supply = [node("n0"), pool(*gpus), resource_slice(NIC_DRIVER, "n0", nics, nodeName="n0")]
    assert ticks_to_refuse(supply, wanting(constraints=rules, **pairs)) < 1_000_000
