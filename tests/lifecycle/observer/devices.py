"""No device is given twice, no pod is bound without its devices, and none stays allocated for nobody."""

from tests.lifecycle.observer.barrier import binds
from tests.lifecycle.observer.objects import version
from tests.support.allocations import given_twice, lacking, leaked

CLAIM = "ResourceClaim"


def devices_given_twice(moments):
    for event, state in moments:
        if event.object["kind"] == CLAIM:
            yield from ((version(event.object), text) for text in given_twice(state.all(CLAIM)))


def binds_without_devices(moments):
    for index, pod in binds(moments):
        yield from ((version(pod), text) for text in lacking(pod, moments[index].state.all(CLAIM)))


def leaked_devices(state):
    return leaked(state.all(CLAIM), state.all("Pod"))
