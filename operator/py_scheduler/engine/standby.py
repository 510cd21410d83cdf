"""Keeps a world that takes records, and whose news nobody reads, like one that has only just been listed.

All that exists is in the news already, since it came at some time. So only what concerns the past has to go. The first
step then meets the cluster as it would after a cold start.
"""

from py_scheduler.engine.world import World


def forget_the_past(world: World) -> None:
    """Only before the first step. It takes time in proportion to the nodes, the groups and the pending pods."""
    news, forest, derived = world.news, world.forest, world.forest.derived
    news.gone, news.arrived, news.departed, news.ended, news.freed = [], [], [], [], set()
    news.pods = news.pods & world.pending.keys()
    news.nodes = news.nodes & world.cluster.nodes.keys()
    news.leaves = news.leaves & (forest.members.keys() | forest.children.keys())
    news.touched = news.touched & (forest.members.keys() | forest.children.keys())
    news.groups = {ref for ref in news.groups if forest.group(ref)}
    derived.changed &= derived.asked.keys() | derived.existing.keys() | derived.finished.keys()
    _ = world.cluster.layout  # which takes in the nodes that have changed
