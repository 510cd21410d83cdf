"""Where each kind of object lives in the API."""

from dataclasses import dataclass
from functools import cached_property
from urllib.parse import quote

from py_scheduler.model import keys
from py_scheduler.model.kinds import Kind


@dataclass(frozen=True)
class Resource:
    group: str  # empty for the core group
    version: str
    plural: str
    kind: str
    namespaced: bool = True

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @cached_property
    def root(self) -> str:
        """The path of the group and version, which is also that of its discovery document."""
        return f"/apis/{self.api_version}" if self.group else f"/api/{self.version}"

    def path(self, namespace: str | None = None, name: str | None = None, subresource: str | None = None) -> str:
        """The path of a collection, an object or a subresource. A cluster-scoped kind ignores `namespace`."""
        path = f"{self.root}/namespaces/{quote(namespace, '')}" if namespace and self.namespaced else self.root
        path = f"{path}/{self.plural}/{quote(name, ':')}" if name else f"{path}/{self.plural}"
        return f"{path}/{subresource}" if subresource else path

    def __str__(self) -> str:
        return f"{self.plural}.{self.group}" if self.group else self.plural


def resource_of(kind: Kind, version: str | None = None) -> Resource:
    return Resource(kind.group, version or kind.versions[0], kind.plural, kind.kind, kind.namespaced)


NODES = Resource("", "v1", "nodes", "Node", namespaced=False)
PODS = Resource("", "v1", "pods", "Pod")
NAMESPACES = Resource("", "v1", "namespaces", "Namespace", namespaced=False)
EVENTS = Resource("events.k8s.io", "v1", "events", "Event")
LEASES = Resource("coordination.k8s.io", "v1", "leases", "Lease")
CRDS = Resource("apiextensions.k8s.io", "v1", "customresourcedefinitions", "CustomResourceDefinition", namespaced=False)

WORKLOADS = Resource(keys.GROUP, keys.VERSION, "workloads", "Workload")
FAIR_QUEUES = Resource(keys.GROUP, keys.VERSION, "fairqueues", "FairQueue", namespaced=False)
POD_GROUPS = Resource(keys.GROUP, keys.VERSION, "podgroups", "PodGroup")
COMPOSITE_POD_GROUPS = Resource(keys.GROUP, keys.VERSION, "compositepodgroups", "CompositePodGroup")
