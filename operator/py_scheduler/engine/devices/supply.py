"""The pools, and each node's share of them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import reduce
from operator import and_
from weakref import WeakValueDictionary

from msgspec.structs import replace

from py_scheduler.engine.devices.catalog import Catalog, Sort, catalog_of, sorts_in
from py_scheduler.engine.devices.pools import pool_of
from py_scheduler.engine.devices.selection import selected
from py_scheduler.model.devices.shelves import NO_PART, Part, Pool, Shelf
from py_scheduler.model.devices.slices import DeviceClass, PoolKey, Reach, Slice, TaintRule
from py_scheduler.model.meta import Ref
from py_scheduler.model.nodes import Node

Reached = tuple[tuple[Pool, frozenset[Reach]], ...]


class Supply:
    """A method that takes a change returns the names of the nodes that must pass through `equip` again."""

    def __init__(self, nodes: Mapping[str, Node], accelerators: tuple[str, ...]) -> None:
        self.pools: dict[PoolKey, Pool] = {}
        self.catalog = Catalog()
        self._nodes = nodes
        self._accelerators = accelerators
        self._classes: dict[str, DeviceClass] = {}
        self._rules: dict[Ref, TaintRule] = {}
        self._slices: defaultdict[PoolKey, dict[Ref, Slice]] = defaultdict(dict)
        self._sorts: Counter[Sort] = Counter()  # in how many pools there are such devices
        self._sorts_in: dict[PoolKey, set[Sort]] = {}
        self._local: defaultdict[str, set[PoolKey]] = defaultdict(set)  # by node
        self._remote: set[PoolKey] = set()  # the pools with a device that is not one node's own
        self._parts: WeakValueDictionary[Reached, Part] = WeakValueDictionary()

    def equip(self, node: Node) -> Node:
        """The node with its devices as they are now."""
        if not self.pools and node.devices is None:
            return node
        before = node.devices.counted if node.devices else {}
        allocatable = {name: rest for name, has in node.allocatable.items() if (rest := has - before.get(name, 0))}
        own = frozenset([Reach(node.name)])
        local = self._part((key, own) for key in self._local.get(node.name, ()))
        remote = self._part((key, _reaches_from_afar(self.pools[key], node)) for key in self._remote)
        if local is NO_PART and remote is NO_PART:
            return node if node.devices is None else replace(node, devices=None, allocatable=allocatable)
        counts = ((resource, _count(local, each)) for resource, each in self.catalog.counted.items())
        counted = {resource: count for resource, count in counts if count}
        allocatable |= {resource: allocatable.get(resource, 0) + count for resource, count in counted.items()}
        return replace(node, devices=Shelf(local, remote, counted), allocatable=allocatable)

    def slice_changed(self, old: Slice | None, new: Slice | None) -> set[str]:
        if old:
            del self._slices[old.pool][old.ref]
        if new:
            self._slices[new.pool][new.ref] = new
        return self._renew({each.pool for each in (old, new) if each})

    def rule_changed(self, ref: Ref, old: TaintRule | None, new: TaintRule | None) -> set[str]:
        self._rules.pop(ref, None)
        self._rules |= {ref: new} if new else {}
        rules = [rule for rule in (old, new) if rule]
        pools = self.pools.items()
        return self._renew({key for key, pool in pools for r in rules if any(map(r.applies, pool.devices.values()))})

    def class_changed(self, name: str, new: DeviceClass | None) -> set[str]:
        self._classes.pop(name, None)
        self._classes |= {name: new} if new else {}
        for key, pool in self.pools.items():
            self._sort(key, pool)
        return self._renew_catalog()

    def _renew(self, keys: set[PoolKey]) -> set[str]:
        changed: set[str] = set()
        sorts = set(self._sorts)
        for key in keys:
            if old := self.pools.pop(key, None):
                changed |= self._file(old, present=False)
            if self._slices[key]:
                self.pools[key] = pool_of(self._slices[key].values(), self._rules.values())
                changed |= self._file(self.pools[key], present=True)
            else:
                del self._slices[key]
            self._sort(key, self.pools.get(key))
        return changed if sorts == set(self._sorts) else changed | self._renew_catalog()

    def _file(self, pool: Pool, *, present: bool) -> set[str]:
        """Returns the nodes that reach the pool."""
        owners = {reach.node for reach in pool.reaches if reach.node}
        for name in owners:
            (self._local[name].add if present else self._local[name].remove)(pool.key)
            if not self._local[name]:
                del self._local[name]
        if len(owners) == len(pool.reaches):
            return owners
        (self._remote.add if present else self._remote.remove)(pool.key)
        return owners | {name for name, node in self._nodes.items() if _reaches_from_afar(pool, node)}

    def _sort(self, key: PoolKey, pool: Pool | None) -> None:
        self._sorts -= Counter(self._sorts_in.pop(key, ()))
        if pool:
            self._sorts_in[key] = sorts_in(pool, self._classes.values())
            self._sorts.update(self._sorts_in[key])

    def _renew_catalog(self) -> set[str]:
        old, new = self.catalog, catalog_of(self._classes, self._sorts, self._accelerators)
        self.catalog = old if new == old else new
        return set() if new.counted == old.counted else set(self._local)

    def _part(self, reaches: Iterable[tuple[PoolKey, frozenset[Reach]]]) -> Part:
        """Pools with binding conditions come last, since their devices take longer to get."""
        found = [(self.pools[key], reached) for key, reached in reaches if reached]
        if not found:
            return NO_PART
        key = tuple(sorted(found, key=lambda each: each[0].key))
        if (part := self._parts.get(key)) is None:
            devices = [each for pool, reached in key for each in pool.devices.values() if each.reach in reached]
            devices.sort(key=lambda device: bool(device.binding_conditions))
            part = self._parts[key] = Part([pool for pool, _ in key], devices)
        return part


def _reaches_from_afar(pool: Pool, node: Node) -> frozenset[Reach]:
    return frozenset(reach for reach in pool.reaches if not reach.node and reach.includes(node.name, node.labels))


def _count(part: Part, device_class: DeviceClass) -> int:
    every = (1 << len(part.devices)) - 1
    return reduce(and_, (selected(part, text).matches for text in device_class.selectors), every).bit_count()
