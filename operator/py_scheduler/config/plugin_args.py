"""The arguments of the built-in plugins."""

from typing import Any

from py_scheduler.config import values
from py_scheduler.config.notes import Notes
from py_scheduler.files.fields import Field
from py_scheduler.model import keys
from py_scheduler.model.settings import DefaultSpread, FitArgs, Profile, ScaleInSettings, Weights

_RESOURCE = rf"{values.DNS_NAME}/v\d[a-z0-9]*/{values.DNS_LABEL}"
_ACCELERATOR = r"[^\s,/]+/[^\s,/]+", "an extended resource or a pattern of them, like example.com/gpu-*"


def profile_fields(plugin: str, args: Field, notes: Notes) -> dict[str, Any]:
    """The fields of a Profile that these arguments set."""
    match plugin:
        case "NodeResourcesFit":
            return {"fit": _fit(args, notes)}
        case "NodeResourcesBalancedAllocation":
            return {"balanced_resources": tuple(dict(resources(args.sole("resources"), most=1)))}
        case "NodeAffinity":
            return {"added_affinity": values.node_affinity(args.sole("addedAffinity"))}
        case "PodTopologySpread":
            return {"default_spread": _spread(args, notes)}
        case "InterPodAffinity":
            weight, ignore = args.pick("hardPodAffinityWeight", "ignorePreferredTermsOfExistingPods")
            return {
                "hard_pod_affinity_weight": weight.integer(Profile.hard_pod_affinity_weight, most=100),
                "ignore_preferred_terms_of_existing_pods": ignore.read(bool, False),
            }
        case "VolumeBinding":
            timeout, scores = args.pick("bindTimeoutSeconds", "shape")
            shape(scores)
            notes.ignore(scores, "nodes are not scored by storage capacity")
            return {"volume_bind_timeout_seconds": timeout.integer(Profile.volume_bind_timeout_seconds)}
        case "AcceleratorPacking":
            if (patterns := args.sole("resources")).given:
                return {"accelerators": tuple(values.matching(item, *_ACCELERATOR) for item in patterns.items())}
        case "DefaultPreemption":
            share, count = args.pick("minCandidateNodesPercentage", "minCandidateNodesAbsolute")
            if share.integer(10, most=100) + count.integer(100) == 0:
                raise args.mistake("minCandidateNodesPercentage and minCandidateNodesAbsolute cannot both be 0")
            for setting in (share, count):
                notes.ignore(setting, "preemption does not sample nodes")
        case "DynamicResources":
            searching, binding = args.pick("filterTimeout", "bindingTimeout")
            values.seconds(searching)
            notes.ignore(searching, "the search for a node's devices is limited by its steps")
            if seconds := values.seconds(binding):
                return {"device_binding_timeout_seconds": seconds}
        case _:
            args.only()
    return {}


def shape(field: Field, *, required: bool = False) -> tuple[tuple[int, int], ...]:
    points: list[tuple[int, int]] = []
    for item in field.items():
        utilization, score = item.pick("utilization", "score")
        if points and utilization.integer(0) <= points[-1][0]:
            raise utilization.mistake("must be greater than that of the point before")
        points.append((utilization.integer(0, most=100), score.integer(0, most=10)))
    if required and not points:
        raise field.mistake("needs at least one point")
    return tuple(points)


def resources(field: Field, *, most: int) -> Weights:
    items = values.by_name(field.items(), "name", "weight").values()
    weights = tuple((values.qualified_name(item["name"]), item["weight"].integer(0, most=most) or 1) for item in items)
    return weights or FitArgs().resources


def _fit(args: Field, notes: Notes) -> FitArgs:
    names, groups, scoring = args.pick("ignoredResources", "ignoredResourceGroups", "scoringStrategy")
    kind, weights, ratio = scoring.pick("type", "resources", "requestedToCapacityRatio")
    strategy: Any = kind.choice(("LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"), "LeastAllocated")
    by_ratio = strategy == "RequestedToCapacityRatio"
    points = shape(ratio.sole("shape"), required=by_ratio)
    if not by_ratio:
        notes.ignore(ratio, f"the type is {strategy}")
    return FitArgs(
        strategy=strategy,
        resources=resources(weights, most=100),
        shape=points if by_ratio else (),
        ignored_resources=frozenset(map(values.qualified_name, names.items())),
        ignored_resource_groups=frozenset(map(values.dns_name, groups.items())),
    )


def _spread(args: Field, notes: Notes) -> tuple[DefaultSpread, ...] | None:
    defaulting, written = args.pick("defaultingType", "defaultConstraints")
    if defaulting.choice(("System", "List"), "System") == "System":
        if written.items():
            raise written.mistake("needs defaultingType: List")
        return None
    fixed = {"minDomains": 1, "nodeAffinityPolicy": "Honor", "nodeTaintsPolicy": "Ignore"}
    constraints: dict[tuple[str, bool], DefaultSpread] = {}
    for item in written.items():
        item.only("maxSkew", "topologyKey", "whenUnsatisfiable", "labelSelector", "matchLabelKeys", *fixed)
        if item["labelSelector"].given:
            raise item["labelSelector"].mistake("is not allowed: the selector comes from each pod's Services and owner")
        notes.ignore(item["matchLabelKeys"], "the selector comes from each pod's Services and owner")
        for key, value in fixed.items():
            if item[key].value not in (None, value):
                raise item[key].mistake(
                    f"only {value} is supported in a default constraint; set it on the pods instead"
                )
        key = values.qualified_name(item["topologyKey"])
        hard = item["whenUnsatisfiable"].choice(("DoNotSchedule", "ScheduleAnyway")) == "DoNotSchedule"
        if (key, hard) in constraints:
            raise item.mistake("repeats the topologyKey and whenUnsatisfiable of an earlier constraint")
        constraints[key, hard] = DefaultSpread(max_skew=item["maxSkew"].integer(least=1), topology_key=key, hard=hard)
    return tuple(constraints.values())


def scale_in(args: Field, notes: Notes) -> ScaleInSettings:
    settings = args.record(
        ScaleInSettings,
        scale_in_priority=lambda priority: priority.choice(("binpack", "die", "wl"), "binpack"),
        node_tiers=lambda tiers: list(map(values.selector, tiers.items())),
        workload_balancer_score_annotation_key=_annotation_key,
        workload_balancer_third_party_types=_third_party_types,
    )
    if settings.enabled and settings.annotation_key != keys.DELETION_COST:
        warning = f"scores go to {settings.annotation_key}, but ReplicaSets read only {keys.DELETION_COST}"
        notes.warn(args["workload_balancer_score_annotation_key"], warning)
    if settings.priority == "wl" and not settings.node_tiers:
        notes.warn(args["scale_in_priority"], "wl has no node_tiers, so it orders pods as binpack does")
    for name, priority in (("dies_per_card", "die"), ("node_tiers", "wl")):
        if settings.priority != priority:
            notes.ignore(args[name], f"scale_in_priority is not {priority}")
    return settings


def _annotation_key(field: Field) -> str:
    if field.value in (keys.SCALE_IN, keys.SCALE_IN_SCORE):
        raise field.mistake(f"{field.value} has another use; choose a different key")
    return keys.BALANCER_SCORE if field.value == "" else values.qualified_name(field, keys.DELETION_COST)


def _third_party_types(field: Field) -> list[list[str]]:
    entries = dict.fromkeys(filter(None, map(str.strip, field.text("").split(","))))
    wanted = "group/version/plural, like apps.kruise.io/v1alpha1/clonesets"
    return [values.matching(field.holding(entry), _RESOURCE, wanted).split("/") for entry in entries]
