"""How a pod or a group names its claims."""

from collections.abc import Iterable

from py_scheduler.model.selectors import Record

NO_GROUP_TEMPLATES = (
    "has a template among its resourceClaims, and py-scheduler makes no claim for a group. Create a ResourceClaim, and "
    "give its resourceClaimName in the group and in the pods."
)


class ClaimEntry(Record, frozen=True):
    """One of `resourceClaims`. In a `Pod`, one with a template also names the claim that was made from it."""

    name: str = ""
    resource_claim_name: str | None = None
    resource_claim_template_name: str | None = None


def has_templates(entries: Iterable[ClaimEntry]) -> bool:
    """For a group. Only Kubernetes' own PodGroups get one claim for all members from a template."""
    return any(entry.resource_claim_name is None for entry in entries)
