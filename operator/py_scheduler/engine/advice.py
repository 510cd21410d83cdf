"""What extenders said about a pod. They are asked outside the engine, and an answer lasts for one attempt."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Self, TypeVar

from py_scheduler.engine.decisions import Question
from py_scheduler.engine.nodes.plugin import Cure, Plugin
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model.pods import Pod
from py_scheduler.model.selectors import Record
from py_scheduler.model.settings import Extender
from py_scheduler.model.shapes import Shape

PluginT = TypeVar("PluginT", bound=Plugin)


class Advice(Record, frozen=True, kw_only=True):
    uid: str  # the pod's
    allowed: frozenset[str] = frozenset()
    refused: tuple[tuple[str, str], ...] = ()  # node and reason
    scores: tuple[tuple[str, int], ...] = ()  # node and points, already weighted and on the plugins' scale
    error: str | None = None  # an extender that isn't ignorable failed


class TakesAdvice(Plugin, ABC):
    @abstractmethod
    def given(self, advice: Mapping[str, Advice]) -> Self:
        """A copy of the plugin that goes by these answers, which are by the pod's UID."""


def advised(rules: Rules, advice: Sequence[Advice]) -> Rules:
    """The rules for the one attempt that has these answers."""
    by_pod = {answer.uid: answer for answer in advice}

    def told(plugin: PluginT) -> PluginT:
        return plugin.given(by_pod) if isinstance(plugin, TakesAdvice) else plugin

    scores = [replace(score, plugin=told(score.plugin)) for score in rules.scores]
    return Rules(rules.profile, list(map(told, rules.filters)), scores)


def interested(extender: Extender, shape: Shape) -> bool:
    return not extender.managed_resources or not extender.managed_resources.isdisjoint(shape.requests)


def questions(pods: Sequence[Pod], extenders: Sequence[Extender], rules: Rules, nodes: Nodes) -> list[Question]:
    asked = []
    for pod in pods if extenders else ():
        if any(interested(extender, pod.shape) for extender in extenders):
            possible = nodes.where(rules.feasible(pod, nodes, Cure.EVICTION | Cure.PLACEMENT))
            feasible = possible.where(rules.feasible(pod, possible, Cure.PLACEMENT))
            if possible:
                asked.append(Question(pod, list(possible.names), frozenset(feasible.names)))
    return asked
