"""The names of our API group, labels and annotations, and the foreign ones that we read."""

GROUP = "scheduling.py-scheduler.io"
VERSION = "v1alpha3"
API_VERSION = f"{GROUP}/{VERSION}"
NATIVE_GROUP = "scheduling.k8s.io"
COSCHEDULING_GROUP = "scheduling.x-k8s.io"
SCHEDULER_NAME = "py-scheduler"

PREFIX = "py-scheduler.io/"
POD_GROUP = PREFIX + "pod-group"
WORKLOAD = PREFIX + "workload"
TEMPLATE = PREFIX + "template"
REPLICA_KEY = PREFIX + "replica-key"
GANG = PREFIX + "gang"
TOPOLOGY = PREFIX + "topology"
PREFERRED_TOPOLOGY = PREFIX + "preferred-topology"
DISRUPTION_MODE = PREFIX + "disruption-mode"
RECOVER_AFTER = PREFIX + "recover-after"
QUEUE = PREFIX + "queue"
QUEUE_IN_USE = PREFIX + "queue-in-use"  # a finalizer
SUSPENDED = PREFIX + "suspended"
DERIVED = PREFIX + "derived"
MIN_RESOURCES = PREFIX + "min-resources"  # this and the next are marks on a derived group
OPTIONAL = PREFIX + "optional"
PLAN = PREFIX + "plan"
EVICTED = PREFIX + "evicted"
MOVES = PREFIX + "moves"
SCALE_IN = PREFIX + "scale-in"
SCALE_IN_SCORE = PREFIX + "scale-in-score"

# A replica key of ours that is missing means 0, while upstream those are two different replicas.
NO_REPLICA_KEY = "no_key"

KUEUE_QUEUE = "kueue.x-k8s.io/queue-name"
MANAGED_BY = "app.kubernetes.io/managed-by"
COSCHEDULING_POD_GROUP = "scheduling.x-k8s.io/pod-group"
DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
BALANCER_SCORE = "openvessel.io/workload-balancer-score"

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
RACK = "topology.kubernetes.io/rack"
