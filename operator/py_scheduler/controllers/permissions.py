"""What the operator must be allowed to do, checked once at start."""

from typing import NamedTuple

import structlog

from py_scheduler.kube import access, admission
from py_scheduler.kube.access import Need
from py_scheduler.kube.api import Api, ApiError, Unreachable
from py_scheduler.kube.claims import CLAIMS
from py_scheduler.kube.feed import served_resource
from py_scheduler.kube.resources import (
    COMPOSITE_POD_GROUPS,
    CRDS,
    EVENTS,
    FAIR_QUEUES,
    LEASES,
    POD_GROUPS,
    PODS,
    resource_of,
)
from py_scheduler.model.foreign.keys import SCHEDULERS
from py_scheduler.model.kinds import DEVICE_KINDS, KINDS, Kind
from py_scheduler.model.settings import Settings

READ = ("list", "watch")
# For each kind, what it takes to suspend and resume it.
SUSPENDING = {kind: [Need(verb, resource_of(KINDS[kind])) for verb in ("get", "patch")] for kind in ("Job", "JobSet")}
ADMISSION_RIGHTS = [Need(verb, versions[0]) for versions in admission.KINDS for verb in READ]
# Rights that the roles of an earlier release lack, and what is off without each.
NEWER_RIGHTS = {
    Need("patch", resource_of(KINDS["ReplicaSet"]), "scale"): "rolling a Deployment out past pods that never ran",
    **{need: f"evicting a {kind} without failing it" for kind, needs in SUSPENDING.items() for need in needs},
    **{
        Need(verb, resource_of(KINDS[kind])): f"reading {scheduler}'s PodGroups"
        for kind, scheduler in SCHEDULERS.items()
        if kind in KINDS
        for verb in READ
    },
    **{Need(verb, FAIR_QUEUES): "FairQueues" for verb in READ},
    Need("patch", FAIR_QUEUES): "keeping a deleted FairQueue until its work has ended",
    Need("patch", FAIR_QUEUES, "status"): "the status of FairQueues",
    **dict.fromkeys(ADMISSION_RIGHTS, "binding gangs without dry runs"),
}
# Devices are allocated only with all of these. `binding` is a permission that has no endpoint of its own.
DEVICE_RIGHTS = [
    *(Need(verb, resource_of(KINDS[kind])) for kind in sorted(DEVICE_KINDS) for verb in READ),
    *(Need(verb, CLAIMS) for verb in ("get", "create", "update", "patch", "delete")),
    *(Need(verb, CLAIMS, subresource) for subresource in ("status", "binding") for verb in ("update", "patch")),
]

log = structlog.get_logger()


class Granted(NamedTuple):
    kinds: list[Kind]
    may_watch_crds: bool
    suspendable_kinds: frozenset[str]
    no_devices: str  # why none can be allocated, if so
    may_watch_admission: bool


async def check(api: Api, settings: Settings) -> Granted:
    """Fails with one line if something essential is denied. An optional kind that is denied is left out."""
    await access.require(api, _essential(api, settings))
    rights = NEWER_RIGHTS | ({Need("create", PODS, "eviction"): "defragment"} if settings.gang.defragment else {})
    lacking = await access.denied(api, rights)
    for need in lacking:
        missing = f"permission to {need.verb} {need.target}"
        log.warning("a feature is off", feature=rights[need], missing=missing, fix="apply manifests/rbac.yaml")
    optional = {resource_of(kind): kind for kind in KINDS.values() if kind.optional or kind.newer}
    denied = {need.resource for need in await access.denied(api, [(v, r) for r in (*optional, CRDS) for v in READ])}
    no_devices = await _why_no_devices(api)
    left_out = [KINDS[kind] for kind in DEVICE_KINDS] if no_devices else []
    for resource, kind in optional.items():
        if resource in denied and kind.newer:
            left_out.append(kind)
        elif resource in denied and await _is_served(api, kind):
            log.warning("not allowed to list and watch; pods that depend on these will wait", resource=str(resource))
            left_out.append(kind)
    suspendable = frozenset(kind for kind, needs in SUSPENDING.items() if set(needs).isdisjoint(lacking))
    kinds = [kind for kind in KINDS.values() if kind not in left_out]
    return Granted(kinds, CRDS not in denied, suspendable, no_devices, set(ADMISSION_RIGHTS).isdisjoint(lacking))


async def _why_no_devices(api: Api) -> str:
    if not (lacking := await access.denied(api, DEVICE_RIGHTS)):
        return ""
    missing, fix = f"permission to {access.listed(lacking)}", "apply manifests/rbac.yaml"
    log.warning("a feature is off", feature="allocating devices", missing=missing, fix=fix)
    more = f", and {len(lacking) - 1} more" * (len(lacking) > 1)
    return f"it lacks permission to {access.listed(lacking[:1])}{more}; {fix}, and restart it"


async def _is_served(api: Api, kind: Kind) -> bool:
    """False if the server can't tell. The kind's informer then keeps asking."""
    try:
        return await served_resource(api, kind) is not None
    except (ApiError, Unreachable):
        return False


def _essential(api: Api, settings: Settings) -> list[Need]:
    read = [resource_of(kind) for kind in KINDS.values() if not (kind.optional or kind.newer)]
    needs = [Need(verb, resource) for resource in read for verb in READ]
    needs += [Need("get", PODS), Need("delete", PODS), Need("create", PODS, "binding"), Need("patch", PODS, "status")]
    needs.append(Need("create", EVENTS))
    for groups in (POD_GROUPS, COMPOSITE_POD_GROUPS):
        needs += [*(Need(verb, groups) for verb in ("create", "patch", "delete")), Need("patch", groups, "status")]
    needs += [Need("patch", resource_of(kind)) for name, kind in KINDS.items() if name.startswith("PersistentVolume")]
    if settings.scale_in.enabled:
        needs.append(Need("patch", PODS))
    election = settings.leader_election
    if election.enabled:
        namespace = election.namespace or api.connection.namespace
        needs.append(Need("create", LEASES, namespace=namespace))
        needs += [Need(verb, LEASES, namespace=namespace, name=election.name) for verb in ("get", "update")]
    return needs
