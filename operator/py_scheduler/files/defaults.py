"""What the API server would refuse in an object, and what it would fill in. Objects are changed in place."""

from collections.abc import Iterable
from typing import Any

from py_scheduler.files.fields import Field, nearest, suggestion
from py_scheduler.files.snapshots import DEFAULT_CLASS, RUNTIME_CLASS, Json
from py_scheduler.model import quantity, storage
from py_scheduler.model.context import PriorityClass

SYSTEM_CLASSES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}

_SPEC = (
    *("containers", "initContainers", "nodeName", "nodeSelector", "affinity", "tolerations", "schedulerName"),
    *("topologySpreadConstraints", "priorityClassName", "schedulingGates", "schedulingGroup", "workloadRef", "volumes"),
)
# Newer clusters have fields that we don't know. So an unknown one is refused only if it is nearly one that we read
# there (the first list), or one that belongs elsewhere (the second).
_FIELDS = {
    "object": (("metadata", "spec", "status"), (*_SPEC, "labels", "annotations", "namespace", "allocatable", "taints")),
    "metadata": (("labels", "annotations", "namespace"), ("spec", "status", *_SPEC)),
    "pod": ((*_SPEC, "resources"), ("requests", "limits", "nodeAffinity", "podAffinity", "podAntiAffinity", "image")),
    "container": (("resources", "ports"), ("requests", "limits", "cpu", "memory", *_SPEC)),
    "node spec": (("taints", "unschedulable"), ("allocatable", "capacity", "status")),
    "node status": (("allocatable", "capacity"), ("cpu", "memory", "pods", "taints")),
    "owner": (("replicas", "parallelism", "completions", "template"), (*_SPEC[:-3], "spec", "metadata")),
}


class Admission:
    """Knows the classes that objects may name."""

    def __init__(self, priorities: Iterable[PriorityClass], classes: Iterable[Json]) -> None:
        """`classes` are RuntimeClasses and StorageClasses."""
        self._priorities = {found.ref.name: found for found in priorities}
        defaults = [found for found in self._priorities.values() if found.global_default]
        self._usual_priority = min(defaults, key=lambda found: (found.value, found.ref), default=None)
        self._runtimes: dict[str, Json] = {}
        usual = [("", "")]
        for body in classes:
            meta = body["metadata"]
            if body["kind"] == RUNTIME_CLASS:
                self._runtimes[meta["name"]] = body
            elif meta.get("annotations", {}).get(DEFAULT_CLASS) == "true":
                usual.append((meta.get("creationTimestamp", ""), meta["name"]))
        self._usual_storage = max(usual)[1]

    def pod(self, pod: Field) -> Field:
        """For a pod or a pod template, which it returns."""
        check_fields(pod, "object")
        check_fields(pod["metadata"], "metadata")
        spec = pod["spec"]
        check_fields(spec, "pod")
        if not spec["containers"].items():
            raise spec["containers"].mistake("is required")
        host_network = spec["hostNetwork"].read(bool, False)
        requested: set[str] = set()
        for container in (*spec["initContainers"].items(), *spec["containers"].items()):
            check_fields(container, "container")
            requested.update(_request_limits(container["resources"], set()))
            for port in container["ports"].items() if host_network else ():
                port.mapping()["hostPort"] = port["hostPort"].integer(0) or port["containerPort"].integer()
        # Where containers request a resource, the pod's request defaults to their sum, which is what counts anyway.
        _request_limits(spec["resources"], requested)
        for rules in spec["affinity"].pick("nodeAffinity", "podAffinity", "podAntiAffinity"):
            rules.only(*(f"{how}DuringSchedulingIgnoredDuringExecution" for how in ("required", "preferred")))
        amounts(spec["overhead"])
        self._prioritize(spec)
        if runtime := self._runtimes.get(spec["runtimeClassName"].text("")):
            scheduling = runtime.get("scheduling", {})
            spec.value.setdefault("overhead", runtime.get("overhead", {}).get("podFixed", {}))
            spec.value["nodeSelector"] = scheduling.get("nodeSelector", {}) | spec["nodeSelector"].mapping()
            own = [toleration.value for toleration in spec["tolerations"].items()]
            spec.value["tolerations"] = own + [each for each in scheduling.get("tolerations", []) if each not in own]
        return pod

    def claim(self, claim: Field) -> None:
        """For a claim or a claim template."""
        amounts(claim["spec"]["resources"]["requests"])
        if self._usual_storage:
            claim["spec"].mapping().setdefault("storageClassName", self._usual_storage)

    def _prioritize(self, spec: Field) -> None:
        name = spec["priorityClassName"].text("")
        named = self._priorities.get(name) if name else self._usual_priority
        if spec["priority"].given:
            named = named if name else None
        elif name and named is None:
            hint = suggestion(name, self._priorities)
            raise spec["priorityClassName"].mistake(f"no PriorityClass {name} is given; add it, or: {hint}")
        if named is not None:
            spec.value.setdefault("priority", named.value)
            spec.value.setdefault("preemptionPolicy", "Never" if named.never_preempts else "PreemptLowerPriority")


def complete(kind: str, obj: Field) -> None:
    """For the kinds whose defaults depend on no other object."""
    if kind == "Node":
        check_fields(obj, "object")
        check_fields(obj["spec"], "node spec")
        check_fields(obj["status"], "node status")
        capacity = amounts(obj["status"]["capacity"])
        obj["status"].mapping()["allocatable"] = amounts(obj["status"]["allocatable"]) or capacity
        for taint in obj["spec"]["taints"].items():
            taint["effect"].choice(("NoSchedule", "PreferNoSchedule", "NoExecute"))
    elif kind == "Namespace":
        meta = obj["metadata"]
        meta.value["labels"] = meta["labels"].mapping() | {"kubernetes.io/metadata.name": meta.value["name"]}
    elif kind == storage.VOLUME:
        amounts(obj["spec"]["capacity"])
    elif kind == RUNTIME_CLASS:
        amounts(obj["overhead"]["podFixed"])
        obj["scheduling"]["nodeSelector"].mapping()
        obj["scheduling"]["tolerations"].items()


def amounts(field: Field) -> dict[str, Any]:
    """A map of quantities, once each is known to be good."""
    found = field.mapping()
    for name, value in found.items():
        try:
            quantity.amount(name, "0" if value is None else str(value))
        except ValueError as error:
            raise field[name].mistake(str(error)) from None
    return found


def check_fields(field: Field, level: str) -> None:
    here, elsewhere = _FIELDS[level]
    for key in field.mapping():
        if key in elsewhere:
            raise field[key].mistake("this field doesn't belong here; check the indentation")
        if key not in here and (meant := nearest(key, here, 0.86)):
            raise field[key].mistake(f"unknown field; did you mean {meant}?")


def _request_limits(resources: Field, unless: set[str]) -> dict[str, Any]:
    """Makes each limit without a request the request, and returns the requests."""
    resources.only("requests", "limits", "claims")
    limits = {name: value for name, value in amounts(resources["limits"]).items() if name not in unless}
    requests = resources.mapping()["requests"] = limits | amounts(resources["requests"])
    return requests
