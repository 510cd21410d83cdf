"""The pods, and the objects between, that a workload's controller would create, with the labels that it gives them.

Each is a Field at the place of its template, where a mistake in it is to be found.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count as count_from
from itertools import islice

from py_scheduler.files.defaults import Admission, check_fields
from py_scheduler.files.fields import Field
from py_scheduler.files.operators import Role
from py_scheduler.files.snapshots import Json
from py_scheduler.model import jobsets, leaderworkersets, storage
from py_scheduler.model.jobs import ENDED
from py_scheduler.model.pods import JOBSET, LEADERWORKERSET, Pod, State

MOST_PODS = 1_000_000
NOT_TOPPED_UP = (jobsets.KIND, leaderworkersets.KIND)
OWNERS = ("Job", "Deployment", "ReplicaSet", "StatefulSet", "ReplicationController", *NOT_TOPPED_UP)
_INDEX = "batch.kubernetes.io/job-completion-index"


def made_up_uid(kind: str, namespace: str, name: str) -> str:
    return f"{kind}:{namespace}:{name}"


def pod_count(owner: Field, present: Sequence[Pod] = ()) -> int:
    """How many pods it would create beside those that it has."""
    kind, spec, status = owner.value["kind"], owner["spec"], owner["status"]
    check_fields(spec, "owner")
    conditions = [each.mapping() for each in status["conditions"].items()] if kind in ("Job", jobsets.KIND) else []
    if any(each.get("type") in (*ENDED, "Completed") and each.get("status") == "True" for each in conditions):
        return 0
    if kind == "Job":
        succeeded = sum(pod.state is State.SUCCEEDED for pod in present)
        size = _job_size(spec, max(succeeded, status["succeeded"].integer(0)))
    elif kind == jobsets.KIND:
        jobs = spec["replicatedJobs"].items()
        size = sum(job["replicas"].integer(1) * max(1, _job_size(job["template"]["spec"])) for job in jobs)
    else:
        group = spec["leaderWorkerTemplate"]["size"].integer(1, least=1) if kind == leaderworkersets.KIND else 1
        size = spec["replicas"].integer(1) * group
    return max(0, size - sum(map(_active, present)))


def _active(pod: Pod) -> bool:
    return pod.deleted is None and pod.state not in (State.SUCCEEDED, State.FAILED)


class Expander:
    def __init__(self, admission: Admission) -> None:
        self._admission = admission

    def expand(self, owner: Field, present: Sequence[Pod] = ()) -> Iterator[Field]:
        """`present` is the pods that it has, and is empty for the kinds in NOT_TOPPED_UP."""
        kind, spec, count = owner.value["kind"], owner["spec"], pod_count(owner, present)
        if not count:
            return
        if kind == jobsets.KIND:
            yield from self._jobset(owner)
        elif kind == leaderworkersets.KIND:
            yield from self._leaderworkerset(owner)
        elif kind == "Job":
            yield from self._job(owner.value, spec, count, {}, present)
        elif kind == "StatefulSet":
            yield from self._stateful_set(owner, present)
        else:
            parent, template = owner.value, self._admission.pod(spec["template"])
            if kind == "Deployment":
                parent = _child(parent, "apps/v1", "ReplicaSet", _name(parent), owner["metadata"], spec.value)
                yield owner.holding(parent)
            for index in range(count):
                yield _pod(parent, f"{_name(parent)}-{index}", template, {})

    def roles(self, owner: Field, roles: Iterable[Role]) -> Iterator[Field]:
        for role in roles:
            template = self._admission.pod(role.template) if role.pods else role.template
            for index in range(role.pods):
                labels = role.labels | ({role.index_label: str(index)} if role.index_label else {})
                yield _pod(owner.value, f"{_name(owner.value)}-{role.name}-{index}", template, labels)

    def ephemeral_claims(self, pod: Field) -> Iterator[Field]:
        for volume in pod["spec"]["volumes"].items():
            if (template := volume["ephemeral"]["volumeClaimTemplate"]).given:
                yield self._claim(pod.value, f"{_name(pod.value)}-{volume['name'].text()}", template)

    def _claim(self, owner: Json, name: str, template: Field) -> Field:
        self._admission.claim(template)
        return template.holding(_child(owner, "v1", storage.CLAIM, name, template["metadata"], template["spec"].value))

    def _job(self, job: Json, spec: Field, count: int, labels: Json, present: Sequence[Pod] = ()) -> Iterator[Field]:
        template, name = self._admission.pod(spec["template"]), _name(job)
        labels = labels | {"job-name": name, "batch.kubernetes.io/job-name": name}
        indexed = spec["completionMode"].text("Indexed" if JOBSET + "job-index" in labels else "") == "Indexed"
        taken = {pod.labels.get(_INDEX) for pod in present if _active(pod) or pod.state is State.SUCCEEDED}
        for index in islice((index for index in count_from() if str(index) not in taken), count):
            yield _pod(job, f"{name}-{index}", template, labels | ({_INDEX: str(index)} if indexed else {}))

    def _stateful_set(self, owner: Field, present: Sequence[Pod]) -> Iterator[Field]:
        spec, taken = owner["spec"], {pod.name for pod in present if _active(pod)}
        template, first = self._admission.pod(spec["template"]), spec["ordinals"]["start"].integer(0)
        for index in range(first, first + pod_count(owner)):
            if (name := f"{_name(owner.value)}-{index}") in taken:
                continue
            labels = {"statefulset.kubernetes.io/pod-name": name, "apps.kubernetes.io/pod-index": str(index)}
            pod = _pod(owner.value, name, template, labels)
            volumes = [volume.value for volume in template["spec"]["volumes"].items()]
            for claim in spec["volumeClaimTemplates"].items():
                volume = claim["metadata"]["name"].text()
                yield self._claim(owner.value, f"{volume}-{name}", claim)
                volumes.append({"name": volume, "persistentVolumeClaim": {"claimName": f"{volume}-{name}"}})
            pod.value["spec"] = pod.value["spec"] | {"volumes": volumes}
            yield pod

    def _jobset(self, owner: Field) -> Iterator[Field]:
        jobset = owner.value
        for job in owner["spec"]["replicatedJobs"].items():
            role, replicas, template = job["name"].text(), job["replicas"].integer(1), job["template"]
            for index in range(replicas):
                marks = {
                    "jobset-name": _name(jobset),
                    "jobset-uid": jobset["metadata"]["uid"],
                    "replicatedjob-name": role,
                    "replicatedjob-replicas": replicas,
                    "job-index": index,
                    "restart-attempt": owner["status"]["restarts"].integer(0),
                }
                name, spec = f"{_name(jobset)}-{role}-{index}", template["spec"]
                child = _child(jobset, "batch/v1", "Job", name, template["metadata"], spec.mapping())
                yield template.holding(child)
                labels = {JOBSET + key: str(value) for key, value in marks.items()}
                yield from self._job(child, spec, _job_size(spec), labels)

    def _leaderworkerset(self, owner: Field) -> Iterator[Field]:
        templates, name = owner["spec"]["leaderWorkerTemplate"], _name(owner.value)
        worker = self._admission.pod(templates["workerTemplate"])
        leader = self._admission.pod(templates["leaderTemplate"]) if templates["leaderTemplate"].given else worker
        for group in range(owner["spec"]["replicas"].integer(1)):
            for index in range(templates["size"].integer(1)):
                marks = {"name": name, "group-index": group, "worker-index": index, "group-key": f"{name}-{group}"}
                labels = {LEADERWORKERSET + key: str(value) for key, value in marks.items()}
                pod_name = f"{name}-{group}-{index}" if index else f"{name}-{group}"
                yield _pod(owner.value, pod_name, worker if index else leader, labels)


def _job_size(spec: Field, succeeded: int = 0) -> int:
    parallelism = spec["parallelism"].integer(1)
    if not spec["completions"].given:
        return 0 if succeeded else parallelism
    return max(0, min(parallelism, spec["completions"].integer() - succeeded))


def _name(body: Json) -> str:
    return str(body["metadata"]["name"])


def _child(owner: Json, api_version: str, kind: str, name: str, marks: Field, spec: Json) -> Json:
    above = owner["metadata"]
    reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": above["name"], "uid": above["uid"]}
    metadata = {
        "name": name,
        "namespace": above["namespace"],
        "uid": f"{above['uid']}:{made_up_uid(kind, '', name)}",
        "labels": marks["labels"].mapping(),
        "annotations": marks["annotations"].mapping(),
        "ownerReferences": [reference | {"controller": True}],
    }
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def _pod(owner: Json, name: str, template: Field, labels: dict[str, str]) -> Field:
    pod = _child(owner, "v1", "Pod", name, template["metadata"], template["spec"].value)
    pod["metadata"]["labels"] = pod["metadata"]["labels"] | labels
    return template.holding(pod)
