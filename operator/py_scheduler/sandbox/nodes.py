"""Simulated nodes: Node objects that are created with their status, and have no machine behind them."""

from collections.abc import Mapping, Sequence
from typing import Any

from py_scheduler.kube.api import Json
from py_scheduler.model import keys

GPU = "nvidia.com/gpu"
READY = {"type": "Ready", "status": "True", "reason": "KubeletReady", "message": "simulated"}


def node(
    name: str,
    *,
    cpu: int | str = 32,
    memory: str = "256Gi",
    gpus: int = 8,
    pods: int = 110,
    zone: str = "zone-a",
    rack: str | None = None,
    labels: Mapping[str, str] | None = None,
    taints: Sequence[Mapping[str, str]] = (),
    resources: Mapping[str, str] | None = None,
) -> Json:
    capacity = {"cpu": str(cpu), "memory": memory, "ephemeral-storage": "1Ti", "pods": str(pods)}
    capacity |= ({GPU: str(gpus)} if gpus else {}) | dict(resources or {})
    place = {keys.HOSTNAME: name, keys.ZONE: zone, keys.RACK: rack or f"{zone}-rack-0", "kubernetes.io/os": "linux"}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": place | dict(labels or {})},
        "spec": {"taints": list(taints)},
        "status": {"capacity": capacity, "allocatable": dict(capacity), "conditions": [dict(READY)]},
    }


def fleet(
    count: int, *, zones: int = 2, rack_size: int = 4, prefix: str = "node", start: int = 0, **shape: Any
) -> list[Json]:
    """Nodes PREFIX-START and up. They fill one rack after another, and the racks take turns among the zones."""
    nodes = []
    for index in range(start, start + count):
        rack, turn = divmod(index // rack_size, zones)
        zone = f"zone-{chr(ord('a') + turn) if zones <= 26 else turn}"
        nodes.append(node(f"{prefix}-{index}", zone=zone, rack=f"{zone}-rack-{rack}", **shape))
    return nodes
