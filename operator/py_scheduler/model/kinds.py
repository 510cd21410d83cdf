"""Every kind that scheduling depends on: where the API serves it, and how it decodes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from py_scheduler.model import (
    context,
    fair_queues,
    groups,
    jobs,
    jobsets,
    keys,
    leaderworkersets,
    nodes,
    owners,
    pods,
    storage,
    workloads,
)
from py_scheduler.model.devices import claims, slices
from py_scheduler.model.foreign import keys as theirs
from py_scheduler.model.foreign.groups import decode_foreign_group
from py_scheduler.model.meta import Object


@dataclass(frozen=True)
class Kind:
    name: str  # as in a Ref
    group: str
    versions: tuple[str, ...]  # the one we like best first
    plural: str
    decode: Callable[[bytes], Object]  # raises ValueError or msgspec.ValidationError
    namespaced: bool = True
    optional: bool = False  # a cluster may lack it, or gain it later
    newer: bool = False  # the roles of the first release don't let us read it

    @property
    def kind(self) -> str:
        """As in a manifest."""
        return self.name.partition(".")[0]


def _group(name: str, group: str, versions: tuple[str, ...]) -> Kind:
    plural = name.partition(".")[0].lower() + "s"
    return Kind(name, group, versions, plural, partial(groups.decode_group, name), optional=group != keys.GROUP)


def _workload(name: str, group: str, versions: tuple[str, ...]) -> Kind:
    decode = partial(workloads.decode_workload, name)
    return Kind(name, group, versions, "workloads", decode, optional=group != keys.GROUP)


def _foreign(name: str, group: str, version: str) -> Kind:
    return Kind(name, group, (version,), "podgroups", partial(decode_foreign_group, name), optional=True, newer=True)


V1 = ("v1",)


def _of_devices(
    name: str,
    plural: str,
    decode: Callable[[bytes], Object],
    versions: tuple[str, ...] = V1,
    *,
    namespaced: bool = False,
) -> Kind:
    return Kind(name, slices.GROUP, versions, plural, decode, namespaced, optional=True, newer=True)


KINDS = {
    kind.name: kind
    for kind in (
        Kind("Node", "", V1, "nodes", nodes.decode_node, namespaced=False),
        Kind("Pod", "", V1, "pods", pods.decode_pod),
        Kind("Namespace", "", V1, "namespaces", context.decode_namespace, namespaced=False),
        Kind("Service", "", V1, "services", context.decode_service),
        Kind(
            "PriorityClass", keys.NATIVE_GROUP, V1, "priorityclasses", context.decode_priority_class, namespaced=False
        ),
        Kind("PodDisruptionBudget", "policy", V1, "poddisruptionbudgets", context.decode_budget),
        Kind("ReplicationController", "", V1, "replicationcontrollers", owners.decode_replication_controller),
        Kind("ReplicaSet", "apps", V1, "replicasets", owners.decode_replica_set),
        Kind("Deployment", "apps", V1, "deployments", owners.decode_deployment),
        Kind("StatefulSet", "apps", V1, "statefulsets", owners.decode_stateful_set),
        Kind(storage.CLAIM, "", V1, "persistentvolumeclaims", storage.decode_claim),
        Kind(storage.VOLUME, "", V1, "persistentvolumes", storage.decode_volume, namespaced=False),
        Kind(storage.CLASS, storage.GROUP, V1, "storageclasses", storage.decode_class, namespaced=False),
        Kind(storage.CSI_NODE, storage.GROUP, V1, "csinodes", storage.decode_csi_node, namespaced=False),
        Kind(storage.CSI_DRIVER, storage.GROUP, V1, "csidrivers", storage.decode_csi_driver, namespaced=False),
        Kind(storage.CAPACITY, storage.GROUP, V1, "csistoragecapacities", storage.decode_capacity),
        Kind(storage.ATTACHMENT, storage.GROUP, V1, "volumeattachments", storage.decode_attachment, namespaced=False),
        _of_devices(slices.CLASS, "deviceclasses", slices.decode_class),
        _of_devices(slices.SLICE, "resourceslices", slices.decode_slice),
        _of_devices(slices.TAINT_RULE, "devicetaintrules", slices.decode_taint_rule, ("v1", "v1beta2", "v1alpha3")),
        _of_devices(claims.CLAIM, "resourceclaims", claims.decode_claim, namespaced=True),
        _of_devices(claims.TEMPLATE, "resourceclaimtemplates", claims.decode_template, namespaced=True),
        Kind("Job", "batch", V1, "jobs", jobs.decode_job),
        Kind("CronJob", "batch", V1, "cronjobs", jobs.decode_cron_job),
        Kind(jobsets.KIND, jobsets.GROUP, (jobsets.VERSION,), "jobsets", jobsets.decode_jobset, optional=True),
        Kind(
            leaderworkersets.KIND,
            leaderworkersets.GROUP,
            (leaderworkersets.VERSION,),
            "leaderworkersets",
            leaderworkersets.decode_leaderworkerset,
            optional=True,
        ),
        Kind(
            fair_queues.KIND,
            keys.GROUP,
            (keys.VERSION,),
            "fairqueues",
            fair_queues.decode_fair_queue,
            namespaced=False,
            newer=True,
        ),
        _workload(workloads.WORKLOAD, keys.GROUP, (keys.VERSION,)),
        _workload(workloads.NATIVE_WORKLOAD, keys.NATIVE_GROUP, ("v1alpha3", "v1beta1", "v1alpha2", "v1alpha1", "v1")),
        _group(groups.LEAF, keys.GROUP, (keys.VERSION,)),
        _group(groups.COMPOSITE, keys.GROUP, (keys.VERSION,)),
        _group(groups.NATIVE_LEAF, keys.NATIVE_GROUP, ("v1alpha3", "v1beta1", "v1alpha2", "v1")),
        _group(groups.NATIVE_COMPOSITE, keys.NATIVE_GROUP, ("v1alpha3", "v1beta1", "v1")),
        _group(groups.COSCHEDULING_LEAF, keys.COSCHEDULING_GROUP, ("v1alpha1",)),
        _foreign(theirs.VOLCANO_GROUP, theirs.VOLCANO_API, "v1beta1"),
        _foreign(theirs.KAI_GROUP, theirs.KAI_API, "v2alpha2"),
    )
}
DEVICE_KINDS = frozenset(name for name, kind in KINDS.items() if kind.group == slices.GROUP)
_BY_MANIFEST = {(kind.group, kind.kind): kind for kind in KINDS.values()}


def kind_of(api_version: str, kind: str) -> Kind | None:
    """The kind that a manifest's header names, or None for one that we don't use."""
    return _BY_MANIFEST.get((api_version.rpartition("/")[0], kind))
