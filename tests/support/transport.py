"""What the tests of kube/ share."""

import asyncio
import functools
from contextlib import asynccontextmanager

import msgspec
import uvloop

from py_scheduler.kube.api import Api, Resource
from py_scheduler.kube.connection import connect

CONFIG_MAPS = Resource("", "v1", "configmaps", "ConfigMap")


def in_loop(test):
    """Run an async test on the event loop that the operator uses."""

    @functools.wraps(test)
    def run(*args, **kwargs):
        # uvloop swallows the signal of pytest-timeout.
        return uvloop.run(asyncio.wait_for(test(*args, **kwargs), 120))

    return run


def api_of(target):
    """An Api for a sandbox or a proxy."""
    return Api(connect(target.kubeconfig))


@asynccontextmanager
async def running(coroutine):
    task = asyncio.create_task(coroutine)
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.wait([task])


def config_map(name, labels=None, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": labels or {}}, "data": data}


class Store(dict):
    """An informer's handler that keeps whole objects by UID."""

    def put(self, raw):
        found = msgspec.json.decode(raw)
        if "poison" in found.get("data", {}):
            raise ValueError("poison")
        self[found["metadata"]["uid"]] = found
        return found["metadata"]["uid"]

    def delete(self, uid):
        self.pop(uid, None)

    def retain(self, uids):
        for uid in self.keys() - uids:
            del self[uid]

    @property
    def names(self):
        return sorted(found["metadata"]["name"] for found in self.values())
