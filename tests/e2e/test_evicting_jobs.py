"""Evicting a Job by suspending it, under the real Job controller."""

import signal
import sys
import threading

import pytest

from py_scheduler.model import keys
from py_scheduler.sandbox.kubelet import EXIT_CODE_ON_DELETE
from tests.support import deployment, owners
from tests.support.cluster import pod
from tests.support.controller_manager import controller_manager_stopped
from tests.support.operator import Operator, configuration
from tests.support.proxy import Fault

MARK = keys.SUSPENDED
QUICK_TO_GIVE_UP = (
    "from py_scheduler.kube import suspender; suspender.PATIENCE_SECONDS = 1; import py_scheduler.__main__"
)


@pytest.fixture
def urgent(cluster):
    """A pod that needs all of the one node."""
    cluster.add_node("n", cpu=3)
    header = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
    cluster.create(header | {"metadata": {"name": cluster.namespace}, "value": 100})
    return pod("urgent", cpu=3, priorityClassName=cluster.namespace)


def train(cluster, labels=None):
    """Runs a Job of three pods that one failure would end, and returns their names."""
    pods = {"annotations": {EXIT_CODE_ON_DELETE: "1"}}
    job = owners.job("train", 3, owners.wishes(gang="true", disruption_mode="all"), pods=pods, backoffLimit=0)
    job["metadata"]["labels"] = labels or {}
    cluster.create(job)
    cluster.wait_until(lambda: job_of(cluster)["status"].get("ready") == 3)
    return set(cluster.placements())


def job_of(cluster):
    return cluster.get("Job", "train")


def state(cluster):
    """Whether the Job is suspended, and whether it has our mark."""
    job = job_of(cluster)
    return job["spec"]["suspend"], MARK in job["metadata"]["annotations"]


def runs_again_after(cluster, before):
    cluster.wait_until(lambda: cluster.placements().keys() == {"urgent"})
    cluster.wait_until(lambda: state(cluster) == (False, False))
    cluster.delete("Pod", "urgent")
    cluster.wait_until(lambda: job_of(cluster)["status"].get("ready") == 3)
    assert len(cluster.placements().keys() - before - {"urgent"}) == 3
    assert not job_of(cluster)["status"].get("failed")


def is_mark(request):
    return request.is_write and b"DisruptionTarget" in request.body


def is_suspension(request):
    return request.is_write and "/jobs/" in request.path and request.json().get("spec") == {"suspend": True}


def is_resumption(request):
    return request.is_write and "/jobs/" in request.path and request.json().get("spec") == {"suspend": False}


def deletions(proxy):
    deleting = (each for each in proxy.requests if each.method == "DELETE" and b"dryRun" not in each.body)
    return [each for each in deleting if "/pods/" in each.path]


def kill_at(proxy, leader, matches, *, passing=0):
    """Kills the leader at a matching request, of which only the first `passing` reach the server. Returns an Event."""
    killed, free_passes = threading.Event(), threading.Semaphore(passing)

    def before(request):
        if not matches(request) or free_passes.acquire(blocking=False):
            return None
        leader.signal(signal.SIGKILL)
        killed.set()
        return Fault.DROPPED

    proxy.hook = before
    return killed


def test_a_preempted_job_runs_again_with_no_failure_counted(cluster, operator, proxy, urgent):
    operator(through=proxy)
    before = train(cluster)
    proxy.inject(Fault.LOST_REPLY, is_suspension)
    proxy.inject(Fault.ERROR, is_resumption)
    cluster.create(urgent)
    runs_again_after(cluster, before)

    steps = [step for each in proxy.requests for step in (is_mark, is_suspension, is_resumption) if step(each)]
    assert steps[:4] == [is_mark, is_mark, is_mark, is_suspension] and steps[-1] is is_resumption
    assert not deletions(proxy)
    cluster.wait_until(lambda: cluster.events("Preempted").keys() == before)
    assert not cluster.events("MayNotSurviveEviction")


@pytest.mark.parametrize(
    ("step", "passing"),
    [(is_mark, 1), (is_suspension, 0), (is_resumption, 0)],
    ids=["marking", "suspending", "resuming"],
)
def test_a_new_leader_finishes_the_eviction(cluster, operator, proxy, urgent, step, passing):
    leader = operator(through=proxy)
    before = train(cluster)
    killed = kill_at(proxy, leader, step, passing=passing)
    cluster.create(urgent)
    cluster.wait_until(killed.is_set)
    assert state(cluster) == (step is is_resumption,) * 2
    operator()
    runs_again_after(cluster, before)


def test_it_is_not_resumed_before_its_controller_has_acted_even_by_a_new_leader(cluster, operator, proxy, urgent):
    leader = operator()
    before = train(cluster)
    with controller_manager_stopped(cluster.sandbox):
        cluster.create(urgent)
        cluster.wait_until(lambda: state(cluster) == (True, True))
        leader.kill()
        operator(through=proxy)
        cluster.wait_until(lambda: sum(each.path.endswith("/jobs/train") for each in proxy.requests) >= 3)
        assert state(cluster) == (True, True) and cluster.placements().keys() == before
    runs_again_after(cluster, before)
    assert not deletions(proxy)


def test_a_suspension_that_the_user_made_while_no_leader_ran_stays(cluster, operator, proxy, urgent):
    leader = operator(through=proxy)
    train(cluster)
    killed = kill_at(proxy, leader, is_resumption)
    cluster.create(urgent)
    cluster.wait_until(killed.is_set)
    for suspend in ("false", "true"):
        cluster.kubectl("patch", "job", "train", "--patch", f'{{"spec": {{"suspend": {suspend}}}}}')
    operator()
    cluster.wait_until(lambda: state(cluster) == (True, False))


def test_so_does_one_that_came_just_before_ours(cluster, operator, proxy, urgent):
    operator(through=proxy)
    before = train(cluster)

    def user_is_faster(request):
        if is_suspension(request):
            cluster.patch("Job", "train", {"spec": {"suspend": True}})

    proxy.hook = user_is_faster
    cluster.create(urgent)
    cluster.wait_until(lambda: cluster.events("Preempted").keys() == before)
    assert {each.status for each in proxy.requests if is_suspension(each)} == {409}
    assert state(cluster) == (True, False) and not deletions(proxy)


def fails_and_is_told_so(cluster):
    cluster.wait_until(lambda: "urgent" in cluster.placements())
    note = cluster.wait_until(lambda: cluster.events("MayNotSurviveEviction"))["train"]
    assert "could fail Job train" in note and "preempted for pod/" in note
    assert state(cluster) == (False, False)


def test_the_pods_of_a_job_that_kueue_governs_are_deleted(cluster, operator, proxy, urgent):
    operator(through=proxy)
    train(cluster, {keys.KUEUE_QUEUE: "main"})
    cluster.create(urgent)
    fails_and_is_told_so(cluster)
    assert not any(map(is_suspension, proxy.requests))


def test_so_are_all_jobs_pods_under_roles_that_lack_the_right(cluster, urgent):
    leader = Operator(cluster.sandbox, deployment.kubeconfig_without(cluster, "patch", "jobs"))
    try:
        leader.wait_for("a feature is off", feature="evicting a Job without failing it")
        train(cluster)
        cluster.create(urgent)
        fails_and_is_told_so(cluster)
        assert not leader.logged("cannot suspend; deleting its pods")
    finally:
        leader.kill()


def test_so_are_those_of_a_job_that_the_server_will_not_let_us_suspend(cluster, operator, urgent):
    leader = operator()
    train(cluster)
    forbid_suspension(cluster)
    cluster.create(urgent)
    fails_and_is_told_so(cluster)
    assert "never suspended" in leader.wait_for("cannot suspend; deleting its pods")[0]["message"]


def test_and_those_of_a_job_whose_controller_does_not_act(cluster, operator, urgent):
    operator(command=(sys.executable, "-c", QUICK_TO_GIVE_UP))
    train(cluster)
    with controller_manager_stopped(cluster.sandbox):
        cluster.create(urgent)
        fails_and_is_told_so(cluster)


def forbid_suspension(cluster):
    header = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": cluster.namespace}}
    rule = {"apiGroups": ["batch"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["jobs"]}
    check = {"expression": f"!object.spec.suspend || request.namespace != '{cluster.namespace}'"}
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [check | {"message": "never suspended"}]}
    binding = {"policyName": cluster.namespace, "validationActions": ["Deny"]}
    cluster.create(header | {"kind": "ValidatingAdmissionPolicy", "spec": policy})
    cluster.create(header | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding})
    attempt = ("patch", "job", "train", "--dry-run=server", "--patch", '{"spec": {"suspend": true}}')
    cluster.wait_until(lambda: "never suspended" in cluster.kubectl(*attempt, check=False).stderr)


def left_short(cluster, operator, proxy, tmp_path):
    """A Job of which a plan bound only two pods, with no room for the third. Returns the flag for a quick rollback."""
    cluster.add_nodes(3, cpu=1)
    leader = operator(through=proxy)
    killed = kill_at(proxy, leader, lambda request: request.is_bind, passing=2)
    cluster.create(owners.job("train", 3, owners.wishes(gang="true"), backoffLimit=0))
    cluster.wait_until(lambda: killed.is_set() and len(cluster.placements()) == 2)
    [free] = {each["metadata"]["name"] for each in cluster.list("Node")} - set(cluster.placements().values())
    cluster.delete("Node", free)
    return configuration(tmp_path / "config", gang={"rollbackAfterSeconds": 1})


def test_a_short_plan_is_rolled_back_with_no_failure_counted(cluster, operator, proxy, tmp_path):
    operator(left_short(cluster, operator, proxy, tmp_path))
    cluster.wait_until(lambda: len(cluster.events("RolledBack")) == 2 and not cluster.placements())
    cluster.add_node("new", cpu=1)
    cluster.wait_until(lambda: job_of(cluster)["status"].get("ready") == 3)
    assert state(cluster) == (False, False) and not job_of(cluster)["status"].get("failed")


def test_but_not_if_the_server_refuses_the_suspension(cluster, operator, proxy, tmp_path):
    impatient = left_short(cluster, operator, proxy, tmp_path)
    forbid_suspension(cluster)
    assert "never suspended" in operator(impatient).wait_for("cannot evict")[0]["message"]
    assert not any(cluster.condition("Pod", name, "DisruptionTarget") for name in cluster.placements())
    assert len(cluster.placements()) == 2
