"""Users with fewer rights than an admin."""

from py_scheduler.kube import access
from py_scheduler.kube.resources import NODES, POD_GROUPS, PODS
from tests.support.deployment import once_allowed

RBAC = "rbac.authorization.k8s.io"


def _with_role(cluster, kind, role, need):
    name = f"{cluster.namespace}-{role}"
    cluster.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}})
    cluster.create(
        {
            "apiVersion": f"{RBAC}/v1",
            "kind": kind,
            "metadata": {"name": name},
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": cluster.namespace}],
        }
    )
    return once_allowed(cluster.sandbox.service_account_kubeconfig(cluster.namespace, name), [need])


def editor(cluster):
    """The kubeconfig of a user with `edit` in the cluster's namespace."""
    return _with_role(cluster, "RoleBinding", "edit", access.Need("list", POD_GROUPS, namespace=cluster.namespace))


def reader(cluster):
    return _with_role(cluster, "ClusterRoleBinding", "py-scheduler-reader", access.Need("list", NODES))


def pod_viewer(cluster):
    """The kubeconfig of a user who may list the pods of the cluster's namespace, and none of our groups."""
    role, rule = f"{cluster.namespace}-pods", {"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}
    cluster.create({"apiVersion": f"{RBAC}/v1", "kind": "ClusterRole", "metadata": {"name": role}, "rules": [rule]})
    return _with_role(cluster, "RoleBinding", role, access.Need("list", PODS, namespace=cluster.namespace))
