"""Time from a signal to the leader until its standby has bound a pod, with the default Lease settings."""

import signal
import time

from benchmarks.live.watcher import Watcher
from py_scheduler.sandbox.control_plane import Sandbox
from tests.support.cluster import pod
from tests.support.operator import Operator

RUNS = 3


def main():
    with Sandbox(crds=True) as sandbox, Watcher(sandbox.client) as watcher:
        sandbox.add_nodes(8)
        leader = Operator(sandbox, sandbox.kubeconfig, "--leader-elect")
        leader.wait_for("ready")
        for blow in (signal.SIGTERM, signal.SIGKILL):
            seconds = []
            for run in range(RUNS):
                standby = Operator(sandbox, sandbox.kubeconfig, "--leader-elect")
                standby.wait_for("warm")
                struck, name, bound = time.time(), f"{blow.name.lower()}-{run}", len(watcher.times)
                leader.signal(blow)
                leader.process.popen.wait()
                sandbox.client.create(pod(name))
                watcher.wait_for(bound + 1, standby.process)
                seconds.append(watcher.times[name] - struck)
                leader = standby
            print(f"{blow.name}: {', '.join(f'{each:.1f} s' for each in seconds)}")


if __name__ == "__main__":
    main()
