"""Room that is held for a gang's vacancies can be borrowed too, and is then taken back without an eviction."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from py_scheduler.engine import work
from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.room.group_stakes import subtree_of
from py_scheduler.engine.sharing.account import Account, Amounts, amounts
from py_scheduler.engine.sharing.shares import Shares
from py_scheduler.engine.vacancies.home import Home
from py_scheduler.engine.world import World
from py_scheduler.model.fair_queues import Key
from py_scheduler.model.meta import Ref


@dataclass
class _Known:
    """What has been worked out for one hold."""

    held: Sequence[Placement]
    charged_at: int = -1  # the revision of the shares
    charges: Amounts = field(default_factory=amounts)
    started_at: int = -1  # the revision of the gang's account
    start: float = math.inf


class HeldRoom:
    """It is asked before every attempt of another queue's roots, and again whenever that was interrupted.

    So what grows with the gang is never interrupted, and is remembered.
    """

    def __init__(self, world: World) -> None:
        self._world = world
        self._known: dict[Ref, _Known] = {}  # by home

    def reclaimable_at(
        self, home: Home, held: Sequence[Placement], account: Account, asked: Collection[Key], shares: Shares
    ) -> float:
        """When the gang has had its minimum run time. Never, unless the room borrows something that is `asked` for."""
        known = self._known_of(home, held)
        if known.charged_at != shares.revision:
            with work.allowance():
                known.charged_at, known.charges = shares.revision, shares.charges((pod, node) for pod, node, _ in held)
        keys = (key for key in known.charges if key in asked and key in account.entitled)
        if not any(account.use[key] + known.charges[key] > account.entitled[key] for key in keys):
            return math.inf
        if known.started_at != account.revision:
            gang = subtree_of(home.group, self._world)
            starts = list(map(shares.start_of, gang.bound())) if gang else []
            work.count(len(starts) / 2)
            known.started_at, known.start = account.revision, min(starts, default=home.since)
        return known.start + account.min_runtime

    def _known_of(self, home: Home, held: Sequence[Placement]) -> _Known:
        homes = self._world.homes.by_ref
        if len(self._known) > 2 * len(homes):
            self._known = {ref: each for ref, each in self._known.items() if ref in homes}
        if home.ref not in self._known or self._known[home.ref].held is not held:
            self._known[home.ref] = _Known(held)
        return self._known[home.ref]
