"""One profile's plugins, run together."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from py_scheduler.engine.nodes.arrays import Floats, Mask, Scores
from py_scheduler.engine.nodes.cluster import Cluster
from py_scheduler.engine.nodes.plugin import Cure, Filter, Plugin, Refusal, Score
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model.pods import Pod
from py_scheduler.model.requests import ignored
from py_scheduler.model.settings import Profile
from py_scheduler.model.shapes import Shape

TIE_BREAK = 1e-4


@dataclass(frozen=True)
class Weighted:
    name: str
    plugin: Score
    weight: int


@dataclass(frozen=True, eq=False)
class Applicable:
    """The plugins that have something to say about one shape."""

    filters: tuple[Filter, ...]
    static: tuple[Filter, ...]
    dynamic: tuple[Filter, ...]
    scores: tuple[Weighted, ...]
    all: tuple[Plugin, ...]


class Rules:
    def __init__(self, profile: Profile, filters: Sequence[Filter], scores: Sequence[Weighted]) -> None:
        self.profile = profile
        self.filters = tuple(filters)
        self.scores = tuple(scores)
        self._applicable: WeakKeyDictionary[Shape, Applicable] = WeakKeyDictionary()

    def checks(self, resource: str) -> bool:
        """Whether a pod is refused where this resource runs out."""
        return "NodeResourcesFit" in self.profile.filters and not ignored(resource, self.profile.fit)

    def applicable(self, shape: Shape) -> Applicable:
        found = self._applicable.get(shape)
        if found is None:
            filters = tuple(plugin for plugin in self.filters if plugin.applies(shape))
            scores = tuple(score for score in self.scores if score.plugin.applies(shape))
            found = self._applicable[shape] = Applicable(
                filters=filters,
                static=tuple(plugin for plugin in filters if plugin.static),
                dynamic=tuple(plugin for plugin in filters if not plugin.static),
                scores=scores,
                all=tuple(dict.fromkeys([*filters, *(score.plugin for score in scores)])),
            )
        return found

    def identity(self, pod: Pod, cluster: Cluster) -> Hashable:
        """Equal for pods to which every plugin gives the same answers."""
        plugins = self.applicable(pod.shape).all
        return (pod.shape, pod.namespace, *[plugin.identity(pod, cluster) for plugin in plugins])

    def feasible(self, pod: Pod, nodes: Nodes, ignoring: Cure = Cure.NONE) -> Mask:
        """The nodes that pass every filter, apart from refusals that one of the `ignoring` cures could lift."""
        applicable = self.applicable(pod.shape)
        refused = nodes.pick(nodes.layout.memo(applicable, lambda: _refused(applicable.static, pod, nodes.cluster)))
        for plugin in applicable.dynamic:
            for refusal in plugin.filter(pod, nodes):
                if ignoring is Cure.NONE or not refusal.cure & ignoring:
                    refused = refused | refusal.nodes
        return ~refused

    def refusals(self, pod: Pod, nodes: Nodes) -> Iterator[tuple[Filter, Refusal]]:
        """Every refusal that hits a node, in the order of the filters."""
        for plugin in self.applicable(pod.shape).filters:
            for refusal in plugin.filter(pod, nodes):
                if refusal.nodes.any():
                    yield plugin, refusal

    def weighted_scores(self, pod: Pod, nodes: Nodes) -> dict[str, Floats]:
        """What each plugin with an opinion adds to the total of nodes that are all feasible."""
        return {name: np.multiply(points, weight) for name, weight, points in self._opinions(pod, nodes)}

    def total(self, pod: Pod, nodes: Nodes) -> Floats:
        total = np.zeros(len(nodes))
        for _, weight, points in self._opinions(pod, nodes):
            total += points if weight == 1 else points * weight
        return total

    def _opinions(self, pod: Pod, nodes: Nodes) -> list[tuple[str, float, Scores]]:
        opinions = [
            (score, points)
            for score in self.applicable(pod.shape).scores
            if (points := score.plugin.score(pod, nodes)) is not None
        ]
        decided = any(score.plugin.decisive for score, _ in opinions)
        return [
            (score.name, score.weight * (TIE_BREAK if decided and score.plugin.generic(pod) else 1.0), points)
            for score, points in opinions
        ]

    def best(self, pod: Pod, nodes: Nodes) -> str | None:
        """The feasible node with the highest score; among equals, the first by name."""
        feasible = nodes.where(self.feasible(pod, nodes))
        if len(feasible) <= 1:
            return feasible.name(0) if feasible else None
        return feasible.name(int(self.total(pod, feasible).argmax()))


def _refused(filters: Sequence[Filter], pod: Pod, cluster: Cluster) -> Mask:
    nodes = Nodes(cluster)
    refused = np.zeros(len(nodes), np.bool_)
    for plugin in filters:
        for refusal in plugin.filter(pod, nodes):
            refused |= refusal.nodes
    return refused
