"""A blocking client that takes and returns plain dicts, for code that sets a sandbox up or looks at it."""

import asyncio
import builtins
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from py_scheduler.kube.api import Api, ApiError, Json, Resource
from py_scheduler.kube.connection import connect
from py_scheduler.kube.informer import list_raw
from py_scheduler.kube.resources import COMPOSITE_POD_GROUPS, EVENTS, NAMESPACES, NODES, POD_GROUPS, PODS, WORKLOADS
from py_scheduler.kube.times import timestamp
from py_scheduler.model.errors import Failure
from py_scheduler.sandbox import pods

T = TypeVar("T")
U = TypeVar("U")

CONCURRENCY = 32
_USUAL = (PODS, NODES, NAMESPACES, EVENTS, WORKLOADS, POD_GROUPS, COMPOSITE_POD_GROUPS)


class Client:
    """A kind is named as in a manifest ("Pod"), or given as a `Resource`. `namespace` defaults to the client's."""

    def __init__(self, kubeconfig: Path, namespace: str = "default") -> None:
        self.namespace = namespace
        self.api = Api(connect(kubeconfig))
        self._resources: dict[tuple[str | None, str], Resource] = {(None, usual.kind): usual for usual in _USUAL}
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.run(self.api.__aenter__())

    def close(self) -> None:
        self.run(self.api.__aexit__())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """The result of a coroutine that uses `self.api`."""
        future = asyncio.run_coroutine_threadsafe(coroutine, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()

    def each(self, action: Callable[[T], Awaitable[U]], items: Iterable[T]) -> builtins.list[U]:
        """Apply a coroutine function to many items, several at a time."""
        queue, results = enumerate(items), {}

        async def work() -> None:
            for index, item in queue:
                results[index] = await action(item)

        async def together() -> None:
            workers = [asyncio.create_task(work()) for _ in range(CONCURRENCY)]
            try:
                await asyncio.gather(*workers)
            finally:
                for worker in workers:
                    worker.cancel()

        self.run(together())
        return [results[index] for index in range(len(results))]

    def resource(self, kind: str | Resource, api_version: str | None = None) -> Resource:
        if isinstance(kind, Resource):
            return kind
        if (api_version, kind) not in self._resources:
            self._discover(api_version)
        if (api_version, kind) not in self._resources:
            raise Failure(f"the cluster serves no kind {kind}" + (f" in {api_version}" if api_version else ""))
        return self._resources[api_version, kind]

    def create(self, manifest: Mapping[str, Any]) -> Json:
        return self.run(self.api.create(self._collection(manifest), manifest))

    def create_all(self, manifests: Iterable[Mapping[str, Any]]) -> builtins.list[Json]:
        """Create many objects fast, and so in no fixed order."""
        requests = [(self._collection(manifest), manifest) for manifest in manifests]
        return self.each(lambda request: self.api.create(*request), requests)

    def get(self, kind: str | Resource, name: str, *, namespace: str | None = None) -> Json:
        return self.run(self.api.get(self._path(kind, name, namespace)))

    def find(self, kind: str | Resource, name: str, *, namespace: str | None = None) -> Json | None:
        """Like `get`, but None if there is no such object."""
        try:
            return self.get(kind, name, namespace=namespace)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def list(
        self, kind: str | Resource, *, namespace: str | None = None, labels: str = "", fields: str = ""
    ) -> builtins.list[Json]:
        """The namespace "" stands for all of them."""
        namespace = self.namespace if namespace is None else namespace
        listing = list_raw(
            self.api, self.resource(kind), namespace=namespace, label_selector=labels, field_selector=fields
        )
        return [msgspec.json.decode(raw) for raw in self.run(listing)]

    def patch(
        self,
        kind: str | Resource,
        name: str,
        patch: Mapping[str, Any],
        *,
        namespace: str | None = None,
        subresource: str | None = None,
        strategic: bool = False,
    ) -> Json:
        return self.run(self.api.patch(self._path(kind, name, namespace, subresource), patch, strategic=strategic))

    def delete(self, kind: str | Resource, name: str, *, namespace: str | None = None, force: bool = False) -> None:
        options = {"propagationPolicy": "Background", **({"gracePeriodSeconds": 0} if force else {})}
        self.run(self.api.delete(self._path(kind, name, namespace), options=options))

    def bind(self, pod: str, node: str, *, namespace: str | None = None) -> None:
        """Bind a pod as another scheduler would."""
        binding = {"metadata": {"name": pod}, "target": {"kind": "Node", "name": node}}
        self.run(self.api.create(self._path(PODS, pod, namespace, "binding"), binding))

    def finish(self, pod: str, *, succeeded: bool = True, namespace: str | None = None) -> None:
        """End a pod as its kubelet would when the containers exit."""
        found = msgspec.convert(self.get(PODS, pod, namespace=namespace), pods.Pod)
        status = pods.exited(found, 0 if succeeded else 1, timestamp())
        self.patch(PODS, pod, {"status": status}, namespace=namespace, subresource="status", strategic=True)

    def _path(self, kind: str | Resource, name: str, namespace: str | None, subresource: str | None = None) -> str:
        return self.resource(kind).path(namespace or self.namespace, name, subresource)

    def _collection(self, manifest: Mapping[str, Any]) -> str:
        resource = self.resource(manifest["kind"], manifest.get("apiVersion"))
        return resource.path(manifest.get("metadata", {}).get("namespace") or self.namespace)

    def _discover(self, api_version: str | None) -> None:
        if api_version is None:
            groups = self.run(self.api.get("/apis"))["groups"]
            versions = ["v1", *(group["preferredVersion"]["groupVersion"] for group in groups)]
        else:
            versions = [api_version]
        for listed in versions:
            group, _, version = listed.rpartition("/")
            try:
                entries = self.run(self.api.get(Resource(group, version, "", "").root))["resources"]
            except ApiError as error:
                if error.status != 404:
                    raise
                continue
            for entry in entries:
                if "/" not in entry["name"]:
                    found = Resource(group, version, entry["name"], entry["kind"], entry["namespaced"])
                    self._resources[listed, found.kind] = found
                    if api_version is None:
                        self._resources.setdefault((None, found.kind), found)
