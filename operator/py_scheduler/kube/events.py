"""Builds events.k8s.io/v1 Events within the API's limits, and sends them through the low lane."""

import secrets
import socket
import time
from typing import NamedTuple

from py_scheduler.kube.api import Api, Json, Resource
from py_scheduler.kube.resources import EVENTS
from py_scheduler.kube.times import micro_timestamp
from py_scheduler.kube.writer import Writer
from py_scheduler.model import keys
from py_scheduler.model.meta import Owner

NOTE_BYTES = 1024
_INSTANCE = f"{keys.SCHEDULER_NAME}-{socket.gethostname()}"[:128]


class Subject(NamedTuple):
    resource: Resource
    namespace: str
    name: str
    uid: str


def subject_of(owner: Owner, namespace: str) -> Subject:
    group, _, version = owner.api_version.rpartition("/")
    return Subject(Resource(group, version, "", owner.kind), namespace, owner.name, owner.uid)


def cut(text: str, limit: int = NOTE_BYTES) -> str:
    """Text of at most `limit` bytes, cut between characters."""
    data = text.encode(errors="replace")
    return data.decode() if len(data) <= limit else data[: limit - 4].decode(errors="ignore") + " ..."


def event(
    subject: Subject,
    *,
    reason: str,
    note: str,
    action: str = "Scheduling",
    warning: bool = False,
    controller: str = keys.SCHEDULER_NAME,
    at: float | None = None,
) -> Json:
    """An Event with a name of its own, so that sending it twice creates it once.

    The names sort by time, since `kubectl describe` shows the events of this API in the order of their names.
    """
    at = time.time() if at is None else at
    stem = subject.name[:230].rstrip(".-")
    return {
        "apiVersion": EVENTS.api_version,
        "kind": EVENTS.kind,
        "metadata": {
            "name": f"{stem}.{int(at * 1e6):014x}{secrets.token_hex(4)}",
            "namespace": subject.namespace or "default",
        },
        "eventTime": micro_timestamp(at),
        "type": "Warning" if warning else "Normal",
        "reason": reason,
        "action": action,
        "note": cut(note),
        "reportingController": controller,
        "reportingInstance": _INSTANCE,
        "regarding": {
            "apiVersion": subject.resource.api_version,
            "kind": subject.resource.kind,
            "namespace": subject.namespace,
            "name": subject.name,
            "uid": subject.uid,
        },
    }


class Recorder:
    def __init__(self, api: Api, writer: Writer) -> None:
        self._api = api
        self._writer = writer

    def record(
        self,
        subject: Subject,
        *,
        reason: str,
        note: str,
        action: str = "Scheduling",
        warning: bool = False,
        controller: str = keys.SCHEDULER_NAME,
    ) -> None:
        """Queue an event in place of any unsent one of the same subject and reason. It is built only when sent."""
        at = time.time()
        body: Json = {}

        async def send() -> None:
            if not body:
                body.update(
                    event(
                        subject, reason=reason, note=note, action=action, warning=warning, controller=controller, at=at
                    )
                )
            await self._api.send("POST", EVENTS.path(body["metadata"]["namespace"]), body)

        self._writer.submit(("event", subject.uid, reason), send, expendable=True)

    def cancel(self, uid: str, reason: str) -> None:
        self._writer.cancel(("event", uid, reason))
