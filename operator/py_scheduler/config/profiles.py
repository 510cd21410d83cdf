"""Profiles: their names, their plugins and the plugins' arguments."""

from collections.abc import Sequence
from dataclasses import replace

from py_scheduler.config import catalog, custom, plugin_args, process_args, values
from py_scheduler.config.notes import Notes
from py_scheduler.config.plugin_sets import PluginSets
from py_scheduler.files.fields import Field
from py_scheduler.model import keys
from py_scheduler.model.settings import DEFAULT_FILTERS, Profile

KUBE_SCHEDULER_PROFILE = "default-scheduler"


def read_profiles(fields: Sequence[Field], aliases: Sequence[str], notes: Notes) -> tuple[Profile, ...]:
    """The profiles that are served. One called default-scheduler takes our name, unless an alias asks for its own."""
    written: dict[str, Field] = {}
    for field in fields:
        field.only("schedulerName", "percentageOfNodesToScore", "plugins", "pluginConfig")
        name = values.matching(field["schedulerName"], values.DNS_NAME, "a valid scheduler name", keys.SCHEDULER_NAME)
        if written.setdefault(name, field) is not field:
            raise field["schedulerName"].mistake(f"two profiles are called {name}")
    profiles = []
    for name, field in written.items():
        names: tuple[str, ...] = (name,)
        if name == KUBE_SCHEDULER_PROFILE:
            names = () if keys.SCHEDULER_NAME in written else (keys.SCHEDULER_NAME,)
            if name in aliases:
                names += (name,)
            else:
                fate = f"serves {keys.SCHEDULER_NAME} instead" if names else "is not used"
                notes.warn(
                    field["schedulerName"],
                    f"the pods of {name} are left to kube-scheduler, so this profile {fate}; "
                    f"to take them, stop kube-scheduler and give --scheduler-name {name}",
                )
        profile = _profile(field, names, notes)
        if names:
            profiles.append(profile)
    return tuple(profiles)


def ignore_sampling(parent: Field, notes: Notes) -> None:
    parent["percentageOfNodesToScore"].integer(0, most=100)
    notes.ignore(parent["percentageOfNodesToScore"], "every node is scored")


def plugin_config(profile: Field) -> dict[str, tuple[Field, Field]]:
    """The name and the arguments of each entry, without the type header that arguments may carry."""
    entries: dict[str, tuple[Field, Field]] = {}
    for entry in profile["pluginConfig"].items():
        name, args = entry.only("name", "args")["name"].text(), entry["args"]
        if name in entries:
            raise entry["name"].mistake(f"{name} is configured twice")
        if name in catalog.NAMES:
            args["kind"].choice([f"{name}Args"], f"{name}Args")
            args = replace(args, value={k: v for k, v in args.mapping().items() if k not in ("apiVersion", "kind")})
        entries[name] = entry["name"], args
    return entries


def _profile(field: Field, names: tuple[str, ...], notes: Notes) -> Profile:
    ignore_sampling(field, notes)
    sets = PluginSets(field["plugins"], notes)
    at = sets.resolve()
    filters, scores = (
        {name: weight for name, weight in at[point].items() if name in catalog.BUILT_IN[point] or name in sets.classes}
        for point in ("filter", "score")
    )
    if names and (off := [name for name in DEFAULT_FILTERS if name not in filters]):
        notes.warnings.append(
            f"{field.document.place(field['plugins'].path)}: profile {names[0]} leaves these filters off, "
            f"so pods may be placed against their rules: {', '.join(off)}"
        )
    config = plugin_config(field)
    profile = Profile(
        names=names,
        filters=tuple(filters),
        scores=tuple(scores.items()),
        preemption="DefaultPreemption" in at["postFilter"],
        custom={
            name: (plugin, custom.arguments(plugin, named_at, config[name][1] if name in config else None))
            for name, (plugin, named_at) in sets.classes.items()
            if name in filters or name in scores
        },
    )
    for name, (named_at, args) in config.items():
        if name in plugin_args.READERS:
            profile = plugin_args.READERS[name](profile, args, notes)
        elif name in catalog.PLUGINS:
            args.only()
        elif name in catalog.INERT:
            if name not in process_args.NAMES:
                notes.ignore(named_at, f"{name}: {catalog.INERT[name]}")
        elif name not in profile.custom:
            custom.plugin_class(named_at)
            notes.warn(named_at, f"{name} has arguments but does not run; enable it under plugins")
    return profile
