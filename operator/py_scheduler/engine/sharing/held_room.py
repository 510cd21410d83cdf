"""Room that is held for a gang's vacancies can be borrowed too, and is then taken back without an eviction."""

import math
from collections.abc import Collection, Sequence

from py_scheduler.engine import work
from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.room.group_stakes import subtree_of
from py_scheduler.engine.sharing.account import Account
from py_scheduler.engine.sharing.shares import Shares
from py_scheduler.engine.vacancies.home import Home
from py_scheduler.engine.world import World
from py_scheduler.model.fair_queues import Key


def reclaimable_at(
    home: Home, held: Sequence[Placement], account: Account, asked: Collection[Key], shares: Shares, world: World
) -> float:
    """When the gang has had its minimum run time. Never, unless the room borrows something that is `asked` for."""
    charges = shares.charges((pod, node) for pod, node, _ in held)
    keys = (key for key in charges if key in asked and key in account.entitled)
    if not any(account.use[key] + charges[key] > account.entitled[key] for key in keys):
        return math.inf
    gang = subtree_of(home.group, world)
    members = work.each(list(gang.bound()), 0.5) if gang else ()
    return min(map(shares.start_of, members), default=home.since) + account.min_runtime
