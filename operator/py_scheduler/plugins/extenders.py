"""Applies what the extenders answered. A node or a pod that they were not asked about is refused."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Self

from py_scheduler.engine.advice import Advice, TakesAdvice, interested
from py_scheduler.engine.nodes.arrays import Ints, Mask
from py_scheduler.engine.nodes.cluster import Cluster
from py_scheduler.engine.nodes.coupling import UNCOUPLED, Coupling
from py_scheduler.engine.nodes.plugin import Change, Filter, PluginError, Refusal, Score
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model.pods import Pod
from py_scheduler.model.settings import Extender
from py_scheduler.model.shapes import Shape

NAMED_REASONS = 8


class Extenders(Filter, Score, TakesAdvice):
    wakes = Change.NODE | Change.POD_LEFT

    def __init__(self, extenders: Sequence[Extender], advice: Mapping[str, Advice] | None = None) -> None:
        self._extenders = extenders
        self._advice = advice or {}

    def given(self, advice: Mapping[str, Advice]) -> Self:
        return type(self)(self._extenders, advice)

    def applies(self, shape: Shape) -> bool:
        return any(interested(extender, shape) for extender in self._extenders)

    def identity(self, pod: Pod, cluster: Cluster) -> Hashable:
        advice = self._about(pod)
        return advice and (advice.allowed, advice.scores)

    def coupling(self, shape: Shape) -> Coupling:
        """An extender answers before the plan is made, so no placement changes its answer."""
        return UNCOUPLED

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        advice = self._about(pod)
        if advice is None:
            # With no advice at all, the questions are being prepared. Otherwise this pod came after they were sent.
            # Nobody is asked about a pod that doesn't exist yet.
            if self._advice and not pod.vacant:
                yield Refusal(nodes.everywhere(), "node(s) have yet to be checked by an extender")
            return
        left = nodes.pick(nodes.layout.column(dict.fromkeys(advice.allowed, 1))) == 0
        by_reason: defaultdict[str, dict[str, int]] = defaultdict(dict)
        for node, reason in advice.refused:
            by_reason[reason][node] = 1
        for reason, named in sorted(by_reason.items(), key=lambda item: -len(item[1]))[:NAMED_REASONS]:
            refused: Mask = left & (nodes.pick(nodes.layout.column(named)) > 0)
            left = left & ~refused
            yield Refusal(refused, reason)
        yield Refusal(left, "node(s) were refused by an extender")

    def traits(self, pod: Pod, nodes: Nodes) -> tuple[Ints, ...]:
        return ()

    def score(self, pod: Pod, nodes: Nodes) -> Ints | None:
        advice = self._about(pod)
        return nodes.pick(nodes.layout.column(dict(advice.scores))) if advice and advice.scores else None

    def _about(self, pod: Pod) -> Advice | None:
        advice = self._advice.get(pod.uid)
        if advice and advice.error:
            raise PluginError(advice.error)
        return advice
