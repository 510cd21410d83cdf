"""Simulated devices: ResourceSlices and DeviceClasses in the forms that NVIDIA's drivers and DraNet publish."""

from collections.abc import Mapping, Sequence
from typing import Any

from py_scheduler.kube.api import Json
from py_scheduler.model import keys
from py_scheduler.sandbox.nodes import GPU

API_VERSION = "resource.k8s.io/v1"
GPU_DRIVER, NIC_DRIVER = "gpu.nvidia.com", "dra.net"
PCIE_ROOT = "resource.kubernetes.io/pcieRoot"
CLIQUE = "nvidia.com/gpu.clique"  # a node label: the NVLink domain
GPUS_PER_ROOT = 2
MOST_DEVICES = 128  # in one slice
# What Kubernetes 1.36 has on, and 1.34 has behind gates.
GATES = (
    "DRAConsumableCapacity",
    "DRADeviceBindingConditions",
    "DRADeviceTaints",
    "DRAExtendedResource",
    "DRAPartitionableDevices",
)


def device_class(name: str, *selectors: str, **spec: Any) -> Json:
    spec["selectors"] = [{"cel": {"expression": each}} for each in selectors]
    return {"apiVersion": API_VERSION, "kind": "DeviceClass", "metadata": {"name": name}, "spec": spec}


def classes() -> list[Json]:
    is_gpu = f"device.driver == '{GPU_DRIVER}' && device.attributes['{GPU_DRIVER}'].type == 'gpu'"
    return [
        device_class(GPU_DRIVER, is_gpu, extendedResourceName=GPU),
        device_class(NIC_DRIVER, f"device.driver == '{NIC_DRIVER}'"),
    ]


def device(name: str, attributes: Mapping[str, str | int | bool], **fields: Any) -> Json:
    kinds = {str: "string", int: "int", bool: "bool"}
    return {
        "name": name,
        "attributes": {key: {kinds[type(value)]: value} for key, value in attributes.items()},
        **fields,
    }


def resource_slice(driver: str, pool: str, devices: Sequence[Json], **spec: Any) -> Json:
    """A whole pool, unless `spec` says otherwise. It must say which nodes reach the devices."""
    whole = {"name": pool, "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": driver, "pool": whole, "devices": list(devices), **spec}
    return {"apiVersion": API_VERSION, "kind": "ResourceSlice", "metadata": {"name": f"{pool}-{driver}"}, "spec": spec}


def gpu_slice(node: str, count: int, product: str = "NVIDIA H100 80GB HBM3") -> Json:
    gpus = [
        device(
            f"gpu-{index}",
            {
                "type": "gpu",
                "productName": product,
                "uuid": f"GPU-{node}-{index}",
                PCIE_ROOT: _root(index // GPUS_PER_ROOT),
            },
            capacity={"memory": {"value": "80Gi"}},
        )
        for index in range(count)
    ]
    return resource_slice(GPU_DRIVER, node, gpus, nodeName=node)


def nic_slice(node: str, count: int) -> Json:
    nics = [device(f"nic-{at}", {"ifName": f"rdma{at}", "rdma": True, PCIE_ROOT: _root(at)}) for at in range(count)]
    return resource_slice(NIC_DRIVER, node, nics, nodeName=node)


def with_devices(node: Json) -> list[Json]:
    """The node with its GPUs in a slice rather than among its resources, and a NIC for each PCIe root.

    Its rack is an NVLink domain.
    """
    name, labels = node["metadata"]["name"], node["metadata"]["labels"]
    count = int(node["status"]["capacity"].get(GPU, 0))
    status = node["status"] | {
        field: {resource: amount for resource, amount in node["status"][field].items() if resource != GPU}
        for field in ("capacity", "allocatable")
    }
    metadata = node["metadata"] | {"labels": labels | {CLIQUE: labels[keys.RACK]}}
    slices = [gpu_slice(name, count), nic_slice(name, -(-count // GPUS_PER_ROOT))] if count else []
    return [node | {"metadata": metadata, "status": status}, *slices]


def _root(index: int) -> str:
    return f"pci0000:{index:02x}"
