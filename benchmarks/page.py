"""`make bench-page`: how soon each view of `py-scheduler ui` is drawn in a browser, once the data has been read.

The cluster is a snapshot with gangs that fill its GPUs, small pods, 20 teams with a FairQueue each, and a tenth of the
pods waiting. Each view is opened once, so nothing that it needs has been worked out for it before, unless an earlier
view needed the same.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.simulate import NOW, write
from py_scheduler.files import snapshots
from py_scheduler.model import keys
from py_scheduler.sandbox.nodes import GPU, fleet
from tests.support.page import chromium, served
from tests.support.teams import fair_queue

TEAMS, GANG, GATE_SECONDS = 20, 8, 2.0
VIEWS = ("/", "/waiting", "/groups", "/queues", "/what-if", "/work/team-0/PodGroup/train-0")
NAME = "kubernetes.io/metadata.name"
PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def cluster(nodes, pods):
    yield from fleet(nodes, zones=4, rack_size=16, cpu=64, memory="512Gi")
    for team in (f"team-{index}" for index in range(TEAMS)):
        yield fair_queue(team, "4%")
        yield {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": team, "labels": {NAME: team}}}
    for number in range(pods):
        block, place = divmod(number, GANG)
        meta = {
            "namespace": f"team-{block // 7 % TEAMS}",
            "creationTimestamp": snapshots.timestamp(NOW - pods + number),
        }
        name, trains, waits = f"train-{block}", block % 2 == 0, block % 20 >= 18
        if trains and place == 0:
            spec = {"schedulingPolicy": {"gang": {"minCount": GANG}}}
            yield {"apiVersion": keys.API_VERSION, "kind": "PodGroup", "metadata": meta | {"name": name}, "spec": spec}
        requests = {"cpu": "2", **({GPU: "1"} if trains else {})}
        spec = {
            "schedulerName": keys.SCHEDULER_NAME,
            "containers": [{"name": "main", "resources": {"requests": requests}}],
        }
        spec |= {} if waits else {"nodeName": f"node-{(block // 2 * 3 // 2 + place // 5) % nodes}"}
        meta |= {"name": f"{name}-{place}", "labels": {keys.POD_GROUP: name} if trains else {}}
        yield {"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": spec}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=50_000)
    parser.add_argument("--screenshots", type=Path, help="a directory for a picture of each view")
    arguments, slowest = parser.parse_args(), 0.0
    with tempfile.TemporaryDirectory() as directory, chromium() as browser:
        write(path := Path(directory, "cluster.json"), cluster(arguments.nodes, arguments.pods))
        page = browser.new_page()
        with served("-f", path) as url:
            for index, view in enumerate(VIEWS):
                began = time.perf_counter()
                assert page.goto(url + view).ok
                page.evaluate(PAINTED)
                seconds = time.perf_counter() - began
                slowest = max(slowest, seconds)
                print(f"{view:32} {seconds:5.2f} s")
                if arguments.screenshots:
                    page.screenshot(path=arguments.screenshots / f"{arguments.nodes}-{index}.png")
    if slowest > GATE_SECONDS:
        sys.exit(f"A view took more than {GATE_SECONDS:g} s.")


if __name__ == "__main__":
    main()
