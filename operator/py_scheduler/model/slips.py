"""Labels and annotations that may ask for a gang in a form that we don't read, and what to write instead.

This module only finds such keys. Whether one holds a pod back depends on the group that the pod joins anyway; see
`engine/groups/unread.py`.
"""

import difflib
import re
from collections.abc import Mapping
from enum import Enum

from py_scheduler.model import keys
from py_scheduler.model.memos import memo
from py_scheduler.model.selectors import Record

FOREIGN_KEYS = {
    "scheduling.k8s.io/group-name": "Volcano",
    "scheduling.volcano.sh/group-name": "Volcano",
    "scheduling.volcano.sh/group-min-member": "Volcano",
    "pod-group-name": "KAI",
    "kai.scheduler/batch-min-member": "KAI",
    "kai.scheduler/subgroup-name": "KAI",
    "kueue.x-k8s.io/pod-group-name": "Kueue",
    "kueue.x-k8s.io/pod-group-total-count": "Kueue",
    "yunikorn.apache.org/task-group-name": "YuniKorn",
    "yunikorn.apache.org/task-groups": "YuniKorn",
    "gang.scheduling.koordinator.sh/name": "Koordinator",
    "gang.scheduling.koordinator.sh/min-available": "Koordinator",
    "gang.scheduling.koordinator.sh/total-number": "Koordinator",
    "gang.scheduling.koordinator.sh/groups": "Koordinator",
    "pod-group.scheduling.sigs.k8s.io": "the old coscheduling plugin",
    "pod-group.scheduling.sigs.k8s.io/name": "the old coscheduling plugin",
    "pod-group.scheduling.sigs.k8s.io/min-available": "the old coscheduling plugin",
}
# These name a pod's group, and work only on a pod.
POD_KEYS = (keys.POD_GROUP, keys.WORKLOAD, keys.TEMPLATE, keys.REPLICA_KEY, keys.COSCHEDULING_POD_GROUP)
# These describe a gang, and work only on an owner or in its pod template.
OWNER_KEYS = (keys.GANG, keys.PREFERRED_TOPOLOGY, keys.TOPOLOGY, keys.DISRUPTION_MODE)

_NOT_LETTERS = re.compile(r"[^a-z0-9]")
_NAMES = {_NOT_LETTERS.sub("", key.removeprefix(keys.PREFIX)): key for key in (*POD_KEYS[:-1], *OWNER_KEYS)}
_PREFIXES = ("schedulingpyschedulerio", "pyschedulerio", "pyscheduler")
_COSCHEDULING_PREFIXES = ("schedulingxk8sio", "schedulingk8sio", "schedulingsigsk8sio")
# A name under our prefix that holds one of these words was meant as that key, such as `required-topology`.
_TELLING_WORDS = {
    "prefer": keys.PREFERRED_TOPOLOGY,
    "topology": keys.TOPOLOGY,
    "gang": keys.GANG,
    "minmember": keys.GANG,
    "mincount": keys.GANG,
    "minavailable": keys.GANG,
    "minsize": keys.GANG,
    "minreplica": keys.GANG,
    "podgroup": keys.POD_GROUP,
    "groupname": keys.POD_GROUP,
}
# How alike difflib must find two spellings. Two swapped letters in `gang` give 0.75.
_ALIKE_NAMES, _ALIKE_PREFIXES = 0.75, 0.85


class Sort(Enum):
    FOREIGN = "foreign"  # another scheduler's gang key
    MISSPELT = "misspelt"  # nearly one of ours
    MISPLACED = "misplaced"  # one that we read, but not here


class Slip(Record, frozen=True):
    key: str
    sort: Sort
    hint: str = ""  # the scheduler of a foreign key, or the key that a misspelt one was meant to be


def owner_slips(marks: Mapping[str, str], misplaced: tuple[str, ...] = POD_KEYS) -> tuple[Slip, ...]:
    """Among the labels and annotations of an owner of pods."""
    return (*wrong_keys(marks), *(Slip(key, Sort.MISPLACED) for key in misplaced if marks.get(key)))


def wrong_keys(marks: Mapping[str, str]) -> list[Slip]:
    """Foreign and misspelt keys. A misspelt one does no harm beside the key that it was meant to be."""
    found = filter(None, map(_slip, marks))
    return [slip for slip in found if marks[slip.key] and slip.hint not in marks]


def matters(key: str) -> bool:
    """Whether a key that is not ours can hold a pod back."""
    return key == keys.COSCHEDULING_POD_GROUP or _slip(key) is not None


@memo
def _slip(key: str) -> Slip | None:
    if key in FOREIGN_KEYS:
        return Slip(key, Sort.FOREIGN, FOREIGN_KEYS[key])
    meant = None if key in POD_KEYS or key in OWNER_KEYS else _meant(key)
    return Slip(key, Sort.MISSPELT, meant) if meant else None


def _meant(key: str) -> str | None:
    whole = _letters(key)
    if whole == _letters(keys.COSCHEDULING_POD_GROUP):
        return keys.COSCHEDULING_POD_GROUP
    prefix, _, name = map(_letters, key.rpartition("/"))
    if not prefix:  # the slash itself may be the mistake
        prefix = next((ours for ours in _PREFIXES if whole.startswith(ours)), "")
        name = whole.removeprefix(prefix)
    if prefix in _COSCHEDULING_PREFIXES and difflib.get_close_matches(name, ["podgroup"], cutoff=_ALIKE_NAMES):
        return keys.COSCHEDULING_POD_GROUP
    # Many projects are called something-scheduler, so a prefix is ours only with the `py`.
    has_py = prefix.startswith(("py", "yp")) or "pysched" in prefix
    if not has_py or not difflib.get_close_matches(prefix, _PREFIXES, n=1, cutoff=_ALIKE_PREFIXES):
        return None
    if told := next((ours for word, ours in _TELLING_WORDS.items() if word in name), None):
        return told
    nearest = difflib.get_close_matches(name, _NAMES, n=1, cutoff=_ALIKE_NAMES)
    return _NAMES[nearest[0]] if nearest else None


def _letters(text: str) -> str:
    return _NOT_LETTERS.sub("", text.lower())
