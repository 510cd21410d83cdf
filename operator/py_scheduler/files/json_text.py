"""The JSON objects and arrays that a text starts with. As in kubectl, whatever follows them is YAML."""

import json
import math
import re
from bisect import bisect
from functools import cache, cached_property
from typing import Any

import msgspec

from py_scheduler.files import limits, scalars
from py_scheduler.files.yaml_text import Path
from py_scheduler.model.errors import BadInput

_OPENING = re.compile(r"[ \t\n]*(?=[{\[])")
_SKIPPER: Any = json.JSONDecoder(object_pairs_hook=len)  # keeps none of the objects that it passes over


class JsonText:
    """Paths start with the index of a value. A faulty value is left in `rest`, for the YAML reader to report."""

    def __init__(self, name: str, text: str) -> None:
        self.name, self._text = name, text
        self.values: list[Any] = []
        self._starts: list[int] = []
        self._children = cache(self._find_children)
        decoder = json.JSONDecoder(object_pairs_hook=_unique, parse_float=self._number, parse_constant=self._number)
        end = 0
        try:
            while opening := _OPENING.match(text, end):
                value, after = decoder.raw_decode(text, opening.end())
                msgspec.json.encode(value)  # refuses half of a surrogate pair, which `json` lets through
                if limits.depth(value) > limits.MAX_DEPTH:
                    break
                self.values.append(value)
                self._starts.append(opening.end())
                end = after
        except (ValueError, RecursionError) as error:
            if isinstance(error, json.JSONDecodeError) and text.startswith(("//", "/*"), error.pos):
                raise BadInput(f"{name}:{error.lineno}: invalid JSON: remove the comment") from None
        # Blank lines stand for the values that were read, so that the rest keeps its line numbers.
        blanks = "--- " + "\n" * text.count("\n", 0, end) if end else ""
        self.rest = blanks + text[end:] if text[end:].strip() else ""

    def line(self, path: Path) -> int:
        """The line of the path, or of as much of it as is written in the file."""
        offset = self._starts[int(path[0])]
        for step in path[1:]:
            if step not in self._children(offset):
                break
            offset = self._children(offset)[step]
        return bisect(self._line_ends, offset) + 1

    @cached_property
    def _line_ends(self) -> list[int]:
        return [match.start() for match in re.finditer("\n", self._text)]

    def _find_children(self, start: int) -> dict[str | int, int]:
        """The offset of each value in the object or array at `start`: `json` parses it with offsets for values."""

        def offset(text: str, at: int) -> tuple[int, int]:
            return at, _SKIPPER.raw_decode(text, at)[1]

        inside, opening = (self._text, start + 1), self._text[start]
        if opening == "{":
            return dict(_SKIPPER.parse_object(inside, True, offset, None, None)[0])
        return dict(enumerate(_SKIPPER.parse_array(inside, offset)[0])) if opening == "[" else {}

    def _number(self, written: str) -> float:
        if not math.isfinite(number := float(written)):
            line = bisect(self._line_ends, self._text.find(written)) + 1
            raise BadInput(f"{self.name}:{line}: {written} is not a finite number")
        return scalars.whole_if_possible(number)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise ValueError("duplicate key")
    return mapping
