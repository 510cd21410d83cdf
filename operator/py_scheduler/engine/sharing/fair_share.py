"""The policy under FairQueues: each leaf is a line. While there is no FairQueue, it is the plain `Policy`."""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain

from py_scheduler.engine import work
from py_scheduler.engine.decisions import Evict
from py_scheduler.engine.news import News
from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.nodes.store import Changes
from py_scheduler.engine.policy import Ask, Claim, Held, Limit, Policy, Rights
from py_scheduler.engine.queue import Order
from py_scheduler.engine.room.holds import Holds
from py_scheduler.engine.room.reserved_quota import QuotaReservation
from py_scheduler.engine.roots import Root, root_of
from py_scheduler.engine.sharing import turns
from py_scheduler.engine.sharing.account import Account, Charges, amounts
from py_scheduler.engine.sharing.assignment import choice_for, named_queue, owners_of, their_queue
from py_scheduler.engine.sharing.held_room import HeldRoom
from py_scheduler.engine.sharing.hierarchy import Choice, outline
from py_scheduler.engine.sharing.history import Histories
from py_scheduler.engine.sharing.limits import held_under, limits_over, share_a_limit
from py_scheduler.engine.sharing.picture import QueuePicture, pictures
from py_scheduler.engine.sharing.reclaim import SYSTEM_PRIORITY, Reclaim
from py_scheduler.engine.sharing.shares import Shares
from py_scheduler.engine.sharing.waiters import Waiters, Want
from py_scheduler.engine.verdicts.facts import BadObject, Reason
from py_scheduler.engine.verdicts.verdict import Verdict
from py_scheduler.engine.world import World
from py_scheduler.model import keys
from py_scheduler.model.fair_queues import KIND, FairQueue, Key
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod
from py_scheduler.model.settings import Settings

# `kubectl apply` writes a file's queues one by one, and the first alone may make borrowers of work that the rest would
# protect. So reclaim waits until the queues have been left alone for a moment, but not for ever.
SETTLING_SECONDS, MOST_SETTLING_SECONDS = 5.0, 60.0


class FairShare(Policy):
    def __init__(self, world: World, settings: Settings, rules: Mapping[str, Rules]) -> None:
        self.holds = Holds(world, self)
        self.shares: Shares | None = None
        self._world, self._settings, self._rules = world, settings, rules
        self._revision = 0  # of the store's FairQueues, as `shares` shows them
        self._objects: Changes | None = None
        self._histories = Histories(settings.fair_share.half_life_seconds)
        self._again: set[Ref] = set()  # pending pods whose roots are yet to be looked at again
        self._turns, self._ranked_at = turns.Turns(), -1
        self._stale_lines: set[str] = set()
        self._waiters, self._judged_at = Waiters(), (-1, -1)
        self._held_room = HeldRoom(world)
        self._begun = False  # the queues that were there at the start have been read
        self._changing_since = self._settled_at = -math.inf
        self._now = -math.inf  # of the latest step

    @property
    def alarm(self) -> float:
        if self._again or self._objects or self._revision != self._world.cluster.objects.revision[KIND]:
            return 0.0
        return self.shares.alarm if self.shares else math.inf

    def queue_of(self, pod: Pod) -> str | None:
        """None if there is no FairQueue, or the pod is in none."""
        if self.shares is None:
            return None
        entry, leaf = self.shares.books.entries.get(pod.uid), self._world.forest.leaf_of.get(pod.uid)
        choice = entry.choice if entry else choice_for(pod, leaf, owners_of(pod), self.shares.hierarchy, self._world)
        return None if choice.problem and not pod.uses_node else choice.account.name or None

    def pictures(self) -> list[QueuePicture]:
        """Empty until every pod has been charged."""
        return list(pictures(self.shares)) if self.shares and self.shares.complete else []

    def _line(self, root: Root) -> str:
        if self.shares is None or root.scheduler not in self._world.forest.scheduler_names:
            return ""
        account, problem = self._choice(root, root.pods[0], self.shares)
        return "" if problem else account.name

    def head_changed(self, line: str) -> None:
        if self.shares:
            self._stale_lines.add(line)

    def pick(self, heads: Mapping[str, Order]) -> Order:
        if (shares := self.shares) is None:
            return min(heads.values())
        accounts, stale = shares.hierarchy.accounts, self._stale_lines
        while shares.books.use_changed:
            stale.add(shares.books.use_changed.pop().name)
        if self._ranked_at != shares.revision:
            stale.update(heads)
            self._ranked_at = shares.revision
        work.count(6 * len(stale))
        while stale:
            head, account = heads.get(line := stale.pop()), accounts.get(line)
            if account and not account.children:
                self._turns.put(account, self._standing(head, account, shares) if head else turns.OTHER, head)
            elif head:  # it only has to be told why it is in no queue
                stale.add(line)
                return head
        return self._turns.first()

    def obstacle(self, root: Root) -> Verdict | None:
        if (shares := self.shares) is None:
            return None
        first = self._choice(root, root.pods[0], shares)
        if root.tree is None and not first.problem:
            return None
        running = next(root.subtree.bound(), None) if root.subtree and root.ref.kind != "Pod" else None
        others = [*root.pods[1:], running] if running else root.pods[1:]
        for pod in work.each(others, 1) if others else ():
            entry = shares.books.entries.get(pod.uid)
            other = entry.choice if entry else first
            if not first.problem and other.account is not first.account:
                names = f"{first.account.name} and {other.account.name}"
                text = f"The pods of {root.ref.name} are in the FairQueues {names}. Put {keys.QUEUE} on its owner."
                return Verdict(Reason.INVALID, BadObject(text))
            first = first if first.problem or pod is running else other
        return Verdict(first.problem[0], BadObject(first.problem[1])) if first.problem else None

    def headroom(self, order: Order, held: Held, reserved: Held, most: Mapping[str, int] | None) -> Sequence[Limit]:
        shares = self.shares
        if shares is None or (leaf := shares.hierarchy.accounts.get(order.line)) is None:
            return ()
        return limits_over(leaf, held, reserved, most, shares)

    def outranks(self, order: Order, other: Order) -> bool:
        """A root that would borrow takes nothing from one that would not, or that one would reclaim for ever."""
        if order.priority <= other.priority:
            return False
        if self.shares is None or not (order.line and other.line) or order.priority >= SYSTEM_PRIORITY:
            return True
        borrows_instead = self._is_entitled(other, self.shares) and not self._is_entitled(order, self.shares)
        return order.line == other.line and not borrows_instead

    def takes_back(self, order: Order, home: Order, held: Sequence[Placement]) -> bool:
        return self._takes_back_at(order, home, held) <= self._now

    def is_behind(self, order: Order, other: Order) -> bool:
        """Between queues, a reservation yields only to a queue that is within its entitlement while its own is not."""
        if order.line == other.line or self.shares is None:
            return order > other
        if self._reserves_quota(other.ref) and not share_a_limit(order.line, other.line, self.shares):
            return False
        if max(order.priority, other.priority) >= SYSTEM_PRIORITY:
            return order > other
        return self._is_entitled(other, self.shares) or not self._is_entitled(order, self.shares)

    def reservation_pool(self, order: Order) -> str:
        return order.line if self.shares and self._is_entitled(order, self.shares) else ""

    def rights(self, order: Order, ask: Ask, held: Held, now: float) -> Rights:
        shares = self.shares
        account = shares.hierarchy.accounts.get(order.line) if shares else None
        if shares is None or account is None or order.priority >= SYSTEM_PRIORITY:
            return super().rights(order, ask, held, now)
        if ask.hopeless():  # no share is in its way, and the pods that it would look through are many
            return Rights([])
        least = dict(shares.supply.charges(ask.least()))
        waiting = amounts(self._waiting(order.ref, account, shares))
        # It is tied to a model if all its pods are.
        tied = {
            key: least.get(Key(key.resource), 0) for key, n in waiting.items() if n and n == waiting[Key(key.resource)]
        }
        with work.allowance():
            shares.make_exact()
        asked = {key: amount for key, amount in (tied | least).items() if amount}
        kept = held_under(account, held, shares)
        rights = Reclaim(shares, self._world, account, order.priority, asked, kept).rights(now, self._settled_at)
        times = (self._takes_back_at(order, *each) for each in held)
        return rights._replace(until=min([rights.until, *(time for time in times if time > now)]))

    def right_to_move(self, order: Order) -> Claim:
        shares = self.shares
        if shares is None or (account := shares.hierarchy.accounts.get(order.line)) is None:
            return super().right_to_move(order)

        def comes_back_to_it(pod: Pod) -> bool:
            entry = shares.books.entries.get(pod.uid)
            return entry is not None and entry.choice == Choice(account) and account.spec.deleted is None

        return Claim(order.priority + 1, comes_back_to_it)

    def hear(self, news: News) -> None:
        if self.shares:
            self.shares.hear(news)

    def keep_up(self, now: float) -> Iterator[Ref | None]:
        self._now = now
        if self._objects or self._revision != self._world.cluster.objects.revision[KIND]:
            self.follow_objects(now)
        if self._again:
            return chain(self.shares.keep_up(now) if self.shares else (), self._roots_again())
        return self.shares.keep_up(now) if self.shares else iter(())

    def follow_objects(self, now: float) -> None:
        """Takes in the changes to queues, to namespaces, and to the owners that name queues."""
        shares, objects = self.shares, self._world.cluster.objects
        self._revision, rebuild, amended = objects.revision[KIND], shares is None, False
        for ref, old, new in self._objects.unseen() if self._objects else ():
            work.count(3)
            if shares is None or rebuild:
                continue
            if isinstance(old, FairQueue) and isinstance(new, FairQueue) and outline(old) == outline(new):
                shares.amend(new)
                amended |= old.terms != new.terms
            elif ref.kind == "Namespace":
                rebuild = shares.hierarchy.namespace_changed(ref.name)
            elif ref.kind == KIND:
                rebuild = True
            elif (named_queue(old), their_queue(old)) != (named_queue(new), their_queue(new)):
                shares.stale.update(shares.books.by_owner.get(ref, ()))
        if rebuild:
            self._rebuild(list(objects.all(KIND, FairQueue)), now)
        if self.shares and self._begun and (rebuild or amended):
            if now > self._settled_at:
                self._changing_since = now
            self._settled_at = min(now + SETTLING_SECONDS, self._changing_since + MOST_SETTLING_SECONDS)
        self._begun = True

    def evicting(self, eviction: Evict, now: float) -> None:
        if self.shares:
            for victim in eviction.victims:
                self.shares.books.evicted(victim, now)

    def parked(self, key: Hashable, root: Root, order: Order, *, at_limit: bool) -> None:
        if self.shares and (account := self.shares.hierarchy.accounts.get(order.line)):
            least = self._least(root, self.shares)
            self._waiters.add(key, Want(account, order.priority, least, at_limit, self._reserves_quota(root.ref)))

    def unparked(self, key: Hashable) -> None:
        self._waiters.remove(key)

    def judge_again(self) -> None:
        self._judged_at = -1, -1

    def take_helped(self) -> Iterable[Hashable]:
        shares = self.shares
        if not (shares and self._waiters) or self._judged_at == (shares.revision, shares.books.use_changes):
            return ()
        self._judged_at = shares.revision, shares.books.use_changes
        return self._waiters.take_helped(shares, vacancies=bool(self.holds.vacant))

    def _rebuild(self, queues: list[FairQueue], now: float) -> None:
        world, former = self._world, self.shares
        self.shares = self._objects = world.changed_pods = None
        self._turns, self._ranked_at = turns.Turns(), -1
        self._waiters, self._judged_at = Waiters(), (-1, -1)
        self._held_room = HeldRoom(world)
        if queues:
            self.shares = Shares(queues, world, self.holds, self._rules, self._settings, self._histories)
            self.shares.books.first_seen = former.books.first_seen if former else {}
            self._histories.adopt(self.shares.hierarchy.accounts.values(), now)
            self._objects, world.changed_pods = world.cluster.objects.watch(), self.shares.stale
        if queues or former:
            self._again.update(world.pending, (hold.order.ref for hold in self.holds.vacant))

    def _roots_again(self) -> Iterator[Ref]:
        while self._again:
            pod = self._world.pending.get(ref := self._again.pop())
            yield root_of(pod, self._world) if pod else ref

    def _choice(self, root: Root, pod: Pod, shares: Shares) -> Choice:
        if pod.uid not in shares.stale and (entry := shares.books.entries.get(pod.uid)):
            return entry.choice
        leaf = root.vacancies[0].position.leaf.ref if root.vacancies else self._world.forest.leaf_of.get(pod.uid)
        return choice_for(pod, leaf, owners_of(pod), shares.hierarchy, self._world)

    def _waiting(self, root: Ref, account: Account, shares: Shares) -> Charges:
        """What all of a root's pending pods ask for."""
        if root in shares.books.gangs and (gang := shares.books.gangs[root].get(account)):
            return tuple(gang.charges.items())
        pod = self._world.pending.get(root)
        entry = shares.books.entries.get(pod.uid) if pod else None
        return (entry and entry.charges) or ()

    def _least(self, root: Root, shares: Shares) -> Charges:
        """No more than the root's next plan takes."""
        subtree, pods = root.subtree, root.pods
        count = max(1, subtree.minimum - subtree.counted) if subtree and root.ref.kind != "Pod" else 1
        each = [dict(shares.supply.demand(pod, in_a_gang=True) or ()) for pod in {p.shape: p for p in pods}.values()]
        work.count(len(pods) / 5)
        return tuple((key, count * min(one.get(key, 0) for one in each)) for key in each[0])

    def _standing(self, head: Order, account: Account, shares: Shares) -> int:
        if head.priority >= SYSTEM_PRIORITY:
            return turns.SYSTEM
        within = account.guaranteed and account.stays_within(
            account.guaranteed, self._needed(head.ref, account, shares)
        )
        return turns.GUARANTEED if within else turns.OTHER

    def _needed(self, root: Ref, account: Account, shares: Shares) -> Charges:
        """About what a root's minimum asks for."""
        waiting = self._waiting(root, account, shares)
        if root.kind == "Pod":
            return waiting
        members, group = self._world.forest.members.get(root), self._world.forest.group(root) if waiting else None
        if not (members and group and members.pending):
            return waiting
        count, pending = max(1, group.minimum - len(members.bound)), len(members.pending)
        return tuple((key, amount * min(count, pending) // pending) for key, amount in waiting)

    def _reserves_quota(self, root: Ref) -> bool:
        return isinstance(self.holds.by_root.get(root), QuotaReservation)

    def _is_entitled(self, order: Order, shares: Shares) -> bool:
        account = shares.hierarchy.accounts.get(order.line)
        return account is not None and account.stays_within(account.entitled, self._needed(order.ref, account, shares))

    def _takes_back_at(self, order: Order, other: Order, held: Sequence[Placement]) -> float:
        shares, home = self.shares, self._world.homes.by_ref.get(other.ref)
        if shares is None or home is None or order.line == other.line or other.priority >= SYSTEM_PRIORITY:
            return math.inf
        account, theirs = map(shares.hierarchy.accounts.get, (order.line, other.line))
        if not (account and theirs) or account.overcommitted or not self._is_entitled(order, shares):
            return math.inf
        asked = {key for key, _ in self._needed(order.ref, account, shares)}
        return max(self._settled_at, self._held_room.reclaimable_at(home, held, theirs, asked, shares))
