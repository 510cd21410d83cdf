"""Watches every pod and claim straight from the API server, and notes each broken promise as it happens."""

import asyncio
import json
from collections import Counter

from py_scheduler.kube.claims import CLAIMS
from py_scheduler.kube.informer import Informer
from py_scheduler.kube.resources import PODS
from tests.support.allocations import given_twice

RIVAL = "rival"


def cpus(pod):
    return int(pod["spec"]["containers"][0]["resources"]["requests"]["cpu"])


def uses_node(pod):
    return "nodeName" in pod["spec"] and pod["status"]["phase"] not in ("Succeeded", "Failed")


class _Claims:
    def __init__(self, client, violations):
        self.informer = Informer(client.api, CLAIMS, self)
        self._claims = {}
        self._violations = violations

    def put(self, raw):
        claim = json.loads(bytes(raw))
        self._claims[claim["metadata"]["uid"]] = claim
        if not self.informer.listing:
            self._violations += given_twice(self._claims.values())
        return claim["metadata"]["uid"]

    def delete(self, uid):
        self._claims.pop(uid, None)

    def retain(self, uids):
        self._claims = {uid: claim for uid, claim in self._claims.items() if uid in uids}
        self._violations += given_twice(self._claims.values())


class Observer:
    def __init__(self, client, capacity):
        self.pods = {}
        self.violations = []
        self.rolled_back = set()
        self._client = client
        self._capacity = capacity
        self._informer = Informer(client.api, PODS, self)
        self._claims = _Claims(client, self.violations)

    def __enter__(self):
        async def watch():
            await asyncio.gather(self._informer.run(), self._claims.informer.run())

        async def start():
            return asyncio.create_task(watch())

        self._task = self._client.run(start())
        return self

    def __exit__(self, *_):
        self._task.get_loop().call_soon_threadsafe(self._task.cancel)

    def put(self, raw):
        pod = json.loads(bytes(raw))
        metadata = pod["metadata"]
        self.pods[metadata["uid"]] = pod
        if any(condition["type"] == "DisruptionTarget" for condition in pod["status"].get("conditions", ())):
            self.rolled_back.add(metadata["uid"])
        if "deletionTimestamp" in metadata:
            self._check_deletion(pod)
        # In the middle of a list, old pods and new ones are mixed.
        if not self._informer.listing:
            self._check_nodes()
        return metadata["uid"]

    def delete(self, uid):
        if pod := self.pods.pop(uid, None):
            self._check_deletion(pod)

    def retain(self, uids):
        for uid in self.pods.keys() - uids:
            self.delete(uid)
        self._check_nodes()

    def _check_deletion(self, pod):
        metadata = pod["metadata"]
        if not metadata.get("ownerReferences") and not metadata["name"].startswith(RIVAL):
            self.violations.append(f"the bare pod {metadata['name']} was deleted")

    def _check_nodes(self):
        used = Counter()
        for pod in filter(uses_node, self.pods.values()):
            used[pod["spec"]["nodeName"]] += cpus(pod)
        self.violations += [f"{node} was overfilled" for node, total in used.items() if total > self._capacity]
