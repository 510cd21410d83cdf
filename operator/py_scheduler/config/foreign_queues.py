"""The queues of Volcano and KAI as FairQueues. What has no equivalent is named in a warning."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from py_scheduler.config.notes import Notes
from py_scheduler.config.values import seconds
from py_scheduler.files.defaults import amounts
from py_scheduler.files.fields import Field
from py_scheduler.model import fair_queues, keys, quantity
from py_scheduler.model.foreign.keys import KAI_API, VOLCANO_API

Object = dict[str, Any]

_VOLCANO_ROOT = "root"  # stands for the whole cluster
# Each of KAI's resources: its name here, and the unit of its amounts.
_KAI_RESOURCES = {"gpu": ("nvidia.com/gpu", ""), "cpu": ("cpu", "m"), "memory": ("memory", "M")}
# Fields that need no warning while they have these values.
_AS_HERE = {"reclaimable": True, "dequeueStrategy": "traverse"}


def is_queue(document: Field) -> bool:
    return document.value["kind"] == "Queue" and _api(document) in (VOLCANO_API, KAI_API)


class QueueConverter:
    def __init__(self, documents: Sequence[Field], notes: Notes) -> None:
        self._warnings = notes.warnings
        queues = list(filter(is_queue, documents))
        self._parents = {_parent(each) for each in queues}
        if queues:
            self._warnings.append(
                "every namespace may use these FairQueues, as it could the queues, and a pod that names none waits "
                f"unless one is called {fair_queues.DEFAULT}; set namespaceSelector to change that"
            )

    def convert(self, document: Field) -> list[Object]:
        name, given = document["metadata"]["name"].text(), document["spec"]
        volcano = _api(document) == VOLCANO_API
        if volcano and name == _VOLCANO_ROOT:
            self._warnings.append(document.say("the queue root is left out: it stands for the whole cluster"))
            return []
        if (state := document["status"]["state"]).value in ("Closed", "Closing"):
            self._warnings.append(state.say("has no equivalent: the FairQueue takes new work"))
        spec: Object = {"parent": parent} if (parent := _parent(document)) else {}
        if name not in self._parents:
            spec["namespaceSelector"] = {}
        spec |= self._of_volcano(given) if volcano else self._of_kai(given)
        queue = {"apiVersion": keys.API_VERSION, "kind": fair_queues.KIND, "metadata": {"name": name}, "spec": spec}
        if problem := fair_queues.decode_fair_queue(msgspec.json.encode(queue)).problem:
            raise given.mistake(f"cannot be converted: {problem}")
        return [queue]

    def _of_volcano(self, spec: Field) -> Object:
        self._name_the_rest(spec, "parent", "weight", "guarantee", "deserved", "capability")
        kept, deserved, limits = map(amounts, (spec["guarantee"]["resource"], spec["deserved"], spec["capability"]))
        if kept:
            self._warnings.append(spec["guarantee"].say("is lent while it is idle, and taken back when it is needed"))
        quotas = []
        for resource in sorted({*kept, *deserved, *limits}):
            lows = [each[resource] for each in (kept, deserved) if resource in each]
            quotas.append(_quota(resource, max(lows, key=quantity.parse, default=None), limits.get(resource)))
        return {"weight": spec["weight"].integer(1, least=1), "quotas": quotas}

    def _of_kai(self, spec: Field) -> Object:
        self._name_the_rest(spec, "parentQueue", "resources", "reclaimMinRuntime")
        resources = spec["resources"].only(*_KAI_RESOURCES)
        weight = resources["gpu"]["overQuotaWeight"].read(float, 1)
        found: Object = {"weight": max(weight, 0.001), "quotas": list(self._kai_quotas(resources, weight))}
        if "gpu" in resources.mapping() and not resources["gpu"]["overQuotaWeight"].given:
            self._warnings.append(
                resources["gpu"]["overQuotaWeight"].say("is not set, which KAI takes for 0; it is 1 here")
            )
        if weight <= 0:
            self._warnings.append(
                resources["gpu"]["overQuotaWeight"].say("becomes 0.001; only a limit stops borrowing")
            )
        if spec["reclaimMinRuntime"].given:
            found["minRuntimeSeconds"] = math.ceil(seconds(spec["reclaimMinRuntime"]) or 0)
        return found

    def _kai_quotas(self, resources: Field, weight: float) -> Iterator[Object]:
        """KAI writes -1 for no bound."""
        for name in resources.mapping():
            resource, unit = _KAI_RESOURCES[name]
            quota, limit, own_weight = resources[name].pick("quota", "limit", "overQuotaWeight")
            low, high = quota.read(float, 0), limit.read(float, -1)
            if not limit.given:
                self._warnings.append(limit.say("is not set, which KAI takes for 0; the FairQueue has no limit"))
            if low < 0:
                self._warnings.append(quota.say("has no equivalent: the queue gets no guarantee, and borrows"))
            if own_weight.read(float, weight) != weight:
                self._warnings.append(own_weight.say("has no equivalent: a queue has one weight, that of its GPUs"))
            for field in (field for field, amount in ((quota, low), (limit, high)) if amount % 1):
                self._warnings.append(field.say("is rounded down to a whole number"))
            if low >= 1 or high >= 0:
                yield _quota(
                    resource, f"{int(low)}{unit}" if low >= 1 else None, f"{int(high)}{unit}" if high >= 0 else None
                )

    def _name_the_rest(self, spec: Field, *converted: str) -> None:
        for key, value in spec.mapping().items():
            if key not in converted and value not in (None, "", [], {}, _AS_HERE.get(key)):
                self._warnings.append(spec[key].say("has no equivalent in a FairQueue"))


def _quota(resource: str, guaranteed: object, limit: object) -> Object:
    bounds = {"guaranteed": guaranteed, "limit": limit}
    return {"resource": resource} | {key: str(value) for key, value in bounds.items() if value is not None}


def _parent(queue: Field) -> str:
    if _api(queue) == KAI_API:
        return queue["spec"]["parentQueue"].text("")
    parent = queue["spec"]["parent"].text("")
    return "" if parent == _VOLCANO_ROOT else parent


def _api(document: Field) -> str:
    return str(document.value.get("apiVersion")).partition("/")[0]
