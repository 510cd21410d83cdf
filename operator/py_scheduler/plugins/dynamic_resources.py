"""We don't allocate devices for resource claims, so a pod that has any waits rather than run without them."""

from collections.abc import Iterator

from py_scheduler.engine.nodes.plugin import Change, Filter, Refusal, ShapePlugin
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model.pods import Pod
from py_scheduler.model.shapes import Shape


class DynamicResources(ShapePlugin, Filter):
    static = True
    wakes = Change.NONE

    def applies(self, shape: Shape) -> bool:
        return shape.resource_claims

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        yield Refusal(nodes.everywhere(), "node(s) can't be checked: py-scheduler doesn't evaluate resourceClaims")
