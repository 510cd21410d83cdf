"""Works out, for a goal that does not fit, what would have to change."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.arrays import PLENTY, Mask
from py_scheduler.engine.nodes.cluster import Cluster
from py_scheduler.engine.nodes.coupling import UNCOUPLED
from py_scheduler.engine.nodes.layout import Layout
from py_scheduler.engine.nodes.plugin import Change, Cure
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.room.occupancy import NodesAfterEvictions, Occupancy, PodClasses
from py_scheduler.engine.search.bounds import fewest_pods
from py_scheduler.engine.search.goal import Goal
from py_scheduler.engine.search.problem import Peers, Problem
from py_scheduler.model.terms import PodMatch


class Evictable(NamedTuple):
    """The pods whose room a root may count on: those under a priority, of these schedulers or under another."""

    below: int
    schedulers: frozenset[str]
    others_below: float


def usable_nodes(cluster: Cluster, evictable: Evictable | None) -> Nodes:
    """The nodes, with all the room that a root could get by evicting."""
    nodes = Nodes(cluster)
    if evictable is None:
        return nodes
    below, schedulers, others_below = evictable
    present = cluster.index(PodClasses).present
    lower = {
        each
        for each in present
        if each.priority < (below if each.scheduler in schedulers else min(below, others_below))
    }
    if not lower:
        return nodes
    cluster.index(Occupancy)  # now, since reading the nodes may not be interrupted
    return NodesAfterEvictions.of(nodes, [each for each in present if each in lower or each.terminating])


@dataclass(frozen=True, kw_only=True)
class RoomWanted:
    """The goal can't fit unless there are so many places, each with these resources free."""

    requests: dict[str, int]
    places: int
    layout: Layout
    allowed: Mask
    topology: str | None  # all the places must be in one domain of this label
    evictable: Evictable | None
    # There are too few now, so nothing matters but more of them. Otherwise something else is in the way too.
    short: bool
    # Only room that comes free on an allowed node can help, apart from the pods that `Awaited` selects.
    local: bool


@dataclass(frozen=True, kw_only=True)
class Awaited:
    changes: Change  # any change of these kinds could help
    room: RoomWanted | None = None  # stands for the departures and node changes that are not in `changes`
    arrivals: frozenset[PodMatch] = frozenset()  # select the pods whose coming could help
    departures: frozenset[PodMatch] = frozenset()  # and those whose leaving could, on whichever node

    @property
    def selected(self) -> Change:
        """The kinds of change that the selectors look at."""
        arrivals = Change.POD_ARRIVED if self.arrivals else Change.NONE
        return arrivals | Change.POD_LEFT if self.departures else arrivals


def awaited(problem: Problem, evictable: Evictable | None) -> Awaited:
    """It errs on the side of waking: every change that could let the goal fit is covered."""
    changes = wakes(problem)
    couplings = [peers.coupling for peers in problem.peers]
    unknown = problem.has_unknown_rules
    selectors = frozenset(match for coupling in couplings for match in coupling.selectors)
    arrivals: frozenset[PodMatch] = frozenset()
    if changes & Change.POD_ARRIVED and not unknown and not any(each.shared_supply for each in couplings):
        changes, arrivals = changes & ~Change.POD_ARRIVED, selectors
    if not changes & Change.POD_LEFT:
        return Awaited(changes=changes, arrivals=arrivals)
    if not unknown and _lacks_more_than_room(problem):
        return Awaited(changes=changes & ~Change.POD_LEFT, arrivals=arrivals)
    room = _room_wanted(problem, evictable)
    if room is None:
        return Awaited(changes=changes, arrivals=arrivals)
    changes &= ~Change.POD_LEFT
    # A node's labels matter beyond that node where they put other pods in a domain, or fix the goal's own.
    if not any(goal.pinned for goal in problem.goal.walk()) and (room.short or not (selectors or unknown)):
        changes &= ~Change.NODE
    if room.short:
        return Awaited(changes=changes, room=room)
    return Awaited(changes=changes, room=room, arrivals=arrivals, departures=selectors)


def wakes(problem: Problem) -> Change:
    """The kinds of change that could let a goal fit."""
    goal = problem.goal
    lone = goal.leaf and len(goal.pods) == 1 and goal.topology is None
    changes = Change.NODE if lone else Change.NODE | Change.POD_LEFT
    for peers in work.each(problem.peers, 100):
        for plugin in problem.rules.applicable(peers.pod.shape).filters:
            refusals = [r for r in plugin.filter(peers.pod, problem.scope) if not lone or r.nodes.any()]
            # Among several pods, a filter that refuses nothing now may do so once some of them are placed.
            if refusals or not (lone or plugin.coupling(peers.pod.shape) is UNCOUPLED):
                changes |= plugin.wakes
            if any(refusal.cure & Cure.PLACEMENT for refusal in refusals):
                changes |= Change.POD_ARRIVED
    return changes


def _needed(problem: Problem) -> dict[Peers, int]:
    return problem.least(problem.goal) if problem.goal.missing else {}


def _lacks_more_than_room(problem: Problem) -> bool:
    """Whether some pod that the goal needs has no node, however many other pods leave."""
    for peers in _needed(problem):
        coupling = peers.coupling
        if not peers.requests.keys() <= set(problem.scope.layout.resources):
            return True
        # A pod that selects itself may become the first of its set, once the others have left.
        if coupling.shared_supply or (coupling.needs and peers.meets_own_needs):
            continue
        curable = Cure.EVICTION | Cure.PLACEMENT if problem.needs_other_pods(peers) else Cure.EVICTION
        if not problem.rules.feasible(peers.pod, problem.scope, curable).any():
            return True
    return False


def _room_wanted(problem: Problem, evictable: Evictable | None) -> RoomWanted | None:
    """The scarcest kind of place if one is too scarce, and otherwise places for the smallest of the pods."""
    goal, nodes = problem.goal, usable_nodes(problem.cluster, evictable)
    # The domain of a basic group above the goal depends on its other roots, which may leave from any node.
    in_basic_domain = any(part.topology and (part.context or part.ref.kind == "Pod") for part in goal.walk())
    while goal.context:
        goal = goal.children[0]
    domain = goal if goal.missing and not in_basic_domain else Goal(ref=goal.ref)
    in_domain = nodes.everywhere()
    if domain.topology:
        in_domain = nodes.has_label(domain.topology, *filter(None, [domain.pinned]))
    topology = None if domain.pinned else domain.topology

    def wanted(requests: dict[str, int], places: int, allowed: Mask, *, short: bool) -> RoomWanted | None:
        far = any(peers.coupling.unknown or peers.coupling.shared_supply for peers in problem.peers)
        if not requests:
            return None
        return RoomWanted(
            requests=requests,
            places=places,
            layout=nodes.layout,
            allowed=allowed,
            topology=topology,
            evictable=evictable,
            short=short,
            local=short or not (far or in_basic_domain),
        )

    needed, anywhere = _needed(problem), np.zeros(len(nodes), np.bool_)
    for peers in work.each(problem.peers, 100):
        allowed = in_domain & ~problem.rules.statically_refused(peers.pod, nodes)
        if peers in needed and _most_places(peers, nodes, allowed, topology) < needed[peers]:
            return wanted(dict(peers.requests), needed[peers], allowed, short=True)
        anywhere |= allowed
    smallest = {name: min(peers.requests.get(name, 0) for peers in problem.peers) for name in problem.peers[0].requests}
    places = fewest_pods(goal) if goal.missing else 1
    known = nodes.layout.resources
    return wanted(
        {name: amount for name, amount in smallest.items() if amount and name in known}, places, anywhere, short=False
    )


def _most_places(peers: Peers, nodes: Nodes, allowed: Mask, topology: str | None) -> int:
    room = allowed * PLENTY
    for resource, amount in peers.requests.items():
        room = np.minimum(room, np.maximum(nodes.free(resource), 0) // amount)
    return int(nodes.layout.domains(topology).total(room).max() if topology else room.sum())
