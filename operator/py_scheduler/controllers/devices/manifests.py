"""An allocation, and a claim for a pod's extended resources, as the API spells them."""

import secrets
import uuid
from collections.abc import Iterator, Mapping, Sequence

import msgspec

from py_scheduler.kube.api import Json
from py_scheduler.kube.claims import CLAIMS
from py_scheduler.kube.times import timestamp
from py_scheduler.model.devices.amounts import spell
from py_scheduler.model.devices.claims import FINALIZER, FOR_EXTENDED_RESOURCES, Allocation, Ask, Claim, Pick
from py_scheduler.model.devices.demands import Served
from py_scheduler.model.devices.shelves import Pool
from py_scheduler.model.devices.slices import Device, DeviceClass, PoolKey
from py_scheduler.model.pods import Pod

LONGEST_NAME = 253


def allocation_json(
    allocation: Allocation, claim: Claim, pools: Mapping[PoolKey, Pool], classes: Mapping[str, DeviceClass]
) -> Json:
    asks = {ask.name: ask for ask in claim.spec.asks}
    picks = allocation.picks
    results = [_result(pick, asks[pick.request], pools[pick.pool].devices[pick.device]) for pick in picks]
    used = list({pick.request: asks[pick.request] for pick in picks}.values())
    found: Json = {"devices": {"results": results, "config": [*_of_classes(used, classes), *_of_claim(used, claim)]}}
    if allocation.nodes:
        found["nodeSelector"] = msgspec.to_builtins(allocation.nodes)
    if any("bindingConditions" in result for result in results):
        found["allocationTimestamp"] = timestamp()
    return found


def _result(pick: Pick, ask: Ask, device: Device) -> Json:
    optional = {
        "adminAccess": pick.admin,
        "tolerations": msgspec.to_builtins(ask.wanted.tolerations),
        "bindingConditions": device.binding_conditions,
        "bindingFailureConditions": device.failure_conditions,
        "shareID": pick.share is not None and str(uuid.uuid4()),
        "consumedCapacity": {name: spell(amount) for name, amount in pick.share or ()},
    }
    result = {"request": pick.request, "driver": pick.pool.driver, "pool": pick.pool.name, "device": pick.device}
    return result | {name: value for name, value in optional.items() if value}


def _of_classes(used: Sequence[Ask], classes: Mapping[str, DeviceClass]) -> Iterator[Json]:
    for name in dict.fromkeys(ask.wanted.device_class for ask in used):
        requests = [ask.name for ask in used if ask.wanted.device_class == name]
        yield from (entry | {"source": "FromClass", "requests": requests} for entry in classes[name].config)


def _of_claim(used: Sequence[Ask], claim: Claim) -> Iterator[Json]:
    """Without an entry that is only for alternatives which lost."""
    names = {name for ask in used for name in (ask.name, ask.name.partition("/")[0])}
    for entry in claim.config:
        if not entry.get("requests") or not names.isdisjoint(entry["requests"]):
            yield entry | {"source": "FromClaim"}


def extended_claim(pod: Pod, served: Sequence[Served]) -> Json:
    """We choose its name, so that a create whose answer was lost can be sent again."""
    suffix = f"-extended-resources-{secrets.token_hex(3)}"
    owner = {"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid, "controller": True}
    requests = [
        {"name": each.name, "exactly": {"deviceClassName": each.wanted.device_class, "count": each.count}}
        for each in served
    ]
    return {
        "apiVersion": CLAIMS.api_version,
        "kind": CLAIMS.kind,
        "metadata": {
            "name": pod.name[: LONGEST_NAME - len(suffix)].rstrip(".") + suffix,
            "annotations": {FOR_EXTENDED_RESOURCES: "true"},
            "ownerReferences": [owner],
            "finalizers": [FINALIZER],
        },
        "spec": {"devices": {"requests": requests}},
    }


def extended_status(claim: str, served: Sequence[Served]) -> Json:
    """Tells the kubelet which devices go to which container."""
    mappings = [
        {"containerName": container, "resourceName": each.resource, "requestName": each.name}
        for each in served
        for container in each.containers
    ]
    return {"resourceClaimName": claim, "requestMappings": mappings}
