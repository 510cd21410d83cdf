"""The small kinds that rules consult: namespaces, services, priority classes and disruption budgets."""

import msgspec

from py_scheduler.model.meta import Meta, Ref
from py_scheduler.model.selectors import LabelSelector, Record, Selector, selector


class Namespace(Record, frozen=True):
    uid: str
    ref: Ref
    labels: dict[str, str]


class Service(Record, frozen=True):
    uid: str
    ref: Ref
    selector: Selector | None


class PriorityClass(Record, frozen=True):
    uid: str
    ref: Ref
    value: int
    never_preempts: bool = False
    global_default: bool = False


class DisruptionBudget(Record, frozen=True):
    uid: str
    ref: Ref
    selector: Selector
    allowed: int
    disrupted: frozenset[str] = frozenset()  # names of pods that `allowed` already accounts for


class NamespaceJSON(Record, frozen=True):
    metadata: Meta


class _ServiceSpec(Record, frozen=True):
    selector: dict[str, str] | None = None


class ServiceJSON(Record, frozen=True):
    metadata: Meta
    spec: _ServiceSpec = _ServiceSpec()


class PriorityClassJSON(Record, frozen=True):
    metadata: Meta
    value: int = 0
    preemption_policy: str = ""
    global_default: bool = False


class _BudgetSpec(Record, frozen=True):
    selector: LabelSelector | None = None


class _BudgetStatus(Record, frozen=True):
    disruptions_allowed: int = 0
    disrupted_pods: dict[str, str] = {}


class BudgetJSON(Record, frozen=True):
    metadata: Meta
    spec: _BudgetSpec = _BudgetSpec()
    status: _BudgetStatus = _BudgetStatus()


def decode_namespace(raw: bytes) -> Namespace:
    meta = msgspec.json.decode(raw, type=NamespaceJSON).metadata
    return Namespace(meta.uid, meta.ref("Namespace"), meta.labels)


def decode_service(raw: bytes) -> Service:
    service = msgspec.json.decode(raw, type=ServiceJSON)
    labels = service.spec.selector
    return Service(service.metadata.uid, service.metadata.ref("Service"), Selector.of(labels) if labels else None)


def decode_priority_class(raw: bytes) -> PriorityClass:
    found = msgspec.json.decode(raw, type=PriorityClassJSON)
    meta = found.metadata
    never = found.preemption_policy == "Never"
    return PriorityClass(meta.uid, meta.ref("PriorityClass"), found.value, never, found.global_default)


def decode_budget(raw: bytes) -> DisruptionBudget:
    budget = msgspec.json.decode(raw, type=BudgetJSON)
    return DisruptionBudget(
        budget.metadata.uid,
        budget.metadata.ref("PodDisruptionBudget"),
        selector(budget.spec.selector),
        budget.status.disruptions_allowed,
        frozenset(budget.status.disrupted_pods),
    )
