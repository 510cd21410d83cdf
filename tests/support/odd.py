"""Draws objects that the API server accepts and nobody would write: long lists, wide selectors, knots of groups."""

import random

from py_scheduler.engine import limits
from py_scheduler.model import keys
from tests.support.scenario import NAMESPACE, group, pod

TOPOLOGIES = (keys.HOSTNAME, keys.ZONE, keys.RACK, "example.com/absent")
LABELS = ("app", keys.POD_GROUP, "example.com/absent")


class Odd:
    def __init__(self, seed, node_count):
        self._rng = random.Random(seed)
        self._name = f"odd-{seed}"
        self._node_count = node_count

    def manifests(self):
        return self._rng.choice((self._lone, self._lone, self._gang, self._gang, self._knot, self._budgets))()

    def _how_many(self, limit):
        """Mostly a few, and now and then as many as are allowed, or one more."""
        return self._rng.choice((1, 1, 2, 3, limit // 8, limit, limit + 1))

    def _lone(self):
        return [pod(self._name, **self._fields())]

    def _gang(self):
        rng, size = self._rng, self._rng.choice((2, 8, 40, 300))
        fields, unlike = self._fields(), rng.random() < 0.4
        own = [{"memory": f"{1 + index}Mi"} if unlike else {} for index in range(size)]
        rules = {
            "topology": rng.choice((None, None, *TOPOLOGIES)),
            "preferred": rng.sample(TOPOLOGIES, rng.randint(0, 3)),
        }
        pods = [pod(f"{self._name}-{index}", group=self._name, **fields | each) for index, each in enumerate(own)]
        return [group(self._name, rng.choice((1, size, size, size + 1)), whole=rng.random() < 0.3, **rules), *pods]

    def _knot(self):
        """Composites with parents drawn at random: cycles, chains, stars and parents that don't exist."""
        rng, count = self._rng, self._rng.choice((2, 5, 50, 500))
        names = [f"{self._name}-{index}" for index in range(count + 1)]
        parent_of = rng.choice(
            (lambda at: names[at + 1], lambda at: rng.choice(names), lambda at: names[0] if at else None)
        )
        made = [
            group(name, rng.choice((None, 1)), kind="CompositePodGroup", parent=parent_of(at))
            for at, name in enumerate(names[:-1])
        ]
        for name in rng.sample(names, min(count, 20)):
            made += [group(f"{name}-leaf", 1, parent=name), pod(f"{name}-pod", cpu="1m", group=f"{name}-leaf")]
        return made

    def _budgets(self):
        kind = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "status": {"disruptionsAllowed": 0}}
        names = [f"{self._name}-{index}" for index in range(self._rng.choice((1, 30, 300)))]
        made = [
            kind | {"metadata": {"name": name, "namespace": NAMESPACE}, "spec": {"selector": self._selector()}}
            for name in names
        ]
        return [*made, pod(self._name, cpu=8, priority=10)]

    def _fields(self):
        rng = self._rng
        fields = {
            "cpu": rng.choice(("1m", 1, 3, "9E")),
            "priority": rng.choice((0, 0, 10)),
            "labels": {"app": self._name},
        }
        for oddity in rng.sample((self._terms, self._spreads, self._node_terms, self._tolerations, self._resources), 2):
            for name, value in oddity().items():
                fields[name] = fields[name] | value if name == "affinity" and name in fields else value
        return fields

    def _selector(self):
        rng = self._rng
        operator = rng.choice(("In", "NotIn", "Exists", "DoesNotExist"))
        rule = {"key": rng.choice(LABELS), "operator": operator}
        if operator in ("In", "NotIn"):
            rule["values"] = [self._name, *(f"service-{rng.randrange(1000)}" for _ in range(rng.choice((0, 3, 1000))))]
        return {"matchExpressions": [rule]} if rng.random() < 0.9 else {}

    def _terms(self):
        rng, terms = self._rng, []
        for _ in range(self._how_many(limits.MOST_TERMS)):
            where = rng.choice(({}, {"namespaceSelector": {}}, {"namespaces": [NAMESPACE, *map(str, range(100))]}))
            terms.append({"topologyKey": rng.choice(TOPOLOGIES), "labelSelector": self._selector(), **where})
        rules = {"requiredDuringSchedulingIgnoredDuringExecution": terms}
        if rng.random() < 0.5:
            weighted = [{"weight": 100, "podAffinityTerm": term} for term in terms]
            rules = {"preferredDuringSchedulingIgnoredDuringExecution": weighted}
        return {"affinity": {rng.choice(("podAffinity", "podAntiAffinity")): rules}}

    def _spreads(self):
        rng = self._rng
        every = [*TOPOLOGIES, *(f"example.com/key-{index}" for index in range(limits.MOST_TERMS))]
        hard = rng.choice(("DoNotSchedule", "ScheduleAnyway"))
        return {
            "topologySpreadConstraints": [
                {
                    "maxSkew": rng.choice((1, 2**31 - 1)),
                    "topologyKey": key,
                    "whenUnsatisfiable": hard,
                    "labelSelector": self._selector(),
                }
                for key in every[: self._how_many(limits.MOST_TERMS)]
            ]
        }

    def _node_terms(self):
        rng, count = self._rng, self._how_many(limits.MOST_REQUIREMENTS)
        terms = []
        for _ in range(count):
            names = [f"n{rng.randrange(2 * self._node_count)}" for _ in range(rng.choice((1, 20_000 // count)))]
            terms.append(
                {"matchExpressions": [{"key": keys.HOSTNAME, "operator": rng.choice(("In", "NotIn")), "values": names}]}
            )
        return {
            "affinity": {
                "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
            }
        }

    def _tolerations(self):
        count = self._how_many(limits.MOST_TOLERATIONS)
        return {"tolerations": [{"key": f"example.com/taint-{index}", "operator": "Exists"} for index in range(count)]}

    def _resources(self):
        count = self._rng.choice((0, 0, 1, self._how_many(limits.MOST_RESOURCES)))
        return {"resources": {f"example.com/thing-{index}": "1" for index in range(count)}}
