"""HTTP extenders."""

import base64
from collections.abc import Sequence
from urllib.parse import urlsplit

from py_scheduler.config import values
from py_scheduler.config.notes import Notes
from py_scheduler.files.fields import Field
from py_scheduler.model.settings import Extender, ExtenderTLS

FIELDS = (
    "urlPrefix",
    "filterVerb",
    "prioritizeVerb",
    "preemptVerb",
    "bindVerb",
    "weight",
    "enableHTTPS",
    "tlsConfig",
    "httpTimeout",
    "nodeCacheCapable",
    "managedResources",
    "ignorable",
)
TLS_FIELDS = ("insecure", "serverName", "certFile", "keyFile", "caFile", "certData", "keyData", "caData")


def read_extenders(fields: Sequence[Field], notes: Notes) -> tuple[tuple[Extender, ...], frozenset[str]]:
    """The extenders, and the resources that they tell the scheduler not to count."""
    extenders = []
    uncounted: dict[str, bool] = {}
    for field in fields:
        managed = []
        for item in field.only(*FIELDS)["managedResources"].items():
            name = values.qualified_name(item.only("name", "ignoredByScheduler")["name"])
            if "/" not in name or "kubernetes.io/" in name:
                raise item["name"].mistake(f"{name} is not an extended resource, like example.com/fpga")
            if name in uncounted:
                raise item["name"].mistake(f"{name} is managed twice")
            uncounted[name] = item["ignoredByScheduler"].flag()
            managed.append(name)
        extenders.append(_extender(field, frozenset(managed), notes))
    return tuple(extenders), frozenset(name for name, ignored in uncounted.items() if ignored)


def _extender(field: Field, managed: frozenset[str], notes: Notes) -> Extender:
    for verb in ("bindVerb", "preemptVerb"):
        if field[verb].text(""):
            raise field[verb].mistake("is not supported; an extender may have filterVerb and prioritizeVerb")
    prioritize = field["prioritizeVerb"].text("")
    if not prioritize and field["weight"].integer(0):
        notes.ignore(field["weight"], "the extender has no prioritizeVerb")
    return Extender(
        url_prefix=_url(field["urlPrefix"]),
        filter_verb=field["filterVerb"].text(""),
        prioritize_verb=prioritize,
        weight=field["weight"].integer(least=1) if prioritize else 1,
        managed_resources=managed,
        node_cache_capable=field["nodeCacheCapable"].flag(),
        ignorable=field["ignorable"].flag(),
        timeout_seconds=values.seconds(field["httpTimeout"], Extender.timeout_seconds),
        enable_https=field["enableHTTPS"].flag(),
        tls=_tls(field["tlsConfig"].only(*TLS_FIELDS)),
    )


def _url(field: Field) -> str:
    try:
        parts = urlsplit(field.text())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return field.text()
    except ValueError:
        pass
    raise field.mistake(f"{field.text()!r} is not a URL like http://127.0.0.1:8888/scheduler")


def _tls(field: Field) -> ExtenderTLS | None:
    if not field.given:
        return None
    tls = ExtenderTLS(
        insecure=field["insecure"].flag(),
        server_name=field["serverName"].text(""),
        cert_file=field["certFile"].text(""),
        key_file=field["keyFile"].text(""),
        ca_file=field["caFile"].text(""),
        cert_data=_base64(field["certData"]),
        key_data=_base64(field["keyData"]),
        ca_data=_base64(field["caData"]),
    )
    if tls.insecure and (tls.ca_file or tls.ca_data):
        raise field["insecure"].mistake("cannot be true together with caFile or caData")
    if bool(tls.cert_file or tls.cert_data) != bool(tls.key_file or tls.key_data):
        raise field.mistake("a client certificate and its key must be given together")
    return tls


def _base64(field: Field) -> bytes:
    try:
        return base64.b64decode("".join(field.text("").split()), validate=True)
    except ValueError:
        raise field.mistake("must be base64") from None
