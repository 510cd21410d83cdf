"""What a load balancer or a failing network can do to a connection, and the API server never does."""

import asyncio
import gc
import ssl
import weakref
from contextlib import asynccontextmanager

import pytest

from py_scheduler.kube import wire
from py_scheduler.kube.wire import Reply, Wire
from tests.support.transport import in_loop
from tests.support.waiting import eventually

TLS = ssl.create_default_context()
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
HANG_UP = b"<hang up>"


class Script:
    """A server that gives each request the next answer, a byte at a time."""

    def __init__(self, answers):
        self.answers = list(answers)
        self.requests = []  # each with the number of its connection
        self.opened = self.closed = 0

    async def serve(self, reader, writer):
        number, self.opened = self.opened, self.opened + 1
        try:
            while True:
                self.requests.append((number, await reader.readuntil(b"body")))
                answer = self.answers.pop(0)
                for byte in answer.removesuffix(HANG_UP):
                    writer.write(bytes([byte]))
                    await asyncio.sleep(0)
                if answer.endswith(HANG_UP):
                    break
        except (asyncio.IncompleteReadError, OSError):
            pass
        writer.close()
        self.closed += 1

    async def ask(self, tls=TLS, timeout=30):
        return await self.wire.exchange("POST", "/a", "B: b\r\n", b"body", tls=tls, timeout=timeout, guard=None)

    @property
    def connections(self):
        return [number for number, _ in self.requests]


@asynccontextmanager
async def serving(*answers):
    script = Script(answers)
    async with await asyncio.start_server(script.serve, "127.0.0.1", 0) as server:
        script.port = server.sockets[0].getsockname()[1]
        script.wire = Wire(f"http://127.0.0.1:{script.port}/prefix", None, [("A", "a")])
        yield script
        script.wire.close()


@in_loop
async def test_requests_keep_the_servers_path_and_share_a_connection():
    async with serving(OK, OK) as script:
        assert [await script.ask(), await script.ask()] == [Reply(200, "OK", None, b"ok")] * 2
    head = f"POST /prefix/a HTTP/1.1\r\nHost: 127.0.0.1:{script.port}\r\nA: a\r\nB: b\r\nContent-Length: 4\r\n\r\n"
    assert script.requests == [(0, head.encode() + b"body")] * 2


@pytest.mark.parametrize(
    ("answer", "reused"),
    [
        (b"HTTP/1.1 429 Slow\r\nretry-after: 3\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nn\r\n1\r\no\r\n0\r\n\r\n", 1),
        (b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 429 Slow\r\nRetry-After: 3\r\nContent-Length: 2\r\n\r\nno", 1),
        (b"HTTP/1.1 429 Slow\r\nRetry-After: 3\r\nConnection: close\r\nContent-Length: 2\r\n\r\nno", 0),
        (b"HTTP/1.0 429 Slow\r\nRetry-After: 3\r\n\r\nno" + HANG_UP, 0),
    ],
)
@in_loop
async def test_every_framing_is_read_whole_and_leaves_nothing_for_the_next_answer(answer, reused):
    async with serving(answer, OK) as script:
        assert await script.ask() == Reply(429, "Slow", "3", b"no")
        assert await script.ask() == Reply(200, "OK", None, b"ok")
    assert script.connections == [0, 1 - reused]


@pytest.mark.parametrize(
    "answer",
    [
        HANG_UP,
        b"HTTP/1.1 201 Created\r\nContent-" + HANG_UP,
        OK[:-1] + HANG_UP,
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\no\r\n" + HANG_UP,
        b"SSH-2.0-server\r\n",
    ],
)
@in_loop
async def test_a_broken_answer_is_an_error_and_the_request_is_not_repeated(answer):
    async with serving(answer, OK) as script:
        with pytest.raises(ConnectionError):
            await script.ask()
        assert (await script.ask()).body == b"ok"
    assert script.connections == [0, 1]


@in_loop
async def test_a_request_that_was_given_up_never_lends_its_connection():
    async with serving(b"", b"", OK) as script:
        asking = asyncio.create_task(script.ask())
        await eventually(lambda: script.requests)
        asking.cancel()
        with pytest.raises(TimeoutError):
            await script.ask(timeout=0.01)
        await eventually(lambda: script.closed == 2)
        assert (await script.ask()).body == b"ok"
    assert script.connections == [0, 1, 2]


@in_loop
async def test_an_answer_that_nobody_asked_for_ends_the_connection():
    async with serving(OK + b"HTTP/1.1 408 Timeout\r\nContent-Length: 0\r\n\r\n", OK) as script:
        await script.ask()
        await eventually(lambda: script.closed)
        assert (await script.ask()).status == 200


@in_loop
async def test_a_connection_is_not_used_after_new_credentials_or_a_long_rest(monkeypatch):
    renewed = ssl.create_default_context()
    async with serving(OK, OK, OK) as script:
        await script.ask()
        await script.ask(renewed)
        monkeypatch.setattr(wire, "IDLE_SECONDS", -1)
        await script.ask(renewed)
        await eventually(lambda: script.closed == 2)
    assert script.connections == [0, 1, 2]


@in_loop
async def test_a_closed_connection_is_freed_without_the_garbage_collector():
    async with serving(OK) as script:
        await script.ask()
        socket = weakref.ref(script.wire._idle[0])
        gc.disable()
        try:
            script.wire.close()
            await eventually(lambda: socket() is None, timeout=5)
        finally:
            gc.enable()
