"""Documents into the records that the engine reads, on top of a snapshot or a live cluster if there is one.

The result does not depend on the order of the documents.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec.structs import replace

from py_scheduler.files import defaults, expansion, missing_owners, operators, snapshots
from py_scheduler.files.fields import Field
from py_scheduler.files.groups import checked_group_object, job_scheduling
from py_scheduler.files.manifests import pod_templates
from py_scheduler.files.snapshots import RUNTIME_CLASS, Json
from py_scheduler.model import jobsets, leaderworkersets, storage, upstream
from py_scheduler.model.context import Namespace, PriorityClass
from py_scheduler.model.errors import BadInput
from py_scheduler.model.foreign.keys import GROUP_NAMES, KUEUE_NAME
from py_scheduler.model.groups import Group
from py_scheduler.model.jobs import Job
from py_scheduler.model.kinds import KINDS, kind_of
from py_scheduler.model.meta import Object, Ref
from py_scheduler.model.owners import Controller
from py_scheduler.model.pods import JOBSET, LEADERWORKERSET, Pod
from py_scheduler.model.slips import POD_KEYS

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
        self._made = 0  # pods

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
        expander = expansion.Expander(admission)
        for ref, obj in written.items():
            if ref.kind in ("Pod", storage.CLAIM):
                (admission.pod if ref.kind == "Pod" else admission.claim)(obj)
                self._decode(obj)
        for ref, obj in written.items():
            if ref.kind == "Pod":
                self._add_made(expander.ephemeral_claims(obj), expander)
        self._expand(written, expander)
        self._expand_operated({ref: obj for ref, obj in written.items() if operators.is_expanded(obj)}, expander)
        self._inventory.warnings += missing_owners.complete(self._records, written.keys())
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

    def _add_made(self, made: Iterable[Field], expander: expansion.Expander) -> None:
        for obj in made:
            kind, meta = obj.value["kind"], obj.value["metadata"]
            if kind == "Pod":
                # A Job's pods get a random suffix in a cluster, so a clash of names is our own doing.
                while Ref("Pod", meta["namespace"], meta["name"]) in self._records:
                    meta["name"] += "x"
                self._add_made(expander.ephemeral_claims(obj), expander)
            if Ref(kind, meta["namespace"], meta["name"]) not in self._records:
                self._decode(obj)

    def _expand(self, written: dict[Ref, Field], expander: expansion.Expander) -> None:
        """First the workloads that nothing has been created for yet, then what the others lack."""
        owners = {
            ref: obj
            for ref, obj in written.items()
            if ref.kind in expansion.OWNERS and LEADERWORKERSET + "name" not in obj["metadata"]["labels"].mapping()
        }
        served = {ref for record in self._records.values() for ref in _owners_of(record)} if owners else set()
        fresh = [obj for ref, obj in owners.items() if ref not in served]
        for obj in fresh:
            self._count(obj, expansion.pod_count(obj))
        for obj in fresh:
            self._add_made(expander.expand(obj), expander)
        # What has a controller of its own is left to that, or both would make the same pods.
        started = [ref for ref, obj in owners.items() if ref in served and not _is_controlled(obj)]
        for ref, present in self._pods_of(started).items():
            self._top_up(ref, owners[ref], present, expander)

    def _expand_operated(self, owners: dict[Ref, Field], expander: expansion.Expander) -> None:
        pods = (record for record in self._records.values() if isinstance(record, Pod)) if owners else ()
        labels = (operators.RAY_CLUSTER, operators.KUBEFLOW_JOB)
        started = {(pod.namespace, key, pod.labels.get(key)) for pod in pods for key in labels}
        for ref, owner in owners.items():
            if (ref.namespace, *operators.pod_label(owner)) in started:
                self._inventory.warnings.append(f"{ref} already has pods, so no more are made for it")
            elif not _is_controlled(owner):
                roles = list(operators.roles(owner))
                self._count(owner, count := sum(role.pods for role in roles))
                self._add_made(expander.roles(owner, roles), expander)
                if count > 1 and not any(_names_a_group(role.template) for role in roles):
                    self._inventory.warnings.append(f"{ref} names no group in its pod templates, so it is no gang here")

    def _count(self, owner: Field, pods: int) -> None:
        self._made += pods
        if self._made > self._most_pods:
            raise owner["spec"].mistake(f"the workloads come to more than {self._most_pods:,} pods")

    def _pods_of(self, owners: list[Ref]) -> dict[Ref, list[Pod]]:
        found: dict[Ref, list[Pod]] = {ref: [] for ref in owners}
        for pod in self._records.values() if owners else ():
            if isinstance(pod, Pod):
                near = set(_owners_of(pod))
                far = {ref for each in near if each in self._records for ref in _owners_of(self._records[each])}
                for ref in filter(found.__contains__, near | far):
                    found[ref].append(pod)
        return found

    def _top_up(self, ref: Ref, owner: Field, present: list[Pod], expander: expansion.Expander) -> None:
        lacking, warnings = expansion.pod_count(owner, present), self._inventory.warnings
        if not lacking or ref.kind in expansion.NOT_TOPPED_UP:
            if lacking or not owner["metadata"]["resourceVersion"].given:
                warnings.append(f"{ref} already has pods, so no more are made for it")
            return
        self._count(owner, lacking)
        uid = next((pod.owner.uid for pod in present if pod.owner and pod.owner.kind == ref.kind), None)
        record = self._records.get(ref)
        if uid and isinstance(record, Job | Controller) and record.uid == expansion.made_up_uid(*ref):
            self._records[ref], owner.value["metadata"]["uid"] = replace(record, uid=uid), uid
        warnings.append(f"{ref} keeps its pods as they are, and gets {lacking} more")
        self._add_made(expander.expand(owner, present), expander)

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


def _names_a_group(template: Field) -> bool:
    marks = template["metadata"]["annotations"].mapping() | template["metadata"]["labels"].mapping()
    fields = template["spec"].mapping().keys() & {"schedulingGroup", "workloadRef"}
    return bool(fields or marks.keys() & {*POD_KEYS, *GROUP_NAMES, KUEUE_NAME})


def _is_controlled(obj: Field) -> bool:
    return any(owner["controller"].value is True for owner in obj["metadata"]["ownerReferences"].items())


def _owners_of(record: Object) -> Iterator[Ref]:
    namespace = record.ref.namespace
    if isinstance(record, Pod | Job | Controller) and (owner := record.owner):
        yield Ref(owner.kind, namespace, owner.name)
        if isinstance(record, Pod) and (rolled_by := record.rolled_by):
            yield rolled_by
    if isinstance(record, Pod):
        for kind, key in ((jobsets.KIND, JOBSET + "jobset-name"), (leaderworkersets.KIND, LEADERWORKERSET + "name")):
            if key in record.labels:
                yield Ref(kind, namespace, record.labels[key])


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
