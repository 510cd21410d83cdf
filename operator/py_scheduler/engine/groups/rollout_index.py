"""The pods of each StatefulSet and Deployment, of any scheduler and in any group or none.

An owner's *home* is the leaf that its template sends all new pods to. In a rollout its old pods may be elsewhere: in no
group, in another, or with another scheduler. While they run, they count toward the home's minimum all the same.
"""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from py_scheduler.engine.groups.members import tally
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import BOUND, PENDING, REVISION_HASH, TEMPLATE_HASH, Pod


class _Entry(NamedTuple):
    owner: Ref
    home: Ref | None  # set for a live pod that is at home
    runs_elsewhere: bool
    unbound_in: str | None  # the revision of an unbound pod, which is empty if it names none


class RolloutIndex:
    def __init__(self) -> None:
        self._entries: dict[str, _Entry] = {}  # by the pod's UID
        self._pods: dict[Ref, set[str]] = {}
        self._elsewhere: Counter[Ref] = Counter()
        self._homes: dict[Ref, Counter[Ref]] = {}  # by owner
        self._owners: dict[Ref, Counter[Ref]] = {}  # by home
        self._unbound: dict[Ref, Counter[str]] = {}  # by owner and revision

    def pods(self, owner: Ref) -> Collection[str]:
        """Their UIDs."""
        return self._pods.get(owner, ())

    def mixed(self, owner: Ref) -> bool:
        """Whether the owner has unbound pods of several revisions."""
        return len(self._unbound.get(owner, ())) > 1

    def running_elsewhere(self, leaf: Ref) -> int:
        return sum(self._elsewhere[owner] for owner in self._owners.get(leaf, ()))

    def counted_by(self, uid: str) -> Collection[Ref]:
        """The leaves that count a pod although it is not in them."""
        entry = self._entries.get(uid)
        return list(self._homes.get(entry.owner, ())) if entry and entry.runs_elsewhere else ()

    def add(self, pod: Pod, owner: Ref, home: Ref | None, *, counts: bool) -> None:
        """`home` is the pod's leaf, if that is its owner's home. A pod whose owner may be gone `counts` nowhere."""
        bound = pod.state is BOUND
        unbound_in = (revision(pod) or "") if pod.node is None and pod.deleted is None else None
        at_home = home if bound or pod.state is PENDING else None
        entry = _Entry(owner, at_home, counts and bound and not home, unbound_in)
        self._entries[pod.uid] = entry
        self._pods.setdefault(owner, set()).add(pod.uid)
        self._count(entry, 1)

    def remove(self, uid: str) -> None:
        if (entry := self._entries.pop(uid, None)) is not None:
            self._pods[entry.owner].remove(uid)
            if not self._pods[entry.owner]:
                del self._pods[entry.owner]
            self._count(entry, -1)

    def _count(self, entry: _Entry, change: int) -> None:
        if entry.runs_elsewhere:
            tally(self._elsewhere, entry.owner, change)
        if entry.unbound_in is not None:
            tally(self._unbound.setdefault(entry.owner, Counter()), entry.unbound_in, change)
            if not self._unbound[entry.owner]:
                del self._unbound[entry.owner]
        if entry.home:
            for index, key, value in ((self._homes, entry.owner, entry.home), (self._owners, entry.home, entry.owner)):
                tally(index.setdefault(key, Counter()), value, change)
                if not index[key]:
                    del index[key]


def revision(pod: Pod) -> str | None:
    return pod.labels.get(REVISION_HASH) or pod.labels.get(TEMPLATE_HASH)
