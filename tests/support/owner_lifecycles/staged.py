"""Gangs whose later pods are created only once the first are bound. The stand-ins have no such starts."""

from py_scheduler.model import keys
from py_scheduler.model.jobsets import EXCLUSIVE
from py_scheduler.model.pods import LEADERWORKERSET
from tests.support import owners
from tests.support.cluster import pod
from tests.support.owner_lifecycles.bench import UNRECORDED, Scenarios, name_of


def running(cluster):
    return [each for each in cluster.pods() if each["status"]["phase"] == "Running"]


def starts_in_the_rack_that_is_large_enough(cluster, owner):
    """The first pod alone would go to the emptiest node, whose rack has room for only two of the three."""
    cluster.add_node("emptiest", cpu=2, gpus=0, rack="small")
    large = [name_of(cluster.add_node(f"large-{index}", cpu=1, gpus=0, rack="large")) for index in range(3)]
    cluster.catch_up()
    cluster.create(pod("alone", labels=UNRECORDED))
    assert cluster.wait_until(cluster.placements) == {"alone": "emptiest"}
    cluster.delete("Pod", "alone", force=True)
    cluster.catch_up()
    cluster.create(owner)
    cluster.wait_until(lambda: len(running(cluster)) == 3, timeout=60)
    assert sorted(cluster.nodes_of("")) == large


class StagedScenarios(Scenarios):
    def test_leaders_that_start_first_leave_room_for_their_workers(self, bench, cluster, killed):
        """Three groups of three on four nodes: one runs, and the fourth node stays free. Two more nodes run another."""
        cluster.add_nodes(4, cpu=1)
        cluster.create(owners.leader_worker_set("llm", 3, 3, startupPolicy="LeaderReady"))
        for groups in (1, 2):
            cluster.wait_until(lambda size=3 * groups: len(running(cluster)) == size)
            bench.restart_if(killed)
            cluster.catch_up()
            assert len(cluster.placements()) == 3 * groups
            assert (
                len({each["metadata"]["labels"][LEADERWORKERSET + "group-index"] for each in running(cluster)})
                == groups
            )
            cluster.add_nodes(2, cpu=1, prefix=f"more-{groups}")

    def test_an_exclusive_job_picks_a_rack_that_fits_it(self, cluster):
        owner = owners.jobset("js", owners.replicated("work", 1, 3), annotations={EXCLUSIVE: keys.RACK})
        starts_in_the_rack_that_is_large_enough(cluster, owner)

    def test_an_exclusive_group_picks_a_rack_that_fits_it(self, cluster):
        owner = owners.leader_worker_set("llm", 1, 3, {LEADERWORKERSET + "exclusive-topology": keys.RACK})
        starts_in_the_rack_that_is_large_enough(cluster, owner)
