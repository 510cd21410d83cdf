"""Three teams and their work, in proportion to the nodes: more than fits, so that some of it waits."""

from collections.abc import Iterator

from py_scheduler.kube.api import Json
from py_scheduler.model import keys
from py_scheduler.sandbox.nodes import GPU

GUARANTEES = {"research": "45%", "vision": "30%", "serving": "20%"}
MODELS = ("H100", "A100")
# For each Job: its team, its name, its pods for every 8 nodes, each pod's part of a node, and its required topology.
RUNNING = (
    ("research", "pretrain", 2, 1.0, keys.ZONE),
    ("research", "ablation", 3, 0.25, None),
    ("vision", "detector", 3, 0.5, keys.ZONE),
    ("vision", "labelling", 3, 0.125, None),
    ("serving", "chat", 2, 0.5, None),
    ("serving", "embeddings", 3, 0.25, None),
)
WAITING = (
    ("research", "finetune", 3, 1.0, keys.ZONE),
    ("vision", "video", 2, 1.0, keys.RACK),
    ("research", "sweep", 5, 0.5, None),
    ("serving", "long-context", 2, 1.0, None),
)
MOST_COPIES = 20  # of each Job; on a larger cluster they grow instead
DEADLINE_SECONDS = 6 * 3600


def teams() -> Iterator[Json]:
    yield from ({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": team}} for team in GUARANTEES)
    for team, share in GUARANTEES.items():
        selector = {"matchLabels": {"kubernetes.io/metadata.name": team}}
        spec = {"namespaceSelector": selector, "quotas": [{"resource": GPU, "guaranteed": share}]}
        yield {"apiVersion": keys.API_VERSION, "kind": "FairQueue", "metadata": {"name": team}, "spec": spec}


def jobs(
    table: tuple[tuple[str, str, int, float, str | None], ...], nodes: int, cpus: int, gpus: int
) -> Iterator[Json]:
    copies = max(1, min(MOST_COPIES, nodes // 8))
    for copy in range(copies):
        for team, name, pods, part, topology in table:
            size = max(1, pods * nodes // (8 * copies))
            amounts = {"cpu": f"{int(cpus * part * 750)}m"} | ({GPU: str(max(1, int(gpus * part)))} if gpus else {})
            container = {"name": "main", "image": "example/trainer", "resources": {"limits": amounts}}
            pod = {"schedulerName": keys.SCHEDULER_NAME, "restartPolicy": "Never", "containers": [container]}
            annotations = {keys.GANG: "true"} | ({keys.TOPOLOGY: topology} if topology else {})
            deadline = {"activeDeadlineSeconds": DEADLINE_SECONDS} if table is RUNNING and team != "serving" else {}
            yield {
                "apiVersion": "batch/v1",
                "kind": "Job",
                "metadata": {
                    "name": f"{name}-{copy}" if copies > 1 else name,
                    "namespace": team,
                    "annotations": annotations,
                },
                "spec": {"parallelism": size, "completions": size, "template": {"spec": pod}, **deadline},
            }
