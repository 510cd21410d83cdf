"""Keeps the status of our groups current, and writes only what has changed."""

import asyncio
from functools import partial

import msgspec
from msgspec.structs import replace

from py_scheduler.engine.scheduler import Scheduler
from py_scheduler.kube.api import Api, Json
from py_scheduler.kube.events import cut
from py_scheduler.kube.resources import COMPOSITE_POD_GROUPS, POD_GROUPS
from py_scheduler.kube.times import timestamp
from py_scheduler.kube.writer import Writer
from py_scheduler.model.groups import Group, GroupStatus
from py_scheduler.model.meta import Condition
from py_scheduler.model.text import plain

MESSAGE_BYTES = 2048
GATHER_SECONDS = 0.2
LEAF_ONLY = ("pending", "succeeded", "run")


class GroupReports:
    def __init__(self, api: Api, scheduler: Scheduler, writer: Writer) -> None:
        self._api = api
        self._scheduler = scheduler
        self._writer = writer
        self.due = asyncio.Event()

    async def run(self) -> None:
        while True:
            await self.due.wait()
            await asyncio.sleep(GATHER_SECONDS)
            self.due.clear()
            self.report()

    def report(self) -> None:
        for group, status, _ in self._scheduler.view(self._scheduler.take_changed()).groups.values():
            if not group.ours:
                continue
            status = replace(status, conditions=_conditions(group, status))
            if status == group.status:
                self._writer.cancel(("status", group.uid))
            else:
                self._writer.submit(("status", group.uid), partial(self._write, group, status))

    async def _write(self, group: Group, status: GroupStatus) -> None:
        body: Json = msgspec.to_builtins(status)
        body["domain"] = dict.fromkeys(group.status.domain) | status.domain if status.domain else None
        body["conditions"] = [condition | {"observedGeneration": group.generation} for condition in body["conditions"]]
        if not group.leaf:
            body = {field: value for field, value in body.items() if field not in LEAF_ONLY}
        resource = POD_GROUPS if group.leaf else COMPOSITE_POD_GROUPS
        path = resource.path(group.ref.namespace, group.ref.name, "status")
        await self._api.patch(path, {"metadata": {"uid": group.uid}, "status": body})


def _conditions(group: Group, status: GroupStatus) -> tuple[Condition, ...]:
    """Ours with their times, and anyone else's as they are."""
    merged = {condition.type: condition for condition in group.status.conditions}
    for condition in status.conditions:
        old = merged.get(condition.type)
        message = cut(plain(condition.message), MESSAGE_BYTES)
        since = old.last_transition_time if old and old.status == condition.status else timestamp()
        merged[condition.type] = replace(condition, message=message, last_transition_time=since)
    return tuple(merged.values())
