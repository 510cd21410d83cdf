"""`py-scheduler simulate`."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from py_scheduler import memory
from py_scheduler.cli import options, scene
from py_scheduler.cli.terminal import Progress, show, show_data, some, width, wrapped
from py_scheduler.model.errors import Failure
from py_scheduler.model.text import counted, natural, plain

if TYPE_CHECKING:
    from py_scheduler.whatif.simulation import Outcome

MOST_ROWS = 50


@click.command("simulate")
@scene.flags
@options.namespace
@click.option(
    "--require-all", is_flag=True, help="Exit with 1 if any pod stays pending, or a workload is not expanded."
)
def command(output: str | None, require_all: bool, **flags: Any) -> None:
    """Schedule files offline, with the operator's engine.

    It places every unbound pod, whatever scheduler it names, and expands Jobs, Deployments, StatefulSets, JobSets,
    LeaderWorkerSets, and the jobs of KubeRay and Kubeflow into pods. Nothing is written to any cluster, and
    extenders are not called.

    \b
    Examples:
      py-scheduler simulate -f nodes.yaml -f job.yaml
      py-scheduler simulate -f job.yaml --cluster
    """
    from py_scheduler.whatif.simulation import simulate

    if not flags["sources"] and not flags["cluster"]:
        raise click.UsageError("give -f FILE, --cluster, or both")
    given = scene.Scene(**flags)
    scheduler, now = given.scheduler(adopt=True)
    memory.collect_rarely()
    memory.settle()
    with Progress("Scheduling") as progress:
        outcome = simulate(scheduler, now, progress)
    if output:
        show_data(outcome, output)
    else:
        show(_lines(outcome, len(scheduler.world.cluster.nodes)))
    if require_all and outcome.pending:
        raise Failure(f"{counted(len(outcome.pending), 'pod')} would stay pending")
    if require_all and given.unexpanded:
        raise Failure(f"the pods of these kinds were not simulated: {plain(', '.join(sorted(set(given.unexpanded))))}")


def _lines(outcome: "Outcome", nodes: int) -> Iterator[str]:
    if placed := sorted(outcome.placements, key=natural)[:MOST_ROWS]:
        yield click.style("Placed", bold=True)
        column = min(width() // 2, max(map(len, placed)))
        for pod in placed:
            yield from wrapped(f"{plain(pod):{column}}  {outcome.placements[pod]}", "  ", "      ")
        yield from _rest(len(outcome.placements))
    later = "Evicted later, once borrowers have had their minimum run time"
    for heading, victims in ("Evicted", outcome.evictions), (later, outcome.later):
        if victims:
            yield click.style(heading, bold=True)
            yield from wrapped(", ".join(victims[:MOST_ROWS]), "  ")
            yield from _rest(len(victims))
    by_reason: defaultdict[str, list[str]] = defaultdict(list)
    for pod in sorted(outcome.pending, key=natural):
        by_reason[outcome.pending[pod]].append(pod)
    if by_reason:
        yield click.style("Pending", bold=True)
        for reason, pods in list(by_reason.items())[:MOST_ROWS]:
            yield from wrapped(some(pods, 3), "  ")
            yield from wrapped(reason, "    ")
        yield from _rest(len(by_reason))
    counts = f"{len(outcome.placements)} placed, {len(outcome.pending)} pending, {len(outcome.evictions)} evicted"
    counts += f" now and {len(outcome.later)} later" if outcome.later else ""
    yield f"{counts}, on {counted(nodes, 'node')}." + ("" if nodes else " Add Nodes with -f, or use --cluster.")


def _rest(count: int) -> Iterator[str]:
    if count > MOST_ROWS:
        yield f"  and {count - MOST_ROWS} more; -o json lists them all"
    yield ""
