"""Puts holds into a cluster, as one stand-in pod for each placement.

They are not taken out after an attempt, since the next root mostly meets the same ones, and there may be thousands.
"""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from py_scheduler.engine import work
from py_scheduler.engine.nodes.cluster import PLACEMENT_TICKS, Cluster, HeldPlacement, Placement
from py_scheduler.model.meta import Ref


class StandIns:
    """Use it outside any trial. If a call is interrupted, the next goes on from there."""

    def __init__(self, cluster: Cluster, prefix: str) -> None:
        """`prefix` keeps the UIDs apart from those in another cluster."""
        self._cluster = cluster
        self._prefix = prefix
        self._placed: dict[Ref, tuple[list[Placement], list[str]]] = {}  # each root's, and the UIDs put in so far

    def __bool__(self) -> bool:
        return bool(self._placed)

    def arrange(self, held: Mapping[Ref, list[Placement]]) -> None:
        """Leaves exactly these in the cluster."""
        self.keep_only(held)
        for root, placements in held.items():
            _, uids = self._placed.setdefault(root, (placements, []))
            while len(uids) < len(placements):
                work.spend(2 * PLACEMENT_TICKS)
                pod, node, grants = placements[len(uids)]
                # The root is named because a pod that has moved to another may be in two holds for a moment.
                uids.append(f"{self._prefix}/{root.name}/{pod.uid}")
                self._cluster.add(HeldPlacement(replace(pod, uid=uids[-1]), node, grants))
                self._cluster.held_nodes[node] += 1

    def keep_only(self, held: Mapping[Ref, list[Placement]]) -> None:
        self._withdraw([root for root, (placements, _) in self._placed.items() if held.get(root) is not placements])

    def _withdraw(self, roots: Iterable[Ref]) -> None:
        held = self._cluster.held_nodes
        for root in roots:
            _, uids = self._placed[root]
            while uids:
                work.spend(PLACEMENT_TICKS)
                node = self._cluster.remove(uids.pop()).node
                held[node] -= 1
                if not held[node]:
                    del held[node]
            del self._placed[root]
