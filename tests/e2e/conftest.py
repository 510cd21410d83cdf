import pytest

from py_scheduler.sandbox.control_plane import Sandbox
from tests.support import deployment
from tests.support.cluster import Cluster
from tests.support.proxy import Proxy


@pytest.fixture(scope="session")
def sandbox():
    """This process's control plane, with our CRDs, the controller manager and the simulated kubelet."""
    with Sandbox(crds=True) as sandbox:
        yield sandbox


@pytest.fixture
def cluster(sandbox):
    """An admin's client in a fresh namespace, on a cluster with no nodes and no pods."""
    sandbox.check()
    with Cluster(sandbox) as cluster:
        yield cluster


@pytest.fixture
def proxy(sandbox):
    with Proxy(sandbox) as proxy:
        yield proxy


@pytest.fixture(scope="session")
def operator_kubeconfig(sandbox):
    """The kubeconfig of the ServiceAccount in manifests/."""
    return deployment.operator_kubeconfig(sandbox)
