"""Keeps the engine's world current: one informer for each kind that scheduling depends on."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from py_scheduler.engine.world import World
from py_scheduler.kube.api import Api, ApiError, Resource, Unreachable
from py_scheduler.kube.informer import Informer
from py_scheduler.kube.resources import CRDS, resource_of
from py_scheduler.model import keys
from py_scheduler.model.devices.claims import CLAIM
from py_scheduler.model.kinds import Kind
from py_scheduler.model.meta import Object

# Capacity is read from these. A wrong bind is worse than a late one, so a break in their watches stops all planning.
CAPACITY = ("Pod", "Node")
CAPACITY_WATCH_SECONDS = 10
# How often to ask about an absent API whose arrival nothing announces.
ASK_AGAIN_SECONDS = 30.0
# Once the other kinds are listed, the first decision waits this long for the optional ones.
OPTIONAL_SECONDS = 3.0
CHECK_SECONDS = 0.5
CATCH_UP_SECONDS, CATCH_UP_POLL_SECONDS = 2.0, 0.02

# Called after an object has changed in the world: with its record, or with None and its UID if it is gone. The UID
# is empty if the kind as a whole has become known or unknown.
Listener = Callable[[Kind, str, Object | None], None]


async def served_resource(api: Api, kind: Kind) -> Resource | None:
    """The kind in the best version that the server has."""
    for version in kind.versions:
        if await api.serves(resource := resource_of(kind, version)):
            return resource
    return None


class _Source:
    """The informer of one kind, and its handler."""

    def __init__(self, api: Api, kind: Kind, world: World, notify: Listener) -> None:
        self.kind = kind
        self._api = api
        self._world = world
        self._notify = notify
        self.informer = self._informer(resource_of(kind))
        self.distrusted = False  # its proof is overdue
        self._set_listed(False)

    def check(self) -> None:
        """Tells the world whether an optional kind is known. A watch that fails only briefly changes nothing."""
        informer = self.informer
        failing = informer.error is not None and (informer.absent or not informer.healthy)
        self._set_listed(informer.synced.is_set() and not failing)
        if self.kind.name == CLAIM:
            self._world.bar_devices(f"the cluster doesn't serve {informer.resource.api_version}" * informer.absent)

    def put(self, raw: msgspec.Raw) -> str:
        record = self.kind.decode(self._with_header(bytes(raw)) if self.kind.optional else bytes(raw))
        self._world.put(record)
        self._notify(self.kind, record.uid, record)
        return record.uid

    def delete(self, uid: str) -> None:
        self._world.delete(self.kind.name, uid)
        self._notify(self.kind, uid, None)

    def retain(self, uids: set[str]) -> None:
        for uid in [uid for uid in self._world.uids(self.kind.name) if uid not in uids]:
            self.delete(uid)
        self._set_listed(True)

    async def prove_current(self) -> None:
        """An informer that takes over for another version lists anew, which is proof enough."""
        informer = self.informer
        proof = asyncio.create_task(informer.prove_current(partial(self._world.uids, self.kind.name)))
        try:
            while not proof.done() and (self.informer is informer or not self.informer.synced.is_set()):
                await asyncio.wait([proof], timeout=CHECK_SECONDS)
        finally:
            proof.cancel()
        if proof.done():
            proof.result()
        self.distrusted = False

    async def run(self) -> None:
        if len(self.kind.versions) == 1:
            await self.informer.run()
        while True:
            try:
                served = await served_resource(self._api, self.kind)
            except (ApiError, Unreachable) as error:
                self.informer.error = str(error)
                await asyncio.sleep(1)
                continue
            self.informer = self._informer(served or resource_of(self.kind))
            running = asyncio.create_task(self.informer.run())
            try:
                await self._until_another_version_is_served()
            finally:
                running.cancel()

    async def _until_another_version_is_served(self) -> None:
        while True:
            await asyncio.sleep(ASK_AGAIN_SECONDS)
            with suppress(ApiError, Unreachable):
                if self.informer.absent and await served_resource(self._api, self.kind):
                    return

    def _set_listed(self, listed: bool) -> None:
        listed = listed and not self.distrusted
        if self.kind.optional and listed == (self.kind.name in self._world.forest.unlisted):
            self._world.set_listed(self.kind.name, listed)
            self._notify(self.kind, "", None)

    def _with_header(self, raw: bytes) -> bytes:
        """The items in a list of a built-in kind name no version, and the spelling of their fields depends on it."""
        resource = self.informer.resource
        return msgspec.json.encode({"apiVersion": resource.api_version, "kind": resource.kind})[:-1] + b"," + raw[1:]

    def _informer(self, resource: Resource) -> Informer:
        # Our own CRDs can be deleted under us, and lone pods must still be placed then.
        optional = self.kind.optional or self.kind.group == keys.GROUP
        if self.kind.name in CAPACITY:
            return Informer(self._api, resource, self, watch_seconds=CAPACITY_WATCH_SECONDS)
        return Informer(self._api, resource, self, optional=optional)


class Feed:
    def __init__(self, api: Api, world: World, kinds: Iterable[Kind], *, may_watch_crds: bool) -> None:
        self.listeners: list[Listener] = []
        self.on_crd_change: list[Callable[[], None]] = [self._wake_absent]
        self._world = world
        self._sources = [_Source(api, kind, world, self._notify) for kind in kinds]
        self._required = [source for source in self._sources if not source.kind.optional]
        self._proofs: dict[_Source, asyncio.Task[None]] = {}
        self._crds = Informer(api, CRDS, _Hint(self._crd_changed), metadata_only=True) if may_watch_crds else None

    @property
    def informers(self) -> list[Informer]:
        return [source.informer for source in self._sources]

    @property
    def synced(self) -> bool:
        return all(source.informer.synced.is_set() for source in self._sources)

    @property
    def current(self) -> bool:
        """Whether the world is good enough to decide on. An optional kind holds up only the pods that depend on it."""
        for source in self._required:
            informer = source.informer
            if not informer.healthy or (informer.error and source.kind.name in CAPACITY):
                return False
        return True

    async def listed(self) -> None:
        """Waits until every kind is listed, but only a short while longer for the optional ones."""
        for source in self._required:
            await source.informer.synced.wait()
        with suppress(TimeoutError):
            async with asyncio.timeout(OPTIONAL_SECONDS):
                while not self.synced:
                    await asyncio.sleep(0.01)

    @property
    def unproven(self) -> list[str]:
        """The kinds that `prove_current` still waits for."""
        return [source.kind.name for source, proof in self._proofs.items() if not proof.done()]

    async def prove_current(self) -> None:
        """Waits until the world shows all that happened before this call.

        An optional kind that takes much longer than the others counts as not listed until it does too.
        """
        self._proofs = proofs = {source: asyncio.create_task(source.prove_current()) for source in self._sources}
        await asyncio.gather(*(proofs[source] for source in self._required))
        await asyncio.wait(proofs.values(), timeout=OPTIONAL_SECONDS)
        for source, proof in proofs.items():
            source.distrusted = not proof.done() or proof.exception() is not None
            source.check()

    def replay(self) -> None:
        """Tells the listeners of every object, as a first list would. For those that were added since."""
        for source in self._sources:
            for record in self._world.records(source.kind.name):
                self._notify(source.kind, record.uid, record)

    async def catch_up(self, kind: str, version: str) -> None:
        """Waits a while for the world to show a change that another watch has reported."""
        source = next(source for source in self._sources if source.kind.name == kind)
        with suppress(TimeoutError):
            async with asyncio.timeout(CATCH_UP_SECONDS):
                while not source.informer.has_seen(version):
                    await asyncio.sleep(CATCH_UP_POLL_SECONDS)

    def jobs(self) -> list[Coroutine[Any, Any, None]]:
        """To be run as tasks."""
        crds = self._crds.run() if self._crds else self._poll()
        return [*(source.run() for source in self._sources), crds, self._check()]

    def _notify(self, kind: Kind, uid: str, record: Object | None) -> None:
        for listener in self.listeners:
            listener(kind, uid, record)

    def _crd_changed(self) -> None:
        for listener in self.on_crd_change:
            listener()

    def _wake_absent(self) -> None:
        for informer in self.informers:
            if informer.absent:
                informer.wake()

    async def _check(self) -> None:
        try:
            while True:
                await asyncio.sleep(CHECK_SECONDS)
                for source in self._sources:
                    source.check()
        finally:
            for proof in self._proofs.values():
                proof.cancel()

    async def _poll(self) -> None:
        while True:
            await asyncio.sleep(ASK_AGAIN_SECONDS)
            self._crd_changed()


class _Named(msgspec.Struct):
    metadata: dict[str, Any]


class _Hint:
    """A handler that only says that something changed."""

    def __init__(self, changed: Callable[[], None]) -> None:
        self._changed = changed

    def put(self, raw: msgspec.Raw) -> str:
        self._changed()
        return str(msgspec.json.decode(raw, type=_Named).metadata["uid"])

    def delete(self, uid: str) -> None:
        pass

    def retain(self, uids: set[str]) -> None:
        self._changed()
