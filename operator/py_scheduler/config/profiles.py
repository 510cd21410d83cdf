"""Profiles: their names, their plugins and the plugins' arguments."""

from collections.abc import Iterator, Sequence
from typing import Any

from py_scheduler.config import catalog, custom, plugin_args, values
from py_scheduler.config.notes import Notes
from py_scheduler.config.plugin_sets import PluginSets
from py_scheduler.files.fields import Field
from py_scheduler.model import keys
from py_scheduler.model.settings import DEFAULT_FILTERS, Profile


def read_profiles(fields: list[Field], aliases: Sequence[str], notes: Notes) -> Iterator[Profile]:
    """The profiles that are served. One called default-scheduler takes our name, unless an alias asks for its own."""
    sections = ("percentageOfNodesToScore", "plugins", "pluginConfig")
    written = values.by_name(fields, "schedulerName", *sections, default=keys.SCHEDULER_NAME)
    for name, field in written.items():
        notes.ignore(field["percentageOfNodesToScore"], "every node is scored", values.Percentage)
        names = [values.dns_name(field["schedulerName"], keys.SCHEDULER_NAME)]
        if name == "default-scheduler":
            names = [] if keys.SCHEDULER_NAME in written else [keys.SCHEDULER_NAME]
            if name in aliases:
                names.append(name)
            else:
                fate = f"serves {keys.SCHEDULER_NAME} instead" if names else "is not used"
                notes.warn(
                    field["schedulerName"],
                    f"the pods of {name} are left to kube-scheduler, so this profile {fate}; "
                    f"to take them, stop kube-scheduler and give --scheduler-name {name}",
                )
        profile = _profile(field, tuple(names), notes)
        if names:
            yield profile


def plugin_config(profile: Field) -> dict[str, Field]:
    """Each entry by its name, without the type header that a built-in plugin's arguments may carry."""
    entries = values.by_name(profile["pluginConfig"].items(), "name", "args")
    for name, entry in entries.items():
        if name in catalog.NAMES:
            entry["args"]["kind"].choice([f"{name}Args"], f"{name}Args")
            args = {key: value for key, value in entry["args"].mapping().items() if key not in ("apiVersion", "kind")}
            entries[name] = entry.holding({"name": name, "args": args})
    return entries


def _profile(field: Field, names: tuple[str, ...], notes: Notes) -> Profile:
    sets, config = PluginSets(field["plugins"], notes), plugin_config(field)
    filters = tuple(name for name in sets.at["filter"] if name not in catalog.INERT)
    scores = {name: weight for name, weight in sets.at["score"].items() if name in (*catalog.SCORES, *sets.classes)}
    if names and (off := [name for name in DEFAULT_FILTERS if name not in filters]):
        danger = "leaves these filters off, so pods may be placed against their rules"
        notes.warnings.append(f"{field['plugins'].where}: profile {names[0]} {danger}: {', '.join(off)}")
    own = {
        name: (plugin, custom.arguments(plugin, name, config[name]["args"] if name in config else named_at.holding({})))
        for name, (plugin, named_at) in sets.classes.items()
        if name in filters or name in scores
    }
    arguments: dict[str, Any] = {}
    for name, entry in config.items():
        if name in catalog.PLUGINS:
            arguments |= plugin_args.profile_fields(name, entry["args"], notes)
        elif name not in (*catalog.INERT, *own):
            custom.plugin_class(entry["name"])
            notes.warn(entry["name"], f"{name} has arguments but does not run; enable it under plugins")
        elif name not in ("Gang", "FairShare", "CompactScaleIn", *own):
            notes.ignore(entry["name"], f"{name}: {catalog.INERT[name]}")
    preemption = "DefaultPreemption" in sets.at["postFilter"]
    return Profile(
        names=names, filters=filters, scores=(*scores.items(),), preemption=preemption, custom=own, **arguments
    )
