"""Sends a plan's binds.

- A bind can't be undone, so a plan of several pods is first sent with dryRun, and one refusal drops all of it.
- Each bind carries the pod's UID. One whose outcome is unknown is pursued until the server gives an answer.
- A stage begins only when the stages before it are whole. Within a stage, nothing new is sent after a refusal.
"""

import asyncio
import itertools
import secrets
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import msgspec

from py_scheduler.engine.decisions import Bind
from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.kube.api import Api, ApiError, Unreachable
from py_scheduler.kube.pacing import ATTEMPTS, Pace, pause, retrying
from py_scheduler.kube.resources import PODS
from py_scheduler.model import keys
from py_scheduler.model.plans import PlanMark
from py_scheduler.model.settings import ClientSettings

IN_FLIGHT = 32
# Fewer than all, so that a plan whose binds hang leaves room for the others.
IN_FLIGHT_FOR_A_PLAN = 24

Send = Callable[[Placement], Awaitable[str | None]]
Marks = Callable[[Placement], PlanMark | None]
# Runs between the dry runs and the binds, and returns why it failed, by the UID of each pod that it failed for.
Prepare = Callable[[Bind], Awaitable[Mapping[str, str]]]


@dataclass
class Outcome:
    bound: list[Placement] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)  # the server's words, by the pod's UID
    committed: bool = False  # to stop now could leave a group short


class Binder:
    def __init__(self, api: Api, client: ClientSettings) -> None:
        self._api = api
        self._slots = asyncio.Semaphore(IN_FLIGHT)
        self._qps = client.qps
        self._pace = Pace(((client.burst or 1) - 1) / (client.qps or 1))
        self.sending = 0  # plans with requests in flight, or waiting for their turn
        self.counts: Counter[str] = Counter()  # of real binds: done, refused, unknown

    async def carry_out(self, plan: Bind, outcome: Outcome, prepare: Prepare) -> None:
        """Fills in `outcome`. The surplus is prepared only after the minimums are bound, so it can't hold them up."""
        refused = outcome.refused
        if len(placements := plan.placements) > 1:
            refused.update(await self.rehearse(placements))
        if plan.stages and not refused:
            refused.update(await prepare(replace(plan, surplus=[]) if plan.surplus else plan))
        for stage in plan.stages:
            await self._commit(stage, _marks(stage) if plan.root.kind != "Pod" else _unmarked, outcome)
        if plan.surplus and not refused:
            outcome.committed = False
            refused.update(await prepare(replace(plan, stages=[])))
            await self._commit(plan.surplus, _unmarked, outcome)

    async def rehearse(self, placements: Sequence[Placement]) -> dict[str, str]:
        """Sends only dry runs. Returns the server's words, by the UID of each pod that it refused."""
        refused: dict[str, str] = {}
        await self._all(self._dry_run, placements, refused)
        return refused

    async def _commit(self, stage: Sequence[Placement], marks: Marks, outcome: Outcome) -> None:
        if not outcome.refused:
            outcome.committed = True
            outcome.bound += await self._all(partial(self._bind, marks), stage, outcome.refused)

    async def _all(self, send: Send, placements: Sequence[Placement], refused: dict[str, str]) -> list[Placement]:
        queue = iter(placements)
        done: list[Placement] = []

        async def work() -> None:
            while not refused and (placement := next(queue, None)) is not None:
                if (refusal := await send(placement)) is None:
                    done.append(placement)
                else:
                    refused[placement.pod.uid] = refusal

        self.sending += 1
        try:
            if len(placements) == 1:
                await work()
            else:
                await asyncio.gather(*(work() for _ in placements[:IN_FLIGHT_FOR_A_PLAN]))
        finally:
            self.sending -= 1
        return done

    async def _dry_run(self, placement: Placement) -> str | None:
        try:
            await retrying(partial(self._post, placement, None, "?dryRun=All"))
        except (ApiError, Unreachable) as error:
            return None if isinstance(error, ApiError) and error.refuses_dry_run else str(error)
        return None

    async def _bind(self, marks: Marks, placement: Placement) -> str | None:
        refusal = await self._pursue(placement, marks(placement))
        self.counts["done" if refusal is None else "refused"] += 1
        return refusal

    async def _pursue(self, placement: Placement, mark: PlanMark | None) -> str | None:
        """A request that got no answer may yet land, so the same bind is sent again until one is answered."""
        failures, doubt = 0, False
        for attempt in itertools.count(1):
            refusal = None
            try:
                await self._post(placement, mark)
                break
            except ApiError as error:
                failures += error.status != 504
                if not error.transient or failures >= ATTEMPTS:
                    refusal = str(error)
                unknown = error.status >= 500
            except Unreachable as error:
                unknown = error.sent
            self.counts["unknown"] += unknown
            doubt |= unknown
            node = await self._node_of(placement) if doubt else ""
            if node == placement.node:
                break
            if node != "" or refusal is not None:
                return refusal or ("the pod is gone" if node is None else f"it was bound to {node} by someone else")
            await pause(attempt)
        return None

    async def _node_of(self, placement: Placement) -> str | None:
        """Empty if the pod is unbound, and None if it is gone."""
        pod = placement.pod
        attempt = 0
        while True:
            try:
                found = await self._api.get(PODS.path(pod.namespace, pod.name))
                return str(found["spec"].get("nodeName", "")) if found["metadata"]["uid"] == pod.uid else None
            except (ApiError, Unreachable) as error:
                if isinstance(error, ApiError) and error.status == 404:
                    return None
            attempt += 1
            await pause(attempt)

    async def _post(self, placement: Placement, mark: PlanMark | None, query: str = "") -> None:
        pod = placement.pod
        metadata: dict[str, object] = {"name": pod.name, "uid": pod.uid}
        if mark is not None:
            metadata["annotations"] = {keys.PLAN: str(mark)}
        binding = {"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": {"name": placement.node}}
        if self._qps:
            await self._pace.turn(self._qps)
        async with self._slots:
            path = PODS.path(pod.namespace, pod.name, "binding") + query
            await self._api.send("POST", path, msgspec.json.encode(binding))


def _marks(stage: Sequence[Placement]) -> Marks:
    """Each mark is made when its bind is sent, since a stage may be huge."""
    uids = [placement.pod.uid for placement in stage]
    following = dict(zip(uids, uids[1:] + uids[:1], strict=True))
    plan, now = secrets.token_hex(6), round(time.time(), 3)
    return lambda placement: PlanMark(plan, len(uids), now, following[placement.pod.uid])


def _unmarked(_: Placement) -> None:
    return None
