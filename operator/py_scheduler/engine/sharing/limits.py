"""What the limits of a queue and its ancestors leave to one root."""

from collections.abc import Collection, Iterator, Mapping

from msgspec.structs import replace

from py_scheduler.engine.policy import Held, Limit
from py_scheduler.engine.sharing.account import Account, Amounts
from py_scheduler.engine.sharing.books import Entry
from py_scheduler.engine.sharing.shares import Shares
from py_scheduler.model.fair_queues import Key
from py_scheduler.model.pods import State


class PodsUnder(Collection[str]):
    """The UIDs of the pods that run in a queue or below it."""

    def __init__(self, account: Account, entries: Mapping[str, Entry]) -> None:
        self._account, self._entries = account, entries

    def __contains__(self, uid: object) -> bool:
        entry = self._entries.get(str(uid))
        return entry is not None and entry.state is State.BOUND and self._account in entry.choice.account.path

    def __iter__(self) -> Iterator[str]:
        return iter([uid for leaf in self._account.leaves() for uid in leaf.running])

    def __len__(self) -> int:
        return sum(len(leaf.running) for leaf in self._account.leaves())


def limits_over(
    leaf: Account, held: Held, reserved: Held, most: Mapping[str, int] | None, shares: Shares
) -> list[Limit]:
    """See `Policy.headroom`."""
    found = []
    for account in leaf.path:
        kept = held_under(account, held, shares) if held and account.limits else None
        for key, bound in account.limits.items():
            leaving = account.leaving.get(key, 0)
            left = bound - account.use.get(key, 0) - leaving - (kept[key] if kept else 0)
            if most is None or reserved or most.get(key.resource, 0) > left:
                pods = PodsUnder(account, shares.books.entries)
                limit = Limit(key.resource, left, account.name, key.model, shares.supply.label, leaving, pods)
                found.append(_after_reservations(limit, account, reserved, shares) if reserved else limit)
    return found


def share_a_limit(line: str, other: str, shares: Shares) -> bool:
    one, two = shares.hierarchy.accounts.get(line), shares.hierarchy.accounts.get(other)
    return one is not None and two is not None and any(each.limits and each in two.path for each in one.path)


def held_under(account: Account, held: Held, shares: Shares) -> Amounts:
    """What is held for the roots of a queue and of those below it."""
    accounts = shares.hierarchy.accounts
    inside = (some for order, some in held if order.line in accounts and account in accounts[order.line].path)
    return shares.charges_for(each for some in inside for each in some)


def _after_reservations(limit: Limit, account: Account, reserved: Held, shares: Shares) -> Limit:
    """Reservations take no more than is left, so a root behind them evicts only for itself."""
    key = Key(limit.resource, limit.model)
    claimed = {order: n for order, some in reserved if (n := held_under(account, [(order, some)], shares)[key])}
    if not claimed:
        return limit
    collected = min(sum(claimed.values()), max(0, limit.left))
    owed = sum(claimed.values()) - collected
    return replace(limit, left=limit.left - collected, reserved_for=min(claimed).ref, owed=owed)
