"""All that the world keeps about devices. It completes the records of nodes, pods and claims as they come in.

Devices are held by placements: a bound pod has a grant for each of its allocated claims. So they come free with their
pods, in a trial as in the cluster. A claim that is still allocated although its pods have gone holds nothing here,
since it is about to be cleared; whoever gets its devices next waits for that before writing. The same goes for one that
is reserved only for unbound pods of ours. Any other allocation is `lasting`, and holds its devices by itself.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from py_scheduler.engine.devices import shaping
from py_scheduler.engine.devices.grants import DeviceGrant
from py_scheduler.engine.devices.shaping import Found, NotReady
from py_scheduler.engine.devices.supply import Supply
from py_scheduler.engine.devices.users import Users, is_live, named_by
from py_scheduler.engine.nodes.cluster import Cluster, Grant
from py_scheduler.model.devices.claims import CLAIM, FINALIZER, Claim, Template, User
from py_scheduler.model.devices.entries import ClaimEntry
from py_scheduler.model.devices.slices import CLASS, GROUP, SLICE, DeviceClass, PoolKey, Slice, TaintRule
from py_scheduler.model.kinds import DEVICE_KINDS, KINDS
from py_scheduler.model.meta import Object, Ref
from py_scheduler.model.nodes import Node
from py_scheduler.model.pods import Pod

T = TypeVar("T")


class Outdated(NamedTuple):
    """The records that the world must take in again after a change."""

    nodes: Iterable[str] = ()
    pods: Iterable[str] = ()  # UIDs
    claims: Iterable[Ref] = ()
    all_pods: bool = False
    freed: bool = False  # a lasting allocation has ended, or a shared claim has changed


class DeviceBook:
    def __init__(
        self,
        cluster: Cluster,
        shown: Callable[[str], Pod | None],
        schedulers: frozenset[str],
        accelerators: tuple[str, ...],
    ) -> None:
        """`schedulers` are the names under which we allocate devices."""
        self.supply = Supply(cluster.nodes, accelerators)
        self.schedulers = schedulers
        self._unlisted: set[str] = set()  # the kinds of devices' objects that we don't know at present
        self._obstacle = ""  # why we can allocate no device at all
        self.makes_claims = False  # offline no controller runs, so a template stands for the claim made from it
        self.allocated_in: defaultdict[PoolKey, set[Ref]] = defaultdict(set)  # claims
        self._nodes = cluster.nodes
        self._objects = cluster.objects
        self._shown = shown
        self._users = Users()
        self._reserved_for: dict[str, set[Ref]] = {}  # claims, by a pod's UID
        self._ahead: dict[str, int] = {}  # by UID: the version from a write of ours that the watch has yet to show

    def concerns(self, pod: Pod) -> bool:
        """False for a pod that has nothing to do with devices. It is asked of every pod, so it is quick."""
        shape = pod.shape
        if shape.resource_claims or pod.claims or pod.extended_claim or shape.written or pod.uid in self._reserved_for:
            return True
        return bool(shape.extended) and shaping.needs_devices(shape, self.supply.catalog)

    def records(self, outdated: Outdated, pods: Mapping[str, Pod]) -> Iterator[Node | Claim | Pod]:
        """The records to take in again. Each is looked up only once the one before has been taken in."""
        yield from filter(None, map(self._nodes.get, sorted(outdated.nodes)))
        yield from filter(None, map(self.claim, outdated.claims))
        every = [uid for uid, pod in pods.items() if self.concerns(pod)] if outdated.all_pods else ()
        yield from filter(None, map(self._shown, (*outdated.pods, *every)))

    def claim(self, ref: Ref) -> Claim | None:
        return self._objects.get(ref, Claim)

    def reserved_for(self, uid: str) -> list[Claim]:
        return list(filter(None, map(self.claim, sorted(self._reserved_for.get(uid, ())))))

    def is_unbound_and_ours(self, uid: str) -> bool:
        pod = self._shown(uid)
        return pod is not None and pod.node is None and pod.scheduler in self.schedulers

    # Pods.

    def file(self, uid: str, pod: Pod | None, *, being_bound: bool = False) -> Outdated:
        """Takes a pod as the API server shows it, or None if it is gone. Call it before `complete`."""
        others = self._users.file(uid, pod, being_bound=being_bound)
        return Outdated(pods=others, claims=tuple(self._reserved_for.get(uid, ())))

    def complete(self, pod: Pod, before: Pod | None) -> Pod:
        """The pod with the shape that its claims give it, or with the reason why it has to wait for them."""
        written, catalog = pod.shape.written or pod.shape, self.supply.catalog
        waits = pod.node is None and is_live(pod)
        if (waits and pod.scheduler not in self.schedulers) or not shaping.needs_devices(written, catalog):
            return replace(pod, shape=written, unready=None)
        try:
            if waits:
                self._check_access()
            entries = {entry.resource_claim_name or at: entry for at, entry in enumerate(pod.claims)}.values()
            pod = replace(pod, claims=tuple(entries)) if len(entries) < len(pod.claims) else pod
            claims = [self._find(entry, pod, waits=waits) for entry in pod.claims]
            by_node, by_claim = (bool(pod.node and has) for has in (not pod.extended_claim, pod.extended_claim))
            shape = shaping.shape_with(written, claims, catalog, by_node=by_node, by_claim=by_claim)
            return replace(pod, shape=shape, unready=None)
        except NotReady as error:
            if waits:
                return replace(pod, shape=written, unready=error.why)
            # Its claims go when it ends, and a lost member's shape is still needed then.
            kept = before is not None and before.shape.written is written
            return replace(pod, shape=before.shape if before and kept else written, unready=None)

    def grants(self, pod: Pod, planned: tuple[Grant, ...]) -> tuple[Grant, ...]:
        """Of a bound pod: what its claims show, or else what we planned for it."""
        shown: dict[int, DeviceGrant] = {}
        for position, name in enumerate((*(entry.resource_claim_name for entry in pod.claims), pod.extended_claim)):
            if name and (claim := self.claim(Ref(CLAIM, pod.namespace, name))) and claim.allocation:
                shown[position] = DeviceGrant(position, claim.allocation, claim.uid)
        rest = (each for each in planned if not isinstance(each, DeviceGrant) or each.position not in shown)
        return (*self.named(pod, tuple(rest)), *shown.values())

    def named(self, pod: Pod, planned: tuple[Grant, ...]) -> tuple[Grant, ...]:
        """A claim may have become shared since the plan was made. Its grant then names it, so that others follow."""
        needs = pod.shape.devices.needs if pod.shape.devices else ()
        shared = {at: claim for at, need in enumerate(needs) if need.shared and (claim := self.claim(need.shared))}
        return tuple(
            dataclasses.replace(each, claim=shared[each.position].uid)
            if isinstance(each, DeviceGrant) and not each.claim and each.position in shared
            else each
            for each in planned
        )

    def _check_access(self) -> None:
        if self._obstacle:
            raise NotReady(f"py-scheduler can't allocate devices: {self._obstacle}.", unsupported=True)
        if self._unlisted:
            raise NotReady(f"py-scheduler can't read {KINDS[min(self._unlisted)].plural}.{GROUP} at present.")

    def _find(self, entry: ClaimEntry, pod: Pod, *, waits: bool) -> Found:
        if not is_live(pod) and entry.resource_claim_template_name:
            entry = replace(entry, resource_claim_name=None)
        source = shaping.source_of(entry, pod.namespace, self._objects.find)
        name = source.ref.name
        if isinstance(source, Template):
            if waits and not self.makes_claims:
                raise NotReady(f"Waiting for Kubernetes to make a claim from ResourceClaimTemplate {name}.")
            return Found(source)
        if waits and source.deleting:
            raise NotReady(f"ResourceClaim {name} is being deleted.")
        if waits and entry.resource_claim_template_name and source.owner != pod.uid:
            raise NotReady(f"ResourceClaim {name} was made from a template for another pod.")
        shared = source.lasting or self._users.count(source.ref) > is_live(pod)
        counted = self._users.first(source.ref) in (pod.uid, None)
        return Found(source, shared, counted, source.allocation if pod.node or source.lasting else None)

    # Other objects.

    def wrote(self, claim: Claim) -> None:
        """The world is about to be given the answer to a write. Older versions that come after it are dropped."""
        self._ahead[claim.uid] = int(claim.version)

    def admit(self, claim: Claim) -> Claim | None:
        """The claim with `lasting` filled in, or None if it is outdated."""
        if (ahead := self._ahead.get(claim.uid)) is not None:
            if int(claim.version) < ahead:
                return None
            if int(claim.version) > ahead:
                del self._ahead[claim.uid]
        lasting = claim.allocation is not None and not (
            claim.users and FINALIZER in claim.finalizers and all(self._lets_go(user, claim) for user in claim.users)
        )
        return claim if claim.lasting == lasting else replace(claim, lasting=lasting)

    def _lets_go(self, user: User, claim: Claim) -> bool:
        """Whether the user has gone, or will be taken out of the claim, or holds its devices by a grant."""
        if not user.is_pod:
            return False
        pod = self._shown(user.uid)
        if pod is None or not is_live(pod):
            return True
        return pod.scheduler in self.schedulers if pod.node is None else claim.ref in named_by(pod)

    def changed(self, ref: Ref, old: Object | None, new: Object | None) -> Outdated:
        """For an object of `DEVICE_KINDS`, once the store has it."""
        if ref.kind == CLAIM:
            return self._claim_changed(ref, _as(old, Claim), _as(new, Claim))
        if isinstance(old or new, Template):
            return Outdated(pods=self._users.of(ref))
        supply, catalog = self.supply, self.supply.catalog
        if ref.kind == SLICE:
            nodes = supply.slice_changed(_as(old, Slice), _as(new, Slice))
        elif ref.kind == CLASS:
            nodes = supply.class_changed(ref.name, _as(new, DeviceClass))
        else:
            nodes = supply.rule_changed(ref, _as(old, TaintRule), _as(new, TaintRule))
        if supply.catalog is not catalog:
            self._objects.put(supply.catalog)
        return Outdated(nodes=nodes, all_pods=supply.catalog is not catalog)

    def set_unlisted(self, kinds: Collection[str]) -> Outdated:
        before, self._unlisted = self._unlisted, {kind for kind in kinds if kind in DEVICE_KINDS}
        return Outdated(all_pods=before != self._unlisted)

    def set_obstacle(self, why: str) -> Outdated:
        before, self._obstacle = self._obstacle, why
        return Outdated(all_pods=before != why)

    def _claim_changed(self, ref: Ref, old: Claim | None, new: Claim | None) -> Outdated:
        if old:
            if new is None or new.uid != old.uid:
                self._ahead.pop(old.uid, None)
            _unfile(self._reserved_for, {user.uid for user in old.users}, ref)
            _unfile(self.allocated_in, _pools(old), ref)
        if new:
            for user in new.users:
                self._reserved_for.setdefault(user.uid, set()).add(ref)
            for pool in _pools(new):
                self.allocated_in[pool].add(ref)
        same = old is not None and new is not None and _as_planned(old) == _as_planned(new)
        fewer_users = old is not None and len(new.users if new else ()) < len(old.users)
        freed = old is not None and old.lasting and (not same or fewer_users)
        return Outdated(pods=() if same else self._users.of(ref), freed=freed)


def _as(record: Object | None, kind: type[T]) -> T | None:
    return record if isinstance(record, kind) else None


def _pools(claim: Claim) -> set[PoolKey]:
    return {pick.pool for pick in claim.allocation.picks} if claim.allocation else set()


def _unfile(index: dict[T, set[Ref]], keys: Iterable[T], ref: Ref) -> None:
    for key in keys:
        index[key].remove(ref)
        if not index[key]:
            del index[key]


def _as_planned(claim: Claim) -> tuple[object, ...]:
    """What the shapes and grants of its pods follow from."""
    return claim.uid, claim.owner, claim.deleting, claim.allocation, claim.lasting, claim.spec, claim.problem
