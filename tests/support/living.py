"""Manifests as a cluster in use has them: labelled nodes with images, the pods of Deployments, and a varied backlog."""

import random

from py_scheduler.model.keys import HOSTNAME, RACK, ZONE
from tests.support.scenario import GPU, affinity, group, node, pod, timestamp
from tests.support.teams import MODEL, fair_queue

TEAMS = [f"team-{number}" for number in range(10)]
POOLS, IMAGES, IMAGES_EACH, REPLICAS = 10, 300, 30, 50
GPU_TAINT = {"key": GPU, "value": "present", "effect": "NoSchedule"}
# Admission adds these to every pod.
TOLERATIONS = [
    {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
    for key in ("not-ready", "unreachable")
]


def image(number):
    return f"example/app-{number % IMAGES}:1"


def machine(number):
    """Six of the ten pools have GPUs, of two models, and a taint."""
    rng, rack = random.Random(number), number // 20
    pool = rack % POOLS
    gpus = 8 * (pool < 6)
    labels = {f"feature.example/{key}": f"v{rng.randrange(3)}" for key in "abcdefghijklmn"}
    labels |= {"pool": f"pool-{pool}", "kubernetes.io/os": "linux"} | ({MODEL: f"model-{pool % 2}"} if gpus else {})
    place = {"zone": f"zone-{rack // POOLS % 5}", "rack": f"rack-{rack}", "labels": labels}
    made = node(f"node-{number}", cpu=64, memory="512Gi", gpu=gpus, **place, taints=[GPU_TAINT] * bool(gpus))
    pulled = rng.sample(range(IMAGES), IMAGES_EACH)
    made["status"]["images"] = [{"names": [image(each)], "sizeBytes": (50 + each) << 20} for each in pulled]
    made["status"]["conditions"] = [{"type": "Ready", "status": "True", "lastHeartbeatTime": timestamp(0)}]
    return made


def replica_set(name, namespace):
    spec = {"selector": {"matchLabels": {"app": name}}}
    return {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "metadata": {"name": name, "namespace": namespace},
        "spec": spec,
    }


def owners(pods):
    """Of so many `running` pods."""
    return [replica_set(f"service-{n}", TEAMS[n % len(TEAMS)]) for n in range(-(-pods // REPLICAS))]


def running(number, nodes, *, ready=True):
    service = number // REPLICAS
    name, on = f"service-{service}", number % nodes
    conditions = [
        {"type": kind, "status": str(ready or "Ready" not in kind), "lastTransitionTime": timestamp(0)}
        for kind in ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    ]
    made = pod(
        f"running-{number}",
        cpu=f"{250 * (1 + service % 4)}m",
        memory=f"{1 + service % 5}Gi",
        gpu=int(number < nodes and on // 20 % POOLS < 6),
        on=f"node-{on}",
        namespace=TEAMS[service % len(TEAMS)],
        owner=("ReplicaSet", name),
        labels={"app": name, "pod-template-hash": f"h{service}"},
        tolerations=[*TOLERATIONS, {"key": GPU, "operator": "Exists"}],
        status={"conditions": conditions, "startTime": timestamp(0)},
    )
    (container,) = made["spec"]["containers"]
    container["image"] = image(service)
    requests = container["resources"]["requests"]
    held = {"resources": {"requests": requests}, "allocatedResources": requests}
    made["status"]["containerStatuses"] = [{"name": "main", "ready": ready, "image": image(service), **held}]
    return made


def job(number):
    """A pod, or one time in five a gang of 4 with its group. Each number has a shape of its own."""
    rng, app, team = random.Random(number), f"app-{number}", TEAMS[number % len(TEAMS)]
    gpus = rng.choice([0, 0, 1, 2])
    pool = f"pool-{rng.randrange(6 if gpus else POOLS)}"
    wish = {"weight": 10, "preference": {"matchExpressions": [{"key": "pool", "operator": "In", "values": [pool]}]}}
    spread = {"maxSkew": 1, "topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": app}}}
    rules = [
        {},
        {"nodeSelector": {"pool": pool}},
        {"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [wish]}}},
        {"affinity": affinity("podAntiAffinity", HOSTNAME, app=app)},
        {"affinity": affinity("podAffinity", ZONE, app=app)},
        {"topologySpreadConstraints": [spread | {"whenUnsatisfiable": "ScheduleAnyway"}]},
    ]
    fields = {"cpu": f"{100 + 10 * number}m", "memory": "2Gi", "gpu": gpus, "namespace": team, "labels": {"app": app}}
    fields |= rng.choice(rules) | {"tolerations": [*TOLERATIONS, {"key": GPU, "operator": "Exists"}]}
    groups = []
    if number % 5:
        pods = [pod(app, **fields)]
    else:
        groups = [group(app, 4, topology=rng.choice([None, ZONE, RACK]))]
        groups[0]["metadata"]["namespace"] = team
        pods = [pod(f"{app}-{member}", group=app, **fields) for member in range(4)]
    for each in pods:
        each["spec"]["containers"][0]["image"] = image(number)
    return groups + pods


def queues(nodes):
    return [fair_queue(team, nodes // 4) for team in TEAMS]
