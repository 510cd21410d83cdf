"""Users' own plugins, found by entry point or as `module:Class`."""

import inspect
import pkgutil
from importlib.metadata import entry_points
from typing import Any

from py_scheduler.config import catalog
from py_scheduler.engine.nodes.plugin import Filter, Score
from py_scheduler.files.fields import Field, suggestion

ENTRY_POINT_GROUP = "py_scheduler.plugins"


def plugin_class(name: Field) -> type:
    installed = entry_points(group=ENTRY_POINT_GROUP)
    text = name.text()
    if text not in installed.names and ":" not in text:
        raise name.mistake(f"unknown plugin {text!r}; {suggestion(text, [*catalog.NAMES, *sorted(installed.names)])}")
    targets = sorted({entry.value for entry in installed.select(name=text)})
    if len(targets) > 1:
        raise name.mistake(f"several packages provide {text}; write {' or '.join(targets)} instead")
    try:
        found = installed[text].load() if targets else pkgutil.resolve_name(text)
    except Exception as error:  # importing runs the user's code, which may raise anything
        raise name.mistake(f"cannot import {text}: {type(error).__name__}: {error}") from error
    if not isinstance(found, type) or not issubclass(found, Filter | Score):
        raise name.mistake(f"{text} must be a subclass of Filter or Score from py_scheduler.api")
    if inspect.isabstract(found):
        raise name.mistake(f"{text} does not define {', '.join(sorted(found.__abstractmethods__))}")
    return found


def points(plugin: type) -> tuple[str, ...]:
    filtering = ("preFilter", "filter") if issubclass(plugin, Filter) else ()
    return (*filtering, "preScore", "score") if issubclass(plugin, Score) else filtering


def arguments(plugin: type, name: str, args: Field) -> dict[str, Any]:
    """The keyword arguments of the plugin's constructor, checked against its signature."""
    signature = inspect.signature(plugin)
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values()):
        args.only(*signature.parameters)
    try:
        signature.bind(**args.mapping())
    except TypeError as error:
        raise args.mistake(f"{name}: {error}; set it in pluginConfig") from None
    return args.mapping()
