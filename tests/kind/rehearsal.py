"""Runs suite.sh with no Docker, on a sandbox that is set up like the kind cluster.

It has ServiceAccount admission, an admin with a client certificate, kube-scheduler, a node that is there beforehand,
and a DaemonSet. The Deployment's replicas are local processes with its arguments, configuration and RBAC.
Arguments go to pytest.
"""

import base64
import os
import subprocess
import sys
from pathlib import Path

import trustme

from py_scheduler.kube.resources import NODES, PODS
from py_scheduler.sandbox.control_plane import Sandbox
from py_scheduler.sandbox.nodes import node
from tests.support import deployment
from tests.support.cluster import owner, pod
from tests.support.operator import Operator
from tests.support.waiting import wait_until


class KindLike(Sandbox):
    authority = trustme.CA()

    def certified_kubeconfig(self):
        admin = self.authority.issue_cert("admin", common_name="admin", organization_name="system:masters")
        parts = {"client-certificate-data": admin.cert_chain_pems[0], "client-key-data": admin.private_key_pem}
        user = {field: base64.b64encode(part.bytes()).decode() for field, part in parts.items()}
        return self.write_kubeconfig("certified", user)

    def _launch(self, name, *flags):
        if name == "kube-apiserver":
            self.authority.cert_pem.write_to_path(clients := self.directory / "clients.crt")
            flags = [flag.replace("plugins=ServiceAccount,", "plugins=") for flag in flags]
            flags.append(f"--client-ca-file={clients}")
        super()._launch(name, *flags)


def add_residents(sandbox):
    client = sandbox.client
    client.create(node("control-plane", gpus=0))
    template = pod("", schedulerName="default-scheduler", tolerations=[{"operator": "Exists"}])
    daemons = owner("DaemonSet", "network", template)
    daemons["metadata"]["namespace"] = "kube-system"
    client.create(daemons)
    sandbox.start_kube_scheduler()
    return client.create(pod("resident", nodeName="control-plane"))


def start_replicas(sandbox):
    [config], [spec] = deployment.shipped("ConfigMap"), (each["spec"] for each in deployment.shipped("Deployment"))
    for name, text in config["data"].items():
        (sandbox.directory / name).write_text(text)
    [container] = spec["template"]["spec"]["containers"]
    [mount] = (each["mountPath"] for each in container["volumeMounts"] if each["name"] == "config")
    flags = [flag.replace(mount, str(sandbox.directory)) for flag in container["args"][1:]]
    flags = [flag for flag in flags if not flag.startswith("--http-address")]
    kubeconfig = deployment.operator_kubeconfig(sandbox)
    replicas = [Operator(sandbox, kubeconfig, *flags) for _ in range(spec["replicas"])]
    wait_until(
        lambda: any(each.logged("ready") for each in replicas),
        timeout=60,
        details=lambda: "".join(each.output for each in replicas),
    )
    return replicas


def rehearse(*arguments):
    """Returns what went wrong."""
    with KindLike(kubelet=False, crds=True) as sandbox:
        resident = add_residents(sandbox)
        replicas = start_replicas(sandbox)
        env = {"PATH": f"{sandbox.kubectl.parent}{os.pathsep}{os.environ['PATH']}", "PYTHON": sys.executable}
        env["KUBECACHEDIR"] = str(sandbox.directory / "kubectl-cache")
        suite = [Path(__file__).with_name("suite.sh"), sandbox.certified_kubeconfig(), *arguments]
        wrong = ["the tests failed"] if subprocess.run(suite, env=os.environ | env).returncode else []
        if (nodes := [each["metadata"]["name"] for each in sandbox.client.list(NODES)]) != ["control-plane"]:
            wrong.append(f"the nodes afterwards are {nodes}")
        if sandbox.client.find(PODS, "resident") != resident:
            wrong.append("a pod of the real node was touched")
        return wrong + [each.output for each in replicas if not each.alive or each.logged(level="error")]


if __name__ == "__main__":
    sys.exit("\n".join(rehearse(*sys.argv[1:])) or None)
