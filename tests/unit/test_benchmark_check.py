"""The speed benchmark's check of placements refuses each kind of wrong one."""

import pytest

from benchmarks.live import workloads
from benchmarks.live.living import objects
from py_scheduler.model.keys import HOSTNAME, RACK, ZONE
from tests.support.cluster import group
from tests.support.scenario import affinity

NODES = workloads.nodes(100)
NAMES = [node["metadata"]["name"] for node in NODES]
ZONES = {node["metadata"]["labels"][ZONE]: node["metadata"]["name"] for node in NODES}
TOGETHER, APART = [NAMES[0]] * 2, list(ZONES.values())[:2]


@pytest.mark.parametrize(
    ("pods", "groups", "right", "wrong", "fault"),
    [
        (workloads.plain(2), [], APART, APART[:1], "other pods were bound"),
        (workloads.plain(2, gpus=5), [], APART, TOGETHER, "overfull"),
        (workloads.plain(2, nodeSelector={"pool": "pool-0"}), [], TOGETHER, NAMES[:2], "selector"),
        (workloads.plain(2, affinity=affinity("podAntiAffinity", HOSTNAME, app="plain")), [], APART, TOGETHER, "share"),
        (workloads.plain(2, affinity=affinity("podAffinity", ZONE, app="plain")), [], TOGETHER, APART, "several zones"),
        (workloads.spread()[:2], [], APART, TOGETHER, "skewed"),
        (workloads.members(["gang"], 2), [group("gang", 2, topology=RACK)], TOGETHER, APART, "several domains"),
    ],
)
def test_a_wrong_placement_is_caught(pods, groups, right, wrong, fault):
    names = [pod["metadata"]["name"] for pod in pods]
    workloads.check(NODES, pods, groups, dict(zip(names, right, strict=True)))
    with pytest.raises(AssertionError, match=fault):
        workloads.check(NODES, pods, groups, dict(zip(names, wrong, strict=False)))


@pytest.mark.parametrize(
    ("fields", "wrong", "fault"),
    [
        ({}, "tainted", "not tolerated"),
        ({"gpus": 1, "tolerations": objects.TOLERATES}, "general", "without GPUs"),
        ({"cpu": 2000}, "busy", "overfull"),
    ],
)
def test_a_wrong_placement_on_the_living_cluster_is_caught(fields, wrong, fault):
    nodes = objects.nodes(300)
    names = {"tainted": nodes[0], "busy": nodes[-2], "general": nodes[-1]}
    names = {role: node["metadata"]["name"] for role, node in names.items()}
    running, pods = [workloads.pod("old", cpu=31_000, nodeName=names["busy"])], [workloads.pod("new", **fields)]
    workloads.check(nodes, pods, [], {"new": names["tainted" if "gpus" in fields else "general"]}, running)
    with pytest.raises(AssertionError, match=fault):
        workloads.check(nodes, pods, [], {"new": names[wrong]}, running)
