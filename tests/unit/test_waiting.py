"""Roots that wait alike share one attempt, and each of their pods is still told why."""

from py_scheduler.engine.decisions import Wait
from tests.support.scenario import leaf, nodes, pod, schedule


def told(result):
    waits = [decision for decision in result.decide() if isinstance(decision, Wait)]
    return {waiting.uid: wait.verdict.message for wait in waits for waiting in wait.pods}


def recreated(manifest):
    manifest["metadata"]["uid"] = "new"
    return manifest


def test_a_pod_that_is_recreated_under_its_name_is_told_again():
    result = schedule(nodes(1), pod("a", cpu=9), pod("b", cpu=9))
    result.delete("Pod", "a").put(recreated(pod("a", cpu=9)))
    assert "Insufficient cpu" in told(result)["new"]


def test_a_replaced_member_is_told_about_its_own_gang():
    result = schedule(nodes(1), leaf(need=2, cpu=9).named("a"), leaf(need=2, cpu=9).named("b"))
    result.delete("Pod", "a-0").put(recreated(pod("a-0", cpu=9, group="a")))
    assert told(result)["new"].startswith("a: 0 of 2 pods fit.")
