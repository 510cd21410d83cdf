"""/healthz, /readyz and /metrics.

/healthz answers 200 for as long as the process runs: every fault that a restart would cure ends it, a stuck scheduling
loop included. /readyz answers 503 while anything keeps this process from doing its part. Both list what is wrong.
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST

from py_scheduler.model.errors import Failure
from py_scheduler.model.text import plain


@asynccontextmanager
async def serving(
    host: str, port: int, problems: Callable[[], Awaitable[list[str]]], scrape: Callable[[], Awaitable[bytes]]
) -> AsyncIterator[None]:
    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="".join(f"{plain(line)}\n" for line in ["ok", *await problems()]))

    async def readyz(_: web.Request) -> web.Response:
        found = await problems()
        return web.Response(status=503 if found else 200, text="".join(f"{plain(line)}\n" for line in found or ["ok"]))

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=await scrape(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    application = web.Application()
    application.add_routes([web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", metrics)])
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.5)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host or None, port).start()
        except OSError as error:
            raise Failure(f"cannot listen on {host}:{port}: {error.strerror}. Choose another --http-address") from error
        yield
    finally:
        await runner.cleanup()
