"""Tells whether an admission webhook or policy could refuse a bind. Wherever we can't tell, the answer is yes.

Only a rule's operations, groups and resources are read. Its selectors and conditions, and whether a policy is bound to
anything, could only narrow it.
"""

import asyncio
import math
import time
from collections.abc import Iterator

import msgspec
import structlog

from py_scheduler.kube.api import Api, ApiError, Resource, Unreachable
from py_scheduler.kube.informer import Informer

GROUP = "admissionregistration.k8s.io"
# Each kind in the versions that a server may have it in, the best first.
KINDS = [
    [Resource(GROUP, version, plural, kind, namespaced=False) for version in versions]
    for kind, plural, versions in (
        ("ValidatingWebhookConfiguration", "validatingwebhookconfigurations", ["v1"]),
        ("MutatingWebhookConfiguration", "mutatingwebhookconfigurations", ["v1"]),
        ("ValidatingAdmissionPolicy", "validatingadmissionpolicies", ["v1", "v1beta1", "v1alpha1"]),
        ("MutatingAdmissionPolicy", "mutatingadmissionpolicies", ["v1", "v1beta1", "v1alpha1"]),
    )
]
BINDING = frozenset({"pods/binding", "pods/*", "*/binding", "*/*"})  # `*` alone names no subresource
# Each API server goes on applying a deleted rule until it has heard of the deletion.
LINGER_SECONDS = 60.0
ASK_AGAIN_SECONDS = 30.0
WATCH_SECONDS = 10  # a watch that has gone silent hides new rules for a third longer than this

log = structlog.get_logger()


class _Rule(msgspec.Struct, rename="camel"):
    operations: frozenset[str] = frozenset()
    api_groups: frozenset[str] = frozenset()
    resources: frozenset[str] = frozenset()

    @property
    def covers_binds(self) -> bool:
        return bool(self.operations & {"CREATE", "*"} and self.api_groups & {"", "*"} and self.resources & BINDING)


class _Webhook(msgspec.Struct):
    rules: list[_Rule] = []


class _Constraints(msgspec.Struct, rename="camel"):
    resource_rules: list[_Rule] = []


class _PolicySpec(msgspec.Struct, rename="camel"):
    match_constraints: _Constraints = msgspec.field(default_factory=_Constraints)


class _Metadata(msgspec.Struct):
    uid: str
    name: str


class _Object(msgspec.Struct):
    """A configuration of webhooks, or a policy."""

    metadata: _Metadata
    webhooks: list[_Webhook] = []
    spec: _PolicySpec = msgspec.field(default_factory=_PolicySpec)

    def rules(self) -> Iterator[_Rule]:
        yield from self.spec.match_constraints.resource_rules
        for webhook in self.webhooks:
            yield from webhook.rules


class _WatchedKind:
    """The informer of one kind, and its handler."""

    def __init__(self, api: Api, versions: list[Resource]) -> None:
        self._api = api
        self._versions = versions
        self._informer: Informer | None = None
        self._unserved = False
        self._covering: set[str] = set()  # UIDs
        self._lingers_until = -math.inf

    @property
    def could_refuse(self) -> bool:
        if self._covering or time.monotonic() < self._lingers_until:
            return True
        if (informer := self._informer) is None:
            return not self._unserved
        return informer.absent or informer.listing or informer.error is not None or not informer.healthy

    def put(self, raw: msgspec.Raw) -> str:
        found = msgspec.json.decode(raw, type=_Object)
        uid = found.metadata.uid
        if not any(rule.covers_binds for rule in found.rules()):
            self.delete(uid)
        elif uid not in self._covering:
            self._covering.add(uid)
            log.info("binds get dry runs", because=f"{self._versions[0].kind} {found.metadata.name} covers them")
        return uid

    def delete(self, uid: str) -> None:
        if uid in self._covering:
            self._covering.remove(uid)
            self._lingers_until = time.monotonic() + LINGER_SECONDS

    def retain(self, uids: set[str]) -> None:
        for uid in self._covering - uids:
            self.delete(uid)

    async def run(self) -> None:
        """An upgrade of the server can bring a kind, or take away the version that is being watched."""
        while True:
            self._informer = None
            try:
                served = [resource for resource in self._versions if await self._api.serves(resource)]
            except (ApiError, Unreachable):
                self._unserved = False
                await asyncio.sleep(1)
                continue
            self._unserved = not served
            if served:
                self._informer = Informer(self._api, served[0], self, optional=True, watch_seconds=WATCH_SECONDS)
                await _until_absent(self._informer)
            else:
                self.retain(set())
                await asyncio.sleep(ASK_AGAIN_SECONDS)


async def _until_absent(informer: Informer) -> None:
    running = asyncio.create_task(informer.run())
    try:
        while not informer.absent:
            await asyncio.sleep(ASK_AGAIN_SECONDS)
    finally:
        running.cancel()


class Admission:
    """Run `run()` as a task, if we have the rights. Until it has listed everything, any bind could be refused."""

    def __init__(self, api: Api) -> None:
        self._kinds = [_WatchedKind(api, versions) for versions in KINDS]
        self._has_refused = False

    @property
    def could_refuse(self) -> bool:
        return self._has_refused or any(kind.could_refuse for kind in self._kinds)

    def refused(self, error: ApiError) -> None:
        """Takes the last answer to a bind or its dry run. Some rules can't be seen, such as those in the server's code.

        A rule that fails, like a webhook that can't be reached, refuses with a 500.
        """
        about_the_pod = error.status in (404, 409) or "being terminated" in error.message
        about_the_server = error.transient and error.status != 500
        if not (about_the_pod or about_the_server or self.could_refuse):
            self._has_refused = True
            log.warning("binds get dry runs", because=f"one was refused by a rule that we can't see: {error}")

    async def run(self) -> None:
        await asyncio.gather(*(kind.run() for kind in self._kinds))
