"""Asks HTTP extenders about pods, in kube-scheduler's protocol.

- Filters run in order, each on the nodes that the last one left. A failure fails the pod, unless it is `ignorable`.
- Priorities run together, and one that fails is left out.
- Each extender has its own few connections, so a slow one delays only the pods that it is asked about.
"""

import asyncio
import ssl
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, Self, TypeVar

import aiohttp
import msgspec
import structlog

from py_scheduler.engine.advice import Advice, interested
from py_scheduler.engine.decisions import Question
from py_scheduler.kube.api import Api, ApiError, Unreachable
from py_scheduler.kube.informer import list_raw
from py_scheduler.kube.resources import NODES, PODS
from py_scheduler.model.errors import BadInput
from py_scheduler.model.settings import Extender, ExtenderTLS
from py_scheduler.model.text import plain

T = TypeVar("T")

CALLS_IN_FLIGHT = 8
NODES_KEPT_SECONDS = 5.0
# An extender scores from 0 to 10, and a plugin from 0 to 100.
SCALE = 10
LONGEST_REASON = 300
MOST_POINTS = 2**53

log = structlog.get_logger()


class ExtenderError(Exception):
    pass


class _Name(msgspec.Struct):
    name: str = ""


class _Named(msgspec.Struct):
    metadata: _Name


class _NodeList(msgspec.Struct):
    items: list[_Named] | None = None


class _Filtered(msgspec.Struct, rename=lambda name: name.replace("_", "")):
    nodes: _NodeList | None = None
    node_names: list[str] | None = None
    failed_nodes: dict[str, str] | None = None
    failed_and_unresolvable_nodes: dict[str, str] | None = None
    error: str | None = None


class _Priority(msgspec.Struct):
    host: str = ""
    score: int | None = None


class ExtenderClient:
    """An async context manager. Raises BadInput at once for TLS settings that can't be loaded."""

    def __init__(self, api: Api, extenders: Sequence[Extender]) -> None:
        self._api = api
        nodes = _FullNodes(api)
        self._endpoints = [_Endpoint(extender, nodes) for extender in extenders]
        self._reads = asyncio.Semaphore(CALLS_IN_FLIGHT)
        self._stack = AsyncExitStack()

    async def __aenter__(self) -> Self:
        for endpoint in self._endpoints:
            endpoint.session = await self._stack.enter_async_context(aiohttp.ClientSession())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def consult(self, questions: Sequence[Question]) -> list[Advice]:
        # An extender that doesn't answer is not waited for once for each member of a gang.
        silent: dict[str, str] = {}
        return await asyncio.gather(*(self._advice(question, silent) for question in questions))

    async def _advice(self, question: Question, silent: dict[str, str]) -> Advice:
        pod = question.pod
        endpoints = [endpoint for endpoint in self._endpoints if interested(endpoint.extender, pod.shape)]
        try:
            async with self._reads:
                whole = msgspec.Raw(await self._api.send("GET", PODS.path(pod.namespace, pod.name)))
        except (ApiError, Unreachable) as error:
            return Advice(uid=pod.uid, error=f"pod {pod.name} could not be read for the extenders: {error}")
        allowed = question.possible
        refused: dict[str, str] = {}
        for endpoint in endpoints:
            if allowed and endpoint.extender.filter_verb:
                try:
                    allowed, reasons = await endpoint.filter(whole, allowed, silent)
                except ExtenderError as error:
                    if not endpoint.extender.ignorable:
                        return Advice(uid=pod.uid, error=str(error))
                    log.warning("skipping an ignorable extender", pod=pod.ref.path, error=str(error))
                else:
                    refused |= reasons
        points: Counter[str] = Counter()
        if len(candidates := [name for name in allowed if name in question.feasible]) > 1:
            scorers = [endpoint for endpoint in endpoints if endpoint.extender.prioritize_verb]
            for scores in await asyncio.gather(*(each.prioritize(whole, candidates, silent) for each in scorers)):
                points.update(scores)
        return Advice(
            uid=pod.uid,
            allowed=frozenset(allowed),
            refused=tuple(sorted(refused.items())),
            scores=tuple(sorted((name, max(-MOST_POINTS, min(score, MOST_POINTS))) for name, score in points.items())),
        )


class _FullNodes:
    """Whole Node objects, for extenders that keep none of their own."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._lock = asyncio.Lock()
        self._by_name: dict[str, msgspec.Raw] = {}
        self._listed = float("-inf")

    async def named(self, names: Sequence[str]) -> list[msgspec.Raw]:
        clock = asyncio.get_running_loop().time
        asked = clock()
        async with self._lock:
            lacks_some = self._listed < asked and any(name not in self._by_name for name in names)
            if lacks_some or asked - self._listed > NODES_KEPT_SECONDS:
                listed = await list_raw(self._api, NODES)
                self._by_name = {msgspec.json.decode(raw, type=_Named).metadata.name: raw for raw in listed}
                self._listed = clock()
        return [self._by_name[name] for name in names if name in self._by_name]


class _Endpoint:
    session: aiohttp.ClientSession

    def __init__(self, extender: Extender, nodes: _FullNodes) -> None:
        self.extender = extender
        self._nodes = nodes
        self._slots = asyncio.Semaphore(CALLS_IN_FLIGHT)
        try:
            self._tls = _tls_context(extender.tls or ExtenderTLS(), extender.enable_https)
        except (OSError, ValueError) as error:
            raise BadInput(f"cannot load the tlsConfig of the extender {extender.url_prefix}: {error}") from error

    async def filter(
        self, pod: msgspec.Raw, names: list[str], silent: dict[str, str]
    ) -> tuple[list[str], dict[str, str]]:
        """The nodes that pass, and the reasons given for the others."""
        verb = self.extender.filter_verb
        result = await self._call(verb, pod, names, _Filtered, silent) or _Filtered()
        if result.error:
            raise self._failure(verb, result.error)
        if self.extender.node_cache_capable and result.node_names is not None:
            passed = set(result.node_names)
        else:
            passed = {node.metadata.name for node in (result.nodes or _NodeList()).items or ()}
        if unknown := passed.difference(names):
            raise self._failure(verb, f"it passed {min(unknown)!r}, a node that it was not asked about")
        reasons = (result.failed_nodes or {}) | (result.failed_and_unresolvable_nodes or {})
        refused = {name: _brief(reasons[name]) for name in names if name not in passed and reasons.get(name)}
        return [name for name in names if name in passed], refused

    async def prioritize(self, pod: msgspec.Raw, names: list[str], silent: dict[str, str]) -> Mapping[str, int]:
        points: Counter[str] = Counter()
        try:
            for each in await self._call(self.extender.prioritize_verb, pod, names, list[_Priority], silent) or ():
                points[each.host] += (each.score or 0) * self.extender.weight * SCALE
        except ExtenderError as error:
            log.warning("leaving out an extender's scores", error=str(error))
        return points

    async def _call(
        self, verb: str, pod: msgspec.Raw, names: list[str], answer: type[T], silent: dict[str, str]
    ) -> T | None:
        extender, url = self.extender, self._url(verb)
        async with self._slots:
            if url in silent:
                raise self._failure(verb, silent[url])
            try:
                args: dict[str, object] = {"Pod": pod, "Nodes": None, "NodeNames": names}
                if not extender.node_cache_capable:
                    nodes = {"metadata": {}, "items": await self._nodes.named(names)}
                    args = {"Pod": pod, "Nodes": nodes, "NodeNames": None}
                async with self.session.post(
                    url,
                    data=msgspec.json.encode(args),
                    headers={"Content-Type": "application/json"},
                    timeout=aiohttp.ClientTimeout(total=extender.timeout_seconds),
                    ssl=self._tls,
                    server_hostname=(extender.tls and url.startswith("https") and extender.tls.server_name) or None,
                ) as response:
                    if response.status != 200:
                        raise self._failure(verb, f"it answered with status {response.status}")
                    body = await response.read()
            except (ApiError, Unreachable) as error:
                raise self._failure(verb, f"the nodes could not be read: {error}") from error
            except TimeoutError as error:
                silent[url] = f"no answer within {extender.timeout_seconds:g} s"
                raise self._failure(verb, silent[url]) from error
            except (aiohttp.ClientError, OSError, ValueError) as error:
                raise self._failure(verb, str(error) or repr(error)) from error
        try:
            decoded = msgspec.json.decode(body)
            return None if decoded is None else msgspec.convert(_folded(decoded), answer)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise self._failure(verb, f"its answer can't be read: {error}") from error

    def _url(self, verb: str) -> str:
        return f"{self.extender.url_prefix.rstrip('/')}/{verb}"

    def _failure(self, verb: str, cause: str) -> ExtenderError:
        return ExtenderError(f"the extender {self._url(verb)} failed: {_brief(cause)}")


def _folded(answer: Any) -> Any:
    """Go reads field names in any case, and extenders rely on it. The keys of the maps are node names, and stay."""
    if isinstance(answer, list):
        return [_folded(item) for item in answer]
    if not isinstance(answer, dict):
        return answer
    fields = {key.lower(): value for key, value in answer.items()}
    return fields | {key: _folded(fields[key]) for key in ("nodes", "items", "metadata") if key in fields}


def _brief(text: str) -> str:
    return plain(text[:LONGEST_REASON])


def _tls_context(tls: ExtenderTLS, enable_https: bool) -> ssl.SSLContext:
    authority = tls.ca_data or (Path(tls.ca_file).read_bytes() if tls.ca_file else b"")
    context = ssl.create_default_context(cadata=authority.decode(errors="ignore") or None)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if tls.insecure or (enable_https and not authority):  # as in kube-scheduler
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if tls.cert_data or tls.cert_file:
        certificate = tls.cert_data or Path(tls.cert_file).read_bytes()
        with tempfile.NamedTemporaryFile() as pair:  # ssl reads them only from a file
            pair.write(certificate + b"\n" + (tls.key_data or Path(tls.key_file).read_bytes()))
            pair.flush()
            context.load_cert_chain(pair.name, password=b"")
    return context
