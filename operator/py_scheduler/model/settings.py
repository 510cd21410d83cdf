"""Everything that configuration can change. The defaults are what runs without a file.

Each `Record` is decoded from its section of the file, so it has the file's names and limits.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import msgspec

from py_scheduler.model import keys
from py_scheduler.model.selectors import NodeAffinity, Record, Selector

DEFAULT_FILTERS = (
    "NodeUnschedulable",
    "NodeName",
    "TaintToleration",
    "NodeAffinity",
    "NodePorts",
    "NodeResourcesFit",
    "VolumeRestrictions",
    "NodeVolumeLimits",
    "VolumeBinding",
    "VolumeZone",
    "PodTopologySpread",
    "InterPodAffinity",
    "NodeDeclaredFeatures",
    "DynamicResources",
)
EXPENDABLE_BELOW = -10  # Cluster Autoscaler counts the room of such pods as free
DEFAULT_SCORES = (
    ("TaintToleration", 3),
    ("NodeAffinity", 2),
    ("NodeResourcesFit", 1),
    ("PodTopologySpread", 2),
    ("InterPodAffinity", 2),
    ("NodeResourcesBalancedAllocation", 1),
    ("ImageLocality", 1),
    ("AcceleratorPacking", 1),
)
# Shell-style patterns over extended resource names.
DEFAULT_ACCELERATORS = (
    "*/gpu",
    "*/npu",
    "*/tpu",
    "nvidia.com/mig-*",
    "huawei.com/ascend-*",
    "huawei.com/Ascend*",
    "gpu.intel.com/i915",
    "gpu.intel.com/xe",
    "habana.ai/gaudi",
    "aws.amazon.com/neuron*",
    "deviceclass.resource.kubernetes.io/gpu.*",
)

Weights = tuple[tuple[str, int], ...]
Seconds = Annotated[float, msgspec.Meta(ge=0, le=2**31 - 1)]
Positive = Annotated[int, msgspec.Meta(ge=1, le=2**31 - 1)]


@dataclass(frozen=True, kw_only=True)
class FitArgs:
    strategy: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"] = "LeastAllocated"
    resources: Weights = (("cpu", 1), ("memory", 1))
    shape: tuple[tuple[int, int], ...] = ()  # (utilization 0 to 100, score 0 to 10), rising in utilization
    ignored_resources: frozenset[str] = frozenset()  # with those that an extender marks ignoredByScheduler
    ignored_resource_groups: frozenset[str] = frozenset()


@dataclass(frozen=True, kw_only=True)
class DefaultSpread:
    max_skew: int
    topology_key: str
    hard: bool = False


@dataclass(frozen=True, kw_only=True)
class Profile:
    """How the pods of one scheduler name, and of its aliases, are placed."""

    names: tuple[str, ...] = (keys.SCHEDULER_NAME,)
    filters: tuple[str, ...] = DEFAULT_FILTERS
    scores: Weights = DEFAULT_SCORES
    preemption: bool = True
    fit: FitArgs = FitArgs()
    balanced_resources: tuple[str, ...] = ("cpu", "memory")
    added_affinity: NodeAffinity | None = None
    hard_pod_affinity_weight: int = 1
    ignore_preferred_terms_of_existing_pods: bool = False
    default_spread: tuple[DefaultSpread, ...] | None = None  # None stands for the system defaults
    volume_bind_timeout_seconds: int = 600
    device_binding_timeout_seconds: float = 600
    accelerators: tuple[str, ...] = DEFAULT_ACCELERATORS
    # A user's own plugins, already imported, by the name used in `filters` and `scores`: the class and its arguments.
    custom: Mapping[str, tuple[type, Mapping[str, Any]]] = field(default_factory=dict)


class GangSettings(Record, frozen=True, kw_only=True):
    rollback_after_seconds: Seconds = 60
    reserve_after_seconds: Seconds = 120
    max_reservations: Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)] = 1
    preempt_foreign_pods: bool = False
    preempt_expendable_pods: bool = False
    hold_seconds: Seconds = 600
    recover_after_seconds: Seconds = 0
    defragment: bool = False
    always_dry_run: bool = False

    @property
    def foreign_victims_below(self) -> float:
        """The priority under which other schedulers' pods may be victims."""
        if self.preempt_foreign_pods:
            return math.inf
        return EXPENDABLE_BELOW if self.preempt_expendable_pods else -math.inf


class FairShareSettings(Record, frozen=True, kw_only=True):
    model_label: Annotated[str, msgspec.Meta(min_length=1)] = "nvidia.com/gpu.product"
    half_life_seconds: Seconds = 7 * 24 * 3600


class ScaleInSettings(Record, frozen=True, kw_only=True, rename=None):
    enabled: bool = msgspec.field(default=False, name="enable_scale_in_score")
    priority: Literal["binpack", "die", "wl"] = msgspec.field(default="binpack", name="scale_in_priority")
    dies_per_card: Positive = 2
    node_tiers: tuple[Selector, ...] = ()
    annotation_key: str = msgspec.field(default=keys.DELETION_COST, name="workload_balancer_score_annotation_key")
    qps: Annotated[float, msgspec.Meta(gt=0)] = msgspec.field(default=100, name="workload_balancer_scoring_qps")
    # Each is a group, a version and a plural.
    third_party_types: tuple[tuple[str, str, str], ...] = msgspec.field(
        default=(), name="workload_balancer_third_party_types"
    )


class ExtenderTLS(Record, frozen=True, kw_only=True):
    insecure: bool = False
    server_name: str = ""
    cert_file: str = ""
    key_file: str = ""
    ca_file: str = ""
    cert_data: bytes = b""
    key_data: bytes = b""
    ca_data: bytes = b""


class Extender(Record, frozen=True, kw_only=True):
    url_prefix: str
    filter_verb: str = ""
    prioritize_verb: str = ""
    weight: int = 1
    managed_resources: frozenset[str] = frozenset()
    node_cache_capable: bool = False
    ignorable: bool = False
    timeout_seconds: float = msgspec.field(default=5, name="httpTimeout")
    enable_https: bool = msgspec.field(default=False, name="enableHTTPS")
    tls: ExtenderTLS | None = msgspec.field(default=None, name="tlsConfig")


class LeaderElection(Record, frozen=True, kw_only=True):
    enabled: bool = msgspec.field(default=False, name="leaderElect")
    name: str = msgspec.field(default=keys.SCHEDULER_NAME, name="resourceName")
    namespace: str | None = msgspec.field(default=None, name="resourceNamespace")  # None: where the process runs
    lease_seconds: float = msgspec.field(default=15, name="leaseDuration")
    renew_deadline_seconds: float = msgspec.field(default=10, name="renewDeadline")
    retry_seconds: float = msgspec.field(default=2, name="retryPeriod")


class ClientSettings(Record, frozen=True, kw_only=True):
    kubeconfig: str | None = None
    qps: float | None = None  # None sets no limit of our own on binds
    burst: int | None = None


@dataclass(frozen=True, kw_only=True)
class Settings:
    profiles: tuple[Profile, ...] = (Profile(),)
    gang: GangSettings = field(default_factory=GangSettings)
    fair_share: FairShareSettings = field(default_factory=FairShareSettings)
    scale_in: ScaleInSettings = field(default_factory=ScaleInSettings)
    extenders: tuple[Extender, ...] = ()
    leader_election: LeaderElection = field(default_factory=LeaderElection)
    client: ClientSettings = field(default_factory=ClientSettings)
    initial_backoff_seconds: float = 1
    max_backoff_seconds: float = 10

    @property
    def scheduler_names(self) -> frozenset[str]:
        return frozenset(name for profile in self.profiles for name in profile.names)

    @property
    def names_without_devices(self) -> list[str]:
        """Those of the profiles that have switched DynamicResources off."""
        return [name for each in self.profiles if "DynamicResources" not in each.filters for name in each.names]

    @property
    def accelerators(self) -> tuple[str, ...]:
        """The patterns of all profiles."""
        return tuple(dict.fromkeys(pattern for profile in self.profiles for pattern in profile.accelerators))
