"""Keeps each gang's home current: which members it lacks, since when, and until when they are waited for."""

import itertools
import math
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from py_scheduler.engine import work
from py_scheduler.engine.chronicle import Chronicle
from py_scheduler.engine.decisions import Evict
from py_scheduler.engine.derived.wanted import Lookup
from py_scheduler.engine.groups.lookers import Lookers
from py_scheduler.engine.groups.tree import Subtree
from py_scheduler.engine.news import News
from py_scheduler.engine.ranking import Ranking
from py_scheduler.engine.remedies.recover import FORGIVEN_SECONDS, restarts_in_a_row
from py_scheduler.engine.room.group_stakes import subtree_of
from py_scheduler.engine.roots import root_of
from py_scheduler.engine.vacancies import coming, restore
from py_scheduler.engine.vacancies.home import Home, Move, home_ref, whole_of
from py_scheduler.engine.vacancies.owners import owner_of
from py_scheduler.engine.vacancies.patience import patience_of
from py_scheduler.engine.vacancies.tally import Tally
from py_scheduler.engine.vacancies.vacancy import MOST_VACANCIES, Position, Vacancy, successor
from py_scheduler.engine.world import World
from py_scheduler.model.evictions import SIGNATURE, Cause, eviction_mark
from py_scheduler.model.groups import RestartStatus
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod

GROUP_TICKS, LOSS_TICKS, HOME_TICKS = 5, 15, 60


class Ledger:
    def __init__(self, world: World, chronicle: Chronicle, hold_seconds: float) -> None:
        self.stale: dict[Ref, dict[Ref, list[Pod]]] = {}  # homes to recount, each with its arrivals by leaf
        self._world = world
        self._homes = world.homes
        self._chronicle = chronicle
        self._hold_seconds = hold_seconds
        self._lookers: Lookers[Ref] = Lookers(world.cluster.objects)
        self._by_leaf: dict[Ref, Home] = {}
        self._timers: Ranking[Ref] = Ranking()
        self._serial = itertools.count()

    @property
    def alarm(self) -> float:
        if self.stale or self._homes.objects:
            return 0.0
        return self._timers.lowest if self._timers else math.inf

    def hear(self, news: News, now: float) -> None:
        for ref in sorted(news.leaves | news.groups):
            work.count(GROUP_TICKS)
            try:
                self._touch(ref, now)
            except Exception as error:  # one tree must not stop the rest
                self._chronicle.failed(ref, error)
        if self._homes.by_ref:
            for pod in filter(None, map(self._world.pending.get, news.pods)):
                self.mark_stale(self._lookers.of(pod.rolled_by or pod.ref))

    def find_stale(self, now: float) -> None:
        """Call it once all news has been heard. From the first time on, losses are followed as they happen."""
        self._homes.following = True
        while self._homes.objects:
            self.mark_stale(sorted(self._lookers.of(self._homes.objects.pop())))
        while self._timers and self._timers.lowest <= now:
            self.mark_stale([self._timers.first])
            self._timers.discard(self._timers.first)

    def begin(self, home: Home, group: Ref, later: Sequence[Vacancy], now: float) -> None:
        """A first stage has been planned together with these."""
        self._move(home, group)
        home.vacancies, home.started = {}, min(home.started, now)
        for vacancy in later:
            home.vacancies.setdefault(vacancy.position.leaf.ref, []).append(vacancy)
        self.mark_stale([home.ref])

    def restart(self, home: Home, eviction: Evict, now: float) -> None:
        _count_restart(home, eviction.victims, now)
        home.since, home.recovering, home.evicted = now, True, False
        for vacancy in home.lost():
            vacancy.until = now + self._hold_seconds
        self._chronicle.restarted(home, f"It is {eviction.message.removeprefix(SIGNATURE)}")

    def mark_stale(self, homes: Iterable[Ref]) -> None:
        for ref in homes:
            self.stale.setdefault(ref, {})

    def _touch(self, ref: Ref, now: float) -> None:
        moves = self._homes.moves.pop(ref, [])
        if former := self._by_leaf.get(ref):
            self.mark_stale([former.ref])
        leaf = subtree_of(ref, self._world)
        if leaf is None or not leaf.group.leaf or (whole := whole_of(leaf)) is None:
            return
        expects = leaf.members.active and coming.expects_more(whole, self._world.cluster.objects.find)
        restored = [] if self._homes.following else restore.losses(leaf, whole, self._world.forest)
        home = self._homes.of(leaf)
        if home is None:
            if not (expects or restored or (leaf.gang and not all(move.arrived for move in moves))):
                return
            home = Home(home_ref(whole), whole.group.ref, restarts=whole.group.status.restarts)
            self._homes.by_ref[home.ref] = home
        home.leaves.add(ref)
        self._by_leaf[ref] = home
        self.mark_stale([home.ref])
        if not self._homes.following and (restored or whole.bound_pods) and not self._runs_elsewhere(home, whole):
            self._restore(home, leaf, whole, restored, now)
        for move in moves:
            self._follow(home, leaf, whole, move, now)

    def _restore(self, home: Home, leaf: Subtree, whole: Subtree, losses: list[restore.Loss], now: float) -> None:
        self._move(home, whole.group.ref)
        home.vacancies.pop(leaf.group.ref, None)
        for loss in losses:
            self._lose(home, leaf, loss, now)
        if since := restore.short_since(leaf.group) if losses else None:
            home.since = min(home.since, since)
            self._chronicle.told_before(home)

    def _follow(self, home: Home, leaf: Subtree, whole: Subtree, move: Move, now: float) -> None:
        if move.arrived:
            self._move(home, whole.group.ref)
            home.evicted = False
            self.stale[home.ref].setdefault(leaf.group.ref, []).append(move.pod)
        elif restore.is_ours(move.pod, self._world.forest) and not self._runs_elsewhere(home, whole):
            self._move(home, whole.group.ref)
            self._lose(home, leaf, restore.Loss(move.pod, move.pod.node, None, evicted=move.evicted), now)

    def _runs_elsewhere(self, home: Home, whole: Subtree) -> bool:
        """Whether the gang has moved on from this tree."""
        present = subtree_of(home.group, self._world) if home.group != whole.group.ref else None
        return present is not None and present.bound_pods > 0

    def _move(self, home: Home, group: Ref) -> None:
        if home.group != group:
            self._keep_leaves(home, ())
            self._world.news.touched.add(home.group)
            home.group, home.vacancies, home.evicted = group, {}, False

    def _lose(self, home: Home, leaf: Subtree, loss: restore.Loss, now: float) -> None:
        work.count(LOSS_TICKS)
        pod, ref, until = loss.pod, leaf.group.ref, loss.until
        if until is None:
            mark = eviction_mark(pod)
            if mark is not None and mark.cause is Cause.RECOVERY and not home.recovering:
                # An earlier leader began the restart, and may have ended before a status counted it.
                home.recovering, home.evicted = True, False
                if not (home.restarts and home.restarts.time and home.restarts.time.timestamp() > pod.created):
                    _count_restart(home, [pod], now)
            until = max(now, pod.deleted or now) + self._hold_seconds if self._hold_seconds else -math.inf
            if (loss.evicted or mark) and not home.recovering:
                home.evicted, until = True, -math.inf
        vacancies = home.vacancies.setdefault(ref, [])
        if len(vacancies) < MOST_VACANCIES:
            position = home.parts[ref].position if ref in home.parts else Position.of(leaf)
            uid = f"lost/{next(self._serial)}"
            made_up = successor(pod, position, uid)
            vacancies.append(Vacancy(made_up, position, loss.node, until, pod.uid, loss.guessed, pod.node))

    def recount(self, home: Home, arrivals: dict[Ref, list[Pod]], now: float) -> list[Ref]:
        """Returns those of the home's roots for which something has changed."""
        work.count(HOME_TICKS + GROUP_TICKS * len(home.leaves))
        world = self._world
        self._lookers.forget(home.ref)
        lookup = self._lookers.lookup_for(home.ref)
        tree = world.trees.of(home.group)
        whole = tree.subtrees.get(home.group) if tree and not tree.invalid else None
        if tree and whole and home_ref(whole_of(whole) or whole) == home.ref:
            if whole.bound_pods and home.started == math.inf:
                home.started = min(now, *(pod.started or now for pod in whole.bound()))
            home.started = home.started if whole.bound_pods else math.inf
            home.vacancies = Tally(home, tree, world.forest, world.pods, lookup).recount(arrivals, self._hold_seconds)
        else:
            home.vacancies = {}
        every = [vacancy for some in home.vacancies.values() for vacancy in some]
        lost = any(home.lost())
        if not lost:
            home.evicted = home.recovering = False
            home.restarts = replace(home.restarts, age=None) if home.restarts else None
        elif whole and whole.group.gang and whole.satisfied:
            home.evicted = False
        home.held = [] if home.evicted else [vacancy for vacancy in every if vacancy.until > now]
        home.since, home.counted_at = min(home.since, now) if every else home.since, now
        due = self._chronicle.follow(home, now, joined=bool(arrivals))
        if not every:
            home.since = math.inf
        self._keep_leaves(home, (each.position.leaf.ref for each in (every if home.age < math.inf else home.held)))
        world.news.touched.add(home.group)
        roots = self._roots_if_changed(home, lookup)
        forgiven = home.restarts.time.timestamp() + FORGIVEN_SECONDS if home.restarts and home.restarts.time else now
        self._timers.put(home.ref, min([due, forgiven if forgiven > now else math.inf, *(v.until for v in home.held)]))
        if not (every or (whole and forgiven > now) or self._expects_more(home, lookup)):
            self.close(home)
        return roots

    def _roots_if_changed(self, home: Home, lookup: Lookup) -> list[Ref]:
        world = self._world
        leaves = list(filter(None, (subtree_of(ref, world) for ref in sorted(home.leaves))))
        first = (next(iter(leaf.members.pending.values()), None) for leaf in leaves)
        pods = [pod for pod in first if pod]
        owners = [owner_of(pod, lookup) for pod in pods[:1]]
        whole = subtree_of(home.group, world)
        patience = patience_of(whole, pods[0], lookup) if whole and pods else None
        outlook = bool(home.held), home.bereft, [leaf.counted for leaf in leaves], owners, patience
        if outlook == home.outlook:
            return []
        home.outlook = outlook
        return list(dict.fromkeys(root_of(pod, world) for pod in pods))

    def _expects_more(self, home: Home, lookup: Lookup) -> bool:
        """It also forgets the leaves that are gone."""
        expects = False
        for ref in list(home.leaves):
            leaf = subtree_of(ref, self._world)
            if leaf is None:
                self._unlink(home, ref)
            elif not expects and leaf.members.active and (whole := whole_of(leaf)):
                expects = coming.expects_more(whole, lookup)
        return expects

    def _keep_leaves(self, home: Home, leaves: Iterable[Ref]) -> None:
        """Derived groups stay while their members are to come back, since their status is our record of that."""
        derived = self._world.forest.derived
        kept = set(leaves)
        if not derived.vacant.isdisjoint(home.leaves - kept):
            derived.changed.add(home.group)
        derived.vacant -= home.leaves
        derived.vacant |= kept & home.leaves

    def _unlink(self, home: Home, leaf: Ref) -> None:
        home.leaves.remove(leaf)
        self._world.forest.derived.vacant.discard(leaf)
        if self._by_leaf.get(leaf) is home:
            del self._by_leaf[leaf]

    def close(self, home: Home) -> None:
        self._keep_leaves(home, ())
        for leaf in list(home.leaves):
            self._unlink(home, leaf)
        home.vacancies, home.held = {}, []
        self._lookers.forget(home.ref)
        self._timers.discard(home.ref)
        self._homes.by_ref.pop(home.ref, None)


def _count_restart(home: Home, victims: Iterable[Pod], now: float) -> None:
    age = min(home.age, *(pod.created for pod in victims))
    times = (datetime.fromtimestamp(int(time), UTC) for time in (now, age))
    home.restarts = RestartStatus(restarts_in_a_row(home) + 1, *times)
