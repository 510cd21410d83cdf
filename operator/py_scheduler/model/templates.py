"""Pod templates that are read in full, so that room can be found for pods which don't exist yet."""

from msgspec.structs import replace

from py_scheduler.model.pods import WorkloadRef
from py_scheduler.model.quantity import Quantity
from py_scheduler.model.requests import Container, Holdings, Resources
from py_scheduler.model.selectors import Labels
from py_scheduler.model.shapes import Shape, ShapeSpec, shape_of
from py_scheduler.model.wishes import TemplateJSON


class _Resources(Resources, frozen=True):
    limits: dict[str, Quantity] = {}


class _Container(Container, frozen=True):
    resources: _Resources = _Resources()


class TemplateSpec(ShapeSpec, frozen=True):
    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] = ()
    scheduler_name: str = ""
    scheduling_group: dict[str, object] | None = None
    workload_ref: WorkloadRef | None = None

    def shape(self, namespace: str, labels: Labels) -> Shape:
        """Of its pods. The API server makes a limit the request of a pod, but not of a template."""
        containers, init_containers = (tuple(map(_defaulted, some)) for some in (self.containers, self.init_containers))
        spec = replace(self, containers=containers, init_containers=init_containers)
        return shape_of(spec, namespace, labels, Holdings(), resize_infeasible=False)


class FullTemplateJSON(TemplateJSON, frozen=True):
    spec: TemplateSpec = TemplateSpec()  # type: ignore[assignment]  # it has all the fields of the plain one


def _defaulted(container: _Container) -> _Container:
    return replace(container, resources=_Resources(container.resources.limits | container.resources.requests))
