"""The `py-scheduler` command. Each subcommand is the `command` of the module of its name, imported only when used."""

import importlib
from typing import Any

import click

from py_scheduler.model.errors import Failure
from py_scheduler.model.text import plain

SUBCOMMANDS = ("run", "sandbox", "tree", "explain", "nodes", "queues", "ui", "snapshot", "simulate", "convert")


class Subcommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUBCOMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in SUBCOMMANDS:
            return None
        command: click.Command = importlib.import_module(f"py_scheduler.cli.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Failure as failure:
            click.echo(f"error: {plain(str(failure))}", err=True)
            ctx.exit(failure.exit_status)


@click.group(cls=Subcommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="py-scheduler")
def main() -> None:
    """A Kubernetes scheduler that places trees of pod groups all or nothing."""
