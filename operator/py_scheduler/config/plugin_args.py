"""The arguments of the filter and score plugins. Each reader returns the profile with its plugin's arguments set."""

from collections.abc import Callable
from dataclasses import replace

from py_scheduler.config import values
from py_scheduler.config.notes import Notes
from py_scheduler.files.fields import Field
from py_scheduler.model.settings import DefaultSpread, FitArgs, Profile, Weights


def shape(field: Field) -> tuple[tuple[int, int], ...]:
    points: list[tuple[int, int]] = []
    for item in field.items():
        utilization = item.only("utilization", "score")["utilization"].integer(0, most=100)
        if points and utilization <= points[-1][0]:
            raise item["utilization"].mistake("must be greater than that of the point before")
        points.append((utilization, item["score"].integer(0, most=10)))
    return tuple(points)


def resources(field: Field, *, most: int) -> Weights:
    weights: dict[str, int] = {}
    for item in field.items():
        name = values.qualified_name(item.only("name", "weight")["name"])
        if name in weights:
            raise item["name"].mistake(f"{name} is listed twice")
        weights[name] = item["weight"].integer(0, most=most) or 1
    return tuple(weights.items()) or FitArgs().resources


def _fit(profile: Profile, args: Field, notes: Notes) -> Profile:
    args.only("ignoredResources", "ignoredResourceGroups", "scoringStrategy")
    scoring = args["scoringStrategy"].only("type", "resources", "requestedToCapacityRatio")
    ratio = scoring["requestedToCapacityRatio"].only("shape")
    fit = FitArgs(
        strategy=scoring["type"].choice(
            ("LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"), "LeastAllocated"
        ),
        resources=resources(scoring["resources"], most=100),
        shape=shape(ratio["shape"]),
        ignored_resources=frozenset(map(values.qualified_name, args["ignoredResources"].items())),
        ignored_resource_groups=frozenset(
            values.matching(item, values.DNS_NAME, "a group like example.com")
            for item in args["ignoredResourceGroups"].items()
        ),
    )
    if fit.strategy != "RequestedToCapacityRatio":
        notes.ignore(ratio, f"the type is {fit.strategy}")
        fit = replace(fit, shape=())
    elif not fit.shape:
        raise ratio["shape"].mistake("needs at least one point")
    return replace(profile, fit=fit)


def _balanced(profile: Profile, args: Field, notes: Notes) -> Profile:
    weights = resources(args.only("resources")["resources"], most=1)
    return replace(profile, balanced_resources=tuple(name for name, _ in weights))


def _node_affinity(profile: Profile, args: Field, notes: Notes) -> Profile:
    return replace(profile, added_affinity=values.node_affinity(args.only("addedAffinity")["addedAffinity"]))


def _pod_affinity(profile: Profile, args: Field, notes: Notes) -> Profile:
    args.only("hardPodAffinityWeight", "ignorePreferredTermsOfExistingPods")
    return replace(
        profile,
        hard_pod_affinity_weight=args["hardPodAffinityWeight"].integer(profile.hard_pod_affinity_weight, most=100),
        ignore_preferred_terms_of_existing_pods=args["ignorePreferredTermsOfExistingPods"].flag(),
    )


def _spread(profile: Profile, args: Field, notes: Notes) -> Profile:
    items = args.only("defaultingType", "defaultConstraints")["defaultConstraints"].items()
    if args["defaultingType"].choice(("System", "List"), "System") == "System":
        if items:
            raise args["defaultConstraints"].mistake("needs defaultingType: List")
        return profile
    constraints: dict[tuple[str, bool], DefaultSpread] = {}
    for item in items:
        constraint = _default_spread(item, notes)
        if constraints.setdefault((constraint.topology_key, constraint.hard), constraint) is not constraint:
            raise item.mistake("repeats the topologyKey and whenUnsatisfiable of an earlier constraint")
    return replace(profile, default_spread=tuple(constraints.values()))


def _default_spread(item: Field, notes: Notes) -> DefaultSpread:
    fixed = {"minDomains": 1, "nodeAffinityPolicy": "Honor", "nodeTaintsPolicy": "Ignore"}
    item.only("maxSkew", "topologyKey", "whenUnsatisfiable", "labelSelector", "matchLabelKeys", *fixed)
    if item["labelSelector"].given:
        raise item["labelSelector"].mistake("is not allowed: the selector comes from each pod's Services and owner")
    notes.ignore(item["matchLabelKeys"], "the selector comes from each pod's Services and owner")
    for key, value in fixed.items():
        if item[key].value not in (None, value):
            raise item[key].mistake(f"only {value} is supported in a default constraint; set it on the pods instead")
    return DefaultSpread(
        max_skew=item["maxSkew"].integer(least=1),
        topology_key=values.qualified_name(item["topologyKey"]),
        hard=item["whenUnsatisfiable"].choice(("DoNotSchedule", "ScheduleAnyway")) == "DoNotSchedule",
    )


def _volume_binding(profile: Profile, args: Field, notes: Notes) -> Profile:
    shape(args.only("bindTimeoutSeconds", "shape")["shape"])
    notes.ignore(args["shape"], "nodes are not scored by storage capacity")
    timeout = args["bindTimeoutSeconds"].integer(profile.volume_bind_timeout_seconds)
    return replace(profile, volume_bind_timeout_seconds=timeout)


def _preemption(profile: Profile, args: Field, notes: Notes) -> Profile:
    args.only("minCandidateNodesPercentage", "minCandidateNodesAbsolute")
    if args["minCandidateNodesPercentage"].integer(10, most=100) + args["minCandidateNodesAbsolute"].integer(100) == 0:
        raise args.mistake("minCandidateNodesPercentage and minCandidateNodesAbsolute cannot both be 0")
    for key in args.mapping():
        notes.ignore(args[key], "preemption does not sample nodes")
    return profile


def _dynamic_resources(profile: Profile, args: Field, notes: Notes) -> Profile:
    for key in args.only("filterTimeout", "bindingTimeout").mapping():
        values.seconds(args[key], 0)
        notes.ignore(args[key], "resource claims are not allocated")
    return profile


def _packing(profile: Profile, args: Field, notes: Notes) -> Profile:
    if not args.only("resources")["resources"].given:
        return profile
    patterns = (
        values.matching(item, r"[^\s,/]+/[^\s,/]+", "an extended resource or a pattern of them, like example.com/gpu-*")
        for item in args["resources"].items()
    )
    return replace(profile, accelerators=tuple(patterns))


READERS: dict[str, Callable[[Profile, Field, Notes], Profile]] = {
    "NodeResourcesFit": _fit,
    "NodeResourcesBalancedAllocation": _balanced,
    "NodeAffinity": _node_affinity,
    "InterPodAffinity": _pod_affinity,
    "PodTopologySpread": _spread,
    "VolumeBinding": _volume_binding,
    "DefaultPreemption": _preemption,
    "DynamicResources": _dynamic_resources,
    "AcceleratorPacking": _packing,
}
