"""What a set of allocations takes of each pool: whole devices, shares of their capacity, and counters."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from py_scheduler.model.devices import slices
from py_scheduler.model.devices.claims import Pick
from py_scheduler.model.devices.shelves import Pool
from py_scheduler.model.devices.slices import PoolKey


@dataclass(slots=True)
class Use:
    """Of one device. Held room may overlap with pods that are leaving, so a whole device can count twice."""

    whole: int = 0
    shares: int = 0
    amounts: dict[str, int] = field(default_factory=dict)


class Usage:
    def __init__(self) -> None:
        self._pools: dict[PoolKey, dict[str, Use]] = {}

    def add(self, picks: Iterable[Pick], change: int = 1) -> None:
        """Admin access takes nothing."""
        for pick in picks:
            if pick.admin:
                continue
            uses = self._pools.setdefault(pick.pool, {})
            use = uses.get(pick.device) or uses.setdefault(pick.device, Use())
            if pick.share is None:
                use.whole += change
            else:
                use.shares += change
                for name, amount in pick.share:
                    use.amounts[name] = use.amounts.get(name, 0) + change * amount
            if not (use.whole or use.shares):
                del uses[pick.device]
                if not uses:
                    del self._pools[pick.pool]

    def of(self, pool: PoolKey) -> Mapping[str, Use]:
        """By the name of each device that is in use."""
        return self._pools.get(pool, {})

    def drawn(self, pool: Pool) -> Counter[slices.Counter]:
        """A device draws on its counters once, however many share it."""
        drawn: Counter[slices.Counter] = Counter()
        for device in filter(None, map(pool.devices.get, self.of(pool.key))):
            for counter, amount in device.counters:
                drawn[counter] += amount
        return drawn

    def overdrawn(self, pick: Pick, pool: Pool) -> bool:
        """Whether more is taken than there is of a device that was added here, or of a counter that it draws on."""
        if pick.admin:
            return False
        use, device = self.of(pool.key)[pick.device], pool.devices[pick.device]
        if use.whole + bool(use.shares) > 1:
            return True
        if use.shares and any(use.amounts.get(name, 0) > has for name, has in pool.capacity(pick.device).items()):
            return True
        drawn = self.drawn(pool) if device.counters else {}
        return any(drawn[counter] > pool.counters.get(counter, 0) for counter, _ in device.counters)
