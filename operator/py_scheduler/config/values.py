"""Kubernetes' small value types, as a configuration spells them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Any

import durationpy
import msgspec

from py_scheduler.files.fields import Field
from py_scheduler.model import selectors
from py_scheduler.model.selectors import NodeAffinity, NodeSelectorTerm, Requirement, Selector

Percentage = Annotated[int, msgspec.Meta(ge=0, le=100)]

DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"
DNS_NAME = rf"{DNS_LABEL}(?:\.{DNS_LABEL})*"
_NAME = r"[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?"
_KEY = rf"(?:{DNS_NAME}/)?{_NAME}"

_CLAUSE = re.compile(
    rf"(?P<absent>!)\s*(?P<missing>{_KEY})"
    rf"|(?P<key>{_KEY})(?:\s*(?P<sign>!=|==?)\s*(?P<value>(?:{_NAME})?)|\s+(?P<set>in|notin)\s*\((?P<values>[^()]+)\))?",
    re.ASCII,
)


def matching(field: Field, pattern: str, wanted: str, default: str | None = None) -> str:
    text = field.text(default)
    if text != default and not re.fullmatch(pattern, text, re.ASCII):
        raise field.mistake(f"{text!r} is not {wanted}")
    return text


def qualified_name(field: Field, default: str | None = None) -> str:
    return matching(field, _KEY, "a name like rack or example.com/rack", default)


def dns_name(field: Field, default: str | None = None) -> str:
    return matching(field, DNS_NAME, "a name of lower-case letters, digits, - and .", default)


def by_name(entries: Iterable[Field], key: str, *others: str, default: str | None = None) -> dict[str, Field]:
    """The entries of a list by the name under `key`, which may not come twice. `others` are their further keys."""
    named: dict[str, Field] = {}
    for entry in entries:
        if named.setdefault(name := entry.only(key, *others)[key].text(default), entry) is not entry:
            raise entry[key].mistake(f"{name} is listed twice")
    return named


def seconds(field: Field) -> float | None:
    """A duration such as 1m30s. Zero gives None, since it stands for the default, as in kube-scheduler."""
    with suppress(durationpy.DurationError):
        if (duration := durationpy.from_str(str(field.value) if field.given else "0").total_seconds()) >= 0:
            return duration or None
    raise field.mistake(f"{field.value!r} is not a duration; write it like 15s, 500ms or 1m30s")


def node_affinity(field: Field) -> NodeAffinity | None:
    required, preferred = field.pick(*NodeAffinity.__struct_encode_fields__)
    if not (terms := required.sole("nodeSelectorTerms")).items() and required.given:
        raise terms.mistake("needs at least one term, or no node would match")
    nodes = selectors.NodeSelector(tuple(map(_term, terms.items()))) if terms.given else None
    weighted = (item.pick("weight", "preference") for item in preferred.items())
    wishes = tuple(selectors.PreferredTerm(weight.integer(least=1, most=100), _term(term)) for weight, term in weighted)
    return NodeAffinity(nodes, wishes) if field.mapping() else None


def selector(field: Field) -> Selector:
    """A label selector in any of three spellings: kubectl's text, a mapping of labels, or the API's."""
    if isinstance(field.value, str):
        clauses = re.split(r",(?![^(]*\))", field.value) if field.value.strip() else []
        return Selector(tuple(_clause(field, clause.strip()) for clause in clauses))
    if not field.given:
        raise field.mistake("is empty; write {} to select every node")
    if all(not isinstance(value, dict | list) for value in field.mapping().values()):
        return _labels(field)
    labels, expressions = field.pick("matchLabels", "matchExpressions")
    return _labels(labels) & Selector(tuple(map(_requirement, expressions.items())))


def _labels(field: Field) -> Selector:
    return Selector.of({qualified_name(field.holding(key, key)): field[key].text("") for key in field.mapping()})


def _clause(field: Field, text: str) -> Requirement:
    match = _CLAUSE.fullmatch(text)
    if match is None:
        raise field.mistake(f"{text!r} is not a selector; write it like pool=reserved or pool in (a,b)")
    if match["absent"]:
        return Requirement(match["missing"], "DoesNotExist")
    if match["sign"]:
        return Requirement(match["key"], "NotIn" if match["sign"] == "!=" else "In", (match["value"],))
    if match["set"]:
        values = tuple(value.strip() for value in match["values"].split(","))
        return Requirement(match["key"], "In" if match["set"] == "in" else "NotIn", values)
    return Requirement(match["key"], "Exists")


def _term(field: Field) -> NodeSelectorTerm:
    labels, names = (part.items() for part in field.pick("matchExpressions", "matchFields"))
    for item in names:
        item["key"].choice(["metadata.name"])
        item["operator"].choice(["In", "NotIn"])
    return NodeSelectorTerm(tuple(map(_requirement, labels)), tuple(map(_requirement, names)))


def _requirement(field: Field) -> Requirement:
    key, written, listed = field.pick("key", "operator", "values")
    operator: Any = written.choice(("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"))
    values = tuple(item.text("") for item in listed.items())
    match operator:
        case "In" | "NotIn" if not values:
            raise listed.mistake(f"{operator} needs at least one value")
        case "Exists" | "DoesNotExist" if values:
            raise listed.mistake(f"{operator} takes no values")
        case "Gt" | "Lt" if len(values) != 1 or not re.fullmatch(r"[+-]?[0-9]{1,19}", values[0]):
            raise listed.mistake(f"{operator} needs exactly one whole number")
    return Requirement(qualified_name(key), operator, values)
