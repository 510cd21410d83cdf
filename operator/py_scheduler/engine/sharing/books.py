"""Keeps each pod charged to its queue: as running, as leaving, or as demand that waits."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import islice

from msgspec import Struct

from py_scheduler.engine.groups.members import tally
from py_scheduler.engine.ranking import Ranking
from py_scheduler.engine.room.victims import OVERDUE_SECONDS, overdue
from py_scheduler.engine.sharing.account import Account, Amounts, Charges, amounts
from py_scheduler.engine.sharing.assignment import choice_for, owners_of
from py_scheduler.engine.sharing.hierarchy import Choice, Hierarchy
from py_scheduler.engine.sharing.supply import Supply
from py_scheduler.engine.world import World
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import BOUND, PENDING, TERMINATING, Pod, State

POD_TICKS = 12  # for `Books.refile`
RECREATION_SECONDS = 60.0  # for which a victim's demand is kept after it has gone


class Entry(Struct, frozen=True, gc=False):  # there is one for each pod, and nothing in it leads back to it
    choice: Choice
    state: State
    charges: Charges | None  # None if the pod waits, and can't run as things are
    gang: Ref | None  # its root, if it waits and that is not the pod itself
    priority: int
    owners: tuple[Ref, ...]
    node: str = ""


@dataclass(eq=False)
class Gang:
    """The waiting pods of one root in one queue."""

    pods: int = 0
    charges: Amounts = field(default_factory=amounts)
    later: Charges = ()  # of the members that will follow
    counted: bool = True  # False if it could never fit


class Books:
    def __init__(self, world: World, hierarchy: Hierarchy, supply: Supply) -> None:
        self.entries: dict[str, Entry] = {}  # by UID
        self.gangs: dict[Ref, dict[Account, Gang]] = {}
        self.by_owner: dict[Ref, set[str]] = {}
        self.unchecked: set[Ref] = set()  # gangs that have changed since they were asked whether they could ever fit
        self.demand = amounts()  # of all running and waiting pods, whether or not their gangs could fit
        self.uncounted = 0  # pods that wait and are no demand
        self.first_seen: dict[str, float] = {}  # when we bound the running pods that show no start time
        # What is used outside the tree of queues, by resource and node.
        self.apart: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.with_uncharged: set[Account] = (
            set()
        )  # those in the tree that run pods which ask for nothing that is shared
        self.alarm = math.inf  # when `keep_time` next has something to do
        self.use_changes = 0  # how often a pod has begun or ceased to use something
        # The reader resets these.
        self.demand_changed = True
        self.use_changed: set[Account] = set()
        self._world = world
        self._hierarchy = hierarchy
        self._supply = supply
        self._victims: dict[str, tuple[Account, Charges]] = {}  # by UID
        self._alike: defaultdict[tuple[Account, Charges], dict[str, None]] = defaultdict(dict)  # by what is no model's
        self._victims_end: Ranking[str] = Ranking()
        self._overdue_at: Ranking[str] = Ranking()  # of the terminating pods that are charged to a queue

    def refile(self, uid: str, now: float) -> bool:
        """Returns whether the pod waits, and its queue or the problem with that is another than before."""
        pod, old = self._world.pods.get(uid), self.entries.get(uid)
        new = None if pod is None else self._entry(pod, now)
        if pod and pod.deleted is not None and not overdue(pod, now):
            self._overdue_at.put(uid, pod.deleted + OVERDUE_SECONDS)
            self._set_alarm()
        elif self.alarm < math.inf and uid in self._overdue_at:
            self._overdue_at.discard(uid)
            self._set_alarm()
        if old == new:
            return False
        if old and new and _only_bound(old, new):
            self._post_waiting(old, -1)
            self._post_use(uid, new, 1)
            self.entries[uid] = new
        else:
            self._exchange(uid, old, new)
        was = old.state if old else None
        if pod is None or new is None or new.state is not BOUND:
            self.first_seen.pop(uid, None)
        elif was is PENDING and pod.started is None:
            self.first_seen[uid] = now
        if pod is None or new is None:
            return False
        if self._victims or new.state is TERMINATING:
            self._follow_victims(pod, was, new, now)
        return old is not None and new.state is PENDING and old.choice != new.choice

    def evicted(self, pod: Pod, now: float) -> None:
        entry = self.entries.get(pod.uid)
        if entry and entry.charges and pod.uid not in self._victims:
            account, charges = self._victims[pod.uid] = entry.choice.account, entry.charges
            self._alike[account, _on_any_model(charges)][pod.uid] = None
            self._victims_end.put(pod.uid, max(now, pod.deleted or now) + RECREATION_SECONDS)
            _add(account.awaited, charges, 1)
            account.wanted = None
            self._set_alarm()

    def keep_time(self, now: float) -> None:
        """Lets go of the terminating pods that are overdue, and of the victims that were not recreated."""
        while self._overdue_at and self._overdue_at.lowest <= now:
            self.refile(self._overdue_at.first, now)
        while self._victims_end and self._victims_end.lowest <= now:
            uid = self._victims_end.first
            pod = self._world.pods.get(uid)
            if pod and pod.deleted and pod.deleted + RECREATION_SECONDS > now:
                self._victims_end.put(uid, pod.deleted + RECREATION_SECONDS)
            else:
                self._forget_victim(uid)
        self._set_alarm()

    def _set_alarm(self) -> None:
        self.alarm = min((each.lowest for each in (self._victims_end, self._overdue_at) if each), default=math.inf)

    def judge(self, account: Account, gang: Gang, *, counted: bool, later: Charges) -> None:
        if (counted, later) != (gang.counted, gang.later):
            _add(account.waiting, (*gang.charges.items(), *gang.later), -gang.counted)
            gang.counted, gang.later = counted, later
            _add(account.waiting, (*gang.charges.items(), *gang.later), gang.counted)
            account.wanted, self.demand_changed = None, True

    def _entry(self, pod: Pod, now: float) -> Entry | None:
        state, forest, node = pod.state, self._world.forest, pod.node or ""
        if state is not PENDING and state is not BOUND and state is not TERMINATING:
            return None
        # A pod that outstays its grace period, as on a lost node, may never go. Its queue can't help that.
        if pod.scheduler not in forest.scheduler_names or (state is TERMINATING and overdue(pod, now)):
            if state is PENDING:
                return None
            withheld = self._supply.withheld(pod, node)
            return Entry(Choice(self._hierarchy.others), state, withheld, None, pod.priority, (), node)
        leaf, owners = forest.leaf_of.get(pod.uid), owners_of(pod)
        choice = choice_for(pod, leaf, owners, self._hierarchy, self._world)
        if state is not PENDING:
            return Entry(choice, state, self._supply.on_node(pod, node), None, pod.priority, owners, node)
        gang = forest.root(leaf) if leaf else None
        stuck = choice.problem or pod.problem or pod.uid in forest.unresolved
        charges = None if stuck else self._supply.demand(pod, in_a_gang=gang is not None)
        if charges and gang is None and over_a_limit(choice.account, charges):
            charges = None
        return Entry(choice, state, charges, gang, pod.priority, owners)

    def _exchange(self, uid: str, old: Entry | None, new: Entry | None) -> None:
        if old:
            self._post(uid, self.entries.pop(uid), -1)
        if new:
            self._post(uid, self.entries.setdefault(uid, new), 1)
        self.demand_changed = True

    def _post(self, uid: str, entry: Entry, sign: int) -> None:
        entry.choice.account.wanted = None
        for owner in entry.owners:
            if sign > 0:
                self.by_owner.setdefault(owner, set()).add(uid)
            else:
                self.by_owner[owner].remove(uid)
                if not self.by_owner[owner]:
                    del self.by_owner[owner]
        if entry.state is not TERMINATING:
            _add(self.demand, entry.charges or (), sign)
        if entry.state is PENDING:
            self._post_waiting(entry, sign)
        else:
            self._post_use(uid, entry, sign)

    def _post_waiting(self, entry: Entry, sign: int) -> None:
        account, charges = entry.choice.account, entry.charges
        if charges is None:
            self.uncounted += sign
        if entry.gang is None or self._post_member(entry.gang, account, charges or (), sign):
            _add(account.waiting, charges or (), sign)

    def _post_use(self, uid: str, entry: Entry, sign: int) -> None:
        account, charges, running = entry.choice.account, entry.charges or (), entry.state is BOUND
        for each in account.path:
            _add(each.use if running else each.leaving, charges, sign)
            each.use_changes += 1
        self.use_changed.add(account)
        self.use_changes += 1
        if account.broken:
            for key, amount in _on_any_model(charges):
                tally(self.apart[key.resource], entry.node, sign * amount)
        if not running:
            return
        account.revision += 1
        tally(account.priorities, entry.priority, sign)
        if sign > 0:
            account.running[uid] = charges
        else:
            del account.running[uid]
        if not (charges or account.broken):
            account.uncharged += sign
            (self.with_uncharged.add if account.uncharged else self.with_uncharged.discard)(account)

    def _post_member(self, root: Ref, account: Account, charges: Charges, sign: int) -> bool:
        """Returns whether its gang counts as demand."""
        by_queue = self.gangs.setdefault(root, {})
        gang = by_queue.get(account) or by_queue.setdefault(account, Gang())
        gang.pods += sign
        _add(gang.charges, charges, sign)
        self.unchecked.add(root)
        if not gang.counted or (gang.later and not gang.pods):
            account.wanted, self.demand_changed = None, True
        if not gang.pods:
            _add(account.waiting, gang.later, -gang.counted)
            del by_queue[account]
            if not by_queue:
                del self.gangs[root]
                self.unchecked.remove(root)
        return gang.counted

    def _follow_victims(self, pod: Pod, was: State | None, new: Entry, now: float) -> None:
        if new.state is TERMINATING:
            if pod.disruption and was is None:  # an earlier leader's victim, or someone else's
                self.evicted(pod, now)
        elif pod.uid in self._victims:  # its eviction was refused
            self._forget_victim(pod.uid)
        elif self._victims and was is None and new.state is PENDING:
            for uid in list(islice(self._alike.get((new.choice.account, _on_any_model(new.charges or ())), ()), 1)):
                self._forget_victim(uid)

    def _forget_victim(self, uid: str) -> None:
        account, charges = self._victims.pop(uid)
        key = account, _on_any_model(charges)
        del self._alike[key][uid]
        if not self._alike[key]:
            del self._alike[key]
        self._victims_end.discard(uid)
        self._set_alarm()
        _add(account.awaited, charges, -1)
        account.wanted, self.demand_changed = None, True


def _only_bound(old: Entry, new: Entry) -> bool:
    """Whether waiting demand has turned into the same running demand, which leaves the entitlements as they are."""
    if old.state is not PENDING or new.state is not BOUND:
        return False
    return old.charges == new.charges and old.choice == new.choice and old.owners == new.owners


def over_a_limit(account: Account, charges: Charges) -> bool:
    """Whether this alone is more than the queue or an ancestor may ever use."""
    for each in account.path:
        for key, amount in charges:
            if amount > each.limits.get(key, amount):
                return True
    return False


def _add(total: Amounts, charges: Charges, times: int) -> None:
    for key, amount in charges:
        if left := total.get(key, 0) + times * amount:
            total[key] = left
        else:
            total.pop(key, None)


def _on_any_model(charges: Charges) -> Charges:
    return tuple(each for each in charges if not each[0].model)
