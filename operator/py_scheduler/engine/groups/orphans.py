"""Keeps the waiting members of a gang from binding one by one after `kubectl delete --cascade=orphan` on its owner.

Nothing on such a pod shows what its owner asked for, so only a process that has seen the owner knows.
"""

from py_scheduler.engine.derived.wanted import Blueprint, Source, Unresolved
from py_scheduler.engine.groups.membership import Found
from py_scheduler.model import keys
from py_scheduler.model.pods import Pod
from py_scheduler.model.wishes import wishes_of


class Orphans:
    def __init__(self) -> None:
        self._asked_by: dict[str, Source] = {}  # by the UID of each unbound pod whose owner asks for a gang

    def check(self, pod: Pod, found: Found) -> Found:
        """Takes the pod's membership, and returns it unless the pod has to wait as an orphan."""
        if pod.node is not None:
            self.forget(pod.uid)
        elif isinstance(found, Blueprint) and any(group.minimum for group in found.leaf.lineage):
            self._asked_by[pod.uid] = found.leaf.source
        elif (source := self._asked_by.get(pod.uid)) and not isinstance(found, Unresolved):
            if found is None and pod.owner is None and wishes_of(pod.annotations | pod.labels).gang is not False:
                advice = f'Create it again, or annotate the pod with {keys.GANG}: "false" to have it placed alone.'
                return Unresolved(f"{source} asked for a gang, and no longer owns the pod. {advice}")
            self.forget(pod.uid)
        return found

    def forget(self, uid: str) -> None:
        self._asked_by.pop(uid, None)
