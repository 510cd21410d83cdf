"""What a group's status says of its missing members."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable
from datetime import UTC, datetime

from py_scheduler.engine.groups.subtree import Subtree
from py_scheduler.engine.vacancies.home import Home
from py_scheduler.engine.vacancies.incidents import listed
from py_scheduler.engine.vacancies.vacancy import Vacancy, requests_key
from py_scheduler.model import quantity
from py_scheduler.model.groups import GroupStatus, LostStatus, VacancyStatus
from py_scheduler.model.pods import State

MOST_ENTRIES = 16
LISTED_NODES = 1024  # in each entry


def vacancies_of(subtree: Subtree, home: Home) -> tuple[VacancyStatus, ...] | None:
    """A lost member shows in its leaf. One that has yet to come may have no leaf, so it shows in the highest group."""
    ref = subtree.group.ref
    lost = (each for each in home.vacancies.get(ref, ()) if each.lost and each.until > home.counted_at)
    later = (each for each in home.held if not each.lost) if ref == home.group else ()
    alike: defaultdict[Hashable, list[Vacancy]] = defaultdict(list)
    for vacancy in (*lost, *later) if home.held else ():
        alike[bool(vacancy.lost), requests_key(vacancy.pod)].append(vacancy)
    return tuple(map(_entry, list(alike.values())[:MOST_ENTRIES])) or None


def lost_by(subtree: Subtree, status: GroupStatus, home: Home | None) -> LostStatus | None:
    """With no pods in it, it tells the next leader that a leaf is short for another reason than a loss."""
    if home and (pods := sum(bool(each.lost) for each in home.vacancies.get(subtree.group.ref, ()))):
        return LostStatus(pods, home.evicted)
    if subtree.satisfied or not subtree.group.leaf or not subtree.gang:
        return None
    return LostStatus() if any(each.status == "True" for each in status.conditions) else None


def _entry(alike: list[Vacancy]) -> VacancyStatus:
    pod, until = alike[0].pod, max(vacancy.until for vacancy in alike)
    return VacancyStatus(
        pods=len(alike),
        requests={name: quantity.spell(name, amount) for name, amount in pod.shape.requests.items() if name != "pods"},
        nodes=tuple(sorted(vacancy.node for vacancy in alike if vacancy.node)[:LISTED_NODES]),
        priority=pod.priority,
        until=datetime.fromtimestamp(int(until), UTC) if until < math.inf else None,
    )


def on_silent_nodes(leaf: Subtree, silent: Collection[str]) -> str:
    """A sentence on the members whose nodes don't answer, if there are any."""
    if not silent or not leaf.gang:
        return ""
    bound, leaving = (
        sorted(f"{pod.name} on {pod.node}" for pod in leaf.members.by_state[state].values() if pod.node in silent)
        for state in (State.BOUND, State.TERMINATING)
    )
    text = f" On an unreachable node: {listed(bound)}." if bound else ""
    if leaving:
        text += f" Terminating until the node answers or is deleted: {listed(leaving)}."
    return text
