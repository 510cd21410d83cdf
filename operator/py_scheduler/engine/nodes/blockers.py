"""A refusal that names the placed pods behind it, so that preemption need not try every pod to find them."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import Ints, Mask
from py_scheduler.engine.nodes.cluster import Cluster, Placement
from py_scheduler.engine.nodes.plugin import Cure, Refusal
from py_scheduler.engine.nodes.tally import Tally
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model.pods import Pod


class Blockers(NamedTuple):
    """Evictions lift the refusal of a node only if they take `excess` of the pods out of the node's domain."""

    key: Hashable  # equal for equal `pods` and `domains`, however the placements change
    pods: Callable[[], Iterable[Placement]]
    domains: Ints  # an id for each node of the whole cluster; pods in domain 0 block nothing
    excess: Ints  # by domain id
    every: bool = True  # whether the excess is always all of the domain's pods


class Blocked(Refusal):
    blockers: Callable[[], Blockers]  # call it before anything is placed or lifted

    @classmethod
    def of(cls, nodes: Mask, reason: str, cure: Cure, blockers: Callable[[], Blockers]) -> "Blocked":
        refusal = cls(nodes, reason, cure)
        refusal.blockers = blockers
        return refusal


def taken(key: Hashable, users: Tally, uses: Callable[[Pod], bool], nodes: Nodes, reason: str) -> Blocked:
    """Refuses each node on which some pod uses a thing, such as a port."""
    column = users.column(nodes.layout)

    def blockers() -> Blockers:
        own_domains = np.arange(1, len(column) + 1)
        return Blockers(key, lambda: pods_on(users.by_node, uses, nodes.cluster), own_domains, np.append(0, column))

    return Blocked.of(nodes.pick(column) > 0, reason, Cure.EVICTION, blockers)


def anywhere(key: Hashable, pods: Callable[[], Iterable[Placement]], count: int, counted: Mask) -> Blockers:
    """Pods that block the `counted` nodes for as long as one of them is on any of those."""
    return Blockers(key, pods, counted.astype(np.int64), np.array([0, count]))


def pods_on(names: Iterable[str], wanted: Callable[[Pod], bool], cluster: Cluster) -> Iterator[Placement]:
    for name in list(names):
        yield from (placement for placement in work.each(cluster.on_node(name).values(), 0.5) if wanted(placement.pod))
