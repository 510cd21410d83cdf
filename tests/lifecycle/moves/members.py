"""What happens to single pods."""

from py_scheduler.sandbox.kubelet import FAIL_AFTER, SUCCEED_AFTER
from tests.lifecycle.moves.bare import give_up
from tests.lifecycle.observer.objects import has_ended, is_deleted, is_placed, name
from tests.lifecycle.world import one_of, unless_gone


def crash(world, rng):
    return _end(world, rng, FAIL_AFTER)


def finish(world, rng):
    """A StatefulSet's or a Deployment's pod can succeed too, as when its node shuts down gracefully."""
    return _end(world, rng, SUCCEED_AFTER)


def collect(world, _):
    ended = [name(pod) for pod in world.state.all("Pod") if has_ended(pod) and not is_deleted(pod)]
    for each in ended:
        give_up(world, each)
    return ", ".join(ended) or None


def _end(world, rng, annotation):
    state = world.state
    if pod := one_of(rng, [pod for pod in state.all("Pod") if is_placed(pod) and state.owner(pod)]):
        with unless_gone():
            world.cluster.patch("Pod", name(pod), {"metadata": {"annotations": {annotation: "0"}}})
    return pod and name(pod)
