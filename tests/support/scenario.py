"""Declares clusters and trees for the engine, as the manifests that a user would write.

cluster = nodes(1, cpu=4)
job = composite(need=2, workers=leaf(need=2, pods=6), servers=leaf(need=2, pods=2))
assert schedule(cluster, job).bound == {"workers": 2, "servers": 2}
"""

import itertools
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime

import msgspec

from py_scheduler.engine.decisions import Evict, Wait
from py_scheduler.engine.offline import next_decision, run_to_rest
from py_scheduler.engine.pace import LIVE
from py_scheduler.engine.scheduler import Scheduler
from py_scheduler.model import keys
from py_scheduler.model.kinds import kind_of
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import State
from py_scheduler.model.settings import Settings
from py_scheduler.plugins.registry import build_rules

NAMESPACE = "default"
GPU = "nvidia.com/gpu"


def timestamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _amounts(**amounts):
    return {GPU if name == "gpu" else name: str(value) for name, value in amounts.items() if value}


def node(name, *, cpu=4, memory="64Gi", gpu=0, pods=110, zone=None, rack=None, labels=None, resources=None, **spec):
    places = {key: value for key, value in {keys.ZONE: zone, keys.RACK: rack}.items() if value}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {keys.HOSTNAME: name, **places, **(labels or {})}},
        "spec": spec,
        "status": {"allocatable": _amounts(cpu=cpu, memory=memory, gpu=gpu, pods=pods) | (resources or {})},
    }


def nodes(count, prefix="n", **fields):
    return [node(f"{prefix}{index}", **fields) for index in range(count)]


def pod(
    name,
    *,
    cpu=1,
    memory=0,
    gpu=0,
    resources=None,
    group=None,
    on=None,
    labels=None,
    annotations=None,
    created=0,
    owner=None,
    phase=None,
    deleted=None,
    status=None,
    port=None,
    namespace=NAMESPACE,
    **spec,
):
    """`owner` is a kind and a name; further keywords go into the spec."""
    container = {"name": "main", "image": "example/app"}
    container["resources"] = {"requests": _amounts(cpu=cpu, memory=memory, gpu=gpu) | (resources or {})}
    if port:
        container["ports"] = [{"containerPort": port, "hostPort": port}]
    metadata = {
        "name": name,
        "namespace": namespace,
        "creationTimestamp": timestamp(created),
        "labels": {**({keys.POD_GROUP: group} if group else {}), **(labels or {})},
        "annotations": annotations or {},
    }
    if owner:
        kind, owner_name = owner
        version = "batch/v1" if kind == "Job" else "apps/v1"
        uid = f"{kind}/{namespace}/{owner_name}"
        metadata["ownerReferences"] = [
            {"apiVersion": version, "kind": kind, "name": owner_name, "uid": uid, "controller": True}
        ]
    if deleted is not None:
        metadata["deletionTimestamp"] = timestamp(deleted)
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": {"schedulerName": keys.SCHEDULER_NAME, "containers": [container], "nodeName": on or "", **spec},
        "status": {"phase": phase or ("Running" if on else "Pending"), **(status or {})},
    }


def affinity(kind, key, **labels):
    """A required `podAffinity` or `podAntiAffinity` term, for a pod's `affinity`."""
    term = {"topologyKey": key, "labelSelector": {"matchLabels": labels}}
    return {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def group(name, need=None, *, kind="PodGroup", parent=None, topology=None, preferred=(), whole=False, **spec):
    """Without `need` the policy is basic. `whole` is `disruptionMode: all`."""
    minimum = "minCount" if kind == "PodGroup" else "minGroupCount"
    spec["schedulingPolicy"] = {"gang": {minimum: need}} if need else {"basic": {}}
    constraints = {"topology": [topology] if topology else [], "preferredTopology": preferred}
    if constraints := {sort: [{"key": key} for key in levels] for sort, levels in constraints.items() if levels}:
        spec["schedulingConstraints"] = constraints
    if parent:
        spec["parentCompositePodGroupName"] = parent
    if whole:
        spec["disruptionMode"] = {"all": {}}
    metadata = {"name": name, "namespace": NAMESPACE}
    return {"apiVersion": keys.API_VERSION, "kind": kind, "metadata": metadata, "spec": spec}


@dataclass
class Part:
    """A subtree that gets its name from its parent. At the top it is called `job`, unless it is `named`."""

    fields: dict
    pods: list = field(default_factory=list)
    children: dict = field(default_factory=dict)

    def named(self, name, parent=None):
        manifests = [group(name, parent=parent, **self.fields)]
        manifests += [pod(f"{name}-{index}", group=name, **fields) for index, fields in enumerate(self.pods)]
        return manifests + [item for child, part in self.children.items() for item in part.named(child, name)]


def leaf(need=None, pods=None, *, topology=None, preferred=(), whole=False, spec=None, ranked=False, **each):
    """`pods` is a number, or a list with each pod's own fields. Further keywords go to every pod."""
    own = pods if isinstance(pods, list) else [{}] * (need if pods is None else pods)
    ranks = [{"annotations": {"batch.kubernetes.io/job-completion-index": str(rank)}} for rank in range(len(own))]
    fields = {"need": need, "topology": topology, "preferred": preferred, "whole": whole, **(spec or {})}
    return Part(fields, [each | (rank if ranked else {}) | mine for mine, rank in zip(own, ranks, strict=True)])


def composite(need=None, *, topology=None, preferred=(), whole=False, spec=None, **children):
    fields = {"need": need, "topology": topology, "preferred": preferred, "whole": whole, **(spec or {})}
    return Part({"kind": "CompositePodGroup", **fields}, children=children)


def flatten(items):
    if isinstance(items, Part):
        return items.named("job")
    return [items] if isinstance(items, dict) else list(itertools.chain.from_iterable(map(flatten, items)))


def record(manifest):
    """The manifest as the engine reads it. Its UID follows from its name, unless it has one."""
    meta = manifest["metadata"]
    uid = meta.get("uid") or f"{manifest['kind']}/{meta.get('namespace', '')}/{meta['name']}"
    raw = msgspec.json.encode({**manifest, "metadata": {**meta, "uid": uid}})
    return kind_of(manifest["apiVersion"], manifest["kind"]).decode(raw)


class Scenario:
    """The engine on a virtual clock. Every bind succeeds, and victims are gone at once."""

    def __init__(self, settings=None, pace=LIVE):
        settings = settings or Settings()
        self.scheduler = Scheduler(settings, build_rules(settings), pace)
        self.world = self.scheduler.world
        self.now = 0.0
        self.decisions = []
        self.reasons = {}  # the last message for each pod that was told to wait
        self.evicted = []
        self._statuses = {}

    def put(self, *items):
        for manifest in flatten(items):
            self.world.put(record(manifest))
        return self

    def delete(self, kind, *names):
        for name in names:
            self.world.delete(kind, f"{kind}/{'' if kind == 'Node' else NAMESPACE}/{name}")
        return self

    def pod(self, name):
        return self.world.pods[f"Pod/{NAMESPACE}/{name}"]

    def turn(self, state, *names):
        for name in names:
            self.world.put(msgspec.structs.replace(self.pod(name), state=state))
        return self

    def run(self, seconds=2.0):
        for decision in run_to_rest(self.scheduler, self.now, seconds):
            self.decisions.append(decision)
            if isinstance(decision, Wait):
                if decision.verdict.error and "internal error" in decision.verdict.message:
                    raise decision.verdict.error
                self.reasons |= {waiting.name: decision.verdict.message for waiting in decision.pods}
            elif isinstance(decision, Evict):
                self.evicted += [victim.name for victim in decision.victims]
        self.now += seconds
        return self

    def next(self):
        """The next decision, which is not carried out."""
        return next_decision(self.scheduler, self.now)

    def decide(self, seconds=0.0):
        """Moves the clock and returns the decisions, without carrying any out. Victims stay, as terminating."""
        self.now += seconds
        decisions = list(iter(self.next, None))
        for decision in decisions:
            if isinstance(decision, Wait):
                assert decision.verdict.error is None
                self.reasons |= {waiting.name: decision.verdict.message for waiting in decision.pods}
        return decisions

    @property
    def placed(self):
        """The node of each bound pod."""
        return {found.name: found.node for found in self.world.pods.values() if found.state is State.BOUND}

    @property
    def bound(self):
        """How many pods are bound in each leaf that has any."""
        leaves = self.world.forest.leaf_of
        pods = self.world.pods
        return dict(Counter(ref.name for uid, ref in leaves.items() if pods[uid].state is State.BOUND))

    def domains(self, key, prefix=""):
        """The values of a label on the nodes of the bound pods whose names begin so."""
        labels = {name: found.labels for name, found in self.world.cluster.nodes.items()}
        return {labels[on].get(key) for name, on in self.placed.items() if name.startswith(prefix)}

    def changed_groups(self):
        return list(self.scheduler.view(self.scheduler.take_changed()).groups.values())

    def status(self, name):
        self._statuses |= {found.ref.name: status for found, status, _ in self.changed_groups()}
        return self._statuses[name]

    def verdict(self, name, kind="PodGroup"):
        return self.scheduler.verdict(Ref(kind, NAMESPACE, name))


def schedule(*items, settings=None):
    return Scenario(settings).put(*items).run()
