"""Running gangs that lose a member, restart, lose a node or are preempted, on a cluster where others want their room.

Besides `bench`, they take these fixtures:

- `killed`: whether the operator gets SIGKILL in the middle, and is started again;
- `kind`: "Job" or "JobSet";
- `end`: whether an owner is "deleted" or "suspended".
"""

import json

from py_scheduler.kube.resources import COMPOSITE_POD_GROUPS, POD_GROUPS
from py_scheduler.model import keys
from py_scheduler.sandbox.kubelet import TERMINATE_AFTER
from tests.support import owners
from tests.support.cluster import group, pod
from tests.support.controller_manager import controller_manager_stopped
from tests.support.owner_lifecycles import jobsets
from tests.support.owner_lifecycles.bench import UNRECORDED, Scenarios, name_of
from tests.support.owners import JOBSETS

DRY_RUN = ("create", "--dry-run=server", "--validate=false", "--filename=-")
KINDS = {"Job": "Job", "JobSet": JOBSETS}


def gang(kind, name="train", *, backoff_limit, pods=None, **wishes):
    """An owner of three pods. A JobSet has them in two Jobs."""
    if kind == "Job":
        return owners.job(name, 3, owners.wishes(gang="true", **wishes), pods=pods, backoffLimit=backoff_limit)
    parts = [owners.replicated("lead", 1, 1, pods=pods), owners.replicated("work", 1, 2, pods=pods)]
    for part in parts:
        part["template"]["spec"]["backoffLimit"] = backoff_limit
    return owners.jobset(name, *parts, annotations=owners.wishes(**wishes))


def start(cluster, owner):
    cluster.create(owner)
    pods = cluster.starts(3)
    cluster.wait_until(lambda: {each.get("phase") for each in statuses(cluster)} == {"Scheduled"})
    return pods


def statuses(cluster):
    return [each.get("status", {}) for kind in (COMPOSITE_POD_GROUPS, POD_GROUPS) for each in cluster.list(kind)]


def held(cluster):
    """The nodes on which the groups say that room is held for missing members."""
    vacancies = (each for status in statuses(cluster) for each in status.get("vacancies", ()))
    return {node for each in vacancies for node in each.get("nodes", ())}


def restarts(cluster):
    return sum(status.get("restarts", {}).get("count", 0) for status in statuses(cluster))


def nodes_of(pods):
    return {each["spec"]["nodeName"] for each in pods}


def racks_of(cluster, pods):
    return {cluster.get("Node", node)["metadata"]["labels"][keys.RACK] for node in nodes_of(pods)}


def queue_rivals(cluster, count):
    """Lone pods of the gang's priority. They never end, so one that has taken any room shows in `rivals`."""
    names = [name_of(cluster.create(pod(f"rival-{index}", labels=UNRECORDED))) for index in range(count)]
    cluster.wait_until(lambda: all(cluster.condition("Pod", name, "PodScheduled") for name in names))


def rivals(cluster):
    """The nodes that rivals have taken."""
    return {node for name, node in cluster.placements().items() if name.startswith("rival")}


def urgent(cluster, count):
    """A gang of higher priority, and its pods' names."""
    header = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
    cluster.create(header | {"metadata": {"name": cluster.namespace}, "value": 100})
    labels = UNRECORDED | {keys.POD_GROUP: "urgent"}
    pods = [pod(f"urgent-{index}", labels=labels, priorityClassName=cluster.namespace) for index in range(count)]
    # The API server refuses them until its admission has seen the class.
    cluster.wait_until(lambda: not cluster.kubectl(*DRY_RUN, stdin=json.dumps(pods[0]), check=False).returncode)
    cluster.create_all([group("urgent", count), *pods])
    return set(map(name_of, pods))


def crash_for_good(cluster):
    """Runs a Job on all nodes, with rivals queued, and crashes a member that can't be replaced. Returns its node."""
    cluster.add_nodes(3, cpu=1)
    runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": "runc"}
    cluster.create(runtime | {"metadata": {"name": cluster.namespace}})
    lost, *_ = start(cluster, gang("Job", backoff_limit=1, pods={"runtimeClassName": cluster.namespace}))
    queue_rivals(cluster, 3)
    cluster.delete("RuntimeClass", cluster.namespace)  # the API server now refuses the Job's new pods
    cluster.finish(name_of(lost), succeeded=False)
    cluster.wait_until(lambda: held(cluster) == nodes_of([lost]))
    return lost["spec"]["nodeName"]


def lose_node_of(cluster, member):
    """The machine is gone, and the pod is collected."""
    cluster.delete("Node", member["spec"]["nodeName"])
    cluster.finish(name_of(member), succeeded=False)
    cluster.delete("Pod", name_of(member), force=True)


def suspended_by_us(cluster, kind):
    found = cluster.get(KINDS[kind], "train")
    return found["spec"].get("suspend") and keys.SUSPENDED in found["metadata"].get("annotations", {})


def assert_jobs_run_on(cluster, *, failed):
    """No Job or JobSet is left suspended or marked, and the Jobs have counted just so many failed pods."""

    def leftovers():
        every = (*cluster.list("Job"), *cluster.list(JOBSETS))
        marked = [each for each in every if keys.SUSPENDED in each["metadata"].get("annotations", {})]
        return marked + [each for each in every if each["spec"].get("suspend")]

    def failures():
        every = [job["status"] for job in cluster.list("Job")]
        return sum(each.get("failed", 0) + len(each["uncountedTerminatedPods"].get("failed", ())) for each in every)

    cluster.wait_until(lambda: not leftovers() and failures() == failed, f"running Jobs with {failed} failed pods")


class FailureScenarios(Scenarios):
    def test_a_crashed_member_gets_its_own_room_back(self, bench, cluster, killed):
        """The Job controller replaces it only after its back-off of 10 s."""
        cluster.add_nodes(3, cpu=1)
        lost, *_ = start(cluster, gang("Job", backoff_limit=1))
        queue_rivals(cluster, 2)
        cluster.finish(name_of(lost), succeeded=False)
        cluster.wait_until(lambda: held(cluster) == nodes_of([lost]))
        bench.restart_if(killed)
        assert nodes_of(cluster.starts(1)) == nodes_of([lost])
        cluster.wait_until(lambda: not held(cluster))
        assert not rivals(cluster)
        assert_jobs_run_on(cluster, failed=1)

    def test_a_jobset_that_restarts_gets_its_nodes_back(self, bench, cluster, killed):
        prep, *workers = jobsets.start(cluster, jobsets.training(failurePolicy={"maxRestarts": 1}))
        cluster.wait_until(lambda: {each.get("phase") for each in statuses(cluster)} == {"Scheduled"})
        queue_rivals(cluster, 3)
        # While this pod terminates, its Job is not recreated, and the workers' nodes stand empty.
        cluster.patch("Pod", name_of(prep), {"metadata": {"annotations": {TERMINATE_AFTER: "600"}}})
        cluster.finish(name_of(workers[0]), succeeded=False)
        cluster.wait_until(lambda: jobsets.labels(cluster.pods("js-work"), "restart-attempt") == {"1"})
        cluster.wait_until(lambda: held(cluster) or rivals(cluster))
        bench.restart_if(killed)
        cluster.catch_up()
        assert not rivals(cluster)
        cluster.patch("Pod", name_of(prep), {"metadata": {"annotations": {TERMINATE_AFTER: "0"}}})
        assert nodes_of(cluster.starts(3)) == nodes_of([prep, *workers])
        cluster.wait_until(lambda: not held(cluster))
        assert_jobs_run_on(cluster, failed=0)

    def test_a_gang_that_lost_a_node_moves_to_a_free_rack_once_asked_to(self, bench, cluster, killed, kind):
        """Rivals that come while it restarts get its old nodes, and not its new ones."""
        cluster.add_nodes(6, cpu=1, rack_size=3)
        *kept, lost = start(cluster, gang(kind, backoff_limit=1, topology=keys.RACK))
        old_rack = racks_of(cluster, kept)
        lose_node_of(cluster, lost)
        cluster.wait_until(lambda: keys.RECOVER_AFTER in cluster.describe(), "its message to name the annotation")
        assert cluster.placements().keys() == set(map(name_of, kept))
        with controller_manager_stopped(bench.sandbox):
            cluster.patch(KINDS[kind], "train", {"metadata": {"annotations": owners.wishes(recover_after=1)}})
            cluster.wait_until(lambda: suspended_by_us(cluster, kind))
            bench.restart_if(killed)
            queue_rivals(cluster, 3)
        [new_rack] = racks_of(cluster, cluster.starts(3))
        assert {new_rack} != old_rack
        cluster.wait_until(lambda: rivals(cluster) == nodes_of(kept) and restarts(cluster) == 1)
        assert_jobs_run_on(cluster, failed=1)

    def test_a_job_with_no_failure_to_spare_is_preempted_and_runs_again(self, bench, cluster, killed, kind):
        cluster.add_nodes(3, cpu=1)
        start(cluster, gang(kind, backoff_limit=0))
        with controller_manager_stopped(bench.sandbox):
            preemptors = urgent(cluster, 3)
            cluster.wait_until(lambda: suspended_by_us(cluster, kind))
            bench.restart_if(killed)
        cluster.wait_until(lambda: cluster.placements().keys() == preemptors)
        cluster.waits(3)
        for name in preemptors:
            cluster.finish(name)
        cluster.starts(3)
        assert_jobs_run_on(cluster, failed=0)

    def test_a_hold_ends_with_its_owner(self, bench, cluster, killed, end):
        node = crash_for_good(cluster)
        with bench.outage(killed):
            if end == "deleted":
                cluster.delete("Job", "train")
            else:
                cluster.patch("Job", "train", {"spec": {"suspend": True}})
        cluster.wait_until(lambda: node in rivals(cluster) and len(rivals(cluster)) == 3 and not held(cluster))
        assert [job["spec"]["suspend"] for job in cluster.list("Job")] == ([] if end == "deleted" else [True])

    def test_higher_priority_takes_held_room(self, bench, cluster, killed):
        node = crash_for_good(cluster)
        before = cluster.placements()
        bench.restart_if(killed)
        cluster.catch_up()
        assert not rivals(cluster)
        [name] = urgent(cluster, 1)
        cluster.wait_until(lambda: name in cluster.placements() and not held(cluster))
        assert cluster.placements() == before | {name: node}
        assert not [each for each in bench.operator.logged("preempting") if cluster.namespace in each["root"]]
        assert not cluster.get("Job", "train")["spec"]["suspend"]

    def test_a_scale_up_that_finds_no_room_restarts_nothing(self, bench, cluster, killed):
        cluster.add_nodes(3, cpu=1)
        pods = start(cluster, gang("Job", backoff_limit=0, recover_after="1m"))
        assert "not '1m'" in cluster.wait_until(lambda: cluster.events("RecoverAfterIgnored"))["train"]
        cluster.patch("Job", "train", {"metadata": {"annotations": owners.wishes(recover_after=1)}})
        cluster.patch("Job", "train", {"spec": {"parallelism": 4}})
        cluster.waits(1)
        cluster.wait_until(lambda: [each.get("lost") for each in statuses(cluster)] == [{"pods": 0, "evicted": False}])
        bench.restart_if(killed)
        cluster.catch_up()
        lines = (each for line in ("gang stuck", "gang restarted") for each in bench.operator.logged(line))
        assert not [each for each in lines if cluster.namespace in each["owner"]]
        cluster.starts(1, room_since=cluster.add_node("new", cpu=1))
        assert cluster.placements().keys() > set(map(name_of, pods))
        cluster.wait_until(lambda: [each.get("lost") for each in statuses(cluster)] == [None])


class SlowFailureScenarios(Scenarios):
    def test_a_gang_that_did_not_ask_stays_beside_a_free_rack(self, bench, cluster, killed):
        """It has been short for longer than a gang that did ask, and has since moved."""
        cluster.add_nodes(12, cpu=1, rack_size=3)
        *kept, lost = start(cluster, gang("Job", backoff_limit=1, topology=keys.RACK))
        *_, asking = start(cluster, gang("Job", "asks", backoff_limit=1, topology=keys.RACK, recover_after=1))
        lose_node_of(cluster, lost)
        cluster.wait_until(lambda: keys.RECOVER_AFTER in cluster.describe())
        with bench.outage(killed):
            lose_node_of(cluster, asking)
        cluster.wait_until(lambda: len([name for name in cluster.placements() if name.startswith("asks")]) == 3)
        cluster.wait_until(lambda: restarts(cluster) == 1 and len(cluster.pods("train")) == 3)
        cluster.catch_up()
        staying = [each for each in cluster.pods("train") if "nodeName" in each["spec"]]
        assert list(map(name_of, staying)) == list(map(name_of, kept))
        assert not any(cluster.condition("Pod", name_of(each), "DisruptionTarget") for each in kept)
        assert_jobs_run_on(cluster, failed=2)
