"""Owners of pods, and pods labelled as the JobSet and LeaderWorkerSet controllers label them."""

from py_scheduler.model import keys
from py_scheduler.model.pods import JOBSET, LEADERWORKERSET
from tests.support import cluster

FOREIGN_KINDS = [
    ("jobset.x-k8s.io", "v1alpha2", "JobSet"),
    ("leaderworkerset.x-k8s.io", "v1", "LeaderWorkerSet"),
    (keys.COSCHEDULING_GROUP, "v1alpha1", "PodGroup"),
]


def crd(group, version, kind):
    """A CRD that takes any fields."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.lower()}s.{group}", "annotations": {"api-approved.kubernetes.io": "unapproved"}},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }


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


def jobset_pods(owner, *only, attempt=0):
    """The pods of the named replicated jobs, or of all. The JobSet must have its UID."""
    name, pods = owner["metadata"]["name"], []
    for part in owner["spec"]["replicatedJobs"]:
        spec = part["template"]["spec"]
        for index in range(part["replicas"]) if part["name"] in only or not only else ():
            labels = {
                "jobset-name": name,
                "jobset-uid": owner["metadata"]["uid"],
                "replicatedjob-name": part["name"],
                "replicatedjob-replicas": part["replicas"],
                "job-index": index,
                "restart-attempt": attempt,
            }
            for rank in range(spec["parallelism"]):
                marks = {JOBSET + key: str(value) for key, value in labels.items()}
                marks["batch.kubernetes.io/job-completion-index"] = str(rank)
                pods.append(_pod(f"{name}-{part['name']}-{index}-{rank}-a{attempt}", spec["template"], marks))
    return pods


def leader_worker_set(name, replicas, size, annotations=None, *, leader=None, worker=None, **spec):
    templates = {"size": size, "workerTemplate": worker or template(), **({"leaderTemplate": leader} if leader else {})}
    spec |= {"replicas": replicas, "leaderWorkerTemplate": templates}
    return _owner("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", name, annotations, spec)


def leader_worker_pods(owner, index, revision="6d5f7"):
    """One group's pods, the leader first."""
    name, templates, pods = owner["metadata"]["name"], owner["spec"]["leaderWorkerTemplate"], []
    for rank in range(templates["size"]):
        labels = {
            "name": name,
            "group-index": index,
            "worker-index": rank,
            "group-key": f"key{index}",
            "template-revision-hash": revision,
        }
        model = templates.get("workerTemplate" if rank else "leaderTemplate", templates["workerTemplate"])
        marks = {LEADERWORKERSET + key: str(value) for key, value in labels.items()}
        pods.append(_pod(f"{name}-{index}-{rank}-{revision}", model, marks))
        pods[-1]["metadata"]["annotations"][LEADERWORKERSET + "size"] = str(templates["size"])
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
