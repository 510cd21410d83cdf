"""The objects other than pods and nodes, by name."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import TypeVar
from weakref import WeakSet

from py_scheduler.model.meta import Object, Owner, Ref

T = TypeVar("T")


class Store:
    def __init__(self) -> None:
        self._by_kind: defaultdict[str, dict[Ref, Object]] = defaultdict(dict)
        # Rises with each change to a kind, so that what is derived from it can be cached.
        self.revision: Counter[str] = Counter()
        self._watchers: WeakSet[Changes] = WeakSet()

    def watch(self, kind: str | None = None) -> "Changes":
        """The changes from now on, to one kind or to all, for as long as the caller keeps the result."""
        self._watchers.add(changes := Changes(self, kind))
        return changes

    def get(self, ref: Ref, record: type[T]) -> T | None:
        found = self._by_kind[ref.kind].get(ref)
        return found if isinstance(found, record) else None

    def find(self, ref: Ref) -> Object | None:
        return self._by_kind[ref.kind].get(ref)

    def owner(self, owner: Owner | None, namespace: str) -> Object | None:
        """None also if another object has taken its name."""
        found = self.find(owner.ref(namespace)) if owner else None
        return found if owner and found is not None and found.uid == owner.uid else None

    def all(self, kind: str, record: type[T]) -> Iterable[T]:
        return (found for found in self._by_kind[kind].values() if isinstance(found, record))

    def put(self, record: Object) -> None:
        for changes in self._watchers:
            changes.note(record.ref, self.find(record.ref), record)
        self._by_kind[record.ref.kind][record.ref] = record
        self.revision[record.ref.kind] += 1

    def remove(self, ref: Ref) -> None:
        for changes in self._watchers:
            changes.note(ref, self.find(ref), None)
        del self._by_kind[ref.kind][ref]
        self.revision[ref.kind] += 1

    def copy_from(self, source: "Store") -> None:
        for kind, revision in source.revision.items():
            if self.revision[kind] != revision:
                ours, theirs = self._by_kind[kind], source._by_kind[kind]
                for changes in self._watchers:
                    if changes.covers(kind):
                        for ref in ours.keys() | theirs.keys():
                            changes.note(ref, ours.get(ref), theirs.get(ref))
                self._by_kind[kind], self.revision[kind] = dict(source._by_kind[kind]), revision


class Changes:
    """The objects that differ from what one reader last saw."""

    def __init__(self, store: Store, kind: str | None) -> None:
        self._store = store
        self._kind = kind
        self._seen: dict[Ref, Object | None] = {}

    def __len__(self) -> int:
        return len(self._seen)

    def covers(self, kind: str) -> bool:
        return self._kind in (None, kind)

    def note(self, ref: Ref, old: Object | None, new: Object | None) -> None:
        if self.covers(ref.kind) and self._seen.setdefault(ref, old) is new:
            del self._seen[ref]

    def unseen(self) -> Iterator[tuple[Ref, Object | None, Object | None]]:
        """Each object as it was and as it is. It counts as seen only once the reader asks for the next."""
        for ref in list(self._seen):
            if ref in self._seen:
                new = self._store.find(ref)
                yield ref, self._seen[ref], new
                self._seen.pop(ref, None)
                self.note(ref, new, self._store.find(ref))
