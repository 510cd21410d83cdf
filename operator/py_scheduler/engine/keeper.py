"""Holds room for the vacancies that the ledger finds.

A lost member's room is held in the same step in which we hear of the loss. Whether that room still serves, and where
else there is some, is worked out when the home has its turn in the queue, ahead of its own priority.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from itertools import chain

from py_scheduler.engine import work
from py_scheduler.engine.chronicle import Chronicle
from py_scheduler.engine.decisions import Bind, Decision, Evict
from py_scheduler.engine.ledger import Ledger
from py_scheduler.engine.news import News
from py_scheduler.engine.places import Places
from py_scheduler.engine.policy import Policy
from py_scheduler.engine.room.holds import Hold, Holds
from py_scheduler.engine.roots import Root, root_at
from py_scheduler.engine.vacancies.home import Home, whole_of
from py_scheduler.engine.vacancies.vacancy import Vacancy, filled_by
from py_scheduler.engine.world import World
from py_scheduler.model.evictions import Cause
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import State

HOLD_TICKS, VACANCY_TICKS = 15, 3


class Keeper:
    def __init__(self, world: World, holds: Holds, policy: Policy, hold_seconds: float) -> None:
        self.chronicle = Chronicle(world)
        self.places = Places(world, holds, policy)
        self._world = world
        self._homes = world.homes
        self._holds = holds
        self._policy = policy
        self._ledger = Ledger(world, self.chronicle, hold_seconds)
        self._again: list[Ref] = []  # roots and homes that the scheduler has yet to look at again

    @property
    def alarm(self) -> float:
        if self._again or self._holds.disturbed or self._homes.reheld:
            return 0.0
        return min(self._ledger.alarm, self.places.alarm)

    def hear(self, news: News, now: float) -> None:
        """Only takes notes, and leaves most of the work to `keep_up`."""
        self._ledger.hear(news, now)
        self.chronicle.hear(news)
        self.places.hear(news.pods)
        # A pod that begins to terminate arrives again, and takes no more room by that.
        self._holds.disturb(chain(news.nodes, (pod.node or "" for pod in news.arrived if pod.state is State.BOUND)))

    def keep_up(self, now: float) -> Iterator[Ref]:
        """Call it once all news has been heard. Yields the roots to look at again; it may be left at any of them."""
        homes, ledger = self._homes, self._ledger
        ledger.find_stale(now)
        self.places.review(now)
        while ledger.stale or homes.reheld or self._holds.disturbed or self._again:
            if not self._again:
                self._bring_up_to_date(next(iter(ledger.stale or homes.reheld or self._holds.disturbed)), now)
            yield self._again.pop()

    def _bring_up_to_date(self, ref: Ref, now: float) -> None:
        arrivals = self._ledger.stale.pop(ref, None)
        self._homes.reheld.discard(ref)
        self._holds.disturbed.discard(ref)
        self._again.append(ref)
        if home := self._homes.by_ref.get(ref):
            try:
                self._again += self._ledger.recount(home, arrivals, now) if arrivals is not None else ()
            except Exception as error:  # one tree must not stop the rest
                self.chronicle.failed(home.group, error)
                self._ledger.close(home)
            self._hold(home)

    def reviewed(self, root: Root, hold: Hold | None, error: Exception | None) -> None:
        """Takes what the turn of a home came to."""
        home = root.home
        if error:
            self.chronicle.failed(root.ref, error)
        if home is None or self._homes.by_ref.get(home.ref) is not home:
            return
        whole = hold is not None and not hold.partial
        places = {each.pod.uid: each for each in hold.placements} if hold else {}
        for vacancy in root.vacancies:
            vacancy.take(places.get(vacancy.pod.uid))
        if home.recovering and not whole:  # it goes back in the queue
            home.evicted = True
            self._ledger.mark_stale([home.ref])
        self._hold(home)

    def decided(self, root: Root, decision: Decision, later: Sequence[Vacancy], now: float) -> Decision:
        """Hears of a decision before the world shows it. Returns it without the pods that don't exist."""
        if isinstance(decision, Evict):
            self.places.begin(decision, self._policy.order(root), now)
        if root.home is None or root.subtree is None:
            return decision
        if isinstance(decision, Evict) and decision.cause is Cause.RECOVERY:
            self._ledger.restart(root.home, decision, now)
        if not (isinstance(decision, Bind) and later and (whole := whole_of(root.subtree))):
            return decision
        places = {each.pod.uid: each for each in decision.placements}
        for vacancy in later:
            vacancy.take(places.get(vacancy.pod.uid))
        self._ledger.begin(root.home, whole.group.ref, later, now)
        stages = [[each for each in stage if not each.pod.vacant] for stage in decision.stages]
        return dataclasses.replace(decision, stages=stages)

    def _hold(self, home: Home) -> None:
        """Makes the home's hold show its vacancies, but for those that its pending pods hold room for themselves."""
        holds, old = self._holds, self._holds.by_root.get(home.ref)
        own = (
            [hold for hold in holds.by_root.values() if hold.home == home.ref and not hold.vacant] if home.held else []
        )
        work.count(HOLD_TICKS + VACANCY_TICKS * len(home.held) + len(holds.by_root) / 10)
        covered = filled_by(home.held, ((each.pod, each.node) for hold in own for each in hold.placements))
        for vacancy, node in covered.items():
            vacancy.node = node
        home.open = [vacancy for vacancy in home.held if vacancy not in covered]
        placements = [vacancy.placement(vacancy.node) for vacancy in home.open if vacancy.node]
        if old is not None and old.placements == placements:
            placements = old.placements
        elif placements or old:
            self._world.news.touched.add(home.group)
        if not placements or (root := root_at(home.ref, self._world)) is None:
            holds.drop(home.ref)
            return
        order, partial = self._policy.order(root), len(placements) < len(home.open)
        holds.put(Hold(order=order, placements=placements, since=home.since, home=home.ref, partial=partial))
