"""`py-scheduler convert`."""

from typing import Any

import click

from py_scheduler.config import policy
from py_scheduler.config.foreign_queues import QueueConverter, is_queue
from py_scheduler.config.loader import read_settings
from py_scheduler.config.notes import Notes
from py_scheduler.files.documents import read
from py_scheduler.files.fields import Field
from py_scheduler.files.manifests import Converter
from py_scheduler.files.write import as_json, as_yaml
from py_scheduler.model.errors import BadInput
from py_scheduler.model.text import plain


@click.command("convert")
@click.option(
    "-f",
    "--filename",
    "sources",
    multiple=True,
    required=True,
    metavar="FILE|DIR|-",
    help="What to convert. May be repeated.",
)
@click.option("-o", "--output", type=click.Choice(["yaml", "json"]), default="yaml", show_default=True)
def command(sources: tuple[str, ...], output: str) -> None:
    """Rewrite other schedulers' manifests for this one.

    Workloads, groups and pods in the spelling of Kubernetes 1.35, 1.36 or 1.37 come out in a form that an older
    cluster accepts. The PodGroups of Volcano and KAI come out as ours, and their queues as FairQueues. A Policy comes
    out as a KubeSchedulerConfiguration. Other objects pass through.

    \b
    Example:
      py-scheduler convert -f training.yaml | kubectl apply -f -
    """
    documents = read(sources)
    if not documents:
        raise BadInput(f"no objects in {', '.join(sources)}")
    converter, notes = Converter(documents), Notes()
    queues, objects = QueueConverter(documents, notes), []
    for document in documents:
        if policy.is_policy(document):
            objects.append(_configuration(document, notes))
        else:
            objects += (queues if is_queue(document) else converter).convert(document)
    for message in (*converter.warnings, *notes.warnings, *notes.ignored.values()):
        click.echo(f"warning: {plain(message)}", err=True)
    click.echo((as_json if output == "json" else as_yaml)(objects).encode(), nl=False)


def _configuration(document: Field, notes: Notes) -> dict[str, Any]:
    """The Policy as a configuration that is known to load."""
    configuration = policy.to_configuration(document, notes)
    read_settings(configuration, notes)
    return configuration.mapping()
