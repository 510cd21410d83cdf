"""Takes roots from the queue and decides about them, one a step. It is told the time, and does no I/O."""

from collections import deque
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from datetime import UTC, datetime

from py_scheduler.engine.advice import Advice
from py_scheduler.engine.attempt import NO_TROUBLE, Attempt, Context
from py_scheduler.engine.decisions import Bind, Cause, Consult, Decision, Evict, Reason, Verdict, Wait, gist
from py_scheduler.engine.nodes.plugin import Change, PluginError
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.queue import Lot, Queue
from py_scheduler.engine.room.holds import Holds
from py_scheduler.engine.room.preemption import Preemption
from py_scheduler.engine.room.reservation import Reservation
from py_scheduler.engine.roots import Root, Roots
from py_scheduler.engine.status import statuses
from py_scheduler.engine.troubles import Trouble
from py_scheduler.engine.world import News, World
from py_scheduler.model.groups import Group, GroupStatus, ReservationStatus
from py_scheduler.model.meta import Ref
from py_scheduler.model.settings import Settings

LISTED_NODES = 256
NO_NEWS = News()


class Scheduler:
    """Fill `world`, then call `step` until it returns None; and again after any change, or at `alarm`."""

    def __init__(self, settings: Settings, rules: Mapping[str, Rules]) -> None:
        self.settings = settings
        self.rules = rules
        self.world = world = World(frozenset(rules))
        self.queue = Queue()
        self.holds = holds = Holds(world)
        self.verdicts: dict[Ref, Verdict] = {}
        preemption, reservation = Preemption(world, holds, settings.gang), Reservation(world, holds, settings.gang)
        self._context = Context(settings, world, self.queue, holds, preemption, reservation)
        self._inherited: deque[Evict] | None = None
        self._parked_as: dict[Ref, Hashable] = {}
        self._troubles: dict[Ref, Trouble] = {}
        self._advice: dict[Ref, Sequence[Advice]] = {}
        self._blocked: dict[Ref, Ref] = {}  # from a root to the top of the tree that blocks it
        self._restate: set[Ref] = set()

    @property
    def alarm(self) -> float:
        return 0.0 if self.world.news.changes else self.queue.alarm

    def step(self, now: float) -> Decision | None:
        if self._inherited is None:
            self._inherited = deque(self._context.preemption.resume(now))
        if self._inherited:
            return self._commit(self._inherited.popleft())
        self._read_news(now)
        roots = Roots(self.world)
        while (ref := self.queue.take()) is not None:
            root = roots.at(ref)
            if root is None:
                self.queue.release(ref)
                self._forget(ref)
            elif decision := self._attempt(root, now):
                return self._commit(decision)
        return None

    def bind_finished(self, plan: Bind, unbound: Collection[str], refused: Mapping[str, str], now: float) -> None:
        """Reports the end of a plan: the UIDs that were not bound, and for those of them that were refused, why."""
        for uid in unbound:
            self.world.unassume(uid)
        self._release(plan.root)
        if not refused:
            if now >= self._troubles.get(plan.root, NO_TROUBLE).retry_at:
                self._troubles.pop(plan.root, None)
            return
        trouble = self._troubles.setdefault(plan.root, Trouble())
        if now >= trouble.retry_at:
            trouble.refused_pods.clear()
        trouble.failed(self.settings, now)
        culprits = [placement for placement in plan.placements if placement.pod.uid in refused]
        pod, node, _ = culprits[0]
        trouble.message = f"The bind of {pod.name} to {node} failed: {refused[pod.uid]}"
        trouble.refused_pods.update(refused)
        trouble.refused_nodes.update(placement.node for placement in culprits)

    def advise(self, root: Ref, advice: Sequence[Advice]) -> None:
        self._advice[root] = advice
        self._release(root)

    def still_needs(self, eviction: Evict) -> bool:
        """False once the root has been bound elsewhere, or has no use for the room any more."""
        hold = self.holds.by_root.get(eviction.root)
        return not eviction.nominations or (hold is not None and hold.placements is eviction.nominations)

    def eviction_refused(
        self, eviction: Evict, spared: Collection[str], culprits: Collection[str], why: str, now: float
    ) -> None:
        """Reports a refused eviction: the UIDs of the victims that stay, and of those that the server protects."""
        for uid in spared:
            self.world.unassume(uid)
        if self.still_needs(eviction):
            trouble = self._troubles.setdefault(eviction.root, Trouble())
            self._context.preemption.refused(eviction.root, culprits, why, trouble, now)
        self.world.news.requeue(eviction.root)

    def pending_pods(self) -> dict[str, int]:
        """By kube-scheduler's names for its queues."""
        roots = Roots(self.world)
        parked = sum(roots.of(pod) in self.verdicts for pod in self.world.pending.values())
        return {"active": len(self.world.pending) - parked, "unschedulable": parked}

    def statuses(self) -> Iterator[tuple[Group, GroupStatus]]:
        """What each group should show, for the trees in which something happened. One with binds under way waits."""
        roots, forest = Roots(self.world), self.world.forest
        tops, self._restate = {forest.top(ref) for ref in self._restate}, set()
        for tree in filter(None, map(roots.tree, sorted(tops))):
            if any(map(self.queue.busy, tree.subtrees)):
                self._restate.add(tree.top.group.ref)
            else:
                yield from statuses(tree, self.verdicts.get, self._reservation_status)

    def _reservation_status(self, ref: Ref) -> ReservationStatus | None:
        hold = self.holds.by_root.get(ref)
        if hold is None or not hold.reservation:
            return None
        return ReservationStatus(tuple(hold.nodes[:LISTED_NODES]), datetime.fromtimestamp(int(hold.since), UTC))

    def _release(self, ref: Ref) -> None:
        self.queue.release(ref)
        self.world.news.requeue(ref)

    def _read_news(self, now: float) -> None:
        if self.world.news.nominations:
            self.holds.follow_other_schedulers()
        if self.world.news == NO_NEWS:
            self.queue.wake(Change.NONE, now)
            return
        news, self.world.news = self.world.news, News()
        roots = Roots(self.world)
        self._restate |= news.touched | news.leaves | news.groups
        for ref in self._stirred(news, roots):
            if self.queue.busy(ref):
                continue
            if root := roots.at(ref):
                self.queue.add(root.order)
            else:
                self.queue.discard(ref)
                self._forget(ref)
        for pod in filter(None, map(self.world.pending.get, news.pods)):
            self._parked_as.pop(roots.of(pod), None)  # so that a new pod is told why it waits
        for pod in news.gone:
            self._troubles.pop(pod.ref, None)
        changes, self.world.news.changes = news.changes | self.world.news.changes, Change.NONE
        self.queue.wake(changes, now)

    def _stirred(self, news: News, roots: Roots) -> set[Ref]:
        """All that was, or may now be, a root for which the news matters."""
        forest = self.world.forest
        stirred = set(news.pods)
        for leaf in news.leaves:
            stirred.add(forest.root(leaf) or leaf)
            roots.tree(leaf)  # so that the end of a run is noticed before the next one's pods come
        for ref in news.groups:
            stirred.add(ref)
            if ref in forest.members:
                stirred.update(pod.ref for pod in forest.members[ref].pending.values())
        for tree in set(filter(None, map(roots.tree, news.groups))):
            stirred.update(tree.subtrees, (pod.ref for pod in tree.top.pending()))
        if self._blocked and news.leaves:
            tops = set(map(forest.top, news.leaves))
            stirred.update(ref for ref, top in self._blocked.items() if top in tops)
        return stirred

    def _forget(self, ref: Ref) -> None:
        self.holds.drop(ref)
        for state in (self.verdicts, self._parked_as, self._troubles, self._advice, self._blocked):
            state.pop(ref, None)

    def _attempt(self, root: Root, now: float) -> Decision | None:
        """None if the root was parked again with nothing new to say."""
        self._blocked.pop(root.ref, None)
        if root.blocked:
            self.holds.drop(root.ref)
            if root.tree:
                self._blocked[root.ref] = root.tree.top.group.ref
            return self._park(root, Lot(root.ref, root.blocked, Change.NODE | Change.OBJECT))
        trouble = self._troubles.pop(root.ref, None) or Trouble()
        outcome = self._decide(root, trouble, now)
        if trouble != NO_TROUBLE:
            self._troubles[root.ref] = trouble
        return self._park(root, outcome) if isinstance(outcome, Lot) else outcome

    def _decide(self, root: Root, trouble: Trouble, now: float) -> Bind | Consult | Evict | Lot:
        cluster = self.world.cluster
        advice = self._advice.pop(root.ref, None)
        for answer in advice or ():
            cluster.objects.put(answer)
        try:
            attempt = Attempt(self._context, root, self.rules[root.pods[0].scheduler], trouble, now)
            return attempt.decide(advised=advice is not None, parked_as=self._parked_as.get(root.ref))
        except Exception as error:  # one root must not stop the rest
            cluster.rollback(0)
            self.holds.drop(root.ref)
            cause = str(error) if isinstance(error, PluginError) else f"internal error: {error!r}"
            verdict = Verdict(Reason.ERROR, f"{root.ref.name} can't be planned: {cause}", error=error)
            return Lot(root.ref, verdict, Change.NONE, trouble.failed(self.settings, now))
        finally:
            for answer in advice or ():
                cluster.objects.remove(answer.ref)

    def _commit(self, decision: Decision) -> Decision:
        if isinstance(decision, Bind):
            self.verdicts.pop(decision.root, None)
            self._parked_as.pop(decision.root, None)
            for placement in decision.placements:
                self.world.assume_bound(placement)
        elif isinstance(decision, Evict):
            for victim in decision.victims:
                self.world.assume_evicted(victim.uid)
            if decision.nominations or decision.cause is Cause.ROLLBACK:
                self._release(decision.root)
        return decision

    def _park(self, root: Root, lot: Lot) -> Wait | None:
        rejoins = lot is self.queue.asleep(lot.key) and self._parked_as.get(root.ref) == lot.key
        self.queue.park(root.ref, lot)
        self._parked_as[root.ref] = lot.key
        before = self.verdicts.get(root.ref)
        if rejoins and before is not None:
            return None
        self.verdicts[root.ref] = lot.verdict
        if root.tree:
            self._restate.add(root.tree.top.group.ref)
        repeated = before is not None and gist(before.message) == gist(lot.verdict.message)
        return Wait(root.ref, root.pods, lot.verdict, repeated)
