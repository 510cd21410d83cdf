"""The work that waits, and one workload. The reasons are those that the operator wrote."""

from collections import Counter
from typing import NamedTuple

from py_scheduler.engine.roots import root_at
from py_scheduler.engine.scheduler import Scheduler
from py_scheduler.engine.world import World
from py_scheduler.model.groups import Estimate
from py_scheduler.model.meta import Condition, Ref
from py_scheduler.model.pods import Pod, State
from py_scheduler.model.text import natural
from py_scheduler.whatif import stored, trees
from py_scheduler.whatif.trees import GroupView


class Waiting(NamedTuple):
    ref: Ref
    title: str
    position: int | None
    queue: str
    pods: int
    since: float
    why: Condition | None
    start: Estimate | None


class Workload(NamedTuple):
    ref: Ref
    title: str
    tree: GroupView | None
    pods: list[Pod]
    states: dict[str, int]
    waiting: Waiting | None
    kept_nodes: set[str]  # where room is reserved or held for it


def title_of(ref: Ref, world: World) -> str:
    """What its user calls it: a derived group goes by its owner."""
    group = world.forest.group(ref)
    named = group.owner if group and group.derived and group.owner and group.parent is None else ref
    return f"{named.kind.partition('.')[0]} {named.name}"


def waiting_work(scheduler: Scheduler, *, confined: bool) -> list[Waiting]:
    """The first of every queue comes before the second of any."""
    world, rows = scheduler.world, []
    for ref, place in trees.queue_places(world, scheduler.policy).items():
        root, group = root_at(ref, world), world.forest.group(ref)
        if root is None:
            continue
        status, first = group.status if group else None, root.pods[0]
        rows.append(
            Waiting(
                ref,
                title_of(ref, world),
                (status.queue_position if status else None) if confined else place,
                "" if confined else scheduler.policy.queue_of(first) or "",
                len(root.pods),
                root.since,
                (stored.why(group) if group else None) or first.unscheduled,
                status.estimated_start if status else None,
            )
        )
    return sorted(rows, key=lambda row: (row.position is None, row.position or 0, row.since))


def all_trees(scheduler: Scheduler, *, confined: bool) -> list[tuple[str, GroupView]]:
    """Each with its title."""
    world = scheduler.world
    views = sorted(
        trees.forest(world, scheduler.policy, None), key=lambda view: natural(f"{view.namespace} {view.name}")
    )
    views = [stored.as_stored(view, world) for view in views] if confined else views
    return [(title_of(Ref(view.kind, view.namespace, view.name), world), view) for view in views]


def workload(ref: Ref, scheduler: Scheduler, waiting: list[Waiting], *, confined: bool) -> Workload | None:
    """Of a group, or of a lone pod."""
    world, view = scheduler.world, None
    if tree := world.trees.of(ref):
        view = trees.view(tree, {row.ref: row.position or 0 for row in waiting}, trees.silent_nodes(world))
        view = stored.as_stored(view, world) if confined else view
        refs = [part.group.ref for part in tree.subtrees[ref].walk()]
    else:
        refs = [ref]
    members = filter(None, map(world.forest.members.get, refs))
    pods = [pod for each in members for state in each.by_state.values() for pod in state.values()]
    if ref.kind == "Pod":
        pods = [pod for pod in world.pods.values() if pod.name == ref.name and pod.namespace == ref.namespace]
    if not (pods or view):
        return None
    own = {*refs, *(pod.ref for pod in pods if pod.state is State.PENDING)}
    parts = list(view.walk()) if view else []
    kept = {
        node for part in parts for nodes in (part.reserved, *(each.nodes for each in part.vacancies)) for node in nodes
    }
    return Workload(
        ref,
        title_of(ref, world),
        view,
        sorted(pods, key=lambda pod: natural(pod.name)),
        dict(sorted(Counter(pod.state.value for pod in pods).items())),
        next((row for row in waiting if row.ref in own), None),
        kept,
    )
