"""Which pods count for a spread constraint, and on which nodes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import Ints, Mask
from py_scheduler.engine.nodes.census import Census, Query
from py_scheduler.engine.nodes.cluster import Cluster
from py_scheduler.engine.nodes.layout import Domains, Layout
from py_scheduler.engine.nodes.tally import Tally
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model.pods import Pod
from py_scheduler.model.terms import Spread
from py_scheduler.plugins.node_affinity import wanted
from py_scheduler.plugins.taint_toleration import untolerated


def keys_of(spreads: Sequence[Spread]) -> tuple[str, ...]:
    return tuple(spread.topology_key for spread in spreads)


def with_keys(required: tuple[str, ...], layout: Layout) -> Mask:
    def build() -> Mask:
        return layout.joint(required) > 0 if required else np.ones(len(layout), np.bool_)

    return layout.memo(("labelled", required), build)


class Eligible(NamedTuple):
    """Where pods count."""

    nodes: Mask
    domains: Domains  # in which the other nodes have no label
    ids: Ints  # of the domains with such a node


def eligible_for(pod: Pod, spread: Spread, required: tuple[str, ...], layout: Layout) -> Eligible:
    def build() -> Eligible:
        work.spend(20 + len(layout) / 50)
        mask = with_keys(required, layout)
        if spread.honor_affinity:
            mask = mask & wanted(pod.shape, layout)
        if spread.honor_taints:
            mask = mask & ~untolerated(pod.shape, layout)
        # Shapes that agree in the mask share its domains, and so the sums that are kept for them.
        return layout.memo(("within", spread.topology_key, np.packbits(mask).tobytes()), lambda: within(mask))

    def within(mask: Mask) -> Eligible:
        every = layout.domains(spread.topology_key)
        domains = every if mask.all() else Domains(every.ids * mask, every.values)
        return Eligible(mask, domains, np.bincount(every.ids[mask]).nonzero()[0])

    return layout.memo(
        ("eligible", pod.shape, spread.topology_key, spread.honor_affinity, spread.honor_taints, required), build
    )


def matching_pods(spread: Spread, cluster: Cluster) -> Callable[[], Tally]:
    """Ask it each time, since the census stops keeping a tally that it has dropped."""
    if not spread.pods.selector.requirements:
        return Tally
    return partial(cluster.index(Census).tally, Query((spread.pods,), terminating=False))


def domain_totals(pod: Pod, spread: Spread, required: tuple[str, ...], nodes: Nodes) -> tuple[Ints, Ints]:
    """The matching pods in each domain of the whole cluster, and the ids of the eligible domains."""
    work.spend(3 * nodes.pass_ticks + len(required) / 10)
    eligible = eligible_for(pod, spread, required, nodes.layout)
    return matching_pods(spread, nodes.cluster)().by_domain(nodes.layout, eligible.domains), eligible.ids
