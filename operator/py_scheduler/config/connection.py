"""The client and leader-election settings."""

from py_scheduler.config import values
from py_scheduler.config.notes import Notes
from py_scheduler.files.fields import INT32_MAX, Field
from py_scheduler.model.settings import ClientSettings, LeaderElection

_CONTROL_PLANE_LEASES = ("kube-scheduler", "kube-controller-manager")


def client(field: Field, notes: Notes) -> ClientSettings:
    field.only("kubeconfig", "qps", "burst", "contentType", "acceptContentTypes")
    for key in ("contentType", "acceptContentTypes"):
        if field[key].text(""):
            notes.ignore(field[key], "the client speaks JSON")
    qps = field["qps"].number(0, least=-INT32_MAX)
    return ClientSettings(
        kubeconfig=field["kubeconfig"].text("") or None,
        qps=qps if qps > 0 else None,
        burst=field["burst"].integer(0) or None,
    )


def leader_election(field: Field, flag: bool | None) -> LeaderElection:
    field.only(
        "leaderElect",
        "leaseDuration",
        "renewDeadline",
        "retryPeriod",
        "resourceLock",
        "resourceName",
        "resourceNamespace",
    )
    field["resourceLock"].choice(["leases"], "leases")
    default = LeaderElection()
    written = field["leaderElect"].flag(default.enabled)
    election = LeaderElection(
        enabled=written if flag is None else flag,
        name=values.matching(field["resourceName"], values.DNS_NAME, "a valid name for a Lease", default.name),
        namespace=values.matching(field["resourceNamespace"], values.DNS_LABEL, "a valid namespace", "") or None,
        lease_seconds=values.seconds(field["leaseDuration"], default.lease_seconds),
        renew_deadline_seconds=values.seconds(field["renewDeadline"], default.renew_deadline_seconds),
        retry_seconds=values.seconds(field["retryPeriod"], default.retry_seconds),
    )
    if election.name in _CONTROL_PLANE_LEASES and election.namespace in (None, "kube-system"):
        raise field["resourceName"].mistake(
            f"this is {election.name}'s own Lease, and holding it would stop {election.name}; use {default.name}"
        )
    lease, renew, retry = election.lease_seconds, election.renew_deadline_seconds, election.retry_seconds
    if election.enabled and lease <= renew:
        raise field["leaseDuration"].mistake(f"{lease:g}s must be longer than renewDeadline, {renew:g}s")
    if election.enabled and renew <= 1.2 * retry:
        raise field["renewDeadline"].mistake(f"{renew:g}s must be longer than 1.2 times retryPeriod, {retry:g}s")
    return election
