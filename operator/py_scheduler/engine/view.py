"""A picture of the engine at one moment, for status and the CLI. Later changes don't show in it."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from types import MappingProxyType
from typing import NamedTuple

from msgspec.structs import replace

from py_scheduler.engine.groups.tree import Subtree, Tree
from py_scheduler.engine.room.holds import Hold
from py_scheduler.engine.status import VerdictOf, status_after_failure, status_of
from py_scheduler.engine.vacancies import report
from py_scheduler.engine.vacancies.home import Homes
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
    trees: Iterable[Tree], verdict_of: VerdictOf, holds: Mapping[Ref, Hold], homes: Homes | None = None
) -> Mapping[Ref, GroupPicture]:
    pictures = {}
    for tree in trees:
        for subtree in tree.top.walk():
            status, _ = status_or_failure(tree, subtree, verdict_of, holds, homes or Homes())
            children = tuple(child.group.ref for child in subtree.children)
            pictures[subtree.group.ref] = GroupPicture(subtree.group, status, children)
    return MappingProxyType(pictures)


def status_or_failure(
    tree: Tree, subtree: Subtree, verdict_of: VerdictOf, holds: Mapping[Ref, Hold], homes: Homes
) -> tuple[GroupStatus, Exception | None]:
    """The status that a group should show, and the exception that it reports, if any. It never raises."""
    failure = tree.failure
    if failure is None:
        try:
            status = status_of(tree, subtree, verdict_of, _reservation(holds.get(subtree.group.ref)))
            return _with_missing_members(status, subtree, homes), None
        except Exception as error:  # one tree must not stop the rest
            failure = error
    return status_after_failure(subtree.group, failure), failure


def _reservation(hold: Hold | None) -> ReservationStatus | None:
    if hold is None or not hold.reservation:
        return None
    return ReservationStatus(tuple(hold.nodes[:LISTED_NODES]), datetime.fromtimestamp(int(hold.since), UTC))


def _with_missing_members(status: GroupStatus, subtree: Subtree, homes: Homes) -> GroupStatus:
    stored, home = subtree.group.status, homes.of(subtree)
    if silent := report.on_silent_nodes(subtree, homes.silent_nodes):
        scheduled, *others = status.conditions
        status = replace(status, conditions=(replace(scheduled, message=scheduled.message + silent), *others))
    if not homes.following:  # the keeper has yet to read them
        return replace(status, vacancies=stored.vacancies, lost=stored.lost, restarts=stored.restarts)
    if lost := report.lost_by(subtree, status, home):
        status = replace(status, lost=lost)
    if home is None:
        return replace(status, restarts=replace(stored.restarts, age=None)) if stored.restarts else status
    restarts = home.restarts if home.group == subtree.group.ref else None
    return replace(status, vacancies=report.vacancies_of(subtree, home), restarts=restarts)
