"""A stand-in for the JobSet controller, with its feature gate `RestartJob` on.

- It keeps one Job for each replica of each replicated job. A Job that is deleted is created again, even a finished one.
- A failed Job fails the JobSet, restarts it or is restarted alone, as the failure policy says. A restart only raises a
  count in the status. Each Job with a lower count is then deleted in the foreground, and created again once it is gone.
- Suspending reaches the unfinished Jobs. On resuming they take what has changed in their pod templates.

It has no staged starts, success policy, in-place restarts, Service or validation.
"""

from copy import deepcopy

from py_scheduler.kube.resources import Resource
from py_scheduler.kube.times import timestamp
from py_scheduler.model.pods import JOBSET
from tests.support import owners
from tests.support.stand_ins.controller import StandIn, marked

JOBS = Resource("batch", "v1", "jobs", "Job")


class JobSetController(StandIn):
    kind = admitted = owners.JOBSETS
    watched = (JOBS,)
    sample = owners.jobset("a", owners.replicated("a", 1, 1))

    def admit(self, new):
        for part in new["spec"]["replicatedJobs"]:
            part.setdefault("replicas", 1)
            part["template"]["spec"].setdefault("completionMode", "Indexed")
            part["template"]["spec"]["template"]["spec"].setdefault("restartPolicy", "OnFailure")

    def reconcile(self, owner):
        status = {"restarts": 0} | deepcopy(owner.get("status", {}))
        parts = {part["name"]: part for part in owner["spec"]["replicatedJobs"]}
        status.setdefault("replicatedJobsStatus", [{"name": name} for name in parts])
        # The Jobs of a deleted JobSet of the same name are left to the garbage collector.
        jobs = self.seen(JOBS, owner, JOBSET + "jobset-name")
        own = [job for job in jobs.values() if _label(job, "jobset-uid") == owner["metadata"]["uid"]]
        current = [job for job in own if not _outdated(job, status)]
        for entry in status["replicatedJobsStatus"]:
            entry |= _counts([job for job in current if _label(job, "replicatedjob-name") == entry["name"]])

        active = [job for job in current if not _ending(job)]
        finished = "terminalState" in status
        for job in active if finished else [job for job in own if job not in current]:
            self.delete_in_foreground(JOBS, job)
        if finished:
            pass
        elif failed := [job for job in current if _ending(job).get("type") == "Failed"]:
            _handle_failure(owner, status, failed)
        elif not active and len(current) == sum(part["replicas"] for part in parts.values()):
            _end(status, "Completed")
        else:
            for part in parts.values():
                for index in range(part["replicas"]):
                    if (name := f"{owner['metadata']['name']}-{part['name']}-{index}") not in jobs:
                        self._create_job(owner, status, part, index, name)
            for job in active:
                self._follow_suspension(owner, parts[_label(job, "replicatedjob-name")], job)
            _show_suspension(status, owner["spec"].get("suspend", False))
        if status != owner.get("status"):
            self.replace(self.kind, owner | {"status": status}, "status")

    def _create_job(self, owner, status, part, index, name):
        marks = owners.job_marks(owner, part, index, status["restarts"])
        marks[JOBSET + "job-restart-attempt"] = str(_job_restarts(status, part["name"], index))
        job = marked(part["template"], marks, marks)
        pods = marked(job["spec"]["template"], marks, marks)
        spec = job["spec"] | {"template": pods, "suspend": owner["spec"].get("suspend", False)}
        self.create(JOBS, self.kind, owner, job["metadata"] | {"name": name}, spec)

    def _follow_suspension(self, owner, part, job):
        suspend = owner["spec"].get("suspend", False)
        if job["spec"]["suspend"] == suspend:
            return
        job = deepcopy(job)
        if not suspend:
            # The API server refuses changes to the pod template of a Job that has a start time.
            if job["status"].pop("startTime", None):
                job = self.replace(JOBS, job, "status")
            template, wanted = job["spec"]["template"], part["template"]["spec"]["template"]
            for section, field in (("metadata", "labels"), ("metadata", "annotations"), ("spec", "nodeSelector")):
                template[section][field] = template[section].get(field, {}) | wanted.get(section, {}).get(field, {})
            for field in ("tolerations", "schedulingGates"):
                had = template["spec"].get(field, [])
                template["spec"][field] = had + [each for each in wanted["spec"].get(field, ()) if each not in had]
        job["spec"]["suspend"] = suspend
        self.replace(JOBS, job)


def _label(job, key):
    return job["metadata"]["labels"][JOBSET + key]


def _ending(job):
    """The condition with which it ended, or an empty dict."""
    conditions = job["status"].get("conditions", ())
    return next(
        (each for each in conditions if each["type"] in ("Complete", "Failed") and each["status"] == "True"), {}
    )


def _entry(status, part_name):
    return next(each for each in status["replicatedJobsStatus"] if each["name"] == part_name)


def _job_restarts(status, part_name, index):
    counts = _entry(status, part_name).get("jobRestarts")
    return counts[index] if counts else 0


def _outdated(job, status):
    alone = _job_restarts(status, _label(job, "replicatedjob-name"), int(_label(job, "job-index")))
    return int(_label(job, "restart-attempt")) < status["restarts"] or int(_label(job, "job-restart-attempt")) < alone


def _counts(jobs):
    """Each is a number of Jobs. The status doesn't say which."""

    def ready(job):
        at_once = min(job["spec"]["parallelism"], job["spec"].get("completions", job["spec"]["parallelism"]))
        return job["status"].get("ready", 0) + job["status"].get("succeeded", 0) >= at_once

    active = [job for job in jobs if not _ending(job)]
    return {
        "ready": sum(map(ready, active)),
        "active": sum(job["status"].get("active", 0) > 0 for job in active),
        "suspended": sum(job["spec"]["suspend"] for job in active),
        "succeeded": sum(_ending(job).get("type") == "Complete" for job in jobs),
        "failed": sum(_ending(job).get("type") == "Failed" for job in jobs),
    }


def _handle_failure(owner, status, failed):
    policy = owner["spec"].get("failurePolicy", {})
    matches = ((rule["action"], job) for rule in policy.get("rules", ()) for job in failed if _applies(rule, job))
    action, job = next(matches, ("RestartJobSet", failed[0]))
    counted = not action.endswith("AndIgnoreMaxRestarts")
    used = status.get("restartsCountTowardsMax", 0)
    used += sum(sum(entry.get("jobRestartsCountTowardsMax", ())) for entry in status["replicatedJobsStatus"])
    if action == "FailJobSet" or (counted and used >= policy.get("maxRestarts", 0)):
        _end(status, "Failed")
    elif action.startswith("RestartJobSet"):
        status["restarts"] += 1
        status["restartsCountTowardsMax"] = status.get("restartsCountTowardsMax", 0) + counted
    else:
        entry, replicas = _entry(status, _label(job, "replicatedjob-name")), int(_label(job, "replicatedjob-replicas"))
        for field in ("jobRestarts", "jobRestartsCountTowardsMax") if counted else ("jobRestarts",):
            entry.setdefault(field, [0] * replicas)[int(_label(job, "job-index"))] += 1


def _applies(rule, job):
    facts = {"targetReplicatedJobs": _label(job, "replicatedjob-name"), "onJobFailureReasons": _ending(job)["reason"]}
    return all(not rule.get(field) or fact in rule[field] for field, fact in facts.items())


def _show_suspension(status, suspended):
    """The condition turns true once the Jobs are told to suspend, which may be before their pods stop."""
    was = any(each["type"] == "Suspended" and each["status"] == "True" for each in status.get("conditions", ()))
    if suspended != was:
        status["conditions"] = [{"type": "Suspended", "status": str(suspended), "lastTransitionTime": timestamp()}]


def _end(status, state):
    status["terminalState"] = state
    status["conditions"] = [{"type": state, "status": "True", "lastTransitionTime": timestamp()}]
