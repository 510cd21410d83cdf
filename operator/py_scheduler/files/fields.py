"""Strict reading of a document's fields: each mistake names its line, its path and what would be right."""

import difflib
import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from py_scheduler.files.documents import Document
from py_scheduler.files.yaml_text import Path
from py_scheduler.model.errors import BadInput

INT32_MAX = 2**31 - 1

Choice = TypeVar("Choice", bound=str)


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest valid one, or else all of them."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    if nearest := difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.5):
        return f"did you mean {by_lower_case[nearest[0]]}?"
    return f"expected one of {', '.join(by_lower_case.values())}" if by_lower_case else "none is expected here"


@dataclass(frozen=True)
class Field:
    """A value and its place. Null and absent are the same, as in Kubernetes. With no default, a value is required."""

    value: Any
    document: Document
    path: Path = ()

    @classmethod
    def root(cls, document: Document) -> "Field":
        return cls(document.body, document)

    @property
    def given(self) -> bool:
        return self.value is not None

    def __getitem__(self, key: str) -> "Field":
        return Field(self.mapping().get(key), self.document, (*self.path, key))

    def say(self, message: str) -> str:
        dotted = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.path).lstrip(".")
        return ": ".join(filter(None, (self.document.place(self.path), dotted, message)))

    def mistake(self, cause: str) -> BadInput:
        return BadInput(self.say(cause))

    def mapping(self) -> dict[str, Any]:
        value: dict[str, Any] = self._typed((dict,), "a mapping", {})
        return value

    def only(self, *known: str) -> "Field":
        """This mapping, once it is known to have no other keys."""
        for key in self.mapping():
            if key not in known:
                raise self[key].mistake(f"unknown field; {suggestion(key, known)}")
        return self

    def items(self) -> list["Field"]:
        values = self._typed((list,), "a list", [])
        return [Field(value, self.document, (*self.path, index)) for index, value in enumerate(values)]

    def text(self, default: str | None = None) -> str:
        value: str = self._typed((str,), "text (put it in quotes)", default)
        if not value and default is None:
            raise self.mistake("must not be empty")
        return value or default or ""

    def choice(self, choices: Collection[Choice], default: Choice | None = None) -> Choice:
        value = self.text(default)
        for choice in choices:
            if choice == value:
                return choice
        raise self.mistake(f"unknown value {value!r}; {suggestion(value, choices)}")

    def flag(self, default: bool = False) -> bool:
        return bool(self._typed((bool,), "true or false", default))

    def integer(self, default: int | None = None, *, least: int = 0, most: int = INT32_MAX) -> int:
        if isinstance(self.value, float) and self.value.is_integer():
            return Field(int(self.value), self.document, self.path).integer(least=least, most=most)
        value: int = self._typed((int,), "a whole number", default)
        self._within(value, least, most)
        return value

    def number(self, default: float | None = None, *, least: int = 0) -> float:
        value: float = self._typed((int, float), "a number", default)
        self._within(value, least, INT32_MAX)
        return value

    def _within(self, value: float, least: int, most: int) -> None:
        if value < least:
            raise self.mistake(f"must be at least {least}, not {value}")
        if value > most:
            raise self.mistake(f"must be at most {most}, not {value}")

    def _typed(self, types: tuple[type, ...], wanted: str, default: object) -> Any:
        if self.value is None:
            if default is None:
                raise self.mistake("is required")
            return default
        if type(self.value) not in types:
            raise self.mistake(f"must be {wanted}, not {json.dumps(self.value):.60}")
        return self.value
