"""What follows while an optional API keeps failing, so that we don't know which of its objects exist.

| What depends on it                     | Meanwhile                                                   |
| -------------------------------------- | ----------------------------------------------------------- |
| A pending pod                          | waits, and is told which API it waits for                   |
| A bound pod                            | is not evicted, since others might have to go with it       |
| A group of that kind, or a derived one | keeps its status and its record of runs, and is not deleted |
"""

from collections.abc import Callable, Collection
from typing import TypeVar

from py_scheduler.engine.derived.wanted import Lookup, Unresolved
from py_scheduler.model.groups import NATIVE_COMPOSITE, NATIVE_LEAF, Group
from py_scheduler.model.kinds import KINDS, kind_of
from py_scheduler.model.meta import Object, Ref
from py_scheduler.model.workloads import NATIVE_WORKLOAD

T = TypeVar("T")

# A pod may look these up on its way to a derived group of any source.
_ON_THE_WAY = frozenset({NATIVE_LEAF, NATIVE_COMPOSITE, NATIVE_WORKLOAD})


def unless_unlisted(find: Callable[[Lookup], T], lookup: Lookup, unlisted: Collection[str]) -> T | Unresolved:
    """What `find` gives, unless it has looked up an object of an unlisted kind."""
    unknown: list[Ref] = []

    def noting(ref: Ref) -> Object | None:
        if ref.kind in unlisted:
            unknown.append(ref)
        return lookup(ref)

    found = find(noting)
    if not unknown:
        return found
    kind = KINDS[unknown[0].kind]
    message = (
        f"py-scheduler can't read {kind.plural}.{kind.group} at present, and {kind.kind} {unknown[0].name} may say "
        "which group the pod is in. If this lasts, check that API and its conversion webhook."
    )
    return Unresolved(message, unlisted=True)


def in_doubt(group: Group, unlisted: Collection[str], *, has_pods: bool) -> bool:
    """Whether the group may have members that we can't tell. `has_pods` is about its derived tree."""
    if group.derived is None:
        return group.ref.kind in unlisted
    source = kind_of(group.owner.api_version, group.owner.kind) if group.owner else None
    return (source is not None and source.name in unlisted) or not (has_pods or _ON_THE_WAY.isdisjoint(unlisted))
