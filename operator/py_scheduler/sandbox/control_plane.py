"""Real etcd, kube-apiserver and kube-controller-manager on loopback, for the length of a `with` block."""

import os
import secrets
import shutil
import ssl
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

import yaml

from py_scheduler.kube.api import ApiError, Resource
from py_scheduler.kube.resources import NAMESPACES
from py_scheduler.kube.schema import definitions
from py_scheduler.model.errors import Failure
from py_scheduler.sandbox import binaries, devices
from py_scheduler.sandbox.client import Client
from py_scheduler.sandbox.nodes import fleet
from py_scheduler.sandbox.processes import Process, Processes, free_port

START_SECONDS = 120.0
SERVICE_ACCOUNTS = Resource("", "v1", "serviceaccounts", "ServiceAccount")
# These would find that no real kubelet reports in, and taint the nodes or evict their pods. `silence.py` marks the
# nodes that a user silences.
_NODE_CONTROLLERS = ("nodelifecycle", "nodeipam", "ttl")


class Sandbox:
    """A control plane with RBAC. `client` and `kubeconfig` are an admin's.

    With `crds`, ours are installed before the controller manager starts. Its garbage collector takes up to 30 s to
    notice kinds that are installed later. `device_gates` switches on what Kubernetes 1.36 has on for devices.
    With `etcd_data` it starts on a copy of that directory, which is the `etcd_data` of a sandbox that has stopped.
    """

    def __init__(
        self,
        *,
        controller_manager: bool = True,
        kubelet: bool = True,
        crds: bool = False,
        device_gates: bool = False,
        api_server_flags: Sequence[str] = (),
        etcd_data: Path | None = None,
    ) -> None:
        self._with_controller_manager = controller_manager
        self._with_kubelet = kubelet
        self._with_crds = crds
        self._first_data = etcd_data
        self._gates = ["--feature-gates=" + ",".join(f"{gate}=true" for gate in devices.GATES)] * device_gates
        taint_rules = ["--runtime-config=resource.k8s.io/v1alpha3=true"] * device_gates
        self._api_server_flags = [*self._gates, *taint_rules, *api_server_flags]
        self.token = secrets.token_urlsafe(24)
        self.components: dict[str, Process] = {}

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._processes = Processes()
            stack.callback(self._processes.close)
            self.directory = self._processes.directory
            self.certificate = self.directory / "certs" / "apiserver.crt"
            self._start_storage_and_api()
            self.kubeconfig = self.write_kubeconfig("admin", {"token": self.token})
            self.client = Client(self.kubeconfig)
            stack.callback(self.client.close)
            self._start_the_rest()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def kubectl(self) -> Path:
        return binaries.find("kubectl")

    def check(self) -> None:
        """Fail if a component has exited."""
        for component in self.components.values():
            component.check()

    def add_nodes(self, count: int, **layout: Any) -> list[str]:
        """Create the nodes of `nodes.fleet(count, **layout)`, and return their names."""
        return [created["metadata"]["name"] for created in self.client.create_all(fleet(count, **layout))]

    def add_nodes_with_devices(self, count: int, **layout: Any) -> None:
        """Like `add_nodes`, but the GPUs are devices in ResourceSlices, with NICs beside them."""
        nodes = (each for node in fleet(count, **layout) for each in devices.with_devices(node))
        self.client.create_all([*devices.classes(), *nodes])

    def start(self, name: str, command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> Process:
        """Run any other program for no longer than the sandbox lives."""
        return self._processes.start(name, command, env)

    def write_kubeconfig(self, name: str, user: Mapping[str, Any], *, namespace: str = "default") -> Path:
        cluster = {"server": self.server, "certificate-authority": str(self.certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": name, "user": dict(user)}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": name, "namespace": namespace}}],
            "current-context": "sandbox",
        }
        path = self.directory / f"{name}.kubeconfig"
        path.touch(mode=0o600)
        path.write_text(yaml.safe_dump(config))
        return path

    def service_account_token(self, namespace: str, name: str) -> str:
        """A day's token for a ServiceAccount, which is created, with no rights, if it does not exist."""
        for resource, metadata in ((NAMESPACES, {"name": namespace}), (SERVICE_ACCOUNTS, {"name": name})):
            try:
                self.client.run(self.client.api.create(resource.path(namespace), {"metadata": metadata}))
            except ApiError as error:
                if error.reason != "AlreadyExists":
                    raise
        request = self.client.api.create(
            SERVICE_ACCOUNTS.path(namespace, name, "token"), {"spec": {"expirationSeconds": 86400}}
        )
        return str(self.client.run(request)["status"]["token"])

    def service_account_kubeconfig(self, namespace: str, name: str) -> Path:
        token = self.service_account_token(namespace, name)
        return self.write_kubeconfig(f"{namespace}.{name}", {"token": token}, namespace=namespace)

    def stop_api_server(self) -> None:
        self.components.pop("kube-apiserver").kill()

    def start_api_server(self) -> None:
        """Start the API server, always on the same port and with the same data, and wait until it is ready."""
        # The server writes its self-signed key before it reads the one for ServiceAccount tokens, so one does for both.
        key = self.certificate.with_suffix(".key")
        self._launch(
            "kube-apiserver",
            f"--etcd-servers={self._etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}",
            f"--cert-dir={self.certificate.parent}",
            f"--token-auth-file={self.directory / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--endpoint-reconciler-type=none",
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            "--allow-privileged=true",
            *self._api_server_flags,
        )
        self._wait("kube-apiserver", self._is_ready)

    def restart_api_server(self) -> None:
        self.stop_api_server()
        self.start_api_server()

    def start_kube_scheduler(self, config: Mapping[str, Any] | None = None, *, flags: Sequence[str] = ()) -> Process:
        """Start the real kube-scheduler, without waiting for it. `config`: fields of a KubeSchedulerConfiguration."""
        config = dict(config or {})
        whole = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": False},
            **config,
            "clientConnection": {"kubeconfig": str(self.kubeconfig), **config.get("clientConnection", {})},
        }
        path = self.directory / f"kube-scheduler-{secrets.token_hex(4)}.yaml"
        path.write_text(yaml.safe_dump(whole))
        return self.start(
            "kube-scheduler",
            [binaries.find("kube-scheduler"), f"--config={path}", "--secure-port=0", *self._gates, *flags],
        )

    def _start_storage_and_api(self) -> None:
        (self.directory / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        for attempts_left in (2, 1, 0):  # Another process may take a port between our look and the server's start.
            self.port = free_port()
            self.server = f"https://127.0.0.1:{self.port}"
            try:
                self._start_etcd()
                self.start_api_server()
                return
            except Failure as failure:
                if not attempts_left or "address already in use" not in str(failure):
                    raise
                while self.components:
                    self.components.popitem()[1].kill()

    def _start_etcd(self) -> None:
        self._etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        # etcd refuses to start on other architectures unless told which one it is on.
        env = {"ETCD_UNSUPPORTED_ARCH": "arm64"} if os.uname().machine in ("aarch64", "arm64") else {}
        no_fsync = ["--unsafe-no-fsync"]
        with suppress(OSError):  # Starting it reports that.
            if subprocess.run([binaries.find("etcd"), *no_fsync, "--version"], capture_output=True, env=env).returncode:
                no_fsync = []
        self.etcd_data = self.directory / f"etcd-{self.port}"
        if self._first_data:
            shutil.copytree(self._first_data, self.etcd_data)
        command = [
            str(binaries.find("etcd")),
            f"--data-dir={self.etcd_data}",
            f"--listen-client-urls={self._etcd}",
            f"--advertise-client-urls={self._etcd}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--heartbeat-interval=20",
            "--election-timeout=100",
            f"--quota-backend-bytes={8 << 30}",
            *no_fsync,
        ]
        self.components["etcd"] = self.start("etcd", command, env)
        self._wait("etcd", lambda: _answers(urllib.request.Request(f"{self._etcd}/version")))

    def _start_the_rest(self) -> None:
        client, kubelet_ready = self.client, self.directory / "kubelet.ready"
        if self._with_kubelet:
            command = [
                sys.executable,
                "-P",
                "-m",
                "py_scheduler.sandbox.kubelet",
                str(self.kubeconfig),
                str(kubelet_ready),
            ]
            self.components["kubelet"] = self.start("kubelet", command)
        if self._with_crds:
            client.create_all(definitions().values())
            self._wait("the CRDs", lambda: all(client.each(client.api.serves, definitions())))
        self._wait("the default namespace", lambda: client.find(NAMESPACES, "default"))
        if self._with_controller_manager:
            self._launch(
                "kube-controller-manager",
                f"--kubeconfig={self.kubeconfig}",
                "--controllers=*," + ",".join(f"-{name}" for name in _NODE_CONTROLLERS),
                "--leader-elect=false",
                "--secure-port=0",
                "--kube-api-qps=500",
                "--kube-api-burst=1000",
                f"--flex-volume-plugin-dir={self.directory / 'volume-plugins'}",
                *self._gates,
            )
            self._wait("kube-controller-manager", lambda: client.find(SERVICE_ACCOUNTS, "default"))
        if self._with_kubelet:
            self._wait("the simulated kubelet", kubelet_ready.exists)

    def _launch(self, name: str, *flags: str) -> None:
        self.components[name] = self.start(name, [binaries.find(name), *flags])

    def _is_ready(self) -> bool:
        request = urllib.request.Request(f"{self.server}/readyz", headers={"Authorization": f"Bearer {self.token}"})
        return _answers(request, self.certificate)

    def _wait(self, what: str, ready: Callable[[], object]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not ready():
            self.check()
            if time.monotonic() > deadline:
                raise Failure(f"gave up waiting for {what} after {START_SECONDS:g} s")
            time.sleep(0.05)


def _answers(request: urllib.request.Request, authority: Path | None = None) -> bool:
    try:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if authority:
            tls.load_verify_locations(authority)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls))
        with opener.open(request, timeout=5):
            return True
    except OSError:
        return False
