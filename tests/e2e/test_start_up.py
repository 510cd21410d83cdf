"""Installing the package, and starting where something is wrong."""

import os
import shutil
import socket
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import yaml

from py_scheduler.kube.resources import CRDS
from py_scheduler.model import keys
from py_scheduler.sandbox.control_plane import Sandbox
from py_scheduler.sandbox.processes import free_port
from tests.support.cluster import group, pod
from tests.support.operator import Operator
from tests.support.waiting import wait_until

CHECKOUT = Path(__file__).parents[2]


def run(*flags):
    command = [sys.executable, "-m", "py_scheduler", "run", f"--http-address=127.0.0.1:{free_port()}", *map(str, flags)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert len(done.stderr.splitlines()) == 1, done.stderr
    return done.returncode, done.stderr


def test_no_cluster(sandbox, tmp_path):
    config = yaml.safe_load(sandbox.kubeconfig.read_text())
    config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{free_port()}"
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    status, line = run("--kubeconfig", tmp_path / "config")
    assert status == 1 and "no answer from the API server" in line


def test_a_bad_kubeconfig(tmp_path):
    (tmp_path / "config").write_text("clusters: [unclosed")
    status, line = run("--kubeconfig", tmp_path / "config")
    assert status == 2 and str(tmp_path / "config") in line


def test_a_missing_permission(cluster):
    cluster.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "nobody"}})
    status, line = run("--kubeconfig", cluster.sandbox.service_account_kubeconfig(cluster.namespace, "nobody"))
    assert status == 1 and "missing permission" in line and "pods/binding" in line


def test_an_address_in_use(sandbox):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, line = run("--kubeconfig", sandbox.kubeconfig, f"--http-address=127.0.0.1:{taken.getsockname()[1]}")
    assert status == 1 and "--http-address" in line


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository with a copy of the package, outside the checkout."""
    path = tmp_path_factory.mktemp("repository")
    shutil.copytree(CHECKOUT / "operator", path / "operator", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(CHECKOUT / name, path)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "Copy"]):
        subprocess.run(["git", *command], cwd=path, check=True)
    return path


@pytest.fixture(scope="module")
def bare_sandbox():
    with Sandbox(controller_manager=False, kubelet=False, crds=False) as sandbox:
        sandbox.add_nodes(1)
        yield sandbox


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout_it_installs_the_crds_and_binds_a_gang(
    source, repository, bare_sandbox, tmp_path
):
    requirement = f"git+{repository.as_uri()}"
    if source == "wheel":
        build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, repository]
        subprocess.run(build, check=True, capture_output=True)
        (requirement,) = tmp_path.glob("*.whl")
    target = tmp_path / "installed"
    install = ["install", "--no-index", "--no-deps", "--no-build-isolation", "--target", target, requirement]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    assert (target / "bin" / "kubectl-py_scheduler").exists()

    client = bare_sandbox.client
    client.run(client.api.delete(CRDS.path()))
    wait_until(lambda: not client.list(CRDS))
    # -S leaves out the link to the checkout that an editable install makes.
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(target), sysconfig.get_path("purelib")])}
    command = [sys.executable, "-S", target / "bin" / "py-scheduler"]
    operator = Operator(bare_sandbox, bare_sandbox.kubeconfig, env=env, command=command)
    try:
        operator.wait_for("ready")
        assert len(client.list(CRDS)) == 4
        names = [f"{source}-{index}" for index in range(2)]
        client.create_all([group(source, 2), *(pod(name, labels={keys.POD_GROUP: source}) for name in names)])
        wait_until(lambda: all(client.get("Pod", name)["spec"].get("nodeName") for name in names))
    finally:
        operator.kill()
