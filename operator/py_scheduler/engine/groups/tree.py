"""One tree of groups as it stands now: whether it is valid, what is satisfied, and what a plan for it must achieve."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from py_scheduler.engine.derived.wanted import being_created
from py_scheduler.engine.groups.finished import NO_CREDIT, Credit, LeafWork, credits
from py_scheduler.engine.groups.forest import Forest
from py_scheduler.engine.groups.members import Members
from py_scheduler.engine.groups.resume import resume
from py_scheduler.engine.groups.staleness import too_many_pods, workers_of_a_former_leader
from py_scheduler.engine.groups.successes import Successes
from py_scheduler.engine.nodes.cluster import Cluster
from py_scheduler.engine.search.goal import Goal
from py_scheduler.model import leaderworkersets
from py_scheduler.model.context import PriorityClass
from py_scheduler.model.groups import MOST_LEVELS, Group
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import BARE_RUN, Pod

MOST_PODS = 100_000
MOST_GROUPS = 20_000
MOST_CHILDREN = 10_000

_NO_MEMBERS = Members()
_NUMBER = re.compile(r"\d+")


@dataclass(eq=False)
class Subtree:
    """A group in its tree, with all that is below it."""

    group: Group
    members: Members
    parent: "Subtree | None"
    level: int
    children: list["Subtree"] = field(default_factory=list)
    successes: Successes | None = None  # a leaf's, brought up to date with its pods and Jobs
    credit: Credit = NO_CREDIT  # the finished work that counts toward a leaf's minimum
    elsewhere: int = 0  # pods that count for a leaf without being in it; see `RolloutIndex`
    needless: bool = False  # see `Blueprint.needless`

    def walk(self) -> Iterator["Subtree"]:
        stack = [self]
        while stack:
            subtree = stack.pop()
            yield subtree
            stack += reversed(subtree.children)

    @property
    def ancestors(self) -> list["Subtree"]:
        """From the top down."""
        above, subtree = [], self.parent
        while subtree is not None:
            above.append(subtree)
            subtree = subtree.parent
        return above[::-1]

    @cached_property
    def counted(self) -> int:
        if self.group.leaf:
            return len(self.members.bound) + self.elsewhere + self.credit.counted
        return sum(child.satisfied for child in self.children) if self.level < MOST_LEVELS else 0

    @property
    def minimum(self) -> int:
        return 0 if self.needless else self.group.minimum

    @property
    def satisfied(self) -> bool:
        return self.counted >= self.minimum

    @cached_property
    def nodes(self) -> Collection[str]:
        """Where the live members of the whole subtree are."""
        if self.group.leaf:
            return self.members.nodes.keys()
        return {node for subtree in self.walk() for node in subtree.members.nodes}

    def pending(self) -> Iterator[Pod]:
        return (pod for subtree in self.walk() for pod in subtree.members.pending.values())

    def bound(self) -> Iterator[Pod]:
        return (pod for subtree in self.walk() for pod in subtree.members.bound.values())


class Tree:
    """Get one from `Trees`, which keeps it current."""

    def __init__(self, top: Group, forest: Forest, cluster: Cluster) -> None:
        self._forest = forest
        self._cluster = cluster
        self.top = Subtree(top, forest.members.get(top.ref, _NO_MEMBERS), None, 1)
        self.subtrees = {top.ref: self.top}
        self._grow()
        self.leaves = [subtree for subtree in self.subtrees.values() if subtree.group.leaf]

    def count(self) -> None:
        """Works out again all that follows from the members. It changes nothing outside the tree."""
        _uncache(self, "invalid", "missing")
        for subtree in self.subtrees.values():
            _uncache(subtree, "counted", "nodes")
        self._credit_finished_work()

    @cached_property
    def invalid(self) -> str | None:
        return next(self._faults(), None)

    @cached_property
    def missing(self) -> str | None:
        """An object that the tree waits for."""
        group = self.top.group
        if group.derived and (stale := self._stale()):
            return stale
        if group.parent is not None and group.parent not in self.subtrees:
            return f"CompositePodGroup {group.parent.name}, the parent of {group.ref.name}, doesn't exist."
        for subtree in self._root_levels():
            name = subtree.group.priority_class
            if name and self.priority_class(subtree.group) is None:
                return f"PriorityClass {name}, which {subtree.group.ref.name} names, doesn't exist."
        return None

    def priority_class(self, group: Group) -> PriorityClass | None:
        return self._cluster.objects.get(Ref("PriorityClass", "", group.priority_class or ""), PriorityClass)

    def domains(self, subtree: Subtree) -> list[str]:
        """The values of the group's required label on the nodes of its live members."""
        return self.values(subtree, subtree.group.topology) if subtree.group.topology else []

    def values(self, subtree: Subtree, key: str) -> list[str]:
        nodes = self._cluster.nodes
        return sorted({nodes[n].labels[key] for n in subtree.nodes if n in nodes and key in nodes[n].labels})

    def goal(self, root: Subtree, only: Pod | None, without: Collection[str]) -> Goal:
        """The goal of a gang, or of one pod of a basic leaf, inside the domains of the basic groups above it."""
        goal = self._own(root)
        if only is None:
            self._fill(goal, root, without)
        else:
            goal.ref, goal.pods = only.ref, [only]
        return goal.under([self._own(ancestor) for ancestor in root.ancestors])

    def _stale(self) -> str | None:
        """Nothing is bound under groups that are not yet what their source asks for."""
        for leaf in self.leaves:
            blueprint = self._forest.derived.blueprints.get(leaf.group.ref)
            if blueprint is None:
                continue
            source = blueprint.leaf.source
            for want in blueprint.leaf.lineage:
                subtree = self.subtrees.get(want.ref)
                if (
                    not subtree
                    or want.resizes(subtree.group)
                    or want.outdates(subtree.group, running=bool(subtree.nodes))
                ):
                    return being_created(source)
            if excess := too_many_pods(blueprint.leaf, leaf.members, self._cluster.objects):
                return excess
        owner = self.top.group.owner
        if owner and owner.kind == leaderworkersets.KIND and any(leaf.members.pending for leaf in self.leaves):
            return workers_of_a_former_leader([*self.top.pending(), *self.top.bound()], self._cluster.objects)
        return None

    def _own(self, subtree: Subtree) -> Goal:
        group = subtree.group
        return Goal(
            ref=group.ref,
            leaf=group.leaf,
            topology=group.topology,
            pinned=next(iter(self.domains(subtree)), None),
            preferred=group.preferred_topology,
            near=set(subtree.nodes) if group.gang or group.preferred_topology else set(),
        )

    def _fill(self, goal: Goal, subtree: Subtree, without: Collection[str]) -> None:
        goal.need = subtree.minimum
        if goal.leaf:
            goal.have, goal.gated = subtree.counted, subtree.members.gated
            goal.pods = sorted((pod for pod in subtree.members.pending.values() if pod.uid not in without), key=_turn)
        for child in subtree.children:
            goal.children.append(self._own(child))
            self._fill(goal.children[-1], child, without)

    def _grow(self) -> None:
        forest = self._forest
        stack = [self.top]
        while stack and len(self.subtrees) <= MOST_GROUPS:
            parent = stack.pop()
            groups = [group for ref in forest.children.get(parent.group.ref, ()) if (group := forest.group(ref))]
            for group in sorted(groups, key=lambda group: (group.created, _natural(group.ref.name), group.ref)):
                if group.ref not in self.subtrees:
                    subtree = Subtree(group, forest.members.get(group.ref, _NO_MEMBERS), parent, parent.level + 1)
                    self.subtrees[group.ref] = subtree
                    parent.children.append(subtree)
                    stack.append(subtree)

    def _credit_finished_work(self) -> None:
        leaves, forest = self.leaves, self._forest
        running = any(leaf.members.bound for leaf in leaves)
        active = running or any(leaf.members.active for leaf in leaves)
        gangs: dict[Subtree, dict[Subtree, LeafWork]] = {}
        for leaf in leaves:
            group, members = leaf.group, leaf.members
            blueprint = forest.derived.blueprints.get(group.ref)
            leaf.needless = blueprint is not None and blueprint.needless
            leaf.credit, leaf.elsewhere = NO_CREDIT, forest.rollouts.running_elsewhere(group.ref)
            successes = members.successes or resume(
                group, members, self._cluster.objects, tree_is_active=active, tree_is_running=running
            )
            if not active:
                successes = successes.without(BARE_RUN)
            if group.gang and not members.bound:
                successes = successes.unless_redone(members.pending.values(), group.minimum)
            work = LeafWork(group.minimum, members, successes, forest.jobs.of(group))
            leaf.successes = successes.following(work.by_job_run(), {job.run for job in work.jobs if job.in_set})
            if leaf.successes is not successes:
                work = replace(work, successes=leaf.successes)
            gangs.setdefault(next((above for above in leaf.ancestors if above.group.gang), leaf), {})[leaf] = work
        for works in gangs.values():
            if any(work.jobs or work.successes.total for work in works.values()):
                for leaf, credit in zip(works, credits(list(works.values())), strict=True):
                    leaf.credit = credit

    def _root_levels(self) -> Iterator[Subtree]:
        """The groups with no gang above them."""
        stack = [self.top]
        while stack:
            subtree = stack.pop()
            yield subtree
            if not subtree.group.gang:
                stack += subtree.children

    def _faults(self) -> Iterator[str]:
        top = self.top.group
        if top.parent in self.subtrees:
            yield f"{top.ref.name} is its own ancestor, through parentCompositePodGroupName {top.parent.name}."
        if len(self.subtrees) > MOST_GROUPS:
            yield f"The tree of {top.ref.name} has more than {MOST_GROUPS} groups."
        if sum(len(leaf.members.pending) + len(leaf.members.bound) for leaf in self.leaves) > MOST_PODS:
            yield f"The tree of {top.ref.name} has more than {MOST_PODS} pods."
        for subtree in self.subtrees.values():
            name = subtree.group.ref.name
            if subtree.level > MOST_LEVELS:
                yield f"{name} is at level {subtree.level}; a tree has at most {MOST_LEVELS} levels."
            if len(subtree.children) > MOST_CHILDREN:
                yield f"{name} has more than {MOST_CHILDREN} children."
            if subtree.group.problem:
                yield f"{name} can't be read: {subtree.group.problem}."
        for subtree in self.subtrees.values():
            yield from self._member_faults(subtree)
        for subtree in self._root_levels():
            yield from self._priority_faults(subtree)

    def _member_faults(self, subtree: Subtree) -> Iterator[str]:
        name = subtree.group.ref.name
        for scheduler, _ in sorted(subtree.members.unbound):
            if scheduler not in self._forest.scheduler_names:
                ours = min(self._forest.scheduler_names)
                yield f"{name} has an unbound pod with schedulerName {scheduler}; recreate it with {ours}."
        if len(domains := self.domains(subtree)) > 1:
            yield f"{name} requires one {subtree.group.topology}, but its pods run in {domains[0]} and {domains[1]}."

    def _priority_faults(self, root: Subtree) -> Iterator[str]:
        named = self.priority_class(root.group)
        for wanted in (root.group.priority, named.value if named else None):
            if wanted is None:
                continue
            for subtree in root.walk():
                for _, priority in sorted(subtree.members.unbound):
                    if priority != wanted:
                        yield (
                            f"{root.group.ref.name} has priority {wanted}, but an unbound pod of "
                            f"{subtree.group.ref.name} has priority {priority}; give them the same priorityClassName."
                        )


def _uncache(holder: object, *properties: str) -> None:
    for name in properties:
        vars(holder).pop(name, None)


def _natural(name: str) -> str:
    """Sorts worker-2 before worker-10."""
    return _NUMBER.sub(lambda number: number[0].zfill(12), name)


def _turn(pod: Pod) -> tuple[bool, int, float, str, str]:
    rank = pod.rank
    return rank is None, rank or 0, pod.created, _natural(pod.name), pod.name
