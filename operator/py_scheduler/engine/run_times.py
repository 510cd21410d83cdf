"""How long pods have run, by their size. It is learned from those that we see end, so a new leader knows nothing."""

from collections import OrderedDict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import median

from py_scheduler.engine import work
from py_scheduler.model.pods import Pod

KEPT_SIZES = 256
KEPT_RUNS = 64  # of each size
FEWEST_RUNS = 10  # with fewer, nothing is known of a size
SERVICES = ("ReplicaSet", "ReplicationController", "StatefulSet")

Size = tuple[tuple[str, int], ...]  # a pod's requests


def size_of(pod: Pod) -> Size:
    return tuple(sorted(pod.shape.requests.items()))


def is_service(pod: Pod) -> bool:
    """Whether a pod is meant to run for ever."""
    return pod.owner is not None and pod.owner.kind in SERVICES


@dataclass
class _Runs:
    seconds: deque[float] = field(default_factory=lambda: deque(maxlen=KEPT_RUNS))
    median: float | None = None  # worked out when it is asked for
    recent: bool = True  # one has ended since the last sweep


class RunTimes:
    def __init__(self) -> None:
        self._by_size: OrderedDict[Size, _Runs] = OrderedDict()  # the size that ended last comes last
        self.longest = 0.0  # of all the runs of known sizes

    def ended(self, pod: Pod, now: float) -> None:
        """Takes a pod that was not evicted."""
        if pod.started is None or is_service(pod):
            return
        work.count(3)
        size = size_of(pod)
        runs = self._by_size.setdefault(size, _Runs())
        self._by_size.move_to_end(size)
        if len(self._by_size) > KEPT_SIZES:
            self._by_size.popitem(last=False)
        runs.seconds.append(max(0.0, now - pod.started))
        runs.median, runs.recent = None, True
        if len(runs.seconds) >= FEWEST_RUNS:
            self.longest = max(self.longest, *runs.seconds)

    def sweep(self) -> None:
        """Forgets the sizes of which no pod has ended since the sweep before."""
        for size, runs in list(self._by_size.items()):
            if not runs.recent:
                del self._by_size[size]
            runs.recent = False

    def usual(self) -> Iterator[tuple[Size, float]]:
        """Each known size, with the median of its latest runs."""
        for size, runs in work.each(list(self._by_size.items()), 5):
            if len(runs.seconds) >= FEWEST_RUNS:
                if runs.median is None:
                    runs.median = median(runs.seconds)
                yield size, runs.median
