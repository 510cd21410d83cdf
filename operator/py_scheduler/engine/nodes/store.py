"""The objects other than pods and nodes, by name."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import TypeVar

from py_scheduler.model.meta import Object, Ref

T = TypeVar("T")


class Store:
    def __init__(self) -> None:
        self._by_kind: defaultdict[str, dict[Ref, Object]] = defaultdict(dict)
        # Rises with each change to a kind, so that what is derived from it can be cached.
        self.revision: Counter[str] = Counter()

    def get(self, ref: Ref, record: type[T]) -> T | None:
        found = self._by_kind[ref.kind].get(ref)
        return found if isinstance(found, record) else None

    def find(self, ref: Ref) -> Object | None:
        return self._by_kind[ref.kind].get(ref)

    def all(self, kind: str, record: type[T]) -> Iterable[T]:
        return (found for found in self._by_kind[kind].values() if isinstance(found, record))

    def put(self, record: Object) -> None:
        self._by_kind[record.ref.kind][record.ref] = record
        self.revision[record.ref.kind] += 1

    def remove(self, ref: Ref) -> None:
        del self._by_kind[ref.kind][ref]
        self.revision[ref.kind] += 1

    def copy_from(self, source: "Store") -> None:
        for kind, revision in source.revision.items():
            if self.revision[kind] != revision:
                self._by_kind[kind], self.revision[kind] = dict(source._by_kind[kind]), revision
