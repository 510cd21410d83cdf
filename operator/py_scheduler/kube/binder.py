"""Sends a plan's binds.

- A bind can't be undone. So wherever admission could refuse one, a plan of several pods is first sent with dryRun, and
  one refusal drops all of it. So does a member of its minimum that we have seen go since it was planned.
- Each bind carries the pod's UID. One whose outcome is unknown is pursued until the server gives an answer.
- A stage begins only when the stages before it are whole. Within a stage, nothing new is sent after a refusal.
"""

import asyncio
import itertools
import secrets
import time
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from py_scheduler.engine.decisions import Bind
from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.kube.admission import Admission
from py_scheduler.kube.api import Api, ApiError, Unreachable
from py_scheduler.kube.pacing import ATTEMPTS, Pace, pause, retrying
from py_scheduler.kube.resources import PODS
from py_scheduler.kube.window import Window
from py_scheduler.model import keys
from py_scheduler.model.plans import PlanMark
from py_scheduler.model.pods import Pod, State
from py_scheduler.model.settings import Settings

# Of the binds in flight. Fewer than all, so that a plan whose binds hang leaves room for the others.
SHARE_OF_A_PLAN = 0.75

Send = Callable[[Placement], Awaitable[None]]
Marks = Callable[[Placement], PlanMark | None]
# Runs between the dry runs and the binds, and returns why it failed, by the UID of each pod that it failed for.
Prepare = Callable[[Bind], Awaitable[Mapping[str, str]]]


@dataclass
class Outcome:
    bound: list[Placement] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)  # the server's words, by the pod's UID
    committed: bool = False  # to stop now could leave a group short


@dataclass
class _Checks:
    """What is checked at the last moment before a plan's first bind, since it may have waited for long."""

    minimum: Sequence[Placement] = ()  # none of these may have gone
    unrehearsed: Sequence[Placement] = ()  # these need dry runs, if anything could refuse them by then
    rehearsing: asyncio.Lock = field(default_factory=asyncio.Lock)


class Binder:
    def __init__(self, api: Api, settings: Settings, admission: Admission, shown: Callable[[str], Pod | None]) -> None:
        """`shown` gives a pod, by its UID, as the server last showed it."""
        client = settings.client
        self._api = api
        self._admission = admission
        self._always_rehearse = settings.gang.always_dry_run
        self._shown = shown
        self.window = Window()
        self._qps = client.qps
        self._pace = Pace(((client.burst or 1) - 1) / (client.qps or 1))
        self.sending = 0  # plans with requests in flight, or waiting for their turn
        self.counts: Counter[str] = Counter()  # of real binds: done, refused, unknown

    @property
    def rehearses(self) -> bool:
        return self._always_rehearse or self._admission.could_refuse

    async def carry_out(self, plan: Bind, outcome: Outcome, prepare: Prepare) -> None:
        """Fills in `outcome`. The surplus is prepared only after the minimums are bound, so it can't hold them up."""
        refused, checks = outcome.refused, _Checks()
        if len(placements := plan.placements) > 1:
            checks.minimum, checks.unrehearsed = [each for stage in plan.stages for each in stage], placements
            if self.rehearses:
                await self._rehearse_once(checks, refused)
        if plan.stages and not refused:
            refused.update(await prepare(replace(plan, surplus=[]) if plan.surplus else plan))
        for stage in plan.stages:
            marks = _marks(stage) if plan.root.kind != "Pod" else _unmarked
            await self._all(partial(self._bind, marks, checks, outcome), stage, refused)
        if plan.surplus and not refused:
            outcome.committed = False
            refused.update(await prepare(replace(plan, stages=[])))
            await self._all(partial(self._bind, _unmarked, _Checks(), outcome), plan.surplus, refused)

    async def rehearse(self, placements: Sequence[Placement]) -> dict[str, str]:
        """Sends only dry runs. Returns the server's words, by the UID of each pod that it refused."""
        refused: dict[str, str] = {}
        await self._all(partial(self._dry_run, refused), placements, refused)
        return refused

    async def _rehearse_once(self, checks: _Checks, refused: dict[str, str]) -> None:
        async with checks.rehearsing:
            refused.update(await self.rehearse(checks.unrehearsed))
            checks.unrehearsed = ()

    async def _all(self, send: Send, placements: Sequence[Placement], refused: Mapping[str, str]) -> None:
        """Sends for each until there is a refusal. As many are under way as the plan's share of the window allows."""
        queue = deque(placements)
        tasks: list[asyncio.Task[None]] = []
        workers = 0

        def share() -> int:
            return max(1, int(self.window.limit * SHARE_OF_A_PLAN))

        async def work() -> None:
            nonlocal workers
            while queue and not refused and workers <= share():
                placement = queue.popleft()
                if queue and workers < share():
                    workers += 1
                    tasks.append(asyncio.create_task(work()))
                await send(placement)
            workers -= 1

        self.sending += 1
        try:
            workers = 1
            await work()
            for task in tasks:  # which may grow meanwhile
                await task
        except BaseException:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            raise
        finally:
            self.sending -= 1

    async def _dry_run(self, refused: dict[str, str], placement: Placement) -> None:
        async def attempt() -> None:
            await self._post(placement, None, await self._turn(), "?dryRun=All")

        try:
            await retrying(attempt)
        except ApiError as error:
            if not error.refuses_dry_run:
                refused[placement.pod.uid] = str(error)
                self._admission.refused(error)
        except Unreachable as error:
            refused[placement.pod.uid] = str(error)

    async def _bind(self, marks: Marks, checks: _Checks, outcome: Outcome, placement: Placement) -> None:
        turn = await self._turn()
        if checks.unrehearsed and not outcome.committed and (checks.rehearsing.locked() or self.rehearses):
            self.window.leave(None)  # the dry runs need places too
            await self._rehearse_once(checks, outcome.refused)
            turn = await self._turn()
        if not (outcome.committed or outcome.refused):
            outcome.refused.update(self._unbindable(checks.minimum))
        if outcome.refused:
            self.window.leave(None)
            return
        outcome.committed = True
        refusal = await self._pursue(placement, marks(placement), turn)
        self.counts["done" if refusal is None else "refused"] += 1
        if refusal is None:
            outcome.bound.append(placement)
        else:
            outcome.refused[placement.pod.uid] = refusal

    def _unbindable(self, placements: Sequence[Placement]) -> Iterator[tuple[str, str]]:
        for uid in (placement.pod.uid for placement in placements):
            if (pod := self._shown(uid)) is None or pod.state is not State.PENDING:
                yield uid, _taken(pod.node if pod else None)

    async def _pursue(self, placement: Placement, mark: PlanMark | None, turn: float) -> str | None:
        """A request that got no answer may yet land, so the same bind is sent again until one is answered."""
        failures, doubt = 0, False
        for attempt in itertools.count(1):
            refusal = None
            try:
                await self._post(placement, mark, turn)
                break
            except ApiError as error:
                failures += error.status != 504
                if not error.transient or failures >= ATTEMPTS:
                    refusal = str(error)
                    self._admission.refused(error)
                unknown = error.status >= 500
            except Unreachable as error:
                unknown = error.sent
            self.counts["unknown"] += unknown
            doubt |= unknown
            node = await self._node_of(placement) if doubt else ""
            if node == placement.node:
                break
            if node != "" or refusal is not None:
                return refusal or _taken(node)
            await pause(attempt)
            turn = await self._turn()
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

    async def _turn(self) -> float:
        """Waits for a place in the window, which `_post` gives back."""
        if self._qps:
            await self._pace.turn(self._qps)
        return await self.window.enter()

    async def _post(self, placement: Placement, mark: PlanMark | None, turn: float, query: str = "") -> None:
        pod = placement.pod
        metadata: dict[str, object] = {"name": pod.name, "uid": pod.uid}
        if mark is not None:
            metadata["annotations"] = {keys.PLAN: str(mark)}
        binding = {"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": {"name": placement.node}}
        path, answered = PODS.path(pod.namespace, pod.name, "binding") + query, False
        try:
            await self._api.send("POST", path, binding, throttled=partial(self.window.throttled, turn))
            answered = True
        finally:
            self.window.leave(turn if answered else None)


def _taken(node: str | None) -> str:
    return f"it was bound to {node} by someone else" if node else "the pod is gone"


def _marks(stage: Sequence[Placement]) -> Marks:
    """Each mark is made when its bind is sent, since a stage may be huge."""
    uids = [placement.pod.uid for placement in stage]
    following = dict(zip(uids, uids[1:] + uids[:1], strict=True))
    plan, now = secrets.token_hex(6), round(time.time(), 3)
    return lambda placement: PlanMark(plan, len(uids), now, following[placement.pod.uid])


def _unmarked(_: Placement) -> None:
    return None
