"""Every pod that waits is told why, also where roots that wait alike share one attempt."""

import pytest

from py_scheduler.engine.decisions import Wait
from py_scheduler.engine.groups import faults, tree
from tests.support.scenario import composite, leaf, nodes, pod, schedule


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


@pytest.mark.parametrize(
    ("limit", "most", "what"), [("PODS", 4, "pods"), ("GROUPS", 3, "groups"), ("CHILDREN", 2, "children")]
)
def test_a_tree_past_a_limit_is_invalid_and_one_at_it_is_bound(monkeypatch, limit, most, what):
    job = composite(need=2, a=leaf(need=2), b=leaf(need=2))
    module = faults if limit == "CHILDREN" else tree
    monkeypatch.setattr(module, f"MOST_{limit}", most)
    assert schedule(nodes(1), job).bound == {"a": 2, "b": 2}
    monkeypatch.setattr(module, f"MOST_{limit}", most - 1)
    result = schedule(nodes(1), job)
    assert (result.bound, result.status("job").phase) == ({}, "Invalid")
    assert f"more than {most - 1} {what}" in result.reasons["a-0"]
