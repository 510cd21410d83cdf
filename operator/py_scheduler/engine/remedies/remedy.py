"""The contract of a remedy.

Each remedy in turn is given the case and the proposal so far, and returns that proposal or an amended copy. The first
that sets an `action` is the last to be asked. A remedy changes nothing itself: the scheduler applies the result.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from py_scheduler.engine import work
from py_scheduler.engine.decisions import Evict
from py_scheduler.engine.nodes.cluster import Cluster
from py_scheduler.engine.nodes.plugin import Change
from py_scheduler.engine.nodes.rules import Rules
from py_scheduler.engine.nodes.view import Nodes
from py_scheduler.engine.policy import Held, Limit, Policy
from py_scheduler.engine.queue import Order
from py_scheduler.engine.retries import Records, RetryState
from py_scheduler.engine.room.holds import Hold, Holds
from py_scheduler.engine.roots import Root
from py_scheduler.engine.search.goal import Goal
from py_scheduler.engine.search.problem import StepBudget
from py_scheduler.engine.surplus import Surplus
from py_scheduler.engine.verdicts.facts import Note
from py_scheduler.engine.verdicts.verdict import Verdict
from py_scheduler.engine.world import World
from py_scheduler.model.meta import Ref
from py_scheduler.model.settings import GangSettings


@dataclass(frozen=True, kw_only=True)
class Case:
    """A root that got no bind."""

    root: Root
    order: Order
    goal: Goal
    rules: Rules
    cluster: Cluster  # the world's own, or a replica of it if the attempt is spread over many steps
    now: float
    needs_room: bool  # `goal` was planned and found no place, and is a minimum or a Job's later wave
    surplus: Sequence[Surplus] = ()  # if it has its minimum: what more room could be made for, the best first
    nodes: Nodes  # all, but for the models on which a limit leaves it too little
    limits: Sequence[Limit] = ()
    over_limit: bool = False  # a limit keeps it waiting, so only pods that count against that limit are in its way
    may_yet_fit: bool  # the search gave up, and a larger one is due soon
    tries: int = 0  # its searches that have given up so far
    held_against: list[Hold]  # the holds of others that keep it out; they are in the cluster
    draft: Hold | None  # what was proposed on an older picture of the cluster; checking it may spare a search
    budget: StepBudget  # renewed for each remedy
    diagnose: Callable[[], Verdict]  # why it got no bind; worked out on the first call, which can be costly

    @cached_property
    def hopeless(self) -> bool:
        """Whether no node could take any of its pods, whichever pods and holds were gone."""
        pods = {pod.shape: pod for pod in work.each(self.root.pods, 0.1)}.values()
        return not any(self.rules.ever_possible(pod, self.nodes).any() for pod in pods)


@dataclass(frozen=True)
class Await:
    """An earlier action is still taking effect. The root waits for that, with this verdict."""

    verdict: Verdict
    wakes: Change


@dataclass(frozen=True, kw_only=True)
class Proposal:
    action: Evict | Await | None = None
    hold: Hold | None  # what is held for the root from now on
    revoked: tuple[Ref, ...] = ()  # other roots that lose their holds
    notes: tuple[Note, ...] = ()  # for the verdict
    until: float = math.inf  # when to try again, even if nothing has changed
    wakes: Change = Change.NONE  # what else is worth another try, beyond changes that could let the root fit or preempt
    awaits_reservation: bool = False  # to be tried again when another root's reservation ends
    gave_up: bool = False  # a remedy's search ran out of steps, and should be repeated
    retries: RetryState  # what is remembered of this root; a remedy's own record is in `retries.remedies`
    shared: Records  # what is remembered across all roots

    def noting(self, *notes: Note, until: float = math.inf) -> "Proposal":
        return replace(self, notes=(*self.notes, *notes), until=min(self.until, until))


def kept_for_others(holds: Sequence[Hold]) -> Held:
    """The room that is as good as taken, which leaves out reservations."""
    return [(hold.order, hold.placements) for hold in holds if not hold.reservation]


def waiting_since(root: Root) -> float:
    return min(root.since, root.age)


class Remedy(ABC):
    def __init__(self, world: World, holds: Holds, policy: Policy, settings: GangSettings) -> None:
        """A remedy only reads these. It may try things out within `case.cluster.trial()`.

        The world can move on whenever work is spent (see `engine/work.py`), while `case.cluster` stays as it is.
        """
        self.world = world
        self.holds = holds
        self.policy = policy
        self.settings = settings

    @abstractmethod
    def propose(self, case: Case, so_far: Proposal) -> Proposal: ...

    def due(self, root: Root) -> float:
        """When age alone makes the remedy apply to a root. It is asked of roots that share another's verdict."""
        return math.inf
