"""The controller of derived groups and the feed, in this process, through a proxy to the real API server."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from py_scheduler.controllers import derived_groups, group_events
from py_scheduler.controllers.derived_groups import DerivedGroups
from py_scheduler.engine.derive_offline import derive_offline
from py_scheduler.engine.world import World
from py_scheduler.kube.api import Api
from py_scheduler.kube.connection import connect
from py_scheduler.kube.events import Recorder
from py_scheduler.kube.feed import Feed
from py_scheduler.kube.writer import Writer
from py_scheduler.model import keys
from py_scheduler.model.groups import COMPOSITE, LEAF, NATIVE_COMPOSITE, NATIVE_LEAF
from py_scheduler.model.kinds import KINDS
from py_scheduler.model.meta import Ref
from py_scheduler.model.workloads import NATIVE_WORKLOAD, WORKLOAD
from tests.support import scenario
from tests.support.cluster import group
from tests.support.native import NativeProxy
from tests.support.owners import part, workload, workload_pods
from tests.support.proxy import Fault
from tests.support.waiting import eventually

OURS = ("Pod", WORKLOAD, COMPOSITE, LEAF)


@asynccontextmanager
async def watching(kubeconfig, kinds, *, reconcile=True, kopf=False):
    async with Api(connect(kubeconfig)) as api:
        world, writer = World(frozenset({keys.SCHEDULER_NAME})), Writer()
        feed = Feed(api, world, [KINDS[kind] for kind in kinds], may_watch_crds=False)
        tasks = [asyncio.create_task(job) for job in (*feed.jobs(), writer.run())]
        try:
            await eventually(lambda: feed.synced)
            if reconcile:
                controller = DerivedGroups(api, world, feed, Recorder(api, writer), unused_seconds=0.3)
                tasks.append(asyncio.create_task(controller.run()))
                if kopf:
                    tasks.append(asyncio.create_task(group_events.watch(api, controller.handle, lambda: None)))
            yield world
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)


def test_groups_are_created_top_down_despite_faults_left_alone_once_settled_and_collected(cluster, proxy):
    def names():
        return sorted(each["metadata"]["name"] for kind in (COMPOSITE, LEAF) for each in cluster.list(kind))

    def writes(method):
        ours = f"/apis/{keys.API_VERSION}/namespaces/{cluster.namespace}/"
        return [write for write in proxy.writes if write.method == method and write.path.startswith(ours)]

    async def scene():
        cluster.create_all([workload("w", part("r", 1, part("m", 1, part("a", 2)))), *workload_pods("w", "a", 1)])
        proxy.inject(Fault.ERROR, lambda request: request.is_write, times=3)
        proxy.inject(Fault.LOST_REPLY, lambda request: request.is_write and request.path.endswith("/podgroups"))
        async with watching(proxy.kubeconfig, OURS):
            await eventually(lambda: len(names()) == 3 and cluster.events("FailedGroupWrite"))
        created = [
            write.json()["spec"]["workloadRef"]["templateName"] for write in writes("POST") if write.status == 201
        ]
        assert created == ["r", "m", "a"]

        [leaf] = cluster.list(LEAF)
        copy = group("copy", 1)
        copy["metadata"] |= {key: leaf["metadata"][key] for key in ("labels", "annotations", "ownerReferences")}
        cluster.create(copy)
        proxy.requests.clear()
        async with watching(proxy.kubeconfig, OURS, kopf=True):
            cluster.patch(LEAF, leaf["metadata"]["name"], {"spec": {"schedulingPolicy": {"gang": {"minCount": 1}}}})
            await eventually(lambda: cluster.get(LEAF, leaf["metadata"]["name"])["spec"] == leaf["spec"])
            cluster.delete("Pod", "a-0")
            await eventually(lambda: names() == ["copy"])
        assert [len(writes(method)) for method in ("POST", "PATCH", "DELETE")] == [0, 1, 3]

    asyncio.run(scene())


@pytest.mark.parametrize(("kopf", "sweep"), [(True, 3600), (False, 0.1)], ids=["by kopf", "by the sweep"])
def test_a_workload_that_comes_after_its_pods_is_reconciled(cluster, proxy, monkeypatch, kopf, sweep):
    monkeypatch.setattr(derived_groups, "SWEEP_SECONDS", sweep)

    async def scene():
        cluster.create_all(workload_pods("w", "a", 1))
        async with watching(proxy.kubeconfig, OURS, kopf=kopf):
            cluster.create(workload("w", part("r", 1, part("a", 1))))
            await eventually(lambda: len(cluster.list(COMPOSITE)) == len(cluster.list(LEAF)) == 1)

    asyncio.run(scene())


GANG = {"gang": {"minCount": 2}}
TEMPLATES = {"podGroupTemplates": [part("a", 2)]}
WHOLE = {"schedulingPolicy": GANG, "disruptionMode": {"all": {}}}
NATIVE = {
    "v1alpha1": {WORKLOAD: {"podGroups": [{"name": "a", "policy": GANG}]}},
    "v1alpha2": {WORKLOAD: TEMPLATES, LEAF: WHOLE | {"disruptionMode": "PodGroup"}},
    "v1beta1": {WORKLOAD: TEMPLATES, LEAF: WHOLE},
    "v1alpha3": {
        WORKLOAD: TEMPLATES,
        LEAF: WHOLE | {"parentCompositePodGroupName": "listed"},
        COMPOSITE: {"schedulingPolicy": {"gang": {"minGroupCount": 1}}},
    },
}


@pytest.mark.parametrize("version", NATIVE)
def test_kubernetes_own_kinds_are_listed_and_watched_in_every_version(sandbox, version):
    """The server drops the pods' fields that name these kinds, so the pods are put straight into the world."""

    def objects(name):
        metadata = {"name": name, "namespace": scenario.NAMESPACE}
        return [{"kind": kind, "metadata": metadata, "spec": spec} for kind, spec in NATIVE[version].items()]

    async def scene(proxy):
        async with watching(
            proxy.kubeconfig, (NATIVE_WORKLOAD, NATIVE_LEAF, NATIVE_COMPOSITE), reconcile=False
        ) as world:
            proxy.objects += objects("watched")
            for name in ("listed", "watched"):
                world.put(scenario.record(scenario.pod(name, workloadRef={"name": name, "podGroup": "a"})))
                world.put(scenario.record(scenario.pod(f"{name}-2", schedulingGroup={"podGroupName": name})))
            last = Ref(NATIVE_LEAF, scenario.NAMESPACE, "watched")
            await eventually(lambda: len(world.forest.derived.asked) == 2)
            await eventually(lambda: LEAF not in NATIVE[version] or world.forest.group(last))
            return world

    with NativeProxy(sandbox, version, objects("listed")) as proxy:
        world = asyncio.run(scene(proxy))
    derive_offline(world)
    leaves = {world.pods[uid].name: world.forest.group(leaf) for uid, leaf in world.forest.leaf_of.items()}
    assert [leaves[name].minimum for name in ("listed", "watched")] == [2, 2]
    for blueprint in world.forest.derived.blueprints.values():
        assert blueprint.leaf.manifest()["metadata"]["ownerReferences"][0]["apiVersion"] == proxy.api_version
    for name in ("listed-2", "watched-2") if LEAF in NATIVE[version] else ():
        assert (leaves[name].ref.kind, leaves[name].minimum, leaves[name].disrupt_all) == (NATIVE_LEAF, 2, True)
        assert len(list(world.forest.lineage(leaves[name].ref))) == 1 + (COMPOSITE in NATIVE[version])
