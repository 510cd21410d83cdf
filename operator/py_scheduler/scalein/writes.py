"""The annotation changes that put a workload's removal order on its pods."""

from collections.abc import Mapping, Sequence

from py_scheduler.model import keys
from py_scheduler.model.settings import ScaleInSettings
from py_scheduler.scalein.order import removal_order
from py_scheduler.scalein.records import Node, Pod
from py_scheduler.scalein.scores import rising

# Annotations as in a merge patch: None removes one.
Patch = dict[str, str | None]


def patches(pods: Sequence[Pod], nodes: Mapping[str, Node], settings: ScaleInSettings) -> dict[str, Patch]:
    """What to change on the pods of one workload, by UID. Once it is applied, the same call returns nothing."""
    key = settings.annotation_key
    order = removal_order(pods, nodes, settings) if settings.enabled else []
    changes: dict[str, Patch] = {}
    for pod, score in zip(order, rising([pod.score(key) for pod in order]), strict=True):
        if score != pod.score(key):
            changes[pod.uid] = erase(pod.annotations, key) | {key: str(score), keys.SCALE_IN_SCORE: str(score)}
    scored = {pod.uid for pod in order}
    for pod in pods:
        if pod.uid not in scored and (patch := erase(pod.annotations, key)):
            changes[pod.uid] = patch
    return changes


def erase(annotations: Mapping[str, str], key: str) -> Patch:
    """Removes what we wrote on a pod, also under a well-known key that is no longer in use. A user's cost stays."""
    written = annotations.get(keys.SCALE_IN_SCORE)
    if written is None:
        return {}
    candidates = (keys.SCALE_IN_SCORE, key, keys.DELETION_COST, keys.BALANCER_SCORE)
    return {candidate: None for candidate in candidates if annotations.get(candidate) == written}
