"""The status that each group of a tree should show."""

from collections.abc import Callable
from operator import attrgetter

from msgspec.structs import replace

from py_scheduler.engine.groups.tree import Subtree, Tree
from py_scheduler.engine.roots import tree_verdict
from py_scheduler.engine.search.goal import Goal
from py_scheduler.engine.search.shortfall import absent
from py_scheduler.engine.verdicts.facts import LacksMembers, Queued, Reason
from py_scheduler.engine.verdicts.verdict import Verdict
from py_scheduler.model.groups import Group, GroupStatus, ReservationStatus
from py_scheduler.model.meta import Condition, Ref
from py_scheduler.model.text import counted

SCHEDULED = "Scheduled"
QUEUED = Verdict(Reason.UNSCHEDULABLE, Queued())


VerdictOf = Callable[[Ref], Verdict | None]


def status_of(
    tree: Tree, subtree: Subtree, verdict_of: VerdictOf, reservation: ReservationStatus | None
) -> GroupStatus:
    """The conditions come without times."""
    group, members = subtree.group, subtree.members
    phase = _phase(tree, subtree)
    count = subtree.counted if not group.leaf else len(members.bound) + subtree.elsewhere
    verdict = tree_verdict(tree) or (None if subtree.satisfied else why_it_waits(subtree, verdict_of))
    scheduled = _scheduled(subtree, phase, verdict)
    waiting = len(members.pending) + members.gated
    return GroupStatus(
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
        reservation=reservation,
        conditions=(scheduled, _initially(group, scheduled)),
    )


def status_after_failure(group: Group, error: Exception) -> GroupStatus:
    """For a group whose status can't be worked out. The stored counts stay, as they may be the only record of a run."""
    message = f"py-scheduler failed on the tree of {group.ref.name}: {error!r}"
    scheduled = Condition(SCHEDULED, "False", Reason.ERROR.value, message)
    return replace(group.status, phase="Invalid", conditions=(scheduled, _initially(group, scheduled)))


def _ended(subtree: Subtree) -> int:
    """The pods that succeeded, or the children that finished."""
    return subtree.credit.succeeded if subtree.group.leaf else sum(map(_finished, subtree.children))


def _finished(subtree: Subtree) -> bool:
    return not subtree.active_leaves and _ended(subtree) >= subtree.group.minimum


def _phase(tree: Tree, subtree: Subtree) -> str:
    if tree.invalid:
        return "Invalid"
    if _finished(subtree):
        return "Finished"
    if subtree.satisfied:
        return "Scheduled"
    return "Degraded" if subtree.nodes else "Pending"


def why_it_waits(subtree: Subtree, verdict_of: VerdictOf) -> Verdict:
    """The verdict on the root that the group's pods queue under, or else what the group lacks."""
    if not subtree.pending_pods:
        return Verdict(Reason.WAITING_FOR_MEMBERS, LacksMembers(absent(_thresholds(subtree))))
    if gang := subtree.gang:
        return verdict_of(gang.group.ref) or QUEUED
    roots = (ref for part in subtree.walk() for ref in (part.group.ref, *_first_pod(part)))
    return next(filter(None, map(verdict_of, roots)), QUEUED)


def _thresholds(subtree: Subtree) -> Goal:
    """The goal of a group with no pending pods, as far as it tells what is lacking."""
    group, children = subtree.group, list(map(_thresholds, subtree.children))
    have, gated = subtree.counted if group.leaf else 0, subtree.members.gated
    return Goal(ref=group.ref, leaf=group.leaf, need=subtree.minimum, have=have, gated=gated, children=children)


def _first_pod(subtree: Subtree) -> list[Ref]:
    """Of a leaf whose pods queue one by one."""
    pods = subtree.members.pending.values()
    return [min(pods, key=attrgetter("name")).ref] if pods and not subtree.gang else []


def _scheduled(subtree: Subtree, phase: str, verdict: Verdict | None) -> Condition:
    wanted = counted(subtree.minimum, "pod" if subtree.group.leaf else "group")
    if phase == "Finished":
        return Condition(SCHEDULED, "True", "Finished", f"The minimum of {wanted} ran to the end.")
    if verdict is not None:
        return Condition(SCHEDULED, "False", verdict.reason.value, verdict.message_in(subtree.group.ref.namespace))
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
