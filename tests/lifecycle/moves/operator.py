"""What happens to the operator."""

from tests.lifecycle.observer.barrier import KILLED


def restart(world, rng):
    """The next few moves are made before the new process is ready, so it has to learn of them from its first list."""
    operator = world.operator
    if world.unattended is not None:
        return None
    operator.kill()
    world.cluster.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": world.new_name(KILLED)}})
    operator.restart()
    world.unattended = rng.randint(0, 4)
    return f"killed; {world.unattended} moves follow while it starts"
