"""`make bench-positions`: the writes that keep positions current, while a long queue moves on a real control plane.

Gangs of one pod wait for a whole node each. Once the operator has told them all why, a node is added every second, so
that the first gang is bound and all others move up. The API server's audit log gives the operator's writes, also those
that change nothing. A write to the status of a gang that still waits is charged to positions, unless it brings a new
reason or reservation. A reason that differs only in its numbers is not new. The benchmark fails if positions take more
than 5 writes a second, or none, or if the gangs were not bound at that pace.

It runs for longer than `reserveAfterSeconds`, so the first gang in the queue comes to reserve room.
"""

import argparse
import re
import sys
import time
from collections import Counter

from py_scheduler.sandbox.nodes import node
from tests.support.audit import audited_sandbox
from tests.support.cluster import group, members
from tests.support.operator import Operator

GATE_PER_SECOND = 5
QUIET_SECONDS, SETTLE_SECONDS = 3, 900
FRONT = 10
GROUP_STATUS, BINDING = "podgroups/status", "pods/binding"
POSITION, REASON = "a gang's position", "a gang's new reason or reservation"


class Purposes:
    """Says what each write is for. It must be given all of them, in order."""

    def __init__(self):
        self.told = {}  # what each waiting gang's status last said, by its URI

    def of(self, request):
        if request.resource != GROUP_STATUS:
            return request.resource
        status = request.body["status"]
        if status["phase"] == "Scheduled":
            return "a gang that was bound"
        reasons = [re.sub(r"\d+", "", each.get("message", "")) for each in status["conditions"]]
        before, self.told[request.uri] = self.told.get(request.uri), (reasons, status.get("reservation"))
        return POSITION if before == self.told[request.uri] else REASON


def wait_for_first_reports(operator, audit, purposes, roots):
    """Until every gang has a status, and the pods' conditions and events have stopped coming."""
    deadline = time.monotonic() + SETTLE_SECONDS
    while True:
        time.sleep(QUIET_SECONDS)
        operator.process.check()
        assert time.monotonic() < deadline, f"the first reports don't end; {len(purposes.told)} gangs have a status"
        latest = set(map(purposes.of, audit.take()))
        if len(purposes.told) >= roots and latest <= {POSITION}:
            return


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--roots", type=int, default=5000, help="that still wait at the end")
    parser.add_argument("--seconds", type=int, default=180)
    arguments = parser.parse_args()
    seconds, names = arguments.seconds, [f"gang-{index:05}" for index in range(arguments.roots + arguments.seconds)]
    purposes = Purposes()
    with audited_sandbox("create", "update", "patch", "delete") as (sandbox, audit):
        client = sandbox.client
        client.create(node("full", gpus=0))
        client.create_all(each for name in names for each in (group(name, 1), *members(name, 1, gpus=8)))
        wait_for_first_reports(Operator(sandbox, audit.kubeconfig), audit, purposes, len(names))
        began = time.time()
        for second in range(seconds):
            client.create(node(f"node-{second}"))
            time.sleep(max(0.0, began + second + 1 - time.time()))
        writes = Counter(purposes.of(each) for each in audit.take() if each.ended < began + seconds)
        shown = sorted(filter(None, (each["status"].get("queuePosition") for each in client.list("PodGroup"))))
    for what, count in writes.most_common():
        print(f"{what:36} {count:6} {count / seconds:7.2f} a second")
    print(f"{len(shown)} gangs show a position. The lowest are {shown[:FRONT]}.")
    if writes[BINDING] < 0.9 * seconds or not writes[POSITION]:
        sys.exit("The queue did not move by one gang a second, or no position was written.")
    if writes[POSITION] > GATE_PER_SECOND * seconds:
        sys.exit(f"Positions took more than {GATE_PER_SECOND} writes a second.")


if __name__ == "__main__":
    main()
