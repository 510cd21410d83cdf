"""Prints the facts that need no cluster, about whichever py-scheduler this Python has.

python -m tests.compat.offline SNAPSHOT PLUGIN_CONFIG
"""

import dataclasses
import enum
import inspect
import json
import sys
from importlib.metadata import distribution

import click
from click.testing import CliRunner

from py_scheduler import api
from tests.compat import INPUTS
from tests.compat.facts import keys

SCRIPTS = distribution("py-scheduler").entry_points.select(group="console_scripts")
MAIN = SCRIPTS["py-scheduler"].load()
SUBJECTS = ("huge", "reserving", "tree", "job/batch", "pod/fits", "pod/evicts", "pod/behind", "pod/misspelt")


def run(*arguments):
    result = CliRunner().invoke(MAIN, list(map(str, arguments)), catch_exceptions=False)
    if result.exit_code:
        print(f"py-scheduler {' '.join(map(str, arguments))}: {result.stderr}", file=sys.stderr)
    return result


def data(*arguments):
    result = run(*arguments, "-o", "json")
    return {} if result.exit_code else json.loads(result.stdout)


def commands():
    yield from (f"the program {name} exists" for name in SCRIPTS.names)
    top = click.Context(MAIN, **MAIN.context_settings).to_info_dict()["command"]
    for name, command in {"py-scheduler": top, **top["commands"]}.items():
        yield f"{name} requires {[each['name'] for each in command['params'] if each['required']]}"
        for each in command["params"]:
            takes = "no value" if each.get("is_flag") else "many values" if each["multiple"] else "a value"
            for flag in (*each["opts"], *each["secondary_opts"]):
                yield f"{name} {flag} takes {takes}"
                yield from (f"{name} {flag} takes {choice}" for choice in each["type"].get("choices", ()))
                if each["default"] not in (None, False):
                    yield f"{name} {flag} is {each['default']} by default"


def plugin_api():
    for name in api.__all__:
        value = getattr(api, name)
        yield f"api.{name} is {value}" if isinstance(value, int) else f"api.{name} exists"
        if inspect.isclass(value) and value.__module__.startswith("py_scheduler"):
            yield from _class(f"api.{name}", value)


def _class(name, cls):
    overridden = issubclass(cls, api.Filter | api.Score)
    if overridden:
        yield f"{name} needs subclasses to define {sorted(cls.__abstractmethods__)}"
    elif cls is api.Refusal:  # the one class that plugins make instances of
        yield from _parameters(name, cls)
    fields = [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    members = list(cls.__members__) if issubclass(cls, enum.Enum) else [*dir(cls), *fields]
    for member in members:
        if member.startswith("_") and member != "__len__":
            continue
        value = getattr(cls, member, None)
        if not inspect.isfunction(value):
            yield f"{name}.{member} exists"
        elif overridden:  # One more parameter, even an optional one, would break the subclasses.
            yield f"{name}.{member} is called with {list(inspect.signature(value).parameters)[1:]}"
        else:
            yield from _parameters(f"{name}.{member}", value)


def _parameters(name, function):
    parameters = inspect.signature(function).parameters.values()
    yield f"{name} requires {[each.name for each in parameters if each.default is each.empty]}"
    for position, each in enumerate(parameters):
        where = "" if each.kind is each.KEYWORD_ONLY else f" at {position}"
        yield f"{name} takes {each.name}, {each.kind.description}{where}"


def configurations():
    for path in sorted(INPUTS.glob("config-*")):
        if data("nodes", "-f", INPUTS / "warm-nodes.yaml", "--config", path):
            yield f"{path.name} is accepted"
    for name in ("config-policy.yaml", "upstream.yaml"):
        yield f"convert turns {name} into {json.dumps(data('convert', '-f', INPUTS / name), sort_keys=True)}"


def answers(snapshot):
    """The keys of each command's JSON, and the values that show the snapshot to be read whole."""
    scene = ("-f", snapshot, "-f", INPUTS / "questions.yaml")
    trees, nodes, simulated = data("tree", *scene), data("nodes", *scene), data("simulate", *scene)
    yield from (*keys(trees, "tree"), *keys(nodes, "nodes"), *keys(simulated, "simulate"))
    for subject in SUBJECTS:
        explained = data("explain", subject, *scene)
        yield from keys(explained, "explain")
        yield f"explain finds {subject} {explained.get('state')}, with the pods {explained.get('pods')}"
    for tree in trees.get("trees", ()):
        yield f"tree shows {tree['name']} {tree['phase']} at {tree['bound']}/{tree['needed']}"
    for node in nodes.get("nodes", ()):
        yield f"nodes shows {node['name']} with {node['cpu']['used']} millicores used"


def example_plugin(config):
    simulated = data("simulate", "-f", INPUTS / "warm-nodes.yaml", "--config", config)
    yield from (f"the example plugin puts {pod} on {node}" for pod, node in simulated.get("placements", {}).items())
    for pod, reason in simulated.get("pending", {}).items():
        if "hotter than 70 degrees" in reason:
            yield f"the example plugin keeps {pod} off the hot node"


if __name__ == "__main__":
    snapshot, config = sys.argv[1:]
    print(
        *sorted({*commands(), *plugin_api(), *configurations(), *answers(snapshot), *example_plugin(config)}), sep="\n"
    )
