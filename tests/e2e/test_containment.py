"""Whatever one tenant or one API does, a plain pod is bound and the leader stays."""

import math
import os
import sys
from datetime import datetime

import pytest

from py_scheduler.kube.resources import LEASES
from py_scheduler.model import keys
from py_scheduler.model.groups import COMPOSITE, LEAF
from tests.support import owners
from tests.support.cluster import group, members, pod
from tests.support.operator import SHORT_LEASE, configuration
from tests.support.proxy import Fault

HIGH_PRIORITY = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 1000}
BLOCKING_PLUGIN = """
import pathlib
from py_scheduler.api import Filter

class Blocking(Filter):
    def filter(self, pod, nodes):
        if pod.name == "slow":
            here = pathlib.Path(__file__).parent
            (here / "entered").touch()
            while not (here / "released").exists():
                sum(range(10_000))
        return ()
"""


def lease(cluster):
    return cluster.get(LEASES, "py-scheduler", namespace="py-scheduler")["spec"]


def assert_still_in_charge(cluster, leader, transitions=0):
    cluster.create(pod("plain"))
    cluster.wait_until(lambda: "plain" in cluster.placements())
    held = lease(cluster)
    assert held["holderIdentity"] == leader.logged("leading")[0]["identity"]
    assert held["leaseTransitions"] == transitions
    assert leader.alive and leader.metric("leader_election_master_status") == 1


def test_a_chain_of_1100_composites_and_a_pod_with_1000_terms_wait(cluster, operator, election):
    cluster.add_nodes(1)
    links = [group(f"c{i}", 1, kind=COMPOSITE, parent=f"c{i - 1}" if i else None) for i in range(1100)]
    selectors = [{"matchExpressions": [{"key": f"key-{i}", "operator": "Exists"}]} for i in range(1000)]
    terms = [{"topologyKey": keys.HOSTNAME, "labelSelector": selector} for selector in selectors]
    wordy = pod("wordy", affinity={"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}})
    cluster.create_all([*links[:1000], group("end", 1, parent="c1099"), *members("end", 8), wordy])
    # With slices of three pods, the gang of eight is told why it waits as a huge one would be.
    leader = operator(election, "--leader-elect", command=with_constant("pod_reports.SLICE = 3"))
    cluster.create_all(links[1000:])
    assert_still_in_charge(cluster, leader)
    assert "at most 64" in leader.wait_for("waiting", reason="Unsupported")[0]["message"]
    cluster.wait_until(lambda: "at most 64" in cluster.why("wordy"))
    cluster.wait_until(lambda: all("at most 4 levels" in cluster.why(f"end-{index}") for index in range(8)))
    cluster.wait_until(lambda: cluster.status("c0", COMPOSITE)[0] == "Invalid")
    assert leader.metric("py_scheduler_short_gangs") == 0 and list(cluster.placements()) == ["plain"]


def test_after_a_failover_failing_optional_apis_delay_only_the_pods_that_depend_on_them(
    cluster, operator, proxy, election
):
    def gang(name):
        return owners.jobset_pods(cluster.create(owners.jobset(name, owners.replicated("a", 1, 2))))

    def derived():
        found = [each for kind in (COMPOSITE, LEAF) for each in cluster.list(kind)]
        return {each["metadata"]["uid"]: each.get("status", {}).get("phase") for each in found}

    owners.install(cluster)
    cluster.add_node("a", cpu=4)
    urgent = cluster.create(HIGH_PRIORITY | {"metadata": {"name": cluster.namespace}})["metadata"]["name"]
    first = operator(election, "--leader-elect")
    at_once = with_constant("derived_groups.DerivedGroups.__init__.__defaults__ = (0,)")  # deletes unused groups
    leader = operator(election, "--leader-elect", through=proxy, ready=False, command=at_once)
    cluster.create_all(gang("running"))
    cluster.wait_until(lambda: list(derived().values()) == ["Scheduled"] * 3)
    before = derived()
    leader.wait_for("standing by")
    proxy.delay = 3600
    proxy.inject(Fault.ERROR, lambda request: request.path.endswith("/jobsets"), times=math.inf)
    proxy.inject(Fault.ERROR, lambda request: request.path.endswith("scheduling.k8s.io/v1alpha3"), times=math.inf)
    proxy.inject(Fault.DELAY, lambda request: request.path.endswith("/leaderworkersets"), times=math.inf)
    assert first.stop() == 0
    leader.wait_for("ready")

    assert_still_in_charge(cluster, leader, transitions=1)
    cluster.create_all([*gang("new"), pod("urgent", cpu=4, priorityClassName=urgent)])
    cluster.wait_until(lambda: "can't read jobsets.jobset.x-k8s.io" in cluster.why("new-a-0-0-a0"))
    cluster.wait_until(lambda: "Insufficient cpu" in cluster.why("urgent"))
    assert "jobsets" in leader.get("/readyz")[1]
    assert len(cluster.placements()) == 3 and derived() == before and not leader.logged("preempting")
    assert not [write for write in proxy.writes if "podgroups" in write.path]

    proxy.calm()
    cluster.wait_until(lambda: list(cluster.placements()) == ["urgent"])
    cluster.add_node("b", cpu=2)
    cluster.wait_until(lambda: len(cluster.placements()) == 3)


def with_constant(assignment):
    module = assignment.partition(".")[0]
    imports = f"from py_scheduler.controllers import {module}; from py_scheduler.cli.main import main"
    return sys.executable, "-c", f"{imports}; {assignment}; main()"


@pytest.fixture
def blocked(cluster, operator, election, tmp_path):
    """Call it to start a leader. It returns once that is in a step which lasts until the file `released` exists."""

    def start(**how):
        (tmp_path / "blocking.py").write_text(BLOCKING_PLUGIN)
        profile = {"plugins": {"multiPoint": {"enabled": [{"name": "blocking:Blocking"}]}}}
        flag = configuration(tmp_path / "plugin", leaderElection=SHORT_LEASE, profiles=[profile])
        cluster.add_nodes(1)
        leader = operator(flag, "--leader-elect", env=os.environ | {"PYTHONPATH": path}, **how)
        cluster.wait_until(lambda: leader.get("/readyz")[0] == 200)
        cluster.create(pod("slow"))
        cluster.wait_until((tmp_path / "entered").exists)
        return leader

    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    return start


def test_the_lease_and_the_probes_go_on_while_a_plugin_blocks_for_longer_than_the_lease(cluster, blocked, tmp_path):
    leader = blocked()

    def renewed():
        return datetime.fromisoformat(lease(cluster)["renewTime"])

    began = renewed()
    assert leader.metric("scheduler_preemption_attempts_total") == 0
    cluster.wait_until(lambda: (renewed() - began).total_seconds() > lease(cluster)["leaseDurationSeconds"])
    assert [leader.get(path)[0] for path in ("/healthz", "/readyz")] == [200, 200]
    (tmp_path / "released").touch()
    assert_still_in_charge(cluster, leader)
    assert leader.logged("slow step", root=f"pod/{cluster.namespace}/slow", level="warning")


def test_a_leader_whose_loop_is_stuck_frees_the_lease_and_exits(cluster, blocked):
    leader = blocked(command=with_constant("watchdog.STUCK_SECONDS = 3"))
    assert leader.process.popen.wait(30) == 1
    [last] = leader.logged("exiting")
    assert "stuck" in last["message"] and "blocking.py" in last["exception"]
    assert lease(cluster)["holderIdentity"] == ""


def test_a_leader_that_loses_the_lease_during_a_step_exits(cluster, blocked, proxy):
    leader = blocked(through=proxy)
    proxy.inject(Fault.ERROR, lambda request: "/leases/" in request.path, times=math.inf)
    assert leader.process.popen.wait(30) == 1
    assert "lost the Lease" in leader.logged("exiting")[0]["message"]
    assert not cluster.placements()
