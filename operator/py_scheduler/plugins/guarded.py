"""Wraps a user's plugin, so that an exception or a malformed answer fails one pod and not the scheduler."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from py_scheduler.engine.nodes.arrays import Floats, Ints, Mask
from py_scheduler.engine.nodes.cluster import Cluster
from py_scheduler.engine.nodes.plugin import MAX_SCORE, Filter, Plugin, PluginError, Refusal, Score
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model.pods import Pod
from py_scheduler.model.shapes import Shape


@contextmanager
def as_plugin_error(name: str, pod: Pod | None = None) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        subject = f" on pod {pod.name}" if pod else ""
        raise PluginError(f"plugin {name} failed{subject}: {type(error).__name__}: {error}") from error


def _copying(nodes: Nodes) -> Nodes:
    """A view of listed positions hands out copies, so a stray `-=` can't change the scheduler's own arrays."""
    return Nodes(nodes.cluster, nodes.positions.copy())


class _Guarded(Plugin):
    def __init__(self, name: str, plugin: Plugin) -> None:
        self._name = name
        self._plugin = plugin

    def applies(self, shape: Shape) -> bool:
        with as_plugin_error(self._name):
            return self._plugin.applies(shape)

    def identity(self, pod: Pod, cluster: Cluster) -> Hashable:
        with as_plugin_error(self._name, pod):
            return self._plugin.identity(pod, cluster)


class GuardedFilter(_Guarded, Filter):
    """`coupling`, `enforces` and `follow_filter` are not in the public API, so they are never forwarded."""

    reads_preferences = True

    def __init__(self, name: str, plugin: Filter) -> None:
        super().__init__(name, plugin)
        self._filter = plugin
        self.static = plugin.static
        self.wakes = plugin.wakes

    def filter(self, pod: Pod, nodes: Nodes) -> list[Refusal]:
        with as_plugin_error(self._name, pod):
            refusals = list(self._filter.filter(pod, _copying(nodes)))
            for refusal in refusals:
                mask = refusal.nodes
                if not isinstance(mask, np.ndarray) or mask.dtype != np.bool_ or mask.shape != (len(nodes),):
                    raise TypeError("a Refusal needs a boolean array with one entry for each node")
            return refusals

    def helped_by(self, pod: Pod, other: Pod, cluster: Cluster) -> bool:
        with as_plugin_error(self._name, pod):
            return self._filter.helped_by(pod, other, cluster)

    def room(self, pod: Pod, nodes: Nodes, room: Ints) -> Ints:
        with as_plugin_error(self._name, pod):
            return np.minimum(room, self._filter.room(pod, _copying(nodes), room.copy()))

    def most(self, pod: Pod, nodes: Nodes, room: Ints, others: Sequence[Pod]) -> int | None:
        with as_plugin_error(self._name, pod):
            return self._filter.most(pod, _copying(nodes), room.copy(), others)

    def traits(self, pod: Pod, nodes: Nodes) -> list[Ints | Mask]:
        with as_plugin_error(self._name, pod):
            return list(self._filter.traits(pod, _copying(nodes)))


class GuardedScore(_Guarded, Score):
    def __init__(self, name: str, plugin: Score) -> None:
        super().__init__(name, plugin)
        self._score = plugin
        self.decisive = plugin.decisive

    def generic(self, pod: Pod) -> bool:
        with as_plugin_error(self._name, pod):
            return self._score.generic(pod)

    def score(self, pod: Pod, nodes: Nodes) -> Floats | None:
        with as_plugin_error(self._name, pod):
            answer = self._score.score(pod, _copying(nodes))
            if answer is None:
                return None
            scores = np.asarray(answer, np.float64)
            if scores.shape != (len(nodes),) or not ((scores >= 0) & (scores <= MAX_SCORE)).all():
                raise ValueError(f"a score needs a number from 0 to {MAX_SCORE} for each node")
            return scores
