"""For each derived tree, by its root: the leaves that pods ask for, and the groups that exist."""

from py_scheduler.engine.derived.wanted import Blueprint
from py_scheduler.model.groups import Group
from py_scheduler.model.meta import Ref


class DerivedIndex:
    def __init__(self) -> None:
        self.blueprints: dict[Ref, Blueprint] = {}  # by leaf
        self.asked: dict[Ref, set[Ref]] = {}
        self.finished: dict[Ref, dict[str, Blueprint]] = {}  # the leaves of Jobs with successes, by the Job's UID
        self.existing: dict[Ref, set[Ref]] = {}
        self.vacant: set[Ref] = set()  # leaves that are kept although they may have no pods: those are to come back
        self.changed: set[Ref] = set()  # roots to reconcile; whoever does so empties it

    def ask(self, blueprint: Blueprint) -> None:
        leaf = blueprint.leaf
        if self.blueprints.get(leaf.ref) != blueprint:
            self.blueprints[leaf.ref] = blueprint
            self.asked.setdefault(leaf.root, set()).add(leaf.ref)
            self.changed.add(leaf.root)

    def withdraw(self, leaf: Ref) -> None:
        if (blueprint := self.blueprints.pop(leaf, None)) is not None:
            self._remove(self.asked, blueprint.leaf.root, leaf)

    def add_finished(self, job: str, blueprint: Blueprint) -> None:
        self.finished.setdefault(blueprint.leaf.root, {})[job] = blueprint
        self._finished_changed(blueprint)

    def drop_finished(self, root: Ref, job: str) -> None:
        self._finished_changed(self.finished[root].pop(job))
        if not self.finished[root]:
            del self.finished[root]

    def _finished_changed(self, blueprint: Blueprint) -> None:
        if blueprint.leaf.ref not in self.blueprints:
            self.changed.add(blueprint.leaf.root)

    def regroup(self, old: Group | None, new: Group | None) -> None:
        if old is not None and old.derived:
            self._remove(self.existing, old.derived.root, old.ref)
        if new is not None and new.derived:
            self.existing.setdefault(new.derived.root, set()).add(new.ref)
            self.changed.add(new.derived.root)

    def _remove(self, index: dict[Ref, set[Ref]], root: Ref, ref: Ref) -> None:
        index[root].remove(ref)
        if not index[root]:
            del index[root]
        self.changed.add(root)
