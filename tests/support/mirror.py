"""A copy of all objects of one kind, which a watch keeps up to date."""

import asyncio
import json

from py_scheduler.kube.informer import Informer


class Mirror:
    """For the length of a `with` block. `changed` gets each version of each object, and the last again at its end."""

    def __init__(self, client, resource, changed):
        self._objects = {}
        self._client = client
        self._changed = changed
        self._informer = Informer(client.api, resource, self)

    def __enter__(self):
        async def start():
            task = asyncio.create_task(self._informer.run())
            await self._informer.synced.wait()
            return task

        self._task = self._client.run(start())
        return self

    def __exit__(self, *_):
        self._task.get_loop().call_soon_threadsafe(self._task.cancel)

    def all(self):
        return list(self._objects.values())

    def put(self, raw):
        found = json.loads(bytes(raw))
        self._objects[found["metadata"]["uid"]] = found
        self._changed(found)
        return found["metadata"]["uid"]

    def delete(self, uid):
        if found := self._objects.pop(uid, None):
            self._changed(found)

    def retain(self, uids):
        for uid in self._objects.keys() - uids:
            self.delete(uid)
