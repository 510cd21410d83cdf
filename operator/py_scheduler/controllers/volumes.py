"""Gets a plan's claims bound before any of its pods is.

An existing volume is given to a claim by its `claimRef`, and a new one is asked for by the claim's `selected-node`.
The PersistentVolume controller and the provisioner do the rest. Each write holds only for the version that we saw,
and is undone only if nobody has changed the object since: once a controller has acted, the volume may hold data.
"""

import asyncio
import itertools
from collections.abc import Mapping, Sequence
from functools import partial

from py_scheduler.controllers.preparation import Undo
from py_scheduler.controllers.slices import sliced
from py_scheduler.engine.decisions import Bind
from py_scheduler.engine.nodes.cluster import Cluster, Placement
from py_scheduler.engine.scheduler import Scheduler
from py_scheduler.kube.api import Api, ApiError, Json, Resource, Unreachable
from py_scheduler.model import storage
from py_scheduler.model.backoff import backoff
from py_scheduler.model.meta import Ref
from py_scheduler.model.storage import Claim, PersistentVolume, volume_ref
from py_scheduler.plugins.storage.claims import UnusableClaim, claim_refs, claims_of, volume_of
from py_scheduler.plugins.storage.grants import VolumeGrant
from py_scheduler.plugins.storage.reach import reach

CLAIMS = Resource("", "v1", "persistentvolumeclaims", storage.CLAIM)
VOLUMES = Resource("", "v1", "persistentvolumes", storage.VOLUME, namespaced=False)
WRITES_IN_FLIGHT = 16
FIRST_PAUSE = 0.02
LONGEST_PAUSE = 0.5


class VolumePreparer:
    def __init__(self, api: Api, scheduler: Scheduler) -> None:
        self._api = api
        self._scheduler = scheduler
        self._slots = asyncio.Semaphore(WRITES_IN_FLIGHT)

    async def prepare(self, plan: Bind, undos: list[Undo]) -> dict[str, str]:
        """Also checks claims that look bound: one may have been bound since the plan, to a volume out of reach."""
        if not any(each.pod.shape.volumes for each in plan.placements):
            return {}
        waiting = [each async for placements in sliced(plan.placements) for each in self._claimants(placements)]
        if not waiting:
            return {}
        cluster, clock = self._scheduler.world.cluster, asyncio.get_running_loop().time
        patience = self._scheduler.rules[waiting[0].pod.scheduler].profile.volume_bind_timeout_seconds
        deadline, looks = clock() + patience, itertools.count(1)
        essential = {placement.pod.uid for stage in plan.stages[:1] for placement in stage}
        requests = _requests(waiting, cluster)
        failures: dict[str, str] = {}
        while True:
            unbound: dict[str, list[Claim]] = {}
            for placement in waiting:
                try:
                    if claims := self._unbound(placement, requests):
                        unbound[placement.pod.uid] = claims
                except (UnusableClaim, _Lost) as error:
                    failures[placement.pod.uid] = error.cause
            if cause := next((why for uid, why in failures.items() if uid in essential), None):
                return dict.fromkeys(unbound, cause) | failures
            if not unbound:
                return failures
            # Pods whose volumes are there stay under watch, since much can happen while the others wait.
            waiting = [placement for placement in waiting if placement.pod.uid not in failures]
            due = {claim.ref: claim for claims in unbound.values() for claim in claims}
            await asyncio.gather(*(self._write(requests[ref], claim, undos) for ref, claim in due.items()))
            if clock() >= deadline:
                late = f"was not bound within {patience} s"
                return failures | {uid: UnusableClaim(claims[0].ref, late).cause for uid, claims in unbound.items()}
            await asyncio.sleep(backoff(next(looks), FIRST_PAUSE, LONGEST_PAUSE))

    def _claimants(self, placements: Sequence[Placement]) -> list[Placement]:
        rules = self._scheduler.rules
        return [
            placement
            for placement in placements
            if any(volume.claimed for volume in placement.pod.shape.volumes)
            and "VolumeBinding" in rules[placement.pod.scheduler].profile.filters
        ]

    def _unbound(self, placement: Placement, requests: Mapping[Ref, "_Request"]) -> list[Claim]:
        """The claims that the pod still waits for. Raises if waiting is of no use."""
        world = self._scheduler.world
        cluster, pod = world.cluster, world.shown(placement.pod.uid)
        if pod is None or pod.deleted is not None:
            raise _Lost(f"pod {placement.pod.name} was deleted")
        position = cluster.layout.position.get(placement.node)
        if position is None:
            raise _Lost(f"node {placement.node} was deleted")
        unbound = []
        for claim in claims_of(pod, cluster):
            if claim.deleting or claim.lost:
                raise UnusableClaim(claim.ref, "is being deleted" if claim.deleting else "has lost its volume")
            volume = volume_of(claim, cluster)
            if volume and volume.affinity and position not in reach(volume.affinity, cluster.layout):
                raise UnusableClaim(claim.ref, f"got the volume {claim.volume}, which {placement.node} can't reach")
            if not claim.volume and (trouble := requests[claim.ref].trouble(claim)):
                raise UnusableClaim(claim.ref, trouble)
            if not (claim.bound and volume):
                unbound.append(claim)
        return unbound

    async def _write(self, request: "_Request", claim: Claim, undos: list[Undo]) -> None:
        async with self._slots:
            if write := request.next_write(claim):
                path, patch, inverse = write
                try:
                    answer = await self._api.patch(path, patch)
                except Unreachable:
                    return
                except ApiError as error:
                    if error.transient:
                        return
                    if error.status != 409:
                        request.refusal = str(error)
                else:
                    request.written = True
                    inverse["metadata"]["resourceVersion"] = answer["metadata"]["resourceVersion"]
                    undos.append(Undo(request.pods, partial(self._api.patch, path, inverse)))
                request.tried = patch["metadata"]["resourceVersion"]


def _requests(placements: list[Placement], cluster: Cluster) -> dict[Ref, "_Request"]:
    """One for each claim."""
    requests: dict[Ref, _Request] = {}
    for placement in placements:
        grants = {grant.claim: grant for grant in placement.grants if isinstance(grant, VolumeGrant)}
        for ref in claim_refs(placement.pod):
            requests.setdefault(ref, _Request(grants.get(ref), cluster)).pods.add(placement.pod.uid)
    return requests


class _Lost(Exception):
    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause


class _Request:
    """How far one claim's grant has been carried out."""

    def __init__(self, grant: VolumeGrant | None, cluster: Cluster) -> None:
        self._grant = grant
        self._cluster = cluster
        self.pods: set[str] = set()  # the UIDs of those that use the claim
        self.tried: str | None = None  # the version of the object that our last answered write was for
        self.written = False
        self.refusal: str | None = None

    def trouble(self, claim: Claim) -> str | None:
        """Why the claim, which names no volume yet, will not get the one that was chosen."""
        grant = self._grant
        if self.refusal:
            return f"could not be given a volume: {self.refusal}"
        if grant is None or grant.claim_uid != claim.uid:
            return "can no longer get the volume that was planned"
        if grant.volume is None:
            if claim.selected_node not in (None, grant.node):
                return f"is being provisioned for another node, {claim.selected_node}"
            if claim.selected_node is None and self.written and claim.version != self.tried:
                return f"could not be provisioned for {grant.node}; see its events"
            return None
        volume = self._volume(grant.volume)
        if volume is None or not volume.holds(claim.needs) or (volume.claim and not volume.promised_to(claim)):
            return f"lost the volume {grant.volume}"
        if volume.claim is None and self.written and volume.version != self.tried:
            return f"was unbound from the volume {grant.volume}"
        return None

    def next_write(self, claim: Claim) -> tuple[str, Json, Json] | None:
        """A path, a patch, and the patch that takes it back."""
        grant = self._grant
        if grant is None or claim.volume or self.written or self.trouble(claim):
            return None
        if grant.volume is None:
            if claim.selected_node is not None or claim.version == self.tried:
                return None
            metadata = {"resourceVersion": claim.version, "annotations": {storage.SELECTED_NODE: grant.node}}
            inverse: Json = {"metadata": {"annotations": {storage.SELECTED_NODE: None}}}
            return CLAIMS.path(claim.ref.namespace, claim.ref.name), {"metadata": metadata}, inverse
        volume = self._volume(grant.volume)
        if volume is None or volume.version == self.tried or (volume.claim and volume.claim.uid):
            return None
        # The mark lets the controller free the volume if the claim ends up with another. An admin's promise has none.
        marks = {} if volume.claim else {storage.BOUND_BY_CONTROLLER: "yes"}
        target = {"namespace": claim.ref.namespace, "name": claim.ref.name, "uid": claim.uid}
        patch = {
            "metadata": {"resourceVersion": volume.version, "annotations": marks},
            "spec": {"claimRef": {"apiVersion": "v1", "kind": storage.CLAIM, **target}},
        }
        inverse = {
            "metadata": {"annotations": dict.fromkeys(marks)},
            "spec": {"claimRef": {"uid": None} if volume.claim else None},
        }
        return VOLUMES.path(name=grant.volume), patch, inverse

    def _volume(self, name: str) -> PersistentVolume | None:
        return self._cluster.objects.get(volume_ref(name), PersistentVolume)
