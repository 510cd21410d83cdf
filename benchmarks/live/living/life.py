"""What kubelets, admins and an autoscaler do to the living cluster meanwhile. The rates are for 5,000 nodes."""

import asyncio
import itertools
import random

import msgspec

from benchmarks.live.living import objects
from py_scheduler.kube.api import MERGE_PATCH
from py_scheduler.kube.resources import NODES, PODS
from py_scheduler.kube.times import timestamp
from py_scheduler.sandbox import pods as statuses

SPARE_NODES = 200
MOST_UNDER_WAY = 64  # of which about 20 are pods that have ended, and are yet to be deleted


class Life:
    """A context manager. Each kind of change comes at its own steady rate, whatever became of the one before.

    Only so many are sent at once, or a server that falls behind would be buried under new connections.
    """

    def __init__(self, client, nodes, spare_nodes, running):
        self.ended = set()  # the names of the pods that it has ended
        self._client, self._api = client, client.api
        self._under_way = asyncio.Semaphore(MOST_UNDER_WAY)
        self._rng = random.Random(5)
        self._scale = len(nodes) / 5000
        self._nodes = [node["metadata"]["name"] for node in nodes]
        self._spare_nodes, self._joined = list(spare_nodes), []
        jobs = [work for work in running if work.owner["kind"] == "Job"]
        self._rng.shuffle(jobs)
        self._to_end = iter([pod for work in jobs for pod in work.pods])
        self._services = [pod for work in running if work.owner["kind"] != "Job" for pod in work.pods]

    def __enter__(self):
        rates = {
            self.heartbeat: 17,  # each kubelet reports every five minutes
            self.pull_image: 1,
            self.relabel: 0.5,
            self.cordon: 0.1,
            self.replace_node: 0.1,
            self.update_status: 50,
            self.end_pod: 10,
        }

        async def start():
            return [asyncio.create_task(self._repeat(change, rate * self._scale)) for change, rate in rates.items()]

        self._changes = []
        self._repeaters = self._client.run(start())
        return self

    def __exit__(self, *_):
        async def stop():
            for repeater in self._repeaters:
                repeater.cancel()
            await asyncio.gather(*self._changes)  # a change that failed fails the run

        self._client.run(stop())

    async def _repeat(self, change, rate):
        loop = asyncio.get_running_loop()
        for due in itertools.count(loop.time(), 1 / rate):
            await asyncio.sleep(due - loop.time())
            self._changes.append(asyncio.create_task(self._make(change)))

    async def _make(self, change):
        async with self._under_way:
            await change()

    async def heartbeat(self):
        beat = {"conditions": [{"type": "Ready", "lastHeartbeatTime": timestamp()}]}
        await self._api.patch(self._a_node("status"), {"status": beat}, strategic=True)

    async def pull_image(self):
        images = [objects.image(number) for number in self._rng.sample(range(objects.IMAGES), 20)]
        await self._api.patch(self._a_node("status"), {"status": {"images": images}})

    async def relabel(self):
        await self._api.patch(self._a_node(), {"metadata": {"labels": {"driver": "570"}}})

    async def cordon(self):
        await self._api.patch(path := self._a_node(), {"spec": {"unschedulable": True}})
        await asyncio.sleep(5)
        await self._api.patch(path, {"spec": {"unschedulable": False}})

    async def replace_node(self):
        self._joined.append(node := self._spare_nodes.pop())
        await self._api.create(NODES.path(), node)
        if len(self._joined) > 2:
            await self._api.delete(NODES.path(name=self._joined.pop(0)["metadata"]["name"]))

    async def update_status(self):
        status = statuses.readiness(self._rng.random() < 0.5)
        await self._api.patch(_path(self._rng.choice(self._services), "status"), {"status": status}, strategic=True)

    async def end_pod(self):
        pod = next(self._to_end)
        self.ended.add(pod["metadata"]["name"])
        status = statuses.exited(as_kubelet_sees(pod, "Running"), 0, timestamp())
        await self._api.patch(_path(pod, "status"), {"status": status}, strategic=True)
        await asyncio.sleep(2)
        await self._api.delete(_path(pod))

    def _a_node(self, subresource=None):
        return NODES.path(name=self._rng.choice(self._nodes), subresource=subresource)


async def start_pod(api, pod):
    status = statuses.running(as_kubelet_sees(pod, "Pending"))
    await api.send("PATCH", _path(pod, "status"), {"status": status}, content_type=MERGE_PATCH)


def as_kubelet_sees(pod, phase):
    metadata = pod["metadata"] | {"uid": "", "resourceVersion": ""}
    return msgspec.convert(pod | {"metadata": metadata, "status": {"phase": phase}}, statuses.Pod)


def _path(pod, subresource=None):
    return PODS.path(pod["metadata"]["namespace"], pod["metadata"]["name"], subresource)
