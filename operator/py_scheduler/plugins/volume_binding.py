"""Volumes are not evaluated, so a pod that has a claim or a disk waits rather than run where it can't mount it."""

from collections.abc import Iterator

from py_scheduler.engine.plugin import Change, Filter, Refusal, ShapePlugin
from py_scheduler.engine.view import Nodes
from py_scheduler.model.pods import Pod
from py_scheduler.model.shapes import Shape


class VolumeBinding(ShapePlugin, Filter):
    static = True
    wakes = Change.NONE

    def applies(self, shape: Shape) -> bool:
        return bool(shape.volumes)

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        yield Refusal(nodes.everywhere(), "node(s) can't be checked: py-scheduler doesn't evaluate volumes")
