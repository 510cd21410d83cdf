"""Gangs of Volcano, KAI and Kueue on the real server, whose CRDs appear while the operator runs."""

import pytest

from py_scheduler.kube.resources import POD_GROUPS
from py_scheduler.model.foreign import keys as theirs
from tests.support import owners
from tests.support.cluster import pod
from tests.support.foreign import KAI, VOLCANO, in_kai, in_kueue, in_volcano, kai_group, volcano_group

GANGS = {
    "Volcano": (
        [volcano_group(minMember=2, minTaskMember={"a": 1, "b": 1, "spare": 0}, priorityClassName="high")],
        [in_volcano(task=name) for name in "ab"],
    ),
    "KAI": (
        [kai_group(subGroups=[{"name": name, "minMember": 1} for name in "ab"], priorityClassName="high")],
        [in_kai(subgroup=name) for name in "ab"],
    ),
    "Kueue": ([], [in_kueue(2)] * 2),
}


@pytest.fixture
def definitions():
    return [owners.crd(*api_version.split("/"), "PodGroup") for api_version in (VOLCANO, KAI)]


def test_each_waits_whole_binds_whole_and_is_never_written(cluster, operator, definitions):
    running = operator()
    for definition in definitions:
        name = cluster.create(definition)["metadata"]["name"]
        cluster.kubectl("wait", "--for=condition=Established", f"crd/{name}")
    for scheduler, (groups, members) in GANGS.items():
        first, second = names = [f"{scheduler.lower()}-{index}" for index in range(2)]
        cluster.add_node(first, cpu=1)
        cluster.create(pod(first, **members[0]))
        written = cluster.create_all(groups)
        cluster.wait_until(lambda name=first: reason(cluster, name) == "WaitingForMembers")
        cluster.create(pod(second, **members[1]))
        cluster.wait_until(lambda both=names: {reason(cluster, name) for name in both} == {"Unschedulable"})
        assert cluster.placements().keys().isdisjoint(names)
        cluster.add_node(second, cpu=1)
        cluster.wait_until(lambda both=names: cluster.placements().keys() >= set(both))
        for each in written:
            assert cluster.get(cluster.resource("PodGroup", each["apiVersion"]), "job") == each
    assert "priorityClassName" in cluster.wait_until(lambda: cluster.events("FieldsIgnored"))["job"]
    edit = '{"spec": {"preemptibility": "non-preemptible"}}'
    cluster.kubectl("patch", f"podgroups.{theirs.KAI_API}", "job", "--type=merge", "--patch", edit)
    cluster.wait_until(lambda: "preemptibility" in cluster.kubectl("get", "events").stdout)

    before = {each["metadata"]["uid"] for each in cluster.list(POD_GROUPS)}
    running.kill()
    again = operator()
    hidden = {line["hidden"] for line in again.logged("kubectl get podgroups now shows ours")}
    assert hidden >= {f"podgroups.{theirs.VOLCANO_API}", f"podgroups.{theirs.KAI_API}"}
    cluster.add_node("more", cpu=1)
    cluster.create(pod("spare", **in_volcano(task="spare")))
    cluster.wait_until(lambda: "spare" in cluster.placements())
    assert {each["metadata"]["uid"] for each in cluster.list(POD_GROUPS)} == before


def reason(cluster, name):
    return (cluster.condition("Pod", name, "PodScheduled") or {}).get("reason")
