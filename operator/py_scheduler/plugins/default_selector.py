"""The pods that a pod is spread from when it has no constraints: those of its Services and of its controller."""

from py_scheduler.engine.nodes.census import BySelector
from py_scheduler.engine.nodes.cluster import Cluster, Placement
from py_scheduler.model.context import Service
from py_scheduler.model.meta import Ref
from py_scheduler.model.owners import Controller
from py_scheduler.model.pods import Pod
from py_scheduler.model.selectors import EVERYTHING, Selector

SPREADING_OWNERS = {("v1", "ReplicationController"), ("apps/v1", "ReplicaSet"), ("apps/v1", "StatefulSet")}


class Services:
    def __init__(self, cluster: Cluster) -> None:
        self._objects = cluster.objects
        self._revision = -1
        self._by_namespace: dict[str, BySelector[Selector]] = {}

    def update(self, placement: Placement, change: int) -> None:
        """Placements don't bear on it."""

    def selecting(self, pod: Pod) -> list[Selector]:
        if self._revision != self._objects.revision["Service"]:
            self._revision = self._objects.revision["Service"]
            self._by_namespace = {}
            for service in self._objects.all("Service", Service):
                if service.selector is not None:
                    selectors = self._by_namespace.setdefault(service.ref.namespace, BySelector())
                    selectors.add(service.selector, service.selector)
        found = self._by_namespace.get(pod.namespace)
        return [selector for selector in found.candidates(pod.labels) if selector.matches(pod.labels)] if found else []


def default_selector(pod: Pod, cluster: Cluster) -> Selector | None:
    selector = EVERYTHING
    for service in cluster.index(Services).selecting(pod):
        selector &= service
    owner = pod.owner
    if owner and (owner.api_version, owner.kind) in SPREADING_OWNERS:
        controller = cluster.objects.get(Ref(owner.kind, pod.namespace, owner.name), Controller)
        if controller:
            selector &= controller.selector
    return selector if selector.requirements else None
