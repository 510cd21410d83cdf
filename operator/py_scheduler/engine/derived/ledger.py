"""For each derived tree, by its root: the leaves that pods ask for, and the groups that exist."""

from py_scheduler.engine.derived.wanted import Blueprint
from py_scheduler.model.groups import Group
from py_scheduler.model.meta import Ref


class Ledger:
    def __init__(self) -> None:
        self.blueprints: dict[Ref, Blueprint] = {}  # by leaf
        self.asked: dict[Ref, set[Ref]] = {}
        self.existing: dict[Ref, set[Ref]] = {}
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
