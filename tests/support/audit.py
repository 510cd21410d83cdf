"""A sandbox whose API server records one user's requests, so that they can be counted and timed from outside."""

import json
import tempfile
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from py_scheduler.sandbox.control_plane import Sandbox


class Request(NamedTuple):
    ended: float  # by the wall clock
    verb: str
    resource: str  # such as pods or pods/binding
    uri: str
    code: int
    body: dict


class Audit:
    """`kubeconfig` is that of the recorded user, who is an admin."""

    def __init__(self, sandbox, log):
        self.kubeconfig = sandbox.service_account_kubeconfig("default", "audited")
        self._log = log
        binding = {
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": "audited"},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": "audited"}],
        }
        sandbox.client.create(binding)

    def take(self):
        """The requests that have ended since the last call."""
        requests = []
        while (line := self._log.readline()).endswith(b"\n"):
            entry = json.loads(line)
            target = entry.get("objectRef", {})
            requests.append(
                Request(
                    datetime.fromisoformat(entry["stageTimestamp"]).timestamp(),
                    entry["verb"],
                    "/".join(target[part] for part in ("resource", "subresource") if part in target),
                    entry["requestURI"],
                    entry["responseStatus"]["code"],
                    entry.get("requestObject", {}),
                )
            )
        self._log.seek(-len(line), 1)  # The server is still writing this line.
        return requests


@contextmanager
def audited_sandbox(*verbs):
    """Gives a control plane without controllers or kubelet, and the `Audit` of requests with these verbs."""
    rule = {"level": "Request", "users": ["system:serviceaccount:default:audited"], "verbs": verbs}
    policy = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": [rule]}
    with tempfile.TemporaryDirectory() as directory:
        policy_file, log_file = Path(directory, "policy.json"), Path(directory, "audit.log")
        policy_file.write_text(json.dumps(policy))
        log_file.touch()
        # The size is in MB, and is so large that the log is never rotated.
        flags = [f"--audit-policy-file={policy_file}", f"--audit-log-path={log_file}", "--audit-log-maxsize=100000"]
        sandbox = Sandbox(controller_manager=False, kubelet=False, crds=True, api_server_flags=flags)
        with sandbox, log_file.open("rb") as log:
            yield sandbox, Audit(sandbox, log)
