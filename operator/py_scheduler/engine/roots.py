"""A root is what queues: a lone pod, a gang with no gang above it, or one pod of a basic group with none above it.

A gang's home queues too, for as long as it needs room for its vacancies.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from py_scheduler.engine import limits, work
from py_scheduler.engine.groups.tree import Subtree, Tree
from py_scheduler.engine.search.goal import Goal
from py_scheduler.engine.vacancies.home import Home
from py_scheduler.engine.vacancies.vacancy import Vacancy
from py_scheduler.engine.verdicts.facts import BadObject, PlanningFailed, Reason
from py_scheduler.engine.verdicts.verdict import Verdict
from py_scheduler.engine.world import World
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod

_AGE = attrgetter("created", "name")
_PRIORITY = attrgetter("priority")
_PROBLEM = attrgetter("problem")


@dataclass(eq=False, slots=True)
class Root:
    ref: Ref
    pods: list[Pod]  # pending and ours, the oldest first; never empty
    tree: Tree | None = None
    subtree: Subtree | None = None  # the gang, or the leaf of a pod that queues alone
    blocked: Verdict | None = None  # why it can't be planned at all
    home: Home | None = None
    vacancies: Sequence[Vacancy] = ()  # only if the root is a home; `pods` are then theirs
    priority: int = field(init=False)
    _owning_pods: frozenset[str] | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        self.priority = min(map(_PRIORITY, self.pods))

    @property
    def owning_pods(self) -> frozenset[str]:
        """The UIDs of the pods that own any of its pods."""
        if self._owning_pods is None:
            work.count(len(self.pods) / 10)
            self._owning_pods = frozenset(pod.owner.uid for pod in self.pods if pod.owner and pod.owner.kind == "Pod")
        return self._owning_pods

    @property
    def since(self) -> float:
        return self.pods[0].created

    @property
    def age(self) -> float:
        """The time by which it queues."""
        if self.home is None:
            return self.since
        return self.home.since if self.mending else min(self.since, self.home.age)

    @property
    def mending(self) -> bool:
        """Whether its gang has vacancies for which room should be held."""
        return self.home is not None and bool(self.home.held)

    @property
    def short(self) -> bool:
        """Whether it is mending; or has bound members, yet is not satisfied."""
        subtree = self.subtree
        if self.mending:
            return True
        return self.ref.kind != "Pod" and subtree is not None and not subtree.satisfied and bool(subtree.nodes)

    @property
    def never_preempts(self) -> bool:
        if any(pod.never_preempts for pod in self.pods):
            return True
        if self.tree is None or self.subtree is None:
            return False
        groups = [subtree.group for subtree in (*self.subtree.ancestors, self.subtree)]
        classes = filter(None, map(self.tree.priority_class, groups))
        return any(group.never_preempts for group in groups) or any(named.never_preempts for named in classes)

    @property
    def scheduler(self) -> str:
        """Names the profile that plans it."""
        return self.pods[0].scheduler

    def goal(self, without: Collection[str] = ()) -> Goal:
        if self.tree is None or self.subtree is None:
            return Goal.of(self.pods[0])
        return self.tree.goal(self.subtree, self.pods[0] if self.ref.kind == "Pod" else None, without)


def root_of(pod: Pod, world: World) -> Ref:
    """The root that a pod queues under."""
    leaf = world.forest.leaf_of.get(pod.uid)
    return (leaf and world.forest.root(leaf)) or pod.ref


def root_at(ref: Ref, world: World) -> Root | None:
    """None unless this names a root with pods to bind. The answer is good until the world changes."""
    try:
        if home := world.homes.by_ref.get(ref):
            return _home_at(home, world)
        return _pod_at(ref, world) if ref.kind == "Pod" else _group_at(ref, world)
    except Exception as error:  # one root must not stop the rest
        pods = sorted(_pending_under(ref, world), key=_AGE)
        return Root(ref, pods, blocked=Verdict(Reason.ERROR, PlanningFailed(ref, error))) if pods else None


def tree_verdict(tree: Tree) -> Verdict | None:
    if tree.invalid:
        return Verdict(Reason.INVALID, BadObject(tree.invalid))
    return Verdict(Reason.MISSING_OBJECT, BadObject(tree.missing)) if tree.missing else None


def _pending_under(ref: Ref, world: World) -> Iterator[Pod]:
    """Found without the root's tree, which may be what has failed."""
    if ref in world.pending:
        yield world.pending[ref]
    forest, groups, seen = world.forest, [ref], {ref}
    while groups:
        group = groups.pop()
        if group in forest.members:
            yield from (pod for pod in forest.members[group].pending.values() if pod.ref in world.pending)
        groups += (unseen := forest.children.get(group, set()) - seen)
        seen |= unseen


def _pod_at(ref: Ref, world: World) -> Root | None:
    if (pod := world.pending.get(ref)) is None:
        return None
    if (leaf := world.forest.leaf_of.get(pod.uid)) and world.forest.root(leaf):  # it queues under a gang
        return None
    if unresolved := world.forest.unresolved.get(pod.uid):
        return Root(ref, [pod], blocked=Verdict(unresolved.reason, BadObject(unresolved.message)))
    tree = world.trees.of(leaf) if leaf else None
    return _root(ref, [pod], tree, tree.subtrees.get(leaf) if tree and leaf else None, world)


def _home_at(home: Home, world: World) -> Root | None:
    tree = world.trees.of(home.group) if home.open else None
    if tree is None:
        return None
    work.count(len(home.open) / 5)
    return Root(home.ref, [vacancy.pod for vacancy in home.open], tree, home=home, vacancies=home.open)


def _group_at(ref: Ref, world: World) -> Root | None:
    forest = world.forest
    if forest.root(ref) != ref:
        return None
    tree = world.trees.of(ref)
    subtree = tree.subtrees.get(ref) if tree else None
    if subtree is not None:
        waiting = list(subtree.pending())
    else:
        waiting = list(forest.members[ref].pending.values()) if ref in forest.members else []
    pods = sorted((pod for pod in waiting if pod.scheduler in forest.scheduler_names), key=_AGE)
    work.count(10 + len(pods))
    if not pods:
        return None
    if tree is None:
        missing = BadObject(f"{ref.kind} {ref.name} doesn't exist.")
        return Root(ref, pods, blocked=Verdict(Reason.MISSING_OBJECT, missing))
    return _root(ref, pods, tree, subtree, world)


def _root(ref: Ref, pods: list[Pod], tree: Tree | None, subtree: Subtree | None, world: World) -> Root:
    blocked = tree_verdict(tree) if tree else None
    if blocked is None and (odd := next(filter(_PROBLEM, pods), None)):
        unread = BadObject(f"Pod {odd.name} has a rule that can't be read: {odd.problem}.")
        blocked = Verdict(Reason.UNSUPPORTED, unread)
    if blocked is None and (excess := limits.excess(ref.name, pods)):
        blocked = Verdict(Reason.UNSUPPORTED, BadObject(excess))
    return Root(ref, pods, tree, subtree, blocked, world.homes.of(subtree))
