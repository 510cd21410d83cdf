"""Keeps the trees, and tells each of them which of its groups a change concerns."""

from collections.abc import Iterable

from py_scheduler.engine.groups.forest import Forest
from py_scheduler.engine.groups.lookers import Lookers
from py_scheduler.engine.groups.tree import Subtree, Tree
from py_scheduler.engine.nodes.cluster import Cluster
from py_scheduler.model.groups import Group
from py_scheduler.model.meta import Ref

GROUPS_AT_ONCE = 50  # that are counted, or whose news is read, between two looks at the meter


class Trees:
    """A tree is built when it is first read, and again when its top changes or its count has failed."""

    def __init__(self, forest: Forest, cluster: Cluster) -> None:
        self._forest = forest
        self._cluster = cluster
        self._by_group: dict[Ref, Tree] = {}
        self._lookers: Lookers[Subtree] = Lookers(cluster.objects)

    def of(self, ref: Ref) -> Tree | None:
        """The tree that a group is in, or None if the group doesn't exist."""
        tree = self._by_group.get(ref) or self._of_top(ref)
        if tree is not None:
            tree.count()
        return tree

    def count_some(self, groups: Iterable[Ref], most: int) -> bool:
        """Counts so many groups of each of their trees. Returns whether those trees are then up to date."""
        trees = {self._by_group.get(ref) or self._of_top(ref) for ref in groups}
        done = [tree.count(most) for tree in trees if tree]
        return all(done)

    def advance_runs(self, groups: Iterable[Ref]) -> None:
        """Records what the trees of these groups now show of their runs, so that it outlasts the pods."""
        for tree in set(filter(None, map(self.of, groups))):
            if not self._forest.in_doubt(tree.top.group):
                tree.advance_runs()

    def members_changed(self, leaf: Ref) -> None:
        if tree := self._updatable(leaf):
            tree.changed(tree.subtrees[leaf])

    def node_changed(self, name: str) -> None:
        for uid in self._cluster.on_node(name):
            if leaf := self._forest.leaf_of.get(uid):
                self.members_changed(leaf)

    def object_changed(self, ref: Ref) -> None:
        for subtree in list(self._lookers.of(ref)):
            self.members_changed(subtree.group.ref)

    def has_failed(self, ref: Ref) -> bool:
        return (tree := self._by_group.get(ref)) is not None and tree.failure is not None

    def status_changed(self, group: Group) -> None:
        if tree := self._updatable(group.ref):
            tree.subtrees[group.ref].group = group
            tree.changed(tree.subtrees[group.ref])

    def group_changed(self, ref: Ref, below: Iterable[Ref]) -> None:
        """Call it after the forest has changed. `below` is what `Forest.below` gives for the group."""
        if tree := self._updatable(ref):
            if ref == tree.top.group.ref or ref in tree.cycle:
                self._forget(tree.subtrees.values())
            else:
                self._forget(tree.prune(tree.subtrees[ref]))
        for each in below:
            if tree := self._by_group.get(each):
                self._forget(tree.subtrees.values())
        group = self._forest.group(ref)
        if group and group.parent and (tree := self._updatable(group.parent)):
            tree.graft(ref)

    def _updatable(self, ref: Ref) -> Tree | None:
        """The kept tree of a group. One whose count has failed is dropped instead, so that it gets a fresh start."""
        tree = self._by_group.get(ref)
        if tree is not None and tree.failure is not None:
            self._forget(tree.subtrees.values())
            return None
        return tree

    def _forget(self, subtrees: Iterable[Subtree]) -> None:
        for subtree in subtrees:
            del self._by_group[subtree.group.ref]
            self._lookers.forget(subtree)

    def _of_top(self, ref: Ref) -> Tree | None:
        """For a group that is in no tree so far: the tree that will grow to take it in."""
        top = self._forest.top(ref)
        if (tree := self._updatable(top)) is None and (group := self._forest.group(top)):
            return Tree(group, self._forest, self._cluster, self._lookers, self._by_group)
        return tree
