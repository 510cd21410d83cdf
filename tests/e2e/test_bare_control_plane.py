"""What would disturb the shared control plane: installing CRDs, and restarting the API server."""

import asyncio

import pytest

from py_scheduler.kube.api import Api
from py_scheduler.kube.connection import connect
from py_scheduler.kube.crds import install_crds
from py_scheduler.kube.informer import Informer
from py_scheduler.kube.resources import CRDS, NODES, POD_GROUPS, WORKLOADS
from py_scheduler.kube.schema_parts import REVISION, REVISION_ANNOTATION
from py_scheduler.model.errors import Failure
from py_scheduler.sandbox.control_plane import Sandbox
from tests.support.proxy import Fault, Proxy
from tests.support.transport import Store, api_of, in_loop, running
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def bare():
    with Sandbox(controller_manager=False, kubelet=False) as sandbox:
        yield sandbox


@in_loop
async def test_crds_are_installed_and_upgraded_but_never_downgraded(bare):
    def mark(resource, revision):
        patch = {
            "metadata": {"annotations": {REVISION_ANNOTATION: str(revision)}},
            "spec": {"names": {"categories": ["x"]}},
        }
        bare.client.patch(CRDS, str(resource), patch)

    def state(resource):
        crd = bare.client.get(CRDS, str(resource))
        return int(crd["metadata"]["annotations"][REVISION_ANNOTATION]), crd["spec"]["names"]["categories"]

    with Proxy(bare) as proxy:
        async with api_of(proxy) as admin, Api(connect(bare.service_account_kubeconfig("default", "nobody"))) as nobody:
            with pytest.raises(Failure, match=r"missing CRDs.*workloads\.scheduling.*kubectl apply -f crds/"):
                await install_crds(nobody)

            proxy.inject(Fault.LOST_REPLY, lambda request: request.is_write)
            await asyncio.gather(install_crds(admin), install_crds(admin))
            assert bare.client.list(POD_GROUPS) == []

            mark(WORKLOADS, REVISION + 1)
            mark(POD_GROUPS, REVISION - 1)
            await install_crds(nobody)
            await install_crds(admin)
            assert state(WORKLOADS) == (REVISION + 1, ["x"])
            assert state(POD_GROUPS) == (REVISION, ["py-scheduler"])

            proxy.requests.clear()
            await install_crds(admin)
            assert not proxy.writes


@in_loop
async def test_an_informer_and_its_token_outlive_a_restart_of_the_api_server(bare):
    bare.add_nodes(2)
    kubeconfig = bare.service_account_kubeconfig("default", "reader")
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"}
    subjects = [{"kind": "ServiceAccount", "name": "reader", "namespace": "default"}]
    bare.client.create(
        {"kind": "ClusterRoleBinding", "metadata": {"name": "reader"}, "roleRef": role, "subjects": subjects}
    )
    store = Store()
    async with Api(connect(kubeconfig)) as api:
        informer = Informer(api, NODES, store)
        async with running(informer.run()):
            await eventually(lambda: store.names == ["node-0", "node-1"])
            bare.restart_api_server()
            bare.client.delete("Node", "node-0")
            bare.add_nodes(1, start=2)
            await eventually(lambda: store.names == ["node-1", "node-2"] and informer.healthy)
