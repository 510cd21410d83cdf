"""Inputs that have stalled schedulers. Each takes a size, 1 or 10, checks what came of it, and returns its cluster.

Where the cost lay in the cluster, the size scales that: from 500 nodes with 15,000 pods to 5,000 with 150,000.
Otherwise it scales the input, on the larger cluster.
"""

import gc
import itertools
import resource
import sys
from functools import partial

from py_scheduler import memory
from py_scheduler.engine import limits
from py_scheduler.model import keys
from tests.support.crowded import ZONES, Crowded, copies, machine
from tests.support.odd import Odd
from tests.support.scenario import NAMESPACE, affinity, group, pod
from tests.support.teams import fair_queue

NODES = 5000
ODD_SEEDS = 60
ROUNDS = 20  # of a pod ending, a preemptor coming or a node changing


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def crowded(node_count=NODES, **fields):
    """With the garbage collector set as in the operator."""
    gc.disable()
    cluster = Crowded(node_count, by_cpu=True, **fields)
    gc.enable()
    memory.collect_rarely()
    memory.settle()
    cluster.figure, cluster.megabytes_when_built = None, peak_megabytes()
    return cluster


def each_of(cluster, rounds, what):
    cluster.figure = what, 1000 * cluster.cpu / rounds
    return cluster


def ending_pods(cluster, turn=1):
    names = (f"running-{turn}-{index}" for index in itertools.count())
    return lambda: cluster.end(next(names))


def stuck(rule, size):
    """Twenty pods that outrank all that runs, and are old enough to reserve room, while a pod ends every second."""
    cluster = crowded(NODES * size // 10)
    cluster.now = 10_000.0
    for number in range(20):
        fields = {"priority": 10, "labels": {"app": f"stuck-{number}"}, "affinity": rule(f"stuck-{number}")}
        if "podAntiAffinity" in fields["affinity"]:
            cluster.put(pod(f"replica-{number}-{z}", cpu="1m", on=f"n{5 * number + z}", **fields) for z in range(ZONES))
        cluster.put(pod(f"stuck-{number}", **fields))
    cluster.work(5).live(ROUNDS, ending_pods(cluster))
    assert len(cluster.reasons) == 20 and not cluster.counts["bound"] and not cluster.counts["evicted"]
    return cluster


def absent_partner(app):
    return affinity("podAffinity", keys.HOSTNAME, app=f"{app}-partner")


def sixth_replica(app):
    return affinity("podAntiAffinity", keys.ZONE, app=app)


def with_terms(count, operator):
    expressions = ([{"key": f"key-{number}", "operator": operator}] for number in range(count))
    terms = [{"topologyKey": keys.HOSTNAME, "labelSelector": {"matchExpressions": each}} for each in expressions]
    return pod("many-terms", affinity={"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}})


def many_terms(count, operator, size):
    cluster = crowded(NODES * size // 10).put(with_terms(count, operator))
    cluster.live(600, until=lambda: cluster.reasons)
    assert ("at most" in cluster.reasons["many-terms"]) == (count > limits.MOST_TERMS)
    return cluster


def chain(size):
    cluster, depth = crowded(), 1100 * size
    parents = [None, *(f"level-{level}" for level in range(depth))]
    cluster.put(group(name, 1, kind="CompositePodGroup", parent=above) for above, name in itertools.pairwise(parents))
    cluster.put(group("bottom", 1, parent=parents[-1]), pod("member", group="bottom")).live(2)
    assert "levels" in cluster.reasons["member"]
    return cluster


def own_spread(name, number):
    selector = {"matchLabels": {keys.POD_GROUP: name}}
    spread = {"maxSkew": 1, "topologyKey": keys.ZONE, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": selector}
    return {}, {"topologySpreadConstraints": [spread]}


def own_requests(name, number):
    return {}, {"memory": f"{1000 + number}Mi"}


def own_requests_in_a_rack(name, number):
    return {"topology": keys.RACK}, {"memory": f"{1000 + number}Mi"}


def backlog(difference, size, queued=False):
    """Gangs of two to five whole nodes wait, and are due to reserve room. Pods with and without GPUs end in turn."""
    cluster = crowded()
    cluster.now = 10_000.0
    if queued:
        cluster.put(fair_queue(NAMESPACE, 8)).work(10).open_account()
    for number in range(1000 * size):
        name, need = f"job-{number}", 2 + number % 4
        rules, fields = difference(name, number)
        members = (f"{name}-{index}" for index in range(need))
        cluster.put(group(name, need, **rules)).add(copies(pod(name, gpu=8, group=name, **fields), members))
    cluster.work(5)
    assert len(cluster.reasons) == 1000 * size
    before, spread_out = cluster.cpu, range(7, NODES, 31)
    ending = iter([f"running-{turn}-{index}" for index in spread_out for turn in (0, 1)])
    cluster.live(2 * ROUNDS, lambda: cluster.end(next(ending)))
    cluster.figure = "a pod that ends", 1000 * (cluster.cpu - before) / (2 * ROUNDS)
    return cluster


def tight_budget(cluster):
    metadata, everyone = {"name": "budget", "namespace": NAMESPACE}, {"selector": {}}
    budget = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": everyone}
    cluster.put(budget | {"status": {"disruptionsAllowed": 1}})


def preemptor(size, prepare=None, **running):
    """The figure leaves out the first preemptor, for which the indexes are built."""
    cluster = crowded(NODES * size // 10, **running)
    if prepare:
        prepare(cluster)
    first = None
    for number in range(1 + ROUNDS):
        cluster.put(pod(f"urgent-{number}", cpu=4, priority=1000)).work(1)
        first = first or cluster.cpu
    assert cluster.counts["bound"] == 1 + ROUNDS and cluster.counts["evicted"] >= 1 + ROUNDS
    cluster.figure = "a preemptor", 1000 * (cluster.cpu - first) / ROUNDS
    return cluster


def selectors(labels_and_namespace, size):
    cluster = crowded()
    for number in range(1000 * size):
        labels, namespace = labels_and_namespace(number)
        apart = affinity("podAntiAffinity", keys.HOSTNAME, **labels)
        cluster.put(pod(f"web-{number}", cpu="10m", labels=labels, namespace=namespace, affinity=apart))
    assert cluster.work().counts["bound"] == 1000 * size
    return cluster


def helm_release(number):
    return {"app.kubernetes.io/instance": f"release-{number}", "app.kubernetes.io/name": "web"}, NAMESPACE


def own_namespace(number):
    return {"app": "web"}, f"team-{number}"


def gangs(count, each, parent, size):
    cluster = crowded()
    if parent:
        cluster.put(group(parent, kind="CompositePodGroup"))
    for name in (f"job-{number}" for number in range(count * size)):
        members = (f"{name}-{index}" for index in range(each))
        cluster.put(group(name, each, parent=parent)).add(copies(pod(name, cpu="10m", group=name), members))
    assert cluster.work().counts["bound"] == count * size * each
    return cluster


def huge_gang(cpu, fits, size):
    """One that does not fit is old enough to reserve room, and outranks nothing."""
    cluster, count = crowded(), 10_000 * size
    cluster.now = 10_000.0
    template = pod("huge", cpu=cpu(size), group="huge")
    cluster.put(group("huge", count)).add(copies(template, (f"huge-{index}" for index in range(count))))
    cluster.live(3600, until=lambda: cluster.counts)
    assert cluster.counts["bound"] == count * fits
    return cluster


def node_change(size):
    cluster = crowded(NODES * size // 10)
    for number in range(ROUNDS):
        cluster.put(machine(number, labels={"changed": "yes"})).plain_pod().work()
    return each_of(cluster, ROUNDS, "the next pod")


def odd_objects(size):
    """Those of one seed come each second. Some of them run, and may keep the plain pods off every node."""
    cluster = crowded(NODES * size // 10)
    cluster.now, seeds = 10_000.0, iter(range(ODD_SEEDS))
    return cluster.live(ODD_SEEDS, lambda: cluster.put(Odd(next(seeds), cluster.node_count).manifests()))


CASES = {
    "absent partner": partial(stuck, absent_partner),
    "sixth replica": partial(stuck, sixth_replica),
    "1,000 terms": partial(many_terms, 1000, "Exists"),
    "64 terms that select all": partial(many_terms, limits.MOST_TERMS, "DoesNotExist"),
    "chain of composites": chain,
    "backlog, soft spreads": partial(backlog, own_spread),
    "backlog, requests": partial(backlog, own_requests),
    "backlog, racks": partial(backlog, own_requests_in_a_rack),
    "backlog in a FairQueue": partial(backlog, own_requests, queued=True),
    "victims plain": preemptor,
    "victims of 100 priorities": partial(preemptor, priorities=100),
    "victims in gangs": partial(preemptor, gangs_of=8),
    "victims under a budget": partial(preemptor, prepare=tight_budget),
    "Helm selectors": partial(selectors, helm_release),
    "one selector, many namespaces": partial(selectors, own_namespace),
    "basic composite": partial(gangs, 1000, 2, "basic"),
    "gangs of 8": partial(gangs, 500, 8, None),
    "huge gang": partial(huge_gang, lambda size: "50m", True),
    "huge gang that reserves": partial(huge_gang, lambda size: f"{1500 // size}m", False),
    "node change": node_change,
    "odd objects": odd_objects,
}
