"""A picture of the engine at one moment, for status and the CLI. Later changes don't show in it."""

from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from types import MappingProxyType
from typing import NamedTuple

from py_scheduler.engine.groups.tree import Tree
from py_scheduler.engine.room.holds import Hold
from py_scheduler.engine.status import statuses
from py_scheduler.engine.verdicts.verdict import Verdict
from py_scheduler.model.groups import Group, GroupStatus, ReservationStatus
from py_scheduler.model.meta import Ref

LISTED_NODES = 256


class GroupPicture(NamedTuple):
    group: Group
    status: GroupStatus  # what it should show
    children: tuple[Ref, ...]


class View(NamedTuple):
    groups: Mapping[Ref, GroupPicture]  # each after its parent
    verdicts: Mapping[Ref, Verdict]  # of the roots that wait


def group_pictures(
    trees: Iterable[Tree], verdict_of: Callable[[Ref], Verdict | None], holds: Mapping[Ref, Hold]
) -> Mapping[Ref, GroupPicture]:
    pictures = {}
    for tree in trees:
        for group, status in statuses(tree, verdict_of, lambda ref: _reservation(holds.get(ref))):
            children = tuple(child.group.ref for child in tree.subtrees[group.ref].children)
            pictures[group.ref] = GroupPicture(group, status, children)
    return MappingProxyType(pictures)


def _reservation(hold: Hold | None) -> ReservationStatus | None:
    if hold is None or not hold.reservation:
        return None
    return ReservationStatus(tuple(hold.nodes[:LISTED_NODES]), datetime.fromtimestamp(int(hold.since), UTC))
