"""What the stand-ins share: a CRD, a mutating webhook, and a loop that reconciles each owner after any change."""

import base64
import json
import ssl
import threading
from contextlib import ExitStack

from aiohttp import web

from py_scheduler.kube.api import ApiError
from py_scheduler.sandbox.client import Client
from tests.support import owners
from tests.support.mirror import Mirror
from tests.support.waiting import wait_until
from tests.support.webhooks import Endpoint, wait_for_webhook

RETRY_SECONDS = 0.1


class StandIn:
    """Runs for the length of a `with` block, and leaves its CRD and its webhook behind: give it a sandbox of its own.

    Like a real controller it reads from watches, so what it sees may be out of date. A write that fails for that reason
    is tried again. Any other failure is raised at the end of the block.
    """

    kind = None  # the owner's Resource
    watched = ()  # the other Resources that `reconcile` reads
    admitted = None  # the Resource whose new objects pass through `admit`
    admitted_label = None  # if set, only those with this label do
    sample = None  # an object that `admit` changes

    def reconcile(self, owner):
        raise NotImplementedError

    def admit(self, new):
        """Changes the metadata or the spec of an object that is being created."""
        raise NotImplementedError

    def __init__(self, sandbox):
        self._sandbox = sandbox
        self._changed = threading.Event()
        self._stopping = False
        self._failures = []

    def __enter__(self):
        with ExitStack() as stack:
            self.client = client = Client(self._sandbox.kubeconfig)
            stack.callback(client.close)
            client.create(owners.crd(self.kind.group, self.kind.version, self.kind.kind, subresources={"status": {}}))
            wait_until(lambda: client.run(client.api.serves(self.kind)), f"the CRD of {self.kind.kind}")
            self._start_webhook(stack)
            self._mirrors = {
                resource: stack.enter_context(Mirror(client, resource, lambda _: self._changed.set()))
                for resource in (self.kind, *self.watched)
            }
            self._thread = threading.Thread(target=self._run, daemon=True)
            self._thread.start()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stopping = True
        self._changed.set()
        self._thread.join()
        self._stack.close()
        if self._failures:
            raise self._failures[0]

    def seen(self, resource, owner, label):
        """By name, the objects in the owner's namespace whose `label` is the owner's name."""
        namespace, name = owner["metadata"]["namespace"], owner["metadata"]["name"]
        return {
            each["metadata"]["name"]: each
            for each in self._mirrors[resource].all()
            if each["metadata"]["namespace"] == namespace and each["metadata"].get("labels", {}).get(label) == name
        }

    def create(self, resource, owner_resource, owner, metadata, spec):
        """Creates an object that `owner` controls."""
        reference = {"apiVersion": owner_resource.api_version, "kind": owner_resource.kind}
        reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
        reference |= {"controller": True, "blockOwnerDeletion": True}
        body = {"metadata": metadata | {"ownerReferences": [reference]}, "spec": spec}
        self.client.run(self.client.api.create(resource.path(owner["metadata"]["namespace"]), body))

    def replace(self, resource, changed, subresource=None):
        """Fails if the object has changed since it was read."""
        path = resource.path(changed["metadata"]["namespace"], changed["metadata"]["name"], subresource)
        return self.client.run(
            self.client.api.replace(path, {"apiVersion": resource.api_version, "kind": resource.kind} | changed)
        )

    def delete_in_foreground(self, resource, found):
        """The object stays, terminating, until all that it owns has gone."""
        metadata = found["metadata"]
        if "deletionTimestamp" not in metadata:
            path = resource.path(metadata["namespace"], metadata["name"])
            self.client.run(
                self.client.api.delete(path, uid=metadata["uid"], options={"propagationPolicy": "Foreground"})
            )

    def _run(self):
        retry = False
        while not self._stopping:
            self._changed.wait(RETRY_SECONDS if retry else None)
            self._changed.clear()
            retry = False
            for owner in self._mirrors[self.kind].all():
                try:
                    if "deletionTimestamp" not in owner["metadata"]:
                        self.reconcile(owner)
                except Exception as error:
                    retry = True
                    if not (
                        isinstance(error, ApiError)
                        and (error.status in (404, 409) or "being terminated" in error.message)
                    ):
                        self._failures.append(error)

    def _start_webhook(self, stack):
        endpoint = Endpoint(self._sandbox.directory / self.kind.plural)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(endpoint.directory / "tls.crt", endpoint.directory / "tls.key")

        async def serve():
            app = web.Application()
            app.router.add_post("/", self._review)
            await (runner := web.AppRunner(app, shutdown_timeout=1)).setup()
            await web.TCPSite(runner, endpoint.host, endpoint.port, ssl_context=tls).start()
            return runner

        runner = self.client.run(serve())
        stack.callback(lambda: self.client.run(runner.cleanup()))
        rule = {"apiGroups": [self.admitted.group], "apiVersions": ["*"], "resources": [self.admitted.plural]}
        required = [{"key": self.admitted_label, "operator": "Exists"}] if self.admitted_label else []
        webhook = {
            "name": str(self.kind),
            "clientConfig": endpoint.client_config("/"),
            "rules": [rule | {"operations": ["CREATE"]}],
            "objectSelector": {"matchExpressions": required},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        }
        header = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration"}
        self.client.create(header | {"metadata": {"name": str(self.kind)}, "webhooks": [webhook]})
        wait_for_webhook(self.client, self.sample, self._is_admitted)

    def _is_admitted(self, created):
        self.admit(again := json.loads(json.dumps(created)))
        return again == created

    async def _review(self, request):
        review = await request.json()
        asked = review.pop("request")
        self.admit(new := asked["object"])
        patch = [{"op": "replace", "path": f"/{field}", "value": new[field]} for field in ("metadata", "spec")]
        encoded = base64.b64encode(json.dumps(patch).encode()).decode()
        answer = {"uid": asked["uid"], "allowed": True, "patchType": "JSONPatch", "patch": encoded}
        return web.json_response(review | {"response": answer})


def marked(template, labels, annotations):
    """A copy of a template with more labels and annotations."""
    own = template.get("metadata", {})
    metadata = {"labels": own.get("labels", {}) | labels, "annotations": own.get("annotations", {}) | annotations}
    return template | {"metadata": metadata}
