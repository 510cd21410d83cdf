"""Which resource each class of devices is counted as.

Bounds, packing, preemption and queues all work on a pod's requests and a node's allocatable resources. So a node gains
a resource for each class, and a pod requests as much of it as its claims ask for. These counts never refuse a pod that
fits; the DynamicResources filter decides the rest. That holds only for a class whose devices each belong to one node
and go to one claim, so no other class is counted.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from py_scheduler.engine.devices.selection import matches_all
from py_scheduler.model.accelerators import is_accelerator
from py_scheduler.model.devices.shelves import Pool
from py_scheduler.model.devices.slices import CLASS_RESOURCE, DeviceClass
from py_scheduler.model.meta import Ref

CATALOG = Ref("DeviceCatalog", "", "")


class Sort(NamedTuple):
    """Devices that are alike to the catalog."""

    classes: frozenset[str]
    countable: bool


@dataclass(frozen=True)
class Catalog:
    """It is kept among the cluster's objects, so that any lookup finds it."""

    classes: Mapping[str, DeviceClass] = field(default_factory=dict)
    counted_as: Mapping[str, str] = field(default_factory=dict)  # a resource, by class
    counted: Mapping[str, DeviceClass] = field(default_factory=dict)  # whose devices a node has, by resource
    serving: Mapping[str, DeviceClass] = field(default_factory=dict)  # by the extended resource that a pod may request
    ref: Ref = CATALOG
    uid: str = ""


def sorts_in(pool: Pool, classes: Collection[DeviceClass]) -> set[Sort]:
    return {
        Sort(
            frozenset(each.ref.name for each in classes if matches_all(each.selectors, device)),
            bool(device.reach.node) and not device.shareable,
        )
        for device in pool.devices.values()
    }


def catalog_of(classes: Mapping[str, DeviceClass], sorts: Iterable[Sort], accelerators: tuple[str, ...]) -> Catalog:
    sorts_of: dict[str, set[Sort]] = {}  # by each class that has devices
    for sort in sorts:
        for name in sort.classes:
            sorts_of.setdefault(name, set()).add(sort)
    newest_last = sorted(sorted(classes, reverse=True), key=lambda name: classes[name].created)
    winners = {classes[name].resource: name for name in newest_last if classes[name].resource}
    offered = {name: resource for resource, name in winners.items() if name in sorts_of}
    countable = sorted(name for name, found in sorts_of.items() if all(sort.countable for sort in found))
    own = {name: offered.get(name, CLASS_RESOURCE + name) for name in countable}

    def counted_under(name: str) -> str:
        """A class that only narrows a class of accelerators counts as that, or it would be a way around quotas."""
        wider = (other for other in countable if sorts_of[name] <= sorts_of[other])
        named = [other for other in wider if is_accelerator(own[other], accelerators) and name not in offered]
        return max(named, key=lambda other: (other in offered, len(sorts_of[other])), default=name)

    under = {name: counted_under(name) for name in countable}
    return Catalog(
        classes=dict(classes),
        counted_as={name: own[other] for name, other in under.items()},
        counted={own[name]: classes[name] for name in under.values()},
        serving={CLASS_RESOURCE + name: each for name, each in classes.items()}
        | {resource: classes[name] for name, resource in offered.items()},
    )
