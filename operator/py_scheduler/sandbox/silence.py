"""Nodes that have gone silent: the part of the node-lifecycle controller that marks them, and unmarks them again.

Evicting their pods is left to kube-controller-manager's own taint-eviction controller.
"""

from collections.abc import Callable
from functools import partial

import msgspec

from py_scheduler.kube.api import Api, Json
from py_scheduler.kube.resources import NODES
from py_scheduler.kube.times import timestamp
from py_scheduler.kube.writer import Writer
from py_scheduler.sandbox.nodes import READY

SILENT = "sandbox.py-scheduler.io/silent"  # on a Node, with the value "true"
UNREACHABLE = "node.kubernetes.io/unreachable"

_PRESSURES = ("MemoryPressure", "DiskPressure", "PIDPressure")
_UNKNOWN = {"status": "Unknown", "reason": "NodeStatusUnknown", "message": "Kubelet stopped posting node status."}


class _Metadata(msgspec.Struct, rename="camel"):
    uid: str
    name: str
    resource_version: str
    annotations: dict[str, str] = {}


class _Spec(msgspec.Struct):
    taints: list[Json] = []


class _Status(msgspec.Struct):
    conditions: list[Json] = []


class _Node(msgspec.Struct):
    metadata: _Metadata
    spec: _Spec
    status: _Status


class Silence:
    """Follows the Nodes. It changes only those that have, or just had, the annotation.

    `announce` is told a node's name and whether it is silent now. Deleting a silent Node does not bring its machine
    back, so the name stays silent until a Node without the annotation takes it.
    """

    def __init__(self, api: Api, writer: Writer, announce: Callable[[str, bool], None]) -> None:
        self._api = api
        self._writer = writer
        self._announce = announce
        self._decode = msgspec.json.Decoder(_Node).decode
        self._marked: set[str] = set()  # the UIDs of Nodes that may carry our conditions or taints

    def put(self, raw: msgspec.Raw) -> str:
        node = self._decode(raw)
        uid, silent = node.metadata.uid, node.metadata.annotations.get(SILENT) == "true"
        self._announce(node.metadata.name, silent)
        if silent:
            self._marked.add(uid)
        if uid in self._marked:
            self._writer.cancel(uid)
            effects = {taint["effect"] for taint in node.spec.taints if taint["key"] == UNREACHABLE}
            unknown = any(each["type"] == "Ready" and each["status"] == "Unknown" for each in node.status.conditions)
            if unknown != silent:
                self._writer.submit(uid, partial(self._write_conditions, node, silent))
            elif effects != ({"NoSchedule", "NoExecute"} if silent else set()):
                self._writer.submit(uid, partial(self._write_taints, node, silent))
            elif not silent:
                self._marked.remove(uid)
        return uid

    def delete(self, uid: str) -> None:
        self._writer.cancel(uid)
        self._marked.discard(uid)

    def retain(self, uids: set[str]) -> None:
        for uid in self._marked - uids:
            self.delete(uid)

    async def _write_conditions(self, node: _Node, silent: bool) -> None:
        healthy: list[Json] = [READY, *({"type": name, "status": "False"} for name in _PRESSURES)]
        common = {"reason": None, "message": None, "lastTransitionTime": timestamp()}
        conditions = [common | each | (_UNKNOWN if silent else {}) for each in healthy]
        await self._patch(node, {"status": {"conditions": conditions}}, "status")

    async def _write_taints(self, node: _Node, silent: bool) -> None:
        taints = [taint for taint in node.spec.taints if taint["key"] != UNREACHABLE]
        if silent:
            now = timestamp()
            taints += [{"key": UNREACHABLE, "effect": each, "timeAdded": now} for each in ("NoSchedule", "NoExecute")]
        await self._patch(node, {"spec": {"taints": taints}})

    async def _patch(self, node: _Node, fields: Json, subresource: str | None = None) -> None:
        body = {"metadata": {"resourceVersion": node.metadata.resource_version}, **fields}
        await self._api.patch(NODES.path(None, node.metadata.name, subresource), body, strategic=True)
