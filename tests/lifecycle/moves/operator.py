"""What happens to the operator."""

import time

from tests.lifecycle.moves import owners
from tests.lifecycle.observer.barrier import KILLED
from tests.lifecycle.observer.devices import leaked_devices

ALLOCATING_SECONDS = 0.5  # after that, the workload has no claims or no room


def restart(world, rng):
    """The next few moves are made before the new process is ready, so it has to learn of them from its first list."""
    if world.unattended is not None:
        return None
    operator = world.operator
    operator.kill()
    world.cluster.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": world.new_name(KILLED)}})
    operator.restart()
    world.unattended = rng.randint(0, 4)
    return f"killed; {world.unattended} moves follow while it starts"


def kill_while_allocating(world, rng):
    """Creates a workload, and kills the operator as soon as a claim is allocated for a pod that has no node."""
    if world.unattended is not None or not world.options.devices or not (created := owners.create(world, rng)):
        return None
    deadline = time.monotonic() + ALLOCATING_SECONDS
    while not leaked_devices(world.state) and time.monotonic() < deadline:
        time.sleep(0.001)
    return f"{created}; {restart(world, rng)}" if time.monotonic() < deadline else created
