"""Puts vacancies into a goal, under the same topology rules as the pods that will fill them."""

from collections import defaultdict
from collections.abc import Iterable

from py_scheduler.engine import work
from py_scheduler.engine.groups.tree import Tree
from py_scheduler.engine.search.goal import Goal
from py_scheduler.engine.vacancies.vacancy import Level, Position, Vacancy
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod

LEVEL_TICKS = 10


def with_vacancies(goal: Goal | None, vacancies: Iterable[Vacancy], tree: Tree) -> Goal:
    """A goal that needs all that `goal` does, and a place for each vacancy. `goal` becomes part of it."""
    pods: defaultdict[Position, list[Pod]] = defaultdict(list)
    for vacancy in vacancies:
        pods[vacancy.position].append(vacancy.pod)
    builder = _Builder(tree, goal)
    for position in sorted(pods, key=lambda position: position.beside is not None):
        builder.add(position, pods[position])
    return builder.crown.children[0]


class _Builder:
    def __init__(self, tree: Tree, goal: Goal | None) -> None:
        self._tree = tree
        self.crown = Goal(ref=tree.top.group.ref, leaf=False, children=[goal] if goal else [])
        self._children: dict[tuple[Goal, Ref], int] = {}  # where each group stands among its parent's children
        for part in self.crown.walk():
            part.context = False
            self._children |= {(part, child.ref): index for index, child in enumerate(part.children)}

    def add(self, position: Position, pods: list[Pod]) -> None:
        parent = self.crown
        for level in position.above:
            if (parent, level.ref) not in self._children:
                self._attach(parent, self._goal(level, []))
            parent = parent.children[self._children[parent, level.ref]]
        leaf = self._goal(position.leaf, None)
        leaf.pods, leaf.need = pods, len(pods)
        anchor = position.beside or position.leaf.ref
        index = self._children.get((parent, anchor))
        together = [leaf] if index is None else [parent.children[index], leaf]
        if index is not None and anchor == leaf.ref and leaf.topology:
            together = [self._goal(position.leaf, together)]
        if position.exclusive or len(together) > 1:
            together = [self._goal(Level(anchor, position.exclusive), together)]
        if index is None:
            self._attach(parent, together[0])
        else:
            parent.children[index] = together[0]

    def _attach(self, parent: Goal, child: Goal) -> None:
        self._children[parent, child.ref] = len(parent.children)
        parent.children.append(child)
        parent.need += 1

    def _goal(self, level: Level, children: list[Goal] | None) -> Goal:
        """It needs all its children. With None for them, it is a leaf."""
        subtree = self._tree.subtrees.get(level.ref)
        near = set(subtree.nodes) if subtree else set()
        work.count(LEVEL_TICKS + len(near) / 5)
        values = self._tree.values(subtree, level.topology) if subtree and level.topology else []
        return Goal(
            ref=level.ref,
            leaf=children is None,
            need=len(children or ()),
            children=children or [],
            topology=level.topology,
            pinned=min(values, default=None),
            preferred=level.preferred,
            near=near,
        )
