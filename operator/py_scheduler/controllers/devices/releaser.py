"""Takes back what is allocated for a pod of ours that is unbound and has no plan under way.

So a gang that waits holds no device, whether its plan failed or the leader before us died between two writes.
Kubernetes would not free those devices until the pods were deleted. Nor does Kubernetes 1.34 free those of an extended
resource when its pod ends, so we do that too.
"""

import asyncio
from functools import partial

import structlog

from py_scheduler.controllers.devices.writes import ClaimWrites, Write
from py_scheduler.engine.devices.users import is_live
from py_scheduler.engine.world import World
from py_scheduler.kube import claims
from py_scheduler.kube.api import Api, ApiError, Json
from py_scheduler.kube.feed import Feed
from py_scheduler.kube.resources import PODS
from py_scheduler.model.devices.claims import Claim, User
from py_scheduler.model.kinds import Kind
from py_scheduler.model.meta import Object, Ref
from py_scheduler.model.pods import Pod

RETRY_SECONDS = 2.0

log = structlog.get_logger()


class Releaser:
    """Run `run()` as a task, once the pods and the claims are listed."""

    def __init__(self, api: Api, world: World, feed: Feed, writes: ClaimWrites) -> None:
        self._api = api
        self._world = world
        self._feed = feed
        self._writes = writes
        self.planned: dict[str, list[Ref]] = {}  # the claims that a plan under way is writing, by each pod's UID
        self._told: set[str] = set()  # the unbound pods whose status we have given a claim for extended resources
        self._due: dict[Ref, None] = {}
        self._any = asyncio.Event()
        feed.listeners.append(self._changed)

    async def run(self) -> None:
        while True:
            await self._any.wait()
            self._any.clear()
            for ref in list(self._due) if self._feed.current else ():
                del self._due[ref]
                try:
                    await self.release(ref)
                except ApiError as error:
                    log.warning("cannot release a claim", claim=ref.path, message=str(error))
            if self._due:
                await asyncio.sleep(RETRY_SECONDS)
                self._any.set()

    async def release(self, ref: Ref) -> None:
        """If the server refuses, it is tried again later."""
        try:
            while await self._writes.change(ref, self._next_write):
                pass
        except ApiError:
            self._check_later(ref)
            raise

    async def release_pod(self, pod: Pod) -> None:
        """For a pod whose plan has failed, or whose next plan is about to be written."""
        refs = self.planned.pop(pod.uid, []) + [claim.ref for claim in self._world.devices.reserved_for(pod.uid)]
        for ref in refs:
            self._check_later(ref)
        for ref in dict.fromkeys(refs):
            await self.release(ref)
        shown = self._world.shown(pod.uid)
        if shown and shown.node is None and (shown.extended_claim or pod.uid in self._told):
            await self.tell(pod, None)

    async def tell(self, pod: Pod, status: Json | None) -> None:
        """Sets or clears the claim for a pod's extended resources in its status."""
        self._told.add(pod.uid)
        patch = {"metadata": {"uid": pod.uid}, "status": {"extendedResourceClaimStatus": status}}
        await self._writes.other(pod.ref, partial(self._api.patch, PODS.path(pod.namespace, pod.name, "status"), patch))

    def is_abandoned(self, uid: str) -> bool:
        return uid not in self.planned and self._world.devices.is_unbound_and_ours(uid)

    def _next_write(self, claim: Claim) -> Write | None:
        staying = [user for user in claim.users if not (self.is_abandoned(user.uid) or self._is_done(user, claim))]
        if len(staying) < len(claim.users):
            return Write(partial(claims.keep_only, self._api, claim, staying))
        if self._is_left_over(claim):
            return Write(partial(self._delete, claim))
        return None

    def _is_done(self, user: User, claim: Claim) -> bool:
        pod = self._world.shown(user.uid) if claim.for_extended_resources else None
        return pod is not None and not is_live(pod)

    def _is_left_over(self, claim: Claim) -> bool:
        """Whether it is a claim for extended resources that no plan will use. Each plan makes its own."""
        ours = claim.for_extended_resources and self._world.devices.is_unbound_and_ours(claim.owner)
        return ours and not claim.deleting and claim.ref not in self.planned.get(claim.owner, ())

    async def _delete(self, claim: Claim) -> bytes:
        await self._api.delete(claims.path_of(claim), uid=claim.uid)
        return await self._api.send("GET", claims.path_of(claim))

    def _changed(self, kind: Kind, uid: str, record: Object | None) -> None:
        if isinstance(record, Claim):
            if record.for_extended_resources or self._next_write(record):
                self._check_later(record.ref)
        elif kind.name == "Pod":
            unbound = isinstance(record, Pod) and record.node is None
            if unbound or (isinstance(record, Pod) and record.extended_claim):
                for claim in filter(self._next_write, self._world.devices.reserved_for(uid)):
                    self._check_later(claim.ref)
            if not unbound and (self.planned or self._told):
                self.planned.pop(uid, None)
                self._told.discard(uid)

    def _check_later(self, ref: Ref) -> None:
        self._due[ref] = None
        self._any.set()
