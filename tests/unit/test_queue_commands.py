"""FairQueues on the command line: `queues`, `tree`, `explain` and `simulate`."""

import pytest

from tests.support.commands import data, prose, run
from tests.support.scenario import nodes, pod, timestamp
from tests.support.teams import fair_queue, gang, lone

EIGHT = nodes(1, cpu=64, gpu=8)
LONG_RUNNING = {"on": "n0", "status": {"startTime": timestamp(0)}}


def busy(*more):
    queues = fair_queue("p"), fair_queue("a", 6, parent="p"), fair_queue("b", 2, 4, parent="p")
    return [EIGHT, queues, lone("a", 8, **LONG_RUNNING), pod("clock", cpu=0, on="n0", created=1000), more]


def test_queues_shows_the_tree_and_tree_shows_the_queue():
    rows = [line.split() for line in run("queues", given=busy(gang("b", "g", 2))).stdout.splitlines()]
    assert rows[2:5] == [
        ["p", "1", "8", "-", "8", "8", "0", "2"],
        ["a", "1", "6", "-", "6", "8", "2", "0"],
        ["b", "1", "2", "4", "2", "0", "0", "2"],
    ]
    assert "No FairQueues" in prose("queues", given=EIGHT)
    assert "b #1" in prose("tree", "-A", given=busy(gang("b", "g", 2)))


@pytest.mark.parametrize(
    ("pods", "short_of", "advice"),
    [
        (3, "Share", "starts if FairQueue b has a guarantee of 3 nvidia.com/gpu"),
        (5, "Limit", "starts if FairQueue b has a limit of 5 nvidia.com/gpu and FairQueue b has a guarantee of 5"),
    ],
)
def test_explain_says_what_is_short_and_checks_its_remedy(pods, short_of, advice):
    given = busy(gang("b", "g", pods), fair_queue("c"))
    given[1] = fair_queue("a", 3), fair_queue("b", 2, 4)
    given[1][0]["spec"]["weight"] = 100
    found = data("explain", "podgroup/g", "-n", "b", given=given)
    assert (found["fairQueue"], found["shortOf"]) == ("b", short_of)
    assert found["suggestions"][0].startswith(advice)


def test_explain_asks_for_no_higher_limit_if_a_sibling_only_has_to_have_its_run_time():
    given = busy(gang("b", "g", 2))
    given[1] = fair_queue("p", None, 8, minRuntimeSeconds=3600), *given[1][1:]
    found = data("explain", "podgroup/g", "-n", "b", given=given)
    assert found["suggestions"][0].startswith("starts in 2599 s, when borrowers have had their minimum run time")


def test_simulate_shows_the_victims_of_a_quota():
    assert len(data("simulate", given=busy(gang("b", "g", 2)))["evictions"]) == 2


def test_simulate_shows_the_victims_that_only_their_minimum_run_time_still_protects():
    given = busy(gang("b", "g", 2))
    given[1] = fair_queue("p", minRuntimeSeconds=3600), *given[1][1:]
    found = data("simulate", given=given)
    assert (found["evictions"], found["later"], len(found["pending"])) == ([], ["a/a-6", "a/a-7"], 2)
    assert "0 evicted now and 2 later" in prose("simulate", given=given)


def test_a_queue_in_a_file_that_makes_no_sense_is_refused():
    assert "above its limit" in run("queues", given=[fair_queue("a", 4, 2)], status=2).stderr
    assert "wieght" in run("queues", given=[fair_queue("a", wieght=2)], status=2).stderr
