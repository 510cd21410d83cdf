"""The record of a root's moves, by which the next leader knows where the moved pods are to go.

It is an annotation on the first pod that the room is for, since a moved pod may be gone at once. That pod's owner can
read it, so it has no names from other namespaces.
"""

import msgspec

from py_scheduler.model import keys
from py_scheduler.model.pods import Pod
from py_scheduler.model.selectors import Record

MOST_MOVES = 64  # for one root at a time

# A pod and its replacement have the same: the UID of their owner, and their ordinal if it gives them one.
Identity = tuple[str, int | None]


def identity(pod: Pod) -> Identity:
    return pod.owner.uid if pod.owner else pod.uid, pod.rank


class Move(Record, frozen=True):
    pod: str  # the UID
    identity: Identity
    node: str


class MovesMark(Record, frozen=True):
    time: int  # in seconds since 1970
    moves: list[Move]

    def __str__(self) -> str:
        return msgspec.json.encode(self).decode()


def moves_mark(pod: Pod) -> MovesMark | None:
    try:
        return msgspec.json.decode(text, type=MovesMark) if (text := pod.annotations.get(keys.MOVES)) else None
    except msgspec.DecodeError:
        return None
