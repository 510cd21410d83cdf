"""A root is what queues: a lone pod, a gang with no gang above it, or one pod of a basic group with none above it."""

from collections.abc import Collection
from dataclasses import dataclass

from py_scheduler.engine.decisions import Reason, Verdict
from py_scheduler.engine.groups.tree import Subtree, Tree
from py_scheduler.engine.queue import Order
from py_scheduler.engine.search.goal import Goal
from py_scheduler.engine.world import World
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod


@dataclass(eq=False, slots=True)
class Root:
    ref: Ref
    pods: list[Pod]  # pending and ours, the oldest first; never empty
    tree: Tree | None = None
    subtree: Subtree | None = None  # the gang, or the leaf of a pod that queues alone
    blocked: Verdict | None = None  # why it can't be planned at all

    @property
    def priority(self) -> int:
        return min(pod.priority for pod in self.pods)

    @property
    def since(self) -> float:
        return self.pods[0].created

    @property
    def short(self) -> bool:
        """Whether it has bound members, yet is not satisfied."""
        subtree = self.subtree
        return self.ref.kind != "Pod" and subtree is not None and not subtree.satisfied and bool(subtree.nodes)

    @property
    def order(self) -> Order:
        return Order(-self.priority, not self.short, self.since, self.ref)

    @property
    def never_preempts(self) -> bool:
        if any(pod.never_preempts for pod in self.pods):
            return True
        if self.tree is None or self.subtree is None:
            return False
        groups = [subtree.group for subtree in (*self.subtree.ancestors, self.subtree)]
        classes = filter(None, map(self.tree.priority_class, groups))
        return any(group.never_preempts for group in groups) or any(named.never_preempts for named in classes)

    def goal(self, without: Collection[str] = ()) -> Goal:
        if self.tree is None or self.subtree is None:
            return Goal.of(self.pods[0])
        return self.tree.goal(self.subtree, self.pods[0] if self.ref.kind == "Pod" else None, without)


class Roots:
    """Finds roots in the world. It caches trees, so make a new one after any change."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._trees: dict[Ref, Tree] = {}

    def tree(self, ref: Ref) -> Tree | None:
        """The tree that a group is in, or None if the group doesn't exist."""
        forest = self._world.forest
        top = forest.top(ref)
        if top not in self._trees and (group := forest.group(top)) is not None:
            self._trees[top] = Tree(group, forest, self._world.cluster)
        return self._trees.get(top)

    def of(self, pod: Pod) -> Ref:
        """The root that a pod queues under."""
        leaf = self._world.forest.leaf_of.get(pod.uid)
        return (leaf and self._world.forest.root(leaf)) or pod.ref

    def at(self, ref: Ref) -> Root | None:
        """None unless this names a root with pods to bind."""
        return self._pod_at(ref) if ref.kind == "Pod" else self._group_at(ref)

    def _pod_at(self, ref: Ref) -> Root | None:
        pod = self._world.pending.get(ref)
        if pod is None or self.of(pod) != ref:
            return None
        forest = self._world.forest
        if unresolved := forest.unresolved.get(pod.uid):
            return Root(ref, [pod], blocked=Verdict(unresolved.reason, unresolved.message))
        leaf = forest.leaf_of.get(pod.uid)
        tree = self.tree(leaf) if leaf else None
        return _root(ref, [pod], tree, tree.subtrees.get(leaf) if tree and leaf else None)

    def _group_at(self, ref: Ref) -> Root | None:
        forest = self._world.forest
        if forest.root(ref) != ref:
            return None
        tree = self.tree(ref)
        subtree = tree.subtrees.get(ref) if tree else None
        if subtree is not None:
            waiting = list(subtree.pending())
        else:
            waiting = list(forest.members[ref].pending.values()) if ref in forest.members else []
        pods = sorted((pod for pod in waiting if pod.scheduler in forest.scheduler_names), key=_age)
        if not pods:
            return None
        if tree is None:
            return Root(ref, pods, blocked=Verdict(Reason.MISSING_OBJECT, f"{ref.kind} {ref.name} doesn't exist."))
        return _root(ref, pods, tree, subtree)


def _root(ref: Ref, pods: list[Pod], tree: Tree | None, subtree: Subtree | None) -> Root:
    blocked = tree_verdict(tree) if tree else None
    if blocked is None and (odd := next((pod for pod in pods if pod.problem), None)):
        blocked = Verdict(Reason.UNSUPPORTED, f"Pod {odd.name} has a rule that can't be read: {odd.problem}.")
    return Root(ref, pods, tree, subtree, blocked)


def tree_verdict(tree: Tree) -> Verdict | None:
    if tree.invalid:
        return Verdict(Reason.INVALID, tree.invalid)
    return Verdict(Reason.MISSING_OBJECT, tree.missing) if tree.missing else None


def _age(pod: Pod) -> tuple[float, str]:
    return pod.created, pod.name
