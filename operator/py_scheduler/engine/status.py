"""The status that each group of a tree should show."""

from collections.abc import Callable, Iterator

from py_scheduler.engine.groups.tree import Subtree, Tree
from py_scheduler.engine.roots import tree_verdict
from py_scheduler.engine.search.shortfall import absent
from py_scheduler.engine.verdicts.facts import LacksMembers, Queued, Reason
from py_scheduler.engine.verdicts.verdict import Verdict
from py_scheduler.model.groups import Group, GroupStatus, ReservationStatus
from py_scheduler.model.meta import Condition, Ref
from py_scheduler.model.text import counted

SCHEDULED = "Scheduled"
QUEUED = Verdict(Reason.UNSCHEDULABLE, Queued())


def statuses(
    tree: Tree, verdict_of: Callable[[Ref], Verdict | None], reservation_of: Callable[[Ref], ReservationStatus | None]
) -> Iterator[tuple[Group, GroupStatus]]:
    """The conditions come without times."""
    blocked = tree_verdict(tree)
    for subtree in tree.subtrees.values():
        group, members = subtree.group, subtree.members
        phase = _phase(tree, subtree)
        count = subtree.counted if not group.leaf else len(members.bound) + subtree.elsewhere
        scheduled = _scheduled(
            subtree, phase, blocked or (None if subtree.satisfied else _why(tree, subtree, verdict_of))
        )
        waiting = len(members.pending) + members.gated
        status = GroupStatus(
            phase=phase,
            observed_generation=group.generation,
            policy="gang" if group.gang else "basic",
            bound=count,
            needed=subtree.minimum,
            total=count + waiting if group.leaf else len(subtree.children),
            pending=waiting,
            succeeded=subtree.credit.succeeded,
            run=subtree.successes.stored if subtree.successes else "",
            progress=f"{_ended(subtree) if phase == 'Finished' else subtree.counted}/{subtree.minimum}",
            domain=_domain(tree, subtree),
            reservation=reservation_of(group.ref),
            conditions=(scheduled, _initially(group, scheduled)),
        )
        yield group, status


def _ended(subtree: Subtree) -> int:
    """The pods that succeeded, or the children that finished."""
    return subtree.credit.succeeded if subtree.group.leaf else sum(map(_finished, subtree.children))


def _finished(subtree: Subtree) -> bool:
    return not any(part.members.active for part in subtree.walk()) and _ended(subtree) >= subtree.group.minimum


def _phase(tree: Tree, subtree: Subtree) -> str:
    if tree.invalid:
        return "Invalid"
    if _finished(subtree):
        return "Finished"
    if subtree.satisfied:
        return "Scheduled"
    return "Degraded" if subtree.nodes else "Pending"


def _why(tree: Tree, subtree: Subtree, verdict_of: Callable[[Ref], Verdict | None]) -> Verdict:
    """The verdict on the root that the group's pods queue under, or else what the group lacks."""
    gangs = [part for part in (*subtree.ancestors, subtree) if part.group.gang]
    if gangs:
        roots = iter([gangs[0].group.ref])
    else:
        roots = (ref for part in subtree.walk() for ref in (part.group.ref, *_first_pod(part)))
    if any(True for _ in subtree.pending()):
        return next(filter(None, map(verdict_of, roots)), QUEUED)
    goal = next(part for part in tree.goal(subtree, None, ()).walk() if part.ref == subtree.group.ref)
    return Verdict(Reason.WAITING_FOR_MEMBERS, LacksMembers(absent(goal)))


def _first_pod(subtree: Subtree) -> list[Ref]:
    return [min(pod.ref for pod in subtree.members.pending.values())] if subtree.members.pending else []


def _scheduled(subtree: Subtree, phase: str, verdict: Verdict | None) -> Condition:
    wanted = counted(subtree.minimum, "pod" if subtree.group.leaf else "group")
    if phase == "Finished":
        return Condition(SCHEDULED, "True", "Finished", f"The minimum of {wanted} ran to the end.")
    if verdict is not None:
        return Condition(SCHEDULED, "False", verdict.reason.value, verdict.message)
    return Condition(SCHEDULED, "True", SCHEDULED, f"The minimum of {wanted} is met.")


def _initially(group: Group, scheduled: Condition) -> Condition:
    """Upstream's condition, which stays true once it has been."""
    kind = f"{group.ref.kind}InitiallyScheduled"
    if scheduled.status == "True" or any(c.type == kind and c.status == "True" for c in group.status.conditions):
        return Condition(kind, "True", SCHEDULED, "The group has been scheduled.")
    return Condition(kind, "False", Reason.UNSCHEDULABLE.value, "See the Scheduled condition.")


def _domain(tree: Tree, subtree: Subtree) -> dict[str, str]:
    """The required domains that the group is in, and the preferred ones that it keeps within."""
    group = subtree.group
    keys = [part.group.topology for part in (*subtree.ancestors, subtree)] + list(group.preferred_topology)
    found = {key: tree.values(subtree, key) for key in keys if key}
    return {key: values[0] for key, values in found.items() if len(values) == 1}
