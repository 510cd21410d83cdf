"""From a pod to the selectors that may match it. `census` goes the other way."""

from collections.abc import Hashable
from typing import Generic, TypeVar

from py_scheduler.engine import work
from py_scheduler.model.pods import Pod
from py_scheduler.model.selectors import Requirement
from py_scheduler.model.terms import PodMatch

K = TypeVar("K", bound=Hashable)

# What a pod must have: a label's key and value, only a key, or nothing.
Label = tuple[str, str] | str | None
# A namespace, or None for any, and a label.
Slot = tuple[str | None, Label]

# A selector is filed once for each namespace and value. Past this many pairs it is filed for any namespace.
MOST_PAIRS = 64


class BySelector(Generic[K]):
    """Finds the few keys whose `PodMatch` may select a pod, without trying them all. It never interrupts.

    Each is filed under its namespaces and one of its requirements: the one under which the fewest are filed so far.
    So selectors that share one label and differ in another end up apart.
    """

    def __init__(self) -> None:
        self._by_namespace: dict[str | None, dict[Label, dict[K, None]]] = {}
        self._slots: dict[K, list[Slot]] = {}

    def __len__(self) -> int:
        return len(self._slots)

    def add(self, match: PodMatch, key: K) -> None:
        """A key stands for one `PodMatch`. Adding it again changes nothing."""
        if key in self._slots:
            return
        rules = match.selector.requirements
        choices = [_slots(match, rule) for operator in ("In", "Exists") for rule in rules if rule.operator == operator]
        self._slots[key] = slots = min(choices, key=self._filed) if choices else _slots(match, None)
        work.count(len(slots) + sum(map(len, choices)))
        for namespace, label in slots:
            self._by_namespace.setdefault(namespace, {}).setdefault(label, {})[key] = None

    def remove(self, key: K) -> None:
        work.count(len(self._slots[key]))
        for namespace, label in self._slots.pop(key):
            by_label = self._by_namespace[namespace]
            del by_label[label][key]
            if not by_label[label]:
                del by_label[label]
            if not by_label:
                del self._by_namespace[namespace]

    def candidates(self, pod: Pod) -> list[K]:
        """Each key at most once. Check them with `census.matches`."""
        found: list[K] = []
        for namespace in (pod.namespace, None):
            if by_label := self._by_namespace.get(namespace):
                for label in (None, *pod.labels, *pod.labels.items()):
                    if label in by_label:
                        found += by_label[label]
        return found

    def _filed(self, slots: list[Slot]) -> int:
        return sum(len(self._by_namespace.get(namespace, {}).get(label, ())) for namespace, label in slots)


def _slots(match: PodMatch, rule: Requirement | None) -> list[Slot]:
    labels: list[Label]
    if rule is not None and rule.operator == "In":
        labels = [(rule.key, value) for value in dict.fromkeys(rule.values)]
    else:
        labels = [None if rule is None else rule.key]
    namespaces = dict.fromkeys(match.namespaces)
    too_many = len(namespaces) * len(labels) > max(MOST_PAIRS, len(namespaces), len(labels))
    if match.namespace_selector is not None or too_many:
        return [(None, label) for label in labels]
    return [(namespace, label) for namespace in namespaces for label in labels]
