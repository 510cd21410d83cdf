"""The status that each group of a tree should show."""

from collections.abc import Callable, Iterator

from py_scheduler.engine.decisions import Reason, Verdict
from py_scheduler.engine.groups.tree import Branch, Tree
from py_scheduler.engine.roots import tree_verdict
from py_scheduler.engine.search.shortfall import absent
from py_scheduler.model.groups import Group, GroupStatus, ReservationStatus
from py_scheduler.model.meta import Condition, Ref
from py_scheduler.model.text import counted

SCHEDULED = "Scheduled"


def statuses(
    tree: Tree, verdict_of: Callable[[Ref], Verdict | None], reservation_of: Callable[[Ref], ReservationStatus | None]
) -> Iterator[tuple[Group, GroupStatus]]:
    """The conditions come without times."""
    blocked = tree_verdict(tree)
    for branch in tree.branches.values():
        group, members = branch.group, branch.members
        phase = _phase(tree, branch)
        count = branch.counted if not group.leaf else len(members.bound) + branch.foreign
        scheduled = _scheduled(branch, phase, blocked or (None if branch.satisfied else _why(tree, branch, verdict_of)))
        waiting = len(members.pending) + members.gated
        status = GroupStatus(
            phase=phase,
            observed_generation=group.generation,
            policy="gang" if group.gang else "basic",
            bound=count,
            needed=branch.minimum,
            total=count + waiting if group.leaf else len(branch.children),
            pending=waiting,
            succeeded=branch.credit.succeeded,
            run=members.successes.stored if members.successes else "",
            progress=f"{_ended(branch) if phase == 'Finished' else branch.counted}/{branch.minimum}",
            domain=_domain(tree, branch),
            reservation=reservation_of(group.ref),
            conditions=(scheduled, _initially(group, scheduled)),
        )
        yield group, status


def _ended(branch: Branch) -> int:
    """The pods that succeeded, or the children that finished."""
    return branch.credit.succeeded if branch.group.leaf else sum(map(_finished, branch.children))


def _finished(branch: Branch) -> bool:
    return not any(part.members.active for part in branch.walk()) and _ended(branch) >= branch.group.minimum


def _phase(tree: Tree, branch: Branch) -> str:
    if tree.invalid:
        return "Invalid"
    if _finished(branch):
        return "Finished"
    if branch.satisfied:
        return "Scheduled"
    return "Degraded" if branch.nodes else "Pending"


def _why(tree: Tree, branch: Branch, verdict_of: Callable[[Ref], Verdict | None]) -> Verdict:
    """The verdict on the root that the group's pods queue under, or else what the group lacks."""
    gangs = [part for part in (*branch.ancestors, branch) if part.group.gang]
    if gangs:
        roots = iter([gangs[0].group.ref])
    else:
        roots = (ref for part in branch.walk() for ref in (part.group.ref, *_first_pod(part)))
    if any(True for _ in branch.pending()):
        return next(filter(None, map(verdict_of, roots)), Verdict(Reason.UNSCHEDULABLE, "Waiting in the queue."))
    goal = next(part for part in tree.goal(branch, None, ()).walk() if part.ref == branch.group.ref)
    return Verdict(Reason.WAITING_FOR_MEMBERS, str(absent(goal)))


def _first_pod(branch: Branch) -> list[Ref]:
    return [min(pod.ref for pod in branch.members.pending.values())] if branch.members.pending else []


def _scheduled(branch: Branch, phase: str, verdict: Verdict | None) -> Condition:
    wanted = counted(branch.minimum, "pod" if branch.group.leaf else "group")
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


def _domain(tree: Tree, branch: Branch) -> dict[str, str]:
    """The required domains that the group is in, and the preferred ones that it keeps within."""
    group = branch.group
    keys = [part.group.topology for part in (*branch.ancestors, branch)] + list(group.preferred_topology)
    found = {key: tree.values(branch, key) for key in keys if key}
    return {key: values[0] for key, values in found.items() if len(values) == 1}
