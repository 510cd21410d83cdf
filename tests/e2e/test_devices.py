"""Claims on the real API server, with the real claim controller."""

import json
from functools import partial
from pathlib import Path

from py_scheduler.kube.claims import CLAIMS
from py_scheduler.model.devices.claims import FINALIZER
from py_scheduler.sandbox import devices as hardware
from py_scheduler.sandbox.devices import CLIQUE, GPU_DRIVER, classes, device, device_class, resource_slice, with_devices
from py_scheduler.sandbox.kubelet import TERMINATE_AFTER
from py_scheduler.sandbox.nodes import fleet
from tests.support import deployment, devices
from tests.support.allocations import devices_of, given_twice, lacking, leaked
from tests.support.cluster import group, members, pod
from tests.support.commands import data, run
from tests.support.devices import ask, like, uses
from tests.support.operator import Operator
from tests.support.proxy import Fault

EXAMPLE = Path(__file__).parents[2] / "examples" / "nvlink-gang.yaml"
claim, template = (partial(make, namespace=None) for make in (devices.claim, devices.template))
URGENT = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "first"}, "value": 9}


def equip(cluster, count=1, gpus=4, **layout):
    cluster.add_nodes_with_devices(count, gpus=gpus, **layout)


def bound(cluster, *names):
    """Waits for the pods, and checks their claims."""
    cluster.wait_until(lambda: cluster.placements().keys() >= set(names))
    claims = cluster.list(CLAIMS)
    assert given_twice(claims) + [fault for name in names for fault in lacking(cluster.get("Pod", name), claims)] == []
    return cluster.placements()


def held(cluster):
    return sorted(each for found in cluster.list(CLAIMS) for each in devices_of(found))


def test_small_claims_leave_the_other_node_whole_and_an_urgent_pod_evicts_exactly_one_holder(cluster, operator):
    equip(cluster, 2)
    running = operator()
    small = [f"small-{index}" for index in range(4)]
    cluster.create_all(pod(name, annotations={TERMINATE_AFTER: "0.3"}, **like("one")) for name in small)
    (node,) = set(bound(cluster, *small).values())
    cluster.create_all([template("all", gpu="all"), pod("large", **like("all"))])
    assert bound(cluster, "large")["large"] != node

    holder = next(each for each in cluster.list(CLAIMS) if devices_of(each) == [f"{node}/gpu-2"])
    that_one = ask(1, f"device.attributes['{GPU_DRIVER}'].uuid == 'GPU-{node}-2'")
    cluster.create_all([URGENT, claim("urgent", gpu=that_one)])
    cluster.create(pod("urgent", priorityClassName="first", **uses("urgent")))
    assert set(small) - bound(cluster, "urgent").keys() == {holder["metadata"]["ownerReferences"][0]["name"]}
    assert len(running.logged("preempting")) == 1


def test_a_gang_holds_no_device_while_it_waits_and_has_all_before_its_first_bind(cluster, operator, proxy):
    equip(cluster, gpus=2)
    operator(through=proxy)
    cluster.create_all([group("train", 3), *members("train", 3, **like("one"))])
    cluster.wait_until(lambda: "Insufficient nvidia.com/gpu" in cluster.why("train-0"))
    assert not [each for each in proxy.writes if "resourceclaims" in each.path]
    cluster.create_all(with_devices(fleet(1, start=1, gpus=1)[0]))
    bound(cluster, "train-0", "train-1", "train-2")
    writes = [each for each in proxy.writes if each.is_bind or "resourceclaims" in each.path]
    assert [each.is_bind for each in writes] == [False] * 6 + [True] * 3


def test_what_a_failed_plan_or_a_dead_leader_has_allocated_is_cleared(cluster, operator, proxy):
    equip(cluster)
    proxy.inject(Fault.ERROR, lambda request: request.is_bind, times=10**6)
    first = operator(through=proxy)
    cluster.create_all([group("train", 2), members("train", 1, gpus=1)[0], members("train", 2, **like("one"))[1]])
    cluster.wait_until(
        lambda: (
            cluster.condition("Pod", "train-0", "PodScheduled").get("reason") == "BindRefused"
            or "500" in cluster.why("train-0")
        )
    )
    cluster.wait_until(lambda: not held(cluster) and len(cluster.list(CLAIMS)) == 1)

    proxy.calm()
    proxy.inject(Fault.DROPPED, lambda request: request.is_bind, times=10**6)
    dropped = len(proxy.writes)
    cluster.wait_until(lambda: any(each.fault is Fault.DROPPED for each in proxy.writes[dropped:]))
    first.kill()
    assert len(held(cluster)) == 2
    cluster.patch("Node", "node-0", {"spec": {"unschedulable": True}})
    operator()
    cluster.wait_until(lambda: not held(cluster) and len(cluster.list(CLAIMS)) == 1)
    cluster.patch("Node", "node-0", {"spec": {"unschedulable": False}})
    bound(cluster, "train-0", "train-1")
    assert len(held(cluster)) == 2


def test_an_allocation_whose_answer_is_lost_is_neither_repeated_nor_given_to_another(cluster, operator, proxy):
    equip(cluster, gpus=3)
    for fault in (Fault.LOST_REPLY, Fault.ERROR_REPLY):
        for method, ending in (("PATCH", "/status"), ("POST", "/resourceclaims")):
            proxy.inject(
                fault, lambda r, m=method, e=ending: r.method == m and "resourceclaims" in r.path and r.path.endswith(e)
            )
    operator(through=proxy)
    proxy.break_watches(Fault.SILENT, lambda request: request.path.endswith("resourceclaims"))
    cluster.create_all(pod(name, gpus=1) for name in "abc")
    bound(cluster, *"abc")
    assert len(cluster.list(CLAIMS)) == 3 and proxy.faults[Fault.LOST_REPLY] == proxy.faults[Fault.ERROR_REPLY] == 2


def test_configuration_is_copied_however_it_is_spaced_and_a_claim_is_shared(cluster, operator):
    def opaque(origin, **fields):
        return {"opaque": {"driver": GPU_DRIVER, "parameters": {"z": origin, "a": [1, 2]}}, **fields}

    equip(cluster)
    cluster.create(device_class("tuned", f"device.driver == '{GPU_DRIVER}'", config=[opaque("class")]))
    config = [opaque("loser", requests=["gpu/many"]), opaque("winner", requests=["gpu/few"]), opaque("all")]
    spaced = json.dumps(claim("c", gpu={"many": ask(5), "few": ask(2, of="tuned")}, config=config)).encode()
    cluster.run(cluster.api.send("POST", CLAIMS.path(cluster.namespace), spaced))
    operator()
    cluster.create(pod("a", **uses("c")))
    bound(cluster, "a")
    cluster.create(pod("b", **uses("c")))
    bound(cluster, "a", "b")
    stored = cluster.get(CLAIMS, "c")
    assert stored["metadata"]["finalizers"] == [FINALIZER]
    assert stored["status"]["allocation"]["devices"]["config"] == [
        opaque("class", source="FromClass", requests=["gpu/few"]),
        opaque("winner", source="FromClaim", requests=["gpu/few"]),
        opaque("all", source="FromClaim"),
    ]

    # Somebody else's allocation, also with spaces.
    result = {"request": "gpu", "driver": GPU_DRIVER, "pool": "node-0", "device": "gpu-3"}
    theirs = cluster.create(claim("theirs", gpu=1))
    theirs["status"] = {"allocation": {"devices": {"results": [result], "config": [opaque("x", source="FromClaim")]}}}
    cluster.run(
        cluster.api.send("PUT", CLAIMS.path(cluster.namespace, "theirs", "status"), json.dumps(theirs).encode())
    )
    cluster.create(pod("joins", **uses("theirs")))
    bound(cluster, "joins")
    for name in "ab":
        cluster.finish(name)
    cluster.wait_until(lambda: held(cluster) == ["node-0/gpu-3"])


def test_shares_taints_and_binding_conditions_are_written_and_awaited(cluster, operator):
    policy = {"default": "10Gi", "validRange": {"min": "10Gi", "step": "10Gi"}}
    fields = {"capacity": {"memory": {"value": "80Gi", "requestPolicy": policy}}, "allowMultipleAllocations": True}
    fields |= {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Broken"], "bindsToNode": True}
    far = resource_slice(GPU_DRIVER, "node-0", [device("far", {"type": "gpu"}, **fields)], allNodes=True)
    rule = {"apiVersion": "resource.k8s.io/v1alpha3", "kind": "DeviceTaintRule", "metadata": {"name": "slow"}}
    rule["spec"] = {"deviceSelector": {"device": "far"}, "taint": {"key": "slow", "effect": "NoSchedule"}}
    tolerations = [
        {"key": "slow", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5},
        {"operator": "Exists"},
    ]
    share = ask(capacity={"requests": {"memory": "35Gi"}}, tolerations=tolerations)
    cluster.add_nodes(1, gpus=0)
    cluster.create_all([*classes(), far, rule, claim("c", gpu=share), claim("picky", gpu=1)])
    operator()
    cluster.create_all([pod("p", **uses("c")), pod("picky", **uses("picky"))])

    def result():
        return cluster.get(CLAIMS, "c")["status"].get("allocation", {}).get("devices", {}).get("results", [{}])[0]

    def report(found, condition):
        true = {
            "type": condition,
            "status": "True",
            "reason": "Test",
            "message": "",
            "lastTransitionTime": "2020-01-01T00:00:00Z",
        }
        entry = {key: found[key] for key in ("driver", "pool", "device", "shareID")} | {"conditions": [true]}
        cluster.patch(CLAIMS, "c", {"status": {"devices": [entry]}}, subresource="status")

    first = cluster.wait_until(result)
    assert (first["consumedCapacity"], first["tolerations"]) == ({"memory": "40Gi"}, tolerations)
    report(first, "Broken")
    second = cluster.wait_until(lambda: (found := result()) and found["shareID"] != first["shareID"] and found)
    assert not cluster.placements() and "allocationTimestamp" in cluster.get(CLAIMS, "c")["status"]["allocation"]
    report(second, "Attached")
    assert bound(cluster, "p").keys() == {"p"} and "doesn't tolerate" in cluster.why("picky")


def test_a_pod_is_not_bound_with_a_device_that_another_scheduler_has_given_out_too(cluster, operator):
    slow = device("slow", {"type": "gpu"}, bindingConditions=["Attached"], bindingFailureConditions=["Broken"])
    cluster.add_nodes(1, gpus=0)
    cluster.create_all([*classes(), resource_slice(GPU_DRIVER, "node-0", [slow], nodeName="node-0")])
    operator()
    cluster.create_all([claim("ours", gpu=1), claim("theirs", gpu=1), pod("p", **uses("ours"))])
    cluster.wait_until(lambda: held(cluster))
    result = {"request": "gpu", "driver": GPU_DRIVER, "pool": "node-0", "device": "slow"}
    cluster.patch(
        CLAIMS, "theirs", {"status": {"allocation": {"devices": {"results": [result]}}}}, subresource="status"
    )
    cluster.wait_until(lambda: not devices_of(cluster.get(CLAIMS, "ours")))
    assert not cluster.placements()


def test_an_init_container_is_mapped_to_the_request_that_it_borrows(cluster, operator):
    def container(name, gpus):
        return {"name": name, "image": "none", "resources": {"limits": {"nvidia.com/gpu": gpus}}}

    equip(cluster)
    operator()
    cluster.create(pod("p", initContainers=[container("check", 1)], containers=[container("main", 4)]))
    bound(cluster, "p")
    mappings = cluster.get("Pod", "p")["status"]["extendedResourceClaimStatus"]["requestMappings"]
    assert {each["containerName"]: each["requestName"] for each in mappings} == dict.fromkeys(
        ("check", "main"), "container-1-request-0"
    )


def test_the_devices_for_an_extended_resource_come_free_when_its_pod_ends_and_its_claim_goes(cluster, operator):
    equip(cluster, gpus=1)
    first = operator()
    cluster.create(pod("a", gpus=1))
    bound(cluster, "a")
    cluster.finish("a")
    cluster.wait_until(lambda: not held(cluster))
    cluster.create(pod("b", gpus=1))
    bound(cluster, "b")
    first.kill()
    cluster.finish("b")
    cluster.create(pod("c", gpus=1))
    operator()
    bound(cluster, "c")
    for name in "ab":
        cluster.delete("Pod", name)
    cluster.wait_until(lambda: len(cluster.list(CLAIMS)) == 1)


def test_without_the_rights_a_pod_with_a_claim_says_what_is_missing(cluster, operator_kubeconfig):
    equip(cluster)
    kubeconfig = deployment.kubeconfig_without(cluster, "patch", "resourceclaims/binding")
    running = Operator(cluster.sandbox, kubeconfig)
    try:
        cluster.create_all([pod("claims", **like("one")), pod("plain")])
        cluster.wait_until(lambda: "lacks permission to update resourceclaims" in cluster.why("claims"))
        assert cluster.wait_until(cluster.placements).keys() == {"plain"}
    finally:
        running.kill()


def test_the_example_lands_in_one_nvlink_domain_and_a_snapshot_shows_it(cluster, operator, tmp_path):
    equip(cluster, 4, gpus=8, rack_size=2)
    operator()
    cluster.kubectl("apply", "-f", EXAMPLE)
    cluster.wait_until(lambda: len(cluster.placements()) == 4)
    nodes = set(bound(cluster, *cluster.placements()).values())
    assert len({cluster.get("Node", name)["metadata"]["labels"][CLIQUE] for name in nodes}) == 1
    for each in cluster.list(CLAIMS):
        numbers = {r["request"]: int(r["device"][-1]) for r in each["status"]["allocation"]["devices"]["results"]}
        assert [numbers[f"gpus-{side}"] // hardware.GPUS_PER_ROOT for side in "ab"] == [
            numbers[f"nic-{side}"] for side in "ab"
        ]
    assert leaked(cluster.list(CLAIMS), cluster.list("Pod")) == []

    where = f"--kubeconfig={cluster.sandbox.kubeconfig}"
    assert data("nodes", where)["totals"]["accelerators"] == {"used": 16, "total": 32}
    (snapshot := tmp_path / "snapshot.json").write_text(run("snapshot", where).stdout)
    more = [devices.template("all", gpu=8), *(pod(name, **like("all")) for name in "abc")]
    found = data("simulate", "-f", str(snapshot), given=more)
    assert len(found["placements"]) == 2 and nodes.isdisjoint(found["placements"].values())
