"""The pods that a pod is spread from when it has no constraints: those of its Services and of its controller."""

from py_scheduler.engine.nodes.cluster import Cluster, Placement
from py_scheduler.engine.nodes.selecting import Selecting
from py_scheduler.model.context import Service
from py_scheduler.model.meta import Ref
from py_scheduler.model.owners import Controller
from py_scheduler.model.pods import Pod
from py_scheduler.model.selectors import EVERYTHING, Selector

SPREADING_OWNERS = {("v1", "ReplicationController"), ("apps/v1", "ReplicaSet"), ("apps/v1", "StatefulSet")}


class Services:
    def __init__(self, cluster: Cluster) -> None:
        self.selecting = Selecting(cluster.objects, "Service", Service)

    def update(self, placement: Placement, change: int) -> None:
        """Placements don't bear on it."""


def default_selector(pod: Pod, cluster: Cluster) -> Selector | None:
    services = [service.selector for service in cluster.index(Services).selecting.of(pod) if service.selector]
    selector = EVERYTHING
    if services:
        selector = Selector(tuple(dict.fromkeys(rule for each in services for rule in each.requirements)))
    owner = pod.owner
    if owner and (owner.api_version, owner.kind) in SPREADING_OWNERS:
        controller = cluster.objects.get(Ref(owner.kind, pod.namespace, owner.name), Controller)
        if controller:
            selector = selector & controller.selector if services else controller.selector
    return selector if selector.requirements else None
