"""The routes. Each view has a URL, and its filters are in the query."""

import math
import secrets
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

import jinja2
from aiohttp import web
from aiohttp.typedefs import Handler

from py_scheduler.engine.scheduler import Scheduler
from py_scheduler.model.fair_queues import ShareStatus
from py_scheduler.model.meta import Ref
from py_scheduler.model.quantity import parse
from py_scheduler.model.text import counted, number, plain
from py_scheduler.ui import cluster_map, guards, work
from py_scheduler.ui.questions import Questions
from py_scheduler.ui.source import Source
from py_scheduler.whatif.explanation import Explanation
from py_scheduler.whatif.live import READER
from py_scheduler.whatif.queues import queue_views, stored_queue_views
from py_scheduler.whatif.simulation import Trial

T = TypeVar("T")

ROWS = 100
MOST_PASTED_BYTES = 256 * 1024
THIS_WORKLOAD = "this workload"


class Commands(NamedTuple):
    """Both print JSON. The first takes a subject, and the second reads manifests."""

    explain: Sequence[str]
    trial: Sequence[str]


class _NotListed(Exception):
    pass


class Pages:
    def __init__(self, source: Source, commands: Commands) -> None:
        self._source = source
        self._explanations = Questions(commands.explain, Explanation)
        self._trials = Questions(commands.trial, Trial)
        self._templates = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._templates.filters |= {"counted": counted, "plain": plain, "span": _span, "moment": _moment}
        self._templates.globals |= {"source": source, "link": _link, "reader": READER, "bar": _bar, "rows": ROWS}

    def application(self) -> web.Application:
        # A form spells a byte with up to three.
        app = web.Application(middlewares=[guards.own_site_only, self._states], client_max_size=4 * MOST_PASTED_BYTES)
        app.on_response_prepare.append(guards.add_headers)
        app.on_cleanup.append(self._close)
        app.add_routes(
            [
                web.get("/", self._cluster),
                web.get("/waiting", self._waiting),
                web.get("/groups", self._groups),
                web.get("/work/{namespace}/{kind}/{name}", self._workload),
                web.get("/queues", self._queues),
                web.get("/what-if", self._what_if),
                web.get("/what-if/{key}", self._what_if),
                web.post("/what-if", self._try_out),
                web.static("/static", Path(__file__).with_name("static")),
            ]
        )
        return app

    async def _close(self, _: web.Application) -> None:
        await self._explanations.close()
        await self._trials.close()

    @web.middleware
    async def _states(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            return await handler(request)
        except _NotListed:
            return self._notice(request, "Reading the cluster", "This view fills in once everything has been listed.")
        except web.HTTPNotFound:
            return self._notice(request, "Not found", "It may have been deleted, or not have been created yet.", 404)
        except web.HTTPRequestEntityTooLarge:
            advice = "Try it with py-scheduler simulate --cluster -f FILE."
            return self._notice(
                request, "Too large", f"At most {MOST_PASTED_BYTES // 1024} KiB can be pasted. {advice}", 413
            )

    def _notice(self, request: web.Request, title: str, text: str, status: int = 200) -> web.Response:
        return self._render(request, "notice", status=status, title=title, text=text)

    def _render(self, request: web.Request, template: str, status: int = 200, **values: Any) -> web.Response:
        page = self._templates.get_template(f"{template}.html").render(url=request.rel_url, view=template, **values)
        return web.Response(
            body=page.encode(errors="replace"), status=status, content_type="text/html", charset="utf-8"
        )

    @property
    def _scheduler(self) -> Scheduler:
        if self._source.scheduler is None:
            raise _NotListed
        return self._source.scheduler

    def _kept(self, view: Callable[..., T]) -> T:
        scheduler, source = self._scheduler, self._source
        return source.kept(view, lambda: view(scheduler, confined=source.confined_to is not None))

    def _nodes(self) -> list[cluster_map.MapNode]:
        scheduler = self._scheduler
        return self._source.kept("nodes", lambda: cluster_map.map_nodes(scheduler))

    async def _cluster(self, request: web.Request) -> web.Response:
        every, query = self._nodes(), request.query
        nodes = [
            node
            for node in every
            if query.get("model", "") in ("", node.model)
            and (query.get("zone", node.view.zone), query.get("rack", node.view.rack))
            == (node.view.zone, node.view.rack)
        ]
        if (start := number(query.get("start"))) is not None:
            nodes = nodes[start : start + cluster_map.STRIP_NODES]
        drawn = cluster_map.draw(nodes, cluster_map.team_styles(every))
        models = sorted({node.model for node in every} - {""})
        return self._render(request, "cluster", map=drawn, models=models, any_nodes=bool(every))

    async def _waiting(self, request: web.Request) -> web.Response:
        def facts(row: work.Waiting) -> tuple[str, str, str]:
            return row.ref.namespace, row.queue, f"{row.title} {row.ref.path} {row.why.message if row.why else ''}"

        return self._listing(request, "waiting", self._kept(work.waiting_work), facts)

    async def _groups(self, request: web.Request) -> web.Response:
        def facts(row: tuple[str, Any]) -> tuple[str, str, str]:
            title, tree = row
            return tree.namespace, tree.fair_queue or "", f"{title} {tree.namespace}/{tree.name} {tree.phase}"

        return self._listing(request, "groups", self._kept(work.all_trees), facts)

    def _listing(
        self, request: web.Request, template: str, every: list[T], facts: Callable[[T], tuple[str, str, str]]
    ) -> web.Response:
        """`facts` gives a row's namespace, its queue, and the text in which to search."""
        namespace, queue, search = (request.query.get(name, "") for name in ("namespace", "queue", "search"))
        known = list(map(facts, every))
        found = [
            row
            for row, (its_namespace, its_queue, text) in zip(every, known, strict=True)
            if namespace in ("", its_namespace) and queue in ("", its_queue) and search.lower() in text.lower()
        ]
        start = number(request.query.get("start")) or 0
        start = start if start < len(found) else 0
        choices = {
            "namespace": sorted({namespace, *(each[0] for each in known)} - {""}),
            "queue": sorted({queue, *(each[1] for each in known)} - {""}),
        }
        shown = found[start : start + ROWS]
        return self._render(
            request, template, shown=shown, start=start, found=len(found), total=len(every), choices=choices
        )

    async def _workload(self, request: web.Request) -> web.Response:
        scheduler, source = self._scheduler, self._source
        ref = Ref(*(request.match_info[part] for part in ("kind", "namespace", "name")))
        found = work.workload(ref, scheduler, self._kept(work.waiting_work), confined=source.confined_to is not None)
        if found is None:
            raise web.HTTPNotFound
        question = None
        if found.waiting and "pending" in found.states and not source.confined_to:
            root = found.waiting.ref
            subject = [f"--namespace={root.namespace}", "--", f"{root.kind}/{root.name}"]
            question = self._explanations.ask(root, subject, source.revision)
        bound = [pod for pod in found.pods if pod.uses_node]
        own = cluster_map.use_by_node(scheduler, bound, lambda _: THIS_WORKLOAD)
        names = {pod.node for pod in bound} | found.kept_nodes
        every = self._nodes() if names else []
        racks = {(node.view.zone, node.view.rack) for node in every if node.view.name in names}
        near = [node for node in every if (node.view.zone, node.view.rack) in racks]
        drawn = cluster_map.draw(
            [node._replace(used=own.get(node.view.name, {})) for node in near], {THIS_WORKLOAD: "team-0"}
        )
        return self._render(request, "workload", work=found, question=question, map=drawn, marked=names)

    async def _queues(self, request: web.Request) -> web.Response:
        source = self._source
        views = (stored_queue_views if source.confined_to else queue_views)(self._scheduler, source.now)
        shared = {(share.resource, share.model) for view in views for share in view.shares}
        keys = sorted(shared, key=lambda key: ("/" not in key[0], key))
        shares = {(view.name, share.resource, share.model): share for view in views for share in view.shares}
        most = {
            key: max(_extent(share) for share in shares.values() if (share.resource, share.model) == key)
            for key in keys
        }
        return self._render(request, "queues", queues=views, keys=keys, shares=shares, most=most)

    async def _what_if(self, request: web.Request) -> web.Response:
        question = self._trials.kept.get(key := request.match_info.get("key"))
        if key and question is None:
            raise web.HTTPNotFound
        return self._render(request, "what_if", question=question)

    async def _try_out(self, request: web.Request) -> web.Response:
        text = (await request.post()).get("manifest")
        if self._source.confined_to or not isinstance(text, str):
            raise web.HTTPSeeOther("/what-if")
        if (size := len(text.encode(errors="replace"))) > MOST_PASTED_BYTES:
            raise web.HTTPRequestEntityTooLarge(MOST_PASTED_BYTES, size)
        if self._trials.full:
            return self._notice(
                request, "Busy", "Several manifests are being tried. Go back, and send it again later.", 429
            )
        self._trials.ask(key := secrets.token_hex(8), (), self._source.revision, text)
        raise web.HTTPSeeOther(f"/what-if/{key}")


def _link(namespace: str, kind: str, name: str) -> str:
    return "/work/" + "/".join(quote(part, safe="") for part in (namespace, kind, name))


def _span(seconds: float, *, up: bool = False) -> str:
    """Coarse, so that the page doesn't change every second. Round `up` what is promised as a bound."""
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= size * (1 if unit == "min" else 2):
            return f"{(math.ceil if up else math.floor)(seconds / size)} {unit}"
    return "1 min" if up else "under 1 min"


def _moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"


def _extent(share: ShareStatus) -> float:
    return float(max(parse(amount) for amount in (share.used, share.entitled, share.guaranteed)))


def _bar(amount: str, most: float) -> str:
    return f"{100 * float(parse(amount)) / (most or 1):.1f}%"
