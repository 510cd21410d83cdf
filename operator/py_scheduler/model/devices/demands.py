"""What a pod asks for in devices, with its claims and their classes looked up. It is part of the pod's shape."""

from py_scheduler.model.devices.claims import ClaimSpec, Wanted
from py_scheduler.model.meta import Ref
from py_scheduler.model.selectors import Record


class Need(Record, frozen=True):
    """One claim. It is named only if that matters, so that pods with a claim each still share their shape."""

    spec: ClaimSpec
    shared: Ref | None = None  # set if other pods use the claim too, or its allocation is lasting
    counted: bool = True  # whether its devices are among this pod's requests. Of those that share it, one counts them


class Served(Record, frozen=True):
    """A request for an extended resource, which a class serves on the nodes that don't list the resource."""

    name: str  # of the request, in the claim that we make for the pod
    resource: str
    containers: tuple[str, ...]
    wanted: Wanted
    count: int


class Demand(Record, frozen=True, cache_hash=True):
    needs: tuple[Need, ...] = ()  # in the order of `Pod.claims`
    served: tuple[Served, ...] = ()
    # For each resource in `served`, what the pod takes of it on a node that does list it.
    listed: tuple[tuple[str, int], ...] = ()
