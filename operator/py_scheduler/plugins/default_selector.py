"""The pods that a pod is spread from when it has no constraints: those of its Services and of its controller."""

from py_scheduler.engine import work
from py_scheduler.engine.nodes.by_selector import BySelector
from py_scheduler.engine.nodes.cluster import Cluster, Placement
from py_scheduler.model.context import Service
from py_scheduler.model.meta import Ref
from py_scheduler.model.owners import Controller
from py_scheduler.model.pods import Pod
from py_scheduler.model.selectors import EVERYTHING, Selector
from py_scheduler.model.terms import PodMatch

SPREADING_OWNERS = {("v1", "ReplicationController"), ("apps/v1", "ReplicaSet"), ("apps/v1", "StatefulSet")}


class Services:
    def __init__(self, cluster: Cluster) -> None:
        self._objects = cluster.objects
        self._revision = -1
        self._matches: BySelector[PodMatch] = BySelector()

    def update(self, placement: Placement, change: int) -> None:
        """Placements don't bear on it."""

    def selecting(self, pod: Pod) -> list[Selector]:
        if self._revision != (revision := self._objects.revision["Service"]):
            found: BySelector[PodMatch] = BySelector()
            for service in work.each(list(self._objects.all("Service", Service)), 6):
                if service.selector is not None:
                    match = PodMatch(service.selector, (service.ref.namespace,))
                    found.add(match, match)
            self._revision, self._matches = revision, found
        near = self._matches.candidates(pod)
        work.spend(2 * len(near))
        return [match.selector for match in near if match.selector.matches(pod.labels)]


def default_selector(pod: Pod, cluster: Cluster) -> Selector | None:
    services = cluster.index(Services).selecting(pod)
    selector = EVERYTHING
    if services:
        selector = Selector(tuple(dict.fromkeys(rule for each in services for rule in each.requirements)))
    owner = pod.owner
    if owner and (owner.api_version, owner.kind) in SPREADING_OWNERS:
        controller = cluster.objects.get(Ref(owner.kind, pod.namespace, owner.name), Controller)
        if controller:
            selector &= controller.selector
    return selector if selector.requirements else None
