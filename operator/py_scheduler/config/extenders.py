"""HTTP extenders."""

from contextlib import suppress
from urllib.parse import urlsplit

from py_scheduler.config import values
from py_scheduler.config.notes import Notes
from py_scheduler.files.fields import Field
from py_scheduler.model.settings import Extender, ExtenderTLS


def read_extenders(fields: list[Field], notes: Notes) -> tuple[tuple[Extender, ...], frozenset[str]]:
    """The extenders, and the resources that they tell the scheduler not to count."""
    listed = (item for field in fields for item in field["managedResources"].items())
    managed = values.by_name(listed, "name", "ignoredByScheduler")
    for name, item in managed.items():
        if "/" not in values.qualified_name(item["name"]) or "kubernetes.io/" in name:
            raise item["name"].mistake(f"{name} is not an extended resource, like example.com/fpga")
    uncounted = frozenset(name for name, item in managed.items() if item["ignoredByScheduler"].read(bool, False))
    return tuple(_extender(field, notes) for field in fields), uncounted


def _extender(field: Field, notes: Notes) -> Extender:
    prioritizes = field["prioritizeVerb"].text("")
    if not prioritizes and field["weight"].integer(0):
        notes.ignore(field["weight"], "the extender has no prioritizeVerb")
    return field.record(
        Extender,
        urlPrefix=_url,
        bindVerb=_unsupported,
        preemptVerb=_unsupported,
        weight=lambda weight: weight.integer(least=1) if prioritizes else None,
        managedResources=lambda managed: [item["name"].text() for item in managed.items()],
        httpTimeout=values.seconds,
        tlsConfig=lambda tls: _tls(tls) if tls.given else None,
    )


def _unsupported(verb: Field) -> None:
    if verb.text(""):
        raise verb.mistake("is not supported; an extender may have filterVerb and prioritizeVerb")


def _url(field: Field) -> str:
    with suppress(ValueError):
        parts = urlsplit(field.text())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return field.text()
    raise field.mistake(f"{field.text()!r} is not a URL like http://127.0.0.1:8888/scheduler")


def _tls(field: Field) -> ExtenderTLS:
    # Base64 may be wrapped over several lines.
    unwrapped = dict.fromkeys(("certData", "keyData", "caData"), lambda data: "".join(data.text("").split()))
    tls = field.record(ExtenderTLS, **unwrapped)
    if tls.insecure and (tls.ca_file or tls.ca_data):
        raise field["insecure"].mistake("cannot be true together with caFile or caData")
    if bool(tls.cert_file or tls.cert_data) != bool(tls.key_file or tls.key_data):
        raise field.mistake("a client certificate and its key must be given together")
    return tls
