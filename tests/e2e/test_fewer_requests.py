"""What a gang costs in requests: dry runs only where a bind could be refused, and one write of its status."""

import json
import math

import pytest

from py_scheduler.kube import admission
from py_scheduler.kube.admission import Admission
from py_scheduler.kube.window import AT_THE_SERVER
from py_scheduler.model import keys
from tests.support.admission import BINDS, dead_webhook, dry_run_answer, forbid_binds, remove_admission_rules
from tests.support.cluster import group, members, pod
from tests.support.proxy import Fault
from tests.support.transport import api_of, in_loop, running
from tests.support.waiting import eventually

DRY_RUNS = "py_scheduler_dry_runs"


@pytest.fixture(autouse=True)
def no_admission_rules(cluster):
    remove_admission_rules(cluster)
    yield
    remove_admission_rules(cluster)


@pytest.fixture
def trusting(cluster, operator, proxy):
    """Starts an operator, and returns it once it has seen that nothing covers binds."""

    def start(*flags):
        started = operator(*flags, through=proxy)
        cluster.wait_until(lambda: started.metric(DRY_RUNS) == 0)
        return started

    return start


def test_a_gang_that_binds_at_once_costs_its_binds_and_one_status(cluster, trusting, proxy):
    cluster.add_nodes(1)
    trusting()
    cluster.create_all([group("train", 4), *members("train", 4)])
    cluster.wait_until(lambda: len(cluster.list("Pod", fields="status.phase=Running")) == 4)
    cluster.create(group("later", 1))  # its first status comes after any that was held back for the other
    cluster.wait_until(lambda: cluster.status("later") == ("Pending", "0/1"))
    sent = [
        request.path.rpartition("/")[2]
        for request in proxy.requests
        if request.method != "GET" and "/train" in request.path
    ]
    assert sent == ["binding"] * 4 + ["status"]
    assert cluster.status("train") == ("Scheduled", "4/4")


def test_a_new_leader_binds_what_waits_before_kopf_lists_the_groups(cluster, operator, proxy):
    cluster.add_nodes(1)
    cluster.create_all([group("train", 4), *members("train", 4)])
    operator(through=proxy)
    of_groups = f"/apis/{keys.API_VERSION}/podgroups"
    cluster.wait_until(lambda: sum(request.path == of_groups for request in proxy.watches) == 2)
    lists = (each for each in proxy.requests if each.is_bind or (each.path == of_groups and not each.is_watch))
    assert [request.is_bind for request in lists] == [False, True, True, True, True, False]


def test_a_policy_that_comes_later_brings_dry_runs_back_and_a_denied_bind_binds_no_sibling(cluster, trusting):
    cluster.add_nodes(1)
    started = trusting()
    cluster.create_all(members("train", 3))
    forbid_binds(cluster, "train-2")
    cluster.create(group("train", 3))
    cluster.wait_until(lambda: "not this one" in cluster.why("train-0"))
    assert (cluster.placements(), started.metric(DRY_RUNS)) == ({}, 1)
    assert cluster.namespace in started.logged("binds get dry runs")[0]["because"]


# A webhook that can't be reached, or a compiled-in rule that fails, answers 500.
@pytest.mark.parametrize("answer", [Fault.FORBIDDEN, Fault.ERROR])
def test_after_a_refusal_by_a_rule_that_we_cannot_see_every_gang_gets_dry_runs(cluster, trusting, proxy, answer):
    cluster.add_nodes(1)
    started = trusting()
    proxy.inject(answer, lambda request: request.path.endswith(("/lone/binding", "/train-1/binding")), times=math.inf)
    cluster.create(pod("lone"))
    started.wait_for("bind failed")
    cluster.create_all([group("train", 2), *members("train", 2)])
    cluster.wait_until(lambda: "injected" in cluster.why("train-1"))
    assert cluster.placements() == {}
    assert "can't see" in started.logged("binds get dry runs")[0]["because"]


def test_the_dry_run_before_an_eviction_shows_such_a_rule_too(cluster, trusting, proxy):
    cluster.add_nodes(1, cpu=1)
    started = trusting()
    cluster.create(pod("victim", cpu=1))
    started.wait_for("bound")
    proxy.inject(Fault.FORBIDDEN, lambda request: request.path.endswith("/urgent/binding"), times=math.inf)
    cluster.create(pod("urgent", cpu=1, priorityClassName="system-cluster-critical"))
    started.wait_for("cannot evict")
    assert started.metric(DRY_RUNS) == 1


@pytest.fixture
def planned_but_not_sent(cluster, trusting, proxy):
    """An operator whose plan for the gang `train` waits for a place in the window, until `proxy.calm()`."""
    cluster.add_nodes(1, cpu=AT_THE_SERVER + 2)
    started = trusting()
    # A throttled bind keeps its place in the window.
    proxy.inject(Fault.TOO_MANY, lambda request: request.is_bind and "/slow-" in request.path, times=math.inf)
    cluster.create_all(pod(f"slow-{index}") for index in range(AT_THE_SERVER))
    cluster.wait_until(lambda: started.metric("py_scheduler_binds_in_flight_limit") < AT_THE_SERVER)
    cluster.wait_until(lambda: started.metric("scheduler_scheduling_algorithm_duration_seconds_count") == AT_THE_SERVER)
    cluster.create_all([*members("train", 2), group("train", 2)])
    cluster.create(pod("huge", cpu=99))
    started.wait_for("waiting", root=f"pod/{cluster.namespace}/huge")
    cluster.wait_until(lambda: started.metric("scheduler_pending_pods") == 1)  # so the gang is planned
    return started


def test_a_policy_that_comes_while_a_gang_waits_for_its_turn_binds_no_sibling(cluster, planned_but_not_sent, proxy):
    started = planned_but_not_sent
    forbid_binds(cluster, "train-1")
    started.wait_for("binds get dry runs")
    proxy.calm()
    assert "not this one" in started.wait_for("bind failed", pod="train-1")[0]["message"]
    assert not any("/train-" in request.path and request.is_bind for request in proxy.requests)


def test_a_member_that_goes_while_its_gang_waits_for_its_turn_binds_no_sibling(cluster, planned_but_not_sent, proxy):
    started = planned_but_not_sent
    cluster.delete("Pod", "train-1")
    cluster.create(pod("marker", cpu=98))
    started.wait_for("waiting", root=f"pod/{cluster.namespace}/marker")  # so the deletion has been seen
    proxy.calm()
    assert started.wait_for("bind failed", pod="train-1")[0]["message"] == "the pod is gone"
    assert not any("/train-" in request.path and request.is_bind for request in proxy.requests)


@pytest.mark.parametrize("kind", ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"])
@in_loop
async def test_a_rule_is_taken_to_cover_binds_exactly_if_the_server_applies_it_to_them(cluster, kind, monkeypatch):
    monkeypatch.setattr(admission, "LINGER_SECONDS", 0)
    cluster.create(pod("probe"))
    covering = [{}, {"resources": ["pods/*"]}, {"resources": ["*/*"]}, {"resources": ["*/binding"]}]
    covering += [{"apiGroups": ["*"]}, {"operations": ["*"]}]
    others = [
        {"resources": ["pods"]},
        {"resources": ["*"]},
        {"resources": ["bindings"]},
        {"resources": ["pods/status"]},
    ]
    others += [{"apiGroups": ["apps"]}, {"operations": ["UPDATE"]}]
    async with api_of(cluster.sandbox) as api:
        seen = Admission(api)
        assert seen.could_refuse
        async with running(seen.run()):
            await eventually(lambda: not seen.could_refuse)
            for pair in zip(covering, others, strict=True):
                for change, covers in zip(pair, (True, False), strict=True):
                    cluster.kubectl("apply", "-f", "-", stdin=json.dumps(dead_webhook(cluster, kind, BINDS | change)))
                    await eventually(lambda: bool(dry_run_answer(cluster, "probe")) == covers == seen.could_refuse)  # noqa: B023


@in_loop
async def test_a_broken_watch_and_a_rule_that_has_only_just_gone_count_as_covering_binds(cluster, proxy):
    kind = "ValidatingWebhookConfiguration"
    async with api_of(proxy) as api, running((seen := Admission(api)).run()):
        await eventually(lambda: not seen.could_refuse and len(proxy.watches) == 3)
        proxy.inject(Fault.ERROR, lambda request: "validatingadmissionpolicies" in request.path, times=math.inf)
        proxy.break_watches(Fault.CUT)
        await eventually(lambda: proxy.faults[Fault.ERROR])
        assert seen.could_refuse
        proxy.calm()
        await eventually(lambda: not seen.could_refuse)
        cluster.create(dead_webhook(cluster, kind, BINDS))
        await eventually(lambda: seen.could_refuse)
        cluster.delete(kind, cluster.namespace)
        await eventually(lambda: not any(each._covering for each in seen._kinds))
        assert seen.could_refuse
