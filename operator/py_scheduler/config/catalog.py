"""The plugins that a configuration may name, and the extension points of each."""

from py_scheduler.model.settings import DEFAULT_FILTERS, DEFAULT_SCORES

POINTS = (
    "preEnqueue",
    "queueSort",
    "preFilter",
    "filter",
    "postFilter",
    "preScore",
    "score",
    "reserve",
    "permit",
    "preBind",
    "bind",
    "postBind",
)
FILTERING = ("preFilter", "filter")
SCORING = ("preScore", "score")

# In kube-scheduler's order, which is the order of `Profile.filters` and `Profile.scores`. All are on by default.
DEFAULT_PLUGINS: dict[str, tuple[str, ...]] = {
    "SchedulingGates": ("preEnqueue",),
    "PrioritySort": ("queueSort",),
    "NodeUnschedulable": FILTERING,
    "NodeName": FILTERING,
    "TaintToleration": FILTERING + SCORING,
    "NodeAffinity": FILTERING + SCORING,
    "NodePorts": FILTERING,
    "NodeResourcesFit": FILTERING + SCORING,
    "VolumeRestrictions": FILTERING,
    "NodeVolumeLimits": FILTERING,
    "VolumeBinding": (*FILTERING, *SCORING, "reserve", "preBind"),
    "VolumeZone": FILTERING,
    "PodTopologySpread": FILTERING + SCORING,
    "InterPodAffinity": FILTERING + SCORING,
    "DynamicResources": ("preEnqueue", *FILTERING, "postFilter", *SCORING, "reserve", "preBind"),
    "DefaultPreemption": ("preEnqueue", "postFilter"),
    "NodeResourcesBalancedAllocation": SCORING,
    "ImageLocality": SCORING,
    "AcceleratorPacking": SCORING,
    "DefaultBinder": ("bind",),
}
PLUGINS = DEFAULT_PLUGINS | {"EqualPriority": SCORING}
DEFAULT_WEIGHTS = dict(DEFAULT_SCORES)
BUILT_IN = {"filter": frozenset(DEFAULT_FILTERS), "score": frozenset({*DEFAULT_WEIGHTS, "EqualPriority"})}

# Names that are valid at any extension point and switch nothing, with the reason.
INERT = {
    **dict.fromkeys(
        ("EBSLimits", "GCEPDLimits", "AzureDiskLimits", "CinderLimits"), "NodeVolumeLimits counts attached volumes"
    ),
    "SelectorSpread": "PodTopologySpread's system defaults do its work",
    "NodeDeclaredFeatures": "features that nodes declare are not read",
    "GangScheduling": "gangs are always honoured",
    "Gang": "gangs are always honoured",
    "CompactScaleIn": "its argument enable_scale_in_score switches it",
}
NAMES = (*PLUGINS, *INERT)
