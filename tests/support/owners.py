"""Owners of pods, and pods labelled as the JobSet and LeaderWorkerSet controllers label them."""

import hashlib

from py_scheduler.kube.resources import CRDS, Resource
from py_scheduler.model import keys
from py_scheduler.model.pods import JOBSET, LEADERWORKERSET
from tests.support import cluster

JOBSETS = Resource("jobset.x-k8s.io", "v1alpha2", "jobsets", "JobSet")
LEADER_WORKER_SETS = Resource("leaderworkerset.x-k8s.io", "v1", "leaderworkersets", "LeaderWorkerSet")
FOREIGN_KINDS = [
    ("jobset.x-k8s.io", "v1alpha2", "JobSet"),
    ("leaderworkerset.x-k8s.io", "v1", "LeaderWorkerSet"),
    (keys.COSCHEDULING_GROUP, "v1alpha1", "PodGroup"),
]


def crd(group, version, kind, **served):
    """A CRD that takes any fields. Further keywords are fields of its one version."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.lower()}s.{group}", "annotations": {"api-approved.kubernetes.io": "unapproved"}},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema, **served}],
        },
    }


def install(client):
    """The other projects' kinds, which the operator has so far done without."""
    definitions = [crd(*kind) for kind in FOREIGN_KINDS]
    client.wait_until(lambda: not any(client.find(CRDS, each["metadata"]["name"]) for each in definitions))
    for definition in client.create_all(definitions):
        client.wait_until(lambda name=definition["metadata"]["name"]: _established(client, name))


def _established(client, name):
    conditions = client.get(CRDS, name)["status"].get("conditions") or ()
    return any(each["type"] == "Established" and each["status"] == "True" for each in conditions)


def wishes(**values):
    return {keys.PREFIX + key.replace("_", "-"): str(value) for key, value in values.items()}


def template(annotations=None, labels=None, **spec):
    metadata = {"annotations": annotations or {}, "labels": labels or {}}
    return {"metadata": metadata, "spec": cluster.pod("", **spec)["spec"]}


def _owner(api_version, kind, name, annotations, spec):
    metadata = {"name": name, "annotations": annotations or {}}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def job(name, parallelism, annotations=None, *, pods=None, **spec):
    """`pods` holds the keywords of `template`."""
    pod = template(restartPolicy="Never", **(pods or {}))
    return _owner("batch/v1", "Job", name, annotations, {"parallelism": parallelism, "template": pod, **spec})


def stateful_set(name, replicas, annotations=None, **spec):
    spec |= {"selector": {"matchLabels": {"app": name}}, "template": template(labels={"app": name})}
    return _owner("apps/v1", "StatefulSet", name, annotations, {"replicas": replicas, "serviceName": name, **spec})


def replicated(name, replicas, size, annotations=None, *, pods=None, **fields):
    inner = job(name, size, pods=pods, completions=size)
    metadata = {"annotations": annotations or {}}
    return {"name": name, "replicas": replicas, "template": {"metadata": metadata, "spec": inner["spec"]}, **fields}


def jobset(name, *jobs, annotations=None, **spec):
    return _owner("jobset.x-k8s.io/v1alpha2", "JobSet", name, annotations, {"replicatedJobs": list(jobs), **spec})


def job_marks(owner, part, index, attempt=0):
    """What the JobSet controller puts on one Job of the replicated job `part` and on its pods.

    It sets each key twice, as a label and as an annotation. The JobSet must have its UID.
    """
    metadata, group = owner["metadata"], part.get("groupName", "default")
    parts = owner["spec"]["replicatedJobs"]
    grouped = [each for each in parts if each.get("groupName", "default") == group]

    def jobs(among):
        return sum(each["replicas"] for each in among)

    marks = {
        "jobset-name": metadata["name"],
        "jobset-uid": metadata["uid"],
        "restart-attempt": attempt,
        "replicatedjob-name": part["name"],
        "replicatedjob-replicas": part["replicas"],
        "job-index": index,
        "job-key": name_digest(metadata, f"{metadata['name']}-{part['name']}-{index}"),
        "global-replicas": jobs(parts),
        "job-global-index": jobs(parts[: parts.index(part)]) + index,
        "group-name": group,
        "group-replicas": jobs(grouped),
        "job-group-index": jobs(grouped[: grouped.index(part)]) + index,
    }
    return {JOBSET + key: str(value) for key, value in marks.items()}


def name_digest(metadata, name):
    """The key that both controllers give a Job or a group. It is the same after every restart."""
    return hashlib.sha1(f"{metadata.get('namespace', 'default')}/{name}".encode()).hexdigest()


def jobset_pods(owner, *only, attempt=0):
    """The pods of the named replicated jobs, or of all, without the Jobs that would own them."""
    name, pods = owner["metadata"]["name"], []
    for part in owner["spec"]["replicatedJobs"]:
        spec = part["template"]["spec"]
        for index in range(part["replicas"]) if part["name"] in only or not only else ():
            for rank in range(spec["parallelism"]):
                marks = job_marks(owner, part, index, attempt) | {"batch.kubernetes.io/job-completion-index": str(rank)}
                pods.append(_pod(f"{name}-{part['name']}-{index}-{rank}-a{attempt}", spec["template"], marks))
                pods[-1]["metadata"]["annotations"] |= marks
    return pods


def leader_worker_set(name, replicas, size, annotations=None, *, leader=None, worker=None, **spec):
    templates = {"size": size, "workerTemplate": worker or template(), **({"leaderTemplate": leader} if leader else {})}
    spec |= {"replicas": replicas, "leaderWorkerTemplate": templates}
    return _owner("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", name, annotations, spec)


def leader_worker_pods(owner, index, revision="6d5f7"):
    """One group's pods, the leader first, without the StatefulSets that would own them."""
    name, templates, pods = owner["metadata"]["name"], owner["spec"]["leaderWorkerTemplate"], []
    for rank in range(templates["size"]):
        labels = {
            "name": name,
            "group-index": index,
            "worker-index": rank,
            "group-key": name_digest(owner["metadata"], f"{name}-{index}"),
            "template-revision-hash": revision,
        }
        model = templates.get("workerTemplate" if rank else "leaderTemplate", templates["workerTemplate"])
        marks = {LEADERWORKERSET + key: str(value) for key, value in labels.items()}
        pods.append(_pod(f"{name}-{index}-{rank}-{revision}", model, marks))
        pods[-1]["metadata"]["annotations"][LEADERWORKERSET + "size"] = str(templates["size"])
        if rank:
            pods[-1]["metadata"]["annotations"][LEADERWORKERSET + "leader-name"] = f"{name}-{index}"
    return pods


def _pod(name, model, labels):
    own = model.get("metadata", {})
    metadata = {"name": name, "labels": own.get("labels", {}) | labels, "annotations": dict(own.get("annotations", {}))}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": model["spec"]}


def workload(name, *templates):
    return _owner(keys.API_VERSION, "Workload", name, None, _lists(templates))


def part(name, need, *children, **fields):
    """A template: a composite if it has children."""
    policy = {"gang": {"minGroupCount" if children else "minCount": need}} if need else {"basic": {}}
    return {"name": name, "schedulingPolicy": policy, **fields, **_lists(children)}


def _lists(templates):
    lists = {}
    for each in templates:
        composite = each.keys() & {"podGroupTemplates", "compositePodGroupTemplates"}
        lists.setdefault("compositePodGroupTemplates" if composite else "podGroupTemplates", []).append(each)
    return lists


def workload_pods(name, leaf, count, key="", **fields):
    marks = {keys.WORKLOAD: name, keys.TEMPLATE: leaf, **({keys.REPLICA_KEY: key} if key else {})}
    stem = "-".join(filter(None, (leaf, key)))
    return [cluster.pod(f"{stem}-{index}", annotations=marks, **fields) for index in range(count)]
