"""A pod runs where its allocated claims can be used, and where its other claims can all get devices.

The score favours the nodes that serve earlier alternatives of `firstAvailable`.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from py_scheduler.engine.devices.catalog import CATALOG, Catalog
from py_scheduler.engine.nodes.allocator import Allocator
from py_scheduler.engine.nodes.arrays import Floats, Ints, Mask
from py_scheduler.engine.nodes.cluster import Cluster, Grant
from py_scheduler.engine.nodes.coupling import Coupling
from py_scheduler.engine.nodes.plugin import MAX_SCORE, Change, Cure, Filter, Refusal, Score, ShapePlugin, Shortage
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model.devices.claims import MOST_USERS, Allocation, Claim
from py_scheduler.model.devices.demands import Demand
from py_scheduler.model.devices.shelves import NO_SHELF
from py_scheduler.model.nodes import Node
from py_scheduler.model.pods import Pod
from py_scheduler.model.shapes import Shape
from py_scheduler.plugins.devices.allocations import allocation_of
from py_scheduler.plugins.devices.answers import (
    MOST_ROOM,
    RANK,
    REFUSAL,
    ROOM,
    SERIAL,
    Answers,
    AnswersByOrder,
    Order,
    menus,
    spec_of,
)
from py_scheduler.plugins.devices.charges import grant_for, listed_grants
from py_scheduler.plugins.devices.menu import Question, listed_amount
from py_scheduler.plugins.devices.taken import TakenDevices

NO_DEMAND = Demand()
_SHARED_SUPPLY = Coupling(shared_supply=True)


class _Claims(NamedTuple):
    """A pod's claims as they stand in a cluster, by their positions."""

    shared: dict[int, Claim]
    allocated: dict[int, Allocation]
    answers: Answers  # for all the others


class DynamicResources(ShapePlugin, Allocator, Score):
    wakes = Change.NODE | Change.POD_LEFT | Change.OBJECT

    def applies(self, shape: Shape) -> bool:
        return shape.resource_claims or shape.devices is not None

    def coupling(self, shape: Shape) -> Coupling:
        return _SHARED_SUPPLY

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        if (demand := pod.shape.devices) is None:
            yield Refusal(nodes.everywhere(), "node(s) can't be checked until the pod's claims are known")
            return
        cluster, layout = nodes.cluster, nodes.layout
        shared, allocated, answers = _claims(pod, cluster)
        for position, claim in shared.items():
            name, cure = claim.ref.name, Cure.NONE if claim.lasting else Cure.EVICTION
            if cluster.index(TakenDevices).users_of(claim) >= MOST_USERS:
                yield Refusal(
                    nodes.everywhere(), f"node(s) can't add to the {MOST_USERS} pods of claim {name}", Cure.EVICTION
                )
            if position in allocated and (reach := allocated[position].nodes):
                far = ~layout.memo(("claim", reach), partial(layout.in_any_term, reach))
                yield Refusal(nodes.pick(far), f"node(s) can't reach the devices that claim {name} already has", cure)
        for resource, amount in demand.listed:
            has, free = _listed(resource, nodes)
            yield Shortage.of(resource, (has > 0) & (free < amount))
        numbers = nodes.pick(answers.table[REFUSAL])
        for number, (reason, curable) in enumerate(answers.refusals):
            yield Refusal(numbers == number, reason, Cure.EVICTION if curable else Cure.NONE)

    def room(self, pod: Pod, nodes: Nodes, room: Ints) -> Ints:
        if (demand := pod.shape.devices) is None:
            return room
        for resource, amount in demand.listed:
            has, free = _listed(resource, nodes)
            room = np.where(has > 0, np.minimum(room, np.maximum(has if nodes.evicting else free, 0) // amount), room)
        most: Ints = _claims(pod, nodes.cluster).answers.table[MOST_ROOM if nodes.evicting else ROOM]
        return np.minimum(room, nodes.pick(most))

    def most(self, pod: Pod, nodes: Nodes, room: Ints, others: Sequence[Pod]) -> int | None:
        taken = nodes.cluster.index(TakenDevices)
        claims = _claims(pod, nodes.cluster).shared.values()
        return min((max(0, MOST_USERS - taken.users_of(claim)) for claim in claims), default=None)

    def traits(self, pod: Pod, nodes: Nodes) -> Iterator[Ints | Mask]:
        yield nodes.pick(_claims(pod, nodes.cluster).answers.table[SERIAL])
        yield nodes.pick(nodes.layout.split("devices in common", _in_common).ids)
        for resource, _ in (pod.shape.devices or NO_DEMAND).listed:
            yield _listed(resource, nodes)[1]

    def allocate(self, pod: Pod, node: str, cluster: Cluster) -> list[Grant]:
        """A claim gets no grant on a node that refuses it."""
        demand, at = pod.shape.devices, cluster.layout.position.get(node)
        if demand is None or at is None:
            return []
        shared, allocated, answers = _claims(pod, cluster)
        answer, count, allocations = answers.by_node[at], len(demand.needs), dict(allocated)
        if answer and answer.choices is not None:
            devices = (cluster.nodes[node].devices or NO_SHELF).devices
            for index, position in enumerate([each for each in range(count + 1) if each not in allocated]):
                if (choices := [each for each in answer.choices if each.claim == index]) or position < count:
                    allocations[position] = allocation_of(choices, devices, node)
        catalog = cluster.objects.get(CATALOG, Catalog) or Catalog()
        grants: list[Grant] = [
            grant_for(demand, position, found, shared.get(position), catalog, joins=position in allocated)
            for position, found in sorted(allocations.items())
        ]
        return grants + listed_grants(pod.shape, cluster.nodes[node])

    def order_matters(self, pods: Sequence[Pod], nodes: Nodes) -> bool:
        """It doesn't if the devices fall into sets within which no request tells them apart."""
        demands = [pod.shape.devices for pod in pods if pod.shape.devices]
        if len(demands) < 2:
            return False
        specs = {spec for each in set(demands) for spec in (*(need.spec for need in each.needs), spec_of(each.served))}
        if any(spec.constraints or len(spec.asks) > len(spec.requests) for spec in specs):
            return True
        ids, found = menus(Question.of(sorted(specs, key=repr)), nodes.layout)
        for number in np.unique(nodes.pick(ids)).tolist():
            menu, offered = found[number], {offer.able for offer in found[number].offers}
            if menu.draws or menu.capacities or any(one & other for one, other in combinations(offered, 2)):
                return True
        return bool(nodes.pick(nodes.layout.split("devices in common", _in_common).ids).any())

    def score(self, pod: Pod, nodes: Nodes) -> Floats | None:
        if not any(
            len(request) > 1 for need in (pod.shape.devices or NO_DEMAND).needs for request in need.spec.requests
        ):
            return None
        ranks = nodes.pick(_claims(pod, nodes.cluster).answers.table[RANK])
        worst, best = int(ranks.max()), int(ranks.min())
        return (worst - ranks) * (MAX_SCORE / (worst - best)) if worst > best else None


class WithoutDevices(ShapePlugin, Filter):
    """For a profile that allocates no devices: a resource that only a class serves on a node is not for its pods."""

    static = True
    wakes = Change.NODE

    def applies(self, shape: Shape) -> bool:
        return bool(shape.extended)

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        for resource in dict.fromkeys(each.resource for each in pod.shape.extended):
            served = (nodes.allocatable(resource) > 0) & (_listed_amounts(resource, nodes) == 0)
            yield Refusal(served, f"node(s) serve {resource} only through DynamicResources, which is off")


def _claims(pod: Pod, cluster: Cluster) -> _Claims:
    demand, taken = pod.shape.devices or NO_DEMAND, cluster.index(TakenDevices)
    named = ((at, cluster.objects.get(need.shared, Claim)) for at, need in enumerate(demand.needs) if need.shared)
    shared = {at: claim for at, claim in named if claim}
    allocated = {at: found for at, claim in shared.items() if (found := taken.allocation_of(claim))}
    needs = tuple(need for at, need in enumerate(demand.needs) if at not in allocated) if allocated else demand.needs
    return _Claims(shared, allocated, cluster.index(AnswersByOrder).of(Order(needs, demand.served)))


def _listed(resource: str, nodes: Nodes) -> tuple[Ints, Ints]:
    """What each node lists of a resource itself, and how much of that is free."""
    has = _listed_amounts(resource, nodes)
    return has, has - nodes.pick(nodes.cluster.index(TakenDevices).listed_use[resource].column(nodes.layout))


def _listed_amounts(resource: str, nodes: Nodes) -> Ints:
    return nodes.pick(nodes.layout.each(("listed", resource), lambda node: listed_amount(node, resource), np.int64))


def _in_common(node: Node) -> object:
    """What a node's devices have in common with other nodes': the same devices, or the same counters. Mostly None."""
    shelf = node.devices or NO_SHELF
    spanning = tuple(key for key, pool in shelf.local.pools.items() if pool.counters and len(pool.reaches) > 1)
    return (shelf.remote, spanning and node.name) if spanning or shelf.remote.devices else None
