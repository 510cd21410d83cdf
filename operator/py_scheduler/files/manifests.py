"""Manifests for the gangs of Kubernetes, Volcano or KAI, rewritten to mean the same on a cluster that has only us."""

import copy
import re
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from py_scheduler.files import defaults, foreign_groups, groups
from py_scheduler.files.fields import Field
from py_scheduler.model import keys, upstream
from py_scheduler.model.foreign.keys import GROUP_NAMES, KAI_GROUP, PART_NAMES
from py_scheduler.model.meta import Ref

Object = dict[str, Any]

_LABEL_VALUE = re.compile(r"[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?", re.ASCII)
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class Converter:
    """Converts each of a set of documents, and collects what the user should know in `warnings`."""

    def __init__(self, documents: Sequence[Field]) -> None:
        self.warnings: list[str] = []
        references = (pod["spec"]["workloadRef"] for document in documents for pod in pod_templates(document))
        self._have_replica_zero = {
            _template_of(reference) for reference in references if reference["podGroupReplicaKey"].value == "0"
        }
        found = [
            (group, each) for each in documents if (group := foreign_groups.read_group(each)) and not group.unsupported
        ]
        foreign_groups.check_names(found)
        self._foreign = {group.ref: group for group, _ in found}

    def convert(self, document: Field) -> list[Object]:
        if (group := foreign_groups.read_group(document)) is None:
            return [self._convert(document)]
        if group.unsupported:
            self.warnings.append(document.say(f"PodGroup {group.ref.name} is left as it is: it {group.unsupported}"))
            return [document.value]
        self.warnings += foreign_groups.losses(group, document)
        return list(foreign_groups.as_ours(group, document))

    def _convert(self, document: Field) -> Object:
        if upstream.is_group_object(document.value):
            ours = groups.checked_group_object(document)
            return ours if ours is document.value else _as_new(document.holding(ours))
        root = document.holding(copy.deepcopy(document.value))
        built_in = "." not in document.value["apiVersion"].partition("/")[0]
        for pod in pod_templates(root):
            if self._join(pod) or self._join_foreign(pod, root["metadata"]) or built_in:
                _check_quantities(pod["spec"])
        if document.value["apiVersion"] == "batch/v1":
            self._job(root["spec"]["jobTemplate"] if document.value["kind"] == "CronJob" else root)
        return root.mapping()

    def _join(self, pod: Field) -> bool:
        """Moves a pod's or template's membership from its spec to its metadata. Returns whether it had any."""
        spec = pod["spec"]
        group, reference = spec["schedulingGroup"], spec["workloadRef"]
        membership = {}
        if group.only("podGroupName").given:
            membership[keys.POD_GROUP] = group["podGroupName"].text()
        if reference.only("name", "podGroup", "podGroupReplicaKey").given:
            membership[keys.WORKLOAD], membership[keys.TEMPLATE] = template = _template_of(reference)
            # Upstream's key is one opaque part, and a dot would split it into levels.
            replica = reference["podGroupReplicaKey"].text("").replace(".", "_")
            if replica or template in self._have_replica_zero:
                membership[keys.REPLICA_KEY] = replica or keys.NO_REPLICA_KEY
        for key, value in membership.items():
            _mark(pod, "labels" if _LABEL_VALUE.fullmatch(value) else "annotations", key, value)
        spec.value.pop("schedulingGroup", None)
        spec.value.pop("workloadRef", None)
        if membership:
            self._claim(spec)
        return bool(membership)

    def _join_foreign(self, pod: Field, holder: Field) -> bool:
        """Points a pod or template at the group that its PodGroup of Volcano or KAI becomes, if that is given too."""
        sections = [pod["metadata"][section].mapping() for section in ("annotations", "labels")]
        marks = sections[0] | sections[1]
        for key, kind in GROUP_NAMES.items():
            if not (name := marks.get(key)):
                continue
            if (group := self._foreign.get(Ref(kind, holder["namespace"].text(""), str(name)))) is None:
                self.warnings.append(
                    pod["metadata"].say(f"keeps {key}, since PodGroup {name} is not converted with it")
                )
                return False
            leaf = foreign_groups.leaf_for(group, marks, pod)
            for section, former in product(sections, (*GROUP_NAMES, PART_NAMES[KAI_GROUP])):
                section.pop(former, None)
            _mark(pod, "labels" if _LABEL_VALUE.fullmatch(leaf) else "annotations", keys.POD_GROUP, leaf)
            self._claim(pod["spec"])
            return True
        return False

    def _job(self, job: Field) -> None:
        """Turns the `spec.scheduling` of a 1.37 Job into the annotations from which we derive its group."""
        scheduling = job["spec"]["scheduling"]
        if not scheduling.given:
            return
        minimum, topology, mode = groups.job_scheduling(scheduling)
        # A claim that is given by name needs nothing of the group: the pods name it themselves.
        for entry in scheduling["resourceClaims"].items():
            if not entry["resourceClaimName"].given:
                raise entry.mistake("cannot be converted: no claim is made for a group; give a resourceClaimName")
        del job["spec"].value["scheduling"]
        if minimum is None and not topology and mode == "single":
            return
        gang = "1" if minimum is None else str(minimum.integer(least=1)) if minimum.given else "true"
        _mark(job, "annotations", keys.GANG, gang)
        _mark(job, "annotations", keys.DISRUPTION_MODE, mode)
        for key in topology:
            _mark(job, "annotations", keys.TOPOLOGY, key)
        self._claim(job["spec"]["template"]["spec"])

    def _claim(self, spec: Field) -> None:
        if not spec.given:
            raise spec.mistake("is required")
        name = spec["schedulerName"].text(keys.SCHEDULER_NAME)
        if name not in (keys.SCHEDULER_NAME, "default-scheduler"):
            self.warnings.append(spec["schedulerName"].say(f"{name} is replaced by {keys.SCHEDULER_NAME}"))
        spec.value["schedulerName"] = keys.SCHEDULER_NAME


def pod_templates(field: Field) -> Iterator[Field]:
    """Every pod and pod template at or below this field, whatever kind holds it."""
    if isinstance(field.value, list):
        for item in field.items():
            yield from pod_templates(item)
    elif isinstance(field.value, dict):
        spec = field.value.get("spec")
        if isinstance(spec, dict) and (isinstance(spec.get("containers"), list) or _names_a_group(spec)):
            yield field
            return
        for key, value in list(field.value.items()):
            if isinstance(value, dict | list):
                yield from pod_templates(field[key])


def _names_a_group(spec: Object) -> bool:
    """For a partial template with no containers. Other kinds have an unrelated `workloadRef`."""
    return any(
        isinstance(spec.get(key), dict) and name in spec[key]
        for key, name in (("schedulingGroup", "podGroupName"), ("workloadRef", "podGroup"))
    )


def _template_of(reference: Field) -> tuple[str, str]:
    return reference["name"].text(), reference["podGroup"].text()


def _mark(obj: Field, section: str, key: str, value: str) -> None:
    metadata = obj["metadata"]
    for existing in (metadata["labels"][key], metadata["annotations"][key]):
        if existing.given and existing.value != value:
            raise existing.mistake(f"is {existing.value!r}, but the spec says {value!r}; remove one of them")
    obj.value["metadata"] = metadata.mapping() | {section: metadata[section].mapping() | {key: value}}


def _check_quantities(spec: Field) -> None:
    for holder in (spec, *spec["initContainers"].items(), *spec["containers"].items()):
        defaults.amounts(holder["resources"]["requests"])
        defaults.amounts(holder["resources"]["limits"])


def _as_new(obj: Field) -> Object:
    """Without what a server wrote on the upstream object, which would keep ours from being created or deleted."""
    old = obj["metadata"]
    metadata = {
        **{key: value for key, value in old.mapping().items() if key in ("name", "generateName", "namespace")},
        "labels": old["labels"].mapping(),
        "annotations": {key: value for key, value in old["annotations"].mapping().items() if key != _LAST_APPLIED},
        "ownerReferences": [
            owner.value for owner in old["ownerReferences"].items() if not upstream.is_group_object(owner.mapping())
        ],
        "finalizers": [
            name.value for name in old["finalizers"].items() if not name.text().startswith(f"{keys.NATIVE_GROUP}/")
        ],
    }
    kept = {key: value for key, value in obj.mapping().items() if key != "status"}
    return kept | {"metadata": {key: value for key, value in metadata.items() if value}}
