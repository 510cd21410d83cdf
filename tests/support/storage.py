"""Manifests for claims, volumes and the objects around them."""

from py_scheduler.model import keys, storage

DRIVER = "disk.example.com"
V1 = "storage.k8s.io/v1"


def storage_class(name, provisioner=storage.NO_PROVISIONER, *, waits=True, zones=()):
    topologies = [{"matchLabelExpressions": [{"key": keys.ZONE, "values": list(zones)}]}] if zones else []
    return {
        "apiVersion": V1,
        "kind": "StorageClass",
        "metadata": {"name": name},
        "provisioner": provisioner,
        "volumeBindingMode": "WaitForFirstConsumer" if waits else "Immediate",
        "allowedTopologies": topologies,
    }


def volume(name, of="local", *, size=1, on=(), zones=(), modes=("ReadWriteOnce",), labels=None, source=None, **spec):
    """`size` is in GiB. `on` and `zones` make its node affinity."""
    rules = [
        {"key": key, "operator": "In", "values": list(values)}
        for key, values in ((keys.HOSTNAME, on), (keys.ZONE, zones))
        if values
    ]
    if rules:
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": rules}]}}
    spec |= source or {"csi": {"driver": DRIVER, "volumeHandle": name}}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name, "labels": labels or {}},
        "spec": {"storageClassName": of, "capacity": {"storage": f"{size}Gi"}, "accessModes": list(modes), **spec},
    }


def claim(name, of="local", *, size=1, modes=("ReadWriteOnce",), namespace="default", selected=None, **spec):
    """With `volumeName` it is bound."""
    annotations = {storage.SELECTED_NODE: selected} if selected else {}
    if "volumeName" in spec:
        annotations[storage.BIND_COMPLETED] = "yes"
    resources = {"requests": {"storage": f"{size}Gi"}}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, "namespace": namespace, "annotations": annotations},
        "spec": {"storageClassName": of, "accessModes": list(modes), "resources": resources, **spec},
    }


def bound(name, *, modes=("ReadWriteOnce",), namespace="default", **fields):
    """A claim and its volume, which share the name."""
    return [
        claim(name, modes=modes, namespace=namespace, volumeName=name),
        volume(name, modes=modes, claimRef={"namespace": namespace, "name": name}, **fields),
    ]


def mounts(*claims):
    """A pod's `volumes`."""
    return [{"name": f"v{index}", "persistentVolumeClaim": {"claimName": name}} for index, name in enumerate(claims)]


def csi_node(name, limits):
    drivers = [{"name": driver, "nodeID": name, "allocatable": {"count": count}} for driver, count in limits.items()]
    return {"apiVersion": V1, "kind": "CSINode", "metadata": {"name": name}, "spec": {"drivers": drivers}}


def csi_driver(name=DRIVER):
    return {"apiVersion": V1, "kind": "CSIDriver", "metadata": {"name": name}, "spec": {"storageCapacity": True}}


def capacity(name, of, size, labels, **fields):
    return {
        "apiVersion": V1,
        "kind": "CSIStorageCapacity",
        "metadata": {"name": name, "namespace": "default"},
        "storageClassName": of,
        "nodeTopology": None if labels is None else {"matchLabels": labels},
        "capacity": f"{size}Gi",
        **fields,
    }
