"""Watches that heal, on the real server."""

import math
import random
from contextlib import asynccontextmanager

import aiohttp
import pytest

from py_scheduler.kube import informer as informers
from py_scheduler.kube.api import Resource
from py_scheduler.kube.informer import Informer, list_raw
from py_scheduler.kube.resources import WORKLOADS
from tests.support.proxy import Fault
from tests.support.transport import CONFIG_MAPS, Store, api_of, config_map, in_loop, running
from tests.support.waiting import eventually


@asynccontextmanager
async def following(proxy, resource, **options):
    store = Store()
    async with api_of(proxy) as api:
        informer = Informer(api, resource, store, **options)
        async with running(informer.run()):
            await eventually(informer.synced.is_set)
            yield informer, store


def config_maps(cluster, proxy, **options):
    selector = f"metadata.namespace={cluster.namespace},metadata.name!=kube-root-ca.crt"
    return following(proxy, CONFIG_MAPS, field_selector=selector, **options)


@in_loop
async def test_it_lists_in_pages_and_then_follows_changes(cluster, proxy, monkeypatch):
    monkeypatch.setattr(informers, "PAGE_SIZE", 2)
    monkeypatch.setattr(informers, "PAGE_BYTES", 0)
    cluster.create_all(config_map(name) for name in "abcde")
    proxy.inject(Fault.GONE)
    async with config_maps(cluster, proxy) as (informer, store):
        assert store.names == list("abcde")
        assert proxy.faults == {Fault.GONE: 1}
        cluster.delete("ConfigMap", "a")
        cluster.delete("ConfigMap", "b")
        again = cluster.create(config_map("a", large="x" * 900_000))
        cluster.create(config_map("f"))
        await eventually(lambda: store.names == list("acdef"))
        assert store[again["metadata"]["uid"]]["data"] == again["data"]
        assert informer.lists == 1


@in_loop
async def test_a_list_whose_pages_always_expire_is_read_whole(cluster, proxy, monkeypatch):
    monkeypatch.setattr(informers, "PAGE_SIZE", 2)
    monkeypatch.setattr(informers, "PAGE_BYTES", 0)
    cluster.create_all(config_map(name) for name in "abcde")

    def expire(request):
        if "continue" in request.query:
            cluster.delete("ConfigMap", "a")
            return Fault.GONE
        return None

    proxy.hook = expire
    async with config_maps(cluster, proxy) as (_, store):
        assert store.names == list("bcde")


@in_loop
async def test_selectors_and_metadata_only(cluster, proxy):
    cluster.create(config_map("listed", {"wanted": "yes"}, x="1"))
    async with config_maps(cluster, proxy, label_selector="wanted", metadata_only=True) as (_, store):
        cluster.create(config_map("other", x="1"))
        cluster.create(config_map("watched", {"wanted": "yes"}, x="1"))
        await eventually(lambda: store.names == ["listed", "watched"])
        assert not any("data" in found for found in store.values())


@pytest.mark.parametrize(("fault", "lists"), [(Fault.CUT, 1), (Fault.GONE, 2), (Fault.EXPIRED, 2)])
@in_loop
async def test_what_changed_while_the_watch_was_broken_is_caught_up(cluster, proxy, fault, lists):
    cluster.create_all(config_map(name) for name in ("kept", "vanishes", "recreated"))

    def meanwhile(request):
        proxy.hook = None
        for name in ("vanishes", "recreated"):
            cluster.delete("ConfigMap", name)
        made.append(cluster.create(config_map("recreated"))["metadata"]["uid"])
        return fault

    made = []
    async with config_maps(cluster, proxy) as (informer, store):
        await eventually(lambda: proxy.watches)
        proxy.hook = meanwhile
        proxy.break_watches(Fault.CUT)
        await eventually(lambda: made and made[0] in store and store.names == ["kept", "recreated"])
        assert informer.lists == lists


@in_loop
async def test_a_silent_watch_is_unhealthy_until_it_is_replaced(cluster, proxy):
    proxy.inject(Fault.SILENT, times=math.inf)
    async with config_maps(cluster, proxy, watch_seconds=1) as (informer, store):
        cluster.create(config_map("a"))
        await eventually(lambda: proxy.faults[Fault.SILENT])
        proxy.calm()
        proxy.inject(Fault.ERROR, times=math.inf)
        await eventually(lambda: proxy.faults[Fault.ERROR])
        assert not informer.healthy and informer.age > 2 and not store
        proxy.calm()
        await eventually(lambda: store.names == ["a"] and informer.healthy)


@in_loop
async def test_a_quiet_watch_of_a_crd_stays_healthy(cluster, proxy):
    async with following(proxy, WORKLOADS, watch_seconds=1) as (informer, _):
        errors = set()
        await eventually(lambda: errors.add(informer.error) or sum(r.is_watch for r in proxy.requests) == 3)
        assert informer.healthy and errors == {None} and informer.lists == 1


@in_loop
async def test_only_a_watch_after_a_busy_one_gives_up_its_connection(cluster, sandbox, monkeypatch):
    connections, real_connect = [], aiohttp.TCPConnector.connect

    async def connect(connector, request, *args, **options):
        connection = await real_connect(connector, request, *args, **options)
        if request.url.query.get("watch"):
            connections.append(connection.protocol)
        return connection

    monkeypatch.setattr(aiohttp.TCPConnector, "connect", connect)
    async with config_maps(cluster, sandbox, watch_seconds=1) as (informer, _):
        errors = set()
        await eventually(lambda: len(connections) >= 2)
        cluster.create(config_map("a", large="x" * 2 * informers.BUSY_WATCH_BYTES))
        await eventually(lambda: len(set(connections)) > 1)
        replaced = len(connections)
        await eventually(lambda: errors.add(informer.error) or len(connections) >= replaced + 2)
        assert connections[0] is connections[1] and len(set(connections)) == 2
        assert errors == {None} and informer.lists == 1


@in_loop
async def test_an_object_that_breaks_the_handler_stops_nothing_and_is_not_dropped(cluster, proxy):
    cluster.create(config_map("a"))
    async with config_maps(cluster, proxy) as (informer, store):
        cluster.patch("ConfigMap", "a", {"data": {"poison": "1"}})
        cluster.create(config_map("b"))
        await eventually(lambda: store.names == ["a", "b"])
        cluster.create(config_map("c"))
        proxy.break_watches(Fault.EXPIRED)
        await eventually(lambda: informer.lists == 2)
        assert (store.names, informer.lists) == (["a", "b", "c"], 2)


@in_loop
async def test_an_optional_resource_comes_and_goes(cluster, proxy):
    widgets = Resource(f"{cluster.namespace}.example.com", "v1", "widgets", "Widget")
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    names = {"plural": "widgets", "kind": "Widget"}
    spec = {"group": widgets.group, "scope": "Namespaced", "names": names, "versions": [version]}
    async with following(proxy, widgets, optional=True) as (informer, store):
        assert informer.absent and informer.healthy
        assert cluster.run(list_raw(cluster.api, widgets, optional=True)) == []
        cluster.create(
            {
                "apiVersion": "apiextensions.k8s.io/v1",
                "kind": "CustomResourceDefinition",
                "metadata": {"name": str(widgets)},
                "spec": spec,
            }
        )
        assert len(proxy.requests) == 1
        informer.wake()
        await eventually(lambda: not informer.absent)
        cluster.run(
            cluster.api.create(
                widgets.path(cluster.namespace),
                {"apiVersion": widgets.api_version, "kind": "Widget", "metadata": {"name": "a"}},
            )
        )
        await eventually(lambda: store.names == ["a"])
        cluster.delete("CustomResourceDefinition", str(widgets))
        await eventually(lambda: informer.absent)
        assert informer.healthy and not store


@in_loop
async def test_the_view_converges_under_random_faults(cluster, proxy, monkeypatch):
    monkeypatch.setattr(informers, "MAX_BACKOFF_SECONDS", 0.01)
    dice, present = random.Random(1), {}
    proxy.retry_after, proxy.delay = 0, 0.02
    async with config_maps(cluster, proxy) as (_, store):
        proxy.chance(1, {fault: 0.04 for fault in Fault if fault not in (Fault.SILENT, Fault.UNAUTHORIZED)})
        for step in range(40):
            name = dice.choice("abcdef")
            if present.pop(name, None):
                cluster.delete("ConfigMap", name)
            else:
                present[name] = cluster.create(config_map(name))["metadata"]["uid"]
            if step % 4 == 0:
                await eventually(lambda: store.keys() == set(present.values()) and proxy.watches)
                proxy.break_watches(dice.choice([Fault.CUT, Fault.EXPIRED]))
        proxy.calm()
        await eventually(lambda: store.keys() == set(present.values()))
    assert proxy.faults.total() > 10


@in_loop
async def test_a_deeply_nested_object_is_listed_and_watched_like_any_other(cluster, proxy):
    def create(name):
        fields = '{"f:a":' * 3000 + "{}" + "}" * 3000
        entry = (
            '{"manager":"m","operation":"Apply","apiVersion":"v1","fieldsType":"FieldsV1","fieldsV1":' + fields + "}"
        )
        body = '{"metadata":{"name":"' + name + '","managedFields":[' + entry + ']},"data":{"text":"[\\"{"}}'
        stored = cluster.run(cluster.api.send("POST", CONFIG_MAPS.path(cluster.namespace), body.encode()))
        assert fields.encode() in stored

    create("listed")
    async with config_maps(cluster, proxy) as (informer, store):
        create("watched")
        await eventually(lambda: store.names == ["listed", "watched"])
        assert [found["data"] for found in store.values()] == [{"text": '["{'}] * 2
        assert cluster.patch("ConfigMap", "listed", {"data": {"text": "a"}})["data"] == {"text": "a"}
        assert informer.lists == 1
