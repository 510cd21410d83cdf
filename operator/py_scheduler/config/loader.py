"""A configuration file and the flags that beat it, into Settings."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from py_scheduler.config import connection, policy, process_args, values
from py_scheduler.config.extenders import read_extenders
from py_scheduler.config.notes import Notes
from py_scheduler.config.profiles import ignore_sampling, plugin_config, read_profiles
from py_scheduler.files import Document, read
from py_scheduler.files.fields import Field
from py_scheduler.model.errors import BadInput
from py_scheduler.model.settings import LeaderElection, Settings

Args = TypeVar("Args")


class Loaded(NamedTuple):
    """The settings, and the lines for start-up to log."""

    settings: Settings
    warnings: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()


def load(path: str | None, *, scheduler_names: Sequence[str] = (), leader_elect: bool | None = None) -> Loaded:
    """Reads a KubeSchedulerConfiguration or a legacy Policy; with no path, gives the defaults. Raises BadInput."""
    for name in scheduler_names:
        if not re.fullmatch(values.DNS_NAME, name):
            raise BadInput(f"--scheduler-name {name!r} is not a valid name; use lower-case letters, digits, - and .")
    notes = Notes()
    if path is None:
        settings = Settings(leader_election=LeaderElection(enabled=bool(leader_elect)))
    else:
        document = _the_configuration(path)
        body = policy.to_configuration(document, notes) if policy.is_policy(document) else document.body
        settings = read_settings(Field(body, document), notes, aliases=scheduler_names, leader_elect=leader_elect)
    first, *others = settings.profiles
    aliases = [name for name in dict.fromkeys(scheduler_names) if name not in settings.scheduler_names]
    settings = replace(settings, profiles=(replace(first, names=(*first.names, *aliases)), *others))
    return Loaded(settings, tuple(notes.warnings), tuple(notes.ignored.values()))


def _the_configuration(path: str) -> Document:
    documents = read([path])
    found = [document for document in documents if document.body["kind"] == policy.KIND or policy.is_policy(document)]
    if len(found) > 1:
        raise BadInput(f"{found[1].where}: a second configuration, after the one at {found[0].where}; keep one")
    if found:
        return found[0]
    if not documents:
        raise BadInput(f"{path} is empty; expected a {policy.KIND} or a Policy")
    other = documents[0]
    raise BadInput(
        f"{other.place(['kind'])}: expected a {policy.KIND} of {policy.API_VERSION} or a Policy of v1, "
        f"not a {other.body['kind']} of {other.body.get('apiVersion')}"
    )


def read_settings(
    root: Field, notes: Notes, *, aliases: Sequence[str] = (), leader_elect: bool | None = None
) -> Settings:
    root["apiVersion"].choice([policy.API_VERSION])
    unused_flags = {
        "enableProfiling": "there is no profiling endpoint",
        "enableContentionProfiling": "there is no profiling endpoint",
        "delayCacheUntilActive": "it only tunes kube-scheduler's own cache",
    }
    root.only(
        "apiVersion",
        "kind",
        "profiles",
        "extenders",
        "leaderElection",
        "clientConnection",
        "podInitialBackoffSeconds",
        "podMaxBackoffSeconds",
        "percentageOfNodesToScore",
        "parallelism",
        *unused_flags,
    )
    for key, why in unused_flags.items():
        root[key].flag()
        notes.ignore(root[key], why)
    root["parallelism"].integer(1, least=1)
    notes.ignore(root["parallelism"], "each plugin sees all nodes at once")
    ignore_sampling(root, notes)

    default = Settings()
    initial = root["podInitialBackoffSeconds"].integer(int(default.initial_backoff_seconds), least=1)
    fields = root["profiles"].items() or [Field({}, root.document, ("profiles", 0))]
    profiles = read_profiles(fields, aliases, notes)
    extenders, uncounted = read_extenders(root["extenders"].items(), notes)
    return Settings(
        profiles=tuple(
            replace(profile, fit=replace(profile.fit, ignored_resources=profile.fit.ignored_resources | uncounted))
            for profile in profiles
        ),
        gang=_process_wide("Gang", process_args.gang, fields, notes) or default.gang,
        scale_in=_process_wide("CompactScaleIn", process_args.scale_in, fields, notes) or default.scale_in,
        extenders=extenders,
        leader_election=connection.leader_election(root["leaderElection"], leader_elect),
        client=connection.client(root["clientConnection"], notes),
        initial_backoff_seconds=initial,
        max_backoff_seconds=root["podMaxBackoffSeconds"].integer(int(default.max_backoff_seconds), least=initial),
    )


def _process_wide(
    name: str, reader: Callable[[Field, Notes], Args], profiles: Sequence[Field], notes: Notes
) -> Args | None:
    given = [config[name][1] for config in map(plugin_config, profiles) if name in config]
    if not given:
        return None
    settings = reader(given[0], notes)
    for other in given[1:]:
        if reader(other, Notes()) != settings:
            raise other.mistake(
                f"differs from {other.document.place(given[0].path)}; {name} holds for all profiles, so set it once"
            )
    return settings
