"""Reads a live cluster. Importing this loads the kubernetes client, which takes a while."""

import asyncio
import sys
import time
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import msgspec
import structlog

from py_scheduler.engine.world import World
from py_scheduler.files.inventory import Inventory
from py_scheduler.files.snapshots import RUNTIME_CLASS, Json
from py_scheduler.kube import access
from py_scheduler.kube.api import Api, ApiError, Resource
from py_scheduler.kube.connection import Connection
from py_scheduler.kube.feed import Feed, served_resource
from py_scheduler.kube.informer import list_raw
from py_scheduler.kube.nesting import at_any_depth
from py_scheduler.kube.resources import resource_of
from py_scheduler.model import keys
from py_scheduler.model.errors import Failure
from py_scheduler.model.fair_queues import KIND as FAIR_QUEUE
from py_scheduler.model.kinds import KINDS, Kind

RUNTIME_CLASSES = Resource("node.k8s.io", "v1", "runtimeclasses", RUNTIME_CLASS, namespaced=False)
REDRAW_SECONDS = 0.5
LISTING_SECONDS = 0.02  # how often to look whether the first picture can be drawn
READER = "py-scheduler-reader"

# Takes what is wrong with the watches, if anything, and whether all has been listed.
Changed = Callable[[str | None, bool], None]

_json: Callable[[bytes], Any] = at_any_depth(msgspec.json.decode)


class NotAllowed(Failure):
    """The user may not read the whole cluster."""


class Served(NamedTuple):
    resource: Resource
    raw: msgspec.Raw

    @property
    def whole(self) -> bytes:
        """With the header that the items of a list lack."""
        header = {"apiVersion": self.resource.api_version, "kind": self.resource.kind}
        return msgspec.json.encode(header)[:-1] + b"," + bytes(self.raw)[1:]

    @property
    def body(self) -> Json:
        body: Json = _json(self.whole)
        return body


def fetch(connection: Connection, only: Collection[str] = ()) -> tuple[list[Served], float]:
    """Every object that scheduling depends on, or those of some kinds, and the time."""
    log_to_stderr()

    async def everything() -> list[Served]:
        async with Api(connection) as api:
            # Pods come first: an owner or group that one of them names is then in the later lists.
            found = await _list(api, KINDS["Pod"])
            others = [kind for kind in KINDS.values() if kind.name != "Pod" and (not only or kind.name in only)]
            lists = await asyncio.gather(*(_list(api, kind) for kind in others), return_exceptions=True)
            for kind, listed in zip(others, lists, strict=True):
                # A map of the nodes needs no right to our groups; it then shows no held room.
                dispensable = kind.newer or (only and kind.group == keys.GROUP)
                if dispensable and isinstance(listed, ApiError) and listed.status == 403:
                    continue
                if isinstance(listed, BaseException):
                    raise listed
                found += listed
            return found if only else found + await _runtime_classes(api)

    try:
        return asyncio.run(everything()), time.time()
    except ApiError as error:
        if error.status != 403:
            raise
        raise NotAllowed(f"this needs to read the whole cluster, as the ClusterRole {READER} may: {error}") from None


async def of_namespace(api: Api, namespace: str) -> Inventory:
    """The pods of one namespace, whatever else the user may read there, and the FairQueues."""
    kinds = [kind for kind in KINDS.values() if (kind.namespaced and kind.name != "Pod") or kind.name == FAIR_QUEUE]
    try:
        found = await _list(api, KINDS["Pod"], namespace)
    except ApiError as error:
        if error.status != 403:
            raise
        raise NotAllowed(f"you may not list the pods of namespace {namespace}; name your own with -n") from None
    lists = await asyncio.gather(*(_list(api, kind, namespace) for kind in kinds), return_exceptions=True)
    inventory, hidden = Inventory(time.time(), confined_to=namespace), []
    for kind, listed in zip(kinds, lists, strict=True):
        if isinstance(listed, list):
            found += listed
        elif not (isinstance(listed, ApiError) and listed.status == 403):
            raise listed
        elif kind.group == keys.GROUP:
            hidden.append(kind.plural)
    if hidden:
        inventory.warnings.append(
            f"you may not list {', '.join(hidden)}, so any that exist are shown as missing. An admin can allow it "
            "with py-scheduler's manifests/user-roles.yaml"
        )
    return _decoded(found, inventory)


def inventory(connection: Connection, only: Collection[str] = (), or_else: str | None = None) -> Inventory:
    """`or_else` is the namespace to read if the user may not read the whole cluster."""

    async def confined(namespace: str) -> Inventory:
        async with Api(connection) as api:
            return await of_namespace(api, namespace)

    try:
        served, now = fetch(connection, only)
    except NotAllowed:
        if or_else is None:
            raise
        found = asyncio.run(confined(or_else))
        found.warnings.append(confinement(or_else))
        return found
    return _decoded(served, Inventory(now))


def confinement(namespace: str) -> str:
    return (
        f"you may read only namespace {namespace}, so this is what the scheduler last wrote. The nodes, other work and "
        f"what would help need the ClusterRole {READER}"
    )


def _decoded(served: list[Served], found: Inventory) -> Inventory:
    for each in served:
        try:
            try:
                found.add_served(each.resource.api_version, each.resource.kind, each.whole)
            except RecursionError:
                found.add_served(each.resource.api_version, each.resource.kind, msgspec.json.encode(each.body))
        except (ValueError, msgspec.ValidationError) as error:
            found.warnings.append(f"{each.resource.kind} {each.body['metadata']['name']} can't be read: {error}")
    return found


def follow(connection: Connection, world: World, changed: Changed) -> None:
    """Keeps a world current for ever, and calls back after changes."""

    async def run() -> None:
        async with Api(connection) as api:
            await watch(api, world, changed)

    asyncio.run(run())


async def watch(api: Api, world: World, changed: Changed) -> None:
    """What `follow` does. Raises NotAllowed."""
    log_to_stderr()
    denied = {need.resource for need in await access.denied(api, [("watch", resource_of(k)) for k in KINDS.values()])}
    left_out = [kind for kind in KINDS.values() if resource_of(kind) in denied]
    if needed := next((kind for kind in left_out if not (kind.newer or kind.optional)), None):
        raise NotAllowed(f"this needs to watch {resource_of(needed)} everywhere, as the ClusterRole {READER} may")
    feed = Feed(api, world, [kind for kind in KINDS.values() if kind not in left_out], may_watch_crds=False)
    stirred = asyncio.Event()
    feed.listeners.append(lambda *_: stirred.set())
    tasks = [asyncio.create_task(job) for job in feed.jobs()]
    trouble = None
    stirred.set()
    try:
        pause = LISTING_SECONDS
        while not (done := (await asyncio.wait(tasks, timeout=pause))[0]):
            pause = REDRAW_SECONDS if feed.synced else LISTING_SECONDS
            before, trouble = trouble, next(filter(None, (each.error for each in feed.informers)), None)
            if (feed.synced and stirred.is_set()) or trouble != before:
                stirred.clear()
                changed(trouble, feed.synced)
        done.pop().result()
    finally:
        for task in tasks:
            task.cancel()


async def _list(api: Api, kind: Kind, namespace: str | None = None) -> list[Served]:
    resource = await served_resource(api, kind) if len(kind.versions) > 1 else resource_of(kind)
    if resource is None:
        return []
    listed = await list_raw(api, resource, namespace=namespace, optional=kind.optional or kind.group == keys.GROUP)
    return [Served(resource, raw) for raw in listed]


async def _runtime_classes(api: Api) -> list[Served]:
    """Live pods already carry what these add, so the operator's own rights, which lack them, must do."""
    try:
        return [Served(RUNTIME_CLASSES, raw) for raw in await list_raw(api, RUNTIME_CLASSES, optional=True)]
    except ApiError as error:
        if error.status != 403:
            raise
        return []


def log_to_stderr() -> None:
    structlog.configure(
        wrapper_class=structlog.make_filtering_bound_logger("warning"),
        logger_factory=lambda *_: structlog.PrintLogger(sys.stderr),
    )
