"""One missing member, and the made-up pod that stands for it in plans and holds."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from py_scheduler.engine.groups.subtree import Subtree
from py_scheduler.engine.nodes.cluster import Placement
from py_scheduler.model.memos import memo
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod
from py_scheduler.model.selectors import Selector
from py_scheduler.model.shapes import Shape

MOST_VACANCIES = 10_000  # of one gang; no room is held for further ones


class Level(NamedTuple):
    """A group, which need not exist yet."""

    ref: Ref
    topology: str | None = None
    preferred: tuple[str, ...] = ()


class Position(NamedTuple):
    """Where in a tree a member belongs."""

    above: tuple[Level, ...]  # from the top down
    leaf: Level
    beside: Ref | None = None  # another leaf, whose domain of `exclusive` it must share
    exclusive: str | None = None

    @classmethod
    def of(cls, leaf: Subtree) -> "Position":
        groups = (part.group for part in (*leaf.ancestors, leaf))
        *above, own = (Level(group.ref, group.topology, group.preferred_topology) for group in groups)
        return cls(tuple(above), own)


@dataclass(eq=False, slots=True)
class Vacancy:
    pod: Pod
    position: Position
    node: str | None = None  # where room is held for it
    until: float = math.inf
    lost: str | None = None  # the UID of the pod that was lost; None if the member has yet to come
    guessed: bool = False  # only its requests are known
    ran_on: str | None = None  # the lost pod's node, if that is known
    planned: Placement | None = None  # the last place that was found for it

    def take(self, placement: Placement | None) -> None:
        self.node, self.planned = placement.node if placement else None, placement

    def placement(self, node: str) -> Placement:
        """With the devices and volumes that were found for it, if that was on this node."""
        return Placement(self.pod, node, self.planned.grants if self.planned and self.planned.node == node else ())


def made_up(model: Pod, uid: str, name: str, shape: Shape) -> Pod:
    return Pod(
        uid=f"vacancy/{uid}",
        namespace=model.namespace,
        name=name,
        shape=shape,
        labels=model.labels,
        annotations=model.annotations,
        scheduler=model.scheduler,
        priority=model.priority,
        created=model.created,
        owner=model.owner,
        vacant=True,
    )


def successor(lost: Pod, position: Position, uid: str) -> Pod:
    """It keeps the lost pod's rules, but for its ephemeral volumes and a domain that its controller had filled in."""
    volumes = tuple(index for index, volume in enumerate(lost.shape.volumes) if volume.ephemeral is None)
    return made_up(lost, uid, lost.name, _narrowed(lost.shape, volumes, position.exclusive))


@memo
def _narrowed(shape: Shape, volumes: tuple[int, ...], label: str | None) -> Shape:
    rules = tuple(rule for rule in shape.node_selector.requirements if rule.key != label)
    kept = tuple(shape.volumes[index] for index in volumes)
    if rules == shape.node_selector.requirements and kept == shape.volumes:
        return shape
    return dataclasses.replace(shape, node_selector=Selector(rules), volumes=kept)


def filled_by(vacancies: Sequence[Vacancy], pods: Iterable[tuple[Pod, str]]) -> dict[Vacancy, str]:
    """For each pod with its node, a vacancy that it would fill: one that asks for the same, if possible there."""
    filled: dict[Vacancy, str] = {}
    left = list(pods)
    for anywhere in (False, True):
        if not left:
            break
        unfilled: defaultdict[Hashable, list[Vacancy]] = defaultdict(list)
        for vacancy in reversed(vacancies):
            if vacancy not in filled:
                unfilled[None if anywhere else vacancy.node, requests_key(vacancy.pod)].append(vacancy)
        waiting, left = left, []
        for pod, node in waiting:
            if alike := unfilled.get((None if anywhere else node, requests_key(pod))):
                filled[alike.pop()] = node
            else:
                left.append((pod, node))
    return filled


def requests_key(pod: Pod) -> tuple[tuple[str, int], ...]:
    return tuple(sorted(pod.shape.requests.items()))
