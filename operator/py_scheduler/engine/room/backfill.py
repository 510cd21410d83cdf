"""Who may use reserved room, although they are behind its root in the queue.

- Pods that the awaited work may need in order to end: members of its tree, and pods that it owns.
- A small pod, if those of its size usually end soon, compared with the time that the room is likely to be idle. It may
  stay longer, so this is allowed only for a time.
- A root whose deadline comes before the last one among the awaited pods. `Holds` checks that.

For the first two, a root has *traits*, and a reservation names the traits that it admits.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from py_scheduler.engine import work
from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.room.stays import ends, likely_stay
from py_scheduler.engine.roots import Root
from py_scheduler.engine.run_times import Size, is_service, size_of
from py_scheduler.engine.world import World
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod

# A size is short if its median run is less than this many times the likely idle time. See docs/full-cluster.md.
SHORT_WITHIN = 2
# Room that is likely to be idle for fewer seconds than this is neither worth a delay nor worth backfilling.
NEGLIGIBLE = 60

Traits = frozenset[Hashable]


@dataclass(frozen=True, kw_only=True)
class Backfill:
    """What one reservation lets in."""

    deadline: float = -math.inf  # the latest among the awaited pods
    owners: frozenset[str] = frozenset()  # the UIDs of the awaited pods
    # By the top of a tree, those of its members that were awaited first and still are. Members that were let in for
    # their sake don't count, or a tree with a stream of pods would keep the room for ever.
    trees: Mapping[Ref, frozenset[str]] = field(default_factory=dict)
    sizes: frozenset[Size] = frozenset()
    sizes_until: float = -math.inf

    @cached_property
    def admitted(self) -> Traits:
        return frozenset({*self.owners, *self.sizes, *(top for top, members in self.trees.items() if members)})

    def renewed(self, awaited: Sequence[Pod], room: Sequence[Placement], world: World, now: float) -> "Backfill":
        """For a reservation of this room, which now waits for these pods."""
        uids = frozenset(pod.uid for pod in awaited)
        earlier = {top: members & uids for top, members in work.each(self.trees.items(), 1)}
        short = (
            _short_sizes(SHORT_WITHIN * time_to_collect(awaited, world, now), room, world)
            if now < self.sizes_until
            else ()
        )
        return Backfill(
            deadline=max(filter(None, (ends(pod, world) for pod in work.each(awaited, 2))), default=-math.inf),
            owners=uids,
            trees=_by_tree(awaited, world) | earlier,
            sizes=frozenset(short),
            sizes_until=self.sizes_until,
        )


def traits_of(root: Root) -> Traits:
    work.count(2)
    traits: set[Hashable] = set(root.owning_pods)
    # A root that is a whole tree, with nothing bound, can't be what a running pod needs.
    if root.tree and (root.tree.top.bound_pods or root.tree.top.group.ref != root.ref):
        traits.add(root.tree.top.group.ref)
    if len(root.pods) == 1 and not is_service(root.pods[0]):
        traits.add(size_of(root.pods[0]))
    return frozenset(traits)


def time_to_collect(awaited: Sequence[Pod], world: World, now: float) -> float:
    """For how long reserved room is likely to be idle, until the last of these pods ends. 0 if that is negligible."""
    if world.run_times.longest < NEGLIGIBLE:
        return 0.0
    seconds = max((likely_stay(pod, world, now) for pod in work.each(awaited, 3)), default=0.0)
    return seconds if seconds >= NEGLIGIBLE else 0.0


def _by_tree(pods: Sequence[Pod], world: World) -> dict[Ref, frozenset[str]]:
    by_leaf: defaultdict[Ref, set[str]] = defaultdict(set)
    for pod in work.each(pods, 1):
        if leaf := world.forest.leaf_of.get(pod.uid):
            by_leaf[leaf].add(pod.uid)
    by_top: defaultdict[Ref, set[str]] = defaultdict(set)
    for leaf, uids in work.each(by_leaf.items(), 5):
        by_top[world.forest.top(leaf)] |= uids
    return {top: frozenset(uids) for top, uids in work.each(by_top.items(), 1)}


def _short_sizes(seconds: float, room: Sequence[Placement], world: World) -> Iterator[Size]:
    """The sizes that usually end within so long, and take at most half of what is reserved on a node."""
    by_node: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for pod, node, _ in work.each(room, 4):
        by_node[node].update(pod.shape.requests)
    most: Counter[str] = Counter()
    for amounts in work.each(by_node.values(), 3):
        most |= amounts
    del most["pods"]
    for size, usual in world.run_times.usual():
        if usual < seconds and all(2 * amount <= most[name] for name, amount in size if name in most):
            yield size
