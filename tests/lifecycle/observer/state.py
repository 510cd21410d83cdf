"""The cluster at one moment, and the moments of a history."""

from dataclasses import dataclass, field
from typing import NamedTuple

from tests.lifecycle.observer.objects import cpus, has_condition, is_deleted, name, node_of, uid, uses_node, version


class Event(NamedTuple):
    type: str  # ADDED, MODIFIED or DELETED
    object: dict
    time: float  # when it reached us, in seconds


@dataclass(frozen=True)
class State:
    objects: dict = field(default_factory=dict)  # by UID
    owners: dict = field(default_factory=dict)  # by UID; a deleted owner stays, since its pods outlive it
    # The UIDs of pods that were neither deleted nor marked as disrupted when they were first seen to have succeeded.
    succeeded: frozenset = frozenset()

    def after(self, event):
        each, owners, succeeded = event.object, self.owners, self.succeeded
        objects = self.objects | {uid(each): each}
        if event.type == "DELETED":
            del objects[uid(each)]
        if "template" in each.get("spec", {}):
            owners = owners | {uid(each): each}
        if each["kind"] == "Pod" and each["status"]["phase"] == "Succeeded":
            disrupted = is_deleted(each) or has_condition(each, "DisruptionTarget")
            succeeded = succeeded if disrupted else succeeded | {uid(each)}
        return State(objects, owners, succeeded)

    def all(self, kind):
        return sorted((each for each in self.objects.values() if each["kind"] == kind), key=name)

    def find(self, kind, wanted):
        return next((each for each in self.all(kind) if name(each) == wanted), None)

    def owner(self, each):
        """The Job, StatefulSet or Deployment at the top. None if there is none, or it has not been seen."""
        references = each["metadata"].get("ownerReferences")
        above = references and self.owners.get(references[0]["uid"])
        return self.owner(above) if above and above["kind"] == "ReplicaSet" else above or None

    def free(self):
        """The CPUs left on each node, by its name."""
        free = {name(node): int(node["status"]["allocatable"]["cpu"]) for node in self.all("Node")}
        for pod in filter(uses_node, self.all("Pod")):
            free[node_of(pod)] = free.get(node_of(pod), 0) - cpus(pod)
        return free


class Moment(NamedTuple):
    event: Event
    state: State  # just after the event


def replay(events):
    """The moments of these events, in the order in which the API server stored them."""
    state, moments = State(), []
    for event in sorted(events, key=lambda event: version(event.object)):
        state = state.after(event)
        moments.append(Moment(event, state))
    return moments
