import pytest

from py_scheduler.kube.resources import LEASES
from py_scheduler.sandbox.control_plane import Sandbox
from tests.support import deployment
from tests.support.attached import Attached, Guest
from tests.support.cluster import Cluster
from tests.support.operator import SHORT_LEASE, Operator, configuration
from tests.support.proxy import Proxy


@pytest.fixture(scope="session")
def deployed(request):
    """The kubeconfig given with --deployed. Tests then use that cluster and its scheduler, and start neither."""
    return request.config.getoption("deployed")


@pytest.fixture(scope="session")
def sandbox(deployed):
    """This process's control plane, with our CRDs, the controller manager and the simulated kubelet."""
    with Attached(deployed) if deployed else Sandbox(crds=True, device_gates=True) as sandbox:
        yield sandbox


@pytest.fixture(scope="session")
def new_cluster(sandbox, deployed):
    return lambda: (Guest if deployed else Cluster)(sandbox)


@pytest.fixture
def cluster(sandbox, new_cluster, deployed):
    """An admin's client in a fresh namespace, on a cluster with no nodes and no pods."""
    sandbox.check()
    with new_cluster() as cluster:
        if not deployed:
            cluster.remove_queues()
        yield cluster


@pytest.fixture
def proxy(sandbox):
    with Proxy(sandbox) as proxy:
        yield proxy


@pytest.fixture(scope="session")
def operator_kubeconfig(sandbox, deployed):
    """The kubeconfig of the ServiceAccount in manifests/."""
    return None if deployed else deployment.operator_kubeconfig(sandbox)


@pytest.fixture(scope="module")
def shared_operator(sandbox, operator_kubeconfig, deployed):
    """Call it with flags to start one operator for all the tests of a file."""
    started = []

    def start(*flags):
        if deployed:
            return None
        started.append(Operator(sandbox, operator_kubeconfig, *flags))
        started[-1].wait_for("ready")
        return started[-1]

    yield start
    for each in started:
        each.kill()
        assert not each.logged(level="error") and "internal error" not in each.output


@pytest.fixture
def operator(cluster, operator_kubeconfig, deployed):
    """Call it with flags to start `py-scheduler run` under the shipped RBAC. It returns once the operator is ready.

    With `through=proxy` its requests pass the proxy. With `ready=False` it returns at once.
    """
    started = []

    def start(*flags, through=None, ready=True, **how):
        if deployed:
            assert not (flags or through or how), "a deployed scheduler has the shipped settings"
            return None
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


@pytest.fixture
def election(cluster, tmp_path):
    """The flag of a configuration that elects a leader, on a short Lease."""
    yield configuration(tmp_path / "config", leaderElection=SHORT_LEASE)
    cluster.delete(LEASES, "py-scheduler", namespace="py-scheduler")
