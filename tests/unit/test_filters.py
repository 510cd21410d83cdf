from collections import Counter

import pytest

from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model.keys import HOSTNAME, ZONE
from tests.support.scenario import Scenario, affinity, leaf, node, nodes, pod, record, schedule

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
WEB = {"app": "web"}
CLUSTER = [
    node("a1", zone="a", labels={"gen": "3"}),
    node("a2", zone="a", labels={"gen": "10"}),
    node("b1", zone="b", labels={"gen": "x"}),
    node("bare"),
]
ALL = "a1 a2 b1 bare"


def on_nodes(*terms):
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}}


def rule(key, operator, *values, among="matchExpressions"):
    return {among: [{"key": key, "operator": operator, "values": values}]}


def avoiding(**term):
    return {"affinity": {"podAntiAffinity": {REQUIRED: [{"topologyKey": ZONE, **term}]}}}


def spread(key=ZONE, **fields):
    hard = {"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    return {"labels": WEB, "topologySpreadConstraints": [hard | {"labelSelector": {"matchLabels": WEB}} | fields]}


def port(**fields):
    return {"containers": [{"name": "main", "ports": [{"hostPort": 80, **fields}]}]}


def web(on, **fields):
    return pod(f"web-{on}", on=on, **{"labels": WEB} | fields)


TAINTED = node("bare", taints=[{"key": "pool", "value": "x", "effect": "NoSchedule"}])
NEAR_WEB = {"affinity": affinity("podAffinity", ZONE, **WEB)}
CASES = {
    "Gt compares numbers": ([], on_nodes(rule("gen", "Gt", "4")), "a2"),
    "NotIn passes a node without the label": ([], on_nodes(rule(ZONE, "NotIn", "a")), "b1 bare"),
    "one term is enough": ([], on_nodes(rule("gen", "Lt", "4"), rule(ZONE, "In", "b")), "a1 b1"),
    "an empty term matches nothing": ([], on_nodes({}), ""),
    "matchFields": ([], on_nodes(rule("metadata.name", "In", "b1", among="matchFields")), "b1"),
    "a cordon": ([node("bare", unschedulable=True)], {}, "a1 a2 b1"),
    "a toleration of another value": ([TAINTED], {"tolerations": [{"key": "pool", "value": "y"}]}, "a1 a2 b1"),
    "a toleration of everything": ([TAINTED], {"tolerations": [{"operator": "Exists"}]}, ALL),
    "a port on every address": ([web("a1", **port(hostIP="127.0.0.1"))], port(), "a2 b1 bare"),
    "a port on another address": ([web("a1", **port(hostIP="127.0.0.1"))], port(hostIP="127.0.0.2"), ALL),
    "a port of another protocol": ([web("a1", **port())], port(protocol="UDP"), ALL),
    "affinity": ([web("a1")], NEAR_WEB, "a1 a2"),
    "affinity to nobody": ([], NEAR_WEB, ""),
    "the first of a self-affine set needs the key": ([], NEAR_WEB | {"labels": WEB}, "a1 a2 b1"),
    "affinity stays in its namespace": ([web("a1", namespace="other")], NEAR_WEB, ""),
    "anti-affinity passes a node without the key": ([web("a1"), web("bare")], avoiding(labelSelector={}), "b1 bare"),
    "an absent selector matches nobody": ([web("a1")], avoiding(), ALL),
    "an empty namespaceSelector is every namespace": (
        [web("a1", namespace="other")],
        avoiding(labelSelector={}, namespaceSelector={}),
        "b1 bare",
    ),
    "mismatchLabelKeys": (
        [web("a1"), web("b1", labels={"app": "db"})],
        avoiding(labelSelector={}, mismatchLabelKeys=["app"]) | {"labels": WEB},
        "a1 a2 bare",
    ),
    "a running pod's anti-affinity": ([web("b1", **avoiding(labelSelector={}))], {}, "a1 a2 bare"),
    "spread": ([web("a1")], spread(), "b1"),
    "spread ignores terminating pods": ([web("a1", deleted=5)], spread(), "a1 a2 b1"),
    "too few domains": ([web("a1"), web("b1")], spread(minDomains=3), ""),
    "spread honours the node selector": ([web("a1")], spread() | {"nodeSelector": {ZONE: "a"}}, "a1 a2"),
    "unless told not to": ([web("a1")], spread(nodeAffinityPolicy="Ignore") | {"nodeSelector": {ZONE: "a"}}, ""),
}


@pytest.mark.parametrize(("others", "fields", "expected"), CASES.values(), ids=CASES)
def test_feasible_nodes(others, fields, expected):
    scenario = Scenario().put(CLUSTER, others)
    view = Nodes(scenario.world.cluster)
    feasible = scenario.scheduler.rules["py-scheduler"].feasible(record(pod("p", **fields)), view)
    assert " ".join(view.where(feasible).names) == expected


ONE_A_NODE = {
    "anti-affinity": {"labels": WEB, "affinity": affinity("podAntiAffinity", HOSTNAME, **WEB)},
    "host port": {"port": 80},
    "spread": spread(HOSTNAME, minDomains=9),
}


@pytest.mark.parametrize("fields", ONE_A_NODE.values(), ids=ONE_A_NODE)
def test_a_gang_keeps_the_rules_among_its_own_members_or_waits_whole(fields):
    assert sorted(schedule(nodes(3), leaf(3, **fields)).placed.values()) == ["n0", "n1", "n2"]
    assert schedule(nodes(3), leaf(4, **fields)).placed == {}


def test_a_gang_spreads_evenly_over_zones_of_unequal_size():
    cluster = [node("a", zone="a", cpu=64), node("b", zone="b", cpu=2)]
    assert Counter(schedule(cluster, leaf(5, **spread())).placed.values()) == {"a": 3, "b": 2}
    assert schedule(cluster, leaf(6, **spread())).placed == {}


def test_members_follow_the_one_among_them_that_may_go_first():
    job = leaf(3, [{}, {}, {"labels": WEB}], **NEAR_WEB)
    result = schedule(CLUSTER, job)
    assert result.bound == {"job": 3}
    assert len(result.domains(ZONE)) == 1
