"""Runs the real controllers beside a sandbox, each with its own CRD, roles and webhooks."""

import subprocess
from dataclasses import dataclass, field

import yaml

from py_scheduler.kube.resources import Resource
from py_scheduler.model import keys
from tests.integration import inputs
from tests.support import owners
from tests.support.cluster import pod
from tests.support.waiting import wait_until
from tests.support.webhooks import Endpoint, wait_for_webhook

RIGHTS = ("Namespace", "ServiceAccount", "Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding")


@dataclass(frozen=True)
class Project:
    name: str  # as in its variables
    resource: Resource
    configuration_version: str
    sample: dict  # an object that its webhooks accept
    defaulted: str  # a field of the sample's spec that they fill in
    settings: dict = field(default_factory=dict)  # more of its configuration


PROJECTS = (
    Project(
        "JOBSET",
        owners.JOBSETS,
        "config.jobset.x-k8s.io/v1alpha1",
        owners.jobset("a", owners.replicated("a", 1, 1)),
        "network",
    ),
    Project(
        "LWS",
        owners.LEADER_WORKER_SETS,
        "config.lws.x-k8s.io/v1alpha1",
        owners.leader_worker_set("a", 1, 2),
        "networkConfig",
    ),
)
KUEUE = Project(
    "KUEUE",
    Resource("kueue.x-k8s.io", "v1beta2", "clusterqueues", "ClusterQueue", namespaced=False),
    "config.kueue.x-k8s.io/v1beta2",
    pod("a", labels={keys.KUEUE_QUEUE: "any"}),
    "schedulingGates",
    {
        "integrations": {"frameworks": ["batch/job", "pod"]},
        "featureGates": {"VisibilityOnDemand": False},  # that server would listen on every address
        # Without this it needs files in /etc. It still serves the certificate that we put in its directory.
        "internalCertManagement": {"enable": True},
    },
)


def start(sandbox, project):
    """Returns once its webhooks answer. From then on `sandbox.check()` fails if it has exited."""
    client, objects = sandbox.client, _read(sandbox, inputs.manifests(project.name))

    def of(*kinds):
        found = [each for kind in kinds for each in objects if each["kind"] == kind]
        assert found, f"{project.name}_MANIFESTS has no {' or '.join(kinds)}"
        return found

    endpoint = Endpoint(sandbox.directory / project.name)
    for definition in of("CustomResourceDefinition"):
        if conversion := definition["spec"].get("conversion", {}).get("webhook"):
            conversion["clientConfig"] = endpoint.client_config("/convert")
        client.create(definition)
    for each in of(*RIGHTS, "Secret"):
        client.create(each)
    kind = project.resource.kind
    wait_until(lambda: client.run(client.api.serves(project.resource)), f"the CRD of {kind}")

    [deployment] = of("Deployment")
    account = deployment["metadata"]["namespace"], deployment["spec"]["template"]["spec"]["serviceAccountName"]
    (configuration := endpoint.directory / "config.yaml").write_text(yaml.safe_dump(_configuration(project, endpoint)))
    flags = [f"--kubeconfig={sandbox.service_account_kubeconfig(*account)}", f"--config={configuration}"]
    process = sandbox.components[kind] = sandbox.start(kind, [inputs.binary(project.name), *flags])

    for registration in of("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"):
        for webhook in registration["webhooks"]:
            webhook["clientConfig"] = endpoint.client_config(webhook["clientConfig"]["service"]["path"])
        registration["metadata"]["name"] += "-local"  # or Kueue would write its own authority into it
        client.create(registration)
    wait_for_webhook(
        client,
        project.sample,
        lambda created: project.defaulted in created["spec"],
        details=lambda: process.log.read_text()[-2000:],
    )


def _read(sandbox, path):
    if path.is_dir():
        text = subprocess.run([sandbox.kubectl, "kustomize", path], stdout=subprocess.PIPE, check=True).stdout
    else:
        text = path.read_bytes()
    return [each for each in yaml.load_all(text, yaml.CSafeLoader) if each]


def _configuration(project, endpoint):
    """By default both listen on every address. Here the webhook is on loopback, and "0" turns the other ports off."""
    return {
        "apiVersion": project.configuration_version,
        "kind": "Configuration",
        "webhook": {"host": endpoint.host, "port": endpoint.port, "certDir": str(endpoint.directory)},
        "metrics": {"bindAddress": "0"},
        "health": {"healthProbeBindAddress": "0"},
        "leaderElection": {"leaderElect": False},
        "internalCertManagement": {"enable": False},
        **project.settings,
    }
