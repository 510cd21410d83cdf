"""Facts about one object, as the API server spells it."""

ENDED = ("Succeeded", "Failed")


def name(each):
    return each["metadata"]["name"]


def uid(each):
    return each["metadata"]["uid"]


def version(each):
    """All kinds live in one etcd, so this orders changes across kinds."""
    return int(each["metadata"]["resourceVersion"])


def annotation(each, key):
    return each["metadata"].get("annotations", {}).get(key)


def is_deleted(each):
    return "deletionTimestamp" in each["metadata"]


def has_condition(each, *types):
    return any(c["type"] in types and c["status"] == "True" for c in each["status"].get("conditions", ()))


def cpus(pod):
    """What a pod or a template requests. The test asks only for whole CPUs."""
    return int(pod["spec"]["containers"][0]["resources"]["requests"]["cpu"])


def revision(pod):
    """The fields of a pod or a template that a roll changes."""
    return pod["spec"]["containers"][0]["image"], cpus(pod)


def node_of(pod):
    return pod["spec"].get("nodeName")


def has_ended(pod):
    return pod["status"]["phase"] in ENDED


def uses_node(pod):
    return bool(node_of(pod)) and not has_ended(pod)


def is_placed(pod):
    """Whether it counts toward its gang's minimum as a bound member."""
    return uses_node(pod) and not is_deleted(pod)


def is_waiting(pod):
    return not node_of(pod) and not has_ended(pod) and not is_deleted(pod)


def takes_pods(node):
    return not node["spec"].get("unschedulable") and not node["spec"].get("taints")
