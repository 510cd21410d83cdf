"""How much of a resource can be put to use, given the nodes that the work may run on.

Only that is shared out. Otherwise idle accelerators behind a taint would swell every entitlement, nobody would count as
a borrower, and no guarantee could be reclaimed. It goes by running and waiting work alike, so evictions don't move it.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import Floats, Ints, Mask
from py_scheduler.engine.nodes.layout import Domains
from py_scheduler.engine.nodes.plugin import PluginError
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model.pods import Pod

# Of one resource, the largest so many are told apart, one bit for each. The others are taken to run anywhere.
MOST_REACHES = 62
# So are those with a longer name, which takes hundreds of values, and those that are not found within these ticks.
LONGEST_NAME, POOL_TICKS = 10_000, 50_000


class Reach(str):
    """The nodes that a pod's tolerations and node selectors allow, by a name that is equal if those are.

    It stands for the model in one of the pod's charges, so the accounts sum up demand by reach as they do by model.
    """

    pod: Pod  # any one that has it

    @classmethod
    def of(cls, pod: Pod) -> "Reach":
        shape = pod.shape
        reach = cls((pod.scheduler, shape.node_rules, shape.resource_claims))
        work.count(len(reach) / 50)
        reach.pod = pod
        return reach


class Pools:
    """The nodes, split so that the same work can use all those of one pool.

    A *part* is the nodes of one model in one pool. A model is given by its domain id, or as None for all models.
    """

    def __init__(self, demand: Mapping[Reach, int], rules: Mapping[str, Rules], nodes: Nodes, models: Domains) -> None:
        short = (reach for reach in demand if len(reach) <= LONGEST_NAME)
        wanted = sorted(short, key=lambda reach: (-demand[reach], reach))[:MOST_REACHES]
        work.count(20 + len(demand) + len(wanted) * nodes.pass_ticks)
        allowed: dict[Reach, Mask] = {}
        with suppress(work.Overrun), work.allowance(POOL_TICKS):
            for reach in sorted(wanted, key=len):
                allowed[reach] = _allowed(reach.pod, rules[reach.pod.scheduler], nodes)
        largest = sorted(allowed)
        key = "pools", models, *[(reach.pod.scheduler, reach.pod.shape) for reach in largest]
        self._split = split = nodes.layout.memo(key, lambda: _split([allowed[each] for each in largest], models, nodes))
        self._demand = np.full(len(split.pools), float(sum(demand.values()) - sum(demand[reach] for reach in largest)))
        for bit, reach in enumerate(largest):
            self._demand += (split.pools >> bit & 1) * float(demand[reach])
        self._open_to_all = split.pools == (1 << len(largest)) - 1

    def total(self, amounts: Ints) -> Floats:
        """The sum of an amount for each node, by part."""
        work.count(5 + len(amounts) / 300)
        return np.bincount(self._split.part_of, amounts).astype(np.float64, copy=False)

    def usable(self, model: int | None, offered: Floats, used: Floats, apart: Floats) -> int:
        """No more than this can be in use at once. The arrays are by part, and `apart` is use that is in no demand."""
        offered_in, used_in, apart_in = (self._by_pool(each, model) for each in (offered, used, apart))
        return int(np.minimum(offered_in, np.maximum(used_in, self._demand + apart_in)).sum())

    def open_to_all(self, model: int | None, offered: Floats) -> int:
        """What is offered on the nodes that all the work may use."""
        return int(self._by_pool(offered, model)[self._open_to_all].sum())

    def _by_pool(self, by_part: Floats, model: int | None) -> Floats:
        work.count(5 + len(by_part) / 100)
        counted = by_part if model is None else by_part * (self._split.models == model)
        return np.bincount(self._split.pool_of, counted).astype(np.float64, copy=False)


class _Split(NamedTuple):
    pools: Ints  # each has a bit for each reach that allows its nodes
    part_of: Ints  # by node
    pool_of: Ints  # by part, an index into `pools`
    models: Ints  # by part


def _split(allowed: Sequence[Mask], models: Domains, nodes: Nodes) -> _Split:
    work.count((10 + len(allowed)) * 2 * nodes.pass_ticks)
    bits = np.zeros(len(nodes), np.int64)
    for bit, mask in enumerate(allowed):
        bits |= mask.astype(np.int64) << bit
    pools, pool_of_node = np.unique(bits, return_inverse=True)
    parts, part_of = np.unique(pool_of_node * len(models.values) + models.ids, return_inverse=True)
    return _Split(pools, part_of, *np.divmod(parts, len(models.values)))


def _allowed(pod: Pod, rules: Rules, nodes: Nodes) -> Mask:
    try:
        return ~rules.statically_refused(pod, nodes)
    except PluginError:
        return nodes.everywhere()
