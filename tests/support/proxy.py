"""A loopback proxy in front of a sandbox's API server. It records requests and injects faults.

    proxy.inject(Fault.LOST_REPLY, lambda request: request.is_bind)    # on command
    proxy.chance(seed, {Fault.TOO_MANY: 0.05, Fault.CUT: 0.2})         # by seeded chance
    proxy.break_watches(Fault.SILENT)                                  # the watches that are open now

It runs in a thread of its own, so it serves blocking tests, async tests and other processes alike.
"""

import asyncio
import json
import random
import ssl
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

import aiohttp
import yaml
from aiohttp import web
from yarl import URL


class Fault(Enum):
    # The request does not reach the server.
    TOO_MANY = auto()  # 429 with Retry-After
    ERROR = auto()  # 500
    UNAUTHORIZED = auto()  # 401
    NO_DRY_RUN = auto()  # what a webhook with side effects, which can no longer be created, makes of a dry run
    FORBIDDEN = auto()  # 403, as from an admission rule that the API doesn't show
    GONE = auto()  # 410; only for a watch, or a list's later pages
    DROPPED = auto()  # the connection is closed
    # It does.
    DELAY = auto()  # after `delay` seconds
    LOST_REPLY = auto()  # and the connection is closed in place of the answer
    ERROR_REPLY = auto()  # and a 500 takes the place of the answer
    # Only for watches.
    CUT = auto()  # the connection is closed in the middle of an event
    SILENT = auto()  # the connection stays open, and nothing more comes
    EXPIRED = auto()  # a 410 in the stream

    def suits(self, request):
        if self is Fault.GONE:
            return request.is_watch or "continue" in request.query
        return request.is_watch or self not in STREAM_FAULTS


STREAM_FAULTS = (Fault.CUT, Fault.SILENT, Fault.EXPIRED)
_STATUSES = {
    Fault.TOO_MANY: (429, "TooManyRequests"),
    Fault.ERROR: (500, "InternalError"),
    Fault.UNAUTHORIZED: (401, "Unauthorized"),
    Fault.NO_DRY_RUN: (400, "BadRequest"),
    Fault.FORBIDDEN: (403, "Forbidden"),
    Fault.GONE: (410, "Expired"),
}


@dataclass(eq=False)
class Request:
    method: str
    path: str
    query: dict
    body: bytes = field(repr=False)
    authorization: str = field(repr=False)
    metadata_only: bool = False
    at: float = field(default_factory=time.monotonic)
    fault: Fault | None = None
    status: int | None = None  # the real server's answer, once there is one

    @property
    def is_watch(self):
        return self.query.get("watch") in ("true", "1")

    @property
    def is_write(self):
        return self.method != "GET" and "dryRun" not in self.query and not self.path.endswith("accessreviews")

    @property
    def is_bind(self):
        return self.is_write and self.path.endswith("/binding")

    def json(self):
        return json.loads(self.body)


def _anything(request):
    return True


def _status(fault):
    code, reason = _STATUSES[fault]
    return {
        "kind": "Status",
        "apiVersion": "v1",
        "status": "Failure",
        "code": code,
        "reason": reason,
        "message": 'admission webhook "old" does not support dry run' if fault is Fault.NO_DRY_RUN else "injected",
    }


class Proxy:
    def __init__(self, sandbox):
        self.requests = []
        self.faults = Counter()  # those that have struck
        self.delay = 0.3
        self.retry_after = 1
        # Each is called in a thread with the Request, may block, and may return a Fault. `hook` runs before the request
        # is passed on; `after` runs once the server has answered, and only the faults of replies count then.
        self.hook = None
        self.after = None
        self._sandbox = sandbox
        self._orders = []
        self._odds = None
        self._watches = {}  # of each open watch, the future that takes its fault
        self._lock = threading.Lock()

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._call(self._start())
        self.kubeconfig = self.reroute(self._sandbox.kubeconfig)
        return self

    def __exit__(self, *_):
        self._call(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def reroute(self, kubeconfig):
        """A copy of one of the sandbox's kubeconfigs that goes through this proxy."""
        config = yaml.safe_load(Path(kubeconfig).read_text())
        config["clusters"][0]["cluster"]["server"] = self.server
        path = self._sandbox.directory / f"proxy-{self.port}-{Path(kubeconfig).name}"
        path.write_text(yaml.safe_dump(config))
        return path

    def inject(self, fault, when=_anything, *, times=1):
        """Strike the next requests that match; `times` may be math.inf."""
        with self._lock:
            self._orders.append([fault, when, times])

    def chance(self, seed, odds, when=_anything):
        """Strike each matching request with the probability of each fault that suits it."""
        with self._lock:
            self._odds = random.Random(seed), dict(odds), when

    def calm(self):
        """Inject nothing more. A watch that has gone silent stays so."""
        with self._lock:
            self._orders, self._odds = [], None

    def break_watches(self, fault, when=_anything):
        """Strike the open watches that match, and return how many there were."""
        assert fault in STREAM_FAULTS

        async def strike():
            struck = [request for request, fate in self._watches.items() if when(request) and not fate.done()]
            for request in struck:
                self._watches[request].set_result(self._count(request, fault))
            return len(struck)

        return self._call(strike())

    @property
    def watches(self):
        """The requests of the watches that are open and flowing."""
        return [request for request, fate in self._watches.copy().items() if not fate.done()]

    @property
    def writes(self):
        return [request for request in self.requests if request.is_write]

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start(self):
        certificate = self._sandbox.certificate
        connector = aiohttp.TCPConnector(limit=0, ssl=ssl.create_default_context(cafile=certificate))
        self._upstream = aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout(total=None))
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(certificate, certificate.with_suffix(".key"))
        self._runner = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=tls).start()
        self.port = self._runner.addresses[0][1]
        self.server = f"https://127.0.0.1:{self.port}"

    async def _stop(self):
        await self._runner.cleanup()
        left = asyncio.all_tasks() - {asyncio.current_task()}
        for task in left:
            task.cancel()
        await asyncio.gather(*left, return_exceptions=True)
        await self._upstream.close()

    def _choose(self, request):
        with self._lock:
            for order in self._orders:
                fault, when, times = order
                if times > 0 and fault.suits(request) and when(request):
                    order[2] -= 1
                    return fault
            if self._odds:
                dice, odds, when = self._odds
                if when(request):
                    return next((f for f, p in odds.items() if f.suits(request) and dice.random() < p), None)
        return None

    def _count(self, request, fault):
        if fault is not None:
            request.fault = fault
            self.faults[fault] += 1
        return fault

    async def _handle(self, incoming):
        try:
            return await self._relay(incoming)
        except (aiohttp.ClientError, OSError):  # The server is down, or the client has left.
            return self._hang_up(incoming)

    async def _relay(self, incoming):
        body = await incoming.content.read()
        authorization = incoming.headers.get("Authorization", "")
        metadata_only = "PartialObjectMetadata" in incoming.headers.get("Accept", "")
        request = Request(incoming.method, incoming.path, dict(incoming.query), body, authorization, metadata_only)
        self.requests.append(request)
        ordered = await asyncio.to_thread(self.hook, request) if self.hook else None
        fault = self._count(request, ordered or self._choose(request))
        if fault in _STATUSES:
            return self._refuse(fault)
        if fault is Fault.DROPPED:
            return self._hang_up(incoming)
        if fault is Fault.DELAY:
            await asyncio.sleep(self.delay)
        passed = ("Authorization", "Accept", "Content-Type", "User-Agent")
        headers = {name: incoming.headers[name] for name in passed if name in incoming.headers}
        url = URL(self._sandbox.server + incoming.rel_url.raw_path_qs, encoded=True)
        async with self._upstream.request(
            request.method, url, data=body or None, headers=headers, allow_redirects=False
        ) as answer:
            request.status = answer.status
            if self.after:
                fault = self._count(request, await asyncio.to_thread(self.after, request)) or fault
            if fault is Fault.LOST_REPLY:
                return self._hang_up(incoming)
            if fault is Fault.ERROR_REPLY:
                return self._refuse(Fault.ERROR)
            headers = {name: answer.headers[name] for name in ("Content-Type", "Retry-After") if name in answer.headers}
            if request.is_watch and answer.status == 200:
                return await self._stream(incoming, request, answer, web.StreamResponse(headers=headers))
            return web.Response(status=answer.status, body=await answer.read(), headers=headers)

    async def _stream(self, incoming, request, answer, outgoing):
        async def pump():
            partial = b""
            async for chunk in answer.content.iter_any():
                lines, newline, partial = (partial + chunk).rpartition(b"\n")
                if newline and not fate.done():
                    await outgoing.write(lines + newline)

        await outgoing.prepare(incoming)
        self._watches[request] = fate = self._loop.create_future()
        if request.fault in STREAM_FAULTS:
            fate.set_result(request.fault)
        pumping = asyncio.create_task(pump())
        try:
            while not (pumping.done() or fate.done() or incoming.transport is None):
                await asyncio.wait([pumping, fate], timeout=0.5, return_when=asyncio.FIRST_COMPLETED)
        finally:
            del self._watches[request]
            pumping.cancel()
        if not fate.done():
            with suppress(asyncio.InvalidStateError):
                pumping.result()
        elif fate.result() is Fault.EXPIRED:
            await outgoing.write(json.dumps({"type": "ERROR", "object": _status(Fault.GONE)}).encode() + b"\n")
        elif fate.result() is Fault.CUT:
            await outgoing.write(b'{"type":"ADDED","object":{"meta')
            self._hang_up(incoming)
        else:
            answer.close()
            while incoming.transport is not None:
                await asyncio.sleep(0.1)
        return outgoing

    def _refuse(self, fault):
        headers = {"Retry-After": str(self.retry_after)} if fault is Fault.TOO_MANY else {}
        return web.json_response(_status(fault), status=_STATUSES[fault][0], headers=headers)

    def _hang_up(self, incoming):
        if incoming.transport is not None:
            incoming.transport.abort()
        return web.Response(status=502)
