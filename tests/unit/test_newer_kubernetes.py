"""Fields that the sandbox's API server doesn't have yet."""

import pytest

from py_scheduler.model import keys
from tests.support import storage
from tests.support.commands import data, run
from tests.support.scenario import group, node, nodes, pod, record, schedule


@pytest.mark.parametrize(
    ("operator", "own", "taint", "tolerated"),
    [
        *(("Gt", "900", "950", True), ("Gt", "950", "950", False), ("Lt", "0", "-1", True), ("Lt", "9", "10", False)),
        *(("Gt", "1", "02", False), ("Gt", "1", "+2", False), ("Gt", "1", "high", False), ("Gt", "1", "9" * 19, False)),
    ],
)
def test_tolerations_that_compare_numbers(operator, own, taint, tolerated):
    tainted = node("n", taints=[{"key": "sla", "value": taint, "effect": "NoSchedule"}])
    result = schedule(tainted, pod("p", tolerations=[{"key": "sla", "operator": operator, "value": own}]))
    assert bool(result.placed) == tolerated


def declaring(name, *features):
    found = node(name)
    found["status"]["declaredFeatures"] = features
    return found


@pytest.mark.parametrize(
    ("feature", "spec", "container"),
    [
        ("RestartAllContainersOnContainerExits", {}, {"restartPolicyRules": [{"action": "RestartAllContainers"}]}),
        ("UserNamespacesHostNetworkSupport", {"hostNetwork": True, "hostUsers": False}, {}),
        ("VolumeBindMountOptions", {}, {"volumeMounts": [{"name": "v", "bindMountOptions": ["noexec"]}]}),
    ],
)
def test_a_pod_goes_only_where_the_kubelet_has_what_it_uses(feature, spec, container):
    needy = pod("p", **spec)
    needy["spec"]["containers"][0] |= container
    assert schedule(nodes(1), needy).placed  # no node declares anything, so the cluster has the gate off
    result = schedule(nodes(1), declaring("other", "SomethingElse"), needy, pod("plain"))
    assert result.placed.keys() == {"plain"} and f"didn't declare the feature {feature}" in result.reasons["p"]
    assert result.put(declaring("other", feature)).run().placed["p"] == "other"


INFEASIBLE = {"conditions": [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]}
HAS_THREE = {"resources": {"requests": {"cpu": "3"}}, "allocatedResources": {"cpu": "2"}}
CLAIMED = "nodeAllocatableResourceClaimStatuses"
OVERHEAD = [{"name": "cpu", "perPod": "100m", "perContainer": "10m"}]


@pytest.mark.parametrize(
    ("pod_level", "status", "millicores"),
    [
        (2, HAS_THREE, 3000),
        (8, HAS_THREE, 8000),
        (8, HAS_THREE | INFEASIBLE, 3000),
        (None, {CLAIMED: [{"resources": {"cpu": "4"}}]}, 5000),
        (
            None,
            {CLAIMED: [{"containers": ["a", "b"], "mapping": [{"name": "cpu", "quantity": 4}], "overhead": OVERHEAD}]},
            5120,
        ),
        (6, {CLAIMED: [{"resources": {"cpu": "4"}}]}, 6000),
    ],
)
def test_what_a_running_pod_holds(pod_level, status, millicores):
    running = pod("p", on="n", status=status)
    running["spec"] |= {"resources": {"requests": {"cpu": pod_level}}} if pod_level else {}
    assert record(running).shape.requests["cpu"] == millicores


@pytest.mark.parametrize("required", [False, True])
def test_a_driver_can_keep_pods_off_the_nodes_that_lack_it(required):
    driver = storage.csi_driver() | {"spec": {"preventPodSchedulingIfMissing": required}}
    disk = storage.bound("data", source={"csi": {"driver": storage.DRIVER, "volumeHandle": "a"}})
    result = schedule(
        nodes(2), driver, storage.csi_node("n0", {"other": 1}), disk, pod("p", volumes=storage.mounts("data"))
    )
    assert bool(result.placed) != required
    if required:
        assert result.put(storage.csi_node("n1", {storage.DRIVER: 1})).run().placed == {"p": "n1"}


@pytest.mark.parametrize("version", ["v1beta1", "v1"])
def test_kubernetes_own_groups_in_later_versions(version):
    groups = group("top", 2, kind="CompositePodGroup"), *(group(name, 1, parent="top") for name in "ab")
    native = [each | {"apiVersion": f"{keys.NATIVE_GROUP}/{version}"} for each in groups]
    members = [pod(name, schedulingGroup={"podGroupName": name}) for name in "ab"]
    assert [len(data("simulate", given=[nodes(1, cpu=n), native, members])["placements"]) for n in (1, 2)] == [0, 2]


def test_the_extension_points_for_groups_are_taken(tmp_path):
    (config := tmp_path / "config.yaml").write_text("""
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - plugins:
      placementGenerate: {enabled: [{name: TopologyPlacementGenerator}]}
      placementScore: {enabled: [{name: PodGroupPodsCount}, {name: NodeResourcesFit, weight: 2}]}
      podGroupPostFilter: {enabled: [{name: DefaultPreemption}]}
""")
    assert "1 placed" in run("simulate", "--config", config, given=[nodes(1), pod("p")]).stdout
