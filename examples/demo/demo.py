"""`make demo`: on a real control plane, a tree waits whole, says why, and is bound whole once there is room."""

import os
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from py_scheduler.model.errors import Failure
from py_scheduler.sandbox.control_plane import Sandbox
from py_scheduler.sandbox.processes import free_port

PODS = 6
PATIENCE = 90
PY_SCHEDULER = [sys.executable, "-m", "py_scheduler"]


class Demo:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        flags = [f"--kubeconfig={sandbox.kubeconfig}", f"--http-address=127.0.0.1:{free_port()}"]
        self.operator = sandbox.start("py-scheduler", [*PY_SCHEDULER, "run", *flags])

    def play(self) -> None:
        print("\n# Each zone has three nodes of 8 GPUs. This job needs four of them in one zone.")
        self.run("kubectl apply -f training.yaml")
        self.wait("the operator to refuse the job", lambda: self.condition().get("reason") == "Unschedulable")
        self.run("py-scheduler tree")
        advice = self.run("py-scheduler explain training")
        expect(len(self.nodes()) == PODS and not any(self.nodes()), "all pods should exist, and none be bound")
        expect("fits with 1 more node" in advice, "explain should ask for one more node")

        print("\n# Nothing is bound, not even the servers, which would fit. Now we add that node.")
        self.run("kubectl apply -f more-room.yaml")
        self.wait("the job to be bound", lambda: self.condition().get("status") == "True")
        self.run("py-scheduler tree")
        self.run("py-scheduler nodes")
        expect(len(self.nodes()) == PODS and all(self.nodes()), "all pods should be bound")
        print(f"\n# All {PODS} pods are bound. To try your own jobs, run `py-scheduler sandbox`.")

    def run(self, line: str) -> str:
        print(f"\n$ {line}", flush=True)
        program, *arguments = shlex.split(line)
        kubectl = [str(self.sandbox.kubectl), f"--cache-dir={self.sandbox.directory / 'kubectl-cache'}"]
        done = subprocess.run(
            [*(kubectl if program == "kubectl" else PY_SCHEDULER), *arguments],
            cwd=Path(__file__).parent,
            env=os.environ | {"KUBECONFIG": str(self.sandbox.kubeconfig)},
            stdout=subprocess.PIPE,
            text=True,
        )
        print(done.stdout, end="", flush=True)
        expect(done.returncode == 0, f"`{line}` should succeed")
        return done.stdout

    def wait(self, what: str, happened: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE
        while not happened():
            self.sandbox.check()
            self.operator.check()
            expect(time.monotonic() < deadline, f"gave up waiting for {what}; the job says: {self.condition()}")
            time.sleep(0.1)

    def condition(self) -> dict[str, str]:
        status = self.sandbox.client.get("CompositePodGroup", "training").get("status", {})
        return next((each for each in status.get("conditions", ()) if each["type"] == "Scheduled"), {})

    def nodes(self) -> list[str | None]:
        """The node of each pod."""
        return [pod["spec"].get("nodeName") for pod in self.sandbox.client.list("Pod")]


def expect(holds: bool, otherwise: str) -> None:
    if not holds:
        raise Failure(otherwise)


def main() -> None:
    print("# Starting etcd, kube-apiserver, kube-controller-manager and py-scheduler.", flush=True)
    try:
        with Sandbox(crds=True) as sandbox:
            sandbox.add_nodes(6, zones=2, rack_size=3)
            Demo(sandbox).play()
    except Failure as failure:
        sys.exit(f"error: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
