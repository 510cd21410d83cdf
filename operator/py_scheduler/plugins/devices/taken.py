"""Which devices are taken: by the grants of placed pods, and by lasting allocations."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.devices.grants import DeviceGrant
from py_scheduler.engine.devices.usage import Usage
from py_scheduler.engine.nodes.arrays import Ints
from py_scheduler.engine.nodes.cluster import Cluster, Placement
from py_scheduler.engine.nodes.layout import Layout
from py_scheduler.engine.nodes.tally import Tally, drop_empty
from py_scheduler.model.devices.claims import CLAIM, Allocation, Claim
from py_scheduler.model.devices.shelves import NO_PART, NO_SHELF, Part, Shelf
from py_scheduler.model.devices.slices import PoolKey
from py_scheduler.model.meta import Object
from py_scheduler.model.nodes import Node
from py_scheduler.plugins.devices.menu import Vector


class Stock(NamedTuple):
    """The state of a shelf, or of one of its parts."""

    busy: int = 0  # the positions that are taken whole
    shares: tuple[tuple[int, Vector], ...] = ()  # what is taken of each device that is shared
    counters: tuple[int, ...] = ()  # what is left of each of `Part.counters`


class TakenDevices:
    """An index of the cluster."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._usage = Usage()
        self._holders: Counter[tuple[Hashable, Allocation]] = Counter()
        self._of_claim: dict[str, Counter[Allocation]] = {}  # by UID, with the number of pods; held room aside
        self._changes = cluster.objects.watch(CLAIM)
        self._stocks: dict[Part, Stock] = {}
        self._touched: set[PoolKey] = set()  # since `stamps` was last asked
        self._layout = Layout()  # whose nodes are filed in the next two
        self._parts_of: dict[PoolKey, set[Part]] = {}
        self._nodes_of: dict[Part, set[str]] = {}
        self._stamps = np.zeros(0, np.int64)
        self._clock = 0
        self.listed_use: defaultdict[str, Tally] = defaultdict(Tally)  # see `Demand.listed`
        for claim in cluster.objects.all(CLAIM, Claim):
            self._count_lasting(claim, 1)

    def update(self, placement: Placement, change: int) -> None:
        for grant in placement.grants:
            if isinstance(grant, DeviceGrant):
                self._hold(grant.claim or (placement.pod.uid, grant.position), grant.allocation, change)
                if grant.claim and not placement.held:
                    pods = self._of_claim.pop(grant.claim, Counter()) + Counter({grant.allocation: change})
                    self._of_claim |= {grant.claim: pods} if pods else {}
        if demand := placement.pod.shape.devices:
            for resource, amount in demand.listed:
                self.listed_use[resource].add(placement.node, change * amount)

    def sweep(self) -> None:
        drop_empty(self.listed_use)

    def allocation_of(self, claim: Claim) -> Allocation | None:
        """What a further pod of the claim would get. None if the claim is to be allocated for it."""
        return claim.allocation if claim.lasting else next(iter(self._of_claim.get(claim.uid, ())), None)

    def users_of(self, claim: Claim) -> int:
        placed = self._of_claim[claim.uid].total() if claim.uid in self._of_claim else 0
        others = (user for user in claim.users if user.uid not in self._cluster.placements)
        return placed + (sum(1 for _ in others) if claim.lasting else 0)

    def stamps(self) -> Ints:
        """The live array of a number for each node, which changes whenever its stock may have."""
        for _, old, new in self._changes.unseen() if self._changes else ():
            work.count(2)
            self._count_lasting(old, -1)
            self._count_lasting(new, 1)
        self._clock += 1
        if self._layout is not self._cluster.layout:
            self._follow(self._cluster.layout)
        touched, self._touched = self._touched, set()
        for pool in touched:
            for part in self._parts_of.get(pool, ()):
                self._stocks.pop(part, None)
                self._stamps[list(map(self._layout.position.__getitem__, self._nodes_of[part]))] = self._clock
        return self._stamps

    def stock(self, shelf: Shelf) -> Stock:
        """As of the last call to `stamps`."""
        stock = self._stock(shelf.local)
        return stock if shelf.remote is NO_PART else _joined(stock, self._stock(shelf.remote), shelf)

    def _stock(self, part: Part) -> Stock:
        if (stock := self._stocks.get(part)) is None:
            stock = self._stocks[part] = _stock_of(part, self._usage)
        return stock

    def _follow(self, layout: Layout) -> None:
        """Files the nodes that are new or differ, and gives them a new stamp."""
        former = self._layout
        if carry := layout.carry(former.edition):
            gone = [former.nodes[position] for position in carry.dropped(len(former))]
            changed, stamps = carry.changed, self._stamps[carry.source]
        else:
            gone, changed, stamps = former.nodes, list(range(len(layout))), np.zeros(len(layout), np.int64)
        work.spend(10 + len(layout) / 200 + 2 * (len(gone) + len(changed)))
        for node in gone:
            self._unfile(node)
        for position in changed:
            self._file(layout.nodes[position])
        stamps[changed] = self._clock
        self._layout, self._stamps = layout, stamps

    def _file(self, node: Node) -> None:
        for part in _parts(node):
            if part not in self._nodes_of:
                self._nodes_of[part] = set()
                for pool in part.pools:
                    self._parts_of.setdefault(pool, set()).add(part)
            self._nodes_of[part].add(node.name)

    def _unfile(self, node: Node) -> None:
        for part in _parts(node):
            self._nodes_of[part].remove(node.name)
            if not self._nodes_of[part]:
                del self._nodes_of[part]
                self._stocks.pop(part, None)
                for pool in part.pools:
                    self._parts_of[pool].remove(part)
                    if not self._parts_of[pool]:
                        del self._parts_of[pool]

    def _count_lasting(self, claim: Object | None, change: int) -> None:
        if isinstance(claim, Claim) and claim.lasting and claim.allocation:
            self._hold(claim.uid, claim.allocation, change)

    def _hold(self, claim: Hashable, allocation: Allocation, change: int) -> None:
        """However many pods share a claim, its devices are taken once."""
        key = claim, allocation
        before = self._holders[key]
        if before + change:
            self._holders[key] = before + change
        else:
            del self._holders[key]
        if not (before and before + change):
            work.count(2 * len(allocation.picks))
            self._usage.add(allocation.picks, change)
            self._touched.update([pick.pool for pick in allocation.picks])


def _parts(node: Node) -> set[Part]:
    shelf = node.devices or NO_SHELF
    return {shelf.local, shelf.remote} - {NO_PART}


def untouched(shelf: Shelf) -> Stock:
    """The stock if nothing were allocated."""
    return _joined(_stock_of(shelf.local, Usage()), _stock_of(shelf.remote, Usage()), shelf)


def _stock_of(part: Part, usage: Usage) -> Stock:
    busy, shares = 0, []
    for key in part.pools:
        work.count(1 + len(uses := usage.of(key)) / 2)
        for name, use in uses.items():
            if (at := part.position.get((key, name))) is None:
                continue
            if use.whole or not (device := part.devices[at]).shareable:
                busy |= 1 << at
            else:
                shares.append((at, tuple(use.amounts.get(capacity, 0) for capacity in sorted(device.capacity))))
    drawn = {key: usage.drawn(pool) for key, pool in part.pools.items()} if part.counters else {}
    left = tuple(part.pools[key].counters.get(counter, 0) - drawn[key][counter] for key, counter in part.counters)
    return Stock(busy, tuple(sorted(shares)), left)


def _joined(local: Stock, remote: Stock, shelf: Shelf) -> Stock:
    offset = len(shelf.local.devices)
    shares = local.shares + tuple((at + offset, taken) for at, taken in remote.shares)
    return Stock(local.busy | remote.busy << offset, shares, local.counters + remote.counters)
