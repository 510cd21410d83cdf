"""Seeded clusters with devices, and pods with claims.

It leaves out what docs/conformance.md lists as different: pools that are incomplete or invalid, selectors that fail,
`distinctAttribute`, `All` under a constraint, one shareable device twice in a request, and a claim beside an extended
resource.
"""

import random

from py_scheduler.sandbox.devices import (
    GPU_DRIVER,
    NIC_DRIVER,
    PCIE_ROOT,
    classes,
    device,
    device_class,
    resource_slice,
)
from py_scheduler.sandbox.nodes import node
from tests.support.cluster import pod
from tests.support.devices import ask, claim, uses, wanting

NAMESPACE = "admins"
A, C = (f"device.{field}['{GPU_DRIVER}']" for field in ("attributes", "capacity"))
SELECTORS = (
    f"{A}.model == 'new'",
    f"{A}.model.matches('^o')",
    f"{A}.?fast.orValue(false)",
    f"{A}.index % 2 == 0",
    f"{C}.memory.isGreaterThan(quantity('40Gi'))",
    f"{A}.firmware.isLessThan(semver('2.0.0'))",
)
POLICIES = (
    {},
    {"requestPolicy": {"default": "10Gi", "validRange": {"min": "10Gi", "step": "10Gi", "max": "40Gi"}}},
    {"requestPolicy": {"default": "20Gi", "validValues": ["20Gi", "40Gi"]}},
)
SIZES = ("40Gi", "80Gi")
PARTS = {"whole": (0, 1, 2, 3), "left": (0, 1), "right": (2, 3), "first": (0,), "second": (1,), "last": (3,)}
IN_ZONE = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "row", "operator": "In", "values": ["a"]}]}]}


class Generator:
    """`features` collects what the latest pod uses."""

    def __init__(self, seed, gates):
        self._rng, self._gates = random.Random(seed), gates
        self._names = [f"node-{index}" for index in range(self._rng.randint(8, 14))]
        self.shared = []  # the names of claims that a later pod may use too
        self.features = set()

    def cluster(self):
        rng = self._rng
        yield from classes()
        yield device_class("parts", f"{A}.?type.orValue('') == 'part'")
        yield device_class("shares", "device.driver == 'shares.example.com'")
        yield device_class("links", "device.driver == 'links.example.com'")
        for name in self._names:
            plugin = self._gates and rng.random() < 0.15
            yield node(name, cpu=64, gpus=2 * plugin, labels={"row": rng.choice("ab")})
            yield from () if plugin else self._local(name)
        links = [device(f"link-{index}", {PCIE_ROOT: f"root-{index % 2}"}) for index in range(3)]
        yield resource_slice("links.example.com", "everywhere", links[:2], allNodes=True)
        yield resource_slice("links.example.com", "row", links, nodeSelector=IN_ZONE)
        if self._gates:
            reaches = ({"nodeName": self._names[0]}, {"nodeSelector": IN_ZONE}, {"allNodes": True})
            each = [link | reach for link, reach in zip(links, reaches, strict=True)]
            yield resource_slice("links.example.com", "mixed", each, perDeviceNodeSelection=True)
            rule = {"deviceSelector": {"pool": self._names[1]}, "taint": {"key": "worn", "effect": "NoSchedule"}}
            yield {
                "apiVersion": "resource.k8s.io/v1alpha3",
                "kind": "DeviceTaintRule",
                "metadata": {"name": "worn"},
                "spec": rule,
            }

    def _local(self, name):
        rng = self._rng
        # With the gates, kube-scheduler 1.34.3 checks the capacity of the wrong device of a slice, and crashes if a
        # request spans slices. So there a node's GPUs are of one size, and in one slice.
        sizes = [rng.choice(SIZES)] if self._gates else SIZES
        gpus = [self._gpu(index, sizes) for index in range(rng.randint(0, 6))]
        cut = 0 if self._gates else rng.randint(0, len(gpus))
        for part, (generation, count, some) in enumerate(
            [(1, 1, [self._gpu(9, sizes)]), (2, 2, gpus[:cut]), (2, 2, gpus[cut:])]
        ):
            found = resource_slice(GPU_DRIVER, name, some, nodeName=name)
            found["spec"]["pool"] |= {"generation": generation, "resourceSliceCount": count}
            yield found | {"metadata": {"name": f"{name}-{part}"}}
        nics = [device(f"nic-{at}", {PCIE_ROOT: f"root-{rng.randrange(3)}"}) for at in range(rng.randint(0, 3))]
        yield resource_slice(NIC_DRIVER, name, nics, nodeName=name)
        if self._gates and rng.random() < 0.5:
            slots = {f"slot-{slot}": {"value": "1"} for slot in range(4)}
            parts = [
                device(
                    part,
                    {"type": "part", "size": len(used)},
                    consumesCounters=[{"counterSet": "card", "counters": {f"slot-{n}": {"value": "1"} for n in used}}],
                )
                for part, used in PARTS.items()
            ]
            yield resource_slice(
                GPU_DRIVER, f"{name}-card", parts, nodeName=name, sharedCounters=[{"name": "card", "counters": slots}]
            )
        if self._gates and rng.random() < 0.5:
            capacity = {"memory": {"value": "80Gi", **rng.choice(POLICIES)}}
            shared = device("big", {}, capacity=capacity, allowMultipleAllocations=True)
            yield resource_slice("shares.example.com", name, [shared], nodeName=name)

    def _gpu(self, index, sizes):
        rng = self._rng
        attributes = {"type": "gpu", "index": index, "model": rng.choice(("new", "old"))}
        attributes |= {PCIE_ROOT: f"root-{rng.randrange(3)}"} if rng.random() < 0.9 else {}
        attributes |= {"fast": True} if rng.random() < 0.4 else {}
        found = device(f"gpu-{index}", attributes, capacity={"memory": {"value": rng.choice(sizes)}})
        found["attributes"]["firmware"] = {"version": rng.choice(("1.9.0", "2.0.0-rc.1", "2.0.0"))}
        if self._gates and rng.random() < 0.15:
            found["taints"] = [
                {"key": "worn", "value": rng.choice("ab"), "effect": rng.choice(("NoSchedule", "NoExecute"))}
            ]
        return found

    def pod(self, name):
        """Its new claims, and the pod."""
        rng, self.features = self._rng, set()
        gpus = rng.randint(1, 2) if self._gates and self._chance(0.12, "extended resource") else 0
        if not gpus and self._chance(0.05, "admin access"):
            claims = [claim(name, namespace=NAMESPACE, gpu=ask(rng.choice((1, 3, "all")), adminAccess=True))]
        else:
            count = 2 if self._chance(0.15, "several claims") else 0 if gpus else 1
            claims = [claim(f"{name}-{at}", self._spec(), namespace=NAMESPACE) for at in range(count)]
        names = [each["metadata"]["name"] for each in claims]
        if self.shared and not gpus and "admin access" not in self.features and self._chance(0.1, "allocated claim"):
            names[:1] = [rng.choice(self.shared)]
        found = pod(name, gpus=gpus, schedulerName="default-scheduler", **uses(*names))
        found["metadata"]["namespace"] = NAMESPACE
        return claims, found

    def _spec(self):
        rng = self._rng
        if self._chance(0.08, "all"):
            return wanting(gpu=ask("all", *self._selectors()))
        requests = {f"r{index}": self._request() for index in range(rng.choice((1, 1, 2, 3)))}
        constraints = []
        if self._chance(0.3, "matchAttribute"):
            names = [f"{n}/second" if "second" in r and rng.random() < 0.5 else n for n, r in requests.items()]
            attribute = rng.choice((PCIE_ROOT, PCIE_ROOT, f"{GPU_DRIVER}/model"))
            constraints.append({"matchAttribute": attribute, "requests": rng.sample(names, rng.randint(0, len(names)))})
        return wanting(constraints=constraints, **requests)

    def _request(self):
        return {"first": self._ask(), "second": self._ask()} if self._chance(0.2, "firstAvailable") else self._ask()

    def _ask(self):
        rng = self._rng
        if self._chance(0.15, "another driver"):
            return ask(of=NIC_DRIVER)
        if self._chance(0.08, "network devices"):
            return ask(rng.randint(1, 2), of="links")
        if self._gates and self._chance(0.15, "counters"):
            return ask(rng.randint(1, 2), f"{A}.size {rng.choice(('== 1', '== 2', '> 1'))}", of="parts")
        if self._gates and self._chance(0.15, "shared capacity"):
            amount = rng.choice((None, "5Gi", "15Gi", "35Gi", "50Gi"))
            return ask(of="shares", **{"capacity": {"requests": {"memory": amount}}} if amount else {})
        fields = {}
        if self._gates and self._chance(0.25, "tolerations"):
            fields["tolerations"] = [
                rng.choice(
                    (
                        {"operator": "Exists"},
                        {"key": "worn", "value": "a"},
                        {"operator": "Exists", "effect": "NoExecute"},
                    )
                )
            ]
        if self._gates and self._chance(0.1, "capacity of a whole device"):
            fields["capacity"] = {"requests": {"memory": "50Gi"}}
        return ask(rng.choice((1, 1, 1, 2, 3)), *self._selectors(), **fields)

    def _selectors(self):
        return self._rng.sample(SELECTORS, self._rng.randint(1, 2)) if self._chance(0.4, "selectors") else ()

    def _chance(self, odds, feature):
        if happens := self._rng.random() < odds:
            self.features.add(feature)
        return happens
