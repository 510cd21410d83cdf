"""A gang for which there is room gets going.

Room is what is free on the nodes that take pods, less what is nominated for others, and less what a status shows as
held for another gang of no lower priority. Room that only a preemption would make is not counted.
"""

from tests.lifecycle.observer import holds
from tests.lifecycle.observer.gangs import gang_of, size
from tests.lifecycle.observer.objects import cpus, is_waiting, name, revision, takes_pods, uid


def gangs_that_could_start(state):
    waiting = [pod for pod in state.all("Pod") if is_waiting(pod)]
    gangs = {gang.name: gang for pod in waiting if (gang := gang_of(state, pod))}
    for gang in gangs.values():
        # A gang that has its minimum should still get each further pod that fits.
        needed = max(1, gang.minimum - gang.finished - len(gang.placed))
        room = _room(state, gang, waiting)
        if _fit(sorted(map(cpus, gang.waiting)), needed, room):
            yield f"{gang} waits, although {needed} of its pods fit in the free CPUs {room}"
        elif _fit(_once_updated(gang), needed, room):
            yield f"{gang} waits behind outdated pods, although {needed} updated ones fit in the free CPUs {room}"


def _room(state, gang, waiting):
    free, members = state.free(), set(map(uid, gang.members))
    room = {name(node): free[name(node)] for node in state.all("Node") if takes_pods(node)}
    for pod in waiting:
        if (node := pod["status"].get("nominatedNodeName")) in room and uid(pod) not in members:
            room[node] -= cpus(pod)
    priority = min(pod["spec"].get("priority", 0) for pod in gang.waiting)
    for group in filter(holds.vacancies, state.all("PodGroup")):
        if members.isdisjoint(map(uid, holds.members(state, group))):
            for held in holds.vacancies(group):
                for node in held["nodes"] if held["priority"] >= priority else ():
                    if node in room:
                        room[node] -= int(held["requests"]["cpu"])
    return room


def _once_updated(gang):
    """The requests of the waiting pods after a rollout that has begun among them. None of a Job is ever updated."""
    if not gang.owner or gang.owner["kind"] == "Job":
        return []
    template = gang.owner["spec"]["template"]
    if revision(template) not in map(revision, gang.waiting):
        return []
    return [cpus(template)] * min(len(gang.waiting), size(gang.owner) - len(gang.placed))


def _fit(requests, needed, room):
    """Whether the first `needed` of these ascending requests fit. Exact, since pods that can fit ask for 1 or 2."""
    left = dict(room)
    for request in reversed(requests[:needed]):
        if not (node := next((node for node, free in left.items() if free >= request), None)):
            return False
        left[node] -= request
    return len(requests) >= needed
