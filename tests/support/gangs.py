"""Owners of gangs on a real API server, and what to wait for as they change."""

from py_scheduler.kube.resources import POD_GROUPS
from tests.support.owners import stateful_set, template, wishes

GANG = wishes(gang="true")


def parallel_set(name, replicas, annotations=GANG, *, pods=None, **spec):
    made = stateful_set(name, replicas, annotations, podManagementPolicy="Parallel", **spec)
    pods = dict(pods or {})
    made["spec"]["template"] = template(labels={"app": name, **pods.pop("labels", {})}, **pods)
    return made


def refused(cluster, count, why="Insufficient"):
    """Waits until this many pods are unbound, and each has been told why."""

    def told():
        conditions = [each["status"].get("conditions", [{}]) for each in cluster.list("Pod", fields="spec.nodeName=")]
        return len(conditions) == count and all(why in each[0].get("message", "") for each in conditions)

    cluster.wait_until(told, f"{count} pods to be told {why}")


def shown(cluster):
    return [
        (each["status"]["phase"], each["status"]["progress"]) for each in cluster.list(POD_GROUPS) if "status" in each
    ]


def roll(cluster, kind, name, **fields):
    cluster.patch(kind, name, {"spec": {"template": {"spec": template(**fields)["spec"]}}})


def running_with(cluster, cpu):
    """How many pods run, if all that exist do and request this."""
    found = cluster.list("Pod")
    states = {
        (each["status"]["phase"], each["spec"]["containers"][0]["resources"]["requests"]["cpu"]) for each in found
    }
    return len(found) if states == {("Running", str(cpu))} else 0
