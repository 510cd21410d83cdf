"""The plugins that a configuration may name, and the extension points of each."""

from py_scheduler.model.settings import DEFAULT_FILTERS, DEFAULT_SCORES

SCORES = (*dict(DEFAULT_SCORES), "EqualPriority")
# Scores of kube-scheduler that can't be configured here, with the reason.
FIXED_SCORES = {
    "VolumeBinding": "VolumeBinding gives no score here",
    "DynamicResources": "DynamicResources prefers a claim's earlier alternatives whenever its filter is on",
}
_SCORING = (*SCORES, *FIXED_SCORES)
# For each extension point, its plugins and, if it can't be configured, the reason.
POINTS: dict[str, tuple[tuple[str, ...], str | None]] = {
    "preEnqueue": (
        ("SchedulingGates", "DynamicResources", "DefaultPreemption"),
        "scheduling gates are always honoured",
    ),
    "queueSort": (("PrioritySort",), "the queue is always ordered by priority, then age"),
    "preFilter": (DEFAULT_FILTERS, "a plugin is switched by filter"),
    "filter": (DEFAULT_FILTERS, None),
    "postFilter": (("DynamicResources", "DefaultPreemption"), None),
    "preScore": (_SCORING, "a plugin is switched by score"),
    "score": (_SCORING, None),
    "reserve": (("VolumeBinding", "DynamicResources"), "a plan reserves its own room, volumes and devices"),
    "permit": ((), "a plan is committed whole"),
    "preBind": (
        ("VolumeBinding", "DynamicResources"),
        "volumes are bound and devices allocated whenever their filter is on",
    ),
    "bind": (("DefaultBinder",), "the scheduler always binds pods itself"),
    "postBind": ((), "nothing runs after a bind"),
    "placementGenerate": ((), "every domain that a group's topology allows is considered"),
    "placementScore": (("NodeResourcesFit",), "the domain is chosen by how well the group fits it"),
    "podGroupPostFilter": (
        ("DynamicResources", "DefaultPreemption"),
        "preemption for groups is switched by postFilter",
    ),
}
ALWAYS_ON = {"SchedulingGates": "preEnqueue", "PrioritySort": "queueSort", "DefaultBinder": "bind"}
# The plugins that are on by default, with their weights, in the order of `Profile.filters` and `Profile.scores`.
DEFAULTS = dict.fromkeys((*DEFAULT_FILTERS, *ALWAYS_ON, "DefaultPreemption"), 1) | dict(DEFAULT_SCORES)
PLUGINS = (*DEFAULTS, "EqualPriority")

# Names that are valid at any extension point and switch nothing, with the reason.
INERT = {
    **{f"{disk}Limits": "NodeVolumeLimits counts attached volumes" for disk in ("EBS", "GCEPD", "AzureDisk", "Cinder")},
    "SelectorSpread": "PodTopologySpread's system defaults do its work",
    "GangScheduling": "gangs are always honoured",
    "TopologyPlacementGenerator": "a group's topology is always honoured",
    "PodGroupPodsCount": "a plan places as many of a group's pods as it can",
    "Gang": "gangs are always honoured",
    "FairShare": "it is on while there is any FairQueue",
    "CompactScaleIn": "its argument enable_scale_in_score switches it",
}
NAMES = (*PLUGINS, *INERT)
