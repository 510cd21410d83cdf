"""Workloads and groups in files, which no API server has checked."""

from typing import Any

from py_scheduler.files.documents import Document
from py_scheduler.files.fields import INT32_MAX, Field
from py_scheduler.model.upstream import normalize

_SHARED = (
    "schedulingPolicy",
    "schedulingConstraints",
    "disruptionMode",
    "priorityClassName",
    "priority",
    "preemptionPolicy",
)
_TEMPLATES = ("podGroupTemplates", "compositePodGroupTemplates")
_METADATA = (
    *("name", "generateName", "namespace", "labels", "annotations", "ownerReferences", "finalizers"),
    *("uid", "resourceVersion", "generation", "selfLink", "managedFields"),
    *("creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"),
)


def checked_group_object(document: Document) -> dict[str, Any]:
    """A Workload, PodGroup or CompositePodGroup in our spelling. Raises BadInput for a misspelt or mistyped field."""
    try:
        body = normalize(document.body)
    except ValueError as error:
        raise Field.root(document).mistake(str(error)) from None
    root = Field(body, document).only("apiVersion", "kind", "metadata", "spec", "status")
    metadata, spec = root["metadata"].only(*_METADATA), root["spec"]
    metadata["name"].text(metadata["generateName"].text("") or None)
    if body["kind"] == "Workload":
        spec.only("controllerRef", *_TEMPLATES)["controllerRef"].only("apiGroup", "kind", "name")
        _one_of(spec, *_TEMPLATES)
        _templates(spec)
        return body
    _group(spec, ("parentCompositePodGroupName", "workloadRef"), leaf=body["kind"] == "PodGroup")
    spec["parentCompositePodGroupName"].text("")
    if spec["workloadRef"].only("workloadName", "templateName").given:
        spec["workloadRef"]["workloadName"].text()
        spec["workloadRef"]["templateName"].text()
    return body


def check_job_scheduling(scheduling: Field) -> None:
    """A Job's `spec.scheduling`, in which the policy and its minimum may be left out."""
    scheduling.only("schedulingPolicy", "schedulingConstraints", "disruptionMode", "resourceClaims")
    policy = scheduling["schedulingPolicy"]
    if policy.given and (minimum := policy_minimum(policy, "minCount")):
        minimum.integer(1, least=1)
    topology_keys(scheduling["schedulingConstraints"].only("topology")["topology"], most=1)
    disruption_mode(scheduling["disruptionMode"])


def policy_minimum(policy: Field, key: str) -> Field | None:
    """The minimum of a gang policy, or None for a basic one."""
    policy.only("basic", "gang")["basic"].only()
    minimum = policy["gang"].only(key)[key]
    return minimum if _one_of(policy, "basic", "gang") == "gang" else None


def disruption_mode(mode: Field) -> str:
    if not mode.only("single", "all").given:
        return "single"
    name = _one_of(mode, "single", "all")
    mode[name].only()
    return name


def topology_keys(levels: Field, *, most: int) -> list[str]:
    if len(levels.items()) > most:
        raise levels.mistake(f"takes at most {most}")
    return [level.only("key")["key"].text() for level in levels.items()]


def _templates(parent: Field) -> None:
    for key in _TEMPLATES:
        leaf = key == "podGroupTemplates"
        for template in parent[key].items():
            _group(template, ("name",) if leaf else ("name", *_TEMPLATES), leaf=leaf)
            template["name"].text()
            _templates(template)


def _group(group: Field, own_fields: tuple[str, ...], *, leaf: bool) -> None:
    group.only(*_SHARED, *own_fields, *(["resourceClaims"] if leaf else []))
    if minimum := policy_minimum(group["schedulingPolicy"], "minCount" if leaf else "minGroupCount"):
        minimum.integer(least=1)
    constraints = group["schedulingConstraints"].only("topology", "preferredTopology")
    topology_keys(constraints["topology"], most=1)
    topology_keys(constraints["preferredTopology"], most=4)
    disruption_mode(group["disruptionMode"])
    group["priorityClassName"].text("")
    group["priority"].integer(0, least=-INT32_MAX - 1, most=10**9)
    group["preemptionPolicy"].choice(("Never", "PreemptLowerPriority"), "PreemptLowerPriority")
    for claim in group["resourceClaims"].items():
        claim.only("name", "resourceClaimName", "resourceClaimTemplateName")["name"].text()


def _one_of(parent: Field, *names: str) -> str:
    given = [name for name in names if parent[name].given]
    if len(given) != 1:
        raise parent.mistake(f"needs exactly one of {' and '.join(names)}")
    return given[0]
