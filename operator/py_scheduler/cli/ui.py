"""`py-scheduler ui`."""

import asyncio
import signal
import sys
from typing import TYPE_CHECKING, Any

import click

from py_scheduler.cli import options, scene
from py_scheduler.cli.terminal import warn
from py_scheduler.memory import collect_rarely, keep_level
from py_scheduler.model.errors import Failure

if TYPE_CHECKING:
    from py_scheduler.ui.source import Source


@click.command("ui")
@click.option(
    "--address",
    default="127.0.0.1:10261",
    show_default=True,
    metavar="HOST:PORT",
    callback=options.address,
    help="Where to serve the page. HOST must be on loopback.",
)
@options.sources
@options.namespace
@options.config
@options.scheduler_names
@options.kubeconfig
@options.context
def command(address: tuple[str, int], **flags: Any) -> None:
    """Serve a read-only web page of the cluster, or of files, until Ctrl-C.

    It reads with your own credentials. If those don't cover the whole cluster, it shows your namespace. Give the
    operator's --config and --scheduler-name, if it has any.
    """
    from py_scheduler.ui.guards import is_loopback
    from py_scheduler.ui.source import Source

    if not is_loopback(address[0]):
        raise click.BadParameter("the page has no login, so it is served only on loopback", param_hint="--address")
    if "-" in flags["sources"]:
        raise click.BadParameter("the files are read again for each question, so it takes no -", param_hint="-f")
    collect_rarely()
    where = scene.Scene(cluster=False, **flags)
    source = Source(where.settings, where.connection.server if where.live else ", ".join(where.sources))
    if not where.live:
        source.show_files(inventory := where.inventory())
        warn(inventory.warnings)
    asyncio.run(_serve(source, where, *address))


async def _serve(source: "Source", where: scene.Scene, host: str, port: int) -> None:
    from aiohttp import web

    from py_scheduler.ui.pages import Commands, Pages

    python = sys.executable, "-P", "-m"
    explain = [*python, "py_scheduler", "explain", "--output=json", *where.as_flags()]
    trial = [*python, "py_scheduler.cli.trial", *where.as_flags()]
    runner = web.AppRunner(Pages(source, Commands(explain, trial)).application(), access_log=None, shutdown_timeout=0.5)
    await runner.setup()
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    jobs = [stop.wait(), keep_level(), *([source.follow(where.connection, where.home)] if where.live else [])]
    tasks: list[asyncio.Task[Any]] = list(map(asyncio.create_task, jobs))
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise Failure(f"cannot listen on {host}:{port}: {error.strerror}. Choose another --address") from error
        click.echo(f"The page is at http://{f'[{host}]' if ':' in host else host}:{port}/. Ctrl-C stops it.")
        (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0].pop().result()
    finally:
        for task in tasks:
            task.cancel()
        await runner.cleanup()
