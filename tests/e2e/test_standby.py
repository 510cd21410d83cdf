"""A warm standby: it follows the cluster, writes nothing, and decides only on a view as new as its Lease."""

import asyncio
import math

import pytest

from py_scheduler.kube import informer as informers
from py_scheduler.kube.informer import Informer
from py_scheduler.model import keys
from tests.support.admission import forbid_binds, remove_admission_rules
from tests.support.cluster import group, members, owner, pod
from tests.support.proxy import Fault
from tests.support.transport import CONFIG_MAPS, Store, api_of, config_map, in_loop, running
from tests.support.waiting import eventually


@pytest.fixture
def pair(cluster, operator, proxy, election):
    """A leader, and a warm standby whose requests pass the proxy."""
    remove_admission_rules(cluster)
    cluster.add_nodes(1, cpu=2)
    leader = operator(election)
    standby = operator(election, through=proxy, ready=False)
    standby.wait_for("warm", nodes=1)
    yield leader, standby
    remove_admission_rules(cluster)


def of_pods(request):
    return request.path == "/api/v1/pods"


def test_a_standby_writes_nothing_and_takes_over_without_listing_again(cluster, proxy, pair):
    leader, standby = pair
    cluster.create_all([group("first", 2), *members("first", 2)])
    cluster.wait_until(lambda: cluster.status("first") == ("Scheduled", "2/2"))
    cluster.create_all([group("second", 2), *members("second", 2)])
    cluster.wait_until(lambda: "Insufficient cpu" in cluster.why("second-0"))
    assert proxy.writes == []
    since = len(proxy.requests)
    leader.stop()
    standby.wait_for("waiting", root=f"podgroup/{cluster.namespace}/second")
    for name in ("first-0", "first-1"):
        cluster.finish(name)
    cluster.wait_until(lambda: cluster.status("second") == ("Scheduled", "2/2"))
    lists = [request for request in proxy.requests[since:] if of_pods(request) and not request.is_watch]
    assert [request.metadata_only for request in lists] == [True]


def test_a_standby_whose_watch_lags_does_not_give_away_room_that_the_leader_has_filled(cluster, proxy, pair):
    leader, standby = pair
    cluster.create(pod("choosy", cpu=2, nodeSelector={"pool": "a"}))
    leader.wait_for("waiting")
    assert proxy.break_watches(Fault.SILENT, of_pods) == 1
    cluster.create(pod("filler", cpu=2))
    leader.wait_for("bound")
    cluster.patch("Node", "node-0", {"metadata": {"labels": {"pool": "a"}}})
    leader.stop()
    standby.wait_for("leading")
    assert standby.get("/readyz")[0] == 503
    assert "Insufficient cpu" in standby.wait_for("waiting")[0]["message"]
    assert cluster.placements().keys() == {"filler"}


def test_a_policy_that_came_while_it_stood_by_is_not_missed_and_a_denied_bind_binds_no_sibling(cluster, proxy, pair):
    leader, standby = pair
    cluster.create_all(members("train", 2))
    proxy.break_watches(Fault.SILENT, lambda request: "admissionregistration" in request.path)
    forbid_binds(cluster, "train-1")
    leader.stop()
    standby.wait_for("ready")
    cluster.create(group("train", 2))
    standby.wait_for("bind failed")
    assert cluster.placements() == {}


def test_a_new_leader_is_not_ready_while_the_watch_of_an_optional_kind_is_unproven(cluster, proxy, pair):
    leader, standby = pair
    proxy.inject(
        Fault.ERROR, lambda request: request.path.endswith("/resourceclaims") and not request.is_watch, times=math.inf
    )
    leader.stop()
    standby.wait_for("ready")
    status, body = standby.get("/readyz")
    assert (status, "ResourceClaim" in body) == (503, True)
    proxy.calm()
    cluster.wait_until(lambda: standby.get("/readyz")[0] == 200)


def test_a_waiting_pod_proves_a_quiet_watch_while_the_list_of_pods_is_slow(cluster, proxy, pair):
    leader, standby = pair
    cluster.create(pod("huge", cpu=3))
    cluster.wait_until(lambda: cluster.why("huge"))
    told = cluster.condition("Pod", "huge", "PodScheduled")
    cluster.create_all(pod(f"other-{index}", schedulerName="other") for index in range(informers.PAGE_SIZE))
    proxy.delay = 600
    proxy.inject(Fault.DELAY, lambda request: of_pods(request) and "continue" in request.query, times=math.inf)
    leader.stop()
    standby.wait_for("ready")
    assert cluster.condition("Pod", "huge", "PodScheduled") | {"lastProbeTime": None} == told


def test_what_came_while_it_stood_by_is_reconciled(cluster, proxy, pair):
    leader, standby = pair
    leader.kill()
    template = pod("", annotations={keys.GANG: "true"})
    cluster.create(owner("StatefulSet", "set", template, replicas=2, podManagementPolicy="Parallel"))
    cluster.wait_until(lambda: len(cluster.list("Pod")) == 2)
    assert not standby.logged("leading")
    cluster.wait_until(lambda: len(cluster.placements()) == 2)


@pytest.mark.parametrize("change", ["create", "update", "delete"])
@in_loop
async def test_a_watch_that_has_missed_a_change_is_proven_only_once_it_has_it(cluster, proxy, monkeypatch, change):
    monkeypatch.setattr(informers, "PAGE_SIZE", 2)
    monkeypatch.setattr(informers, "PAGE_BYTES", 0)
    cluster.create_all(config_map(name) for name in "abcde")
    store, selector = Store(), f"metadata.namespace={cluster.namespace},metadata.name!=kube-root-ca.crt"
    async with api_of(proxy) as api:
        informer = Informer(api, CONFIG_MAPS, store, field_selector=selector, watch_seconds=1)
        async with running(informer.run()):
            await eventually(lambda: proxy.watches)
            cluster.create(pod("elsewhere"))  # the server's revision moves on, with no event for this watch
            await asyncio.wait_for(informer.prove_current(store.keys), 10)
            await eventually(lambda: proxy.break_watches(Fault.SILENT))
            match change:
                case "create":
                    cluster.create(config_map("f"))
                case "update":
                    cluster.patch("ConfigMap", "a", {"data": {"new": "yes"}})
                case "delete":
                    cluster.delete("ConfigMap", "a")
            await informer.prove_current(store.keys)
            true = cluster.list("ConfigMap", fields=selector)
            assert {uid: each.get("data") for uid, each in store.items()} == {
                each["metadata"]["uid"]: each.get("data") for each in true
            }
