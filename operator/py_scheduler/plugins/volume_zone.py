"""A volume with zone or region labels keeps its pod to those. A node with no such label at all passes."""

from collections.abc import Iterator

import numpy as np

from py_scheduler.engine.nodes.arrays import Ints
from py_scheduler.engine.nodes.coupling import UNCOUPLED, Coupling
from py_scheduler.engine.nodes.plugin import Change, Filter, Refusal
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.model.pods import Pod
from py_scheduler.model.shapes import Shape
from py_scheduler.model.storage import Claim
from py_scheduler.plugins.storage.claims import UnusableClaim, VolumePlugin, claim_refs, volume_of, waits_for_consumer

# Each label, with the one that stands in for it on a node that lacks it.
LABELS = {
    f"{prefix}/{level}": f"topology.kubernetes.io/{level}"
    for prefix in ("failure-domain.beta.kubernetes.io", "topology.kubernetes.io")
    for level in ("zone", "region")
}


class VolumeZone(VolumePlugin, Filter):
    wakes = Change.NODE | Change.OBJECT

    def coupling(self, shape: Shape) -> Coupling:
        return UNCOUPLED

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        cluster = nodes.cluster
        for ref, ephemeral in claim_refs(pod).items():
            claim = cluster.objects.get(ref, Claim)
            if ephemeral or (claim and waits_for_consumer(claim, cluster)):
                continue
            volume = volume_of(claim, cluster) if claim else None
            if volume is None:
                yield Refusal(nodes.everywhere(), str(UnusableClaim(ref, "has no volume" if claim else "not found")))
                return
            for key, stand_in in LABELS.items():
                values = volume.labels.get(key, "").split("__")
                if all(values):
                    zoned = np.logical_or.reduce([nodes.has_label(label) for label in LABELS])
                    near = nodes.has_label(key, *values) | (~nodes.has_label(key) & nodes.has_label(stand_in, *values))
                    yield Refusal(zoned & ~near, "node(s) had no available volume zone")

    def traits(self, pod: Pod, nodes: Nodes) -> tuple[Ints, ...]:
        return ()
