"""Makes a placement's grants, with what they take beyond the pod's requests. That counts against its queue's limits."""

from collections import Counter

from py_scheduler.engine.devices.catalog import Catalog
from py_scheduler.engine.devices.grants import DeviceGrant, ListedGrant
from py_scheduler.engine.devices.shaping import counts_of, unborrowed
from py_scheduler.engine.nodes.cluster import Grant
from py_scheduler.model.devices.claims import Allocation, Claim
from py_scheduler.model.devices.demands import Demand
from py_scheduler.model.nodes import Node
from py_scheduler.model.shapes import Shape
from py_scheduler.plugins.devices.menu import listed_amount


def grant_for(
    demand: Demand, position: int, allocation: Allocation, shared: Claim | None, catalog: Catalog, *, joins: bool
) -> DeviceGrant:
    """`joins` says that the claim had the allocation before this pod came."""
    if position == len(demand.needs):
        return DeviceGrant(position, allocation, "", tuple(unborrowed(demand, catalog).items()))
    need, more = demand.needs[position], Counter[str]()
    if not joins and not all(len(request) == 1 and request[0].count for request in need.spec.requests):
        more = counts_of(need.spec, allocation, catalog) - counts_of(need.spec, None, catalog)
    moved: tuple[tuple[str, int], ...] = ()
    if shared and not shared.lasting and need.counted == joins:
        moved = tuple((name, -n if joins else n) for name, n in counts_of(need.spec, None, catalog).items())
    return DeviceGrant(position, allocation, shared.uid if shared else "", tuple(more.items()), moved)


def listed_grants(shape: Shape, node: Node) -> list[Grant]:
    listed = shape.devices.listed if shape.devices else ()
    return [
        ListedGrant(resource, amount)
        for resource, amount in listed
        if resource not in shape.requests and listed_amount(node, resource)
    ]
