"""Remembers who has looked up which objects, so that their answers can be worked out again when one changes."""

from collections.abc import Collection, Hashable
from typing import Generic, TypeVar

from py_scheduler.engine.derived.wanted import Lookup
from py_scheduler.engine.nodes.store import Store
from py_scheduler.model.meta import Object, Ref

K = TypeVar("K", bound=Hashable)


class Lookers(Generic[K]):
    def __init__(self, objects: Store) -> None:
        self._objects = objects
        self._looked_up: dict[K, list[Ref]] = {}
        self._lookers: dict[Ref, set[K]] = {}

    def lookup_for(self, looker: K) -> Lookup:
        def lookup(ref: Ref) -> Object | None:
            found = self._objects.find(ref)
            lookers = self._lookers.setdefault(ref, set())
            if looker not in lookers:
                lookers.add(looker)
                self._looked_up.setdefault(looker, []).append(found.ref if found else ref)
            return found

        return lookup

    def of(self, ref: Ref) -> Collection[K]:
        return self._lookers.get(ref, ())

    def of_kind(self, kind: str) -> set[K]:
        return {looker for ref, lookers in self._lookers.items() if ref.kind == kind for looker in lookers}

    def forget(self, looker: K) -> None:
        for ref in self._looked_up.pop(looker, ()):
            self._lookers[ref].remove(looker)
            if not self._lookers[ref]:
                del self._lookers[ref]
