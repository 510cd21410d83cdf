"""The first pass: the most constrained first, each pod on its best-scored node, and the next domain on failure."""

from collections.abc import Iterator

from py_scheduler.engine import work
from py_scheduler.engine.nodes.census import matches
from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.search import costs, topology
from py_scheduler.engine.search.goal import Goal
from py_scheduler.engine.search.problem import Peers, Problem, StepBudget
from py_scheduler.engine.search.ranks import best_scored_nodes, packs_by_rank
from py_scheduler.model import keys
from py_scheduler.model.pods import Pod


class Greedy:
    """What it places stays in the cluster, on the undo log, and in `placed`."""

    def __init__(self, problem: Problem, budget: StepBudget) -> None:
        self.problem = problem
        self.budget = budget
        self.placed: list[Placement] = []

    def satisfy(self, goal: Goal, scope: Nodes) -> bool:
        """Places the goal's minimum, or nothing."""
        cluster = self.problem.cluster
        checkpoint, count = cluster.checkpoint(), len(self.placed)
        for domain in self.domains(goal, scope):
            if not goal.context:
                self.budget.spend_again((goal.ref, "domain"), costs.filter_steps(scope))
            if self.fill_leaf(goal, domain) if goal.leaf else self.fill_composite(goal, domain):
                return True
            cluster.rollback(checkpoint)
            del self.placed[count:]
        return False

    def domains(self, goal: Goal, scope: Nodes) -> Iterator[Nodes]:
        """The sets of nodes in which to try the goal, best first."""
        preferred = goal.preferred or self._implied_levels(goal, scope)
        if not goal.context and (levels := bool(goal.topology) + 2 * len(preferred)):
            passes = 3 + len(self.problem.members(goal)) + len(goal.children) // costs.CHILD_BOUNDS_PER_FILTERING
            self.budget.spend_again((goal.ref, "bounds"), levels * passes * costs.filter_steps(scope))
        only_for_ranks = preferred and goal.leaf and not (goal.preferred or goal.topology) and packs_by_rank(goal)
        if only_for_ranks and (best := best_scored_nodes(self.problem, goal, scope)):
            yield from topology.candidates(self.problem, goal, best, preferred)
        yield from topology.candidates(self.problem, goal, scope, preferred)

    def choose(self, pod: Pod, scope: Nodes) -> str | None:
        return self.problem.rules.best(pod, scope)

    def fill_composite(self, goal: Goal, scope: Nodes) -> bool:
        missing = goal.missing
        children = self.ordered_children(goal)
        failed: set[int] = set()
        for tried, child in enumerate(children):
            if not 0 < missing <= len(children) - tried:
                break
            signature = self.problem.signature(child)
            if signature not in failed and self.satisfy(child, scope):
                missing -= 1
            else:
                failed.add(signature)
        return missing == 0

    def fill_leaf(self, goal: Goal, scope: Nodes) -> bool:
        return self.place_pods(goal, scope, goal.missing)[0] == goal.missing

    def place_pods(self, goal: Goal, scope: Nodes, wanted: int) -> tuple[int, list[Pod]]:
        """Places up to `wanted` of a leaf's pods. Returns how many, and the pods that found no node."""
        problem = self.problem
        pods = goal.pods
        if len(problem.peers) > 1:
            pods = (
                work.ordered(pods[:wanted], lambda pod: self._pod_order(problem.peers_of[pod.uid]), 2) + pods[wanted:]
            )
        close = packs_by_rank(goal)
        count = 0
        while True:
            stuck: set[Peers] = set()
            left = []
            before = count
            for pod in work.each(pods, 0.5):
                if count == wanted:
                    break
                peers = problem.peers_of[pod.uid]
                if peers not in stuck and self._place(pod, scope, self.placed[-1].node if close and count else None):
                    count += 1
                else:
                    stuck.add(peers)
                    left.append(pod)
            if count in (wanted, before) or not any(map(problem.needs_other_pods, stuck)):
                return count, left
            pods = left

    def ordered_children(self, goal: Goal) -> list[Goal]:
        """The children in the order to try. The minimum is made of those with live members, then the oldest.

        Within the minimum, the hardest to place comes first.
        """
        children = sorted(goal.open_children, key=lambda child: not child.near)
        return sorted(children[: goal.missing], key=self._child_order) + children[goal.missing :]

    def _place(self, pod: Pod, scope: Nodes, neighbour: str | None) -> bool:
        self.budget.spend_again(pod.uid, costs.FILTERINGS_PER_PLACEMENT * costs.filter_steps(scope))
        node = (neighbour and self._beside(pod, scope, neighbour)) or self.choose(pod, scope)
        if node is None:
            return False
        self.placed.append(self.problem.rules.place(pod, node, self.problem.cluster))
        return True

    def _beside(self, pod: Pod, scope: Nodes, neighbour: str) -> str | None:
        """The neighbour's node, or another in its rack."""
        if self.problem.rules.feasible(pod, scope.only(neighbour))[0]:
            return neighbour
        racks = scope.layout.domains(keys.RACK).ids
        rack = racks[scope.layout.position[neighbour]]
        return self.choose(pod, scope.where(scope.pick(racks) == rack)) if rack else None

    def _pod_order(self, peers: Peers) -> tuple[bool, int]:
        """A sort key: pods that need another pod beside them go last, and otherwise those with least room go first."""
        if len(self.problem.peers) == 1:
            return False, 0
        return bool(peers.coupling.needs) and self.problem.needs_other_pods(peers), self.problem.total_room(peers)

    def _child_order(self, goal: Goal) -> tuple[bool, bool, bool, float]:
        members = self.problem.members(goal)
        load = sum(len(pods) / max(1, self.problem.total_room(peers)) for peers, pods in members.items())
        waits = any(self._pod_order(peers)[0] for peers in members)
        return waits, goal.pinned is None, not any(part.topology for part in goal.walk()), -load

    def _implied_levels(self, goal: Goal, scope: Nodes) -> tuple[str, ...]:
        """The topology levels to prefer for a goal that names none."""
        members = self.problem.members(goal)
        if goal.missing > 1:
            # The first pod would otherwise pick a domain with no room for those that have to follow it.
            for peers in members:
                for term in peers.coupling.needs:
                    if any(matches(term.pods, other.pod, scope.cluster) for other in members):
                        return (term.topology_key,)
        if (
            goal.leaf
            and goal.topology != keys.RACK
            and len(scope.layout.domains(keys.RACK).values) > 2
            and packs_by_rank(goal)
        ):
            return (keys.RACK, keys.ZONE)
        return ()
