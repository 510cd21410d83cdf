"""A configuration file and the flags that beat it, into Settings."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from py_scheduler.config import plugin_args, policy, values
from py_scheduler.config.extenders import read_extenders
from py_scheduler.config.notes import Notes
from py_scheduler.config.profiles import plugin_config, read_profiles
from py_scheduler.files.documents import read
from py_scheduler.files.fields import Field
from py_scheduler.model.errors import BadInput
from py_scheduler.model.settings import (
    ClientSettings,
    FairShareSettings,
    GangSettings,
    LeaderElection,
    Positive,
    Settings,
)

# Top-level settings that have no meaning here: the reason, and the type.
_IGNORED = {
    "enableProfiling": ("there is no profiling endpoint", bool),
    "enableContentionProfiling": ("there is no profiling endpoint", bool),
    "delayCacheUntilActive": ("it only tunes kube-scheduler's own cache", bool),
    "parallelism": ("each plugin sees all nodes at once", Positive),
    "percentageOfNodesToScore": ("every node is scored", values.Percentage),
}
_SECTIONS = ("profiles", "extenders", "leaderElection", "clientConnection")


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
    settings = Settings(leader_election=LeaderElection(enabled=bool(leader_elect)))
    if path is not None:
        settings = read_settings(_the_configuration(path, notes), notes, scheduler_names, leader_elect)
    first, *others = settings.profiles
    aliases = [name for name in dict.fromkeys(scheduler_names) if name not in settings.scheduler_names]
    settings = replace(settings, profiles=(replace(first, names=(*first.names, *aliases)), *others))
    return Loaded(settings, tuple(notes.warnings), tuple(notes.ignored.values()))


def _the_configuration(path: str, notes: Notes) -> Field:
    if not (documents := read([path])):
        raise BadInput(f"{path} is empty; expected a {policy.KIND} or a Policy")
    found = [document for document in documents if document.value["kind"] == policy.KIND or policy.is_policy(document)]
    if not found:
        kind = documents[0]["kind"]
        raise kind.mistake(f"expected a {policy.KIND} of {policy.API_VERSION} or a Policy of v1, not this {kind.value}")
    if len(found) > 1:
        raise found[1].mistake(f"a second configuration, after the one at {found[0].where}; keep one")
    return policy.to_configuration(found[0], notes) if policy.is_policy(found[0]) else found[0]


def read_settings(root: Field, notes: Notes, aliases: Sequence[str] = (), leader_elect: bool | None = None) -> Settings:
    root["apiVersion"].choice([policy.API_VERSION])
    root.only("apiVersion", "kind", "podInitialBackoffSeconds", "podMaxBackoffSeconds", *_SECTIONS, *_IGNORED)
    for key, (why, kind) in _IGNORED.items():
        notes.ignore(root[key], why, kind)
    initial = root["podInitialBackoffSeconds"].integer(int(Settings.initial_backoff_seconds), least=1)
    profiles = root["profiles"].items() or [root.holding({}, "profiles", 0)]
    extenders, uncounted = read_extenders(root["extenders"].items(), notes)
    return Settings(
        profiles=tuple(
            replace(profile, fit=replace(profile.fit, ignored_resources=profile.fit.ignored_resources | uncounted))
            for profile in read_profiles(profiles, aliases, notes)
        ),
        gang=_process_wide("Gang", lambda args: args.record(GangSettings), profiles),
        fair_share=_process_wide("FairShare", lambda args: args.record(FairShareSettings), profiles),
        scale_in=_process_wide("CompactScaleIn", lambda args: plugin_args.scale_in(args, notes), profiles),
        extenders=extenders,
        leader_election=_leader_election(root["leaderElection"], leader_elect),
        client=_client(root["clientConnection"], notes),
        initial_backoff_seconds=initial,
        max_backoff_seconds=root["podMaxBackoffSeconds"].integer(int(Settings.max_backoff_seconds), least=initial),
    )


def _process_wide(name: str, reader: Callable[[Field], Any], profiles: list[Field]) -> Any:
    given = [config[name]["args"] for config in map(plugin_config, profiles) if name in config]
    settings = reader(given[0] if given else profiles[0].holding(None))
    for other in given[1:]:
        if reader(other) != settings:
            raise other.mistake(f"differs from {given[0].where}; {name} holds for all profiles, so set it once")
    return settings


def _client(field: Field, notes: Notes) -> ClientSettings:
    json_only = notes.ignoring("the client speaks JSON", str)
    return field.record(
        ClientSettings,
        kubeconfig=lambda path: path.text("") or None,
        qps=lambda qps: max(qps.read(float, 0), 0) or None,
        burst=lambda burst: burst.integer(0) or None,
        contentType=json_only,
        acceptContentTypes=json_only,
    )


def _leader_election(field: Field, flag: bool | None) -> LeaderElection:
    written = field["leaderElect"].read(bool, False)
    election = field.record(
        LeaderElection,
        leaderElect=lambda _: written if flag is None else flag,
        resourceLock=lambda lock: lock.choice(["leases"], "leases"),
        resourceName=lambda name: values.dns_name(name, "") or None,
        resourceNamespace=lambda name: values.matching(name, values.DNS_LABEL, "a valid namespace", "") or None,
        **dict.fromkeys(("leaseDuration", "renewDeadline", "retryPeriod"), values.seconds),
    )
    if election.name in ("kube-scheduler", "kube-controller-manager") and election.namespace in (None, "kube-system"):
        cause = f"this is {election.name}'s own Lease, and holding it would stop {election.name}"
        raise field["resourceName"].mistake(f"{cause}; use {LeaderElection().name}")
    lease, renew, retry = election.lease_seconds, election.renew_deadline_seconds, election.retry_seconds
    if election.enabled and lease <= renew:
        raise field["leaseDuration"].mistake(f"{lease:g}s must be longer than renewDeadline, {renew:g}s")
    if election.enabled and renew <= 1.2 * retry:
        raise field["renewDeadline"].mistake(f"{renew:g}s must be longer than 1.2 times retryPeriod, {retry:g}s")
    return election
