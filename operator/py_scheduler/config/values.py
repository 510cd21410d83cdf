"""Kubernetes' small value types, as a configuration spells them."""

import re

from py_scheduler.files.fields import Field
from py_scheduler.model.selectors import (
    NodeAffinity,
    NodeSelector,
    NodeSelectorTerm,
    PreferredTerm,
    Requirement,
    Selector,
)

DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"
DNS_NAME = rf"{DNS_LABEL}(?:\.{DNS_LABEL})*"
_NAME = r"[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?"
_KEY = rf"(?:{DNS_NAME}/)?{_NAME}"

_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = rf"(\d+(?:\.\d*)?|\.\d+)({'|'.join(_UNITS)})"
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


def qualified_name(field: Field) -> str:
    return matching(field, _KEY, "a name like rack or example.com/rack")


def seconds(field: Field, default: float) -> float:
    """A duration such as 1m30s. Zero stands for the default, as in kube-scheduler."""
    if not field.given or field.value == "0":
        return default
    if not isinstance(field.value, str) or not re.fullmatch(f"(?:{_DURATION_PART})+", field.value):
        raise field.mistake(f"{field.value!r} is not a duration; write it like 15s, 500ms or 1m30s")
    parts = re.findall(_DURATION_PART, field.value)
    return round(sum(float(number) * _UNITS[unit] for number, unit in parts), 9) or default


def node_affinity(field: Field) -> NodeAffinity | None:
    required, preferred = (f"{kind}DuringSchedulingIgnoredDuringExecution" for kind in ("required", "preferred"))
    terms = field.only(required, preferred)[required].only("nodeSelectorTerms")["nodeSelectorTerms"]
    if field[required].given and not terms.items():
        raise terms.mistake("needs at least one term, or no node would match")
    if not field.mapping():
        return None
    return NodeAffinity(
        NodeSelector(tuple(map(_term, terms.items()))) if terms.given else None,
        tuple(
            PreferredTerm(
                item.only("weight", "preference")["weight"].integer(least=1, most=100), _term(item["preference"])
            )
            for item in field[preferred].items()
        ),
    )


def selector(field: Field) -> Selector:
    """A label selector in any of three spellings: kubectl's text, a mapping of labels, or the API's."""
    if isinstance(field.value, str):
        clauses = re.split(r",(?![^(]*\))", field.value) if field.value.strip() else []
        return Selector(tuple(_clause(field, clause.strip()) for clause in clauses))
    if not field.given:
        raise field.mistake("is empty; write {} to select every node")
    if all(not isinstance(value, dict | list) for value in field.mapping().values()):
        return _labels(field)
    field.only("matchLabels", "matchExpressions")
    return _labels(field["matchLabels"]) & Selector(tuple(map(_requirement, field["matchExpressions"].items())))


def _labels(field: Field) -> Selector:
    return Selector.of(
        {qualified_name(Field(key, field.document, (*field.path, key))): field[key].text("") for key in field.mapping()}
    )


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
    field.only("matchExpressions", "matchFields")
    for item in field["matchFields"].items():
        item["key"].choice(["metadata.name"])
        item["operator"].choice(["In", "NotIn"])
    return NodeSelectorTerm(
        tuple(map(_requirement, field["matchExpressions"].items())),
        tuple(map(_requirement, field["matchFields"].items())),
    )


def _requirement(field: Field) -> Requirement:
    field.only("key", "operator", "values")
    values = tuple(item.text("") for item in field["values"].items())
    requirement = Requirement(
        qualified_name(field["key"]),
        field["operator"].choice(("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")),
        values,
    )
    match requirement.operator:
        case "In" | "NotIn" if not values:
            raise field["values"].mistake(f"{requirement.operator} needs at least one value")
        case "Exists" | "DoesNotExist" if values:
            raise field["values"].mistake(f"{requirement.operator} takes no values")
        case "Gt" | "Lt" if len(values) != 1 or not re.fullmatch(r"[+-]?[0-9]{1,19}", values[0]):
            raise field["values"].mistake(f"{requirement.operator} needs exactly one whole number")
    return requirement
