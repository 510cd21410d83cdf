"""Kubernetes' own Workload, PodGroup and CompositePodGroup, of any version, in our spelling.

Our kinds are spelled as in Kubernetes 1.37. Only what changed between versions is examined here.
"""

from typing import Any

from py_scheduler.model import keys

KINDS = ("Workload", "PodGroup", "CompositePodGroup")
KINDS_BY_VERSION = {
    "v1alpha1": ("Workload",),
    "v1alpha2": ("Workload", "PodGroup"),
    "v1alpha3": KINDS,
    "v1beta1": KINDS,
    "v1": KINDS,
}
_DISRUPTION_MODES = {"Pod": "single", "PodGroup": "all"}

Object = dict[str, Any]


def is_group_object(obj: Object) -> bool:
    """Whether this is one of the three kinds, in our API group or in Kubernetes' own."""
    group = str(obj.get("apiVersion")).partition("/")[0]
    return obj.get("kind") in KINDS and group in (keys.GROUP, keys.NATIVE_GROUP)


def normalize(obj: Object) -> Object:
    """The same object with our apiVersion and spelling. The argument is not changed. Raises ValueError."""
    api_version, kind = obj.get("apiVersion"), obj.get("kind")
    if not is_group_object(obj):
        raise ValueError(f"{kind} of {api_version} is not a Workload, PodGroup or CompositePodGroup that we read")
    if api_version == keys.API_VERSION:
        return obj
    group, _, version = str(api_version).partition("/")
    if group == keys.GROUP:
        raise ValueError(f"unknown apiVersion {api_version}; use {keys.API_VERSION}")
    if kind not in KINDS_BY_VERSION.get(version, ()):
        versions = ", ".join(known for known, kinds in KINDS_BY_VERSION.items() if kind in kinds)
        raise ValueError(f"{api_version} has no {kind}; that kind is in {versions}")
    spec = _mapping(obj.get("spec"), "spec")
    if version == "v1alpha1":
        spec = _from_v1alpha1(spec)
    elif version == "v1alpha2":
        spec = _from_v1alpha2(spec)
    return {**obj, "apiVersion": keys.API_VERSION, "spec": spec}


def _from_v1alpha1(spec: Object) -> Object:
    templates = [
        _renamed(_mapping(group, f"spec.podGroups[{index}]"), "policy", "schedulingPolicy")
        for index, group in enumerate(_list(spec.get("podGroups"), "spec.podGroups"))
    ]
    return _renamed({**spec, "podGroups": templates}, "podGroups", "podGroupTemplates")


def _from_v1alpha2(spec: Object) -> Object:
    spec = _with_disruption_mode(spec, "spec")
    if spec.get("podGroupTemplates") is not None:
        spec["podGroupTemplates"] = [
            _with_disruption_mode(template, f"spec.podGroupTemplates[{index}]")
            for index, template in enumerate(_list(spec["podGroupTemplates"], "spec.podGroupTemplates"))
        ]
    if (reference := spec.pop("podGroupTemplateRef", None)) is not None:
        path = "spec.podGroupTemplateRef"
        workload = _mapping(_mapping(reference, path).get("workload"), f"{path}.workload")
        spec["podGroupTemplateRef"] = _renamed(workload, "podGroupTemplateName", "templateName")
        spec = _renamed(spec, "podGroupTemplateRef", "workloadRef")
    return spec


def _with_disruption_mode(value: object, path: str) -> Object:
    group = dict(_mapping(value, path))
    if (mode := group.pop("disruptionMode", None)) is not None:
        if not isinstance(mode, str) or mode not in _DISRUPTION_MODES:
            raise ValueError(f"{path}.disruptionMode must be Pod or PodGroup in v1alpha2, not {mode!r}")
        group["disruptionMode"] = {_DISRUPTION_MODES[mode]: {}}
    return group


def _renamed(mapping: Object, old: str, new: str) -> Object:
    if new in mapping:
        raise ValueError(f"{new} is the spelling of a later version; this one calls it {old}")
    return {new if key == old else key: value for key, value in mapping.items()}


def _mapping(value: object, path: str) -> Object:
    if not isinstance(value, dict):
        raise ValueError(f"{path} is missing" if value is None else f"{path} must be a mapping")
    return value


def _list(value: object, path: str) -> list[Any]:
    if not isinstance(value, list):
        raise ValueError(f"{path} is missing" if value is None else f"{path} must be a list")
    return value
