"""Suspends a Job or JobSet for an eviction, and resumes it.

Our mark comes and goes in the same write as the suspension. Each write is conditional on the version that was just
read, so a suspension by anyone else is never marked as ours. The server answers 409 if the object has changed since.
"""

from py_scheduler.kube.api import Api, ApiError, Json
from py_scheduler.kube.resources import resource_of
from py_scheduler.model import keys
from py_scheduler.model.evictions import Cause
from py_scheduler.model.jobs import ENDED, Job
from py_scheduler.model.jobsets import JobSet
from py_scheduler.model.kinds import KINDS

# The name under which the server records our writes in `managedFields`.
MANAGER = keys.SCHEDULER_NAME
# The conditions with which a Job or JobSet ends.
_FINAL = (*ENDED, "Completed")


async def read(api: Api, owner: Job | JobSet) -> Json | None:
    """The owner as it is now, or None if it is gone."""
    try:
        found = await api.get(_path(owner))
    except ApiError as error:
        if error.status == 404:
            return None
        raise
    return found if found["metadata"]["uid"] == owner.uid else None


async def suspend(api: Api, owner: Job | JobSet, cause: Cause, *, dry_run: bool = False) -> None:
    """Leaves an owner alone that is gone, or already suspended."""
    found = await read(api, owner)
    if found is not None and not found["spec"].get("suspend"):
        await _write(api, owner, found, cause.value, {"spec": {"suspend": True}}, dry_run=dry_run)


async def release(api: Api, owner: Job | JobSet, found: Json) -> None:
    """Takes our mark off the owner as it was read, and resumes it if the suspension is still ours."""
    if _marked(found):
        await _write(api, owner, found, None, {"spec": {"suspend": False}} if is_ours(found) else {})


def is_ours(found: Json) -> bool:
    """Whether we suspended it, and nobody has set `suspend` since.

    The mark alone doesn't tell: a user may have resumed the owner and suspended it again while no leader ran.
    """
    entries = found["metadata"].get("managedFields", ())
    setters = {each["manager"] for each in entries if "f:suspend" in each.get("fieldsV1", {}).get("f:spec", {})}
    return _marked(found) and bool(found["spec"].get("suspend")) and setters <= {MANAGER}


def took_effect(found: Json) -> bool:
    """Whether the owner's status shows that its controller has stopped all its pods."""
    status = found.get("status", {})
    active = any(each.get("active") for each in status.get("replicatedJobsStatus", [status]))
    return "Suspended" in _conditions(found) and not active


def has_ended(found: Json) -> bool:
    """Whether its controller will no longer act on a suspension."""
    return "deletionTimestamp" in found["metadata"] or not _conditions(found).isdisjoint(_FINAL)


def _conditions(found: Json) -> set[str]:
    return {each["type"] for each in found.get("status", {}).get("conditions", ()) if each["status"] == "True"}


def _marked(found: Json) -> bool:
    return keys.SUSPENDED in found["metadata"].get("annotations", {})


async def _write(
    api: Api, owner: Job | JobSet, found: Json, mark: str | None, change: Json, *, dry_run: bool = False
) -> None:
    seen = {"uid": owner.uid, "resourceVersion": found["metadata"]["resourceVersion"]}
    query = f"?fieldManager={MANAGER}" + ("&dryRun=All" if dry_run else "")
    await api.patch(_path(owner) + query, {"metadata": {**seen, "annotations": {keys.SUSPENDED: mark}}, **change})


def _path(owner: Job | JobSet) -> str:
    return resource_of(KINDS[owner.ref.kind]).path(owner.ref.namespace, owner.ref.name)
