"""The plugin API. A plugin judges one pod against many nodes at once, with one array entry for each node.

A plugin does no I/O, reads no clock and keeps no state of its own: the same input must give the same answer. It
never changes an array that it was given. What it sees includes the tentative placements of the plan in hand.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from enum import Flag, auto
from typing import NamedTuple

import numpy as np

from py_scheduler.engine.nodes.arrays import Ints, Mask, Scores
from py_scheduler.engine.nodes.cluster import Cluster
from py_scheduler.engine.nodes.coupling import UNCOUPLED, UNKNOWN_COUPLING, Coupling
from py_scheduler.engine.nodes.streak import Streak
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model.pods import Pod
from py_scheduler.model.shapes import Shape

MAX_SCORE = 100


class Change(Flag):
    """What can happen in a cluster that may let a refused pod in."""

    NONE = 0
    NODE = auto()  # a node came, went, or has other labels, taints or resources
    POD_LEFT = auto()  # a pod gave up room, began to terminate or was relabelled
    POD_ARRIVED = auto()  # a pod was bound or relabelled
    OBJECT = auto()  # any other object changed: a namespace, a claim, a service
    ANY = NODE | POD_LEFT | POD_ARRIVED | OBJECT


class Cure(Flag):
    NONE = 0
    EVICTION = auto()  # removing pods could lift the refusal
    PLACEMENT = auto()  # placing other pods could; see Filter.helped_by


class Refusal(NamedTuple):
    nodes: Mask  # True for each node that is refused
    reason: str  # reads well after a count: "3 Insufficient cpu"
    cure: Cure = Cure.NONE


class Shortage(Refusal):
    """A refusal for want of one resource, which it names so that `explain` can show the amounts."""

    resource: str

    @classmethod
    def of(cls, resource: str, nodes: Mask) -> "Shortage":
        shortage = cls(nodes, f"Insufficient {resource}", Cure.EVICTION)
        shortage.resource = resource
        return shortage


Filtering = Callable[[Pod, Nodes], Iterable[Refusal]]
Scoring = Callable[[Pod, Nodes], Scores | None]


class Plugin:
    def applies(self, shape: Shape) -> bool:
        """False if the plugin never has anything to say about pods of this shape. The answer is cached."""
        return True

    def identity(self, pod: Pod, cluster: Cluster) -> Hashable:
        """Pods of one shape and namespace that agree in this get the same answers, and are interchangeable."""
        return pod.uid


class Filter(Plugin, ABC):
    """Only `filter` is required. The other methods let the search go faster, and their defaults are always safe."""

    # True if the answer depends only on the pod's shape and the Node objects. It is then computed once and cached.
    static: bool = False
    # The changes after which a pod that this filter refused is tried again. Cure.PLACEMENT adds POD_ARRIVED.
    wakes: Change = Change.ANY
    # True if it may refuse a pod for what is only a preference or a hint to others, such as a soft spread or an image.
    reads_preferences: bool = False

    @abstractmethod
    def filter(self, pod: Pod, nodes: Nodes) -> Iterable[Refusal]:
        """The reasons to refuse nodes. A refusal without Cure.PLACEMENT must outlast any further placement."""

    def follow_filter(self, sample: Pod, streak: Streak) -> Filtering | None:
        """What refuses the same nodes as `filter` while the streak lasts, for any reason. None if that is no node."""
        return self.filter

    def coupling(self, shape: Shape) -> Coupling:
        """How this filter makes pods of the shape depend on other pods, and others on them. The answer is cached."""
        return UNCOUPLED if self.static else UNKNOWN_COUPLING

    def enforces(self, resource: str) -> bool:
        """Whether it refuses every node that has less of the resource free than the pod requests."""
        return False

    def helped_by(self, pod: Pod, other: Pod, cluster: Cluster) -> bool:
        """Whether placing `other` could lift one of the pod's Cure.PLACEMENT refusals."""
        return True

    def room(self, pod: Pod, nodes: Nodes, room: Ints) -> Ints:
        """Tightens `room`, an upper bound on the copies of the pod that each node takes."""
        return room

    def most(self, pod: Pod, nodes: Nodes, room: Ints, others: Sequence[Pod]) -> int | None:
        """An upper bound on the copies that these nodes take together, even if the `others` are placed too."""
        return None

    def traits(self, pod: Pod, nodes: Nodes) -> Iterable[Ints | Mask]:
        """Nodes that agree in these and in today's refusals stay alike to this filter, whatever is placed next."""
        return [np.arange(len(nodes))]


class Score(Plugin, ABC):
    # True if, whenever this plugin has an opinion, generic scores only break its ties.
    decisive: bool = False

    def generic(self, pod: Pod) -> bool:
        """True if the score is a general habit, such as spreading load, and not something that the pod asked for."""
        return False

    @abstractmethod
    def score(self, pod: Pod, nodes: Nodes) -> Scores | None:
        """From 0 to MAX_SCORE for each node, or None for no opinion. `nodes` are those that passed every filter."""

    def follow_score(self, sample: Pod, streak: Streak) -> Scoring | None:
        """What answers like `score` while the streak lasts. None if it will have no opinion."""
        return self.score

    def firm_score(self, pod: Pod, nodes: Nodes) -> Scores | None:
        """The part of the score that counts for more than keeping ranked pods close. By default, all unless generic."""
        return None if self.generic(pod) else self.score(pod, nodes)


class PluginError(Exception):
    """A plugin could not judge a pod. That pod's root waits and shows the message."""


class ShapePlugin(Plugin):
    """A plugin that reads nothing of a pod but its shape."""

    def identity(self, pod: Pod, cluster: Cluster) -> Hashable:
        return None


def refused_by(refusals: Iterable[Refusal], already: Mask) -> Mask:
    for refusal in refusals:
        already = already | refusal.nodes
    return already


def normalized(raw: Ints) -> Ints:
    """Scales counts so that the largest is MAX_SCORE."""
    return raw * MAX_SCORE // max(1, int(raw.max()))
