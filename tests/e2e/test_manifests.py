"""manifests/ on the real server. No image is built or run here."""

import yaml

from py_scheduler.cli.run import command
from py_scheduler.kube import access
from py_scheduler.kube.access import Need
from py_scheduler.kube.api import Api, Resource
from py_scheduler.kube.connection import connect
from py_scheduler.kube.crds import install_crds
from py_scheduler.kube.lease import Lease
from py_scheduler.kube.resources import CRDS, FAIR_QUEUES, LEASES, NODES, POD_GROUPS, PODS, WORKLOADS
from py_scheduler.model.settings import LeaderElection
from tests.support.deployment import MANIFESTS
from tests.support.transport import in_loop


def test_the_manifests_are_valid_and_the_pod_is_restricted(cluster, operator_kubeconfig):
    applied = cluster.kubectl("apply", "--dry-run=server", "-k", MANIFESTS, "-o", "yaml")
    objects = {each["kind"]: each for each in yaml.safe_load(applied.stdout)["items"]}
    spec = objects["Deployment"]["spec"]["template"]["spec"]
    assert spec["volumes"][0]["configMap"]["name"] == objects["ConfigMap"]["metadata"]["name"]
    # With no host it listens in both address families, and so the probes also reach it in an IPv6 cluster.
    [container] = spec["containers"]
    flags = command.make_context("run", container["args"][1:], resilient_parsing=True).params
    assert flags["http_address"] == ("", container["ports"][0]["containerPort"])
    # The namespace enforces the restricted Pod Security Standard.
    admitted = cluster.run(
        cluster.api.create(PODS.path("py-scheduler"), {"metadata": {"name": "a"}, "spec": spec}, dry_run=True)
    )
    assert admitted["spec"]["priority"] == 2_000_000_000


@in_loop
async def test_the_service_account_can_lead_and_no_more_than_it_needs(operator_kubeconfig):
    forbidden = [
        Need("list", Resource("", "v1", "secrets", "Secret")),
        Need("create", PODS),
        Need("patch", NODES),
        Need("patch", WORKLOADS),
        Need("patch", CRDS, name="jobsets.jobset.x-k8s.io"),
        Need("delete", CRDS, name=str(POD_GROUPS)),
        Need("update", LEASES, namespace="kube-system", name="kube-scheduler"),
    ]
    async with Api(connect(operator_kubeconfig)) as api:
        needed = [
            Need("create", PODS, "binding"),
            Need("patch", POD_GROUPS, "status"),
            Need("patch", CRDS, name=str(WORKLOADS)),
        ]
        assert await access.denied(api, needed + forbidden) == forbidden
        await install_crds(api)
        lease = Lease(api, LeaderElection())
        await lease.acquire()
        await lease.release()
        assert (await api.get(LEASES.path("py-scheduler", "py-scheduler")))["spec"]["holderIdentity"] == ""


def test_editors_may_write_groups_but_not_their_status(cluster, operator_kubeconfig):
    def rights(role):
        rules = [rule for rule in cluster.get("ClusterRole", role)["rules"] if POD_GROUPS.group in rule["apiGroups"]]
        return {(verb, resource) for rule in rules for verb in rule["verbs"] for resource in rule["resources"]}

    cluster.wait_until(lambda: {("create", "podgroups"), ("list", "workloads")} <= rights("edit"))
    assert {verb for verb, _ in rights("view")} == {"get", "list", "watch"}
    assert not any("/" in resource for _, resource in rights("edit"))


def test_everyone_may_read_fair_queues_and_no_shipped_role_for_users_may_write_them(cluster, operator_kubeconfig):
    def may(verb):
        user = "--as=someone", "--as-group=system:authenticated"
        return cluster.kubectl("auth", "can-i", verb, str(FAIR_QUEUES), *user, check=False).stdout.strip() == "yes"

    cluster.create(
        {
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": cluster.namespace},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "admin"},
            "subjects": [{"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": "someone"}],
        }
    )
    cluster.wait_until(
        lambda: cluster.kubectl("auth", "can-i", "create", "pypg", "--as=someone", check=False).returncode == 0
    )
    assert [verb for verb in ("list", "create", "update", "patch", "delete") if may(verb)] == ["list"]
