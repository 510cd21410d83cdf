"""Runs device selectors. It is the only module that knows the CEL library, and is imported when the first is met.

The library has no types of our own, so a quantity or a version travels as bytes: a tag, and the value in a normal form
that makes `==` right.
"""

import re
from collections.abc import Callable, Collection, Mapping
from fractions import Fraction
from itertools import product
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_lists, ext_optional, ext_strings
from semver import Version

from py_scheduler.engine import work
from py_scheduler.engine.devices.selector_cost import MOST_TICKS, ticks_of, ticks_to_match
from py_scheduler.model import quantity
from py_scheduler.model.devices.slices import Attribute

BOOL, BYTES, DOUBLE, INT, STRING = cel.Type.BOOL, cel.Type.BYTES, cel.Type.DOUBLE, cel.Type.INT, cel.Type.STRING
LIST = cel.Type.List(cel.Type.DYN)
_QUANTITY, _VERSION = b"quantity ", b"version "
_COMMENT_OR_TEXT = re.compile(
    r"""//[^\n]*|[rR]('{3}|"{3}|'|")(.*?)\1|('{3}|"{3}|'|")((?:\\.|[^\\])*?)(?:\3|\\?\Z)""", re.DOTALL
)
_REWRITTEN = re.compile(
    rf"{_COMMENT_OR_TEXT.pattern}|\.\s*(attributes|capacity)(?=\s*\[)|\b(matches)(?=\s*\()", re.DOTALL
)
_CALL_TICKS = 10
_TOO_COSTLY = "it takes too long to run"
# In Kubernetes, indexing by an unknown domain gives an empty map, although `in` and `size` don't know that domain. So
# an index goes to a second map, which also has every string that the selector holds.
_INDEXED = "ByDomain"


class Program:
    def __init__(self, text: str) -> None:
        """Raises ValueError if the library can't compile it, or if it could take too long."""
        self._domains: set[str] = set()
        text = _COMMENT_OR_TEXT.sub(lambda found: "" if found[0].startswith("//") else found[0], text)
        self.ticks = ticks_of(_COMMENT_OR_TEXT.sub("''", text), len(text))  # the functions below count their own
        try:
            self._compiled = _ENVIRONMENT.compile(_REWRITTEN.sub(self._redirect, text))
        except RuntimeError as error:
            raise ValueError(re.sub(r"^.*<input>:[-\d:]+ | \(in container.*", "", str(error).splitlines()[0])) from None

    def run(
        self, driver: str, shareable: bool, attributes: Mapping[str, Attribute], capacity: Mapping[str, Fraction]
    ) -> bool | str:
        """Whether it matches the device, or else how it failed. The names are DOMAIN/NAME."""
        device: dict[str, Any] = {"driver": driver, "allowMultipleAllocations": shareable}
        maps: dict[str, Mapping[str, object]] = {
            "attributes": {name: _value(each) for name, each in attributes.items()},
            "capacity": {name: _pack(each) for name, each in capacity.items()},
        }
        for field, named in maps.items():
            by_domain: dict[str, dict[str, object]] = {}
            for name, value in named.items():
                domain, _, rest = name.partition("/")
                by_domain.setdefault(domain, {})[rest] = value
            device[field] = by_domain
            device[field + _INDEXED] = {domain: {} for domain in self._domains} | by_domain
        try:
            with work.allowance() as meter:
                result = self._compiled.eval(data={"device": device})
        except RuntimeError as error:  # a limit of the library's
            return _brief(str(error))
        if meter.spent > MOST_TICKS:
            return _TOO_COSTLY
        if result.type() == cel.Type.ERROR:
            return _brief(str(result.value()))
        return bool(result.value()) if result.type() == BOOL else "its result is not true or false"

    def _redirect(self, found: re.Match[str]) -> str:
        if found[5] or found[6]:
            return f".{found[5]}{_INDEXED}" if found[5] else "boundedMatches"
        self._domains.add(found[2] or found[4] or "")
        return found[0]


def _brief(error: str) -> str:
    return re.sub(r"^[A-Z_]+: ", "", error.splitlines()[0])[:100]


def _value(attribute: Attribute) -> object:
    if attribute.version is not None:
        return _semver(attribute.version) if Version.is_valid(attribute.version) else _VERSION
    return next((each for each in (attribute.integer, attribute.boolean, attribute.string) if each is not None), None)


def _pack(value: Fraction) -> bytes:
    return _QUANTITY + str(value).encode()


def _unpack(packed: bytes, tag: bytes) -> str:
    if not packed.startswith(tag):
        raise ValueError(f"a {tag.decode()}is needed here")
    return packed[len(tag) :].decode()


def _amount(packed: bytes | int) -> Fraction:
    return Fraction(packed if isinstance(packed, int) else _unpack(packed, _QUANTITY))


def _version(packed: bytes) -> Version:
    return Version.parse(_unpack(packed, _VERSION))


def _quantity(text: str) -> bytes:
    return _pack(quantity.parse(text))


def _semver(text: str, lenient: bool = False) -> bytes:
    if lenient:  # it may begin with a v, lack its minor and patch, and have leading zeros
        numbers, *rest = re.split(r"([-+])", text.removeprefix("v"), maxsplit=1)
        text = re.sub(r"\b0+(?=\d)", "", numbers) + "".join(rest)
    return _VERSION + str(Version.parse(text, optional_minor_and_patch=lenient).replace(build=None)).encode()


def _compare(one: bytes, other: bytes) -> int:
    if one.startswith(_VERSION):
        return _version(one).compare(_version(other))
    return _sign(_amount(one) - _amount(other))


def _sign(value: Fraction) -> int:
    return (value > 0) - (value < 0)


def _integer(packed: bytes) -> int:
    value = _amount(packed)
    if value.denominator != 1 or abs(value) >= 2**63:
        raise ValueError("the quantity is no integer")
    return value.numerator


def _succeeds(function: Callable[..., object]) -> Callable[..., bool]:
    def test(*arguments: object) -> bool:
        try:
            function(*arguments)
        except ValueError:
            return False
        return True

    return test


def _contains(some: Collection[object], others: Collection[object]) -> bool:
    _charge(len(some) * len(others) / 50)
    return all(each in some for each in others)


def _intersects(some: Collection[object], others: Collection[object]) -> bool:
    _charge(len(some) * len(others) / 50)
    return any(each in some for each in others)


def _matches(text: str, pattern: str) -> bool:
    """The library's own function, once we know that the pattern is not too costly."""
    _charge(ticks_to_match(pattern) + len(text) / 10)
    result = _MATCHES.eval(data={"text": text, "pattern": pattern})
    if result.type() != BOOL:
        raise ValueError(_brief(str(result.value())))
    return bool(result.value())


def _charge(ticks: float) -> None:
    """Within a run. Work that is refused counts only as much as ends the run."""
    work.count(min(ticks, MOST_TICKS + 1 - work.spent()))
    if work.spent() > MOST_TICKS:
        raise ValueError(_TOO_COSTLY)


def _function(
    name: str, result: cel.Type, body: Callable[..., object], *signatures: list[cel.Type], member: bool | None = True
) -> cel.FunctionDecl:
    """With `member=None` it can be called both as a member and on its own."""

    def charged(*arguments: object) -> object:
        _charge(_CALL_TICKS)
        return body(*arguments)

    forms = product(signatures, (True, False) if member is None else (member,))
    overloads = [cel.Overload(f"{name}_{at}", result, each, form, charged) for at, (each, form) in enumerate(forms)]
    return cel.FunctionDecl(name, overloads)


_MATCHES = cel.NewEnv(variables={"text": STRING, "pattern": STRING}).compile("text.matches(pattern)")
_ENVIRONMENT = cel.NewEnv(
    variables={"device": cel.Type.DYN},
    extensions=[ext_bindings.ExtBindings(), ext_lists.ExtLists(), ext_optional.ExtOptional(), ext_strings.ExtStrings()],
    functions=[
        _function("quantity", BYTES, _quantity, [STRING], member=False),
        _function("isQuantity", BOOL, _succeeds(_quantity), [STRING], member=False),
        _function("sign", INT, lambda packed: _sign(_amount(packed)), [BYTES], member=False),
        _function("add", BYTES, lambda a, b: _pack(_amount(a) + _amount(b)), [BYTES, BYTES], [BYTES, INT]),
        _function("sub", BYTES, lambda a, b: _pack(_amount(a) - _amount(b)), [BYTES, BYTES], [BYTES, INT]),
        _function("asInteger", INT, _integer, [BYTES]),
        _function("isInteger", BOOL, _succeeds(_integer), [BYTES]),
        _function("asApproximateFloat", DOUBLE, lambda packed: float(_amount(packed)), [BYTES]),
        _function("semver", BYTES, _semver, [STRING], [STRING, BOOL], member=False),
        _function("isSemver", BOOL, _succeeds(_semver), [STRING], [STRING, BOOL], member=False),
        _function("major", INT, lambda packed: _version(packed).major, [BYTES]),
        _function("minor", INT, lambda packed: _version(packed).minor, [BYTES]),
        _function("patch", INT, lambda packed: _version(packed).patch, [BYTES]),
        _function("compareTo", INT, _compare, [BYTES, BYTES]),
        _function("isGreaterThan", BOOL, lambda a, b: _compare(a, b) > 0, [BYTES, BYTES]),
        _function("isLessThan", BOOL, lambda a, b: _compare(a, b) < 0, [BYTES, BYTES]),
        _function("sets.contains", BOOL, _contains, [LIST, LIST], member=False),
        _function(
            "sets.equivalent", BOOL, lambda a, b: _contains(a, b) and _contains(b, a), [LIST, LIST], member=False
        ),
        _function("sets.intersects", BOOL, _intersects, [LIST, LIST], member=False),
        _function("boundedMatches", BOOL, _matches, [STRING, STRING], member=None),
    ],
)
