"""Keeps the scale-in scores of accelerator pods current, whichever scheduler placed them.

With the feature off it still runs, to remove the scores that we wrote.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import structlog

from py_scheduler import scalein
from py_scheduler.controllers.failures import Failures
from py_scheduler.engine.world import World
from py_scheduler.kube.api import Api, ApiError, Resource, Unreachable
from py_scheduler.kube.feed import Feed
from py_scheduler.kube.resources import PODS
from py_scheduler.kube.writer import Writer
from py_scheduler.model import keys
from py_scheduler.model.accelerators import accelerator_count
from py_scheduler.model.kinds import Kind
from py_scheduler.model.meta import Object, Owner
from py_scheduler.model.pods import READ_ANNOTATIONS, Pod, State, decode_pod
from py_scheduler.model.settings import Settings

GATHER_SECONDS = 0.5
DISCOVERY_RETRY_SECONDS = 5.0

log = structlog.get_logger()


def with_scores(kind: Kind, settings: Settings) -> Kind:
    """The kind, decoded so that a pod keeps the annotation that the scores go in, whatever its key."""
    kept = (*READ_ANNOTATIONS, settings.scale_in.annotation_key)
    return replace(kind, decode=partial(decode_pod, kept=kept)) if kind.name == "Pod" else kind


class ScaleIn:
    def __init__(self, api: Api, world: World, feed: Feed, settings: Settings, binding: Callable[[], bool]) -> None:
        self._api = api
        self._world = world
        self._settings = settings.scale_in
        self._patterns = settings.profiles[0].accelerators
        self._writer = Writer(qps=self._settings.qps, busy=binding)
        self._owner_kinds = {("apps", "ReplicaSet")}
        self._unresolved = set(self._settings.third_party_types)
        self._pods: dict[str, tuple[Owner | None, scalein.Pod]] = {}
        self._of_owner: defaultdict[Owner | None, set[str]] = defaultdict(set)
        self._on_node: defaultdict[str, Counter[Owner | None]] = defaultdict(Counter)
        self._used: Counter[str] = Counter()
        self._stale: set[Owner | None] = set()
        self._failures = Failures()
        self._due = asyncio.Event()
        self._crds_changed = asyncio.Event()
        world.recounted = [] if self._settings.enabled else None
        feed.listeners.append(self._changed)
        feed.on_crd_change.append(self._crds_changed.set)

    async def run(self) -> None:
        """Start it once the feed has listed everything."""
        if self._settings.enabled:
            await self._resolve_types(warn=True)
        await asyncio.gather(self._writer.run(), self._score(), self._await_types())

    def _changed(self, kind: Kind, uid: str, record: Object | None) -> None:
        if kind.name == "Node" and record is not None:
            self._touch(record.ref.name)
        elif kind.name == "Pod":
            self._read_pod(uid)
        while self._world.recounted:
            if isinstance(other := self._world.recounted.pop(), Pod):
                self._read_pod(other.uid)
            else:
                self._touch(other.name)

    def _read_pod(self, uid: str) -> None:
        """The world's record has the shape that counts its devices."""
        entry = self._entry(pod) if (pod := self._world.shown(uid)) else None
        if entry != self._pods.get(uid):
            self._file(self._pods.pop(uid, None), -1)
            self._file(entry, 1)

    def _entry(self, pod: Pod) -> tuple[Owner | None, scalein.Pod] | None:
        if pod.state is not State.BOUND or pod.node is None:
            return None
        count = accelerator_count(pod.shape.requests, self._patterns) if self._settings.enabled else 0
        if not count and keys.SCALE_IN_SCORE not in pod.annotations:
            return None
        return pod.owner, scalein.Pod(pod.uid, pod.node, count, pod.annotations, pod.value(keys.SCALE_IN) == "false")

    def _file(self, entry: tuple[Owner | None, scalein.Pod] | None, change: int) -> None:
        if entry is None:
            return
        owner, pod = entry
        if change > 0:
            self._pods[pod.uid] = entry
            self._of_owner[owner].add(pod.uid)
        else:
            self._of_owner[owner].remove(pod.uid)
        self._used[pod.node] += change * pod.accelerators
        self._on_node[pod.node][owner] += change
        self._touch(pod.node)
        if not self._on_node[pod.node][owner]:
            del self._on_node[pod.node][owner]
        if not self._on_node[pod.node]:
            del self._on_node[pod.node], self._used[pod.node]
        if not self._of_owner[owner]:
            del self._of_owner[owner]

    def _touch(self, node: str) -> None:
        if node in self._on_node:
            self._stale.update(self._on_node[node])
            self._due.set()

    async def _score(self) -> None:
        while True:
            await self._due.wait()
            await asyncio.sleep(GATHER_SECONDS)
            self._due.clear()
            stale, self._stale = self._stale, set()
            for owner in stale:
                try:
                    self._submit(owner)
                except Exception as error:  # one owner must not stop the rest
                    self._failures.log(error, owner=f"{owner.kind}/{owner.name}" if owner else "")
                await asyncio.sleep(0)
            # An order that is half written would be mended in ever new ways.
            await self._writer.drain()

    def _submit(self, owner: Owner | None) -> None:
        pods = {uid: self._pods[uid][1] for uid in sorted(self._of_owner.get(owner, ()))}
        if owner is not None and (owner.api_version.rpartition("/")[0], owner.kind) in self._owner_kinds:
            nodes = {pod.node: self._node(pod.node) for pod in pods.values()}
            changes = scalein.patches(list(pods.values()), nodes, self._settings)
        else:
            changes = {uid: scalein.erase(pod.annotations, self._settings.annotation_key) for uid, pod in pods.items()}
        for uid, patch in changes.items():
            if patch:
                self._writer.submit(uid, partial(self._write, pods[uid], patch))

    def _node(self, name: str) -> scalein.Node:
        node = self._world.cluster.nodes.get(name)
        if node is None:
            return scalein.Node(self._used[name], self._used[name])
        return scalein.Node(self._used[name], accelerator_count(node.allocatable, self._patterns), node.labels)

    async def _write(self, planned: scalein.Pod, patch: scalein.Patch) -> None:
        """Writes only over what the plan saw, so that a cost which a user has just set is never lost."""
        pod = self._world.pods.get(planned.uid)
        if pod is None:
            return
        path = PODS.path(pod.namespace, pod.name)
        metadata = (await self._api.get(path))["metadata"]
        present = metadata.get("annotations") or {}
        if metadata["uid"] == pod.uid and all(present.get(key) == planned.annotations.get(key) for key in patch):
            guard = {"uid": pod.uid, "resourceVersion": metadata["resourceVersion"]}
            await self._api.patch(path, {"metadata": guard | {"annotations": patch}})

    async def _await_types(self) -> None:
        while self._settings.enabled and self._unresolved:
            await self._crds_changed.wait()
            self._crds_changed.clear()
            await asyncio.sleep(GATHER_SECONDS)  # a CRD is announced a moment before it is served
            await self._resolve_types(warn=False)

    async def _resolve_types(self, *, warn: bool) -> None:
        """Pods name their owner by kind, and the setting names it by plural."""
        for group, version, plural in sorted(self._unresolved):
            if kind := await self._kind(Resource(group, version, plural, "")):
                self._unresolved.remove((group, version, plural))
                self._owner_kinds.add((group, kind))
                self._stale.update(self._of_owner)
                self._due.set()
            elif warn:
                name = f"{group}/{version}/{plural}"
                log.warning("the cluster lacks a third-party type; its pods get scores once it is installed", type=name)

    async def _kind(self, resource: Resource) -> str | None:
        while True:
            try:
                served = (await self._api.get(resource.root)).get("resources") or ()
                return next((str(entry["kind"]) for entry in served if entry["name"] == resource.plural), None)
            except (ApiError, Unreachable) as error:
                if isinstance(error, ApiError) and not error.transient:
                    return None
            await asyncio.sleep(DISCOVERY_RETRY_SECONDS)
