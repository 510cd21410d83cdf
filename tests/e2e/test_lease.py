"""Leader election on the real server, with short durations."""

import asyncio
import math

import pytest
from msgspec.structs import replace

from py_scheduler.kube import lease as leases
from py_scheduler.kube.lease import Lease, LeaseLost
from py_scheduler.model.errors import Failure
from py_scheduler.model.settings import LeaderElection
from tests.support.proxy import Fault
from tests.support.transport import CONFIG_MAPS, api_of, config_map, in_loop, running
from tests.support.waiting import eventually


@pytest.fixture
def patient(cluster):
    """Settings under which no Lease runs out during a test."""
    return LeaderElection(
        namespace=cluster.namespace, lease_seconds=600, renew_deadline_seconds=300, retry_seconds=0.05
    )


def spec(cluster):
    return cluster.get("Lease", "py-scheduler")["spec"]


@in_loop
async def test_a_standby_writes_nothing_and_takes_over_on_release(cluster, proxy, patient):
    async with api_of(cluster.sandbox) as direct, api_of(proxy) as proxied:
        leader, standby = Lease(direct, patient, identity="one"), Lease(proxied, patient, identity="two")
        await leader.acquire()
        async with running(leader.hold()) as holding, running(standby.acquire()) as waiting:
            await eventually(lambda: len(proxy.requests) > 5)
            assert (proxy.writes, standby.leader, standby.held) == ([], "one", False)
            await leader.release()
            await eventually(lambda: waiting.done() and holding.done())
            assert holding.result() is None
        with pytest.raises(LeaseLost, match="released"):
            leader.check()
        standby.check()
    assert (spec(cluster)["holderIdentity"], spec(cluster)["leaseTransitions"]) == ("two", 1)


@in_loop
async def test_of_many_candidates_one_leads(cluster, patient):
    async with api_of(cluster.sandbox) as api:
        candidates = [Lease(api, patient) for _ in range(5)]
        async with running(asyncio.wait([asyncio.create_task(each.acquire()) for each in candidates])):
            await eventually(lambda: all(each.leader for each in candidates))
            assert [each.identity for each in candidates if each.held] == [spec(cluster)["holderIdentity"]]


@pytest.mark.parametrize("deleted", [False, True])
@in_loop
async def test_a_leader_that_is_cut_off_stops_before_the_standby_starts(cluster, proxy, patient, deleted):
    short = replace(patient, lease_seconds=1, renew_deadline_seconds=0.9)
    async with api_of(proxy) as proxied, api_of(cluster.sandbox) as direct:
        leader, standby = Lease(proxied, short), Lease(direct, short)
        await leader.acquire()
        proxy.inject(Fault.ERROR, times=math.inf)
        async with running(leader.hold()) as holding, running(standby.acquire()) as waiting:
            await eventually(lambda: standby.leader)
            if deleted:
                cluster.delete("Lease", "py-scheduler")
            await waiting
            assert not leader.held
            with pytest.raises(LeaseLost, match=r"not renewed for 0\.9 s"):
                await holding


@in_loop
async def test_a_last_attempt_that_times_out_does_not_hide_why_the_lease_was_lost(proxy, patient):
    async with api_of(proxy) as api:
        lease = Lease(api, replace(patient, lease_seconds=4, renew_deadline_seconds=3))
        await lease.acquire()
        proxy.delay = 60
        proxy.inject(Fault.ERROR, times=3)
        proxy.inject(Fault.DELAY, times=math.inf)
        with pytest.raises(LeaseLost, match="injected"):
            await lease.hold()
        assert proxy.faults[Fault.DELAY]


@in_loop
async def test_renewal_outlasts_lost_replies_errors_and_deletion(cluster, proxy, patient):
    async with api_of(proxy) as api:
        lease = Lease(api, patient)
        await lease.acquire()
        api.guard = lease.check
        cluster.delete("Lease", "py-scheduler")
        async with running(lease.hold()) as holding:
            await eventually(lambda: cluster.find("Lease", "py-scheduler"))
            for fault in (Fault.LOST_REPLY, Fault.ERROR_REPLY, Fault.ERROR, Fault.DROPPED):
                proxy.inject(fault, lambda request: request.is_write)
            await eventually(lambda: proxy.faults.total() == 4)
            since = len(proxy.writes)
            await eventually(lambda: sum(write.status == 200 for write in proxy.writes[since:]) >= 2)
            assert lease.held and not holding.done()


@in_loop
async def test_a_paused_leader_starts_no_write_and_does_not_renew(cluster, proxy, patient, monkeypatch):
    async with api_of(proxy) as api:
        lease = Lease(api, patient)
        await lease.acquire()
        api.guard = lease.check
        clock = leases._now
        monkeypatch.setattr(leases, "_now", lambda: clock() + patient.renew_deadline_seconds)
        with pytest.raises(LeaseLost, match="paused"):
            await api.create(CONFIG_MAPS.path(cluster.namespace), config_map("a"))
        with pytest.raises(LeaseLost):
            await lease.hold()
        await lease.release()
    assert len(proxy.writes) == 1


@in_loop
async def test_a_lease_taken_by_another_is_lost_and_left_alone(cluster, patient):
    async with api_of(cluster.sandbox) as api:
        lease = Lease(api, patient)
        await lease.acquire()
        cluster.patch("Lease", "py-scheduler", {"spec": {"holderIdentity": "other"}})
        with pytest.raises(LeaseLost, match="to other"):
            await lease.hold()
        await lease.release()
    assert spec(cluster)["holderIdentity"] == "other"


@in_loop
async def test_a_missing_namespace_is_one_line(sandbox, patient):
    async with api_of(sandbox) as api:
        with pytest.raises(
            Failure, match='cannot create the Lease nowhere/py-scheduler: namespaces "nowhere" not found'
        ):
            await Lease(api, replace(patient, namespace="nowhere")).acquire()
