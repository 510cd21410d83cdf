"""Seeded random clusters, profiles and pods. Few names and values are used, so that rules meet each other often."""

import random

from py_scheduler.model.keys import HOSTNAME, RACK, ZONE
from tests.conformance.volumes import Storage

GPU = "nvidia.com/gpu"
NAMESPACES = {"red": {"team": "ml"}, "blue": {"team": "web"}}
APPS = ("web", "db", "cache", "train")
ZONES = ("a", "b", "c")
IMAGES = {"example/small:1": 40, "example/app:latest": 600, "example/cuda:12": 2500, "host:5000/tools:latest": 900}
STRATEGIES = ("LeastAllocated", "MostAllocated", "RequestedToCapacityRatio")
SCORES = (
    "TaintToleration",
    "NodeAffinity",
    "NodeResourcesFit",
    "PodTopologySpread",
    "InterPodAffinity",
    "NodeResourcesBalancedAllocation",
    "ImageLocality",
)
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class Dice(random.Random):
    def chance(self, probability):
        return self.random() < probability

    def one(self, *options):
        return self.choice(options)

    def some(self, options, most=2):
        return self.sample(list(options), self.randint(1, most))

    def maybe(self, **fields):
        """Each field is a probability and a value."""
        return {name: value for name, (probability, value) in fields.items() if self.chance(probability)}


class Generator:
    def __init__(self, seed):
        self.dice = dice = Dice(seed)
        self.names = [f"n{index}" for index in range(dice.randint(6, 16))]
        self.nodes = [self._node(name) for name in self.names]
        self.storage = Storage(dice, self.names, ZONES)
        self.profiles = [self._profile(strategy) for strategy in STRATEGIES]

    def controllers(self):
        """What the default spread constraints look at."""
        template = {"spec": {"containers": [{"name": "main", "image": "example/app"}]}}
        for namespace in NAMESPACES:
            spec = {"selector": {"app": self.dice.choice(APPS)}, "clusterIP": "None"}
            yield {"apiVersion": "v1", "kind": "Service", "metadata": _meta("front", namespace), "spec": spec}
            for app in APPS:
                for kind, version in _OWNERS.items():
                    labels = {"app": app}
                    selector = labels if version == "v1" else {"matchLabels": labels}
                    spec = {"selector": selector, "template": {"metadata": {"labels": labels}, **template}}
                    yield {"apiVersion": version, "kind": kind, "metadata": _meta(app, namespace), "spec": spec}

    def resident(self, name):
        """A pod that is on a node from the start, whether or not it fits there."""
        pod = self.pod(name, unbound_claims=False)
        pod["spec"]["nodeName"] = self.dice.choice(self.names)
        return pod

    def resized(self, pod):
        """A status that shows other resources than the spec."""
        dice = self.dice
        statuses = [
            {
                "name": container["name"],
                "resources": {"requests": {"cpu": dice.one("100m", "2"), "memory": dice.one("64Mi", "3Gi")}},
                "allocatedResources": {"cpu": dice.one("100m", "3")},
            }
            for container in pod["spec"]["containers"]
        ]
        pending = {"type": "PodResizePending", "status": "True", "reason": dice.one("Infeasible", "Deferred")}
        return {"containerStatuses": statuses, "conditions": [pending]}

    def pod(self, name, *, unbound_claims=True):
        dice = self.dice
        namespace, app = dice.one("red", "red", "blue"), dice.choice(APPS)
        metadata = _meta(name, namespace) | {"labels": {"app": app, **dice.maybe(rev=(0.7, dice.one("1", "2")))}}
        if dice.chance(0.3):
            kind, version = dice.choice(list(_OWNERS.items()))
            owner = {"apiVersion": version, "kind": kind, "name": app, "uid": app, "controller": True}
            metadata["ownerReferences"] = [owner]
        sidecar = {"restartPolicy": (0.5, "Always")}
        spec = {
            "schedulerName": dice.choice(self.profiles)["schedulerName"],
            "containers": [self._container(f"c{index}") for index in range(dice.one(1, 1, 1, 2))],
            "affinity": dice.maybe(
                nodeAffinity=(0.35, self._node_affinity()),
                podAffinity=(0.2, self._pod_affinity(0.5)),
                podAntiAffinity=(0.25, self._pod_affinity(0.3)),
            ),
            **dice.maybe(
                initContainers=(0.2, [self._container(f"i{n}") | dice.maybe(**sidecar) for n in range(dice.one(1, 3))]),
                nodeSelector=(0.08, {"disk": dice.one("ssd", "hdd")}),
                tolerations=(0.5, [self._toleration() for _ in range(dice.one(1, 2))]),
                topologySpreadConstraints=(0.3, self._spreads(app)),
                runtimeClassName=(0.08, "heavy"),
            ),
        }
        if dice.chance(0.05):
            spec["resources"] = {"requests": dice.one({"cpu": "5"}, {"memory": "10Gi"}, {"cpu": "6", "memory": "9Gi"})}
        if dice.chance(0.35):
            spec["volumes"] = self.storage.volumes_for(name, namespace, unbound_claims)
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}

    def _node(self, name):
        dice = self.dice
        places = {HOSTNAME: (0.95, name), ZONE: (0.88, dice.choice(ZONES)), RACK: (0.8, f"r{dice.randint(0, 4)}")}
        labels = dice.maybe(**places, disk=(0.8, dice.one("ssd", "hdd")), gen=(0.8, dice.one("1", "3", "10", "x")))
        if dice.chance(0.1):
            labels["failure-domain.beta.kubernetes.io/zone"] = dice.choice(ZONES)
        allocatable = {
            "cpu": dice.one("4", "7500m", "16", "32", "64"),
            "memory": dice.one("8Gi", "16G", "33554432Ki", "128Gi"),
            "pods": dice.one("6", "110", "110", "110"),
            **dice.maybe(**{GPU: (0.5, dice.one("0", "4", "8")), "hugepages-2Mi": (0.5, "1Gi")}),
            **dice.maybe(**{"ephemeral-storage": (0.8, "20Gi")}),
        }
        taints = [
            {"key": key, "value": dice.one("", "x"), "effect": effect}
            for key, effect, probability in _TAINTS
            if dice.chance(probability)
        ]
        images = [{"names": [image], "sizeBytes": size << 20} for image, size in IMAGES.items() if dice.chance(0.4)]
        return {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": name, "labels": labels},
            "spec": {"taints": taints, "unschedulable": dice.chance(0.07)},
            "status": {"capacity": allocatable, "allocatable": allocatable, "images": images},
        }

    def _container(self, name):
        dice = self.dice
        limits = dice.maybe(**{GPU: (0.08, dice.one("1", "2"))})
        requests = dice.maybe(
            cpu=(0.8, dice.one("0", "50m", "0.25", "500m", "1")),
            memory=(0.75, dice.one("0", "100M", "512Mi", "1.5Gi", "1e9")),
            **{"ephemeral-storage": (0.08, "6Gi")},
        )
        if "cpu" in requests and dice.chance(0.03):
            limits["hugepages-2Mi"] = "400Mi"
        ports = []
        if dice.chance(0.12):
            address = dice.maybe(hostIP=(0.5, dice.one("0.0.0.0", "127.0.0.1", "127.0.0.2")), protocol=(0.2, "UDP"))
            # No two containers of a pod may ask for one port.
            ports = [{"containerPort": 80, "hostPort": 8000 + int(name[1]) + 10 * (name[0] == "i"), **address}]
        image = dice.one(*IMAGES, "example/app", "host:5000/tools", "example/absent")
        return {"name": name, "image": image, "ports": ports, "resources": {"requests": requests, "limits": limits}}

    def _toleration(self):
        dice = self.dice
        key, effect, _ = dice.one(*_TAINTS, ("node.kubernetes.io/unschedulable", "NoSchedule", 0))
        match = dice.one({"key": key, "operator": "Exists"}, {"key": key, "value": "x"}, {"operator": "Exists"})
        return match | dice.maybe(effect=(0.6, effect))

    def _node_term(self):
        dice = self.dice
        rules = [
            _rule(ZONE, dice.one("In", "NotIn"), *dice.some(ZONES)),
            _rule("disk", dice.one("Exists", "Exists", "DoesNotExist")),
            _rule("gen", dice.one("Gt", "Lt"), dice.one("2", "3", "9")),
            _rule(RACK, "NotIn", "r0", "r1"),
        ]
        field = _rule("metadata.name", dice.one("In", "NotIn", "NotIn"), dice.choice(self.names))
        return dice.maybe(matchExpressions=(0.9, dice.some(rules, dice.one(1, 2))), matchFields=(0.2, [field]))

    def _node_affinity(self):
        dice = self.dice
        required = {"nodeSelectorTerms": [self._node_term() for _ in range(dice.one(1, 2))]}
        preferred = [{"weight": dice.randint(1, 100), "preference": self._node_term()} for _ in range(dice.one(1, 3))]
        return dice.maybe(**{REQUIRED: (0.45, required), PREFERRED: (0.7, preferred)})

    def _selection(self, app, *keyed):
        dice = self.dice
        if dice.chance(0.05):
            return {}
        selector = dice.one(
            *[{"matchLabels": {"app": app}}] * 7,
            {"matchExpressions": [_rule("app", dice.one("In", "NotIn"), *dice.some(APPS))]},
            {"matchExpressions": [_rule("app", "Exists")]},
            {},
        )
        return {"labelSelector": selector} | ({dice.choice(keyed): ["rev"]} if dice.chance(0.25) else {})

    def _pod_term(self, *topologies):
        dice = self.dice
        return {
            "topologyKey": dice.choice(topologies),
            **self._selection(dice.choice(APPS), "matchLabelKeys", "mismatchLabelKeys"),
            **dice.maybe(
                namespaces=(0.2, dice.some(NAMESPACES)),
                namespaceSelector=(0.2, dice.one({}, {"matchLabels": {"team": dice.one("ml", "web")}})),
            ),
        }

    def _pod_affinity(self, strictness):
        dice = self.dice
        required = [self._pod_term(HOSTNAME, HOSTNAME, RACK, ZONE) for _ in range(dice.one(1, 1, 1, 2))]
        preferred = [
            {"weight": dice.randint(1, 100), "podAffinityTerm": self._pod_term(HOSTNAME, RACK, ZONE)}
            for _ in range(dice.one(1, 2))
        ]
        return dice.maybe(**{REQUIRED: (strictness, required), PREFERRED: (0.7, preferred)})

    def _spreads(self, app):
        dice = self.dice
        kinds = [(key, when) for key in (HOSTNAME, RACK, ZONE) for when in ("DoNotSchedule", "ScheduleAnyway")]
        return [
            {
                "topologyKey": key,
                "whenUnsatisfiable": when,
                "maxSkew": dice.one(1, 1, 2, 3),
                **self._selection(dice.one(app, app, dice.choice(APPS)), "matchLabelKeys"),
                **dice.maybe(
                    minDomains=(0.25 * (when == "DoNotSchedule"), dice.randint(1, 5)),
                    nodeAffinityPolicy=(0.4, dice.one("Honor", "Ignore")),
                    nodeTaintsPolicy=(0.4, dice.one("Honor", "Ignore")),
                ),
            }
            for key, when in dice.some(kinds, 3)
        ]

    def _profile(self, strategy):
        dice = self.dice
        resources = ["cpu", "memory", *dice.sample([GPU, "ephemeral-storage", "hugepages-2Mi"], dice.one(0, 1, 2))]
        scoring = {"type": strategy, "resources": [{"name": name, "weight": dice.randint(1, 5)} for name in resources]}
        if strategy == "RequestedToCapacityRatio":
            uses = sorted(dice.sample(range(0, 101, 5), dice.randint(2, 4)))
            scoring["requestedToCapacityRatio"] = {
                "shape": [{"utilization": use, "score": dice.randint(0, 10)} for use in uses]
            }
        ignoring = dice.maybe(ignoredResources=(0.1, [GPU]), ignoredResourceGroups=(0.1, ["nvidia.com"]))
        defaults = [
            {"topologyKey": key, "maxSkew": 2, "whenUnsatisfiable": dice.one("DoNotSchedule", "ScheduleAnyway")}
            for key in dice.some((HOSTNAME, RACK, ZONE))
        ]
        between_pods = {
            "hardPodAffinityWeight": dice.one(0, 1, 50),
            "ignorePreferredTermsOfExistingPods": dice.chance(0.3),
        }
        args = dice.maybe(
            NodeResourcesFit=(1, {"scoringStrategy": scoring, **ignoring}),
            NodeResourcesBalancedAllocation=(0.5, {"resources": [{"name": name, "weight": 1} for name in resources]}),
            InterPodAffinity=(0.5, between_pods),
            PodTopologySpread=(0.3, {"defaultingType": "List", "defaultConstraints": defaults}),
            NodeAffinity=(0.15, {"addedAffinity": self._node_affinity()}),
        )
        # Both schedulers read these edits, so the rules for merging them are compared too.
        plugins = {
            point: dice.maybe(
                enabled=(0.5, [{"name": name, **dice.maybe(weight=(0.8, dice.randint(1, 9)))} for name in names]),
                disabled=(0.25, [{"name": dice.one(*SCORES, *extra)}]),
            )
            for point, names, extra in (("multiPoint", dice.some(SCORES, 3), ()), ("score", dice.some(SCORES, 3), "*"))
        }
        off = {each["name"] for each in plugins["multiPoint"].get("disabled", ())}
        if off & {each["name"] for each in plugins["score"].get("enabled", ())}:
            del plugins["multiPoint"]["disabled"]  # there the score would run without its preScore, which we don't have
        return {
            "schedulerName": strategy.lower(),
            "plugins": plugins,
            "pluginConfig": [{"name": name, "args": given} for name, given in args.items()],
        }


_OWNERS = {"ReplicaSet": "apps/v1", "StatefulSet": "apps/v1", "ReplicationController": "v1"}
_TAINTS = (
    ("pool", "NoSchedule", 0.12),
    ("drain", "NoExecute", 0.06),
    ("spot", "PreferNoSchedule", 0.2),
    ("old", "PreferNoSchedule", 0.15),
)


def _meta(name, namespace):
    return {"name": name, "namespace": namespace}


def _rule(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}
