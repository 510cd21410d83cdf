"""The queues at one moment, for their status, the metrics and the CLI."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from py_scheduler.engine.sharing.account import Account, amounts
from py_scheduler.engine.sharing.shares import Shares
from py_scheduler.model import quantity
from py_scheduler.model.fair_queues import FairQueue, History, Key, QueueStatus, ShareStatus
from py_scheduler.model.meta import Condition
from py_scheduler.model.text import counted

READY = "Ready"
FORGOTTEN = 1e-6  # a history that is not worth storing


class Share(NamedTuple):
    guaranteed: int
    limit: int | None
    entitled: int
    used: int
    borrowed: int  # what it uses beyond its entitlement
    waiting: int


class QueuePicture(NamedTuple):
    queue: FairQueue  # that of an implicit queue has no UID
    level: int  # from 0
    pods: int  # that run in it or in its implicit leaf
    shares: Mapping[Key, Share]
    ready: Condition
    weight: float  # after history
    history: History | None

    @property
    def status(self) -> QueueStatus:
        """The condition comes without a time."""
        return QueueStatus(
            observed_generation=self.queue.generation,
            conditions=(self.ready,),
            shares=tuple(_spelled(key, share) for key, share in self.shares.items()),
            effective_weight=f"{self.weight:.3g}",
            history=self.history,
        )


def pictures(shares: Shares) -> Iterator[QueuePicture]:
    """Each comes before its children. A parent's implicit leaf is left out while it has no work."""
    stack = [account for account in reversed(shares.hierarchy.accounts.values()) if account.parent is None]
    while stack:
        account = stack.pop()
        stack += (each for each in reversed(account.children) if not each.implicit or _has_work(each))
        use, stepped = shares.histories.of(account), shares.histories.stepped
        history = History(float(f"{use:.6g}"), datetime.fromtimestamp(stepped, UTC)) if use > FORGOTTEN else None
        weight = account.spec.weight if account.broken else account.weight
        found = _shares(account, shares)
        yield QueuePicture(account.spec, len(account.path) - 1, _pods(account), found, _ready(account), weight, history)


def _shares(account: Account, shares: Shares) -> dict[Key, Share]:
    waiting = amounts(each for leaf in account.leaves() for each in leaf.waiting.items())
    keys = {
        *account.guaranteed,
        *account.limits,
        *(key for some in (account.use, waiting) for key in some if some[key]),
    }
    found = {}
    for key in sorted(keys & shares.stock.keys(), key=lambda key: ("/" not in key.resource, key)):
        used, entitled = account.use.get(key, 0), account.entitled.get(key, 0)
        borrowed = 0 if account.broken else max(0, used - entitled)
        found[key] = Share(
            account.guaranteed.get(key, 0), account.limits.get(key), entitled, used, borrowed, waiting[key]
        )
    return found


def _has_work(leaf: Account) -> bool:
    return bool(leaf.running) or any(leaf.waiting.values())


def _pods(account: Account) -> int:
    return len(account.running) + sum(len(child.running) for child in account.children if child.implicit)


def _ready(account: Account) -> Condition:
    if account.broken:
        reason, text = account.broken
        return Condition(READY, "False", reason, f"{text} Its work does not start, and what runs is left alone.")
    if account.spec.deleted is not None:
        pods = counted(_pods(account), "running pod")
        return Condition(READY, "False", "Deleting", f"It takes no new work, and goes with its {pods}.")
    if (key := account.overcommitted) and account.parent:
        left = f"{quantity.spell(key.resource, account.guaranteed[key])} {key}"
        text = (
            f"The guarantee of {account.parent.name} leaves it only {left}. It reclaims nothing until that is mended."
        )
        return Condition(READY, "False", "GuaranteeAboveParent", text)
    return Condition(READY, "True", READY, "It is valid.")


def _spelled(key: Key, share: Share) -> ShareStatus:
    spelled = {name: quantity.spell(key.resource, n) for name, n in share._asdict().items() if n is not None}
    return ShareStatus(resource=key.resource, model=key.model, **spelled)
