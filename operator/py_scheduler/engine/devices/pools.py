"""Makes a pool from its slices. Only those of the latest generation count, even while some are still missing."""

from collections.abc import Collection

from msgspec.structs import replace

from py_scheduler.model.devices.shelves import Pool
from py_scheduler.model.devices.slices import Counter, Device, Slice, TaintRule


def pool_of(slices: Collection[Slice], rules: Collection[TaintRule]) -> Pool:
    generation = max(each.generation for each in slices)
    latest = sorted((each for each in slices if each.generation == generation), key=lambda each: each.ref)
    listed = [device for each in latest for device in each.devices]
    sets = [counter_set for each in latest for counter_set in each.counter_sets]
    devices = {device.name: _tainted(device, rules) for device in listed}
    counters = {Counter(owner, name): amount for owner, amounts in sets for name, amount in amounts.items()}
    complete = len(latest) == latest[0].slices_in_pool
    valid = (
        len(devices) == len(listed)
        and len(dict(sets)) == len(sets)
        and all(counter in counters for device in listed for counter, _ in device.counters)
    )
    return Pool(latest[0].pool, devices, counters, frozenset(device.reach for device in listed), complete and valid)


def _tainted(device: Device, rules: Collection[TaintRule]) -> Device:
    added = tuple(rule.taint for rule in rules if rule.applies(device))
    return replace(device, taints=device.taints + added) if added else device
