"""Times the real `py-scheduler simulate` on a large snapshot: one that is mostly bound, and one with all pods pending.

Nine pods in ten are replicas of services, in 40 sizes. The others are in gangs of 8 that need one zone and a GPU each.
"""

import argparse
import gc
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from py_scheduler.files import snapshots
from py_scheduler.files.documents import read
from py_scheduler.files.inventory import load
from py_scheduler.model import keys
from py_scheduler.model.settings import Settings
from py_scheduler.sandbox.nodes import GPU, fleet
from py_scheduler.whatif.simulation import scheduler_for, simulate

NOW = 1_800_000_000
GANG = 8
REPLICAS = 72


def cluster(nodes: int, pods: int, bound_share: float) -> Iterator[dict]:
    rng = random.Random(1)
    machines = fleet(nodes, zones=4, rack_size=16, cpu=64, memory="512Gi")
    yield from machines
    for number in range(pods):
        block, place = divmod(number, GANG + REPLICAS)
        bound = block < bound_share * pods / (GANG + REPLICAS)
        name = f"train-{block}" if place < GANG else f"web-{block}"
        meta = {"name": name, "namespace": f"team-{block % 20}"}
        if place == 0:
            spec = {"schedulingPolicy": {"gang": {"minCount": GANG}}}
            spec["schedulingConstraints"] = {"topology": [{"key": keys.ZONE}]}
            yield {"apiVersion": keys.API_VERSION, "kind": "PodGroup", "metadata": meta, "spec": spec}
        if place == GANG:
            spec = {"selector": {"matchLabels": {"app": name}}}
            yield {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": meta, "spec": spec}
        pod = meta | {"name": f"{name}-{place}", "creationTimestamp": snapshots.timestamp(NOW - 60 + block % 60)}
        if place < GANG:
            pod["labels"], requests = {keys.POD_GROUP: name}, {"cpu": "4", "memory": "32Gi", GPU: "1"}
            node = machines[block % nodes]
        else:
            owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": name, "controller": True}
            pod |= {"labels": {"app": name}, "ownerReferences": [owner]}
            requests = {"cpu": f"{250 * (1 + block % 8)}m", "memory": f"{1 + block % 5}Gi"}
            node = rng.choice(machines)
        container = {"name": "main", "image": "example/app", "resources": {"requests": requests}}
        spec, status = {"schedulerName": keys.SCHEDULER_NAME, "containers": [container]}, {"phase": "Pending"}
        if bound:
            spec["nodeName"] = node["metadata"]["name"]
            conditions = [{"type": kind, "status": "True"} for kind in ("Initialized", "Ready", "PodScheduled")]
            status = {"phase": "Running", "startTime": pod["creationTimestamp"], "conditions": conditions}
        yield {"apiVersion": "v1", "kind": "Pod", "metadata": pod, "spec": spec, "status": status}


def write(path: Path, objects: Iterator[dict]) -> None:
    served = (
        each | {"metadata": each["metadata"] | {"uid": each["metadata"]["name"] + suffix, "resourceVersion": "1"}}
        for each in objects
        for suffix in ["" if each["kind"] == "ReplicaSet" else f"/{each['kind']}"]
    )
    path.write_bytes(b"".join(snapshots.as_lines(snapshots.objects(served, NOW))))


def command(path: Path) -> tuple[float, str]:
    started = time.monotonic()
    arguments = [sys.executable, "-m", "py_scheduler", "simulate", "-f", path, "-o", "json"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("simulate failed")
    wall, outcome = time.monotonic() - started, json.loads(output)
    return wall, (
        f"{len(outcome['placements'])} placed, {len(outcome['pending'])} pending; "
        f"{usage.ru_utime + usage.ru_stime:.1f} s CPU, {wall:.1f} s wall, {usage.ru_maxrss // 1024} MiB"
    )


def stages(path: Path) -> str:
    """The same work once more, in this process."""
    marks = [time.process_time()]

    def timed(result):
        marks.append(time.process_time())
        return result

    gc.disable()  # as the command does while it loads
    inventory = timed(load(timed(read([str(path)]))))
    gc.enable()
    timed(simulate(timed(scheduler_for(inventory, Settings(), adopt=True)), NOW, lambda *_: None))
    names = ("parse", "decode", "fill the world", "schedule")
    shares = [(after - before) / (marks[-1] - marks[0]) for before, after in pairwise(marks)]
    return ", ".join(f"{name} {share:.0%}" for name, share in zip(names, shares, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=50_000)
    parser.add_argument("--runs", type=int, default=3, help="the median of so many is printed")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        for name, share in (("90% bound", 0.9), ("all pending", 0.0)):
            path = Path(directory, "snapshot.json")
            write(path, cluster(options.nodes, options.pods, share))
            runs = sorted(command(path) for _ in range(options.runs))
            each = ", ".join(f"{wall:.1f}" for wall, _ in runs)
            print(f"{name}, {path.stat().st_size >> 20} MiB: {runs[len(runs) // 2][1]} (wall: {each})", flush=True)
            print(f"  {stages(path)}", flush=True)


if __name__ == "__main__":
    main()
