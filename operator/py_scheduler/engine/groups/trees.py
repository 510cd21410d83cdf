"""Keeps the trees, so that reading one again costs nothing until something in it has changed."""

from collections.abc import Iterable

from py_scheduler.engine.groups.forest import Forest
from py_scheduler.engine.groups.tree import Tree
from py_scheduler.engine.nodes.cluster import Cluster
from py_scheduler.model.groups import Group
from py_scheduler.model.meta import Ref


class Trees:
    """A tree is built again when one of its groups changes, and counted again when its pods may count differently."""

    def __init__(self, forest: Forest, cluster: Cluster) -> None:
        self._forest = forest
        self._cluster = cluster
        self._by_group: dict[Ref, Tree] = {}
        self._counted: set[Tree] = set()

    def of(self, ref: Ref) -> Tree | None:
        """The tree that a group is in, or None if the group doesn't exist."""
        tree = self._by_group.get(ref) or self._from_top(self._forest.top(ref))
        if tree is not None and tree not in self._counted:
            tree.count()
            self._counted.add(tree)
        return tree

    def advance_runs(self, groups: Iterable[Ref]) -> None:
        """Records what the trees of these groups now show of their runs, so that it outlasts the pods."""
        for tree in set(filter(None, map(self.of, groups))):
            for leaf in tree.leaves:
                leaf.members.successes = leaf.successes

    def members_changed(self, leaf: Ref) -> None:
        if tree := self._by_group.get(leaf):
            self._counted.discard(tree)

    def surroundings_changed(self) -> None:
        """Something changed that any tree may read: a node, an owner, a priority class."""
        self._counted.clear()

    def status_changed(self, group: Group) -> None:
        if tree := self._by_group.get(group.ref):
            tree.subtrees[group.ref].group = group
            self._counted.discard(tree)

    def groups_changed(self, refs: Iterable[Ref]) -> None:
        for ref in refs:
            if tree := self._by_group.get(ref):
                self._counted.discard(tree)
                for each in tree.subtrees:
                    del self._by_group[each]

    def _from_top(self, top: Ref) -> Tree | None:
        if top not in self._by_group and (group := self._forest.group(top)) is not None:
            tree = Tree(group, self._forest, self._cluster)
            self._by_group |= dict.fromkeys(tree.subtrees, tree)
        return self._by_group.get(top)
