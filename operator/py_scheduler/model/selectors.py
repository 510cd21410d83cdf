"""Label selectors and node selectors.

An absent label selector matches nothing and an empty one everything. An empty node selector term matches nothing.
"""

import re
from collections.abc import Mapping
from typing import Literal, Self

import msgspec

Labels = Mapping[str, str]

_INTEGER = re.compile(r"[+-]?\d{1,19}", re.ASCII)


class Record(msgspec.Struct, frozen=True, rename="camel", gc=False):
    """An immutable value that decodes from the API's own spelling."""


class Requirement(Record, frozen=True):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """Whether a label with this value, or None for no such label, meets the requirement."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        if value is None or len(self.values) != 1 or not all(map(_INTEGER.fullmatch, (value, *self.values))):
            return False
        return int(value) > int(self.values[0]) if self.operator == "Gt" else int(value) < int(self.values[0])


class Selector(Record, frozen=True, cache_hash=True):
    """Requirements that must all hold."""

    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def of(cls, labels: Labels) -> Self:
        return cls(tuple(Requirement(key, "In", (value,)) for key, value in sorted(labels.items())))

    def matches(self, labels: Labels) -> bool:
        for requirement in self.requirements:  # noqa: SIM110 (it takes half the time of `all`)
            if not requirement.accepts(labels.get(requirement.key)):
                return False
        return True

    def __and__(self, other: "Selector") -> "Selector":
        return Selector(tuple(dict.fromkeys(self.requirements + other.requirements)))


EVERYTHING = Selector()
NOTHING = Selector((Requirement("", "In", ()),))


class LabelSelector(Record, frozen=True):
    """A selector as the API spells it."""

    match_labels: dict[str, str] | None = None
    match_expressions: tuple[Requirement, ...] | None = None


def selector(spelled: LabelSelector | None) -> Selector:
    if spelled is None:
        return NOTHING
    return Selector.of(spelled.match_labels or {}) & Selector(spelled.match_expressions or ())


class NodeSelectorTerm(Record, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()

    def matches(self, node: str, labels: Labels) -> bool:
        fields = Selector(self.match_fields).matches({"metadata.name": node})
        return (
            bool(self.match_expressions or self.match_fields)
            and fields
            and Selector(self.match_expressions).matches(labels)
        )


class NodeSelector(Record, frozen=True):
    """Terms of which one must hold."""

    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()

    def matches(self, node: str, labels: Labels) -> bool:
        return any(term.matches(node, labels) for term in self.node_selector_terms)


class PreferredTerm(Record, frozen=True):
    weight: int
    preference: NodeSelectorTerm


class NodeAffinity(Record, frozen=True):
    required: NodeSelector | None = msgspec.field(default=None, name="requiredDuringSchedulingIgnoredDuringExecution")
    preferred: tuple[PreferredTerm, ...] = msgspec.field(
        default=(), name="preferredDuringSchedulingIgnoredDuringExecution"
    )
