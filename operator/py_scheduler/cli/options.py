"""Flags that several subcommands share."""

import click

kubeconfig = click.option("--kubeconfig", metavar="FILE", help="As for kubectl. [default: KUBECONFIG, ~/.kube/config]")
context = click.option("--context", metavar="NAME", help="The kubeconfig's context to use.")
config = click.option("--config", metavar="FILE", help="A KubeSchedulerConfiguration, or a legacy Policy.")
scheduler_names = click.option(
    "--scheduler-name",
    "scheduler_names",
    multiple=True,
    metavar="NAME",
    help="A further schedulerName for the first profile. May be repeated.",
)
namespace = click.option("-n", "--namespace", metavar="NAME", help="[default: the context's, or default]")
sources = click.option(
    "-f",
    "--filename",
    "sources",
    multiple=True,
    metavar="FILE|DIR|-",
    help="A snapshot or manifests to read in place of the cluster. May be repeated.",
)
cluster = click.option("--cluster", is_flag=True, help="Lay the files on top of the live cluster.")
output = click.option("-o", "--output", type=click.Choice(["json", "yaml"]), help="Print data in place of text.")


def address(_: click.Context, __: click.Parameter, value: str) -> tuple[str, int]:
    host, colon, port = value.rpartition(":")
    if not colon or not port.isdecimal() or not 0 < int(port) < 2**16:
        raise click.BadParameter(f"{value!r} is not HOST:PORT, such as 127.0.0.1:10260")
    return host.strip("[]"), int(port)
