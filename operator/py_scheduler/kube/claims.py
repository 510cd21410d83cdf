"""The writes to a ResourceClaim. Each holds only for the version that we saw, and returns the claim as it is then."""

from collections.abc import Sequence

import msgspec

from py_scheduler.kube import protobuf
from py_scheduler.kube.api import MERGE_PATCH, Api, ApiError, Json
from py_scheduler.kube.resources import resource_of
from py_scheduler.model.devices.claims import CLAIM, FINALIZER, Claim, User
from py_scheduler.model.kinds import KINDS

CLAIMS = resource_of(KINDS[CLAIM])
# The numbers of some fields in Kubernetes' protobuf.
_METADATA, _STATUS = 1, 3
_VERSION, _FINALIZERS = 6, 14
_RESERVED_FOR = 2
_RESOURCE, _NAME, _UID = 3, 4, 5


def path_of(claim: Claim, subresource: str | None = None) -> str:
    return CLAIMS.path(claim.ref.namespace, claim.ref.name, subresource)


async def protect(api: Api, claim: Claim) -> bytes:
    """Adds the finalizer. A write to the status would drop it."""
    patch = {"metadata": {"resourceVersion": claim.version, "finalizers": [*claim.finalizers, FINALIZER]}}
    return await _add(api, claim, None, patch, protobuf.field(_METADATA, protobuf.field(_FINALIZERS, FINALIZER)))


async def allocate(api: Api, claim: Claim, allocation: Json, users: Sequence[User]) -> bytes:
    return await _set_status(api, claim, {"allocation": allocation, "reservedFor": users})


async def reserve(api: Api, claim: Claim, users: Sequence[User]) -> bytes:
    """Adds pods to a claim that is allocated."""
    patch = {"metadata": {"resourceVersion": claim.version}, "status": {"reservedFor": [*claim.users, *users]}}
    entries = (zip((_RESOURCE, _NAME, _UID), (user.resource, user.name, user.uid), strict=True) for user in users)
    added = b"".join(protobuf.field(_RESERVED_FOR, b"".join(protobuf.field(*f) for f in each)) for each in entries)
    return await _add(api, claim, "status", patch, protobuf.field(_STATUS, added))


async def keep_only(api: Api, claim: Claim, users: Sequence[User]) -> bytes:
    """With its last user a claim loses its devices, unless it lacks the finalizer: then no scheduler allocated it."""
    if users or FINALIZER not in claim.finalizers:
        return await _set_status(api, claim, {"reservedFor": users or None})
    return await _set_status(api, claim, dict.fromkeys(("allocation", "reservedFor", "devices")))


async def _set_status(api: Api, claim: Claim, status: Json) -> bytes:
    patch = {"metadata": {"resourceVersion": claim.version}, "status": status}
    return await api.send("PATCH", path_of(claim, "status"), patch, content_type=MERGE_PATCH)


async def _add(api: Api, claim: Claim, subresource: str | None, patch: Json, fields: bytes) -> bytes:
    """The server compares a driver's parameters byte for byte, and a patch in JSON changes their spacing.

    It then refuses the write as one that changes what is immutable. Protobuf keeps the bytes.
    """
    path = path_of(claim, subresource)
    try:
        return await api.send("PATCH", path, msgspec.json.encode(patch), content_type=MERGE_PATCH)
    except ApiError as error:
        if error.status != 422 or "immutable" not in error.message:
            raise
    stored = await api.send("GET", path_of(claim), accept=protobuf.MEDIA_TYPE)
    version = protobuf.field(_METADATA, protobuf.field(_VERSION, claim.version))
    return await api.send("PUT", path, protobuf.merged(stored, version + fields), content_type=protobuf.MEDIA_TYPE)
