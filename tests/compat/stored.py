"""What an operator has stored in a cluster, in a form that can be put into another cluster with the same workloads.

UIDs, times and the random parts of names differ between clusters, so they are replaced by marks such as `<now>`.
"""

import json
import re
import time
from collections import Counter

from py_scheduler.kube.times import timestamp

GROUPS = ("CompositePodGroup", "PodGroup")
OWNERS = ("Job", "StatefulSet", "Workload")


def pods(cluster):
    """By a name that is the same in every cluster: pods with generated names are numbered."""
    found, seen = {}, Counter()
    for pod in cluster.list("Pod"):
        stem = pod["metadata"].get("generateName")
        found[f"{stem}{seen[stem]}" if stem else pod["metadata"]["name"]] = pod
        seen[stem] += 1
    return found


def uids(cluster):
    """The UID that each mark stands for."""
    named = {f"{kind}/{each['metadata']['name']}": each for kind in (*OWNERS, *GROUPS) for each in cluster.list(kind)}
    named |= {f"Pod/{name}": pod for name, pod in pods(cluster).items()}
    return {f"<uid of {name}>": each["metadata"]["uid"] for name, each in named.items()}


def dump(cluster, earlier_uids):
    """`earlier_uids` has those of the pods that are gone."""
    entries = [_group(each) for kind in GROUPS for each in cluster.list(kind)]
    entries += [_pod(name, pod) for name, pod in pods(cluster).items()]
    text = "".join(json.dumps(entry, sort_keys=True) + "\n" for entry in entries)
    for mark, uid in (earlier_uids | uids(cluster)).items():
        text = text.replace(uid, mark)
    text = re.sub(r'(\\"id\\":\\")[^\\]+', r"\1plan", text)
    text = re.sub(r'(\\"time\\":)[\d.]+', r"\1<seconds>", text)
    return re.sub(r"\d{4}-\d\d-\d\dT[\d:]{8}Z", "<now>", text)


def without_timing(text):
    """The lines of a dump without what timing decides: the order of a plan's pods, and the words of why a pod waits."""
    text = re.sub(r"<uid of Pod/[^>]+>", "<uid of a pod>", text)
    return re.sub(r'"message": "(?!py-scheduler: )[^"]*"', '"message": ""', text).splitlines()


def _group(group):
    kept = ("name", "labels", "annotations", "ownerReferences")
    return group | {"metadata": {key: value for key, value in group["metadata"].items() if key in kept}}


def _pod(name, pod):
    status = pod["status"]
    conditions = [each for each in status.get("conditions", ()) if each["type"] in ("PodScheduled", "DisruptionTarget")]
    return {
        "kind": "Pod",
        "name": name,
        "node": pod["spec"].get("nodeName"),
        "annotations": pod["metadata"].get("annotations"),
        "deleted": "deletionTimestamp" in pod["metadata"],
        "status": {
            "nominatedNodeName": status.get("nominatedNodeName"),
            "conditions": sorted(conditions, key=lambda each: each["type"]),
        },
    }


def restore(cluster, text):
    """Makes the writes that lead from the bare workloads to what was dumped."""
    for mark, value in (uids(cluster) | {"<now>": timestamp(), "<seconds>": str(time.time())}).items():
        text = text.replace(mark, value)
    left = {name: pod["metadata"]["name"] for name, pod in pods(cluster).items()}
    bound = cluster.placements()
    for entry in map(json.loads, text.splitlines()):
        if entry["kind"] != "Pod":
            kind, name = entry["kind"], entry["metadata"]["name"]
            if not cluster.find(kind, name):
                cluster.create(entry)
            cluster.patch(kind, name, {"status": entry.get("status")}, subresource="status")
            continue
        name = left.pop(entry["name"])
        cluster.patch("Pod", name, {"metadata": {"annotations": entry["annotations"]}})
        if entry["node"] and name not in bound:
            cluster.bind(name, entry["node"])
        cluster.patch("Pod", name, {"status": entry["status"]}, subresource="status", strategic=True)
        if entry["deleted"]:
            cluster.wait_until(lambda name=name: cluster.get("Pod", name)["status"]["phase"] == "Running")
            cluster.delete("Pod", name)
    for name in left.values():
        cluster.delete("Pod", name, force=True)
