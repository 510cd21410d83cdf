"""FairQueues: a team's guarantee, limit and weight."""

import re
from datetime import datetime
from fractions import Fraction
from typing import Annotated, Any, NamedTuple

import msgspec

from py_scheduler.model import quantity
from py_scheduler.model.meta import Condition, Meta, Ref, seconds
from py_scheduler.model.selectors import NOTHING, LabelSelector, Record, Selector, selector

KIND = "FairQueue"
DEFAULT = "default"
MIN_RUNTIME_SECONDS = 600
PERCENTAGE = r"(100|[0-9]{1,2}([.][0-9]{1,3})?)%"


class Key(NamedTuple):
    """What is shared: a resource on the nodes of one model, or on all."""

    resource: str
    model: str = ""

    def __str__(self) -> str:
        return f"{self.resource} of model {self.model}" if self.model else self.resource


class Amount(Record, frozen=True):
    fixed: int = 0
    part: Fraction = Fraction(0)  # of the cluster

    def of(self, total: int) -> int:
        return self.fixed + int(self.part * total) if self.part else self.fixed


class Quota(Record, frozen=True):
    guaranteed: Amount | None = None
    limit: Amount | None = None


class ShareStatus(Record, frozen=True, omit_defaults=True, kw_only=True):
    """The amounts are quantities."""

    resource: str
    model: str = ""
    guaranteed: str
    limit: str = ""
    entitled: str
    used: str
    borrowed: str
    waiting: str


class History(Record, frozen=True):
    use: float  # the decayed mean of the share of the cluster that it used beyond its guarantee
    time: datetime


class QueueStatus(Record, frozen=True):
    observed_generation: int = 0
    conditions: tuple[Condition, ...] = ()
    shares: tuple[ShareStatus, ...] = ()
    effective_weight: str = ""
    history: History | None = None


class FairQueue(Record, frozen=True, kw_only=True):
    uid: str
    ref: Ref
    parent: str | None = None
    namespaces: Selector = NOTHING
    weight: float = 1
    min_runtime_seconds: int | None = None
    quotas: dict[Key, Quota] = {}
    deleted: float | None = None
    problem: str | None = None  # why it could not be read
    generation: int = 0
    version: str = ""
    finalizers: tuple[str, ...] = ()
    status: QueueStatus = QueueStatus()

    @property
    def terms(self) -> "FairQueue":
        """Without what we write ourselves."""
        return msgspec.structs.replace(self, version="", finalizers=(), status=QueueStatus())


class _QuotaSpec(Record, frozen=True, forbid_unknown_fields=True):
    resource: Annotated[str, msgspec.Meta(min_length=1)]
    model: str = ""
    guaranteed: str | int | None = None
    limit: str | int | None = None


class _Spec(Record, frozen=True, forbid_unknown_fields=True):
    parent: str | None = None
    namespace_selector: LabelSelector | None = None
    weight: Annotated[float, msgspec.Meta(ge=0.001, le=1_000_000)] = 1
    min_runtime_seconds: Annotated[int, msgspec.Meta(ge=0)] | None = None
    quotas: tuple[_QuotaSpec, ...] = ()


class _WithSpec(Record, frozen=True):
    spec: _Spec


class FairQueueJSON(Record, frozen=True):
    metadata: Meta
    spec: dict[str, Any] = {}
    status: QueueStatus = QueueStatus()


def decode_fair_queue(raw: bytes) -> FairQueue:
    """A queue whose spec makes no sense comes back with `problem` set."""
    found = msgspec.json.decode(raw, type=FairQueueJSON)
    meta = found.metadata
    queue = FairQueue(
        uid=meta.uid,
        ref=Ref(KIND, "", meta.name),
        deleted=seconds(meta.deletion_timestamp),
        generation=meta.generation,
        version=meta.resource_version,
        finalizers=meta.finalizers,
        status=found.status,
    )
    try:
        spec = msgspec.convert({"spec": found.spec}, _WithSpec).spec
        queue = msgspec.structs.replace(
            queue,
            parent=spec.parent or None,
            namespaces=selector(spec.namespace_selector),
            weight=spec.weight,
            min_runtime_seconds=spec.min_runtime_seconds,
        )
        return msgspec.structs.replace(queue, quotas=_quotas(spec.quotas))
    except (ValueError, msgspec.ValidationError) as error:
        return msgspec.structs.replace(queue, problem=str(error))


def _quotas(specs: tuple[_QuotaSpec, ...]) -> dict[Key, Quota]:
    quotas = {}
    for spec in specs:
        key = Key(spec.resource, spec.model)
        low, high = (_amount(spec.resource, written) for written in (spec.guaranteed, spec.limit))
        if key in quotas:
            raise ValueError(f"quotas has {key} twice")
        if low and high and bool(low.part) == bool(high.part) and (low.fixed, low.part) > (high.fixed, high.part):
            raise ValueError(f"the guarantee of {key} is above its limit")
        quotas[key] = Quota(low, high)
    return quotas


def _amount(resource: str, written: str | int | None) -> Amount | None:
    if written is None:
        return None
    if not str(written).endswith("%"):
        return Amount(quantity.amount(resource, written))
    if not re.fullmatch(PERCENTAGE, str(written)):
        raise ValueError(f"{written!r} is not a percentage from 0% to 100%")
    return Amount(part=Fraction(str(written)[:-1]) / 100)
