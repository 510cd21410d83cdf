"""Starts this checkout's operator on what the release left in the cluster of `scene.py`, and checks each story."""

from py_scheduler.model import keys
from tests.compat import ROOT, facts, manifests, scene, stored
from tests.compat.programs import CHECKOUT
from tests.support.cluster import pod
from tests.support.gangs import GANG, roll
from tests.support.sets import deployment


def check(cluster, released_manifests, released_facts):
    """`released_facts` are about the release's metrics, log and snapshot."""
    present = facts.snapshot_keys(scene.snapshot(CHECKOUT, cluster))
    before, phases = stored.uids(cluster), scene.phases(cluster)
    assert scene.scale_in_scores(cluster)
    assert _terminating(cluster) == {"victim-a"}
    cluster.create(pod("rival", nodeName="short"))  # so that the half-bound gang can't be completed
    cluster.create(deployment("rolled", 3, GANG, pods={"cpu": 64}))

    # The right to evict is asked for only if pods may be moved.
    gang = {"rollbackAfterSeconds": 1, "reserveAfterSeconds": 1, "defragment": True}
    operator = scene.start(CHECKOUT, cluster, "--leader-elect", gang=gang)
    try:
        _the_preemption_is_finished(cluster)
        _the_half_bound_gang_is_rolled_back(cluster, before)
        _running_gangs_keep_their_groups_and_pods(cluster, before, phases)
        _the_reserving_gang_gets_its_room(cluster)
        cluster.wait_until(lambda: not scene.scale_in_scores(cluster), "the release's scale-in scores to be removed")
        _what_lacks_its_rights_is_off_and_says_so(cluster, operator, released_manifests)
        facts.require(released_facts, present | scene.operator_facts(operator))
        assert not operator.logged(level="error") and not operator.logged("cannot write")
    finally:
        operator.kill()
        print(operator.output)


def _terminating(cluster):
    return {each["metadata"]["name"] for each in cluster.list("Pod") if "deletionTimestamp" in each["metadata"]}


def _the_preemption_is_finished(cluster):
    # Only the release's marks tell that victim-b must go: the preemptor doesn't need its room.
    cluster.wait_until(lambda: "victim-b" in _terminating(cluster), "the second victim to be deleted")
    assert "urgent" not in cluster.placements()
    for victim in ("victim-a", "victim-b"):
        cluster.delete("Pod", victim, force=True)
    cluster.wait_until(lambda: cluster.placements().get("urgent") == "preempted-a")


def _the_half_bound_gang_is_rolled_back(cluster, before):
    def replaced():
        found = cluster.find("Pod", "short-0")
        return found and found["metadata"]["uid"] != before["<uid of Pod/short-0>"]

    cluster.wait_until(replaced, "the pod that the release bound to be rolled back")
    assert not {"short-0", "short-1"} & cluster.placements().keys()


def _running_gangs_keep_their_groups_and_pods(cluster, before, phases):
    # Each of these is less than its gang's minimum, so it is bound only if it is counted with what the release left.
    cluster.create(scene.from_workload("model-2"))
    cluster.delete("Pod", "half-done-1", force=True)
    cluster.create(pod("half-done-3", labels={keys.POD_GROUP: "half-done"}, **scene.on("running")))
    cluster.wait_until(lambda: {"model-2", "half-done-3"} <= cluster.placements().keys())

    running = {name for name, phase in phases.items() if phase == "Scheduled"}
    assert len(running) == 7
    cluster.wait_until(lambda: {scene.phases(cluster).get(name) for name in running} == {"Scheduled"})
    after = stored.uids(cluster)
    gone = {mark for mark, uid in before.items() if after.get(mark) != uid}
    assert gone == {f"<uid of Pod/{name}>" for name in ("victim-a", "victim-b", "short-0", "half-done-1")}
    assert [name for name in scene.phases(cluster).keys() - phases if not name.startswith("rolled")] == []


def _the_reserving_gang_gets_its_room(cluster):
    cluster.delete("Pod", "occupant", force=True)
    cluster.wait_until(lambda: cluster.status("reserving") == ("Scheduled", "2/2"))
    cluster.wait_until(lambda: "reservation" not in cluster.get("PodGroup", "reserving")["status"])


def _what_lacks_its_rights_is_off_and_says_so(cluster, operator, released_manifests):
    said = [line["missing"] for line in operator.logged("a feature is off", level="warning")]
    for verb, resource in manifests.rights(manifests.read(ROOT)) - manifests.rights(released_manifests):
        named = any(verb in line and all(part in line for part in resource.split("/")) for line in said)
        assert named, f"the right to {verb} {resource} is new, and start-up doesn't say what is off without it"
    roll(cluster, "Deployment", "rolled", cpu=1)
    assert "replicasets/scale" in cluster.wait_until(lambda: cluster.events("RolloutBlocked"))["rolled"]
