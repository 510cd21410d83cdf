"""Workloads and groups in files, which no API server has checked."""

from typing import Any

from py_scheduler.files.fields import INT32_MAX, Field
from py_scheduler.model.upstream import normalize

_POLICIES = ("schedulingPolicy", "schedulingConstraints", "disruptionMode")
_PRIORITIES = ("priorityClassName", "priority", "preemptionPolicy")
_TEMPLATES = ("podGroupTemplates", "compositePodGroupTemplates")
_METADATA = (
    *("name", "generateName", "namespace", "labels", "annotations", "ownerReferences", "finalizers"),
    *("uid", "resourceVersion", "generation", "selfLink", "managedFields"),
    *("creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"),
)


def checked_group_object(document: Field) -> dict[str, Any]:
    """A Workload, PodGroup or CompositePodGroup in our spelling. Raises BadInput for a misspelt or mistyped field."""
    try:
        body = normalize(document.value)
    except ValueError as error:
        raise document.mistake(str(error)) from None
    root = document.holding(body).only("apiVersion", "kind", "metadata", "spec", "status")
    metadata, spec = root["metadata"].only(*_METADATA), root["spec"]
    metadata["name"].text(metadata["generateName"].text("") or None)
    if body["kind"] == "Workload":
        spec.only("controllerRef", *_TEMPLATES)["controllerRef"].only("apiGroup", "kind", "name")
        _one_of(spec, *_TEMPLATES)
        _templates(spec)
        return body
    _group(spec, ("parentCompositePodGroupName", "workloadRef"), leaf=body["kind"] == "PodGroup")
    spec["parentCompositePodGroupName"].text("")
    for name in spec["workloadRef"].pick("workloadName", "templateName") if spec["workloadRef"].given else ():
        name.text()
    return body


def job_scheduling(scheduling: Field) -> tuple[Field | None, list[str], str]:
    """The minimum, topology and disruption mode in a Job's `spec.scheduling`. Each may be left out."""
    policy, constraints, mode, _ = scheduling.pick(*_POLICIES, "resourceClaims")
    if minimum := _policy_minimum(policy, "minCount") if policy.given else None:
        minimum.integer(1, least=1)
    return minimum, _topology_keys(constraints.sole("topology"), most=1), _disruption_mode(mode)


def _policy_minimum(policy: Field, key: str) -> Field | None:
    """The minimum of a gang policy, or None for a basic one."""
    policy.only("basic", "gang")["basic"].only()
    return policy["gang"].sole(key) if _one_of(policy, "basic", "gang") == "gang" else None


def _disruption_mode(mode: Field) -> str:
    name = _one_of(mode.only("single", "all"), "single", "all") if mode.given else "single"
    mode[name].only()
    return name


def _topology_keys(levels: Field, *, most: int) -> list[str]:
    if len(levels.items()) > most:
        raise levels.mistake(f"takes at most {most}")
    return [level.sole("key").text() for level in levels.items()]


def _templates(parent: Field) -> None:
    for key in _TEMPLATES:
        leaf = key == "podGroupTemplates"
        for template in parent[key].items():
            _group(template, ("name",) if leaf else ("name", *_TEMPLATES), leaf=leaf)
            template["name"].text()
            _templates(template)


def _group(group: Field, own_fields: tuple[str, ...], *, leaf: bool) -> None:
    group.only(*_POLICIES, *_PRIORITIES, *own_fields, *(["resourceClaims"] if leaf else []))
    if minimum := _policy_minimum(group["schedulingPolicy"], "minCount" if leaf else "minGroupCount"):
        minimum.integer(least=1)
    required, preferred = group["schedulingConstraints"].pick("topology", "preferredTopology")
    _topology_keys(required, most=1)
    _topology_keys(preferred, most=4)
    _disruption_mode(group["disruptionMode"])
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
