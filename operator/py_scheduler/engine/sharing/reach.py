"""How much of a resource can be put to use, given the nodes that the work may run on.

Only that is shared out. Otherwise idle accelerators behind a taint would swell every entitlement, nobody would count as
a borrower, and no guarantee could be reclaimed. It goes by running and waiting work alike, so evictions don't move it.
"""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import Ints, Mask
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
    """The nodes, split so that the same work can use all those of one pool."""

    def __init__(self, demand: Mapping[Reach, int], rules: Mapping[str, Rules], nodes: Nodes) -> None:
        short = (reach for reach in demand if len(reach) <= LONGEST_NAME)
        wanted = sorted(short, key=lambda reach: (-demand[reach], reach))[:MOST_REACHES]
        work.count(20 + len(demand) + (5 + len(wanted)) * 2 * nodes.pass_ticks)
        bits, largest = np.zeros(len(nodes), np.int64), list[Reach]()
        with suppress(work.Overrun), work.allowance(POOL_TICKS):
            for reach in sorted(wanted, key=len):
                bits |= _allowed(reach.pod, rules[reach.pod.scheduler], nodes).astype(np.int64) << len(largest)
                largest.append(reach)
        self.open_to_all: Mask = bits == (1 << len(largest)) - 1
        pools, self._pool_of = np.unique(bits, return_inverse=True)
        self._demand = np.full(len(pools), float(sum(demand.values()) - sum(demand[reach] for reach in largest)))
        for bit, reach in enumerate(largest):
            self._demand += (pools >> bit & 1) * float(demand[reach])

    def usable(self, offered: Ints, used: Ints, apart: Ints) -> int:
        """No more than this can be in use at once. The arrays are by node, and `apart` is use that is in no demand."""
        offered_in, used_in, apart_in = (np.bincount(self._pool_of, each) for each in (offered, used, apart))
        return int(np.minimum(offered_in, np.maximum(used_in, self._demand + apart_in)).sum())


def _allowed(pod: Pod, rules: Rules, nodes: Nodes) -> Mask:
    try:
        return ~rules.statically_refused(pod, nodes)
    except PluginError:
        return nodes.everywhere()
