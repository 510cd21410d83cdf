"""Groups and pods as Volcano, KAI and Kueue spell them."""

from py_scheduler.model.foreign import keys as theirs

VOLCANO, KAI = f"{theirs.VOLCANO_API}/v1beta1", f"{theirs.KAI_API}/v2alpha2"


def volcano_group(name="job", annotations=None, **spec):
    metadata = {"name": name, "annotations": annotations or {}}
    return {"apiVersion": VOLCANO, "kind": "PodGroup", "metadata": metadata, "spec": spec}


def kai_group(name="job", **spec):
    return {"apiVersion": KAI, "kind": "PodGroup", "metadata": {"name": name}, "spec": spec}


def in_volcano(name="job", task=None):
    return {"annotations": {"scheduling.k8s.io/group-name": name} | ({"volcano.sh/task-spec": task} if task else {})}


def in_kai(name="job", subgroup=None):
    labels = {"kai.scheduler/subgroup-name": subgroup} if subgroup else {}
    return {"annotations": {"pod-group-name": name}, "labels": labels}


def in_kueue(count, name="job", **annotations):
    return {"labels": {theirs.KUEUE_NAME: name}, "annotations": {theirs.KUEUE_COUNT: str(count), **annotations}}
