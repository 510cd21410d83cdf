"""The FairQueues as they stand, and the changes to them that would let a root start."""

from collections.abc import Iterator

from msgspec.structs import replace

from py_scheduler.engine.decisions import Bind, Evict, Wait
from py_scheduler.engine.offline import PATIENCE, carry_out, decisions
from py_scheduler.engine.scheduler import Scheduler
from py_scheduler.engine.sharing.account import Account
from py_scheduler.engine.sharing.picture import QueuePicture
from py_scheduler.engine.verdicts import facts
from py_scheduler.engine.verdicts.verdict import Verdict
from py_scheduler.model import quantity
from py_scheduler.model.fair_queues import KIND, Amount, FairQueue, Key, Quota, ShareStatus
from py_scheduler.model.meta import Ref
from py_scheduler.model.selectors import Record

MOST_CHANGES = 4


class QueueView(Record, frozen=True, kw_only=True):
    name: str
    parent: str | None
    level: int
    implicit: bool
    weight: float
    effective_weight: float
    reason: str
    message: str
    shares: tuple[ShareStatus, ...]


def queue_views(scheduler: Scheduler, now: float) -> list[QueueView]:
    """The implicit queue is left out while it has no work."""
    for _ in scheduler.policy.keep_up(now):
        pass
    return [_view(each) for each in scheduler.policy.pictures() if each.queue.uid or each.shares]


def stored_queue_views(scheduler: Scheduler, now: float) -> list[QueueView]:
    """For a user who can't see all pods: the amounts are those that the operator wrote."""
    queues = {each.ref.name: each.status for each in scheduler.world.cluster.objects.all(KIND, FairQueue)}
    return [
        replace(view, shares=status.shares, effective_weight=float(status.effective_weight or view.weight))
        for view in queue_views(scheduler, now)
        if (status := queues.get(view.name))
    ]


def _view(picture: QueuePicture) -> QueueView:
    return QueueView(
        name=picture.queue.ref.name,
        parent=picture.queue.parent,
        level=picture.level,
        implicit=not picture.queue.uid,
        weight=picture.queue.weight,
        effective_weight=picture.weight,
        reason=picture.ready.reason,
        message=picture.ready.message,
        shares=picture.status.shares,
    )


def what_is_short(verdict: Verdict) -> str | None:
    """Limit, Share or Room."""
    if isinstance(verdict.finding, facts.OverHeadroom):
        return "Limit"
    if verdict.note(facts.BeyondShare):
        return "Share"
    return "Room" if verdict.shortfalls and not verdict.shortfalls[0].absent else None


def queue_advice(scheduler: Scheduler, root: Ref, verdict: Verdict, now: float) -> Iterator[str]:
    """It changes quotas and lets time pass until the root starts, so the scheduler's world is used up."""
    changes: list[str] = []
    began = now
    for _ in range(MOST_CHANGES):
        if (shares := scheduler.policy.shares) is None:
            return
        accounts, patience = shares.hierarchy.accounts, PATIENCE
        only_waits = verdict.note(facts.BorrowersTooYoung) is not None
        if isinstance(over := verdict.finding, facts.OverHeadroom) and not only_waits:
            account, key = accounts[over.queue], Key(over.resource, over.model)
            needed = max(account.use[key], account.limits[key] - over.headroom) + over.wanted
            changes.append(_amend(scheduler, account, key, "limit", needed))
        elif (beyond := verdict.note(facts.BeyondShare)) and accounts[beyond.queue].spec.uid:
            for account in accounts[beyond.queue].path:
                needed = account.use[beyond.key] + beyond.wanted
                if account.guaranteed.get(beyond.key, 0) < needed and _states_it(account, beyond):
                    changes.append(_amend(scheduler, account, beyond.key, "guaranteed", needed))
        elif not only_waits:
            return
        patience += max(account.min_runtime for account in accounts.values())
        former = verdict
        for decision, moment in decisions(scheduler, now, patience):
            now = moment
            if decision.root == root and isinstance(decision, Bind | Evict):
                yield _worded(changes, decision, now - began)
                return
            carry_out(scheduler, decision, now)
            if decision.root == root and isinstance(decision, Wait):
                verdict = decision.verdict
                if verdict.gist != former.gist and not verdict.note(facts.BorrowersTooYoung):
                    break
        if verdict.gist == former.gist or verdict.note(facts.BorrowersTooYoung):
            return


def _states_it(account: Account, beyond: facts.BeyondShare) -> bool:
    """An ancestor that states no guarantee follows its children's."""
    return account.name == beyond.queue or account.spec.quotas.get(beyond.key, Quota()).guaranteed is not None


def _amend(scheduler: Scheduler, account: Account, key: Key, field: str, amount: int) -> str:
    quota = replace(account.spec.quotas.get(key, Quota()), **{field: Amount(amount)})
    scheduler.world.put(replace(account.spec, quotas=account.spec.quotas | {key: quota}))
    what = "a limit" if field == "limit" else "a guarantee"
    return f"FairQueue {account.name} has {what} of {quantity.spell(key.resource, amount)} {key}"


def _worded(changes: list[str], decision: Bind | Evict, seconds: float) -> str:
    text = "starts" + (f" if {' and '.join(changes)}" if changes else "")
    if seconds > PATIENCE or not changes:
        text += f" in {seconds:.0f} s, when borrowers have had their minimum run time"
    return text + (f"; that evicts {len(decision.victims)} of the running pods" if isinstance(decision, Evict) else "")
