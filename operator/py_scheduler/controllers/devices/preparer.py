"""Allocates and reserves all of a plan's claims before any of its pods is bound.

The plan took devices to be free whose claims are about to be cleared. So before each allocation, what the claims
really hold is checked, and the write waits until its devices are free.
"""

import asyncio
import itertools
from collections.abc import Awaitable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from py_scheduler.controllers.devices import manifests
from py_scheduler.controllers.devices.releaser import Releaser
from py_scheduler.controllers.devices.writes import IN_FLIGHT, ClaimWrites, Write
from py_scheduler.controllers.preparation import Undo
from py_scheduler.engine.decisions import Bind
from py_scheduler.engine.devices.grants import DeviceGrant
from py_scheduler.engine.devices.usage import Usage
from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.scheduler import Scheduler
from py_scheduler.kube import claims
from py_scheduler.kube.api import Api, ApiError
from py_scheduler.kube.feed import Feed
from py_scheduler.model.backoff import backoff
from py_scheduler.model.devices.claims import CLAIM, FINALIZER, Allocation, Claim, User
from py_scheduler.model.meta import Ref

CLEARING_SECONDS = 30  # for Kubernetes to free the devices of pods that have gone. It usually takes a tenth of a second
FIRST_PAUSE, LONGEST_PAUSE = 0.02, 0.5


class _Lost(Exception):
    """The claim will not get what was planned. The text follows its name."""


@dataclass
class _Task:
    """One claim, and the pods of the plan that use it."""

    allocation: Allocation
    placements: list[Placement]
    ref: Ref | None  # None until the claim for extended resources has been made
    in_the_way: list[Ref] = field(default_factory=list)  # the claims that have to be cleared first
    allocates: bool = False  # otherwise it only adds its pods to an allocation that was there


class DevicePreparer:
    def __init__(self, api: Api, scheduler: Scheduler, feed: Feed) -> None:
        self._api = api
        self._rules = scheduler.rules
        self._world = scheduler.world
        self._book = scheduler.world.devices
        self._writes = ClaimWrites(api, scheduler.world)
        self.releaser = Releaser(api, scheduler.world, feed, self._writes)

    async def prepare(self, plan: Bind, undos: list[Undo]) -> dict[str, str]:
        placements = [each for each in plan.placements if each.pod.shape.devices or each.pod.extended_claim]
        failures: dict[str, str] = {}
        if not placements:
            return failures
        undos += [Undo([each.pod.uid], partial(self.releaser.release_pod, each.pod)) for each in placements]
        await _some_at_a_time((self._guarded([each], self._begin(each), failures) for each in placements), failures)
        tasks = _tasks(placements)
        await _some_at_a_time((self._guarded(t.placements, self._write(t), failures, t) for t in tasks), failures)
        clock, looks = asyncio.get_running_loop().time, itertools.count(1)
        patience = self._rules[placements[0].pod.scheduler].profile.device_binding_timeout_seconds
        deadline = clock() + patience
        while not failures and self._awaits_drivers(tasks, failures, patience if clock() >= deadline else None):
            await asyncio.sleep(backoff(next(looks), FIRST_PAUSE, LONGEST_PAUSE))
        return failures

    async def _guarded(
        self, placements: Sequence[Placement], job: Awaitable[None], failures: dict[str, str], task: _Task | None = None
    ) -> None:
        try:
            await job
        except (_Lost, ApiError) as error:
            why = str(error) if isinstance(error, _Lost) else f"could not be written: {error}"
            failures |= {each.pod.uid: f"{_name(task)} {why}" for each in placements}

    async def _begin(self, placement: Placement) -> None:
        """What an earlier plan left is cleared rather than used, since a write to clear it may be on its way."""
        await self.releaser.release_pod(pod := placement.pod)
        granted = {grant.position for grant in placement.grants if isinstance(grant, DeviceGrant)}
        if not granted >= set(range(len(pod.claims))):
            raise _Lost(f"can no longer get devices on {placement.node}")
        self.releaser.planned[pod.uid] = [_ref(placement, position) for position in range(len(pod.claims))]

    async def _write(self, task: _Task) -> None:
        pod, status = task.placements[0].pod, None
        if task.ref is None:
            assert pod.shape.devices is not None
            requests = {pick.request for pick in task.allocation.picks}
            served = [each for each in pod.shape.devices.served if each.name in requests]
            manifest = manifests.extended_claim(pod, served)
            task.ref = Ref(CLAIM, pod.namespace, manifest["metadata"]["name"])
            self.releaser.planned.get(pod.uid, []).append(task.ref)
            status = manifests.extended_status(task.ref.name, served)
            await self._writes.create(pod.namespace, manifest)
        clock, looks = asyncio.get_running_loop().time, itertools.count(1)
        deadline = clock() + CLEARING_SECONDS
        while not self._is_written(task, self._claim(task)):
            if clock() >= deadline:
                other = f": ResourceClaim {task.in_the_way[0].name} still has them" if task.in_the_way else ""
                raise _Lost(f"did not get its devices within {CLEARING_SECONDS} s{other}")
            if not await self._writes.change(task.ref, partial(self._next_write, task)):
                for ref in task.in_the_way:
                    await self.releaser.release(ref)
                await asyncio.sleep(backoff(next(looks), FIRST_PAUSE, LONGEST_PAUSE))
        if status:
            await self.releaser.tell(pod, status)

    def _claim(self, task: _Task) -> Claim:
        """Raises _Lost if the claim, its class or one of its pods is no longer what was planned for."""
        for placement in task.placements:
            pod, planned = self._world.shown(placement.pod.uid), placement.pod.shape.devices
            if pod is None or pod.deleted is not None:
                raise _Lost(f"is no longer needed: pod {placement.pod.name} was deleted")
            if pod.unready:
                raise _Lost(f"can't be used: {pod.unready.message.removesuffix('.')}")
            now = pod.shape.devices
            if not (now and planned and [need.spec for need in now.needs] == [need.spec for need in planned.needs]):
                raise _Lost("has changed since the plan was made")
        if task.ref is None or (claim := self._book.claim(task.ref)) is None or claim.deleting:
            raise _Lost("was deleted")
        return claim

    def _is_written(self, task: _Task, claim: Claim) -> bool:
        return self._serves(claim.allocation, task) and not _missing_users(task, claim)

    def _serves(self, allocation: Allocation | None, task: _Task) -> bool:
        if allocation is None or set(allocation.picks) != set(task.allocation.picks):
            return False
        nodes = [self._world.cluster.nodes.get(each.node) for each in task.placements]
        reach = allocation.nodes
        return all(node and (reach is None or reach.matches(node.name, node.labels)) for node in nodes)

    def _next_write(self, task: _Task, claim: Claim) -> Write | None:
        """None if the task has to wait. Raises _Lost."""
        if any(each.pod.uid not in self.releaser.planned for each in task.placements):
            return None  # the plan has ended while this write awaited its turn
        claim, users = self._claim(task), _missing_users(task, claim)
        task.in_the_way = []
        if self._serves(claim.allocation, task):
            return Write(partial(claims.reserve, self._api, claim, users)) if users else None
        if claim.allocation:
            if self._stays(claim):
                raise _Lost("has been allocated otherwise meanwhile")
            task.in_the_way = [claim.ref]
            return None
        if FINALIZER not in claim.finalizers:
            return Write(partial(claims.protect, self._api, claim))
        if not self._devices_are_free(task):
            return None
        supply, task.allocates = self._book.supply, True
        allocation = manifests.allocation_json(task.allocation, claim, supply.pools, supply.catalog.classes)
        return Write(partial(claims.allocate, self._api, claim, allocation, users), task.allocation)

    def _devices_are_free(self, task: _Task) -> bool:
        """If they are not, notes the claims that are about to let go of them. Raises _Lost if that is not enough."""
        picks, pools, usage = task.allocation.picks, self._book.supply.pools, Usage()
        classes = {ask.wanted.device_class for ask in self._claim(task).spec.asks}
        if missing := classes - self._book.supply.catalog.classes.keys():
            raise _Lost(f"has lost its DeviceClass {min(missing)}")
        for pick in picks:
            if pick.pool not in pools or pick.device not in pools[pick.pool].devices:
                raise _Lost(f"was to get the device {pick.device} of pool {pick.pool.name}, which has gone")
        refs = {ref for pool in {pick.pool for pick in picks} for ref in self._book.allocated_in.get(pool, ())}
        holders = list(filter(None, map(self._book.claim, sorted(refs - self._writes.allocating.keys()))))

        def overdrawn_with(allocations: Iterable[Allocation | None]) -> bool:
            for allocation in filter(None, allocations):
                usage.add(allocation.picks)
            return any(usage.overdrawn(pick, pools[pick.pool]) for pick in picks)

        staying = {claim.ref for claim in holders if self._stays(claim)}
        if overdrawn_with([task.allocation, *(claim.allocation for claim in holders if claim.ref in staying)]):
            raise _Lost("was to get devices that another claim has taken meanwhile")
        leaving = [claim for claim in holders if claim.ref not in staying]
        task.in_the_way = [claim.ref for claim in leaving]
        return not overdrawn_with([*self._writes.allocating.values(), *(claim.allocation for claim in leaving)])

    def _rival(self, task: _Task) -> Ref | None:
        """A claim to which another scheduler has given one of the task's whole devices while we were writing."""
        ours = {(pick.pool, pick.device) for pick in task.allocation.picks if pick.share is None and not pick.admin}
        for pool in {pool for pool, _ in ours}:
            for claim in filter(None, map(self._book.claim, self._book.allocated_in.get(pool, ()))):
                picks = claim.allocation.picks if claim.allocation and claim.ref != task.ref else ()
                if any((pick.pool, pick.device) in ours and not pick.admin for pick in picks):
                    return claim.ref
        return None

    def _stays(self, claim: Claim) -> bool:
        """Whether anything but the going of its pods, or a release of ours, would be needed to clear it."""
        placements = self._world.cluster.placements
        return claim.lasting or any(
            user.uid in placements and not self.releaser.is_abandoned(user.uid) for user in claim.users
        )

    def _awaits_drivers(self, tasks: Sequence[_Task], failures: dict[str, str], waited: float | None) -> bool:
        """Whether a device's binding conditions are still to be met. Checks again that each claim is as we left it."""
        waits = False
        for task in tasks:
            try:
                if not self._is_written(task, claim := self._claim(task)):
                    raise _Lost("has lost its devices")
                if task.allocates and (rival := self._rival(task)):
                    raise _Lost(f"has a device that ResourceClaim {rival.name} was given too")
                if claim.failed:
                    raise _Lost(f"has a device that reports {claim.failed[0]}")
                if claim.awaited and waited is not None:
                    raise _Lost(f"has a device that did not report {claim.awaited[0]} within {waited:g} s")
                waits |= bool(claim.awaited)
            except _Lost as error:
                failures |= {each.pod.uid: f"{_name(task)} {error}" for each in task.placements}
        return waits


def _tasks(placements: Sequence[Placement]) -> list[_Task]:
    tasks: dict[object, _Task] = {}
    for placement in placements:
        for grant in placement.grants:
            if isinstance(grant, DeviceGrant):
                ref = _ref(placement, grant.position) if grant.position < len(placement.pod.claims) else None
                task = tasks.setdefault(ref or placement.pod.uid, _Task(grant.allocation, [], ref))
                task.placements.append(placement)
    return list(tasks.values())


def _ref(placement: Placement, position: int) -> Ref:
    return Ref(CLAIM, placement.pod.namespace, placement.pod.claims[position].resource_claim_name or "")


def _name(task: _Task | None) -> str:
    return f"ResourceClaim {task.ref.name}" if task and task.ref else "a claim of the pod"


def _missing_users(task: _Task, claim: Claim) -> list[User]:
    there = {user.uid for user in claim.users}
    return [User("pods", each.pod.name, each.pod.uid) for each in task.placements if each.pod.uid not in there]


async def _some_at_a_time(jobs: Iterable[Awaitable[None]], failures: dict[str, str]) -> None:
    """No job begins after a failure, since then none of the pods will be bound."""
    remaining = iter(jobs)

    async def work(job: Awaitable[None] | None) -> None:
        while job is not None:
            await job
            job = None if failures else next(remaining, None)

    if not failures:
        await asyncio.gather(*map(work, list(itertools.islice(remaining, IN_FLIGHT))))
