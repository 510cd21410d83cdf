"""`py-scheduler sandbox`: a real local control plane with simulated nodes."""

import shlex
import signal
import sys
import time
from contextlib import suppress
from itertools import cycle

import click

from py_scheduler.kube.resources import POD_GROUPS
from py_scheduler.model import keys
from py_scheduler.model.settings import FairShareSettings
from py_scheduler.model.text import counted
from py_scheduler.sandbox import busy as work
from py_scheduler.sandbox.control_plane import Sandbox
from py_scheduler.sandbox.devices import MOST_DEVICES
from py_scheduler.sandbox.processes import free_port

FIRST_JOBS_SECONDS = 20


@click.command("sandbox")
@click.option("--nodes", type=click.IntRange(0, 100_000), default=8, show_default=True, help="How many nodes.")
@click.option("--zones", type=click.IntRange(min=1), default=2, show_default=True, help="Zones to spread racks over.")
@click.option("--rack-size", type=click.IntRange(min=1), default=2, show_default=True, help="Nodes in a rack.")
@click.option("--cpus", type=click.IntRange(1, 10**6), default=32, show_default=True, help="CPUs of a node.")
@click.option("--memory", type=click.IntRange(1, 10**6), default=256, show_default=True, help="GiB of a node.")
@click.option("--gpus", type=click.IntRange(0, 10**6), default=8, show_default=True, help="nvidia.com/gpu of a node.")
@click.option("--dra", is_flag=True, help="Publish the GPUs, and NICs beside them, as devices in ResourceSlices.")
@click.option("--busy", is_flag=True, help="Also run the operator, and add three teams' running and waiting work.")
@click.option("--crds/--no-crds", default=True, show_default=True, help="Install py-scheduler's CRDs.")
@click.option("--kube-scheduler", is_flag=True, help="Also run kube-scheduler, for pods that name no scheduler.")
def command(
    nodes: int,
    zones: int,
    rack_size: int,
    cpus: int,
    memory: int,
    gpus: int,
    dra: bool,
    busy: bool,
    crds: bool,
    kube_scheduler: bool,
) -> None:
    """Run a local control plane with simulated nodes, until Ctrl-C."""
    if dra and gpus > MOST_DEVICES:
        raise click.BadParameter(f"with --dra a node has at most {MOST_DEVICES}", param_hint="--gpus")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt), Sandbox(crds=crds or busy, device_gates=dra) as sandbox:
        add = sandbox.add_nodes_with_devices if dra else sandbox.add_nodes
        add(nodes, zones=zones, rack_size=rack_size, cpu=cpus, memory=f"{memory}Gi", gpus=gpus)
        if kube_scheduler:
            sandbox.components["kube-scheduler"] = sandbox.start_kube_scheduler()
        if busy:
            _make_busy(sandbox, nodes, cpus, gpus)
        click.echo(
            f"The sandbox is ready at {sandbox.server}, with {counted(nodes, 'node')}. In another terminal:\n\n"
            f"  export KUBECONFIG={shlex.quote(str(sandbox.kubeconfig))}\n"
            f'  export PATH={shlex.quote(str(sandbox.kubectl.parent))}:"$PATH"  # for kubectl\n'
            f"  py-scheduler {'ui' if busy else 'run'}\n\n"
            "Ctrl-C stops the sandbox and deletes everything in it."
        )
        while True:
            sandbox.check()
            time.sleep(0.5)


def _make_busy(sandbox: Sandbox, nodes: int, cpus: int, gpus: int) -> None:
    """The zones get different models. The later Jobs are created once the first run, or have had their time."""
    client, label = sandbox.client, FairShareSettings().model_label
    zones = {each["metadata"]["name"]: each["metadata"]["labels"][keys.ZONE] for each in client.list("Node")}
    models = dict(zip(sorted(set(zones.values())), cycle(work.MODELS), strict=False))
    for name, zone in zones.items() if gpus else ():
        client.patch("Node", name, {"metadata": {"labels": {label: models[zone]}}})
    client.create_all(work.teams())
    flags = f"--kubeconfig={sandbox.kubeconfig}", f"--http-address=127.0.0.1:{free_port()}"
    operator = sandbox.start("py-scheduler", [sys.executable, "-m", "py_scheduler", "run", *flags])
    sandbox.components["py-scheduler"] = operator
    first = client.create_all(work.jobs(work.RUNNING, nodes, cpus, gpus))
    deadline = time.monotonic() + FIRST_JOBS_SECONDS
    while time.monotonic() < deadline and _running(sandbox) < len(first):
        sandbox.check()
        time.sleep(0.5)
    client.create_all(work.jobs(work.WAITING, nodes, cpus, gpus))
    click.echo(f"The operator runs, and logs to {operator.log}.")


def _running(sandbox: Sandbox) -> int:
    groups = (each for team in work.GUARANTEES for each in sandbox.client.list(POD_GROUPS, namespace=team))
    return sum(each.get("status", {}).get("phase") == "Scheduled" for each in groups)
