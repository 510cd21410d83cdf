"""A copy of the cluster that stands still, for an attempt that is spread over many steps."""

from dataclasses import dataclass, field

from py_scheduler.engine import work
from py_scheduler.engine.nodes.cluster import PLACEMENT_TICKS, Cluster, HeldPlacement, Placement


@dataclass
class Drift:
    """What has been added to a cluster since a plan was made on it."""

    placements: list[Placement] = field(default_factory=list)
    nodes: set[str] = field(default_factory=set)  # whose Node object is new or another, or that are in doubt


class Replica:
    """It has none of the original's held placements. `close` it, or the original goes on noting changes for it."""

    def __init__(self, original: Cluster) -> None:
        self._original = original
        self.cluster = original.copy()
        self._changed = {uid for uid, placement in original.placements.items() if type(placement) is HeldPlacement}
        original.followers.append(self._changed)

    def catch_up(self) -> Drift:
        """When it returns, the two are equal. It costs as much as has changed since the last call."""
        cluster, original, drift = self.cluster, self._original, Drift()
        work.spend(0)  # a new copy has taken a slice by itself
        while True:
            if original.layout is not cluster.layout:
                drift.nodes.update(name for name, node in original.nodes.items() if cluster.nodes.get(name) is not node)
            if original.objects.revision["Namespace"] != cluster.objects.revision["Namespace"]:
                drift.nodes.update(original.nodes)  # the terms of any pod may now select others
            cluster.copy_objects(original)
            if not self._changed:
                return drift
            while self._changed:
                work.spend(PLACEMENT_TICKS)
                self._copy_placement(self._changed.pop(), drift)

    def close(self) -> None:
        followers = self._original.followers
        followers[:] = [changed for changed in followers if changed is not self._changed]

    def _copy_placement(self, uid: str, drift: Drift) -> None:
        old, new = self.cluster.placements.get(uid), self._original.placements.get(uid)
        if new is not None and new.held:
            new = None
        if old is not new:
            if old is not None:
                self.cluster.remove(uid)
            if new is not None:
                self.cluster.add(new)
                drift.placements.append(new)
