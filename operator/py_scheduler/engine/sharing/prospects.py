"""Asks whether waiting work could ever fit, since only such work is demand.

The answer costs about as much as an attempt, so the questions share two rations of the time: one for work that is new,
and one for asking again after the cluster has changed. New work counts as demand until it has had its turn, and other
work keeps its last answer.
"""

import math
from collections.abc import Callable, Iterator, Mapping

from py_scheduler.engine import work
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.pace import Ration
from py_scheduler.engine.room.group_stakes import subtree_of
from py_scheduler.engine.room.holds import Holds
from py_scheduler.engine.room.occupancy import NodesAfterEvictions, PodClasses, ProblemAfterEvictions
from py_scheduler.engine.room.vacant_room import later_members
from py_scheduler.engine.roots import root_at, root_of
from py_scheduler.engine.search.bounds import CapacityBounds
from py_scheduler.engine.sharing.account import Account, Charges, amounts
from py_scheduler.engine.sharing.books import POD_TICKS, Books, over_a_limit
from py_scheduler.engine.sharing.supply import CHECK_TICKS, Supply
from py_scheduler.engine.world import World
from py_scheduler.model.fair_queues import Key
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import PENDING
from py_scheduler.model.settings import Settings

# A review of all waiting work begins this soon after a change, and this often if some of it could not fit.
REVIEW_SECONDS, IDLE_REVIEW_SECONDS = 10.0, 60.0
REVIEW_SHARE, REVIEW_BURST = 0.04, 50_000


class Prospects:
    def __init__(
        self,
        world: World,
        holds: Holds,
        rules: Mapping[str, Rules],
        settings: Settings,
        supply: Supply,
        books: Books,
        contended: Callable[[], bool],
    ) -> None:
        """Unless the queues are `contended`, it harms nobody to count a gang that could never fit."""
        self.outdated = False  # something has changed that may change an answer
        self._world, self._holds, self._rules, self._settings = world, holds, rules, settings
        self._supply, self._books, self._contended = supply, books, contended
        self._reviewed_at = -math.inf
        self._pods: list[str] = []  # the UIDs that the review has yet to come to, the next one last
        self._gangs: list[Ref] = []  # likewise
        self._ration = Ration(REVIEW_SHARE, REVIEW_BURST)

    @property
    def alarm(self) -> float:
        due = self._supply.checks.clear_at if self._books.unchecked and self._gangs_matter() else math.inf
        if self._pods or self._gangs:
            return min(due, self._ration.clear_at)
        if (self.outdated or self._supply.guessed) and self._world.pending:
            return min(due, self._reviewed_at + REVIEW_SECONDS)
        return due

    def review_soon(self) -> None:
        self.outdated, self._reviewed_at = True, -math.inf

    def check_new_gangs(self, stock: Mapping[Key, int]) -> Iterator[None]:
        unchecked, checks = self._books.unchecked, self._supply.checks
        while unchecked and checks.open and self._gangs_matter():
            with checks.charged():
                self._check(unchecked.pop(), stock)
            if not unchecked:
                unchecked.clear()  # an emptied set keeps its size, and `pop` would search through all of that
            yield None

    def is_due(self, now: float) -> bool:
        """Whether `review` has something to do."""
        if self._pods or self._gangs:
            return self._ration.clear_at <= now
        if self.outdated or self._supply.guessed:
            return now >= self._reviewed_at + REVIEW_SECONDS
        return bool(self._books.uncounted) and now >= self._reviewed_at + IDLE_REVIEW_SECONDS

    def review(self, stock: Mapping[Key, int], now: float) -> Iterator[Ref | None]:
        """Call it when every pod is charged. Yields the roots whose demand has changed, and None now and then."""
        if not (self._pods or self._gangs):
            self._begin_review(now)
        while (self._pods or self._gangs) and self._ration.clear_at <= now:
            with work.allowance() as meter:
                changed = self._review_pod(now) if self._pods else self._review_gang(stock)
            self._ration.charge(meter.spent, now)
            yield changed

    def _begin_review(self, now: float) -> None:
        """What is no demand so far comes first, since it can't reclaim until it is.

        A review that only has guesses to correct passes over the gangs that were found to fit. That answer rests on no
        guess, unless the gang has members to come.
        """
        books, entries = self._books, self._books.entries
        only_guesses = self._supply.guessed and not self.outdated
        self.outdated, self._reviewed_at = False, now
        self._supply.doubt_demands()
        work.count(len(self._world.pending) / 2 + len(books.gangs))
        waiting = (pod.uid for pod in self._world.pending.values() if pod.uid in entries)
        self._pods = sorted(waiting, key=lambda uid: entries[uid].charges is None)
        counted = {ref: all(gang.counted for gang in by_queue.values()) for ref, by_queue in books.gangs.items()}
        due = (ref for ref in counted if not (only_guesses and counted[ref]) or self._may_grow(ref))
        self._gangs = sorted(due, key=lambda ref: not counted[ref])

    def _may_grow(self, ref: Ref) -> bool:
        """Whether a gang may have members to come. Only one with a home does."""
        homes = self._world.homes
        return bool(homes.by_ref) and homes.of(subtree_of(ref, self._world)) is not None

    def _review_pod(self, now: float) -> Ref | None:
        work.count(POD_TICKS)
        books, uid = self._books, self._pods.pop()
        pod, entry = self._world.pods.get(uid), books.entries.get(uid)
        if pod is None or entry is None or entry.state is not PENDING:
            return None
        self._supply.check_again(pod, in_a_gang=entry.gang is not None)
        books.refile(uid, now)
        return None if books.entries.get(uid) == entry else root_of(pod, self._world)

    def _review_gang(self, stock: Mapping[Key, int]) -> Ref | None:
        work.count(1)
        books, ref = self._books, self._gangs.pop()
        if ref in books.gangs and self._gangs_matter():
            books.unchecked.discard(ref)
            self._check(ref, stock)
        elif ref in books.gangs:
            books.unchecked.add(ref)
        return None

    def _gangs_matter(self) -> bool:
        return bool(self._world.homes.by_ref) or self._contended()

    def _check(self, ref: Ref, stock: Mapping[Key, int]) -> None:
        """Asks whether a gang could fit if every pod ended."""
        by_queue = self._books.gangs[ref]
        for account, gang in by_queue.items():
            later: Charges | None = ()
            try:
                with work.allowance(CHECK_TICKS):
                    later = self._later_if_possible(ref, account) if len(by_queue) == 1 else None
            except work.Overrun:
                later = None if any(n > stock.get(key, n) for key, n in gang.charges.items()) else ()
            except Exception:  # its attempt meets the same error, and reports it
                later = None
            self._books.judge(account, gang, counted=later is not None, later=later or ())

    def _later_if_possible(self, ref: Ref, account: Account) -> Charges | None:
        """What the gang's later members ask for. None if it could never run."""
        world, root = self._world, root_at(ref, self._world)
        if root is None or root.blocked or not (goal := root.goal()).reachable:
            return None
        if not goal.missing:
            return ()
        rules, nodes = self._rules[root.scheduler], Nodes(world.cluster)
        self._holds.take_out()
        problem = ProblemAfterEvictions(goal, rules, nodes)
        emptied = NodesAfterEvictions.of(nodes, world.cluster.index(PodClasses).present)
        if over_a_limit(account, self._supply.charges(problem.demand(goal))):
            return None
        if CapacityBounds(problem, emptied).rules_out(goal):
            return None
        later = later_members(root, world, rules, nodes, self._settings.gang.hold_seconds)
        charges = (self._supply.demand(each.pod, in_a_gang=True) or () for each in work.each(later, 1))
        return tuple(amounts(each for some in charges for each in some).items())
