"""Documents into the records that the engine reads, on top of a snapshot or a live cluster if there is one.

The result does not depend on the order of the documents.
"""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec.structs import replace

from py_scheduler.files import defaults, expansion, missing_owners, operators, snapshots
from py_scheduler.files.fields import Field
from py_scheduler.files.groups import checked_group_object, job_scheduling
from py_scheduler.files.manifests import pod_templates
from py_scheduler.files.missing_pods import MissingPods
from py_scheduler.files.snapshots import RUNTIME_CLASS, Json
from py_scheduler.model import storage, upstream
from py_scheduler.model.context import Namespace, PriorityClass
from py_scheduler.model.errors import BadInput
from py_scheduler.model.groups import Group
from py_scheduler.model.kinds import KINDS, kind_of
from py_scheduler.model.meta import Object, Ref
from py_scheduler.model.pods import Pod

# These make pods although they need hold no pod template.
_NOT_EXPANDED = ("DaemonSet", "CronJob", "TrainJob")


@dataclass
class Inventory:
    now: float | None = None  # when the cluster was seen, if it was
    records: dict[Ref, Object] = field(default_factory=dict)
    classes: dict[Ref, Json] = field(default_factory=dict)  # RuntimeClasses and StorageClasses
    warnings: list[str] = field(default_factory=list)
    confined_to: str | None = None  # the one namespace that could be read; the nodes are then missing too
    unexpanded: list[str] = field(default_factory=list)  # the kinds of the workloads whose pods are missing

    def add_served(self, api_version: str, kind: str, raw: bytes) -> Object | None:
        """An object as an API server gave it, with its header. Raises ValueError or msgspec.ValidationError."""
        if kind in (RUNTIME_CLASS, storage.CLASS):
            body = msgspec.json.decode(raw)
            self.classes[Ref(kind, "", body["metadata"]["name"])] = body
        if (known := kind_of(api_version, kind)) is None:
            return None
        record = known.decode(raw)
        self.records[record.ref] = record
        return record


def load(
    documents: Sequence[Field],
    base: Inventory | None = None,
    namespace: str = "default",
    most_pods: int = expansion.MOST_PODS,
) -> Inventory:
    """An object in a file replaces its namesake in the base or in a snapshot. Raises BadInput."""
    inventory = base or Inventory()
    headers = [(document, at) for document in documents if (at := snapshots.taken_at(document)) is not None]
    if len(headers) > 1:
        raise BadInput(f"{headers[1][0].where}: a second snapshot, after the one at {headers[0][0].where}; give one")
    if headers:
        [(header, taken)] = headers
        inventory.now = inventory.now or taken
        uids: set[str] = set()
        documents = [
            each for each in documents if each.file.name != header.file.name or not _restore(each, inventory, uids)
        ]
    _Loader(inventory, namespace, most_pods).load(documents)
    return inventory


def _restore(document: Field, inventory: Inventory, uids: set[str]) -> bool:
    """False for what was added to a snapshot by hand, or spoilt. That is then read like any other document."""
    body = document.value
    try:
        meta = body["metadata"]
        served = meta["name"] and meta["uid"] and meta["resourceVersion"]
        if not served or meta["uid"] in uids or body["kind"] not in snapshots.READ_AS:
            return False
        uids.add(meta["uid"])
        record = inventory.add_served(body["apiVersion"], body["kind"], msgspec.json.encode(body))
        if _problem(record):  # perhaps only a null that an editor left
            record = inventory.add_served(body["apiVersion"], body["kind"], msgspec.json.encode(_tidy(body)))
        if problem := _problem(record):
            inventory.warnings.append(f"{document.where}: {body['kind']} {meta['name']} can't be read: {problem}")
    except (KeyError, TypeError, ValueError, msgspec.ValidationError):
        return False
    return True


class _Loader:
    def __init__(self, inventory: Inventory, namespace: str, most_pods: int) -> None:
        self._most_pods = most_pods
        self._inventory = inventory
        self._records = inventory.records
        self._namespace = namespace
        self._generated: Counter[bytes] = Counter()
        self._undated: list[Ref] = []

    def load(self, documents: Sequence[Field]) -> None:
        written = self._written(documents)
        for ref, obj in written.items():
            defaults.complete(ref.kind, obj)
            if ref.kind == "Job" and not obj["metadata"]["resourceVersion"].given:
                job_scheduling(obj["spec"]["scheduling"])
            if ref.kind in (RUNTIME_CLASS, storage.CLASS):
                self._inventory.classes[ref] = obj.value
            if ref.kind in KINDS and ref.kind not in ("Pod", storage.CLAIM):
                self._decode(obj)
        for name, value in defaults.SYSTEM_CLASSES.items():
            ref = Ref("PriorityClass", "", name)
            self._records.setdefault(ref, PriorityClass(expansion.made_up_uid(*ref), ref, value))
        priorities = (record for record in self._records.values() if isinstance(record, PriorityClass))
        admission = defaults.Admission(priorities, self._inventory.classes.values())
        for ref, obj in written.items():
            if ref.kind in ("Pod", storage.CLAIM):
                (admission.pod if ref.kind == "Pod" else admission.claim)(obj)
                self._decode(obj)
        warnings = self._inventory.warnings
        pods = MissingPods(self._records, warnings, decode=self._decode, admission=admission, most_pods=self._most_pods)
        pods.add(written)
        warnings += missing_owners.complete(self._records, written.keys())
        for name in {ref.namespace for ref in self._records} - {""}:
            ref, labels = Ref("Namespace", "", name), {"kubernetes.io/metadata.name": name}
            self._records.setdefault(ref, Namespace(expansion.made_up_uid(*ref), ref, labels))
        self._date()

    def _written(self, documents: Sequence[Field]) -> dict[Ref, Field]:
        """The objects of the kinds that we use, in order of name, each with a name, a namespace and a UID."""
        found: dict[Ref, Field] = {}
        uids: dict[str, Ref] = {record.uid: ref for ref, record in self._records.items()} if documents else {}
        for document in documents:
            api_version, name = document.value.get("apiVersion", ""), document.value["kind"]
            kind = kind_of(api_version, name)
            operated = operators.is_expanded(document)
            if not operated and (kind is None or name in _NOT_EXPANDED) and _makes_pods(document):
                self._inventory.warnings.append(f"{document.where}: a {name} is not expanded into pods")
                self._inventory.unexpanded.append(name)
            if not (kind or operated or (api_version.rpartition("/")[0], name) == ("node.k8s.io", RUNTIME_CLASS)):
                continue
            if upstream.is_group_object(document.value):
                checked_group_object(document)
            obj = document.holding(_tidy(document.value))
            ref = self._identify(obj, kind.name if kind else name, namespaced=kind.namespaced if kind else operated)
            if found.setdefault(ref, obj).value != obj.value:
                raise BadInput(f"{document.where}: {ref} differs from the one at {found[ref].where}; keep one")
            if (other := uids.setdefault(obj.value["metadata"]["uid"], ref)) != ref:
                raise obj["metadata"]["uid"].mistake(f"{other} has the same uid; remove it from the copy")
        return dict(sorted(found.items()))

    def _identify(self, obj: Field, kind: str, *, namespaced: bool) -> Ref:
        meta = obj["metadata"]
        defaults.check_fields(meta, "metadata")
        if not meta["name"].given and meta["generateName"].given:
            spelled = msgspec.json.encode(obj.value, order="sorted")
            self._generated[spelled] += 1
            digest = hashlib.sha256(b"%d%s" % (self._generated[spelled], spelled)).hexdigest()
            meta.value["name"] = meta["generateName"].text() + digest[:8]
        ref = Ref(kind, meta["namespace"].text(self._namespace) if namespaced else "", meta["name"].text())
        for marks in (meta["labels"], meta["annotations"]):
            for key in marks.mapping():
                marks[key].text("")
        replaced = self._records.get(ref)
        uid = meta["uid"].text(replaced.uid if replaced else expansion.made_up_uid(*ref))
        meta.value.update(namespace=ref.namespace, uid=uid)
        if isinstance(replaced, Pod | Group):
            meta.value.setdefault("creationTimestamp", snapshots.timestamp(replaced.created))
        return ref

    def _decode(self, obj: Field) -> None:
        body = obj.value
        kind = kind_of(body["apiVersion"], body["kind"])
        assert kind is not None
        try:
            record = kind.decode(msgspec.json.encode(body))
        except (ValueError, msgspec.ValidationError) as error:
            raise obj.decoding_mistake(str(error)) from None
        # What a server accepted and we can't read waits and says so, as it would live.
        if problem := _problem(record):
            if "resourceVersion" not in body["metadata"]:
                raise obj.decoding_mistake(problem)
            self._inventory.warnings.append(str(obj.decoding_mistake(problem)))
        self._records[record.ref] = record
        if "creationTimestamp" not in body["metadata"]:
            self._undated.append(record.ref)

    def _date(self) -> None:
        """What has no creation time is created now. Without a cluster, that is just after all that has one."""
        if self._inventory.now is None:
            dated = (record for record in self._records.values() if isinstance(record, Pod | Group))
            self._inventory.now = 1 + max((record.created for record in dated), default=0)
        for ref in self._undated:
            if isinstance(record := self._records[ref], Pod | Group):
                self._records[ref] = replace(record, created=self._inventory.now)


def _makes_pods(document: Field) -> bool:
    """What a server has stored comes with its pods, if they were wanted."""
    if isinstance(metadata := document.value.get("metadata"), dict) and "uid" in metadata:
        return False
    return document.value["kind"] in _NOT_EXPANDED or next(pod_templates(document), None) is not None


def _problem(record: Object | None) -> str | None:
    """Why a record could not be read whole."""
    return getattr(record, "problem", None)


def _tidy(value: Any) -> Any:
    """A copy without nulls."""
    if isinstance(value, dict):
        return {
            key: dict.fromkeys(item, "") | _tidy(item) if _is_text_map(key, item) else _tidy(item)
            for key, item in value.items()
            if item is not None and key != "managedFields"
        }
    return [_tidy(item) for item in value if item is not None] if isinstance(value, list) else value


def _is_text_map(key: str, value: object) -> bool:
    """In these the API server reads null as empty text."""
    return key in ("labels", "annotations", "nodeSelector", "matchLabels") and isinstance(value, dict)
