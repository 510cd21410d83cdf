"""`py-scheduler explain`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from py_scheduler.cli import options, scene
from py_scheduler.cli.terminal import Progress, show, show_data, some, width, wrapped
from py_scheduler.model.groups import BOUND
from py_scheduler.model.text import counted, natural, plain

if TYPE_CHECKING:
    from py_scheduler.whatif.explanation import Explanation, Level, NodeScore

VERBS = {"Waiting": "waits", "Fits": "fits now", "Failed": "has failed", "Settled": "has nothing left to place"}
SHORT_OF = {
    "Limit": "A limit keeps it waiting, however much room there is.",
    "Share": "There is no free room for it, and it would be beyond its queue's share.",
    "Room": "What it lacks is room.",
}


@click.command("explain")
@click.argument("subject", metavar="[KIND/]NAME")
@options.namespace
@scene.flags
def command(subject: str, output: str | None, **flags: Any) -> None:
    """Say why a pod, group, Job or JobSet waits, and what would help.

    Give the operator's --config and --scheduler-name, if it has any. Extenders are not called.

    \b
    Examples:
      py-scheduler explain pod/train-0
      py-scheduler explain job/train -f job.yaml --cluster
    """
    from py_scheduler.whatif import stored
    from py_scheduler.whatif.explanation import explain
    from py_scheduler.whatif.subjects import kinds_and_name

    kinds_and_name(subject)
    where = scene.Scene(**flags)
    scheduler, now = where.scheduler(own_will_do=True)
    if where.confined:
        found = stored.explain(scheduler.world, subject, where.home)
    else:
        with Progress("Planning"):
            found = explain(scheduler, subject, where.home, now)
    if output:
        show_data(found, output)
    else:
        show(_lines(found))


def _lines(found: "Explanation") -> Iterator[str]:
    verb = VERBS[found.state]
    if found.state == "Fits" and (found.victims or found.moves):
        others = counted(len(found.victims or found.moves), "pod")
        verb = f"fits after {'evicting' if found.victims else 'moving'} {others}"
    pods = ", ".join(f"{count} {state}" for state, count in found.pods.items()) or "none"
    yield from (click.style(line, bold=True) for line in wrapped(f"{found.subject} {verb}. Pods: {pods}."))
    if found.nodes:
        yield from wrapped(f"It runs on {some(sorted(found.nodes, key=natural))}.")
    if found.queue:
        who = "It is" if found.root == found.subject else f"It queues with {found.root},"
        line = f"FairQueue {found.fair_queue}" if found.fair_queue else "the queue"
        ahead = f" Work ahead of it takes room first: {counted(found.placed_ahead, 'pod')}." * bool(found.placed_ahead)
        among = f" of {found.queue_length}" if found.queue_length else ""
        yield from wrapped(f"{who} number {found.queue}{among} in {line}.{ahead}")
    if start := found.estimated_start:
        when = "by {}, going by deadlines" if start.basis == BOUND else "at about {}, as a guess"
        yield from wrapped(f"Its room should be free {when.format(f'{start.time:%Y-%m-%d %H:%M} UTC')}.")
    if found.placements:
        plan = [f"{pod} on {found.placements[pod]}" for pod in sorted(found.placements, key=natural)]
        yield from _section("Would be placed", wrapped(some(plan, 8), "  "))
    if found.victims:
        yield from _section("Would be evicted for it", wrapped(some(found.victims, 8), "  "))
    if found.moves:
        moves = [f"{pod} to {node}" for pod, node in sorted(found.moves.items())]
        yield from _section("Would be moved for it", wrapped(some(moves, 8), "  "))
    if found.losses:
        yield from _section("Work may be lost by that eviction", wrapped(some(found.losses, 8), "  "))
    if found.scores:
        yield from _section(f"Best nodes for {found.scored_pod}", list(_scores(found.scores)))
    if found.shortfall and found.reason != "SearchGaveUp":
        yield from _section("Why", list(_level(found.shortfall, "  ")))
    elif found.message:
        yield from _section("Why", wrapped(found.message, "  "))
    yield from _section("Check", _bullets(found.slips))
    held = [f"Room on {some(nodes)} is held for {root}." for root, nodes in list(found.held_for.items())[:3]]
    own = [f"It collects the room that comes free on {some(found.reserved)}."] if found.reserved else []
    own += [f"Room on {some(found.held)} is held for its missing members."] if found.held else []
    if found.short_of:
        yield from _section("FairQueue", wrapped(f"{SHORT_OF[found.short_of]} {found.share}", "  "))
    yield from _section("Preemption", wrapped(found.preemption, "  "))
    yield from _section("Reservation", [line for text in own + held for line in wrapped(text, "  ")])
    if found.shortfall and not found.shortfall.absent and not found.suggestions:
        yield from _section("What would help", ["  None of the single changes that were tried makes it fit."])
    yield from _section("What would help (each checked with a plan)", _bullets(found.suggestions))
    if found.state == "Fits" and found.operator_said:
        yield from _section("The last word from its scheduler", wrapped(found.operator_said, "  "))


def _section(title: str, lines: list[str]) -> Iterator[str]:
    if lines:
        yield from ("", *(click.style(line, bold=True) for line in wrapped(title)), *lines)


def _bullets(texts: list[str]) -> list[str]:
    return [line for text in texts for line in wrapped(text, "  - ", "    ")]


def _level(level: "Level", indent: str) -> Iterator[str]:
    text = f"{level.name}: {level.fits} of {counted(level.needed, level.unit)} fit"
    if level.topology and level.domain is None:
        text += f"; no node within reach has the label {level.topology}"
    elif level.topology:
        which = "where its running pods hold it" if level.pinned else f"the best {level.topology.rpartition('/')[2]}"
        text += f" in {level.domain}, {which}"
    yield from wrapped(level.absent or f"{text}.", indent, indent + "  ")
    if level.pod:
        yield from wrapped(f"0/{level.nodes} nodes take {level.pod}{':' if level.refused else '.'}", indent + "  ")
    digits = max((len(str(refused.nodes)) for refused in level.refused), default=0)
    for refused in level.refused:
        free = "none" if refused.most_free == "0" else f"at most {refused.most_free}"
        amounts = f": needs {refused.requested}, {free} free" if refused.requested else ""
        lead = f"{indent}    {refused.nodes:{digits}} "
        yield from wrapped(f"{refused.reason}{amounts} ({refused.filter})", lead, " " * len(lead))
    for child in level.children:
        yield from _level(child, indent + "  ")


def _scores(scores: list["NodeScore"]) -> Iterator[str]:
    rows = [("", *(plain(score.node) for score in scores))]
    rows += [(plain(name), *(f"{score.plugins[name]:g}" for score in scores)) for name in scores[0].plugins]
    rows.append(("Total", *(f"{score.total:g}" for score in scores)))
    first, size = max(len(row[0]) for row in rows), max(len(cell) for row in rows for cell in row[1:])
    if 2 + first + len(scores) * (size + 2) > width():
        for place, name in enumerate(rows[0][1:], 1):
            yield from wrapped(f"#{place} is {name}", "  ")
        rows[0], size = ("", *(f"#{place + 1}" for place in range(len(scores)))), 9
    for row in rows:
        yield f"  {row[0]:{first}}" + "".join(f"  {cell:>{size}}" for cell in row[1:])
