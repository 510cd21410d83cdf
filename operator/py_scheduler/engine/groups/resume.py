"""Works out a leaf's successes when this process first sees it, from its status and from the pods at hand."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime

from py_scheduler.engine.groups.members import Members
from py_scheduler.engine.groups.successes import Successes, read_stored
from py_scheduler.engine.nodes.store import Store
from py_scheduler.model import leaderworkersets
from py_scheduler.model.groups import Group
from py_scheduler.model.owners import Controller
from py_scheduler.model.plans import plan_mark
from py_scheduler.model.pods import BARE_RUN, REPLACING_OWNERS, Pod


def resume(group: Group, members: Members, objects: Store, *, tree_is_active: bool, tree_is_running: bool) -> Successes:
    """A tree is active while it has a pending or bound pod, and running while it has a bound one."""
    status, stored = group.status, read_stored(group.status.run)
    # An earlier run of bare pods looks just like this one. With no status to tell them apart, all are taken as one.
    finished = _finished(members, all_bare=tree_is_running and not status.phase)
    seen = Counter(pod.run for pod in finished)
    earlier = 0
    if None in stored.values():
        by_run, earlier = _corrected(group, members, objects, stored.keys(), seen, tree_is_active=tree_is_active)
    elif stored:
        by_run = {run: max(count or 0, seen[run]) for run, count in stored.items()}
    else:
        live = members.bound_runs.keys() | (members.pending_runs.keys() & seen.keys())
        by_run = {run: seen[run] for run in live or seen}
        earlier = 0 if by_run else max(status.succeeded, len(members.succeeded))
    times = (condition.last_transition_time for condition in status.conditions if condition.type == "Scheduled")
    stored_at = max((datetime.fromisoformat(time).timestamp() for time in times if time), default=0.0)
    successes = Successes(by_run, earlier, (pod for pod in finished if pod.run in by_run), stored_at)
    successes.begin(members.bound_runs)
    for run in members.bound_runs:
        successes.by_run[run] = max(successes.by_run[run], seen[run])
    return successes


def reads_every_controller(group: Group) -> bool:
    """Whether `resume` may do so for a leaf, as it does for a count that the first release stored."""
    return group.status.succeeded > 0 and None in read_stored(group.status.run).values()


def _finished(members: Members, *, all_bare: bool) -> list[Pod]:
    """The succeeded pods whose run is known. A bare one is of the present run if it was bound with a running pod."""
    pods = list(members.succeeded.values())
    if all_bare or not any(pod.run == BARE_RUN for pod in pods):
        return pods
    plans = {mark.id for mark in map(plan_mark, members.bound.values()) if mark}
    return [pod for pod in pods if pod.run != BARE_RUN or ((mark := plan_mark(pod)) and mark.id in plans)]


def _corrected(
    group: Group, members: Members, objects: Store, runs: Collection[str], seen: Counter[str], *, tree_is_active: bool
) -> tuple[dict[str, int], int]:
    """Reads a status of the first release, whose count includes the deleted pods that exited 0.

    Returns the count of each run, and a count that is only to be shown. The stored count is believed just as far as
    the leaf has fewer pods than its minimum, and not at all under a controller that replaces every pod. A Job's own
    count overrules the result later.
    """
    by_run = {run: seen[run] for run in runs if seen[run] or run in members.bound_runs}
    may_finish = [run for run in sorted(runs) if not _replaces_its_pods(run, group, objects)]
    if not may_finish:
        return by_run, 0
    if not tree_is_active:
        return by_run, group.status.succeeded if group.status.phase == "Finished" else 0
    live = len(members.pending) + len(members.bound) + members.gated
    believed = min(group.status.succeeded, group.minimum - live) - sum(by_run.values())
    by_run[may_finish[0]] = by_run.get(may_finish[0], 0) + max(0, believed)
    return by_run, 0


def _replaces_its_pods(run: str, group: Group, objects: Store) -> bool:
    if group.derived and group.owner and group.owner.kind in ("StatefulSet", leaderworkersets.KIND):
        return True
    return group.status.succeeded > 0 and any(
        found.uid == run for _, kind in REPLACING_OWNERS for found in objects.all(kind, Controller)
    )
