"""The trees of groups as they stand, counted from the pods and not from what a status says."""

from functools import cache

from py_scheduler.engine.decisions import Reason, Verdict
from py_scheduler.engine.groups.tree import Subtree, Tree
from py_scheduler.engine.roots import Roots
from py_scheduler.engine.status import SCHEDULED, statuses
from py_scheduler.engine.verdicts import lacks_members
from py_scheduler.engine.world import World
from py_scheduler.model.groups import MOST_LEVELS, Group, GroupStatus
from py_scheduler.model.kinds import KINDS
from py_scheduler.model.meta import Ref
from py_scheduler.model.selectors import Record


class GroupView(Record, frozen=True, kw_only=True):
    kind: str
    namespace: str
    name: str
    policy: str = ""
    bound: int = 0
    needed: int = 0
    pending: int = 0  # pods, in the whole subtree
    phase: str
    topology: str | None = None
    domain: dict[str, str] = {}
    queue: int | None = None  # from 1; for a basic leaf, the place of its first pod
    reserved: tuple[str, ...] = ()
    message: str = ""
    children: tuple["GroupView", ...] = ()

    def find(self, name: str) -> "GroupView | None":
        return self if self.name == name else next(filter(None, (child.find(name) for child in self.children)), None)


def groups(world: World) -> list[Group]:
    return [group for kind in KINDS for group in world.cluster.objects.all(kind, Group)]


def queue_places(world: World) -> dict[Ref, int]:
    roots = Roots(world)
    waiting = filter(None, map(roots.at, {roots.of(pod) for pod in world.pending.values()}))
    return {order.ref: place for place, order in enumerate(sorted(root.order for root in waiting), 1)}


def forest(world: World, namespace: str | None) -> list[GroupView]:
    """Each tree, and each group that pods name and that doesn't exist."""
    roots, places = Roots(world), queue_places(world)
    refs = {group.ref for group in groups(world)} | world.forest.members.keys()
    tops = {world.forest.top(ref) for ref in refs if namespace in (None, ref.namespace)}
    views = []
    for top in sorted(tops, key=lambda ref: (ref.namespace, ref.name, ref.kind)):
        if tree := roots.tree(top):
            views.append(view(tree, places))
        elif pending := len(world.forest.members[top].pending):
            message = f"Pods name this {top.kind}, but it doesn't exist."
            kind, namespace, name = top
            views.append(
                GroupView(kind=kind, namespace=namespace, name=name, pending=pending, phase="Missing", message=message)
            )
    return views


def view(tree: Tree, places: dict[Ref, int]) -> GroupView:
    def lacking(ref: Ref) -> Verdict | None:
        goal = tree.goal(tree.subtrees[ref], None, ()) if ref in places and ref in tree.subtrees else None
        return lacks_members(goal) if goal and not goal.reachable else None

    fresh = {group.ref: status for group, status in statuses(tree, cache(lacking), lambda _: None)}

    def of(subtree: Subtree) -> GroupView:
        group, status = subtree.group, fresh[subtree.group.ref]
        own = [places[pod.ref] for pod in subtree.members.pending.values() if pod.ref in places]
        return GroupView(
            kind=group.ref.kind,
            namespace=group.ref.namespace,
            name=group.ref.name,
            policy=status.policy,
            bound=status.bound,
            needed=status.needed,
            pending=sum(fresh[part.group.ref].pending for part in subtree.walk()),
            phase=status.phase,
            topology=group.topology,
            domain=status.domain,
            queue=places.get(group.ref, min(own, default=None)),
            reserved=group.status.reservation.nodes if group.status.reservation else (),
            message=_message(status, group.status),
            children=tuple(map(of, subtree.children)) if subtree.level <= MOST_LEVELS else (),
        )

    return of(tree.top)


def _message(fresh: GroupStatus, written: GroupStatus) -> str:
    """Why a group waits. What only a plan can tell is taken from what the operator wrote."""
    now = fresh.conditions[0]
    if now.status == "True":
        return ""
    if now.reason != Reason.UNSCHEDULABLE:
        return now.message
    return next((c.message for c in written.conditions if c.type == SCHEDULED and c.status == "False"), "")
