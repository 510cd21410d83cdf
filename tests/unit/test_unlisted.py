"""While an optional API keeps failing, the pods that depend on it fail closed, and no others are held up."""

import pytest

from py_scheduler.model import jobsets, keys, leaderworkersets
from py_scheduler.model.groups import COSCHEDULING_LEAF, NATIVE_COMPOSITE, NATIVE_LEAF
from py_scheduler.model.pods import JOBSET, LEADERWORKERSET
from py_scheduler.model.workloads import NATIVE_WORKLOAD
from tests.support.derived import Derived, derive, with_uid
from tests.support.owners import jobset, jobset_pods, replicated
from tests.support.scenario import Scenario, group, leaf, nodes, pod

NATIVE = {"apiVersion": f"{keys.NATIVE_GROUP}/v1alpha3"}
DEPENDENTS = {
    jobsets.KIND: {"labels": {JOBSET + "jobset-name": "x"}},
    leaderworkersets.KIND: {"labels": {LEADERWORKERSET + "name": "x"}},
    COSCHEDULING_LEAF: {"labels": {keys.COSCHEDULING_POD_GROUP: "x"}},
    NATIVE_LEAF: {"schedulingGroup": {"podGroupName": "namesake"}},
    NATIVE_COMPOSITE: {"schedulingGroup": {"podGroupName": "child"}},
    NATIVE_WORKLOAD: {"workloadRef": {"name": "x", "podGroup": "a"}},
}
GROUPS = [group("namesake", 1), group("child", 1, parent="above") | NATIVE]


@pytest.mark.parametrize("kind", DEPENDENTS)
def test_a_pending_pod_waits_and_is_told_of_the_api_and_others_are_bound(kind):
    result = Scenario().put(nodes(1), GROUPS, pod("dependent", **DEPENDENTS[kind]), pod("plain"), leaf(1))
    result.world.set_listed(kind, False)
    assert set(result.run().placed) == {"plain", "job-0"}
    assert "can't read" in result.reasons.pop("dependent")
    result.world.set_listed(kind, True)
    assert "dependent" in result.run().placed or "can't read" not in result.reasons["dependent"]


@pytest.mark.parametrize("kind", DEPENDENTS)
def test_a_bound_pod_is_evicted_only_once_the_api_is_back(kind):
    result = Scenario()
    result.world.set_listed(kind, False)
    result.put(nodes(1, cpu=1), GROUPS, pod("dependent", on="n0", **DEPENDENTS[kind]), pod("urgent", priority=9))
    assert result.run().evicted == []
    result.world.set_listed(kind, True)
    assert result.run(10).evicted == ["dependent"]


def test_derived_groups_are_in_doubt_while_their_source_is_unlisted_and_then_count_their_pods_again():
    owner = with_uid(jobset("js", replicated("a", 1, 2)))
    before = derive(nodes(1), owner, jobset_pods(owner)).store_statuses()
    stored = before.groups
    after = Derived().put(nodes(1))
    after.world.set_listed(jobsets.KIND, False)
    for record in (*stored.values(), *before.world.pods.values()):
        after.world.put(record)
    after.run()
    assert len(stored) == 3 and all(map(after.world.forest.in_doubt, stored.values()))
    after.put(owner).world.set_listed(jobsets.KIND, True)
    assert not any(map(after.world.forest.in_doubt, stored.values()))
    assert {found.ref: status for found, status, _ in after.run().changed_groups()} == {
        found.ref: found.status for found in stored.values()
    }
