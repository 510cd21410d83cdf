"""Answers for a user who may read only one namespace. No plan can be made, so they repeat what the operator wrote."""

from collections import Counter

from msgspec.structs import replace

from py_scheduler.engine.status import SCHEDULED
from py_scheduler.engine.world import World
from py_scheduler.model.groups import Group
from py_scheduler.model.meta import Condition, Ref
from py_scheduler.model.pods import State
from py_scheduler.whatif import subjects
from py_scheduler.whatif.explanation import Explanation
from py_scheduler.whatif.trees import GroupView


def explain(world: World, text: str, namespace: str) -> Explanation:
    subject = subjects.find(world, text, namespace)
    unbound = [pod for pod in subject.pods if pod.state in (State.PENDING, State.WITHHELD)]
    found = Explanation(
        subject=str(subject.ref),
        state="Waiting" if unbound or not subject.pods else "Settled",
        pods=dict(sorted(Counter(pod.state.value for pod in subject.pods).items())),
        nodes=sorted({pod.node for pod in subject.pods if pod.node and pod.uses_node}),
        slips=list(subjects.slips(world, subject)),
        held=subjects.held_nodes(world, subject),
    )
    if failure := subjects.failure(world, subject):
        found.state, found.message, found.slips = "Failed", failure, []
        return found
    roots = (world.forest.group(world.forest.root(leaf) or leaf) for leaf in subject.leaves)
    waiting = [root for root in roots if root and why(root)]
    said = next((pod.unscheduled for pod in unbound if pod.unscheduled), None)
    if root := min(waiting, key=lambda each: each.status.queue_position or 0, default=None):
        status, said = root.status, why(root)
        found.state, found.root, found.queue = "Waiting", str(root.ref), status.queue_position
        found.estimated_start = status.estimated_start
        found.reserved = list(status.reservation.nodes) if status.reservation else []
    if said:
        found.reason, found.message = said.reason, said.message
    elif any(pod.ref in world.pending for pod in unbound):
        found.message = "The scheduler has said nothing about it yet."
    return found


def as_stored(view: GroupView, world: World) -> GroupView:
    """With all that depends on nodes or on other namespaces taken from the group's status."""
    group = world.forest.group(ref := Ref(view.kind, view.namespace, view.name))
    if group is None:
        return replace(view, queue=None)
    pending = world.forest.members[ref].pending.values() if group.leaf else ()
    said = why(group) if group.ours else next((pod.unscheduled for pod in pending if pod.unscheduled), None)
    return replace(
        view,
        phase=group.status.phase or view.phase,
        domain=group.status.domain,
        fair_queue=None,  # that follows from the labels of the Namespace, which such a user may not read
        queue=group.status.queue_position,
        message=said.message if said else "",
        from_operator=said is not None,
        children=tuple(as_stored(child, world) for child in view.children),
    )


def why(group: Group) -> Condition | None:
    return next((each for each in group.status.conditions if each.type == SCHEDULED and each.status == "False"), None)
