"""Undoes a plan that stays short, but only where that loses nothing.

A plan is short if its group is not satisfied and one of its pods names, as the next of the plan, a pod that is still
unbound. Only the latest plans count: if a later one was whole, the group has run, and is never evicted for a loss. The
pods of that later plan may be the ones that were lost, so the group's status is asked too.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from py_scheduler.engine.decisions import Cause, Evict
from py_scheduler.engine.groups.tree import Subtree
from py_scheduler.engine.remedies.remedy import Case, Proposal, Remedy
from py_scheduler.engine.status import SCHEDULED
from py_scheduler.engine.survival import obstacle
from py_scheduler.engine.verdicts import wording
from py_scheduler.engine.verdicts.facts import PlanLeftShort
from py_scheduler.engine.world import World
from py_scheduler.model.plans import PlanMark, plan_mark
from py_scheduler.model.pods import Pod

# The loss that led to a plan may reach the status only after the plan was made.
STATUS_DELAY_SECONDS = 2.0


class Short(NamedTuple):
    since: float
    pods: list[Pod]  # those that the plan bound
    obstacle: str | None  # why they may not be evicted


class RollBack(Remedy):
    def propose(self, case: Case, so_far: Proposal) -> Proposal:
        root, now, patience = case.root, case.now, self.settings.rollback_after_seconds
        short = _short_plan(root.subtree, self.world) if root.subtree and root.ref.kind != "Pod" else None
        if short is None:
            return so_far
        note = PlanLeftShort(len(short.pods), short.obstacle)
        due = max(short.since + patience, so_far.retries.eviction.after)
        if short.obstacle or now < due:
            return so_far.noting(note, until=now + patience + 1 if short.obstacle else due)
        why = replace(case.diagnose(), notes=so_far.notes).message
        eviction = Evict(root.ref, [], short.pods, Cause.ROLLBACK, wording.rolled_back(root.ref, why))
        return replace(so_far, action=eviction)


def _short_plan(root: Subtree, world: World) -> Short | None:
    shorts = filter(None, (_short(subtree, world) for subtree in _unsatisfied(root)))
    return min(shorts, key=lambda short: (short.obstacle is not None, short.since), default=None)


def _unsatisfied(subtree: Subtree) -> Iterator[Subtree]:
    if not subtree.satisfied:
        yield subtree
    else:
        for child in subtree.children:
            yield from _unsatisfied(child)


def _short(subtree: Subtree, world: World) -> Short | None:
    plans: defaultdict[tuple[float, str], list[tuple[Pod, PlanMark]]] = defaultdict(list)
    for pod in subtree.bound():
        if mark := plan_mark(pod):
            plans[mark.time, mark.id].append((pod, mark))
    pods: list[Pod] = []
    since = 0.0
    for (time, _), marked in sorted(plans.items(), key=lambda item: item[0], reverse=True):
        following = filter(None, (world.pods.get(mark.next) for _, mark in marked))
        if not any(pod.node is None for pod in following):
            break
        pods += [pod for pod, _ in marked]
        since = time
    if not pods:
        return None
    whole = _whole_after(since, subtree)
    why_not = f"{subtree.group.ref.name} may have had its minimum since" if whole else obstacle(pods, subtree, world)
    return Short(since, sorted(pods, key=lambda pod: pod.name), why_not)


def _whole_after(time: float, subtree: Subtree) -> bool:
    """Whether the group has been satisfied, and its status doesn't show that this ended by that time."""
    conditions = {condition.type: condition for condition in subtree.group.status.conditions}
    once, present = conditions.get(f"{subtree.group.ref.kind}InitiallyScheduled"), conditions.get(SCHEDULED)
    if once is None or once.status != "True" or present is None or not present.last_transition_time:
        return False
    changed = datetime.fromisoformat(present.last_transition_time).timestamp()
    return present.status == "True" or changed > time + STATUS_DELAY_SECONDS
