"""The kinds of Volcano and KAI, and the labels and annotations that they and Kueue put on pods and owners."""

VOLCANO_API, KAI_API = "scheduling.volcano.sh", "scheduling.run.ai"
VOLCANO_GROUP, KAI_GROUP = f"PodGroup.{VOLCANO_API}", f"PodGroup.{KAI_API}"
KUEUE_GROUP = "PodGroup.kueue.x-k8s.io"  # no such kind exists: the pods' own keys say all
SCHEDULERS = {VOLCANO_GROUP: "Volcano", KAI_GROUP: "KAI", KUEUE_GROUP: "Kueue"}

# The keys by which a pod names a PodGroup, with that group's kind.
GROUP_NAMES = {
    "scheduling.k8s.io/group-name": VOLCANO_GROUP,
    "scheduling.volcano.sh/group-name": VOLCANO_GROUP,
    "pod-group-name": KAI_GROUP,
}
# The key by which a pod names its task or subgroup.
PART_NAMES = {VOLCANO_GROUP: "volcano.sh/task-spec", KAI_GROUP: "kai.scheduler/subgroup-name"}
QUEUE_NAMES = ("scheduling.volcano.sh/queue-name", "kai.scheduler/queue")
GPU_FRACTIONS = ("gpu-fraction", "gpu-memory")  # KAI's way to ask for part of a GPU

KUEUE_NAME = "kueue.x-k8s.io/pod-group-name"
KUEUE_COUNT = "kueue.x-k8s.io/pod-group-total-count"
KUEUE_MANAGED = "kueue.x-k8s.io/managed"
KUEUE_TOPOLOGY = "kueue.x-k8s.io/podset-required-topology"
KUEUE_PREFERRED = "kueue.x-k8s.io/podset-preferred-topology"

# On an owner.
MINIMUMS = ("scheduling.volcano.sh/group-min-member", "kai.scheduler/batch-min-member")
KAI_TOPOLOGY = "kai.scheduler/topology-required-placement"
KAI_PREFERRED = "kai.scheduler/topology-preferred-placement"

# On a pod of a LeaderWorkerSet or PyTorchJob, for each so many of its workers.
KAI_SEGMENT_TOPOLOGY = "kai.scheduler/segment-topology-required-placement"

# All that decide which group a pod joins.
JOINING = (*GROUP_NAMES, *PART_NAMES.values(), KUEUE_NAME, KUEUE_COUNT, KUEUE_MANAGED, KUEUE_TOPOLOGY, KUEUE_PREFERRED)
