import pytest

from py_scheduler.sandbox.control_plane import Sandbox
from tests.support import deployment
from tests.support.cluster import Cluster
from tests.support.operator import Operator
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


@pytest.fixture
def operator(cluster, operator_kubeconfig):
    """Call it with flags to start `py-scheduler run` under the shipped RBAC. It returns once the operator is ready.

    With `through=proxy` its requests pass the proxy. With `ready=False` it returns at once.
    """
    started = []

    def start(*flags, through=None, ready=True, **how):
        kubeconfig = through.reroute(operator_kubeconfig) if through else operator_kubeconfig
        started.append(Operator(cluster.sandbox, kubeconfig, *flags, **how))
        if ready:
            started[-1].wait_for("ready")
        return started[-1]

    yield start
    for each in started:
        each.kill()
        print(each.output)
        assert "internal error" not in each.output and "cannot handle an object" not in each.output
