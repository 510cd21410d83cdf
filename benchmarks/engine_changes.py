"""The engine alone, on a cluster in use: what a start costs, and what each kind of change does.

A change to a node is timed with the jobs that come next, since those pay for what it has outdated.
"""

import argparse
import gc
import random
import time
from collections import defaultdict
from statistics import median

import msgspec

from py_scheduler.engine.offline import run_to_rest
from py_scheduler.model.keys import HOSTNAME
from py_scheduler.model.kinds import kind_of
from py_scheduler.model.pods import Pod
from tests.support import living
from tests.support.scenario import Scenario, record, timestamp

RUNS = 3
SHAPES = 300
JOBS_AFTER_A_CHANGE = 10
PODS_CHANGED = 1000


def served(manifest):
    """Its decoder, and the bytes that the API server would send."""
    meta = manifest["metadata"]
    uid = f"{manifest['kind']}/{meta.get('namespace', '')}/{meta['name']}"
    raw = msgspec.json.encode(manifest | {"metadata": meta | {"uid": uid}})
    return kind_of(manifest["apiVersion"], manifest["kind"]).decode, raw


def cpu(action, *arguments):
    began = time.process_time()
    action(*arguments)
    return time.process_time() - began


class Running(Scenario):
    def __init__(self):
        super().__init__()
        self._jobs = [[record(each) for each in living.job(number)] for number in range(SHAPES)]

    def feed(self, objects):
        for decode, raw in objects:
            self.world.put(decode(raw))

    def settle(self):
        self.now += 0.01
        for _ in run_to_rest(self.scheduler, self.now, 0):
            self.scheduler.view(self.scheduler.take_changed())

    def follow(self, objects):
        """With a step after each."""
        for each in objects:
            self.feed([each])
            self.settle()

    def finish(self, uids):
        for uid in uids:
            self.world.delete(uid.partition("/")[0], uid)
            self.settle()

    def jobs(self, numbers):
        """The seconds that it takes to place them. They are then deleted."""
        records = [each for number in numbers for each in self._jobs[number]]
        began = time.process_time()
        for each in records:
            self.world.put(each)
        self.settle()
        seconds = time.process_time() - began
        assert all(self.world.pods[each.uid].node for each in records if isinstance(each, Pod))
        for each in records:
            self.world.delete(each.ref.kind, each.uid)
        self.settle()
        return seconds


def heartbeat(made):
    made["status"]["conditions"][0]["lastHeartbeatTime"] = timestamp(60)


def pull_image(made):
    made["status"]["images"].append({"names": [f"example/{made['metadata']['name']}:1"], "sizeBytes": 1 << 30})


def relabel(made):
    made["metadata"]["labels"]["feature.example/a"] = "changed"


def cordon(made):
    made["spec"]["unschedulable"] = True
    made["spec"]["taints"].append({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"})


def resize(made):
    made["status"]["allocatable"]["cpu"] = "63"


def join(made):
    made["metadata"]["name"] += "-new"
    made["metadata"]["labels"][HOSTNAME] += "-new"


# Each edits a node's manifest. None deletes the node.
NODE_CHANGES = {
    "a heartbeat": heartbeat,
    "an image is pulled": pull_image,
    "a label changes": relabel,
    "a node is cordoned": cordon,
    "allocatable changes": resize,
    "a node joins": join,
    "a node leaves": None,
}


def after_node_changes(cluster, edit, numbers):
    """The mean seconds for a change and the jobs that follow it. Every shape comes once, and has been seen before."""
    cluster.jobs(range(SHAPES))
    seconds, firsts = 0, range(0, SHAPES, JOBS_AFTER_A_CHANGE)
    for first, made in zip(firsts, map(living.machine, numbers), strict=False):
        if edit:
            edit(made)
            seconds += cpu(cluster.follow, [served(made)])
        else:
            seconds += cpu(cluster.finish, [record(made).uid])
        seconds += cluster.jobs(range(first, first + JOBS_AFTER_A_CHANGE))
    return seconds / len(firsts)


def measure(nodes, pods, *, queued):
    """Yields the rows."""
    objects = [served(living.machine(number)) for number in range(nodes)]
    objects += map(served, living.owners(pods) + (living.queues(nodes) if queued else []))
    objects += (served(living.running(number, nodes)) for number in range(pods))
    cluster = Running()
    gc.disable()  # the operator collects rarely
    yield "start: decoding and filing", f"{cpu(cluster.feed, objects):.2f} s"
    yield "start: the first steps", f"{cpu(cluster.settle):.2f} s"
    yield "start: the first jobs", f"{cluster.jobs(range(JOBS_AFTER_A_CHANGE)):.2f} s"
    seconds, numbers = defaultdict(list), iter(random.Random(0).sample(range(nodes), nodes))
    for _ in range(RUNS):
        for name, edit in NODE_CHANGES.items():
            seconds[name].append(after_node_changes(cluster, edit, numbers))
    for name, each in seconds.items():
        ratio = median(each) / median(seconds["a heartbeat"])
        yield f"{name}, and {JOBS_AFTER_A_CHANGE} jobs", f"{1000 * median(each):.1f} ms, {ratio:.2f} times"
    some = range(0, pods, max(1, pods // PODS_CHANGED))
    for name, ready in (("a pod's status changes, in nothing we read", True), ("a pod turns unready", False)):
        updates = [served(living.running(number, nodes, ready=ready)) for number in some]
        yield name, f"{1e6 * cpu(cluster.follow, updates) / len(some):.0f} µs"
    uids = [record(living.running(number, nodes)).uid for number in some]
    yield "a pod ends", f"{1e6 * cpu(cluster.finish, uids) / len(some):.0f} µs"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=50_000, help="that are running")
    parser.add_argument("--queues", action="store_true", help="give each team a FairQueue")
    options = parser.parse_args()
    for name, figure in measure(options.nodes, options.pods, queued=options.queues):
        print(f"{name:46}{figure}", flush=True)


if __name__ == "__main__":
    main()
