"""Gangs that were written for Volcano, KAI or Kueue, with only their schedulerName changed."""

import pytest

from py_scheduler.engine.decisions import Reason
from py_scheduler.files import snapshots
from py_scheduler.model import keys
from py_scheduler.model.fair_queues import Key
from py_scheduler.model.foreign import keys as theirs
from py_scheduler.model.pods import State
from tests.support.commands import data, prose, run
from tests.support.derived import derive, owned, with_uid
from tests.support.foreign import in_kai, in_kueue, in_volcano, kai_group, volcano_group
from tests.support.owners import (
    job,
    jobset,
    jobset_pods,
    leader_worker_pods,
    leader_worker_set,
    replicated,
    stateful_set,
    wishes,
)
from tests.support.scenario import GPU, flatten, node, nodes, pod
from tests.support.teams import fair_queue, picture


def some(count, prefix="p", **fields):
    return [pod(f"{prefix}{index}", **fields) for index in range(count)]


GANGS_OF_THREE = {
    "Volcano": [volcano_group(minMember=3), some(3, **in_volcano())],
    "Volcano's other key": [
        volcano_group(minMember=3),
        some(3, annotations={"scheduling.volcano.sh/group-name": "job"}),
    ],
    "Volcano's tasks": [
        volcano_group(minMember=3, minTaskMember={"lead": 1, "work": 2}),
        some(1, "l", **in_volcano(task="lead")),
        some(2, **in_volcano(task="work")),
    ],
    "Volcano on an owner": [job("train", 3, {theirs.MINIMUMS[0]: "3"}), owned(3)],
    "KAI": [kai_group(minMember=3), some(3, **in_kai())],
    "KAI's subgroups": [
        kai_group(subGroups=[{"name": "all"}, *({"name": n, "minMember": 1, "parent": "all"} for n in "abc")]),
        [pod(name, **in_kai(subgroup=name)) for name in "abc"],
    ],
    "KAI on an owner": [job("train", 3, {theirs.MINIMUMS[1]: "3"}), owned(3)],
    "Kueue": [some(3, **in_kueue(3))],
}


@pytest.mark.parametrize("gang", GANGS_OF_THREE.values(), ids=GANGS_OF_THREE)
def test_it_waits_whole_and_binds_whole(gang):
    result = derive(nodes(2, cpu=1), gang)
    assert result.placed == {} and len(result.reasons) == 3
    assert len(result.put(node("third", cpu=1)).derive().placed) == 3


@pytest.mark.parametrize("gang", GANGS_OF_THREE.values(), ids=GANGS_OF_THREE)
def test_offline_and_in_a_snapshot(gang):
    assert data("simulate", given=[nodes(2, cpu=1), gang])["placements"] == {}
    if not any(each["kind"] == "Job" for each in flatten(gang)):
        served = {"namespace": "default", "resourceVersion": "1"}
        objects = [
            each | {"metadata": each["metadata"] | served | {"uid": each["metadata"]["name"]}} for each in flatten(gang)
        ]
        snapshot = list(snapshots.objects(objects, 1.0))
        assert data("simulate", given=[snapshot, nodes(2, cpu=1)])["placements"] == {}
        assert len(data("simulate", given=[snapshot, nodes(3, cpu=1)])["placements"]) == 3


def test_bound_members_keep_counting_and_a_changed_minimum_is_followed():
    result = derive(
        nodes(1), volcano_group(minMember=4), some(2, "old", on="n0", **in_volcano()), pod("p", **in_volcano())
    )
    assert "p" not in result.placed
    assert "p" in result.put(volcano_group(minMember=3)).derive().placed


def test_a_pod_waits_for_its_group_unless_it_opts_out():
    result = derive(
        nodes(1), pod("p", **in_kai()), pod("alone", annotations=in_kai()["annotations"] | wishes(gang="false"))
    )
    assert result.verdict("p", "Pod").reason is Reason.MISSING_OBJECT and "KAI's PodGroup job" in result.reasons["p"]
    assert result.placed.keys() == {"alone"}
    assert "p" in result.put(kai_group(minMember=1)).derive().placed


def test_a_task_that_needs_no_pods_neither_holds_the_gang_up_nor_stands_in_for_another():
    group = volcano_group(minMember=2, minTaskMember={"a": 1, "b": 1, "spare": 0})
    a, b, spare = (pod(name, **in_volcano(task=name)) for name in ("a", "b", "spare"))
    assert derive(nodes(1), group, a, spare).placed == {}
    assert derive(nodes(1, cpu=2), group, a, b, spare).placed.keys() == {"a", "b"}
    result = derive(nodes(1), group, a, b)
    assert result.placed.keys() == {"a", "b"}
    assert "spare" in result.put(spare).derive().placed
    result.turn(State.SUCCEEDED, "a", "b", "spare").derive()
    assert all(status.phase == "Finished" for group, status, _ in result.changed_groups() if group.parent is None)


def test_the_pods_of_another_task_do_not_stand_in_for_the_only_one_with_a_minimum():
    group = volcano_group(minMember=2, minTaskMember={"a": 2})
    result = derive(nodes(1), group, pod("a0", **in_volcano(task="a")), pod("b0", **in_volcano(task="b")))
    assert result.placed == {} and result.reasons["b0"].endswith("PodGroup job: a.")
    assert result.put(pod("a1", **in_volcano(task="a"))).derive().placed.keys() == {"a0", "a1"}


def test_min_task_member_is_passed_over_below_its_sum_as_volcano_does():
    result = derive(
        nodes(1), volcano_group(minMember=1, minTaskMember={"a": 1, "b": 1}), pod("p", **in_volcano(task="a"))
    )
    assert result.placed and result.notes == ["FieldsIgnored"]


def test_min_resources_keep_a_driver_from_starting_without_room_for_the_rest():
    gang = volcano_group(minMember=1, minResources={"cpu": "6"}), pod("driver", **in_volcano())
    assert derive(nodes(2, cpu=2), nodes(1, "m", cpu=1), gang).placed == {}
    result = derive(nodes(3, cpu=2), gang)
    assert result.placed.keys() == {"driver"} and "other" not in result.put(pod("other")).run().placed


def test_kai_subgroups_have_their_own_minimum_and_topology():
    in_a_rack = {"topologyConstraint": {"requiredTopologyLevel": keys.RACK, "topology": "ours"}}
    group = kai_group(minSubGroup=1, subGroups=[{"name": name, "minMember": 2, **in_a_rack} for name in "ab"])
    racks = [node(f"n{index}", cpu=1, rack=rack) for index, rack in enumerate("xyxz")]
    result = derive(racks, group, [some(2, name, **in_kai(subgroup=name)) for name in "ab"])
    assert sorted(result.placed.values()) == ["n0", "n2"] and len(result.bound) == 1


@pytest.mark.parametrize(
    ("group", "reason", "text"),
    [
        (volcano_group(networkTopology={"highestTierAllowed": 1}), Reason.UNSUPPORTED, keys.TOPOLOGY),
        (volcano_group(subGroupPolicy=[{"name": "a"}]), Reason.UNSUPPORTED, "subGroupPolicy"),
        (volcano_group(minMember=3, minTaskMember={"a": 1, "b": 1}), Reason.UNSUPPORTED, "above the sum"),
        (volcano_group(minMember=2, minTaskMember={"a": 1, "b": 1}), Reason.INVALID, "task-spec must name"),
        (volcano_group(minMember=-1), Reason.INVALID, "minMember"),
        (kai_group(subGroups=[{"name": "a", "parent": "a"}]), Reason.UNSUPPORTED, "circle"),
        (kai_group(subGroups=[{"name": "a", "parent": "b"}]), Reason.INVALID, "parent b"),
        (kai_group(subGroups=[{"name": "a"}, {"name": "a"}]), Reason.INVALID, "same name"),
    ],
)
def test_what_cannot_be_honoured_holds_the_pods_and_is_named(group, reason, text):
    result = derive(nodes(1), group, pod("p", **(in_volcano if "volcano" in group["apiVersion"] else in_kai)()))
    assert result.placed == {} and result.verdict("p", "Pod").reason is reason and text in result.reasons["p"]


def test_our_topology_key_stands_in_for_a_network_topology():
    group = volcano_group(annotations=wishes(topology=keys.RACK), minMember=2, networkTopology={"mode": "hard"})
    result = derive([node(f"n{i}", cpu=1, rack=rack) for i, rack in enumerate("xyy")], group, some(2, **in_volcano()))
    assert result.domains(keys.RACK) == {"y"}


def test_fields_without_effect_are_named():
    given = nodes(1), kai_group(minMember=1, preemptibility="non-preemptible", later=1), pod("p", **in_kai())
    warning = " ".join(run("simulate", "--require-all", given=given).stderr.split())
    assert "KAI's PodGroup job: py-scheduler doesn't honour these fields: later, preemptibility." in warning


@pytest.mark.parametrize("key", theirs.GPU_FRACTIONS)
def test_part_of_a_gpu_is_not_taken_for_none(key):
    result = derive(nodes(1), pod("p", annotations={key: "0.5"}))
    assert result.placed == {} and key in result.reasons["p"]


def test_kueue_pods_that_disagree_on_the_count_never_start_short():
    assert derive(nodes(1), some(1, "a", **in_kueue(2)), some(2, "b", **in_kueue(3))).placed == {}


@pytest.mark.parametrize(("managed", "placed"), [({}, 0), ({theirs.KUEUE_MANAGED: "true"}, 2)])
def test_kueues_topology_is_ours_to_keep_only_where_kueue_does_not_run(managed, placed):
    members = some(2, **in_kueue(2, **{theirs.KUEUE_TOPOLOGY: keys.RACK}, **managed))
    assert len(derive([node(rack, cpu=1, rack=rack) for rack in "xy"], members).placed) == placed


def test_an_ordered_stateful_set_under_kueue_does_not_wait_for_pods_that_cannot_come():
    owner = stateful_set("db", 3, podManagementPolicy="OrderedReady")
    assert len(derive(nodes(1), owner, owned(1, "StatefulSet", "db", **in_kueue(3))).placed) == 1


def test_their_queue_counts_where_a_fair_queue_of_that_name_takes_the_pod():
    queues = [fair_queue(name, namespaceSelector={}) for name in ("default", "research")]
    pods = [pod(name, gpu=1, **in_volcano(name)) for name in ("a", "b")] + [pod("plain", gpu=1)]
    pods.append(pod("labelled", gpu=1, labels={"kai.scheduler/queue": "research"}))
    result = derive(
        nodes(1, gpu=8), queues, volcano_group("a", queue="research"), volcano_group("b", queue="gone"), pods
    )
    assert len(result.placed) == 4 and picture(result, "research").shares[Key(GPU)].used == 2
    assert picture(result.put(volcano_group("b", queue="research")).derive(), "research").shares[Key(GPU)].used == 3


def test_explain_takes_their_group_and_names_their_field():
    text = prose("explain", "podgroup/job", given=[nodes(2, cpu=1), GANGS_OF_THREE["Volcano"]])
    assert "fits with minMember 2 on PodGroup job" in text


IN_A_RACK = {theirs.KAI_TOPOLOGY: keys.RACK}
WHOLE_SET = with_uid(jobset("js", replicated("a", 2, 1), annotations=IN_A_RACK))
EACH_JOB = with_uid(jobset("js", replicated("a", 1, 2, IN_A_RACK)))
SERVING = with_uid(leader_worker_set("lws", 1, 2, IN_A_RACK))
OWNERS_IN_A_RACK = {
    "Job": [job("train", 2, IN_A_RACK), owned(2)],
    "Job with our gang": [job("train", 2, IN_A_RACK | wishes(gang="true")), owned(2)],
    "Job with their minimum": [job("train", 2, IN_A_RACK | {theirs.MINIMUMS[1]: "2"}), owned(2)],
    "JobSet": [WHOLE_SET, jobset_pods(WHOLE_SET)],
    "Job template": [EACH_JOB, jobset_pods(EACH_JOB)],
    "LeaderWorkerSet": [SERVING, leader_worker_pods(SERVING, 0)],
}


@pytest.mark.parametrize("owner", OWNERS_IN_A_RACK.values(), ids=OWNERS_IN_A_RACK)
def test_kais_topology_on_an_owner_is_kept(owner):
    result = derive([node(rack, cpu=1, rack=rack) for rack in "xy"], owner)
    assert len(result.placed) < 2
    result.put([node(f"{rack}2", cpu=1, rack=rack) for rack in "xy"]).derive()
    assert len(result.placed) == 2 and len(result.domains(keys.RACK)) == 1


@pytest.mark.parametrize("key", [theirs.KAI_TOPOLOGY, theirs.KAI_SEGMENT_TOPOLOGY])
def test_kais_topology_on_a_pod_holds_it_unless_it_names_a_group(key):
    marks = {key: keys.RACK}
    named = pod("named", annotations=marks | in_kai()["annotations"])
    gang = job("train", 1, wishes(gang="true")), owned(1, annotations=marks)
    result = derive(nodes(1), pod("p", annotations=marks), gang, kai_group(minMember=1), named)
    assert result.placed.keys() == {"named"} and key in result.reasons["p"] and key in result.reasons["train-0"]


@pytest.mark.parametrize("marks", [{theirs.MINIMUMS[0]: "2"}, {theirs.KAI_PREFERRED: keys.RACK}])
def test_their_group_goes_before_their_annotations_on_the_owner(marks):
    result = derive(nodes(1, cpu=3), job("train", 4, marks), volcano_group(minMember=4), owned(4, **in_volcano()))
    assert result.placed == {}
    assert len(result.put(node("more")).derive().placed) == 4


def test_an_owner_is_told_when_its_gang_goes_before_their_group():
    result = derive(nodes(1), job("train", 2, wishes(gang="true")), kai_group(minMember=3), owned(2, **in_kai()))
    assert len(result.placed) == 2 and result.notes == ["PodGroupPassedOver"]
