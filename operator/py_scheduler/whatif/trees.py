"""The trees of groups as they stand, counted from the pods and not from what a status says."""

from collections import Counter
from collections.abc import Collection, Iterator
from functools import cache
from itertools import chain

from msgspec.structs import replace

from py_scheduler.engine.decisions import Reason, Verdict
from py_scheduler.engine.groups.tree import Subtree, Tree
from py_scheduler.engine.policy import Policy
from py_scheduler.engine.roots import root_at, root_of
from py_scheduler.engine.sharing.fair_share import FairShare
from py_scheduler.engine.status import SCHEDULED
from py_scheduler.engine.vacancies.report import on_silent_nodes
from py_scheduler.engine.verdicts.diagnosis import lacks_members
from py_scheduler.engine.view import group_pictures
from py_scheduler.engine.world import World
from py_scheduler.model.groups import MOST_LEVELS, Group, GroupStatus, VacancyStatus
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
    fair_queue: str | None = None  # on the top of a tree
    reserved: tuple[str, ...] = ()
    vacancies: tuple[VacancyStatus, ...] = ()  # as the operator wrote them
    unreachable: str = ""  # names the members whose nodes don't answer
    message: str = ""
    from_operator: bool = False  # the message is the one in the group's status, which also names reserved nodes
    children: tuple["GroupView", ...] = ()

    def walk(self) -> Iterator["GroupView"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def find(self, name: str) -> "GroupView | None":
        return self if self.name == name else next(filter(None, (child.find(name) for child in self.children)), None)


def groups(world: World) -> list[Group]:
    return [group for kind in KINDS for group in world.cluster.objects.all(kind, Group)]


def silent_nodes(world: World) -> set[str]:
    return {name for name, node in world.cluster.nodes.items() if node.silent}


def queue_places(world: World, policy: Policy) -> dict[Ref, int]:
    """From 1, within each FairQueue."""
    roots = (root_at(ref, world) for ref in {root_of(pod, world) for pod in world.pending.values()})
    lines: Counter[str] = Counter()
    places = {}
    for order in sorted(map(policy.order, filter(None, roots))):
        lines[order.line] += 1
        places[order.ref] = lines[order.line]
    return places


def forest(world: World, policy: FairShare, namespace: str | None, name: str | None = None) -> list[GroupView]:
    """Each tree, and each group that pods name and that doesn't exist.

    The composites in the middle of a long chain are left out, but for one with this name.
    """
    places, silent = queue_places(world, policy), silent_nodes(world)
    tops = [top for top in world.forest.tops() if namespace in (None, top.namespace)]
    views = []
    for top in sorted(tops, key=lambda ref: (ref.namespace, ref.name, ref.kind)):
        if top.name != name and top in world.forest.children and world.forest.too_deep(top):
            continue
        if tree := world.trees.of(top):
            member = next(chain(tree.top.pending(), tree.top.bound()), None)
            views.append(replace(view(tree, places, silent), fair_queue=member and policy.queue_of(member)))
        elif pending := len(world.forest.members[top].pending):
            message = f"Pods name this {top.kind}, but it doesn't exist."
            kind, namespace, name = top
            views.append(
                GroupView(kind=kind, namespace=namespace, name=name, pending=pending, phase="Missing", message=message)
            )
    return views


def view(tree: Tree, places: dict[Ref, int], silent: Collection[str] = ()) -> GroupView:
    def lacking(ref: Ref) -> Verdict | None:
        goal = tree.goal(tree.subtrees[ref], None, ()) if ref in places and ref in tree.subtrees else None
        return lacks_members(goal) if goal and not goal.reachable else None

    fresh = {ref: picture.status for ref, picture in group_pictures([tree], cache(lacking), {}).items()}

    def of(subtree: Subtree) -> GroupView:
        group, status = subtree.group, fresh[subtree.group.ref]
        own = [places[pod.ref] for pod in subtree.members.pending.values() if pod.ref in places]
        message, from_operator = _message(status, group.status)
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
            vacancies=group.status.vacancies or (),
            unreachable=on_silent_nodes(subtree, silent).strip(),
            message=message,
            from_operator=from_operator,
            children=tuple(map(of, subtree.children)) if subtree.level <= MOST_LEVELS else (),
        )

    return of(tree.top)


def _message(fresh: GroupStatus, written: GroupStatus) -> tuple[str, bool]:
    """Why a group waits, and whether that is what the operator wrote. Only it can tell what takes a plan to know."""
    now = fresh.conditions[0]
    if now.status == "True":
        return "", False
    if now.reason != Reason.UNSCHEDULABLE:
        return now.message, False
    stored = next((c.message for c in written.conditions if c.type == SCHEDULED and c.status == "False"), "")
    return stored, bool(stored)
