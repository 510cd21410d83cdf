"""`py-scheduler tree`."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from py_scheduler.cli import options, scene
from py_scheduler.cli.terminal import show, show_data, some, warn, width, wrapped
from py_scheduler.model.errors import Failure
from py_scheduler.model.text import counted, natural, plain

if TYPE_CHECKING:
    from py_scheduler.engine.world import World
    from py_scheduler.whatif.trees import GroupView

MOST_CHILDREN = 12
COLOURS = {"Scheduled": "green", "Pending": "yellow", "Degraded": "red", "Invalid": "red", "Missing": "red"}
HEADER = ("NAME", "POLICY", "BOUND", "PHASE", "QUEUE", "DOMAIN")


@click.command("tree")
@click.argument("name", required=False)
@options.namespace
@click.option("-A", "--all-namespaces", is_flag=True, help="Show the trees of every namespace.")
@click.option("-w", "--watch", is_flag=True, help="Keep it up to date, until Ctrl-C.")
@scene.flags
def command(name: str | None, all_namespaces: bool, watch: bool, output: str | None, **flags: Any) -> None:
    """Show each tree of groups, or the one that holds NAME."""
    from py_scheduler.engine.sharing.fair_share import FairShare
    from py_scheduler.whatif.stored import as_stored
    from py_scheduler.whatif.trees import forest

    where = scene.Scene(**flags)
    if watch and where.sources:
        raise click.UsageError("--watch follows the live cluster, so it can't be used with -f")
    world = where.scheduler(plans=False, own_will_do=not (all_namespaces or watch))[0].world
    namespace = None if all_namespaces else where.home
    bare_name = name.rpartition("/")[2] if name else None
    place = f"namespace {namespace}" if namespace else "any namespace"

    def views(world: "World") -> list["GroupView"]:
        policy = FairShare(world, where.settings, {})
        policy.follow_objects(0.0)
        every = forest(world, policy, namespace, bare_name)
        every = [as_stored(view, world) for view in every] if where.confined else every
        return [view for view in every if bare_name is None or view.find(bare_name)]

    def draw(found: list["GroupView"]) -> None:
        if output:
            show_data({"trees": found}, output)
        else:
            show(_lines(found, all_namespaces, whole=bool(name)) if found else wrapped(f"No groups in {place}."))

    shown = views(world)
    if name and not shown and not watch:
        raise Failure(f"there is no group {name} in {place}")
    draw(shown)
    if not watch:
        return

    from py_scheduler.engine.world import World
    from py_scheduler.whatif.live import follow

    world = World(where.settings.scheduler_names)

    def redraw(trouble: str | None, listed: bool) -> None:
        nonlocal shown
        world.take_news()
        world.forest.derived.changed.clear()
        if trouble:
            warn([f"this may be out of date: {trouble}"])
        elif listed and (found := views(world)) != shown:
            shown = found
            if sys.stdout.isatty() and not output:
                click.clear()
            else:
                click.echo("---" if output == "yaml" else "")
            draw(found)

    with suppress(KeyboardInterrupt):
        follow(where.connection, world, redraw)


def _lines(trees: list["GroupView"], with_namespace: bool, *, whole: bool) -> Iterator[str]:
    rows = [
        [*_rows(tree, f"{tree.namespace}/" if with_namespace else "", "", None if whole else MOST_CHILDREN)]
        for tree in trees
    ]
    every = [HEADER, *(row for tree in rows for row in tree)]
    sizes = [max(len(row[column]) for row in every) for column in range(len(HEADER))]
    sizes[0] = min(sizes[0], width() - sum(sizes[1:-1]) - min(sizes[-1], 16) - 2 * (len(HEADER) - 1))

    def laid_out(row: tuple[str, ...]) -> Iterator[str]:
        name, policy, bound, phase, queue, domain = row
        if len(name) > sizes[0]:  # a name is never cut, since it may be needed for `explain`
            yield name
            name = ""
        cells = [cell.ljust(size) for cell, size in zip((name, policy, bound, phase, queue), sizes, strict=False)]
        room = width() - sum(sizes[:-1]) - 2 * len(cells)
        cells[3] = click.style(cells[3], fg=COLOURS.get(phase))
        yield "  ".join([*cells, domain if len(domain) <= room else "..." + domain[3 - room :]])

    yield from laid_out(HEADER)
    for tree, its_rows in zip(trees, rows, strict=True):
        for row in its_rows:
            yield from laid_out(row)
        notes = list(dict.fromkeys(_notes(tree)))[:3]
        said = " ".join(notes)
        for note in notes + [each.unreachable for each in tree.walk() if each.unreachable not in said][:3]:
            yield from wrapped(note, "  ! ", "    ")
        if tree.phase == "Scheduled" and tree.pending:
            yield from wrapped(f"It has its minimum. Still waiting: {counted(tree.pending, 'pod')}.", "  + ", "    ")
        if held := _held(tree):
            yield from wrapped(held, "  + ", "    ")


def _rows(view: "GroupView", lead: str, below: str, most: int | None) -> Iterator[tuple[str, ...]]:
    bound = f"{view.bound}/{view.needed}" if view.needed else "-"
    domain = plain(",".join(view.domain.values()))
    queue = " #".join(str(part) for part in (view.fair_queue, view.queue) if part) or "-"
    yield plain(lead + view.name), view.policy or "-", bound, view.phase, queue, domain or "-"
    children = list(view.children)
    if most and len(children) > most:
        children = sorted(children, key=lambda child: child.phase in ("Scheduled", "Finished"))[:most]
    hidden = len(view.children) - len(children)
    for child in children:
        last = child is children[-1] and not hidden
        yield from _rows(child, below + ("└─ " if last else "├─ "), below + ("   " if last else "│  "), most)
    if hidden:
        yield f"{below}└─ and {hidden} more", "", "", "", "", ""


def _notes(view: "GroupView") -> Iterator[str]:
    if view.message:
        yield view.message
    else:
        for child in view.children:
            yield from _notes(child)
    if view.reserved and not view.from_operator:
        yield f"{view.name} reserves room on {some(view.reserved)}."


def _held(tree: "GroupView") -> str:
    vacancies = [each for view in tree.walk() for each in view.vacancies]
    nodes = [node for each in vacancies for node in each.nodes]
    if not vacancies:
        return ""
    missing = counted(sum(each.pods for each in vacancies), "missing member")
    if not nodes:
        return f"Room will be held for {missing} as it comes free."
    until = max((each.until for each in vacancies if each.until), default=None)
    end = f", until {until:%H:%M:%S} UTC" if until else ""
    return f"Room is held for {len(nodes)} of {missing}, on {some(sorted(set(nodes), key=natural))}{end}."
