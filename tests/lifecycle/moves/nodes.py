"""What happens to nodes. At most one is cordoned at a time, and at most one is silent."""

from py_scheduler.kube.resources import PODS
from py_scheduler.sandbox.silence import SILENT
from tests.lifecycle.observer.objects import annotation, name, node_of
from tests.lifecycle.world import one_of, unless_gone


def drain(world, rng):
    """As `kubectl drain` does it: a cordon, then the Eviction API for each pod."""
    if _cordoned(world):
        return None
    cluster, node = world.cluster, name(rng.choice(world.state.all("Node")))
    cluster.patch("Node", node, {"spec": {"unschedulable": True}})
    pods = [name(pod) for pod in world.state.all("Pod") if node_of(pod) == node]
    for pod in pods:
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
        with unless_gone():
            cluster.run(cluster.api.create(PODS.path(cluster.namespace, pod, "eviction"), eviction))
    return f"{node} of {', '.join(pods) or 'no pod'}"


def uncordon(world, rng):
    if node := one_of(rng, _cordoned(world)):
        world.cluster.patch("Node", node, {"spec": {"unschedulable": False}})
    return node


def lose(world, rng):
    return None if _silent(world) else _annotate(world, name(rng.choice(world.state.all("Node"))), "true")


def regain(world, rng):
    node = one_of(rng, _silent(world))
    return node and _annotate(world, node, None)


def _cordoned(world):
    return [name(node) for node in world.state.all("Node") if node["spec"].get("unschedulable")]


def _silent(world):
    return [name(node) for node in world.state.all("Node") if annotation(node, SILENT)]


def _annotate(world, node, value):
    world.cluster.patch("Node", node, {"metadata": {"annotations": {SILENT: value}}})
    return node
