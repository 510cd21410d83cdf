"""Which refusals evictions can lift, and whose evictions those would be. It reads what `Blocked` refusals name."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import Ints, Mask
from py_scheduler.engine.nodes.blockers import Blocked, Blockers
from py_scheduler.engine.nodes.plugin import Cure, Refusal
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.room.occupancy import NodesAfterEvictions, ProblemAfterEvictions
from py_scheduler.engine.room.units import Candidates, Unit
from py_scheduler.engine.search.goal import Goal
from py_scheduler.engine.search.problem import Peers


class Removable:
    """Those blockers of one refusal that may go. It is made before any is lifted, so it never counts too few."""

    def __init__(self, blockers: Blockers, candidates: Candidates, nodes: Nodes) -> None:
        work.spend(10 + 4 * nodes.pass_ticks)
        self.units = _units_by_domain(blockers, candidates, nodes)  # with the number of blockers in each
        self.domains = blockers.domains
        self.hosted: dict[int, list[Unit]] = {}  # by position: the units of its domain that have a pod on the node
        self.in_domain = np.zeros(len(blockers.excess), np.int64)
        self.through_node = np.zeros(len(nodes), np.int64)  # the blockers in the hosted units
        position, domains = nodes.layout.position, blockers.domains
        for domain, units in self.units.items():
            self.in_domain[domain] = units.total()
            for unit, count in units.items():
                for node in {placement.node for placement in work.each(unit.placements, 2)}:
                    if node in position and domains[position[node]] == domain:
                        self.hosted.setdefault(position[node], []).append(unit)
                        self.through_node[position[node]] += count


def _units_by_domain(blockers: Blockers, candidates: Candidates, nodes: Nodes) -> dict[int, Counter[Unit]]:
    found: defaultdict[int, Counter[Unit]] = defaultdict(Counter)
    lost: set[int] = set()  # domains from which all must go, and one can't
    blocked = np.count_nonzero(blockers.excess[1:])
    for placement in work.each(blockers.pods(), 1.5):
        position = nodes.layout.position.get(placement.node)
        domain = 0 if position is None else blockers.domains.item(position)
        if not domain or domain in lost:
            continue
        if (unit := candidates.unit(placement)) is not None:
            found[domain][unit] += 1
        elif blockers.every:
            found.pop(domain, None)
            lost.add(domain)
            if len(lost) == blocked:
                break
    return found


class Obstacle(NamedTuple):
    """A refusal that only the leaving of certain pods can lift, or perhaps a placement. Arrays cover all nodes."""

    refusal: Refusal
    blockers: Blockers
    removable: Removable

    @property
    def beyond_node(self) -> Mask:
        """The refused nodes on which it is not enough to evict the units that are there."""
        return self.refusal.nodes & (self.removable.through_node < self._excess)

    @property
    def lasting(self) -> Mask:
        """The refused nodes for which no evictions are enough."""
        return self.refusal.nodes & (self.removable.in_domain[self.blockers.domains] < self._excess)

    @property
    def _excess(self) -> Ints:
        """Evictions can't help a refused node outside every domain."""
        domains = self.blockers.domains
        return np.where(domains > 0, self.blockers.excess[domains], 1)


class Obstacles(NamedTuple):
    """All that keeps one pod out at one moment, apart from what any pod on the node may be the cause of."""

    curable: list[Obstacle]
    closed: Mask  # the nodes that no eviction opens, unless other pods are placed too
    closed_for_good: Mask  # those that stay closed even then


class EvictionProblem(ProblemAfterEvictions):
    """Its bounds leave out the nodes that neither the candidates' leaving nor the goal's other pods could open."""

    def __init__(self, goal: Goal, rules: Rules, scope: Nodes, candidates: Candidates) -> None:
        super().__init__(goal, rules, scope)
        self.candidates = candidates
        self._all_nodes = Nodes(self.cluster)
        self._classes = frozenset(pod_class for _, classes in candidates.tiers for pod_class in classes)
        self._removable: dict[Hashable, Removable] = {}
        self._barred: dict[Peers, Mask] = {}
        self._unhindered: set[Peers] = set()  # that have no obstacle, and to which no placement can add one
        self._none = Obstacles([], *np.zeros((2, len(self._all_nodes)), np.bool_))
        for peers in self.peers:
            self._bar(peers)

    def after_evictions(self, nodes: Nodes) -> NodesAfterEvictions:
        return NodesAfterEvictions.of(nodes, self._classes)

    def room(self, peers: Peers, nodes: Nodes) -> Ints:
        room = super().room(peers, nodes)
        return room * ~nodes.pick(self._barred[peers]) if peers in self._barred else room

    def blocking_units(self, nodes: Nodes | None = None) -> Iterator[Unit]:
        """The units that may keep one of the pods from these nodes, wherever they run. One may come more than once."""
        for removable in self._removable.values():
            domains = removable.units if nodes is None else np.unique(nodes.pick(removable.domains)).tolist()
            yield from (unit for domain in domains for unit in removable.units.get(domain, ()))

    def obstacles(self, peers: Peers) -> Obstacles:
        if peers in self._unhindered:
            return self._none
        pod, nodes = peers.pod, self._all_nodes
        found = Obstacles([], np.zeros(len(nodes), np.bool_), np.zeros(len(nodes), np.bool_))
        for plugin in self.rules.applicable(pod.shape).dynamic:
            for refusal in plugin.filter(pod, nodes):
                work.spend(2 * nodes.pass_ticks)
                closed = None if refusal.cure & Cure.EVICTION else refusal.nodes
                # With several pods, a refusal that hits no node yet may hit one later.
                if isinstance(refusal, Blocked) and (len(self.peers_of) > 1 or refusal.nodes.any()):
                    obstacle = self._obstacle(refusal)
                    closed = obstacle.lasting
                    if (refusal.nodes & ~closed).any():
                        found.curable.append(obstacle)
                if closed is not None:
                    found.closed[closed] = True
                    if not refusal.cure & Cure.PLACEMENT:
                        found.closed_for_good[closed] = True
        return found

    def _obstacle(self, refusal: Blocked) -> Obstacle:
        work.spend(8 * self._all_nodes.pass_ticks)
        blockers = refusal.blockers()
        if blockers.key not in self._removable:
            self._removable[blockers.key] = Removable(blockers, self.candidates, self._all_nodes)
        return Obstacle(refusal, blockers, self._removable[blockers.key])

    def _bar(self, peers: Peers) -> None:
        curable, barred, for_good = self.obstacles(peers)
        if self.plain(peers) and not curable and not barred.any():
            self._unhindered.add(peers)
        if (barred != for_good).any() and self._may_be_helped(peers, barred):
            barred = for_good
        if barred.any():
            self._barred[peers] = barred

    def _may_be_helped(self, peers: Peers, closed: Mask) -> bool:
        """Whether placing some pod could open a node. Peers can help each other only if the first finds a node."""
        helps_itself = False
        for helper in self.helpers(peers):
            if helper is not peers:
                return True
            helps_itself = len(peers.pods) > 1
        opened = self.after_evictions(self.scope.where(~self.scope.pick(closed)))
        return helps_itself and bool(self.room(peers, opened).any())
