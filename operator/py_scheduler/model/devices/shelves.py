"""The devices that a node can use. Each has a position there, so that a set of them is the bits of an integer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from py_scheduler.model.devices.amounts import amount
from py_scheduler.model.devices.slices import Counter, Device, PoolKey, Reach
from py_scheduler.model.selectors import Record


@dataclass(frozen=True, eq=False, slots=True)
class Pool:
    """The latest generation of one driver's pool."""

    key: PoolKey
    devices: dict[str, Device]
    counters: dict[Counter, int]
    reaches: frozenset[Reach]
    usable: bool  # it is complete and valid

    def capacity(self, device: str) -> dict[str, int]:
        return {name: amount(each.value) for name, each in self.devices[device].capacity.items()}


class Selected(NamedTuple):
    """What a selector says of the devices of one part."""

    matches: int = 0
    failures: tuple[tuple[str, int], ...] = ()  # each way in which it failed, and on which devices


class Part:
    """A node's own devices, or those that it reaches from afar. Nodes that reach the same ones share that part."""

    __slots__ = ("__weakref__", "counters", "devices", "plain", "pools", "position", "selected")

    def __init__(self, pools: Sequence[Pool] = (), devices: Sequence[Device] = ()) -> None:
        self.pools = {pool.key: pool for pool in pools}
        self.devices = tuple(devices)
        self.position = {(device.pool, device.name): at for at, device in enumerate(devices)}
        self.counters = tuple(dict.fromkeys((each.pool, counter) for each in devices for counter, _ in each.counters))
        # Whether only selectors and other claims can keep a request from a device.
        self.plain = all(pool.usable for pool in pools) and not any(
            each.taints or each.shareable or each.counters or each.unreadable for each in devices
        )
        self.selected: dict[str, Selected] = {}  # a cache; see `engine/devices/selection.py`


NO_PART = Part()


class Shelf(Record, frozen=True):
    """The positions of the local devices come first."""

    local: Part = NO_PART
    remote: Part = NO_PART
    counted: dict[str, int] = {}  # what the local devices add to the node's allocatable resources

    @property
    def devices(self) -> tuple[Device, ...]:
        return self.local.devices + self.remote.devices


NO_SHELF = Shelf()


def copy_for(shelf: Shelf, node: str) -> Shelf:
    """The shelf of a further node with the same hardware, for asking what it would change."""
    keys = {key: PoolKey(key.driver, f"{key.name}+{node}") for key in shelf.local.pools}
    devices = [replace(each, pool=keys[each.pool], reach=Reach(node)) for each in shelf.local.devices]
    pools = [
        Pool(new, {each.name: each for each in devices if each.pool == new}, old.counters, frozenset(), old.usable)
        for old, new in zip(shelf.local.pools.values(), keys.values(), strict=True)
    ]
    return replace(shelf, local=Part(pools, devices))


def positions(devices: int) -> Iterator[int]:
    """The positions in a set, the lowest first."""
    while devices:
        lowest = devices & -devices
        yield lowest.bit_length() - 1
        devices ^= lowest
