"""`py-scheduler snapshot`."""

import click

from py_scheduler.cli import options
from py_scheduler.cli.terminal import Progress


@click.command("snapshot")
@click.option("-o", "--output", type=click.Choice(["json", "yaml"]), default="json", show_default=True)
@options.kubeconfig
@options.context
def command(output: str, kubeconfig: str | None, context: str | None) -> None:
    """Print all that scheduling depends on, as one file.

    It is for `simulate` or a bug report. It holds names, labels, images and requests, but no env values, commands or
    annotations that we don't read.

    \b
    Example:
      py-scheduler snapshot > cluster.json
    """
    from py_scheduler.files import snapshots
    from py_scheduler.files.write import as_yaml
    from py_scheduler.kube.connection import connect
    from py_scheduler.whatif.live import fetch

    with Progress("Reading"):
        served, now = fetch(connect(kubeconfig, context))
    items = snapshots.objects((each.body for each in served), now)
    if output == "json":
        click.echo(b"".join(snapshots.as_lines(items)), nl=False)
    else:
        click.echo(as_yaml(list(items)).encode(), nl=False)
