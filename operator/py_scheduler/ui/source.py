"""What the page shows: files, the whole cluster by watches, or one namespace that is listed again and again."""

import asyncio
import time
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from py_scheduler.engine.scheduler import Scheduler
from py_scheduler.files.inventory import Inventory
from py_scheduler.kube.api import Api
from py_scheduler.kube.connection import Connection
from py_scheduler.model.errors import Failure
from py_scheduler.model.settings import Settings
from py_scheduler.whatif import live
from py_scheduler.whatif.simulation import scheduler_for

T = TypeVar("T")

RETRY_SECONDS = 2.0
# What was costly to work out is reused for this many times as long, even though the cluster has changed.
REUSE_FACTOR = 10


class Source:
    """Its scheduler never plans. It only holds the objects, and keeps the queues' accounts."""

    def __init__(self, settings: Settings, name: str) -> None:
        self.settings = settings
        self.name = name
        self.scheduler: Scheduler | None = None  # until all has been listed
        self.trouble: str | None = None  # why it may be out of date
        self.confined_to: str | None = None
        self.warnings: list[str] = []  # about what could not be read in that namespace
        self.taken: float | None = None  # the time of files
        self.revision = 0
        self._kept: dict[Hashable, tuple[int, float, Any]] = {}

    @property
    def now(self) -> float:
        return time.time() if self.taken is None else self.taken

    def show_files(self, inventory: Inventory) -> None:
        self.taken = inventory.now
        self.show(scheduler_for(inventory, self.settings))

    def show(self, scheduler: Scheduler) -> None:
        """It also takes the notes of changes that the world keeps for a scheduler that plans, or they would pile up."""
        scheduler.policy.hear(scheduler.world.take_news())
        scheduler.world.forest.derived.changed.clear()
        _ = scheduler.world.cluster.layout  # Reading it empties the cluster's set of changed nodes.
        for _ in scheduler.policy.keep_up(self.now):
            pass
        self.scheduler = scheduler
        self.revision += 1

    def kept(self, key: Hashable, work_out: Callable[[], T]) -> T:
        revision, until, value = self._kept.get(key, (-1, 0.0, None))
        if revision != self.revision and (began := time.monotonic()) >= until:
            value = work_out()
            self._kept[key] = self.revision, began + REUSE_FACTOR * (time.monotonic() - began), value
        result: T = value
        return result

    async def follow(self, connection: Connection, namespace: str) -> None:
        """Runs until it is cancelled."""
        async with Api(connection) as api:
            while True:
                try:
                    await (self._poll(api, namespace) if self.confined_to else self._watch(api))
                except Failure as failure:
                    if isinstance(failure, live.NotAllowed) and not self.confined_to:
                        self.confined_to = namespace
                        continue
                    self.trouble = str(failure)
                await asyncio.sleep(RETRY_SECONDS)

    async def _watch(self, api: Api) -> None:
        scheduler = scheduler_for(Inventory(time.time()), self.settings)

        def changed(trouble: str | None, listed: bool) -> None:
            self.trouble = trouble
            if listed:
                self.show(scheduler)

        await live.watch(api, scheduler.world, changed)

    async def _poll(self, api: Api, namespace: str) -> None:
        inventory = await live.of_namespace(api, namespace)
        self.show(scheduler_for(inventory, self.settings, derive=False))
        self.trouble, self.warnings = None, inventory.warnings
