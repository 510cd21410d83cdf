"""Draws what happens to a small, crowded cluster. The draws don't depend on what the engine decides."""

import random
from typing import NamedTuple

from py_scheduler.model import keys
from tests.support.scenario import NAMESPACE, affinity, composite, leaf, node, pod
from tests.support.storage import DRIVER, claim, mounts, storage_class, volume

TICKS = 40
PAUSES = (0.2, 1, 1, 5, 20, 70, 130, 700, 5000)  # seconds
MISHAPS = ("end", "end", "end", "fail", "delete", "cordon", "restart", "none", "none", "none")


class Tick(NamedTuple):
    now: float
    arrivals: list  # manifests
    mishap: str
    dice: float  # picks whom the mishap hits


def draw(seed):
    rng = random.Random(seed)
    names = [f"n{index}" for index in range(rng.randint(3, 6))]
    first = [
        node(name, cpu=rng.choice((2, 4, 4, 8)), gpu=rng.choice((0, 2)), rack=f"r{index % 2}")
        for index, name in enumerate(names)
    ]
    volumes = rng.random() < 0.6
    if volumes:
        first += [storage_class("local"), storage_class("new", DRIVER)]
        first += [volume(f"v{i}", size=rng.randint(1, 2), on=[rng.choice(names)]) for i in range(rng.randint(2, 12))]
    if rng.random() < 0.3:
        first.append(_disruption_budget(rng.randint(0, 2)))
    now = 1000.0
    yield Tick(now, first, "none", 0)
    for number in range(TICKS):
        now += rng.choice(PAUSES)
        arrivals = _Work(rng, f"w{number}", now, names, volumes).manifests() if rng.random() < 0.55 else []
        yield Tick(now, arrivals, rng.choice(MISHAPS), rng.random())


def _disruption_budget(allowed):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "budget", "namespace": NAMESPACE},
        "spec": {"selector": {"matchLabels": {"app": "a"}}},
        "status": {"disruptionsAllowed": allowed},
    }


class _Work:
    """A lone pod of ours or of another scheduler, or a tree."""

    def __init__(self, rng, name, now, nodes, volumes):
        self._rng, self._name, self._nodes = rng, name, nodes
        self._claims = []
        self._storage = rng.choice(("local", "local", "new")) if volumes and rng.random() < 0.4 else None
        self._each = {"created": now, "priority": rng.choice((0, 0, 1, 2, 3)), "labels": {"app": rng.choice("ab")}}
        if rng.random() < 0.2:
            self._each["activeDeadlineSeconds"] = rng.choice((60, 600))
        if rng.random() < 0.1:
            self._each["preemptionPolicy"] = "Never"
        self._owned = rng.random() < 0.5
        if self._owned:
            self._each["owner"] = ("StatefulSet", name)

    def manifests(self):
        rng, sort = self._rng, self._rng.random()
        if sort < 0.1:
            where = rng.choice(self._nodes)
            state = {"on": where} if rng.random() < 0.7 else {"status": {"nominatedNodeName": where}}
            return [pod(self._name, schedulerName="default-scheduler", **state, **self._each)]
        if sort < 0.45:
            made = [pod(self._name, **self._shape(), **self._volumes(), **self._each)]
        elif sort < 0.8:
            made = self._leaf().named(self._name)
        else:
            children = {f"{self._name}{letter}": self._leaf() for letter in "abc"[: rng.randint(2, 3)]}
            need = rng.choice((None, 1, 2, len(children)))
            made = composite(need, **self._rules(), **children).named(self._name)
        metadata = {"name": self._name, "namespace": NAMESPACE}
        owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata, "spec": {"replicas": 20}}
        return [owner] * self._owned + self._claims + made

    def _leaf(self):
        size = self._rng.randint(1, 4)
        need = self._rng.choice((size, size, size, max(1, size - 1), size + 1, None))
        pods = [self._volumes() for _ in range(size)]
        return leaf(need, pods, ranked=self._rng.random() < 0.3, **self._rules(), **self._shape(), **self._each)

    def _rules(self):
        return {"topology": self._rng.choice((None, None, None, keys.RACK)), "whole": self._rng.random() < 0.3}

    def _shape(self):
        shape = {"cpu": self._rng.choice((1, 1, 2, 3)), "gpu": self._rng.choice((0, 0, 0, 1))}
        if self._rng.random() < 0.1:
            shape["affinity"] = affinity("podAntiAffinity", keys.HOSTNAME, app="a")
        return shape

    def _volumes(self):
        if self._storage is None:
            return {}
        name = f"{self._name}-data{len(self._claims)}"
        self._claims.append(claim(name, self._storage, size=self._rng.randint(1, 2)))
        return {"volumes": mounts(name)}
