"""Rules that refer to other pods: affinity terms and spread constraints, resolved against the pod that has them."""

from typing import Literal

import msgspec

from py_scheduler.model.selectors import (
    NOTHING,
    Labels,
    LabelSelector,
    NodeAffinity,
    Record,
    Requirement,
    Selector,
    selector,
)


class PodMatch(Record, frozen=True, cache_hash=True):
    """Selects pods by their labels, in the namespaces that are listed or selected."""

    selector: Selector
    namespaces: tuple[str, ...]
    namespace_selector: Selector | None = None


class Term(Record, frozen=True, cache_hash=True):
    """An affinity term. The weight is 0 for a required term, and negative for preferred anti-affinity."""

    pods: PodMatch
    topology_key: str
    weight: int = 0


class Spread(Record, frozen=True):
    pods: PodMatch
    topology_key: str
    max_skew: int
    hard: bool
    min_domains: int = 1
    honor_affinity: bool = True
    honor_taints: bool = False


class TermSpec(Record, frozen=True):
    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()

    def resolve(self, namespace: str, labels: Labels, weight: int = 0) -> Term:
        pods = _with_own_labels(selector(self.label_selector), "In", self.match_label_keys, labels)
        pods = _with_own_labels(pods, "NotIn", self.mismatch_label_keys, labels)
        if self.namespace_selector is None:
            return Term(PodMatch(pods, self.namespaces or (namespace,)), self.topology_key, weight)
        return Term(PodMatch(pods, self.namespaces, selector(self.namespace_selector)), self.topology_key, weight)


class WeightedTermSpec(Record, frozen=True):
    weight: int
    pod_affinity_term: TermSpec


class PodAffinitySpec(Record, frozen=True):
    required: tuple[TermSpec, ...] = msgspec.field(default=(), name="requiredDuringSchedulingIgnoredDuringExecution")
    preferred: tuple[WeightedTermSpec, ...] = msgspec.field(
        default=(), name="preferredDuringSchedulingIgnoredDuringExecution"
    )

    @property
    def terms(self) -> tuple[TermSpec, ...]:
        return self.required + tuple(weighted.pod_affinity_term for weighted in self.preferred)


class AffinitySpec(Record, frozen=True):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: PodAffinitySpec = PodAffinitySpec()
    pod_anti_affinity: PodAffinitySpec = PodAffinitySpec()


class SpreadSpec(Record, frozen=True):
    max_skew: int
    topology_key: str
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"]
    label_selector: LabelSelector | None = None
    min_domains: int = 1
    node_affinity_policy: Literal["Honor", "Ignore"] = "Honor"
    node_taints_policy: Literal["Honor", "Ignore"] = "Ignore"
    match_label_keys: tuple[str, ...] = ()

    def resolve(self, namespace: str, labels: Labels) -> Spread:
        pods = _with_own_labels(selector(self.label_selector), "In", self.match_label_keys, labels)
        return Spread(
            pods=PodMatch(pods, (namespace,)),
            topology_key=self.topology_key,
            max_skew=self.max_skew,
            hard=self.when_unsatisfiable == "DoNotSchedule",
            min_domains=self.min_domains,
            honor_affinity=self.node_affinity_policy == "Honor",
            honor_taints=self.node_taints_policy == "Honor",
        )


def _with_own_labels(
    base: Selector, operator: Literal["In", "NotIn"], keys: tuple[str, ...], labels: Labels
) -> Selector:
    """Narrows a selector by the pod's own values. A key that the API server merged at creation keeps that value."""
    if base == NOTHING:
        return base
    merged = {rule.key for rule in base.requirements if rule.operator == operator and len(rule.values) == 1}
    own = [Requirement(key, operator, (labels[key],)) for key in keys if key in labels and key not in merged]
    return base & Selector(tuple(own))
