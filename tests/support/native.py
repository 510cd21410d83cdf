"""A stand-in for a server that has Kubernetes' own group API: the proxy, answering for that API itself."""

import asyncio
import json

from aiohttp import web

from py_scheduler.model import keys
from py_scheduler.model.upstream import KINDS_BY_VERSION
from tests.support.proxy import Proxy


class NativeProxy(Proxy):
    """Lists and watches `objects` in one version. As from a real server, a list's items have no header."""

    def __init__(self, sandbox, version, objects):
        super().__init__(sandbox)
        self.api_version = f"{keys.NATIVE_GROUP}/{version}"
        self.objects = list(objects)  # append to add one
        self._kinds = {f"{kind.lower()}s": kind for kind in KINDS_BY_VERSION[version]}

    async def _relay(self, incoming):
        root, plural = f"/apis/{self.api_version}", incoming.path.rpartition("/")[2]
        if incoming.path == root:
            listed = [{"name": name, "kind": kind, "namespaced": True} for name, kind in self._kinds.items()]
            return web.json_response({"groupVersion": self.api_version, "resources": listed})
        if incoming.path != f"{root}/{plural}" or plural not in self._kinds:
            return await super()._relay(incoming)
        kind = self._kinds[plural]
        if "watch" in incoming.query:
            return await self._watch(incoming, kind)
        items = [self._body(index) for index, each in enumerate(self.objects) if each["kind"] == kind]
        return web.json_response({"metadata": {"resourceVersion": str(len(self.objects) + 1)}, "items": items})

    def _body(self, index):
        each = self.objects[index]
        stored = {"uid": f"native-{index}", "resourceVersion": str(index + 2)}
        return {"metadata": each["metadata"] | stored, "spec": each["spec"]}

    async def _watch(self, incoming, kind):
        outgoing = web.StreamResponse()
        await outgoing.prepare(incoming)
        seen = int(incoming.query["resourceVersion"]) - 1
        while incoming.transport is not None:
            if seen == len(self.objects):
                await asyncio.sleep(0.02)
                continue
            if self.objects[seen]["kind"] == kind:
                body = {"apiVersion": self.api_version, "kind": kind, **self._body(seen)}
                await outgoing.write(json.dumps({"type": "ADDED", "object": body}).encode() + b"\n")
            seen += 1
        return outgoing
