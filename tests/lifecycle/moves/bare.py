"""A gang of pods that have no controller, and whose user replaces them by hand."""

from tests.lifecycle.observer.gangs import POD_GROUP
from tests.lifecycle.observer.harm import GIVEN_UP
from tests.lifecycle.observer.objects import is_placed, is_waiting, name
from tests.lifecycle.world import one_of, unless_gone
from tests.support.cluster import group, pod

GROUP, SIZE = "bare", 3


def top_up(world, _):
    if (count := SIZE - len(_members(world))) <= 0:
        return None
    if not world.cluster.find("PodGroup", GROUP):
        world.cluster.create(group(GROUP, SIZE))
    world.cluster.create_all([pod(world.new_name("bare-"), labels={POD_GROUP: GROUP}) for _ in range(count)])
    return f"{count} pods"


def lose_one(world, rng):
    if member := one_of(rng, _members(world)):
        give_up(world, member)
    return member


def end(world, _):
    members = _members(world)
    for member in members:
        give_up(world, member)
    return ", ".join(members) or None


def give_up(world, bare_pod):
    with unless_gone():
        world.cluster.patch("Pod", bare_pod, {"metadata": {"annotations": {GIVEN_UP: "true"}}})
        world.cluster.delete("Pod", bare_pod)


def _members(world):
    pods = (each for each in world.state.all("Pod") if name(each).startswith("bare-"))
    return [name(each) for each in pods if is_placed(each) or is_waiting(each)]
