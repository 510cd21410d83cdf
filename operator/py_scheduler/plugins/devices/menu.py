"""What one node's devices offer to some claims, whoever uses them now. Nodes with like hardware get equal menus.

A set of devices is an integer whose bits are positions on the node's shelf.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from py_scheduler.engine import work
from py_scheduler.engine.devices.selection import selected
from py_scheduler.model.devices.amounts import amount
from py_scheduler.model.devices.claims import ClaimSpec, Wanted
from py_scheduler.model.devices.shelves import NO_SHELF, Selected, Shelf, positions
from py_scheduler.model.devices.slices import Attribute, Device
from py_scheduler.model.nodes import Node
from py_scheduler.model.selectors import Record

Vector = tuple[int, ...]  # an amount for each capacity of one device, in order of name
_NONE_SELECTED = Selected()


class Question(Record, frozen=True, cache_hash=True):
    """All of some claims that their menu depends on. Counts are not part of it."""

    wanted: tuple[Wanted, ...]
    attributes: tuple[str, ...]
    resources: tuple[str, ...]  # extended ones, which a node may list itself

    @classmethod
    def of(cls, specs: Iterable[ClaimSpec], resources: Iterable[str] = ()) -> "Question":
        specs = list(specs)
        wanted = dict.fromkeys(ask.wanted for spec in specs for ask in spec.asks)
        attributes = dict.fromkeys(rule.attribute for spec in specs for rule in spec.constraints)
        return cls(tuple(wanted), tuple(attributes), tuple(resources))


class Offer(NamedTuple):
    """The devices that would do for one `Wanted`, after each of its conditions in turn."""

    in_class: int
    selected: tuple[int, ...]  # after each of its own selectors
    large_enough: int
    tolerated: int
    able: int  # without those that we can't allocate, or whose pool we can't use
    takes: tuple[tuple[int, Vector], ...]  # by the position of each shareable device
    failure: str  # how a selector failed on some device


class Menu(Record, frozen=True, cache_hash=True):
    offers: tuple[Offer, ...]  # as in the question
    alike: tuple[tuple[int, ...], ...]  # for each attribute, the sets of devices that have one value
    listed: tuple[bool, ...]  # for each resource, whether the node lists it itself
    capacities: tuple[tuple[int, Vector], ...] = ()  # by the position of each shareable device
    # By the position of each device that draws on counters: indexes into `Stock.counters`, with the amounts.
    draws: tuple[tuple[int, tuple[tuple[int, int], ...]], ...] = ()
    unusable_pool: bool = False


def listed_amount(node: Node, resource: str) -> int:
    """What the node itself says that it has, as it does with a device plugin."""
    return node.allocatable.get(resource, 0) - (node.devices or NO_SHELF).counted.get(resource, 0)


def menu_of(question: Question, node: Node) -> Menu:
    shelf = node.devices or NO_SHELF
    work.spend(3 + 3 * len(question.wanted))
    offers = tuple([_offer(wanted, shelf) for wanted in question.wanted])
    alike = tuple([_alike(attribute, shelf) for attribute in question.attributes])
    listed = tuple([listed_amount(node, resource) > 0 for resource in question.resources])
    if shelf.local.plain and shelf.remote.plain:
        return Menu(offers, alike, listed)
    devices, counters = list(enumerate(work.each(shelf.devices, 2))), shelf.local.counters + shelf.remote.counters
    index = {key: at for at, key in reversed(list(enumerate(counters)))}
    return Menu(
        offers,
        alike,
        listed,
        tuple((at, _vector(each)) for at, each in devices if each.shareable),
        tuple(
            (at, tuple((index[each.pool, counter], drawn) for counter, drawn in each.counters))
            for at, each in devices
            if each.counters
        ),
        not all(pool.usable for part in (shelf.local, shelf.remote) for pool in part.pools.values()),
    )


def _offer(wanted: Wanted, shelf: Shelf) -> Offer:
    local, remote = shelf.local, shelf.remote
    left, failure = (1 << (len(local.devices) + len(remote.devices))) - 1, ""
    stages = [left]
    for text in wanted.class_selectors + wanted.selectors:
        if left:
            near, far = selected(local, text), selected(remote, text) if remote.devices else _NONE_SELECTED
            if not failure and (near.failures or far.failures):  # only on devices that are still in the running
                failures = (*near.failures, *((how, devices << len(local.devices)) for how, devices in far.failures))
                failure = next((how for how, devices in failures if devices & left), "")
            left &= near.matches | far.matches << len(local.devices)
        stages.append(left)
    in_class, *narrowed = stages[len(wanted.class_selectors) :]
    if local.plain and remote.plain and not wanted.capacity:
        return Offer(in_class, tuple(narrowed), left, left, left, (), failure)
    devices, pools = shelf.devices, local.pools | remote.pools
    large = tolerated = able = 0
    takes = []
    for at in work.each(positions(left), 3):
        device = devices[at]
        if (taken := _taken(wanted, device)) is None:
            continue
        large |= 1 << at
        if all(any(each.tolerates(taint) for each in wanted.tolerations) for taint in device.taints):
            tolerated |= 1 << at
            able |= (pools[device.pool].usable and not device.unreadable) << at
        if device.shareable:
            takes.append((at, taken))
    return Offer(in_class, tuple(narrowed), large, tolerated, able, tuple(takes), failure)


def _taken(wanted: Wanted, device: Device) -> Vector | None:
    """What the request would take of each capacity. None if the device is too small for it."""
    asked = dict(wanted.capacity)
    if not asked.keys() <= device.capacity.keys():
        return None
    taken = []
    for name, capacity in sorted(device.capacity.items()):
        part = capacity.taken_by(asked.get(name))
        if part is None or part > amount(capacity.value):
            return None
        taken.append(part)
    return tuple(taken)


def _vector(device: Device) -> Vector:
    return tuple(amount(capacity.value) for _, capacity in sorted(device.capacity.items()))


def _alike(attribute: str, shelf: Shelf) -> tuple[int, ...]:
    sets: defaultdict[Attribute | None, int] = defaultdict(int)
    work.spend(len(devices := shelf.devices) / 3)
    for at, device in enumerate(devices):
        sets[device.attributes.get(attribute)] |= 1 << at
    sets.pop(None, None)
    return tuple(sets.values())
