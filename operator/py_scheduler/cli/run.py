"""`py-scheduler run`."""

import click

from py_scheduler.cli import options
from py_scheduler.controllers import logs


@click.command("run")
@options.kubeconfig
@options.context
@options.config
@options.scheduler_names
@click.option(
    "--http-address",
    default="127.0.0.1:10260",
    show_default=True,
    metavar="HOST:PORT",
    callback=options.address,
    help="Where /healthz, /readyz and /metrics are served. With no HOST, on every IPv4 and IPv6 address.",
)
@click.option(
    "--leader-elect/--no-leader-elect", default=None, help="Schedule only while holding the Lease. [default: off]"
)
@click.option("--log-format", type=click.Choice(logs.FORMATS), default="console", show_default=True)
@click.option("--log-level", type=click.Choice(logs.LEVELS, case_sensitive=False), default="info", show_default=True)
def command(
    kubeconfig: str | None,
    context: str | None,
    config: str | None,
    scheduler_names: tuple[str, ...],
    http_address: tuple[str, int],
    leader_elect: bool | None,
    log_format: str,
    log_level: str,
) -> None:
    """Run the scheduler.

    It installs its CRDs, and binds the pods that have `schedulerName: py-scheduler`.
    """
    # These take a second to import, which --help and the other subcommands shouldn't pay.
    import structlog
    import uvloop

    from py_scheduler.config import load
    from py_scheduler.controllers.process import Process
    from py_scheduler.engine.scheduler import Scheduler
    from py_scheduler.kube.connection import connect
    from py_scheduler.plugins.registry import build_rules

    logs.configure(log_format, log_level)
    loaded = load(config, scheduler_names=scheduler_names, leader_elect=leader_elect)
    settings = loaded.settings
    scheduler = Scheduler(settings, build_rules(settings))
    connection = connect(kubeconfig or settings.client.kubeconfig, context)
    for line in loaded.warnings:
        structlog.get_logger().warning(line)
    for line in loaded.ignored:
        structlog.get_logger().info(line)

    async def serve() -> None:
        await Process(connection, scheduler).run(*http_address)

    uvloop.run(serve())
