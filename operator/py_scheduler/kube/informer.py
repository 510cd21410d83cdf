"""Keeps a handler up to date with one resource: a consistent list, then a watch, for as long as it runs.

A quiet watch and a dead connection look alike, and bookmarks are not promised. So we ask the server to end each watch
after `watch_seconds`: an orderly end proves that the connection was alive, and silence for longer that it was not.
"""

import asyncio
import itertools
import random
import time
from collections.abc import AsyncGenerator, Callable, Collection
from contextlib import aclosing, suppress
from typing import Protocol

import msgspec
import structlog

from py_scheduler.kube.api import JSON, Api, ApiError, Resource, Unreachable
from py_scheduler.kube.errors import refusal
from py_scheduler.kube.nesting import at_any_depth, shallow
from py_scheduler.model.backoff import backoff

PAGE_SIZE = 500  # objects in the first page, and at least in any other
# Later pages are about this large. For each page etcd counts all the rest, so small ones make a long list quadratic.
PAGE_BYTES = 8 << 20
PUT_AT_ONCE = 100  # between two turns of the event loop, in which the next page comes in
# A connection's TLS buffers stay as large as its largest burst. A watch that brings more than this would in time
# inflate every connection of the pool, so the next one closes its own.
BUSY_WATCH_BYTES = 64 << 10
LIST_SECONDS = 90.0
PROOF_POLL_SECONDS = 0.02
FIRST_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS = 0.1, 5.0
# A CRD is announced a moment before it is served, so after a hint we ask again after each of these pauses.
APPEARANCE_PAUSES = (0.1, 0.2, 0.5, 1.0, 2.0, 5.0)
_METADATA = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1,application/json"

log = structlog.get_logger()


class Handler(Protocol):
    def put(self, raw: msgspec.Raw) -> str:
        """Take a new or changed object, and return its UID.

        Items of a list may lack kind and apiVersion. Don't keep `raw`: it holds a whole page in memory.
        """

    def delete(self, uid: str) -> None:
        """Drop an object, which may be one that was never put."""

    def retain(self, uids: set[str]) -> None:
        """A list is complete: drop every object but these."""


class _Metadata(msgspec.Struct, rename={"version": "resourceVersion", "more": "continue"}, gc=False):
    uid: str = ""
    name: str = ""
    namespace: str = ""
    version: str = ""
    more: str = ""


class _Object(msgspec.Struct, gc=False):
    metadata: _Metadata


class _Page(msgspec.Struct):
    metadata: _Metadata
    items: list[msgspec.Raw] | None = None
    first: bool = True  # whatever came before it is void


class _Event(msgspec.Struct, gc=False):
    type: str
    object: msgspec.Raw


_object = at_any_depth(msgspec.json.Decoder(_Object).decode)
_page = at_any_depth(msgspec.json.Decoder(_Page).decode)
_events = at_any_depth(msgspec.json.Decoder(_Event).decode_lines)


def _in_order(version: str) -> tuple[int, str]:
    """A resourceVersion is a decimal number of any length."""
    return len(version), version


def _selectors(fields: str, labels: str) -> dict[str, str | int]:
    return {name: value for name, value in (("fieldSelector", fields), ("labelSelector", labels)) if value}


async def _pages(
    api: Api, path: str, selectors: dict[str, str | int], metadata_only: bool
) -> AsyncGenerator[_Page, None]:
    """The server works on the next page while the caller reads this one.

    If the list takes so long that its token expires, the last page is the whole list. Starting over in pages could
    fail in the same way for ever.
    """
    accept = _METADATA.format("List") if metadata_only else JSON

    def ask(**paging: str | int) -> asyncio.Task[bytes]:
        params = {**selectors, **paging}
        return asyncio.create_task(api.send("GET", path, params=params, accept=accept, timeout=LIST_SECONDS))

    asked, continuing = ask(limit=PAGE_SIZE), False
    try:
        while True:
            try:
                page = _page(body := await asked)
            except ApiError as error:
                if error.status != 410 or not continuing:
                    raise
                asked, continuing = ask(), False
                continue
            except msgspec.DecodeError as error:
                raise Unreachable(f"the answer to a list of {path} is not a list: {error}") from error
            page.first = not continuing
            if continuing := bool(page.metadata.more):
                limit = max(PAGE_SIZE, len(page.items or ()) * PAGE_BYTES // len(body))
                asked = ask(limit=limit, **{"continue": page.metadata.more})
                await asyncio.sleep(0.001)  # lets the request go out
            yield page
            if not page.metadata.more:
                return
    finally:
        asked.cancel()


async def list_raw(
    api: Api,
    resource: Resource,
    *,
    namespace: str | None = None,
    field_selector: str = "",
    label_selector: str = "",
    metadata_only: bool = False,
    optional: bool = False,
) -> list[msgspec.Raw]:
    """Every object as of one moment. An `optional` resource that is not served has none."""
    found: list[msgspec.Raw] = []
    try:
        async for page in _pages(
            api, resource.path(namespace), _selectors(field_selector, label_selector), metadata_only
        ):
            found = [] if page.first else found
            found += page.items or ()
    except ApiError as error:
        if optional and await _is_absent(api, resource, error):
            return []
        raise
    return found


async def _is_absent(api: Api, resource: Resource, error: ApiError) -> bool:
    # Permission is checked before existence, so a 403 may hide a 404.
    return error.status == 404 or (error.status == 403 and not await api.serves(resource))


class _Listing:
    """What a consistent list says of a kind, as far as it has been read."""

    def __init__(self) -> None:
        self.version = ""
        self.newest = "0"  # the version of the object that changed last
        self.uids: set[str] = set()

    async def read(self, api: Api, path: str, selectors: dict[str, str | int]) -> None:
        async with aclosing(_pages(api, path, selectors, metadata_only=True)) as pages:
            async for page in pages:
                listed = [_object(raw).metadata for raw in page.items or ()]
                if page.first:
                    self.version, self.uids = page.metadata.version, set()
                self.uids.update(each.uid for each in listed)
                self.newest = max([self.newest, *(each.version for each in listed)], key=_in_order)


class Informer:
    """Run `run()` as a task. It retries every failure of the API, and ends only when cancelled."""

    def __init__(
        self,
        api: Api,
        resource: Resource,
        handler: Handler,
        *,
        field_selector: str = "",
        label_selector: str = "",
        metadata_only: bool = False,
        optional: bool = False,
        watch_seconds: int = 30,
    ) -> None:
        self.resource = resource
        self.synced = asyncio.Event()
        self.absent = False  # an optional resource that the server does not serve
        self.error: str | None = None  # why the last attempt failed, until we hear from the server again
        self.lists = 0
        self._api = api
        self._handler = handler
        self._selectors = _selectors(field_selector, label_selector)
        self._metadata_only = metadata_only
        self._optional = optional
        self._watch_seconds = watch_seconds
        self._silence = watch_seconds + max(1.0, watch_seconds / 3)
        self._heard = time.monotonic()
        self._version = ""
        self._failures = 0
        self._received = 0  # bytes, in the latest watch
        self._hint = asyncio.Event()
        self._pauses: list[float] = []

    @property
    def age(self) -> float:
        """Seconds since the view was last known to be current. A quiet watch reaches `watch_seconds`."""
        return 0.0 if self.absent else time.monotonic() - self._heard

    @property
    def healthy(self) -> bool:
        return self.synced.is_set() and self.age <= self._silence

    @property
    def listing(self) -> bool:
        """Whether the handler may hold a mix of objects from before and from a list that is not complete."""
        return not self._version and not self.absent

    def wake(self) -> None:
        """Hint that an optional resource may be served now. It costs nothing if it already is."""
        self._hint.set()

    def has_seen(self, version: str) -> bool:
        """Whether the handler has been given all changes up to a resourceVersion of this kind."""
        return _in_order(self._version) >= _in_order(version)

    async def prove_current(self, held: Callable[[], Collection[str]]) -> None:
        """Returns once the handler has been given all that happened before this call. `held` gives the UIDs it holds.

        A consistent list says how new that is. Any later event proves it, and a quiet watch is compared with the list.
        """
        for failures in itertools.count(1):
            try:
                await self._compare(held)
                return
            except (ApiError, Unreachable) as error:
                with suppress(ApiError, Unreachable):
                    if (
                        self.absent
                        and isinstance(error, ApiError)
                        and await _is_absent(self._api, self.resource, error)
                    ):
                        return
            await asyncio.sleep(backoff(failures, FIRST_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS))

    async def _compare(self, held: Callable[[], Collection[str]]) -> None:
        listing = _Listing()
        reading = asyncio.create_task(listing.read(self._api, self.resource.path(), self._selectors))
        try:
            while not (listing.version and self.has_seen(listing.version)):
                if reading.done():
                    reading.result()
                    if self.has_seen(listing.newest) and listing.uids.issuperset(held()):
                        return
                if listing.version and self.absent:
                    self.wake()
                await asyncio.sleep(PROOF_POLL_SECONDS)
        finally:
            reading.cancel()
            await asyncio.gather(reading, return_exceptions=True)

    async def run(self) -> None:
        while True:
            try:
                await self._list_and_watch()
            except (ApiError, Unreachable, msgspec.DecodeError) as error:
                await self._back_off(error)

    async def _list_and_watch(self) -> None:
        try:
            if not self._version:
                await self._list()
            await self._watch()
        except ApiError as error:
            if error.status == 410:
                self._version = ""
            if not (self._optional and await _is_absent(self._api, self.resource, error)):
                raise
            await self._wait_while_absent()

    async def _list(self) -> None:
        uids: set[str] = set()
        version = ""
        async for page in _pages(self._api, self.resource.path(), self._selectors, self._metadata_only):
            self.absent = False
            if page.first:
                uids.clear()
            items = page.items or []
            for start in range(0, len(items), PUT_AT_ONCE):
                if start:
                    await asyncio.sleep(0)
                uids.update(map(self._put, items[start : start + PUT_AT_ONCE]))
            version = page.metadata.version
        self._version = version
        self.lists += 1
        self._pauses = list(APPEARANCE_PAUSES)
        self._complete(uids)

    async def _watch(self) -> None:
        # After a failure the watch is short, so that even a quiet one soon proves itself.
        seconds = min(self._watch_seconds, 2) if self._failures else self._watch_seconds
        params = {
            **self._selectors,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": seconds,
        }
        accept = _METADATA.format("") if self._metadata_only else JSON
        started = time.monotonic()
        partial, path = b"", self.resource.path()
        quiet, self._received = self._received <= BUSY_WATCH_BYTES, 0
        async with self._api.stream(path, params, accept=accept, silence=self._silence, keep_alive=quiet) as body:
            while chunk := await body.readany():
                self._received += len(chunk)
                lines, _, rest = chunk.rpartition(b"\n")
                if len(rest) == len(chunk):
                    partial += chunk
                else:
                    self._apply(_events(partial + lines))
                    partial = rest
        if partial or time.monotonic() - started < seconds / 2:
            raise Unreachable("the watch ended early")
        self._is_current()

    def _apply(self, events: list[_Event]) -> None:
        for event in events:
            if event.type == "MODIFIED" or event.type == "ADDED":
                self._put(event.object)
            elif event.type == "DELETED":
                metadata = _object(event.object).metadata
                try:
                    self._handler.delete(metadata.uid)
                except Exception:
                    self._report(metadata)
            elif event.type == "ERROR":
                self._version = ""
                raise refusal(bytes(event.object))
        if events:
            self._version = _object(events[-1].object).metadata.version
            self._is_current()

    def _put(self, raw: msgspec.Raw) -> str:
        try:
            try:
                return self._handler.put(raw)
            except RecursionError:
                return self._handler.put(msgspec.Raw(shallow(bytes(raw))))
        except Exception:
            metadata = _object(raw).metadata
            self._report(metadata)
            return metadata.uid  # It still exists, so whatever the handler knew of it must stay.

    def _report(self, metadata: _Metadata) -> None:
        name = f"{metadata.namespace}/{metadata.name}".lstrip("/")
        log.exception("cannot handle an object", resource=str(self.resource), name=name)

    def _complete(self, uids: set[str]) -> None:
        try:
            self._handler.retain(uids)
        except Exception:
            log.exception("cannot drop vanished objects", resource=str(self.resource))
        self._heard, self.error = time.monotonic(), None
        self.synced.set()

    def _is_current(self) -> None:
        self._heard, self.error, self._failures = time.monotonic(), None, 0

    async def _wait_while_absent(self) -> None:
        self._version, self._failures, self.error = "", 0, None
        if not self.absent:
            self.absent = True
            self._complete(set())
        with suppress(TimeoutError):
            await asyncio.wait_for(self._hint.wait(), self._pauses.pop(0) if self._pauses else None)
            self._hint.clear()
            self._pauses = list(APPEARANCE_PAUSES)

    async def _back_off(self, error: Exception) -> None:
        if isinstance(error, msgspec.DecodeError):
            self._version = ""
        self._failures += 1
        self.error = str(error)
        # One broken watch is routine. A run of them is worth a line, but not a line each.
        report = log.warning if self._failures % 12 == 4 else log.debug
        report("cannot watch; retrying", resource=str(self.resource), error=self.error)
        pause = backoff(self._failures, FIRST_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS) * random.uniform(0.5, 1)
        await asyncio.sleep(max(pause, error.retry_after or 0) if isinstance(error, ApiError) else pause)
