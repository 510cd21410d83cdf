"""Values from a file, read strictly: each mistake names its line, its path and what would be right."""

import difflib
import re
from collections.abc import Callable, Collection
from functools import lru_cache
from typing import Annotated, Any, TypeVar

import msgspec

from py_scheduler.files.json_text import JsonText
from py_scheduler.files.yaml_text import Path, YamlText
from py_scheduler.model.errors import BadInput

INT32_MAX = 2**31 - 1

Record = TypeVar("Record", bound=msgspec.Struct)


@lru_cache(maxsize=1024)
def nearest(name: str, known: tuple[str, ...], likeness: float) -> str | None:
    """The known name that is most like this one, in any case, if its likeness from 0 to 1 is enough."""
    spellings = {candidate.lower(): candidate for candidate in known}
    return next(map(spellings.get, difflib.get_close_matches(name.lower(), spellings, n=1, cutoff=likeness)), None)


def suggestion(name: str, known: Collection[str]) -> str:
    """The end of a message about an unknown name: the nearest valid one, or else all of them."""
    if meant := nearest(name, tuple(known), 0.5):
        return f"did you mean {meant}?"
    return f"expected one of {', '.join(dict.fromkeys(known))}" if known else "none is expected here"


class Field(msgspec.Struct, frozen=True):
    """A value and its place. Null and absent are the same, as in Kubernetes. With no default, a value is required."""

    value: Any
    file: JsonText | YamlText
    start: Path  # of the object that holds the value, in the file
    path: Path = ()  # of the value, in that object

    @property
    def given(self) -> bool:
        return self.value is not None

    @property
    def where(self) -> str:
        """The file and line. This may parse the file again, so ask only when there is something to report."""
        return f"{self.file.name}:{self.file.line(self.start + self.path)}"

    def holding(self, value: Any, *steps: str | int) -> "Field":
        """Another value, at this place or so many steps below it."""
        return Field(value, self.file, self.start, self.path + steps)

    def __getitem__(self, key: str) -> "Field":
        return self.holding(self.mapping().get(key), key)

    def say(self, message: str) -> str:
        dotted = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.path).lstrip(".")
        return ": ".join(filter(None, (self.where, dotted, message)))

    def mistake(self, cause: str) -> BadInput:
        return BadInput(self.say(cause))

    def decoding_mistake(self, message: str) -> BadInput:
        """A message of msgspec's about this value, placed at the field that it names."""
        cause, _, path = message.partition(" - at `$")
        if re.match(r"Expected `str.*got `(int|bool|float)`", cause):
            cause += "; put it in quotes"
        elif re.match(r"Expected `(int|bool).*got `str`", cause):
            cause += "; remove the quotes"
        steps = [int(index) if index else key for index, key in re.findall(r"\[(\d+)\]|\.(\w+)", path)]
        return self.holding(None, *steps).mistake(cause)

    def read(self, kind: Any, default: Any = None) -> Any:
        """The value as this type, which msgspec checks."""
        if self.value is None and default is None:
            raise self.mistake("is required")
        try:
            return msgspec.convert(self.value if self.given else default, kind)
        except msgspec.ValidationError as error:
            raise self.decoding_mistake(str(error)) from None

    def record(self, kind: type[Record], **readers: Callable[["Field"], object]) -> Record:
        """This mapping as a record. A key with a reader gets what that returns, and the record need not have it."""
        self.only(*kind.__struct_encode_fields__, *readers)
        values = self.mapping() | {key: reader(self[key]) for key, reader in readers.items()}
        record: Record = self.holding({key: value for key, value in values.items() if value is not None}).read(kind)
        return record

    def mapping(self) -> dict[str, Any]:
        """The mapping itself, not a copy."""
        return self.value if isinstance(self.value, dict) else dict(self.read(dict, {}))

    def only(self, *known: str) -> "Field":
        """This mapping, once it is known to have no other keys."""
        for key in self.mapping():
            if key not in known:
                raise self[key].mistake(f"unknown field; {suggestion(key, known)}")
        return self

    def pick(self, *keys: str) -> list["Field"]:
        """These fields of a mapping that may have no others."""
        return list(map(self.only(*keys).__getitem__, keys))

    def sole(self, key: str) -> "Field":
        """The one field that this mapping may have."""
        return self.only(key)[key]

    def items(self) -> list["Field"]:
        return [self.holding(value, index) for index, value in enumerate(self.read(list, []))]

    def text(self, default: str | None = None) -> str:
        if self.value == "" and default is None:
            raise self.mistake("must not be empty")
        return self.read(str, default) or default or ""

    def choice(self, choices: Collection[str], default: str | None = None) -> str:
        if (value := self.text(default)) not in choices:
            raise self.mistake(f"unknown value {value!r}; {suggestion(value, choices)}")
        return value

    def integer(self, default: int | None = None, *, least: int = 0, most: int = INT32_MAX) -> int:
        return int(self.read(Annotated[int, msgspec.Meta(ge=least, le=most)], default))
