"""How many of a leaf's pods have succeeded, for each run that has begun in it.

A run is one execution of a workload: see `Pod.run`. It begins when one of its pods is bound. Successes are counted as
they happen, because finished pods get deleted, and are stored in the leaf's status as `RUN=COUNT,RUN=COUNT`.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from copy import copy

from py_scheduler.model.pods import Pod
from py_scheduler.model.text import number

STORED_RUNS = 16
REMEMBERED_NAMES = 4096


class Successes:
    def __init__(self, by_run: dict[str, int], earlier: int, finished: Iterable[Pod], stored_at: float) -> None:
        """`finished` is those of the counted pods that still exist. Pods created by `stored_at` were known then."""
        self._stored_at = stored_at
        self.by_run = by_run
        self.earlier = earlier  # of a run that has ended; shown, but never counted toward a minimum
        self._in_sets: frozenset[str] = frozenset()
        self._run_by_name: dict[int, str] = {}  # by the hash of a finished pod's name
        self._unnamed = Counter(by_run)  # successes that we know only from the leaf's status
        for pod in finished:
            self._remember(pod)
            self._unnamed[pod.run] -= 1

    @property
    def total(self) -> int:
        return sum(self.by_run.values()) or self.earlier

    @property
    def stored(self) -> str:
        runs = sorted(self.by_run.items(), key=lambda item: (-item[1], item[0]))
        return ",".join(f"{run}={count}" for run, count in runs[:STORED_RUNS])

    def begin(self, running: Collection[str]) -> None:
        """Call it with the runs that have bound pods. If one is new, all others are forgotten."""
        if any(run not in self.by_run for run in running):
            self.by_run = {run: self.by_run.get(run, 0) for run in running}
            self.earlier = 0
            self._unnamed = Counter({run: self._unnamed[run] for run in running})
            self._run_by_name = {name: run for name, run in self._run_by_name.items() if run in running}

    def without(self, run: str) -> "Successes":
        """As they are once a run has ended."""
        if run not in self.by_run:
            return self
        after = copy(self)
        after.by_run = dict(self.by_run)
        after.earlier = after.by_run.pop(run)
        after._unnamed = Counter({other: self._unnamed[other] for other in after.by_run})
        after._run_by_name = {name: other for name, other in self._run_by_name.items() if other != run}
        return after

    def unless_redone(self, pending: Iterable[Pod], minimum: int) -> "Successes":
        """Without the successes whose pods we can't tell by name, if a whole minimum of new pods has come since."""
        if not +self._unnamed or sum(pod.created > self._stored_at for pod in pending) < minimum:
            return self
        after = copy(self)
        after.by_run = {run: max(0, count - max(0, self._unnamed[run])) for run, count in self.by_run.items()}
        after._unnamed = Counter()
        return after

    def add(self, pod: Pod) -> None:
        if pod.run in self.by_run:
            self.by_run[pod.run] += 1
            self._remember(pod)

    def following(self, by_jobs: Mapping[str, int], in_sets: Collection[str]) -> "Successes":
        """With the counts of the runs that have Jobs. `in_sets` is those of them that are a JobSet's.

        A count outlasts its Job, which may be deleted once it has finished. But a JobSet runs a deleted Job again.
        """
        lost = dict.fromkeys(self._in_sets.difference(in_sets), 0)
        by_run = self.by_run | {run: count for run, count in {**lost, **by_jobs}.items() if run in self.by_run}
        if by_run == self.by_run and self._in_sets == in_sets:
            return self
        after = copy(self)
        after.by_run, after._in_sets = by_run, frozenset(in_sets)
        return after

    def take_back(self, new: Pod) -> None:
        """A new pod with the name of a finished one does that pod's work again, as after a PyTorchJob's suspension."""
        run = self._run_by_name.pop(hash(new.name), None)
        if run is not None and self.by_run.get(run):
            self.by_run[run] -= 1

    def _remember(self, pod: Pod) -> None:
        self._run_by_name[hash(pod.name)] = pod.run
        if len(self._run_by_name) > REMEMBERED_NAMES:
            del self._run_by_name[next(iter(self._run_by_name))]


def read_stored(text: str) -> dict[str, int | None]:
    """The count of each run. The first release stored no count for each run, which gives None."""
    parts = (part.partition("=") for part in text.split(",") if part)
    return {run: number(count) for run, _, count in parts}
