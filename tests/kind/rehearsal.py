"""Runs suite.sh with no Docker, on a sandbox that is set up like the kind cluster.

It has ServiceAccount admission, an admin with a client certificate, kube-scheduler, a node that is there beforehand,
and a DaemonSet. It also limits the system priority classes, as GKE does. `kubectl apply -k` must get the Deployment's
pods onto that node; local processes with their arguments, configuration and RBAC then play them.
Arguments go to pytest.
"""

import base64
import json
import os
import subprocess
import sys
from pathlib import Path

import trustme

from py_scheduler.kube.resources import EVENTS, NODES, PODS
from py_scheduler.sandbox.control_plane import Sandbox
from py_scheduler.sandbox.nodes import node
from tests.support import deployment
from tests.support.cluster import owner, pod
from tests.support.operator import Operator
from tests.support.waiting import wait_until

CRITICAL = {"scopeName": "PriorityClass", "operator": "In", "values": ["system-cluster-critical"]}
VERSION = {"apiVersion": "apiserver.config.k8s.io/v1"}
QUOTA = VERSION | {
    "kind": "ResourceQuotaConfiguration",
    "limitedResources": [{"resource": "pods", "matchScopes": [CRITICAL]}],
}
ADMISSION = VERSION | {"kind": "AdmissionConfiguration", "plugins": [{"name": "ResourceQuota", "configuration": QUOTA}]}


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
            (admission := self.directory / "admission.json").write_text(json.dumps(ADMISSION))
            flags += [f"--client-ca-file={clients}", f"--admission-control-config-file={admission}"]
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


def install(sandbox, env):
    """Returns the Deployment's pods, once they are bound and would let their node be drained."""
    subprocess.run(["kubectl", "apply", "-k", deployment.MANIFESTS], env=env, check=True)

    def bound():
        pods = sandbox.client.list(PODS, namespace="py-scheduler", fields="spec.nodeName=control-plane")
        return len(pods) == 2 and pods

    def events():
        return "\n".join(each["note"] for each in sandbox.client.list(EVENTS, namespace="py-scheduler"))

    pods = wait_until(bound, "the Deployment's pods", details=events)
    drain = ["drain", "control-plane", "--dry-run=client", "--pod-selector=app.kubernetes.io/name=py-scheduler"]
    subprocess.run(["kubectl", *drain], env=env, check=True)
    return pods


def play(sandbox, pods):
    spec = pods[0]["spec"]
    [source] = (each["configMap"]["name"] for each in spec["volumes"] if each["name"] == "config")
    for name, text in sandbox.client.get("ConfigMap", source, namespace="py-scheduler")["data"].items():
        (sandbox.directory / name).write_text(text)
    [container] = spec["containers"]
    [mount] = (each["mountPath"] for each in container["volumeMounts"] if each["name"] == "config")
    flags = [flag.replace(mount, str(sandbox.directory)) for flag in container["args"][1:]]
    flags = [flag for flag in flags if not flag.startswith("--http-address")]
    kubeconfig = sandbox.service_account_kubeconfig("py-scheduler", spec["serviceAccountName"])
    replicas = [Operator(sandbox, kubeconfig, *flags) for _ in pods]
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
        env = os.environ | {
            "PATH": f"{sandbox.kubectl.parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHON": sys.executable,
            "KUBECONFIG": str(sandbox.certified_kubeconfig()),
            "KUBECACHEDIR": str(sandbox.directory / "kubectl-cache"),
        }
        replicas = play(sandbox, install(sandbox, env))
        suite = [Path(__file__).with_name("suite.sh"), env["KUBECONFIG"], *arguments]
        wrong = ["the tests failed"] if subprocess.run(suite, env=env).returncode else []
        if (nodes := [each["metadata"]["name"] for each in sandbox.client.list(NODES)]) != ["control-plane"]:
            wrong.append(f"the nodes afterwards are {nodes}")
        if sandbox.client.find(PODS, "resident") != resident:
            wrong.append("a pod of the real node was touched")
        return wrong + [each.output for each in replicas if not each.alive or each.logged(level="error")]


if __name__ == "__main__":
    sys.exit("\n".join(rehearse(*sys.argv[1:])) or None)
