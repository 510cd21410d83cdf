"""Runs kopf, whose event handlers on Workloads and groups say what to reconcile.

The handlers only pass a name on: kopf never retries them, and what they return would be written to the object. kopf
ends on some API errors, so it is started again. `kopf.operator` would then also cancel every task made since it began,
binds in flight included, which is why its tasks are supervised here.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import kopf
import structlog
from kopf._core.reactor.inventory import ResourceMemories, ResourceMemory

from py_scheduler.kube.api import Api
from py_scheduler.kube.login import login_handler
from py_scheduler.kube.pacing import pause
from py_scheduler.kube.resources import COMPOSITE_POD_GROUPS, POD_GROUPS, WORKLOADS
from py_scheduler.model.meta import Ref

# Takes the name of an object that has changed or gone, and its resourceVersion.
Handler = Callable[[Ref, str], Awaitable[None]]

log = structlog.get_logger()


class _NoMemories(ResourceMemories):
    """Our handlers need none, and kopf would never forget an object that was deleted while its watch was broken."""

    async def recall(self, raw_body: kopf.RawBody, **options: Any) -> ResourceMemory:
        options["ephemeral"] = True
        return await super().recall(raw_body, **options)


async def watch(api: Api, handle: Handler, reclaim_signals: Callable[[], None]) -> None:
    """Runs until cancelled. `reclaim_signals` puts back the handlers that kopf replaces whenever it starts."""
    restarts = 0
    while True:
        tasks = await kopf.spawn_tasks(
            standalone=True,
            clusterwide=True,
            registry=_registry(api, handle),
            settings=_settings(),
            memories=_NoMemories(),
        )
        reclaim_signals()
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        restarts += 1
        log.warning("restarting kopf", error=next((repr(t.exception()) for t in done if not t.cancelled()), None))
        await pause(restarts + 4)


def _registry(api: Api, handle: Handler) -> kopf.OperatorRegistry:
    registry = kopf.OperatorRegistry()
    kopf.on.login(registry=registry)(login_handler(api))

    async def on_event(*, resource: kopf.Resource, meta: kopf.Meta, **_: object) -> None:
        await handle(Ref(resource.kind or "", meta["namespace"], meta["name"]), meta["resourceVersion"])

    for kind in (WORKLOADS, COMPOSITE_POD_GROUPS, POD_GROUPS):
        kopf.on.event(kind.group, kind.version, kind.plural, registry=registry)(on_event)
    return registry


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.process.ultimate_exiting_timeout = None
    settings.watching.server_timeout = 300
    settings.watching.client_timeout = 330
    settings.queueing.exit_timeout = 0.1
    return settings
