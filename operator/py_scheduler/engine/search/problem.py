"""A goal, prepared for search: which pods and groups are interchangeable, and what each group needs at least."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from py_scheduler.engine import work
from py_scheduler.engine.nodes.allocator import Allocator
from py_scheduler.engine.nodes.arrays import PLENTY, Ints
from py_scheduler.engine.nodes.by_selector import BySelector
from py_scheduler.engine.nodes.census import matches
from py_scheduler.engine.nodes.cluster import Cluster
from py_scheduler.engine.nodes.coupling import Coupling
from py_scheduler.engine.nodes.plugin import Cure
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.search.costs import TICKS_PER_STEP
from py_scheduler.engine.search.goal import Goal
from py_scheduler.model.pods import Pod
from py_scheduler.model.terms import PodMatch


class OutOfSteps(Exception):
    pass


class StepBudget:
    """Limits a search by counting its work, so that it needs no clock. `costs` says what a step is."""

    def __init__(self, steps: int) -> None:
        self.steps = steps
        self.spent = 0
        self._kept = 0
        self._granted: set[Hashable] = set()

    def spend(self, steps: int = 1) -> None:
        work.spend(steps * TICKS_PER_STEP)
        self.spent += steps
        if self.spent > self.steps - self._kept:
            raise OutOfSteps

    def spend_again(self, task: Hashable, steps: int) -> None:
        """Like `spend`, but the first time for each `task` the budget grows to cover it, so one pass always ends."""
        if task in self._granted:
            self.spend(steps)
        else:
            self._granted.add(task)
            self.steps += steps
            self.spent += steps

    def forfeit(self, steps: int, part: float) -> None:
        """Shrinks the budget by `steps`, or by `part` of what is left if that is less."""
        self.steps -= max(0, min(steps, int((self.steps - self.spent) * part)))

    @contextmanager
    def share(self, part: float) -> Iterator[None]:
        """Lets the block spend `part` of what is left. If it needs more, the block ends and no error is raised."""
        kept = self._kept
        self._kept += int(max(0, self.steps - kept - self.spent) * (1 - part))
        try:
            with suppress(OutOfSteps):
                yield
        finally:
            self._kept = kept


@dataclass(eq=False, slots=True)
class Peers:
    """Pods that no plugin, and no rule of another pod in the problem, can tell apart. They may be in several leaves."""

    number: int
    key: Hashable
    pod: Pod  # any one of them
    requests: Mapping[str, int]  # only the resources that the profile checks
    coupling: Coupling
    seen_by: frozenset[PodMatch]  # the selectors, in required rules of the problem's pods, that match these
    pods: list[Pod] = field(default_factory=list)

    @property
    def meets_own_needs(self) -> bool:
        """Whether every term by which these pods need others selects themselves. True if they have none."""
        return all(term.pods in self.seen_by for term in self.coupling.needs)


class Problem:
    """A goal, the rules and the nodes in scope, with cached facts about them. The goal must not change meanwhile."""

    def __init__(self, goal: Goal, rules: Rules, scope: Nodes) -> None:
        self.goal = goal
        self.rules = rules
        self.scope = scope
        self.cluster = scope.cluster
        self.peers_of: dict[str, Peers] = {}  # by the pod's UID
        self.peers = self._sort_pods()
        self._members: dict[Goal, dict[Peers, list[Pod]]] = {}
        self._demand: dict[Goal, dict[str, int]] = {}
        self._signature: dict[Goal, int] = {}
        self._signatures: dict[Hashable, int] = {}
        self._needs_other_pods: dict[Peers, bool] = {}
        self._least: dict[Goal, dict[Peers, int]] = {}
        self._total_room: dict[Peers, int] = {}

    def members(self, goal: Goal) -> dict[Peers, list[Pod]]:
        """The pending pods that could help to satisfy the goal."""
        if goal not in self._members:
            found: defaultdict[Peers, list[Pod]] = defaultdict(list)
            for pod in work.each(goal.pods, 0.5):
                found[self.peers_of[pod.uid]].append(pod)
            for child in goal.open_children:
                for peers, pods in self.members(child).items():
                    found[peers] += pods
            self._members[goal] = dict(found)
        return self._members[goal]

    def demand(self, goal: Goal) -> dict[str, int]:
        """For each resource, the least that any way of satisfying the goal takes."""
        if goal not in self._demand:
            parts = [self.peers_of[pod.uid].requests for pod in work.each(goal.pods, 2)]
            parts += map(self.demand, goal.open_children)
            resources = dict.fromkeys(resource for peers in self.members(goal) for resource in peers.requests)
            missing = goal.missing
            least = {name: sum(sorted(part.get(name, 0) for part in parts)[:missing]) for name in resources}
            self._demand[goal] = {name: amount for name, amount in least.items() if amount}
        return self._demand[goal]

    def least(self, goal: Goal) -> dict[Peers, int]:
        """How many of each set of peers any way of satisfying the goal takes."""
        if goal not in self._least:
            members = self.members(goal)
            if goal.leaf:
                spare = len(goal.pods) - goal.missing
                counts = {peers: len(pods) - spare for peers, pods in members.items()}
            else:
                children = goal.open_children
                spare = len(children) - goal.missing
                parts: defaultdict[Peers, list[int]] = defaultdict(list)
                for child in children:
                    for peers, count in self.least(child).items():
                        parts[peers].append(count)
                counts = {peers: sum(sorted(each, reverse=True)[spare:]) for peers, each in parts.items()}
            self._least[goal] = {peers: count for peers, count in counts.items() if count > 0}
        return self._least[goal]

    def signature(self, goal: Goal) -> int:
        """Equal for goals that are interchangeable as far as required rules go."""
        if goal not in self._signature:
            work.spend(5)
            if goal.leaf:
                parts: Hashable = frozenset((peers.number, len(pods)) for peers, pods in self.members(goal).items())
            else:
                parts = tuple(sorted(map(self.signature, goal.open_children)))
            key = (goal.missing, goal.topology, goal.pinned, parts)
            self._signature[goal] = self._signatures.setdefault(key, len(self._signatures))
        return self._signature[goal]

    def equivalence_key(self) -> Hashable:
        """If two problems on the same cluster have equal keys, either both fit or neither does."""
        pods = tuple((self.rules.filter_identity(peers.pod, self.cluster), peers.seen_by) for peers in self.peers)
        return self.signature(self.goal), tuple(self._signatures), pods

    def needs_other_pods(self, peers: Peers) -> bool:
        """Whether placing some pod of this problem, even one of these, could lift a refusal of theirs."""
        if peers not in self._needs_other_pods:
            self._needs_other_pods[peers] = next(self.helpers(peers), None) is not None
        return self._needs_other_pods[peers]

    def helpers(self, peers: Peers) -> Iterator[Peers]:
        """The peers whose placement could lift a refusal of these. The same ones may be yielded more than once."""
        work.spend(30)
        pod, probe = peers.pod, Nodes(self.cluster, np.zeros(0, np.int64))
        for plugin in self.rules.applicable(pod.shape).dynamic:
            if any(refusal.cure & Cure.PLACEMENT for refusal in plugin.filter(pod, probe)):
                yield from (
                    other for other in work.each(self.peers, 3) if plugin.helped_by(pod, other.pod, self.cluster)
                )
        # A pod that may be the first of its set is not refused yet, so the loop above misses those that it needs.
        if terms := peers.coupling.needs:
            wanted = {term.pods for term in terms}
            for other in work.each(self.peers, 1):
                if wanted <= other.seen_by and (other.coupling.needs != terms or not peers.meets_own_needs):
                    yield other

    @cached_property
    def has_unknown_rules(self) -> bool:
        """Whether some filter may make one of the pods depend on another in a way that it doesn't describe."""
        return any(peers.coupling.unknown for peers in self.peers)

    def plain(self, peers: Peers) -> bool:
        """Whether these pods affect the problem's other pods, and are affected by them, only through resources."""
        return peers.coupling.independent and not peers.seen_by and not self.has_unknown_rules

    def allocators(self, sets: Iterable[Peers]) -> list[Allocator]:
        return list(dict.fromkeys(each for peers in sets for each in self.rules.applicable(peers.pod.shape).allocators))

    def room(self, peers: Peers, nodes: Nodes) -> Ints:
        """An upper bound on how many of the peers each node can still take, whatever else is placed."""
        pod = peers.pod
        room = self.rules.feasible(pod, nodes, Cure.PLACEMENT if self.needs_other_pods(peers) else Cure.NONE) * PLENTY
        work.spend(25 + len(nodes) // 50)
        for plugin in self.rules.applicable(pod.shape).dynamic:
            room = plugin.room(pod, nodes, room)
        return room

    def total_room(self, peers: Peers) -> int:
        """How many of the peers the whole scope had room for when first asked. 0 if there are no other peers."""
        if peers not in self._total_room:
            self._total_room[peers] = int(self.room(peers, self.scope).sum()) if len(self.peers) > 1 else 0
        return self._total_room[peers]

    def allowed(self, goal: Goal, scope: Nodes) -> Nodes:
        """The nodes in scope that have the goal's required label, with the pinned value if there is one."""
        if goal.topology is None:
            return scope
        domains = scope.layout.domains(goal.topology)
        ids = scope.pick(domains.ids)
        if goal.pinned is None:
            return scope.where(ids > 0)
        return scope.where(ids == (domains.values.index(goal.pinned) if goal.pinned in domains.values else -1))

    @cached_property
    def _selectors(self) -> BySelector[PodMatch]:
        """The selectors by which these pods' required rules look at each other."""
        selectors: BySelector[PodMatch] = BySelector()
        for shape in dict.fromkeys(pod.shape for pod in self.goal.all_pods()):
            for match in self.rules.coupling(shape).selectors:
                selectors.add(match, match)
        return selectors

    def _sort_pods(self) -> list[Peers]:
        by_key: dict[Hashable, Peers] = {}
        for pod in self.goal.all_pods():
            seen_by = _seen_by(self._selectors, pod, self.cluster)
            key = (self.rules.identity(pod, self.cluster), seen_by)
            if key not in by_key:
                requests = {name: amount for name, amount in pod.shape.requests.items() if self.rules.checks(name)}
                by_key[key] = Peers(len(by_key), key, pod, requests, self.rules.coupling(pod.shape), seen_by)
            by_key[key].pods.append(pod)
            self.peers_of[pod.uid] = by_key[key]
        return list(by_key.values())


def _seen_by(selectors: BySelector[PodMatch], pod: Pod, cluster: Cluster) -> frozenset[PodMatch]:
    if not selectors:
        return frozenset()
    return frozenset(match for match in selectors.candidates(pod) if matches(match, pod, cluster))
