"""Claims and nodes with devices, as the manifests that a user or a driver would write."""

from py_scheduler.engine.devices.grants import DeviceGrant
from py_scheduler.model.devices.claims import FINALIZER
from py_scheduler.sandbox.devices import API_VERSION, GPU_DRIVER, NIC_DRIVER, PCIE_ROOT, classes, gpu_slice, nic_slice
from tests.support.scenario import NAMESPACE, Scenario, node


def ask(count=1, *selectors, of=GPU_DRIVER, **fields):
    """What a request asks for. The count may be "all"."""
    amount = {"allocationMode": "All"} if count == "all" else {"count": count}
    return {"deviceClassName": of, **amount, "selectors": [{"cel": {"expression": s}} for s in selectors], **fields}


def wanting(*, constraints=(), config=(), **requests):
    """A claim's spec. Each request is a number of GPUs, an `ask`, or a dict of alternatives."""

    def request(name, asked):
        asked = ask(asked) if isinstance(asked, int | str) else asked
        if "deviceClassName" in asked:
            return {"name": name, "exactly": asked}
        return {"name": name, "firstAvailable": [{"name": key, **each} for key, each in asked.items()]}

    requests = [request(name, asked) for name, asked in requests.items()]
    return {"devices": {"requests": requests, "constraints": list(constraints), "config": list(config)}}


ALIGNED = wanting(gpu=1, nic=ask(of=NIC_DRIVER), constraints=[{"matchAttribute": PCIE_ROOT}])


def claim(name, spec=None, *, namespace=NAMESPACE, **fields):
    metadata = {"name": name, **({"namespace": namespace} if namespace else {})}
    return {"apiVersion": API_VERSION, "kind": "ResourceClaim", "metadata": metadata, "spec": spec or wanting(**fields)}


def template(name, spec=None, *, namespace=NAMESPACE, **fields):
    found = claim(name, spec, namespace=namespace, **fields)
    return found | {"kind": "ResourceClaimTemplate", "spec": {"spec": found["spec"]}}


def allocated(manifest, pool, *devices, users=(), finalizer=True):
    """The claim with GPUs of one node for its first request, and reserved for pods of these names."""
    request = manifest["spec"]["devices"]["requests"][0]["name"]
    results = [{"request": request, "driver": GPU_DRIVER, "pool": pool, "device": each} for each in devices]
    there = {"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [pool]}]}]}
    status = {
        "allocation": {"devices": {"results": results}, "nodeSelector": there},
        "reservedFor": [{"resource": "pods", "name": each, "uid": f"Pod/{NAMESPACE}/{each}"} for each in users],
    }
    return manifest | {"metadata": manifest["metadata"] | {"finalizers": [FINALIZER] * finalizer}, "status": status}


def uses(*names):
    """Fields of a pod's spec."""
    return {"resourceClaims": [{"name": f"c{at}", "resourceClaimName": name} for at, name in enumerate(names)]}


def like(*templates):
    return {"resourceClaims": [{"name": f"c{n}", "resourceClaimTemplateName": t} for n, t in enumerate(templates)]}


# The keywords of a pod that takes no GPU, or one in either way.
ONE_GPU = {"no GPU": {}, "a claim": like("one"), "an extended resource": {"gpus": 1}}


def machine(name, gpus=4, nics=0, product="NVIDIA H100", **fields):
    slices = [gpu_slice(name, gpus, product)] + [nic_slice(name, nics)] * bool(nics)
    return [node(name, **{"cpu": 64} | fields), *slices]


def machines(count, gpus=4, **fields):
    return [machine(f"n{index}", gpus, **fields) for index in range(count)]


class WithDevices(Scenario):
    """It has the classes of GPUs and NICs, and a template stands for the claims that would be made from it."""

    def __init__(self, *items, **how):
        super().__init__(**how)
        self.world.devices.makes_claims = True
        self.put(classes(), *items)

    def picks(self, name):
        grants = self.world.cluster.placements[self.pod(name).uid].grants
        return [pick for grant in grants if isinstance(grant, DeviceGrant) for pick in grant.allocation.picks]

    def devices(self, name):
        return [pick.device for pick in self.picks(name)]
