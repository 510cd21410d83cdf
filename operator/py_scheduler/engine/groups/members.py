"""The pods of one leaf, by state, and how many succeeded in its present run.

A run begins when a pod of a new run is bound. A run of bare pods ends when its tree has no pod left that is pending or
bound. Successes are counted as they happen, because finished pods get deleted.
"""

from collections import Counter

from py_scheduler.model.groups import GroupStatus
from py_scheduler.model.pods import BARE_RUN, Pod, State

RECORDED_RUNS = 16


class Members:
    def __init__(self) -> None:
        self.by_state: dict[State, dict[str, Pod]] = {state: {} for state in State}
        self.nodes: Counter[str] = Counter()  # of bound members
        self.unbound: Counter[tuple[str, int]] = Counter()  # by scheduler name and priority
        self.runs: frozenset[str] | None = None  # None until `resume`
        self.succeeded = 0

    def __len__(self) -> int:
        return sum(map(len, self.by_state.values()))

    @property
    def pending(self) -> dict[str, Pod]:
        return self.by_state[State.PENDING]

    @property
    def bound(self) -> dict[str, Pod]:
        return self.by_state[State.BOUND]

    @property
    def gated(self) -> int:
        return sum(pod.deleted is None for pod in self.by_state[State.WITHHELD].values())

    @property
    def active(self) -> bool:
        return bool(self.pending or self.bound or self.gated)

    @property
    def recorded_run(self) -> str:
        return ",".join(sorted(self.runs or ())[:RECORDED_RUNS])

    def add(self, pod: Pod) -> None:
        self.by_state[pod.state][pod.uid] = pod
        self._count(pod, 1)

    def remove(self, pod: Pod) -> None:
        del self.by_state[pod.state][pod.uid]
        self._count(pod, -1)

    def witness(self, before: State | None, pod: Pod) -> None:
        """The API server showed the pod in a new state."""
        if self.runs is None or pod.state not in (State.BOUND, State.SUCCEEDED):
            return
        if pod.run not in self.runs and (pod.state is State.BOUND or before is State.PENDING):
            self.runs = frozenset({pod.run, *(member.run for member in self.bound.values())})
            self.succeeded = self._successes(self.runs - {BARE_RUN})
        elif pod.state is State.SUCCEEDED and pod.run in self.runs:
            self.succeeded += 1

    def resume(self, status: GroupStatus, *, tree_is_running: bool) -> None:
        """Works out the present run from the pods at hand and from what the status recorded."""
        recorded = frozenset(status.run.split(",")) - {""}
        bound = {pod.run for pod in self.bound.values()}
        if recorded and bound <= recorded:
            self.runs = recorded
            self.succeeded = max(status.succeeded, self._successes(recorded - {BARE_RUN}))
            return
        finished = {pod.run for pod in self.by_state[State.SUCCEEDED].values()}
        # An earlier run of bare pods looks just like this one, so its successes count only if no status knows better.
        bare_counts = tree_is_running and not status.phase
        waiting = {pod.run for pod in self.pending.values()} & finished
        self.runs = frozenset(bound | (waiting - {BARE_RUN}) or finished - (set() if bare_counts else {BARE_RUN}))
        self.succeeded = self._successes(self.runs if bare_counts else self.runs - {BARE_RUN})
        if not self.runs:
            self.succeeded = max(status.succeeded, len(self.by_state[State.SUCCEEDED]))

    def end_bare_run(self) -> None:
        if self.runs and BARE_RUN in self.runs:
            self.runs -= {BARE_RUN}

    def _successes(self, runs: frozenset[str]) -> int:
        return sum(pod.run in runs for pod in self.by_state[State.SUCCEEDED].values())

    def _count(self, pod: Pod, change: int) -> None:
        if pod.state is State.BOUND and pod.node:
            self.nodes[pod.node] += change
            if not self.nodes[pod.node]:
                del self.nodes[pod.node]
        elif pod.node is None and pod.deleted is None and pod.state in (State.PENDING, State.WITHHELD):
            key = (pod.scheduler, pod.priority)
            self.unbound[key] += change
            if not self.unbound[key]:
                del self.unbound[key]
