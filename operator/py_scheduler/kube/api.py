"""Requests to the API server. POST and PATCH go over `Wire` unless there is a proxy, and all else over aiohttp.

- Connections are not limited here, so no request waits behind another: each caller bounds its own concurrency.
- A 429 is retried after its Retry-After, and a 401 once with fresh credentials. Neither has changed anything.
- A POST or PATCH whose outcome is unknown is never sent again: that is the caller's decision. A PUT or DELETE is, once,
  if its connection drops, so its 409 or 404 may be the work of the first attempt.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, Self, TypeVar
from urllib.parse import urlencode

import aiohttp
import msgspec
import structlog
from aiohttp.connector import Connection as Socket
from yarl import URL

from py_scheduler.kube.connection import Connection, Credentials
from py_scheduler.kube.errors import ApiError, Unreachable, refusal
from py_scheduler.kube.nesting import at_any_depth
from py_scheduler.kube.pacing import retrying
from py_scheduler.kube.resources import Resource
from py_scheduler.kube.wire import CONNECT_SECONDS, NotConnected, Reply, Wire

__all__ = ["Api", "ApiError", "Body", "Json", "Resource", "Unreachable"]

T = TypeVar("T")
Json = dict[str, Any]
Body = Mapping[str, Any] | bytes
Params = Mapping[str, str | int]

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
REQUEST_SECONDS = 30.0
MAX_RETRIES = 10
REFRESH_SECONDS = 30.0

log = structlog.get_logger()
_json = at_any_depth(msgspec.json.Decoder(Json).decode)


class _GuardedConnector(aiohttp.TCPConnector):
    """Asks the guard once a write has its connection, which is after the last wait before it is sent."""

    def __init__(self, api: "Api") -> None:
        super().__init__(limit=0, ssl=api.connection.credentials.tls)
        self._api = api

    async def connect(self, req: aiohttp.ClientRequest, *args: Any, **kwargs: Any) -> Socket:
        socket = await super().connect(req, *args, **kwargs)
        if self._api.guard is not None and req.method != "GET":
            try:
                self._api.guard()
            except BaseException:
                socket.close()
                raise
        return socket


class Api:
    """An async context manager. Paths come from `Resource.path`; failures are `ApiError` and `Unreachable`."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        # Called just before each attempt at a write. What it raises reaches the caller, and the write is not sent.
        self.guard: Callable[[], None] | None = None
        self._refreshing: asyncio.Task[None] | None = None
        self._reloaded = float("-inf")
        self._headers = [("User-Agent", "py-scheduler"), ("Accept-Encoding", "identity"), *connection.impersonation]
        self._wire = Wire(connection.server, connection.tls_server_name, self._headers)

    async def __aenter__(self) -> Self:
        self._guarded = self._session(_GuardedConnector(self))
        self._unguarded = self._session(aiohttp.TCPConnector(limit=0))
        self._renewal = asyncio.create_task(self._keep_token_fresh())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._renewal.cancel()
        self._wire.close()
        await self._guarded.close()
        await self._unguarded.close()

    async def get(self, path: str, params: Params | None = None) -> Json:
        return _decode(await self.send("GET", path, params=params))

    async def create(self, path: str, body: Body, *, dry_run: bool = False) -> Json:
        return _decode(await self.send("POST", f"{path}?dryRun=All" if dry_run else path, body))

    async def replace(self, path: str, body: Body) -> Json:
        return _decode(await self.send("PUT", path, body))

    async def patch(self, path: str, body: Body, *, strategic: bool = False) -> Json:
        return _decode(await self.send("PATCH", path, body, content_type=STRATEGIC_PATCH if strategic else MERGE_PATCH))

    async def delete(self, path: str, *, uid: str | None = None, options: Mapping[str, Any] | None = None) -> Json:
        """With `uid`, another object of the same name is left alone: the answer is 409. `options`: DeleteOptions."""
        body = {**({"preconditions": {"uid": uid}} if uid else {}), **(options or {})}
        return _decode(await self.send("DELETE", path, body))

    async def serves(self, resource: Resource) -> bool:
        try:
            listed = await retrying(lambda: self.get(resource.root))
        except ApiError as error:
            if error.status == 404:
                return False
            raise
        return any(entry["name"] == resource.plural for entry in listed.get("resources") or ())

    async def send(
        self,
        method: str,
        path: str,
        body: Body | None = None,
        *,
        params: Params | None = None,
        content_type: str = JSON,
        accept: str = JSON,
        timeout: float = REQUEST_SECONDS,
        guarded: bool = True,
        throttled: Callable[[], None] | None = None,
    ) -> bytes:
        """One request, and its answer undecoded. Only the Lease and access reviews have reason to be unguarded.

        `throttled` is called at each 429, before the wait for the next attempt.
        """
        data = body if body is None or isinstance(body, bytes) else msgspec.json.encode(body)
        try:
            if method in ("POST", "PATCH") and self.connection.proxy is None:
                headers = f"Accept: {accept}\r\nContent-Type: {content_type}\r\n"
                exchange = partial(self._exchange, method, _query(path, params), headers, data or b"", timeout, guarded)
                return await self._insist(method, exchange, throttled)
            limits = aiohttp.ClientTimeout(total=timeout, connect=CONNECT_SECONDS)
            session = self._guarded if guarded and method != "GET" else self._unguarded
            fields = {"Accept": accept, "Content-Type": content_type}
            opening = partial(self._open, session, method, _query(path, params), data, fields, limits)
            async with await self._insist(method, opening, throttled) as response:
                return await response.read()
        except (aiohttp.ClientError, OSError, NotConnected) as error:
            raise self._unreachable(error, method) from error

    @asynccontextmanager
    async def stream(
        self, path: str, params: Params, *, accept: str = JSON, silence: float, keep_alive: bool = True
    ) -> AsyncIterator[aiohttp.StreamReader]:
        """The body of a long GET, given up as `Unreachable` once nothing has come for `silence` seconds."""
        limits = aiohttp.ClientTimeout(total=None, connect=CONNECT_SECONDS, sock_read=silence)
        fields = {"Accept": accept} | ({} if keep_alive else {"Connection": "close"})
        opening = partial(self._open, self._unguarded, "GET", _query(path, params), None, fields, limits)
        try:
            async with await self._insist("GET", opening) as response:
                yield response.content
        except (aiohttp.ClientError, OSError) as error:
            raise self._unreachable(error, "GET") from error

    def lend_session(self) -> aiohttp.ClientSession:
        """A new session for another library, which must close it. It has our current credentials and our guard."""

        async def authenticate(req: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
            if authorization := self.connection.credentials.authorization:
                req.headers["Authorization"] = authorization
            req.server_hostname = self.connection.tls_server_name
            return await send(req)

        return aiohttp.ClientSession(
            connector=_GuardedConnector(self),
            proxy=self.connection.proxy,
            headers=self.connection.impersonation,
            middlewares=[authenticate],
        )

    async def reload_credentials(self) -> None:
        """Read the credentials anew, once for all who ask at a time and at most once a second."""
        if self._refreshing is None or self._refreshing.done():
            self._refreshing = asyncio.create_task(self._reload())
        await asyncio.shield(self._refreshing)

    async def _exchange(
        self, method: str, path: str, headers: str, data: bytes, timeout: float, guarded: bool, credentials: Credentials
    ) -> bytes | Reply:
        if credentials.authorization:
            headers += f"Authorization: {credentials.authorization}\r\n"
        guard = self.guard if guarded else None
        reply = await self._wire.exchange(
            method, path, headers, data, tls=credentials.tls, timeout=timeout, guard=guard
        )
        return reply.body if reply.status < 300 else reply

    async def _open(
        self,
        session: aiohttp.ClientSession,
        method: str,
        path: str,
        data: bytes | None,
        headers: dict[str, str],
        limits: aiohttp.ClientTimeout,
        credentials: Credentials,
    ) -> aiohttp.ClientResponse | Reply:
        if credentials.authorization:
            headers["Authorization"] = credentials.authorization
        response = await session.request(
            method,
            URL(self.connection.server + path, encoded=True),
            data=data,
            headers=headers,
            timeout=limits,
            ssl=credentials.tls,
            server_hostname=self.connection.tls_server_name,
            allow_redirects=False,
        )
        if response.status < 300:
            return response
        async with response:
            body = await response.read()
        return Reply(response.status, response.reason or "", response.headers.get("Retry-After"), body)

    async def _insist(
        self,
        method: str,
        attempt: Callable[[Credentials], Awaitable[T | Reply]],
        throttled: Callable[[], None] | None = None,
    ) -> T:
        """The attempt returns a `Reply` if it was refused."""
        retries, reloaded = 0, False
        while True:
            credentials = self.connection.credentials
            reply = await attempt(credentials)
            if not isinstance(reply, Reply):
                return reply
            error = refusal(reply.body, status=reply.status, reason=reply.reason, retry_after=reply.retry_after)
            busy = error.status == 429 or (method == "GET" and error.status >= 500 and error.retry_after is not None)
            if error.status == 401 and not reloaded:
                reloaded = True
                if credentials is self.connection.credentials:
                    await self.reload_credentials()
            elif busy and not error.over_budget and retries < MAX_RETRIES:
                retries += 1
                if throttled is not None:
                    throttled()
                await asyncio.sleep(1.0 if error.retry_after is None else error.retry_after)
            else:
                raise error

    async def _reload(self) -> None:
        await asyncio.sleep(max(0.0, self._reloaded + 1 - time.monotonic()))
        await self._refresh(rejected=True)
        self._reloaded = time.monotonic()

    async def _keep_token_fresh(self) -> None:
        while True:
            await asyncio.sleep(REFRESH_SECONDS)
            await self._refresh(rejected=False)

    async def _refresh(self, *, rejected: bool) -> None:
        try:
            await asyncio.to_thread(self.connection.refresh, rejected=rejected)
        except Exception as error:  # The credentials that we have may still be good, and the next attempt may work.
            log.warning("cannot renew credentials", error=str(error))

    def _session(self, connector: aiohttp.TCPConnector) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=connector,
            proxy=self.connection.proxy,
            headers=self._headers,
            cookie_jar=aiohttp.DummyCookieJar(),
            read_bufsize=1 << 19,
        )

    def _unreachable(self, error: Exception, method: str) -> Unreachable:
        cause: object = error
        if isinstance(error, NotConnected):
            cause = error.__cause__
        elif isinstance(error, aiohttp.ClientConnectorCertificateError):
            cause = error.certificate_error
        elif isinstance(error, aiohttp.ClientConnectorError):
            cause = error.os_error
        if isinstance(cause, ConnectionRefusedError | TimeoutError):
            cause = "timed out" if isinstance(cause, TimeoutError) else "connection refused"
        detail = " ".join(str(cause).split()) or repr(cause)
        unconnected = isinstance(error, NotConnected | aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
        sent = not unconnected or method in ("PUT", "DELETE")  # For those, this may have been the second attempt.
        return Unreachable(f"no answer from the API server at {self.connection.server}: {detail}", sent=sent)


def _query(path: str, params: Params | None) -> str:
    return f"{path}?{urlencode(params)}" if params else path


def _decode(body: bytes) -> Json:
    try:
        return _json(body)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Unreachable(f"the answer is not from a Kubernetes API server: {body[:60]!r}") from error
