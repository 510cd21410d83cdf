"""Lone pods that compete with the gangs for room."""

from tests.lifecycle.moves.bare import give_up
from tests.lifecycle.observer.objects import is_deleted, name, takes_pods
from tests.lifecycle.workloads import URGENT
from tests.support.cluster import pod
from tests.support.devices import like

MOST_RIVALS = 8


def take_room(world, rng):
    """Leaves a few CPUs free, or leaves pods waiting that take the next room to come free."""
    count = min(_free(world) + rng.randint(-3, 2), MOST_RIVALS - len(_rivals(world)))
    if count <= 0:
        return None
    world.cluster.create_all([pod(world.new_name("rival-")) for _ in range(count)])
    return f"{count} pods of 1 CPU"


def preempt(world, rng):
    """Asks for more than is free, at a high priority."""
    if (free := _free(world)) > 5 or len(_rivals(world)) >= MOST_RIVALS:
        return None
    count = free // 2 + rng.randint(1, 2)
    fields = {"cpu": 2, "priorityClassName": URGENT, **(like("two") if world.options.devices else {})}
    world.cluster.create_all([pod(world.new_name("rival-"), **fields) for _ in range(count)])
    return f"{count} urgent pods of 2 CPU"


def free_room(world, rng):
    if not (rivals := _rivals(world)):
        return None
    leaving = rng.sample(rivals, rng.choice((rng.randint(1, len(rivals)), len(rivals))))
    for each in leaving:
        give_up(world, each)
    return ", ".join(leaving)


def _rivals(world):
    return [name(each) for each in world.state.all("Pod") if name(each).startswith("rival-") and not is_deleted(each)]


def _free(world):
    state = world.state
    free = state.free()
    return sum(free[name(node)] for node in state.all("Node") if takes_pods(node))
