"""Everything that configuration can change. The defaults are what runs without a file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from py_scheduler.model import keys
from py_scheduler.model.selectors import NodeAffinity, Selector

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
    "DynamicResources",
)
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
)

Weights = tuple[tuple[str, int], ...]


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
    accelerators: tuple[str, ...] = DEFAULT_ACCELERATORS
    # A user's own plugins, already imported, by the name used in `filters` and `scores`: the class and its arguments.
    custom: Mapping[str, tuple[type, Mapping[str, Any]]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class GangSettings:
    rollback_after_seconds: float = 60
    reserve_after_seconds: float = 120
    max_reservations: int = 1
    preempt_foreign_pods: bool = False


@dataclass(frozen=True, kw_only=True)
class ScaleInSettings:
    enabled: bool = False
    priority: Literal["binpack", "die", "wl"] = "binpack"
    dies_per_card: int = 2
    node_tiers: tuple[Selector, ...] = ()
    annotation_key: str = keys.DELETION_COST
    qps: float = 100
    third_party_types: tuple[tuple[str, str, str], ...] = ()  # group, version, plural


@dataclass(frozen=True, kw_only=True)
class ExtenderTLS:
    insecure: bool = False
    server_name: str = ""
    cert_file: str = ""
    key_file: str = ""
    ca_file: str = ""
    cert_data: bytes = b""
    key_data: bytes = b""
    ca_data: bytes = b""


@dataclass(frozen=True, kw_only=True)
class Extender:
    url_prefix: str
    filter_verb: str = ""
    prioritize_verb: str = ""
    weight: int = 1
    managed_resources: frozenset[str] = frozenset()
    node_cache_capable: bool = False
    ignorable: bool = False
    timeout_seconds: float = 5
    enable_https: bool = False
    tls: ExtenderTLS | None = None


@dataclass(frozen=True, kw_only=True)
class LeaderElection:
    enabled: bool = False
    name: str = keys.SCHEDULER_NAME
    namespace: str | None = None  # None stands for the namespace that the process runs in
    lease_seconds: float = 15
    renew_deadline_seconds: float = 10
    retry_seconds: float = 2


@dataclass(frozen=True, kw_only=True)
class ClientSettings:
    kubeconfig: str | None = None
    qps: float | None = None  # None sets no limit of our own on binds
    burst: int | None = None


@dataclass(frozen=True, kw_only=True)
class Settings:
    profiles: tuple[Profile, ...] = (Profile(),)
    gang: GangSettings = GangSettings()
    scale_in: ScaleInSettings = ScaleInSettings()
    extenders: tuple[Extender, ...] = ()
    leader_election: LeaderElection = LeaderElection()
    client: ClientSettings = ClientSettings()
    initial_backoff_seconds: float = 1
    max_backoff_seconds: float = 10

    @property
    def scheduler_names(self) -> frozenset[str]:
        return frozenset(name for profile in self.profiles for name in profile.names)
