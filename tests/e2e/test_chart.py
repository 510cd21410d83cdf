"""The Helm chart on a real server of its own. No image is run, so the test starts the operator as the pod would."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from py_scheduler.kube import access
from py_scheduler.kube.resources import CRDS, LEASES, POD_GROUPS, PODS
from py_scheduler.sandbox import binaries
from py_scheduler.sandbox.control_plane import Sandbox
from tests.support import deployment
from tests.support.cluster import Cluster, group, members
from tests.support.operator import Operator

ROOT = Path(__file__).parents[2]
CHART = ROOT / "charts" / "py-scheduler"


@pytest.fixture
def helm(tmp_path):
    def run(*arguments, check=True):
        command = [binaries.find("helm", "kubernetes-helm==4.2.0"), *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, env={"HOME": str(tmp_path)})
        assert (done.returncode == 0) == check, done.stderr
        return done.stdout if check else done.stderr

    return run


def by_name(text):
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.load_all(text, yaml.CSafeLoader) if each}


def test_install_upgrade_and_uninstall(helm, tmp_path):
    older = shutil.copytree(CHART, tmp_path / "older")
    definition = older / "files" / "crds" / "podgroups.yaml"
    definition.write_text(definition.read_text().replace("pypg", "formerly"))
    (values := tmp_path / "values.json").write_text(json.dumps({"config": {"profiles": [{"schedulerName": "gangs"}]}}))
    with Sandbox(crds=False, controller_manager=False, kubelet=False) as sandbox:
        where = "--kubeconfig", sandbox.kubeconfig, "--namespace", "platform"
        client = sandbox.client
        helm("install", "ml", older, "--create-namespace", *where)
        assert "formerly" in client.get(CRDS, str(POD_GROUPS))["spec"]["names"]["shortNames"]
        helm("upgrade", "ml", CHART, "--values", values, *where)
        assert "pypg" in client.get(CRDS, str(POD_GROUPS))["spec"]["names"]["shortNames"]

        spec = client.get("Deployment", "ml-py-scheduler", namespace="platform")["spec"]["template"]["spec"]
        data = client.get("ConfigMap", spec["volumes"][0]["configMap"]["name"], namespace="platform")["data"]
        (tmp_path / "config.yaml").write_text(data["config.yaml"])
        [container] = spec["containers"]
        flags = [
            each.replace(container["volumeMounts"][0]["mountPath"], str(tmp_path)) for each in container["args"][1:]
        ]
        account = sandbox.service_account_kubeconfig("platform", spec["serviceAccountName"])
        deployment.once_allowed(account, [("list", PODS), access.Need("create", LEASES, namespace="platform")])
        operator = Operator(sandbox, account, *(flag for flag in flags if not flag.startswith("--http-address")))
        with Cluster(sandbox) as cluster:
            operator.wait_for("ready")
            cluster.add_nodes(1)
            cluster.create_all([group("job", 2), *members("job", 2, schedulerName="gangs")])
            cluster.wait_until(lambda: len(cluster.placements()) == 2)
            assert client.get(LEASES, "py-scheduler", namespace="platform")["spec"]["holderIdentity"]
            metrics = client.run(client.api.send("GET", "/metrics", accept="text/plain")).decode()
            assert 'flow_schema="ml-py-scheduler-lease",priority_level="leader-election"' in metrics
            assert operator.stop() == 0 and not operator.logged(level="warning")

            helm("uninstall", "ml", *where)
            assert cluster.get("PodGroup", "job") and not client.find("ClusterRole", "ml-py-scheduler")
            helm("install", "ml", CHART, *where)

            # What another has written, as the operator does to an older CRD, is Helm's to change only by force.
            edit = '{"spec": {"names": {"shortNames": ["edited"]}}}'
            cluster.kubectl("patch", "crd", str(POD_GROUPS), "--type=merge", "--patch", edit)
            assert "conflict" in helm("upgrade", "ml", CHART, *where, check=False)
            helm("upgrade", "ml", CHART, "--force-conflicts", *where)
            assert "pypg" in client.get(CRDS, str(POD_GROUPS))["spec"]["names"]["shortNames"]


def test_the_chart_and_the_manifests_agree(helm):
    charted = by_name(helm("template", "py-scheduler", CHART, "--namespace", "py-scheduler"))
    plain = by_name(deployment.rendered())
    del plain["Namespace", "py-scheduler"]
    [hashed] = [key for key in plain if key[0] == "ConfigMap"]
    configurations = plain.pop(hashed), charted.pop(("ConfigMap", "py-scheduler-config"))
    assert (
        len({json.dumps(yaml.safe_load(each["data"]["config.yaml"]), sort_keys=True) for each in configurations}) == 1
    )

    def comparable(objects):
        """Without what only Helm has."""
        own = {"app.kubernetes.io/instance", "imagePullPolicy", "checksum/config"}
        own |= {"helm.sh/resource-policy", "argocd.argoproj.io/sync-options"}
        text = json.dumps([objects[key] for key in sorted(objects)]).replace(hashed[1], "py-scheduler-config")
        return json.loads(text, object_hook=lambda it: {k: v for k, v in it.items() if k not in own and v != {}})

    assert comparable(charted) == comparable(plain)
    assert ("CustomResourceDefinition", str(POD_GROUPS)) in plain
    assert "runAsUser" not in json.dumps(plain["Deployment", "py-scheduler"])


def test_monitoring_is_optional_and_a_misspelt_value_is_refused(helm):
    switches = ",".join(f"{part}.enabled=true" for part in ("serviceMonitor", "prometheusRule", "dashboard"))
    found = by_name(helm("template", "py-scheduler", CHART, "--set", switches))
    monitoring = deployment.MANIFESTS / "monitoring"
    assert found["PrometheusRule", "py-scheduler"]["spec"] == yaml.safe_load((monitoring / "alerts.yaml").read_text())
    [dashboard] = found["ConfigMap", "py-scheduler-dashboard"]["data"].values()
    assert dashboard == (monitoring / "dashboard.json").read_text()
    monitor, service = found["ServiceMonitor", "py-scheduler"]["spec"], found["Service", "py-scheduler-metrics"]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
    assert "replicas" in helm("template", "a", CHART, "--set", "replicas=3", check=False)


def test_a_value_can_be_taken_away_with_null(helm):
    names = "priorityClassName", "config", "extraArgs", "podLabels", "podAnnotations", "resources", "affinity"
    found = by_name(helm("template", "py-scheduler", CHART, "--set", ",".join(f"{name}=null" for name in names)))
    assert "priorityClassName" not in found["Deployment", "py-scheduler"]["spec"]["template"]["spec"]
    assert ("ResourceQuota", "py-scheduler") not in found
    assert "leaderElect: true" in found["ConfigMap", "py-scheduler-config"]["data"]["config.yaml"]


def test_the_hosted_workflow_passes_actionlint():
    workflows = list(ROOT.glob(".github/workflows/*.yaml"))
    done = subprocess.run(
        [binaries.find("actionlint", "actionlint==1.7.12"), *workflows], capture_output=True, text=True
    )
    assert workflows and done.returncode == 0, done.stdout
