"""`py-scheduler queues`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from py_scheduler.cli import options, scene
from py_scheduler.cli.terminal import show, show_data, wrapped
from py_scheduler.model.text import plain

if TYPE_CHECKING:
    from py_scheduler.whatif.queues import QueueView

AMOUNTS = ("guaranteed", "limit", "entitled", "used", "borrowed", "waiting")
HEADER = ("NAME", "WEIGHT", "GUARANTEED", "LIMIT", "ENTITLED", "USED", "BORROWED", "WAITING")


@click.command("queues")
@options.namespace
@scene.flags
def command(output: str | None, **flags: Any) -> None:
    """Show the FairQueues as a tree, for each resource and model.

    A queue may keep, or take back, what it is entitled to. What it uses beyond that is borrowed. If past use has
    lowered a weight, the written one is in brackets.
    """
    from py_scheduler.whatif.queues import queue_views, stored_queue_views

    where = scene.Scene(**flags)
    scheduler, now = where.scheduler(own_will_do=True)
    views = (stored_queue_views if where.confined else queue_views)(scheduler, now)
    if output:
        show_data({"queues": views}, output)
    else:
        show(_lines(views) if views else wrapped("No FairQueues. All work waits in one queue, by priority and age."))


def _lines(views: list["QueueView"]) -> Iterator[str]:
    keys = dict.fromkeys((share.resource, share.model) for view in views for share in view.shares)
    for resource, model in sorted(keys, key=lambda key: ("/" not in key[0], key)) or [("", "")]:
        if resource:
            yield click.style(plain(f"{resource}, model {model}" if model else resource), bold=True)
        rows = [HEADER, *(_row(view, resource, model) for view in views)]
        sizes = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
        yield from ("  ".join(map(str.ljust, row, sizes)) for row in rows)
        yield ""
    for view in views:
        if view.reason != "Ready":
            yield from wrapped(f"{view.name}: {view.message}", "! ", "  ")


def _row(view: "QueueView", resource: str, model: str) -> tuple[str, ...]:
    share = next((each for each in view.shares if (each.resource, each.model) == (resource, model)), None)
    now, written = f"{view.effective_weight:.3g}", f"{view.weight:.3g}"
    amounts = (getattr(share, name, "") or ("-" if name == "limit" else "0") for name in AMOUNTS)
    return "  " * view.level + plain(view.name), now if now == written else f"{now} ({written})", *amounts
