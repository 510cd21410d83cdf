"""Installs our CRDs in a cluster. Run as a module, writes them to the directory that it is given."""

import asyncio
import json
import sys
import time
from pathlib import Path

import structlog
import yaml

from py_scheduler.kube.api import Api, ApiError, Json, Resource, Unreachable
from py_scheduler.kube.resources import CRDS, FAIR_QUEUES
from py_scheduler.kube.schema import definitions
from py_scheduler.kube.schema_parts import REVISION, REVISION_ANNOTATION
from py_scheduler.model.errors import Failure

ESTABLISH_SECONDS = 60.0

log = structlog.get_logger()


def files() -> dict[str, str]:
    """The text of each file in crds/, by name."""
    contents: dict[str, object] = {f"{resource.plural}.yaml": each for resource, each in definitions().items()}
    # This name has no extension, so `kubectl apply -f crds/` passes over it.
    kustomization = {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization", "resources": [*contents]}
    return {
        name: "# Written by `make crds` from operator/py_scheduler/kube/schema.py.\n"
        # The trip through JSON parts the shared objects, which YAML would write as aliases.
        + yaml.safe_dump(json.loads(json.dumps(content)), sort_keys=False, width=120)
        for name, content in (contents | {"Kustomization": kustomization}).items()
    }


async def install_crds(api: Api) -> None:
    """Create or upgrade the CRDs, never over a newer revision, and wait until they are served.

    Without the right to do so, make do with those present, or fail with the names of the missing ones.
    """
    deadline = time.monotonic() + ESTABLISH_SECONDS
    waiting = definitions()
    while True:
        missing, pause = [], 0.05
        try:
            for resource, definition in list(waiting.items()):
                try:
                    ready = await _install(api, resource, definition)
                except ApiError as error:
                    if error.status != 403:
                        raise
                    if ready := await api.serves(resource):
                        log.warning("not allowed to check or upgrade a CRD; using it as it is", crd=str(resource))
                    elif ready := resource == FAIR_QUEUES:  # the first release's roles don't name it
                        log.warning("not allowed to install a CRD; FairQueues are off", fix="apply manifests/rbac.yaml")
                    else:
                        missing.append(resource)
                if ready:
                    del waiting[resource]
        except (ApiError, Unreachable) as error:
            hopeless = isinstance(error, ApiError) and not error.transient and error.status != 409
            if hopeless or time.monotonic() > deadline:
                raise Failure(f"cannot install the CRDs: {error}") from error
            pause = 0.5
        if missing:
            names = ", ".join(map(str, missing))
            raise Failure(f"missing CRDs, and no permission to create them: {names}. Run `kubectl apply -f crds/`")
        if not waiting:
            return
        if time.monotonic() > deadline:
            names = " ".join(map(str, waiting))
            raise Failure(f"CRDs are still not served; see `kubectl describe crd {names}`")
        await asyncio.sleep(pause)


async def _install(api: Api, resource: Resource, definition: Json) -> bool:
    """Take one step toward a current CRD, and say whether it is there."""
    path = CRDS.path(name=str(resource))
    try:
        present = await api.get(path)
    except ApiError as error:
        if error.status != 404:
            raise
        await api.create(CRDS.path(), definition)
        log.info("installed a CRD", crd=str(resource))
        return False
    metadata = present["metadata"]
    if "deletionTimestamp" in metadata:
        return False
    revision = metadata.get("annotations", {}).get(REVISION_ANNOTATION, "")
    if not revision.isdecimal() or int(revision) < REVISION:
        # The resourceVersion keeps us from overwriting what a newer operator has installed meanwhile.
        unchanged = {**definition["metadata"], "resourceVersion": metadata["resourceVersion"]}
        await api.patch(path, {"metadata": unchanged, "spec": definition["spec"]})
        log.info("upgraded a CRD", crd=str(resource), revision=REVISION)
    conditions = present.get("status", {}).get("conditions") or ()
    return any(c["type"] == "Established" and c["status"] == "True" for c in conditions) and await api.serves(resource)


if __name__ == "__main__":
    for file_name, text in files().items():
        Path(sys.argv[1], file_name).write_text(text)
