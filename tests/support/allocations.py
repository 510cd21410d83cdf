"""Judges allocations by what the API server shows. It shares no code with the scheduler, and knows no shares."""

from collections import defaultdict


def devices_of(claim):
    results = claim.get("status", {}).get("allocation", {}).get("devices", {}).get("results", ())
    return [f"{each['pool']}/{each['device']}" for each in results]


def users_of(claim):
    return [each["uid"] for each in claim.get("status", {}).get("reservedFor", ())]


def given_twice(claims):
    holders = defaultdict(list)
    for claim in claims:
        for device in devices_of(claim):
            holders[device].append(claim["metadata"]["name"])
    return [f"{device} is given to {' and '.join(names)}" for device, names in holders.items() if len(names) > 1]


def leaked(claims, pods):
    """At rest: the claims that have devices and no pod on a node to use them, or that are reserved for another."""
    running = {
        pod["metadata"]["uid"]
        for pod in pods
        if pod["spec"].get("nodeName") and pod["status"]["phase"] not in ("Succeeded", "Failed")
    }
    return [
        f"{claim['metadata']['name']} keeps {devices_of(claim)} for a pod that doesn't run"
        for claim in claims
        if devices_of(claim) and not (users_of(claim) and running.issuperset(users_of(claim)))
    ]


def asks_for_gpus(pod):
    return any("nvidia.com/gpu" in each["resources"].get("requests", ()) for each in pod["spec"]["containers"])


def lacking(pod, claims):
    """For a pod that has just been bound: each claim that is not allocated on its node and reserved for it.

    No node may list GPUs among its own resources.
    """
    status, by_name = pod["status"], {claim["metadata"]["name"]: claim for claim in claims}
    made = {each["name"]: each.get("resourceClaimName") for each in status.get("resourceClaimStatuses", ())}
    names = [each.get("resourceClaimName") or made.get(each["name"]) for each in pod["spec"].get("resourceClaims", ())]
    names += filter(None, [status.get("extendedResourceClaimStatus", {}).get("resourceClaimName")])
    if asks_for_gpus(pod) and not names:
        names = ["the claim for its extended resources"]
    node, uid = pod["spec"]["nodeName"], pod["metadata"]["uid"]
    return [
        f"{pod['metadata']['name']} is bound to {node}, and {name} has {devices_of(claim)} for {users_of(claim)}"
        for name in names
        if uid not in users_of(claim := by_name.get(name, {}))
        or {device.partition("/")[0] for device in devices_of(claim)} != {node}
    ]
