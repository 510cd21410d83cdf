"""Short exchanges over kept-alive HTTP/1.1 connections, one at a time on each.

Binds and events are thousands of small requests, and a general client spends more CPU on each than it takes to place
the pod. This one knows no proxies, redirects, cookies or compression, and never sends a request twice.
"""

import asyncio
import ssl
from collections import deque
from collections.abc import Callable
from socket import SOCK_STREAM
from typing import NamedTuple, cast
from urllib.parse import urlsplit

import httptools
from aiohappyeyeballs import start_connection

CONNECT_SECONDS = 10.0
NEXT_ADDRESS_SECONDS = 0.25  # one silent address of a name must not hide the others
# Well below the time after which servers and load balancers drop a quiet connection, some without a word.
IDLE_SECONDS = 15.0


class Reply(NamedTuple):
    status: int
    reason: str
    retry_after: str | None
    body: bytes


class NotConnected(Exception):
    """Nothing was sent. The cause is an OSError."""


class Wire:
    def __init__(self, server: str, server_name: str | None, headers: list[tuple[str, str]]) -> None:
        url = urlsplit(server)
        self._secure = url.scheme == "https"
        self._host, self._port = url.hostname or "", url.port or (443 if self._secure else 80)
        self._server_name = (server_name or self._host).rstrip(".")
        self._prefix = url.path
        host = url.netloc.rpartition("@")[2]
        self._headers = "".join(f"{name}: {value}\r\n" for name, value in [("Host", host), *headers])
        self._idle: deque[_Socket] = deque()  # the longest idle first

    async def exchange(
        self,
        method: str,
        path: str,
        headers: str,
        body: bytes,
        *,
        tls: ssl.SSLContext,
        timeout: float,
        guard: Callable[[], None] | None,
    ) -> Reply:
        """`headers` are whole lines. `guard` is called after the last wait before sending.

        Raises NotConnected, or OSError if the request may have been sent.
        """
        loop = asyncio.get_running_loop()
        socket = self._take(tls, loop.time()) or await self._connect(tls)
        head = f"{method} {self._prefix}{path} HTTP/1.1\r\n{self._headers}{headers}Content-Length: {len(body)}\r\n\r\n"
        deadline = loop.call_later(timeout, socket.fail, TimeoutError)
        try:
            if guard is not None:
                guard()
            reply = await socket.send(head.encode() + body)
        except BaseException:
            socket.close()
            raise
        finally:
            deadline.cancel()
        socket.idle_since = loop.time()
        self._idle.append(socket)
        return reply

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _take(self, tls: ssl.SSLContext, now: float) -> "_Socket | None":
        idle = self._idle
        while idle and now - idle[0].idle_since > IDLE_SECONDS:
            idle.popleft().close()
        while idle:
            socket = idle.pop()
            if socket.open and socket.tls is tls:
                return socket
            socket.close()
        return None

    async def _connect(self, tls: ssl.SSLContext) -> "_Socket":
        loop = asyncio.get_running_loop()
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                addresses = await loop.getaddrinfo(self._host, self._port, type=SOCK_STREAM)
                _, socket = await loop.create_connection(
                    lambda: _Socket(tls),
                    sock=await start_connection(addresses, happy_eyeballs_delay=NEXT_ADDRESS_SECONDS),
                    ssl=tls if self._secure else None,
                    server_hostname=self._server_name if self._secure else None,
                )
        except OSError as error:
            raise NotConnected from error
        return socket


class _Socket(asyncio.Protocol):
    """One connection. The parser calls the `on_` methods."""

    def __init__(self, tls: ssl.SSLContext) -> None:
        self.tls = tls
        self.open = False
        self.idle_since = 0.0
        self._loop = asyncio.get_running_loop()
        self._parser = httptools.HttpResponseParser(self)
        self._reply: asyncio.Future[Reply] | None = None
        self._reason = b""
        self._retry_after: str | None = None
        self._body: list[bytes] = []
        self._framed = False  # the headers say where the body ends
        self._until_eof = False  # they are all in, and don't

    def send(self, request: bytes) -> asyncio.Future[Reply]:
        if not self.open:
            raise ConnectionResetError("the connection was closed")
        self._reply = self._loop.create_future()
        self._transport.write(request)
        return self._reply

    def fail(self, error: OSError | type[OSError]) -> None:
        if self._reply is not None and not self._reply.done():
            self._reply.set_exception(error)
        self.close()

    def close(self) -> None:
        if self.open:
            self.open = False
            self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self.open = True

    def eof_received(self) -> None:
        if self._until_eof:
            self.on_message_complete()
        self.fail(ConnectionResetError("the connection was closed"))

    def connection_lost(self, exc: Exception | None) -> None:
        self.open = False
        self.fail(exc if isinstance(exc, OSError) else ConnectionResetError("the connection was closed"))
        # The parser refers back to us. That cycle would keep the TLS buffers until a collection, and those are rare.
        del self._parser, self._transport

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self.fail(ConnectionError(f"its answer is not HTTP: {error}"))

    def on_status(self, reason: bytes) -> None:
        self._reason += reason

    def on_header(self, name: bytes, value: bytes) -> None:
        name = name.lower()
        if name == b"retry-after":
            self._retry_after = value.decode("latin-1")
        elif name in (b"content-length", b"transfer-encoding"):
            self._framed = True

    def on_headers_complete(self) -> None:
        self._until_eof = not self._framed

    def on_body(self, body: bytes) -> None:
        self._body.append(body)

    def on_message_complete(self) -> None:
        status = self._parser.get_status_code()
        reply = Reply(status, self._reason.decode("latin-1"), self._retry_after, b"".join(self._body))
        self._reason, self._retry_after, self._body, self._framed, self._until_eof = b"", None, [], False, False
        if status < 200:
            return
        if self._reply is None or self._reply.done():  # nobody asked, so the next answer can't be trusted either
            self.close()
            return
        self._reply.set_result(reply)
        if not self._parser.should_keep_alive():
            self.close()
