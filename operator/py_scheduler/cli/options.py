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
