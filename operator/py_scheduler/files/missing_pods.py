"""Adds the pods and claims that controllers would create for what the files hold.

This module decides which workloads get pods, and how many. `expansion.py` says what those pods look like.
"""

from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from py_scheduler.files import expansion, operators
from py_scheduler.files.defaults import Admission
from py_scheduler.files.fields import Field
from py_scheduler.model import jobsets, leaderworkersets
from py_scheduler.model.foreign.keys import GROUP_NAMES, KUEUE_NAME
from py_scheduler.model.jobs import Job
from py_scheduler.model.meta import Object, Ref
from py_scheduler.model.owners import Controller
from py_scheduler.model.pods import JOBSET, LEADERWORKERSET, Pod
from py_scheduler.model.slips import POD_KEYS


class MissingPods:
    """`decode` must put the record of an object into `records`. Warnings are appended to `warnings`."""

    def __init__(
        self,
        records: dict[Ref, Object],
        warnings: list[str],
        *,
        decode: Callable[[Field], None],
        admission: Admission,
        most_pods: int,
    ) -> None:
        self._records = records
        self._warnings = warnings
        self._decode = decode
        self._expander = expansion.Expander(admission)
        self._most_pods = most_pods
        self._made = 0  # pods

    def add(self, written: dict[Ref, Field]) -> None:
        """Takes the objects of the files, once they are among the records. Raises BadInput."""
        for ref, obj in written.items():
            if ref.kind == "Pod":
                self._add_made(self._expander.ephemeral_claims(obj))
        self._expand_workloads(written)
        self._expand_operated(written)

    def _add_made(self, made: Iterable[Field]) -> None:
        for obj in made:
            kind, meta = obj.value["kind"], obj.value["metadata"]
            if kind == "Pod":
                # A Job's pods get a random suffix in a cluster, so a clash of names is our own doing.
                while Ref("Pod", meta["namespace"], meta["name"]) in self._records:
                    meta["name"] += "x"
                self._add_made(self._expander.ephemeral_claims(obj))
            if Ref(kind, meta["namespace"], meta["name"]) not in self._records:
                self._decode(obj)

    def _expand_workloads(self, written: dict[Ref, Field]) -> None:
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
            self._add_made(self._expander.expand(obj))
        # What has a controller of its own is left to that, or both would make the same pods.
        started = [ref for ref, obj in owners.items() if ref in served and not _is_controlled(obj)]
        for ref, present in self._pods_of(started).items():
            self._top_up(ref, owners[ref], present)

    def _expand_operated(self, written: dict[Ref, Field]) -> None:
        """The jobs of KubeRay and Kubeflow get all their pods, or none if they have some."""
        owners = {ref: obj for ref, obj in written.items() if operators.is_expanded(obj)}
        pods = (record for record in self._records.values() if isinstance(record, Pod)) if owners else ()
        labels = (operators.RAY_CLUSTER, operators.KUBEFLOW_JOB)
        started = {(pod.namespace, key, pod.labels.get(key)) for pod in pods for key in labels}
        for ref, owner in owners.items():
            if (ref.namespace, *operators.pod_label(owner)) in started:
                self._warnings.append(f"{ref} already has pods, so no more are made for it")
            elif not _is_controlled(owner):
                roles = list(operators.roles(owner))
                self._count(owner, count := sum(role.pods for role in roles))
                self._add_made(self._expander.roles(owner, roles))
                if count > 1 and not any(_names_a_group(role.template) for role in roles):
                    self._warnings.append(f"{ref} names no group in its pod templates, so it is no gang here")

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

    def _top_up(self, ref: Ref, owner: Field, present: list[Pod]) -> None:
        lacking, warnings = expansion.pod_count(owner, present), self._warnings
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
        self._add_made(self._expander.expand(owner, present))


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
