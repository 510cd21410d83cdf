"""Runs one random cluster through both schedulers. Each pod goes where kube-scheduler puts it, and the next follows."""

import copy
import json
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field

import msgspec
import numpy as np

from py_scheduler.config.loader import load
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.world import World
from py_scheduler.kube.api import Resource
from py_scheduler.model.kinds import KINDS
from py_scheduler.model.pods import State, decode_pod
from py_scheduler.model.settings import DEFAULT_FILTERS
from py_scheduler.plugins.registry import build_rules
from py_scheduler.sandbox.control_plane import Sandbox
from tests.conformance.generate import NAMESPACES, SCORES, STRATEGIES, Generator
from tests.conformance.reference import kube_scheduler

# A pod that names its node never reaches a scheduler, and claims have a comparison of their own.
NOT_COMPARED_HERE = ("NodeName", "DynamicResources", "NodeDeclaredFeatures")
FILTERS = tuple(name for name in DEFAULT_FILTERS if name not in NOT_COMPARED_HERE)
_USED = (
    *("Pod", "Node", "Service", "ReplicaSet", "StatefulSet", "ReplicationController", "PersistentVolumeClaim"),
    *("PersistentVolume", "StorageClass", "CSINode", "CSIDriver", "CSIStorageCapacity"),
)


@dataclass
class Tally:
    cases: int = 0
    placed: int = 0
    among_best: int = 0
    single_best: int = 0
    one_feasible: int = 0
    wrong_sets: list = field(default_factory=list)
    wrong_scores: list = field(default_factory=list)
    refused: Counter = field(default_factory=Counter)  # cases in which the filter refused a node
    alone: Counter = field(default_factory=Counter)  # and in which no other filter refused that node
    scored: Counter = field(default_factory=Counter)  # cases in which the score told nodes apart
    decided: Counter = field(default_factory=Counter)  # and in which the best nodes would differ without it

    def failures(self):
        failures = self.wrong_sets + self.wrong_scores
        if self.among_best < 0.99 * self.placed:
            failures.append("kube-scheduler's node was among our best in under 99% of cases")
        if self.single_best - self.one_feasible < self.placed / 2:
            failures.append("under half of the cases had a single best node among several")
        failures += [f"{name} never refused a node" for name in FILTERS if not self.refused[name]]
        return failures + [f"{name} never decided" for name in (*SCORES, *STRATEGIES) if not self.decided[name]]


@contextmanager
def control_plane():
    flags = ["--disable-admission-plugins=StorageObjectInUseProtection"]
    with Sandbox(controller_manager=False, kubelet=False, api_server_flags=flags) as sandbox:
        for name, labels in NAMESPACES.items():
            sandbox.client.create({"kind": "Namespace", "metadata": {"name": name, "labels": labels}})
        runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "heavy"}}
        sandbox.client.create(runtime | {"handler": "vm", "overhead": {"podFixed": {"cpu": "250m", "memory": "1Gi"}}})
        yield sandbox


def compare(sandbox, seed, cases, tally):
    client, generator = sandbox.client, Generator(seed)
    residents = [generator.resident(f"old-{index}") for index in range(len(generator.names))]
    pods = [generator.pod(f"pod-{index}") for index in range(cases)]
    _build(client, generator, residents, pods)
    rules = _our_rules(sandbox, generator.profiles)
    world = World(frozenset(rules))
    for name in (*_USED, "Namespace"):
        for found in client.list(_resource(name), namespace=""):
            world.put(KINDS[name].decode(msgspec.json.encode(found)))
    with kube_scheduler(sandbox, generator.profiles) as reference:
        for manifest in pods:
            name, namespace = manifest["metadata"]["name"], manifest["metadata"]["namespace"]
            if "schedulingGates" in manifest["spec"]:
                created = client.patch("Pod", name, {"spec": {"schedulingGates": None}}, namespace=namespace)
            else:
                created = client.create(manifest)
            pod, answer = decode_pod(msgspec.json.encode(created)), reference.answer(namespace, name)
            created["spec"].pop("resources", None)
            stripped = decode_pod(msgspec.json.encode(created))
            _judge(f"seed {seed}, {name}", pod, stripped, rules[pod.scheduler], Nodes(world.cluster), answer, tally)
            if answer.node:
                world.put(msgspec.structs.replace(pod, state=State.BOUND, node=answer.node))
            else:
                client.delete("Pod", name, namespace=namespace, force=True)
    for resource in map(_resource, _USED):
        for namespace in (*NAMESPACES, "default") if resource.namespaced else (None,):
            if (resource.kind, namespace) != ("Service", "default"):
                options = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
                client.run(client.api.delete(resource.path(namespace), options=options))


def _resource(name):
    kind = KINDS[name]
    return Resource(kind.group, kind.versions[0], kind.plural, kind.kind, kind.namespaced)


def _build(client, generator, residents, pods):
    dice, storage = generator.dice, generator.storage
    client.create_all([*generator.nodes, *generator.controllers(), *residents])
    owners = {}
    for pod in pods:  # An ephemeral claim names its pod's UID, so that pod must exist already, and wait for its turn.
        if claims := storage.ephemeral.get(pod["metadata"]["name"]):
            pod["spec"]["schedulingGates"] = [{"name": "example.com/turn"}]
            meta = client.create(pod)["metadata"]
            owner = {"apiVersion": "v1", "kind": "Pod", "name": meta["name"], "uid": meta["uid"], "controller": True}
            owners |= dict.fromkeys(claims, owner)
    for each in storage.objects:
        if owner := owners.get(each["metadata"]["name"]):
            each["metadata"]["ownerReferences"] = [owner]
    for each in client.create_all(storage.objects):
        if each["kind"] == "PersistentVolume" and "claimRef" not in each["spec"] and dice.chance(0.9):
            status = {"status": {"phase": "Available"}}
            client.patch(each["kind"], each["metadata"]["name"], status, subresource="status")
    for pod in residents:
        name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        if dice.chance(0.15):
            client.delete("Pod", name, namespace=namespace)
        elif dice.chance(0.3):
            status = {"phase": "Succeeded"} if dice.chance(0.3) else generator.resized(pod)
            client.patch("Pod", name, {"status": status}, namespace=namespace, subresource="status")


def _our_rules(sandbox, profiles):
    profiles = copy.deepcopy(profiles)
    for profile in profiles:
        profile["plugins"]["multiPoint"].setdefault("disabled", []).append({"name": "AcceleratorPacking"})
    header = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    path = sandbox.directory / "ours.json"
    path.write_text(json.dumps(header | {"profiles": profiles}))
    return build_rules(load(str(path)).settings)


def _judge(case, pod, stripped, rules, nodes, answer, tally):
    """`stripped` is the pod without its pod-level requests, which is how kube-scheduler 1.34 scores its fit."""
    tally.cases += 1
    masks, reasons = {}, []
    for plugin, refusal in rules.refusals(pod, nodes):
        name = type(plugin).__name__
        masks[name] = masks.get(name, False) | refusal.nodes
        reasons.append(f"{list(nodes.where(refusal.nodes).names)} {refusal.reason}")
    refusers = sum(mask.astype(int) for mask in masks.values())
    tally.refused.update(list(masks))
    tally.alone.update(name for name, mask in masks.items() if (mask & (refusers == 1)).any())
    feasible = nodes.where(rules.feasible(pod, nodes))
    if set(feasible.names) != answer.feasible:
        tally.wrong_sets.append(
            f"{case}: feasible for us {list(feasible.names)} ({'; '.join(reasons)}), "
            f"for kube-scheduler {sorted(answer.feasible)} ({answer.why})"
        )
        return
    if answer.node is None:
        return
    scores = rules.weighted_scores(pod, feasible)
    total = rules.total(pod, feasible)
    best = total == total.max()
    tally.placed += 1
    if answer.node in feasible.where(best).names:
        tally.among_best += 1
    elif stripped.shape is pod.shape:
        tally.wrong_scores.append(f"{case}: {answer.node} is not among our best, {list(feasible.where(best).names)}")
    tally.single_best += best.sum() == 1
    tally.one_feasible += len(feasible) == 1
    nothing = np.zeros(len(feasible))
    for name in SCORES:
        ours = scores.get(name, nothing)
        expected = rules.weighted_scores(stripped, feasible).get(name, nothing) if name == "NodeResourcesFit" else ours
        theirs = np.array([answer.scores[name].get(node, 0) for node in feasible.names])
        if np.ptp(expected - theirs):  # The same offset for every node changes nothing.
            tally.wrong_scores.append(f"{case}: {name} gives {expected.tolist()}, kube-scheduler {theirs.tolist()}")
        rest = total - ours
        for label in (name, rules.profile.fit.strategy) if name == "NodeResourcesFit" else (name,):
            tally.scored[label] += np.ptp(ours) > 0
            tally.decided[label] += (best != (rest == rest.max())).any()
