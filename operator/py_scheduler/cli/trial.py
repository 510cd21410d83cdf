"""The what-if of `py-scheduler ui`, which runs this module. It reads manifests, and prints their fate as JSON."""

import sys
from typing import Any

import click

from py_scheduler.cli import options, scene
from py_scheduler.cli.terminal import show_data
from py_scheduler.files.documents import read
from py_scheduler.files.inventory import load
from py_scheduler.model.errors import BadInput, Failure
from py_scheduler.model.text import plain
from py_scheduler.whatif.simulation import try_out

MOST_PODS = 20_000


@click.command()
@options.namespace
@scene.flags
def command(output: str | None, **flags: Any) -> None:
    where = scene.Scene(**flags)
    try:
        if not (documents := read(["-"])):
            raise BadInput("There is no object in what was pasted.")
        inventory = where.inventory()
        before, inventory.warnings = dict(inventory.records), []
        load(documents, inventory, where.home, most_pods=MOST_PODS)
        new = {ref for ref, record in inventory.records.items() if ref.kind == "Pod" and before.get(ref) is not record}
        show_data(try_out(inventory, where.settings, new), "json")
    except Failure as failure:
        sys.exit(plain(str(failure)))


if __name__ == "__main__":
    command()
