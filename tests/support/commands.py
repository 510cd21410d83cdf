"""Runs the read-only subcommands in this process."""

import json

import yaml
from click.testing import CliRunner

from py_scheduler.cli.main import main
from tests.support.scenario import flatten


def run(*arguments, given=None, status=0):
    """`given` is standard input: text, bytes, or manifests. Text output must fit 80 columns, with no escapes."""
    if given is not None:
        arguments = (*arguments, "-f", "-")
        given = given if isinstance(given, str | bytes) else yaml.safe_dump_all(flatten(given))
    result = CliRunner().invoke(main, list(map(str, arguments)), input=given, catch_exceptions=False)
    assert result.exit_code == status, result.output
    if "-o" not in arguments and arguments[0] != "snapshot":
        assert all(len(line) <= 80 and line.isprintable() for line in result.stdout.split("\n")), result.stdout
    return result


def data(*arguments, **how):
    return json.loads(run(*arguments, "-o", "json", **how).stdout)


def prose(*arguments, **how):
    """The text, unwrapped."""
    return " ".join(run(*arguments, **how).stdout.split())
