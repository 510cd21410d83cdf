"""Records every change to the kinds that matter, straight from the API server's watches."""

import asyncio
import json
import time

from tests.lifecycle.observer.objects import uid, version
from tests.lifecycle.observer.state import Event, State, replay
from tests.support.waiting import wait_until

KINDS = ("Node", "Pod", "PodGroup", "Job", "StatefulSet", "Deployment", "ReplicaSet", "ConfigMap", "ResourceClaim")
WATCH_SECONDS = 300


class Recorder:
    """`state` is the latest picture, in which one kind may be a moment ahead of another. `history` is exact."""

    def __init__(self, client):
        self.state = State()
        self.events = []
        self._client = client
        self._resources = [client.resource(kind) for kind in KINDS]

    def __enter__(self):
        async def start():
            return [asyncio.create_task(self._follow(resource)) for resource in self._resources]

        self._tasks = self._client.run(start())
        self.catch_up()
        return self

    def __exit__(self, *_):
        for task in self._tasks:
            task.get_loop().call_soon_threadsafe(task.cancel)

    def check(self):
        """Fails if a watch has broken, since the history would have a gap."""
        for task in self._tasks:
            if task.done():
                task.result()

    def catch_up(self):
        """Waits until all that the API server has now is recorded."""
        listed = {(uid(each), version(each)) for resource in self._resources for each in self._client.list(resource)}

        def recorded():
            self.check()
            return listed <= {(uid(event.object), version(event.object)) for event in list(self.events)}

        wait_until(recorded, "the watches to catch up")

    def history(self):
        self.catch_up()
        return replay(list(self.events))

    async def _follow(self, resource):
        api, path = self._client.api, resource.path(self._client.namespace)
        listing = await api.get(path)
        for each in listing["items"]:
            self._record("ADDED", each | {"kind": resource.kind})
        since = listing["metadata"]["resourceVersion"]
        while True:
            params = {"watch": "true", "resourceVersion": since, "timeoutSeconds": WATCH_SECONDS}
            async with api.stream(path, params | {"allowWatchBookmarks": "true"}, silence=2 * WATCH_SECONDS) as lines:
                async for line in lines:
                    event = json.loads(line)
                    if event["type"] == "ERROR":
                        raise RuntimeError(f"the watch of {resource} broke: {event['object']}")
                    since = event["object"]["metadata"]["resourceVersion"]
                    if event["type"] != "BOOKMARK":
                        self._record(event["type"], event["object"])

    def _record(self, change, each):
        each["metadata"].pop("managedFields", None)
        event = Event(change, each, time.monotonic())
        self.state = self.state.after(event)
        self.events.append(event)
