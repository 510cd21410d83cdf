"""No bind leaves a gang below its minimum.

Binds land one at a time while the cluster moves, so no scheduler can keep the count right at every instant. What it can
keep is this: each plan reaches the minimum in a state that the scheduler could have been looking at. Such a state

- has all the plan's pods, waiting, and room for them on the nodes that they got. So it is no older than the loss that
  made a controller replace a member, or than the deletion that freed the room;
- and held at most `LAG_SECONDS` before the plan's first bind.

A plan counts for the pods that were really bound. It counts for the size that its annotation states only if something
cut it short: a waiting member was deleted, or the operator was killed.
"""

import json
from collections import Counter
from dataclasses import dataclass, field

from tests.lifecycle.observer.gangs import gang_of
from tests.lifecycle.observer.objects import annotation, cpus, is_deleted, is_waiting, name, node_of, uid, version

PLAN = "py-scheduler.io/plan"
KILLED = "operator-killed-"  # the start of the name of a ConfigMap that is created after each kill
# How far the operator's view may lag behind the API server, and how long a bind may be in flight.
LAG_SECONDS = 3.0


@dataclass
class Plan:
    size: int
    binds: dict = field(default_factory=dict)  # the pods as they were bound, by the index of that moment


def binds(moments):
    """The index and the pod of each moment at which a pod got its node."""
    unbound = set()
    for index, (event, _) in enumerate(moments):
        if (pod := event.object)["kind"] == "Pod":
            if not node_of(pod):
                unbound.add(uid(pod))
            elif uid(pod) in unbound:
                unbound.remove(uid(pod))
                yield index, pod


def binds_below_the_minimum(moments):
    plans, bound_at = {}, {}
    for index, pod in binds(moments):
        mark = json.loads(annotation(pod, PLAN) or "null") or {"id": uid(pod), "size": 1}
        plans.setdefault(mark["id"], Plan(mark["size"])).binds[index] = pod
        bound_at[uid(pod)] = index
    for plan in plans.values():
        if not _reaches_minimum(moments, plan, bound_at):
            yield version(plan.binds[max(plan.binds)]), _describe(moments, plan)


def _reaches_minimum(moments, plan, bound_at):
    pod, last = plan.binds[min(plan.binds)], max(plan.binds)
    counts, minimums = [], []
    for index in _recent(moments, plan):
        state = moments[index].state
        if not (gang := gang_of(state, pod)):
            continue
        # Owners and groups come by other watches than pods, so the minimum may be from another of these moments.
        minimums.append(gang.minimum)
        if _has_room(state, plan):
            added = sum(bound_at.get(uid(each), last + 1) <= last for each in gang.waiting)
            if len(plan.binds) < plan.size and _was_cut_short(moments, index, last, gang):
                added = min(added + plan.size - len(plan.binds), len(gang.waiting))
            counts.append(len(gang.placed) + gang.finished + added)
        if counts and max(counts) >= min(minimums):
            return True
    return False


def _recent(moments, plan):
    """The indexes of the moments, newest first, at which the plan could have been made."""
    first = min(plan.binds)
    for index in range(first - 1, -1, -1):
        event, state = moments[index]
        if not all(uid(pod) in state.objects and is_waiting(state.objects[uid(pod)]) for pod in plan.binds.values()):
            return
        yield index
        if event.time < moments[first].event.time - LAG_SECONDS:
            return


def _has_room(state, plan):
    free = Counter(state.free())
    for pod in plan.binds.values():
        free[node_of(pod)] -= cpus(pod)
    return all(free[node_of(pod)] >= 0 for pod in plan.binds.values())


def _was_cut_short(moments, planned, last, gang):
    waiting, deadline = set(map(uid, gang.waiting)), moments[last].event.time + LAG_SECONDS
    for event, _ in moments[planned + 1 :]:
        each = event.object
        if event.time > deadline:
            break
        if each["kind"] == "ConfigMap" and name(each).startswith(KILLED):
            return True
        if uid(each) in waiting and not node_of(each) and (event.type == "DELETED" or is_deleted(each)):
            return True
    return False


def _describe(moments, plan):
    last = max(plan.binds)
    state, pod = moments[last].state, plan.binds[last]
    gang, owner = gang_of(state, pod), state.owner(pod)
    text = f"{', '.join(map(name, plan.binds.values()))} bound, which leaves {gang or 'a gang with no group or owner'}"
    exited = {
        uid(each)
        for each in (event.object for event, _ in moments[:last])
        if each["kind"] == "Pod" and each["status"]["phase"] == "Succeeded" and state.owner(each) is owner
    } - state.succeeded
    return text + (f"; {len(exited)} of its owner's pods had exited 0 on being deleted" if exited else "")
