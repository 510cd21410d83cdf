"""The removal order of one workload.

`binpack` takes one node at a time. First come the nodes that this workload alone can empty, by the number of removals
that takes; for any number of removals, no other choice of its pods frees more nodes. The other nodes follow, least
occupied first. `die` and `wl` sort pods into classes, and order each class by `binpack`.

Ties keep the order of the scores already written, so that they cost no writes.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from py_scheduler.model.settings import ScaleInSettings
from py_scheduler.scalein.records import Node, Pod
from py_scheduler.scalein.scores import HIGHEST, LOWEST, longest_run

Run = list[Pod]  # the pods of one class on one node, which go one after another

_UNKNOWN_NODE = Node(used=0, capacity=0)


def removal_order(pods: Iterable[Pod], nodes: Mapping[str, Node], settings: ScaleInSettings) -> list[Pod]:
    """The pods that get a score, the first to go first."""

    def written(pod: Pod) -> tuple[float, str]:
        score = pod.score(settings.annotation_key)
        return math.inf if score is None else score, pod.uid

    by_node: dict[str, list[Pod]] = defaultdict(list)
    for pod in sorted((pod for pod in pods if pod.is_ours(settings.annotation_key)), key=written):
        by_node[pod.node].append(pod)
    ties: dict[tuple[int, tuple[int, float, float]], list[Run]] = defaultdict(list)
    for name, residents in by_node.items():
        node = nodes.get(name, _UNKNOWN_NODE)
        by_class: dict[int, Run] = defaultdict(list)
        for pod in residents:
            by_class[_class(pod, node, settings)].append(pod)
        for rank, run in by_class.items():
            ties[rank, _binpack(residents, node)].append(run)
    ranked = [sorted(ties[rank], key=lambda run: written(run[0])) for rank in sorted(ties)]
    return _break_ties(ranked, settings.annotation_key)


def _break_ties(ranked: Sequence[Sequence[Run]], key: str) -> list[Pod]:
    """Moves the runs that need new scores anyway to the widest gap among their equals.

    Left in place they would always land at the border between two ranks, and soon use up the scores there.
    """
    pods = [pod for runs in ranked for run in runs for pod in run]
    current = [pod.score(key) for pod in pods]
    kept = longest_run(current)
    staying = {pods[position].uid for position in kept}
    edges = [LOWEST, *(current[position] or 0 for position in kept), HIGHEST]
    order: list[Pod] = []
    passed = 0
    for runs in ranked:
        fixed: list[Run] = []
        loose: list[Pod] = []
        gaps = [edges[passed + 1] - edges[passed]]
        for run in runs:
            if count := sum(pod.uid in staying for pod in run):
                fixed.append(run)
                passed += count
                gaps.append(edges[passed + 1] - edges[passed])
            else:
                loose += run
        fixed.insert(gaps.index(max(gaps)), loose)
        order += (pod for run in fixed for pod in run)
    return order


def _class(pod: Pod, node: Node, settings: ScaleInSettings) -> int:
    if settings.priority == "die":
        return int(pod.accelerators % settings.dies_per_card == 0)
    if settings.priority == "wl":
        tiers = settings.node_tiers
        return -next((index for index, tier in enumerate(tiers) if tier.matches(node.labels)), len(tiers))
    return 0


def _binpack(residents: Sequence[Pod], node: Node) -> tuple[int, float, float]:
    ours = sum(pod.accelerators for pod in residents)
    occupancy = node.used / max(node.capacity, node.used, 1)
    if node.used <= ours:
        return 0, len(residents), occupancy
    return 1, occupancy, len(residents)
