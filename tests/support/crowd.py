"""Fills a world with many running pods quickly, as copies of a few decoded records."""

from msgspec.structs import replace

from py_scheduler.engine import work
from tests.support.scenario import NAMESPACE, pod, record


def copy(template, name, on, **fields):
    namespace = fields.get("namespace", NAMESPACE)
    return replace(template, uid=f"Pod/{namespace}/{name}", name=name, node=on, **fields)


def fill(scenario, each, own=lambda node, slot: {}, **fields):
    """Puts `each` pods on every node. `own` gives a pod's own record fields, from its node's number and its slot."""
    template = record(pod("template", on="somewhere", **fields))
    for number, name in enumerate(list(scenario.world.cluster.nodes)):
        for slot in range(each):
            scenario.world.put(copy(template, f"{name}-{slot}", name, **own(number, slot)))
    return scenario


def ticks(action):
    with work.allowance() as meter:
        action()
    return meter.spent
