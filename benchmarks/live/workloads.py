"""The pods that the contestants place, and a check of where they went that shares no code with the scheduler."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from py_scheduler.model.keys import HOSTNAME, POD_GROUP, RACK, ZONE
from py_scheduler.sandbox.nodes import GPU, fleet
from tests.support.cluster import group
from tests.support.devices import claim, uses
from tests.support.scenario import affinity

POOLS = 10
NODE = {"cpu": 32_000, "memory": 256 * 1024, GPU: 8}


@dataclass(frozen=True)
class Workload:
    title: str
    pods: Callable[[], list]
    groups: Callable[[], list] = list
    hopeless: Callable[[], list] = list  # created first, and never bound
    claims: Callable[[], list] = list  # with any, the nodes' GPUs are devices in slices
    most_nodes: int = 10**9


def nodes(count):
    made = fleet(count, zones=5, rack_size=20, cpu=32, memory="256Gi", gpus=8)
    for index, node in enumerate(made):
        node["metadata"]["labels"]["pool"] = f"pool-{index % POOLS}"
    return made


def pod(name, *, cpu=500, memory=1024, gpus=0, labels=None, **spec):
    limits = {GPU: str(gpus)} if gpus else {}
    resources = {"requests": {"cpu": f"{cpu}m", "memory": f"{memory}Mi", **limits}, "limits": limits}
    containers = [{"name": "main", "image": "example/app", "resources": resources}]
    metadata = {"name": name, "labels": labels or {"app": "plain"}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": containers, **spec}}


def plain(count, prefix="plain", **fields):
    return [pod(f"{prefix}-{index}", **fields) for index in range(count)]


def spread():
    rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    rule["labelSelector"] = {"matchLabels": {"app": "spread"}}
    return plain(2000, labels={"app": "spread"}, topologySpreadConstraints=[rule])


def apart():
    return plain(2000, labels={"app": "apart"}, affinity=affinity("podAntiAffinity", HOSTNAME, app="apart"))


def mixed(copies=6):
    rng = random.Random(0)
    shapes = []
    for number in range(500):
        app, pool = f"app-{number}", f"pool-{rng.randrange(POOLS)}"
        wish = {"weight": 10, "preference": {"matchExpressions": [{"key": "pool", "operator": "In", "values": [pool]}]}}
        rule = rng.choice(
            [
                {},
                {"nodeSelector": {"pool": pool}},
                {"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [wish]}}},
                {"affinity": affinity("podAntiAffinity", HOSTNAME, app=app)},
                {"affinity": affinity("podAffinity", ZONE, app=app)},
            ]
        )
        size = {"cpu": 100 + 10 * number, "memory": rng.choice([512, 2048, 8192]), "gpus": rng.choice([0, 0, 1, 2])}
        shapes.append({"labels": {"app": app}, **size, **rule})
    return [pod(f"mixed-{index:05}", **shape) for index, shape in enumerate(rng.sample(shapes * copies, 500 * copies))]


def members(leaves, size):
    return [pod(f"{leaf}-{i}", cpu=4000, gpus=4, labels={POD_GROUP: leaf}) for leaf in leaves for i in range(size)]


CLAIMANTS = [f"claimant-{number}" for number in range(1000)]
GANGS = [f"gang-{number}" for number in range(1000)]
TREE_LEAVES = [f"tree{tree}-{part}-{leaf}" for tree in range(4) for part in range(8) for leaf in range(8)]


def trees():
    roots = [group(f"tree{tree}", 8, kind="CompositePodGroup", topology=ZONE) for tree in range(4)]
    names = sorted({leaf.rpartition("-")[0] for leaf in TREE_LEAVES})
    parts = [group(name, 8, kind="CompositePodGroup", parent=name.partition("-")[0]) for name in names]
    return roots + parts + [group(leaf, 16, parent=leaf.rpartition("-")[0], topology=RACK) for leaf in TREE_LEAVES]


WORKLOADS = {
    "plain": Workload("plain pods", lambda: plain(5000)),
    "spread": Workload("zone spread", spread),
    "apart": Workload("host anti-affinity", apart),
    "mixed": Workload("500 shapes", mixed),
    "gangs": Workload("1,000 gangs of 4", lambda: members(GANGS, 4), lambda: [group(name, 4) for name in GANGS]),
    "trees": Workload("4 trees of 1,024", lambda: members(TREE_LEAVES, 16), trees),
    "giant": Workload("one gang of 4,000", lambda: members(["giant"], 4000), lambda: [group("giant", 4000)]),
    "claims": Workload(
        "claims for one GPU",
        lambda: [pod(name, **uses(name)) for name in CLAIMANTS],
        claims=lambda: [claim(name, gpu=1) for name in CLAIMANTS],
        most_nodes=2000,
    ),
    "behind": Workload("plain, behind 5,000", lambda: plain(1000), hopeless=lambda: plain(5000, "huge", cpu=64_000)),
}


def check(node_manifests, pods, groups, placed, running=()):
    """Raises AssertionError unless every pod is on a node that all its required rules allow. `running` were there."""
    labels = {node["metadata"]["name"]: node["metadata"]["labels"] for node in node_manifests}
    tainted = {node["metadata"]["name"] for node in node_manifests if node["spec"]["taints"]}
    with_gpus = {node["metadata"]["name"] for node in node_manifests if GPU in node["status"]["allocatable"]}
    assert placed.keys() == {each["metadata"]["name"] for each in pods}, "other pods were bound than those that fit"
    parents = {each["metadata"]["name"]: each["spec"].get("parentCompositePodGroupName") for each in groups}
    used, homes = defaultdict(Counter), defaultdict(list)
    for each in (*running, *pods):
        requests = each["spec"]["containers"][0]["resources"]["requests"]
        node = each["spec"].get("nodeName") or placed[each["metadata"]["name"]]
        used[node].update({name: int(value.rstrip("mMi")) for name, value in requests.items()})
    for each in pods:
        node, own = placed[each["metadata"]["name"]], each["metadata"]["labels"]
        assert node not in tainted or "tolerations" in each["spec"], f"the taint of {node} is not tolerated"
        assert each["spec"].get("nodeSelector", {}).items() <= labels[node].items(), f"the selector fails on {node}"
        name = own.get("app") or own[POD_GROUP]
        while name:
            homes[name].append(node)
            name = parents.get(name)
    assert all(amount <= NODE[name] for total in used.values() for name, amount in total.items()), "a node is overfull"
    assert all(node in with_gpus for node, total in used.items() if total[GPU]), "a node without GPUs is overfull"
    for app, spec in {each["metadata"]["labels"].get("app"): each["spec"] for each in pods}.items():
        zones = Counter(labels[node][ZONE] for node in homes[app])
        if "podAntiAffinity" in spec.get("affinity", ()):
            assert len(set(homes[app])) == len(homes[app]), f"two pods of {app} share a node"
        if "podAffinity" in spec.get("affinity", ()):
            assert len(zones) == 1, f"{app} is in several zones"
        if "topologySpreadConstraints" in spec:
            counts = [zones[zone] for zone in {each[ZONE] for each in labels.values()}]
            assert max(counts) - min(counts) <= 1, f"{app} is skewed"
    for each in groups:
        name = each["metadata"]["name"]
        for level in each["spec"].get("schedulingConstraints", {}).get("topology", ()):
            assert len({labels[node][level["key"]] for node in homes[name]}) == 1, f"{name} is in several domains"
