"""The pods of each Job and JobSet that are on a node, whatever their group or scheduler."""

from collections.abc import Iterator, Set

from py_scheduler.model import jobsets
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import JOBSET, Pod, State


class JobPods:
    def __init__(self) -> None:
        self._uids: dict[tuple[Ref, State], set[str]] = {}

    def running(self, owner: Ref) -> Set[str]:
        return self._uids.get((owner, State.BOUND), frozenset())

    def terminating(self, owner: Ref) -> Set[str]:
        return self._uids.get((owner, State.TERMINATING), frozenset())

    def add(self, pod: Pod) -> None:
        for key in _keys(pod):
            self._uids.setdefault(key, set()).add(pod.uid)

    def remove(self, pod: Pod) -> None:
        for key in _keys(pod):
            self._uids[key].remove(pod.uid)
            if not self._uids[key]:
                del self._uids[key]


def _keys(pod: Pod) -> Iterator[tuple[Ref, State]]:
    if pod.owner is not None and pod.owner.kind == "Job" and pod.uses_node:
        yield pod.owner.ref(pod.namespace), pod.state
        if name := pod.labels.get(JOBSET + "jobset-name"):
            yield Ref(jobsets.KIND, pod.namespace, name), pod.state
