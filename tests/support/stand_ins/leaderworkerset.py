"""A stand-in for the LeaderWorkerSet controller.

- One StatefulSet runs the leaders. Each leader pod owns a StatefulSet of its own name, which runs its workers and keeps
  the templates of that leader's revision. A webhook gives each pod its indexes, which it reads from the pod's name.
- When a member is seen terminating, or with a restarted container, the leader is deleted in the foreground. Its workers
  go first, and then the group is created anew with the same names and labels.
- A change of the templates is a new revision. The leaders' partition lets one group after another roll, last first.

It has no staged starts, subgroups, surge, Service or validation, and at most one group is unavailable in a rollout.
"""

import hashlib
import json

from py_scheduler.kube.resources import PODS, Resource
from py_scheduler.model.pods import LEADERWORKERSET
from tests.support import cluster, owners
from tests.support.stand_ins.controller import StandIn, marked

STATEFUL_SETS = Resource("apps", "v1", "statefulsets", "StatefulSet")
NAME, GROUP_INDEX, GROUP_KEY, WORKER_INDEX, REVISION, SIZE, LEADER_NAME = (
    LEADERWORKERSET + key
    for key in ("name", "group-index", "group-key", "worker-index", "template-revision-hash", "size", "leader-name")
)


class LeaderWorkerSetController(StandIn):
    kind = owners.LEADER_WORKER_SETS
    watched = (STATEFUL_SETS, PODS)
    admitted, admitted_label = PODS, NAME
    sample = cluster.pod("a-0", labels={NAME: "a", WORKER_INDEX: "0"})

    def __init__(self, sandbox):
        super().__init__(sandbox)
        self._templates = {}  # by revision

    def admit(self, new):
        metadata = new["metadata"]
        ordinal = metadata["name"].rpartition("-")[2]
        if _leads(new):
            metadata["labels"] |= {GROUP_INDEX: ordinal, GROUP_KEY: owners.name_digest(metadata, metadata["name"])}
        else:
            metadata["labels"][WORKER_INDEX] = ordinal

    def reconcile(self, owner):
        name, templates = owner["metadata"]["name"], owner["spec"]["leaderWorkerTemplate"]
        revision = hashlib.sha1(json.dumps(templates, sort_keys=True).encode()).hexdigest()[:10]
        self._templates[revision] = templates
        sets, pods = self.seen(STATEFUL_SETS, owner, NAME), self.seen(PODS, owner, NAME)

        for pod in pods.values():
            leader = pods.get(pod["metadata"]["annotations"].get(LEADER_NAME, pod["metadata"]["name"]))
            if templates.get("restartPolicy") not in ("None", "Default") and _lost(pod):
                if leader and _revision(leader) == _revision(pod):
                    self.delete_in_foreground(PODS, leader)
            elif (
                _leads(pod) and not _terminating(pod) and templates["size"] > 1 and pod["metadata"]["name"] not in sets
            ):
                self._create_workers(owner, pod)

        groups = [
            _state(pods.get(f"{name}-{index}"), sets.get(f"{name}-{index}"), templates["size"], revision)
            for index in range(owner["spec"].get("replicas", 1))
        ]
        self._run_leaders(owner, sets.get(name), revision, groups)
        status = {
            "replicas": sets.get(name, {}).get("status", {}).get("replicas", 0),
            "readyReplicas": sum(ready for ready, _ in groups),
            "updatedReplicas": sum(updated for _, updated in groups),
        }
        if status != owner.get("status"):
            self.replace(self.kind, owner | {"status": status}, "status")

    def _run_leaders(self, owner, existing, revision, groups):
        name, templates = owner["metadata"]["name"], owner["spec"]["leaderWorkerTemplate"]
        selector, labels = {NAME: name, WORKER_INDEX: "0"}, {NAME: name, REVISION: revision}
        template = templates.get("leaderTemplate", templates["workerTemplate"])
        template = marked(template, selector | labels, {SIZE: str(templates["size"])})
        spec = _stateful_set(name, len(groups), selector, template)
        if not existing:
            self.create(STATEFUL_SETS, self.kind, owner, {"name": name, "labels": labels}, spec)
            return
        was = (
            _revision(existing),
            existing["spec"]["replicas"],
            existing["spec"]["updateStrategy"]["rollingUpdate"]["partition"],
        )
        partition = min(len(groups), was[1]) if was[0] != revision else min(was[2], _next_partition(groups))
        if (revision, len(groups), partition) != was:
            spec["updateStrategy"] = {"rollingUpdate": {"partition": partition}}
            changed = {"metadata": existing["metadata"] | {"labels": labels}, "spec": existing["spec"] | spec}
            self.replace(STATEFUL_SETS, changed)

    def _create_workers(self, owner, leader):
        name, size = leader["metadata"]["name"], owner["spec"]["leaderWorkerTemplate"]["size"]
        selector = {key: leader["metadata"]["labels"][key] for key in (NAME, GROUP_INDEX, GROUP_KEY)}
        labels = selector | {REVISION: _revision(leader)}
        template = self._templates[_revision(leader)]["workerTemplate"]
        template = marked(template, labels, {SIZE: str(size), LEADER_NAME: name})
        spec = _stateful_set(owner["metadata"]["name"], size - 1, selector, template) | {"ordinals": {"start": 1}}
        self.create(STATEFUL_SETS, PODS, leader, {"name": name, "labels": labels}, spec)


def _stateful_set(service, replicas, selector, template):
    spec = {"serviceName": service, "replicas": replicas, "podManagementPolicy": "Parallel"}
    return spec | {"selector": {"matchLabels": selector}, "template": template}


def _leads(pod):
    return pod["metadata"]["labels"].get(WORKER_INDEX) == "0"


def _revision(found):
    return found["metadata"]["labels"][REVISION]


def _terminating(pod):
    return "deletionTimestamp" in pod["metadata"]


def _lost(pod):
    return _terminating(pod) or any(each["restartCount"] for each in pod["status"].get("containerStatuses", ()))


def _state(leader, workers, size, revision):
    """Whether a group is ready, and whether it is updated. As for the real controller, workers need only exist."""
    if not leader or (size > 1 and not workers):
        return False, False
    conditions = leader["status"].get("conditions", ())
    ready = any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)
    if workers:
        ready = ready and workers["status"].get("replicas") == workers["spec"]["replicas"]
    return ready, all(_revision(each) == revision for each in (leader, workers) if each)


def _next_partition(groups):
    """The lowest index that may be updated: that of the last group not done, unless it serves while another is down."""
    waiting = [index for index, (ready, updated) in enumerate(groups) if not (ready and updated)]
    if not waiting:
        return 0
    ready, _ = groups[last := waiting[-1]]
    return last + 1 if ready and not all(each for each, _ in groups[:last]) else last
