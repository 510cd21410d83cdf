"""Which of a queue's running units borrow: those that don't fit in its entitlement, by priority and then start."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator
from typing import NamedTuple

from py_scheduler.engine import work
from py_scheduler.engine.room.group_stakes import eviction_unit, subtree_of
from py_scheduler.engine.sharing.account import Account, Amounts, amounts
from py_scheduler.engine.world import World
from py_scheduler.model.fair_queues import Key
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod


class Unit(NamedTuple):
    """A lone pod, a gang's minimum, all that goes only whole, or one pod above a minimum."""

    priority: int
    start: float
    surplus: bool
    pods: list[Pod]
    charges: Amounts
    borrows: frozenset[Key] = frozenset()  # the keys in which it doesn't fit


def walk(account: Account, divided: Collection[Key], world: World, start_of: Callable[[Pod], float]) -> list[Unit]:
    """All its units, in the order in which they are protected."""
    entitled, running = account.entitled, dict(account.running)
    pods = list(filter(None, map(world.pods.get, running)))
    units = []
    for members, surplus in _units(pods, world, start_of):
        charges = amounts(each for pod in members for each in running[pod.uid] if each[0] in divided)
        priority, start = min(pod.priority for pod in members), min(map(start_of, members))
        work.spend(4 + 2 * len(members))
        units.append(Unit(priority, start, surplus, members, charges))
    protected, found = amounts(), []
    for unit in work.ordered(units, lambda unit: (-unit.priority, unit.start, unit.surplus, unit.pods[0].name), 3):
        work.spend(3)
        over = frozenset(key for key, n in unit.charges.items() if protected[key] + n > entitled.get(key, 0))
        for key, amount in unit.charges.items():
            # What borrows only a model is still within the resource's entitlement, and uses that up.
            if not over or (not key.model and all(each.model for each in over)):
                protected[key] += amount
        found.append(unit._replace(borrows=over) if over else unit)
    return found


def _units(pods: list[Pod], world: World, start_of: Callable[[Pod], float]) -> Iterator[tuple[list[Pod], bool]]:
    """Each with whether it is surplus."""
    by_leaf: defaultdict[Ref | None, list[Pod]] = defaultdict(list)
    for pod in work.each(pods, 0.5):
        by_leaf[world.forest.leaf_of.get(pod.uid)].append(pod)
    together: defaultdict[Hashable, list[Pod]] = defaultdict(list)
    for ref, members in work.each(by_leaf.items(), 5):
        leaf = subtree_of(ref, world) if ref else None
        gang, whole = (leaf.gang, eviction_unit(leaf)) if leaf else (None, None)
        if whole:
            together[whole if gang is None or whole.level < gang.level else gang] += members
        elif leaf and gang:
            members = work.ordered(members, lambda pod: (start_of(pod), pod.name), 1)
            together[gang] += members[: leaf.minimum]
            yield from (([pod], True) for pod in members[leaf.minimum :])
        else:
            yield from (([pod], False) for pod in members)
    yield from ((members, False) for members in together.values() if members)
