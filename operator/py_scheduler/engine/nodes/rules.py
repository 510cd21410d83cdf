"""One profile's plugins, run together."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes import scoring
from py_scheduler.engine.nodes.allocator import Allocator
from py_scheduler.engine.nodes.arrays import Floats, Mask
from py_scheduler.engine.nodes.cluster import Cluster, Placement
from py_scheduler.engine.nodes.coupling import Coupling
from py_scheduler.engine.nodes.plugin import (
    Cure,
    Filter,
    Filtering,
    Plugin,
    Refusal,
    ShapePlugin,
    refused_by,
)
from py_scheduler.engine.nodes.scoring import Asked, Weighted
from py_scheduler.engine.nodes.streak import Streak
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model.pods import Pod
from py_scheduler.model.selectors import Record
from py_scheduler.model.settings import Profile
from py_scheduler.model.shapes import Shape

# What it costs to run all the filters: so many ticks, and one more for each so many nodes.
FILTER_TICKS, FILTERED_NODES_PER_TICK = 25, 100
IDENTITY_TICKS = 8
NEW_SHAPE_TICKS = 40


@dataclass(frozen=True, eq=False)
class Applicable:
    """The plugins that have something to say about one shape."""

    filters: tuple[Filter, ...]
    static: tuple[Filter, ...]
    dynamic: tuple[Filter, ...]
    allocators: tuple[Allocator, ...]
    scores: tuple[Asked, ...]  # each with the way to ask it outside a streak
    with_identity: tuple[Plugin, ...]  # those that may tell pods of one shape apart


class _Requirements(Record, frozen=True, cache_hash=True):
    parts: tuple[Hashable, ...]


class Rules:
    def __init__(self, profile: Profile, filters: Sequence[Filter], scores: Sequence[Weighted]) -> None:
        self.profile = profile
        self.filters = tuple(filters)
        self.scores = tuple(scores)
        self._applicable: WeakKeyDictionary[Shape, Applicable] = WeakKeyDictionary()
        # Apart from `_applicable`, since a lone pod that fits never needs it.
        self._couplings: WeakKeyDictionary[Shape, Coupling] = WeakKeyDictionary()
        self._requirements: WeakKeyDictionary[Shape, _Requirements] = WeakKeyDictionary()
        self._enforcing = [plugin for plugin in self.filters if type(plugin).enforces is not Filter.enforces]

    def checks(self, resource: str) -> bool:
        """Whether a pod is refused where this resource runs out."""
        return any(plugin.enforces(resource) for plugin in self._enforcing)

    def coupling(self, shape: Shape) -> Coupling:
        """All that the filters declare about how pods of this shape depend on other pods."""
        found = self._couplings.get(shape)
        if found is None:
            filters = self.applicable(shape).filters
            found = self._couplings[shape] = Coupling.merged(plugin.coupling(shape) for plugin in filters)
        return found

    def applicable(self, shape: Shape) -> Applicable:
        found = self._applicable.get(shape)
        if found is None:
            work.spend(NEW_SHAPE_TICKS)
            filters = tuple(plugin for plugin in self.filters if plugin.applies(shape))
            scores = tuple(score for score in self.scores if score.plugin.applies(shape))
            every = dict.fromkeys([*filters, *(score.plugin for score in scores)])
            found = self._applicable[shape] = Applicable(
                filters=filters,
                static=tuple(plugin for plugin in filters if plugin.static),
                dynamic=tuple(plugin for plugin in filters if not plugin.static),
                allocators=tuple(plugin for plugin in filters if isinstance(plugin, Allocator)),
                scores=tuple((score, score.plugin.score) for score in scores),
                with_identity=tuple(plugin for plugin in every if type(plugin).identity is not ShapePlugin.identity),
            )
        return found

    def identity(self, pod: Pod, cluster: Cluster) -> Hashable:
        """Equal for pods to which every plugin gives the same answers."""
        work.spend(IDENTITY_TICKS)
        plugins = self.applicable(pod.shape).with_identity
        return (pod.shape, pod.namespace, *[plugin.identity(pod, cluster) for plugin in plugins])

    def filter_identity(self, pod: Pod, cluster: Cluster) -> Hashable:
        """Equal for pods to which every filter gives the same answers. They may differ in what they prefer."""
        work.spend(IDENTITY_TICKS)
        shape, applicable = pod.shape, self.applicable(pod.shape)
        if shape.volumes or any(plugin.reads_preferences for plugin in applicable.filters):
            required: Hashable = shape
        elif (required := self._requirements.get(shape)) is None:
            required = self._requirements[shape] = _requirements(shape)
        plugins = (plugin for plugin in applicable.with_identity if plugin in applicable.filters)
        return (required, pod.namespace, *[plugin.identity(pod, cluster) for plugin in plugins])

    def statically_refused(self, pod: Pod, nodes: Nodes) -> Mask:
        """The nodes that are refused whichever pods come or go."""
        return _statically_refused(self.applicable(pod.shape), pod, nodes)

    def ever_possible(self, pod: Pod, nodes: Nodes) -> Mask:
        """The nodes that are not statically refused, and are large enough if they are empty."""
        possible, requests = ~self.statically_refused(pod, nodes), pod.shape.requests
        work.spend(nodes.pass_ticks * (1 + len(requests) / 2))
        for resource in filter(self.checks, requests):
            possible &= nodes.allocatable(resource) >= requests[resource]
        return possible

    def feasible(self, pod: Pod, nodes: Nodes, ignoring: Cure = Cure.NONE) -> Mask:
        """The nodes that pass every filter, apart from refusals that one of the `ignoring` cures could lift."""
        work.spend(FILTER_TICKS + len(nodes) // FILTERED_NODES_PER_TICK)
        applicable, all_count = self.applicable(pod.shape), ignoring is Cure.NONE
        refused = _statically_refused(applicable, pod, nodes)
        for plugin in applicable.dynamic:
            for refusal in plugin.filter(pod, nodes):
                if all_count or not refusal.cure & ignoring:
                    refused = refused | refusal.nodes
        return ~refused

    def allocate(self, pod: Pod, node: str, cluster: Cluster) -> Placement:
        """The pod on the node, with all that it would be granted there. It changes nothing."""
        allocators = self.applicable(pod.shape).allocators
        if not allocators:
            return Placement(pod, node)
        return Placement(pod, node, tuple(grant for each in allocators for grant in each.allocate(pod, node, cluster)))

    def place(self, pod: Pod, node: str, cluster: Cluster) -> Placement:
        """Allocates for the pod and puts it on the node, on the undo log."""
        placement = self.allocate(pod, node, cluster)
        cluster.place(placement)
        return placement

    def refusals(self, pod: Pod, nodes: Nodes) -> Iterator[tuple[Filter, Refusal]]:
        """Every refusal that hits a node, in the order of the filters."""
        work.spend(2 * FILTER_TICKS + len(nodes) // FILTERED_NODES_PER_TICK)
        for plugin in self.applicable(pod.shape).filters:
            for refusal in plugin.filter(pod, nodes):
                if refusal.nodes.any():
                    yield plugin, refusal

    def weighted_scores(self, pod: Pod, nodes: Nodes) -> dict[str, Floats]:
        """What each plugin with an opinion adds to the total of nodes that are all feasible."""
        return scoring.parts(self.applicable(pod.shape).scores, pod, nodes)

    def total(self, pod: Pod, nodes: Nodes) -> Floats:
        return scoring.total(self.applicable(pod.shape).scores, pod, nodes)

    def best(self, pod: Pod, nodes: Nodes) -> str | None:
        """The feasible node with the highest total; among equals, the first by name."""
        followed = self._follow(pod, nodes.cluster) if nodes.whole else None
        if followed is None:
            return scoring.leader(self.applicable(pod.shape).scores, pod, nodes.where(self.feasible(pod, nodes)))
        return scoring.leader(followed.scores, pod, followed.feasible(pod, nodes))

    def _follow(self, pod: Pod, cluster: Cluster) -> "_Followed | None":
        """The streak that the pod continues, once it is long enough."""
        followed = cluster.streak
        if not (isinstance(followed, _Followed) and followed.streak.shape is pod.shape and followed.rules is self):
            cluster.streak = _Followed(self, Streak(pod.shape, cluster))
            return None
        return followed if followed.begun or followed.begin() else None


class _Followed:
    """What the plugins of one profile keep current for a streak. They refer to it, so it must not refer to them."""

    statically_refused: Mask
    filters: list[Filtering]
    scores: list[Asked]

    def __init__(self, rules: Rules, streak: Streak) -> None:
        self.rules = rules
        self.streak = streak
        self.begun = False

    def takes(self, placement: Placement) -> bool:
        return self.streak.takes(placement)

    def feasible(self, pod: Pod, nodes: Nodes) -> Nodes:
        work.spend(FILTER_TICKS + len(nodes) // FILTERED_NODES_PER_TICK)
        refused = self.statically_refused
        for filtering in self.filters:
            refused = refused_by(filtering(pod, nodes), refused)
        return self.streak.where(~refused)

    def begin(self) -> bool:
        """False if it is too early."""
        streak = self.streak
        if (sample := streak.sample) and streak.worth_following:
            applicable = self.rules.applicable(streak.shape)
            self.statically_refused = _statically_refused(applicable, sample, streak.nodes)
            self.filters = list(filter(None, (plugin.follow_filter(sample, streak) for plugin in applicable.dynamic)))
            asked = ((score, score.plugin.follow_score(sample, streak)) for score, _ in applicable.scores)
            self.scores = [(score, ask) for score, ask in asked if ask]
            self.begun = True
        return self.begun


def has_own_preferences(shape: Shape) -> bool:
    """Whether the pod's spec says which nodes it would rather have, whichever plugins the profile runs."""
    return bool(shape.spread or shape.preferred_terms or shape.node_affinity.preferred)


def _requirements(shape: Shape) -> _Requirements:
    """All of a shape without volumes that can make a filter refuse a node."""
    nodes = shape.node_rules
    pods = (shape.affinity, shape.anti_affinity, tuple(spread for spread in shape.spread if spread.hard))
    return _Requirements(
        (tuple(shape.requests.items()), shape.ports, shape.resource_claims, shape.devices, nodes, pods)
    )


def _statically_refused(applicable: Applicable, pod: Pod, nodes: Nodes) -> Mask:
    return nodes.pick(nodes.layout.memo(applicable, lambda: _refused(applicable.static, pod, nodes.cluster)))


def _refused(filters: Sequence[Filter], pod: Pod, cluster: Cluster) -> Mask:
    nodes = Nodes(cluster)
    refused = np.zeros(len(nodes), np.bool_)
    for plugin in filters:
        for refusal in plugin.filter(pod, nodes):
            refused |= refusal.nodes
    return refused
