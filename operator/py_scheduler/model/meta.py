"""What all objects share: a name, a UID, an owner."""

from datetime import datetime
from typing import NamedTuple, Protocol

from py_scheduler.model.selectors import Record


class Ref(NamedTuple):
    """Names an object. The namespace is empty for a cluster-wide kind.

    The kind is bare for ours and the built-in ones. A namesake of one of ours carries its API group, as in
    `PodGroup.scheduling.k8s.io`.
    """

    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind.partition('.')[0].lower()}/{self.path}"

    @property
    def path(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


class Object(Protocol):
    """Any decoded record. It holds only what we use, so two versions are equal unless something we use changed."""

    @property
    def ref(self) -> Ref: ...

    @property
    def uid(self) -> str: ...


class Owner(Record, frozen=True):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False

    def ref(self, namespace: str) -> Ref:
        return Ref(self.kind, namespace, self.name)


class Meta(Record, frozen=True):
    """An object's `metadata`, as the API spells it."""

    name: str
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[Owner, ...] = ()
    finalizers: tuple[str, ...] = ()

    def ref(self, kind: str) -> Ref:
        return Ref(kind, self.namespace, self.name)

    @property
    def created(self) -> float:
        return seconds(self.creation_timestamp) or 0.0

    @property
    def controller(self) -> Owner | None:
        for owner in self.owner_references:
            if owner.controller:
                return owner
        return None


class Condition(Record, frozen=True):
    type: str
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: str | None = None


def seconds(moment: datetime | None) -> float | None:
    return None if moment is None else moment.timestamp()
