"""What is on the living cluster: its nodes, the work that runs, the backlog, and the gangs that come later."""

import random
from typing import NamedTuple

from benchmarks.live import workloads
from py_scheduler.model.keys import HOSTNAME, POD_GROUP, RACK, ZONE
from py_scheduler.sandbox.nodes import GPU
from tests.support.cluster import group
from tests.support.scenario import affinity
from tests.support.teams import MODEL, fair_queue

TEAMS = [f"team-{number}" for number in range(20)]
MODELS = ("A100", "H100")
IMAGES = 200  # of which each node has 20
TAINT = {"key": GPU, "value": "present", "effect": "NoSchedule"}
TOLERATES = [{"key": GPU, "operator": "Exists"}]
NEW = {"wave": "new"}  # the label of all pods that a contestant is to bind


class Work(NamedTuple):
    """Pods and what comes with them. They lack a reference to their owner until that exists."""

    owner: dict
    pods: list
    groups: list


def nodes(count):
    """Two racks in five have GPUs, and a taint that keeps other work off."""
    made = workloads.nodes(count)
    rng = random.Random(0)
    for index, node in enumerate(made):
        metadata, status, rack = node["metadata"], node["status"], index // 100
        model = MODELS[rack % 5] if rack % 5 < len(MODELS) else None
        kind = f"{model or 'general'}.8xlarge".lower()
        metadata["labels"] |= {f"feature.node.kubernetes.io/cpu-cpuid.F{each}": "true" for each in range(10)}
        metadata["labels"] |= {"kubernetes.io/arch": "amd64", "node.kubernetes.io/instance-type": kind}
        metadata["labels"] |= {"topology.kubernetes.io/region": "region-1", "driver": "550"}
        metadata["annotations"] = {"node.alpha.kubernetes.io/ttl": "0", "example.com/instance": f"i-{index:017x}"}
        if model:
            metadata["labels"][MODEL], node["spec"]["taints"] = model, [TAINT]
        else:
            del status["capacity"][GPU], status["allocatable"][GPU]
        pressures = ("MemoryPressure", "DiskPressure", "PIDPressure")
        status["conditions"] += [{"type": each, "status": "False", "reason": f"No{each}"} for each in pressures]
        status["addresses"] = [{"type": "InternalIP", "address": f"10.0.{index // 250}.{index % 250 + 1}"}]
        status["nodeInfo"] = {"kubeletVersion": "v1.34.3", "osImage": "Linux", "machineID": f"{index:032x}"}
        status["images"] = [image(number) for number in rng.sample(range(IMAGES), 20)]
    return made


def image(number):
    names = [f"example/app-{number}@sha256:{number:064x}", f"example/app-{number}:1.0"]
    return {"names": names, "sizeBytes": 50_000_000 + 5_000_000 * number}


def teams(node_manifests):
    """Namespaces, and for each a FairQueue. The guarantees add up to four fifths of the GPUs."""
    gpus = sum(int(node["status"]["allocatable"].get(GPU, 0)) for node in node_manifests)
    namespaces = [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": team}} for team in TEAMS]
    return namespaces, [fair_queue(team, gpus * 4 // 5 // len(TEAMS)) for team in TEAMS]


def running(node_manifests):
    """Ten pods for each node. On a node with GPUs four of them use one each, and are members of gangs of 8."""
    rng = random.Random(1)
    places = [node["metadata"]["name"] for node in node_manifests]
    with_gpus = [node["metadata"]["name"] for node in node_manifests if node["spec"]["taints"]]
    for_gangs = [name for name in with_gpus for _ in range(4)]
    others = [name for name in places for _ in range(6)] + sorted(set(places) - set(with_gpus)) * 4
    rng.shuffle(others)
    for start in range(0, len(for_gangs), 8):
        yield _placed(gang(rng, f"training-{start}", 8, gpus=1), for_gangs[start : start + 8])
    for start in range(0, len(others), 50):
        kind = rng.choice(["ReplicaSet", "ReplicaSet", "StatefulSet", "Job"])
        size = {"cpu": rng.choice([100, 250, 500, 1000, 2000]), "memory": rng.choice([256, 1024, 4096])}
        work = _work(rng, kind, f"running-{start}", 50, tolerations=TOLERATES, **size)
        yield _placed(work, others[start : start + 50])


def backlog(node_count):
    """Three pods for every five nodes, half in gangs and half in services and Jobs. All of it fits."""
    rng, made = random.Random(2), []
    while sum(len(work.pods) for work in made) < node_count * 3 // 10:
        fields = rng.choice([{}, {"nodeSelector": {MODEL: rng.choice(MODELS)}}])
        size, topology = rng.choice([2, 4, 4, 8, 8, 16, 32]), rng.choice([None, None, ZONE, RACK])
        made.append(gang(rng, f"gang-{len(made)}", size, gpus=rng.choice([1, 1, 2]), topology=topology, **fields))
    while sum(len(work.pods) for work in made) < node_count * 6 // 10:
        name = f"service-{len(made)}"
        spread = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
        rule = rng.choice(
            [
                {},
                {"nodeSelector": {"pool": f"pool-{rng.randrange(workloads.POOLS)}"}},
                {"affinity": affinity("podAntiAffinity", HOSTNAME, app=name)},
                {"topologySpreadConstraints": [spread | {"labelSelector": {"matchLabels": {"app": name}}}]},
            ]
        )
        size = {"cpu": 100 + 50 * rng.randrange(40), "memory": rng.choice([512, 2048, 8192])}
        kind = rng.choice(["ReplicaSet", "ReplicaSet", "StatefulSet", "Job"])
        made.append(_work(rng, kind, name, rng.choice([1, 3, 5, 10, 20, 50]), labels=NEW, **size, **rule))
    return made


def hopeless(node_count):
    """One pod for every ten nodes. Each Job asks for another size that no node has, or for a model that none has."""
    rng = random.Random(3)
    lacking = ({"nodeSelector": {MODEL: "B200"}, "gpus": 1}, {"cpu": 40_000}, {"gpus": 16})
    return [
        _work(rng, "Job", f"stuck-{number}", 10, memory=1024 + number, tolerations=TOLERATES, **rng.choice(lacking))
        for number in range(node_count // 100)
    ]


def newcomers(count):
    rng = random.Random(4)
    return [gang(rng, f"newcomer-{number}", 4, gpus=1) for number in range(count)]


def gang(rng, name, size, *, topology=None, **fields):
    work = _work(rng, "Job", name, size, labels=NEW | {POD_GROUP: name}, cpu=1000, tolerations=TOLERATES, **fields)
    made = group(name, size, topology=topology)
    made["metadata"]["namespace"] = work.owner["metadata"]["namespace"]
    return work._replace(groups=[made])


def _work(rng, kind, name, size, *, labels=None, **fields):
    namespace, number = rng.choice(TEAMS), rng.randrange(IMAGES)
    labels = {"app": name, "app.kubernetes.io/part-of": namespace, "version": "1.0"} | (labels or {})
    pods = workloads.plain(size, name, labels=labels, **fields)
    for pod in pods:
        pod["metadata"] |= {"namespace": namespace, "annotations": {"prometheus.io/scrape": "true"}}
        variables = [{"name": f"SETTING_{each}", "value": f"{name}-{each}"} for each in range(5)]
        pod["spec"]["containers"][0] |= {"image": f"example/app-{number}:1.0", "env": variables}
        pod["spec"] |= {"restartPolicy": "Never"} if kind == "Job" else {}
    spec = {"template": {"metadata": {"labels": labels}, "spec": dict(pods[0]["spec"])}}
    if kind == "Job":
        spec |= {"parallelism": size, "completions": size}
    else:
        spec |= {"replicas": size, "selector": {"matchLabels": {"app": name}}}
    header = {"apiVersion": "batch/v1" if kind == "Job" else "apps/v1", "kind": kind}
    return Work(header | {"metadata": {"name": name, "namespace": namespace}, "spec": spec}, pods, [])


def _placed(work, places):
    for pod, node in zip(work.pods, places, strict=False):
        pod["spec"]["nodeName"] = node
        pod["metadata"]["labels"] = pod["metadata"]["labels"] | {"wave": "old"}
    return work._replace(pods=work.pods[: len(places)])
