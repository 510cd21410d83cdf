"""The pods of one leaf, by state."""

from collections import Counter
from typing import TypeVar

from py_scheduler.engine.groups.successes import Successes
from py_scheduler.model.meta import Owner, Ref
from py_scheduler.model.pods import BOUND, PENDING, Pod, State

K = TypeVar("K")


class Members:
    def __init__(self) -> None:
        self.by_state: dict[State, dict[str, Pod]] = {state: {} for state in State}
        self.nodes: Counter[str] = Counter()  # of bound members
        self.unbound: Counter[tuple[str, int]] = Counter()  # by scheduler name and priority
        self.pending_runs: Counter[str] = Counter()
        self.bound_runs: Counter[str] = Counter()
        self.owners: Counter[Owner | None] = Counter()  # of pending and bound members
        self.rolled_by: Counter[Ref] = Counter()  # the StatefulSets and Deployments of pending members
        self.uncounted: Counter[str] = Counter()  # successes that a Job's status may lack, by the Job's UID
        self.gated = 0
        self.successes: Successes | None = None  # None until the group's status has been read

    def __len__(self) -> int:
        return sum(map(len, self.by_state.values()))

    @property
    def pending(self) -> dict[str, Pod]:
        return self.by_state[PENDING]

    @property
    def bound(self) -> dict[str, Pod]:
        return self.by_state[BOUND]

    @property
    def succeeded(self) -> dict[str, Pod]:
        return self.by_state[State.SUCCEEDED]

    @property
    def active(self) -> bool:
        return bool(self.pending or self.bound or self.gated)

    def add(self, pod: Pod) -> None:
        self.by_state[pod.state][pod.uid] = pod
        self._count(pod, 1)

    def remove(self, pod: Pod) -> None:
        del self.by_state[pod.state][pod.uid]
        self._count(pod, -1)

    def witness(self, before: State | None, pod: Pod) -> None:
        """The API server showed the pod for the first time, or in a new state."""
        successes = self.successes
        if successes is None:
            return
        if before is None:
            successes.take_back(pod)
        if pod.state is BOUND or (pod.state is State.SUCCEEDED and before is not None):
            successes.begin({pod.run, *self.bound_runs})
        if pod.state is State.SUCCEEDED:
            successes.add(pod)

    def _count(self, pod: Pod, change: int) -> None:
        if pod.state is State.WITHHELD and pod.deleted is None:
            self.gated += change
        if pod.state is BOUND or pod.state is PENDING:
            tally(self.bound_runs if pod.state is BOUND else self.pending_runs, pod.run, change)
            tally(self.owners, pod.owner, change)
        if pod.state is PENDING and (owner := pod.rolled_by):
            tally(self.rolled_by, owner, change)
        if pod.state is BOUND and pod.node:
            tally(self.nodes, pod.node, change)
        elif pod.node is None and pod.deleted is None and pod.state in (PENDING, State.WITHHELD):
            tally(self.unbound, (pod.scheduler, pod.priority), change)
        elif pod.uncounted and pod.owner:
            tally(self.uncounted, pod.owner.uid, change)


def tally(counts: Counter[K], key: K, change: int) -> None:
    """Changes a count, and drops its key at zero."""
    counts[key] += change
    if not counts[key]:
        del counts[key]


def take(items: set[K], most: int | None) -> set[K]:
    """Removes so many of the items, or all of them, and returns those."""
    taken = {items.pop() for _ in range(len(items) if most is None else min(most, len(items)))}
    if not items:
        items.clear()  # which frees its table
    return taken
