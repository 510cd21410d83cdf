"""The independent watcher that times binds."""

import asyncio
import threading
import time

import msgspec

from py_scheduler.kube.informer import Informer
from py_scheduler.kube.resources import PODS


class _Metadata(msgspec.Struct):
    name: str
    uid: str


class _Spec(msgspec.Struct, rename="camel"):
    node_name: str


class _Pod(msgspec.Struct):
    metadata: _Metadata
    spec: _Spec


_decode = msgspec.json.Decoder(_Pod).decode


class Watcher:
    """When each pod was first seen bound, and where."""

    def __init__(self, client, labels=""):
        self.times, self.nodes = {}, {}
        self._client = client
        self._changed = threading.Condition()
        self._informer = Informer(client.api, PODS, self, field_selector="spec.nodeName!=", label_selector=labels)

    def __enter__(self):
        async def start():
            task = asyncio.create_task(self._informer.run())
            await self._informer.synced.wait()
            return task

        self._task = self._client.run(start())
        return self

    def __exit__(self, *_):
        async def stop():
            self._task.cancel()

        self._client.run(stop())

    def wait_for(self, count, process, timeout=900):
        deadline = time.monotonic() + timeout
        with self._changed:
            self._wanted = count
            while not self._changed.wait_for(lambda: len(self.times) >= count, 1):
                if process is not None and process.popen.poll():
                    process.check()
                assert time.monotonic() < deadline, f"only {len(self.times)} of {count} pods were bound"

    _wanted = 0

    def put(self, raw):
        pod = _decode(raw)
        self.times.setdefault(pod.metadata.name, time.time())
        self.nodes[pod.metadata.name] = pod.spec.node_name
        if len(self.times) >= self._wanted:
            with self._changed:
                self._changed.notify_all()
        return pod.metadata.uid

    def delete(self, uid):
        pass

    def retain(self, uids):
        pass
