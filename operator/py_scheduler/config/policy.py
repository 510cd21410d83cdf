"""The legacy Policy, rewritten as a KubeSchedulerConfiguration. Loading a Policy loads what this returns."""

from collections.abc import Collection, Iterable
from typing import Any

from py_scheduler.config import plugin_args
from py_scheduler.config.notes import Notes
from py_scheduler.files.fields import Field
from py_scheduler.model import keys
from py_scheduler.model.settings import DEFAULT_FILTERS, Extender, ExtenderTLS

API_VERSION = "kubescheduler.config.k8s.io/v1"
KIND = "KubeSchedulerConfiguration"

PREDICATES: dict[str, tuple[str, ...]] = {
    "PodFitsHostPorts": ("NodePorts",),
    "PodFitsPorts": ("NodePorts",),
    "PodFitsResources": ("NodeResourcesFit",),
    "MatchNodeSelector": ("NodeAffinity",),
    "HostName": ("NodeName",),
    "GeneralPredicates": ("NodePorts", "NodeResourcesFit", "NodeAffinity", "NodeName"),
    "NoDiskConflict": ("VolumeRestrictions",),
    "NoVolumeZoneConflict": ("VolumeZone",),
    "CheckVolumeBinding": ("VolumeBinding",),
    "MaxCSIVolumeCountPred": ("NodeVolumeLimits",),
    **{f"Max{disk}VolumeCount": ("NodeVolumeLimits",) for disk in ("EBS", "GCEPD", "AzureDisk", "Cinder")},
    "MatchInterPodAffinity": ("InterPodAffinity",),
    "EvenPodsSpread": ("PodTopologySpread",),
    "PodToleratesNodeTaints": ("TaintToleration",),
    "CheckNodeUnschedulable": ("NodeUnschedulable",),
    # Node conditions have become taints.
    **{f"CheckNode{c}": ("TaintToleration",) for c in ("Condition", "MemoryPressure", "DiskPressure", "PIDPressure")},
}
ALWAYS_ON = ("TaintToleration", "NodeUnschedulable", "VolumeBinding", "DynamicResources", "NodeDeclaredFeatures")

_RATIO = "RequestedToCapacityRatioPriority"
_STRATEGIES = {
    "LeastRequestedPriority": "LeastAllocated",
    "MostRequestedPriority": "MostAllocated",
    _RATIO: "RequestedToCapacityRatio",
}
_SYSTEM_SPREAD = ("ServiceSpreadingPriority", "SelectorSpreadPriority")
PRIORITIES = {
    **dict.fromkeys(_STRATEGIES, "NodeResourcesFit"),
    "EqualPriority": "EqualPriority",
    "BalancedResourceAllocation": "NodeResourcesBalancedAllocation",
    **dict.fromkeys((*_SYSTEM_SPREAD, "EvenPodsSpreadPriority"), "PodTopologySpread"),
    **{f"{name}Priority": name for name in ("NodeAffinity", "TaintToleration", "InterPodAffinity", "ImageLocality")},
}
INERT_PRIORITIES = {
    "NodePreferAvoidPodsPriority": "Kubernetes has replaced its annotation with PreferNoSchedule taints",
    "ResourceLimitsPriority": "Kubernetes has removed it",
}
_UNSUPPORTED_ARGUMENTS = {
    "labelsPresence": "NodeAffinity's addedAffinity",
    "labelPreference": "NodeAffinity's addedAffinity",
    "serviceAffinity": "pod affinity",
    "serviceAntiAffinity": "PodTopologySpread's defaultConstraints",
}
_SETTINGS = ("predicates", "priorities", "extenders", "hardPodAffinitySymmetricWeight", "alwaysCheckAllPredicates")

Object = dict[str, Any]


def is_policy(document: Field) -> bool:
    """Other projects have a kind called Policy too."""
    return document.value["kind"] == "Policy" and document.value.get("apiVersion") in (None, "v1", API_VERSION)


def to_configuration(policy: Field, notes: Notes) -> Field:
    policy.only("apiVersion", "kind", *_SETTINGS)
    predicates, priorities, extenders, symmetric_weight, check_all = (policy[key] for key in _SETTINGS)
    notes.ignore(check_all, "it does not change which nodes pass", bool)
    plugins: Object = {}
    args: dict[str, Object] = {}
    on = {name for entry in predicates.items() for name in PREDICATES[_name(entry, PREDICATES, "order")]}
    if predicates.given and (off := [name for name in DEFAULT_FILTERS if name not in (*on, *ALWAYS_ON)]):
        plugins["filter"] = {"disabled": [{"name": name} for name in off]}
    if priorities.given:
        weights, args = _scores(priorities, notes)
        enabled = [{"name": name, "weight": weight} for name, weight in weights.items()]
        plugins["score"] = {"disabled": [{"name": "*"}], "enabled": enabled}
    if weight := symmetric_weight.integer(0, most=100):
        args["InterPodAffinity"] = {"hardPodAffinityWeight": weight}
    config = [{"name": name, "args": value} for name, value in args.items()]
    profile = _filled(schedulerName=keys.SCHEDULER_NAME, plugins=plugins, pluginConfig=config)
    rewritten = list(map(_extender, extenders.items()))
    return policy.holding(_filled(apiVersion=API_VERSION, kind=KIND, profiles=[profile], extenders=rewritten))


def _filled(**fields: object) -> Object:
    return {key: value for key, value in fields.items() if value}


def _name(entry: Field, known: Collection[str], other_key: str) -> str:
    argument = entry.only("name", "argument", other_key)["argument"].only(
        "requestedToCapacityRatioArguments", *_UNSUPPORTED_ARGUMENTS
    )
    for key, instead in _UNSUPPORTED_ARGUMENTS.items():
        if argument[key].given:
            raise argument[key].mistake(f"is not supported; use {instead} instead")
    # An entry with an argument may have any name.
    by_ratio = argument["requestedToCapacityRatioArguments"].given
    return (entry.holding(_RATIO, "name") if by_ratio else entry["name"]).choice(known)


def _scores(priorities: Field, notes: Notes) -> tuple[dict[str, int], dict[str, Object]]:
    weights: dict[str, int] = {}
    args: dict[str, Object] = {}
    names: list[str] = []
    for entry in priorities.items():
        name = _name(entry, PRIORITIES | INERT_PRIORITIES, "weight")
        weight = entry["weight"].integer(least=1)
        if name in INERT_PRIORITIES:
            notes.ignore(entry["name"], f"{name}: {INERT_PRIORITIES[name]}")
            continue
        if name in names:
            raise entry["name"].mistake(f"{name} is listed twice")
        if name in _STRATEGIES:
            if "NodeResourcesFit" in weights:
                raise entry["name"].mistake(f"only one of {', '.join(_STRATEGIES)} can be used")
            args["NodeResourcesFit"] = {"scoringStrategy": _strategy(name, entry)}
        names.append(name)
        weights[PRIORITIES[name]] = weights.get(PRIORITIES[name], 0) + weight
    if "PodTopologySpread" in weights and not set(names) & set(_SYSTEM_SPREAD):
        args["PodTopologySpread"] = {"defaultingType": "List"}
    return weights, args


def _strategy(name: str, entry: Field) -> Object:
    strategy: Object = {"type": _STRATEGIES[name]}
    if name == _RATIO:
        ratio = entry["argument"]["requestedToCapacityRatioArguments"].only("shape", "resources")
        points = plugin_args.shape(ratio["shape"], required=True) if ratio.given else ((0, 10), (100, 0))
        weights = plugin_args.resources(ratio["resources"], most=100)
        strategy["resources"] = [{"name": resource, "weight": weight} for resource, weight in weights]
        strategy["requestedToCapacityRatio"] = {"shape": [{"utilization": x, "score": y} for x, y in points]}
    return strategy


def _extender(field: Field) -> Object:
    """A Policy's keys were read in any case, and its timeout is a number of nanoseconds."""
    field = _respelled(field, (*Extender.__struct_encode_fields__, "bindVerb", "preemptVerb"))
    extender = {key: value for key, value in field.mapping().items() if key != "apiVersion"}
    if field["tlsConfig"].given:
        extender["tlsConfig"] = _respelled(field["tlsConfig"], ExtenderTLS.__struct_encode_fields__).value
    if field["httpTimeout"].given and not isinstance(field["httpTimeout"].value, str):
        seconds, nanoseconds = divmod(field["httpTimeout"].integer(most=2**63 - 1), 10**9)
        extender["httpTimeout"] = f"{seconds}.{nanoseconds:09}".rstrip("0").rstrip(".") + "s"
    return extender


def _respelled(field: Field, names: Iterable[str]) -> Field:
    spelling = {name.lower(): name for name in names}
    respelled: Object = {}
    for key, value in field.mapping().items():
        if (name := spelling.get(key.lower(), key)) in respelled:
            raise field[key].mistake(f"{name} is given twice")
        respelled[name] = value
    return field.holding(respelled)
