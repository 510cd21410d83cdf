"""Keeps the accounts and the entitlements current, for one hierarchy of queues."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from py_scheduler.engine import work
from py_scheduler.engine.devices.shaping import as_placed
from py_scheduler.engine.news import News
from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.nodes.plugin import Change
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.room.holds import Holds
from py_scheduler.engine.roots import root_of
from py_scheduler.engine.sharing import borrowers, division
from py_scheduler.engine.sharing.account import Account, Amounts, amounts
from py_scheduler.engine.sharing.books import POD_TICKS, Books
from py_scheduler.engine.sharing.hierarchy import Hierarchy
from py_scheduler.engine.sharing.history import Histories
from py_scheduler.engine.sharing.prospects import Prospects
from py_scheduler.engine.sharing.supply import Supply
from py_scheduler.engine.world import World
from py_scheduler.model.fair_queues import FairQueue, Key
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod
from py_scheduler.model.settings import Settings

TICKS_AT_ONCE = 1000
# With more queues than this, the order follows the demand with a delay of so many seconds a queue. Reclaim never does.
FEW_QUEUES, DELAY_PER_QUEUE = 32, 0.001
_MAY_CHANGE_WHAT_FITS = Change.NODE | Change.OBJECT


class Shares:
    def __init__(
        self,
        queues: list[FairQueue],
        world: World,
        holds: Holds,
        rules: Mapping[str, Rules],
        settings: Settings,
        histories: Histories,
    ) -> None:
        self.hierarchy = Hierarchy(queues, world.cluster.objects)
        self.supply = Supply(world.cluster, rules, settings, (key for queue in queues for key in queue.quotas))
        self.books = Books(world, self.hierarchy, self.supply)
        self.stock: dict[Key, int] = {}  # what all nodes have of each key that is divided
        self.histories = histories
        self.revision = 0  # rises with the quotas and the entitlements
        self.complete = False  # every pod has been charged at least once
        self.stale: set[str] = set(world.pods)  # UIDs
        self._world, self._holds = world, holds
        self._prospects = Prospects(world, holds, rules, settings, self.supply, self.books, self._contended)
        self._quotas_changed = True
        self._held: list[object] = []  # what was held for vacancies at the last division
        self._held_for: set[Account] = set()  # and for whom
        self._enough: dict[Key, int] = {}  # up to this demand, there is enough for all
        self._parents_limits: dict[Key, int] = {}  # the lowest of each key
        self._divide_at = -math.inf
        self._walks: dict[Account, tuple[object, list[borrowers.Unit]]] = {}
        self._strained: set[Account] | None = None

    @property
    def alarm(self) -> float:
        books = self.books
        if self.stale or self._quotas_changed:
            return 0.0
        due = min(books.alarm, self._divide_at if books.demand_changed else math.inf)
        if any(books.demand.values()):
            due = min(due, self.histories.next_step)
        return max(0.0, min(due, self._prospects.alarm))

    def hear(self, news: News) -> None:
        forest = self._world.forest
        for node in news.nodes:
            self.stale.update(self._world.cluster.on_node(node))
        for ref in news.groups:
            if members := forest.members.get(ref):
                self.stale.update(*members.by_state.values())
        if self.books.gangs:
            self.books.unchecked.update(self.books.gangs.keys() & set(map(forest.root, news.leaves)))
        if news.nodes:
            self._quotas_changed = True
        if news.changes & _MAY_CHANGE_WHAT_FITS:
            self._prospects.outdated = True

    def amend(self, queue: FairQueue) -> None:
        """For a change that leaves its `outline` as it was."""
        account = self.hierarchy.accounts[queue.ref.name]
        if account.spec.terms != queue.terms:
            self._quotas_changed = True
            self._prospects.review_soon()
        account.spec = queue

    def keep_up(self, now: float) -> Iterator[Ref | None]:
        books, world, accounts = self.books, self._world, self.hierarchy.accounts
        prospects, checks = self._prospects, self.supply.checks
        if now >= self.histories.next_step:
            self.histories.step(accounts.values(), self.stock, now)
            self._quotas_changed = True
        if self._quotas_changed:
            self._set_quotas()
        checks.now, spent = now, work.spent()
        while self.stale:
            work.count(POD_TICKS)
            if books.refile(uid := self.stale.pop(), now):
                yield root_of(world.pods[uid], world)
            elif work.spent() > spent + TICKS_AT_ONCE:
                spent = work.spent()
                yield None
        self.stale.clear()  # an emptied set keeps its size, and `pop` would search through all of that
        if books.alarm <= now:
            books.keep_time(now)
        if prospects.is_due(now):
            yield from prospects.review(self.stock, now)
        if books.unchecked:
            yield from prospects.check_new_gangs(self.stock)
        if books.demand_changed and now >= self._divide_at:
            self._divide_at = now + DELAY_PER_QUEUE * len(accounts) * (len(accounts) > FEW_QUEUES)
            self._divide()
            yield from prospects.check_new_gangs(self.stock)
        self.complete = checks.rationed = True

    def make_exact(self) -> None:
        """Brings the entitlements up to date, if they have been allowed to lag."""
        if self.books.demand_changed or self._held != [hold.placements for hold in self._holds.vacant]:
            self._divide()

    def strained(self) -> set[Account]:
        """Some queues, among which are all the leaves that have any borrower."""
        if self._strained is None:
            work.count(len(self.hierarchy.accounts))
            self._strained = {
                account
                for account in self.hierarchy.accounts.values()
                if not (account.children or account.broken)
                and any(account.use[key] + account.waiting[key] > share for key, share in account.entitled.items())
            }
        return self._strained

    def borrows(self, account: Account) -> bool:
        return any(account.use[key] > share for key, share in account.entitled.items())

    def units(self, account: Account) -> list[borrowers.Unit]:
        known = account.revision, account.entitled
        if account not in self._walks or self._walks[account][0] != known:
            self._walks[account] = known, borrowers.walk(account, self.stock, self._world, self.start_of)
        return self._walks[account][1]

    def charges(self, placed: Iterable[tuple[Pod, str]]) -> Amounts:
        return amounts(each for pod, node in work.each(placed, 2) for each in self.supply.on_node(pod, node))

    def charges_for(self, placements: Iterable[Placement]) -> Amounts:
        """With what their grants take beyond the pods' requests."""
        return self.charges((as_placed(each) if each.grants else each.pod, each.node) for each in placements)

    def start_of(self, pod: Pod) -> float:
        return self.books.first_seen.get(pod.uid, pod.created) if pod.started is None else pod.started

    def _set_quotas(self) -> None:
        self.stock = self.supply.stock()
        self._enough = self.stock | self._enough
        self.revision += 1
        division.set_quotas(self.hierarchy.tops, self.stock)
        limits = (
            each for account in self.hierarchy.accounts.values() if account.children for each in account.limits.items()
        )
        self._parents_limits = dict(sorted(limits, reverse=True))
        self.histories.weigh(self.hierarchy.tops)
        self._quotas_changed, self.books.demand_changed, self._divide_at = False, True, -math.inf

    def _contended(self) -> bool:
        demand = self.books.demand.items()
        return any(n > min(self._enough.get(key, n), self._parents_limits.get(key, n)) for key, n in demand)

    def _divide(self) -> None:
        accounts, vacant = self.hierarchy.accounts, self._holds.vacant
        held: defaultdict[Account, Amounts] = defaultdict(amounts)
        for hold in vacant:
            if account := accounts.get(hold.order.line):
                for key, amount in self.charges((pod, node) for pod, node, _ in hold.placements).items():
                    held[account][key] += amount
        for account in (*self._held_for, *held):
            account.wanted = None
        tops, others = self.hierarchy.tops, self.hierarchy.others
        division.sum_demand(tops, self.stock, held)
        found = self.supply.capacity(self.stock, division.total_of(top.reaching for top in tops), self.books.apart)
        apart = amounts([*others.use.items(), *others.leaving.items()])
        frozen = amounts(each for account in accounts.values() if account.broken for each in account.use.items())
        capacity = {key: max(0, amount - apart[key]) for key, amount in found.usable.items()}
        self._enough = {key: max(0, n - apart[key] - frozen.get(key, 0)) for key, n in found.open_to_all.items()}
        self.revision += division.divide(tops, capacity, frozen) or bool(vacant)
        self._held, self._held_for = [hold.placements for hold in vacant], set(held)
        self.books.demand_changed, self._strained = False, None
