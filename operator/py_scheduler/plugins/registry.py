"""Builds a profile's plugins from their names."""

from collections.abc import Callable, Mapping, Sequence

from py_scheduler.engine.nodes.plugin import Filter, Plugin, PluginError, Score
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.nodes.scoring import Weighted
from py_scheduler.model.errors import BadInput
from py_scheduler.model.settings import Extender, Profile, Settings
from py_scheduler.plugins.accelerator_packing import AcceleratorPacking
from py_scheduler.plugins.dynamic_resources import DynamicResources, WithoutDevices
from py_scheduler.plugins.equal_priority import EqualPriority
from py_scheduler.plugins.extenders import Extenders
from py_scheduler.plugins.guarded import GuardedFilter, GuardedScore, as_plugin_error
from py_scheduler.plugins.image_locality import ImageLocality
from py_scheduler.plugins.inter_pod_affinity import InterPodAffinity
from py_scheduler.plugins.node_affinity import NodeAffinity
from py_scheduler.plugins.node_declared_features import NodeDeclaredFeatures
from py_scheduler.plugins.node_name import NodeName
from py_scheduler.plugins.node_ports import NodePorts
from py_scheduler.plugins.node_resources_balanced_allocation import NodeResourcesBalancedAllocation
from py_scheduler.plugins.node_resources_fit import NodeResourcesFit
from py_scheduler.plugins.node_unschedulable import NodeUnschedulable
from py_scheduler.plugins.node_volume_limits import NodeVolumeLimits
from py_scheduler.plugins.pod_topology_spread import PodTopologySpread
from py_scheduler.plugins.taint_toleration import TaintToleration
from py_scheduler.plugins.volume_binding import VolumeBinding
from py_scheduler.plugins.volume_restrictions import VolumeRestrictions
from py_scheduler.plugins.volume_zone import VolumeZone

# Above AcceleratorPacking, since the order of a claim's alternatives is the pod's own wish.
ALTERNATIVES_WEIGHT = 2

BUILT_IN: Mapping[str, Callable[[Profile], Plugin]] = {
    "AcceleratorPacking": lambda profile: AcceleratorPacking(profile.accelerators),
    "DynamicResources": lambda _: DynamicResources(),
    "EqualPriority": lambda _: EqualPriority(),
    "ImageLocality": lambda _: ImageLocality(),
    "InterPodAffinity": lambda profile: InterPodAffinity(
        hard_weight=profile.hard_pod_affinity_weight,
        ignore_preferred_of_existing=profile.ignore_preferred_terms_of_existing_pods,
    ),
    "NodeAffinity": lambda profile: NodeAffinity(profile.added_affinity),
    "NodeDeclaredFeatures": lambda _: NodeDeclaredFeatures(),
    "NodeName": lambda _: NodeName(),
    "NodePorts": lambda _: NodePorts(),
    "NodeResourcesBalancedAllocation": lambda profile: NodeResourcesBalancedAllocation(profile.balanced_resources),
    "NodeResourcesFit": lambda profile: NodeResourcesFit(profile.fit),
    "NodeUnschedulable": lambda _: NodeUnschedulable(),
    "NodeVolumeLimits": lambda _: NodeVolumeLimits(),
    "PodTopologySpread": lambda profile: PodTopologySpread(profile.default_spread),
    "TaintToleration": lambda _: TaintToleration(),
    "VolumeBinding": lambda _: VolumeBinding(),
    "VolumeRestrictions": lambda _: VolumeRestrictions(),
    "VolumeZone": lambda _: VolumeZone(),
}


def build_rules(settings: Settings) -> dict[str, Rules]:
    """The rules for each scheduler name. Aliases share them."""
    built = [_rules(profile, settings.extenders) for profile in settings.profiles]
    return {name: rules for rules in built for name in rules.profile.names}


def _rules(profile: Profile, extenders: Sequence[Extender]) -> Rules:
    plugins = {name: _plugin(name, profile) for name in {*profile.filters, *dict(profile.scores)}}
    filters: list[Filter] = []
    for name in profile.filters:
        plugin = plugins[name]
        assert isinstance(plugin, Filter), name
        filters.append(GuardedFilter(name, plugin) if name in profile.custom else plugin)
    scores = []
    for name, weight in profile.scores:
        plugin = plugins[name]
        assert isinstance(plugin, Score), name
        scores.append(Weighted(name, GuardedScore(name, plugin) if name in profile.custom else plugin, weight))
    if isinstance(devices := plugins.get("DynamicResources"), DynamicResources):
        scores.append(Weighted("DynamicResources", devices, ALTERNATIVES_WEIGHT))
    else:
        filters.append(WithoutDevices())
    if extenders:
        outside = Extenders(extenders)
        filters.append(outside)
        scores.append(Weighted("Extenders", outside, 1))
    return Rules(profile, filters, scores)


def _plugin(name: str, profile: Profile) -> Plugin:
    if name not in profile.custom:
        return BUILT_IN[name](profile)
    cls, args = profile.custom[name]
    try:
        with as_plugin_error(name):
            plugin: Plugin = cls(**args)
    except PluginError as error:
        raise BadInput(str(error)) from error
    return plugin
