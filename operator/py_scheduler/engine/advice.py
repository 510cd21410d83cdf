"""What extenders said about a pod. They are asked outside the engine, and an answer lasts for one attempt."""

from collections.abc import Sequence

from py_scheduler.engine.decisions import Question
from py_scheduler.engine.nodes.plugin import Cure
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod
from py_scheduler.model.selectors import Record
from py_scheduler.model.settings import Extender
from py_scheduler.model.shapes import Shape


class Advice(Record, frozen=True, kw_only=True):
    uid: str  # the pod's
    allowed: frozenset[str] = frozenset()
    refused: tuple[tuple[str, str], ...] = ()  # node and reason
    scores: tuple[tuple[str, int], ...] = ()  # node and points, already weighted and on the plugins' scale
    error: str | None = None  # an extender that isn't ignorable failed

    @property
    def ref(self) -> Ref:
        return advice_ref(self.uid)


def advice_ref(uid: str) -> Ref:
    return Ref("Advice", "", uid)


def interested(extender: Extender, shape: Shape) -> bool:
    return not extender.managed_resources or not extender.managed_resources.isdisjoint(shape.requests)


def questions(pods: Sequence[Pod], extenders: Sequence[Extender], rules: Rules, nodes: Nodes) -> list[Question]:
    asked = []
    for pod in pods:
        if any(interested(extender, pod.shape) for extender in extenders):
            possible = nodes.where(rules.feasible(pod, nodes, Cure.EVICTION | Cure.PLACEMENT))
            feasible = possible.where(rules.feasible(pod, possible, Cure.PLACEMENT))
            if possible:
                asked.append(Question(pod, list(possible.names), frozenset(feasible.names)))
    return asked
