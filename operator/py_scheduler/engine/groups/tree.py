"""One tree of groups as it stands now: whether it is valid, what is satisfied, and what a plan for it must achieve.

It is updated in place. `count` looks only at the groups that have changed since the last time, and at their ancestors.
"""

from bisect import bisect_left, insort
from collections.abc import Collection, Iterable
from operator import attrgetter

from py_scheduler.engine import work
from py_scheduler.engine.derived.wanted import Lookup, being_created
from py_scheduler.engine.groups.faults import Fault, Faults, Rank, faults, missing_priority_class, priority_class
from py_scheduler.engine.groups.forest import FOLLOWED_LEVELS, Forest
from py_scheduler.engine.groups.lookers import Lookers
from py_scheduler.engine.groups.members import Members, take
from py_scheduler.engine.groups.resume import reads_every_controller
from py_scheduler.engine.groups.runs import Runs
from py_scheduler.engine.groups.staleness import too_many_pods, workers_of_a_former_leader
from py_scheduler.engine.groups.subtree import Subtree, natural
from py_scheduler.engine.nodes.cluster import Cluster
from py_scheduler.engine.search.goal import Goal
from py_scheduler.model import leaderworkersets
from py_scheduler.model.context import PriorityClass
from py_scheduler.model.groups import MOST_LEVELS, Group
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod

__all__ = ["Subtree", "Tree"]

MOST_PODS = 100_000
MOST_GROUPS = 20_000

# What it takes to add one group to a tree, to sum one up, to check one, to make one's goal, and to sort one pod.
GROW_TICKS, SUM_TICKS, CHECK_TICKS, GOAL_TICKS, SORT_TICKS = 10, 8, 25, 3, 3

_NO_MEMBERS = Members()
_ORDER = attrgetter("order")
_NAME = attrgetter("name", "kind")


class Tree:
    """Get one from `Trees`, which keeps it current."""

    def __init__(
        self, top: Group, forest: Forest, cluster: Cluster, lookers: Lookers[Subtree], by_group: dict[Ref, "Tree"]
    ) -> None:
        """`lookers` is told which objects the count of each group has read, and `by_group` each group that is added."""
        self._by_group = by_group
        self._forest = forest
        self._cluster = cluster
        self._lookers = lookers
        self._too_deep = forest.too_deep(top.ref)
        above = set() if self._too_deep else {group.ref for group in forest.lineage(top.ref)}
        self.cycle = above if top.parent in above else set()
        self.top = Subtree(top, forest.members.get(top.ref, _NO_MEMBERS), None)
        self.subtrees: dict[Ref, Subtree] = {}  # each after its parent
        self.invalid: str | None = None
        self.missing: str | None = None  # an object that the tree waits for
        self.failure: Exception | None = None  # what `count` raised. The tree is then invalid, and its sums are wrong
        self._runs = Runs(self.top, forest, cluster.objects)
        self._faults, self._lacks = Faults(), Faults()
        # A group passes through these five in turn, so a count can stop anywhere and go on later.
        self._to_add: list[Ref] = []
        self._changed: set[Subtree] = set()
        self._summed: set[Subtree] = set()
        self._unchecked: set[Subtree] = set()
        self._uncredited: set[Subtree] = set()  # highest gangs, and leaves that are in none
        self._was_active = False
        self._running: set[Subtree] = set()  # the groups that had bound pods at the latest count
        self._deferred: set[Subtree] = set()  # leaves whose groups are outdated whenever they have no bound pods
        self._add(self.top)

    # Reads.

    def priority_class(self, group: Group) -> PriorityClass | None:
        return priority_class(group, self._cluster.objects.find)

    def values(self, subtree: Subtree, key: str) -> list[str]:
        """The values of a label on the nodes of the group's live members."""
        if key == subtree.group.topology:
            return sorted(subtree.domains)
        nodes = self._cluster.nodes
        return sorted({nodes[n].labels[key] for n in subtree.nodes if n in nodes and key in nodes[n].labels})

    def goal(self, root: Subtree, only: Pod | None, without: Collection[str]) -> Goal:
        """The goal of a gang, or of one pod of a basic leaf, inside the domains of the basic groups above it."""
        above = [_own(ancestor) for ancestor in root.ancestors]
        if only is not None:
            goal = _own(root)
            goal.ref, goal.pods = only.ref, [only]
            return goal.under(above)
        goal = _whole(root)
        # All has been copied by now, so the tree may change while this is paused.
        for part in goal.walk():
            pods = [pod for pod in work.each(part.pods, 0.1) if pod.uid not in without] if without else part.pods
            part.pods = work.ordered(pods, _turn, SORT_TICKS)
        return goal.under(above)

    # Only `Trees` calls the rest.

    def changed(self, subtree: Subtree) -> None:
        self._changed.add(subtree)

    def graft(self, ref: Ref) -> None:
        """Has the next count add a child of one of its groups, with all that is below it, unless it is too deep."""
        self._to_add.append(ref)

    def prune(self, subtree: Subtree) -> list[Subtree]:
        """Takes out a group other than the top, with all that is below it. Returns what was taken out."""
        assert subtree.parent is not None
        del subtree.parent.children[bisect_left(subtree.parent.children, subtree.order, key=_ORDER)]
        subtree.withdraw()
        self._changed.add(subtree.parent)
        parts = list(subtree.walk())
        for part in parts:
            del self.subtrees[part.group.ref]
            self._runs.forget(part)
            self._faults.set(part, None)
            self._lacks.set(part, None)
            for kept in (self._changed, self._summed, self._unchecked, self._uncredited, self._running, self._deferred):
                kept.discard(part)
        return parts

    def count(self, most: int | None = None) -> bool:
        """Works out again what follows from the changes, or from so many of them. Returns whether all is done.

        It changes nothing outside the tree.
        """
        if self.failure is None and (self._to_add or self._changed or self._unchecked):
            try:
                return self._count(most)
            except Exception as error:  # one tree must not stop the rest
                self.failure = error
                self.invalid = f"py-scheduler failed on the tree of {self.top.group.ref.name}: {error!r}"
        return True

    def advance_runs(self) -> None:
        """Records what the tree now shows of its runs."""
        self._changed.update(leaf for leaf in self._runs.resumed if reads_every_controller(leaf.group))
        self.count()
        if self.failure is None:
            self._runs.record()

    def _takes(self, group: Group, parent: Subtree) -> bool:
        if self.cycle:
            return group.ref != self.top.group.ref and not self._forest.too_deep(group.ref)
        return parent.level < FOLLOWED_LEVELS and not self._too_deep

    def _grow(self) -> None:
        """Adds one group, if it still belongs here."""
        work.count(GROW_TICKS)
        group = self._forest.group(self._to_add.pop())
        parent = self.subtrees.get(group.parent) if group and group.parent else None
        if group and parent and group.ref not in self.subtrees and self._takes(group, parent):
            subtree = Subtree(group, self._forest.members.get(group.ref, _NO_MEMBERS), parent)
            insort(parent.children, subtree, key=_ORDER)
            self._add(subtree)

    def _add(self, subtree: Subtree) -> None:
        ref = subtree.group.ref
        self.subtrees[ref], self._by_group[ref] = subtree, self
        self._changed.add(subtree)
        if children := self._forest.children.get(ref):
            work.count(len(children))
            self._to_add += sorted(children, key=_NAME, reverse=True)

    def _count(self, most: int | None) -> bool:
        added = 0
        while self._to_add:
            if added == most:
                return False
            self._grow()
            added += 1
        for subtree in take(self._changed, most):
            work.count(SUM_TICKS)
            if subtree.group.leaf:
                subtree.add_members(self._cluster.nodes)
            self._summed.add(subtree)
        if self._changed:
            return False
        summed, self._summed = _with_ancestors(self._summed), set()
        self._unchecked.update(summed, _with_ancestors(self._affected_by_others(summed)))
        for subtree in take(self._unchecked, most):
            self._check(subtree)
        if self._unchecked:
            return False
        for gang in take(self._uncredited, None):
            for leaf in self._runs.credit(gang):
                leaf.count_members()
        self.invalid, self.missing = self._fault_of_the_whole() or self._faults.first, self._lacks.first
        return True

    def _check(self, subtree: Subtree) -> None:
        work.count(CHECK_TICKS)
        forest, group = self._forest, subtree.group
        self._lookers.forget(subtree)
        lookup = self._lookers.lookup_for(subtree)
        if group.leaf:
            blueprint = forest.derived.blueprints.get(group.ref)
            subtree.needless = group.optional or (blueprint is not None and blueprint.needless)
            subtree.elsewhere = forest.rollouts.running_elsewhere(group.ref)
            self._runs.read(subtree, lookup)
            subtree.count_members()
        self._uncredited.add(subtree.gang or subtree)
        self._faults.set(subtree, next(faults(subtree, forest.scheduler_names, lookup), None))
        self._lacks.set(subtree, self._lack(subtree, lookup))

    def _affected_by_others(self, changed: set[Subtree]) -> set[Subtree]:
        """The leaves to count again because the tree, or a composite, has begun or ceased to be active or to run."""
        flipped = [subtree for subtree in changed if (subtree.bound_pods > 0) != (subtree in self._running)]
        self._running.symmetric_difference_update(flipped)
        was_active, self._was_active = self._was_active, self.top.active_leaves > 0
        affected = self._runs.with_bare_pods | self._runs.resumed if was_active != self._was_active else set()
        if any(not subtree.group.leaf for subtree in flipped):
            affected |= self._runs.resumed | self._deferred
        return affected

    def _fault_of_the_whole(self) -> str | None:
        top = self.top.group
        name = top.ref.name
        if self._too_deep:
            where = f"below level {FOLLOWED_LEVELS}, or is its own ancestor"
            return f"{name} is {where}; a tree has at most {MOST_LEVELS} levels."
        if self.cycle and top.parent:
            return f"{name} is its own ancestor, through parentCompositePodGroupName {top.parent.name}."
        if len(self.subtrees) > MOST_GROUPS:
            return f"The tree of {name} has more than {MOST_GROUPS} groups."
        if self.top.pending_pods + self.top.bound_pods > MOST_PODS:
            return f"The tree of {name} has more than {MOST_PODS} pods."
        return None

    def _lack(self, subtree: Subtree, lookup: Lookup) -> Fault | None:
        group = subtree.group
        if self.top.group.derived and (stale := self._stale(subtree, lookup)):
            return Rank.STALE_LEAF, stale
        if subtree is self.top:
            in_a_set = group.derived and group.owner and group.owner.kind == leaderworkersets.KIND
            pods = [*subtree.pending(), *subtree.bound()] if in_a_set and subtree.pending_pods else []
            if former := workers_of_a_former_leader(pods, lookup):
                return Rank.FORMER_LEADER, former
            if group.parent and not (self.cycle or self._too_deep):
                parent = f"CompositePodGroup {group.parent.name}, the parent of {group.ref.name}"
                return Rank.PARENT, f"{parent}, doesn't exist."
        return missing_priority_class(subtree, lookup)

    def _stale(self, leaf: Subtree, lookup: Lookup) -> str | None:
        """Nothing is bound under groups that are not yet what their source asks for."""
        self._deferred.discard(leaf)
        blueprint = self._forest.derived.blueprints.get(leaf.group.ref)
        if blueprint is None:
            return None
        lineage = {part.group.ref: part for part in (*leaf.ancestors, leaf)}
        for want in blueprint.leaf.lineage:
            part = lineage.get(want.ref)
            if part and want.outdates(part.group, running=False):
                self._deferred.add(leaf)
            if not part or want.resizes(part.group) or want.outdates(part.group, running=part.bound_pods > 0):
                return being_created(blueprint.leaf.source)
        return too_many_pods(blueprint.leaf, leaf.members, lookup)


def _with_ancestors(subtrees: Iterable[Subtree]) -> set[Subtree]:
    return {part for subtree in subtrees for part in (*subtree.ancestors, subtree)}


def _own(subtree: Subtree) -> Goal:
    group = subtree.group
    near = set(subtree.nodes) if group.gang or group.preferred_topology else set()
    work.count(GOAL_TICKS + len(near) / 30)
    return Goal(
        ref=group.ref,
        leaf=group.leaf,
        topology=group.topology,
        pinned=min(subtree.domains, default=None),
        preferred=group.preferred_topology,
        near=near,
    )


def _whole(subtree: Subtree) -> Goal:
    """With its pods in no particular order."""
    goal = _own(subtree)
    goal.need = subtree.minimum
    if goal.leaf:
        goal.have, goal.gated = subtree.counted, subtree.members.gated
        goal.pods = list(subtree.members.pending.values())
    goal.children = list(map(_whole, subtree.children))
    return goal


def _turn(pod: Pod) -> tuple[bool, int, float, str, str]:
    rank = pod.rank
    return rank is None, rank or 0, pod.created, natural(pod.name), pod.name
