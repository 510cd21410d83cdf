"""From a pod to the Services or disruption budgets that select it."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from py_scheduler.engine import work
from py_scheduler.engine.nodes.by_selector import BySelector
from py_scheduler.engine.nodes.census import selector_ticks
from py_scheduler.engine.nodes.store import Store
from py_scheduler.model.context import DisruptionBudget, Service
from py_scheduler.model.meta import Ref
from py_scheduler.model.pods import Pod
from py_scheduler.model.selectors import NOTHING, Labels
from py_scheduler.model.terms import PodMatch

T = TypeVar("T", Service, DisruptionBudget)

KEPT_ANSWERS = 256


def selected_by(owner: Service | DisruptionBudget) -> PodMatch:
    return PodMatch(NOTHING if owner.selector is None else owner.selector, (owner.ref.namespace,))


def _selects(owner: Service | DisruptionBudget, pod: Pod) -> bool:
    if owner.selector is None:
        return False
    work.count(1 + selector_ticks(owner.selector))
    return owner.selector.matches(pod.labels)


class Selecting(Generic[T]):
    """The objects of one kind. Only those that changed are filed again."""

    def __init__(self, objects: Store, kind: str, record: type[T], rank: Callable[[T], int] = lambda _: 0) -> None:
        """Answers list the lowest `rank` first."""
        self._rank: Callable[[T], int] = rank
        self._objects = objects
        self._record: type[T] = record
        self._filed: dict[Ref, T] = {}
        self._refs: BySelector[Ref] = BySelector()
        # By namespace and the identity of a map of labels, which pods of one template share. The map is kept alive.
        self._known: dict[tuple[str, int], tuple[Labels, list[T]]] = {}
        self._changes = objects.watch(kind)
        for found in objects.all(kind, record):
            self._changes.note(found.ref, None, found)

    def of(self, pod: Pod) -> Sequence[T]:
        work.spend(0.2)
        while self._changes:
            for ref, _, _ in self._changes.unseen():
                work.spend(10)
                self._refile(ref)
        if not self._filed:
            return ()
        key = pod.namespace, id(pod.labels)
        if key in self._known:
            return self._known[key][1]
        near = [self._filed[ref] for ref in self._refs.candidates(pod)]
        work.count(3 + len(near) / 5)
        found = sorted((each for each in near if _selects(each, pod)), key=self._rank)
        if len(self._known) >= KEPT_ANSWERS:
            self._known.clear()
        self._known[key] = pod.labels, found
        return found

    def _refile(self, ref: Ref) -> None:
        self._known.clear()
        old, new = self._filed.pop(ref, None), self._objects.get(ref, self._record)
        if old is not None and (new is None or new.selector != old.selector):
            self._refs.remove(ref)
        if new is not None:
            self._filed[ref] = new
            self._refs.add(selected_by(new), ref)
